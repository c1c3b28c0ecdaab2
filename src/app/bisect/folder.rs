//! The folder of a bisection. It holds a run for each commit that was measured, so it is all that resuming needs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::app::folders;
use crate::format::GitId;
use crate::util::{Error, Result, Sha256, files};

/// The file that says which bisection the folder is for. It is the plan that compares the good and the bad commit.
const FIRST_PLAN: &str = "bisect.kdl";

/// The file that is written when the bisection is over.
const RESULT: &str = "result.json";

pub struct BisectionFolder(pub PathBuf);

impl BisectionFolder {
    /// Returns the folder in `runs/` of this bisection: that of one that was stopped, or else a new one. With `resume`,
    /// it is the latest one even if that has ended.
    pub fn usual(campaign: &str, first_plan: &str, resume: bool) -> Self {
        let mut folder = folders::in_runs_folder(&format!("bisect-{campaign}"), &Sha256::of(first_plan).short());
        while folder.join(RESULT).exists() {
            let mut next = folder.clone();
            next.as_mut_os_string().push("+");
            if resume && !next.exists() {
                break;
            }
            folder = next;
        }
        Self(folder)
    }

    pub fn is_at(folder: &Path) -> bool {
        folder.join(FIRST_PLAN).is_file()
    }

    /// Makes the folder this bisection's, and tells whether it was that already. Fails if it holds anything else.
    pub fn claim(&self, first_plan: &str) -> Result<bool> {
        let marker = self.0.join(FIRST_PLAN);
        if fs::read(&marker).is_ok_and(|stored| stored == first_plan.as_bytes()) {
            return Ok(true);
        }
        let mut entries = self.0.read_dir().into_iter().flatten().flatten();
        if entries.any(|entry| !files::is_temporary(&entry.path())) {
            return Err(Error::invalid(format!("{} holds something other than this bisection", self.0.display()))
                .help("choose another --out; to resume, give the same plan, commits and flags as before"));
        }
        files::write_atomically(&marker, first_plan.as_bytes())?;
        Ok(false)
    }

    /// The pins that the trials share, so that a model is hashed or derived once.
    pub fn manifest(&self) -> PathBuf {
        self.0.join("manifest.json")
    }

    pub fn run_of(&self, commit: &GitId) -> PathBuf {
        self.0.join(commit.short())
    }

    /// The file that says why a commit did not build, if it was tried and did not.
    pub fn failed_build_of(&self, commit: &GitId) -> PathBuf {
        self.0.join(Path::new(commit.short()).with_extension("unbuilt"))
    }

    pub fn write_result(&self, json: &str) -> Result<()> {
        files::write_atomically(&self.0.join(RESULT), json.as_bytes())
    }
}
