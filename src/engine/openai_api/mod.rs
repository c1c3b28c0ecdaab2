//! The OpenAI wire format, as the servers that imitate it really speak it.

mod report;
mod request;
mod stream;

pub use report::read_context_and_version;
pub use request::{add_tools, build_request, build_salted_request};
pub use stream::{error_message, parse_event, read_tool_call};
