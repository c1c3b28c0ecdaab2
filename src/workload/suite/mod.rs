//! Suites of chat tasks: reading them as people save them, and checking answers.

mod check;
mod ignored_fields;
mod published;
mod read;
mod table;
mod task;

pub use ignored_fields::IgnoredFields;
pub use task::{Suite, Task};
