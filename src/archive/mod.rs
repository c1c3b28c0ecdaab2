//! A run on disk: its folder, writing and reading its hash chain, its signature, and unpacking a published copy.

mod chain_writer;
mod envelope;
mod folder;
mod line;
mod read_ahead;
mod reader;
mod run_writer;
mod search;
mod signature;
mod tarball;

pub use chain_writer::ChainWriter;
pub use folder::RunFolder;
pub use reader::{ChainEnd, ChainEntry, ChainReader, NextLine};
pub use run_writer::RunWriter;
pub use search::find_runs_under;
pub use signature::{SignatureCheck, Signers, sign};
pub use tarball::Tarball;
