//! A run on disk: record types, and writing and reading the hash chain.

mod archive;
mod envelope;
mod folder;
mod line;
mod reader;
mod schema;
mod signature;
mod types;
mod writer;

pub use archive::Archive;
pub use folder::Folder;
pub use reader::{ChainReader, Entry, Next};
pub use schema::schema;
pub use signature::{Signers, sign};
pub use types::{
    CaseCounts, Cooldown, Eviction, Files, Integrity, Interrupt, Label, LaunchEnd, LaunchStart, Ranked, Record, Rerun,
    Review, Runner, Seal, Selection, Skip, Start, Subset, Summary,
};
pub use writer::{ChainWriter, Writer};
