//! Hashing files, and checking them against their pins.
//!
//! Pins hold SHA-256, which cannot use more than one core for a file. So once this machine has hashed a large file to
//! check it, the cache keeps the BLAKE3 of the same bytes, and later checks compute that instead. BLAKE3 is another
//! digest, which can use all cores on one file.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::prelude::*;
use sha2::Digest;

use super::cache::{Cache, CacheArea};
use crate::format::{FilePin, RelativePath};
use crate::util::files::FileVersion;
use crate::util::{Error, Result, Sha256, files};

/// The smallest file whose BLAKE3 is kept. Below this size, SHA-256 is as quick as looking a BLAKE3 up.
const BLAKE3_MINIMUM_BYTES: u64 = 4 << 20;

/// The digests of the files that this process has just written, and hashed as it did.
static JUST_WRITTEN: LazyLock<Mutex<HashMap<FileVersion, Sha256>>> = LazyLock::new(Mutex::default);

/// A file of a model or an engine on this machine.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct InputFile {
    /// The name that the file has in a pin.
    pub name: RelativePath,
    pub path: PathBuf,
}

impl InputFile {
    /// Pairs a file's name in a pin with its path. It fails if `name` is not a plain relative path.
    pub fn new(name: String, path: PathBuf) -> Result<Self> {
        let name = RelativePath::try_from(name).map_err(Error::invalid)?;
        Ok(Self { name, path })
    }
}

/// A file, and the digest that it should have.
pub struct ExpectedFile {
    pub path: PathBuf,
    pub sha256: Sha256,
}

/// What reading a whole file showed.
#[derive(Debug, PartialEq)]
struct HashedFile {
    sha256: Sha256,
    size: u64,
}

/// Computes SHA-256 and BLAKE3 together. A BLAKE3 may stand in for a SHA-256 only if both saw the very same bytes.
#[derive(Default)]
pub struct DualHasher {
    sha256: sha2::Sha256,
    blake3: blake3::Hasher,
}

impl DualHasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        self.blake3.update(bytes);
    }

    /// Returns the SHA-256. For a large file, it also keeps the BLAKE3 in the cache for later checks.
    pub fn finish(self, cache: &Cache) -> Sha256 {
        let sha256 = Sha256::from(self.sha256);
        if self.blake3.count() >= BLAKE3_MINIMUM_BYTES {
            let blake3 = self.blake3.finalize().to_hex();
            // A failure is ignored: without this file the next check is slower, but still right.
            files::write_atomically(&cache.path(CacheArea::Blake3, sha256), blake3.as_bytes()).ok();
        }
        sha256
    }
}

/// Notes the digest of the bytes that have just been written to a file. Unless the file is touched before then, its
/// next check need not read them back.
pub fn note_just_written(path: &Path, sha256: Sha256) {
    if let Some(version) = FileVersion::read(path) {
        JUST_WRITTEN.lock().unwrap_or_else(PoisonError::into_inner).insert(version, sha256);
    }
}

fn was_just_written(file: &ExpectedFile) -> bool {
    let Some(version) = FileVersion::read(&file.path) else { return false };
    JUST_WRITTEN.lock().unwrap_or_else(PoisonError::into_inner).remove(&version) == Some(file.sha256)
}

/// Hashes the files and returns their pins, in the same order.
pub fn pin_files(input_files: &[InputFile]) -> Result<Vec<FilePin>> {
    let paths: Vec<&Path> = input_files.iter().map(|file| file.path.as_path()).collect();
    let mut pins = Vec::with_capacity(input_files.len());
    for (file, hashed) in input_files.iter().zip(hash_in_parallel(&paths, None)) {
        let HashedFile { sha256, size } = hashed?;
        pins.push(FilePin::new(file.name.clone(), size, sha256));
    }
    Ok(pins)
}

/// Checks every byte of the files, and fails on the first one in the list that differs from its pin.
pub fn check_files(cache: &Cache, expected: &[ExpectedFile]) -> Result<()> {
    for (file, digest) in expected.iter().zip(current_digests(cache, expected)) {
        match digest {
            Ok(found) if found == file.sha256 => {}
            Ok(found) => return Err(pin_mismatch(file.path.display(), file.sha256, found)),
            Err(_) if !file.path.exists() => {
                return Err(pin_mismatch(file.path.display(), file.sha256, "no such file"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Builds the error for a file or a package that is not what was pinned.
pub fn pin_mismatch(subject: impl Display, pinned: Sha256, found: impl Display) -> Error {
    Error::finding(format!("{subject} does not match its pin\n  pinned  {pinned}\n  found   {found}"))
}

/// Returns the SHA-256 that each file has now, in the same order.
///
/// Every byte is read, unless it has just been hashed on its way into the file. If a file has the BLAKE3 that the cache
/// keeps for its expected SHA-256, that confirms it. Only the other files are hashed with SHA-256.
pub fn current_digests(cache: &Cache, expected: &[ExpectedFile]) -> Vec<Result<Sha256>> {
    let is_confirmed = |file: &ExpectedFile| was_just_written(file) || matches_known_blake3(cache, file);
    let confirmed: Vec<bool> = expected.par_iter().map(is_confirmed).collect();

    let mut digests = Vec::with_capacity(expected.len());
    let mut unconfirmed_positions = Vec::new();
    let mut unconfirmed_paths = Vec::new();
    for (position, file) in expected.iter().enumerate() {
        // The expected digest stays only for a confirmed file. The next loop replaces all others.
        digests.push(Ok(file.sha256));
        if !confirmed[position] {
            unconfirmed_positions.push(position);
            unconfirmed_paths.push(file.path.as_path());
        }
    }
    let hashed_files = hash_in_parallel(&unconfirmed_paths, Some(cache));
    for (position, hashed) in unconfirmed_positions.into_iter().zip(hashed_files) {
        digests[position] = hashed.map(|file| file.sha256);
    }
    digests
}

/// Tells whether the cache has a BLAKE3 for the expected SHA-256, and the file has that BLAKE3.
fn matches_known_blake3(cache: &Cache, file: &ExpectedFile) -> bool {
    let Ok(known) = std::fs::read_to_string(cache.path(CacheArea::Blake3, file.sha256)) else {
        return false;
    };
    if !file.path.is_file() {
        return false;
    }
    let mut hasher = blake3::Hasher::new();
    if hasher.update_mmap_rayon(&file.path).is_err() {
        return false;
    }
    hasher.finalize().to_hex().as_str() == known
}

/// Hashes files on all cores, one file to a core, and returns the results in the order of `paths`.
///
/// If a cache is given, it receives the BLAKE3 of each large file.
fn hash_in_parallel(paths: &[&Path], cache: Option<&Cache>) -> Vec<Result<HashedFile>> {
    // The largest files start first, so that none of them is left to run alone at the end.
    let mut positions: Vec<usize> = (0..paths.len()).collect();
    positions.sort_by_cached_key(|position| Reverse(size_or_zero(paths[*position])));

    let one_task_each = positions.into_par_iter().with_max_len(1);
    let mut results: Vec<_> = one_task_each.map(|position| (position, hash_file(paths[position], cache))).collect();
    results.sort_by_key(|(position, _)| *position);
    results.into_iter().map(|(_, hashed)| hashed).collect()
}

/// Hashes one file. If a cache is given and the file is large, the cache receives its BLAKE3.
fn hash_file(path: &Path, cache: Option<&Cache>) -> Result<HashedFile> {
    let Some(cache) = cache else {
        let (sha256, size) = files::sha256(path)?;
        return Ok(HashedFile { sha256, size });
    };
    let mut hasher = DualHasher::default();
    let size = files::stream(path, |bytes| hasher.update(bytes))?;
    Ok(HashedFile { sha256: hasher.finish(cache), size })
}

/// Returns the size of a file, or 0 if it cannot be examined.
pub fn size_or_zero(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_just_written_is_taken_on_trust_only_once_and_only_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { root: folder.path().join("cache") };
        // The digest is not that of the content, so a check passes only if it does not read the file.
        let file = [ExpectedFile { path: folder.path().join("blob"), sha256: Sha256::of("downloaded") }];
        std::fs::write(&file[0].path, "other").unwrap();
        note_just_written(&file[0].path, file[0].sha256);
        assert!(check_files(&cache, &file).is_ok());
        assert!(check_files(&cache, &file).is_err());

        note_just_written(&file[0].path, file[0].sha256);
        std::fs::write(&file[0].path, "changed since").unwrap();
        assert!(check_files(&cache, &file).is_err());
    }

    #[test]
    fn digests_keep_the_order_of_the_paths_whatever_the_sizes() {
        let folder = tempfile::tempdir().unwrap();
        let mut paths = Vec::new();
        let mut expected = Vec::new();
        for size in [BLAKE3_MINIMUM_BYTES + 70_000, 5, BLAKE3_MINIMUM_BYTES, 0] {
            let content: Vec<u8> = (0..size).map(|offset| ((offset ^ size) % 251) as u8).collect();
            let path = folder.path().join(size.to_string());
            std::fs::write(&path, &content).unwrap();
            paths.push(path);
            expected.push(Some(HashedFile { sha256: Sha256::of(&content), size }));
        }
        paths.push(folder.path().join("absent"));
        expected.push(None);

        let paths: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
        let cache = Cache { root: folder.path().join("cache") };
        for cache in [None, Some(&cache)] {
            let found: Vec<_> = hash_in_parallel(&paths, cache).into_iter().map(Result::ok).collect();
            assert_eq!(found, expected);
        }
    }
}
