//! One HTTP/1.1 connection, which carries one request at a time.
//!
//! The task that times a request reads the socket itself, so each piece of a response comes with its own arrival.

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio_rustls::client::TlsStream;
use ureq_proto::http::Request;

use super::RequestError;
use super::socket::{Arrival, Departure, TimedSocket};
use super::wire::{self, ResponseDecoder};
use crate::engine;
use crate::process::clock;
use crate::util::text;

/// The most bytes that are read of a response that reports an error.
const ERROR_LIMIT: usize = 64 << 10;

/// How much later than a round trip a server's closing of a connection may be noticed.
const CLOSING_SLACK: Duration = Duration::from_millis(20);

/// A reset that comes this long after a request cannot have crossed it on the way.
const LATEST_CROSSING: Duration = Duration::from_secs(1);

thread_local! {
    /// Bytes are used as soon as they have been read, so all connections of a thread share one buffer.
    static READ_BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; 64 << 10]);
}

pub struct HttpRequest<'a> {
    pub head: Request<()>,
    pub body: &'a [u8],
}

/// A socket, with or without TLS.
pub trait Transport: AsyncRead + AsyncWrite + Unpin + Send + Sync {
    fn socket(&mut self) -> &mut TimedSocket;
}

impl Transport for TimedSocket {
    fn socket(&mut self) -> &mut TimedSocket {
        self
    }
}

impl Transport for TlsStream<TimedSocket> {
    fn socket(&mut self) -> &mut TimedSocket {
        self.get_mut().0
    }
}

/// Dropping a connection closes its socket, which tells the server to stop generating.
pub struct Connection {
    transport: Box<dyn Transport>,
    /// How long it took to open, which is at least one round trip.
    opening_time: Duration,
    /// Whether it has carried an answer.
    is_used: bool,
}

/// A response whose head has been read.
pub struct Response<'c> {
    connection: &'c mut Connection,
    decoder: ResponseDecoder,
    /// Whether bytes of the body came with the head, and have not been handed on.
    has_early_bytes: bool,
}

impl Connection {
    pub fn new(transport: impl Transport + 'static, opening_time: Duration) -> Self {
        Self { transport: Box::new(transport), opening_time, is_used: false }
    }

    pub fn is_used(&self) -> bool {
        self.is_used
    }

    /// Makes the connection ready for another request, once the response to the last has ended.
    pub fn prepare_for_reuse(&mut self) {
        self.is_used = true;
        self.transport.socket().departure = None;
    }

    /// Whether the server has closed the connection, as it may if that stays idle.
    pub fn is_closed(&mut self) -> bool {
        self.transport.socket().is_closed()
    }

    /// Waits briefly to see whether the server closes the connection, or sends anything that nobody asked for.
    pub async fn closes_by_itself(&mut self) -> bool {
        tokio::time::timeout(CLOSING_SLACK, self.read(|_, _| ())).await.is_ok()
    }

    /// Returns when the latest request was written, if any of it was.
    pub fn departure(&mut self) -> Option<Departure> {
        self.transport.socket().departure
    }

    /// Sends the request and waits for the head of its response. Any status but 2xx is an error.
    pub async fn send(&mut self, request: HttpRequest<'_>) -> Result<Response<'_>, RequestError> {
        let (bytes, mut decoder) = wire::encode(request.head, request.body)?;
        // A server may refuse a request and close before all of it is written. Its response then says more than this.
        let written = self.write(bytes).await;
        let mut has_begun = false;
        while decoder.status.is_none() {
            let ending = match self.read(|bytes, _| (!bytes.is_empty()).then(|| decoder.feed_head(bytes))).await {
                Ok(Some(fed)) => {
                    fed?;
                    has_begun = true;
                    continue;
                }
                Ok(None) => written.as_ref().err().map(io::Error::kind),
                Err(error) => Some(error.kind()),
            };
            let was_unread = !has_begun && self.is_used && self.was_closed_unread(ending).await;
            return Err(RequestError::Unanswered { was_unread });
        }

        let status = decoder.status.unwrap_or_default();
        let response = Response { has_early_bytes: decoder.has_unused_bytes(), connection: self, decoder };
        if status.is_success() {
            return Ok(response);
        }
        let message = match response.whole_body(ERROR_LIMIT).await {
            Ok(Some(body)) => engine::error_message(&String::from_utf8_lossy(&body)),
            Ok(None) => format!("its body is larger than {}", text::human_size(ERROR_LIMIT as u64)),
            // The status alone is still worth reporting.
            Err(_) => String::new(),
        };
        Err(RequestError::Status { code: status.as_u16(), message })
    }

    async fn write(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        self.transport.write_all(&bytes).await?;
        self.transport.flush().await?;
        if self.is_used { self.transport.socket().acknowledge_promptly() } else { Ok(()) }
    }

    /// Whether the server closed the connection just as the request came, and never read it. Its kernel then resets
    /// the connection, which it does not do if the server read the request and gave up on it.
    async fn was_closed_unread(&mut self, error: Option<io::ErrorKind>) -> bool {
        let since_sending_ns = self.departure().map_or(0, |departure| clock::now_ns() - departure.time_ns);
        if Duration::from_nanos(since_sending_ns) > self.opening_time + LATEST_CROSSING {
            return false;
        }
        let patience = self.opening_time + CLOSING_SLACK;
        matches!(error, Some(io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe))
            || self.transport.socket().is_reset_within(patience).await
    }

    /// Waits for bytes, and gives them to `take` with their arrival. There are none once the server has closed.
    async fn read<T>(&mut self, mut take: impl FnMut(&[u8], Arrival) -> T) -> io::Result<T> {
        std::future::poll_fn(|context| {
            READ_BUFFER.with_borrow_mut(|buffer| {
                let mut buffer = ReadBuf::new(buffer);
                ready!(Pin::new(&mut self.transport).poll_read(context, &mut buffer))?;
                Poll::Ready(Ok(take(buffer.filled(), self.transport.socket().latest)))
            })
        })
        .await
    }
}

impl Response<'_> {
    pub fn has_ended(&self) -> bool {
        self.decoder.has_ended()
    }

    /// Returns the arrival of the bytes that were read last.
    pub fn latest_arrival(&mut self) -> Arrival {
        self.connection.transport.socket().latest
    }

    pub fn departure(&mut self) -> Option<Departure> {
        self.connection.departure()
    }

    /// Waits for more of the body, and calls `on_piece` with each piece of that and its arrival.
    pub async fn read(
        &mut self,
        mut on_piece: impl FnMut(&[u8], Arrival) -> Result<(), RequestError>,
    ) -> Result<(), RequestError> {
        if std::mem::take(&mut self.has_early_bytes) {
            let arrival = self.latest_arrival();
            return self.decoder.feed_body(&[], &mut |piece| on_piece(piece, arrival));
        }
        let decoder = &mut self.decoder;
        let reading = self.connection.read(|bytes, arrival| match bytes {
            [] => decoder.feed_end(),
            _ => decoder.feed_body(bytes, &mut |piece| on_piece(piece, arrival)),
        });
        reading.await.map_err(|cause| RequestError::Cut(cause.to_string()))?
    }

    /// Reads the whole body. Returns `None` as soon as it has more than `limit` bytes.
    pub async fn whole_body(mut self, limit: usize) -> Result<Option<Vec<u8>>, RequestError> {
        let mut content = Vec::new();
        while !self.has_ended() && content.len() <= limit {
            let keep = |piece: &[u8], _| {
                content.extend_from_slice(piece);
                Ok(())
            };
            self.read(keep).await?;
        }
        Ok((content.len() <= limit).then_some(content))
    }

    /// Waits briefly for the end of the response, which follows the end of the answer. Returns whether the connection
    /// can then carry another request.
    pub async fn leaves_connection_open(mut self) -> bool {
        let ending = async { while !self.has_ended() && self.read(|_, _| Ok(())).await.is_ok() {} };
        tokio::time::timeout(CLOSING_SLACK, ending).await.is_ok() && self.decoder.leaves_connection_open()
    }
}
