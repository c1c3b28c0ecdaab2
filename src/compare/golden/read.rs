//! Getting a golden from a path that the user gave.

use std::path::Path;

use serde::de::DeserializeOwned;

use super::Golden;
use crate::archive::Tarball;
use crate::format::golden::GoldenVersions;
use crate::format::{GOLDEN_FORMAT, check_analysis_version, check_format};
use crate::util::{Error, Result, text};
use crate::verify::RunSet;

/// The size of the largest golden file that is read into memory: 1 GiB.
const MAX_GOLDEN_BYTES: u64 = 1 << 30;

/// One side of a diff, as it was read from a path.
pub struct OpenedSide {
    pub golden: Golden,
    /// The run that the golden was made from, or `None` if the path is a golden file.
    pub run: Option<RunSet>,
}

impl OpenedSide {
    /// Reads a golden file, or makes the golden of a run. The run must be sealed, and must pass verification.
    pub fn open(path: &Path) -> Result<Self> {
        if !Self::is_a_run(path) {
            return Ok(Self { golden: Golden::read(path)?, run: None });
        }
        let run = RunSet::open(path)?;
        Ok(Self { golden: Golden::from_run(&run)?, run: Some(run) })
    }

    /// Whether the path is to be read as a run, and not as a golden file.
    pub fn is_a_run(path: &Path) -> bool {
        path.is_dir() || path.ends_with("records.jsonl") || Tarball::is_tarball(path)
    }
}

impl Golden {
    /// Reads a golden file. One whose format or analysis version is newer than this release knows is refused.
    ///
    /// Unlike a golden that is made from a run, the result is marked as blessed.
    pub fn read(path: &Path) -> Result<Self> {
        let content = text::read(path, MAX_GOLDEN_BYTES)?;

        // The versions are checked first, because the rest of a newer golden may not parse.
        let versions: GoldenVersions = parse_json(path, &content)?;
        check_format(path, versions.golden, GOLDEN_FORMAT)?;
        check_analysis_version(path, versions.analysis)?;

        let mut golden: Self = parse_json(path, &content)?;
        // Whoever wrote a golden file accepted the failures in it, so a diff expects them.
        golden.blessed = true;
        Ok(golden)
    }
}

/// Parses the content of the golden file at `path`, or some of its fields.
fn parse_json<T: DeserializeOwned>(path: &Path, content: &str) -> Result<T> {
    match serde_json::from_str(content) {
        Ok(parsed) => Ok(parsed),
        Err(cause) => {
            let message = format!("{} is not a golden file: {cause}", path.display());
            Err(Error::invalid(message).help("`plan bless RUN --to FILE` writes one"))
        }
    }
}
