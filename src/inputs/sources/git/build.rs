//! Building one commit: running its build line in the work tree, showing how that goes, and keeping the result.
//!
//! # How a commit is built
//!
//! All commits of a repository are built in one tree, so that only what changed is compiled again. The last commit's
//! programs and CMakeCache.txt are removed first. If the next commit lacks any of its files, so is all that it built,
//! apart from the compiled files of CMake and Cargo. A build that fails there is tried once more in an empty tree. If
//! your build misses changes, begin its line with `git clean -ffdx`. The result is copied out, with the tree's path
//! replaced by the copy's in every file, so that each program loads its own libraries.
//!
//! A build gets the variables [that an engine gets](launches.md#environment), those for proxies and tools' caches, and
//! those that choose a toolchain, such as `CC` and `CMAKE_PREFIX_PATH`. Another toolchain or another CPU means another
//! build. Flags such as `CFLAGS` belong in the `build` line, where they are pinned. `CMAKE_BUILD_PARALLEL_LEVEL` is the
//! number of CPUs unless you set it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Instant;

use procfs::Current;

use super::finished_build::FinishedBuild;
use super::repository::GitRepository;
use super::work_tree::WorkTree;
use crate::format::{GitPin, ProcessExit};
use crate::inputs::cache::CacheArea;
use crate::inputs::sources::interface::SourceContext;
use crate::process::{self, Command};
use crate::util::{Context, Error, Result, Sha256, files, text};

/// The variables that choose the compiler and the libraries. A build gets them, and is done again if they change.
/// Flags such as `CFLAGS` are not passed on: they belong in the build line, which is pinned.
const TOOLCHAIN_VARIABLES: &[&str] =
    &["CC", "CXX", "CUDACXX", "HIPCXX", "HIP_PATH", "VULKAN_SDK", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH"];

/// The variables that only say where tools keep and fetch things.
const TOOL_VARIABLES: &[&str] = &[
    "CARGO_HOME",
    "RUSTUP_HOME",
    "CCACHE_DIR",
    "PIP_INDEX_URL",
    "UV_INDEX_URL",
    "SSL_CERT_FILE",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// How much of the end of a log is read, and how many lines of that an error quotes.
const LOG_END_BYTES: u64 = 16 << 10;
const QUOTED_LINES: usize = 20;

/// What came of a build that could be tried.
#[must_use]
pub enum BuildOutcome<T = ()> {
    Built(T),
    /// The commit itself is at fault: its build line fails, or makes no program of the engine.
    Failed(Error),
}

impl<T> BuildOutcome<T> {
    /// Takes a commit that does not build for an error like any other.
    pub fn required(self) -> Result<T> {
        match self {
            Self::Built(result) => Ok(result),
            Self::Failed(error) => Err(error),
        }
    }
}

/// Returns the place of the commit's build in the cache, where it need not be yet.
pub fn locate_build<'a>(context: SourceContext<'_>, pin: &'a GitPin) -> FinishedBuild<'a> {
    let key = Sha256::of_json(&(&pin.commit, &pin.kind, &pin.custom, recipe_digest(pin)));
    FinishedBuild { folder: context.cache.path(CacheArea::Builds, key.short()), pin }
}

/// A digest of how commits are built. It covers the CPU, since a native build is made for it and a cache may be shared.
fn recipe_digest(pin: &GitPin) -> Sha256 {
    let cpus = procfs::CpuInfo::current().ok();
    let cpu_flags = cpus.as_ref().and_then(|cpus| cpus.get_field(0, "flags").or(cpus.get_field(0, "Features")));
    Sha256::of_json(&(&pin.build, &pin.programs, process::read_variables(TOOLCHAIN_VARIABLES), cpu_flags))
}

/// Builds the commit, unless the cache has its build.
pub fn ensure_built(context: SourceContext<'_>, build: &FinishedBuild<'_>) -> Result<BuildOutcome> {
    let pin = build.pin;
    context.cache.note_use(&build.folder, &format!("{} at {}", pin.kind, pin.commit.short()));
    if build.exists() {
        return Ok(BuildOutcome::Built(()));
    }
    let lock_path = context.cache.path(CacheArea::Locks, build.folder.file_name().unwrap_or_default().display());
    let _lock = files::lock(&lock_path, || context.progress.say("waiting for another build of the same commit"))?;
    if build.exists() {
        return Ok(BuildOutcome::Built(()));
    }

    let repository = GitRepository::open(context, &pin.repository)?;
    repository.resolve(pin.commit.as_str())?;
    let work_tree =
        WorkTree::take(context, Sha256::of_json(&(repository.git_folder()?, recipe_digest(pin))), &pin.repository)?;
    files::empty_folder(&build.folder)?;
    let outcome = Builder { context, build, repository, work_tree: &work_tree }.build()?;
    work_tree.keep()?;
    Ok(outcome)
}

struct Builder<'a> {
    context: SourceContext<'a>,
    build: &'a FinishedBuild<'a>,
    repository: GitRepository<'a>,
    work_tree: &'a WorkTree,
}

impl Builder<'_> {
    fn build(&self) -> Result<BuildOutcome> {
        let (pin, log, progress) = (self.build.pin, self.build.log(), self.context.progress);
        let commit = pin.commit.short();
        let started = Instant::now();
        progress.say(&format!(
            "building {commit} ({}); the log is {}",
            self.repository.subject(&pin.commit)?,
            log.display()
        ));

        let has_leftovers = self.work_tree.has_been_used();
        let mut outcome = self.attempt()?;
        if matches!(outcome, BuildOutcome::Failed(_)) && has_leftovers {
            progress.say("the build failed; trying once more without what the last commit's build left");
            self.work_tree.clear()?;
            outcome = self.attempt()?;
        }
        if matches!(outcome, BuildOutcome::Built(())) {
            progress.say(&format!("built {commit} in {}", text::rough_duration(started.elapsed())));
        }
        Ok(outcome)
    }

    fn attempt(&self) -> Result<BuildOutcome> {
        let (pin, log) = (self.build.pin, self.build.log());
        let subject = format!("the build of {}", pin.commit.short());
        if let Some(exit) = self.check_out_and_run()? {
            let end_of_log = text::last_lines(&read_end(&log), QUOTED_LINES);
            let error = Error::invalid(format!("{subject} failed ({exit}):\n{end_of_log}"));
            return Ok(BuildOutcome::Failed(error.help(format!("the whole log is {}", log.display()))));
        }
        self.work_tree.copy_into(&self.build.folder)?;
        let Err(error) = self.build.seal() else { return Ok(BuildOutcome::Built(())) };
        process::stop::check()?;
        let help = match pin.build {
            Some(_) => "name the folder of programs with programs=, or mend the `build` line",
            None => "the commit has no CMakeLists.txt, so it needs a `build` line",
        };
        Ok(BuildOutcome::Failed(error.about(subject).help(help)))
    }

    /// Runs the build line on the commit. Returns how that ended if it failed.
    fn check_out_and_run(&self) -> Result<Option<ProcessExit>> {
        let (pin, log_path) = (self.build.pin, self.build.log());
        self.work_tree.check_out(&self.repository, &pin.commit, pin.programs.as_deref())?;
        let mut log = File::options().create(true).append(true).open(&log_path).cannot("write", &log_path)?;
        let Some(line) = &pin.build else { return Ok(None) };
        writeln!(log, "$ {line}").cannot("write", &log_path)?;

        let mut command = Command::new(["sh", "-c", line], build_environment());
        command.folder = Some(files::utf8(&self.work_tree.path())?);
        let show_progress = || self.context.progress.latest_line(&text::last_lines(&read_end(&log_path), 1));
        let exit = process::run_logged(&command, &log, &show_progress)?;
        // A signal to the whole job ends the compiler too, which is no fault of the commit.
        process::stop::check()?;
        Ok(if exit.success() { None } else { Some(exit) })
    }
}

fn build_environment() -> BTreeMap<String, String> {
    let mut variables = process::inherited_environment();
    if let Ok(cpus) = std::thread::available_parallelism() {
        variables.insert("CMAKE_BUILD_PARALLEL_LEVEL".to_owned(), cpus.to_string());
    }
    variables.extend(process::read_variables(&[TOOLCHAIN_VARIABLES, TOOL_VARIABLES].concat()));
    variables
}

/// Returns the end of a log. It is only for display, so one that cannot be read is empty.
fn read_end(log: &Path) -> String {
    let mut bytes = Vec::new();
    if let Ok(mut file) = File::open(log) {
        // This fails for a shorter file, which is then read from its start.
        file.seek(SeekFrom::End(-(LOG_END_BYTES as i64))).ok();
        file.take(LOG_END_BYTES).read_to_end(&mut bytes).ok();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
