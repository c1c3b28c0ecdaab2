//! What a run stores of one request: its sample, the times of its chunks, and its text.
//!
//! A field that ends in `_ns` is a point on the run's monotonic clock, unless its comment says that it is a duration.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CaseId, ToolCall};
use crate::util::Sha256;

/// Up to this many chunks can arrive together by chance. More than that have been held back.
pub const CHUNKS_BY_CHANCE: u64 = 4;

/// Chunks that follow the first within this time, and within a tenth of the mean gap, were sent in one piece with it.
pub const SAME_MOMENT_NS: u64 = 1_000_000;

/// One request to a model. Times are on the run's clock. A time or a count is null if it is unknown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Request")]
pub struct RequestSample {
    /// The request's position in its round, counted from 0.
    pub index: u64,
    /// The id of the suite's task that the request asked. A synthetic request has none.
    pub task: Option<String>,
    /// The request's turn in its conversation, counted from 1. Only a suite with conversations has turns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u32>,
    /// The reason why the request failed, if it did.
    pub error: Option<String>,
    /// The server's reason for ending the answer, such as `stop` or `length`.
    pub finish_reason: Option<String>,
    /// When the request was due to be sent. Only a case with a `rate` or a trace's times has a schedule.
    pub scheduled_ns: Option<u64>,
    /// The time just before the request was written, on a connection that was already open.
    pub sent_ns: u64,
    /// When the first text arrived, whether it was reasoning or part of the answer.
    pub first_token_ns: Option<u64>,
    /// When the first visible text of the answer arrived, after any reasoning.
    pub first_answer_ns: Option<u64>,
    /// When the last chunk arrived.
    pub last_token_ns: Option<u64>,
    /// When the response ended or the request failed.
    pub end_ns: u64,
    /// The number of chunks, which are the events of the stream that carried tokens.
    pub chunks: u64,
    /// The number of tokens in the prompt, cached ones included.
    pub prompt_tokens: Option<u64>,
    /// The number of prompt tokens that the server found in its cache.
    pub cached_tokens: Option<u64>,
    /// The number of generated tokens, reasoning included.
    pub gen_tokens: Option<u64>,
    /// Where `gen_tokens` comes from.
    pub counted_by: Option<CountedBy>,
    /// The number of tokens that were generated up to and including the first chunk of text.
    pub first_chunk_tokens: Option<u64>,
    /// Whether `first_chunk_tokens` was estimated from the length of that chunk's text.
    pub first_chunk_estimated: bool,
    /// The server's own counts and timings, if it gave any.
    pub server: Option<ServerTiming>,
    /// The digest of the generated text: the reasoning, a NUL character, and the answer.
    pub output: Option<Sha256>,
    /// The result of each of the task's checks, in the suite's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
    /// The stretch of the answer whose tokens and times are both known. Runs of analysis version 1 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decode: Option<DecodeSpan>,
    /// The number of generated tokens that the server says were reasoning, if it says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    /// Whether the server generated more than a few tokens that it never streamed, so that the wait for the first
    /// text may hold more than the prompt's time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hid_tokens: bool,
    /// Whether the first chunks, or all of them, came in a rush as from a buffer, so that the wait for the first text
    /// holds the time in which they were generated.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_held_back: bool,
    /// Whether part of the prompt may have come from a cache, although the server gave no `cached_tokens`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_be_cached: bool,
    /// Whether the server had the task cached, and an earlier attempt at the same launch can have put it there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cached_by_earlier_attempt: bool,
    /// The duration for which the client sent nothing before this request, because it was clearing the server's cache.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_ns: Option<u64>,
    /// Whether the request went on a connection that had carried an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reused_connection: bool,
    /// Whether the request was sent again, because the server had closed a kept connection without reading it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_resent: bool,
    /// The longest duration from the kernel's stamp on a piece of the response until the client read it. It is absent
    /// if the kernel gave no stamps, and the times of arrival are then those of reading.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_lag_ns: Option<u64>,
    /// The longest duration that the client itself can have added to the time to the first token. It is absent if the
    /// kernel gave no stamp for that token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttft_error_ns: Option<u64>,
    /// How analysis version 1 reads the same response, where that differs. A diff against an older side uses it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub analysis_1: Option<Box<FirstReading>>,
}

impl RequestSample {
    /// A request is late if it leaves more than this after it was due.
    pub const LATE_AFTER: std::time::Duration = std::time::Duration::from_millis(20);

    /// Whether the request follows no earlier turn of a conversation.
    pub fn is_first_turn(&self) -> bool {
        self.turn.unwrap_or(1) == 1
    }

    /// Whether the request failed because the client had run out of files or of ports, which says nothing of the server.
    pub fn found_client_exhausted(&self) -> bool {
        let endings = ["(os error 24)", "(os error 99)"];
        self.error.as_ref().is_some_and(|error| endings.iter().any(|ending| error.ends_with(ending)))
    }

    /// Returns the fields that later analysis versions may read differently from the first.
    pub fn reading(&self) -> FirstReading {
        FirstReading {
            failed: self.error.is_some(),
            first_answer_ns: self.first_answer_ns,
            last_token_ns: self.last_token_ns,
            gen_tokens: self.gen_tokens,
            first_chunk_tokens: self.first_chunk_tokens,
            output: self.output,
            checks: self.checks.clone(),
        }
    }

    /// Turns the sample into the one that analysis version 1 would have recorded.
    pub fn revert_to_first_analysis(&mut self) {
        let Some(first) = self.analysis_1.take() else { return };
        if !first.failed {
            self.error = None;
        }
        self.first_answer_ns = first.first_answer_ns;
        self.last_token_ns = first.last_token_ns;
        self.gen_tokens = first.gen_tokens;
        self.first_chunk_tokens = first.first_chunk_tokens;
        self.output = first.output;
        self.checks = first.checks;
    }

    /// Whether the decode span, if there is one, reaches from about the first of these chunks to about the last, and has
    /// no more tokens than were generated after the first. `offsets_ns` are the chunks' times since `sent_ns`.
    pub fn decode_span_fits(&self, offsets_ns: &[u64]) -> bool {
        // A span leaves out an end of text that came late, and the last events of a stream may have no count.
        const MOST_LATER_CHUNKS: usize = 3;
        let Some(span) = self.decode else { return true };
        let later_tokens = self.gen_tokens.unwrap_or(0).saturating_sub(self.first_chunk_tokens.unwrap_or(u64::MAX));
        let last_chunks = &offsets_ns[offsets_ns.len().saturating_sub(MOST_LATER_CHUNKS + 1)..];
        (1..=later_tokens).contains(&span.tokens)
            && span.from_ns < span.to_ns
            && self.has_chunk_at(span.from_ns, offsets_ns)
            && self.has_chunk_at(span.to_ns, last_chunks)
            && (self.was_held_back || !self.decode_span_begins_late())
    }

    /// Whether the decode span leaves out more than the chunks that came in one piece with the first.
    pub fn decode_span_begins_late(&self) -> bool {
        let (Some(span), Some(first_ns)) = (self.decode, self.first_token_ns) else { return false };
        span.from_ns.saturating_sub(first_ns) > SAME_MOMENT_NS
    }

    /// Whether one of these chunks, given by their times since `sent_ns`, arrived at `time_ns`.
    pub fn has_chunk_at(&self, time_ns: u64, offsets_ns: &[u64]) -> bool {
        time_ns.checked_sub(self.sent_ns).is_some_and(|offset| offsets_ns.contains(&offset))
    }

    /// Whether a filter of the server's withheld the answer, or the rest of it.
    pub fn was_filtered(&self) -> bool {
        self.finish_reason.as_deref() == Some("content_filter")
    }

    /// Whether the server says that it spent most of the wait for the first token on loading its model.
    pub fn waited_for_a_load(&self) -> bool {
        // Looking up a model that is already loaded takes a server less than this.
        const SHORTEST_LOAD_NS: u64 = 500_000_000;
        let Some(ServerTiming { load_ns: Some(load_ns), .. }) = self.server else { return false };
        let wait_ns = self.first_token_ns.unwrap_or(self.end_ns).saturating_sub(self.sent_ns);
        load_ns >= SHORTEST_LOAD_NS && load_ns >= wait_ns / 4
    }

    /// Whether an answer of several tokens came in one piece or one burst, and not as it was generated.
    pub fn arrived_at_once(&self) -> bool {
        // Each pair is a time for one token, and how many times longer than the stream the wait for it was. A stream
        // that is quicker than the one after more than the other is a burst. Neither is enough alone, since a server
        // may be fast, and a prompt or a queue may be long.
        const BURSTS: [(u64, u64); 2] = [(1_000_000, 10), (2_000_000, 20)];
        let (Some(first_ns), Some(last_ns)) = (self.first_token_ns, self.last_token_ns) else { return false };
        let Some(generated @ 2..) = self.gen_tokens else { return false };
        // An end of text that came late is no part of the decode span, and must not hide a burst before it.
        let stream_ns = self.decode.map_or(last_ns, |span| span.to_ns).saturating_sub(first_ns);
        if stream_ns == 0 || self.chunks <= CHUNKS_BY_CHANCE {
            return stream_ns == 0;
        }
        if let Some(ServerTiming { gen_ns: Some(gen_ns), .. }) = self.server
            && !self.hid_tokens
        {
            return stream_ns < gen_ns / 2;
        }
        let later_tokens = generated.saturating_sub(self.first_chunk_tokens.unwrap_or(generated)).max(self.chunks - 1);
        let wait_ns = first_ns.saturating_sub(self.sent_ns);
        BURSTS.iter().any(|(token_ns, times)| stream_ns / later_tokens < *token_ns && stream_ns < wait_ns / times)
    }
}

/// Some generated tokens, and the time in which exactly those arrived.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DecodeSpan {
    /// When the first tokens of the answer had arrived. They are not among `tokens`.
    pub from_ns: u64,
    /// When the last of `tokens` arrived.
    pub to_ns: u64,
    pub tokens: u64,
}

/// The fields of a request that analysis version 1 may fill in differently. Each means what it does in the request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FirstReading {
    pub failed: bool,
    pub first_answer_ns: Option<u64>,
    pub last_token_ns: Option<u64>,
    pub gen_tokens: Option<u64>,
    pub first_chunk_tokens: Option<u64>,
    pub output: Option<Sha256>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
}

/// Who counted the generated tokens of a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CountedBy {
    /// The server stated the count.
    Server,
    /// The client tokenised the whole text again, which need not give the tokens that were generated.
    Estimate,
}

/// The server's own account of a request. A field is null if the server does not state it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerTiming {
    /// The number of prompt tokens that the server computed, which leaves out cached ones.
    pub prompt_tokens: Option<u64>,
    /// The duration of computing those tokens.
    pub prompt_ns: Option<u64>,
    /// The number of generated tokens.
    pub gen_tokens: Option<u64>,
    /// The duration from the first generated token to the last.
    pub gen_ns: Option<u64>,
    /// The number of tokens that speculative decoding proposed.
    pub drafted: Option<u64>,
    /// The number of proposed tokens that the model accepted.
    pub accepted: Option<u64>,
    /// The duration for which the request waited for its model to be loaded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub load_ns: Option<u64>,
}

/// Whether an answer passed one of its task's checks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckResult {
    pub name: String,
    pub passed: bool,
}

/// When each chunk of one request arrived. Each line of a launch's `chunks` attachment holds one of these. The case,
/// round, index and warm-up flag identify the request's sample.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChunkTimes {
    pub case: CaseId,
    pub round: u64,
    pub index: u64,
    pub warmup: bool,
    /// The duration from the request's `sent_ns` to the arrival of each chunk.
    pub offsets_ns: Vec<u64>,
}

/// An unmeasured call that prepared the server. Each line of a launch's `setup` attachment holds one of these.
#[derive(Serialize, Deserialize)]
pub struct SetupCall {
    pub case: CaseId,
    /// What the call was for, such as `priming`.
    pub purpose: String,
    /// The timings and counts, for a call that asked the model to generate.
    pub request: Option<RequestSample>,
}

/// The text that one request generated. Each line of a launch's `answers` attachment holds one of these. The case,
/// round, index and warm-up flag identify the request's sample.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AnswerText {
    pub case: CaseId,
    pub round: u64,
    pub index: u64,
    pub warmup: bool,
    pub task: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<u32>,
    pub reasoning: String,
    /// The names and arguments of any `tool_calls` are part of this too.
    pub answer: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
}

impl AnswerText {
    pub fn has_reasoning(&self) -> bool {
        !self.reasoning.trim().is_empty()
    }

    /// Returns the digest that the request's sample stores as its `output`.
    pub fn digest(&self) -> Sha256 {
        Sha256::of(format!("{}\0{}", self.reasoning, self.answer))
    }
}
