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
    // An argument of the engine's own program may be a file that it writes, so only an interpreter's counts.
    if let Some(script) = &custom.script
        && is_interpreter(folder, program)
    {
        names.extend(script_files(folder, script));
    }
    for pattern in &custom.patterns {
        names.extend(matching_files(folder, pattern)?);
    }
    names.iter().map(|name| InputFile::new(files::utf8(name)?, folder.join(name))).collect()
}

/// Whether the program is not the engine's own, as one on `PATH` is not, nor the link to Python in an environment.
fn is_interpreter(folder: &Path, program: &Path) -> bool {
    let is_python = program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"python"));
    is_python || !program.starts_with(folder)
}

/// Returns the paths within `folder` of the script, or of the Python module or package of that name.
fn script_files(folder: &Path, script: &str) -> Vec<PathBuf> {
    let package_files = walkdir::WalkDir::new(folder.join(script)).min_depth(1).into_iter().flatten();
    let mut paths = vec![folder.join(script), folder.join(format!("{script}.py"))];
    if !script.contains(['/', '.']) && !script.is_empty() {
        paths.extend(
            package_files.map(|entry| entry.into_path()).filter(|path| path.extension().is_some_and(|it| it == "py")),
        );
    }
    let within_folder = paths.iter().filter(|path| path.is_file()).filter_map(|path| path.strip_prefix(folder).ok());
    within_folder.filter(|name| !name.starts_with("..")).map(|name| name.components().collect()).collect()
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
