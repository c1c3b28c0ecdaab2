//! Raw measurements. They hold counts and integer nanoseconds, never rates.

use serde::{Deserialize, Serialize};

use super::CaseId;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub case: CaseId,
    pub launch: u32,
    pub attempt: u32,
    pub round: u64,
    pub warmup: bool,
    pub status: SampleStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bench: Option<BenchTiming>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SampleStatus {
    Ok,
    Failed,
}

/// One repetition of a benchmark that the engine times itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BenchTiming {
    pub test: BenchTest,
    pub tokens: u64,
    pub duration_ns: u64,
    /// When the engine announced the repetition, on the run's clock.
    pub start_ns: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BenchTest {
    Prefill,
    Decode,
}
