//! What `plan` knows about each kind of engine: its programs, its flags, its requests and its logs.
//!
//! An adapter turns settings into a command line and reads what the engine prints. It starts nothing, because the
//! runner owns execution. `traits` says what an adapter implements, and `adapters` lists those that exist. `llama`,
//! `openai_api`, `python_server` and `python_failure` hold what several adapters share.
//!
//! # Adding an engine
//!
//! 1. Implement `Adapter` and `Server` in a new file under `src/engine/adapters/`, and `Bench` if the engine has a
//!    benchmark program. `Server` defaults to the OpenAI API; `vllm.rs` is a short example.
//! 2. In `build_command`, consume each setting that the engine honours from the `CommandBuilder`. Any other is refused
//!    when a plan is compiled.
//! 3. Name the build's files in `build_layout`, and fill in `Observed` from its log or its reports.
//! 4. List it in `ADAPTERS`, test it in `tests/cli/servers.rs`, and add it to [engines.md](engines.md).

mod adapters;
mod command_builder;
mod command_line;
mod compare;
mod environment;
mod llama;
mod openai_api;
mod patterns;
pub mod prometheus;
mod python_failure;
mod python_server;
mod request;
mod stream;
mod traits;

pub use adapters::{ADAPTERS, adapter, kinds, launch_argv, recognise};
pub use command_builder::{BuiltCommand, CommandBuilder};
pub use command_line::{read_command, setting_of_any_flag, setting_of_llama_bench_flag};
pub use compare::compare;
pub use environment::{LIBRARY_VARIABLES, gpu_variables};
pub use llama::bench_output::version_in_bench_output;
pub use openai_api::error_message;
pub use request::{ApiCall, ChatOptions, MODEL_NAME, Prompt, RequestSpec};
pub use stream::{Framing, StreamEvent, ToolCallPiece};
pub use traits::{
    Adapter, Bench, CacheControl, Layout, Loading, Quantization, Repetition, RunProgram, Scorer, ScoringJob, Server,
};
