//! Traces: recorded traffic, as the time, the lengths and the shared prefixes of each request.

mod read;
mod requests;
mod summary;

pub use requests::{Trace, TraceRequest};
pub use summary::TraceSummary;
