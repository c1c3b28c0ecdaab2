//! The adapter for SGLang, whose server is a Python module that speaks the OpenAI API.
//!
//! A build's dialect holds the name of its Python program, and the optional flags that the module's help shows.
//!
//! A command builder refuses each setting that the adapter does not consume. Of a flag's listed names it passes the
//! first, and keeps them all out of the plan's free-form `args`.

use serde_json::Value;

use crate::engine::patterns::{last_number, pattern};
use crate::engine::{
    Adapter, ApiCall, CommandBuilder, Layout, MODEL_NAME, RequestSpec, RunProgram, Server, openai_api, python_failure,
    python_server,
};
use crate::format::{Dialect, Failure, Observed, Reference, Setting};
use crate::util::{Error, Result, text};

pub struct Sglang;

const PYTHON: &str = "python";
const PYTHON3: &str = "python3";

/// The names that an environment may give its Python, in order of preference.
const PROGRAMS: &[&str] = &[PYTHON, PYTHON3];

const SERVER_MODULE: &str = "sglang.launch_server";

/// The flags that only some builds have.
const OPTIONAL_FLAGS: &[&str] = &["--disable-decode-cuda-graph", "--sampling-defaults"];

/// SGLang refuses a prompt unless it leaves room for one generated token and a margin of five more.
const TOKENS_KEPT_FROM_PROMPTS: u64 = 6;

impl Adapter for Sglang {
    fn kind(&self) -> &'static str {
        "sglang"
    }

    /// Says what to pin: the Python program and the packages of its environment.
    fn build_layout(&self) -> Layout {
        Layout { programs: PROGRAMS, python: true, ..Layout::default() }
    }

    /// Reads the dialect from the module's help, with the first Python that the build has. It returns no version,
    /// because the engine's pin already lists the version of the package. Fails if that Python lacks a module.
    fn probe(&self, run_program: RunProgram<'_>) -> Result<(Option<String>, Dialect)> {
        for python in PROGRAMS {
            let Some(help) = run_program(python, &["-m", SERVER_MODULE, "--help"])? else { continue };
            if help.contains("No module named") {
                let error = Error::invalid(text::last_lines(&help, 1));
                return Err(error.help("path= is the bin folder of the environment that has SGLang"));
            }
            let dialect = Dialect::default().with_help(python, Some(&help), OPTIONAL_FLAGS);
            return Ok((None, dialect));
        }
        // This is not reached in practice: the caller has already refused a folder with none of `PROGRAMS`.
        Ok((None, Dialect::default()))
    }

    /// Returns the dialect that is assumed for a build until it has been probed.
    fn newest_dialect(&self) -> Dialect {
        Dialect::default().with(PYTHON, OPTIONAL_FLAGS)
    }

    /// Reads the size of the KV cache from the log. The other settings that applied come from the server's reports.
    fn read_settings_from_log(&self, log: &str) -> Observed {
        let kv_pool_tokens = last_number(pattern!(r"KV Cache is allocated\..*#tokens: (\d+)"), log);
        Observed { kv_pool_tokens, ..Observed::default() }
    }

    /// Returns the Python exception that ended the server, or `None` if the log shows none.
    fn find_failure_in_log(&self, log: &str) -> Option<Failure> {
        python_failure::find_failure(log)
    }

    fn loads_model_from_folder(&self) -> bool {
        true
    }

    fn server(&self) -> &dyn Server {
        self
    }
}

impl Server for Sglang {
    /// A plan's `args` may have this flag too, which does no harm.
    fn launch_flag(&self) -> Option<&'static str> {
        Some("--enable-metrics")
    }

    /// Builds the `python -m sglang.launch_server` command line from the case's settings.
    fn build_command(&self, builder: &mut CommandBuilder<'_>) {
        let python = if builder.build_has_program(PYTHON) { PYTHON } else { PYTHON3 };
        builder.set_program(python);
        builder.add_argument("-m");
        builder.add_argument(SERVER_MODULE);
        builder.add_flag(Setting::Model, &["--model-path", "--model"]);
        builder.add_argument(Reference::Model);
        // These flags cover the address, the type of KV cache and the attention backend.
        python_server::add_shared_flags(builder);

        // Without this variable, every request to /health generates a token and takes a second.
        builder.set_env("SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION", "0");
        builder.add_fixed_flag_with_value(&["--served-model-name"], MODEL_NAME);
        // With this flag, each answer says how many tokens of its prompt came from the cache.
        builder.add_fixed_flag(&["--enable-cache-report"]);
        // Without this flag, the model's generation_config.json changes sampling.
        if builder.build_has_flag("--sampling-defaults") {
            builder.add_fixed_flag_with_value(&["--sampling-defaults"], "openai");
        }
        // The radix cache is SGLang's name for its cache of earlier prompts.
        if !builder.settings.caches_prompts() {
            builder.add_flag(Setting::PromptCache, &["--disable-radix-cache"]);
        }

        builder.pass_as_flag(Setting::Context, &["--context-length"]);
        builder.pass_as_flag(Setting::Slots, &["--max-running-requests"]);
        builder.pass_as_flag(Setting::Batch, &["--chunked-prefill-size"]);
        builder.pass_as_flag(Setting::MemoryFraction, &["--mem-fraction-static"]);
        builder.pass_as_flag(Setting::TensorParallel, &["--tp-size", "--tensor-parallel-size", "--tp"]);
        add_graph_mode_flags(builder);
        add_speculation_flags(builder);
    }

    fn tokens_kept_from_prompts(&self) -> u64 {
        TOKENS_KEPT_FROM_PROMPTS
    }

    fn reported_fields(&self) -> &'static [&'static str] {
        &[
            "context",
            "version",
            "slots",
            "cache-block-tokens",
            "tensor-parallel",
            "kv-pool-tokens",
            "attention-backend",
            "kv-cache-k",
            "kv-cache-v",
        ]
    }

    /// Returns the routes at which the server describes itself. Each answer is given to `read_report`. The first two
    /// are the older and the newer name of one route.
    fn report_routes(&self) -> &'static [&'static str] {
        &["/get_server_info", "/server_info", "/v1/models"]
    }

    /// Copies into `observed` the version and the context, and from the server info the other settings that applied.
    fn read_report(&self, report: &Value, model: &str, observed: &mut Observed) {
        openai_api::read_context_and_version(report, model, observed);
        let is_server_info = report["model_path"].is_string();
        if !is_server_info {
            return;
        }
        observed.slots = read_slots(report);
        observed.cache_block_tokens = report["page_size"].as_u64();
        observed.tensor_parallel = report["tp_size"].as_u64();
        if let Some(tokens) = report["max_total_num_tokens"].as_u64() {
            observed.kv_pool_tokens = Some(tokens);
        }
        observed.attention_backend = report["attention_backend"].as_str().map(str::to_owned);
        let kv_type = report["kv_cache_dtype"].as_str().map(str::to_owned);
        observed.kv_cache_k = kv_type.clone();
        observed.kv_cache_v = kv_type;
    }

    /// Builds an OpenAI request that also asks for token counts in every event. Unless the case allows caching, it
    /// carries a salt: a text unique to the request, which keeps the server from reusing any cached prompt.
    fn generation_call(&self, spec: &RequestSpec<'_>) -> ApiCall {
        openai_api::build_salted_request(spec)
    }

    /// Returns the `owned_by` of its `/v1/models`, by which a server that is already running is recognised.
    fn owner_in_model_list(&self) -> Option<&'static str> {
        Some("sglang")
    }
}

/// Reads how many requests the server really works on at once, or returns `None` if it does not say.
///
/// The top of the server info only repeats the argument. Each data-parallel rank states the limit that it has after
/// fitting the argument to its caches.
fn read_slots(server_info: &Value) -> Option<u64> {
    let mut limits = Vec::new();
    for rank in server_info["internal_states"].as_array()? {
        limits.push(rank["effective_max_running_requests_per_dp"].as_u64()?);
    }
    let first_limit = *limits.first()?;
    // Ranks that are whole replicas each take the argument for themselves, and have then done as they were asked.
    if limits.iter().all(|limit| server_info["max_running_requests"] == *limit) {
        return Some(first_limit);
    }
    Some(limits.into_iter().fold(0, u64::saturating_add))
}

/// Expresses `graph-mode` by turning GPU graphs off. Newer builds can do that for prefill and for decode separately.
/// Refuses a mode that cannot be expressed in that way.
fn add_graph_mode_flags(builder: &mut CommandBuilder<'_>) {
    let mode = builder.consume_text(Setting::GraphMode).unwrap_or("auto");
    let has_separate_flags = builder.build_has_flag("--disable-decode-cuda-graph");
    match mode {
        "auto" => {}
        "none" if has_separate_flags => {
            builder.add_flag(Setting::GraphMode, &["--disable-decode-cuda-graph"]);
            builder.add_flag(Setting::GraphMode, &["--disable-prefill-cuda-graph"]);
        }
        "none" => builder.add_flag(Setting::GraphMode, &["--disable-cuda-graph"]),
        "full-decode-only" if has_separate_flags => {
            builder.add_flag(Setting::GraphMode, &["--disable-prefill-cuda-graph"]);
        }
        _ => builder.refuse(Setting::GraphMode, format!("it has no mode like `{mode}`")),
    }
}

/// Adds the flags for speculative decoding: the draft model, the method and the number of tokens to propose.
fn add_speculation_flags(builder: &mut CommandBuilder<'_>) {
    let draft_tokens = builder.consume_int(Setting::DraftTokens);
    if builder.consume(Setting::DraftModel).is_some() {
        builder.add_flag(Setting::DraftModel, &["--speculative-draft-model-path"]);
        builder.add_argument(Reference::DraftModel);
    }
    let algorithm = match builder.consume_text(Setting::Speculative) {
        Some("draft") => "STANDALONE",
        Some("ngram") => "NGRAM",
        Some("mtp") => "NEXTN",
        Some("eagle3") => "EAGLE3",
        // The setting is unset or `none`, which is its only other value.
        _ => return,
    };
    builder.add_flag_with_value(Setting::Speculative, &["--speculative-algorithm"], algorithm);

    let Some(draft_tokens) = draft_tokens else { return };
    // The proposals are verified together with the token before them, and SGLang counts that token too.
    builder.add_flag_with_value(Setting::DraftTokens, &["--speculative-num-draft-tokens"], draft_tokens + 1);
    if algorithm != "NGRAM" {
        // One candidate in each step makes the proposals a single chain.
        builder.add_flag_with_value(Setting::DraftTokens, &["--speculative-num-steps"], draft_tokens);
        builder.add_flag_with_value(Setting::DraftTokens, &["--speculative-eagle-topk"], 1);
    }
}
