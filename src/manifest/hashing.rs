//! Hashing files, and checking them against their pins.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use sha2::Digest;

use super::cache::{Area, Cache};
use super::pin::{FilePin, RelativePath};
use crate::domain::{Context, Error, Result, Sha256, files};

/// Below this, SHA-256 is as quick as looking a BLAKE3 up.
const SMALL: u64 = 4 << 20;

/// Both digests of the same bytes, which is the only way that they may be paired.
#[derive(Default)]
pub struct Paired {
    sha256: sha2::Sha256,
    blake3: blake3::Hasher,
}

impl Paired {
    pub fn update(&mut self, bytes: &[u8]) {
        self.sha256.update(bytes);
        self.blake3.update(bytes);
    }

    /// Returns the SHA-256, and keeps the BLAKE3 for later checks.
    pub fn finish(self, cache: &Cache) -> Sha256 {
        let sha256 = Sha256::from(self.sha256);
        if self.blake3.count() >= SMALL {
            // Only a shortcut: without it the next check is slower, not wrong.
            let _ =
                files::write_atomically(&cache.path(Area::Blake3, sha256), self.blake3.finalize().to_hex().as_bytes());
        }
        sha256
    }
}

/// Feeds the whole file to `sink`, and returns its length.
pub fn stream(path: &Path, mut sink: impl FnMut(&[u8])) -> Result<u64> {
    let mut read = || {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (mut file, mut buffer, mut length) = (File::open(path)?, vec![0; 1 << 18], 0);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(length),
                count => {
                    sink(&buffer[..count]);
                    length += count as u64;
                }
            }
        }
    };
    read().cannot("read", path)
}

pub fn sha256(path: &Path) -> Result<(Sha256, u64)> {
    let mut hasher = sha2::Sha256::new();
    let size = stream(path, |bytes| hasher.update(bytes))?;
    Ok((hasher.into(), size))
}

pub fn pin_all(found: &[(RelativePath, PathBuf)]) -> Result<Vec<FilePin>> {
    let pin = |(name, path): &(RelativePath, PathBuf)| {
        let (sha256, size) = sha256(path)?;
        Ok(FilePin { path: name.clone(), size, sha256, git_blob: None })
    };
    found.par_iter().map(pin).collect()
}

/// The file's SHA-256, reading every byte. Quick if it is `expected` and has been confirmed here before.
pub fn identify(cache: &Cache, path: &Path, expected: Sha256) -> Result<Sha256> {
    if let Ok(known) = std::fs::read_to_string(cache.path(Area::Blake3, expected))
        && path.is_file()
        && *blake3::Hasher::new().update_mmap_rayon(path).cannot("read", path)?.finalize().to_hex() == known
    {
        return Ok(expected);
    }
    let mut paired = Paired::default();
    stream(path, |bytes| paired.update(bytes))?;
    Ok(paired.finish(cache))
}

pub fn changed(path: &Path, pinned: Sha256, found: impl std::fmt::Display) -> Error {
    Error::finding(format!("{} does not match its pin\n  pinned  {pinned}\n  found   {found}", path.display()))
}

/// Fails on the first file, in order, that is not its pinned bytes.
pub fn confirm_all(cache: &Cache, expected: &[(PathBuf, Sha256)]) -> Result<()> {
    let problem = |(path, pinned): &(PathBuf, Sha256)| match identify(cache, path, *pinned) {
        Ok(found) => (found != *pinned).then(|| changed(path, *pinned, found)),
        Err(_) if !path.exists() => Some(changed(path, *pinned, "no such file")),
        Err(error) => Some(error),
    };
    expected.par_iter().find_map_first(problem).map_or(Ok(()), Err)
}
