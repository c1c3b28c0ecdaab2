//! Ending every request at once, as when the server has died or the user has pressed Ctrl-C.

use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::watch;

use super::RequestError;

const TIMED_OUT: &str = "timed out after";

/// Whether a request's error is that its time was up.
pub fn is_timeout(error: Option<&str>) -> bool {
    error.is_some_and(|error| error.starts_with(TIMED_OUT))
}

/// All clones share one state, so that another thread can end the requests.
#[derive(Clone, Default)]
pub struct AbortSignal(watch::Sender<Option<String>>);

impl AbortSignal {
    /// Makes every request that is under way, and every later one, fail with this reason.
    pub fn raise(&self, reason: &str) {
        self.0.send_replace(Some(reason.to_owned()));
    }

    /// Returns `None` until the signal has been raised.
    pub fn reason(&self) -> Option<String> {
        self.0.borrow().clone()
    }

    pub fn is_raised(&self) -> bool {
        self.0.borrow().is_some()
    }

    /// Runs `work` to its end. Fails instead if `timeout` passes or the signal is raised first.
    pub async fn run_within<T>(
        &self,
        timeout: Duration,
        work: impl Future<Output = Result<T, RequestError>>,
    ) -> Result<T, RequestError> {
        // Work is polled for every chunk. This set polls its one member only when that has been woken, so that threads
        // do not take turns at the signal's lock.
        let mut interruption = FuturesUnordered::from_iter([self.interruption(timeout)]);
        tokio::select! {
            // Work that has ended keeps its result, even if the time is up too.
            biased;
            result = work => result,
            Some(error) = interruption.next() => Err(error),
        }
    }

    /// Waits until the signal is raised or `timeout` has passed, and says which.
    async fn interruption(&self, timeout: Duration) -> RequestError {
        let mut state = self.0.subscribe();
        match tokio::time::timeout(timeout, state.wait_for(Option::is_some)).await {
            // `raised` holds the state's lock. Taking that again here would deadlock with another `raise`.
            Ok(raised) => raised.ok().and_then(|reason| reason.clone()).unwrap_or_default().into(),
            Err(_) => format!("{TIMED_OUT} {}", humantime::format_duration(timeout)).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_end_with_the_reason_although_it_is_raised_again_and_again() {
        let signal = AbortSignal::default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| (0..200_000).for_each(|_| signal.raise("gone")));
            for _ in 0..20_000 {
                let ended = runtime.block_on(signal.run_within::<()>(Duration::MAX, std::future::pending()));
                assert_eq!(ended.unwrap_err().to_string(), "gone");
            }
        });
    }
}
