//! Traces: recorded traffic, as the time, the lengths and the shared prefixes of each request.

mod read;
mod requests;

pub use requests::{Trace, TraceRequest};
