//! The bytes of an HTTP/1.1 request, and making sense of those of its response. Nothing here touches a socket.

use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Await100Result, Call, RecvBodyResult, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{Request, StatusCode};

use super::RequestError;

/// The most bytes that the head of a response may have, or a line that frames its body.
const HEAD_LIMIT: usize = 64 << 10;

/// A body is handed on in pieces of at most this size, which nearly every event fits in.
const PIECE_BYTES: usize = 1024;

/// Returns the bytes of a request, whose head must state the length of any body, and the decoder for its response.
pub fn encode(head: Request<()>, body: &[u8]) -> Result<(Vec<u8>, ResponseDecoder), RequestError> {
    const ROOM_FOR_FIXED_TEXT: usize = 64;
    let header_bytes: usize = head.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
    let target_bytes = head.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let head_room = ROOM_FOR_FIXED_TEXT + target_bytes + header_bytes;
    let mut bytes = Vec::with_capacity(head_room + body.len());
    bytes.resize(head_room, 0);

    let mut call = Call::new(head)?.proceed();
    let head_bytes = call.write(&mut bytes)?;
    bytes.truncate(head_bytes);
    bytes.extend_from_slice(body);

    let mut sending_body = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => return Ok((bytes, ResponseDecoder::new(call))),
        Some(SendRequestResult::SendBody(call)) => call,
        // The body is sent without waiting for leave, even if a header of the plan asks for that.
        Some(SendRequestResult::Await100(call)) => match call.proceed()? {
            Await100Result::SendBody(call) => call,
            Await100Result::RecvResponse(call) => return Ok((bytes, ResponseDecoder::new(call))),
        },
        None => return Err(ureq_proto::Error::OutputOverflow.into()),
    };
    sending_body.consume_direct_write(body.len())?;
    let call = sending_body.proceed().ok_or("the request is shorter than its head says".to_owned())?;
    Ok((bytes, ResponseDecoder::new(call)))
}

/// Takes the bytes of one response as they come.
pub struct ResponseDecoder {
    stage: ResponseStage,
    /// This is `None` until the head has been read.
    pub status: Option<StatusCode>,
    /// The bytes that have not been used yet, such as half of a line.
    unused: Vec<u8>,
}

enum ResponseStage {
    Head(Call<RecvResponse>),
    Body(Call<RecvBody>),
    Ended { leaves_connection_open: bool },
}

impl ResponseDecoder {
    fn new(call: Call<RecvResponse>) -> Self {
        Self { stage: ResponseStage::Head(call), status: None, unused: Vec::new() }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, ResponseStage::Ended { .. })
    }

    /// Whether the response has ended, and another request may follow on its connection.
    pub fn leaves_connection_open(&self) -> bool {
        matches!(self.stage, ResponseStage::Ended { leaves_connection_open: true }) && self.unused.is_empty()
    }

    pub fn has_unused_bytes(&self) -> bool {
        !self.unused.is_empty()
    }

    /// Takes bytes while `status` is `None`. Any that follow the head are kept for `feed_body`.
    pub fn feed_head(&mut self, bytes: &[u8]) -> Result<(), RequestError> {
        self.unused.extend_from_slice(bytes);
        while let ResponseStage::Head(call) = &mut self.stage {
            let (used, head) = call.try_response(&self.unused, false)?;
            self.unused.drain(..used);
            match head {
                Some(head) => {
                    self.status = Some(head.status());
                    self.advance();
                }
                None if used == 0 => return self.check_unused(),
                // That was an interim response, such as `100 Continue`.
                None => {}
            }
        }
        Ok(())
    }

    /// Takes further bytes, and calls `on_piece` with each piece of the body that they complete.
    pub fn feed_body(
        &mut self,
        bytes: &[u8],
        on_piece: &mut impl FnMut(&[u8]) -> Result<(), RequestError>,
    ) -> Result<(), RequestError> {
        let mut joined = std::mem::take(&mut self.unused);
        let mut rest = bytes;
        if !joined.is_empty() {
            joined.extend_from_slice(bytes);
            rest = &joined;
        }
        let mut piece = [0; PIECE_BYTES];
        while let (ResponseStage::Body(call), false) = (&mut self.stage, rest.is_empty()) {
            let (used, piece_bytes) = call.read(rest, &mut piece)?;
            rest = &rest[used..];
            if call.can_proceed() && !is_ended_by_closing(call) {
                self.advance();
            }
            on_piece(&piece[..piece_bytes])?;
            if used == 0 {
                break;
            }
        }
        self.unused = rest.to_vec();
        self.check_unused()
    }

    /// Notes that the server has closed the connection after the head, and fails unless that is how the response ends.
    pub fn feed_end(&mut self) -> Result<(), RequestError> {
        match &self.stage {
            ResponseStage::Body(call) if !is_ended_by_closing(call) && !call.is_ended_chunked() => {
                return Err(RequestError::Cut("connection closed before the response ended".to_owned()));
            }
            _ => self.stage = ResponseStage::Ended { leaves_connection_open: false },
        }
        Ok(())
    }

    /// Moves on from a head or a body that is complete.
    fn advance(&mut self) {
        let ended = |must_close: bool| ResponseStage::Ended { leaves_connection_open: !must_close };
        self.stage = match std::mem::replace(&mut self.stage, ended(true)) {
            ResponseStage::Head(call) => match call.proceed() {
                Some(RecvResponseResult::RecvBody(mut call)) => {
                    // So what came before a damaged chunk still counts.
                    call.stop_on_chunk_boundary(true);
                    ResponseStage::Body(call)
                }
                Some(RecvResponseResult::Cleanup(call)) => ended(call.must_close_connection()),
                Some(RecvResponseResult::Redirect(_)) | None => ended(true),
            },
            ResponseStage::Body(call) => match call.proceed() {
                Some(RecvBodyResult::Cleanup(call)) => ended(call.must_close_connection()),
                Some(RecvBodyResult::Redirect(_)) | None => ended(true),
            },
            already_ended => already_ended,
        };
    }

    fn check_unused(&self) -> Result<(), RequestError> {
        if self.unused.len() > HEAD_LIMIT && !self.has_ended() {
            return Err("the headers of the response are larger than 64 KiB".to_owned().into());
        }
        Ok(())
    }
}

fn is_ended_by_closing(call: &Call<RecvBody>) -> bool {
    matches!(call.body_mode(), ureq_proto::BodyMode::CloseDelimited)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the body, and whether the connection can be used again.
    fn decode(reads: &[&[u8]]) -> Result<(String, bool), String> {
        let (_, mut decoder) = encode(Request::get("/").header("host", "h").body(()).unwrap(), b"").unwrap();
        let mut body = Vec::new();
        let mut keep = |piece: &[u8]| {
            body.extend_from_slice(piece);
            Ok(())
        };
        for read in reads {
            let fed = match decoder.status {
                None => decoder.feed_head(read).and_then(|()| decoder.feed_body(b"", &mut keep)),
                Some(_) => decoder.feed_body(read, &mut keep),
            };
            fed.map_err(|error| error.to_string())?;
        }
        if !decoder.has_ended() {
            decoder.feed_end().map_err(|error| error.to_string())?;
        }
        Ok((String::from_utf8(body).unwrap(), decoder.leaves_connection_open()))
    }

    #[test]
    fn every_framing_gives_the_same_body_wherever_the_network_splits_it() {
        let chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n1;x=y\r\nc\r\n0\r\n";
        for (response, stays_open) in [
            (format!("{chunked}\r\n"), true),
            (format!("HTTP/1.1 100 Continue\r\n\r\n{chunked}trailer: t\r\n\r\n"), true),
            (format!("{chunked}\r\nstray"), false),
            ("HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nabc".to_owned(), true),
            ("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 3\r\n\r\nabc".to_owned(), false),
            ("HTTP/1.0 200 OK\r\n\r\nabc".to_owned(), false),
        ] {
            for split in 0..=response.len() {
                let (first, second) = response.as_bytes().split_at(split);
                assert_eq!(decode(&[first, second]), Ok(("abc".to_owned(), stays_open)), "{response:?} at {split}");
            }
        }
    }

    #[test]
    fn a_response_that_stops_short_or_has_an_endless_head_is_an_error() {
        let short = decode(&[b"HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\nabc"]);
        assert_eq!(short.unwrap_err(), "the stream was cut: connection closed before the response ended");
        let endless = decode(&[b"HTTP/1.1 200 OK\r\nname: ", &[b'x'; HEAD_LIMIT]]);
        assert_eq!(endless.unwrap_err(), "the headers of the response are larger than 64 KiB");
    }
}
