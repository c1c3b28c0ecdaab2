//! Comparing a case's requests with what the plan asked. This is a pure function of what a run records.
//!
//! A mismatch says that the server did something else than was asked. A warning says that a figure may mislead.
//!
//! # Warnings on a case
//!
//! - `usage-missing`: The server gave no token counts.
//! - `count-suspect`: Its count does not fit the text that it streamed, so there is no decode rate.
//! - `hidden-tokens`: It generated tokens that it did not stream, so there is no prefill rate.
//! - `model-reloaded`: It loaded its model again during a request, so there is no prefill rate.
//! - `prompt-cut`: It counted under 90% of the tokens that a task's words must be. With a tokenizer, any shortfall
//!   beyond two tokens a message is a mismatch. A cut that is shorter than the chat template cannot be seen, and a task
//!   of under 64 tokens is not checked.
//! - `length-estimated`: Nothing could count tokens beforehand, and a prompt missed its length by at most 5% or two
//!   tokens.
//! - `content-filter`: The server's filter withheld some or all of an answer. The request counts as one that worked.
//! - `first-chunk-estimated`: The first chunk's tokens were estimated from its length.
//! - `not-streamed`: An answer arrived all at once, so it has no decode rate.
//! - `held-back`: The start of an answer arrived in a rush, so it has no prefill rate.
//! - `no-finish-reason`: A stream ended without one.
//! - `cache-unknown`: A prompt may have been cached and the server does not say, so there is no prefill rate.
//! - `cached-by-resume`: A running server had a task cached that a stopped or retried attempt may have sent, so there
//!   is no prefill rate.
//! - `turn-cached`, `conversation-cut`: A new turn of a [conversation](traffic.md#conversations) was cached already; a
//!   failed turn ended one.
//! - `no-drafts`: N-gram speculation proposed nothing.
//! - `resent`: The server closed a connection that was kept alive without reading the request, which was sent again.

use std::fmt::Display;

use super::suite::Task;
use super::{Lengths, ServedSpec, Spec};
use crate::format::{CaseOutcome, CountedBy, Mismatch, RequestSample, Setting, Warning};

/// The most that a chat template has in common between different prompts. Common templates stay near 30 tokens.
pub const TEMPLATE_TOKENS: u64 = 40;

/// The purpose of the setup call that measures the tokens which a server puts around a prompt, and its text's length.
pub const CALIBRATION: &str = "calibration";
pub const CALIBRATION_TOKENS: u64 = 8;

/// The code of the warning that prompts missed their length because nothing could count their tokens.
pub const LENGTH_ESTIMATED: &str = "length-estimated";

/// What a mismatch is called if a chat template leaves a task's tools out of the prompt.
pub const TOOLS: &str = "tools";

/// Different prose can open with the same few words by chance.
const CHANCE_TOKENS: u64 = 8;

/// Caches keep whole blocks of up to this many tokens, so they may hold that much less than was sent.
const BLOCK_TOKENS: u64 = 32;

/// Where nothing can count tokens, a prompt may miss its length by this share, or by two tokens, without a mismatch.
const ESTIMATE_TOLERANCE: f64 = 0.05;

/// Without a tokenizer, a prompt seems cut if the server counted less than this share of the tokens that it must have.
const CUT_SHARE: f64 = 0.9;

/// A message may be this many tokens shorter within a chat template than alone, since tokens can merge at its two ends.
const MERGED_TOKENS: u64 = 2;

/// A prompt of fewer tokens than this is shorter than any context, so it is never taken for cut.
pub const SHORTEST_CUT_PROMPT: u64 = 64;

/// A request of the case, with what is needed to judge it.
pub struct AnsweredRequest<'a> {
    pub warmup: bool,
    pub request: &'a RequestSample,
    pub has_reasoning: bool,
    /// The task that was sent, or `None` for a synthetic prompt.
    pub task: Option<&'a Task>,
    /// The number of tokens in the task's text, if a tokenizer has counted them.
    pub task_tokens: Option<u64>,
    /// The lengths that a generated request asked for, if they are known.
    pub lengths: Option<Lengths>,
}

/// What was learned of the server, by which its answers are judged.
#[derive(Clone, Copy)]
pub struct ServerFacts {
    /// The tokens that the server puts around a synthetic prompt.
    pub prompt_overhead: u64,
    /// The number of tokens in one block of its cache, if it says.
    pub cache_block_tokens: Option<u64>,
    /// Whether the lengths of prompts could be counted, by the server or by a tokenizer, and not only estimated.
    pub can_count_tokens: bool,
}

/// Whether the server says that it had more of this task cached than its chat template.
pub fn found_task_cached(task: &Task, request: &RequestSample) -> bool {
    request.cached_tokens.is_some_and(|cached| cached > most_template_tokens(task, request))
}

/// Returns how many leading tokens of a task's prompt can be those of the chat template.
fn most_template_tokens(task: &Task, request: &RequestSample) -> u64 {
    let Some(prompt_tokens) = request.prompt_tokens else { return TEMPLATE_TOKENS };
    // Each word of the task is at least one token that is not the template's. At least 2 are taken off, so that a prompt
    // which was cached up to its last token never passes as harmless.
    prompt_tokens.saturating_sub(task.words().max(2)).min(TEMPLATE_TOKENS)
}

/// Adds mismatches and warnings to a case's outcome. Only the first of each kind is kept: the samples show the rest.
pub struct RequestFindings<'a> {
    pub spec: &'a Spec,
    pub server: ServerFacts,
    pub outcome: &'a mut CaseOutcome,
}

impl RequestFindings<'_> {
    /// Checks each measured request that worked, and then all requests together.
    pub fn check(&mut self, requests: &[AnsweredRequest<'_>]) {
        let Some(served) = self.spec.served() else { return };
        for answered in requests {
            self.check_conversation_is_whole(answered);
            if answered.request.was_resent {
                let message = "the server closed a kept connection without reading a request, which was then sent \
                               on a new one and timed from there";
                self.warn("resent", message);
            }
            if answered.warmup || answered.request.error.is_some() {
                continue;
            }
            self.check_stream(answered.request);
            if let Some(lengths) = answered.lengths {
                self.check_lengths(lengths, answered.request);
            }
            if matches!(self.spec, Spec::Tasks(tasks) if tasks.thinking == Some(false)) {
                self.check_no_reasoning(answered);
            }
            if let Some(task) = answered.task {
                self.check_prompt_is_whole(task, answered);
                self.check_turn_is_new(task, answered.request);
            }
            self.check_cache(served, answered);
        }
        self.check_speculation(served, requests);
    }

    fn check_conversation_is_whole(&mut self, answered: &AnsweredRequest<'_>) {
        if let (Some(task), Some(turn), Some(_)) = (answered.task, answered.request.turn, &answered.request.error)
            && turn < task.turn_count()
        {
            self.warn("conversation-cut", "a request failed, so the later turns of its conversation were not sent");
        }
    }

    /// Warns if the server had cached what the user says in this turn, which it can only know from an earlier round.
    fn check_turn_is_new(&mut self, task: &Task, request: &RequestSample) {
        let (Some(_), Some(cached), Some(prompt_tokens)) = (request.turn, request.cached_tokens, request.prompt_tokens)
        else {
            return;
        };
        let new_words = task.said_by(request.turn).last().map_or(0, |said| said.text().split_whitespace().count());
        if prompt_tokens.saturating_sub(cached) < (new_words as u64 / 2).max(2) {
            self.warn(
                "turn-cached",
                "the server had a new turn of a conversation cached already, as from an earlier round or launch, \
                 so its ttft_ms is too good; restart the server, or use a larger suite and fewer repetitions",
            );
        }
    }

    /// Adds a mismatch if the model reasoned, whether the server streamed that or only counted it.
    fn check_no_reasoning(&mut self, answered: &AnsweredRequest<'_>) {
        if answered.has_reasoning {
            self.mismatch(Setting::Thinking, "off", "reasoning");
        } else if let Some(tokens) = answered.request.reasoning_tokens
            && tokens > 0
            && answered.request.hid_tokens
        {
            let observed = format!("{tokens} tokens of hidden reasoning");
            self.add_mismatch(Mismatch::new(Setting::Thinking, "off", observed).unknown_to_first_analysis());
        }
    }

    /// Warns of a stream from which rates cannot be taken at face value.
    fn check_stream(&mut self, request: &RequestSample) {
        match (request.counted_by, request.prompt_tokens) {
            (Some(CountedBy::Server), Some(_)) => {}
            (Some(CountedBy::Estimate), _) => self.warn(
                "usage-missing",
                "the server gave no token counts; generated tokens are an estimate from the text",
            ),
            _ => self.warn(
                "usage-missing",
                "the server gave no token counts, so rates that need them are absent; a `tokenizer` gives estimates",
            ),
        }
        if request.arrived_at_once() {
            self.warn(
                "not-streamed",
                "an answer arrived all at once, as through a buffering proxy, so it has no decode rate, \
                 and its first token means little",
            );
        } else if request.was_held_back {
            self.warn(
                "held-back",
                "an answer began with a rush of chunks, as through a buffering proxy; ttft_ms includes their time, so \
                 such a request has no prefill rate, and a decode rate only from the tokens that came after them",
            );
        }
        if request.hid_tokens {
            self.warn(
                "hidden-tokens",
                "the server generated tokens that it did not stream, such as reasoning; ttft_ms may include their \
                 time, so such a request has no prefill rate",
            );
        }
        if request.waited_for_a_load() {
            self.warn(
                "model-reloaded",
                "the server loaded its model again during a request; ttft_ms includes that, \
                 so such a request has no prefill rate",
            );
        }
        if request.first_chunk_estimated {
            self.warn(
                "first-chunk-estimated",
                "chunks held several tokens and no counts, so the first chunk's share is estimated by its length",
            );
        }
        // The tokens of the first chunk are known whenever the stream can be squared with the count.
        if request.gen_tokens.is_some() && request.chunks > 0 && request.first_chunk_tokens.is_none() {
            self.warn(
                "count-suspect",
                "the count of generated tokens does not fit the text that was streamed, so such a request has no \
                 decode rate; a `tokenizer` may settle it",
            );
        }
        if request.was_filtered() {
            self.warn(
                "content-filter",
                "the server's filter withheld an answer or the rest of one; such a request counts as one that worked, \
                 so rates of requests may be too high",
            );
        }
        if request.finish_reason.is_none() {
            self.warn("no-finish-reason", "a stream ended without saying why, so its answer may have been cut short");
        }
    }

    /// Adds a mismatch if a generated prompt or its answer is seen to differ from the length that the plan asked for.
    fn check_lengths(&mut self, asked: Lengths, request: &RequestSample) {
        let asked_prompt = asked.prompt_tokens;
        if let Some(seen) = request.prompt_tokens
            && seen != asked_prompt
        {
            let tolerance = ((asked_prompt as f64 * ESTIMATE_TOLERANCE) as u64).max(2);
            if self.server.can_count_tokens || seen.abs_diff(asked_prompt) > tolerance {
                self.mismatch(Setting::PromptTokens, asked_prompt, seen);
            } else {
                self.warn(
                    LENGTH_ESTIMATED,
                    "nothing could count a prompt's tokens beforehand, so some prompts missed their length by a \
                     little; rates use the server's counts, and a `tokenizer` makes the lengths exact",
                );
            }
        }

        let finish_reason = request.finish_reason.as_deref().unwrap_or("none");
        match (request.counted_by, request.gen_tokens) {
            (Some(CountedBy::Server), Some(seen)) if seen == asked.gen_tokens => {}
            (Some(CountedBy::Server), Some(seen)) => {
                let observed = format!("{seen}, with finish reason {finish_reason}");
                self.mismatch(Setting::GenTokens, asked.gen_tokens, observed);
            }
            // Without the server's count, only the finish reason can show that the answer was too short.
            _ if finish_reason == "stop" => self.mismatch(Setting::GenTokens, asked.gen_tokens, "an early end of text"),
            _ => {}
        }
    }

    /// Adds a mismatch if the cached tokens are not about the case's `depth`, are more than its `shared-prefix`, or show
    /// reuse that the plan forbids. If the server gives no count, warns where a cache could have been used.
    fn check_cache(&mut self, served: &ServedSpec, answered: &AnsweredRequest<'_>) {
        if answered.request.cached_by_earlier_attempt {
            return self.warn(
                "cached-by-resume",
                "a task was sent again after its launch was stopped or retried, and the running server had it cached, \
                 so it has no prefill rate, and its ttft_ms is that of a cache hit",
            );
        }
        let Some(cached) = answered.request.cached_tokens else {
            if answered.request.may_be_cached {
                self.warn(
                    "cache-unknown",
                    "a prompt may have been cached and the server does not say, so it has no prefill rate, \
                     and its ttft_ms may be that of a cache hit",
                );
            }
            return;
        };
        let (depth, shared_prefix) = match self.spec {
            Spec::Synthetic(synthetic) => (synthetic.depth, synthetic.shared_prefix),
            _ => (0, 0),
        };
        let harmless = self.harmless_cached_tokens(answered);
        let observed = format_args!("{cached} cached tokens");
        if depth > 0 {
            if cached < self.least_cached_of(depth) || cached > depth.saturating_add(harmless) {
                self.mismatch(Setting::Depth, depth, observed);
            }
        } else if shared_prefix > 0 {
            if cached > shared_prefix.saturating_add(harmless) {
                self.mismatch(Setting::SharedPrefix, shared_prefix, observed);
            }
        } else if !served.allows_prompt_cache && cached > harmless {
            self.mismatch(Setting::PromptCache, "off", observed);
        }
    }

    /// Returns the fewest tokens that a cache which works may hold of a prefix of `depth` tokens.
    fn least_cached_of(&self, depth: u64) -> u64 {
        // Blocks of the usual size may take no more than half of a small depth.
        let with_usual_blocks = depth - BLOCK_TOKENS.min(depth / 2);
        match self.server.cache_block_tokens {
            // Only whole blocks are reused. A depth of less than one block is not measured at all.
            Some(block) if block > 0 && depth >= block => with_usual_blocks.min((depth - block).max(block)),
            _ => with_usual_blocks,
        }
    }

    /// Adds a mismatch if the server counted fewer tokens than a tokenizer finds in the task. Without a tokenizer it adds
    /// a warning, if there are clearly fewer than the task's words must be.
    fn check_prompt_is_whole(&mut self, task: &Task, answered: &AnsweredRequest<'_>) {
        let Some(counted) = answered.request.prompt_tokens else { return };
        // Some servers leave the cached tokens out of their count.
        let cached = answered.request.cached_tokens.unwrap_or(0);
        let seen = if cached > counted { counted + cached } else { counted };
        let id = &task.id;
        if let Some(tokens) = answered.task_tokens {
            let least = tokens.saturating_sub(MERGED_TOKENS * task.messages.len() as u64);
            let is_whole_with_cached = (least..=tokens + TEMPLATE_TOKENS).contains(&(counted + cached));
            if tokens >= SHORTEST_CUT_PROMPT && seen < least && !is_whole_with_cached {
                let asked = format_args!("the {tokens} of task `{id}`");
                let observed = format!("{counted}, so the server cut the prompt");
                self.add_mismatch(Mismatch::new(Setting::PromptTokens, asked, observed).unknown_to_first_analysis());
            }
            return;
        }
        let least = task.least_tokens();
        if least >= SHORTEST_CUT_PROMPT && (seen as f64) < least as f64 * CUT_SHARE {
            let length =
                if least == task.words() { format!("{least} words") } else { format!("at least {least} tokens") };
            let message = format!(
                "task `{id}` has {length} but the server counted {counted} tokens, so it seems to have cut the prompt; \
                 give the server a larger context"
            );
            self.warn("prompt-cut", &message);
        }
    }

    /// How many leading tokens this prompt can share with a different one, so that finding them cached is no reuse.
    fn harmless_cached_tokens(&self, answered: &AnsweredRequest<'_>) -> u64 {
        match answered.task {
            None => self.server.prompt_overhead + CHANCE_TOKENS,
            Some(task) => most_template_tokens(task, answered.request),
        }
    }

    /// Adds a mismatch, or for `ngram` a warning, if the plan asks for speculative decoding and no request had a
    /// drafted token. Only requests with the server's own timings are judged, since that count comes with those.
    fn check_speculation(&mut self, served: &ServedSpec, requests: &[AnsweredRequest<'_>]) {
        let Some(method) = &served.speculation else { return };
        let mut could_have_drafted = false;
        for timing in requests.iter().filter_map(|answered| answered.request.server) {
            // An answer of two tokens leaves no room for a draft.
            if timing.gen_tokens.unwrap_or(0) <= 2 {
                continue;
            }
            if timing.drafted.unwrap_or(0) > 0 {
                return;
            }
            could_have_drafted = true;
        }
        if !could_have_drafted {
            return;
        }
        if method == "ngram" {
            // This method drafts only when the text repeats itself, so it may be working all the same.
            self.warn("no-drafts", "n-gram speculation never proposed a token");
        } else {
            self.mismatch(Setting::Speculative, method, "no drafted token");
        }
    }

    fn warn(&mut self, code: &str, message: &str) {
        if self.outcome.warnings.iter().all(|earlier| earlier.code != code) {
            self.outcome.warnings.push(Warning::new(code, message));
        }
    }

    fn mismatch(&mut self, setting: Setting, asked: impl Display, observed: impl Display) {
        self.add_mismatch(Mismatch::new(setting, asked, observed));
    }

    fn add_mismatch(&mut self, mismatch: Mismatch) {
        let is_same_kind = |earlier: &Mismatch| {
            earlier.setting == mismatch.setting && earlier.since_analysis == mismatch.since_analysis
        };
        if !self.outcome.mismatches.iter().any(is_same_kind) {
            self.outcome.mismatches.push(mismatch);
        }
    }
}
