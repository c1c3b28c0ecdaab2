//! The sources that an engine or a model can come from. Each has one file or folder that locks, locates and fetches it.
//!
//! `interface` holds the traits that a source implements, and `dispatch` picks the source for a declaration or a pin.
//!
//! # Adding a source
//!
//! 1. Give it a variant of `EngineSource` or `ModelSource` in `language`, and read it from the declaration.
//! 2. Give it a variant of `EnginePin` or `ModelPin` in `format/pins/`, and add its name to `PIN_SOURCES`.
//! 3. In a new file under `src/inputs/sources/`, implement the two traits of `interface.rs`: one locks a declaration,
//!    and the other fetches and checks a pin.
//! 4. The compiler points to the matches that remain: `sources/dispatch.rs`, the graph's steps, and what `rerun`
//!    discloses.
//! 5. Test it in `tests/cli/lock.rs`, and add it to [pins.md](pins.md).

mod conda;
mod derived;
mod dispatch;
mod git;
mod hub;
mod image;
mod installation;
mod interface;
pub mod local;
mod pypi;
mod python;

pub use conda::CondaEnvironments;
pub use dispatch::{declared_engine, declared_model, drop_other_platforms, pinned_engine, pinned_model};
pub use git::{BuildOutcome, DeclaredGitEngine, GitRepository};
pub use hub::HubRepository;
pub use hub::cache_root as hub_cache_root;
pub use interface::{
    CheckedEngine, EngineToLock, Ingredients, ModelToLock, PinSurroundings, Presence, SourceContext, undeclared,
    unpinned,
};
