//! The client that sends a workload's requests to a server and times their answers.
//!
//! The threads that time requests do nothing else: prompts are built beforehand or on another thread, and so are
//! records. A request that the server has read is never sent again: whatever goes wrong with it is its result.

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
