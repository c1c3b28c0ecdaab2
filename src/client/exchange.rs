//! One timed request, from its first byte to the end of its streamed answer.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::Bytes;

use super::allowance::{AnswerShare, MemoryAllowance};
use super::connection::{Connection, RESPONSE_LIMIT};
use super::framing::Framer;
use super::refused_fields::RefusalWatch;
use super::transcript::Transcript;
use super::{Client, RequestError};
use crate::engine::{self, Server};
use crate::process::clock;
use crate::util::{http, text};

/// The reason why an event cannot be read is cut to this many characters, since a parser may quote a whole field in it.
const LONGEST_REASON_CHARS: usize = 4000;

/// A request that is ready to send.
#[derive(Clone)]
pub struct EncodedRequest {
    pub route: &'static str,
    pub body: Bytes,
}

/// What came of a request.
pub struct Exchange {
    /// What the server said, and when. It also has the text of any error.
    pub transcript: Transcript,
    pub error: Option<RequestError>,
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

    /// Opens a connection for one request. This is a step of its own, so that it is no part of the request's time.
    pub async fn connect(&self) -> Result<Connection, RequestError> {
        self.client.abort.run_within(self.time_limit(), self.client.connect()).await
    }

    /// Sends the request and reads its answer. A failure, even one to connect, is part of the result.
    pub async fn send(&self, connection: Result<Connection, RequestError>, request: &EncodedRequest) -> Exchange {
        let mut transcript = Transcript::default();
        transcript.stated.sent_ns = clock::now_ns();
        let mut share = self.allowance.new_share();
        let error = match connection {
            Err(error) => Some(error),
            Ok(connection) => {
                let stamps = connection.stamps.clone();
                let streaming = self.stream_answer(connection, request, &mut transcript, &mut share);
                let result = self.client.abort.run_within(self.time_limit(), streaming).await;
                // The moment at which the first byte was written to the socket is the more exact time of sending.
                if let Some(written_ns) = stamps.first_write_ns() {
                    transcript.stated.sent_ns = written_ns;
                }
                result.err()
            }
        };
        transcript.close(clock::now_ns(), error.as_ref().map(ToString::to_string));
        share.set_held_bytes(transcript.held_bytes(), 0);
        self.refusals.note(error.as_ref());
        Exchange { transcript, error }
    }

    /// Writes the request, and adds each event of the response to the transcript with the time at which it was read.
    async fn stream_answer(
        &self,
        mut connection: Connection,
        request: &EncodedRequest,
        transcript: &mut Transcript,
        share: &mut AnswerShare<'_>,
    ) -> Result<(), RequestError> {
        let http_request = self.client.build_request(request.route, Some(request.body.clone()))?;
        let mut body = connection.send(http_request).await?.into_body();
        // The framer cuts the response's bytes into events.
        let mut framer = Framer::new(self.server.framing());
        let mut received_bytes = 0;
        while !transcript.complete {
            let frame = body.frame().await;
            let read_ns = connection.stamps.last_read_ns();
            let mut on_event = |data: &str| self.add_event(data, read_ns, transcript);
            match frame {
                None => {
                    framer.finish(&mut on_event)?;
                    break;
                }
                Some(Err(cause)) => return Err(format!("the stream was cut: {}", http::describe(&cause)).into()),
                Some(Ok(frame)) => {
                    // A frame without data holds HTTP trailers, which are ignored.
                    let bytes = frame.into_data().unwrap_or_default();
                    framer.feed(&bytes, &mut on_event)?;
                    received_bytes += bytes.len();
                }
            }
            share.grow_to(transcript.held_bytes(), framer.unfinished_bytes())?;
            if received_bytes > RESPONSE_LIMIT {
                return Err("the response is larger than 256 MiB".to_owned().into());
            }
        }
        Ok(check_answer_ended(transcript, &framer.stray)?)
    }

    /// Parses one event and adds it to the transcript, unless an earlier event has closed the stream.
    fn add_event(&self, data: &str, read_ns: u64, transcript: &mut Transcript) -> Result<(), String> {
        if !transcript.complete {
            match self.server.parse_event(data) {
                Ok(event) => transcript.add(event, read_ns),
                Err(reason) => return Err(text::shorten(&reason, LONGEST_REASON_CHARS).into_owned()),
            }
        }
        Ok(())
    }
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
