//! Sending many requests: either a fixed number in flight, or each at its own time.
//!
//! A *job* is one request, or all those of one conversation. Jobs come from a *feed*, to which their results go back.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{Barrier, Mutex, Semaphore, mpsc};
use tokio::task::JoinSet;

use super::RequestError;
use super::connection::Connection;
use super::conversation::Conversation;
use super::exchange::{EncodedRequest, Exchange, TimedSender};
use crate::process::clock;

/// How long the lanes wait for each other to connect. A server that accepts one connection at a time would otherwise
/// stall them for ever.
const CONNECT_PATIENCE: Duration = Duration::from_secs(2);

/// How long before a request is due that its connection is opened.
const CONNECT_LEAD_NS: u64 = 200_000_000;

/// If connecting takes this long, a lane opens the connection for its next request while it waits for an answer.
const SLOW_CONNECT: Duration = Duration::from_millis(5);

/// A lane of a stream waits this long after it could not connect, so that it does not spin while a server is gone.
const PAUSE_AFTER_NO_CONNECTION: Duration = Duration::from_millis(100);

pub struct Job {
    /// The job's position among all that are to be sent.
    pub position: usize,
    /// The time from the start until it is due. It is 0 unless jobs have times of their own.
    pub offset_ns: u64,
    pub content: JobContent,
}

pub enum JobContent {
    Request(EncodedRequest),
    Conversation(Box<Conversation>),
}

pub struct SentRequest {
    /// The position of its job.
    pub position: usize,
    /// Its turn, if it is part of a conversation.
    pub turn: Option<u32>,
    /// The lane that sent the request, unless it was sent at a time of its own.
    pub lane: Option<usize>,
    pub exchange: Exchange,
}

pub struct Feed {
    sender: TimedSender,
    jobs: Mutex<mpsc::Receiver<Job>>,
    results: mpsc::Sender<SentRequest>,
    is_closed: AtomicBool,
    /// This is `None` if all jobs were there from the start.
    stream: Option<StreamClock>,
}

/// Ends a stream that lasts for a set time, which begins when the first job after the warm-up is sent.
pub struct StreamClock {
    pub warmup_jobs: usize,
    pub duration: Option<Duration>,
    pub began: OnceLock<Instant>,
}

impl Feed {
    pub fn new(
        sender: TimedSender,
        jobs: mpsc::Receiver<Job>,
        results: mpsc::Sender<SentRequest>,
        stream: Option<StreamClock>,
    ) -> Arc<Self> {
        Arc::new(Self { sender, jobs: Mutex::new(jobs), results, is_closed: AtomicBool::new(false), stream })
    }

    /// Lets no further job begin. Those that have begun are finished.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    /// Closes the feed for good, which also tells whoever fills it to stop.
    pub async fn shut(&self) {
        self.close();
        self.jobs.lock().await.close();
    }

    pub fn has_ended(&self) -> bool {
        let is_time_up = self.stream.as_ref().is_some_and(|clock| match (clock.began.get(), clock.duration) {
            (Some(began), Some(duration)) => began.elapsed() >= duration,
            _ => false,
        });
        is_time_up || self.is_closed.load(Ordering::Relaxed) || self.sender.must_stop()
    }

    async fn next_job(&self) -> Option<Job> {
        if self.has_ended() { None } else { self.jobs.lock().await.recv().await }
    }

    fn note_sending(&self, job: &Job) {
        if let Some(clock) = self.stream.as_ref().filter(|clock| job.position >= clock.warmup_jobs) {
            clock.began.get_or_init(Instant::now);
        }
    }

    /// Hands on a request of the job. Returns whether the job has another, after its think time.
    async fn finish_request(&self, job: &mut Job, lane: Option<usize>, exchange: Exchange) -> bool {
        let (mut turn, mut think_time) = (None, None);
        if let JobContent::Conversation(conversation) = &mut job.content {
            turn = Some(conversation.turn);
            think_time = conversation.go_on_after(&exchange.transcript).then_some(conversation.rules.think_time);
        }
        let found_no_server = matches!(exchange.error, Some(RequestError::Connect { .. }));
        // Nobody is left to receive it only after a panic.
        let _ = self.results.send(SentRequest { position: job.position, turn, lane, exchange }).await;
        match think_time {
            Some(pause) if !pause.is_zero() => self.sender.pause(pause).await,
            None if found_no_server && self.stream.is_some() => self.sender.pause(PAUSE_AFTER_NO_CONNECTION).await,
            _ => {}
        }
        think_time.is_some() && !self.sender.must_stop()
    }
}

impl Job {
    fn request(&self, lane: Option<usize>) -> EncodedRequest {
        match &self.content {
            JobContent::Request(request) => request.clone(),
            JobContent::Conversation(conversation) => conversation.request(lane),
        }
    }
}

/// Sends requests that are all there from the start: each at its offset if there are any, and otherwise `concurrency`
/// at a time. Returns them in their order. Some are missing if the client was aborted.
pub async fn send_all(
    sender: &TimedSender,
    requests: Vec<EncodedRequest>,
    offsets: Option<Vec<u64>>,
    concurrency: usize,
) -> Vec<SentRequest> {
    let count = requests.len();
    let (filler, jobs) = mpsc::channel(count.max(1));
    let (results, mut collector) = mpsc::channel(count.max(1));
    for (position, request) in requests.into_iter().enumerate() {
        let offset_ns = offsets.as_ref().map_or(0, |offsets| offsets[position]);
        // The channel has room for all.
        let _ = filler.try_send(Job { position, offset_ns, content: JobContent::Request(request) });
    }
    drop(filler);

    let feed = Feed::new(sender.clone(), jobs, results, None);
    match offsets {
        Some(_) => send_scheduled(&feed, None).await,
        None => send_pooled(&feed, concurrency, count as u64).await,
    }
    let mut sent = Vec::from_iter(std::iter::from_fn(|| collector.try_recv().ok()));
    sent.sort_by_key(|request| request.position);
    sent
}

/// What the lanes of `send_pooled` share. A lane sends one request at a time.
struct LanePool {
    feed: Arc<Feed>,
    jobs_left: AtomicU64,
    all_connected: Barrier,
}

impl LanePool {
    async fn next_job(&self) -> Option<Job> {
        self.jobs_left.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).ok()?;
        self.feed.next_job().await
    }
}

/// Keeps `concurrency` jobs in flight until `count` have been sent, or the feed ends. The first ones leave together.
pub async fn send_pooled(feed: &Arc<Feed>, concurrency: usize, count: u64) {
    let lane_count = count.min(concurrency as u64) as usize;
    let pool =
        Arc::new(LanePool { feed: feed.clone(), jobs_left: count.into(), all_connected: Barrier::new(lane_count) });
    let mut lanes = JoinSet::new();
    for lane in 0..lane_count {
        lanes.spawn_on(run_lane(pool.clone(), lane), &feed.sender.client.loops.choose(lane, lane_count));
    }
    // This passes on a panic in a lane.
    lanes.join_all().await;
}

/// Sends one job after another. A conversation keeps its lane until it is over.
async fn run_lane(pool: Arc<LanePool>, lane: usize) {
    let (feed, sender) = (&pool.feed, &pool.feed.sender);
    let mut pace = LanePace::default();
    let mut spare: Option<Connection> = None;
    let mut expects_to_keep_connection = sender.keeps_connections && sender.client.pool.may_keep();
    while let Some(mut job) = pool.next_job().await {
        loop {
            let request = job.request(Some(lane));
            let connection = match sender.kept_connection().or_else(|| still_open(spare.take())) {
                Some(open) => Ok(open),
                None => pace.time_connecting(sender).await,
            };
            // Before its first request, a lane waits until the others have connected too.
            if pace.request.is_none() {
                // If the patience runs out, the lane simply starts without the others.
                let _ = tokio::time::timeout(CONNECT_PATIENCE, pool.all_connected.wait()).await;
            }
            feed.note_sending(&job);
            let exchange = match pace.delay_of_spare() {
                Some(delay) if sender.may_be_far_away && !expects_to_keep_connection => {
                    let sending = sender.send(connection, &request);
                    Box::pin(send_and_open_spare(&pool, sending, delay, &mut spare)).await
                }
                _ => sender.send(connection, &request).await,
            };
            expects_to_keep_connection = exchange.kept_connection;
            let stated = &exchange.transcript.stated;
            pace.request = Some(Duration::from_nanos(stated.end_ns.saturating_sub(stated.sent_ns)));
            if !feed.finish_request(&mut job, Some(lane), exchange).await {
                break;
            }
        }
    }
    sender.client.pool.make_room();
}

fn still_open(connection: Option<Connection>) -> Option<Connection> {
    let mut connection = connection?;
    (!connection.is_closed()).then_some(connection)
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

/// Waits for an answer. Meanwhile, after `delay`, opens a `spare` connection if any job is still unsent.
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
    if pool.jobs_left.load(Ordering::Relaxed) == 0 {
        return sending.await;
    }
    // If the spare cannot be opened, the lane connects when the request is due, and that failure is recorded.
    let (exchange, connection) = tokio::join!(sending, pool.feed.sender.connect());
    *spare = connection.ok();
    exchange
}

/// Sends each job at its offset until the feed ends. With `most_in_flight`, one that is due waits for a free place.
pub async fn send_scheduled(feed: &Arc<Feed>, most_in_flight: Option<u64>) {
    let sender = &feed.sender;
    let places = most_in_flight.map(|most| Arc::new(Semaphore::new(most as usize)));
    // A job must not hold a place before it is due, so under a cap it connects only then.
    let lead_ns = if places.is_some() { 0 } else { CONNECT_LEAD_NS };
    let start_ns = clock::now_ns() + CONNECT_LEAD_NS;
    let mut in_flight = JoinSet::new();
    while let Some(job) = feed.next_job().await {
        let due_ns = start_ns.saturating_add(job.offset_ns);
        let wait = time_until(due_ns - lead_ns);
        if !wait.is_zero() {
            sender.pause(wait).await;
        }
        let place = match &places {
            Some(places) => places.clone().acquire_owned().await.ok(),
            None => None,
        };
        if feed.has_ended() {
            break;
        }
        let event_loop = sender.client.loops.choose(job.position, in_flight.len() + 1);
        let feed = feed.clone();
        let sending = async move {
            send_when_due(&feed, job, due_ns).await;
            drop(place);
        };
        in_flight.spawn_on(sending, &event_loop);
        // Finished tasks would otherwise pile up in a long stream.
        while let Some(finished) = in_flight.try_join_next() {
            finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        }
    }
    in_flight.join_all().await;
}

/// Sends the job's first request at `due_ns`. Only that request has a time of its own.
async fn send_when_due(feed: &Feed, mut job: Job, due_ns: u64) {
    let mut scheduled_ns = Some(due_ns);
    loop {
        let request = job.request(None);
        let connection = connection_at(&feed.sender, due_ns).await;
        let mut exchange = feed.sender.send(connection, &request).await;
        exchange.transcript.stated.scheduled_ns = scheduled_ns.take();
        if !feed.finish_request(&mut job, None, exchange).await {
            return;
        }
    }
}

/// Finds a connection at once, and returns at `due_ns` with one that is still open.
async fn connection_at(sender: &TimedSender, due_ns: u64) -> Result<Connection, RequestError> {
    let early = match sender.kept_connection() {
        Some(kept) => Ok(kept),
        None => sender.connect().await,
    };
    let wait = time_until(due_ns);
    if wait.is_zero() {
        return early;
    }
    tokio::time::sleep(wait).await;
    match still_open(Some(early?)) {
        Some(open) => Ok(open),
        None => sender.connect().await,
    }
}

fn time_until(time_ns: u64) -> Duration {
    Duration::from_nanos(time_ns.saturating_sub(clock::now_ns()))
}
