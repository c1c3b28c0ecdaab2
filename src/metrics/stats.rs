//! Descriptive statistics: means, standard deviations and percentiles.
//!
//! # Statistics
//!
//! | Field | Meaning |
//! |---|---|
//! | `n`, `mean`, `min`, `max` | Over the values of all launches |
//! | `stddev` | With n − 1 as divisor; `null` for one value |
//! | `median`, `p95`, `p99` | Linear interpolation between ranks |
//! | `launch_means` | One mean for each launch. The table's ± is their standard deviation |
//! | `pooled` | For a round's rate: all work / all time |

use crate::format::Stat;

/// Returns the arithmetic mean, or `None` if there are no values.
pub fn mean(values: &[f64]) -> Option<f64> {
    if values.is_empty() {
        return None;
    }
    Some(values.iter().sum::<f64>() / values.len() as f64)
}

/// Returns the standard deviation with n − 1 as its divisor, or `None` if there are fewer than two values.
pub fn sample_stddev(values: &[f64]) -> Option<f64> {
    stddev_around(mean(values)?, values.iter().map(|value| (*value, 1)), values.len())
}

/// Returns the sample standard deviation of `count` values whose mean is already known. Each of the `counted` values
/// comes with how many it stands for.
fn stddev_around(mean: f64, counted: impl Iterator<Item = (f64, usize)>, count: usize) -> Option<f64> {
    if count < 2 {
        return None;
    }
    let sum_of_squares: f64 = counted.map(|(value, times)| (value - mean).powi(2) * times as f64).sum();
    Some((sum_of_squares / (count - 1) as f64).sqrt())
}

/// Returns the value below which a `share` (from 0 to 1) of the sorted values lie, or `None` if there are no values.
/// It interpolates linearly between ranks, as NumPy does by default.
pub fn percentile(sorted: &[f64], share: f64) -> Option<f64> {
    let ranks = NearestRanks::new(sorted.len(), share)?;
    Some(ranks.interpolate(sorted[ranks.below], sorted[ranks.above]))
}

/// Does as `percentile`, for values in any order.
pub fn percentile_of_unsorted(values: &[f64], share: f64) -> Option<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    percentile(&sorted, share)
}

/// Does as `percentile`, for sorted values that each come with how many they stand for.
pub fn percentile_of_counted(counted: &[(f64, usize)], share: f64) -> Option<f64> {
    let mut series = Series::default();
    series.add_counted_launch(0, counted, None);
    series.percentile(share)
}

/// Rounds to six significant digits. That loses far less than any noise, and keeps a number readable.
pub fn round_to_six_digits(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}

/// The two ranks between which a percentile lies. The smallest value has rank 0.
struct NearestRanks {
    below: usize,
    above: usize,
    /// How far the percentile lies from `below` towards `above`, from 0 to 1.
    fraction: f64,
}

impl NearestRanks {
    /// Locates the percentile `share` among `count` values. Returns `None` if there are no values.
    fn new(count: usize, share: f64) -> Option<Self> {
        let highest_rank = count.checked_sub(1)?;
        let rank = share * highest_rank as f64;
        Some(Self { below: rank.floor() as usize, above: rank.ceil() as usize, fraction: rank.fract() })
    }

    fn interpolate(&self, value_below: f64, value_above: f64) -> f64 {
        value_below + (value_above - value_below) * self.fraction
    }
}

/// An amount of work, such as tokens or requests, and the time that it took.
#[derive(Debug, Clone, Copy, Default)]
pub struct WorkAndTime {
    pub work: f64,
    pub time: f64,
}

impl WorkAndTime {
    pub fn add(&mut self, more: Self) {
        self.work += more.work;
        self.time += more.time;
    }

    pub fn rate(self) -> f64 {
        self.work / self.time
    }
}

/// All measured values of one metric of one case, launch by launch.
///
/// A large run has millions of values, so the launches are never merged into one sorted copy.
#[derive(Debug, Clone, Default)]
pub struct Series {
    launches: Vec<SortedLaunch>,
    launch_means: Vec<f64>,
    /// The block of each launch. A diff within one run pairs launches of the same block.
    blocks: Vec<u32>,
    /// The total work and time of all rounds, or `None` if the metric is not the rate of a round.
    pooled: Option<WorkAndTime>,
}

impl Series {
    /// Adds the values of one launch. If the metric is the rate of a round, `pooled` is the launch's total work and
    /// time. A launch without values gets no launch mean.
    pub fn add_launch(&mut self, block: u32, values: &[f64], pooled: Option<WorkAndTime>) {
        if let Some(launch_totals) = pooled {
            self.pooled.get_or_insert_default().add(launch_totals);
        }
        let Some(launch_mean) = mean(values) else { return };
        self.launches.push(SortedLaunch::new(values));
        self.launch_means.push(launch_mean);
        self.blocks.push(block);
    }

    /// Does as `add_launch`, with values in rising order that each stand for several.
    pub fn add_counted_launch(&mut self, block: u32, counted: &[(f64, usize)], pooled: Option<WorkAndTime>) {
        self.add_launch(block, &[], pooled);
        let launch = SortedLaunch::of_counted(counted);
        if launch.count() > 0 {
            let sum: f64 = counted.iter().map(|(value, count)| value * *count as f64).sum();
            self.launch_means.push(sum / launch.count() as f64);
            self.launches.push(launch);
            self.blocks.push(block);
        }
    }

    /// Returns `None` unless the latest launch that had any values was that of this block.
    pub fn latest_launch_mean(&self, block: u32) -> Option<f64> {
        self.launch_means.last().copied().filter(|_| self.blocks.last() == Some(&block))
    }

    /// Returns the statistics over the values of all launches, or `None` if there are no values.
    pub fn stat(&self) -> Option<Stat> {
        let count = self.count();
        if count == 0 {
            return None;
        }
        let mean = self.counted().map(|(value, times)| value * times as f64).sum::<f64>() / count as f64;
        Some(Stat {
            n: count as u64,
            mean,
            stddev: stddev_around(mean, self.counted(), count),
            min: self.percentile(0.0)?,
            median: self.percentile(0.5)?,
            p95: self.percentile(0.95)?,
            p99: self.percentile(0.99)?,
            max: self.percentile(1.0)?,
            launch_means: self.launch_means.clone(),
            blocks: self.blocks.clone(),
            pooled: self.pooled.map(WorkAndTime::rate),
        })
    }

    /// Returns the mean and the block of each launch that has values.
    pub fn launch_means(&self) -> (&[f64], &[u32]) {
        (&self.launch_means, &self.blocks)
    }

    /// Returns the block of each launch that has values, and those with how many each stands for.
    pub fn values_by_launch(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = (f64, usize)>)> {
        self.blocks.iter().copied().zip(self.launches.iter().map(SortedLaunch::counted))
    }

    fn count(&self) -> usize {
        self.launches.iter().map(SortedLaunch::count).sum()
    }

    /// Returns every value with how many it stands for, launch by launch.
    fn counted(&self) -> impl Iterator<Item = (f64, usize)> {
        self.launches.iter().flat_map(SortedLaunch::counted)
    }

    pub fn percentile(&self, share: f64) -> Option<f64> {
        let ranks = NearestRanks::new(self.count(), share)?;
        Some(ranks.interpolate(self.value_at_rank(ranks.below), self.value_at_rank(ranks.above)))
    }

    /// Returns the value that would be at index `rank` if the values of all launches were sorted together.
    ///
    /// This is a binary search over all possible `f64`s, for the smallest one that has more than `rank` values at or
    /// below it. It takes 64 steps, and each step searches every launch once.
    fn value_at_rank(&self, rank: usize) -> f64 {
        let mut low = i64::MIN;
        let mut high = i64::MAX;
        while low < high {
            // `high - low` could overflow, and `abs_diff` cannot.
            let middle = low + (high.abs_diff(low) / 2) as i64;
            let at_or_below: usize = self.launches.iter().map(|launch| launch.count_up_to(middle)).sum();
            if at_or_below > rank {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        from_sort_key(low)
    }
}

/// The values of one launch in rising order.
#[derive(Debug, Clone)]
struct SortedLaunch {
    sorted: Box<[f64]>,
    /// For each entry of `sorted`, how many values it and those before it stand for. This is empty if each is one value.
    running_counts: Box<[usize]>,
}

impl SortedLaunch {
    /// `values` must not be empty.
    fn new(values: &[f64]) -> Self {
        let first = values[0];
        // Token counts are mostly all equal.
        if values.iter().all(|value| *value == first) {
            return Self::of_counted(&[(first, values.len())]);
        }
        let mut sorted: Box<[f64]> = values.into();
        sorted.sort_unstable_by(f64::total_cmp);
        Self { sorted, running_counts: Box::default() }
    }

    fn of_counted(counted: &[(f64, usize)]) -> Self {
        // A count takes as much memory as a value, so values that are seldom repeated are kept one by one.
        if counted.iter().map(|(_, count)| count).sum::<usize>() < 2 * counted.len() {
            let sorted = counted.iter().flat_map(|(value, count)| std::iter::repeat_n(*value, *count)).collect();
            return Self { sorted, running_counts: Box::default() };
        }
        let mut running_counts = Vec::with_capacity(counted.len());
        for (_, count) in counted {
            running_counts.push(running_counts.last().unwrap_or(&0) + count);
        }
        Self { sorted: counted.iter().map(|(value, _)| *value).collect(), running_counts: running_counts.into() }
    }

    fn count(&self) -> usize {
        self.count_before(self.sorted.len())
    }

    /// Counts the values that the entries before this position stand for.
    fn count_before(&self, position: usize) -> usize {
        let running_count = position.checked_sub(1).and_then(|previous| self.running_counts.get(previous));
        running_count.copied().unwrap_or(position)
    }

    fn counted(&self) -> impl Iterator<Item = (f64, usize)> {
        let times_of = |position: usize| self.count_before(position + 1) - self.count_before(position);
        self.sorted.iter().enumerate().map(move |(position, value)| (*value, times_of(position)))
    }

    /// Counts the values whose sort key is at most `highest_key`.
    fn count_up_to(&self, highest_key: i64) -> usize {
        self.count_before(self.sorted.partition_point(|value| sort_key(*value) <= highest_key))
    }
}

/// Maps each `f64` to an integer of its own, so that the integers have the order of `f64::total_cmp`.
fn sort_key(value: f64) -> i64 {
    reverse_negatives(value.to_bits() as i64)
}

fn from_sort_key(key: i64) -> f64 {
    f64::from_bits(reverse_negatives(key) as u64)
}

/// Flips every bit but the sign of a negative number, and leaves any other as it is.
///
/// Read as integers, the bits of positive floats are already in order, and those of negative floats are in reverse
/// order. The flip corrects that, and a second flip undoes the first.
fn reverse_negatives(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_without_values_does_not_get_the_mean_of_an_earlier_one() {
        let mut series = Series::default();
        series.add_launch(0, &[4.0, 2.0], None);
        assert_eq!(series.latest_launch_mean(0), Some(3.0));
        series.add_launch(1, &[], None);
        assert_eq!(series.latest_launch_mean(1), None);
    }

    #[test]
    fn statistics_match_values_worked_by_hand() {
        let mut series = Series::default();
        series.add_launch(0, &[4.0, 1.0, 7.0], None);
        series.add_launch(0, &[], None);
        series.add_launch(0, &[8.0], None);
        let expected = Stat {
            n: 4,
            mean: 5.0,
            stddev: Some(10_f64.sqrt()),
            min: 1.0,
            median: 5.5,
            p95: 7.85,
            p99: 7.97,
            max: 8.0,
            launch_means: vec![4.0, 8.0],
            pooled: None,
            blocks: Vec::new(),
        };
        assert_eq!(series.stat().unwrap().difference(&expected), None);
        assert_eq!(series.stat().unwrap().difference(&Stat { p95: 7.8501, ..expected }).unwrap().0, "p95");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded_cases(200))]

        #[test]
        fn ranks_across_launches_are_those_of_all_values_sorted(launches: Vec<Vec<i8>>) {
            let mut series = Series::default();
            let mut all = Vec::new();
            for launch in launches {
                // Few and coarse values make ties common, both within a launch and between launches.
                let values: Vec<f64> = launch.iter().take(4).map(|value| f64::from(value / 50) / 3.0).collect();
                series.add_launch(0, &values, None);
                all.extend(values);
            }
            all.sort_by(f64::total_cmp);
            for (rank, expected) in all.into_iter().enumerate() {
                proptest::prop_assert_eq!(series.value_at_rank(rank), expected);
            }
        }
    }

    #[test]
    fn one_sample_has_no_deviation_and_none_has_no_statistics() {
        let mut series = Series::default();
        assert_eq!(series.stat(), None);
        series.add_launch(0, &[2.0], None);
        assert_eq!(series.stat().unwrap().stddev, None);
    }
}
