//! A trace in the one form that it has whatever layout it was read from.
//!
//! A prompt is divided into *blocks* of equal length, of which the last may be shorter. A block's id stands for the
//! whole prompt up to its end, so two prompts that have an id in common are the same up to there.
//!
//! # Warnings on a plan
//!
//! - `empty-requests`: A trace has rows with a length of 0, which are left out. The case gets this warning too.

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::format::{TracePin, Warning};
use crate::util::{Sha256, text};

#[derive(Debug, Clone, PartialEq)]
pub struct Trace {
    /// There is always at least one. Either all have a time, or none has.
    pub requests: Vec<TraceRequest>,
    /// The lines of the recorded requests that had no prompt or no answer, and cannot be replayed.
    pub empty_lines: Vec<usize>,
    pub source_bytes: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TraceRequest {
    /// The seconds since the first request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_s: Option<f64>,
    pub prompt_tokens: u64,
    pub gen_tokens: u64,
    /// The ids of the prompt's first blocks. The rest of it is like no other prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hash_ids: Vec<u64>,
    /// The number of tokens in a block, if there are ids.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_size: Option<u64>,
    /// The request's line in the file that it was read from.
    #[serde(skip)]
    pub line: usize,
}

impl Trace {
    /// Reads what `to_lines` wrote, and returns `None` for anything else.
    pub fn from_lines(lines: &[u8]) -> Option<Self> {
        let parsed = serde_json::Deserializer::from_slice(lines).into_iter();
        let requests = parsed.collect::<Result<Vec<TraceRequest>, _>>().ok()?;
        let is_usable = requests.iter().all(|request| request.prompt_tokens.max(request.gen_tokens) <= i32::MAX as u64)
            && requests.is_sorted_by_key(|request| request.time_s);
        let trace = Self { requests, empty_lines: Vec::new(), source_bytes: lines.len() as u64 };
        (is_usable && !trace.requests.is_empty()).then_some(trace)
    }

    /// Returns the trace as JSON lines. This is the text that is pinned and stored, and it is a valid trace itself.
    pub fn to_lines(&self) -> String {
        self.requests.iter().map(|request| text::to_json(request) + "\n").collect()
    }

    pub fn has_times(&self) -> bool {
        self.requests[0].time_s.is_some()
    }

    pub fn has_prefix_ids(&self) -> bool {
        self.requests.iter().any(|request| !request.hash_ids.is_empty())
    }

    /// The first requests, or all if there are no more than `count`.
    pub fn first(&self, count: Option<u64>) -> &[TraceRequest] {
        let count = count.map_or(usize::MAX, |count| count as usize);
        &self.requests[..count.clamp(1, self.requests.len())]
    }

    /// Returns the time from the first of these requests to the last.
    pub fn span(requests: &[TraceRequest]) -> Duration {
        let seconds = requests.last().and_then(|last| last.time_s).unwrap_or(0.0);
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }

    /// Returns the mean seconds between two of these requests, which is 0 if there is only one.
    pub fn mean_gap(requests: &[TraceRequest]) -> f64 {
        Self::span(requests).as_secs_f64() / requests.len().saturating_sub(1).max(1) as f64
    }

    /// Returns the share of these requests' prompt tokens that a server which forgets nothing finds in its cache.
    pub fn reusable_share(requests: &[TraceRequest]) -> f64 {
        let mut seen = HashSet::new();
        let (mut reusable, mut total) = (0, 0);
        for request in requests {
            let known_blocks = request.hash_ids.iter().take_while(|id| seen.contains(*id)).count() as u64;
            reusable += request.prompt_tokens.min(known_blocks * request.block_size.unwrap_or(0));
            total += request.prompt_tokens;
            seen.extend(request.hash_ids.iter().copied());
        }
        reusable as f64 / total as f64
    }

    /// Returns a warning of the recorded requests that are left out, if there are any.
    pub fn warning(&self, path: &str) -> Option<Warning> {
        let first_line = self.empty_lines.first()?;
        let requests = text::counted(self.empty_lines.len(), "request");
        let message = format!(
            "trace `{path}` has {requests} with a length of 0, first on line {first_line}; \
             such a request failed when it was recorded, and is left out"
        );
        Some(Warning::new("empty-requests", message))
    }
}

impl From<&Trace> for TracePin {
    fn from(trace: &Trace) -> Self {
        Self { requests: trace.requests.len() as u64, sha256: Sha256::of(trace.to_lines()) }
    }
}
