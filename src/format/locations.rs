//! Where a plan's local engines and models were on the machine that ran it.
//!
//! A run records them so that it can be resumed or rerun. They are never part of a pin or of a case's id, because the
//! same files are the same input wherever they lie.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CustomFiles;

/// Where the plan and its local inputs were on the machine that ran it.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Inputs")]
pub struct Locations {
    /// The plan's folder. Engines run in it, so that a relative path in `args` is relative to the plan.
    pub folder: String,
    /// The engines that the plan declares by a path, by name.
    pub engines: BTreeMap<String, LocalEngine>,
    /// The variables that the plan sets for each installed or built engine that quantises a model, by the engine's
    /// name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub quantiser_env: BTreeMap<String, BTreeMap<String, String>>,
    /// The path of each local model, by the model's name.
    pub models: BTreeMap<String, String>,
}

/// An engine whose programs are in a folder on this machine.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct LocalEngine {
    /// The absolute path of the engine's folder.
    pub folder: String,
    /// The environment variables that the plan sets for the engine. They may decide which libraries it loads.
    pub env: BTreeMap<String, String>,
    /// Which files the engine is, if it is a custom one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub custom: Option<CustomFiles>,
}
