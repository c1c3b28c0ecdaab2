//! Which metrics a diff *gates*, so that a loss in them fails it, and how large a loss it tolerates.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::FigureName;

/// No number of launches could confirm a tolerance of zero, and a tolerance of 100% would let a rate fall to nothing.
const VALID_TOLERANCES: Range<f64> = 1e-6..1.0;

/// The gated metrics and their tolerances. A tolerance is a share, so 0.05 means 5%.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gates {
    /// The name of each gated figure, such as `ttft_ms` or `ttft_ms.p99`, with its own tolerance if it has one. If
    /// there are none, a diff gates `prefill_tok_s` and `decode_tok_s`.
    pub metrics: BTreeMap<String, Option<f64>>,
    /// The tolerance of the metrics that have none of their own.
    pub tolerance: Option<f64>,
}

impl Gates {
    /// Whether neither a metric nor a tolerance is set.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The names of the gated figures that are not means.
    pub fn other_figures(&self) -> impl Iterator<Item = &String> {
        self.metrics.keys().filter(|name| !FigureName::parse(name).statistic.is_mean())
    }

    /// Applies the gates of a more specific part of the plan. If `later` lists any metrics, they replace the whole
    /// list. If it has a tolerance, that replaces the earlier one.
    pub fn override_with(&mut self, later: &Self) {
        if !later.metrics.is_empty() {
            self.metrics.clone_from(&later.metrics);
        }
        self.tolerance = later.tolerance.or(self.tolerance);
    }

    /// Reads a tolerance that is written as a percentage, such as `5%`, or as a share, such as `0.05`.
    pub fn parse_tolerance(text: &str) -> Result<f64, String> {
        match parse_share(text) {
            Some(share) if VALID_TOLERANCES.contains(&share) => Ok(share),
            _ => Err("expected a share above 0% and below 100%, such as 5%".to_owned()),
        }
    }
}

/// Reads either `5%` or `0.05` as 0.05.
fn parse_share(text: &str) -> Option<f64> {
    let Some(number) = text.trim().strip_suffix('%') else {
        return text.parse().ok();
    };
    let percent: f64 = number.trim().parse().ok()?;
    Some(percent / 100.0)
}
