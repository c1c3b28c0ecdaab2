//! Pins: resolving a plan's inputs to digests, and getting exactly those bytes back.

mod cache;
mod conda;
mod derive;
mod download;
mod file;
mod freshness;
pub mod gguf;
pub mod hashing;
mod hub;
mod hub_cache;
mod inputs;
mod local_engine;
mod lock;
mod model_files;
mod pin;
mod python;
mod store;

pub use cache::{Area, Cache};
pub use file::{read, write};
pub use freshness::{Gap, Survey, inputs_first, needs};
pub use inputs::Inputs;
pub use lock::Locker;
pub use pin::{EnginePin, Item, ModelPin, Pins, Recipe};
pub use store::{Presence, Store};
