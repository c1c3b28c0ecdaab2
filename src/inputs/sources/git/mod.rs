//! Engines that are built from a commit of a git repository, in the cache and never in the user's checkout.

mod build;
mod engine;
mod finished_build;
mod repository;
mod work_tree;

pub use build::BuildOutcome;
pub use engine::{DeclaredGitEngine, PinnedGitEngine};
pub use repository::GitRepository;
