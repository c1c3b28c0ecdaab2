//! The `bench` workload: the engine's own benchmark program, run to its end.

use std::time::{Duration, Instant};

use super::launch::{Happened, Order, STOP_GRACE};
use crate::domain::{BenchTiming, CaseOutcome, Error, Failure, FailureKind, Observed, Result, Sample, SampleStatus};
use crate::engine::Repetition;
use crate::process::{Child, Ended, clock, stop};

pub fn run(order: &Order<'_>) -> Result<Happened> {
    let case = &order.cases[0];
    let bench = order
        .adapter
        .bench()
        .ok_or_else(|| Error::invalid(format!("{} has no benchmark program", order.adapter.kind())))?;

    let ((stdout, to_stdout), (log, to_log)) = (order.capture()?, order.capture()?);
    let spawned_ns = clock::now_ns();
    let mut child = match Child::spawn(&order.command, to_stdout.into(), to_log.into()) {
        Ok(child) => child,
        Err(reason) => {
            return Ok(Happened {
                outcomes: order.failed(&Failure::new(FailureKind::Start, reason)),
                ..Happened::default()
            });
        }
    };
    let (ended, overdue) = wait(order, &mut child)?;
    let (cpus, memory) = (child.cpus.take(), child.memory.take());
    drop(child);
    let (stdout, log) = (stdout.finish(), log.finish());

    let time_of = |line: Option<usize>| log.line_ns.get(line?).copied();
    let sample = |Repetition { test, round, tokens, duration_ns, announced_at }| Sample {
        case: case.id,
        launch: order.start.launch,
        attempt: order.start.attempt,
        round,
        warmup: false,
        status: SampleStatus::Ok,
        bench: Some(BenchTiming { test, tokens, duration_ns, start_ns: time_of(announced_at) }),
        request: None,
    };
    let read = match overdue {
        Some(failure) => Err(failure),
        None if !ended.success() => Err(order.explain(&ended, &log.text)),
        None => bench.read(&case.config.settings, &stdout.text, &log.text),
    };
    let (samples, outcomes) = match read {
        Ok(repetitions) => (repetitions.into_iter().map(sample).collect(), vec![CaseOutcome::new(case.id)]),
        Err(failure) => (Vec::new(), order.failed(&failure)),
    };
    Ok(Happened {
        exit: Some(ended),
        load_ns: time_of(bench.loaded_at(&log.text)).map(|loaded| loaded.saturating_sub(spawned_ns)),
        observed: Observed {
            cpus,
            memory,
            context: None,
            slots: None,
            kv_pool_tokens: None,
            ..order.adapter.observe(&log.text)
        },
        samples,
        outcomes,
        texts: vec![("stdout", stdout.text), ("log", log.text)],
        ..Happened::default()
    })
}

/// Returns how the program ended, and the failure if it had to be stopped.
fn wait(order: &Order<'_>, child: &mut Child) -> Result<(Ended, Option<Failure>)> {
    let (began, mut next_look) = (Instant::now(), Duration::ZERO);
    loop {
        if let Some(ended) = child.wait_for(stop::TICK) {
            return Ok((ended, None));
        }
        stop::check().inspect_err(|_| _ = child.stop(STOP_GRACE))?;
        if let Some(failure) = order.overdue() {
            return Ok((child.stop(STOP_GRACE), Some(failure)));
        }
        if began.elapsed() > next_look {
            child.observe_cpus();
            // Threads are placed early, so the looks can thin out.
            next_look = began.elapsed().mul_f64(1.5);
        }
    }
}
