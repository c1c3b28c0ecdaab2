//! The tree in which the commits of a repository are built, one after another, so that each build reuses the last.
//!
//! A build writes its own location into what it makes, such as the path on which a program finds its libraries. So
//! when a finished build is copied out, that location is replaced in every file by the copy's, which is as long.

use std::fs::{self, File};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::repository::{GitRepository, ask_git, run_git};
use crate::format::GitId;
use crate::inputs::cache::CacheArea;
use crate::inputs::sources::interface::SourceContext;
use crate::util::{Context, Result, Sha256, files};

/// The name of the tree within a folder of the cache, both for a work tree and for a finished build.
pub const TREE: &str = "tree";

/// The name of a work tree while nothing is built in it. Should a copy still hold the work tree's path, it then finds
/// nothing there, instead of another commit's files.
const IDLE_TREE: &str = "idle";

/// Where CMake, Ninja and Cargo keep compiled files. They know the sources of each, and use none whose source is gone.
const TRACKED_INTERMEDIATES: [&str; 5] =
    ["CMakeFiles", ".ninja_*", "/target/*/deps", "/target/*/build", "/target/*/.fingerprint"];

/// A work tree that this process has to itself.
pub struct WorkTree {
    folder: PathBuf,
    _lock: File,
}

impl WorkTree {
    /// Takes the work tree that `key` names, and waits if another process is building in it.
    pub fn take(context: SourceContext<'_>, key: Sha256, repository: &str) -> Result<Self> {
        let waiting = "waiting for another build of the same repository";
        let lock = files::lock(&context.cache.path(CacheArea::Locks, key), || context.progress.say(waiting))?;
        let work_tree = Self { folder: context.cache.path(CacheArea::Builds, key.short()), _lock: lock };
        context.cache.note_use(&work_tree.folder, &format!("the work tree of {repository}"));

        let idle = work_tree.folder.join(IDLE_TREE);
        if idle.exists() && !work_tree.path().exists() {
            fs::rename(&idle, work_tree.path()).cannot("use", &idle)?;
        } else {
            // One that is not idle was left by a process that was killed, and may hold half-written files.
            files::empty_folder(&work_tree.folder)?;
            work_tree.clear()?;
        }
        Ok(work_tree)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(TREE)
    }

    /// Whether a commit has been checked out here before.
    pub fn has_been_used(&self) -> bool {
        self.path().join(".git").exists()
    }

    /// Removes all that earlier builds left.
    pub fn clear(&self) -> Result<()> {
        files::empty_folder(&self.path())
    }

    /// Makes the tracked files those of `commit`. Files that the last commit had too keep their times.
    pub fn check_out(&self, repository: &GitRepository<'_>, commit: &GitId, programs: Option<&str>) -> Result<()> {
        let tree = self.path();
        self.remove_stale_results(programs)?;
        ask_git(&tree, &["init", "--quiet"])?;
        let (source, wanted) = (repository.git_folder()?, format!("+{commit}:refs/plan/built"));
        ask_git(
            &tree,
            &["fetch", "--quiet", "--no-tags", "--update-shallow", "--no-recurse-submodules", "--", &source, &wanted],
        )?;
        let was_used = run_git(&tree, &["rev-parse", "--verify", "--quiet", "HEAD"])?.ended.success();
        if was_used && !ask_git(&tree, &["diff-tree", "-r", "--diff-filter=D", "HEAD", commit.as_str()])?.is_empty() {
            // No build tool removes what it made from a file that is gone.
            let kept = TRACKED_INTERMEDIATES.iter().flat_map(|pattern| ["--exclude", pattern]);
            ask_git(&tree, &["clean", "--quiet", "-ffdx"].into_iter().chain(kept).collect::<Vec<_>>())?;
        }
        ask_git(&tree, &["checkout", "--quiet", "--force", "--detach", commit.as_str()])?;
        if tree.join(".gitmodules").exists() {
            ask_git(&tree, &["config", "remote.origin.url", &repository.origin()?])?;
            ask_git(&tree, &["submodule", "--quiet", "sync", "--recursive"])?;
            ask_git(&tree, &["submodule", "--quiet", "update", "--init", "--recursive", "--force"])?;
        }
        Ok(())
    }

    /// Removes what would make the next commit's build differ from a fresh one: the last commit's programs, which the
    /// next may not build, and CMake's memory of the options, whose defaults the next may change.
    fn remove_stale_results(&self, programs: Option<&str>) -> Result<()> {
        let programs_folder = programs_folder(&self.path(), programs);
        for entry in walk(&self.path()) {
            let entry = entry.cannot("read", self.path())?;
            let metadata = entry.path().symlink_metadata().cannot("read", entry.path())?;
            // A link counts as executable.
            let is_executable = !metadata.is_dir() && metadata.permissions().mode() & 0o100 != 0;
            let is_program = is_executable && entry.path().parent() == Some(&programs_folder);
            if is_program || entry.file_name() == "CMakeCache.txt" {
                fs::remove_file(entry.path()).cannot("remove", entry.path())?;
            }
        }
        Ok(())
    }

    /// Copies the tree, without its history and its object files, into `folder`, which is another folder of builds.
    pub fn copy_into(&self, folder: &Path) -> Result<()> {
        let move_path = PathChange { old: end_of_tree_path(&self.folder), new: end_of_tree_path(folder) };
        files::empty_folder(&folder.join(TREE))?;
        for entry in walk(&self.path()) {
            let entry = entry.cannot("read", self.path())?;
            let original = entry.path();
            let copy = folder.join(original.strip_prefix(&self.folder).cannot("copy", original)?);
            if entry.file_type().is_dir() {
                fs::create_dir_all(&copy).cannot("create", &copy)?;
            } else if entry.file_type().is_symlink() {
                let target = fs::read_link(original).cannot("read", original)?.into_os_string().into_vec();
                symlink(std::ffi::OsStr::from_bytes(&move_path.apply(target)), &copy).cannot("create", &copy)?;
            } else if entry.file_type().is_file() && original.extension().is_none_or(|ending| ending != "o") {
                copy_file(original, &copy, &move_path).cannot("write", &copy)?;
            }
        }
        Ok(())
    }

    /// Keeps the tree for the next build. One that is dropped without this is made afresh.
    pub fn keep(self) -> Result<()> {
        fs::rename(self.path(), self.folder.join(IDLE_TREE)).cannot("write in", &self.folder)
    }
}

/// Returns a tree's folder of programs: the one that the plan names, else `build/bin` if that exists, else the root.
pub fn programs_folder(tree: &Path, programs: Option<&str>) -> PathBuf {
    match programs {
        Some(named) => tree.join(named).components().collect(),
        None if tree.join("build/bin").is_dir() => tree.join("build/bin"),
        None => tree.to_owned(),
    }
}

fn walk(tree: &Path) -> impl Iterator<Item = std::result::Result<walkdir::DirEntry, walkdir::Error>> + use<> {
    walkdir::WalkDir::new(tree).into_iter().filter_entry(|entry| entry.file_name() != ".git")
}

/// Returns `NAME/tree` for a folder of builds. What comes before it may be spelt with or without the cache's links.
fn end_of_tree_path(folder: &Path) -> Vec<u8> {
    Path::new(folder.file_name().unwrap_or_default()).join(TREE).into_os_string().into_vec()
}

/// Two paths of equal length, so that one can replace the other within a compiled program.
struct PathChange {
    old: Vec<u8>,
    new: Vec<u8>,
}

impl PathChange {
    fn apply(&self, mut content: Vec<u8>) -> Vec<u8> {
        let positions: Vec<usize> = memchr::memmem::find_iter(&content, &self.old).collect();
        for position in positions {
            content[position..][..self.new.len()].copy_from_slice(&self.new);
        }
        content
    }
}

/// Copies a file with its mode and its time, by which Python knows that its compiled files are current.
fn copy_file(original: &Path, copy: &Path, change: &PathChange) -> std::io::Result<()> {
    let metadata = original.metadata()?;
    fs::write(copy, change.apply(fs::read(original)?))?;
    File::open(copy)?.set_modified(metadata.modified()?)?;
    fs::set_permissions(copy, metadata.permissions())
}
