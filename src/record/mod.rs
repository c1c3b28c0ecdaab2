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
    CaseCounts, Cooldown, Eviction, Files, Integrity, Interrupt, Label, LaunchEnd, LaunchStart, Ranked, Record, Review,
    Runner, Seal, Selection, Skip, Start, Subset, Summary,
};
pub use writer::{ChainWriter, Writer};
