//! The run's clock: nanoseconds since this process first asked, never stepping backwards.

use std::sync::LazyLock;
use std::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now_ns() -> u64 {
    ORIGIN.elapsed().as_nanos() as u64
}

/// The CPU time of the calling thread.
pub fn thread_cpu_ns() -> u64 {
    let time = nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}
