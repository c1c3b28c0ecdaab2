//! One timed request, from its first byte to the end of its streamed answer.

use std::sync::Arc;
use std::time::Duration;

use super::allowance::MemoryAllowance;
use super::arriving_answer::ArrivingAnswer;
use super::connection::{Connection, Response};
use super::refused_fields::RefusalWatch;
use super::transcript::Transcript;
use super::{Client, RequestError};
use crate::engine::Server;
use crate::process::clock;

/// A request that is ready to send.
#[derive(Clone)]
pub struct EncodedRequest {
    pub route: &'static str,
    pub body: Arc<[u8]>,
}

/// What came of a request.
pub struct Exchange {
    /// What the server said, and when. It also has the text of any error.
    pub transcript: Box<Transcript>,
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
        let mut answer = ArrivingAnswer::new(self.server, self.allowance.new_share());
        let mut connection = match connection {
            Ok(connection) => connection,
            Err(error) => return Exchange::failed(answer, error),
        };
        let streaming = self.stream_answer(&mut connection, request, &mut answer);
        let mut response = match self.client.abort.run_within(self.time_limit(), streaming).await {
            Ok(response) => response,
            Err(error) => {
                answer.note_departure(connection.departure());
                return Exchange::failed(answer, error);
            }
        };
        let last_arrival = response.latest_arrival();
        let pool = &self.client.pool;
        let kept_connection = self.keeps_connections
            && pool.may_keep()
            && Box::pin(response.leaves_connection_open()).await
            && Box::pin(pool.keep(connection, answer.sent_ns())).await;
        Exchange { transcript: answer.finish(last_arrival), error: None, kept_connection }
    }

    /// Writes the request, and reads the response up to the end of its answer.
    async fn stream_answer<'c>(
        &self,
        connection: &'c mut Connection,
        request: &EncodedRequest,
        answer: &mut ArrivingAnswer<'_>,
    ) -> Result<Box<Response<'c>>, RequestError> {
        answer.note_reuse(connection.is_used());
        let may_be_left_waiting = self.keeps_connections && !connection.is_used();
        let waiting = may_be_left_waiting.then(|| self.client.pool.note_waiting(answer.sent_ns()));
        // Thousands of tasks may be reading, so each keeps in itself only what that takes.
        let sending = Box::pin(connection.send(self.client.build_request(request.route, Some(&request.body))?));
        let mut response = Box::new(sending.await?);
        drop(waiting);
        answer.note_departure(response.departure());

        while !answer.is_complete() && !response.has_ended() {
            let outcome = response.read(|piece, arrival| answer.add_piece(piece, arrival)).await;
            // Whatever is wrong with the bytes after the end of the answer does not count against it.
            if !answer.is_complete() {
                outcome?;
            }
            answer.check_memory()?;
        }
        answer.end_stream(response.latest_arrival())?;
        Ok(response)
    }
}

impl Exchange {
    fn failed(answer: ArrivingAnswer<'_>, error: RequestError) -> Self {
        Self { transcript: answer.fail(error.to_string()), error: Some(error), kept_connection: false }
    }
}
