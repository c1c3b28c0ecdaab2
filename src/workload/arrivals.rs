//! When the requests of a case with a `rate` are due. `verify` works this out again, so it is a stored format.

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

impl LoadShape {
    /// Returns when each of `count` requests is due, in nanoseconds after the first, or `None` if there is no rate.
    pub fn schedule(self, count: usize, seeds: &Seeds, turn: ScheduledTurn) -> Option<Vec<u64>> {
        match self {
            Self::Waves | Self::Closed => None,
            Self::Constant { rate } => Some(arrival_offsets(count, rate, None)),
            Self::Poisson { rate } => {
                // In analysis version 1, every block has the arrivals of the first.
                let block = if turn.analysis == FIRST_ANALYSIS { 0 } else { turn.block };
                Some(arrival_offsets(count, rate, Some(seeds.random_for_arrivals(block, turn.first_round))))
            }
        }
    }
}

/// Spaces the arrivals evenly at `rate` a second, or with `random` as a Poisson process of that rate.
fn arrival_offsets(count: usize, rate: f64, mut random: Option<SeededRandom>) -> Vec<u64> {
    let mut offsets = Vec::with_capacity(count);
    let mut mean_gaps_passed = 0.0;
    for _ in 0..count {
        offsets.push((mean_gaps_passed / rate * 1e9).round() as u64);
        mean_gaps_passed += match &mut random {
            Some(random) => random.exponential(),
            None => 1.0,
        };
    }
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    fn poisson_offsets(seed: u64) -> Vec<u64> {
        arrival_offsets(10_001, 100.0, Some(SeededRandom::new(&seed)))
    }

    #[test]
    fn arrivals_are_even_or_seeded_with_the_asked_mean() {
        assert_eq!(arrival_offsets(3, 4.0, None), [0, 250_000_000, 500_000_000]);
        let offsets = poisson_offsets(1);
        assert!(offsets == poisson_offsets(1) && offsets != poisson_offsets(2));
        assert!((offsets[10_000] as f64 / 1e11 - 1.0).abs() < 0.03);
        // Of exponential gaps, 1 − 1/e are shorter than their mean.
        let short_gaps = offsets.windows(2).filter(|pair| pair[1] - pair[0] < 10_000_000).count();
        assert!((6200..6450).contains(&short_gaps), "{short_gaps}");
    }
}
