//! Comparing numbers that were rounded when they were written.
//!
//! A written `1.5` stands for anything from 1.45 to 1.55. So the audit compares ranges, and finds a contradiction only
//! if no way of rounding makes the claim true.

use crate::format::claim::Relation;
use crate::format::rounded::Rounded;

/// The values that a number may really have, from `low` to `high` inclusive.
#[derive(Clone, Copy)]
pub struct PossibleRange {
    pub low: f64,
    pub high: f64,
}

impl PossibleRange {
    pub fn exactly(value: f64) -> Self {
        Self { low: value, high: value }
    }

    /// Returns the values that are within `margin` of `value`.
    pub fn around(value: f64, margin: f64) -> Self {
        Self { low: value - margin, high: value + margin }
    }

    /// Returns the values that round to the written number.
    pub fn before_rounding(written: Rounded) -> Self {
        Self { low: written.low(), high: written.high() }
    }

    /// Widens a range of positive values by a share of each end.
    pub fn widened(self, margin: Option<Rounded>) -> Self {
        let factor = 1.0 + margin.map_or(0.0, |margin| margin.value.abs());
        Self { low: self.low / factor, high: self.high * factor }
    }

    /// Returns whether some value of this range is equal to, at least, or at most some value of `other`.
    pub fn can_be(self, relation: Relation, other: Self) -> bool {
        let can_be_at_most = self.low <= other.high;
        let can_be_at_least = self.high >= other.low;
        match relation {
            Relation::Equal => can_be_at_most && can_be_at_least,
            Relation::AtLeast => can_be_at_least,
            Relation::AtMost => can_be_at_most,
        }
    }
}
