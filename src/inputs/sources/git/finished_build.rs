//! The folder of the cache that holds the build of one commit: its tree, its log, and the digests of what was built.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::work_tree::{TREE, programs_folder};
use crate::format::{GitPin, LocalEngine};
use crate::inputs::engine_programs::adapter_for;
use crate::inputs::hashing;
use crate::inputs::sources::interface::CheckedEngine;
use crate::inputs::sources::{local, python};
use crate::util::{Context, Error, Result, Sha256, files, text};

/// The file that holds the digests. It is written last, so an interrupted build is done again.
const DIGESTS_FILE: &str = "built.json";

pub struct FinishedBuild<'a> {
    pub folder: PathBuf,
    pub pin: &'a GitPin,
}

/// What hashing a build found.
struct HashedBuild {
    engine: CheckedEngine,
    /// The digests of those files that lie in the tree. The others are the machine's, and may be upgraded.
    own_digests: BTreeMap<String, Sha256>,
}

impl FinishedBuild<'_> {
    pub fn exists(&self) -> bool {
        self.folder.join(DIGESTS_FILE).exists()
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("build.log")
    }

    /// Returns where the engine's programs are, with the variables that they are to be run with.
    pub fn location(&self, env: BTreeMap<String, String>) -> Result<LocalEngine> {
        let folder = programs_folder(&self.folder.join(TREE), self.pin.programs.as_deref());
        Ok(LocalEngine { folder: files::utf8(&folder)?, env, custom: self.pin.custom.clone() })
    }

    /// Hashes what was built, and marks the build as finished. It fails if the engine's programs are not there.
    pub fn seal(&self) -> Result<()> {
        let digests = text::to_pretty_json(&self.hash()?.own_digests);
        files::write_atomically(&self.folder.join(DIGESTS_FILE), digests.as_bytes())
    }

    /// Checks that the files are still those that were built.
    pub fn check(&self) -> Result<CheckedEngine> {
        let help = format!("delete {} to have it built again", self.folder.display());
        self.compare_with_digests().map_err(|error| error.help(help))
    }

    fn compare_with_digests(&self) -> Result<CheckedEngine> {
        let path = self.folder.join(DIGESTS_FILE);
        let built: BTreeMap<String, Sha256> =
            serde_json::from_slice(&std::fs::read(&path).cannot("read", &path)?).cannot("read", &path)?;
        let HashedBuild { engine, own_digests } = self.hash()?;
        match built.iter().find(|(name, digest)| own_digests.get(*name) != Some(digest)) {
            Some((name, _)) => Err(Error::finding(format!("{name} has changed since it was built"))),
            None => Ok(engine),
        }
    }

    fn hash(&self) -> Result<HashedBuild> {
        let (adapter, location) = (adapter_for(&self.pin.kind)?, self.location(BTreeMap::new())?);
        let real_folder = self.folder.canonicalize().cannot("resolve", &self.folder)?;
        let is_own = |path: &Path| path.starts_with(&self.folder) || path.starts_with(&real_folder);

        let build_files = local::list_build_files(adapter, &location)?;
        let mut hashed = HashedBuild { engine: CheckedEngine::default(), own_digests: BTreeMap::new() };
        for (file, pin) in build_files.iter().zip(hashing::pin_files(&build_files)?) {
            if is_own(&file.path) {
                hashed.own_digests.insert(pin.path.to_string(), pin.sha256);
            }
            hashed.engine.built.insert(pin.path.to_string(), pin.sha256);
            hashed.engine.watched_files.push(file.path.clone());
        }
        for package in python::pin_packages(adapter, &location)? {
            hashed.own_digests.insert(package.file.clone(), package.sha256);
            hashed.engine.built.insert(package.file, package.sha256);
        }
        Ok(hashed)
    }
}
