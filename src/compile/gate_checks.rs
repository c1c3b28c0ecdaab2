//! Reporting a gate or a requirement on a metric that its cases cannot give, which no run could then pass.
//!
//! # Warnings on a plan
//!
//! - `absent-metric`: A requirement is on a metric that its cases do not give.
//! - `idle-gate`: A [gate](golden.md#gates) on a metric that no case gives, which leaves every diff undecided.

use std::collections::BTreeMap;

use super::best_of_metric::has_metric;
use crate::format::metric::Metric;
use crate::format::{Case, CaseConfig, FigureName, Requirement, Setting};
use crate::language::{Diagnostic, Diagnostics};
use crate::workload::suite::Suite;

/// Reports each gated metric that no case with that gate can give with a direction. `suites` are the plan's, by their
/// paths.
///
/// A built-in metric gets only a warning, since a plan may keep its gates while a variable changes its workload.
pub fn check_gates(cases: &[Case], suites: &BTreeMap<String, Suite>, diagnostics: &mut Diagnostics) {
    // A skipped case has no configs, but it may run on another machine, and so counts as giving its metrics.
    let mut configs = Vec::new();
    let mut first_phase_by_metric = BTreeMap::new();
    for case in cases {
        configs.push(&case.config);
        configs.extend(case.configs());
        for config in case.configs() {
            for metric in config.gates.metrics.keys() {
                first_phase_by_metric.entry(metric).or_insert(&case.key.phase);
            }
        }
    }
    for (figure, phase) in first_phase_by_metric {
        let metric = FigureName::parse(figure).metric;
        let givers: Vec<&&CaseConfig> = configs.iter().filter(|config| may_give(config, metric, suites)).collect();
        let is_in_use = givers.iter().any(|config| config.gates.metrics.contains_key(figure));
        if !is_in_use {
            let which = if givers.is_empty() { "no case" } else { "no case with that gate" };
            let message = format!("phase `{phase}` has a gate on `{metric}`, but {which} gives that metric");
            let help = "gate a metric that its workload has (docs/metrics.md lists them), a check of its suite, or a \
                        `metric` line with better=\"higher\" or better=\"lower\"";
            let diagnostic = if givers.is_empty() && Metric::reserved(metric).is_none() {
                Diagnostic::error(None, message)
            } else {
                Diagnostic::warning("idle-gate", None, message)
            };
            diagnostics.push(diagnostic.help(help));
        }
    }
}

/// Warns of each requirement on a metric that one of its cases cannot give. An absent metric breaks a requirement.
pub fn check_requirements(cases: &[Case], suites: &BTreeMap<String, Suite>, diagnostics: &mut Diagnostics) {
    for case in cases {
        for config in case.configs() {
            for Requirement { metric, .. } in &config.requirements {
                if !has_metric(config, metric, suites) {
                    let phase = &case.key.phase;
                    let message =
                        format!("phase `{phase}` requires `{metric}` of a case that does not give that metric");
                    let help = "the run will fail; move the `require` line to the phase or the `case` that it is for";
                    diagnostics.push(Diagnostic::warning("absent-metric", None, message).help(help));
                }
            }
        }
    }
}

/// Whether a case may give the metric with a direction. One whose suite could not be read may have any check.
fn may_give(config: &CaseConfig, metric: &str, suites: &BTreeMap<String, Suite>) -> bool {
    if let Some(declared) = config.metrics.get(metric) {
        return declared.better.is_some();
    }
    let has_unread_suite = config.settings.text(Setting::Suite).is_some_and(|path| !suites.contains_key(path));
    has_unread_suite || has_metric(config, metric, suites)
}
