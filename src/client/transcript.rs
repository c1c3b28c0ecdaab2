//! Collects what one streamed response said and when, without drawing any conclusion. Nothing here reads a clock.
//!
//! A *chunk* is an event of the stream that carried generated tokens. A *blank* is an event whose text is empty. It may
//! have been a token without text, or no token at all.

use super::token_curve::{self, TokenArrival};
use crate::engine::{StreamEvent, ToolCallPiece};
use crate::format::{RequestSample, ToolCall};

/// This much of a failed request's reasoning, and of its answer, is kept.
const FAILED_TEXT_BYTES: usize = 4096;

/// This many names of the model are kept of one response.
const MODEL_NAMES_KEPT: usize = 4;

/// A piece of a call of a tool belongs to one of this many latest calls, or begins a new one.
const OPEN_TOOL_CALLS: usize = 64;

/// The text and the timing of one response. Events are given to `add`, and `close` ends it.
#[derive(Debug, Default)]
pub struct Transcript {
    /// The times of sending and ending, any error, and the counts and finish reason that the server stated last.
    pub stated: RequestSample,
    /// The text that came in a field for reasoning.
    pub reasoning: String,
    /// The text that came as the answer, which may have reasoning at its start.
    pub answer: String,
    /// The calls of tools so far, each with the server's index for it.
    pub tool_calls: Vec<ToolCallPiece>,
    /// How many bytes of `answer` are the names and arguments of those, and how many their ids have.
    pub tool_call_bytes: usize,
    tool_id_bytes: usize,
    /// The events that are known to have carried tokens.
    pub chunks: Vec<TokenArrival>,
    pub blanks: Vec<TokenArrival>,
    /// When the first finish reason arrived, if one has.
    pub finish_ns: Option<u64>,
    /// Whether the server's count of generated tokens is known to leave out its reasoning.
    pub counts_reasoning_apart: bool,
    /// Whether the model refused to answer.
    pub is_refusal: bool,
    /// The first few distinct names that the events gave the model.
    pub models: Vec<String>,
    /// Whether the stream has said that nothing follows.
    pub complete: bool,
    /// The bytes by which the text grows when it is stored as JSON.
    escape_bytes: usize,
}

impl Transcript {
    /// Adds an event that arrived at `time_ns`.
    pub fn add(&mut self, event: StreamEvent, time_ns: u64) {
        self.reasoning += &event.reasoning;
        self.answer += &event.answer;
        self.escape_bytes += escape_bytes_in(&event.reasoning) + escape_bytes_in(&event.answer);
        // This compares the event with the counts so far, so it comes before they are updated.
        self.note_arrival(&event, time_ns);

        for piece in event.tool_calls {
            self.add_tool_call(piece);
        }

        // Whatever an event states replaces what earlier events stated.
        let stated = &mut self.stated;
        stated.prompt_tokens = event.prompt_tokens.or(stated.prompt_tokens);
        stated.cached_tokens = event.cached_tokens.or(stated.cached_tokens);
        stated.gen_tokens = event.gen_tokens.or(stated.gen_tokens);
        stated.reasoning_tokens = event.reasoning_tokens.or(stated.reasoning_tokens);
        stated.server = event.timing.or(stated.server);
        if event.finish_reason.is_some() {
            stated.finish_reason = event.finish_reason;
            self.finish_ns.get_or_insert(time_ns);
        }
        if let Some(name) = event.model
            && !name.is_empty()
            && self.models.len() < MODEL_NAMES_KEPT
            && !self.models.contains(&name)
        {
            self.models.push(name);
        }
        self.counts_reasoning_apart |= event.counts_reasoning_apart;
        self.is_refusal |= event.is_refusal;
        self.complete |= event.last;
    }

    fn add_tool_call(&mut self, piece: ToolCallPiece) {
        let ToolCall { id, name, arguments } = &piece.call;
        self.tool_call_bytes += name.len() + arguments.len();
        // Without an index, only a piece that names no tool goes on with an earlier call.
        let is_same_call =
            |known: &&mut ToolCallPiece| known.index == piece.index && (piece.index.is_some() || name.is_empty());
        match self.tool_calls.iter_mut().rev().take(OPEN_TOOL_CALLS).find(is_same_call) {
            Some(ToolCallPiece { call, .. }) => {
                // Some servers repeat the whole name with every piece.
                if call.name != *name {
                    call.name += name;
                }
                call.arguments += arguments;
            }
            None => {
                self.tool_id_bytes += id.len();
                self.tool_calls.push(piece);
            }
        }
    }

    pub fn whole_tool_calls(&self) -> Vec<ToolCall> {
        self.tool_calls.iter().map(|piece| piece.call.clone()).collect()
    }

    /// Keeps the event's time if it is a chunk or a blank. Other events, such as one that only names a role, have none.
    fn note_arrival(&mut self, event: &StreamEvent, time_ns: u64) {
        let text_bytes = event.reasoning.len() + event.answer.len();
        let arrival = TokenArrival {
            time_ns,
            answer_bytes: self.answer.len(),
            text_bytes: text_bytes as u32,
            most_tokens: token_curve::most_tokens_in(&event.reasoning) + token_curve::most_tokens_in(&event.answer),
            running_count: event.gen_tokens.unwrap_or(0),
        };
        if text_bytes > 0 {
            self.chunks.push(arrival);
            return;
        }

        let generation_has_ended = self.stated.finish_reason.is_some();
        if generation_has_ended {
            return;
        }
        // A server that sends its running count with every chunk reveals a token without text, such as the end of text.
        let count_rose = event.gen_tokens > self.stated.gen_tokens;
        if self.first_running_count().is_some() && count_rose {
            self.chunks.push(arrival);
        } else if event.blank && event.finish_reason.is_none() {
            self.blanks.push(arrival);
        }
    }

    /// Returns the count of generated tokens that came with the first chunk, if one did.
    pub fn first_running_count(&self) -> Option<u64> {
        self.chunks.first().map(|chunk| chunk.running_count).filter(|count| *count > 0)
    }

    /// Ends the transcript. `error` says why the request failed, if it did; only the start of its text is then kept.
    pub fn close(&mut self, end_ns: u64, error: Option<String>) {
        if error.is_some() {
            for text in [&mut self.reasoning, &mut self.answer] {
                text.truncate(text.floor_char_boundary(FAILED_TEXT_BYTES));
            }
            self.escape_bytes = escape_bytes_in(&self.reasoning) + escape_bytes_in(&self.answer);
            self.blanks = Vec::new();
            (self.tool_calls, self.tool_call_bytes, self.tool_id_bytes) = (Vec::new(), 0, 0);
        }
        // A transcript is kept until its burst is over, so it gives back its spare capacity.
        self.reasoning.shrink_to_fit();
        self.answer.shrink_to_fit();
        self.chunks.shrink_to_fit();
        let stated = &mut self.stated;
        stated.end_ns = end_ns;
        stated.error = error;
        // Some servers send 0 where they have not counted. No prompt has 0 tokens, and neither has an answer with text.
        stated.prompt_tokens = stated.prompt_tokens.filter(|count| *count > 0);
        if !self.chunks.is_empty() {
            stated.gen_tokens = stated.gen_tokens.filter(|count| *count > 0);
        }
    }

    /// Returns all generated text. It is counted whole, because counting chunk by chunk would give too many tokens.
    pub fn whole_text(&self) -> String {
        format!("{}{}", self.reasoning, self.answer)
    }

    /// Returns about how many bytes of memory the transcript's content takes.
    pub fn held_bytes(&self) -> usize {
        let arrivals = self.chunks.len() + self.blanks.len();
        let names = self.models.iter().chain(&self.stated.finish_reason).map(String::len).sum::<usize>();
        let calls = self.tool_call_bytes + self.tool_id_bytes + self.tool_calls.len() * size_of::<ToolCallPiece>();
        self.reasoning.len()
            + self.answer.len()
            + self.escape_bytes
            + names
            + calls
            + arrivals * size_of::<TokenArrival>()
    }
}

/// Returns how many bytes JSON adds to a text in escaping it, at most.
fn escape_bytes_in(text: &str) -> usize {
    let mut added = 0;
    for byte in text.bytes() {
        added += match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
            0..0x20 => 5,
            _ => 0,
        };
    }
    added
}
