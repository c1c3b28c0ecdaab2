//! A *requirement*: an absolute limit that a plan sets on one figure of a case.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{FigureName, Statistic};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    pub metric: String,
    pub stat: Statistic,
    #[serde(flatten)]
    pub limit: Limit,
}

/// The side of a number on which a figure must lie. The number itself is allowed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Below(f64),
    Above(f64),
}

impl Requirement {
    pub fn figure(&self) -> FigureName<'_> {
        FigureName { metric: &self.metric, statistic: self.stat }
    }

    pub fn allows(&self, value: f64) -> bool {
        match self.limit {
            Limit::Below(limit) => value <= limit,
            Limit::Above(limit) => value >= limit,
        }
    }

    /// Whether both limit the same figure from the same side, so that only one of them can apply to a case.
    pub fn competes_with(&self, other: &Self) -> bool {
        self.figure() == other.figure() && std::mem::discriminant(&self.limit) == std::mem::discriminant(&other.limit)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.limit {
            Limit::Below(limit) => write!(f, "{} below {limit}", self.figure()),
            Limit::Above(limit) => write!(f, "{} above {limit}", self.figure()),
        }
    }
}
