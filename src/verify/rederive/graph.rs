//! Compiling a run's stored plan again, and holding the result against its stored graph.

use super::coverage::{Coverage, Derivable, Trusted};
use super::rules_age::RulesAge;
use super::sources::StoredSources;
use super::{pins, written_settings};
use crate::campaign::RecordFault;
use crate::compile;
use crate::format::{Graph, RunStart, Setting};
use crate::language::Plan;
use crate::util::Sha256;

pub fn check(
    start: &RunStart,
    graph: &Graph,
    sources: &StoredSources,
    coverage: &mut Coverage,
) -> Result<(), RecordFault> {
    pins::check(graph, sources, &start.files)?;
    let Some(plan) = &sources.plan else { return Ok(()) };
    if sources.manifest.is_some() {
        coverage.note_derived(Derivable::Pins);
    }
    let is_of_this_compiler = RulesAge::of(sources.origin.rules) == RulesAge::Current;
    match compare_with_recompiled(graph, plan, sources) {
        Some(Ok(())) => coverage.note_derived(Derivable::Graph),
        Some(Err(fault)) if is_of_this_compiler => return Err(fault),
        _ => {
            if !is_of_this_compiler {
                coverage.note_trusted(Trusted::GraphOfOtherVersion);
            }
            if let Some(difference) = written_settings::find_difference(plan, graph) {
                return Err(format!("its graph is not that of its plan: {difference}"));
            }
            coverage.note_derived(Derivable::WrittenSettings);
        }
    }
    if plan.variables != start.variables {
        return Err("its variables are not those of its plan".to_owned());
    }
    Ok(())
}

/// Compiles the plan as the stored graph was. Returns `None` if a file that this takes was withheld.
pub fn recompile(stored: &Graph, plan: &Plan, sources: &StoredSources) -> Option<Result<Graph, RecordFault>> {
    let manifest = sources.manifest.as_ref().filter(|_| sources.are_all_there)?;
    let pins = pins::as_compiled(stored, plan, manifest, sources);
    let mut diagnostics = sources.diagnostics.clone();
    let mut recompiled = compile::compile(sources.for_compiler(plan, &pins), &mut diagnostics);
    if diagnostics.errors() > 0 {
        return Some(Err("its plan has errors, so its graph cannot have been compiled from it".to_owned()));
    }
    if RulesAge::of(sources.origin.rules) == RulesAge::Earlier {
        remove_connections(&mut recompiled);
    }
    Some(Ok(recompiled))
}

/// Takes out the setting that earlier compilers did not have, so that the rest of their graphs can still be checked.
fn remove_connections(graph: &mut Graph) {
    for case in &mut graph.cases {
        let candidates = case.choice.iter_mut().flat_map(|choice| &mut choice.candidates);
        for config in candidates.map(|candidate| &mut candidate.config).chain([&mut case.config]) {
            config.settings.remove(Setting::Connections);
        }
    }
}

/// Compiles the plan and compares the graphs. Returns `None` if a file that this takes was withheld.
fn compare_with_recompiled(stored: &Graph, plan: &Plan, sources: &StoredSources) -> Option<Result<(), RecordFault>> {
    let recompiled = match recompile(stored, plan, sources)? {
        Ok(recompiled) => recompiled,
        Err(fault) => return Some(Err(fault)),
    };
    if Sha256::of_json(&recompiled) == Sha256::of_json(stored) {
        return Some(Ok(()));
    }
    let change = compile::describe_graph_change(&recompiled, stored);
    Some(Err(format!("its graph was changed from what its plan compiles to: {change}")))
}
