//! Reading a stream's responses as they end, handing them over every few seconds, and stopping a stream that is in vain.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::load::{Feed, SentRequest};
use super::observations::ClientObservations;
use super::session::{CaseSession, MeasuredRounds};
use super::stream_order::StreamOrder;
use super::tool_use::ToolUse;
use super::{RequestError, reading};
use crate::workload::LoadShape;

/// Responses are handed over this often, and sooner if there are this many.
const INSTALLMENT_INTERVAL: Duration = Duration::from_secs(4);
const INSTALLMENT_REQUESTS: usize = 8192;

/// The reader sleeps between looks, so that the timing thread never has to wake it.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

/// A server that has taken no connection for this long is gone.
const GONE_AFTER_NS: u64 = 5_000_000_000;

pub struct StreamReader<'s, 'a> {
    session: &'s CaseSession<'a>,
    order: &'s StreamOrder<'s>,
    feed: &'s Feed,
    /// What has not been handed over yet.
    pub pending: MeasuredRounds,
    pub observations: ClientObservations,
    pub tool_use: ToolUse<'a>,
    /// A refusal of the key, the model's name or the certificate, as long as no request has worked.
    pub mistake_in_access: Option<RequestError>,
    has_worked: bool,
    misses: u64,
    unreachable_since_ns: Option<u64>,
    latest_round: u64,
}

impl<'s, 'a> StreamReader<'s, 'a> {
    pub fn new(
        session: &'s CaseSession<'a>,
        order: &'s StreamOrder<'s>,
        feed: &'s Feed,
        pending: MeasuredRounds,
    ) -> Self {
        Self {
            session,
            order,
            feed,
            pending,
            observations: ClientObservations::new(&session.encoder.endpoint.model),
            tool_use: session.tool_use,
            mistake_in_access: None,
            has_worked: false,
            misses: 0,
            unreachable_since_ns: None,
            latest_round: 0,
        }
    }

    /// Reads until the sending `is_over` and every response has been read.
    pub fn run(mut self, mut results: mpsc::Receiver<SentRequest>, is_over: &AtomicBool) -> Self {
        let mut last_handed_over = Instant::now();
        loop {
            let was_over = is_over.load(Ordering::Acquire);
            match results.try_recv() {
                Ok(sent) => self.read(&sent),
                Err(_) if was_over => return self,
                Err(_) => std::thread::sleep(LOOK_INTERVAL),
            }
            let waiting = self.pending.requests.len();
            if waiting >= INSTALLMENT_REQUESTS || (waiting > 0 && last_handed_over.elapsed() >= INSTALLMENT_INTERVAL) {
                self.hand_over();
                last_handed_over = Instant::now();
            }
        }
    }

    fn read(&mut self, sent: &SentRequest) {
        let session = self.session;
        let (served, transcript) = (&session.served, &sent.exchange.transcript);
        let place = match (sent.position as u64).checked_sub(served.warmup_requests()) {
            Some(number) => served.place_of(false, number),
            None => served.place_of(true, sent.position as u64),
        };
        let is_in_waves = served.load == LoadShape::Waves;
        let position = if is_in_waves { place.index as usize } else { sent.position };
        let recount =
            reading::needs_recount(transcript).then(|| session.counter.count_locally(&transcript.whole_text()));
        let request = session.read_request(sent, place, position, recount.flatten());

        if !place.warmup {
            if is_in_waves && std::mem::replace(&mut self.latest_round, place.round) != place.round {
                self.observations.add_pause();
            }
            self.observations.add_request(sent, served.stream.as_ref());
            if let Some(limits) = &self.order.visit {
                self.misses += u64::from((limits.is_miss)(&request.sample));
                if self.misses >= limits.most_misses {
                    self.feed.close();
                }
            }
        }
        if !request.sample.found_client_exhausted() {
            self.watch_access(sent.exchange.error.as_ref(), request.sample.end_ns);
        }
        self.tool_use.note(&request, session.task_sent_at(place));
        self.pending.requests.push(request);
    }

    /// Stops a stream of which every further request would fail.
    fn watch_access(&mut self, error: Option<&RequestError>, end_ns: u64) {
        self.has_worked |= error.is_none();
        match error {
            Some(error @ RequestError::Connect { .. }) => {
                if end_ns.saturating_sub(*self.unreachable_since_ns.get_or_insert(end_ns)) > GONE_AFTER_NS {
                    self.session.sender.client.abort.raise(&error.to_string());
                }
                return;
            }
            Some(error) if !self.has_worked && error.is_mistake_in_access() => {
                self.mistake_in_access.get_or_insert_with(|| error.clone());
                self.feed.close();
            }
            _ => {}
        }
        self.unreachable_since_ns = None;
    }

    fn hand_over(&mut self) {
        let refusals = &self.session.sender.refusals;
        // Requests that are to be sent again in another form must not count, and no change is made once any does.
        let Some(recipient) = self.order.hand_over.filter(|_| refusals.settle()) else { return };
        self.add_findings();
        recipient(std::mem::replace(&mut self.pending, MeasuredRounds::new(self.session.encoder.case)));
    }

    /// Adds the mismatches and warnings of the pending requests to their outcome.
    pub fn add_findings(&mut self) {
        self.session.check_against_plan(&mut self.pending);
        self.pending.outcome.warnings.extend(self.observations.warnings(&self.session.encoder.endpoint));
    }
}
