//! The `bench` workload: the engine's own benchmark program does the timing, and we read what it prints.

use super::context::{LaunchContext, ProcessRole};
use super::journal::Observer;
use super::outcome::{LaunchOutcome, Measurements};
use super::program::{self, FinishedProgram, ProgramRun};
use crate::engine::Repetition;
use crate::format::{BenchTiming, Work};
use crate::process::CapturedOutput;
use crate::util::{Error, Result};

/// Runs the benchmark program for the launch's one case, and makes a sample of each repetition that it reports.
pub fn run(context: &LaunchContext<'_>, observer: &dyn Observer) -> Result<LaunchOutcome> {
    let case = &context.cases[0];
    let Some(bench) = context.adapter.bench() else {
        return Err(Error::invalid(format!("{} has no benchmark program", context.adapter.kind())));
    };
    let show_progress = |end_of_log: &str| {
        if let Some(activity) = bench.describe_progress(end_of_log) {
            observer.on_activity(context.start.launch, &activity);
        }
    };
    let finished = match program::run_watched(context, &context.command, ProcessRole::Engine, &show_progress)? {
        ProgramRun::Finished(finished) => *finished,
        ProgramRun::NotStarted(failure) => {
            return Ok(LaunchOutcome { outcomes: context.same_outcome_for_all(Some(&failure)), ..Default::default() });
        }
    };
    let FinishedProgram { spawned_ns, exit, mut failure, observed, stdout, stderr: log } = finished;

    let mut measurements = Measurements::default();
    if failure.is_none() {
        match bench.read_repetitions(&case.config.settings, &stdout.text, &log.text) {
            Err(bad_output) => failure = Some(bad_output),
            Ok(repetitions) => {
                for Repetition { test, round, tokens, duration_ns, announced_at } in repetitions {
                    // `announced_at` is the number of the log line with which the program began this repetition.
                    let timing = BenchTiming { test, tokens, duration_ns, start_ns: arrival_ns(&log, announced_at) };
                    measurements.samples.push(context.sample(case.id, round, Work::Bench(timing)));
                }
            }
        }
    }
    let loaded_ns = arrival_ns(&log, bench.line_when_loaded(&log.text));
    Ok(LaunchOutcome {
        exit: Some(exit),
        load_ns: loaded_ns.map(|loaded_ns| loaded_ns.saturating_sub(spawned_ns)),
        observed: bench.complete_observed(observed, &stdout.text),
        outcomes: context.same_outcome_for_all(failure.as_ref()),
        logs: vec![("stdout", stdout.text), ("log", log.text)],
        measurements,
    })
}

/// When the line with this number reached us, if there is such a line.
fn arrival_ns(log: &CapturedOutput, line: Option<usize>) -> Option<u64> {
    log.line_ns.get(line?).copied()
}
