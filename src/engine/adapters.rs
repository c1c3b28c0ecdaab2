//! The table of adapters, with one for each `kind` that a plan can give an engine.
//!
//! To add an engine, write its adapter in a new file under `adapters/`, then declare and list it here.
//!
//! # What plan sets
//!
//! Flags are given where the build has them, and unless a setting asks otherwise.
//!
//! - `llama-bench`: JSON output, a verbose log and progress lines; one value for each flag.
//! - `llama-server`: `-c` is `context` × `slots`, or × 4 where it chooses the slots; `LLAMA_ARG_ENDPOINT_METRICS`,
//!   which is added at launch; `--fit off`, `--cache-ram 0`, `--no-context-shift`, `--jinja`; an empty
//!   `XDG_CONFIG_HOME`; `cache_prompt` off and `timings_per_token` on in requests.
//! - Ollama: An empty home and model store; no unloading, pruning or cloud; `LLAMA_ARG_CACHE_RAM=0`, which is added at
//!   launch and so not shown by `plan check`; its native API, with `truncate` and `shift` off and `repeat_penalty` 1.
//! - vLLM: Prefix caching off, `--generation-config vllm`, cached-token details, no usage statistics.
//! - SGLang: Radix cache off, `--sampling-defaults openai`, cache reports, health checks that generate nothing;
//!   `--enable-metrics`, which is added at launch.
//! - vLLM and SGLang: `HF_HUB_OFFLINE`, `PYTHONNOUSERSITE`; a `cache_salt` and running token counts in requests.
//! - `openai`: If `/v1/models` shows llama-server, vLLM or SGLang, that engine's request fields.
//!
//! # Known limits
//!
//! - llama.cpp: `/etc/llama.cpp/config.ini` cannot be turned off; if it exists, cases warn with `system-config`.
//! - ik_llama.cpp: Its `llama-bench` warms up on one prompt token, times only generation at `depth`, and does not say
//!   when it measures.
//! - ik_llama.cpp: Its server can ignore only a model's main end-of-text token. A `synthetic` answer that ends at
//!   another one is a `gen-tokens` mismatch.
//! - Ollama: It picks its own chat template, cannot ignore the end of text, and reports no cache hits, so its slots are
//!   overwritten before each wave.
//! - Ollama: It is given one file, so a split GGUF is refused. It quantises the KV cache only with flash attention, and
//!   its own runner never maps the model.
//! - SGLang: A prompt must be 6 tokens shorter than `context`; `plan check` refuses a longer synthetic one. Its graph
//!   mode is not read back.
//! - vLLM: It logs its attention backend only at debug level, so that normally stays unobserved.
//! - `openai`: No pin, placement, `args`, `env` or process telemetry. A launch is just new connections, and `context`
//!   is only a claim to check.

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
