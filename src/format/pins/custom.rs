//! What a plan says about the files of a `kind="custom"` engine, for which no adapter knows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `kind` of such an engine.
pub const CUSTOM_KIND: &str = "custom";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomFiles {
    /// The first word of the engine's `command`.
    pub program: String,
    /// The next word that is no flag. If the program is an interpreter, this is the script that it runs.
    pub script: Option<String>,
    /// The globs of `files`, which are relative to the engine's folder.
    pub patterns: Vec<String>,
}
