//! One campaign at a time on a machine, whoever runs it, so that none disturbs another's timings.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use procfs::process::Process;
use procfs::{Current, Uptime};

use crate::process::stop;
use crate::util::{Context, Progress, Result, text};

/// The lock is not in the cache, which belongs to one user and may be shared by a whole cluster.
const DEFAULT_PATH: &str = "/tmp/plan.lock";

const FIRST_REMINDER: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

/// The machine is ours until this is dropped, or the process dies.
pub struct MachineLock {
    _locked_file: File,
}

impl MachineLock {
    /// Takes the lock. If another campaign has it, says so and waits for that to end.
    pub fn wait(progress: &dyn Progress) -> Result<Self> {
        let path = match std::env::var_os("PLAN_LOCK") {
            Some(path) if !path.is_empty() => PathBuf::from(path),
            _ => PathBuf::from(DEFAULT_PATH),
        };
        match lock_file(&path, progress) {
            Ok(file) => Ok(Self { _locked_file: file }),
            Err(error) if stop::check().is_err() => Err(error),
            Err(error) => Err(error.help("set PLAN_LOCK to a local file that every campaign on this machine uses")),
        }
    }
}

/// Creates the file if need be, and locks it. If another process has the lock, says so and waits for it.
fn lock_file(path: &Path, progress: &dyn Progress) -> Result<File> {
    if let Ok(new_file) = File::create_new(path) {
        // Other users must be able to open it, whatever our umask is. If this fails, they are told when they try.
        let _ = new_file.set_permissions(Permissions::from_mode(0o644));
    }
    // Anyone may have put the file there, so it could be a link or a pipe.
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK;
    let file = File::options().read(true).custom_flags(flags.bits()).open(path).cannot("open", path)?;
    if file.try_lock().is_err() {
        let holder = describe_holder(&file).map(|holder| format!(" ({holder})")).unwrap_or_default();
        progress.say(&format!(
            "waiting for another campaign on this machine{holder} to end, so that neither disturbs the other; it holds {}, \
             and the wait does not count against a budget",
            path.display()
        ));
        wait_for_lock(&file, path, progress)?;
    }
    Ok(file)
}

fn wait_for_lock(file: &File, path: &Path, progress: &dyn Progress) -> Result<()> {
    let began = Instant::now();
    let mut next_reminder = FIRST_REMINDER;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => stop::sleep(RETRY_INTERVAL)?,
            Err(TryLockError::Error(cause)) => return Err(cause).cannot("lock", path),
        }
        // The reminders get rarer, so that a long wait does not fill a log.
        if began.elapsed() >= next_reminder {
            progress.say(&format!("  still waiting, after {}", text::rough_duration(next_reminder)));
            next_reminder *= 2;
        }
    }
}

/// Names the process that has a lock on the file, and says how long it has run, as far as the kernel tells us.
fn describe_holder(file: &File) -> Option<String> {
    let inode = file.metadata().ok()?.ino();
    let pid = procfs::locks().ok()?.into_iter().find(|lock| lock.inode == inode)?.pid?;
    let age = age_of_process(pid).map(|age| format!(", which began {} ago", text::rough_duration(age)));
    Some(format!("process {pid}{}", age.unwrap_or_default()))
}

fn age_of_process(pid: i32) -> Option<Duration> {
    let start_ticks = Process::new(pid).ok()?.stat().ok()?.starttime;
    let start_since_boot = Duration::from_secs(start_ticks / procfs::ticks_per_second());
    Uptime::current().ok()?.uptime_duration().checked_sub(start_since_boot)
}
