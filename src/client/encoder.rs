//! Turning a prompt into the bytes of a request, in the way that the engine's adapter and the plan say.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Client;
use super::exchange::EncodedRequest;
use super::refused_fields::FieldChange;
use crate::engine::{ChatOptions, Prompt, RequestSpec, Server};
use crate::format::{CaseId, Settings};
use crate::util::{Sha256, text};
use crate::workload::Seeds;
use crate::workload::suite::Task;

/// The number of possible sampling seeds. Engines keep one in a signed 32-bit integer.
const SAMPLING_SEEDS: usize = 1 << 31;

/// A server that is ready for requests.
#[derive(Clone)]
pub struct Endpoint {
    pub client: Client,
    /// The adapter that knows this kind of server's API.
    pub server: &'static dyn Server,
    /// The name under which the server offers the model.
    pub model: String,
    /// For a server that may have seen our prompts before, this random text makes them new to it.
    pub nonce: Option<String>,
    /// The models that a server which was already running says that it has. It is empty if that is not known.
    pub listed_models: Vec<String>,
    /// The number of tokens in one block of the server's prompt cache, if the server says.
    pub cache_block_tokens: Option<u64>,
}

impl Endpoint {
    /// Whether the server was not started by us. Only such a server gets a nonce.
    pub fn was_already_running(&self) -> bool {
        self.nonce.is_some()
    }
}

/// How long an answer is to be.
#[derive(Clone, Copy)]
pub enum AnswerLength {
    /// The server generates this many tokens, even past an end of text.
    Exactly(u64),
    AtMost(u64),
}

/// Builds the requests of one case.
#[derive(Clone)]
pub struct RequestEncoder {
    pub endpoint: Endpoint,
    pub case: CaseId,
    pub settings: Settings,
    /// The plan's own fields for every request.
    pub extra_body: Map<String, Value>,
    pub seeds: Seeds,
    /// The changes that the server's refusals have called for.
    pub field_changes: Vec<FieldChange>,
}

/// Where a request is to go within the server, and what it has besides its prompt.
#[derive(Clone, Copy, Default)]
pub struct RequestExtras<'a> {
    /// The server's slot that must take the request, if that matters.
    pub slot: Option<u64>,
    pub chat: ChatOptions<'a>,
    /// For a conversation, how often its suite has been sent before. One pass must not find another's in the cache.
    pub pass: Option<u64>,
}

impl<'a> RequestExtras<'a> {
    pub fn of_task(task: &'a Task) -> Self {
        let chat = ChatOptions { tools: &task.tools, tool_choice: task.tool_choice.as_ref(), starts_afresh: false };
        Self { chat, ..Self::default() }
    }

    pub fn in_slot(slot: Option<u64>) -> Self {
        Self { slot, ..Self::default() }
    }
}

impl RequestEncoder {
    /// Builds the route and the JSON body of one request for a streamed answer.
    ///
    /// `label` tells this request from the case's others, and gives it a sampling seed of its own. Unless the case
    /// allows caching, it also gets a cache salt of its own.
    /// A server that takes a salt shares cached prompts only between requests that have the same one.
    pub fn encode(
        &self,
        prompt: Prompt<'_>,
        length: AnswerLength,
        extras: RequestExtras<'_>,
        label: &impl Serialize,
    ) -> EncodedRequest {
        let (max_tokens, exact) = match length {
            AnswerLength::Exactly(tokens) => (tokens, true),
            AnswerLength::AtMost(tokens) => (tokens, false),
        };
        let (nonce, case) = (&self.endpoint.nonce, self.case);
        let salt = match extras.pass {
            _ if !self.settings.caches_prompts() => Sha256::of_json(&(nonce, case, label)),
            Some(pass) => Sha256::of_json(&(nonce, case, pass)),
            None => Sha256::of_json(&(nonce, case)),
        };
        let seed = self.seeds.random_for(&("sampling", label)).below(SAMPLING_SEEDS) as u32;
        let mut call = self.endpoint.server.generation_call(&RequestSpec {
            settings: &self.settings,
            model: &self.endpoint.model,
            prompt,
            max_tokens,
            exact,
            seed,
            salt: &salt.to_string(),
            slot: extras.slot,
            chat: extras.chat,
        });
        if let Value::Object(body) = &mut call.body {
            for change in &self.field_changes {
                change.apply(body);
            }
        }
        merge_fields(&mut call.body, &self.extra_body);
        EncodedRequest { route: call.path, body: text::to_json(&call.body).as_bytes().into() }
    }
}

/// Merges `extra` into a JSON object: objects are merged in turn, a null removes a field, and all else replaces it.
fn merge_fields(body: &mut Value, extra: &Map<String, Value>) {
    let Value::Object(fields) = body else { return };
    for (name, value) in extra {
        match (fields.get_mut(name), value) {
            (_, Value::Null) => {
                fields.remove(name);
            }
            (Some(nested @ Value::Object(_)), Value::Object(nested_extra)) => merge_fields(nested, nested_extra),
            _ => {
                fields.insert(name.clone(), value.clone());
            }
        }
    }
}
