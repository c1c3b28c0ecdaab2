//! Figures other than launch means, such as the p99 or the best rounds of a launch.
//!
//! One launch may have too few samples for a tail. A *batch* is as many consecutive launches as it takes to have one
//! value beyond the percentile, and a comparison then has a figure for each batch instead of each launch.

use std::collections::BTreeMap;

use super::paired::FigurePair;
use super::stats::{mean, percentile_of_counted};
use crate::format::Statistic;
use crate::format::metric::Better;

/// The best rounds of a launch are one in this many.
const ROUNDS_PER_BEST_ROUND: usize = 8;

/// The values of one metric in each launch of a case, by the launch's block. A failed request's latency is infinite.
pub type ValuesByBlock = BTreeMap<u32, ValueBag>;

/// Values in any order, each with how many it stands for. A hundred million gaps between chunks fit in one.
#[derive(Clone, Default)]
pub struct ValueBag {
    counted: Vec<(f64, usize)>,
    count: u64,
}

impl ValueBag {
    pub fn of_all(launches: &ValuesByBlock) -> Self {
        let mut all = Self::default();
        launches.values().for_each(|launch| all.add_all(launch));
        all
    }

    pub fn add(&mut self, value: f64, times: usize) {
        self.counted.push((value, times));
        self.count += times as u64;
    }

    fn add_all(&mut self, other: &Self) {
        self.counted.extend_from_slice(&other.counted);
        self.count += other.count;
    }

    /// Returns the statistic of the values, or `None` if there are none.
    pub fn statistic(mut self, statistic: Statistic) -> Option<f64> {
        let Some(share) = statistic.share() else {
            let sum: f64 = self.counted.iter().map(|(value, times)| value * *times as f64).sum();
            return (self.count > 0).then(|| sum / self.count as f64);
        };
        self.counted.sort_unstable_by(|(left, _), (right, _)| left.total_cmp(right));
        // Interpolating between two failed requests gives no number.
        percentile_of_counted(&self.counted, share).map(|value| if value.is_nan() { f64::INFINITY } else { value })
    }

    fn mean_of_best(&self, better: Better) -> Option<f64> {
        let values = self.counted.iter().flat_map(|(value, times)| std::iter::repeat_n(*value, *times));
        let mut best_first = Vec::from_iter(values);
        best_first.sort_unstable_by(|a, b| better.loss(*a).total_cmp(&better.loss(*b)));
        mean(&best_first[..best_first.len().div_ceil(ROUNDS_PER_BEST_ROUND)])
    }
}

pub fn count_values(launches: &ValuesByBlock) -> u64 {
    launches.values().map(|values| values.count).sum()
}

/// Returns the first block and the figure of each batch of a finished case. Launches that are left over join the last
/// batch. The list is empty if the case has too few samples for the statistic.
pub fn batch_figures(launches: ValuesByBlock, statistic: Statistic) -> Vec<(u32, f64)> {
    let mut values_left = count_values(&launches);
    if values_left < statistic.samples_needed() {
        return Vec::new();
    }
    let mut figures = Vec::new();
    let mut batch = ValueBag::default();
    let mut first_block = None;
    for (block, values) in launches {
        values_left -= values.count;
        batch.add_all(&values);
        let begins_at = *first_block.get_or_insert(block);
        let leaves_too_few = (1..statistic.batch_size()).contains(&values_left);
        if batch.count >= statistic.batch_size() && !leaves_too_few {
            figures.extend(std::mem::take(&mut batch).statistic(statistic).map(|figure| (begins_at, figure)));
            first_block = None;
        }
    }
    figures
}

/// Returns both sides' figure in each full batch of the blocks that they share. A last batch that is not full yet is
/// left out, so that further launches never change an earlier figure.
pub fn paired_batch_figures(baseline: &ValuesByBlock, rival: &ValuesByBlock, statistic: Statistic) -> Vec<FigurePair> {
    let mut figures = Vec::new();
    let mut batches = [ValueBag::default(), ValueBag::default()];
    for (block, baseline_values) in baseline {
        let Some(rival_values) = rival.get(block) else { continue };
        batches[0].add_all(baseline_values);
        batches[1].add_all(rival_values);
        if batches.iter().all(|batch| batch.count >= statistic.batch_size())
            && let [Some(old), Some(new)] = std::mem::take(&mut batches).map(|batch| batch.statistic(statistic))
        {
            figures.push([old, new]);
        }
    }
    figures
}

/// Returns the mean of each side's best rounds in each block that they share.
pub fn paired_best_rounds(baseline: &ValuesByBlock, rival: &ValuesByBlock, better: Better) -> Vec<FigurePair> {
    let mut figures = Vec::new();
    for (block, baseline_values) in baseline {
        if let Some(rival_values) = rival.get(block)
            && let Some(old) = baseline_values.mean_of_best(better)
            && let Some(new) = rival_values.mean_of_best(better)
        {
            figures.push([old, new]);
        }
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bag(values: impl IntoIterator<Item = f64>) -> ValueBag {
        let mut bag = ValueBag::default();
        values.into_iter().for_each(|value| bag.add(value, 1));
        bag
    }

    /// Launches of `size` values each, which count up from 1 over all of them.
    fn launches(count: u32, size: u32) -> ValuesByBlock {
        (0..count).map(|block| (block, bag((1..=size).map(|value| f64::from(block * size + value))))).collect()
    }

    #[test]
    fn small_launches_are_joined_and_none_is_left_out_of_a_finished_case() {
        let figures = batch_figures(launches(13, 4), Statistic::P90);
        assert_eq!(figures.iter().map(|(block, _)| *block).collect::<Vec<_>>(), [0, 3, 6, 9]);
        // The last batch has the 16 values from 37 to 52.
        assert_eq!(figures[3].1, 50.5);
        assert_eq!(batch_figures(launches(12, 4), Statistic::P90), []);
    }

    #[test]
    fn a_pair_has_only_shared_blocks_and_full_batches() {
        let mut rival = launches(5, 5);
        rival.remove(&1);
        assert_eq!(paired_batch_figures(&launches(5, 5), &rival, Statistic::Max).len(), 4);
        rival.remove(&4);
        assert_eq!(paired_batch_figures(&launches(5, 5), &rival, Statistic::P90), [[14.1, 14.1]]);
    }

    #[test]
    fn the_best_rounds_are_the_best_eighth_in_the_metric_s_direction() {
        let side = launches(1, 16);
        assert_eq!(paired_best_rounds(&side, &side, Better::Higher), [[15.5, 15.5]]);
        assert_eq!(paired_best_rounds(&side, &side, Better::Lower), [[1.5, 1.5]]);
    }

    #[test]
    fn a_percentile_among_failed_requests_is_infinite() {
        let mut values = bag([1.0, 2.0, 3.0]);
        values.add(f64::INFINITY, 2);
        assert_eq!(values.clone().statistic(Statistic::Median), Some(3.0));
        assert_eq!(values.statistic(Statistic::P90), Some(f64::INFINITY));
    }
}
