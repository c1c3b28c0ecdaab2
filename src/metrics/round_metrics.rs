//! Defines the metrics that have one value for each round of requests: its wall time and its throughputs.
//!
//! A failed request adds time to its round, but no work. Under a `rate` or a trace's times, each request is *due* at a planned
//! time, its *arrival*, whether or not earlier ones have ended. *Goodput* counts only the requests that met the case's
//! latency objectives.
//!
//! # For each round
//!
//! Wall time runs from the first send to the last end, less any pauses to overwrite Ollama's cache. A failed request
//! adds time and no work. Under any load but `waves`, all of a launch's measured requests are one round.
//!
//! - `round_s`: Wall time; for `command`, the tool's.
//! - `total_gen_tok_s`, `total_prompt_tok_s`: Generated or prompt tokens / wall time.
//! - `total_prefill_tok_s`: Uncached prompt tokens / time from the first send to the latest first token.
//! - `total_decode_tok_s`: The tokens of all decode rates / time from the earliest token to the latest.
//! - `mean_concurrency`: The sum of all requests' times / wall time: how many were in flight on average.
//! - `cost_per_million_tokens`: `cost-per-hour` × wall time / millions of generated tokens.
//! - `tasks_per_hour`: Requests that worked / wall time.
//! - `offered_req_s`, `sent_req_s`: Under a `rate`: (n − 1) / the span of due times, or of send times.
//! - `achieved_req_s`, `goodput_req_s`: Requests that worked, or that met the objectives / wall time. Under a `rate`
//!   whose arrivals outlast the quickest request, the time is (wall − that request) × n / (n − 1).

use super::request_tokens::MetricBasis;
use super::sample_metrics::meets_objectives;
use super::units::{SECONDS_PER_HOUR, ns_to_seconds, seconds_between};
use super::values::ValuesByMetric;
use crate::format::metric::Metric;
use crate::format::{RequestSample, Sample, Setting};

/// The rounds of one case in one launch. Samples come in the order of their rounds.
#[derive(Clone, Default)]
pub struct Rounds {
    /// The values of the rounds that are over.
    values: ValuesByMetric,
    /// The latest round, with a part for each attempt that it took.
    parts: Vec<RoundTotals>,
    /// The round and the attempt of the latest sample.
    latest: (u64, u32),
}

impl Rounds {
    pub fn add(&mut self, sample: &Sample, request: &RequestSample, basis: MetricBasis<'_>) {
        let (round, attempt) = std::mem::replace(&mut self.latest, (sample.round, sample.attempt));
        // Under any load but waves the rounds overlap in time, so the whole launch counts as one round.
        if sample.round != round && basis.settings.is(Setting::Load, "waves") {
            self.close(basis);
        }
        if self.parts.is_empty() || sample.attempt != attempt {
            self.parts.push(RoundTotals::default());
        }
        if let Some(part) = self.parts.last_mut() {
            part.add_request(request, basis);
        }
    }

    /// Ends the latest round.
    pub fn close(&mut self, basis: MetricBasis<'_>) {
        match std::mem::take(&mut self.parts).as_slice() {
            [] => {}
            [round] => add_round_metrics(round, basis, &mut self.values),
            parts => add_divided_round(parts, basis, &mut self.values),
        }
    }

    /// Returns the values of all rounds, as if the latest were over.
    pub fn values(&self, basis: MetricBasis<'_>) -> ValuesByMetric {
        let mut rounds = self.clone();
        rounds.close(basis);
        rounds.values
    }
}

/// Adds one value of each rate for a round that was interrupted: the work of all its parts over the time of all. Each
/// part is timed by itself, since it has its own clock. The round has no wall time.
fn add_divided_round(parts: &[RoundTotals], basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    let mut values_of_parts = Vec::new();
    for part in parts {
        let mut values = ValuesByMetric::default();
        add_round_metrics(part, basis, &mut values);
        values_of_parts.push(values);
    }
    values.push_pooled_rates(&values_of_parts);
    values.push(Metric::MeanConcurrency, mean_concurrency_of_parts(&values_of_parts));
}

/// Returns the mean number of requests in flight over the time of all parts, or `None` if it is unknown for one.
fn mean_concurrency_of_parts(parts: &[ValuesByMetric]) -> Option<f64> {
    let mut in_flight_seconds = 0.0;
    let mut wall_seconds = 0.0;
    for part in parts {
        let seconds = part.first(Metric::RoundS)?;
        in_flight_seconds += part.first(Metric::MeanConcurrency)? * seconds;
        wall_seconds += seconds;
    }
    Some(in_flight_seconds / wall_seconds)
}

/// Adds the wall time and the throughputs of one round to `values`.
fn add_round_metrics(round: &RoundTotals, basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    if let Some(wall_seconds) = round.seconds_unpaused(round.sent.earliest_ns, round.ended.latest_ns) {
        add_wall_time_metrics(round, wall_seconds, basis, values);
    }
    add_prefill_and_decode_rates(round, values);
    add_arrival_rates(round, values);
}

/// Adds the metrics that rest on the wall time, which runs from the first send to the last end.
fn add_wall_time_metrics(round: &RoundTotals, wall_seconds: f64, basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    values.push(Metric::RoundS, Some(wall_seconds));
    values.push(Metric::MeanConcurrency, Some(ns_to_seconds(round.in_flight_ns) / wall_seconds));
    values.push_round_rate(Metric::TotalGenTokS, round.gen_tokens.total(), Some(wall_seconds));
    values.push_round_rate(Metric::TotalPromptTokS, round.prompt_tokens.total(), Some(wall_seconds));
    values.push_round_rate(Metric::TasksPerHour, Some(round.worked), Some(wall_seconds / SECONDS_PER_HOUR));

    let cost = basis.settings.number(Setting::CostPerHour).map(|hourly| hourly * wall_seconds / SECONDS_PER_HOUR);
    values.push_round_cost(cost, round.gen_tokens.total());

    let serving_seconds = serving_seconds(round, wall_seconds);
    values.push_round_rate(Metric::AchievedReqS, Some(round.worked), Some(serving_seconds));
    values.push_round_rate(Metric::GoodputReqS, round.met_objectives.total(), Some(serving_seconds));
}

/// Returns the time by which a number of requests is divided to give requests per second.
///
/// Under a `rate`, the wall time of n requests consists of n − 1 gaps between arrivals and then one response. Dividing
/// by it would make even an idle server seem to fall behind. So the quickest response is taken off, and what is left
/// is stretched from n − 1 gaps to n.
fn serving_seconds(round: &RoundTotals, wall_seconds: f64) -> f64 {
    // The later turns of a conversation are no arrivals.
    if round.scheduled < round.requests {
        return wall_seconds;
    }
    let (Some(quickest_seconds), Some(sending_seconds)) = (round.quickest_seconds, round.sent.seconds()) else {
        return wall_seconds;
    };
    // Arrivals that end before any response could have ended are a burst, whose whole time counts.
    if sending_seconds <= quickest_seconds {
        return wall_seconds;
    }
    let requests = round.requests as f64;
    (wall_seconds - quickest_seconds) * requests / (requests - 1.0)
}

/// Adds the prefill and decode throughputs, each over the time from the first request's entry into that stage until
/// the last request left it.
fn add_prefill_and_decode_rates(round: &RoundTotals, values: &mut ValuesByMetric) {
    let prefill_seconds = round.seconds_unpaused(round.sent.earliest_ns, round.first_tokens.latest_ns);
    values.push_round_rate(Metric::TotalPrefillTokS, round.prefilled_tokens.total(), prefill_seconds);

    let decode_seconds = round.seconds_unpaused(round.decoding.earliest_ns, round.decoding.latest_ns);
    values.push_round_rate(Metric::TotalDecodeTokS, round.decoded_tokens.total(), decode_seconds);
}

/// Adds how fast the requests were due and how fast they were really sent. Only a round under a `rate` has these.
fn add_arrival_rates(round: &RoundTotals, values: &mut ValuesByMetric) {
    // Without a `rate` no request is scheduled, so this is `None` and neither metric gets a value.
    let gaps_between_arrivals = round.scheduled.checked_sub(1);
    values.push_round_rate(Metric::OfferedReqS, gaps_between_arrivals, round.due.seconds());
    values.push_round_rate(Metric::SentReqS, gaps_between_arrivals, round.sent_on_schedule.seconds());
}

/// The counts and times of one round's requests.
#[derive(Clone, Default)]
struct RoundTotals {
    // These fields cover all requests.
    requests: u64,
    /// The number of requests that had a time at which they were due.
    scheduled: u64,
    due: TimeBounds,
    sent_on_schedule: TimeBounds,
    sent: TimeBounds,
    ended: TimeBounds,
    /// The sum of the times from sending to ending.
    in_flight_ns: u64,
    /// The time between the round's requests in which the client sent none, because it was clearing the server's cache.
    paused_ns: u64,
    /// The number of requests that met the case's latency objectives. It is unknown if the case sets none.
    met_objectives: CheckedSum,

    // These fields cover only the requests that worked.
    worked: u64,
    prompt_tokens: CheckedSum,
    prefilled_tokens: CheckedSum,
    gen_tokens: CheckedSum,
    /// The generated tokens that came after each request's first chunk.
    decoded_tokens: CheckedSum,
    first_tokens: TimeBounds,
    /// The time in which the decoded tokens arrived.
    decoding: TimeBounds,
    /// The shortest time from sending a request to its end.
    quickest_seconds: Option<f64>,
}

impl RoundTotals {
    /// Returns the time between two moments of the round, less its pauses.
    fn seconds_unpaused(&self, from_ns: Option<u64>, to_ns: Option<u64>) -> Option<f64> {
        seconds_between(from_ns, to_ns?.checked_sub(self.paused_ns))
    }

    fn add_request(&mut self, request: &RequestSample, basis: MetricBasis<'_>) {
        // A pause before the first request is no part of the round.
        if self.requests > 0 {
            self.paused_ns = self.paused_ns.saturating_add(request.paused_ns.unwrap_or(0));
        }
        self.in_flight_ns = self.in_flight_ns.saturating_add(request.end_ns.saturating_sub(request.sent_ns));
        self.requests += 1;
        if let Some(due_ns) = request.scheduled_ns {
            self.scheduled += 1;
            self.due.include(due_ns);
            self.sent_on_schedule.include(request.sent_ns);
        }
        self.sent.include(request.sent_ns);
        self.ended.include(request.end_ns);
        self.met_objectives.add(meets_objectives(request, basis).map(u64::from));
        if request.error.is_none() {
            self.add_work(request, basis);
        }
    }

    /// Adds the tokens and the times of a request that worked.
    fn add_work(&mut self, request: &RequestSample, basis: MetricBasis<'_>) {
        self.worked += 1;
        self.prompt_tokens.add(request.prompt_tokens);
        self.prefilled_tokens.add(basis.prefilled_tokens(request));
        self.gen_tokens.add(request.gen_tokens);
        self.decoded_tokens.add(basis.decoded_tokens(request));
        if let Some(time_ns) = request.first_token_ns {
            self.first_tokens.include(time_ns);
        }
        // A request without a span adds no tokens, but its first token still marks the time in which others decoded.
        let times_ns = match basis.decode_span(request) {
            Some(span) => [Some(span.from_ns), Some(span.to_ns)],
            None => [request.first_token_ns, None],
        };
        for time_ns in times_ns.into_iter().flatten() {
            self.decoding.include(time_ns);
        }
        if let Some(seconds) = seconds_between(Some(request.sent_ns), Some(request.end_ns)) {
            let quickest_so_far = self.quickest_seconds.unwrap_or(f64::INFINITY);
            self.quickest_seconds = Some(quickest_so_far.min(seconds));
        }
    }
}

/// The earliest and the latest of some clock readings. Both are `None` until there is a reading.
#[derive(Clone, Default)]
struct TimeBounds {
    earliest_ns: Option<u64>,
    latest_ns: Option<u64>,
}

impl TimeBounds {
    fn include(&mut self, time_ns: u64) {
        self.earliest_ns = Some(self.earliest_ns.unwrap_or(time_ns).min(time_ns));
        self.latest_ns = Some(self.latest_ns.unwrap_or(time_ns).max(time_ns));
    }

    /// Returns the time from the earliest reading to the latest.
    fn seconds(&self) -> Option<f64> {
        seconds_between(self.earliest_ns, self.latest_ns)
    }
}

/// A sum of counts, which becomes unknown for good as soon as one count is unknown or the sum overflows.
#[derive(Clone)]
struct CheckedSum(Option<u64>);

impl Default for CheckedSum {
    fn default() -> Self {
        Self(Some(0))
    }
}

impl CheckedSum {
    fn add(&mut self, count: Option<u64>) {
        self.0 = match (self.0, count) {
            (Some(sum), Some(count)) => sum.checked_add(count),
            _ => None,
        };
    }

    fn total(&self) -> Option<u64> {
        self.0
    }
}
