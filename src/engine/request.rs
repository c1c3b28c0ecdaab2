//! A request to a server, before and after an adapter has put it in the engine's own terms.

use serde_json::Value;

use crate::format::{Message, Settings};

/// The name under which a server that `plan` starts offers its model.
pub const MODEL_NAME: &str = "model";

/// One request for an answer, in terms that are the same for every engine.
#[derive(Clone, Copy)]
pub struct RequestSpec<'a> {
    /// The settings of the case that the request belongs to.
    pub settings: &'a Settings,
    /// The name under which the server offers the model.
    pub model: &'a str,
    pub prompt: Prompt<'a>,
    pub max_tokens: u64,
    /// Whether the server must generate exactly `max_tokens`, carrying on past any end-of-text token.
    pub exact: bool,
    /// The seed for the server's sampling.
    pub seed: u32,
    /// Some servers share cached prompts only between requests with the same salt. It differs for every request, or,
    /// if the case allows caching, for every case.
    pub salt: &'a str,
    /// The slot that already holds the start of this prompt in its cache, for a `depth` or a conversation. `None` leaves the
    /// choice of a slot to the server.
    pub slot: Option<u64>,
    pub chat: ChatOptions<'a>,
}

/// What a task's request has besides its messages.
#[derive(Clone, Copy, Default)]
pub struct ChatOptions<'a> {
    pub tools: &'a [Value],
    pub tool_choice: Option<&'a Value>,
    /// Whether the server should compute the whole prompt although the case allows caching, because it may still hold
    /// this very conversation. A server that takes a salt needs no such field.
    pub starts_afresh: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Prompt<'a> {
    /// Text that the model is given as it is, without a chat template.
    Bare(&'a str),
    /// Messages that the server puts through the model's chat template.
    Chat(&'a [Message]),
}

/// An HTTP POST with a JSON body.
#[derive(Debug, Clone)]
pub struct ApiCall {
    /// The route from the server's root, such as `/v1/completions`.
    pub path: &'static str,
    pub body: Value,
}
