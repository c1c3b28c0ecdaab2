//! Figures other than launch means, such as the p99 or the best rounds of a launch.
//!
//! One launch may have too few samples for a tail. A *batch* is as many consecutive launches as it takes to have one
//! value beyond the percentile, and a comparison then has a figure for each batch instead of each launch.

use std::collections::BTreeMap;

use super::paired::FigurePair;
use super::stats::{mean, percentile};
use crate::format::Statistic;
use crate::format::metric::Better;

/// The best rounds of a launch are one in this many.
const ROUNDS_PER_BEST_ROUND: usize = 8;

/// The values of one metric in each launch of a case, by the launch's block. A failed request's latency is infinite.
pub type ValuesByBlock = BTreeMap<u32, Vec<f64>>;

/// Returns the statistic of the values, or `None` if there are none.
pub fn statistic_of(mut values: Vec<f64>, statistic: Statistic) -> Option<f64> {
    let Some(share) = statistic.share() else { return mean(&values) };
    values.sort_unstable_by(f64::total_cmp);
    // Interpolating between two failed requests gives no number.
    percentile(&values, share).map(|value| if value.is_nan() { f64::INFINITY } else { value })
}

pub fn count_values(launches: &ValuesByBlock) -> u64 {
    launches.values().map(|values| values.len() as u64).sum()
}

/// Returns the first block and the figure of each batch of a finished case. Launches that are left over join the last
/// batch. The list is empty if the case has too few samples for the statistic.
pub fn batch_figures(launches: ValuesByBlock, statistic: Statistic) -> Vec<(u32, f64)> {
    let mut values_left = count_values(&launches);
    if values_left < statistic.samples_needed() {
        return Vec::new();
    }
    let mut figures = Vec::new();
    let mut batch = Vec::new();
    let mut first_block = None;
    for (block, values) in launches {
        values_left -= values.len() as u64;
        batch.extend(values);
        let begins_at = *first_block.get_or_insert(block);
        let leaves_too_few = (1..statistic.batch_size()).contains(&values_left);
        if batch.len() as u64 >= statistic.batch_size() && !leaves_too_few {
            figures.extend(statistic_of(std::mem::take(&mut batch), statistic).map(|figure| (begins_at, figure)));
            first_block = None;
        }
    }
    figures
}

/// Returns both sides' figure in each full batch of the blocks that they share. A last batch that is not full yet is
/// left out, so that further launches never change an earlier figure.
pub fn paired_batch_figures(baseline: &ValuesByBlock, rival: &ValuesByBlock, statistic: Statistic) -> Vec<FigurePair> {
    let mut figures = Vec::new();
    let mut batches = [Vec::new(), Vec::new()];
    for (block, baseline_values) in baseline {
        let Some(rival_values) = rival.get(block) else { continue };
        batches[0].extend(baseline_values);
        batches[1].extend(rival_values);
        if batches.iter().all(|batch| batch.len() as u64 >= statistic.batch_size())
            && let [Some(old), Some(new)] = std::mem::take(&mut batches).map(|batch| statistic_of(batch, statistic))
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
            && let Some(old) = mean_of_best(baseline_values, better)
            && let Some(new) = mean_of_best(rival_values, better)
        {
            figures.push([old, new]);
        }
    }
    figures
}

fn mean_of_best(values: &[f64], better: Better) -> Option<f64> {
    let mut best_first = values.to_vec();
    best_first.sort_unstable_by(|a, b| better.loss(*a).total_cmp(&better.loss(*b)));
    mean(&best_first[..values.len().div_ceil(ROUNDS_PER_BEST_ROUND)])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Launches of `size` values each, which count up from 1 over all of them.
    fn launches(count: u32, size: u32) -> ValuesByBlock {
        (0..count).map(|block| (block, (1..=size).map(|value| f64::from(block * size + value)).collect())).collect()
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
        let values = vec![1.0, f64::INFINITY, 2.0, f64::INFINITY, 3.0];
        assert_eq!(statistic_of(values.clone(), Statistic::Median), Some(3.0));
        assert_eq!(statistic_of(values, Statistic::P90), Some(f64::INFINITY));
    }
}
