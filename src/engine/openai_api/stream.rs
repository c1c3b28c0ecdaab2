//! Parses the events of a streamed answer in the OpenAI API, and the errors that a server sends instead.

use compact_str::CompactString;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::engine::patterns::{QUOTED_ERROR_LENGTH, QUOTED_OUTPUT_LENGTH};
use crate::engine::stream::{StreamEvent, to_recordable_integer};
use crate::format::{ServerTiming, ToolCall};
use crate::util::text;

const NANOSECONDS_PER_MILLISECOND: f64 = 1e6;

/// The JSON of one event. Servers differ in which fields they send, so all are optional.
#[derive(Deserialize)]
struct Chunk {
    choices: Option<Vec<Choice>>,
    // Few events have these two, and boxing them keeps every other event small.
    usage: Option<Box<Usage>>,
    timings: Option<Box<Timings>>,
    error: Option<IgnoredAny>,
    model: Option<Value>,
    /// The type of the event. SGLang puts `error` here, instead of sending an `error` field.
    object: Option<CompactString>,
}

/// The next piece of one answer. It is in `text` for a bare prompt, and in `delta` for a chat.
#[derive(Deserialize)]
struct Choice {
    text: Option<String>,
    delta: Option<Delta>,
    finish_reason: Option<String>,
}

/// What an event adds to the assistant's message.
#[derive(Deserialize, Default)]
struct Delta {
    role: Option<String>,
    tool_calls: Option<Vec<Value>>,
    /// This is text, or a list of parts of which each is text or thinking.
    content: Option<Value>,
    refusal: Option<Value>,
    reasoning: Option<String>,
    reasoning_content: Option<String>,
}

/// The token counts that the OpenAI API defines.
#[derive(Deserialize, Default)]
struct Usage {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<Details>,
    total_tokens: Option<Value>,
    completion_tokens_details: Option<Value>,
    /// SGLang states this here, and not among the details.
    reasoning_tokens: Option<Value>,
}

/// The breakdown of a prompt's tokens.
#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u32>,
}

/// The counts and durations that llama-server adds to an event. A count can be -1, which `to_recordable_integer` turns
/// into `None`, like any number that is negative or too large.
#[derive(Deserialize, Default)]
struct Timings {
    /// The number of prompt tokens that came from the cache.
    cache_n: Option<f64>,
    /// The number of prompt tokens that were computed.
    prompt_n: Option<f64>,
    prompt_ms: Option<f64>,
    /// The number of tokens generated so far.
    predicted_n: Option<f64>,
    predicted_ms: Option<f64>,
    /// The number of tokens that speculative decoding proposed.
    draft_n: Option<f64>,
    draft_n_accepted: Option<f64>,
}

/// Parses the data of one event. The error is the server's own, or says why the event cannot be read.
pub fn parse_event(data: &str) -> Result<StreamEvent, String> {
    if data.trim() == "[DONE]" {
        return Ok(StreamEvent { last: true, ..StreamEvent::default() });
    }
    let parsed: Chunk = match serde_json::from_str(data) {
        Ok(parsed) => parsed,
        Err(cause) => {
            let quoted = text::shorten(data, QUOTED_OUTPUT_LENGTH);
            return Err(format!("an event is not understood ({cause}): {quoted}"));
        }
    };
    if parsed.error.is_some() || parsed.object.as_deref() == Some("error") {
        return Err(format!("the stream carried an error: {}", error_message(data)));
    }

    let server_timing = parsed.timings.as_deref().map(Timings::to_server_timing);
    // A missing object becomes one in which every count is unknown.
    let usage = parsed.usage.map(|usage| *usage).unwrap_or_default();
    let timings = parsed.timings.map(|timings| *timings).unwrap_or_default();
    let mut event = StreamEvent {
        prompt_tokens: count_prompt_tokens(&usage, &timings),
        cached_tokens: count_cached_tokens(&usage, &timings),
        gen_tokens: count_generated_tokens(&usage, &timings),
        reasoning_tokens: usage.count_reasoning_tokens(),
        counts_reasoning_apart: usage.counts_reasoning_apart(),
        model: parsed.model.and_then(into_text),
        timing: server_timing,
        ..StreamEvent::default()
    };
    let choices = parsed.choices.unwrap_or_default();
    // A request never asks for more than one answer, so there is at most one choice.
    if let Some(first_choice) = choices.into_iter().next() {
        copy_choice(first_choice, &mut event)?;
    }

    match event.finish_reason.as_deref() {
        Some(reason @ ("error" | "abort")) => Err(format!("the server ended the answer with `{reason}`")),
        _ => Ok(event),
    }
}

/// Counts the prompt's tokens, cached ones included. Returns `None` if the event does not say.
fn count_prompt_tokens(usage: &Usage, timings: &Timings) -> Option<u64> {
    if let Some(tokens) = usage.prompt_tokens {
        return Some(u64::from(tokens));
    }
    let computed = timings.prompt_n?;
    let cached = timings.cache_n?;
    to_recordable_integer(Some(computed + cached))
}

/// Counts the prompt's tokens that came from the cache. Returns `None` if the event does not say.
fn count_cached_tokens(usage: &Usage, timings: &Timings) -> Option<u64> {
    if let Some(details) = &usage.prompt_tokens_details
        && let Some(tokens) = details.cached_tokens
    {
        return Some(u64::from(tokens));
    }
    if let Some(tokens) = to_recordable_integer(timings.cache_n) {
        return Some(tokens);
    }
    // Builds of llama-server without `cache_n` still say how much of the prompt they computed.
    let total = u64::from(usage.prompt_tokens?);
    let computed = to_recordable_integer(timings.prompt_n)?;
    total.checked_sub(computed)
}

/// Counts the tokens generated so far. Returns `None` if the event does not say.
fn count_generated_tokens(usage: &Usage, timings: &Timings) -> Option<u64> {
    match usage.completion_tokens {
        Some(tokens) => Some(u64::from(tokens)),
        None => to_recordable_integer(timings.predicted_n),
    }
}

impl Usage {
    /// Counts the generated tokens that were reasoning. Returns `None` if the server does not say.
    fn count_reasoning_tokens(&self) -> Option<u64> {
        let among_details = self.completion_tokens_details.as_ref().and_then(|details| details.get("reasoning_tokens"));
        let stated = among_details.or(self.reasoning_tokens.as_ref())?.as_u64()?;
        u32::try_from(stated).ok().map(u64::from)
    }

    /// Whether the total is the sum of prompt, completion and reasoning, so that the completion lacks the reasoning.
    fn counts_reasoning_apart(&self) -> bool {
        let (Some(prompt), Some(completion), Some(reasoning @ 1..), Some(total)) =
            (self.prompt_tokens, self.completion_tokens, self.count_reasoning_tokens(), &self.total_tokens)
        else {
            return false;
        };
        total.as_u64() == Some(u64::from(prompt) + u64::from(completion) + reasoning)
    }
}

impl Timings {
    fn to_server_timing(&self) -> ServerTiming {
        ServerTiming {
            prompt_tokens: to_recordable_integer(self.prompt_n),
            prompt_ns: to_nanoseconds(self.prompt_ms),
            gen_tokens: to_recordable_integer(self.predicted_n),
            gen_ns: to_nanoseconds(self.predicted_ms),
            drafted: to_recordable_integer(self.draft_n),
            accepted: to_recordable_integer(self.draft_n_accepted),
            load_ns: None,
        }
    }
}

fn to_nanoseconds(milliseconds: Option<f64>) -> Option<u64> {
    let nanoseconds = milliseconds? * NANOSECONDS_PER_MILLISECOND;
    to_recordable_integer(Some(nanoseconds))
}

/// Copies a choice's reasoning, answer and finish reason into `event`. Tool calls count as part of the answer.
fn copy_choice(choice: Choice, event: &mut StreamEvent) -> Result<(), String> {
    let delta = choice.delta.unwrap_or_default();
    // Some servers send the same reasoning under both names, so only one of them is taken.
    event.reasoning = match delta.reasoning {
        Some(reasoning) if !reasoning.is_empty() => reasoning,
        _ => delta.reasoning_content.unwrap_or_default(),
    };

    match delta.content.or(choice.text.map(Value::String)) {
        Some(Value::String(answer)) => {
            // Empty text stands for a token without text, except in the event that only announces the speaker's role.
            event.blank = answer.is_empty() && delta.role.is_none();
            event.answer = answer;
        }
        Some(Value::Array(parts)) => copy_content_parts(&parts, event),
        Some(other) => {
            let quoted = text::shorten(&other.to_string(), QUOTED_OUTPUT_LENGTH).into_owned();
            return Err(format!("an event is not understood, since its content is neither text nor a list: {quoted}"));
        }
        None => {}
    }
    if let Some(Value::String(refusal)) = delta.refusal {
        event.is_refusal = !refusal.is_empty();
        event.answer.push_str(&refusal);
    }
    for tool_call in delta.tool_calls.unwrap_or_default() {
        event.add_tool_call(tool_call["index"].as_u64(), read_tool_call(&tool_call));
    }

    if let Some(reason) = choice.finish_reason
        && !reason.is_empty()
    {
        event.finish_reason = Some(reason);
    }
    Ok(())
}

/// Reads a call of a tool, or a piece of one. Arguments that come as an object become its JSON text.
pub fn read_tool_call(written: &Value) -> ToolCall {
    let text_of = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let function = &written["function"];
    ToolCall {
        id: text_of(&written["id"]),
        name: text_of(&function["name"]),
        arguments: text_of(&function["arguments"]),
    }
}

/// Adds the text parts of a list of content to the event's answer, and its thinking parts to the event's reasoning.
fn copy_content_parts(parts: &[Value], event: &mut StreamEvent) {
    for part in parts {
        event.answer.push_str(text_of_part(part));
        match &part["thinking"] {
            Value::Array(thoughts) => event.reasoning.extend(thoughts.iter().map(text_of_part)),
            thought => event.reasoning.push_str(text_of_part(thought)),
        }
    }
}

/// Returns the text of a part that is a string or has a `text` field. Any other part, such as an image, has none.
fn text_of_part(part: &Value) -> &str {
    part.as_str().or(part["text"].as_str()).unwrap_or_default()
}

fn into_text(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        _ => None,
    }
}

/// Extracts the message from the body of an error, in whichever of the usual JSON shapes it came, and shortens it.
/// A body of any other shape is itself the message.
pub fn error_message(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let usual_places = [&parsed["error"]["message"], &parsed["error"], &parsed["message"], &parsed["detail"]];
    let message = usual_places.into_iter().find_map(Value::as_str).unwrap_or(body);
    text::shorten(message.trim(), QUOTED_ERROR_LENGTH).into_owned()
}
