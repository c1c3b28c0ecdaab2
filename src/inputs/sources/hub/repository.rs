//! One repository of the hub: pinning the files of a revision, and getting pinned files into the cache.
//!
//! The Hugging Face cache keeps the content of each file as a blob. A commit's snapshot is a folder of links to blobs.
//! For a large file, which is kept in Git LFS, the hub lists a SHA-256. For any other it lists only git's own id.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Deref;
use std::path::PathBuf;

use super::blob::{BlobIdentity, WantedBlob, check_blob_and_read_git_id, check_git_id};
use super::connection::{HubConnection, gated_repository, is_offline};
use super::download::download;
use super::file_choice::choose_files;
use super::listing::{HubTreeEntry, list_revision};
use super::repo_cache::RepoCache;
use crate::format::{FilePin, GitId, HubPin, RelativePath};
use crate::inputs::cache::Cache;
use crate::inputs::hashing;
use crate::inputs::model_files::list_model_files;
use crate::util::{Context, Error, Progress, Result, Sha256, files, text};

/// One repository on the hub, together with its part of the Hugging Face cache.
pub struct HubRepository<'a> {
    /// `plan`'s own cache. It keeps a second, quicker digest (BLAKE3) of each large download, for later checks.
    cache: &'a Cache,
    progress: &'a dyn Progress,
    /// The repository's name, such as `owner/name`.
    repo: &'a RelativePath,
    repo_cache: RepoCache,
}

/// The commit that a revision points to, and the pins of the files that were chosen from it.
struct ResolvedRevision {
    commit: GitId,
    license: Option<String>,
    files: Vec<FilePin>,
}

impl<'a> HubRepository<'a> {
    /// Finds the repository's place in the cache. It makes no request.
    pub fn new(cache: &'a Cache, progress: &'a dyn Progress, repo: &'a RelativePath) -> Result<Self> {
        Ok(Self { cache, progress, repo, repo_cache: RepoCache::locate(repo)? })
    }

    /// Lists the names of the files of a revision. Offline, it lists those that are cached.
    pub fn file_names(&self, revision: &str) -> Result<Vec<String>> {
        if is_offline() {
            let Some(commit) = self.repo_cache.known_commit(revision) else { return Err(not_cached(self.repo)) };
            let cached = list_model_files(&self.snapshot_folder(&commit))?;
            return Ok(cached.iter().map(|file| file.name.to_string()).collect());
        }
        let listing = list_revision(&HubConnection::open(self.progress)?, self.repo, revision)?;
        Ok(listing.files.iter().map(|file| file.path.to_string()).collect())
    }

    /// Pins the files of a revision that the glob patterns choose.
    ///
    /// It downloads only the files whose SHA-256 the hub does not list. Offline, it chooses among the cached files.
    pub fn pin_revision(&self, revision: &str, patterns: &[String]) -> Result<HubPin> {
        let resolved = if is_offline() {
            self.resolve_offline(revision, patterns)?
        } else {
            self.resolve_online(revision, patterns)?
        };
        Ok(HubPin {
            repo: self.repo.clone(),
            revision: revision.to_owned(),
            patterns: patterns.to_vec(),
            commit: resolved.commit,
            license: resolved.license,
            files: resolved.files,
            published: Vec::new(),
        })
    }

    /// Lists and pins the files for a pin that has a commit but no files, as one copied from someone's results has.
    ///
    /// Those results may also give SHA-256s without file names, which the pin holds as `published`. If so, the files
    /// must have exactly those digests.
    pub fn complete_pin(&self, partial: &HubPin) -> Result<HubPin> {
        let mut complete = self.pin_revision(&partial.commit.to_string(), &partial.patterns)?;
        complete.revision = partial.revision.clone();
        if partial.published.is_empty() {
            return Ok(complete);
        }

        let found: BTreeSet<Sha256> = complete.files.iter().map(|file| file.sha256).collect();
        let published: BTreeSet<Sha256> = partial.published.iter().copied().collect();
        if let Some(digest) = found.symmetric_difference(&published).next() {
            let message = format!("its files on the hub are not the published ones: only one side has {digest}");
            return Err(Error::finding(message).help("check files="));
        }
        Ok(complete)
    }

    /// Asks the hub for a revision's commit and files, pins the chosen files, and notes the commit in the cache.
    fn resolve_online(&self, revision: &str, patterns: &[String]) -> Result<ResolvedRevision> {
        let listing = list_revision(&HubConnection::open(self.progress)?, self.repo, revision)?;
        let names: Vec<&str> = listing.files.iter().map(|file| file.path.deref()).collect();
        let chosen = choose_files(&names, patterns)?;

        let mut files = Vec::new();
        for file in listing.files {
            if chosen.contains(file.path.deref()) {
                files.push(self.pin_listed_file(&listing.commit, file)?);
            }
        }
        self.repo_cache.note_commit(revision, &listing.commit)?;
        Ok(ResolvedRevision { commit: listing.commit, license: listing.license, files })
    }

    /// Pins a file in Git LFS by the SHA-256 that the hub lists. Any other file is downloaded and hashed.
    fn pin_listed_file(&self, commit: &GitId, file: HubTreeEntry) -> Result<FilePin> {
        if let Some(content) = file.lfs {
            let Some(sha256) = content.sha256 else {
                return Err(gated_repository(&format!("the hub hides the digest of {}", file.path)));
            };
            return Ok(FilePin::new(file.path, content.size, sha256));
        }
        // An entry without an id gives empty text, which is refused like any other invalid id.
        let git_id = match GitId::try_from(file.oid.unwrap_or_default()) {
            Ok(git_id) => git_id,
            Err(cause) => return Err(Error::invalid(cause).about(format!("the hub's entry for {}", file.path))),
        };
        let wanted =
            WantedBlob { path: &file.path, size: file.size, identity: BlobIdentity::Listed { git_id: &git_id } };
        let blob = self.add_to_snapshot(commit, &wanted)?;
        // A blob that was already in the cache has not been checked yet.
        check_git_id(&blob, &git_id).map_err(|error| error.help("delete it, and it will be downloaded again"))?;
        let (sha256, _size) = files::sha256(&blob)?;
        Ok(FilePin { git_blob: Some(git_id), ..FilePin::new(file.path, file.size, sha256) })
    }

    /// Chooses among the cached files of a revision, and hashes them. The cache does not know the licence.
    fn resolve_offline(&self, revision: &str, patterns: &[String]) -> Result<ResolvedRevision> {
        let commit = match self.repo_cache.known_commit(revision) {
            Some(commit) if self.snapshot_folder(&commit).is_dir() => commit,
            _ => return Err(not_cached(&format!("{}@{revision}", self.repo))),
        };
        self.progress.say(&format!("offline: choosing among the cached files of {} at {commit}", self.repo));

        let mut cached = list_model_files(&self.snapshot_folder(&commit))?;
        let names: Vec<&str> = cached.iter().map(|file| file.name.deref()).collect();
        let chosen = choose_files(&names, patterns)?;
        cached.retain(|file| chosen.contains(file.name.deref()));

        let mut pins = hashing::pin_files(&cached)?;
        for (pin, file) in pins.iter_mut().zip(&cached) {
            // A blob is named by the hub's digest of it, so its name is both a check and the only source of a git id.
            pin.git_blob = check_blob_and_read_git_id(&file.path, pin.sha256)?;
        }
        Ok(ResolvedRevision { commit, license: None, files: pins })
    }

    /// Returns the folder that a commit's files are or will be in.
    pub fn snapshot_folder(&self, commit: &GitId) -> PathBuf {
        self.repo_cache.snapshot_folder(commit)
    }

    fn is_in_snapshot(&self, commit: &GitId, file: &FilePin) -> bool {
        self.snapshot_folder(commit).join(&file.path).exists()
    }

    /// Returns the total size of the files that `fetch` would download. A half-downloaded one counts in full.
    pub fn bytes_to_download(&self, pin: &HubPin) -> u64 {
        let mut total: u64 = 0;
        for file in &pin.files {
            let blob = self.repo_cache.blob_path(&WantedBlob::from_pin(file).blob_name());
            if !self.is_in_snapshot(&pin.commit, file) && !blob.exists() {
                total = total.saturating_add(file.size);
            }
        }
        total
    }

    /// Adds to the commit's snapshot every pinned file that it lacks. Only new downloads are checked here.
    pub fn fetch(&self, pin: &HubPin) -> Result<()> {
        for file in &pin.files {
            if !self.is_in_snapshot(&pin.commit, file) {
                self.add_to_snapshot(&pin.commit, &WantedBlob::from_pin(file))?;
            }
        }
        Ok(())
    }

    /// Downloads a file's blob unless it is cached, links it into the commit's snapshot, and returns the blob's path.
    fn add_to_snapshot(&self, commit: &GitId, wanted: &WantedBlob<'_>) -> Result<PathBuf> {
        let blob_name = wanted.blob_name();
        let blob = self.repo_cache.blob_path(&blob_name);
        if !blob.exists() && is_offline() {
            return Err(not_cached(&format!("{} of {}", wanted.path, self.repo)));
        }
        let waiting = format!("waiting for another download of {}", wanted.path);
        let _lock = files::lock(&self.repo_cache.lock_path(&blob_name), || self.progress.say(&waiting))?;
        if !blob.exists() {
            // A blob gets its name only once it is whole and right.
            let (checked_download, sha256) = self.download_and_check(commit, wanted)?;
            fs::rename(&checked_download, &blob).cannot("write", &blob)?;
            hashing::note_just_written(&blob, sha256);
        }
        self.repo_cache.link_to_blob(commit, wanted.path, &blob_name)?;
        Ok(blob)
    }

    /// Downloads a file under a temporary name, and returns that path and its digest. A wrong download is deleted.
    fn download_and_check(&self, commit: &GitId, wanted: &WantedBlob<'_>) -> Result<(PathBuf, Sha256)> {
        self.progress.say(&format!("downloading {}/{} ({})", self.repo, wanted.path, text::human_size(wanted.size)));
        let connection = HubConnection::open(self.progress)?;
        let commit = commit.to_string();
        let mut segments: Vec<&str> = self.repo.split('/').collect();
        segments.extend(["resolve", &commit]);
        segments.extend(wanted.path.split('/'));

        let partial = self.repo_cache.blob_path(&format!("{}.incomplete", wanted.blob_name()));
        let hasher = download(&connection, &connection.url(&segments), &partial, wanted.size)?;
        let found_sha256 = hasher.finish(self.cache);
        if let Err(error) = wanted.check_download(&partial, found_sha256) {
            fs::remove_file(&partial).cannot("remove", &partial)?;
            let help = "it was discarded; try again, and if this repeats, the hub does not have the pinned bytes";
            return Err(error.help(help));
        }
        Ok((partial, found_sha256))
    }
}

fn not_cached(what: &str) -> Error {
    Error::invalid(format!("{what} is not in the cache, and HF_HUB_OFFLINE is set"))
        .help("unset it to download, or copy the Hugging Face cache here")
}
