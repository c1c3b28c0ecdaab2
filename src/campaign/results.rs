//! Turning a ledger into what reports show of each case.
//!
//! # Warnings on a case
//!
//! - `unfinished`: The run stopped before the case's last launch.
//! - `withheld`: A metric is left out because an attachment that it rests on is missing.
//! - `running-server`: The server was not started or pinned by `plan`.
//! - `short-text`: The text to score has fewer `chunks` than were asked for.
//! - `cache-hit`: On average, half or more of a task's prompt was cached.
//! - `few-requests`: A load other than `waves` had under 500 requests. A p95 takes 100, and a p99 takes 500.
//! - `extra-threads`: While it was measured for a second or more, the engine kept more cores busy than its `threads`, by
//!   over a tenth and a quarter of a core.
//! - `requirement`: A [requirement](golden.md#requirements) is broken, or cannot be judged.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::ledger::PlannedCase;
use super::metric_facts::{better_direction, judge_requirements, samples_should_be_alike};
use super::policy::Policy;
use super::{CapacityStanding, Ledger, Step, unused_hardware};
use crate::format::metric::Metric;
use crate::format::{
    Case, CaseConfig, CaseId, FIRST_ANALYSIS, FigureName, Figures, ModelPin, Setting, Status, Verdict, Warning,
    Workload,
};
use crate::metrics::{self, CaseOrigin, CaseResult, ReportedObservation, Tally, Telemetry};

/// From this share of cached tokens on, the time to the first token says more about the cache than about prefill.
const MOSTLY_CACHED: f64 = 0.5;

/// A percentile needs five values beyond it.
const REQUESTS_FOR_P95: u64 = 100;
const REQUESTS_FOR_P99: u64 = 500;

/// Besides its `threads`, an engine may use this share of them and this much of a core, such as to answer requests.
const SHARE_BESIDES_THREADS: f64 = 0.1;
const CORES_BESIDES_THREADS: f64 = 0.25;

/// The kernel counts CPU time in ticks of 10 ms, which say little about a shorter time.
const LEAST_WATCHED_SECONDS: f64 = 1.0;

/// Returns the result of each case of the run's subset, in the graph's order. Each has the batches of its gated figures
/// that are not means, and of the `wanted_figures`.
pub fn of_all_cases(ledger: &Ledger, policy: &dyn Policy, wanted_figures: &BTreeSet<String>) -> Vec<CaseResult> {
    let unfinished = unfinished_cases(ledger, policy);
    let mut results = Vec::new();
    for (case, planned) in ledger.planned_cases() {
        let tally = ledger.tally_with_kept_parts(case, planned);
        let mut figures = tally.figures();
        let mut warnings = tally.warnings();
        if unfinished.contains(&case.id) {
            figures.status = if tally.launches() > 0 {
                // Statuses are ordered from good to bad, so `max` makes it `Partial` unless it is already worse.
                figures.status.max(Status::Partial)
            } else if planned.was_interrupted && ledger.analysis > FIRST_ANALYSIS {
                Status::Partial
            } else {
                Status::Skipped
            };
            warnings.push(Warning::new("unfinished", "the run stopped before this case's last launch"));
        }
        if case.config.remote.is_some() {
            let message =
                "the server was already running and is not pinned; a launch is only a fresh set of connections";
            warnings.push(Warning::new("running-server", message));
        }
        for metric in &planned.withheld {
            if figures.metrics.remove(*metric).is_some() {
                let message = format!("{metric} is left out, because an attachment that it rests on is missing");
                warnings.push(Warning::new("withheld", message));
            }
        }
        warnings.extend(metrics::spread_warnings(&figures.metrics, samples_should_be_alike(&case.config)));
        if ledger.analysis > FIRST_ANALYSIS {
            // Within a conversation, finding the earlier turns cached is the point.
            if tally.slices.by_turn().is_empty() {
                warnings.extend(cache_hit_warning(&case.config, &figures));
            }
            warnings.extend(few_requests_warning(&case.config, &figures));
            warnings.extend(short_text_warning(&case.config, &figures));
        }
        warnings.extend(unused_hardware::warnings(&ledger.start.host, &case.config, &planned.tally.observed()));
        let mut result = build_case_result(ledger, case, planned, &tally, figures, warnings);
        if ledger.analysis > FIRST_ANALYSIS {
            result.warnings.extend(extra_threads_warning(tally.observed().threads, &result.telemetry));
        }
        add_batch_figures(&mut result, &tally, case.config.gates.other_figures().chain(wanted_figures));
        // A case that has yet to finish may still come to meet its requirements.
        // Those of a capacity search have been judged at each level.
        if result.status != Status::Skipped && !unfinished.contains(&case.id) && planned.search.is_none() {
            add_requirements(&mut result, ledger, case, &tally);
        }
        results.push(result);
    }
    results
}

fn add_batch_figures<'n>(result: &mut CaseResult, tally: &Tally, names: impl Iterator<Item = &'n String>) {
    for name in names {
        let figure = FigureName::parse(name);
        if result.metrics.contains_key(figure.metric) {
            let batches = metrics::batch_figures(tally.values_by_block(figure), figure.statistic);
            result.batch_figures.insert(name.clone(), batches);
        }
    }
}

/// Judges the case's requirements, and warns of each that is not met.
fn add_requirements(result: &mut CaseResult, ledger: &Ledger, case: &Case, tally: &Tally) {
    result.requirements = judge_requirements(ledger, case, tally);
    for judged in &result.requirements {
        if judged.verdict() != Verdict::Pass {
            result.warnings.push(Warning::new("requirement", judged.to_string()));
        }
    }
}

/// The cases that have launches still to come, or an unanswered question. If the policy cannot list its launches and is
/// not done, that is every case which was not skipped.
fn unfinished_cases(ledger: &Ledger, policy: &dyn Policy) -> HashSet<CaseId> {
    if let Some(launches) = policy.launches_left(ledger) {
        let mut unfinished: HashSet<CaseId> = launches.into_iter().flat_map(|launch| launch.cases).collect();
        unfinished.extend(ledger.cases_awaiting_an_answer());
        return unfinished;
    }
    let mut unfinished = HashSet::new();
    if !matches!(policy.next(ledger), Step::Done) {
        for (case, planned) in ledger.planned_cases() {
            if !planned.tally.is_skipped() {
                unfinished.insert(case.id);
            }
        }
    }
    unfinished
}

/// Warns if the server found most of a suite's prompts in its cache, as it may where the plan allows that.
fn cache_hit_warning(config: &CaseConfig, figures: &Figures) -> Option<Warning> {
    let share = figures.metrics.get(Metric::CachedShare.name())?.mean;
    if config.workload != Workload::Tasks || share < MOSTLY_CACHED {
        return None;
    }
    let message =
        format!("{:.0}% of a prompt was cached on average, so ttft_ms is mostly that of a cache hit", share * 100.0);
    Some(Warning::new("cache-hit", message))
}

/// Warns if the figures are not those of as few threads as the engine says it has.
fn extra_threads_warning(threads: Option<u64>, telemetry: &Telemetry) -> Option<Warning> {
    let (threads, cores) = (threads?, telemetry.measured.busy_cores(LEAST_WATCHED_SECONDS)?);
    if cores <= threads as f64 * (1.0 + SHARE_BESIDES_THREADS) + CORES_BESIDES_THREADS {
        return None;
    }
    let message = format!(
        "the engine kept {cores:.1} cores busy with threads={threads}; a library such as BLAS may have threads of its \
         own, and a `placement` holds it to its CPUs"
    );
    Some(Warning::new("extra-threads", message))
}

fn short_text_warning(config: &CaseConfig, figures: &Figures) -> Option<Warning> {
    let (asked, scored) =
        (config.settings.number(Setting::Chunks)?, figures.metrics.get(Metric::TextChunks.name())?.min);
    (scored < asked).then(|| {
        Warning::new("short-text", format!("the text has only {scored} of the {asked} chunks that were asked for"))
    })
}

/// Warns if a case under load has too few requests for the percentiles that its readers look for.
fn few_requests_warning(config: &CaseConfig, figures: &Figures) -> Option<Warning> {
    let requests = figures.requests.ok;
    if config.settings.is(Setting::Load, "waves") || !(2..REQUESTS_FOR_P99).contains(&requests) {
        return None;
    }
    let unsure = if requests < REQUESTS_FOR_P95 { "p95 and p99" } else { "p99" };
    if config.searched.is_some() {
        let message = format!(
            "the capacity does not rest on the {unsure} of its latencies, but those are rough, from {requests} requests; \
             for closer ones, set `requests` to {REQUESTS_FOR_P99}"
        );
        return Some(Warning::new("few-requests", message));
    }
    let amounts = [Setting::Duration, Setting::Requests];
    let remedy = match amounts.into_iter().find(|amount| config.settings.get(*amount).is_some()) {
        Some(amount) => format!("raise `{amount}`"),
        None if config.workload == Workload::Trace => "raise `launches`".to_owned(),
        None => "raise `repetitions`".to_owned(),
    };
    let message = format!(
        "{requests} requests are too few for {unsure}: p95 takes {REQUESTS_FOR_P95} and p99 takes \
         {REQUESTS_FOR_P99}, so {remedy}"
    );
    Some(Warning::new("few-requests", message))
}

/// Puts a case's final figures and warnings together with all else that is known of it.
fn build_case_result(
    ledger: &Ledger,
    case: &Case,
    planned: &PlannedCase,
    tally: &Tally,
    figures: Figures,
    warnings: Vec<Warning>,
) -> CaseResult {
    let mut origin = CaseOrigin { command: case.config.describe(), ..CaseOrigin::default() };
    for (role, input) in case.config.inputs_by_role() {
        origin.inputs.insert(role, input.to_string());
    }
    let mut metrics = BTreeMap::new();
    for (name, stat) in figures.metrics {
        if let Some(better) = better_direction(&name, &case.config) {
            origin.better.insert(name.clone(), better);
        }
        metrics.insert(name, stat.into());
    }
    origin.model_bytes = ledger.graph.pins.models.get(case.config.model()).map(ModelPin::size);
    origin.searched = case.config.searched.clone();
    let winner = planned.winner.and_then(|id| ledger.case(id));
    let settings = match planned.search.as_ref().and_then(|search| search.shown_value()) {
        Some(value) => case.config.at_level(value).settings,
        None => case.config.settings.clone(),
    };
    CaseResult {
        name: case.name.clone(),
        id: case.id,
        phase: case.key.phase.clone(),
        status: figures.status,
        key: case.key.clone(),
        settings,
        observed: ReportedObservation::Observed(Box::new(tally.observed())),
        launches: tally.launches(),
        retries: tally.retries,
        requests: Some(figures.requests),
        finish_reasons: tally.finish_reasons.clone(),
        telemetry: tally.telemetry.summary(),
        labelled_by: BTreeMap::new(),
        winner: winner.map(|winner| winner.name.clone()),
        warnings,
        notes: case.config.notes.clone(),
        origin,
        metrics,
        by_turn: tally.slices.by_turn(),
        by_prompt_length: tally.slices.by_length(),
        over_time: tally.over_time.clone(),
        batch_figures: BTreeMap::new(),
        requirements: Vec::new(),
        capacity: CapacityStanding::of_case(ledger, case.id).map(|standing| standing.bounds()),
        imported: false,
        exact: tally.exact.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_that_keeps_more_cores_busy_than_its_threads_gets_a_warning() {
        // llama-server b6441 with MKL kept 1.49 cores busy at `-t 1`.
        let warning = extra_threads_warning(Some(1), &Telemetry::of_busy_engine(1.49, 24.0)).unwrap();
        assert!(warning.message.starts_with("the engine kept 1.5 cores busy with threads=1;"));
        for (threads, cores, seconds) in
            [(Some(1), 1.3, 24.0), (Some(32), 35.0, 24.0), (Some(1), 2.0, 0.5), (None, 2.0, 24.0)]
        {
            assert!(extra_threads_warning(threads, &Telemetry::of_busy_engine(cores, seconds)).is_none());
        }
    }
}
