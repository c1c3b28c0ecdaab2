//! Turning the pieces of a response into a transcript as they arrive, and noting how exact their times are.

use std::sync::Arc;

use super::RequestError;
use super::allowance::AnswerShare;
use super::framing::Framer;
use super::pulse::Pulse;
use super::socket::{Arrival, Departure};
use super::transcript::Transcript;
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

pub struct ArrivingAnswer<'s> {
    /// This cuts the response's bytes into events.
    framer: Framer,
    events: EventTaker,
    share: AnswerShare<'s>,
    received_bytes: usize,
}

/// Parses events and adds them to a transcript.
struct EventTaker {
    server: &'static dyn Server,
    transcript: Box<Transcript>,
    writing_ns: u64,
    /// This is held until the event after the first chunk.
    pulse: Option<Arc<Pulse>>,
}

impl<'s> ArrivingAnswer<'s> {
    pub fn new(server: &'static dyn Server, share: AnswerShare<'s>) -> Self {
        let mut transcript = Box::<Transcript>::default();
        // This stands until the request's first byte has been written.
        transcript.stated.sent_ns = clock::now_ns();
        let events = EventTaker { server, transcript, writing_ns: 0, pulse: Some(Pulse::of_this_loop()) };
        Self { framer: Framer::new(server.framing()), events, share, received_bytes: 0 }
    }

    pub fn sent_ns(&self) -> u64 {
        self.events.transcript.stated.sent_ns
    }

    /// Whether the stream has said that nothing follows.
    pub fn is_complete(&self) -> bool {
        self.events.transcript.complete
    }

    pub fn note_reuse(&mut self, reused_connection: bool) {
        self.events.transcript.stated.reused_connection = reused_connection;
    }

    pub fn note_departure(&mut self, departure: Option<Departure>) {
        if let Some(Departure { time_ns, writing_ns }) = departure {
            self.events.transcript.stated.sent_ns = time_ns;
            self.events.writing_ns = writing_ns;
        }
    }

    pub fn add_piece(&mut self, piece: &[u8], arrival: Arrival) -> Result<(), RequestError> {
        self.received_bytes += piece.len();
        if self.received_bytes > RESPONSE_LIMIT {
            return Err("the response is larger than 256 MiB".to_owned().into());
        }
        Ok(self.framer.feed(piece, &mut |data| self.events.take(data, arrival))?)
    }

    /// Fails if the answer so far takes more memory than it may.
    pub fn check_memory(&mut self) -> Result<(), String> {
        self.share.grow_to(self.events.transcript.held_bytes(), self.framer.unfinished_bytes())
    }

    /// Takes in a last event that lacks its ending. Fails unless the answer is whole: it has a finish reason, or has
    /// text and a closing event.
    pub fn end_stream(&mut self, arrival: Arrival) -> Result<(), String> {
        if !self.is_complete() {
            self.framer.finish(&mut |data| self.events.take(data, arrival))?;
        }
        let transcript = &self.events.transcript;
        let has_text = !transcript.answer.is_empty() || !transcript.reasoning.is_empty();
        if transcript.stated.finish_reason.is_some() || (has_text && transcript.complete) {
            Ok(())
        } else if self.framer.stray.is_empty() {
            Err("the stream ended before the answer did".to_owned())
        } else {
            Err(format!("the response is not an event stream: {}", engine::error_message(&self.framer.stray)))
        }
    }

    pub fn finish(self, last_arrival: Arrival) -> Box<Transcript> {
        let end_ns = self.events.recorded_time_ns(last_arrival);
        self.close(end_ns, None)
    }

    pub fn fail(self, reason: String) -> Box<Transcript> {
        self.close(clock::now_ns(), Some(reason))
    }

    fn close(mut self, end_ns: u64, error: Option<String>) -> Box<Transcript> {
        let mut transcript = self.events.transcript;
        transcript.close(end_ns, error);
        self.share.set_held_bytes(transcript.held_bytes(), 0);
        transcript
    }
}

impl EventTaker {
    /// Parses one event and adds it to the transcript, unless an earlier event has closed the stream.
    fn take(&mut self, data: &str, arrival: Arrival) -> Result<(), String> {
        if self.transcript.complete {
            return Ok(());
        }
        let parsed = self.server.parse_event(data);
        let event = parsed.map_err(|reason| text::shorten(&reason, LONGEST_REASON_CHARS).into_owned())?;
        let time_ns = self.recorded_time_ns(arrival);
        let follows_first_chunk = !self.transcript.chunks.is_empty();
        self.transcript.add(event, time_ns);
        self.transcript.stated.client_lag_ns = self.transcript.stated.client_lag_ns.max(arrival.lag_ns);
        self.note_ttft_error(time_ns, arrival.lag_ns, follows_first_chunk);
        Ok(())
    }

    /// Works out the most that the client can have added to the time to the first token: its writing of the request,
    /// and its lag if a later event came before it had read the first chunk, which then has that one's stamp.
    fn note_ttft_error(&mut self, time_ns: u64, lag_ns: Option<u64>, follows_first_chunk: bool) {
        let (Some(first_chunk), Some(pulse)) = (self.transcript.chunks.first(), &self.pulse) else { return };
        let ttft_ns = first_chunk.time_ns - self.transcript.stated.sent_ns;
        let error_ns = if !follows_first_chunk {
            lag_ns.map(|_| self.writing_ns)
        } else if time_ns == first_chunk.time_ns {
            lag_ns.map(|lag_ns| self.writing_ns + lag_ns.max(pulse.hold_up_ns()))
        } else {
            self.transcript.stated.ttft_error_ns
        };
        self.transcript.stated.ttft_error_ns = error_ns.map(|error_ns| error_ns.min(ttft_ns));
        if follows_first_chunk {
            self.pulse = None;
        }
    }

    fn recorded_time_ns(&self, arrival: Arrival) -> u64 {
        let sent_ns = self.transcript.stated.sent_ns;
        sent_ns + arrival.time_ns.saturating_sub(sent_ns) / ARRIVAL_STEP_NS * ARRIVAL_STEP_NS
    }
}
