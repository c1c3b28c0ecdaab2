//! The three conclusions that a diff or a comparison can come to.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::util::Exit;

/// Whether a change is acceptable.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
// The variants go from good to bad, so that the verdict on several things is the greatest of theirs.
pub enum Verdict {
    Pass,
    Undecided,
    Fail,
}

impl Verdict {
    /// Returns the exit status with which a command reports this verdict.
    pub fn exit(self) -> Exit {
        match self {
            Self::Pass => Exit::Ok,
            Self::Fail => Exit::Finding,
            Self::Undecided => Exit::Undecided,
        }
    }
}
