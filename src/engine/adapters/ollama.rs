//! The adapter for Ollama. It uses Ollama's own API, because only that can set the context and forbid truncation.
//!
//! Ollama has no flags for settings. Some settings become environment variables, and the others are sent as `options`
//! in each request. The server starts without a model, which is then registered and loaded through the API.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::llama::compute_flags::ALL_GPU_LAYERS;
use crate::engine::patterns::{QUOTED_OUTPUT_LENGTH, last_capture, last_number, pattern};
use crate::engine::stream::to_recordable_integer;
use crate::engine::{
    Adapter, ApiCall, CacheControl, CommandBuilder, Framing, Layout, Loading, MODEL_NAME, Prompt, RequestSpec, Server,
    StreamEvent, llama, openai_api,
};
use crate::format::{
    Dialect, Failure, Message, Observed, Reference, ServerTiming, Setting, SettingValue, Settings, Word, Workload,
};
use crate::util::{Sha256, text};

pub struct Ollama;

const PROGRAM: &str = "ollama";

/// The variables that keep Ollama from unloading the model, giving up on a slow load, turning requests away, deleting
/// model files and using its cloud.
const FIXED_VARIABLES: &[(&str, &str)] = &[
    ("OLLAMA_KEEP_ALIVE", "-1"),
    ("OLLAMA_LOAD_TIMEOUT", "24h"),
    ("OLLAMA_MAX_QUEUE", "65536"),
    ("OLLAMA_NOPRUNE", "1"),
    ("OLLAMA_NO_CLOUD", "1"),
];

/// The variables that take the value of a setting.
const SETTING_VARIABLES: &[(&str, Setting)] = &[
    ("OLLAMA_CONTEXT_LENGTH", Setting::Context),
    ("OLLAMA_NUM_PARALLEL", Setting::Slots),
    ("OLLAMA_KV_CACHE_TYPE", Setting::KvCache),
];

/// The `options` of a request that take the value of a setting.
const SETTING_OPTIONS: &[(&str, Setting)] = &[
    ("num_ctx", Setting::Context),
    ("num_thread", Setting::Threads),
    ("num_batch", Setting::Batch),
    ("num_gpu", Setting::GpuLayers),
];

const DEFAULT_KV_TYPE: &str = "f16";

/// A number of tokens that takes long enough to generate that calls made together overlap, and so take a slot each.
const TOKENS_TO_OCCUPY_A_SLOT: u64 = 16;

impl Adapter for Ollama {
    fn kind(&self) -> &'static str {
        "ollama"
    }

    /// Says what to pin: the program, and every file in the folders of libraries that Ollama ships with.
    fn build_layout(&self) -> Layout {
        Layout { programs: &[PROGRAM], private_folders: &["../lib/ollama", "lib/ollama"], ..Layout::default() }
    }

    /// Returns the dialect of every build: one program, with no optional flags. A build is never probed, because
    /// `ollama --version` would contact whatever Ollama is running on the machine.
    fn newest_dialect(&self) -> Dialect {
        Dialect::default().with(PROGRAM, &[])
    }

    /// Reads the settings that applied from the log. That is llama.cpp's log for some models. For others Ollama uses an
    /// engine of its own, which logs only the load request that its scheduler settled on.
    fn read_settings_from_log(&self, log: &str) -> Observed {
        let mut observed = llama::log::read_observed(log);
        if let Some(request) = last_capture(pattern!(r"\{Operation:commit( .*)"), log) {
            read_load_request(request, &mut observed);
        }
        observed
    }

    /// Finds the line of the log that best explains why the engine failed, or returns `None` if no line does.
    fn find_failure_in_log(&self, log: &str) -> Option<Failure> {
        llama::log::find_failure(log)
    }

    /// Returns what a reader of the figures should know about their limits.
    fn caveats(&self, _workload: Workload) -> &'static [&'static str] {
        &[
            "Ollama picks its own chat template, cannot ignore the end of text, and does not report cache hits; its cache is overwritten before each `concurrency` requests where the load allows.",
        ]
    }

    fn honours_threads_setting(&self) -> bool {
        true
    }

    fn loads_split_model(&self) -> bool {
        false
    }

    fn server(&self) -> &dyn Server {
        self
    }
}

impl Server for Ollama {
    /// Builds the `ollama serve` command and its variables, and refuses the values that Ollama cannot honour.
    fn build_command(&self, builder: &mut CommandBuilder<'_>) {
        builder.set_program(PROGRAM);
        builder.add_argument("serve");
        let host = format!("{}:", builder.listen_address);
        builder.set_env("OLLAMA_HOST", Word::joined([host.into(), Reference::Port.into()]));
        // A home in the launch's scratch folder keeps Ollama away from the user's models and configuration.
        builder.set_env("HOME", Reference::Scratch);
        builder.set_env("OLLAMA_MODELS", Reference::Scratch);
        for (name, value) in FIXED_VARIABLES {
            builder.set_env(name, *value);
        }
        for (name, setting) in SETTING_VARIABLES {
            if let Some(value) = builder.consume(*setting) {
                builder.set_env(name, value.to_string());
            }
        }
        match builder.consume_text(Setting::FlashAttention) {
            Some("on") => builder.set_env("OLLAMA_FLASH_ATTENTION", "1"),
            Some("off") => builder.set_env("OLLAMA_FLASH_ATTENTION", "0"),
            _ => {}
        }

        builder.refuse_unless_among(Setting::KvCache, &[DEFAULT_KV_TYPE, "q8_0", "q4_0"]);
        caution_if_cache_lacks_flash_attention(builder);
        builder.refuse_unless_among(Setting::LoadMode, &["auto", "mmap", "none"]);
        builder.refuse_unless_equal(Setting::ContextShift, SettingValue::Flag(false));
        builder.refuse_unless_equal(Setting::Speculative, "none".into());
        let sent_in_requests =
            [Setting::Threads, Setting::Batch, Setting::GpuLayers, Setting::Thinking, Setting::ReasoningEffort];
        builder.accept_without_flags(&sent_in_requests);
    }

    /// Turns off the cache in host memory of the llama-server that Ollama runs from version 0.30 on. A prompt whose
    /// slot is overwritten would move to that cache, and be found there again.
    fn launch_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[("LLAMA_ARG_CACHE_RAM", "0")]
    }

    fn options_of_requests(&self, settings: &Settings) -> Option<Value> {
        Some(model_options(settings))
    }

    /// Returns true, because registering a model sets the times of its file, which only the file's owner may do.
    fn needs_copy_of_model(&self) -> bool {
        true
    }

    /// Returns the route that answers with status 200 once the server is up.
    fn health_route(&self) -> &'static str {
        "/api/version"
    }

    /// Returns the steps that load the model. Its copy is linked into Ollama's store under the digest of its weights,
    /// registered under a name, and loaded by a request without a prompt.
    fn model_loading_steps(&self, settings: &Settings, weights: Option<Sha256>) -> Loading {
        // `weights` is `None` only if the model has no pinned file. A model that a launch loads always has one, so the
        // zero digest is only a filler.
        let digest = weights.unwrap_or(Sha256::ZERO);
        let files = json!({"model.gguf": format!("sha256:{digest}")});
        let register_body = json!({"model": MODEL_NAME, "files": files, "stream": false});
        let mut load_body = body_for_model(MODEL_NAME, settings);
        load_body["stream"] = false.into();
        Loading {
            link: Some(format!("blobs/sha256-{digest}")),
            register: Some(ApiCall { path: "/api/create", body: register_body }),
            load: Some(ApiCall { path: "/api/generate", body: load_body }),
        }
    }

    fn reported_fields(&self) -> &'static [&'static str] {
        &["context", "version", "gpu-layers"]
    }

    /// Returns the routes at which the server describes itself. Each answer is given to `read_report`.
    fn report_routes(&self) -> &'static [&'static str] {
        &["/api/version", "/api/ps"]
    }

    /// Copies into `observed` the version, the loaded model's context, and whether none of it is on a GPU.
    fn read_report(&self, report: &Value, model: &str, observed: &mut Observed) {
        // Of the two things that this looks for, Ollama's reports have only the version.
        openai_api::read_context_and_version(report, model, observed);
        let loaded_model = &report["models"][0];
        if let Some(context) = loaded_model["context_length"].as_u64() {
            observed.context = Some(context);
        }
        if loaded_model["size_vram"] == 0 {
            observed.gpu_layers = Some(0);
        }
    }

    fn metrics_route(&self) -> Option<&'static str> {
        None
    }

    /// Returns `None`, because Ollama has no route that tokenises.
    fn tokenize_call(&self, _model: &str, _text: &str, _add_special_tokens: bool) -> Option<ApiCall> {
        None
    }

    /// Ollama's prompt cache cannot be turned off, so this returns a short request that overwrites one slot of it.
    fn prompt_cache_control(&self, settings: &Settings) -> CacheControl {
        let mut body = body_for_model(MODEL_NAME, settings);
        body["options"]["num_predict"] = self.tokens_to_take_a_slot(settings).into();
        body["prompt"] = "0 1 2 3 4".into();
        body["raw"] = true.into();
        body["stream"] = false.into();
        CacheControl::Overwrite(ApiCall { path: "/api/generate", body })
    }

    /// Builds the call for one streamed answer. It forbids Ollama to cut the prompt or drop old tokens to fit the
    /// context.
    fn generation_call(&self, spec: &RequestSpec<'_>) -> ApiCall {
        let settings = spec.settings;
        let mut body = body_for_model(spec.model, settings);
        body["truncate"] = false.into();
        body["options"]["num_predict"] = spec.max_tokens.into();
        body["options"]["temperature"] = settings.number(Setting::Temperature).into();
        body["options"]["seed"] = spec.seed.into();
        if let Some(think) = think_field(settings) {
            body["think"] = think;
        }
        match spec.prompt {
            Prompt::Bare(text) => {
                body["prompt"] = text.into();
                // `raw` keeps Ollama from applying the chat template.
                body["raw"] = true.into();
                ApiCall { path: "/api/generate", body }
            }
            Prompt::Chat(messages) => {
                body["messages"] = messages.iter().map(native_message).collect();
                openai_api::add_tools(&mut body, spec);
                ApiCall { path: "/api/chat", body }
            }
        }
    }

    /// A request cannot name its slot, so it has to keep one busy until the requests beside it have taken the others.
    fn tokens_to_take_a_slot(&self, settings: &Settings) -> u64 {
        let has_several_slots = settings.int_or_zero(Setting::Slots) > 1;
        if has_several_slots { TOKENS_TO_OCCUPY_A_SLOT } else { 1 }
    }

    /// Says that each line of a streamed answer is one JSON event.
    fn framing(&self) -> Framing {
        Framing::JsonLines
    }

    /// Parses one line of a streamed answer. The error is Ollama's own, or says why the line cannot be read.
    fn parse_event(&self, data: &str) -> Result<StreamEvent, String> {
        let line: Line = match serde_json::from_str(data) {
            Ok(line) => line,
            Err(cause) => {
                let quoted = text::shorten(data, QUOTED_OUTPUT_LENGTH);
                return Err(format!("a line is not understood ({cause}): {quoted}"));
            }
        };
        if line.error.is_some() {
            return Err(format!("the stream carried an error: {}", openai_api::error_message(data)));
        }
        let timing = line.server_timing();
        let generated = line.message.unwrap_or(line.bare);
        let mut event = StreamEvent {
            // `blank` would count an event with empty text as a token. Ollama's last line is empty and is no token.
            blank: false,
            reasoning: generated.thinking,
            answer: generated.content,
            finish_reason: line.done_reason,
            prompt_tokens: line.prompt_eval_count.map(u64::from),
            cached_tokens: None,
            gen_tokens: line.eval_count.map(u64::from),
            timing,
            last: line.done,
            ..StreamEvent::default()
        };
        for whole_call in &generated.tool_calls {
            event.add_tool_call(None, openai_api::read_tool_call(whole_call));
        }
        Ok(event)
    }
}

/// Converts a message from the OpenAI API. Ollama takes one text, images apart from it, and arguments as an object.
fn native_message(message: &Message) -> Value {
    let mut native = json!(message);
    native["content"] = message.text().into();
    let mut images = Vec::new();
    for part in message.parts().iter().filter(|part| part["type"] != "text") {
        // Ollama itself refuses whatever is not an image in Base64, so nothing is left out unseen.
        let url = part["image_url"]["url"].as_str().or(part["image_url"].as_str());
        images.push(url.map_or(part.clone(), |url| url.split_once(";base64,").map_or(url, |(_, data)| data).into()));
    }
    if !images.is_empty() {
        native["images"] = images.into();
    }
    for call in native.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(arguments) = call.pointer_mut("/function/arguments")
            && let Some(Ok(object)) = arguments.as_str().map(serde_json::from_str)
        {
            *arguments = object;
        }
    }
    native
}

/// Fills in from Ollama's load request what llama.cpp's log has left unknown, and takes the batch size from it.
fn read_load_request(request: &str, observed: &mut Observed) {
    // llama.cpp is given the batch of one slot times the number of slots, and logs that product.
    if let Some(batch) = last_number(pattern!(r" BatchSize:(\d+)"), request) {
        observed.batch = Some(batch);
    }
    if observed.threads.is_none() {
        observed.threads = last_number(pattern!(r" NumThreads:([1-9]\d*)"), request);
    }
    if observed.slots.is_none() {
        observed.slots = last_number(pattern!(r" Parallel:(\d+)"), request);
    }
    if observed.flash_attention.is_none()
        && let Some(state) = last_capture(pattern!(r" FlashAttention:(Enabled|Disabled|true|false)"), request)
    {
        observed.flash_attention = Some(matches!(state, "Enabled" | "true"));
    }
    if observed.mmap.is_none()
        && let Some(state) = last_capture(pattern!(r" UseMmap:(true|false)"), request)
    {
        observed.mmap = Some(state == "true");
    }
    if observed.kv_cache_k.is_none()
        && let Some(stated_type) = last_capture(pattern!(r" KvCacheType:(\w*)"), request)
    {
        // The field is empty if no type was asked for, and also if Ollama has set that type aside.
        let kv_type = if stated_type.is_empty() { DEFAULT_KV_TYPE } else { stated_type };
        observed.kv_cache_k = Some(kv_type.to_owned());
        observed.kv_cache_v = Some(kv_type.to_owned());
    }
}

/// Warns of a quantised KV cache in a case that does not turn flash attention on.
fn caution_if_cache_lacks_flash_attention(builder: &mut CommandBuilder<'_>) {
    let is_quantised = matches!(builder.settings.text(Setting::KvCache), Some("q8_0" | "q4_0"));
    if is_quantised && !builder.settings.is(Setting::FlashAttention, "on") {
        let reason = "it quantises the KV cache only with flash attention, so this may be a mismatch; \
                      set `flash-attention \"on\"`";
        builder.add_caution(Setting::KvCache, reason);
    }
}

/// Begins the body of a call with the fields that say how the model is loaded. Every call must repeat them, or Ollama
/// loads the model again.
fn body_for_model(model: &str, settings: &Settings) -> Value {
    json!({"model": model, "shift": false, "options": model_options(settings)})
}

/// Builds the `options` with which the model is loaded.
fn model_options(settings: &Settings) -> Value {
    // A penalty of 1 is no penalty. Ollama's default would change the output even at temperature 0.
    let mut options = json!({"repeat_penalty": 1});
    for (name, setting) in SETTING_OPTIONS {
        if let Some(value) = settings.get(*setting) {
            // The only value here that is not a number is `gpu-layers "all"`.
            options[*name] = value.as_int().unwrap_or(ALL_GPU_LAYERS).into();
        }
    }
    match settings.text(Setting::LoadMode) {
        Some("mmap") => options["use_mmap"] = true.into(),
        Some("none") => options["use_mmap"] = false.into(),
        _ => {}
    }
    options
}

/// Returns a request's `think` field, which is either a level of effort or a switch. `thinking #false` overrides any
/// level. Returns `None` if the case sets neither.
fn think_field(settings: &Settings) -> Option<Value> {
    let thinking = settings.flag(Setting::Thinking);
    if let Some(effort) = settings.text(Setting::ReasoningEffort)
        && thinking != Some(false)
    {
        return Some(effort.into());
    }
    thinking.map(Value::Bool)
}

/// One line of a streamed answer. Only the last line has counts, and durations in nanoseconds.
#[derive(Deserialize)]
struct Line {
    error: Option<Value>,
    /// The text of an answer to a chat.
    message: Option<GeneratedText>,
    /// The text of an answer to a bare prompt, whose fields are at the top level of the line.
    #[serde(flatten)]
    bare: GeneratedText,
    #[serde(default)]
    done: bool,
    done_reason: Option<String>,
    load_duration: Option<f64>,
    prompt_eval_count: Option<u32>,
    prompt_eval_duration: Option<f64>,
    /// The number of generated tokens.
    eval_count: Option<u32>,
    eval_duration: Option<f64>,
}

/// The next piece of the answer, and of the model's reasoning.
#[derive(Deserialize)]
struct GeneratedText {
    #[serde(default, alias = "response")]
    content: String,
    #[serde(default)]
    thinking: String,
    #[serde(default)]
    tool_calls: Vec<Value>,
}

impl Line {
    /// Returns Ollama's own measurements of the request, or `None` if this is not the last line.
    fn server_timing(&self) -> Option<ServerTiming> {
        if !self.done {
            return None;
        }
        // The prompt's count of tokens is left out. It includes cached tokens and the prompt's duration does not, so
        // dividing one by the other would give a false rate.
        Some(ServerTiming {
            prompt_ns: to_recordable_integer(self.prompt_eval_duration),
            gen_tokens: self.eval_count.map(u64::from),
            gen_ns: to_recordable_integer(self.eval_duration),
            load_ns: to_recordable_integer(self.load_duration),
            ..ServerTiming::default()
        })
    }
}
