//! The events of a streamed answer, in terms that are the same for every engine.

use crate::format::{ServerTiming, ToolCall};

/// The way in which a server divides a streamed answer into events.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Framing {
    ServerSentEvents,
    JsonLines,
}

/// The content of one event. A field is `None` or empty if the event says nothing about it.
#[derive(Debug, Default, PartialEq)]
pub struct StreamEvent {
    /// The next piece of the model's reasoning.
    pub reasoning: String,
    /// The next piece of the answer.
    pub answer: String,
    /// The next pieces of any calls of tools. Their names and arguments are also the end of `answer`.
    pub tool_calls: Vec<ToolCallPiece>,
    /// Whether the event stands for a token without text. Such a token arrives as a text field that is present but
    /// empty.
    pub blank: bool,
    pub finish_reason: Option<String>,
    /// The number of tokens in the prompt, including cached ones.
    pub prompt_tokens: Option<u64>,
    /// The number of prompt tokens that the server took from its cache.
    pub cached_tokens: Option<u64>,
    /// The number of tokens generated so far.
    pub gen_tokens: Option<u64>,
    /// The number of generated tokens that were reasoning.
    pub reasoning_tokens: Option<u64>,
    /// Whether the server's total shows that `gen_tokens` leaves out `reasoning_tokens`.
    pub counts_reasoning_apart: bool,
    /// Whether the text of the answer is the model's refusal to give one.
    pub is_refusal: bool,
    /// The name that the server gives the model that is answering.
    pub model: Option<String>,
    /// The server's own measurements of the request.
    pub timing: Option<ServerTiming>,
    /// Whether this event ends the stream.
    pub last: bool,
}

/// What one event adds to a call of a tool.
#[derive(Debug, PartialEq)]
pub struct ToolCallPiece {
    /// Which of the answer's calls it belongs to. A server that sends each call whole may not say.
    pub index: Option<u64>,
    pub call: ToolCall,
}

impl StreamEvent {
    /// Adds a piece of a call, which counts as output like any text.
    pub fn add_tool_call(&mut self, index: Option<u64>, call: ToolCall) {
        self.answer += &call.name;
        self.answer += &call.arguments;
        self.tool_calls.push(ToolCallPiece { index, call });
    }
}

/// The bound on a number from a server. It is just under 2^53, above which JSON readers round whole numbers.
const RECORDABLE_LIMIT: f64 = 9e15;

/// Rounds a count or a duration that a server stated. Returns `None` if the number is missing, negative or too large
/// for a record to hold.
pub fn to_recordable_integer(number: Option<f64>) -> Option<u64> {
    let number = number?;
    if (0.0..RECORDABLE_LIMIT).contains(&number) { Some(number.round() as u64) } else { None }
}
