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
pub use reader::{ChainEnd, ChainReader, Entry, Next};
pub use schema::schema;
pub use signature::{Signers, sign};
pub use types::{
    CaseCounts, Claim, Cooldown, Eviction, Files, Import, Imported, Integrity, Interrupt, Label, LaunchEnd,
    LaunchStart, Ranked, Record, Rerun, Resume, Review, Runner, Scores, Seal, Selection, Shard, Skip, Start, Subset,
    Summary,
};
pub use writer::{ChainWriter, Writer};
