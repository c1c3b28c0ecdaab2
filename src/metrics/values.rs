//! A collection of the values that one launch, or one sample, gives for each metric.

use std::collections::BTreeMap;

use super::counted_values::CountedValues;
use super::stats::{Series, WorkAndTime};
use crate::format::metric::Metric;

/// A stream keeps this many values of a metric as they are. Beyond that it counts them, to within 0.013% of each.
const MOST_EXACT_VALUES: usize = 200_000;
const COUNTED_BITS: u32 = 13;

/// The values of one metric.
#[derive(Debug, Clone, Default)]
pub struct MetricValues {
    pub values: Vec<f64>,
    /// The values that `compact` has taken out of `values`.
    counted: CountedValues<COUNTED_BITS>,
    /// The total work and time of all rounds, or `None` if the metric is not the rate of a round.
    pub pooled: Option<WorkAndTime>,
}

impl MetricValues {
    fn compact(&mut self) {
        if self.values.len() > MOST_EXACT_VALUES || !self.counted.is_empty() {
            for value in std::mem::take(&mut self.values) {
                self.counted.add(value);
            }
        }
    }

    /// Adds the values to a series, as those of one launch.
    pub fn add_to(&self, series: &mut Series, block: u32) {
        if self.counted.is_empty() {
            return series.add_launch(block, &self.values, self.pooled);
        }
        let mut whole = self.clone();
        whole.compact();
        series.add_counted_launch(block, &whole.counted.sorted(), self.pooled);
    }
}

/// The values of every metric that has any.
#[derive(Clone, Default)]
pub struct ValuesByMetric {
    built_in: BTreeMap<Metric, MetricValues>,
    /// The metrics that a plan or a suite names, such as `check.sum`.
    custom: BTreeMap<String, MetricValues>,
}

impl ValuesByMetric {
    /// Adds a value of a built-in metric. An unknown or undefined value, such as a rate over no time, is dropped.
    pub fn push(&mut self, metric: Metric, value: Option<f64>) {
        if let Some(value) = value
            && value.is_finite()
        {
            self.built_in.entry(metric).or_default().values.push(value);
        }
    }

    /// Adds a value of a metric that a plan or a suite names.
    pub fn push_custom(&mut self, name: String, value: f64) {
        self.custom.entry(name).or_default().values.push(value);
    }

    /// Adds one round's rate of `work / time`, and adds the work and the time to the metric's totals.
    /// Does nothing if either is unknown or no time passed.
    pub fn push_round_rate(&mut self, metric: Metric, work: Option<u64>, time: Option<f64>) {
        let (Some(work), Some(time)) = (work, time) else { return };
        if time > 0.0 {
            self.push_rate(metric, WorkAndTime { work: work as f64, time });
        }
    }

    /// Adds one round's cost of a million tokens, where a case sets the cost of an hour and generated any.
    pub fn push_round_cost(&mut self, cost: Option<f64>, gen_tokens: Option<u64>) {
        if let (Some(cost), Some(tokens @ 1..)) = (cost, gen_tokens) {
            // As a rate, the cost takes the place of the work, and the tokens that of the time.
            self.push_rate(Metric::CostPerMillionTokens, WorkAndTime { work: cost, time: tokens as f64 / 1e6 });
        }
    }

    /// Keeps the memory that the values take from growing with their number.
    pub fn compact(&mut self) {
        self.built_in.values_mut().chain(self.custom.values_mut()).for_each(MetricValues::compact);
    }

    /// Adds one value for each rate that all the parts of a round have: their total work over their total time.
    pub fn push_pooled_rates(&mut self, parts: &[Self]) {
        let Some(first_part) = parts.first() else { return };
        for &metric in first_part.built_in.keys() {
            if let Some(round) = total_of_parts(parts, metric) {
                self.push_rate(metric, round);
            }
        }
    }

    fn push_rate(&mut self, metric: Metric, round: WorkAndTime) {
        self.push(metric, Some(round.rate()));
        let totals = self.built_in.entry(metric).or_default().pooled.get_or_insert_default();
        totals.add(round);
    }

    /// Returns the first value of a built-in metric, if it has any.
    pub fn first(&self, metric: Metric) -> Option<f64> {
        self.built_in.get(&metric)?.values.first().copied()
    }

    /// Returns the name and the values of each metric that runs of this analysis version have.
    pub fn named(&self, analysis: u32) -> impl Iterator<Item = (&str, &MetricValues)> {
        let built_in = self.built_in.iter().filter(move |(metric, _)| metric.exists_in(analysis));
        let custom = self.custom.iter().map(|(name, values)| (name.as_str(), values));
        built_in.map(|(metric, values)| (metric.name(), values)).chain(custom)
    }
}

/// Adds up the work and the time of a rate. Returns `None` if a part lacks the metric, or it is no rate.
fn total_of_parts(parts: &[ValuesByMetric], metric: Metric) -> Option<WorkAndTime> {
    let mut total = WorkAndTime::default();
    for part in parts {
        total.add(part.built_in.get(&metric)?.pooled?);
    }
    Some(total)
}
