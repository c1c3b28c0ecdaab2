//! A launch that has started and not ended, with the samples that it has given so far.

use super::LaunchSpec;
use super::evidence::{ChunkLines, RecordFault};
use super::open_case::OpenCase;
use crate::format::{CaseId, CaseOutcome, Commit};
use crate::metrics::Timeline;

/// When the samples of a launch come to count.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LaunchMode {
    /// All at once, at its `launch-end`. If it is interrupted before that, those with a `checkpoint` or an
    /// `installment` count.
    Whole,
    /// A few rounds at a time, at each `commit`.
    KeptOpen,
}

pub struct OpenLaunch {
    pub spec: LaunchSpec,
    pub attempt: u32,
    pub mode: LaunchMode,
    pub start_ns: u64,
    /// The time of the latest commit or installment, or `None` before the first.
    pub committed_ns: Option<u64>,
    /// The telemetry that has come with installments.
    pub timeline: Timeline,
    /// The cases are in the order of `spec.cases`.
    pub cases: Vec<OpenCase>,
}

impl OpenLaunch {
    pub fn case_mut(&mut self, id: CaseId) -> Option<&mut OpenCase> {
        self.cases.iter_mut().find(|case| case.outcome.case == id)
    }

    pub fn has_uncommitted_samples(&self) -> bool {
        self.cases.iter().any(OpenCase::has_uncommitted_samples)
    }

    /// Makes the samples of the commit's rounds count. `chunks` has the arrival times of their requests' chunks.
    pub fn commit(&mut self, commit: &Commit, mut chunks: Option<ChunkLines>) -> Result<(), RecordFault> {
        let launch = self.spec.id;
        let Some(case) = self.case_mut(commit.outcome.case) else {
            return Err(format!("it commits a case that launch {launch} does not have"));
        };
        case.commit(commit, chunks.as_mut())?;
        self.committed_ns = Some(commit.end_ns);
        chunks.map_or(Ok(()), ChunkLines::finish)
    }

    /// Takes in how each case fared according to the `launch-end`. For a whole launch, that commits all its rounds.
    /// The ledger has checked that `outcomes` has one for each case, in order.
    pub fn end(&mut self, outcomes: &[CaseOutcome], mut chunks: Option<ChunkLines>) -> Result<(), RecordFault> {
        for (case, outcome) in self.cases.iter_mut().zip(outcomes) {
            match self.mode {
                LaunchMode::Whole => case.end_whole_launch(outcome, chunks.as_mut())?,
                LaunchMode::KeptOpen => case.end_kept_open_launch(outcome)?,
            }
        }
        chunks.map_or(Ok(()), ChunkLines::finish)
    }
}
