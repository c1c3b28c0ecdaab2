//! Tells whether the machine itself changed speed between the two sides of a diff.
//!
//! Before a launch, `plan` times a *probe*: a fixed piece of work, with one part for the CPU and one for memory.
//!
//! # Drift
//!
//! A machine's speed differs more between runs than within one.
//!
//! - `--by`, within a run: Cancels in the pairs. Prefer this on shared machines.
//! - `--by`, across shards or under `order "by-model"`: The sides did not take turns, so they count as one run a side.
//!   A loss within the tolerance plus twice the trend between a side's first and last launch is undecided.
//! - A golden of several runs: Measured, and added to the error.
//! - One run a side: Assumed as large as the spread between launches. Among five or more cases, one that stands out
//!   from the rest can fail on that contrast.
//!
//! Between launches `plan` times a fixed probe, of hashing and of copying memory. If one side's quickest probe takes
//! over 10% longer than the other side's median, the machine has changed speed.
//!
//! If the machine itself became slower, `plan` does not blame the engine. With a tolerance of 5% on a machine that
//! slowed by 12%, any loss under 29% (5% plus twice 12%) is undecided. So is every loss once the probe takes 1.5 times
//! as long. On a faster machine, a case must keep up with the probe to within the tolerance to pass, and none passes
//! once the probe is 1.5 times as fast.

use crate::format::Probe;

/// A difference between the logarithms of two probe times counts only above this, which is about 10%.
const NOTICEABLE_SHIFT: f64 = 0.1;

/// Returns the logarithm of how many times as long the probe took on the new side, so a positive shift is a slower
/// machine. Of the CPU part and the memory part, the one that changed more counts.
///
/// Returns zero if there is no lasting change, if a side has no probes, or if the probes did not all do the same work.
pub fn machine_shift(old: &[Probe], new: &[Probe]) -> f64 {
    if old.is_empty() || new.is_empty() {
        return 0.0;
    }
    // A probe's version says which work it did.
    let version = old[0].version;
    if old.iter().chain(new).any(|probe| probe.version != version) {
        return 0.0;
    }
    let cpu_shift = lasting_shift(cpu_times(old), cpu_times(new));
    let memory_shift = lasting_shift(memory_times(old), memory_times(new));
    if cpu_shift.abs() > memory_shift.abs() { cpu_shift } else { memory_shift }
}

/// Returns the logarithm of the new median time over the old, if even the quickest probe of one side is noticeably
/// slower than the other side's median. Otherwise it returns zero: a few slow probes show only a passing disturbance.
fn lasting_shift(old: LogProbeTimes, new: LogProbeTimes) -> f64 {
    let became_slower = new.quickest - old.median > NOTICEABLE_SHIFT;
    let became_faster = old.quickest - new.median > NOTICEABLE_SHIFT;
    if became_slower || became_faster { new.median - old.median } else { 0.0 }
}

fn cpu_times(probes: &[Probe]) -> LogProbeTimes {
    LogProbeTimes::new(probes.iter().map(|probe| probe.cpu_ns).collect())
}

fn memory_times(probes: &[Probe]) -> LogProbeTimes {
    LogProbeTimes::new(probes.iter().map(|probe| probe.memory_ns).collect())
}

/// The logarithms of the times that one part of the probe took on one side.
struct LogProbeTimes {
    quickest: f64,
    /// The middle time or, of an even number of times, the longer of the two in the middle.
    median: f64,
}

impl LogProbeTimes {
    /// `times_ns` must not be empty.
    fn new(mut times_ns: Vec<u64>) -> Self {
        times_ns.sort_unstable();
        Self { quickest: log_time(times_ns[0]), median: log_time(times_ns[times_ns.len() / 2]) }
    }
}

/// Returns the logarithm of a time. A time of zero counts as one nanosecond, so that the result is finite.
fn log_time(time_ns: u64) -> f64 {
    (time_ns.max(1) as f64).ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn probes(cpu_times: &[u64]) -> Vec<Probe> {
        cpu_times.iter().map(|time| Probe { version: 1, cpu_ns: *time, memory_ns: 5 }).collect()
    }

    #[test]
    fn only_a_lasting_change_of_the_probes_counts() {
        assert_eq!(machine_shift(&probes(&[100, 101, 300]), &probes(&[100, 200, 200])), 0.0);
        assert!((machine_shift(&probes(&[100, 100, 300]), &probes(&[190, 200, 200])) - 2_f64.ln()).abs() < 1e-12);
        assert_eq!(machine_shift(&[], &probes(&[1])), 0.0);
    }
}
