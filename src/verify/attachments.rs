//! Checking the files that records cite.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde::Serialize;

use crate::domain::Sha256;
use crate::manifest::hashing;
use crate::record::{Files, Folder};

/// The largest attachment that is read whole: the graph of the largest plan fits.
const CONTENT_LIMIT: u64 = 1 << 30;

/// An attachment that the author withheld, or that was lost.
#[derive(Debug, Serialize)]
pub struct Missing {
    pub seq: u64,
    pub role: String,
    pub sha256: Sha256,
}

pub struct Attachments {
    folder: Folder,
    seen: HashSet<Sha256>,
    pub missing: Vec<Missing>,
}

/// Refuses pipes and devices, on which a read may never end.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let file = path.metadata()?;
    if !file.is_file() || file.len() > limit {
        return Err(io::Error::other("it is too large or not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}

impl Attachments {
    pub fn new(folder: Folder) -> Self {
        Self { folder, seen: HashSet::new(), missing: Vec::new() }
    }

    pub fn present(&self) -> usize {
        self.seen.len() - self.missing.len()
    }

    pub fn check(&mut self, seq: u64, files: &Files) -> Result<(), String> {
        for (role, &sha256) in files.iter().filter(|(_, digest)| self.seen.insert(**digest)) {
            let path = self.folder.attachment(sha256);
            if !path.exists() {
                self.missing.push(Missing { seq, role: role.clone(), sha256 });
                continue;
            }
            let (found, _) = hashing::sha256(&path).map_err(|error| error.message)?;
            if found != sha256 {
                return Err(format!("its attachment `{role}` has changed: {} hashes to {found}", path.display()));
            }
        }
        Ok(())
    }

    /// `None` if it is missing.
    pub fn content(&self, digest: Sha256) -> Result<Option<Vec<u8>>, String> {
        let path = self.folder.attachment(digest);
        path.exists()
            .then(|| read(&path, CONTENT_LIMIT).map_err(|cause| format!("cannot read {}: {cause}", path.display())))
            .transpose()
    }
}
