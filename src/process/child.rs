//! The handle through which `plan` starts, watches and stops a program and all of its descendants.
//!
//! The program runs under a supervisor, which is a second copy of this binary. The two talk over a socket: the
//! supervisor is sent the command, and reports the program's start and end. One more byte asks it to send SIGTERM, and
//! closing the socket makes it kill the whole process tree.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use super::protocol::{Command, STOP_GROUP, STOP_PROGRAM, SupervisorReport};
use super::{placement, supervisor, tree};
use crate::format::{CpuSet, MemoryPolicy, ProcessExit};
use crate::util::text;

/// The shortest time to wait for a report. A socket refuses a timeout of zero.
const MIN_READ_TIMEOUT: Duration = Duration::from_micros(1);

/// A program that runs under a supervisor. Dropping it kills the process tree and waits until the tree is gone.
pub struct Child {
    supervisor: std::process::Child,
    socket: BufReader<UnixStream>,
    /// The part of a report that had arrived when the last read timed out.
    partial_report: Vec<u8>,
    /// How the program ended, or `None` until the supervisor has reported that.
    exit: Option<ProcessExit>,
    is_paused: bool,
    /// Every CPU that some thread of the tree was seen to be allowed on, or `None` if that could not be read.
    pub cpus: Option<CpuSet>,
    /// The NUMA memory policy that the program started under, or `None` if that could not be read.
    pub memory: Option<MemoryPolicy>,
}

impl Child {
    /// Starts the command under a new supervisor, and waits until it has started. The error says why it has not.
    pub fn spawn(command: &Command, stdout: Stdio, stderr: Stdio) -> Result<Self, String> {
        let mut child = match Self::start_supervisor(command, stdout, stderr) {
            Ok(child) => child,
            Err(cause) => return Err(format!("cannot start a supervisor: {cause}")),
        };
        match child.receive_report(None) {
            Some(SupervisorReport::Started { cpus, memory }) => {
                child.cpus = cpus;
                child.memory = memory;
                Ok(child)
            }
            Some(SupervisorReport::NotStarted(reason)) => Err(reason),
            Some(SupervisorReport::Ended(_)) | None => {
                Err("the supervisor ended before the program started".to_owned())
            }
        }
    }

    /// Starts a supervisor with a socket as its standard input, and sends it the command.
    fn start_supervisor(command: &Command, stdout: Stdio, stderr: Stdio) -> io::Result<Self> {
        let (mut our_end, supervisor_end) = UnixStream::pair()?;
        // If a supervisor is killed, its processes then become our children, and `drop` can kill them.
        prctl::set_child_subreaper(true)?;

        // The lock is taken before the spawn, so that no other thread mistakes the new supervisor for an orphan.
        let mut live_supervisors = lock_live_supervisors();
        let supervisor = std::process::Command::new("/proc/self/exe")
            .arg0(supervisor::NAME)
            .stdin(OwnedFd::from(supervisor_end))
            .stdout(stdout)
            .stderr(stderr)
            .spawn()?;
        live_supervisors.insert(supervisor.id() as i32);

        let line = text::to_json(command) + "\n";
        our_end.write_all(line.as_bytes())?;
        let socket = BufReader::new(our_end);
        Ok(Self {
            supervisor,
            socket,
            partial_report: Vec::new(),
            exit: None,
            is_paused: false,
            cpus: None,
            memory: None,
        })
    }

    /// Waits for the supervisor's next report, and returns `None` if the timeout passes first.
    ///
    /// If the supervisor has died, the result is a report that the program ended in an unknown way.
    fn receive_report(&mut self, timeout: Option<Duration>) -> Option<SupervisorReport> {
        let timeout = timeout.map(|timeout| timeout.max(MIN_READ_TIMEOUT));
        let _ = self.socket.get_ref().set_read_timeout(timeout);
        if let Err(error) = self.socket.read_until(b'\n', &mut self.partial_report)
            && matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
        {
            return None;
        }
        let line = std::mem::take(&mut self.partial_report);
        match serde_json::from_slice(&line) {
            Ok(report) => Some(report),
            Err(_) => Some(SupervisorReport::Ended(ProcessExit::default())),
        }
    }

    /// Returns how the program ended, or `None` if some process of the tree is still there after `timeout`.
    pub fn wait_for(&mut self, timeout: Duration) -> Option<ProcessExit> {
        if self.exit.is_none()
            && let Some(SupervisorReport::Ended(exit)) = self.receive_report(Some(timeout))
        {
            self.exit = Some(exit);
        }
        self.exit.clone()
    }

    /// Sends SIGTERM to the program alone, and gives it `grace` to stop its own workers. Then goes on as `stop` does.
    ///
    /// A server whose workers get the signal together with it may take their end for a crash.
    pub fn stop_program_first(&mut self, grace: Duration) -> ProcessExit {
        match self.ask_to_stop(STOP_PROGRAM, grace) {
            Some(exit) => exit,
            None => self.stop(grace),
        }
    }

    /// Sends a request for SIGTERM to the supervisor. Returns `None` if the tree is still there after `grace`.
    fn ask_to_stop(&mut self, request: u8, grace: Duration) -> Option<ProcessExit> {
        // The write fails only if the supervisor has already ended.
        let _ = self.socket.get_ref().write_all(&[request]);
        self.wait_for(grace)
    }

    /// Sends SIGTERM to the program's process group, and SIGKILL to the tree if it is still there after `grace`. Waits
    /// until it is gone.
    pub fn stop(&mut self, grace: Duration) -> ProcessExit {
        if let Some(exit) = self.ask_to_stop(STOP_GROUP, grace) {
            return exit;
        }
        // Closing our direction of the socket asks for SIGKILL, and leaves the other direction open for the report.
        let _ = self.socket.get_ref().shutdown(Shutdown::Write);
        // The timeout is arbitrary, since the wait is repeated until the report comes.
        loop {
            if let Some(exit) = self.wait_for(Duration::from_secs(60)) {
                return exit;
            }
        }
    }

    /// Returns the supervisor's process id. The whole tree descends from that process, which is not itself part of it.
    pub fn supervisor_pid(&self) -> i32 {
        self.supervisor.id() as i32
    }

    /// Returns the ids of the processes that are now in the tree.
    pub fn processes(&self) -> Vec<i32> {
        tree::descendants(self.supervisor_pid())
    }

    /// Stops or continues every process of the tree. A paused tree can still be killed, but cannot stop by itself.
    pub fn set_paused(&mut self, paused: bool) {
        if std::mem::replace(&mut self.is_paused, paused) == paused {
            return;
        }
        let signal = if paused { Signal::SIGSTOP } else { Signal::SIGCONT };
        for pid in self.processes() {
            // This fails only for a process that has just ended.
            let _ = kill(Pid::from_raw(pid), signal);
        }
    }

    /// Adds the CPUs that the tree may now run on to `cpus`. An engine can move its own threads after it has started.
    pub fn observe_cpus(&mut self) {
        if let Some(allowed_now) = placement::allowed_cpus(&self.processes()) {
            let seen_before = self.cpus.take().unwrap_or_default();
            self.cpus = Some(seen_before.union(&allowed_now));
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // The supervisor kills the tree when the socket closes, and exits with success once the tree is gone.
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
        let supervisor_cleaned_up = self.supervisor.wait().is_ok_and(|status| status.success());

        let mut live_supervisors = lock_live_supervisors();
        live_supervisors.remove(&self.supervisor_pid());
        if !supervisor_cleaned_up {
            kill_orphans(&live_supervisors);
        }
    }
}

/// Kills and reaps the processes that a dead supervisor has left to us.
///
/// Only our own unreaped children are signalled, because their ids cannot have been reused. When one dies, its children
/// become ours, and a later pass of the loop finds them.
fn kill_orphans(live_supervisors: &BTreeSet<i32>) {
    while let Some(orphan) = find_orphan(live_supervisors) {
        if kill(orphan, Signal::SIGKILL).is_err() || waitpid(orphan, None).is_err() {
            return;
        }
    }
}

/// Returns a child of this process that is not a supervisor, if there is one.
fn find_orphan(live_supervisors: &BTreeSet<i32>) -> Option<Pid> {
    let children = tree::children(std::process::id() as i32);
    let orphan = children.into_iter().find(|child| !live_supervisors.contains(child))?;
    Some(Pid::from_raw(orphan))
}

/// Locks the process ids of the supervisors that we have started and not yet reaped.
fn lock_live_supervisors() -> MutexGuard<'static, BTreeSet<i32>> {
    static LIVE_SUPERVISORS: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
    LIVE_SUPERVISORS.lock().unwrap_or_else(PoisonError::into_inner)
}
