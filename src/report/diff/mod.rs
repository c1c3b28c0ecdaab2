//! Showing the result of `plan diff`, with one file for each format. Every format leads with the verdict.

mod contents;
mod junit;
mod markdown;
mod terminal;

pub(super) use contents::{CHANGES_TITLE, DiffSection, sections, timing_columns};
pub use junit::junit;
pub use markdown::markdown;
pub use terminal::terminal_text;
