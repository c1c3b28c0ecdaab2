//! The client that sends a workload's requests to a server and times their answers.
//!
//! The threads that time requests do nothing else: prompts are built beforehand or on another thread, and so are
//! records. A request that the server has read is never sent again: whatever goes wrong with it is its result.
//!
//! # The client
//!
//! - Requests go over HTTP/1.1, with no proxy or redirect. A connection is opened before its request's clock starts.
//! - Connections are kept alive unless `connections "new"` is set, and one is closed after 4 idle seconds. The first
//!   release opened one for each request, so a diff against its runs notes the change.
//! - A request is sent again only if the server closed a kept connection without reading it, with the warning `resent`.
//! - A request's clock starts just before its first byte is written. A chunk's time is the kernel's timestamp of its
//!   arrival, to the microsecond, so a busy client does not add to a latency. Chunks that are read together share the
//!   time of the last. Where the kernel gives no timestamp, the time is that of the read.
//! - Each run states the most that the client can have added, as `ttft_error_ms`. A packet that waits for an earlier
//!   one to be sent again keeps its own timestamp, so on a network that loses packets that wait may not show.
//! - There is one event loop for every 32 requests in flight, up to the cores that the engine leaves free, and at most
//!   16.
//! - Prompts are built beforehand, and records are written after a case. A [stream](traffic.md#long-runs) does both as
//!   it goes.
//! - An HTTP error, an error inside a stream, a cut stream or `request-timeout` fails the request, which keeps its
//!   reason. So does a stream that stops before any token, and one that passes a [limit](limits.md). Of a failed
//!   request's text, the first 4 KiB are kept.
//! - An empty answer is no failure if it ends with `content_filter`, which is a warning, or with `length` and any count
//!   but 0, since hidden reasoning can use up the limit.
//! - Token counts are the server's. Without them, generated tokens are estimated from the whole text if there is a
//!   tokenizer; otherwise the rates that need them are absent.
//! - Oddities become [warnings](warnings.md) or [mismatches](launches.md#what-is-read-back).

mod abort;
mod access;
mod allowance;
mod arriving_answer;
mod connection;
mod conversation;
mod encoder;
mod error;
mod event_loops;
mod exchange;
mod framing;
mod http;
mod load;
mod measured;
mod observations;
mod pool;
mod pulse;
mod reading;
mod refused_fields;
mod session;
mod setup;
mod slots;
mod socket;
mod stream;
mod stream_order;
mod stream_prompts;
mod stream_reader;
mod synthetic;
mod task_prompts;
mod token_curve;
mod tokens;
mod tool_use;
mod transcript;
mod wire;

pub use access::ServerAccess;
pub use encoder::Endpoint;
pub use error::{RequestError, certificate_fix};
#[cfg(any(test, fuzzing))]
pub use framing::Framer;
pub use http::Client;
pub use measured::MeasuredRequest;
pub use session::{CaseCircumstances, CaseSession, MeasuredRounds, ServedCase};
pub use stream_order::{StreamOrder, VisitLimits};
pub use tokens::Tokenizer;
