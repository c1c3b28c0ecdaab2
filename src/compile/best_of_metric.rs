//! The metric by which a `best-of` phase ranks cases: whether they have it, and whether more or less of it is better.
//!
//! A metric is built in, or declared by a `metric` line of the command workload, or the pass rate of a suite's check.

use std::collections::BTreeMap;

use super::case::CompiledCase;
use crate::format::metric::{Better, Metric};
use crate::format::{CaseConfig, Setting, Workload};
use crate::language::{BestOf, Diagnostic, Diagnostics};
use crate::util::text;
use crate::workload::suite::Suite;

/// The start of the name of a check's pass rate, as in `check.city`.
const CHECK_PREFIX: &str = "check.";

/// Returns whether a higher or a lower value wins. Returns `None` if there is no case to rank, or after reporting that
/// no case has the metric or that its direction is unknown.
pub fn ranking_direction(
    best_of: &BestOf,
    ranked_cases: &[&CompiledCase<'_>],
    suites: &BTreeMap<String, Suite>,
    diagnostics: &mut Diagnostics,
) -> Option<Better> {
    if ranked_cases.is_empty() {
        return None;
    }
    let name = best_of.metric.as_str();

    let some_case_has_metric = ranked_cases.iter().any(|ranked| has_metric(&ranked.case.config, name, suites));
    if !some_case_has_metric {
        let error = Diagnostic::error(best_of.span, format!("these phases have no metric `{name}`"));
        diagnostics.push(error.help(suggest_other_metric(name, ranked_cases)));
        return None;
    }

    let direction = best_of.better.or(default_direction(name, ranked_cases));
    if direction.is_none() {
        let error = Diagnostic::error(best_of.span, format!("it is not known whether more `{name}` is better"));
        diagnostics.push(error.help("add better=\"higher\" or better=\"lower\""));
    }
    direction
}

/// Whether a case can give the named metric at all.
pub fn has_metric(config: &CaseConfig, name: &str, suites: &BTreeMap<String, Suite>) -> bool {
    if config.metrics.contains_key(name) {
        return true;
    }
    match Metric::named(name) {
        Some(Metric::CostPerMillionTokens) => config.settings.get(Setting::CostPerHour).is_some(),
        Some(metric) => workload_has_metric(config.workload, metric),
        None => is_check_of_suite(config, name, suites),
    }
}

/// Whether a workload can give a built-in metric.
fn workload_has_metric(workload: Workload, metric: Metric) -> bool {
    match workload {
        Workload::Bench => matches!(
            metric,
            Metric::PrefillTokS | Metric::DecodeTokS | Metric::LoadS | Metric::PeakRssBytes | Metric::JoulesPerToken
        ),
        Workload::Command => matches!(metric, Metric::RoundS | Metric::LoadS | Metric::PeakRssBytes),
        Workload::Synthetic | Workload::Tasks | Workload::Trace => true,
    }
}

/// Whether the metric is the pass rate of a check that some task of the case's suite has.
fn is_check_of_suite(config: &CaseConfig, metric_name: &str, suites: &BTreeMap<String, Suite>) -> bool {
    let Some(check_name) = metric_name.strip_prefix(CHECK_PREFIX) else { return false };
    let Some(path) = config.settings.text(Setting::Suite) else { return false };
    let Some(suite) = suites.get(path) else { return false };
    for task in &suite.tasks {
        if task.checks.iter().any(|check| check.name == check_name) {
            return true;
        }
    }
    false
}

/// Returns whether a higher or a lower value wins if the `best-of` line does not say. That comes from the built-in
/// metric or the `metric` lines, and is higher for a pass rate. Returns `None` if none of these tells.
fn default_direction(name: &str, ranked_cases: &[&CompiledCase<'_>]) -> Option<Better> {
    if let Some(metric) = Metric::named(name)
        && let Some(better) = metric.better()
    {
        return Some(better);
    }
    if let Some(better) = declared_direction(name, ranked_cases) {
        return Some(better);
    }
    if name.starts_with(CHECK_PREFIX) {
        return Some(Better::Higher);
    }
    None
}

/// Returns the direction that the cases' `metric` lines give, or `None` if they give none or disagree.
fn declared_direction(name: &str, ranked_cases: &[&CompiledCase<'_>]) -> Option<Better> {
    let mut agreed = None;
    for ranked in ranked_cases {
        let Some(declaration) = ranked.case.config.metrics.get(name) else { continue };
        let Some(better) = declaration.better else { continue };
        if agreed.is_some() && agreed != Some(better) {
            return None;
        }
        agreed = Some(better);
    }
    agreed
}

/// Returns the help for a metric that no case has: a similar name if there is one, or else where to find the names.
fn suggest_other_metric(name: &str, ranked_cases: &[&CompiledCase<'_>]) -> String {
    let mut other_names: Vec<&str> = Vec::new();
    for metric in Metric::ALL {
        other_names.push(metric.name());
    }
    for ranked in ranked_cases {
        for declared_name in ranked.case.config.metrics.keys() {
            other_names.push(declared_name);
        }
    }
    // The name may be that of a built-in metric which only other workloads have.
    other_names.retain(|other| *other != name);
    text::suggest(name, other_names).unwrap_or("docs/metrics.md lists them".to_owned())
}
