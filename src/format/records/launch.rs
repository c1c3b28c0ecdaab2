//! The records around the samples of a launch, which is one fresh engine process.
//!
//! A *reference* is a placeholder in a graph's command, for a path or a port. A *probe* times a fixed piece of work,
//! to show how fast the machine itself is.

use std::collections::BTreeMap;
use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CitedFiles;
use crate::format::{CaseId, CaseOutcome, Observed, Probe, ProcessExit, Reference, Sensors};

/// The number of a launch, which is unique within its run. Every attempt at a launch has the same one.
pub type LaunchId = u32;

/// An engine is about to be started.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LaunchStart {
    pub launch: LaunchId,
    /// Attempts count from 0. A retry or an interruption leads to another.
    pub attempt: u32,
    /// A block has one launch of each case, so cases are compared within it.
    pub block: u32,
    pub cases: Vec<CaseId>,
    /// The paths and the port that the graph's references stood for.
    pub references: BTreeMap<Reference, String>,
    /// The command as it was executed, with `numactl` if that applied the binding.
    pub argv: Vec<String>,
    /// The whole environment, apart from the secrets.
    pub env: BTreeMap<String, String>,
    /// The names of the secrets in the environment.
    pub secret_env: Vec<String>,
    pub probe: Option<Probe>,
    pub cooldown: Option<Cooldown>,
    pub eviction: Option<Eviction>,
    /// For a server that is already running, this seeds cache salts and the opening words of synthetic prompts.
    pub nonce: Option<String>,
    pub start_ns: u64,
}

/// The wait before a launch.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Cooldown {
    pub waited_ns: u64,
    /// The hottest sensor at the end of the wait, if the plan set a temperature.
    pub celsius: Option<f64>,
}

/// The model was dropped from the page cache, because its memory placement changed.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Eviction {
    /// The size of the model's files.
    pub bytes: u64,
    /// What stayed cached all the same, as a file in tmpfs or one that another process has mapped does.
    pub resident_bytes: Option<u64>,
}

/// Some rounds of one case were measured on a launch that stays open. Their samples count from here on.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    pub launch: LaunchId,
    pub attempt: u32,
    /// The measured rounds. The warm-up belongs to the commit that has round 0.
    pub rounds: Range<u64>,
    /// What was sent, if a capacity search chose that. Each visit is one round, and has a warm-up of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub visit: Option<LevelVisit>,
    pub end_ns: u64,
    pub outcome: CaseOutcome,
    pub files: CitedFiles,
}

/// One stretch of load in a capacity search, at one level. The server has answered everything before the next begins.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LevelVisit {
    /// The value of the setting that is searched.
    pub value: f64,
    /// The numbers of the requests to send. They go on from one visit to the next, so that no prompt is repeated.
    pub numbers: Range<u64>,
    /// No further request is sent once this many have missed the objectives.
    pub most_misses: u64,
    /// What is left of the case's part of the budget. A visit that takes this long is broken off, and shows nothing.
    pub time_limit_ms: u64,
}

/// The samples of one case since the record before count from here on, unless the launch is retried. A case that
/// is measured as a stream gets one of these every few seconds.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Installment {
    pub launch: LaunchId,
    pub attempt: u32,
    pub end_ns: u64,
    /// How each source of telemetry has fared so far.
    pub sensors: Sensors,
    /// It has no failure, which only the launch's end can state.
    pub outcome: CaseOutcome,
    pub files: CitedFiles,
}

/// If this attempt at a launch never ends, the samples that it has given for one case count all the same. If it does
/// end, its `launch-end` says all of this again. After installments, it has no samples and says that the case is whole.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    pub launch: LaunchId,
    pub attempt: u32,
    pub end_ns: u64,
    /// How long the engine took to load its model.
    pub load_ns: Option<u64>,
    /// What the engine has been seen to do so far.
    pub observed: Observed,
    /// It has no failure. It has fewer samples than were due if a signal cut the case short.
    pub outcome: CaseOutcome,
    pub files: CitedFiles,
}

/// The engine has ended. Samples that no `commit` or `checkpoint` covers count only once this is on disk.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LaunchEnd {
    pub launch: LaunchId,
    pub attempt: u32,
    pub end_ns: u64,
    /// How the engine ended, or `None` if no process was started.
    pub exit: Option<ProcessExit>,
    /// How long the engine took to load its model.
    pub load_ns: Option<u64>,
    pub observed: Observed,
    pub sensors: Sensors,
    /// How each case fared, apart from what its commits and installments say.
    pub cases: Vec<CaseOutcome>,
    /// Whether the launch failed and is tried again, so that none of its samples count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retried: bool,
    pub files: CitedFiles,
}
