//! Pooling what is claimed about the launches of an imported case into the result that reports and diffs work with.

use std::collections::{BTreeMap, BTreeSet};

use super::grouping::ImportedCase;
use crate::format::claim::{ClaimedRow, ClaimedStatistic};
use crate::format::metric::{Better, Metric};
use crate::format::{CaseId, Requests, Status, Warning};
use crate::metrics::{CaseOrigin, CaseResult, ReportedObservation, ReportedStat, Telemetry};
use crate::util::Sha256;

/// For each metric by name, the statistic of each launch that states it.
type StatisticsByMetric<'a> = BTreeMap<&'a str, Vec<&'a ClaimedStatistic>>;

/// Makes the result of a case from its `launches`, of which there is at least one, and the audit's `warnings`.
pub fn case_result(case: &ImportedCase, launches: &[&ClaimedRow], warnings: Vec<Warning>) -> CaseResult {
    // The launches of a case agree on their identity fields, which are their pins, hardware and command. So the first
    // can stand for all.
    // They need not agree on what the engine reported, and only the first launch's report is shown.
    let first = launches[0];
    let id = CaseId(Sha256::of_json(&(&case.key, first.identity_fields())));

    let statistics = statistics_by_metric(launches);
    let mut metrics = BTreeMap::new();
    for (&name, of_each_launch) in &statistics {
        metrics.insert(name.to_owned(), ReportedStat::of_claims(of_each_launch));
    }
    // Telemetry is not pooled over several launches.
    let telemetry = if launches.len() == 1 { Telemetry::of_claim(first) } else { Telemetry::default() };

    CaseResult {
        name: case.name.clone(),
        id,
        phase: case.key.phase.clone(),
        status: case_status(launches),
        settings: case.key.settings.clone(),
        key: case.key.clone(),
        observed: ReportedObservation::Stated(first.observed.to_settings()),
        launches: launches.len() as u32,
        retries: 0,
        requests: total_requests(launches),
        finish_reasons: BTreeMap::new(),
        telemetry,
        warnings,
        notes: distinct_notes(launches),
        winner: None,
        labelled_by: BTreeMap::new(),
        metrics,
        by_turn: Vec::new(),
        by_prompt_length: Vec::new(),
        over_time: Vec::new(),
        batch_figures: BTreeMap::new(),
        requirements: Vec::new(),
        capacity: None,
        imported: true,
        exact: Default::default(),
        origin: CaseOrigin {
            searched: None,
            model_bytes: None,
            command: first.command_line().unwrap_or_default(),
            inputs: pins_by_role(first),
            hardware: stated_hardware(first),
            better: metric_directions(&statistics),
            work: first.work.to_settings(),
        },
    }
}

/// Returns the status that all the launches share, or `Partial` if they differ.
pub fn case_status(launches: &[&ClaimedRow]) -> Status {
    let [first, others @ ..] = launches else { return Status::Ok };
    let status = launch_status(first);
    let all_agree = others.iter().all(|launch| launch_status(launch) == status);
    if all_agree { status } else { Status::Partial }
}

/// Returns the status that a row states, or else the one that follows from its requests.
fn launch_status(launch: &ClaimedRow) -> Status {
    if let Some(status) = launch.status {
        return status;
    }
    let Some(requests) = stated_requests(launch) else { return Status::Ok };
    if requests.failed == 0 {
        Status::Ok
    } else if requests.ok == 0 {
        Status::Failed
    } else {
        Status::Partial
    }
}

/// Returns a row's counts of requests, or `None` unless it states both how many succeeded and how many failed.
fn stated_requests(launch: &ClaimedRow) -> Option<Requests> {
    let requests = launch.requests?;
    Some(Requests { ok: requests.ok?.0, failed: requests.failed?.0 })
}

/// Adds up the requests of all launches. Returns `None` if any of them does not state its counts.
fn total_requests(launches: &[&ClaimedRow]) -> Option<Requests> {
    let mut total = Requests::default();
    for launch in launches {
        let requests = stated_requests(launch)?;
        total.ok += requests.ok;
        total.failed += requests.failed;
    }
    Some(total)
}

/// Collects the launches' statistics. A launch that failed or was skipped is left out, unless it is the only one.
/// So is a mismatch, unless all are.
fn statistics_by_metric<'a>(launches: &[&'a ClaimedRow]) -> StatisticsByMetric<'a> {
    let mut statistics = StatisticsByMetric::new();
    for launch in launches {
        let is_left_out = match launch_status(launch) {
            Status::Failed | Status::Skipped => launches.len() > 1,
            Status::Mismatch => case_status(launches) != Status::Mismatch,
            Status::Ok | Status::Partial => false,
        };
        if is_left_out {
            continue;
        }
        for (name, statistic) in &launch.metrics.0 {
            statistics.entry(name).or_default().push(statistic);
        }
    }
    statistics
}

/// Returns whether higher or lower is better, for each metric where that is known.
///
/// `plan`'s own definition of a metric comes first. Failing that, it is what the first launch with the metric states.
fn metric_directions(statistics: &StatisticsByMetric<'_>) -> BTreeMap<String, Better> {
    let mut directions = BTreeMap::new();
    for (&name, of_each_launch) in statistics {
        let defined = Metric::named(name).and_then(Metric::better);
        let stated = of_each_launch[0].better;
        if let Some(direction) = defined.or(stated) {
            directions.insert(name.to_owned(), direction);
        }
    }
    directions
}

/// Returns the notes of all launches, sorted and without repeats.
fn distinct_notes(launches: &[&ClaimedRow]) -> Vec<String> {
    let mut notes = BTreeSet::new();
    for launch in launches {
        notes.extend(launch.notes.0.iter().cloned());
    }
    Vec::from_iter(notes)
}

/// Returns the pins of the engine and the model, unless missing or a placeholder such as `latest`.
/// An import names its inputs by their pins.
fn pins_by_role(launch: &ClaimedRow) -> BTreeMap<String, String> {
    let mut pins = BTreeMap::new();
    for role in ["engine", "model"] {
        if let Some(pin) = launch.pin(role) {
            pins.insert(role.to_owned(), pin.to_owned());
        }
    }
    pins
}

/// Returns the hardware that a row names, or `None` if that is absent or empty.
fn stated_hardware(launch: &ClaimedRow) -> Option<String> {
    let hardware = &launch.hardware.as_ref()?.0;
    if hardware.is_empty() { None } else { Some(hardware.clone()) }
}
