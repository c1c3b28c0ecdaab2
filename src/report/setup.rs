//! What was measured on what. Every report and every saved chart opens with these facts.

use super::contents::{Report, ReportedCase};
use super::reported_run::ReportedRun;
use crate::format::Setting;
use crate::metrics::ReportedObservation;
use crate::util::{grouped, text};

/// Models, builds or machines beyond this many are only counted, so that the answer stays in sight.
const MOST_OF_A_KIND: usize = 6;

pub struct SetupFact {
    /// Such as `model`, `build` or `machine`.
    pub kind: &'static str,
    pub value: String,
}

impl SetupFact {
    pub fn labelled(&self) -> String {
        format!("{}: {}", self.kind, self.value)
    }

    /// Writes the fact as a line of plain text, in which the values of all facts line up.
    pub fn aligned(&self) -> String {
        format!("{:<10}{}", self.kind, self.value)
    }
}

pub fn setup_of_report(report: &Report) -> Vec<SetupFact> {
    describe_setup(&Vec::from_iter(&report.cases), &report.runs)
}

/// Lists the models, the builds or servers, and the machines of these cases. If there are several `runs`, a fact that
/// holds for only some of them says for which.
pub fn describe_setup(cases: &[&ReportedCase], runs: &[ReportedRun]) -> Vec<SetupFact> {
    // A running server's own machine is unknown.
    let is_client = cases.iter().all(|case| case.server_url.is_some());
    let has_described_build = cases.iter().any(|case| describe_backends(case).is_some());
    let facts_of =
        |kind, describe: &dyn Fn(&ReportedCase) -> Option<String>| facts_of_kind(kind, cases, runs, describe);

    let mut facts = facts_of("model", &describe_model);
    facts.extend(facts_of("build", &|case| describe_build(case, cases)));
    facts.extend(facts_of("server", &describe_server));
    facts.extend(facts_of(if is_client { "client" } else { "machine" }, &|case| {
        describe_machine(case, has_described_build)
    }));
    facts
}

fn facts_of_kind(
    kind: &'static str,
    cases: &[&ReportedCase],
    runs: &[ReportedRun],
    describe: &dyn Fn(&ReportedCase) -> Option<String>,
) -> Vec<SetupFact> {
    // All the cases of one engine and one model have the same setup, and a large sweep has many of those.
    let setup_of = |case: &&ReportedCase| {
        let names = [Setting::Engine, Setting::Model].map(|setting| case.settings.text(setting).map(str::to_owned));
        (case.run, case.hardware.clone(), case.build.clone(), names)
    };
    let mut described = Vec::new();
    for alike in grouped(cases.iter().copied(), setup_of) {
        described.extend(describe(alike[0]).map(|value| (value, alike[0].run)));
    }

    let mut facts = Vec::new();
    for same_value in grouped(described, |(value, _)| value.clone()) {
        let mut value = same_value[0].0.clone();
        let by_run = grouped(same_value, |(_, run)| *run);
        if by_run.len() < runs.len() {
            let labels = Vec::from_iter(by_run.iter().map(|of_run| runs[of_run[0].1].label.as_str()));
            value += &format!(" [{}]", labels.join(", "));
        }
        facts.push(SetupFact { kind, value });
    }
    if facts.len() > MOST_OF_A_KIND {
        let others = facts.split_off(MOST_OF_A_KIND - 1);
        facts.push(SetupFact { kind, value: format!("and {} more", others.len()) });
    }
    facts
}

fn describe_model(case: &ReportedCase) -> Option<String> {
    let name = case.settings.text(Setting::Model)?;
    let size = case.origin.model_bytes.map(|bytes| format!(", {}", text::human_size(bytes)));
    Some(format!("{name}{}", size.unwrap_or_default()))
}

/// Describes a case's engine. A case that failed may know nothing of its backends, so those of `all_cases` count too.
fn describe_build(case: &ReportedCase, all_cases: &[&ReportedCase]) -> Option<String> {
    if case.server_url.is_some() {
        return None;
    }
    let name = case.settings.text(Setting::Engine);
    let mut line = match (name, &case.build) {
        (Some(name), Some(build)) if !build.starts_with(name) => format!("{name}: {build}"),
        (_, Some(build)) => build.clone(),
        // An engine whose cases are all skipped is never pinned.
        (name, None) => name?.to_owned(),
    };
    let has_same_engine =
        |other: &&&ReportedCase| other.run == case.run && other.settings.text(Setting::Engine) == name;
    let backends = all_cases.iter().filter(has_same_engine).find_map(|other| describe_backends(other));
    line.extend(backends.map(|backends| format!("; {backends}")));
    Some(line)
}

/// Lists the backends and the instruction sets of a case's build, or returns `None` if the engine named no backend.
fn describe_backends(case: &ReportedCase) -> Option<String> {
    let ReportedObservation::Observed(observed) = &case.observed else { return None };
    let backends = observed.backends.as_ref()?.join(" ");
    let instruction_sets = match &observed.instruction_sets {
        Some(sets) if sets.is_empty() => "none".to_owned(),
        Some(sets) => sets.join(" "),
        None => "unknown".to_owned(),
    };
    Some(format!("backends {backends}; instruction sets {instruction_sets}"))
}

fn describe_server(case: &ReportedCase) -> Option<String> {
    let mut line = case.server_url.clone()?;
    if let ReportedObservation::Observed(observed) = &case.observed {
        line.extend(observed.version.as_ref().map(|version| format!(", version {version}")));
    }
    Some(line)
}

/// The CPU's instruction sets are worth reading only beside those that a build uses.
fn describe_machine(case: &ReportedCase, with_instruction_sets: bool) -> Option<String> {
    let mut line = case.hardware.clone()?;
    if with_instruction_sets && !case.host_instruction_sets.is_empty() {
        line += &format!("; the CPU has {}", case.host_instruction_sets.join(" "));
    }
    Some(line)
}
