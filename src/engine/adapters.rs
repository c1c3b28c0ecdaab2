//! The table of adapters, with one for each `kind` that a plan can give an engine.
//!
//! To add an engine, write its adapter in a new file under `adapters/`, then declare and list it here.

mod custom;
mod ik_llama;
mod llama_cpp;
mod ollama;
mod openai;
mod sglang;
mod vllm;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::engine::{Adapter, Server};
use crate::format::{CaseConfig, Reference};

/// Every adapter, in the order in which messages list them and `plan init` tries them on a folder.
pub const ADAPTERS: &[&dyn Adapter] = &[
    &llama_cpp::LlamaCpp,
    &ik_llama::IkLlama,
    &vllm::Vllm,
    &sglang::Sglang,
    &ollama::Ollama,
    &openai::OpenAi,
    &custom::Custom,
];

/// Finds the adapter for an engine's `kind`, such as `llama.cpp`.
pub fn adapter(kind: &str) -> Option<&'static dyn Adapter> {
    ADAPTERS.iter().copied().find(|adapter| adapter.kind() == kind)
}

/// Returns the command that a launch of the case executes: the graph's, and any flag that its server gets at launch.
pub fn launch_argv(config: &CaseConfig, references: &BTreeMap<Reference, String>) -> Vec<String> {
    let mut argv = config.command.bind_argv(references);
    let started_server = adapter(&config.kind).filter(|_| config.starts_a_server());
    argv.extend(started_server.and_then(|adapter| adapter.server().launch_flag()).map(str::to_owned));
    argv
}

/// Lists every `kind` that a plan can give an engine.
pub fn kinds() -> Vec<&'static str> {
    ADAPTERS.iter().map(|adapter| adapter.kind()).collect()
}

/// Tells which engine a running server is from its answer to `/v1/models`. Knowing that lets `plan` turn the server's
/// prompt cache off. Returns `None` if the answer names no known engine.
pub fn recognise(model_list: &Value) -> Option<&'static dyn Server> {
    let owner = model_list["data"][0]["owned_by"].as_str()?;
    for adapter in ADAPTERS {
        let server = adapter.server();
        if server.owner_in_model_list() == Some(owner) {
            return Some(server);
        }
    }
    None
}
