//! How the current analysis version reads a response: which text is reasoning, and which tokens were streamed when.

use super::{ReadResponse, think_tags};
use crate::client::token_curve::{self, MARKUP_TOKENS, StreamedTokens, TokenArrival, TokenCurve};
use crate::client::transcript::Transcript;
use crate::format::{CHUNKS_BY_CHANCE, CountedBy, RequestSample};

/// The finish reason of an answer that was cut off by its limit of tokens.
const CUT_OFF: &str = "length";

/// Reads the transcript. `recount` is a tokenizer's count of the text, if `needs_recount` called for one.
pub fn read(transcript: &Transcript, recount: Option<u64>) -> ReadResponse {
    let mut sample = transcript.stated.clone();
    let counts = ServerCounts::of(transcript, recount);
    if let Some(counts) = counts {
        sample.gen_tokens = Some(counts.generated);
        sample.counted_by = Some(CountedBy::Server);
        sample.hid_tokens = counts.hidden > 0;
    } else if recount.is_some() {
        sample.gen_tokens = recount;
        sample.counted_by = Some(CountedBy::Estimate);
    }
    if sample.error.is_none() && has_no_token(transcript) {
        let reason = sample.finish_reason.as_deref().unwrap_or_default();
        sample.error = Some(format!("the stream ended with `{reason}` before any token"));
    }

    let mut chunks = transcript.chunks.clone();
    if let Some(streamed) = streamed_tokens(transcript, counts, recount) {
        match streamed.curve() {
            Some(curve) => apply_curve(&curve, counts, &mut sample, &mut chunks),
            None => sample.hid_tokens |= streamed.has_surplus(),
        }
    }

    let (inline_reasoning, answer) = split_inline_reasoning(transcript);
    let reasoning = format!("{}{inline_reasoning}", transcript.reasoning);
    let mut response = ReadResponse::new(sample, &chunks, &transcript.answer, reasoning, answer);
    response.sample.was_held_back |= response.sample.decode_span_begins_late();
    // Running counts may go beyond the final one, or end long before the stream does.
    if !response.sample.decode_span_fits(&response.offsets_ns) {
        response.sample.decode = None;
        response.sample.first_chunk_tokens = None;
    }
    if response.sample.arrived_at_once() {
        response.sample.decode = None;
        response.sample.was_held_back = response.sample.chunks > CHUNKS_BY_CHANCE;
    }
    response
}

/// Whether a tokenizer should count the text, because the server gave no count, or the stream does not show exactly
/// which chunks the counted tokens came in.
pub fn needs_recount(transcript: &Transcript) -> bool {
    if transcript.stated.error.is_some() {
        return false;
    }
    let Some(counts) = ServerCounts::of(transcript, None) else { return true };
    match streamed_tokens(transcript, Some(counts), None) {
        Some(streamed) => streamed.curve().is_none_or(|curve| curve.is_estimated),
        None => counts.is_summarised,
    }
}

/// The server's counts of one answer, in terms that mean the same for every server.
#[derive(Clone, Copy)]
struct ServerCounts {
    /// All generated tokens, reasoning included.
    generated: u64,
    /// The tokens of reasoning that the server states and did not stream, or streamed only a summary of.
    hidden: u64,
    /// Whether some text was streamed in place of the hidden reasoning.
    is_summarised: bool,
}

impl ServerCounts {
    /// Returns `None` if the server gave no count.
    fn of(transcript: &Transcript, recount: Option<u64>) -> Option<Self> {
        let stated = transcript.stated.gen_tokens?;
        let reasoning = transcript.stated.reasoning_tokens.unwrap_or(0);
        let streamed = StreamedReasoning::of(transcript);
        let is_stated_apart = transcript.counts_reasoning_apart || reasoning > stated;
        let total = if is_stated_apart { stated + reasoning } else { stated };

        // Text has at least one byte for each token, apart from the two tags around reasoning.
        let cannot_be_whole = reasoning > streamed.bytes + 2;
        // A running count or a tokenizer can show that the text is more tokens than it seems.
        let is_shown_whole = transcript.first_running_count().is_some()
            || recount.is_some_and(|recount| token_curve::recount_agrees(total, recount, MARKUP_TOKENS));
        let seems_short = reasoning > streamed.most_tokens + token_curve::tolerance_of(reasoning) + MARKUP_TOKENS;
        let hidden = if cannot_be_whole || (seems_short && !is_shown_whole) { reasoning } else { 0 };

        // Some servers leave reasoning out of their count. That shows if too little of the count is left for the chunks.
        // The chunks of a summary are in no count.
        let summary_chunks = if hidden > 0 { streamed.chunks } else { 0 };
        let least = transcript.chunks.len() as u64 - summary_chunks + hidden;
        let is_too_low = stated < least && stated + reasoning >= least;
        let generated = if is_too_low { stated + reasoning } else { total };
        Some(Self { generated, hidden, is_summarised: hidden > 0 && streamed.has_text })
    }
}

/// How much reasoning was streamed, in its own field or at the start of the answer.
struct StreamedReasoning {
    bytes: u64,
    has_text: bool,
    /// The number of chunks that held any of it.
    chunks: u64,
    /// The most tokens that it is likely to be.
    most_tokens: u64,
}

impl StreamedReasoning {
    fn of(transcript: &Transcript) -> Self {
        let (inline, answer) = split_inline_reasoning(transcript);
        let answer_from = transcript.answer.len() - answer.len();
        let mut streamed = Self {
            bytes: (transcript.reasoning.len() + inline.len()) as u64,
            has_text: !transcript.reasoning.is_empty() || !inline.trim().is_empty(),
            chunks: 0,
            most_tokens: transcript.blanks.len() as u64,
        };
        let mut bytes_before = 0;
        for chunk in &transcript.chunks {
            let has_reasoning_field = chunk.text_bytes as usize > chunk.answer_bytes - bytes_before;
            if has_reasoning_field || bytes_before < answer_from {
                streamed.chunks += 1;
                streamed.most_tokens += u64::from(chunk.most_tokens);
            }
            bytes_before = chunk.answer_bytes;
        }
        streamed
    }
}

/// Gathers what is known of the streamed tokens. Returns `None` if there are none, or nothing has counted them.
fn streamed_tokens(
    transcript: &Transcript,
    counts: Option<ServerCounts>,
    recount: Option<u64>,
) -> Option<StreamedTokens<'_>> {
    let is_cut_off = transcript.stated.finish_reason.as_deref() == Some(CUT_OFF);
    let (count, natural_end_ns) = match counts {
        // A summary of reasoning is streamed text that the count knows nothing of.
        Some(counts) if counts.is_summarised => return None,
        Some(counts) => (counts.generated - counts.hidden, transcript.finish_ns.filter(|_| !is_cut_off)),
        // A count of the text alone has no end-of-text token.
        None => (recount?, None),
    };
    if transcript.chunks.is_empty() {
        return None;
    }
    let words = transcript.reasoning.split_whitespace().count() + transcript.answer.split_whitespace().count();
    Some(StreamedTokens {
        chunks: &transcript.chunks,
        blanks: &transcript.blanks,
        natural_end_ns,
        count,
        words: words as u64,
        recount,
        markup: if transcript.reasoning.is_empty() { 0 } else { MARKUP_TOKENS },
    })
}

/// Fills in what the curve says about the sample, and adds to `chunks` the tokens without text that it has found.
fn apply_curve(
    curve: &TokenCurve,
    counts: Option<ServerCounts>,
    sample: &mut RequestSample,
    chunks: &mut Vec<TokenArrival>,
) {
    let first = curve.points[0];
    // Hidden reasoning comes before the text. A running count may or may not include it already.
    let hidden = counts.map_or(0, |counts| counts.hidden);
    let is_included = first.arrival.running_count > hidden;
    sample.first_chunk_tokens = Some(if is_included { first.tokens } else { first.tokens + hidden });
    sample.first_chunk_estimated = curve.is_estimated;
    sample.hid_tokens |= curve.starts_late();
    sample.was_held_back = curve.starts_with_backlog();
    sample.decode = curve.decode_span();

    for point in &curve.points {
        let is_a_chunk_already = point.arrival.text_bytes > 0 || point.arrival.running_count > 0;
        if !is_a_chunk_already {
            chunks.push(point.arrival);
        }
    }
    chunks.sort();
}

/// Whether the stream ended as if the answer were whole, but neither sent nor counted a token. A gateway does that when
/// the server behind it is gone.
fn has_no_token(transcript: &Transcript) -> bool {
    let stated = &transcript.stated;
    let counted = stated.gen_tokens.unwrap_or(0) + stated.reasoning_tokens.unwrap_or(0);
    let is_explained = match stated.finish_reason.as_deref() {
        // Hidden reasoning can have used up the limit, unless the server says that it generated nothing.
        Some(CUT_OFF) => stated.gen_tokens.is_none(),
        _ => stated.was_filtered(),
    };
    transcript.chunks.is_empty() && counted == 0 && !is_explained
}

/// Splits the streamed answer into the reasoning at its start, if any, and the rest.
fn split_inline_reasoning(transcript: &Transcript) -> (&str, &str) {
    let is_cut_off = transcript.stated.finish_reason.as_deref() == Some(CUT_OFF);
    // A server that has a field for reasoning has already taken out any block that the chat template opened.
    let may_be_opened = transcript.reasoning.is_empty();
    think_tags::split(&transcript.answer, may_be_opened, is_cut_off)
}
