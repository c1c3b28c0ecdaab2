//! The run's clock: nanoseconds since this process first asked, never stepping backwards.

use std::sync::LazyLock;
use std::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now_ns() -> u64 {
    ORIGIN.elapsed().as_nanos() as u64
}
