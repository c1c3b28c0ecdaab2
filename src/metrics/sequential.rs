//! An interval for a mean that stays valid however often it is looked at, and whenever the measuring stops.
//!
//! It is a *confidence sequence*: the means that a Bayes factor for the t-test has not yet rejected. The factor has a
//! normal prior on the effect size. It is a martingale if the mean is the true one, so the chance that it ever exceeds
//! 1 / α is at most α. That holds for normal values of any variance.

use statrs::distribution::{ContinuousCDF, StudentsT};

use super::stats::{mean, sample_stddev};

/// The prior's variance, in units of the values' own. It makes the interval narrowest at the 5 to 20 pairs of launches
/// that most comparisons have.
const PRIOR_VARIANCE: f64 = 2.0;

/// No estimate of the values that are needed goes beyond this number.
const MOST_VALUES: u64 = 1 << 20;

/// What an interval needs to know of some values.
#[derive(Debug, Clone, Copy)]
pub struct MeanSoFar {
    pub count: u64,
    pub mean: f64,
    /// A single value has none.
    stddev: Option<f64>,
}

impl MeanSoFar {
    /// Returns `None` if there are no values.
    pub fn of(values: &[f64]) -> Option<Self> {
        Some(Self { count: values.len() as u64, mean: mean(values)?, stddev: sample_stddev(values) })
    }

    /// Returns half the width of the interval that ever misses the true mean with a chance of at most `alpha`.
    /// Returns `None` while there are too few values for any.
    pub fn margin(self, alpha: f64) -> Option<f64> {
        Some(standard_errors(self.count, alpha)? * self.standard_error()?)
    }

    /// Returns the margin of an ordinary one-sided t bound, which holds only for a single look.
    pub fn margin_of_one_look(self, confidence: f64) -> Option<f64> {
        let distribution = StudentsT::new(0.0, 1.0, self.count as f64 - 1.0).ok()?;
        Some(distribution.inverse_cdf(confidence) * self.standard_error()?)
    }

    /// Estimates how many values, of the same spread as these, it takes to bring `margin` down to `wanted`.
    pub fn count_for_margin(self, wanted: f64, alpha: f64) -> u64 {
        let mut future = Self { stddev: self.stddev.or(Some(0.0)), ..self };
        while future.count < MOST_VALUES && future.margin(alpha).is_none_or(|margin| margin > wanted) {
            // The result is only advice, so large counts go up in steps of a sixteenth.
            future.count += (future.count / 16).max(1);
        }
        future.count
    }

    fn standard_error(self) -> Option<f64> {
        Some(self.stddev? / (self.count as f64).sqrt())
    }
}

/// Returns the value of t at which the Bayes factor of `count` values reaches 1 / `alpha`, or `None` if no t is enough.
fn standard_errors(count: u64, alpha: f64) -> Option<f64> {
    let count = count as f64;
    let widening = 1.0 + count * PRIOR_VARIANCE;
    let threshold = (widening.sqrt() / alpha).powf(2.0 / count);
    if threshold >= widening {
        return None;
    }
    Some(((count - 1.0) * (threshold - 1.0) / (1.0 - threshold / widening)).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The Bayes factor for the t-test with a normal prior, as Gönen, Johnson, Lu and Westfall (2005) give it.
    fn bayes_factor(count: f64, t: f64) -> f64 {
        let (freedom, widening) = (count - 1.0, 1.0 + count * PRIOR_VARIANCE);
        let ratio = (1.0 + t * t / freedom) / (1.0 + t * t / (freedom * widening));
        ratio.powf(count / 2.0) / widening.sqrt()
    }

    #[test]
    fn the_interval_ends_where_the_bayes_factor_reaches_one_over_alpha() {
        for (count, alpha) in [(4, 0.1), (5, 0.01), (20, 0.1), (1000, 0.001)] {
            let t = standard_errors(count, alpha).unwrap();
            assert!((bayes_factor(count as f64, t) * alpha - 1.0).abs() < 1e-9, "{count} {alpha}");
        }
    }

    #[test]
    fn three_values_give_no_interval_even_if_they_are_equal() {
        assert_eq!(MeanSoFar::of(&[1.0; 3]).unwrap().margin(0.1), None);
        assert_eq!(MeanSoFar::of(&[1.0; 4]).unwrap().margin(0.1), Some(0.0));
        assert_eq!(MeanSoFar::of(&[1.0]).unwrap().count_for_margin(0.01, 0.1), 4);
    }
}
