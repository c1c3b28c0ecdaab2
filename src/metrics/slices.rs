//! Latencies by the turn of a conversation and by the length of a prompt. A *slice* is the requests of one such group.

use std::collections::BTreeMap;

use serde::Serialize;

use super::counted_values::CountedValues;
use super::request_tokens::MetricBasis;
use super::sample_metrics::{decode_rate, meets_objectives, milliseconds_between};
use super::stats::Series;
use super::units::MILLISECONDS_PER_SECOND;
use crate::format::RequestSample;

/// A slice keeps its latencies to within 0.4% of each.
const COUNTED_BITS: u32 = 8;

/// With fewer requests than this, a case is not divided by the length of its prompts, or by time.
pub const FEWEST_REQUESTS: u64 = 20;

#[derive(Debug, Clone, Default)]
pub struct Slice {
    pub requests: u64,
    failed: u64,
    /// How many met the objectives, if the case has any.
    met: Option<u64>,
    /// The generated tokens of those that worked, and how many of them had no count.
    gen_tokens: u64,
    uncounted: u64,
    /// The sum of the cached shares of those that have one, and their number.
    cached_shares: f64,
    with_cached_share: u64,
    ttft_ms: CountedValues<COUNTED_BITS>,
    tpot_ms: CountedValues<COUNTED_BITS>,
}

#[derive(Debug, Clone, Serialize)]
pub struct SliceFigures {
    pub requests: u64,
    pub failed: u64,
    pub slo_met: Option<f64>,
    pub cached_share: Option<f64>,
    pub ttft_ms: Option<Percentiles>,
    pub tpot_ms: Option<Percentiles>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Percentiles {
    pub median: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Slice {
    pub fn add(&mut self, request: &RequestSample, basis: MetricBasis<'_>) {
        self.requests += 1;
        if let Some(has_met) = meets_objectives(request, basis) {
            *self.met.get_or_insert(0) += u64::from(has_met);
        }
        if request.error.is_some() {
            self.failed += 1;
            return;
        }
        self.gen_tokens = self.gen_tokens.saturating_add(request.gen_tokens.unwrap_or(0));
        self.uncounted += u64::from(request.gen_tokens.is_none());
        if let (Some(cached), Some(prompt)) = (request.cached_tokens, request.prompt_tokens)
            && cached <= prompt
            && prompt > 0
        {
            self.cached_shares += cached as f64 / prompt as f64;
            self.with_cached_share += 1;
        }
        if let Some(ttft_ms) = milliseconds_between(Some(request.sent_ns), request.first_token_ns) {
            self.ttft_ms.add(ttft_ms);
        }
        if let Some(rate) = decode_rate(request, basis) {
            self.tpot_ms.add(MILLISECONDS_PER_SECOND / rate);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        self.requests += other.requests;
        self.failed += other.failed;
        if let Some(met) = other.met {
            *self.met.get_or_insert(0) += met;
        }
        self.gen_tokens = self.gen_tokens.saturating_add(other.gen_tokens);
        self.uncounted += other.uncounted;
        self.cached_shares += other.cached_shares;
        self.with_cached_share += other.with_cached_share;
        self.ttft_ms.add_all(&other.ttft_ms);
        self.tpot_ms.add_all(&other.tpot_ms);
    }

    /// Returns `None` if a request has no count.
    pub fn gen_tokens(&self) -> Option<u64> {
        (self.uncounted == 0).then_some(self.gen_tokens)
    }

    pub fn figures(&self) -> SliceFigures {
        SliceFigures {
            requests: self.requests,
            failed: self.failed,
            slo_met: self.met.map(|met| met as f64 / self.requests as f64),
            cached_share: (self.with_cached_share > 0).then(|| self.cached_shares / self.with_cached_share as f64),
            ttft_ms: percentiles(&self.ttft_ms),
            tpot_ms: percentiles(&self.tpot_ms),
        }
    }
}

fn percentiles(values: &CountedValues<COUNTED_BITS>) -> Option<Percentiles> {
    let mut series = Series::default();
    series.add_counted_launch(0, &values.sorted(), None);
    Some(Percentiles { median: series.percentile(0.5)?, p95: series.percentile(0.95)?, p99: series.percentile(0.99)? })
}

#[derive(Debug, Clone, Default)]
pub struct Slices {
    by_turn: BTreeMap<u32, Slice>,
    /// Each slice has the prompts from its key, which is a power of two, to below twice that.
    by_length: BTreeMap<u64, Slice>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TurnFigures {
    pub turn: u32,
    #[serde(flatten)]
    pub figures: SliceFigures,
}

#[derive(Debug, Clone, Serialize)]
pub struct LengthFigures {
    /// The shortest and the longest prompt that belongs here.
    pub prompt_tokens: [u64; 2],
    #[serde(flatten)]
    pub figures: SliceFigures,
}

impl Slices {
    pub fn add(&mut self, request: &RequestSample, basis: MetricBasis<'_>) {
        if let Some(turn) = request.turn {
            self.by_turn.entry(turn).or_default().add(request, basis);
        }
        if let Some(power) = request.prompt_tokens.and_then(u64::checked_ilog2) {
            self.by_length.entry(1 << power).or_default().add(request, basis);
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        for (turn, slice) in &other.by_turn {
            self.by_turn.entry(*turn).or_default().add_all(slice);
        }
        for (length, slice) in &other.by_length {
            self.by_length.entry(*length).or_default().add_all(slice);
        }
    }

    pub fn by_turn(&self) -> Vec<TurnFigures> {
        self.by_turn.iter().map(|(turn, slice)| TurnFigures { turn: *turn, figures: slice.figures() }).collect()
    }

    /// Returns nothing if the prompts are few, or of about one length.
    pub fn by_length(&self) -> Vec<LengthFigures> {
        let requests: u64 = self.by_length.values().map(|slice| slice.requests).sum();
        let mut figures = Vec::new();
        for (&shortest, slice) in
            self.by_length.iter().filter(|_| self.by_length.len() > 1 && requests >= FEWEST_REQUESTS)
        {
            figures
                .push(LengthFigures { prompt_tokens: [shortest, shortest - 1 + shortest], figures: slice.figures() });
        }
        figures
    }
}
