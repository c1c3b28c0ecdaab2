//! The figures that a run's `summary` record states for a case.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Status;

/// Two figures agree if they differ by at most this share of the larger, which allows for floating-point rounding.
const RELATIVE_TOLERANCE: f64 = 1e-9;

/// The figures of one case. `verify` computes them again from the samples, and compares.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub status: Status,
    pub requests: Requests,
    /// The statistics of each metric that has values, by the metric's name.
    pub metrics: BTreeMap<String, Stat>,
}

/// How many measured requests worked and how many failed. Warm-ups, probes and the repetitions of a benchmark are not
/// counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    pub ok: u64,
    pub failed: u64,
}

/// The statistics of one metric over the measured values of all launches of a case. Percentiles are interpolated
/// linearly between ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
// The type parameters let reports use the same shape for imported results, in which any figure may be unknown.
pub struct Stat<Count = u64, Figure = f64> {
    /// The number of values.
    pub n: Count,
    pub mean: Figure,
    /// The standard deviation, with n − 1 as its divisor. A single value has none.
    pub stddev: Option<f64>,
    pub min: Figure,
    pub median: Figure,
    pub p95: Figure,
    pub p99: Figure,
    pub max: Figure,
    /// The mean of each launch that has values, in the order of the launches.
    pub launch_means: Vec<f64>,
    /// The block of each launch mean. A block has one launch of every case of a phase, and a diff within one run pairs
    /// launches by it.
    #[serde(skip)]
    pub blocks: Vec<u32>,
    /// The total work of all rounds divided by their total time. Only a metric that is the rate of a round has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pooled: Option<f64>,
}

impl Stat {
    /// Finds the first figure in which the two differ by more than rounding can explain.
    /// Returns the figure's name, its value here, and its value in `other`.
    pub fn difference(&self, other: &Self) -> Option<(&'static str, Option<f64>, Option<f64>)> {
        for ((name, here), (_, there)) in self.named_figures().into_iter().zip(other.named_figures()) {
            if !figures_agree(here, there) {
                return Some((name, here, there));
            }
        }
        None
    }

    /// Returns every stored figure with its name. The number of launch means comes before the means themselves, so
    /// that `difference` notices an extra mean even though its `zip` stops at the end of the shorter list.
    fn named_figures(&self) -> Vec<(&'static str, Option<f64>)> {
        let mut figures = vec![
            ("n", Some(self.n as f64)),
            ("mean", Some(self.mean)),
            ("stddev", self.stddev),
            ("min", Some(self.min)),
            ("median", Some(self.median)),
            ("p95", Some(self.p95)),
            ("p99", Some(self.p99)),
            ("max", Some(self.max)),
            ("pooled", self.pooled),
            ("number of launch_means", Some(self.launch_means.len() as f64)),
        ];
        for launch_mean in &self.launch_means {
            figures.push(("launch_means", Some(*launch_mean)));
        }
        figures
    }
}

pub(super) fn figures_agree(left: Option<f64>, right: Option<f64>) -> bool {
    match (left, right) {
        (Some(left), Some(right)) => (left - right).abs() <= RELATIVE_TOLERANCE * left.abs().max(right.abs()),
        (None, None) => true,
        (Some(_), None) | (None, Some(_)) => false,
    }
}
