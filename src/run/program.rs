//! Running a program that ends by itself, within the launch's limits on time and memory.

use std::time::{Duration, Instant};

use super::context::{self, LaunchContext, ProcessRole, STOP_GRACE};
use crate::format::{Failure, Observed, ProcessExit};
use crate::process::{Capture, CapturedOutput, Child, Command, clock, stop};
use crate::util::Result;

/// A watcher is shown this much of the end of a program's log, this often. That is too little to disturb the program.
const WATCHED_BYTES: usize = 16 << 10;
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub enum ProgramRun {
    NotStarted(Failure),
    Finished(Box<FinishedProgram>),
}

pub struct FinishedProgram {
    pub spawned_ns: u64,
    pub exit: ProcessExit,
    /// Why it had to be stopped or ended badly, if it did.
    pub failure: Option<Failure>,
    /// Where it ran, and what its log says that it did.
    pub observed: Observed,
    pub stdout: CapturedOutput,
    pub stderr: CapturedOutput,
}

/// Starts the program, waits for it and collects its output. A signal to `plan` stops it, and is an error.
pub fn run_to_end(context: &LaunchContext<'_>, command: &Command, role: ProcessRole) -> Result<ProgramRun> {
    run_watched(context, command, role, &|_| {})
}

/// Does as `run_to_end`, and now and then shows `watch` the end of the program's log.
pub fn run_watched(
    context: &LaunchContext<'_>,
    command: &Command,
    role: ProcessRole,
    watch: &dyn Fn(&str),
) -> Result<ProgramRun> {
    let (stdout, stdout_pipe) = context::capture_output()?;
    let (stderr, stderr_pipe) = context::capture_output()?;
    let spawned_ns = clock::now_ns();
    let mut child = match context.spawn(command, role, stdout_pipe, stderr_pipe) {
        Ok(child) => child,
        Err(failure) => return Ok(ProgramRun::NotStarted(failure)),
    };
    let (exit, mut failure) = wait_within_limits(context, &mut child, &stderr, watch)?;
    let cpus = child.cpus.take();
    let memory = child.memory.take();
    // The pipes close only once the whole process tree is gone, which dropping the child waits for.
    drop(child);

    let stdout = stdout.finish();
    let stderr = stderr.finish();
    if failure.is_none() && !exit.success() {
        failure = Some(context.explain_exit(&exit, &stderr.text));
    }
    let observed = Observed { cpus, memory, ..context.adapter.read_settings_from_log(&stderr.text) };
    Ok(ProgramRun::Finished(Box::new(FinishedProgram { spawned_ns, exit, failure, observed, stdout, stderr })))
}

/// Waits for the program to end, and stops it if it breaks a limit. Returns its exit, and the broken limit if any.
/// Meanwhile it notes which CPUs the program's threads may run on.
fn wait_within_limits(
    context: &LaunchContext<'_>,
    child: &mut Child,
    log: &Capture,
    watch: &dyn Fn(&str),
) -> Result<(ProcessExit, Option<Failure>)> {
    let began = Instant::now();
    let mut next_cpu_check = Duration::ZERO;
    let mut next_watch = WATCH_INTERVAL;
    loop {
        if let Some(exit) = child.wait_for(stop::CHECK_INTERVAL) {
            return Ok((exit, None));
        }
        if let Err(signal) = stop::check() {
            child.stop(STOP_GRACE);
            return Err(signal);
        }
        if let Some(failure) = context.broken_limit() {
            let exit = child.stop(context::grace_after(Some(&failure)));
            return Ok((exit, Some(failure)));
        }
        if began.elapsed() > next_cpu_check {
            child.observe_cpus();
            // An engine places its threads early, so the checks can come ever further apart.
            next_cpu_check = began.elapsed().mul_f64(1.5);
        }
        if began.elapsed() > next_watch {
            watch(&log.latest_lines(WATCHED_BYTES));
            next_watch = began.elapsed() + WATCH_INTERVAL;
        }
    }
}
