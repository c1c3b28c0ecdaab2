//! Looking for a pinned engine or model by its digests, in the current folder and in the caches. Nothing is executed.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::cache::{Cache, user_cache_folder};
use super::engine_programs::adapter_for;
use super::hashing::{self, ExpectedFile};
use super::sources::hub_cache_root;
use crate::format::{EnginePin, FilePin, ModelPin};

/// How many levels below each folder are searched, and how many files and folders at most. The current folder may be
/// a whole disk.
const DEPTH: usize = 6;
const MOST_ENTRIES: usize = 200_000;

pub struct DigestSearch<'a> {
    cache: &'a Cache,
    roots: Vec<PathBuf>,
}

impl<'a> DigestSearch<'a> {
    pub fn new(cache: &'a Cache) -> Self {
        let mut roots = Vec::from_iter(std::env::current_dir().ok());
        roots.push(cache.root.clone());
        roots.extend(hub_cache_root().ok());
        roots.extend(user_cache_folder().map(|folder| folder.join("llama.cpp")));
        Self { cache, roots }
    }

    /// Returns what a `path=` would be for a model with these bytes. A model of one file may have any name.
    pub fn find_model(&self, pin: &ModelPin) -> Option<PathBuf> {
        match pin.files() {
            [only] => self.files_of_size(only.size).find(|path| self.has_digest(path, only)),
            files => {
                let folder = self.find_folder(&Vec::from_iter(files))?;
                Some(pin.entry().map_or(folder.clone(), |entry| folder.join(entry)))
            }
        }
    }

    /// Returns a folder that holds a local engine's pinned programs. Its libraries are checked later, as always.
    pub fn find_engine(&self, pin: &EnginePin) -> Option<PathBuf> {
        self.find_folder(&programs_of(pin))
    }

    /// Whether the folder holds a local engine's pinned programs.
    pub fn holds_engine(&self, folder: &Path, pin: &EnginePin) -> bool {
        self.holds(folder, &programs_of(pin))
    }

    fn find_folder(&self, files: &[&FilePin]) -> Option<PathBuf> {
        let first = files.first()?;
        let levels = Path::new(first.path.as_str()).components().count();
        for path in self.files_of_size(first.size).filter(|path| path.ends_with(&first.path)) {
            if let Some(folder) = path.ancestors().nth(levels).filter(|folder| self.holds(folder, files)) {
                return Some(folder.to_owned());
            }
        }
        None
    }

    fn holds(&self, folder: &Path, files: &[&FilePin]) -> bool {
        files.iter().all(|file| self.has_digest(&folder.join(&file.path), file))
    }

    fn has_digest(&self, path: &Path, pin: &FilePin) -> bool {
        let expected = ExpectedFile { path: path.to_owned(), sha256: pin.sha256 };
        hashing::size_or_zero(path) == pin.size && hashing::check_files(self.cache, &[expected]).is_ok()
    }

    fn files_of_size(&self, bytes: u64) -> impl Iterator<Item = PathBuf> {
        let is_visible =
            |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        let entries = self.roots.iter().flat_map(move |root| {
            let walk = WalkDir::new(root).max_depth(DEPTH).follow_links(true).sort_by_file_name();
            walk.into_iter().filter_entry(is_visible).take(MOST_ENTRIES).flatten()
        });
        let files = entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path);
        files.filter(move |path| hashing::size_or_zero(path) == bytes)
    }
}

/// Lists the files of a local engine's pin that lie in its own folder for certain, and so tell which folder that is.
fn programs_of(pin: &EnginePin) -> Vec<&FilePin> {
    let EnginePin::Local { kind, files, custom, .. } = pin else { return Vec::new() };
    let programs = adapter_for(kind).map(|adapter| adapter.build_layout().programs).unwrap_or_default();
    let is_program = |name: &str| match custom {
        // A program on `PATH`, such as an interpreter, and the libraries are pinned too.
        Some(custom) => (name != custom.program || files.len() == 1) && !name.contains(".so"),
        None => programs.contains(&name),
    };
    files.iter().filter(|file| is_program(&file.path)).collect()
}
