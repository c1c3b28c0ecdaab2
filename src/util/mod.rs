//! Helpers that know nothing of benchmarks: text, files, digests and errors.

pub mod anonymous;
mod bad_rows;
mod digest;
mod error;
pub mod files;
mod groups;
pub mod http;
pub mod json_size;
pub mod markdown_table;
mod progress;
pub mod rows;
pub mod secret_search;
mod seeded;
mod stray_quotes;
pub mod strict_json;
pub mod text;

pub use bad_rows::BadRows;
pub use digest::Sha256;
pub use error::{Context, Error, Exit, Result};
pub use groups::grouped;
pub use progress::Progress;
pub use seeded::SeededRandom;
