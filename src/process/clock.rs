//! The run's clock, which times samples, telemetry readings and lines of output.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use nix::time::ClockId;

/// The moment at which this process first read the clock.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Returns the nanoseconds since this process first called this function. The value never steps backwards.
pub fn now_ns() -> u64 {
    ORIGIN.elapsed().as_nanos() as u64
}

/// The date at which the run's clock was 0, in nanoseconds since 1970. It moves only if the machine's date is set.
#[derive(Debug, Clone, Copy)]
pub struct DateOrigin(i128);

impl DateOrigin {
    /// Two clocks cannot be read at the same moment, so an origin is known only to within this.
    const PRECISION_NS: u64 = 10_000;

    pub fn agrees_with(self, other: Self) -> bool {
        self.0.abs_diff(other.0) <= u128::from(2 * Self::PRECISION_NS)
    }

    /// Returns what the run's clock showed at a date, or `None` if that is before its start.
    pub fn time_ns_of(self, date: SystemTime) -> Option<u64> {
        u64::try_from(nanoseconds_since_1970(date) - self.0).ok()
    }
}

/// Returns `now_ns`, and how that relates to the machine's date.
pub fn now_with_date() -> (u64, DateOrigin) {
    // The thread may be interrupted between the two clocks, and then reads them again.
    const ATTEMPTS: usize = 8;
    let (mut before_ns, mut date, mut after_ns) = (now_ns(), SystemTime::now(), now_ns());
    for _ in 1..ATTEMPTS {
        if after_ns - before_ns <= DateOrigin::PRECISION_NS {
            break;
        }
        (before_ns, date, after_ns) = (now_ns(), SystemTime::now(), now_ns());
    }
    (after_ns, DateOrigin(nanoseconds_since_1970(date) - i128::from(after_ns)))
}

fn nanoseconds_since_1970(date: SystemTime) -> i128 {
    date.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as i128
}

/// Returns the CPU time that the calling thread has used, or 0 if the kernel does not say.
pub fn thread_cpu_ns() -> u64 {
    match ClockId::CLOCK_THREAD_CPUTIME_ID.now() {
        Ok(time) => Duration::from(time).as_nanos() as u64,
        Err(_) => 0,
    }
}
