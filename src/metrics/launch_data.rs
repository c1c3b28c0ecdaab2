//! The data from which the metrics of one launch are computed.

use super::sample_totals::SampleTotals;
use super::timeline::Timeline;
use crate::format::{CaseOutcome, Observed};

/// One case's share of a launch that has ended. A launch is one engine process, and several cases may share it.
/// After an interruption, the share has samples from more than one attempt, each with a process and a clock of its own.
pub struct LaunchData<'a> {
    /// The block that the launch belongs to. A diff within one run pairs launches of the same block.
    pub block: u32,
    /// The last attempt, which the telemetry and the facts about the engine are of.
    pub attempt: u32,
    /// Whether that attempt was interrupted, so that the engine was not seen to its end.
    pub was_interrupted: bool,
    /// Whether another launch was open at the same time, and took turns with this one.
    pub took_turns: bool,
    /// The case's failure, mismatches and warnings in this launch.
    pub outcome: &'a CaseOutcome,
    /// The telemetry of the whole launch.
    pub timeline: &'a Timeline,
    pub totals: &'a SampleTotals,
    /// Whether the case is a stream, which is long enough to be searched for a trend.
    pub is_stream: bool,
    /// What the engine was seen to do. This is `None` for a launch that was interrupted before that could be read.
    pub observed: Option<&'a Observed>,
    /// The time from starting the engine until it was ready for work, if that is known.
    pub load_ns: Option<u64>,
    /// The kernel's high-water mark of resident memory for the largest process of the launch, if that is known.
    pub peak_rss_bytes: Option<u64>,
}
