//! Whether the best case's lead over a rival is real, or within the noise between launches.
//!
//! A rival is another case that did the same work. A launch mean is the mean of a metric's samples in one launch.

use crate::format::metric::Better;
use crate::metrics::TWO_SIDED_CONFIDENCE;
use crate::metrics::{Drift, Pool, Sides};
use crate::report::comparable::as_score;
use crate::report::contents::ReportedCase;

/// How sure it is that the best case is ahead of its rivals.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lead {
    /// The lead is larger than the spread between launches can explain.
    Real,
    WithinNoise,
    /// The launches are too few for a test, or their means are not all above zero.
    Untested,
}

impl Lead {
    pub fn label(self) -> &'static str {
        match self {
            Self::Real => "real lead",
            Self::WithinNoise => "within noise",
            Self::Untested => "no error bar",
        }
    }
}

/// Tests `best` against one rival, with a t-test on the logarithms of their launch means. Both must have the metric.
pub fn test_lead(best: &ReportedCase, rival: &ReportedCase, metric_name: &str, direction: Better) -> Lead {
    let Some(difference) = estimate_difference(best, rival, metric_name) else {
        return Lead::Untested;
    };
    // The advantage is positive if `best` is the better case, whichever direction is better for the metric.
    let advantage = as_score(difference.log_ratio, direction);
    if advantage > difference.margin_of_error { Lead::Real } else { Lead::WithinNoise }
}

/// The estimated difference between two cases, in natural logarithms.
struct LogDifference {
    log_ratio: f64,
    margin_of_error: f64,
}

/// Estimates how much higher a metric is in `best` than in `rival`. Returns `None` if their launches allow no test.
fn estimate_difference(best: &ReportedCase, rival: &ReportedCase, metric_name: &str) -> Option<LogDifference> {
    let best_stat = &best.metrics[metric_name];
    let rival_stat = &rival.metrics[metric_name];
    let rival_logs = testable_logarithms(&rival_stat.launch_means)?;
    let best_logs = testable_logarithms(&best_stat.launch_means)?;

    // A phase launches its cases in blocks. Launches of one block are close in time, so the machine's drift cancels.
    // Without shared blocks, drift is assumed to be as large as the spread between launches.
    let share_phase = best.run == rival.run && best.phase == rival.phase;
    let share_blocks = share_phase && !best_stat.blocks.is_empty() && best_stat.blocks == rival_stat.blocks;
    let drift = if share_blocks { Drift::Paired } else { Drift::Assumed };

    // This is the estimate that `plan diff` makes, with the rival as the old side and one run on each side.
    let sides = [Sides { old: vec![rival_logs], new: vec![best_logs] }];
    // A pool gives one estimate for each comparison in it, and this pool has only one.
    let estimate = Pool::new(&sides, drift).estimates().pop()?;
    let margin_of_error = estimate.total_variance?.margin(TWO_SIDED_CONFIDENCE)?;
    Some(LogDifference { log_ratio: estimate.change, margin_of_error })
}

/// Returns the logarithm of each launch's mean, or `None` unless there are several means and all are above zero.
fn testable_logarithms(launch_means: &[f64]) -> Option<Vec<f64>> {
    if launch_means.len() < 2 {
        return None;
    }
    let mut logarithms = Vec::new();
    for mean in launch_means {
        let logarithm = mean.ln();
        if !logarithm.is_finite() {
            return None;
        }
        logarithms.push(logarithm);
    }
    Some(logarithms)
}
