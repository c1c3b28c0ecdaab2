//! `plan bench`: writing and running the plan for a first table of some models.

use std::path::{Path, PathBuf};

use super::init::is_server_url;
use super::planless::{PlanOr, PlanlessOptions, choose_engine};
use super::report::ReportedRuns;
use super::user::User;
use crate::format::{Setting, Verdict, Workload};
use crate::starter::{EngineOrigin, FoundEngine, GivenServer, PlanText, add_bench_tests, add_quality_phase};
use crate::telemetry;
use crate::util::{Context, Error, Result};

/// llama-bench measures five times in one process. Five processes also show how much one differs from the next.
const LAUNCHES: u32 = 5;
const LAUNCHES_OF_SEVERAL_REPETITIONS: u32 = 3;

/// With this many layers or more, people ask for as many as possible.
const ALL_LAYERS: u64 = 99;

pub struct BenchOptions {
    /// Files, names on the hub, or the addresses of servers.
    pub models: Vec<String>,
    /// Folders of engines' programs.
    pub engines: Vec<String>,
    pub quality_text: Option<String>,
    /// Flags that no setting stands for, each with one value.
    pub engine_flags: Vec<(String, String)>,
    pub api_key_env: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub shared: PlanlessOptions,
}

pub fn bench(options: &BenchOptions, user: &dyn User) -> Result<PlanOr<(ReportedRuns, Verdict)>> {
    let folder = std::env::current_dir().cannot("resolve", ".")?;
    options.shared.answer(write_plan(options, &folder, user)?, &folder, user)
}

fn write_plan(options: &BenchOptions, folder: &Path, user: &dyn User) -> Result<String> {
    let mut plan = PlanText::new("bench", folder);
    let engines = match options.models.as_slice() {
        [] => {
            return Err(Error::invalid("no model is named")
                .help("give a GGUF file, a hub name such as OWNER/NAME:Q4_K_M, or a server's URL"));
        }
        [address] if is_server_url(address) && options.engines.is_empty() => {
            let (key_variable, ca_file) = (options.api_key_env.as_deref(), options.ca_file.as_deref());
            vec![plan.add_server("server", &GivenServer { address, key_variable, ca_file, model: None }, "")?]
        }
        models if models.iter().any(|model| is_server_url(model)) => {
            return Err(Error::invalid("a running server is both the engine and the model, so it must stand alone")
                .help("`plan compare` holds two servers against each other"));
        }
        _ if options.api_key_env.is_some() || options.ca_file.is_some() => {
            return Err(
                Error::invalid("--api-key-env and --ca-file are only for a running server").help("leave them out")
            );
        }
        _ => add_engines_and_models(&mut plan, options, folder, user)?,
    };
    plan.add_flags(&options.shared.settings, engines[0].adapter.loads_model_from_folder(), user)?;
    leave_out_layers_without_gpu(&mut plan, &engines, user)?;

    let has_bench = engines.iter().all(|engine| engine.has_bench);
    let without_files = if has_bench { Workload::Bench } else { Workload::Synthetic };
    plan.set_default(Setting::Workload, plan.workload_of_files().unwrap_or(without_files));
    let is_bench = plan.value_of(Setting::Workload).and_then(Workload::named) == Some(Workload::Bench);
    if is_bench && plan.value_of(Setting::Repetitions).is_none() {
        plan.set_default(Setting::Repetitions, 1);
        plan.set_default(Setting::Launches, LAUNCHES);
    }
    plan.set_default(Setting::Launches, LAUNCHES_OF_SEVERAL_REPETITIONS);

    if let Some(text) = &options.quality_text {
        for setting in add_quality_phase(&mut plan, text, is_bench) {
            user.warn(&format!(
                "quality is scored once, with the engine's own `{setting}` and not with each of its values"
            ));
        }
        if let Some((flag, _)) = options.engine_flags.first() {
            user.warn(&format!("quality is scored without {flag}, or any other flag that is only passed on"));
        }
    }
    let mut engine_flags = Vec::new();
    for (flag, text) in &options.engine_flags {
        // llama-bench would make a test of each value in a list.
        let values = if is_bench { text.split(',').collect() } else { vec![text.as_str()] };
        engine_flags.extend(values.into_iter().map(|value| (flag.clone(), value.to_owned())));
    }
    add_bench_tests(&mut plan, is_bench, &engine_flags)?;
    Ok(plan.finish())
}

fn add_engines_and_models(
    plan: &mut PlanText<'_>,
    options: &BenchOptions,
    folder: &Path,
    user: &dyn User,
) -> Result<Vec<FoundEngine>> {
    let mut engines = Vec::new();
    for given in &options.engines {
        engines.push(choose_engine(Some(given), folder, user)?);
    }
    // A wrong model is named before an engine is looked for, which may take the network.
    let takes_folder = engines.first().is_some_and(|engine| engine.adapter.loads_model_from_folder());
    if engines.iter().any(|engine| engine.adapter.loads_model_from_folder() != takes_folder)
        && options.models.iter().any(|model| !Path::new(model).is_file())
    {
        return Err(Error::invalid("some of these engines load a GGUF file, and others a model's folder")
            .help("measure each with its own model, and give both runs to `plan report`"));
    }
    for given in &options.models {
        let model = plan.find_model(given, takes_folder, user)?;
        plan.add_model(Setting::Model, model);
    }
    match engines.as_slice() {
        [] => engines.push(choose_engine(None, folder, user)?),
        [_] => {}
        several => {
            several.iter().zip(&options.engines).for_each(|(engine, given)| plan.add_engine(given, engine));
            return Ok(engines);
        }
    }
    plan.add_engine(engines[0].adapter.kind(), &engines[0]);
    Ok(engines)
}

/// `-ngl 99` is llama-bench's default, which commands repeat out of habit. Without a GPU it could only be a mismatch.
fn leave_out_layers_without_gpu(plan: &mut PlanText<'_>, engines: &[FoundEngine], user: &dyn User) -> Result<()> {
    let values = plan.values_of(Setting::GpuLayers);
    if values.iter().all(|layers| layers == "0") {
        return Ok(());
    }
    let reason = if engines.iter().all(|engine| engine.origin == EngineOrigin::GenericBuild) {
        "this build uses no GPU"
    } else if telemetry::describe_machine(&crate::host::detect()?).gpus.is_empty() {
        "no GPU was found"
    } else {
        return Ok(());
    };
    match values {
        [layers] if layers == "all" || layers.parse().is_ok_and(|count: u64| count >= ALL_LAYERS) => {
            user.warn(&format!("{reason}, so gpu-layers {layers} is left to the engine"));
            plan.take(Setting::GpuLayers);
        }
        _ => user.warn(&format!("{reason}, so a row with gpu-layers above 0 will likely be a mismatch")),
    }
    Ok(())
}
