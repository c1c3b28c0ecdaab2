//! A run on disk: record types, and writing and reading the hash chain.

mod envelope;
mod folder;
mod line;
mod reader;
mod types;
mod writer;

pub use folder::Folder;
pub use reader::{ChainReader, Entry, Next};
pub use types::{
    CaseCounts, Eviction, Files, Integrity, Interrupt, LaunchEnd, LaunchStart, Record, Runner, Seal, Skip, Start,
    Subset, Summary,
};
pub use writer::Writer;
