//! Models from the Hugging Face hub, kept in the cache that other Hugging Face tools share.
//!
//! A repository is a git repository. Its large files are in Git LFS, and the hub publishes their SHA-256. Its small
//! files are in git itself, and the hub publishes only their git ids.

mod blob;
mod connection;
mod download;
mod file_choice;
mod listing;
mod model;
mod repo_cache;
mod repository;

pub use model::{DeclaredHubModel, PinnedHubModel};
pub use repo_cache::cache_root;
pub use repository::HubRepository;
