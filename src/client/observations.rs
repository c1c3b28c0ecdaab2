//! What the client notices while it sends a case's requests that no sample shows, and the warnings that follow.
//!
//! # Warnings on a case
//!
//! - `other-model`: It lists, or names in any measured reply, another model than `served-as`. A provider before the
//!   name, or a full date or `:latest` after it, is no difference.
//! - `refusal`: The model refused a request; that text is timed and checked as the answer.
//! - `concurrency-short`: Lanes spent over 5% of their time between requests.
//! - `client-limit`: The client used over 80% of its cores, sent a request over 20 ms late, or was held up for over 50
//!   ms and 5% of the mean TTFT.

use std::collections::HashMap;
use std::time::Duration;

use super::Endpoint;
use super::load::SentRequest;
use crate::format::{RequestSample, Warning};
use crate::workload::StreamSpec;

/// Above this share of a core, the client may be what limits the figures.
const BUSY_SHARE: f64 = 0.8;

/// The client's own error matters above this share of the times to first token, if it is this large for any request.
const ERROR_SHARE: f64 = 0.05;
const LARGE_ERROR: Duration = Duration::from_millis(50);

/// Lanes that wait between requests for more than this share of their time do not keep their concurrency.
const IDLE_SHARE: f64 = 0.05;

/// Less waiting than this in all is too short to be a pattern.
const SHORTEST_IDLE_NS: u64 = 50_000_000;

/// A warning names at most this many of a server's models.
const MODELS_NAMED: usize = 5;

#[derive(Default)]
pub struct ClientObservations {
    /// The largest share of one core that an event loop used during any burst.
    busiest_share: f64,
    sent_late: bool,
    /// The sum of the times to first token, and of the most that the client can have added to each.
    ttft_ns: u64,
    ttft_error_ns: u64,
    has_large_error: bool,
    /// The time that lanes spent in requests, and between them.
    lane_busy_ns: u64,
    lane_idle_ns: u64,
    /// When each lane's latest request ended.
    free_since_by_lane: HashMap<usize, u64>,
    had_refusal: bool,
    /// The name under which the model was asked for.
    asked_model: String,
    /// The first few names that replies gave the model, and that are not the asked one.
    other_models_in_replies: Vec<String>,
}

impl ClientObservations {
    pub fn new(asked_model: &str) -> Self {
        Self { asked_model: asked_model.to_owned(), ..Self::default() }
    }

    /// Takes in the share of a core that the busiest event loop used during a stretch of sending.
    pub fn add_busy_share(&mut self, share: f64) {
        self.busiest_share = self.busiest_share.max(share);
    }

    /// Notes that the lanes are meant to wait before their next requests, as they are between two waves.
    pub fn add_pause(&mut self) {
        self.free_since_by_lane.clear();
    }

    /// Takes in a measured request. Those of one lane must come in their order.
    pub fn add_request(&mut self, request: &SentRequest, stream: Option<&StreamSpec>) {
        let transcript = &request.exchange.transcript;
        let times = &transcript.stated;
        // Under a cap, requests are meant to wait in the client.
        if let Some(due_ns) =
            times.scheduled_ns.filter(|_| stream.is_none_or(|stream| stream.max_concurrency.is_none()))
        {
            self.sent_late |= u128::from(times.sent_ns.saturating_sub(due_ns)) > RequestSample::LATE_AFTER.as_nanos();
        }
        if let (Some(first_chunk), Some(error_ns)) = (transcript.chunks.first(), times.ttft_error_ns) {
            self.ttft_ns += first_chunk.time_ns - times.sent_ns;
            self.ttft_error_ns += error_ns;
            self.has_large_error |= u128::from(error_ns) > LARGE_ERROR.as_nanos();
        }
        if let Some(lane) = request.lane {
            self.lane_busy_ns += times.end_ns.saturating_sub(times.sent_ns);
            let has_thought = request.turn > Some(1) && stream.is_some_and(|stream| !stream.think_time.is_zero());
            if let Some(free_since_ns) = self.free_since_by_lane.insert(lane, times.end_ns).filter(|_| !has_thought) {
                self.lane_idle_ns += times.sent_ns.saturating_sub(free_since_ns);
            }
        }
        self.had_refusal |= transcript.is_refusal;
        for name in &transcript.models {
            self.note_model(name);
        }
    }

    fn note_model(&mut self, name: &String) {
        let others = &mut self.other_models_in_replies;
        if others.len() < MODELS_NAMED && !others.contains(name) && !is_name_of(name, &self.asked_model) {
            others.push(name.clone());
        }
    }

    pub fn warnings(&self, endpoint: &Endpoint) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if self.busiest_share > BUSY_SHARE {
            let message = "the client used over 80% of a core, so it may have been the limit";
            warnings.push(Warning::new("client-limit", message));
        } else if self.sent_late {
            let message = "the client sent a request over 20 ms late; see send_lag_ms and the scheduled_ latencies";
            warnings.push(Warning::new("client-limit", message));
        } else if self.has_large_error && self.ttft_error_ns as f64 > self.ttft_ns as f64 * ERROR_SHARE {
            let message = "the client was held up, and may have added over 5% to the mean TTFT; see ttft_error_ms";
            warnings.push(Warning::new("client-limit", message));
        }
        if self.lane_idle_ns > SHORTEST_IDLE_NS && self.lane_idle_ns as f64 > self.lane_busy_ns as f64 * IDLE_SHARE {
            let message = "the client was slow to connect or to send, so fewer requests were in flight than asked; see mean_concurrency";
            warnings.push(Warning::new("concurrency-short", message));
        }
        if self.had_refusal {
            let message = "the model refused a request; its refusal is timed and checked as the answer";
            warnings.push(Warning::new("refusal", message));
        }
        warnings.extend(self.other_model_warning(endpoint));
        warnings
    }

    /// Warns if a server that was already running lists, or names in its replies, other models than the plan's.
    fn other_model_warning(&self, endpoint: &Endpoint) -> Option<Warning> {
        let Endpoint { model: asked, listed_models: listed, .. } = endpoint;
        let is_unlisted = !listed.is_empty() && !listed.iter().any(|name| is_name_of(name, asked));
        let replies_differ = !self.other_models_in_replies.is_empty();
        if !endpoint.was_already_running() || !(is_unlisted || replies_differ) {
            return None;
        }
        let mut message = format!("the figures may be those of another model than `{asked}`:");
        if !listed.is_empty() {
            let and_more = if listed.len() > MODELS_NAMED { " and others" } else { "" };
            let names = listed[..listed.len().min(MODELS_NAMED)].join("`, `");
            message += &format!(" the server lists `{names}`{and_more};");
        }
        if replies_differ {
            message += &format!(" its replies call the model `{}`;", self.other_models_in_replies.join("`, `"));
        }
        Some(Warning::new("other-model", message + " check `served-as`"))
    }
}

/// Whether a server's `name` is the `asked` one, perhaps without its provider, or with a date or a tag after it.
fn is_name_of(name: &str, asked: &str) -> bool {
    let without_provider = |name: &'_ str| name.rsplit('/').next().unwrap_or(name).to_lowercase();
    match without_provider(name).strip_prefix(&without_provider(asked)) {
        Some(rest) => rest.is_empty() || rest == ":latest" || is_date_suffix(rest),
        None => false,
    }
}

/// Whether the text is a date such as `-2026-05-01` or `-20260501`, and nothing else.
fn is_date_suffix(text: &str) -> bool {
    let shape = text.replace(|character: char| character.is_ascii_digit(), "0");
    text.starts_with("-20") && ["-0000-00-00", "-00000000"].contains(&shape.as_str())
}
