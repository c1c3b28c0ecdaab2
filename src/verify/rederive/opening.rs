//! Checking what the records that open or resume a run say about its graph.

use std::collections::BTreeSet;

use crate::archive::RunFolder;
use crate::campaign::{self, Ledger, RecordFault, limits};
use crate::compile;
use crate::format::{self, CaseId, Graph, Resume, RunStart, Skip};

/// Checks the start record's name, notes, requirements and subset.
pub fn check_start(start: &RunStart, graph: &Graph) -> Result<(), RecordFault> {
    if graph.campaign.as_ref().is_some_and(|name| *name != start.campaign) || start.notes != graph.notes {
        return Err("its campaign's name or notes are not the graph's".to_owned());
    }
    if start.host.topology.platform != graph.platform {
        return Err(format!("its host is not {}, which its graph is for", graph.platform));
    }
    for requirement in format::required_features(graph, campaign::choose_policy(graph)) {
        if !start.requires.contains(&requirement) {
            return Err(format!("it does not list `{requirement}`, which its graph requires"));
        }
    }
    if let Some(phase) = start.together.iter().find(|phase| graph.question(phase).is_none()) {
        return Err(format!("it keeps the servers of phase `{phase}` together, which compares nothing"));
    }
    check_subset(start, graph)
}

/// Checks that the run plans the cases that its patterns choose. A shard plans only some of them.
fn check_subset(start: &RunStart, graph: &Graph) -> Result<(), RecordFault> {
    let subset = &start.subset;
    let chosen = compile::choose_cases(graph, &subset.only).map_err(|error| error.message)?;
    let chosen: BTreeSet<CaseId> = chosen.iter().map(|case| case.id).collect();
    let planned = subset.case_ids(&graph.cases);
    let fits = if subset.shard.is_some() { planned.is_subset(&chosen) } else { planned == chosen };
    if fits { Ok(()) } else { Err("its subset is not the cases that `--only` chooses".to_owned()) }
}

/// Checks that a case which the plan skips is skipped for the plan's reason.
pub fn check_skip(skip: &Skip, ledger: &Ledger) -> Result<(), RecordFault> {
    let Some(case) = ledger.case(skip.case) else { return Ok(()) };
    if case.skipped.as_ref().is_some_and(|reason| *reason != skip.reason) {
        return Err(format!("it skips `{}` for another reason than the graph gives", case.name));
    }
    Ok(())
}

/// Checks the start record's limits. They depend on which cases are skipped, so the ledger must have those records.
pub fn check_limits(ledger: &Ledger) -> Result<(), RecordFault> {
    let start = &ledger.start;
    let mut configs = Vec::new();
    for (case, _) in ledger.planned_cases().filter(|(case, _)| !ledger.is_skipped(case.id)) {
        configs.extend(case.configs());
    }
    // The run does not say whether it could read the CPUs' energy.
    for has_cpu_energy in [true, false] {
        let mut expected = limits::for_run(&configs, &start.host, start.rerun.as_ref(), has_cpu_energy);
        expected.extend(limits::of_taking_turns(&start.together));
        if expected == start.limits {
            return Ok(());
        }
    }
    Err("it follows a start record whose limits are not those of its cases and its machine".to_owned())
}

/// Checks that the run went on with the same hardware, and kept the torn tail that it speaks of.
pub fn check_resume(resume: &Resume, start: &RunStart, folder: &RunFolder) -> Result<(), RecordFault> {
    if resume.host.hardware() != start.host.hardware() {
        return Err(format!("it goes on with other hardware than the run began on: {}", resume.host.hardware()));
    }
    let attached_bytes = match resume.files.get("torn") {
        Some(digest) => folder.read(*digest)?.map(|tail| tail.len() as u64),
        None => Some(0),
    };
    if attached_bytes.is_some_and(|bytes| bytes != resume.torn_bytes) {
        return Err(format!("it speaks of {} torn bytes, which are not what it attaches", resume.torn_bytes));
    }
    Ok(())
}
