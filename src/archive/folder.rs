//! The layout of a run's folder, and finding runs at a path that the user gave.
//!
//! # A run's folder
//!
//! | Path | Holds |
//! |---|---|
//! | `records.jsonl` | The chain |
//! | `files/AB/SHA256` | Attachments by digest; `AB` is its first two digits |
//! | `run-hash` | The hash of the seal: the value to publish |
//! | `run-hash.sig` | Its [signature](reproducing.md#signing), if it has one |
//! | `reviews/NNNN.jsonl` | One chain for each [review](workloads.md#reviews). The run hash does not cover them |
//! | `.gitattributes` | Stops git from converting line ends |
//!
//! A run is never overwritten. One that was stopped has no seal: `plan report` shows what it has measured and exits 3,
//! and `plan run --resume` [goes on with it](unattended.md).

use std::path::{Path, PathBuf};

use crate::util::{Error, Result, Sha256, files};

/// The most bytes that are read of one attachment. The graph of the largest plan fits in this.
const ATTACHMENT_LIMIT: u64 = 2 << 30;

/// The path of a run's folder. Its methods name the files in it, which need not exist.
#[derive(Debug, Clone)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    /// Finds an existing run, given by its folder or by its `records.jsonl`.
    pub fn find(path: &Path) -> Result<Self> {
        let names_the_chain = path.ends_with("records.jsonl") && path.is_file();
        let folder = if names_the_chain { Self(path.with_file_name(".")) } else { Self(path.to_owned()) };
        if folder.records().is_file() {
            return Ok(folder);
        }
        let cause = if path.exists() { "it holds no records.jsonl" } else { "there is no such folder" };
        Err(Error::invalid(format!("{} is not a run: {cause}", path.display()))
            .help("give the folder that `plan run` wrote, or a .tar.gz of it"))
    }

    /// Finds the run at `path`, or else the runs directly inside it, in the order of their names.
    /// Finding none is an error, which is undecided if the folder was submitted to Slurm.
    pub fn find_all(path: &Path) -> Result<Vec<Self>> {
        let not_a_run = match Self::find(path) {
            Ok(run) => return Ok(vec![run]),
            Err(error) => error,
        };
        let runs = Self::runs_directly_inside(path);
        if !runs.is_empty() {
            return Ok(runs);
        }
        let was_submitted_to_slurm = path.join("slurm/job.sh").exists();
        if was_submitted_to_slurm {
            return Err(Error::undecided(format!("no shard of {} has started", path.display()))
                .help("see `squeue`, and the logs in its slurm folder"));
        }
        Err(not_a_run)
    }

    /// Lists the subfolders of `path` that hold a `records.jsonl`, in the order of their names.
    fn runs_directly_inside(path: &Path) -> Vec<Self> {
        let Ok(entries) = path.read_dir() else { return Vec::new() };
        let mut runs = Vec::new();
        for entry in entries.flatten() {
            let folder = Self(entry.path());
            if folder.records().is_file() {
                runs.push(folder);
            }
        }
        runs.sort_by(|a, b| a.0.cmp(&b.0));
        runs
    }

    /// The folder of one shard of a campaign. Its number is padded with zeros, so that a shell lists shards in order.
    pub fn of_shard(campaign: &Path, number: u32, shard_count: u32) -> Self {
        let width = shard_count.to_string().len();
        Self(campaign.join(format!("shard-{number:0width$}")))
    }

    pub fn records(&self) -> PathBuf {
        self.0.join("records.jsonl")
    }

    /// The folder for the files of labels that `plan review` adds.
    pub fn reviews(&self) -> PathBuf {
        self.0.join("reviews")
    }

    /// The path of the file that holds the run hash once the run is sealed.
    pub fn run_hash(&self) -> PathBuf {
        self.0.join("run-hash")
    }

    pub fn signature(&self) -> PathBuf {
        self.0.join("run-hash.sig")
    }

    /// The path of an attachment, in a subfolder named for the first two digits of its digest.
    pub fn attachment(&self, digest: Sha256) -> PathBuf {
        let name = digest.to_string();
        self.0.join("files").join(&name[..2]).join(name)
    }

    /// Whether the path is one of the run's own files, and not one that merely lies in its folder.
    pub fn owns(&self, path: &Path) -> bool {
        let own_paths = [self.records(), self.run_hash(), self.signature(), self.reviews(), self.0.join("files")];
        own_paths.iter().any(|own| path.starts_with(own))
    }

    /// Returns an attachment's content, or `None` if it is missing. The error is a message for the user.
    /// The content is not checked against the digest.
    pub fn read(&self, digest: Sha256) -> std::result::Result<Option<Vec<u8>>, String> {
        let path = self.attachment(digest);
        if !path.exists() {
            return Ok(None);
        }
        match files::read_regular(&path, ATTACHMENT_LIMIT) {
            Ok(content) => Ok(Some(content)),
            Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
        }
    }
}
