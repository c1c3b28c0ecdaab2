//! Metrics from samples, and statistics over them. Pure.

mod disturbance;
mod rates;
mod stats;
mod tally;
mod telemetry;
mod timeline;

pub use disturbance::of_spread;
pub use stats::{Series, Stat, mean, sample_stddev};
pub use tally::{Answers, Figures, LaunchData, Requests, Tally};
pub use telemetry::Telemetry;
pub use timeline::Timeline;

/// Raised whenever a figure computed from the same samples would change.
pub const VERSION: u32 = 1;
