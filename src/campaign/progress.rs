//! How far a phase with a question has come: its blocks, the time that they took, and its answer.

use std::time::Duration;

use crate::format::{CaseId, Verdict};

#[derive(Default)]
pub struct PhaseProgress {
    /// The time of all blocks.
    pub spent: Duration,
    /// The blocks that have been begun. A block's number is its position here.
    pub blocks: Vec<BlockProgress>,
    /// The verdict of the phase's `decision` record, once it has one.
    pub answer: Option<Verdict>,
}

pub struct BlockProgress {
    /// One of its cases, which tells what lineup it is a block of.
    pub case: CaseId,
    pub launches_started: usize,
    /// The most measured rounds that any of its cases has committed.
    pub rounds: u64,
    pub spent: Duration,
    /// The part of `spent` that went by until the first rounds were committed, which is mostly loading and warming up.
    pub preparation: Duration,
    /// Whether the run was stopped since the block began. Its launches would no longer be close in time, so it gets
    /// no more of them.
    pub is_closed: bool,
}
