//! The adapter for vLLM, which is started as `vllm serve` and speaks the OpenAI API.
//!
//! A command builder refuses each setting that the adapter does not consume. Of a flag's listed names it passes the
//! first, and keeps them all out of the plan's free-form `args`.
//!
//! # Warnings on a case
//!
//! - `kernels-disabled`: vLLM turned FlashInfer off, because it found no nvcc or ninja.

use serde_json::{Value, json};

use crate::engine::patterns::{largest_number, last_capture, last_number, pattern};
use crate::engine::{
    Adapter, ApiCall, CommandBuilder, Layout, MODEL_NAME, RequestSpec, RunProgram, Server, openai_api, python_failure,
    python_server,
};
use crate::format::{Dialect, Failure, Observed, Reference, Setting, Warning, Word};
use crate::util::{Result, text};

pub struct Vllm;

const PROGRAM: &str = "vllm";

impl Adapter for Vllm {
    fn kind(&self) -> &'static str {
        "vllm"
    }

    /// Says what to pin: the `vllm` program and the packages of its Python environment.
    fn build_layout(&self) -> Layout {
        Layout { programs: &[PROGRAM], python: true, ..Layout::default() }
    }

    /// Asks the build for its version. Its flags are taken to be those of the newest build.
    fn probe(&self, run_program: RunProgram<'_>) -> Result<(Option<String>, Dialect)> {
        let output = run_program(PROGRAM, &["--version"])?.unwrap_or_default();
        let version = last_capture(pattern!(r"(?m)^(\d+\.\d+\S*)$"), &output);
        Ok((version.map(str::to_owned), self.newest_dialect()))
    }

    /// Returns the dialect of every build: one program, with no optional flags.
    fn newest_dialect(&self) -> Dialect {
        Dialect::default().with(PROGRAM, &[])
    }

    /// Reads from the log which settings really applied.
    fn read_settings_from_log(&self, log: &str) -> Observed {
        let kv_type = last_capture(pattern!(r"\bkv_cache_dtype=(\w+)"), log);
        let backend_line =
            pattern!(r"Using (?:AttentionBackendEnum\.)?([A-Z_0-9]+) (?:attention )?backend(?:\.| out of)");
        Observed {
            kv_pool_tokens: last_number(pattern!(r"KV cache size: ([\d,]+) tokens"), log),
            tensor_parallel: last_number(pattern!(r"\btensor_parallel_size=(\d+)"), log),
            attention_backend: last_capture(backend_line, log).map(str::to_owned),
            kv_cache_k: kv_type.map(str::to_owned),
            kv_cache_v: kv_type.map(str::to_owned),
            graph_mode: log.lines().rev().find_map(graph_mode_in_line),
            cache_block_tokens: read_cache_block_tokens(log),
            ..Observed::default()
        }
    }

    /// Returns the Python exception that ended the server, or `None` if the log shows none.
    fn find_failure_in_log(&self, log: &str) -> Option<Failure> {
        python_failure::find_failure(log)
    }

    /// Warns if vLLM turned FlashInfer off, which it does with one line of its log if it cannot compile its kernels.
    fn find_warnings_in_log(&self, log: &str) -> Vec<Warning> {
        if !log.contains("FlashInfer kernels are disabled") {
            return Vec::new();
        }
        let message = "vLLM turned FlashInfer off, so other kernels were measured; install flashinfer-cubin, or \
                       install ninja beside vllm and set CUDA_HOME to a toolkit with nvcc";
        vec![Warning::new("kernels-disabled", message)]
    }

    fn loads_model_from_folder(&self) -> bool {
        true
    }

    fn server(&self) -> &dyn Server {
        self
    }
}

impl Server for Vllm {
    /// Builds the `vllm serve` command line from the case's settings.
    fn build_command(&self, builder: &mut CommandBuilder<'_>) {
        builder.set_program(PROGRAM);
        builder.add_argument("serve");
        builder.add_argument(Reference::Model);
        // These flags cover the address, the type of KV cache and the attention backend.
        python_server::add_shared_flags(builder);

        builder.set_env("VLLM_NO_USAGE_STATS", "1");
        builder.add_fixed_flag_with_value(&["--served-model-name"], MODEL_NAME);
        // Without this flag, the model's generation_config.json changes sampling and can cap the answer.
        builder.add_fixed_flag_with_value(&["--generation-config"], "vllm");
        // With this flag, each answer says how many tokens of its prompt came from the cache.
        builder.add_fixed_flag(&["--enable-prompt-tokens-details"]);
        if builder.settings.caches_prompts() {
            builder.add_flag(Setting::PromptCache, &["--enable-prefix-caching", "--no-enable-prefix-caching"]);
        } else {
            builder.add_flag(Setting::PromptCache, &["--no-enable-prefix-caching", "--enable-prefix-caching"]);
        }

        builder.pass_as_flag(Setting::Context, &["--max-model-len"]);
        builder.pass_as_flag(Setting::Slots, &["--max-num-seqs"]);
        builder.pass_as_flag(Setting::Batch, &["--max-num-batched-tokens"]);
        builder.pass_as_flag(Setting::MemoryFraction, &["--gpu-memory-utilization"]);
        builder.pass_as_flag(Setting::TensorParallel, &["--tensor-parallel-size", "-tp"]);
        add_graph_mode_flag(builder);
        add_speculation_flag(builder);
    }

    /// Returns the routes at which the server describes itself. Each answer is given to `read_report`.
    fn report_routes(&self) -> &'static [&'static str] {
        &["/version", "/v1/models"]
    }

    /// Copies the server's version or the context of `model` into `observed`, whichever the report states.
    fn read_report(&self, report: &Value, model: &str, observed: &mut Observed) {
        openai_api::read_context_and_version(report, model, observed);
    }

    /// Builds an OpenAI request that also asks for token counts in every event. Unless the case allows caching, it
    /// carries a salt: a text unique to the request, which keeps the server from reusing any cached prompt.
    fn generation_call(&self, spec: &RequestSpec<'_>) -> ApiCall {
        openai_api::build_salted_request(spec)
    }

    /// Returns the `owned_by` of its `/v1/models`, by which a server that is already running is recognised.
    fn owner_in_model_list(&self) -> Option<&'static str> {
        Some("vllm")
    }
}

/// Returns the graph mode that a line of the log settles on, in the words of the `graph-mode` setting.
///
/// vLLM logs its configuration as its engine starts. Before and after that, it logs a line whenever it swaps the mode
/// for one that the model, the attention backend or speculation allows.
fn graph_mode_in_line(line: &str) -> Option<String> {
    if pattern!(r"Disabling CUDA Graphs|disabling cudagraph_mode|Cudagraph is disabled").is_match(line) {
        return Some("none".to_owned());
    }
    let statement = pattern!(
        r"(?x)
        (?: with\ config:\ .*'cudagraph_mode':\ <CUDAGraphMode\.
          | [Ss]etting\ cudagraph_mode(?:=|\ to\ )
          | cudagraph_mode\ will\ be\ set\ to\x20
          | Overriding\ cudagraph_mode\ (?:from\ )?(?:[A-Z_]+\ )?to\x20
          | Cudagraph\ mode\ .*\ Overriding\ to\x20
        )
        (NONE|PIECEWISE|FULL\w*)"
    );
    // A line may go on to recommend another mode, so only its first statement counts.
    let mode = statement.captures(line)?.get(1)?.as_str();
    Some(mode.to_lowercase().replace('_', "-"))
}

/// Reads the size of a block of the prompt cache. vLLM logs it only if an argument sets it, or if it enlarges the size
/// for the model or the attention backend.
fn read_cache_block_tokens(log: &str) -> Option<u64> {
    let statement = pattern!(
        r"(?:non-default args: .*'block_size':|Setting (?:attention|kv cache) block size to|kv lcm block sizes) (\d+)"
    );
    largest_number(statement, log)
}

/// Passes `graph-mode` in vLLM's form, in which `full-decode-only` is `FULL_DECODE_ONLY`. `auto` needs no flag.
fn add_graph_mode_flag(builder: &mut CommandBuilder<'_>) {
    let mode = builder.consume_text(Setting::GraphMode).unwrap_or("auto");
    if mode == "auto" {
        return;
    }
    let config = json!({"cudagraph_mode": mode.to_uppercase().replace('-', "_")});
    builder.add_flag_with_value(Setting::GraphMode, &["--compilation-config", "-cc", "--enforce-eager"], config);
}

/// Adds `--speculative-config`, whose JSON holds the method, the number of tokens to propose and any draft model.
/// Refuses speculation without `draft-tokens`.
fn add_speculation_flag(builder: &mut CommandBuilder<'_>) {
    // These two settings are consumed even without speculation, so that the builder does not refuse them.
    let draft_tokens = builder.consume(Setting::DraftTokens);
    let has_draft_model = builder.consume(Setting::DraftModel).is_some();
    let method = match builder.consume_text(Setting::Speculative) {
        None | Some("none") => return,
        Some("draft") => "draft_model",
        Some(method) => method,
    };
    let mut config = json!({"method": method});
    match draft_tokens {
        Some(tokens) => config["num_speculative_tokens"] = json!(tokens),
        None => builder.refuse(Setting::Speculative, "it needs `draft-tokens`"),
    }

    builder.add_flag(Setting::Speculative, &["--speculative-config", "-sc"]);
    let config_json = text::to_json(&config);
    if has_draft_model {
        builder.add_argument(with_draft_model_field(&config_json));
    } else {
        builder.add_argument(config_json);
    }
}

/// Puts a `model` field at the start of a JSON object. The draft model's path is not known until a launch starts, so
/// the argument is joined from text and a reference to that path. A model whose own path would need escaping in JSON
/// is given to engines through links with plain names.
fn with_draft_model_field(json_object: &str) -> Word {
    let after_opening_brace = &json_object[1..];
    let before_path = r#"{"model":""#;
    let after_path = format!("\",{after_opening_brace}");
    Word::joined([before_path.into(), Reference::DraftModel.into(), after_path.into()])
}
