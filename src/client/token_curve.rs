//! The one place where a stream's times and a server's counts are made to describe the same tokens.
//!
//! A server may put several tokens in a chunk, generate tokens that it never streams, or count other tokens than it
//! streams. A *curve* says how many tokens had arrived by the time of each chunk. Every rate comes from the curve, and
//! where the stream cannot be squared with the count there is no curve, and so no rate.
//!
//! # Which tokens a rate counts
//!
//! A stream shows when text arrived, and the server's count shows how many tokens there were. The two need not describe
//! the same tokens, so `plan` first works out how many tokens had arrived with each chunk. It takes the first way that
//! fits:
//!
//! - Sends a running count, as llama.cpp, vLLM and SGLang do: That count.
//! - Counts one token for each chunk, perhaps with empty chunks and an end-of-text token: One.
//! - Counts as many tokens as the text can be: Shared out by the length of the text, with the warning
//!   `first-chunk-estimated`.
//! - Counts clearly more or fewer: Unknown. The request has no decode rate, and the case gets the warning
//!   `count-suspect`.
//!
//! Reasoning that the server counts and does not stream is taken off first. Such a request has no prefill rate, because
//! the wait for its first text holds that reasoning too. If the server streams a summary in its place, which shows as
//! fewer tokens of reasoning than it states, there is no decode rate either.
//!
//! To judge what a text can be, `plan` asks the `tokenizer` or the server's own, and that count decides. Without
//! either, it takes a word of any script that comes alone for one token. It allows other text a token for every three
//! Latin letters or one Chinese character, which is up to about twice the usual number. So in a stream whose chunks
//! hold several words and no counts, only a tokenizer finds hidden tokens that are fewer than the streamed ones.
//!
//! A proxy may hold chunks back, and then let them go in a rush. Where more than four came that way, the request has no
//! prefill rate.
//!
//! | Held back | How it shows | Decode rate |
//! |---|---|---|
//! | The whole answer | The stream took under half of the server's own generation time. Without that time: tokens came under 1 ms apart after a wait of ten times the stream, or under 2 ms apart after twenty times | None |
//! | Its start | The first tokens came under 2 ms apart, and ten times as fast as the rest | That of the rest |
//!
//! Times alone cannot tell a proxy that lets go more slowly from a server with a long queue, so its pace is taken for
//! the server's. And a server that really is that fast after so long a wait gets no decode rate, unless it states its
//! own time.
//!
//! The decode rate leaves out the tokens that came in one piece with the first. An end-of-text token arrives with the
//! finish reason. It counts only if that follows the last text after half to twice the time of a token.

use crate::format::{CHUNKS_BY_CHANCE, DecodeSpan, SAME_MOMENT_NS};

/// A count may differ from what the stream shows by this share, which changes a rate by no more than that.
const COUNT_TOLERANCE: f64 = 0.03;

/// A parser may swallow this many tokens of markup, such as `<think>`, without counting as one that hides tokens.
pub const MARKUP_TOKENS: u64 = 4;

/// Tokens that a buffer lets go arrive less than this far apart, and `BACKLOG_SPEEDUP` times as fast as those after them.
const BACKLOG_TOKEN_NS: f64 = 2e6;
const BACKLOG_SPEEDUP: f64 = 10.0;

/// A word of up to this many bytes that arrives alone is taken for one token.
const LONGEST_TOKEN_BYTES: usize = 16;

/// An event that carried tokens, or may have. Arrivals sort in the order in which they happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct TokenArrival {
    pub time_ns: u64,
    /// The length in bytes of the streamed answer, up to and including this event.
    pub answer_bytes: usize,
    /// The length of the event's own text, reasoning included.
    pub text_bytes: u32,
    /// The most tokens that this text is likely to be.
    pub most_tokens: u32,
    /// The server's count of generated tokens so far, or 0 if the event has none.
    pub running_count: u64,
}

impl TokenArrival {
    /// Returns the arrival of the end-of-text token, which has no text and comes after all of it.
    pub fn end_of_text(time_ns: u64) -> Self {
        Self { time_ns, answer_bytes: usize::MAX, text_bytes: 0, most_tokens: 0, running_count: 0 }
    }
}

/// Returns the most tokens that the text of one chunk is likely to be. A lone word of any script is one token, since that
/// is how servers stream. Other text gets a token for every three bytes of a word, which is one Chinese character, and
/// for every other character apart from single spaces. An emoji may be a token for each of its bytes.
pub fn most_tokens_in(text: &str) -> u32 {
    let word = text.trim_matches(' ');
    if !word.is_empty() && word.len() <= LONGEST_TOKEN_BYTES && word.chars().all(char::is_alphanumeric) {
        return 1;
    }
    let mut tokens = 0;
    let mut word_bytes: u32 = 0;
    let mut previous = '.';
    for character in text.chars() {
        let bytes = character.len_utf8() as u32;
        if character.is_alphabetic() {
            word_bytes += bytes;
        } else {
            tokens += std::mem::take(&mut word_bytes).div_ceil(3);
            tokens += if bytes == 4 { bytes } else { u32::from(character != ' ' || previous == ' ') };
        }
        previous = character;
    }
    tokens += word_bytes.div_ceil(3);
    if text.is_empty() { 0 } else { tokens.max(1) }
}

/// Returns how far a count may be from what the stream shows.
pub fn tolerance_of(count: u64) -> u64 {
    (count as f64 * COUNT_TOLERANCE) as u64
}

/// Whether a tokenizer's `recount` of the text comes to the server's `count`, which may also hold an end of text and
/// some tokens of `markup`.
pub fn recount_agrees(count: u64, recount: u64, markup: u64) -> bool {
    let tolerance = tolerance_of(count) + 1;
    recount <= count + tolerance && count <= recount + tolerance + markup
}

/// What is known of the tokens of one answer.
pub struct StreamedTokens<'a> {
    /// The events that are known to have carried tokens. There is at least one.
    pub chunks: &'a [TokenArrival],
    /// The events with empty text, each of which may have been a token.
    pub blanks: &'a [TokenArrival],
    /// When the finish reason arrived, if the answer was not cut off by its limit of tokens.
    pub natural_end_ns: Option<u64>,
    /// The number of generated tokens, less those that the server says it kept to itself.
    pub count: u64,
    /// The number of words in the streamed text, of which each is at least one token.
    pub words: u64,
    /// The number of tokens in the streamed text according to a tokenizer, if one was asked.
    pub recount: Option<u64>,
    /// The most tokens that a parser can have taken out, in putting the reasoning in a field of its own.
    pub markup: u64,
}

/// How many tokens had arrived by some time.
#[derive(Debug, Clone, Copy)]
pub struct CurvePoint {
    pub arrival: TokenArrival,
    pub tokens: u64,
}

pub struct TokenCurve {
    /// The points from the first text on, in the order of their times. There is at least one.
    pub points: Vec<CurvePoint>,
    /// Whether the tokens were shared out by the length of each chunk, because chunks held several and had no counts.
    pub is_estimated: bool,
}

impl StreamedTokens<'_> {
    /// Works out when the tokens arrived. Returns `None` if the stream cannot be squared with the count.
    pub fn curve(&self) -> Option<TokenCurve> {
        if let Some(points) = self.by_running_counts().or_else(|| self.one_token_for_each_event()) {
            return Some(TokenCurve { points, is_estimated: false });
        }
        self.text_bears_out_count().then(|| TokenCurve { points: self.by_length_of_text(), is_estimated: true })
    }

    /// Whether the count is clearly higher than the streamed text can account for.
    pub fn has_surplus(&self) -> bool {
        self.count > self.recount.unwrap_or_else(|| self.most_streamed_tokens()) + MARKUP_TOKENS
    }

    /// Takes the server's own count at each chunk, if it gives counts that rise as chunks come.
    fn by_running_counts(&self) -> Option<Vec<CurvePoint>> {
        let mut points = Vec::new();
        for &arrival in self.chunks.iter().filter(|chunk| chunk.running_count > 0) {
            points.push(CurvePoint { arrival, tokens: arrival.running_count });
        }
        let (first, last) = (*points.first()?, *points.last()?);
        // One token may come as two events, so the counts need only rise by half as much as there are chunks.
        let counts_rise = points.is_sorted_by_key(|point| point.tokens)
            && (last.tokens - first.tokens + 1) * 2 >= self.chunks.len() as u64;
        if self.chunks[0].running_count == 0 || !counts_rise {
            return None;
        }
        // Some servers count the end of text only after their finish event.
        if let Some(end_ns) = self.natural_end_ns
            && self.count == last.tokens + 1
        {
            points.push(CurvePoint { arrival: TokenArrival::end_of_text(end_ns), tokens: self.count });
        }
        Some(points)
    }

    /// Gives each event one token, if that comes to the count, with or without the blanks and the end of text.
    fn one_token_for_each_event(&self) -> Option<Vec<CurvePoint>> {
        if self.has_too_many_words() {
            return None;
        }
        let end_of_text = self.natural_end_ns.map(TokenArrival::end_of_text);
        for (blanks, end) in [(&[][..], None), (self.blanks, None), (&[], end_of_text), (self.blanks, end_of_text)] {
            if (self.chunks.len() + blanks.len() + end.iter().len()) as u64 != self.count {
                continue;
            }
            let mut arrivals = [self.chunks, blanks, end.as_slice()].concat();
            arrivals.sort();
            let mut points = Vec::new();
            for (arrival, tokens) in arrivals.into_iter().zip(1..) {
                // Blanks before the first text are counted, but the curve begins with that text.
                if arrival.text_bytes > 0 || !points.is_empty() {
                    points.push(CurvePoint { arrival, tokens });
                }
            }
            return Some(points);
        }
        None
    }

    /// Whether the streamed text can be as many tokens as were counted, and need not be more. A tokenizer has the last
    /// word on that.
    fn text_bears_out_count(&self) -> bool {
        if let Some(recount) = self.recount {
            return recount_agrees(self.count, recount, self.markup);
        }
        let tolerance = tolerance_of(self.count);
        let is_too_low = self.count + tolerance < self.chunks.len() as u64 || self.has_too_many_words();
        !is_too_low && self.count <= self.most_streamed_tokens() + tolerance
    }

    /// Whether the text has so many more words than the count that the server must have counted something else.
    fn has_too_many_words(&self) -> bool {
        self.words > self.count + self.count / 8 + 1
    }

    fn most_streamed_tokens(&self) -> u64 {
        let end_of_text = u64::from(self.natural_end_ns.is_some());
        let bytes = self.text_bytes();
        // In a vocabulary of single bytes, a word is many tokens. Only an exact match shows such a vocabulary.
        if (bytes..=bytes + end_of_text).contains(&self.count) {
            return self.count;
        }
        let in_chunks: u64 = self.chunks.iter().map(|chunk| u64::from(chunk.most_tokens.max(1))).sum();
        in_chunks + self.blanks.len() as u64 + end_of_text
    }

    fn text_bytes(&self) -> u64 {
        self.chunks.iter().map(|chunk| u64::from(chunk.text_bytes)).sum()
    }

    /// Shares the count out among the chunks by the length of their text. If the finish reason came about one token's
    /// time after the last chunk, the last token was the end of text.
    fn by_length_of_text(&self) -> Vec<CurvePoint> {
        let mut points = self.share_out(self.count);
        if let Some(end_ns) = self.natural_end_ns
            && self.count > self.chunks.len() as u64
        {
            let mut with_end = self.share_out(self.count - 1);
            let end = CurvePoint { arrival: TokenArrival::end_of_text(end_ns), tokens: self.count };
            if span_of(&with_end).is_some() && keeps_pace(&with_end, end) {
                with_end.push(end);
                points = with_end;
            }
        }
        points
    }

    /// Gives the chunks `tokens` tokens in all, by the length of their text, and each at least one if there are enough.
    fn share_out(&self, tokens: u64) -> Vec<CurvePoint> {
        let tokens_per_byte = tokens as f64 / self.text_bytes().max(1) as f64;
        let chunk_count = self.chunks.len() as u64;
        let mut bytes_so_far = 0;
        let mut points = Vec::new();
        for (&arrival, chunks_so_far) in self.chunks.iter().zip(1..) {
            bytes_so_far += u64::from(arrival.text_bytes);
            let mut so_far = (bytes_so_far as f64 * tokens_per_byte).round() as u64;
            if tokens >= chunk_count {
                so_far = so_far.clamp(chunks_so_far, tokens - (chunk_count - chunks_so_far));
            }
            points.push(CurvePoint { arrival, tokens: so_far });
        }
        points
    }
}

impl TokenCurve {
    /// Returns the tokens after the first to arrive, with the time that they took, or `None` if there are none.
    ///
    /// A last token without text is left out unless it keeps pace with the others. A server may send its finish reason
    /// early or late, and then the event does not show when that token was made.
    pub fn decode_span(&self) -> Option<DecodeSpan> {
        match self.points.split_last() {
            Some((last, earlier)) if last.arrival.text_bytes == 0 && !keeps_pace(earlier, *last) => span_of(earlier),
            _ => span_of(&self.points),
        }
    }

    /// Whether more tokens were generated before the first text than that text and some markup can be.
    pub fn starts_late(&self) -> bool {
        let first = self.points[0];
        !self.is_estimated && first.tokens > u64::from(first.arrival.most_tokens) + MARKUP_TOKENS
    }

    /// Whether the first chunks were held back and then let go together, so that the first came long after it was made.
    pub fn starts_with_backlog(&self) -> bool {
        backlog_length(&self.points) > 0
    }
}

/// Returns the time for each token between two points. Points with the same count are taken to be one token apart.
fn pace_ns(from: &CurvePoint, to: &CurvePoint) -> f64 {
    to.arrival.time_ns.saturating_sub(from.arrival.time_ns) as f64 / to.tokens.saturating_sub(from.tokens).max(1) as f64
}

/// Returns how many of the first points came in a rush, as from a buffer, or 0 if no more did than may by chance. The
/// longest such run is taken, since a rush can falter.
fn backlog_length(points: &[CurvePoint]) -> usize {
    let [first, .., last] = points else { return 0 };
    for length in (CHUNKS_BY_CHANCE as usize + 1..points.len()).rev() {
        let (before_end, end, next) = (&points[length - 2], &points[length - 1], &points[length]);
        let rushed_ns = BACKLOG_TOKEN_NS.min(pace_ns(end, last) / BACKLOG_SPEEDUP);
        let ends_a_rush = pace_ns(before_end, end) < rushed_ns && pace_ns(end, next) >= rushed_ns;
        if ends_a_rush && pace_ns(first, end) < rushed_ns {
            return length;
        }
    }
    0
}

/// Returns the span from the first point after any backlog, or the last that came in one piece with it, to the last point.
fn span_of(points: &[CurvePoint]) -> Option<DecodeSpan> {
    let points = &points[backlog_length(points)..];
    let (first_ns, last) = (points.first()?.arrival.time_ns, points.last()?);
    let mean_gap_ns = last.arrival.time_ns.saturating_sub(first_ns) / points.len() as u64;
    let same_moment_until_ns = first_ns + SAME_MOMENT_NS.min(mean_gap_ns / 10);
    let from = points.iter().take_while(|point| point.arrival.time_ns <= same_moment_until_ns).last()?;
    let span = DecodeSpan {
        from_ns: from.arrival.time_ns,
        to_ns: last.arrival.time_ns,
        tokens: last.tokens.saturating_sub(from.tokens),
    };
    (span.tokens > 0 && span.to_ns > span.from_ns).then_some(span)
}

/// Whether `next` follows the `earlier` points at between half and twice their time for a token. If they give no such
/// time, it only has to come at a later moment.
fn keeps_pace(earlier: &[CurvePoint], next: CurvePoint) -> bool {
    let Some(previous) = earlier.last() else { return false };
    let gap_ns = next.arrival.time_ns.saturating_sub(previous.arrival.time_ns);
    let Some(span) = span_of(earlier) else { return gap_ns > SAME_MOMENT_NS };
    let ns_per_token = (span.to_ns - span.from_ns) as f64 / span.tokens as f64;
    let expected_ns = ns_per_token * next.tokens.saturating_sub(previous.tokens) as f64;
    (expected_ns / 2.0..=expected_ns * 2.0).contains(&(gap_ns as f64))
}
