//! One timed request, from its first byte to the end of its streamed answer.

use std::sync::Arc;
use std::time::Duration;

use super::allowance::{AnswerShare, MemoryAllowance};
use super::connection::{Connection, Response};
use super::framing::Framer;
use super::refused_fields::RefusalWatch;
use super::socket::Arrival;
use super::transcript::Transcript;
use super::{Client, RequestError};
use crate::engine::{self, Server};
use crate::process::clock;
use crate::util::text;

/// The most bytes that are read of one streamed answer.
const RESPONSE_LIMIT: usize = 256 << 20;

/// Arrivals are recorded in whole microseconds since the sending. That is finer than they are known, and keeps the
/// distinct gaps between chunks few enough to be counted exactly.
const ARRIVAL_STEP_NS: u64 = 1000;

/// The reason why an event cannot be read is cut to this many characters, since a parser may quote a whole field in it.
const LONGEST_REASON_CHARS: usize = 4000;

/// A request that is ready to send.
#[derive(Clone)]
pub struct EncodedRequest {
    pub route: &'static str,
    pub body: Arc<[u8]>,
}

/// What came of a request.
pub struct Exchange {
    /// What the server said, and when. It also has the text of any error.
    pub transcript: Transcript,
    pub error: Option<RequestError>,
    /// Whether its connection is there for another request.
    pub kept_connection: bool,
}

/// Sends requests to one server and times their answers.
#[derive(Clone)]
pub struct TimedSender {
    pub client: Client,
    /// The adapter that knows how this kind of server writes its stream.
    pub server: &'static dyn Server,
    /// The limit for connecting, and again for the request itself.
    pub timeout: Duration,
    /// Whether the server was already running. One that we started is on loopback, where connecting takes no time.
    pub may_be_far_away: bool,
    /// Whether a connection carries further requests after its first.
    pub keeps_connections: bool,
    pub allowance: MemoryAllowance,
    pub refusals: RefusalWatch,
    /// The time on the run's clock by which every request must have ended, if there is one.
    pub deadline_ns: Option<u64>,
}

impl TimedSender {
    /// Whether no further request should be sent, because the client was aborted, the requests need a change, or the
    /// deadline has passed.
    pub fn must_stop(&self) -> bool {
        self.client.abort.is_raised() || self.refusals.needs_change() || self.until_deadline().is_zero()
    }

    fn until_deadline(&self) -> Duration {
        let left_ns = self.deadline_ns.map(|deadline_ns| deadline_ns.saturating_sub(clock::now_ns()));
        left_ns.map_or(Duration::MAX, Duration::from_nanos)
    }

    fn time_limit(&self) -> Duration {
        self.timeout.min(self.until_deadline())
    }

    /// Sleeps, but wakes early if the client is aborted or the deadline passes.
    pub async fn pause(&self, length: Duration) {
        // The wait can only end by an abort or by its limit, both of which count as errors.
        let never_ready = std::future::pending::<Result<(), RequestError>>();
        let _ = self.client.abort.run_within(length.min(self.until_deadline()), never_ready).await;
    }

    /// Takes a connection that is open, if connections are kept and one is idle.
    pub fn kept_connection(&self) -> Option<Connection> {
        if self.keeps_connections { self.client.pool.take() } else { None }
    }

    /// Opens a new connection. This is a step of its own, so that it is no part of a request's time.
    pub async fn connect(&self) -> Result<Connection, RequestError> {
        self.client.abort.run_within(self.time_limit(), Box::pin(self.client.connect())).await
    }

    /// Sends the request and reads its answer. A failure, even one to connect, is part of the result.
    ///
    /// A server may close a kept connection just as a request is on its way. Only such a request, which the server
    /// never read, is sent again, and its sample says so.
    pub async fn send(&self, mut connection: Result<Connection, RequestError>, request: &EncodedRequest) -> Exchange {
        let mut was_resent = false;
        loop {
            let mut exchange = self.send_once(connection, request).await;
            if let Some(RequestError::Unanswered { was_unread: true }) = exchange.error {
                (connection, was_resent) = (self.connect().await, true);
                continue;
            }
            exchange.transcript.stated.was_resent = was_resent;
            self.refusals.note(exchange.error.as_ref());
            return exchange;
        }
    }

    async fn send_once(&self, connection: Result<Connection, RequestError>, request: &EncodedRequest) -> Exchange {
        let mut answer = ArrivingAnswer::new(self);
        let mut connection = match connection {
            Ok(connection) => connection,
            Err(error) => return answer.fail(error),
        };
        answer.transcript.stated.reused_connection = connection.is_used();
        let streaming = self.stream_answer(&mut connection, request, &mut answer);
        let mut response = match self.client.abort.run_within(self.time_limit(), streaming).await {
            Ok(response) => response,
            Err(error) => {
                let stated = &mut answer.transcript.stated;
                stated.sent_ns = connection.sent_ns().unwrap_or(stated.sent_ns);
                return answer.fail(error);
            }
        };
        let mut exchange = answer.finish(response.latest_arrival());
        let pool = &self.client.pool;
        exchange.kept_connection = self.keeps_connections
            && pool.may_keep()
            && response.leaves_connection_open().await
            && pool.keep(connection, exchange.transcript.stated.sent_ns).await;
        exchange
    }

    /// Writes the request, and reads the response up to the end of its answer.
    async fn stream_answer<'c>(
        &self,
        connection: &'c mut Connection,
        request: &EncodedRequest,
        answer: &mut ArrivingAnswer<'_>,
    ) -> Result<Response<'c>, RequestError> {
        let stated = &mut answer.transcript.stated;
        let may_be_left_waiting = self.keeps_connections && !connection.is_used();
        let waiting = may_be_left_waiting.then(|| self.client.pool.note_waiting(stated.sent_ns));
        // Boxing keeps the state of sending out of the task while it reads, which is nearly all of its life.
        let sending = Box::pin(connection.send(self.client.build_request(request.route, Some(&request.body))?));
        let mut response = sending.await?;
        drop(waiting);
        stated.sent_ns = response.sent_ns().unwrap_or(stated.sent_ns);

        while !answer.transcript.complete && !response.has_ended() {
            let outcome = response.read(|piece, arrival| answer.add_piece(piece, arrival)).await;
            // Whatever is wrong with the bytes after the end of the answer does not count against it.
            if !answer.transcript.complete {
                outcome?;
            }
            answer.share.grow_to(answer.transcript.held_bytes(), answer.framer.unfinished_bytes())?;
        }
        answer.end_stream(response.latest_arrival())?;
        Ok(response)
    }
}

/// An answer that is being read.
struct ArrivingAnswer<'s> {
    server: &'static dyn Server,
    /// This cuts the response's bytes into events.
    framer: Framer,
    transcript: Transcript,
    share: AnswerShare<'s>,
    received_bytes: usize,
}

impl<'s> ArrivingAnswer<'s> {
    fn new(sender: &'s TimedSender) -> Self {
        let mut transcript = Transcript::default();
        // This stands until the request's first byte has been written.
        transcript.stated.sent_ns = clock::now_ns();
        let (server, share) = (sender.server, sender.allowance.new_share());
        Self { server, framer: Framer::new(server.framing()), transcript, share, received_bytes: 0 }
    }

    fn add_piece(&mut self, piece: &[u8], arrival: Arrival) -> Result<(), RequestError> {
        self.received_bytes += piece.len();
        if self.received_bytes > RESPONSE_LIMIT {
            return Err("the response is larger than 256 MiB".to_owned().into());
        }
        let time_ns = self.recorded_time_ns(arrival);
        let Self { server, framer, transcript, .. } = self;
        transcript.stated.client_lag_ns = transcript.stated.client_lag_ns.max(arrival.lag_ns);
        Ok(framer.feed(piece, &mut |data| add_event(*server, data, time_ns, transcript))?)
    }

    /// Takes in a last event that lacks its ending, and fails unless the answer is whole.
    fn end_stream(&mut self, arrival: Arrival) -> Result<(), String> {
        let time_ns = self.recorded_time_ns(arrival);
        let Self { server, framer, transcript, .. } = self;
        if !transcript.complete {
            framer.finish(&mut |data| add_event(*server, data, time_ns, transcript))?;
        }
        check_answer_ended(transcript, &framer.stray)
    }

    fn recorded_time_ns(&self, arrival: Arrival) -> u64 {
        let sent_ns = self.transcript.stated.sent_ns;
        sent_ns + arrival.time_ns.saturating_sub(sent_ns) / ARRIVAL_STEP_NS * ARRIVAL_STEP_NS
    }

    fn finish(self, last_arrival: Arrival) -> Exchange {
        let end_ns = self.recorded_time_ns(last_arrival);
        self.close(end_ns, None)
    }

    fn fail(self, error: RequestError) -> Exchange {
        self.close(clock::now_ns(), Some(error))
    }

    fn close(mut self, end_ns: u64, error: Option<RequestError>) -> Exchange {
        self.transcript.close(end_ns, error.as_ref().map(ToString::to_string));
        self.share.set_held_bytes(self.transcript.held_bytes(), 0);
        Exchange { transcript: self.transcript, error, kept_connection: false }
    }
}

/// Parses one event and adds it to the transcript, unless an earlier event has closed the stream.
fn add_event(server: &dyn Server, data: &str, time_ns: u64, transcript: &mut Transcript) -> Result<(), String> {
    if !transcript.complete {
        match server.parse_event(data) {
            Ok(event) => transcript.add(event, time_ns),
            Err(reason) => return Err(text::shorten(&reason, LONGEST_REASON_CHARS).into_owned()),
        }
    }
    Ok(())
}

/// Fails unless the answer is whole: it has a finish reason, or has text and a closing event. `stray_text` is whatever
/// in the response was not an event.
fn check_answer_ended(transcript: &Transcript, stray_text: &str) -> Result<(), String> {
    let has_text = !transcript.answer.is_empty() || !transcript.reasoning.is_empty();
    if transcript.stated.finish_reason.is_some() || (has_text && transcript.complete) {
        Ok(())
    } else if stray_text.is_empty() {
        Err("the stream ended before the answer did".to_owned())
    } else {
        Err(format!("the response is not an event stream: {}", engine::error_message(stray_text)))
    }
}
