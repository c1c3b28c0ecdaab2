//! What a case's config says about its metrics: which way each improves, and whether its samples should agree.

use super::Ledger;
use crate::format::metric::Better;
use crate::format::{Case, CaseConfig, Setting, Workload};
use crate::metrics::{JudgedRequirement, Tally};

/// Whether all samples did the same work under the same conditions, so that a spread among them is a disturbance.
pub fn samples_should_be_alike(config: &CaseConfig) -> bool {
    let concurrency = config.settings.int(Setting::Concurrency).unwrap_or(1);
    let is_one_at_a_time = concurrency <= 1 && !config.settings.schedules_requests() && config.searched.is_none();
    config.workload != Workload::Tasks && is_one_at_a_time && !config.settings.varies_lengths()
}

/// Whether more or less of a metric is better, if that is known. A metric that the plan declares wins over a newer
/// built-in one of that name.
pub fn better_direction(metric: &str, config: &CaseConfig) -> Option<Better> {
    config.metrics.get(metric).map_or(Better::of_undeclared(metric), |declared| declared.better)
}

/// Judges each of a case's requirements by its tally.
pub fn judge_requirements(ledger: &Ledger, case: &Case, tally: &Tally) -> Vec<JudgedRequirement> {
    let mut judged = Vec::new();
    for requirement in &case.config.requirements {
        let is_withheld = ledger.is_withheld(case.id, &requirement.metric);
        judged.push(JudgedRequirement::new(requirement, tally, is_withheld));
    }
    judged
}
