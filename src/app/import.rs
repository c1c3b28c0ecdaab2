//! `plan import`: turning another tool's results into a run.

use std::path::PathBuf;

use crate::format::RunLabels;
use crate::import::Claims;
use crate::util::{Result, Sha256};

pub struct ImportOptions {
    /// The results, as JSON, JSON lines, CSV or a Markdown table.
    pub file: PathBuf,
    /// Further files of results, for the same run.
    pub more_files: Vec<PathBuf>,
    /// A jq program that turns the file into rows. `None` uses the one for the tools that `plan` knows.
    pub map: Option<PathBuf>,
    /// The folder for the run.
    pub out: PathBuf,
    pub labels: RunLabels,
}

pub struct ImportOutcome {
    /// What the file says was measured.
    pub claims: Claims,
    pub run_hash: Sha256,
}

/// Writes a sealed run that holds the file and its claims.
pub fn import(options: &ImportOptions) -> Result<ImportOutcome> {
    let files = [std::slice::from_ref(&options.file), &options.more_files].concat();
    let (claims, run_hash) = crate::import::import(&files, options.map.as_deref(), &options.labels, &options.out)?;
    Ok(ImportOutcome { claims, run_hash })
}
