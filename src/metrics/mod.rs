//! Turning samples into metrics, metrics into statistics, and statistics into the verdict of a diff.
//!
//! Nothing here reads a file or a clock. `verify` computes the figures of a stored run again with this code, so a
//! change to the arithmetic affects runs that already exist. docs/metrics.md defines each metric.
//!
//! # Adding a metric
//!
//! 1. Raise `ANALYSIS_VERSION`, and add a row with that `since` to the table in `format/metric.rs`.
//! 2. Compute it in `metrics`, from the raw values in the samples.
//! 3. Define it in the comment that opens that file, from which [metrics.md](metrics.md) is generated.
//!
//! Older runs do not get the metric. To change a definition, raise the version too, and choose by
//! `LaunchData::analysis`.

mod batches;
mod brief_warnings;
mod case_result;
mod change_points;
mod counted_values;
mod cpu_sharing;
mod disturbance;
mod engine_devices;
mod estimate;
mod evidence;
mod exact;
mod gap_counts;
mod gate_choice;
mod gated;
mod launch_data;
mod launch_metrics;
pub mod level;
mod machine_shift;
mod over_time;
mod paired;
mod reported_stat;
mod request_tokens;
mod requirement;
mod round_metrics;
mod sample_metrics;
mod sample_totals;
mod sequential;
mod server_metrics;
mod significance;
mod slices;
mod stats;
pub mod surface;
mod tally;
mod telemetry;
mod telemetry_tally;
mod timeline;
mod track;
mod units;
mod values;
mod variance;
mod variation;
mod verdict;
mod window;

pub use batches::{batch_figures, count_values, paired_batch_figures, paired_best_rounds};
pub use brief_warnings::warnings_in_brief;
pub use case_result::{CaseOrigin, CaseResult, ReportedObservation};
pub use change_points::{FALSE_ALARM_RATE, find_change_points};
pub use engine_devices::EngineDevices;
pub use estimate::{Drift, Pool, Sides};
pub use evidence::PhaseMean;
pub use exact::ExactResults;
pub use gap_counts::GapCounts;
pub use gate_choice::{DEFAULT_TOLERANCE, GateChoice, GatedSide, MetricGate, ignores_the_prompt};
pub use gated::Gated;
pub use launch_data::LaunchData;
pub use machine_shift::machine_shift;
pub use over_time::{PeriodFigures, medians_of_thirds};
pub use paired::{Basis, FigurePair, PairedGate, PairedVerdict};
pub use reported_stat::ReportedStat;
pub use request_tokens::MetricBasis;
pub use requirement::{JudgedRequirement, RequirementOutcome};
pub use sample_metrics::sample_metrics;
pub use sample_totals::SampleTotals;
pub use sequential::MeanSoFar;
pub use significance::TWO_SIDED_CONFIDENCE;
pub use slices::{LengthFigures, Percentiles, SliceFigures, TurnFigures};
pub use stats::{Series, mean, percentile, round_to_six_digits, sample_stddev};
pub use tally::{Answers, Tally};
pub use telemetry::Telemetry;
pub use timeline::Timeline;
pub use variation::spread_warnings;
pub use verdict::{TimingVerdict, judge};
pub use window::Window;
