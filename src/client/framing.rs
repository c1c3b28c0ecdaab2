//! Cuts the bytes of a streamed response into events. The events are the same wherever the network splits the bytes.
//!
//! A stream is framed in one of two ways. With JSON lines, each line is an event. With server-sent events, an event is
//! a run of `FIELD: VALUE` lines that ends with a blank line.
//!
//! An error is a sentence that becomes the reason why the request failed.

use crate::engine::{self, Framing};
use crate::util::json_size;

/// The most bytes that one event may have, so that a server cannot fill the client's memory.
const MAX_EVENT_BYTES: usize = 16 << 20;

/// The most memory that one event may take once it is parsed.
const MAX_PARSED_EVENT_BYTES: usize = 64 << 20;

/// The room of an event is used again for the next, up to this many bytes.
const KEPT_EVENT_ROOM: usize = 1024;

/// Once this much stray text has been kept, further stray lines are dropped. It is enough for an error message.
const ENOUGH_STRAY_BYTES: usize = 2000;

/// This much of a stray line is kept. It is enough for an error whose JSON is all on one line.
const STRAY_LINE_BYTES: usize = 16 << 10;

/// Holds the unfinished line and the unfinished event from one read to the next.
pub struct Framer {
    framing: Framing,
    /// The line that is being read. It is kept as bytes, because a read can end inside a character.
    line: Vec<u8>,
    /// Whether the last byte was a carriage return. A line feed right after it belongs to the same line ending.
    after_carriage_return: bool,
    /// The data lines of the server-sent event that is being read, each with a line feed after it.
    event_data: String,
    /// Whether the server-sent event that is being read reports an error.
    event_is_error: bool,
    /// The first lines that were not part of any event. If the response is not a stream at all, they explain why.
    pub stray: String,
}

impl Framer {
    pub fn new(framing: Framing) -> Self {
        Self {
            framing,
            line: Vec::new(),
            after_carriage_return: false,
            event_data: String::new(),
            event_is_error: false,
            stray: String::new(),
        }
    }

    /// Reads the next bytes of the stream, and calls `on_event` with the data of each event that they complete.
    /// Stops at the first error, whether it comes from the stream or from `on_event`.
    pub fn feed(&mut self, bytes: &[u8], on_event: &mut impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
        let mut rest = bytes;
        while let Some(&first) = rest.first() {
            let is_second_half_of_crlf = std::mem::take(&mut self.after_carriage_return) && first == b'\n';
            if is_second_half_of_crlf {
                rest = &rest[1..];
            } else if let Some(end) = memchr::memchr2(b'\n', b'\r', rest) {
                self.after_carriage_return = rest[end] == b'\r';
                self.end_line(&rest[..end], on_event)?;
                rest = &rest[end + 1..];
            } else {
                self.line.extend_from_slice(std::mem::take(&mut rest));
            }
            if self.unfinished_bytes() > MAX_EVENT_BYTES {
                return Err("an event is larger than 16 MiB".to_owned());
            }
        }
        Ok(())
    }

    /// Completes the last event when the response has ended cleanly, since some servers send no final blank line.
    pub fn finish(&mut self, on_event: &mut impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
        // The first call ends an unfinished line. The second stands for the blank line that ends the event.
        self.end_line(&[], on_event)?;
        self.end_line(&[], on_event)
    }

    pub fn unfinished_bytes(&self) -> usize {
        self.line.len() + self.event_data.len()
    }

    /// Handles the line that has been read so far, with `ending` added, as a whole line, and starts a new one.
    fn end_line(&mut self, ending: &[u8], on_event: &mut impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
        let mut joined = std::mem::take(&mut self.line);
        let mut bytes = ending;
        if !joined.is_empty() {
            joined.extend_from_slice(ending);
            bytes = &joined;
        }
        let (text, _had_errors) = encoding_rs::UTF_8.decode_with_bom_removal(bytes);
        let line = text.as_ref();
        match self.framing {
            Framing::JsonLines if line.trim().is_empty() => Ok(()),
            Framing::JsonLines => {
                check_parsed_size(line)?;
                on_event(line)
            }
            Framing::ServerSentEvents if line.is_empty() => self.end_event(on_event),
            Framing::ServerSentEvents => {
                self.read_field(line);
                Ok(())
            }
        }
    }

    /// Adds one `FIELD: VALUE` line to the server-sent event that is being read.
    fn read_field(&mut self, line: &str) {
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => self.append_data(value),
            // Older versions of llama-server send errors in a field of their own.
            "error" => {
                self.event_is_error = true;
                self.append_data(value);
            }
            "event" => self.event_is_error |= value == "error",
            // A line without a field name is a comment. `id` and `retry` serve reconnecting, which never happens here.
            "" | "id" | "retry" => {}
            _ => self.keep_stray(line),
        }
    }

    /// Adds a data line to the event that is being read. Several are joined with line feeds.
    fn append_data(&mut self, value: &str) {
        self.event_data.reserve(value.len() + 1);
        self.event_data.push_str(value);
        self.event_data.push('\n');
    }

    fn keep_stray(&mut self, line: &str) {
        if self.stray.len() < ENOUGH_STRAY_BYTES {
            self.stray.push_str(&line[..line.floor_char_boundary(STRAY_LINE_BYTES)]);
        }
    }

    /// Hands the finished server-sent event to `on_event`, unless it is empty or reports an error.
    fn end_event(&mut self, on_event: &mut impl FnMut(&str) -> Result<(), String>) -> Result<(), String> {
        let data = self.event_data.strip_suffix('\n').unwrap_or_default();
        check_parsed_size(data)?;
        if std::mem::take(&mut self.event_is_error) {
            return Err(format!("the stream carried an error: {}", engine::error_message(data)));
        }
        if !data.trim().is_empty() {
            on_event(data)?;
        }
        self.event_data.clear();
        self.event_data.shrink_to(KEPT_EVENT_ROOM);
        Ok(())
    }
}

fn check_parsed_size(event: &str) -> Result<(), String> {
    if json_size::parses_within(event.as_bytes(), MAX_PARSED_EVENT_BYTES) {
        return Ok(());
    }
    Err("an event would take more than 64 MiB of memory once it is parsed".to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::{collection, sample};

    use super::*;

    /// The events of a whole stream, and the error that ended it, if any.
    #[derive(Debug, PartialEq)]
    struct FramedStream {
        events: Vec<String>,
        error: Option<String>,
    }

    fn frame(framing: Framing, reads: &[&[u8]]) -> FramedStream {
        let mut events = Vec::new();
        let error = feed_all(Framer::new(framing), reads, &mut events).err();
        FramedStream { events, error }
    }

    fn feed_all(mut framer: Framer, reads: &[&[u8]], events: &mut Vec<String>) -> Result<(), String> {
        let on_event = &mut |data: &str| keep_event(events, data);
        for read in reads {
            framer.feed(read, on_event)?;
        }
        framer.finish(on_event)
    }

    fn keep_event(events: &mut Vec<String>, data: &str) -> Result<(), String> {
        events.push(data.to_owned());
        Ok(())
    }

    #[test]
    fn every_pair_of_split_points_gives_the_same_events() {
        let stream =
            "\u{feff}: ping\n\ndata: é🙂 \r\n\r\ndata:a\rdata:  b\r\revent: x\nid: 1\ndata: c\n\ndata:\n\ndata: [DONE]"
                .as_bytes();
        for first in 0..=stream.len() {
            for second in first..=stream.len() {
                let reads = [&stream[..first], &stream[first..second], &stream[second..]];
                let framed = frame(Framing::ServerSentEvents, &reads);
                assert_eq!(framed.events, ["é🙂 ", "a\n b", "c", "[DONE]"], "{first} {second}");
                assert_eq!(framed.error, None, "{first} {second}");
            }
        }
    }

    #[test]
    fn errors_come_as_a_field_or_as_an_event_type() {
        for stream in ["data: a\n\nerror: {\"message\":\"boom\"}\n\n", "data: a\n\nevent: error\ndata: boom\n\n"] {
            let framed = frame(Framing::ServerSentEvents, &[stream.as_bytes()]);
            assert_eq!(framed.events, ["a"]);
            assert_eq!(framed.error.as_deref(), Some("the stream carried an error: boom"));
        }
    }

    /// The pieces of which random streams are made. `\xc3` and `\xa9` are the two halves of "é".
    const PIECES: &[&[u8]] = &[b"data:", b"\n", b"\r", b" ", b":", b"error", b"\xc3", b"\xa9", b"x"];

    proptest! {
        #![proptest_config(crate::seeded_cases(500))]

        #[test]
        fn any_bytes_read_the_same_whole_or_one_at_a_time(
            pieces in collection::vec(sample::select(PIECES), 0..40),
            framing in sample::select(&[Framing::ServerSentEvents, Framing::JsonLines][..]),
        ) {
            let stream = pieces.concat();
            let single_bytes: Vec<&[u8]> = stream.chunks(1).collect();
            prop_assert_eq!(frame(framing, &[&stream]), frame(framing, &single_bytes));
        }
    }
}
