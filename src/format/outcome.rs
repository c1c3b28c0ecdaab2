//! How a case fared: statuses, failures, mismatches and warnings.
//!
//! # Statuses
//!
//! The first that applies:
//!
//! | Status | Meaning |
//! |---|---|
//! | `skipped` | Never launched |
//! | `failed` | Every launch failed, or every request did |
//! | `mismatch` | The engine [did something other than asked](launches.md#what-is-read-back) |
//! | `partial` | Some launches or requests failed, or the run stopped early |
//! | `ok` | None of these |

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CaseId, FIRST_ANALYSIS};
use crate::util::text;

/// How a case fared over all its launches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
// The order of the variants matters, since statuses are compared. From `Ok` to `Failed`, each is worse than the one
// before. `Skipped` is no fault and is not on that scale, although it compares as the greatest.
pub enum Status {
    /// Every launch and every request worked.
    Ok,
    /// Some launches or requests failed, or the run stopped early. The figures are those of the rest.
    Partial,
    /// The engine did not do what the plan asked.
    Mismatch,
    /// Every launch failed, or every request did.
    Failed,
    /// The case was never launched.
    Skipped,
}

impl Status {
    /// Whether something went wrong with the case. Being skipped does not count as that.
    pub fn is_finding(self) -> bool {
        !matches!(self, Self::Ok | Self::Skipped)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::variant_name(self))
    }
}

/// The reason why a launch failed, in broad terms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    /// The program could not be started or bound to its CPUs and memory, or its port was taken.
    Start,
    /// The engine or the machine ran out of memory.
    OutOfMemory,
    /// The model did not load, or the server ended before it was ready.
    Load,
    /// The launch did not end before its deadline.
    Timeout,
    /// The program ended badly in a way that no other kind covers.
    Crash,
    /// The server could not be reached, did not answer the calls that must come before the measurement, or was gone
    /// after a failed request.
    LostServer,
    /// The server refused the key, or wants one.
    WrongKey,
    /// The server has no model of that name.
    WrongModel,
    /// The server's certificate cannot be trusted.
    Certificate,
    /// The server is there, but the case's prompts or cache could not be prepared, or it gave too large an answer to a
    /// call that is not measured.
    Preparation,
    /// The engine ended without an error, but what it printed cannot be trusted.
    BadOutput,
    /// The record was written by a later release, with a kind that this release does not know.
    #[serde(other)]
    Other,
}

/// The reason why a launch failed for a case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    /// What went wrong, in the engine's own words if it gave any.
    pub reason: String,
}

impl Failure {
    pub fn new(kind: FailureKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", text::variant_name(&self.kind), self.reason)
    }
}

/// A setting for which the engine did something other than the plan asked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mismatch {
    pub setting: String,
    pub asked: String,
    pub observed: String,
    /// The analysis version that began to look for this kind of mismatch. It is absent if every version has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since_analysis: Option<u32>,
}

impl Mismatch {
    pub fn new(setting: impl fmt::Display, asked: impl fmt::Display, observed: impl fmt::Display) -> Self {
        Self {
            setting: setting.to_string(),
            asked: asked.to_string(),
            observed: observed.to_string(),
            since_analysis: None,
        }
    }

    pub fn of_changed_inputs() -> Self {
        Self::new("inputs", "the pinned files", "one that was written to during the launch")
    }

    /// Marks a mismatch that the first analysis version did not look for.
    pub fn unknown_to_first_analysis(self) -> Self {
        Self { since_analysis: Some(FIRST_ANALYSIS + 1), ..self }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: asked for {}, observed {}", self.setting, self.asked, self.observed)
    }
}

/// Something that a reader of a case's figures should know.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Warning {
    /// A stable name for the kind of warning, such as `throttled`. docs/warnings.md lists them.
    pub code: String,
    pub message: String,
}

impl Warning {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }
}

/// How one case fared in one launch. Several cases may share a launch, and each has its own outcome.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseOutcome {
    pub case: CaseId,
    /// The number of sample records that the launch wrote for the case, warm-ups included.
    pub samples: u64,
    /// Why the launch failed for this case, if it did.
    pub failure: Option<Failure>,
    pub mismatches: Vec<Mismatch>,
    pub warnings: Vec<Warning>,
}

impl CaseOutcome {
    /// Returns the outcome of a case that has no samples yet, and with which nothing has gone wrong.
    pub fn new(case: CaseId) -> Self {
        Self { case, samples: 0, failure: None, mismatches: Vec::new(), warnings: Vec::new() }
    }
}
