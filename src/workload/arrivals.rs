//! When the requests of a case with a `rate` or a trace are due. `verify` works this out again, so it is a stored format.

use super::trace::{Trace, TraceRequest};
use super::{LoadShape, Seeds};
use crate::format::FIRST_ANALYSIS;
use crate::util::SeededRandom;

/// Which of a case's schedules is meant. Poisson arrivals differ between blocks, and between the turns of a launch.
#[derive(Clone, Copy)]
pub struct ScheduledTurn {
    /// The run's analysis version.
    pub analysis: u32,
    pub block: u32,
    pub first_round: u64,
}

/// An endless list of times, in nanoseconds after the first.
pub type Arrivals = Box<dyn Iterator<Item = u64> + Send>;

impl LoadShape {
    /// Returns when each request is due, or `None` if requests have no times of their own. `recorded` is what a trace
    /// replays, and is empty for any other workload.
    pub fn arrivals(self, seeds: &Seeds, turn: ScheduledTurn, recorded: &[TraceRequest]) -> Option<Arrivals> {
        match self {
            Self::Waves | Self::Closed => None,
            Self::Constant { rate } => Some(at_rate(rate, None)),
            Self::Poisson { rate } => {
                // In analysis version 1, every block has the arrivals of the first.
                let block = if turn.analysis == FIRST_ANALYSIS { 0 } else { turn.block };
                Some(at_rate(rate, Some(seeds.random_for_arrivals(block, turn.first_round))))
            }
            Self::Recorded { speed } => Some(as_recorded(recorded, speed)),
        }
    }

    /// Returns the first `count` arrivals of a case that replays no trace.
    pub fn schedule(self, count: usize, seeds: &Seeds, turn: ScheduledTurn) -> Option<Vec<u64>> {
        Some(self.arrivals(seeds, turn, &[])?.take(count).collect())
    }

    pub fn is_scheduled(self) -> bool {
        !matches!(self, Self::Waves | Self::Closed)
    }
}

/// Spaces the arrivals evenly at `rate` a second, or with `random` as a Poisson process of that rate.
fn at_rate(rate: f64, mut random: Option<SeededRandom>) -> Arrivals {
    let mut mean_gaps_passed = 0.0;
    Box::new(std::iter::repeat_with(move || {
        let offset_ns = to_nanoseconds(mean_gaps_passed / rate);
        mean_gaps_passed += match &mut random {
            Some(random) => random.exponential(),
            None => 1.0,
        };
        offset_ns
    }))
}

/// Replays the recorded times again and again. Each *lap* follows the one before after the trace's mean gap.
fn as_recorded(recorded: &[TraceRequest], speed: f64) -> Arrivals {
    let times: Vec<f64> = recorded.iter().map(|request| request.time_s.unwrap_or(0.0)).collect();
    let lap_seconds = Trace::span(recorded).as_secs_f64() + Trace::mean_gap(recorded);
    Box::new((0..).map_while(move |number: usize| {
        let lap = number.checked_div(times.len())?;
        Some(to_nanoseconds((lap as f64 * lap_seconds + times[number % times.len()]) / speed))
    }))
}

fn to_nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn poisson_offsets(seed: u64) -> Vec<u64> {
        at_rate(100.0, Some(SeededRandom::new(&seed))).take(10_001).collect()
    }

    #[test]
    fn arrivals_are_even_or_seeded_with_the_asked_mean() {
        assert_eq!(at_rate(4.0, None).take(3).collect::<Vec<_>>(), [0, 250_000_000, 500_000_000]);
        let offsets = poisson_offsets(1);
        assert!(offsets == poisson_offsets(1) && offsets != poisson_offsets(2));
        assert!((offsets[10_000] as f64 / 1e11 - 1.0).abs() < 0.03);
        // Of exponential gaps, 1 − 1/e are shorter than their mean.
        let short_gaps = offsets.windows(2).filter(|pair| pair[1] - pair[0] < 10_000_000).count();
        assert!((6200..6450).contains(&short_gaps), "{short_gaps}");
    }
}
