//! What a path that the user gives can hold: one run, or the shards of one campaign, in a folder or a `.tar.gz`.
//!
//! Each of these runs is a *part* of the set. A *fault* is evidence that a run was changed or contradicts itself, or
//! that the parts do not belong together.

use std::path::{Path, PathBuf};

use super::{Fault, InspectedRun, inspect_run, shards};
use crate::archive::{RunFolder, Tarball};
use crate::util::{Error, Exit, Result, Sha256, text};

/// A message cuts its list of missing shards to this many characters.
const MAX_LISTED_CHARACTERS: usize = 200;

/// The runs at one path, each of which has been read and checked.
pub struct RunSet {
    pub path: PathBuf,
    /// If the path is an archive, this keeps its unpacked files from being deleted.
    tarball: Option<Tarball>,
    /// The run, or the shards in order. This is never empty.
    pub parts: Vec<InspectedRun>,
    /// Whether the parts must add up to a campaign. A shard whose own folder was given stands alone.
    pub sharded: bool,
    pub missing_shards: Vec<u32>,
    /// A fault of the whole. Each part has its own too.
    pub fault: Option<Fault>,
}

impl RunSet {
    /// When the earliest of its parts began.
    pub fn started(&self) -> Option<String> {
        self.parts.iter().filter_map(|part| part.started.clone()).min()
    }

    /// Reads and checks every run at the path. A fault is part of the result, and not an error.
    /// Fails if the path holds no run, or several that are not all shards.
    pub fn open(path: &Path) -> Result<Self> {
        let (tarball, folders) = if Tarball::is_tarball(path) {
            let (tarball, folders) = Tarball::unpack(path)?;
            (Some(tarball), folders)
        } else {
            (None, RunFolder::find_all(path)?)
        };
        let mut parts = Vec::new();
        for folder in &folders {
            let shown_path = match folder.0.file_name() {
                Some(name) if folders.len() > 1 => path.join(name),
                _ => path.to_owned(),
            };
            parts.push(inspect_run(shown_path, folder.clone())?);
        }
        if parts.len() > 1 && parts.iter().any(is_unsharded_run) {
            let message =
                format!("{} holds {} runs, which are not all shards of a campaign", path.display(), parts.len());
            return Err(Error::invalid(message).help("give one run's folder"));
        }

        // `find` succeeds only for a run's own folder or its `records.jsonl`, and not for a folder of runs.
        let names_one_run = tarball.is_none() && RunFolder::find(path).is_ok();
        let sharded = !names_one_run && parts.iter().any(|part| part.shard().is_some());
        let mut set = Self { path: path.to_owned(), tarball, parts, sharded, missing_shards: Vec::new(), fault: None };
        if sharded {
            set.check_shards();
        }
        Ok(set)
    }

    /// Drops the shards that never started, and puts the rest in order. Then notes which are missing, or why they do
    /// not belong together.
    fn check_shards(&mut self) {
        // A shard that was stopped before its first record is as good as missing.
        self.parts.retain(|part| part.started.is_some() || part.fault.is_some());
        // A part whose number could not be read comes last.
        self.parts.sort_by_key(|part| part.shard().map_or(u32::MAX, |shard| shard.number));
        match shards::check(&self.parts) {
            Ok(missing) => self.missing_shards = missing,
            Err(message) => self.fault = Some(Fault::of_whole_run(message)),
        }
    }

    /// The run hash, or for shards the SHA-256 of their `run-hash` files in order.
    /// It is `None` if a part is unsealed or a shard is missing.
    pub fn hash(&self) -> Option<Sha256> {
        if !self.sharded {
            return self.parts[0].run_hash;
        }
        if !self.missing_shards.is_empty() {
            return None;
        }
        let mut run_hash_files = String::new();
        for part in &self.parts {
            run_hash_files += &format!("{}\n", part.run_hash?);
        }
        Some(Sha256::of(run_hash_files))
    }

    /// Compares the set's hash with the one that its author published, and notes a fault if it differs or there is
    /// none. A set that already has a fault is left as it is.
    pub fn expect(&mut self, published: Sha256) {
        if self.exit() == Exit::Finding {
            return;
        }
        let reason = match (self.hash(), self.describe_missing_shards()) {
            (Some(hash), _) if hash == published => return,
            (Some(hash), _) => format!("its hash is {hash}"),
            (None, Some(missing_shards)) => missing_shards,
            (None, None) => "it has no seal".to_owned(),
        };
        self.fault = Some(Fault::of_whole_run(format!("this is not the run {published}: {reason}")));
    }

    /// Says which shards are missing, or returns `None` if none is.
    pub fn describe_missing_shards(&self) -> Option<String> {
        let total = self.parts[0].shard()?.of;
        match self.missing_shards.as_slice() {
            [] => None,
            [number] => Some(format!("shard {number} of {total} is missing")),
            several => {
                let numbers: Vec<String> = several.iter().map(u32::to_string).collect();
                let list = numbers.join(", ");
                Some(format!("shards {} of {total} are missing", text::shorten(&list, MAX_LISTED_CHARACTERS)))
            }
        }
    }

    /// The exit status of `plan verify`. A fault anywhere outweighs what is undecided elsewhere.
    pub fn exit(&self) -> Exit {
        let exits: Vec<Exit> = self.parts.iter().map(InspectedRun::exit).collect();
        if self.fault.is_some() || exits.contains(&Exit::Finding) {
            Exit::Finding
        } else if !self.missing_shards.is_empty() || exits.contains(&Exit::Undecided) {
            Exit::Undecided
        } else {
            Exit::Ok
        }
    }

    /// Returns the parts. Fails if there is any fault, or if a part could not be checked far enough to show its
    /// figures. The parts may be unsealed, and shards may be missing.
    pub fn require_verified(&self) -> Result<&[InspectedRun]> {
        for part in &self.parts {
            part.require_verified()?;
        }
        match &self.fault {
            Some(fault) => Err(Error::finding(format!("{} fails verification: {fault}", self.path.display()))),
            None => Ok(&self.parts),
        }
    }

    /// The hash of the whole. Fails unless every part is there, verifies and is sealed.
    pub fn require_sealed(&self) -> Result<Sha256> {
        for part in self.require_verified()? {
            part.require_sealed()?;
        }
        if let Some(hash) = self.hash() {
            return Ok(hash);
        }
        // Every part is sealed, so only a missing shard can leave the set without a hash.
        let missing_shards = self.describe_missing_shards().unwrap_or_default();
        Err(Error::undecided(format!("{}: {missing_shards}", self.path.display()))
            .help("let the campaign finish, or continue it with `plan run --resume`"))
    }

    /// Returns the parts so that a signature or a review can be added. They must be sealed, and not in an archive.
    pub fn writable(&self) -> Result<&[InspectedRun]> {
        if self.tarball.is_some() {
            return Err(Error::invalid(format!("nothing can be added to the archive {}", self.path.display()))
                .help("unpack it, and give the folder"));
        }
        self.require_sealed()?;
        Ok(&self.parts)
    }
}

/// Whether the run could be read far enough to know that it is not a shard.
fn is_unsharded_run(run: &InspectedRun) -> bool {
    let was_read = run.campaign.is_some() || run.claims.is_some();
    was_read && run.shard().is_none()
}
