//! The versions of the stored formats. Each kind of file has its own, so that one can change without the others.

use std::path::Path;

use super::ANALYSIS_VERSION;
use crate::util::{Error, Result};

/// The format of a run or a review that the first release can read.
pub const PLAIN_RUN_FORMAT: u32 = 1;

/// The format of a run whose start record has `requires`. The first release ignores that field, so only the higher
/// number keeps it from misreading such a run.
pub const NEWEST_RUN_FORMAT: u32 = 2;

/// The version of the rules by which `plan` compiles a plan, reads an engine's log, and finds mismatches and warnings.
/// It rises whenever one of them gives another result, so that `verify` does not accuse an older run.
pub const RULES_VERSION: u32 = 5;

pub const GRAPH_FORMAT: u32 = 1;
pub const MANIFEST_FORMAT: u32 = 1;
pub const GOLDEN_FORMAT: u32 = 1;

/// Refuses a file whose format is newer than the `newest` that this release reads.
pub fn check_format(path: &Path, found: u32, newest: u32) -> Result<()> {
    if found > newest {
        let message = format!("{} has format {found}; this plan reads up to {newest}", path.display());
        return Err(Error::undecided(message).help("upgrade plan"));
    }
    Ok(())
}

/// Refuses a run or a golden whose metrics were defined by a later release.
pub fn check_analysis_version(path: &Path, analysis: u32) -> Result<()> {
    if analysis > ANALYSIS_VERSION {
        let message = format!(
            "the figures in {} are of analysis version {analysis}; this plan computes up to {ANALYSIS_VERSION}",
            path.display()
        );
        return Err(Error::undecided(message).help("upgrade plan"));
    }
    Ok(())
}
