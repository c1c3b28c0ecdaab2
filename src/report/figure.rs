//! Measured numbers as reports print them.

use std::fmt;

/// What a table shows in place of a value that is not known.
pub const UNKNOWN: &str = "-";

/// The most decimals that any number gets, however small it is.
const MAX_DECIMALS: f64 = 9.0;

/// A mean with its error bar. It prints as `12.50 ± 0.31`.
#[derive(Debug, Clone, Copy)]
pub struct Figure {
    pub mean: f64,
    /// The standard deviation between launches, or `None` if there were fewer than two.
    pub spread: Option<f64>,
}

impl Figure {
    pub fn without_spread(value: f64) -> Self {
        Self { mean: value, spread: None }
    }

    /// Returns the lower end of the error bar: the mean minus the spread, but no lower than zero, where a chart's axis
    /// is. For a negative mean it is the mean itself.
    pub fn lower_end(self) -> f64 {
        let lowest_allowed = self.mean.min(0.0);
        (self.mean - self.spread.unwrap_or(0.0)).max(lowest_allowed)
    }

    /// Returns the upper end of the error bar, which is the mean itself if there is no spread.
    pub fn upper_end(self) -> f64 {
        self.mean + self.spread.unwrap_or(0.0)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = decimals_for(self.mean);
        write!(f, "{:.decimals$}", self.mean)?;
        if let Some(spread) = self.spread {
            write!(f, " ± {spread:.decimals$}")?;
        }
        Ok(())
    }
}

/// Prints a number with the decimals that [`decimals_for`] chooses, or a dash if it is not known.
pub fn format_number(value: Option<f64>) -> String {
    let Some(value) = value else {
        return UNKNOWN.to_owned();
    };
    let decimals = decimals_for(value);
    format!("{value:.decimals$}")
}

/// Prints a share as a percentage with one decimal. It is rounded down, so that 100% means all.
pub fn format_share(share: Option<f64>) -> String {
    let Some(share) = share else {
        return UNKNOWN.to_owned();
    };
    // The tiny addend keeps a share such as 0.29 from falling a step through a rounding error.
    format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0)
}

/// Returns how many decimals give a value three or four significant digits. A longer whole part is kept in full.
fn decimals_for(value: f64) -> usize {
    let magnitude = value.abs();
    if magnitude >= 1000.0 {
        0
    } else if magnitude >= 100.0 {
        1
    } else if magnitude >= 1.0 || magnitude == 0.0 {
        2
    } else {
        // The first significant digit of 0.0123 is at the power -2, and two more digits follow it.
        let leading_power = magnitude.log10().floor();
        (2.0 - leading_power).min(MAX_DECIMALS) as usize
    }
}
