//! Engines and models that are already on this machine, at a path that the plan gives.
//!
//! Their pins hold no location, and there is nothing to fetch.

mod build_files;
mod custom_files;
mod engine;
mod model;
mod update_help;

pub use build_files::list_build_files;
pub use engine::{DeclaredLocalEngine, PinnedLocalEngine, locate_engine, require_programs};
pub use model::{DeclaredLocalModel, PinnedLocalModel, check_model_size, locate_model};
