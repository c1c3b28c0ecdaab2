//! Sending many requests: either a fixed number in flight, or each at its own time.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::Barrier;
use tokio::task::JoinSet;

use super::RequestError;
use super::connection::Connection;
use super::exchange::{EncodedRequest, Exchange, TimedSender};
use crate::process::clock;

/// How long the lanes wait for each other to connect. A server that accepts one connection at a time would otherwise
/// stall them for ever.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);

/// How long before a request is due that its connection is opened.
const CONNECT_LEAD_NS: u64 = 200_000_000;

/// If connecting takes this long, a lane opens the connection for its next request while it waits for an answer.
const SLOW_CONNECT: Duration = Duration::from_millis(5);

pub struct SentRequest {
    /// The request's position in the list that was to be sent.
    pub position: usize,
    /// The lane that sent the request, unless it was sent at a time of its own.
    pub lane: Option<usize>,
    pub exchange: Exchange,
}

/// What the lanes of `send_pooled` share. A lane sends one request at a time.
struct LanePool {
    sender: TimedSender,
    requests: Vec<EncodedRequest>,
    next_unsent: AtomicUsize,
    all_connected: Barrier,
}

/// Keeps `concurrency` requests in flight until all have been sent, or the client is aborted. The first ones leave
/// together.
pub async fn send_pooled(sender: &TimedSender, requests: Vec<EncodedRequest>, concurrency: usize) -> Vec<SentRequest> {
    let lane_count = concurrency.min(requests.len());
    let pool = Arc::new(LanePool {
        sender: sender.clone(),
        requests,
        // Each lane begins with the request that has its own number.
        next_unsent: AtomicUsize::new(lane_count),
        all_connected: Barrier::new(lane_count),
    });
    let mut lanes = JoinSet::new();
    for lane in 0..lane_count {
        lanes.spawn(run_lane(pool.clone(), lane));
    }
    collect_in_order(lanes).await
}

/// Sends the request that has the lane's own number, and after each answer the first that is still unsent.
async fn run_lane(pool: Arc<LanePool>, lane: usize) -> Vec<SentRequest> {
    let sender = &pool.sender;
    let mut sent = Vec::new();
    let mut pace = LanePace::default();
    let mut spare: Option<Connection> = None;
    let mut position = lane;
    while position < pool.requests.len() && !sender.must_stop() {
        let connection = match spare.take() {
            Some(spare) if !spare.is_closed() => Ok(spare),
            _ => pace.time_connecting(sender).await,
        };
        // Before its first request, a lane waits until the others have connected too.
        if position == lane {
            // If the patience runs out, the lane simply starts without the others.
            let _ = tokio::time::timeout(CONNECT_PATIENCE, pool.all_connected.wait()).await;
        }
        let sending = sender.send(connection, &pool.requests[position]);
        let exchange = match pace.delay_of_spare() {
            Some(delay) if sender.may_be_far_away => send_and_open_spare(&pool, sending, delay, &mut spare).await,
            _ => sending.await,
        };
        let stated = &exchange.transcript.stated;
        pace.request = Some(Duration::from_nanos(stated.end_ns.saturating_sub(stated.sent_ns)));
        sent.push(SentRequest { position, lane: Some(lane), exchange });
        position = pool.next_unsent.fetch_add(1, Ordering::Relaxed);
    }
    sent
}

/// How long a lane's latest connection took to open, and its latest request to be answered.
#[derive(Default)]
struct LanePace {
    connecting: Duration,
    request: Option<Duration>,
}

impl LanePace {
    async fn time_connecting(&mut self, sender: &TimedSender) -> Result<Connection, RequestError> {
        let began = Instant::now();
        let connection = sender.connect().await;
        self.connecting = began.elapsed();
        connection
    }

    /// Returns how long after sending a request the lane should open the connection for its next, or `None` if
    /// connecting is too quick to matter. It waits as long as it can, since an idle connection ties up a thread of
    /// some servers.
    fn delay_of_spare(&self) -> Option<Duration> {
        match self.request {
            _ if self.connecting < SLOW_CONNECT => None,
            None => Some(Duration::ZERO),
            Some(request) => Some(request.saturating_sub(self.connecting * 2)),
        }
    }
}

/// Waits for an answer. Meanwhile, after `delay`, opens a `spare` connection if any request is still unsent.
async fn send_and_open_spare(
    pool: &LanePool,
    sending: impl Future<Output = Exchange>,
    delay: Duration,
    spare: &mut Option<Connection>,
) -> Exchange {
    let mut sending = pin!(sending);
    tokio::select! {
        biased;
        exchange = &mut sending => return exchange,
        () = tokio::time::sleep(delay) => {}
    }
    if pool.next_unsent.load(Ordering::Relaxed) >= pool.requests.len() {
        return sending.await;
    }
    // If the spare cannot be opened, the lane connects when the request is due, and that failure is recorded.
    let (exchange, connection) = tokio::join!(sending, pool.sender.connect());
    *spare = connection.ok();
    exchange
}

/// Sends each request at its offset, however many are in flight, until all have been sent or the client is aborted.
pub async fn send_scheduled(sender: &TimedSender, requests: Vec<EncodedRequest>, offsets: &[u64]) -> Vec<SentRequest> {
    let abort = &sender.client.abort;
    let first_due_ns = clock::now_ns() + CONNECT_LEAD_NS;
    let mut in_flight = JoinSet::new();
    for (position, request) in requests.into_iter().enumerate() {
        let due_ns = first_due_ns + offsets[position];
        let time_to_connect = async {
            sleep_until(due_ns - CONNECT_LEAD_NS).await;
            Ok(())
        };
        // There is no time limit here. The call is only a sleep that an abort cuts short.
        let waited = abort.run_within(Duration::MAX, time_to_connect).await;
        if waited.is_err() || sender.must_stop() {
            break;
        }
        in_flight.spawn(send_when_due(sender.clone(), request, position, due_ns));
    }
    collect_in_order(in_flight).await
}

/// Connects at once, and sends the request at `due_ns`. It returns a list of one, since `collect_in_order` takes lists.
async fn send_when_due(sender: TimedSender, request: EncodedRequest, position: usize, due_ns: u64) -> Vec<SentRequest> {
    let connection = sender.connect().await;
    sleep_until(due_ns).await;
    let mut exchange = sender.send(connection, &request).await;
    exchange.transcript.stated.scheduled_ns = Some(due_ns);
    vec![SentRequest { position, lane: None, exchange }]
}

async fn sleep_until(time_ns: u64) {
    tokio::time::sleep(Duration::from_nanos(time_ns.saturating_sub(clock::now_ns()))).await;
}

/// Waits for every task, and sorts what they sent by position. A panic in a task is passed on.
async fn collect_in_order(tasks: JoinSet<Vec<SentRequest>>) -> Vec<SentRequest> {
    let mut sent: Vec<SentRequest> = tasks.join_all().await.into_iter().flatten().collect();
    sent.sort_by_key(|request| request.position);
    sent
}
