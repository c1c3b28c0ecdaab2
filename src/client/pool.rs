//! The connections to one server that are kept open from one request to the next.
//!
//! Some servers give each open connection one of a few threads, and leave a new one waiting while those are taken. So a
//! connection is not kept where it may be what another request is waiting for.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};
use tokio::runtime::{self, Handle};

use super::connection::Connection;

/// uvicorn and llama-server close a connection that has been idle for 5 s, so the client does that first.
const LONGEST_IDLE_TIME: Duration = Duration::from_secs(4);
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

/// Idle connections leave this many of the process's files free, or the run could not write its records.
const FILES_FOR_THE_RUN: u64 = 64;

/// This is first read during a request, which is after the limit has been raised.
static FILE_LIMIT: LazyLock<u64> =
    LazyLock::new(|| getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft));

#[derive(Default)]
pub struct ConnectionPool(Mutex<PoolState>);

#[derive(Default)]
struct PoolState {
    /// The idle connections of each event loop, the oldest first.
    idle: HashMap<runtime::Id, Vec<IdleConnection>>,
    /// Whether the server keeps a connection open after an answer. Some close it without saying that they will.
    server_keeps_connections: Option<bool>,
    /// How many requests that were sent at each time on a new connection have had no response yet.
    waiting_since: BTreeMap<u64, usize>,
    is_being_swept: bool,
}

struct IdleConnection {
    connection: Connection,
    since: Instant,
}

/// Counts a request on a new connection as waiting, until this is dropped.
pub struct WaitingRequest<'p> {
    pool: &'p ConnectionPool,
    sent_ns: u64,
}

impl ConnectionPool {
    fn state(&self) -> MutexGuard<'_, PoolState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the connection of this event loop that was used last, if one is still open.
    pub fn take(&self) -> Option<Connection> {
        loop {
            let IdleConnection { mut connection, since } = self.state().idle.get_mut(&Handle::current().id())?.pop()?;
            if since.elapsed() < LONGEST_IDLE_TIME && !connection.is_closed() {
                return Some(connection);
            }
        }
    }

    /// Whether it is worth waiting for the end of a response in order to keep its connection.
    pub fn may_keep(&self) -> bool {
        self.state().server_keeps_connections != Some(false)
    }

    /// Keeps a connection whose request was sent at `sent_ns` and has been answered. Returns whether it did.
    pub async fn keep(self: &Arc<Self>, mut connection: Connection, sent_ns: u64) -> bool {
        let is_unknown = self.state().server_keeps_connections.is_none();
        if is_unknown {
            let stays_open = !connection.closes_by_itself().await;
            self.state().server_keeps_connections.get_or_insert(stays_open);
            if !stays_open {
                return false;
            }
        }
        let mut state = self.state();
        let has_overtaken_another = state.waiting_since.range(..sent_ns).next().is_some();
        let idle_count: usize = state.idle.values().map(Vec::len).sum();
        if has_overtaken_another || idle_count as u64 + FILES_FOR_THE_RUN >= *FILE_LIMIT {
            return false;
        }
        connection.prepare_for_reuse();
        let idle = IdleConnection { connection, since: Instant::now() };
        state.idle.entry(Handle::current().id()).or_default().push(idle);
        if !std::mem::replace(&mut state.is_being_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
        true
    }

    pub fn note_waiting(&self, sent_ns: u64) -> WaitingRequest<'_> {
        *self.state().waiting_since.entry(sent_ns).or_default() += 1;
        WaitingRequest { pool: self, sent_ns }
    }

    /// Closes the connection that was kept last if a request is waiting on a new one. A lane calls this when it ends.
    pub fn make_room(&self) {
        let mut state = self.state();
        if !state.waiting_since.is_empty()
            && let Some(idle) = state.idle.get_mut(&Handle::current().id())
        {
            idle.pop();
        }
    }
}

impl Drop for WaitingRequest<'_> {
    fn drop(&mut self) {
        let waiting_since = &mut self.pool.state().waiting_since;
        if let Some(count @ 2..) = waiting_since.remove(&self.sent_ns) {
            waiting_since.insert(self.sent_ns, count - 1);
        }
    }
}

/// Closes connections that have been idle for too long, as long as the pool exists.
async fn sweep(pool: Weak<ConnectionPool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        for idle in pool.state().idle.values_mut() {
            let expired = idle.partition_point(|connection| connection.since.elapsed() >= LONGEST_IDLE_TIME);
            idle.drain(..expired);
        }
    }
}
