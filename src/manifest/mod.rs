//! Pins: resolving a plan's inputs to digests, and getting exactly those bytes back.

mod cache;
mod conda;
mod derive;
mod download;
mod file;
mod freshness;
pub mod gguf;
mod hashing;
mod hub;
mod hub_cache;
mod inputs;
mod lanes;
mod local_engine;
mod lock;
mod model_files;
mod pin;
mod python;
mod store;

pub use cache::{Area, Cache};
pub use conda::client as conda_client;
pub use file::{read, write};
pub use freshness::{Gap, Survey, inputs_first, needs};
pub use hub::Hub;
pub use inputs::{Inputs, LocalEngine};
pub use local_engine::probe;
pub use lock::Locker;
pub use model_files::gguf_models;
pub use pin::{EnginePin, Item, ModelPin, Pins, Recipe, RelativePath};
pub use store::{Presence, Store};
