//! How a case's throughput and latencies went in the course of a launch, and whether they show a trend.
//!
//! Time is divided into equal *periods*, which double in length whenever there are too many. A request belongs to the
//! period in which it ended. The attempts at an interrupted launch are laid end to end.
//!
//! # Warnings on a case
//!
//! - `trend`: A latency [moved steadily](traffic.md#long-runs) during a launch.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::request_tokens::MetricBasis;
use super::server_metrics::SERVER_GAUGES;
use super::slices::{FEWEST_REQUESTS, Slice, SliceFigures};
use super::stats::{mean, percentile_of_unsorted};
use super::timeline::Timeline;
use super::units::ns_to_seconds;
use super::window::Window;
use crate::format::{RequestSample, Warning};

const SHORTEST_PERIOD_NS: u64 = 250_000_000;
const MOST_PERIODS: u64 = 64;

/// Periods are joined until they have this many requests on average, so that each has a median worth showing.
const REQUESTS_IN_A_PERIOD: u64 = 5;

/// A trend takes this many periods, and this much time.
const FEWEST_PERIODS_OF_A_TREND: usize = 8;
const SHORTEST_TREND_SECONDS: f64 = 4.0;

/// A latency has a trend if, of all pairs of periods, this many more agree with it than disagree (Kendall's tau).
/// With eight periods that happens by chance 3% of the time, and with twenty hardly ever.
const LEAST_AGREEMENT: f64 = 0.6;

/// It must also change by this ratio, and by this much, from the first third of the periods to the last.
const LEAST_RATIO: f64 = 1.1;
const LEAST_CHANGE_MS: f64 = 0.5;

#[derive(Clone, Default)]
pub struct OverTime {
    /// How often the periods have been doubled.
    doublings: u32,
    periods: BTreeMap<u64, Slice>,
    /// The latest attempt, and when on its clock its first request was sent.
    attempt: Option<(u32, u64)>,
    /// The length of the attempts before that, and of all.
    earlier_ns: u64,
    length_ns: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct PeriodFigures {
    /// The period's start and end, since the first measured request.
    pub seconds: [f64; 2],
    /// The tokens of the requests that ended in it, over its length.
    pub gen_tok_s: Option<f64>,
    #[serde(flatten)]
    pub figures: SliceFigures,
    /// The mean of each of the server's own gauges, by the name of its metric.
    #[serde(flatten)]
    pub server: BTreeMap<&'static str, f64>,
}

impl OverTime {
    pub fn add(&mut self, attempt: u32, request: &RequestSample, basis: MetricBasis<'_>) {
        let origin_ns = match &mut self.attempt {
            Some((latest, origin_ns)) if *latest == attempt => {
                // A stream's requests come as they end, so the first to come need not be the first that was sent.
                *origin_ns = request.sent_ns.min(*origin_ns);
                *origin_ns
            }
            _ => {
                self.earlier_ns = self.length_ns;
                self.attempt.insert((attempt, request.sent_ns)).1
            }
        };
        let time_ns = self.earlier_ns.saturating_add(request.end_ns.saturating_sub(origin_ns));
        self.length_ns = self.length_ns.max(time_ns);
        while self.period_count() > MOST_PERIODS {
            self.double();
        }
        self.periods.entry(time_ns / self.period_ns()).or_default().add(request, basis);
    }

    /// The time from the first measured request to the end of the last, without any interruptions.
    pub fn length(&self) -> Duration {
        Duration::from_nanos(self.length_ns)
    }

    /// Returns the number of requests, and the figures of the last period or, while there are too few, of them all.
    pub fn so_far(&self) -> Option<(u64, PeriodFigures)> {
        let mut all = Slice::default();
        for slice in self.periods.values() {
            all.add_all(slice);
        }
        let seconds = ns_to_seconds(self.length_ns);
        let latest = self.figures(&Timeline::default()).pop().unwrap_or_else(|| PeriodFigures {
            seconds: [0.0, seconds],
            gen_tok_s: all.gen_tokens().map(|tokens| tokens as f64 / seconds),
            figures: all.figures(),
            server: BTreeMap::new(),
        });
        (self.length_ns > 0).then_some((all.requests, latest))
    }

    fn period_ns(&self) -> u64 {
        SHORTEST_PERIOD_NS << self.doublings
    }

    fn period_count(&self) -> u64 {
        self.length_ns / self.period_ns() + 1
    }

    fn double(&mut self) {
        self.doublings += 1;
        for (number, slice) in std::mem::take(&mut self.periods) {
            self.periods.entry(number / 2).or_default().add_all(&slice);
        }
    }

    /// Returns the figures of each period, or nothing if the launch was too short to be divided.
    pub fn figures(&self, timeline: &Timeline) -> Vec<PeriodFigures> {
        let requests: u64 = self.periods.values().map(|slice| slice.requests).sum();
        if requests < FEWEST_REQUESTS {
            return Vec::new();
        }
        let mut joined = self.clone();
        while joined.period_count() > requests / REQUESTS_IN_A_PERIOD {
            joined.double();
        }
        // A last period that is shorter than the others would have an erratic rate, so it joins the one before.
        let count = joined.period_count() - 1;
        if count < 2 {
            return Vec::new();
        }
        let remainder = joined.periods.remove(&count).unwrap_or_default();
        joined.periods.entry(count - 1).or_default().add_all(&remainder);

        let mut figures = Vec::new();
        for number in 0..count {
            let start_ns = number * joined.period_ns();
            let end_ns = if number + 1 == count { self.length_ns } else { start_ns + joined.period_ns() };
            let slice = joined.periods.remove(&number).unwrap_or_default();
            figures.push(PeriodFigures {
                seconds: [start_ns, end_ns].map(ns_to_seconds),
                gen_tok_s: slice.gen_tokens().map(|tokens| tokens as f64 / ns_to_seconds(end_ns - start_ns)),
                figures: slice.figures(),
                server: self.server_gauges(timeline, [start_ns, end_ns]),
            });
        }
        figures
    }

    /// The timeline is that of the latest attempt, so earlier periods have no readings.
    fn server_gauges(&self, timeline: &Timeline, period_ns: [u64; 2]) -> BTreeMap<&'static str, f64> {
        let origin_ns = self.attempt.map_or(0, |(_, origin_ns)| origin_ns);
        let [start_ns, end_ns] =
            period_ns.map(|time_ns| origin_ns.saturating_add(time_ns.saturating_sub(self.earlier_ns)));
        let window = Window::union([(start_ns, end_ns)]);
        let mut means = BTreeMap::new();
        for name in SERVER_GAUGES.map(|metric| metric.name()) {
            let values =
                Vec::from_iter(timeline.tracks.get(name).into_iter().flat_map(|track| track.values_in(&window)));
            means.extend(mean(&values).map(|mean| (name, mean)));
        }
        means
    }
}

/// Warns of each latency whose median rises or falls steadily from one period to the next.
pub fn trend_warnings(periods: &[PeriodFigures]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if periods.last().is_none_or(|last| last.seconds[1] < SHORTEST_TREND_SECONDS) {
        return warnings;
    }
    let ttft: Vec<f64> = periods.iter().filter_map(|period| Some(period.figures.ttft_ms?.median)).collect();
    let tpot: Vec<f64> = periods.iter().filter_map(|period| Some(period.figures.tpot_ms?.median)).collect();
    for (metric, medians) in [("ttft_ms", ttft), ("tpot_ms", tpot)] {
        if let Some([early, late]) = find_trend(&medians) {
            let change = if late > early { "slowed steadily" } else { "sped up steadily" };
            let message = format!(
                "the server {change} during a launch: the median {metric} went from {early:.1} in its first third \
                 to {late:.1} in its last, so figures over the whole depend on its length"
            );
            warnings.push(Warning::new("trend", message));
        }
    }
    warnings
}

/// Returns the median of the first third of the values, and that of the last third.
pub fn medians_of_thirds(values: &[f64]) -> Option<[f64; 2]> {
    let (count, median) = (values.len(), |third: &[f64]| percentile_of_unsorted(third, 0.5));
    Some([median(&values[..count / 3])?, median(&values[count - count / 3..])?])
}

/// Returns those two medians if the values show a trend.
fn find_trend(values: &[f64]) -> Option<[f64; 2]> {
    let count = values.len();
    if count < FEWEST_PERIODS_OF_A_TREND {
        return None;
    }
    let mut agreement = 0.0;
    for (position, earlier) in values.iter().enumerate() {
        for later in &values[position + 1..] {
            agreement += f64::from(later.total_cmp(earlier) as i8);
        }
    }
    let pairs = (count * (count - 1) / 2) as f64;
    let [early, late] = medians_of_thirds(values)?;
    let is_large = (late - early).abs() >= LEAST_CHANGE_MS && early.max(late) >= early.min(late) * LEAST_RATIO;
    (is_large && agreement.abs() / pairs >= LEAST_AGREEMENT).then_some([early, late])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::SeededRandom;

    /// Counts how many of 1,000 series of 32 periods with 5% of noise show a trend, if they rise by `rise` in all.
    fn trends_found(rise: f64) -> usize {
        let mut random = SeededRandom::new(&"trends");
        let mut series = || {
            Vec::from_iter(
                (0..32).map(|period| 100.0 * (1.0 + rise * f64::from(period) / 31.0) + 5.0 * random.normal()),
            )
        };
        (0..1000).filter(|_| find_trend(&series()).is_some()).count()
    }

    #[test]
    fn a_steady_rise_is_a_trend_and_noise_is_not() {
        assert_eq!(trends_found(0.0), 0);
        assert!(trends_found(0.4) >= 990, "{}", trends_found(0.4));
    }
}
