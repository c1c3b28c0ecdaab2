//! Turning samples into metrics, metrics into statistics, and statistics into the verdict of a diff.
//!
//! Nothing here reads a file or a clock. `verify` computes the figures of a stored run again with this code, so a
//! change to the arithmetic affects runs that already exist. docs/metrics.md defines each metric.

mod batches;
mod case_result;
mod change_points;
mod cpu_sharing;
mod disturbance;
mod engine_devices;
mod estimate;
mod evidence;
mod exact;
mod gate_choice;
mod gated;
mod launch_data;
mod launch_metrics;
mod machine_shift;
mod paired;
mod reported_stat;
mod request_tokens;
mod requirement;
mod round_metrics;
mod sample_metrics;
mod sequential;
mod significance;
mod stats;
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
pub use case_result::{CaseOrigin, CaseResult, ReportedObservation};
pub use change_points::{FALSE_ALARM_RATE, find_change_points};
pub use engine_devices::EngineDevices;
pub use estimate::{Drift, Pool, Sides};
pub use evidence::PhaseMean;
pub use exact::ExactResults;
pub use gate_choice::{DEFAULT_TOLERANCE, GateChoice, GatedSide, MetricGate, ignores_the_prompt};
pub use gated::Gated;
pub use launch_data::LaunchData;
pub use machine_shift::machine_shift;
pub use paired::{Basis, FigurePair, PairedGate, PairedVerdict};
pub use reported_stat::ReportedStat;
pub use request_tokens::MetricBasis;
pub use requirement::{JudgedRequirement, RequirementOutcome};
pub use sample_metrics::sample_metrics;
pub use stats::{Series, mean, percentile, round_to_six_digits, sample_stddev};
pub use tally::{Answers, Tally};
pub use telemetry::Telemetry;
pub use timeline::Timeline;
pub use variation::spread_warnings;
pub use verdict::{TimingVerdict, judge};
pub use window::Window;
