//! What a caller can ask of `plan run`.

use std::path::PathBuf;

use crate::compare::diff::DiffRules;
use crate::format::RunLabels;
use crate::util::Sha256;

#[derive(Default)]
pub struct RunOptions {
    pub place: RunPlace,
    /// The campaign's folder. `None` means a new folder in `runs/`, or with `resume` the campaign's latest one there.
    pub out: Option<PathBuf>,
    /// Whether to go on with a run that was stopped.
    pub resume: bool,
    /// Globs that choose cases by their name or their phase. If there are none, every case is chosen.
    pub only: Vec<String>,
    pub labels: RunLabels,
    /// Whether to keep the home folder, the user name and the host name out of the run.
    pub anonymous: bool,
    /// Whether to skip the cases that the host cannot place or hold in memory.
    pub skip_unfit: bool,
    /// Whether an input without a pin is an error. Otherwise it is locked before the run.
    pub locked: bool,
    /// In a Slurm job, a digest of the plan and its pins as they were submitted. The run is refused if they changed.
    pub submitted_fingerprint: Option<Sha256>,
    /// A golden file, or an earlier run, to compare the results with.
    pub golden: Option<PathBuf>,
    /// The rules of the comparison with `golden`.
    pub rules: DiffRules,
}

/// Where the cases are measured.
#[derive(Clone, Copy)]
pub enum RunPlace {
    /// This process measures one shard of the campaign, or all of the campaign if `shard` is `None`.
    ThisMachine { shard: Option<ShardNumber> },
    /// Slurm jobs measure the shards. With `wait`, the command returns only when they have ended.
    Slurm { wait: bool },
}

impl Default for RunPlace {
    fn default() -> Self {
        Self::ThisMachine { shard: None }
    }
}

/// Which shard of how many. A shard is a part of a campaign that one machine measures into a run of its own.
#[derive(Clone, Copy)]
pub struct ShardNumber {
    /// The shard's number, counting from 1.
    pub number: u32,
    /// How many shards the campaign has.
    pub total: u32,
}
