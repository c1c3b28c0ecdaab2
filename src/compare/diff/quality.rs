//! Comparing the quality of a suite's answers: each check of each task, and the shares of good answers.

use std::collections::BTreeSet;

use super::failures::estimated_launches;
use super::frequency::{Rise, describe_rise, judge_rise};
use super::pairs::Pairs;
use super::result::CaseDiff;
use crate::compare::golden::GoldenCase;
use crate::format::golden::Frequency;
use crate::format::metric::Metric;
use crate::format::{Status, Workload};
use crate::metrics;

/// A golden rounds its shares to six digits, so a count that is worked out from one may be off by this share.
const ROUNDING: f64 = 1e-5;

/// Adds a finding for each check that no longer passes or passes less often, and for a smaller share of good answers.
pub fn compare_quality(pairs: &Pairs<'_>, old: &GoldenCase, new: &GoldenCase, diff: &mut CaseDiff) {
    for (label, &passed_before) in &old.checks {
        if !passed_before {
            compare_unsteady_check(label, old, new, diff);
        } else if new.checks.get(label) == Some(&false) {
            diff.findings.push(format!("the check `{label}` no longer passes"));
        }
    }
    // A failed request or check also lowers the shares, which would only say the same again.
    if diff.findings.is_empty() && new.workload == Workload::Tasks && new.status <= Status::Partial {
        compare_shares(old, new, pairs.have_same_pin(old, new, "suite"), diff);
    }
}

/// Compares how often one task's check failed, for a check that did not always pass on the old side.
fn compare_unsteady_check(label: &str, old: &GoldenCase, new: &GoldenCase, diff: &mut CaseDiff) {
    let (Some(old_failures), Some(new_failures)) = (check_failures(old, label), check_failures(new, label)) else {
        return;
    };
    let rise = judge_rise(old_failures, new_failures, old.checks.len());
    // Among many checks, some pass less often by chance. Those count only in the share of all answers.
    let never_passes = new_failures.times >= new_failures.of;
    if rise == Rise::Certain || never_passes {
        diff.add_rise(
            rise,
            format!("failures of the check `{label}` went {}", describe_rise(old_failures, new_failures)),
        );
    }
}

fn check_failures(case: &GoldenCase, label: &str) -> Option<Frequency> {
    Some(case.details.as_ref()?.failed_checks.get(label)?.0)
}

/// Compares `usable` and each `check.NAME`, which are shares of all answers. A golden of any release has them.
fn compare_shares(old: &GoldenCase, new: &GoldenCase, is_same_suite: bool, diff: &mut CaseDiff) {
    let mut names: Vec<&String> = old.metrics.keys().collect();
    names.retain(|name| *name == Metric::Usable.name() || name.starts_with(Metric::CHECK_PREFIX));

    for name in &names {
        let (Some(old_share), Some(new_share)) = (lowest_share(old, name), lowest_share(new, name)) else { continue };
        // The counts are rounded towards each other, so that rounding alone never shows a rise.
        let (old_answers, new_answers) = (count_answers(old, name), count_answers(new, name));
        let old_bad = ((1.0 - old_share - ROUNDING) * old_answers as f64).ceil() as u64;
        let new_bad = ((1.0 - new_share + ROUNDING) * new_answers as f64).floor() as u64;
        let old_frequency = Frequency { times: old_bad, of: old_answers };
        let mut rise = judge_rise(old_frequency, Frequency { times: new_bad, of: new_answers }, names.len());

        let mut description = format!("{name} fell from {old_share:.3} to {new_share:.3}");
        if !is_same_suite && rise == Rise::Certain {
            rise = Rise::Unclear;
            description += " on another suite";
        }
        if new_share < old_share {
            diff.add_rise(rise, description);
        }
    }
}

/// Returns the share of good answers in the run in which it was lowest, or `None` if the case lacks the metric.
fn lowest_share(case: &GoldenCase, metric: &str) -> Option<f64> {
    let runs = &case.metrics.get(metric)?.0.runs;
    runs.iter().filter_map(|launch_means| metrics::mean(launch_means)).reduce(f64::min)
}

/// Counts the answers of one run that a share rests on. For a case without details it is a low estimate, of one answer
/// to each known task in each launch.
fn count_answers(case: &GoldenCase, metric: &str) -> u64 {
    let Some(check_name) = metric.strip_prefix(Metric::CHECK_PREFIX) else {
        return match &case.details {
            Some(details) => details.requests,
            None => estimated_launches(case) * count_known_tasks(case).max(1),
        };
    };
    let label_end = format!(": {check_name}");
    let launches = estimated_launches(case);
    let mut answers: u64 = 0;
    for label in case.checks.keys() {
        if label.ends_with(&label_end) {
            answers = answers.saturating_add(check_failures(case, label).map_or(launches, |failures| failures.of));
        }
    }
    answers.max(launches)
}

/// Counts the tasks that the labels of a case's checks and outputs name.
fn count_known_tasks(case: &GoldenCase) -> u64 {
    let mut tasks = BTreeSet::new();
    for label in case.checks.keys() {
        tasks.extend(label.rsplit_once(": ").map(|(task, _check)| task));
    }
    for label in case.outputs.keys() {
        tasks.extend(label.strip_prefix("task "));
    }
    tasks.len() as u64
}
