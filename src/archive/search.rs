//! Finding the runs that a folder holds, at any of its first few levels.

use std::path::{Path, PathBuf};

use super::{RunFolder, Tarball};
use crate::util::{Context, Error, Result};

/// How many levels below the given folder a run may lie, as in `runs/BISECTION/COMMIT`.
const MOST_LEVELS: usize = 3;

/// Lists each run, campaign of shards and `.tar.gz` at or below `path`, in the order of their names.
pub fn find_runs_under(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.exists() {
        return Err(Error::invalid(format!("there is no folder {}", path.display())).help("give a folder of runs"));
    }
    let mut runs = Vec::new();
    let mut walk = walkdir::WalkDir::new(path).max_depth(MOST_LEVELS).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let entry = entry.cannot("read", path)?;
        let found = entry.path();
        let is_hidden = entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
        let is_run =
            !is_hidden && (RunFolder::find(found).is_ok() || Tarball::is_tarball(found) || holds_shards(found));
        if is_run {
            runs.push(found.to_owned());
        }
        if (is_run || is_hidden) && entry.file_type().is_dir() {
            walk.skip_current_dir();
        }
    }
    Ok(runs)
}

fn holds_shards(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| {
        entry.file_name().as_encoded_bytes().starts_with(b"shard-") && RunFolder::find(&entry.path()).is_ok()
    })
}
