//! Warnings that a case's speed varies too much for its mean to be trusted.
//!
//! # Warnings on a case
//!
//! - `high-variation`: Prefill or decode rate has a deviation over 10% of its mean between launches, or over 20%
//!   between like samples.

use std::collections::BTreeMap;

use super::stats::{mean, sample_stddev};
use crate::format::metric::Metric;
use crate::format::{Stat, Warning};

/// The standard deviation of the launch means, as a share of their mean, above which a case gets a warning.
const MAX_VARIATION_BETWEEN_LAUNCHES: f64 = 0.1;

/// The standard deviation of single samples, as a share of their mean, above which a case gets a warning.
const MAX_VARIATION_BETWEEN_SAMPLES: f64 = 0.2;

/// Returns a `high-variation` warning for the prefill rate and for the decode rate, if they vary too much.
///
/// Launches should always agree with each other. Single samples should agree only if they all do the same work,
/// which the caller says with `samples_are_alike`. A rate that varies in both ways is warned of only for its launches.
pub fn spread_warnings(metrics: &BTreeMap<String, Stat>, samples_are_alike: bool) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for metric in [Metric::PrefillTokS, Metric::DecodeTokS] {
        let Some(stat) = metrics.get(metric.name()) else { continue };
        if let Some(variation) = variation_between_launches(stat)
            && variation > MAX_VARIATION_BETWEEN_LAUNCHES
        {
            warnings.push(high_variation(metric, variation, "launches"));
        } else if samples_are_alike
            && let Some(variation) = variation_between_samples(stat)
            && variation > MAX_VARIATION_BETWEEN_SAMPLES
        {
            warnings.push(high_variation(metric, variation, "samples"));
        }
    }
    warnings
}

/// Returns the coefficient of variation of the launch means, or `None` if there are fewer than two launches.
fn variation_between_launches(stat: &Stat) -> Option<f64> {
    Some(sample_stddev(&stat.launch_means)? / mean(&stat.launch_means)?)
}

/// Returns the coefficient of variation of all samples, or `None` if there are fewer than two.
fn variation_between_samples(stat: &Stat) -> Option<f64> {
    Some(stat.stddev? / stat.mean)
}

fn high_variation(metric: Metric, variation: f64, between: &str) -> Warning {
    let percent = 100.0 * variation;
    Warning::new("high-variation", format!("{} varies by {percent:.0}% between {between}", metric.name()))
}
