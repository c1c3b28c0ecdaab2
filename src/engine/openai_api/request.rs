//! Builds requests for streamed answers in the OpenAI API.

use serde_json::{Value, json};

use crate::engine::{ApiCall, Prompt, RequestSpec};
use crate::format::Setting;

/// Builds the call for one streamed answer. It holds only the fields that every server with this API accepts, unless
/// the case needs more.
pub fn build_request(spec: &RequestSpec<'_>) -> ApiCall {
    let settings = spec.settings;
    let mut body = json!({
        "model": spec.model,
        "max_tokens": spec.max_tokens,
        "temperature": settings.number(Setting::Temperature),
        "seed": spec.seed,
        "stream": true,
        "stream_options": {"include_usage": true},
    });
    // An exact request must generate all of `max_tokens`, even past the end-of-text token.
    if spec.exact {
        body["ignore_eos"] = true.into();
    }
    if let Some(thinking) = settings.flag(Setting::Thinking) {
        body["chat_template_kwargs"]["enable_thinking"] = thinking.into();
    }
    if let Some(effort) = settings.text(Setting::ReasoningEffort) {
        body["reasoning_effort"] = effort.into();
    }
    match spec.prompt {
        Prompt::Bare(text) => {
            body["prompt"] = json!(text);
            ApiCall { path: "/v1/completions", body }
        }
        Prompt::Chat(messages) => {
            body["messages"] = json!(messages);
            add_tools(&mut body, spec);
            ApiCall { path: "/v1/chat/completions", body }
        }
    }
}

/// Builds the call with two more fields, which vLLM and SGLang understand. One asks for token counts in every event.
/// The other is the salt, so that the server reuses only prompts that were sent with the same one.
pub fn build_salted_request(spec: &RequestSpec<'_>) -> ApiCall {
    let mut call = build_request(spec);
    call.body["stream_options"]["continuous_usage_stats"] = true.into();
    call.body["cache_salt"] = spec.salt.into();
    call
}

pub fn add_tools(body: &mut Value, spec: &RequestSpec<'_>) {
    if !spec.chat.tools.is_empty() {
        body["tools"] = spec.chat.tools.into();
    }
    if let Some(choice) = spec.chat.tool_choice {
        body["tool_choice"] = choice.clone();
    }
}
