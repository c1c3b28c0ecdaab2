//! Noticing that an event loop has been held up, by its own work or by the machine.
//!
//! The kernel's stamp is that of the latest packet. So if a loop is held up for longer than the gap between two
//! chunks, the stamps alone do not show for how long. A timer that ought to beat regularly does.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::process::clock;

const INTERVAL: Duration = Duration::from_millis(20);

/// A beat can be this late on a loop that has nothing else to do.
const USUAL_DELAY: Duration = Duration::from_millis(3);

thread_local! {
    static PULSE_OF_THIS_LOOP: RefCell<Weak<Pulse>> = const { RefCell::new(Weak::new()) };
}

/// It beats for as long as anyone holds it.
pub struct Pulse {
    latest_beat_ns: AtomicU64,
}

impl Pulse {
    pub fn of_this_loop() -> Arc<Self> {
        PULSE_OF_THIS_LOOP.with_borrow_mut(|known| {
            known.upgrade().unwrap_or_else(|| {
                let pulse = Arc::new(Self { latest_beat_ns: clock::now_ns().into() });
                *known = Arc::downgrade(&pulse);
                tokio::spawn(beat(known.clone()));
                pulse
            })
        })
    }

    /// Returns the longest that the loop can have been held up until now, or 0 if it is on time.
    pub fn hold_up_ns(&self) -> u64 {
        let since_beat_ns = clock::now_ns().saturating_sub(self.latest_beat_ns.load(Ordering::Relaxed));
        if Duration::from_nanos(since_beat_ns) > INTERVAL + USUAL_DELAY { since_beat_ns } else { 0 }
    }
}

async fn beat(pulse: Weak<Pulse>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        // The sockets that had bytes during a hold-up are read first, so that their readers see it.
        tokio::task::yield_now().await;
        let Some(pulse) = pulse.upgrade() else { return };
        pulse.latest_beat_ns.store(clock::now_ns(), Ordering::Relaxed);
    }
}
