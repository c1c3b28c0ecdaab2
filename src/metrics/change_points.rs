//! Finding where a series of runs changes its level.
//!
//! It is circular binary segmentation. Each stretch of runs that could stand apart from the rest gets a t-test, and the
//! Bonferroni correction allows for their number. The parts of a series that is split are then searched in turn.
//!
//! # How a history finds changes
//!
//! The method is circular binary segmentation, on the logarithms of the runs' figures. It t-tests every step, and every
//! stretch of three or more runs, against the rest of the series. A Bonferroni correction holds the chance of any false
//! change in one figure's history to **1%**, if its runs scatter independently and about normally. A machine whose
//! speed wanders over many runs has more, since that is a change too. A change of less than half the tolerance, which
//! is 2.5% unless the plan or `--tolerance` says otherwise, is left out. With fewer than about six runs, only a very
//! large one is found.

use std::ops::Range;

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance that a series whose runs only scatter is found to have a change.
pub const FALSE_ALARM_RATE: f64 = 0.01;

/// A level that begins and ends within a series needs this many runs, so that an outlier is not two changes.
const SHORTEST_EPISODE: usize = 3;

#[derive(Debug, PartialEq)]
pub struct ChangePoint {
    /// The position of the first value at the new level.
    pub position: usize,
    /// The geometric mean of the new level, over that of the level before it.
    pub ratio: f64,
}

/// Returns the changes in a series of positive values, in order. One of less than `least_share` is left out.
pub fn find_change_points(values: &[f64], least_share: f64) -> Vec<ChangePoint> {
    let series = LogSeries::new(values);
    let mut bounds = vec![0, values.len()];
    let mut unsearched = Vec::from([Range { start: 0, end: values.len() }]);
    while let Some(part) = unsearched.pop() {
        let Some(stretch) = series.find_stretch_apart(&part) else { continue };
        bounds.extend([stretch.start, stretch.end]);
        unsearched.extend([part.start..stretch.start, stretch.end..part.end, stretch]);
    }
    bounds.sort_unstable();
    bounds.dedup();

    // A split that was made while another change was still unknown may be misplaced, or turn out to be none.
    loop {
        series.refine(&mut bounds);
        let is_too_small = |index: usize| series.step_at(&bounds, index).abs() < least_share.ln_1p();
        let doubtful = (1..bounds.len().saturating_sub(1))
            .filter(|&index| is_too_small(index) || !series.is_significant_at(&bounds, index))
            .min_by(|&a, &b| series.step_at(&bounds, a).abs().total_cmp(&series.step_at(&bounds, b).abs()));
        match doubtful {
            Some(index) => bounds.remove(index),
            None => break,
        };
    }
    let inner = 1..bounds.len().saturating_sub(1);
    inner.map(|index| ChangePoint { position: bounds[index], ratio: series.step_at(&bounds, index).exp() }).collect()
}

/// The running sums of the values' logarithms and of their squares, from which any stretch's mean and spread follow.
struct LogSeries {
    sums: Vec<f64>,
    sums_of_squares: Vec<f64>,
}

impl LogSeries {
    fn new(values: &[f64]) -> Self {
        let (mut sums, mut sums_of_squares) = (vec![0.0], vec![0.0]);
        for (position, value) in values.iter().enumerate() {
            // Relative to the first value the sums stay small, and so lose no digits.
            let logarithm = (value / values[0]).ln();
            sums.push(sums[position] + logarithm);
            sums_of_squares.push(sums_of_squares[position] + logarithm * logarithm);
        }
        Self { sums, sums_of_squares }
    }

    fn sum(&self, stretch: &Range<usize>) -> f64 {
        self.sums[stretch.end] - self.sums[stretch.start]
    }

    fn mean(&self, stretch: &Range<usize>) -> f64 {
        self.sum(stretch) / stretch.len() as f64
    }

    /// The step from the level before `bounds[index]` to the one after it.
    fn step_at(&self, bounds: &[usize], index: usize) -> f64 {
        self.mean(&(bounds[index]..bounds[index + 1])) - self.mean(&(bounds[index - 1]..bounds[index]))
    }

    /// How much of the part's sum of squares goes away if the stretch has a level of its own.
    fn explained(&self, part: &Range<usize>, stretch: &Range<usize>) -> f64 {
        let (inside, outside) = (stretch.len() as f64, (part.len() - stretch.len()) as f64);
        let difference = self.mean(stretch) - (self.sum(part) - self.sum(stretch)) / outside;
        difference * difference * inside * outside / (inside + outside)
    }

    /// Returns the p-value of the t-test of the stretch against the rest of the part.
    fn p_value(&self, part: &Range<usize>, stretch: &Range<usize>) -> f64 {
        let freedom = part.len() as f64 - 2.0;
        let Ok(distribution) = StudentsT::new(0.0, 1.0, freedom) else { return 1.0 };
        let squares = self.sums_of_squares[part.end] - self.sums_of_squares[part.start];
        let explained = self.explained(part, stretch);
        // The floor keeps rounding from making a change out of equal values.
        let unexplained = (squares - self.sum(part) * self.mean(part) - explained).max(1e-12);
        2.0 * distribution.sf((explained * freedom / unexplained).sqrt())
    }

    fn most_apart(
        &self,
        part: &Range<usize>,
        stretches: impl Iterator<Item = Range<usize>>,
    ) -> Option<(Range<usize>, usize)> {
        let mut count = 0;
        let scored = stretches.inspect(|_| count += 1).map(|stretch| (self.explained(part, &stretch), stretch));
        let (_, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((best, count))
    }

    /// Returns the part's last stretch that is most apart from the runs before it, and the number of such stretches.
    fn best_step(&self, part: &Range<usize>) -> Option<(Range<usize>, usize)> {
        self.most_apart(part, (part.start + 1..part.end).map(|start| start..part.end))
    }

    /// The same for the stretches that lie within the part.
    fn best_episode(&self, part: &Range<usize>) -> Option<(Range<usize>, usize)> {
        let starting_at = |start: usize| (start + SHORTEST_EPISODE..part.end).map(move |end| start..end);
        self.most_apart(part, (part.start + 1..part.end).flat_map(starting_at))
    }

    /// Returns a stretch that differs from the rest of the part by more than chance explains, if there is one.
    fn find_stretch_apart(&self, part: &Range<usize>) -> Option<Range<usize>> {
        // Steps and episodes each get half of the false alarms, and a part gets its share of those by its length.
        let allowed = FALSE_ALARM_RATE / 2.0 * part.len() as f64 / (self.sums.len() - 1) as f64;
        let candidates = [self.best_step(part), self.best_episode(part)].into_iter().flatten();
        let tested = candidates.map(|(stretch, count)| (self.p_value(part, &stretch) * count as f64, stretch));
        tested.filter(|(p_value, _)| *p_value < allowed).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, stretch)| stretch)
    }

    /// Moves each bound to the best place between its neighbours.
    fn refine(&self, bounds: &mut [usize]) {
        for index in 1..bounds.len().saturating_sub(1) {
            if let Some((stretch, _)) = self.best_step(&(bounds[index - 1]..bounds[index + 1])) {
                bounds[index] = stretch.start;
            }
        }
    }

    /// Whether the two levels around a bound differ, by the scatter of all runs around their own levels.
    fn is_significant_at(&self, bounds: &[usize], index: usize) -> bool {
        let count = self.sums.len() - 1;
        let levels = bounds.windows(2).map(|ends| ends[0]..ends[1]);
        let of_levels: f64 = levels.map(|level| self.sum(&level) * self.mean(&level)).sum();
        let unexplained = (self.sums_of_squares[count] - of_levels).max(1e-12);
        let freedom = (count + 1 - bounds.len()) as f64;
        let Ok(distribution) = StudentsT::new(0.0, 1.0, freedom) else { return false };
        let explained = self.explained(&(bounds[index - 1]..bounds[index + 1]), &(bounds[index]..bounds[index + 1]));
        2.0 * distribution.sf((explained * freedom / unexplained).sqrt()) * (count as f64) < FALSE_ALARM_RATE
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::SeededRandom;

    const SERIES: usize = 1000;
    const RUNS: usize = 50;
    const LEAST_SHARE: f64 = 0.025;

    /// Makes a series with 2% of drift between runs. Each run keeps `memory` of the drift of the one before.
    fn drifting(seed: usize, memory: f64, level_at: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut random = SeededRandom::new(&("history", seed));
        let mut drift = random.normal();
        let next = |position| {
            drift = memory * drift + (1.0 - memory * memory).sqrt() * random.normal();
            level_at(position) * (0.02 * drift).exp()
        };
        (0..RUNS).map(next).collect()
    }

    fn share_of_series(holds: impl Fn(usize) -> bool) -> f64 {
        (0..SERIES).filter(|seed| holds(*seed)).count() as f64 / SERIES as f64
    }

    #[test]
    fn a_step_of_a_tenth_is_found_wherever_it_is_and_comes_alone() {
        let outcome = |seed: usize| {
            let (step, ratio) = (1 + seed % (RUNS - 1), if seed.is_multiple_of(2) { 0.9 } else { 1.1 });
            let values = drifting(seed, 0.0, |position| if position < step { 50.0 } else { 50.0 * ratio });
            let changes = find_change_points(&values, LEAST_SHARE);
            let found = changes.iter().filter(|change| change.position.abs_diff(step) <= 1).count();
            (found > 0, changes.len() > found)
        };
        let (found, with_false_one) =
            (share_of_series(|seed| outcome(seed).0), share_of_series(|seed| outcome(seed).1));
        println!("found {found}, with a false one {with_false_one}");
        assert!(found >= 0.95 && with_false_one <= 0.02);
    }

    #[test]
    fn a_steady_series_hardly_ever_has_a_change() {
        for (memory, most) in [(0.0, FALSE_ALARM_RATE), (0.2, 0.05)] {
            let share =
                share_of_series(|seed| !find_change_points(&drifting(seed, memory, |_| 50.0), LEAST_SHARE).is_empty());
            println!("false alarms with a memory of {memory}: {share}");
            assert!(share <= most);
        }
    }

    #[test]
    fn a_loss_that_is_mended_is_two_changes() {
        let values = drifting(0, 0.0, |position| if (20..26).contains(&position) { 40.0 } else { 50.0 });
        let changes = find_change_points(&values, LEAST_SHARE);
        assert_eq!(changes.iter().map(|change| change.position).collect::<Vec<_>>(), [20, 26]);
        assert!((changes[0].ratio - 0.8).abs() < 0.02 && (changes[1].ratio - 1.25).abs() < 0.03);
    }

    #[test]
    fn an_outlier_a_tiny_step_and_a_series_too_short_to_judge_are_no_changes() {
        let with_outlier = drifting(0, 0.0, |position| if position == 20 { 25.0 } else { 50.0 });
        let tiny_step = [[100.0; 10], [99.0; 10]].concat();
        for values in [&with_outlier[..], &tiny_step, &[7.0; 9], &[1.0, 2.0], &[1.0], &[]] {
            assert_eq!(find_change_points(values, LEAST_SHARE), []);
        }
    }
}
