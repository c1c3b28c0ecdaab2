//! The statistics that a gate or a requirement can judge, and the names of figures such as `ttft_ms.p99`.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A percentile is known once this many values lie beyond it.
const VALUES_BEYOND_A_PERCENTILE: u64 = 5;

/// These begin the names of metrics that a suite or a review names, which may themselves end in `.p99`.
const FREELY_NAMED: [&str; 2] = ["check", "label"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Statistic {
    #[default]
    Mean,
    Median,
    P90,
    P95,
    P99,
    Min,
    Max,
}

impl Statistic {
    const ALL: [Self; 7] = [Self::Mean, Self::Median, Self::P90, Self::P95, Self::P99, Self::Min, Self::Max];

    /// The names that a plan uses, in the order of the variants.
    pub const NAMES: [&str; 7] = ["mean", "median", "p90", "p95", "p99", "min", "max"];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|statistic| statistic.name() == name)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn is_mean(&self) -> bool {
        *self == Self::Mean
    }

    /// The share of the values that lie below the statistic, or `None` for the mean.
    pub fn share(self) -> Option<f64> {
        match self {
            Self::Mean => None,
            Self::Min => Some(0.0),
            Self::Median => Some(0.5),
            Self::P90 => Some(0.9),
            Self::P95 => Some(0.95),
            Self::P99 => Some(0.99),
            Self::Max => Some(1.0),
        }
    }

    /// The fewest values of which the statistic says anything: for a tail, those among which one lies beyond it.
    pub fn batch_size(self) -> u64 {
        match self {
            Self::P90 => 10,
            Self::P95 => 20,
            Self::P99 => 100,
            Self::Mean | Self::Median | Self::Min | Self::Max => 1,
        }
    }

    /// How many values a case must have in all before the statistic is judged.
    pub fn samples_needed(self) -> u64 {
        match self.batch_size() {
            1 => 1,
            batch_size => VALUES_BEYOND_A_PERCENTILE * batch_size,
        }
    }
}

/// One statistic of one metric. It is written as the metric's name for the mean, and otherwise like `ttft_ms.p99`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FigureName<'a> {
    pub metric: &'a str,
    pub statistic: Statistic,
}

impl<'a> FigureName<'a> {
    pub fn parse(name: &'a str) -> Self {
        if let Some((metric, ending)) = name.rsplit_once('.')
            && let Some(statistic) = Statistic::named(ending)
            && !statistic.is_mean()
            && !FREELY_NAMED.iter().any(|group| metric.split('.').next() == Some(group))
        {
            return Self { metric, statistic };
        }
        Self { metric: name, statistic: Statistic::Mean }
    }
}

impl fmt::Display for FigureName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.statistic {
            Statistic::Mean => f.write_str(self.metric),
            statistic => write!(f, "{}.{}", self.metric, statistic.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_s_name_reads_back_and_a_check_keeps_its_own() {
        for statistic in Statistic::ALL {
            let figure = FigureName { metric: "ttft_ms", statistic };
            assert_eq!(FigureName::parse(&figure.to_string()), figure);
        }
        assert_eq!(FigureName::parse("check.max"), FigureName { metric: "check.max", statistic: Statistic::Mean });
    }

    #[test]
    fn a_tail_needs_five_values_beyond_it() {
        assert_eq!(Statistic::ALL.map(Statistic::samples_needed), [1, 1, 50, 100, 500, 1, 1]);
    }
}
