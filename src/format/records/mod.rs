//! The records of a chain. Readers ignore fields and types that they do not know, so an addition needs no new format.
//!
//! # Attachments
//!
//! A record's `files` maps roles to digests. Empty attachments are left out.
//!
//! | Cited by | Role | Content |
//! |---|---|---|
//! | `start` | `plan`, `manifest`, `graph` | The plan's text, its pins, and what they compiled to |
//! | `start` | `script:MODEL`, `suite:PATH`, `trace:PATH`, `text:PATH` | Derivation scripts, and suites, traces and texts in normalised form |
//! | `start` | `original`, `original:2`…, `map` | The files that were imported, and the jq program that read them |
//! | `resume` | `torn` | What followed the last whole record |
//! | `launch-end` | `log`, `stdout` | The engine's output |
//! | `launch-end` | `stdout`, `stderr`, `results` | A command's output, and the files that its metrics name |
//! | `launch-end`, `commit`, `checkpoint`, `installment` | `answers` | Each request's reasoning and answer |
//! | `launch-end`, `commit`, `checkpoint`, `installment` | `chunks` | Each request's chunk times |
//! | `launch-end`, `commit`, `checkpoint`, `installment` | `setup` | Unmeasured calls: calibration, priming, overwriting a cache |
//! | `launch-end`, `installment` | `telemetry` | One reading a line |
//!
//! To withhold logs or answers, delete their files: `verify` lists them and exits 3, and reports drop any metric that
//! needed them. A launch's answers are in its checkpoints' files as well as in that of its `launch-end`. Records
//! themselves hold the host's name, local paths, the inherited environment and short failure reasons, unless the run is
//! [anonymous](reproducing.md#anonymous-runs).

mod answer;
mod launch;
mod record;
mod results;
mod review;
mod start;
mod tuning;

pub use answer::{Answer, StatedCapacity, StatedRatio, StatedWinner};
pub use launch::{Checkpoint, Commit, Cooldown, Eviction, Installment, LaunchEnd, LaunchId, LaunchStart, LevelVisit};
pub use record::Record;
pub use results::{CaseCounts, Claim, RankedCandidate, Seal, Selection, Skip, Summary};
pub use review::{Label, ReviewStart};
pub use start::{
    CitedFiles, GraphOrigin, ImportSource, ImportStart, Integrity, Interrupt, RerunOrigin, Resume, RunLabels, RunStart,
    Runner, Scores, Shard, Subset,
};
pub use tuning::{AddedCase, CaseRequest, Likeness};
