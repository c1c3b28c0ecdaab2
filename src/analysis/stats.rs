//! Descriptive statistics.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stat<Count = u64, Figure = f64> {
    pub n: Count,
    pub mean: Figure,
    /// Divides by n−1, so one sample has none.
    pub stddev: Option<f64>,
    pub min: Figure,
    pub median: Figure,
    pub p95: Figure,
    pub p99: Figure,
    pub max: Figure,
    pub launch_means: Vec<f64>,
    /// The block of each launch mean, by which cases of one run are paired.
    #[serde(skip)]
    pub blocks: Vec<u32>,
    /// For a round's rate: total work / total time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pooled: Option<f64>,
}

/// A metric's measured values, launch by launch.
#[derive(Debug, Clone, Default)]
pub struct Series {
    values: Vec<f64>,
    launch_means: Vec<f64>,
    blocks: Vec<u32>,
    pooled: Option<(f64, f64)>,
}

impl Series {
    pub fn add_launch(&mut self, block: u32, values: &[f64], pooled: Option<(f64, f64)>) {
        self.launch_means.extend(mean(values));
        self.blocks.extend(values.first().map(|_| block));
        self.values.extend(values);
        self.pooled = self.pooled.into_iter().chain(pooled).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    }

    pub fn stat(&self) -> Option<Stat> {
        let mut sorted = self.values.clone();
        sorted.sort_unstable_by(f64::total_cmp);
        Some(Stat {
            n: sorted.len() as u64,
            mean: mean(&self.values)?,
            stddev: sample_stddev(&self.values),
            min: *sorted.first()?,
            median: percentile(&sorted, 0.5)?,
            p95: percentile(&sorted, 0.95)?,
            p99: percentile(&sorted, 0.99)?,
            max: *sorted.last()?,
            launch_means: self.launch_means.clone(),
            blocks: self.blocks.clone(),
            pooled: self.pooled.map(|(work, time)| work / time),
        })
    }
}

impl Stat {
    /// The first figure that differs by more than rounding can explain, with this value and the other.
    pub fn difference(&self, other: &Self) -> Option<(&'static str, Option<f64>, Option<f64>)> {
        let figures = |stat: &Self| {
            let named = [
                ("n", Some(stat.n as f64)),
                ("mean", Some(stat.mean)),
                ("stddev", stat.stddev),
                ("min", Some(stat.min)),
                ("median", Some(stat.median)),
                ("p95", Some(stat.p95)),
                ("p99", Some(stat.p99)),
                ("max", Some(stat.max)),
                ("pooled", stat.pooled),
                ("number of launch_means", Some(stat.launch_means.len() as f64)),
            ];
            named
                .into_iter()
                .chain(stat.launch_means.iter().map(|mean| ("launch_means", Some(*mean))))
                .collect::<Vec<_>>()
        };
        let close = |a: Option<f64>, b: Option<f64>| {
            a.zip(b).map_or(a == b, |(a, b)| (a - b).abs() <= 1e-9 * a.abs().max(b.abs()))
        };
        figures(self)
            .into_iter()
            .zip(figures(other))
            .map(|((name, a), (_, b))| (name, a, b))
            .find(|(_, a, b)| !close(*a, *b))
    }
}

pub fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

pub fn sample_stddev(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    Some((values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

/// Interpolates linearly between ranks, as NumPy does by default.
pub fn percentile(sorted: &[f64], share: f64) -> Option<f64> {
    let rank = share * sorted.len().checked_sub(1)? as f64;
    let (low, high) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
    Some(low + (high - low) * rank.fract())
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn one_sample_has_no_deviation_and_none_has_no_statistics() {
        let mut series = Series::default();
        assert_eq!(series.stat(), None);
        series.add_launch(0, &[2.0], None);
        assert_eq!(series.stat().unwrap().stddev, None);
    }
}
