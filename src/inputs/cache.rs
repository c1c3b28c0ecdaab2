//! The cache folder, which holds installed and built engines, derived and copied models, and known digests.
//!
//! # The cache
//!
//! `plan cache` lists conda and Python environments, builds from git, derived models, copies of models for Ollama,
//! references' logits and scratch files, with their size and last use. `plan cache prune` removes those not used for 30
//! days, or `--unused-for TIME`, or `--all`; `--dry-run` only lists them. It waits for a campaign on this machine, but
//! cannot see one on another that shares the cache. A later run restores what it needs from its pins. Hub models are in
//! the Hugging Face cache, and images are Docker's; `plan` prunes neither.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::path_variables::path_from_variable;
use crate::util::{Context, Error, Result, files};

/// The number of hex digits in the short digest that names most folders of the cache.
const SHORT_DIGEST_DIGITS: usize = 12;

/// The areas that take up room, each with the description of a folder in it that has no usage note.
const LISTED_AREAS: [(CacheArea, &str); 8] = [
    (CacheArea::Python, "Python packages"),
    (CacheArea::Environments, "conda packages"),
    (CacheArea::Builds, "a build from git"),
    (CacheArea::Derived, "a derived model"),
    (CacheArea::Copies, "a copy of a model"),
    (CacheArea::Logits, "logits of a model"),
    (CacheArea::Views, "links to a model"),
    (CacheArea::Work, "scratch files"),
];

#[derive(Debug, Clone)]
pub struct Cache {
    /// The absolute path of the cache, which need not exist yet.
    pub root: PathBuf,
}

/// A subfolder of the cache.
#[derive(Debug, Clone, Copy)]
pub enum CacheArea {
    /// Installed conda environments.
    Environments,
    /// Virtual environments of Python packages.
    Python,
    /// Engines that were built from git, the trees that they were built in, and mirrors of repositories.
    Builds,
    /// Derived models.
    Derived,
    /// Copies of models, for engines that would touch the user's own file.
    Copies,
    /// The logits of the references of `quality` phases.
    Logits,
    /// Folders of links that show an engine exactly a model's pinned files.
    Views,
    /// The BLAKE3 of each large file whose SHA-256 this machine has confirmed.
    Blake3,
    /// Scratch folders of launches and derivations.
    Work,
    /// Lock files, which keep two processes from installing or deriving the same thing at once.
    Locks,
    /// A usage note for each folder. Its text says what the folder holds, and its time is that of the last use.
    Uses,
}

/// A folder of the cache, as `plan cache` lists it.
pub struct CacheEntry {
    pub folder: PathBuf,
    /// A few words on what the folder holds.
    pub description: String,
    /// The total size of the folder's files.
    pub bytes: u64,
    /// When the folder was last used or changed.
    pub last_used: SystemTime,
}

impl Cache {
    /// Finds where the cache belongs, without creating anything.
    pub fn locate() -> Result<Self> {
        let root = if let Some(chosen) = path_from_variable("PLAN_CACHE") {
            chosen
        } else if let Some(user_cache) = user_cache_folder() {
            user_cache.join("plan")
        } else {
            return Err(Error::invalid("there is no home folder to keep a cache in").help("set PLAN_CACHE"));
        };
        Ok(Self { root: std::path::absolute(&root).cannot("resolve", &root)? })
    }

    /// Returns the path of the file or folder `name` in an area.
    pub fn path(&self, area: CacheArea, name: impl ToString) -> PathBuf {
        self.area_folder(area).join(name.to_string())
    }

    fn area_folder(&self, area: CacheArea) -> PathBuf {
        let name = match area {
            CacheArea::Environments => "conda",
            CacheArea::Python => "pypi",
            CacheArea::Builds => "builds",
            CacheArea::Derived => "derived",
            CacheArea::Copies => "copies",
            CacheArea::Logits => "logits",
            CacheArea::Views => "views",
            CacheArea::Blake3 => "blake3",
            CacheArea::Work => "work",
            CacheArea::Locks => "locks",
            CacheArea::Uses => "uses",
        };
        self.root.join(name)
    }

    fn usage_note_path(&self, folder: &Path) -> PathBuf {
        let folder_name = folder.file_name().unwrap_or_default();
        self.path(CacheArea::Uses, folder_name.to_string_lossy())
    }

    /// Notes that a folder of the cache is being used now, and what it holds.
    ///
    /// Only `plan cache` reads the note, so a failure to write it is ignored.
    pub fn note_use(&self, folder: &Path, description: &str) {
        let note = self.usage_note_path(folder);
        if files::make_parent(&note).is_ok() {
            fs::write(&note, description).ok();
        }
    }

    /// Lists the folders that take up room, the most recently used first.
    ///
    /// It leaves out anything with a name that `plan` would not have given, since the root may hold other things.
    pub fn entries(&self) -> Vec<CacheEntry> {
        let mut entries = Vec::new();
        for (area, default_description) in LISTED_AREAS {
            let Ok(children) = self.area_folder(area).read_dir() else { continue };
            for child in children.flatten() {
                if is_named_by_plan(&child.file_name().to_string_lossy()) {
                    entries.push(self.describe_folder(child.path(), default_description));
                }
            }
        }
        entries.sort_by_key(|entry| Reverse(entry.last_used));
        entries
    }

    /// Builds the entry of one folder. Its last use is the later of its own time and that of its usage note.
    fn describe_folder(&self, folder: PathBuf, default_description: &str) -> CacheEntry {
        let note = self.usage_note_path(&folder);
        let last_used = modified_time(&note).max(modified_time(&folder));
        CacheEntry {
            description: fs::read_to_string(&note).unwrap_or(default_description.to_owned()),
            bytes: total_file_size(&folder),
            last_used: last_used.unwrap_or(SystemTime::UNIX_EPOCH),
            folder,
        }
    }

    /// Deletes an entry's folder and its usage note.
    ///
    /// The folder is moved aside first, so that an interrupted removal leaves nothing that looks complete.
    pub fn remove(&self, entry: &CacheEntry) -> Result<()> {
        // With a name that starts with `launch-`, a leftover is still listed by `entries`, and so can be removed.
        let aside = self.path(CacheArea::Work, format!("launch-removed-{}", std::process::id()));
        files::make_parent(&aside)?;
        fs::rename(&entry.folder, &aside).cannot("remove", &entry.folder)?;
        fs::remove_dir_all(&aside).cannot("remove", &entry.folder)?;
        // Not every folder has a note.
        fs::remove_file(self.usage_note_path(&entry.folder)).ok();
        Ok(())
    }
}

/// Returns the folder in which the user's programs keep their caches, or `None` if there is no home folder.
pub fn user_cache_folder() -> Option<PathBuf> {
    match path_from_variable("XDG_CACHE_HOME") {
        Some(folder) => Some(folder),
        None => Some(std::env::home_dir()?.join(".cache")),
    }
}

/// Tells whether a folder has a name that `plan` gives: a short digest, a launch's scratch folder, or the
/// indexes of conda channels.
fn is_named_by_plan(name: &str) -> bool {
    let is_short_digest = name.len() == SHORT_DIGEST_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_short_digest || name.starts_with("launch-") || name == "conda-index"
}

fn modified_time(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

/// Adds up the sizes of the regular files under a folder, skipping whatever cannot be read.
fn total_file_size(folder: &Path) -> u64 {
    let mut total = 0;
    for entry in walkdir::WalkDir::new(folder).into_iter().flatten() {
        if let Ok(metadata) = entry.metadata()
            && metadata.is_file()
        {
            total += metadata.len();
        }
    }
    total
}
