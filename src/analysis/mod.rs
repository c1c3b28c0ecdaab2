//! Metrics from samples, and statistics over them. Pure.

mod rates;
mod stats;
mod tally;

pub use stats::{Stat, sample_stddev};
pub use tally::{Figures, LaunchData, Requests, Tally};

/// Raised whenever a figure computed from the same samples would change.
pub const VERSION: u32 = 1;
