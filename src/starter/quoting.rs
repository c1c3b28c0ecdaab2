//! Writing paths as values in a plan.

use std::path::Path;

use crate::language::quoted;
use crate::util::{Context, Result, files};

/// Writes a path as a KDL string for a plan in `plan_folder`: relative if it lies within that folder, else absolute.
pub fn quoted_path(plan_folder: &Path, path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path).cannot("resolve", path)?;
    let written = match absolute.strip_prefix(plan_folder) {
        // A plan takes a leading `~` for the home folder, and an empty path is no value.
        Ok(relative) if !relative.starts_with("~") && relative != "" => relative,
        _ => absolute.as_path(),
    };
    Ok(quoted(&files::utf8(written)?))
}
