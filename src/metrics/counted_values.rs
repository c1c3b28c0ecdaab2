//! Keeping very many values in little memory, by counting those that are nearly equal together.

use std::collections::BTreeMap;

/// Values share a group if they agree in their sign, their exponent and the first `BITS` bits of their fraction. A
/// group stands for its mean, so the mean of all stays exact, and a percentile is off by less than one part in 2^`BITS`.
#[derive(Debug, Clone, Default)]
pub struct CountedValues<const BITS: u32> {
    groups: BTreeMap<u64, ValueGroup>,
    /// The least and the greatest value, which stay exact.
    extremes: Option<[f64; 2]>,
}

#[derive(Debug, Clone, Copy, Default)]
struct ValueGroup {
    count: usize,
    sum: f64,
}

impl<const BITS: u32> CountedValues<BITS> {
    fn key(value: f64) -> u64 {
        value.to_bits() >> (f64::MANTISSA_DIGITS - 1 - BITS)
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn add(&mut self, value: f64) {
        self.add_group(Self::key(value), ValueGroup { count: 1, sum: value });
        self.widen([value, value]);
    }

    pub fn add_all(&mut self, other: &Self) {
        for (key, group) in &other.groups {
            self.add_group(*key, *group);
        }
        if let Some(extremes) = other.extremes {
            self.widen(extremes);
        }
    }

    fn add_group(&mut self, key: u64, more: ValueGroup) {
        let group = self.groups.entry(key).or_default();
        group.count += more.count;
        group.sum += more.sum;
    }

    fn widen(&mut self, [least, greatest]: [f64; 2]) {
        let extremes = self.extremes.get_or_insert([least, greatest]);
        *extremes = [extremes[0].min(least), extremes[1].max(greatest)];
    }

    /// Returns values in rising order, each with how many it stands for.
    pub fn sorted(&self) -> Vec<(f64, usize)> {
        let Some([least, greatest]) = self.extremes else { return Vec::new() };
        let mut groups = self.groups.clone();
        let mut values = Vec::new();
        for extreme in [least, greatest] {
            if let Some(group) = groups.get_mut(&Self::key(extreme)).filter(|group| group.count > 0) {
                *group = ValueGroup { count: group.count - 1, sum: group.sum - extreme };
                values.push((extreme, 1));
            }
        }
        for group in groups.values().filter(|group| group.count > 0) {
            // Rounding must not put a mean beyond the values that it is of.
            values.push(((group.sum / group.count as f64).clamp(least, greatest), group.count));
        }
        values.sort_by(|(left, _), (right, _)| left.total_cmp(right));
        values
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Series;
    use crate::util::SeededRandom;

    #[test]
    fn counted_values_keep_their_mean_and_extremes_and_nearly_their_percentiles() {
        let mut random = SeededRandom::new(&"counted");
        let values: Vec<f64> = (0..100_000).map(|_| 20.0 + random.exponential()).collect();
        let mut counted = CountedValues::<13>::default();
        values.iter().for_each(|value| counted.add(*value));
        assert!(counted.groups.len() < values.len() / 20, "{} groups", counted.groups.len());

        let [mut exact, mut close] = [Series::default(), Series::default()];
        exact.add_launch(0, &values, None);
        close.add_counted_launch(0, &counted.sorted(), None);
        let [exact, close] = [exact, close].map(|series| series.stat().unwrap());
        assert_eq!((close.n, close.min, close.max), (exact.n, exact.min, exact.max));
        assert!((close.mean / exact.mean - 1.0).abs() < 1e-12);
        for (close, exact) in [(close.median, exact.median), (close.p95, exact.p95), (close.p99, exact.p99)] {
            assert!((close / exact - 1.0).abs() < 1.0 / 8192.0, "{close} for {exact}");
        }
    }
}
