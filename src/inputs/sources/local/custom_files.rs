//! Finding the files of a custom engine that its plan names: the script of an interpreter, and those of `files`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::Glob;

use crate::format::CustomFiles;
use crate::inputs::hashing::InputFile;
use crate::util::{Context, Error, Result, files};

/// Lists those files, each under its path within `folder`. `program` is where the command's program was found.
pub fn list_custom_files(folder: &Path, custom: &CustomFiles, program: &Path) -> Result<Vec<InputFile>> {
    let mut names = BTreeSet::new();
    // The argument of the engine's own program may be a file that it writes, so only an interpreter's counts.
    if let Some(script) = custom.script.as_deref().filter(|_| !program.starts_with(folder))
        && let Ok(name) = folder.join(script).strip_prefix(folder)
        && !name.starts_with("..")
        && folder.join(name).is_file()
    {
        names.insert(name.components().collect::<PathBuf>());
    }
    for pattern in &custom.patterns {
        names.extend(matching_files(folder, pattern)?);
    }
    names.iter().map(|name| InputFile::new(files::utf8(name)?, folder.join(name))).collect()
}

/// Returns the paths within `folder` of the files that match a glob. It fails if there are none.
fn matching_files(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let glob = Glob::new(pattern).map_err(|cause| Error::invalid(cause.to_string()))?.compile_matcher();
    let mut names = Vec::new();
    // Git and Python rewrite these folders by themselves.
    let is_wanted = |entry: &walkdir::DirEntry| entry.file_name() != ".git" && entry.file_name() != "__pycache__";
    for entry in walkdir::WalkDir::new(folder).into_iter().filter_entry(is_wanted) {
        let entry = entry.cannot("read", folder)?;
        let name = entry.path().strip_prefix(folder).cannot("read", entry.path())?;
        if glob.is_match(name) && entry.path().is_file() {
            names.push(name.to_owned());
        }
    }
    if names.is_empty() {
        return Err(Error::invalid(format!("no file in {} matches `{pattern}`", folder.display()))
            .help("`files` takes globs that are relative to the engine's folder"));
    }
    Ok(names)
}
