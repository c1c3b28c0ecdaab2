//! The trait through which an engine is started and measured as a server.
//!
//! Its methods only describe HTTP calls and read their answers. The client sends them.

use serde_json::{Value, json};

use crate::engine::{ApiCall, CommandBuilder, Framing, RequestSpec, StreamEvent, openai_api};
use crate::format::{Observed, Settings};
use crate::util::Sha256;

/// How to start one kind of engine as a server, and talk to it. The default methods suit the OpenAI API.
pub trait Server: Sync {
    /// Builds the command line that starts the server with the settings that the builder holds.
    fn build_command(&self, builder: &mut CommandBuilder<'_>);

    /// Returns the names and values of variables that every launch gets, unless the plan's `env` sets them. They are
    /// recorded with the launch and are not in the graph, so they also reach a stored graph that is resumed or rerun.
    fn launch_variables(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Returns the options that each request must carry, for the settings that the command line cannot give.
    fn options_of_requests(&self, _settings: &Settings) -> Option<Value> {
        None
    }

    /// Returns a flag that is likewise added at launch, after all other arguments.
    fn launch_flag(&self) -> Option<&'static str> {
        None
    }

    /// Returns how many tokens at the end of its context the server never lets a prompt fill.
    fn tokens_kept_from_prompts(&self) -> u64 {
        0
    }

    /// Returns how many requests share the server's context if it is left to choose its slots.
    fn requests_sharing_context(&self) -> u64 {
        1
    }

    /// Returns the route at which the server may publish Prometheus metrics.
    fn metrics_route(&self) -> Option<&'static str> {
        Some("/metrics")
    }

    /// Whether the server sets the times of its model's file, and so must be given a copy of the user's.
    fn needs_copy_of_model(&self) -> bool {
        false
    }

    /// Returns the route that answers with status 200 once the server is up.
    fn health_route(&self) -> &'static str {
        "/health"
    }

    /// Returns the steps that load the model. A server that is told its model on the command line needs none.
    ///
    /// `weights` is the digest of the model's first pinned file, or `None` if it has no such file.
    fn model_loading_steps(&self, _settings: &Settings, _weights: Option<Sha256>) -> Loading {
        Loading::default()
    }

    /// Returns the routes at which the server describes itself. Each answer is given to `read_report`.
    fn report_routes(&self) -> &'static [&'static str];

    /// Copies into `observed` what the answer from one of the report routes says about the server and about `model`.
    fn read_report(&self, report: &Value, model: &str, observed: &mut Observed);

    /// Returns the stored names of the fields that `read_report` may fill in. A run does not keep the reports, so
    /// `verify` takes these on trust.
    fn reported_fields(&self) -> &'static [&'static str] {
        &["context", "version"]
    }

    /// Returns a call whose answer lists the tokens of `text` under `tokens`, or `None` if the server cannot tokenise.
    /// Special tokens are those that the server puts around a prompt that has no chat template.
    fn tokenize_call(&self, model: &str, text: &str, add_special_tokens: bool) -> Option<ApiCall> {
        let body = json!({"model": model, "prompt": text, "add_special_tokens": add_special_tokens});
        Some(ApiCall { path: "/tokenize", body })
    }

    /// Says how the server can be kept from reusing an earlier prompt.
    fn prompt_cache_control(&self, _settings: &Settings) -> CacheControl {
        CacheControl::ByRequest
    }

    /// Returns how many tokens an untimed request must generate, so that several such requests that are sent together
    /// each leave their prompt in a slot of their own.
    fn tokens_to_take_a_slot(&self, _settings: &Settings) -> u64 {
        1
    }

    /// Builds the call that asks the server for one streamed answer.
    fn generation_call(&self, spec: &RequestSpec<'_>) -> ApiCall;

    /// Says how the server divides a streamed answer into events.
    fn framing(&self) -> Framing {
        Framing::ServerSentEvents
    }

    /// Parses one event of a streamed answer. The error is the server's own, or says why the event cannot be read.
    fn parse_event(&self, data: &str) -> Result<StreamEvent, String> {
        openai_api::parse_event(data)
    }

    /// Returns what the server gives as `owned_by` in `/v1/models`, or `None` if it cannot be recognised by that.
    fn owner_in_model_list(&self) -> Option<&'static str> {
        None
    }
}

/// The way to keep a server from reusing an earlier prompt.
pub enum CacheControl {
    /// The fields that `Server::generation_call` puts in each request prevent reuse.
    ByRequest,
    /// Sending this call once for each of the server's slots overwrites the prompts that they hold.
    Overwrite(ApiCall),
    /// No way is known.
    None,
}

/// The steps that load a model into a server that starts without one. A step that is `None` is not needed.
#[derive(Default)]
pub struct Loading {
    /// The path, within the launch's scratch folder, at which the copy of the model's file must be linked.
    pub link: Option<String>,
    /// The call that makes the model known to the server. Its duration is not counted in the load time.
    pub register: Option<ApiCall>,
    /// The call that loads the model into memory.
    pub load: Option<ApiCall>,
}
