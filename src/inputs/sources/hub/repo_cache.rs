//! The Hugging Face cache, in the layout that other tools share.
//!
//! A repository's folder holds three subfolders. `blobs` has the content of each file, named by its digest.
//! `snapshots` has a folder for each commit, with a link to a blob under each file's name. `refs` has a file for each
//! branch or tag, which holds the commit that it pointed to.

use std::path::{Path, PathBuf};

use crate::format::{GitId, RelativePath};
use crate::inputs::cache::user_cache_folder;
use crate::inputs::path_variables::path_from_variable;
use crate::util::{Context, Error, Result, files};

/// Returns the folder in which Hugging Face tools keep their token and caches, or `None` if there is no home folder.
pub fn hugging_face_home() -> Option<PathBuf> {
    match path_from_variable("HF_HOME") {
        Some(folder) => Some(folder),
        None => Some(user_cache_folder()?.join("huggingface")),
    }
}

/// Returns the folder that holds all cached repositories.
pub fn cache_root() -> Result<PathBuf> {
    for variable in ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"] {
        if let Some(folder) = path_from_variable(variable) {
            return Ok(folder);
        }
    }
    match hugging_face_home() {
        Some(home) => Ok(home.join("hub")),
        None => Err(Error::invalid("there is no home folder to keep hub files in").help("set HF_HOME")),
    }
}

/// One repository's part of the cache.
pub struct RepoCache {
    /// The absolute path of the folder that holds all cached repositories.
    root: PathBuf,
    /// The name of this repository's folder, such as `models--owner--name`.
    folder_name: String,
}

impl RepoCache {
    /// Finds where a repository's files belong, without creating anything.
    pub fn locate(repo: &RelativePath) -> Result<Self> {
        let root = cache_root()?;
        Ok(Self {
            root: std::path::absolute(&root).cannot("resolve", &root)?,
            folder_name: format!("models--{}", repo.replace('/', "--")),
        })
    }

    fn repo_folder(&self) -> PathBuf {
        self.root.join(&self.folder_name)
    }

    pub fn blob_path(&self, blob_name: &str) -> PathBuf {
        self.repo_folder().join("blobs").join(blob_name)
    }

    /// Returns the file that is locked while a blob is downloaded.
    pub fn lock_path(&self, blob_name: &str) -> PathBuf {
        self.root.join(".locks").join(&self.folder_name).join(format!("{blob_name}.lock"))
    }

    pub fn snapshot_folder(&self, commit: &GitId) -> PathBuf {
        self.repo_folder().join("snapshots").join(commit.to_string())
    }

    fn ref_path(&self, revision: &str) -> PathBuf {
        self.repo_folder().join("refs").join(revision)
    }

    /// Makes the file `path` of a commit's snapshot a relative link to a blob.
    pub fn link_to_blob(&self, commit: &GitId, path: &RelativePath, blob_name: &str) -> Result<()> {
        // The way up leads out of the file's own folders, the commit's folder and `snapshots`.
        let levels_up = path.matches('/').count() + 2;
        let target = Path::new(&"../".repeat(levels_up)).join("blobs").join(blob_name);
        files::link(&target, &self.snapshot_folder(commit).join(path))
    }

    /// Returns the revision itself if it is a commit, and otherwise the commit that the cache has noted for it, if any.
    pub fn known_commit(&self, revision: &str) -> Option<GitId> {
        if let Ok(commit) = GitId::try_from(revision.to_owned()) {
            return Some(commit);
        }
        let noted = std::fs::read_to_string(self.ref_path(revision)).ok()?;
        GitId::try_from(noted.trim().to_owned()).ok()
    }

    /// Notes the commit that a branch or tag points to. An existing note stays, because other tools rely on it.
    pub fn note_commit(&self, revision: &str, commit: &GitId) -> Result<()> {
        if self.known_commit(revision).is_some() {
            return Ok(());
        }
        files::write_atomically(&self.ref_path(revision), commit.to_string().as_bytes())
    }
}
