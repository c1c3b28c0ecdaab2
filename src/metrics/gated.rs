//! The input of a diff's statistical verdict: a metric of a case, its tolerance, and its values on both sides.

use super::estimate::Sides;
use crate::format::Workload;
use crate::format::metric::Better;

/// One metric of one case that a diff gates, which means that a loss in it can fail the diff.
#[derive(Debug, Clone)]
pub struct Gated {
    pub phase: String,
    pub metric: String,
    /// The case's workload. Variances are pooled only within one workload.
    pub workload: Workload,
    pub better: Better,
    /// The share by which the metric may get worse, such as 0.05.
    pub tolerance: f64,
    /// The logarithms of the launch means on the old and the new side.
    pub sides: Sides,
}

impl Gated {
    pub fn loss(&self, change: f64) -> f64 {
        self.better.loss(change)
    }

    pub fn tolerated_loss(&self) -> f64 {
        self.better.tolerated_loss(self.tolerance)
    }
}
