//! The metric by which a `best-of` or a `tune` phase ranks cases: whether they have it, and whether more or less of it is better.
//!
//! A metric is built in, or declared by a `metric` line of the command workload, or the pass rate of a suite's check.

use std::collections::BTreeMap;

use crate::format::metric::{Better, Metric};
use crate::format::{CaseConfig, Setting, Workload};
use crate::language::{Diagnostic, Diagnostics, Span};
use crate::util::text;
use crate::workload::suite::Suite;

/// A metric as a `best-of` or a `tune` line names it.
pub struct RankedMetric<'a> {
    pub span: Span,
    pub name: &'a str,
    /// The direction, if the line gives one.
    pub better: Option<Better>,
    /// The words that begin the message about a metric that no case has.
    pub owner: &'static str,
}

impl RankedMetric<'_> {
    /// Returns whether a higher or a lower value wins. Returns `None` if there is no case to rank, or after reporting
    /// that no case has the metric or that its direction is unknown.
    pub fn direction(
        &self,
        configs: &[&CaseConfig],
        suites: &BTreeMap<String, Suite>,
        diagnostics: &mut Diagnostics,
    ) -> Option<Better> {
        let Self { span, name, better, owner } = *self;
        if configs.is_empty() {
            return None;
        }
        if !configs.iter().any(|config| has_metric(config, name, suites)) {
            let error = Diagnostic::error(span, format!("{owner} no metric `{name}`"));
            diagnostics.push(error.help(suggest_other_metric(name, configs)));
            return None;
        }
        let direction = better.or(default_direction(name, configs));
        if direction.is_none() {
            let error = Diagnostic::error(span, format!("it is not known whether more `{name}` is better"));
            diagnostics.push(error.help("add better=\"higher\" or better=\"lower\""));
        }
        direction
    }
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
        Workload::Quality => metric.is_of_quality() || metric == Metric::PeakRssBytes,
        Workload::Synthetic | Workload::Tasks | Workload::Trace => !metric.is_of_quality(),
    }
}

/// Whether the metric is the pass rate of a check that some task of the case's suite has.
fn is_check_of_suite(config: &CaseConfig, metric_name: &str, suites: &BTreeMap<String, Suite>) -> bool {
    let Some(check_name) = metric_name.strip_prefix(Metric::CHECK_PREFIX) else { return false };
    let Some(path) = config.settings.text(Setting::Suite) else { return false };
    let Some(suite) = suites.get(path) else { return false };
    for task in &suite.tasks {
        if task.checks.iter().any(|check| check.name == check_name) {
            return true;
        }
    }
    false
}

/// Returns whether a higher or a lower value wins if the line does not say. That comes from the built-in
/// metric or the `metric` lines, and is higher for a pass rate. Returns `None` if none of these tells.
fn default_direction(name: &str, configs: &[&CaseConfig]) -> Option<Better> {
    if configs.iter().any(|config| config.metrics.contains_key(name)) {
        return declared_direction(name, configs);
    }
    Better::of_undeclared(name)
}

/// Returns the direction that the cases' `metric` lines give, or `None` if they give none or disagree.
fn declared_direction(name: &str, configs: &[&CaseConfig]) -> Option<Better> {
    let mut agreed = None;
    for config in configs {
        let Some(declaration) = config.metrics.get(name) else { continue };
        let Some(better) = declaration.better else { continue };
        if agreed.is_some() && agreed != Some(better) {
            return None;
        }
        agreed = Some(better);
    }
    agreed
}

/// Returns the help for a metric that no case has: a similar name if there is one, or else where to find the names.
fn suggest_other_metric(name: &str, configs: &[&CaseConfig]) -> String {
    let mut other_names: Vec<&str> = Vec::new();
    for metric in Metric::ALL {
        other_names.push(metric.name());
    }
    for config in configs {
        for declared_name in config.metrics.keys() {
            other_names.push(declared_name);
        }
    }
    // The name may be that of a built-in metric which only other workloads have.
    other_names.retain(|other| *other != name);
    text::suggest(name, other_names).unwrap_or("docs/metrics.md lists them".to_owned())
}
