//! What a case would replay of a trace, so that its user sees at once if a time or a length was misread.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::{Trace, TraceRequest};
use crate::format::{Setting, Settings};
use crate::util::text;

#[derive(Debug, Serialize)]
pub struct TraceSummary {
    requests: usize,
    /// The time from the first request to the last, and the requests a second, as recorded.
    seconds: Option<f64>,
    rate: Option<f64>,
    mean_prompt_tokens: f64,
    mean_gen_tokens: f64,
    /// The share of the prompt tokens that a cache can save, if the trace has prefix ids.
    reusable_share: Option<f64>,
    /// How many times as fast it is replayed, or `None` if its times are not used or a search chooses that.
    speed: Option<f64>,
}

impl TraceSummary {
    pub fn new(trace: &Trace, settings: &Settings) -> Self {
        let requests = trace.first(settings.int(Setting::Requests));
        let mean =
            |length: fn(&TraceRequest) -> u64| requests.iter().map(length).sum::<u64>() as f64 / requests.len() as f64;
        let seconds = trace.has_times().then(|| Trace::span(requests).as_secs_f64());
        Self {
            requests: requests.len(),
            seconds,
            rate: seconds.filter(|seconds| *seconds > 0.0).map(|_| 1.0 / Trace::mean_gap(requests)),
            mean_prompt_tokens: mean(|request| request.prompt_tokens),
            mean_gen_tokens: mean(|request| request.gen_tokens),
            reusable_share: trace.has_prefix_ids().then(|| Trace::reusable_share(requests)),
            speed: settings.number(Setting::Speed),
        }
    }
}

impl fmt::Display for TraceSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", text::counted(self.requests, "request"))?;
        if let Some((seconds, rate)) = self.seconds.zip(self.rate) {
            write!(f, " in {}", describe_pace(seconds, rate))?;
            if let Some(speed) = self.speed.filter(|speed| *speed != 1.0) {
                write!(f, ", replayed in {}", describe_pace(seconds / speed, rate * speed))?;
            }
        }
        write!(f, "; a mean of {:.0} prompt and {:.0} output tokens", self.mean_prompt_tokens, self.mean_gen_tokens)?;
        if let Some(share) = self.reusable_share {
            write!(f, "; {:.2}% of the prompt tokens are reusable", share * 100.0)?;
        }
        Ok(())
    }
}

fn describe_pace(seconds: f64, rate: f64) -> String {
    let decimals = if seconds < 10.0 { 3 } else { 1 };
    let mut time = format!("{seconds:.decimals$} s");
    if let Some(long) = Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds >= 60.0) {
        time += &format!(" ({})", text::rough_duration(long));
    }
    let decimals = if rate < 0.1 { 4 } else { 2 };
    format!("{time} at {rate:.decimals$} req/s")
}
