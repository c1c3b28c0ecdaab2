//! A run's *limits*: caveats on what its figures can show, such as that a single launch has no error bar.
//!
//! The run's start record lists them, and reports print them.
//!
//! # Caveats of a run
//!
//! A run's `limits` say what its figures cannot show. Their codes are `warm-cache`, `running-server`, `single-launch`,
//! `shared-machine`, `synthetic`, `suite`, `engine`, `energy`, `numa-balancing`, `replayed-winners`, `resumed`,
//! `took-turns`, `several-machines`, `missing-shard` and `imported`. An imported case has the [audit's
//! rules](maps.md#the-audit) as codes. `plan report --caveats` explains those that a run has.

use std::collections::BTreeSet;

use crate::engine;
use crate::format::quality::BUILT_IN_TEXT;
use crate::format::{CaseConfig, Machine, RerunOrigin, Setting, Warning, Workload};

/// Lists each limit once, for a run of these configs on this machine. `has_cpu_energy` says whether the CPUs'
/// counters of energy can be read.
pub fn for_run(
    configs: &[&CaseConfig],
    machine: &Machine,
    rerun: Option<&RerunOrigin>,
    has_cpu_energy: bool,
) -> Vec<Warning> {
    let mut distinct = BTreeSet::new();
    for config in configs {
        distinct.extend(of_case(config));
    }
    distinct.extend(of_machine(machine, has_cpu_energy));

    let mut limits: Vec<Warning> = distinct.into_iter().map(|(code, message)| Warning::new(code, message)).collect();
    if let Some(origin) = rerun
        && !origin.choices.is_empty()
    {
        let message = format!("The best-of winners are those of the run {}, and may not lead in this one.", origin.of);
        limits.push(Warning::new("replayed-winners", message));
    }
    limits
}

/// Returns the limit of a run in which the servers of these phases stay loaded side by side, if there are any.
pub fn of_taking_turns(phases: &[String]) -> Option<Warning> {
    let message =
        "Servers that took turns have no figures for energy, and no warning if other programs used their CPUs.";
    if phases.is_empty() { None } else { Some(Warning::new("took-turns", message)) }
}

/// Returns the code and the message of each limit that comes from how a case is measured.
fn of_case(config: &CaseConfig) -> Vec<(&'static str, &'static str)> {
    let mut limits = Vec::new();
    if config.remote.is_some() {
        limits.push((
            "running-server",
            "A running server is not pinned, and telemetry is this machine's, not the server's.",
        ));
    } else {
        limits.push((
            "warm-cache",
            "Models are read for their check before they are loaded, so load times are not cold.",
        ));
        if config.workload.is_served() {
            limits.push(("shared-machine", "The client ran on the same machine as the server."));
        }
    }
    if config.settings.int(Setting::Launches) == Some(1) && config.workload != Workload::Quality {
        limits.push(("single-launch", "A case with one launch has no error bar."));
    }
    match config.workload {
        Workload::Synthetic | Workload::Trace => limits.push((
            "synthetic",
            "Synthetic prompts are generated prose: their first token is not a chat answer's, \
             and drafts are accepted at another rate than on real text.",
        )),
        Workload::Tasks => limits.push(("suite", "Checks say how these tasks were answered, not how good a model is.")),
        Workload::Quality if config.settings.is(Setting::Text, BUILT_IN_TEXT) => limits.push((
            "built-in-text",
            "Quality is scored on plan's built-in text, which is three short model-written reports in English under the \
             MIT licence. The scores cannot be held against those on another text.",
        )),
        Workload::Bench | Workload::Command | Workload::Quality => {}
    }
    if let Some(adapter) = engine::adapter(&config.kind) {
        for message in adapter.caveats(config.workload) {
            limits.push(("engine", message));
        }
    }
    limits
}

/// Returns the code and the message of each limit that comes from the machine.
fn of_machine(machine: &Machine, has_cpu_energy: bool) -> Vec<(&'static str, &'static str)> {
    let mut limits = Vec::new();
    if !machine.gpus.is_empty() {
        let message = if has_cpu_energy {
            "Energy is that of GPU boards and CPU packages, not the wall socket's, and sampling can miss short events."
        } else {
            "Energy is only what the sensors of the engine's GPUs report, since the CPUs' counters cannot be read here. \
             It is not the wall socket's, and sampling can miss short events."
        };
        limits.push(("energy", message));
    }
    if machine.numa_balancing == Some(true) && machine.topology.nodes.len() > 1 {
        limits.push(("numa-balancing", "NUMA balancing was on, and may have moved unbound memory."));
    }
    limits
}
