//! Writing the text of a first plan: choosing its template, engines and workload, and putting its sections together.
//!
//! A template is the question that the plan asks, and its sweep is the lines that vary settings to answer it.

use super::sweep::{SweepRequest, SweepWorkload};
use super::{FoundEngine, FoundModel, Template};
use crate::format::Host;
use crate::language::quoted;
use crate::util::{Error, Result, text};

/// Returns the text of the plan. `engines` are those that can load the model, the preferred first.
///
/// Without a template, the plan sweeps threads if the preferred engine has a benchmark program, or else concurrency.
pub fn first_plan_text(
    template: Option<Template>,
    model: &FoundModel,
    engines: &[&FoundEngine],
    host: &Host,
) -> Result<String> {
    let Some(preferred) = engines.first() else {
        return Err(Error::invalid("no engine that can load this model was found")
            .help("pass --engine FOLDER; for a GGUF model, installing micromamba lets plan fetch one"));
    };
    let default_template = if preferred.has_bench { Template::Threads } else { Template::Concurrency };
    let template = template.unwrap_or(default_template);
    let engines = choose_engines(template, engines)?;
    let workload = choose_workload(template, engines)?;
    let engine_names = quoted_engine_names(engines);
    let sweep = SweepRequest { template, workload, model, host, baseline_engine: &engine_names[0] }.to_kdl();

    let title = text::variant_name(&template);
    let mut plan = "// `plan check` shows every command, and `plan run` runs them.\n".to_owned();
    plan += &format!("campaign \"{title}\"\n\n");
    for (engine, name) in engines.iter().zip(&engine_names) {
        plan += &engine_declaration(engine, name);
    }
    plan += &format!("{}\n", model.declaration);
    for placement in &sweep.placements {
        plan += &format!("{placement}\n");
    }

    plan += &format!("\nphase \"{title}\" {{\n");
    plan += &format!("    engine {}\n", engine_names.join(" "));
    plan += &format!("    model {}\n", quoted(&model.name));
    for line in &sweep.phase_lines {
        plan += &format!("    {line}\n");
    }
    plan += "    // Error bars come from fresh launches, so raise this to settle a close call.\n";
    plan += "    launches 3\n";
    plan += "    repetitions 2\n";
    plan += "}\n";
    Ok(plan)
}

/// Takes the first two engines for the template that compares engines, and the first one for any other.
fn choose_engines<'a>(template: Template, engines: &'a [&'a FoundEngine]) -> Result<&'a [&'a FoundEngine]> {
    let needed = if template == Template::Engines { 2 } else { 1 };
    match engines.get(..needed) {
        Some(chosen) => Ok(chosen),
        None => {
            Err(Error::invalid("this template needs two engines that can load the model").help("pass --engine twice"))
        }
    }
}

/// Uses the benchmark program if every engine has one and the template allows it, and otherwise the server.
/// It is an error if an engine lacks the program that the template then needs.
fn choose_workload(template: Template, engines: &[&FoundEngine]) -> Result<SweepWorkload> {
    let all_have_bench = engines.iter().all(|engine| engine.has_bench);
    if all_have_bench && template != Template::Concurrency {
        return Ok(SweepWorkload::Bench);
    }
    if matches!(template, Template::Threads | Template::Offload) {
        let kind = engines[0].adapter.kind();
        let message = format!("this template needs an engine with a benchmark program, and {kind} has none here");
        return Err(Error::invalid(message).help("choose --template concurrency or long-context"));
    }
    if engines.iter().any(|engine| !engine.has_server) {
        return Err(Error::invalid("this template needs the engine's server, which its folder lacks")
            .help("build it, or choose --template threads"));
    }
    Ok(SweepWorkload::Synthetic)
}

/// Names each of the one or two engines after its kind. Two of one kind are told apart by `-a` and `-b`.
fn quoted_engine_names(engines: &[&FoundEngine]) -> Vec<String> {
    if let [first, second] = engines
        && first.adapter.kind() == second.adapter.kind()
    {
        let kind = first.adapter.kind();
        return vec![quoted(&format!("{kind}-a")), quoted(&format!("{kind}-b"))];
    }
    engines.iter().map(|engine| quoted(engine.adapter.kind())).collect()
}

/// Returns the plan's `engine` line, with a comment above it if `plan` has to install the build.
fn engine_declaration(engine: &FoundEngine, quoted_name: &str) -> String {
    let mut declaration = String::new();
    if !engine.installed {
        declaration +=
            "// A generic CPU build that plan installs. For your own, write path=\"FOLDER\" in place of conda.\n";
    }
    declaration += &format!("engine {quoted_name} kind=\"{}\" {}\n", engine.adapter.kind(), engine.source);
    declaration
}
