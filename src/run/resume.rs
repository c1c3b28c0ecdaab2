//! Checking that a stopped run may be resumed: its machine, environment, pins, plan and subset must be as they were.
//!
//! Throughout, `then` is what the run began with, and `now` is what it would go on with.

use std::collections::{BTreeMap, BTreeSet};

use super::RunRequest;
use super::existing_run::BegunRun;
use crate::compile::{self, Sources};
use crate::format::{Case, CaseId, FIRST_ANALYSIS, Graph, Machine, Settings, StoredPins, Subset};
use crate::language::{self, Diagnostics};
use crate::process;
use crate::util::{Error, Exit, Result, Sha256, text};

/// Fails with the first way in which `request` asks for another campaign than the one that was begun.
pub fn check_unchanged(begun: &BegunRun, request: &RunRequest<'_>, machine: &Machine) -> Result<()> {
    let start = &begun.campaign.ledger().start;
    let (exit, change) = if let Some(change) = topology_change(&start.host, machine) {
        (Exit::Invalid, change)
    } else if let Some(change) = environment_change(&start.steering, start.analysis) {
        (Exit::Invalid, change)
    } else if let Some(change) = pin_change(&begun.graph, &request.graph) {
        (Exit::Finding, change)
    } else if let Some(change) = plan_change(begun, request) {
        (Exit::Invalid, format!("the graph changed: {change}"))
    } else if !is_same_subset(&start.subset, &begun.graph, request) {
        (Exit::Invalid, "--only or --shard now choose other cases, or the other shards changed".to_owned())
    } else if !request.labels.is_empty() && request.labels != start.labels {
        (Exit::Invalid, "--label now says something else than when it began".to_owned())
    } else {
        return Ok(());
    };
    Err(Error::new(exit, format!("{} cannot be resumed: {change}", request.out.display()))
        .help("undo the change (`plan extract` restores the plan), or start a new run with another --out"))
}

fn topology_change(then: &Machine, now: &Machine) -> Option<String> {
    let (then, now) = (describe_topology(then), describe_topology(now));
    if then == now { None } else { Some(format!("the topology changed from {then} to {now}")) }
}

fn describe_topology(machine: &Machine) -> String {
    let mut description = machine.hardware();
    for node in &machine.topology.nodes {
        // A node's siblings are the further hardware threads of its cores.
        description += &format!("; node {} has CPUs {}", node.id, node.cores.union(&node.siblings));
    }
    description
}

/// Compares the inherited variables that choose libraries and GPUs with those that the run began with.
fn environment_change(then: &BTreeMap<String, String>, analysis: u32) -> Option<String> {
    let mut now = process::steering_environment();
    // A run of the first release has no record of these variables, and its engines never get them.
    if analysis == FIRST_ANALYSIS {
        now.retain(|name, _| !process::LATER_STEERING_VARIABLES.contains(&name.as_str()));
    }
    for name in then.keys().chain(now.keys()) {
        if then.get(name) != now.get(name) {
            let (old_value, new_value) = (quoted_or_unset(then.get(name)), quoted_or_unset(now.get(name)));
            return Some(format!("the environment changed: {name} was {old_value}, and is {new_value}"));
        }
    }
    None
}

fn quoted_or_unset(value: Option<&String>) -> String {
    match value {
        Some(value) => format!("`{value}`"),
        None => "unset".to_owned(),
    }
}

/// Finds an input that both graphs pin, and differently.
fn pin_change(then: &Graph, now: &Graph) -> Option<String> {
    // The old pins are written again as this release writes them, so that only their values are compared.
    let old_pins = StoredPins::new(then.pins.to_pins());
    for input in old_pins.inputs() {
        if let (Some(old), Some(new)) = (old_pins.digest(&input), now.pins.digest(&input))
            && old != new
        {
            return Some(format!("{input} changed: its pin was {}, and is {}", old.short(), new.short()));
        }
    }
    None
}

/// Says how the user has changed the plan, if they have. A later release may compile the same plan to another graph, so
/// if the graphs differ, the stored plan is compiled again and the comparison is made with that.
fn plan_change(begun: &BegunRun, request: &RunRequest<'_>) -> Option<String> {
    if begun.graph.digest() == request.graph.digest() {
        return None;
    }
    let Some(recompiled) = compile_stored_plan(begun, request) else {
        return Some(describe_graph_change(&begun.graph, &request.graph));
    };
    if Sha256::of_json(&recompiled) == request.graph.digest() {
        return None;
    }
    Some(describe_graph_change(&recompiled, &request.graph))
}

/// Compiles the plan that the run stores, with this release and the run's pins. Returns `None` if it has errors.
fn compile_stored_plan(begun: &BegunRun, request: &RunRequest<'_>) -> Option<Graph> {
    let mut diagnostics = Diagnostics::default();
    let plan = language::parse(&begun.plan_text, &begun.campaign.ledger().start.variables, &mut diagnostics)?;
    let sources = Sources {
        plan: &plan,
        pins: &begun.graph.pins,
        suites: &request.inputs.suites,
        host: request.host,
        skip_unfit: request.skip_unfit,
    };
    let graph = compile::compile(sources, &mut diagnostics);
    if diagnostics.errors() == 0 { Some(graph) } else { None }
}

/// Names the most telling difference between two graphs that are known to differ.
fn describe_graph_change(then: &Graph, now: &Graph) -> String {
    let old_cases = cases_by_name(then);
    let new_cases = cases_by_name(now);
    let gone = old_cases.keys().find(|name| !new_cases.contains_key(*name));
    let added = new_cases.keys().find(|name| !old_cases.contains_key(*name));
    match (gone, added) {
        (Some(gone), Some(added)) => return format!("the case `{gone}` is gone, and the case `{added}` is new"),
        (Some(gone), None) => return format!("the case `{gone}` is gone"),
        (None, Some(added)) => return format!("the case `{added}` is new"),
        (None, None) => {}
    }
    for case in &then.cases {
        if let Some(change) = describe_case_change(case, new_cases[case.name.as_str()]) {
            return format!("in `{}`, {change}", case.name);
        }
    }
    if then.seed != now.seed {
        return format!("the seed was {}, and is {}", then.seed, now.seed);
    }
    if text::to_json(&then.questions) != text::to_json(&now.questions) {
        return "a `compare` line differs".to_owned();
    }
    "its name, its notes or the order of its phases".to_owned()
}

fn cases_by_name(graph: &Graph) -> BTreeMap<&str, &Case> {
    graph.cases.iter().map(|case| (case.name.as_str(), case)).collect()
}

/// Describes the first difference in a case's settings, its command or anything else, if there is one.
fn describe_case_change(then: &Case, now: &Case) -> Option<String> {
    let (old_settings, new_settings) = (&then.config.settings, &now.config.settings);
    if let Some(name) = Settings::varying([old_settings, new_settings]).first() {
        let (old_value, new_value) = (value_or_unset(old_settings, name), value_or_unset(new_settings, name));
        return Some(format!("{name} was `{old_value}`, and is `{new_value}`"));
    }
    let (old_command, new_command) = (then.config.describe(), now.config.describe());
    if old_command != new_command {
        return Some(format!("the command was `{old_command}`, and is `{new_command}`"));
    }
    if text::to_json(then) != text::to_json(now) {
        return Some("a skip, a gate, a note or a best-of candidate differs".to_owned());
    }
    None
}

fn value_or_unset(settings: &Settings, name: &str) -> String {
    match settings.by_name(name) {
        Some(value) => value.to_string(),
        None => "unset".to_owned(),
    }
}

/// Whether the request chooses the same shard and the same cases as the run did. Cases are compared by name, since
/// their ids need not be the same in another release.
fn is_same_subset(then: &Subset, old_graph: &Graph, request: &RunRequest<'_>) -> bool {
    let now = &request.subset;
    then.shard == now.shard && chosen_names(then, old_graph) == chosen_names(now, &request.graph)
}

/// The names of the subset's cases, or `None` for a subset that is the whole graph.
fn chosen_names<'g>(subset: &Subset, graph: &'g Graph) -> Option<BTreeSet<&'g str>> {
    let chosen: BTreeSet<&CaseId> = subset.cases.as_ref()?.iter().collect();
    let mut names = BTreeSet::new();
    for case in &graph.cases {
        if chosen.contains(&case.id) {
            names.insert(case.name.as_str());
        }
    }
    Some(names)
}
