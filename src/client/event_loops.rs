//! The threads on which requests are sent and timed. Each has an event loop, and a connection stays on its own.
//!
//! The first loop is the caller's. Others are started only once there are enough requests in flight to need them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::process::clock;

/// A further loop is used for every this many requests in flight.
const REQUESTS_FOR_A_LOOP: usize = 32;

/// A client has no more loops than this, however many cores are free.
const MOST_LOOPS: usize = 16;

/// A share of a core is taken over at least this long, since a shorter burst says nothing.
const SHORTEST_BUSY_NS: u64 = 50_000_000;

pub struct EventLoops {
    most: usize,
    others: Mutex<Vec<OtherLoop>>,
}

struct OtherLoop {
    handle: Handle,
    /// The loop's thread ends when this is dropped.
    _keep_running: oneshot::Sender<()>,
}

/// The clock, and the CPU time that each loop has used so far.
pub struct LoopTimes {
    wall_ns: u64,
    cpu_ns: Vec<u64>,
}

impl EventLoops {
    pub fn new(free_cores: usize) -> Self {
        Self { most: free_cores.clamp(1, MOST_LOOPS), others: Mutex::default() }
    }

    fn others(&self) -> MutexGuard<'_, Vec<OtherLoop>> {
        self.others.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Chooses the loop for a lane or a job with this number, among as many as `in_flight` requests call for.
    pub fn choose(&self, number: usize, in_flight: usize) -> Handle {
        let count = in_flight.div_ceil(REQUESTS_FOR_A_LOOP).clamp(1, self.most);
        let Some(position) = (number % count).checked_sub(1) else { return Handle::current() };
        let mut others = self.others();
        while others.len() <= position {
            // Without another thread the caller's loop does the work, and a warning says if that was too much.
            let Ok(started) = start_loop() else { return Handle::current() };
            others.push(started);
        }
        others[position].handle.clone()
    }

    pub async fn times(&self) -> LoopTimes {
        let handles: Vec<Handle> = self.others().iter().map(|other| other.handle.clone()).collect();
        let mut cpu_ns = vec![clock::thread_cpu_ns()];
        for handle in handles {
            cpu_ns.push(handle.spawn(async { clock::thread_cpu_ns() }).await.unwrap_or(0));
        }
        LoopTimes { wall_ns: clock::now_ns(), cpu_ns }
    }

    /// Returns the largest share of a core that any loop has used since `before`.
    pub async fn busiest_share_since(&self, before: &LoopTimes) -> f64 {
        let now = self.times().await;
        let mut most_cpu_ns = 0;
        for (position, cpu_ns) in now.cpu_ns.iter().enumerate() {
            most_cpu_ns = most_cpu_ns.max(cpu_ns.saturating_sub(*before.cpu_ns.get(position).unwrap_or(&0)));
        }
        most_cpu_ns as f64 / (now.wall_ns - before.wall_ns).max(SHORTEST_BUSY_NS) as f64
    }
}

fn start_loop() -> std::io::Result<OtherLoop> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    let (keep_running, dropped) = oneshot::channel();
    std::thread::Builder::new().name("plan-client".to_owned()).spawn(move || runtime.block_on(dropped))?;
    Ok(OtherLoop { handle, _keep_running: keep_running })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn further_loops_come_with_the_load_up_to_the_free_cores() {
        let runtime = Builder::new_current_thread().build().unwrap();
        let _inside = runtime.enter();
        let loops = EventLoops::new(3);
        for (in_flight, expected) in [(1, 1), (32, 1), (33, 2), (4096, 3)] {
            let used = HashSet::<_>::from_iter((0..12).map(|number| loops.choose(number, in_flight).id()));
            assert_eq!((used.len(), loops.others().len()), (expected, expected - 1));
        }
    }
}
