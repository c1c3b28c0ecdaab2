//! What a plan says about the files of a `kind="custom"` engine, for which no adapter knows them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The `kind` of such an engine.
pub const CUSTOM_KIND: &str = "custom";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CustomFiles {
    /// The first word of the engine's `command`.
    pub program: String,
    /// The argument that names the script or the Python package, should the program be an interpreter.
    pub script: Option<String>,
    /// The globs of `files`, which are relative to the engine's folder.
    pub patterns: Vec<String>,
}
