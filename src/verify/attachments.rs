//! Checking that the files which records cite still have the digests under which they are stored.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;

use crate::archive::RunFolder;
use crate::format::CitedFiles;
use crate::util::{Sha256, files};

/// An attachment that the author withheld, or that was lost.
#[derive(Debug, Serialize)]
pub struct MissingAttachment {
    /// The number of the first record that cites it, counted from 0.
    pub seq: u64,
    /// What the attachment is to that record, such as `graph`.
    pub role: String,
    pub sha256: Sha256,
}

/// Checks the attachments of one run, record by record, and notes those that are missing.
pub struct AttachmentChecker {
    folder: RunFolder,
    /// The digests that have been cited so far. Many records may cite one attachment, which is checked only once.
    seen: HashSet<Sha256>,
    pub missing: Vec<MissingAttachment>,
}

impl AttachmentChecker {
    pub fn new(folder: RunFolder) -> Self {
        Self { folder, seen: HashSet::new(), missing: Vec::new() }
    }

    /// The number of distinct attachments that have been cited so far and are not missing.
    pub fn present_count(&self) -> usize {
        self.seen.len() - self.missing.len()
    }

    /// Returns the attachments that the record numbered `seq` is the first to cite. A missing one is only noted.
    pub fn take_new(&mut self, seq: u64, cited: &CitedFiles) -> NewAttachments {
        let mut present = Vec::new();
        for (role, &sha256) in cited.iter().filter(|(_, sha256)| self.seen.insert(**sha256)) {
            let path = self.folder.attachment(sha256);
            if path.exists() {
                present.push(NewAttachment { role: role.clone(), sha256, path });
            } else {
                self.missing.push(MissingAttachment { seq, role: role.clone(), sha256 });
            }
        }
        NewAttachments(present)
    }
}

/// The attachments of one record that have yet to be hashed.
pub struct NewAttachments(Vec<NewAttachment>);

struct NewAttachment {
    role: String,
    sha256: Sha256,
    path: PathBuf,
}

impl NewAttachments {
    /// An attachment that has changed or cannot be read gives an error, which is worded as a fault of its record.
    pub fn check(&self) -> Result<(), String> {
        for NewAttachment { role, sha256, path } in &self.0 {
            let (found, _size) = files::sha256(path).map_err(|error| error.message)?;
            if found != *sha256 {
                return Err(format!("its attachment `{role}` has changed: {} hashes to {found}", path.display()));
            }
        }
        Ok(())
    }

    /// Does as `check` on another core, while this one replays the record. A changed attachment is the fault to report,
    /// since it explains whatever the replay finds.
    pub fn check_during(&self, replay: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
        if self.0.is_empty() {
            return replay();
        }
        let mut checked = Ok(());
        let replayed = rayon::in_place_scope(|scope| {
            scope.spawn(|_| checked = self.check());
            replay()
        });
        checked.and(replayed)
    }
}
