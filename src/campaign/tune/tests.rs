//! Tunes seeded surfaces whose best point is known. docs/accuracy.md has the figures for more searches than a test makes.

use std::path::Path;

use rayon::prelude::*;

use super::search_log::{GarbageCheck, PointResult, RuledOut};
use super::tuner::{Move, Tuner, TunerClock, TunerRules};
use crate::format::metric::Better;
use crate::format::{Point, Verdict};
use crate::metrics::surface::{AxisShape, Space};
use crate::util::SeededRandom;

const NOISE: f64 = 0.03;
const TOLERANCE: f64 = 0.03;

/// The lengths of the axes of each space. Those with up to three values have no order.
const SPACES: [&[usize]; 5] =
    [&[10, 5, 2, 2], &[8, 7, 3, 3], &[10, 10, 5, 2], &[10, 10, 10, 8, 2, 2], &[10, 10, 10, 10, 10, 5, 2]];

/// A hill whose top is at `peak`. Its sides are tilted, so that the best value on one axis depends on the next.
struct Hill {
    height: f64,
    peak: Vec<f64>,
    steepness: Vec<f64>,
    tilt: Vec<f64>,
    /// The loss of each value of each axis that has no order.
    losses: Vec<Vec<f64>>,
}

/// Two hills, of which the second is 6 to 12% lower. Two regions crash, and each point is a little off the hills.
struct Landscape {
    space: Space,
    hills: [Hill; 2],
    /// Points crash beyond this sum of their places on the first two axes, and in one corner of the last axis.
    crash_edge: f64,
    seed: u64,
}

impl Hill {
    fn new(space: &Space, height: f64, random: &mut SeededRandom) -> Self {
        let mut draw = |scale: f64| Vec::from_iter(space.axes.iter().map(|_| scale * random.uniform()));
        let (peak, steepness, tilt) = (draw(1.0), draw(1.5), draw(1.0));
        let mut losses = Vec::new();
        for axis in &space.axes {
            let best = random.below(axis.length);
            losses.push((0..axis.length).map(|value| f64::from(value != best) * 0.2 * random.uniform()).collect());
        }
        Self { height, peak, steepness, tilt, losses }
    }

    fn value(&self, space: &Space, point: &Point) -> f64 {
        let offset = |axis: usize| place(space, point, axis) - self.peak[axis];
        let mut loss = 0.0;
        for (number, axis) in space.axes.iter().enumerate() {
            if axis.is_ordered {
                let from_ridge = offset(number) - (self.tilt[number] - 0.5) * offset((number + 1) % point.len());
                loss += (0.1 + self.steepness[number]) * from_ridge * from_ridge;
            } else {
                loss += self.losses[number][point[number]];
            }
        }
        self.height * (-loss).exp()
    }
}

/// Returns where a point is on an axis, from 0 to 1.
fn place(space: &Space, point: &Point, axis: usize) -> f64 {
    point[axis] as f64 / (space.axes[axis].length - 1) as f64
}

fn space_of(lengths: &[usize]) -> Space {
    Space { axes: lengths.iter().map(|&length| AxisShape { length, is_ordered: length > 3 }).collect() }
}

impl Landscape {
    fn new(lengths: &[usize], seed: u64) -> Self {
        let (space, mut random) = (space_of(lengths), SeededRandom::new(&("landscape", lengths, seed)));
        let second_height = 88.0 + 6.0 * random.uniform();
        let hills = [100.0, second_height].map(|height| Hill::new(&space, height, &mut random));
        Self { space, hills, crash_edge: 1.3 + 0.4 * random.uniform(), seed }
    }

    /// Returns `None` for a point that crashes.
    fn value(&self, point: &Point) -> Option<f64> {
        let [first, second, last] = [0, 1, point.len() - 1].map(|axis| place(&self.space, point, axis));
        if first + second > self.crash_edge || (last == 1.0 && first < 0.2) {
            return None;
        }
        let scrambled = point.iter().fold(self.seed + 1, |sum, position| (sum * 7919 + *position as u64) % 65_521);
        let roughness = 1.0 + 0.005 * ((scrambled * scrambled) as f64).sin();
        Some(roughness * self.hills[0].value(&self.space, point).max(self.hills[1].value(&self.space, point)))
    }
}

/// A machine whose launches are noisy, and whose speed swings by 5% and wanders.
struct NoisyMachine {
    random: SeededRandom,
    launches: u32,
    phase: f64,
    wander: f64,
}

impl NoisyMachine {
    fn new(seed: u64) -> Self {
        let mut random = SeededRandom::new(&("machine", seed));
        Self { phase: std::f64::consts::TAU * random.uniform(), random, launches: 0, wander: 0.0 }
    }

    fn launch(&mut self, truth: Option<f64>) -> PointResult {
        self.launches += 1;
        self.wander = 0.98 * self.wander + 0.004 * self.random.normal();
        let drift = 0.05 * (self.phase + f64::from(self.launches) / 25.0).sin() + self.wander;
        let value = truth.map(|truth| truth * (drift + NOISE * self.random.normal()).exp());
        PointResult { value, ruled_out: value.is_none().then(|| RuledOut::Failed(String::new())), ..Default::default() }
    }
}

/// Tunes to the end, with time for `budget` launches, and returns the tuner with the number that it made. `launch` is
/// given the point, or `None` for the baseline.
fn tune(
    space: &Space,
    (seed, budget): (u64, f64),
    mut launch: impl FnMut(Option<&Point>) -> PointResult,
    shared_words: Option<&dyn Fn(&Point) -> f64>,
) -> (Tuner, u32) {
    let has_answers = shared_words.is_some();
    let (better, tolerance) = (Better::Higher, TOLERANCE);
    let rules = TunerRules { better, tolerance, seed, baseline_point: None, fewest_launches: 0, has_answers };
    let mut tuner = Tuner::new(space.clone(), rules);
    for launches in 1.. {
        let clock = TunerClock { spent: f64::from(launches), left: budget - f64::from(launches) };
        match tuner.next.clone() {
            Move::LaunchBaseline => tuner.enter_launch(launch(None), 1.0, clock),
            Move::LaunchCandidate(point) | Move::LaunchWinner(point) => {
                tuner.enter_launch(launch(Some(&point)), 1.0, clock);
            }
            Move::CheckAnswers(point) => tuner.enter_check(GarbageCheck::Made(shared_words.unwrap()(&point)), clock),
            Move::Finish => return (tuner, launches - 1),
        }
    }
    unreachable!()
}

fn searches(usual: u64) -> u64 {
    std::env::var("TUNE_SEARCHES").map_or(usual, |count| count.parse().unwrap())
}

fn winner_of(tuner: &Tuner) -> &Point {
    &tuner.final_pairs.as_ref().unwrap().winner
}

/// Returns by what share the winner falls short of the best point, and the number of launches. With `TUNE_SURFACES`
/// set to a folder, it leaves the surface there for benches/tune_peers.py.
fn search_landscape(lengths: &[usize], seed: u64) -> (f64, u32) {
    let (landscape, mut machine) = (Landscape::new(lengths, seed), NoisyMachine::new(seed));
    let launch = |point: Option<&Point>| machine.launch(point.map_or(Some(70.0), |point| landscape.value(point)));
    let (tuner, launches) = tune(&landscape.space, (seed, 3000.0), launch, None);
    assert_eq!(tuner.verdict(), Verdict::Pass);

    let values = Vec::from_iter(landscape.space.all_points().iter().map(|point| landscape.value(point).unwrap_or(0.0)));
    let shortfall = 1.0 - landscape.value(winner_of(&tuner)).unwrap() / values.iter().copied().fold(0.0, f64::max);
    if let Some(folder) = std::env::var_os("TUNE_SURFACES") {
        let path = Path::new(&folder).join(format!("{}-{seed}.json", values.len()));
        let facts = serde_json::json!({"lengths": lengths, "launches": launches, "shortfall": shortfall});
        std::fs::write(&path, facts.to_string()).unwrap();
        let bytes = Vec::from_iter(values.iter().flat_map(|value| (*value as f32).to_le_bytes()));
        std::fs::write(path.with_extension("f32"), bytes).unwrap();
    }
    (shortfall, launches)
}

#[test]
fn the_winner_is_near_the_best_after_a_fraction_of_a_full_sweep() {
    let (mut misses, mut all) = (0, 0);
    for lengths in SPACES {
        let size = space_of(lengths).size();
        let count = searches(if size <= 1000 { 4 } else { 1 });
        let results: Vec<(f64, u32)> = (0..count).into_par_iter().map(|seed| search_landscape(lengths, seed)).collect();
        let missed = results.iter().filter(|(shortfall, _)| *shortfall > TOLERANCE).count();
        let mean_launches = results.iter().map(|(_, launches)| f64::from(*launches)).sum::<f64>() / count as f64;
        let most_launches = results.iter().map(|(_, launches)| *launches).max().unwrap();
        println!("{size} points: {missed} of {count} missed; {mean_launches:.0} launches, and at most {most_launches}");
        assert!(mean_launches <= 3.0 * size as f64 / 4.0);
        (misses, all) = (misses + missed, all + results.len());
    }
    assert!(misses <= all.div_ceil(20), "{misses} of {all}");
}

#[test]
fn equal_candidates_seldom_show_a_gain() {
    let space = space_of(&[4, 3, 2]);
    let claims_a_gain = |seed: &u64| {
        let mut machine = NoisyMachine::new(*seed);
        let (tuner, _) = tune(&space, (*seed, 3000.0), |_| machine.launch(Some(100.0)), None);
        assert_eq!(tuner.verdict(), Verdict::Pass);
        tuner.final_pairs.unwrap().gain(Better::Higher).unwrap().is_surely_better
    };
    let count = searches(40);
    let claims = (0..count).into_par_iter().filter(claims_a_gain).count();
    println!("{claims} of {count} searches claimed a gain");
    assert!(claims as u64 <= count / 20);
}

/// A value that rises along every axis.
fn slope(point: &Point) -> f64 {
    100.0 + 5.0 * point.iter().sum::<usize>() as f64
}

#[test]
fn a_requirement_that_cuts_off_the_better_half_leaves_the_winner_at_its_edge() {
    let launch = |point: Option<&Point>| {
        let Some(point) = point else { return PointResult { value: Some(100.0), ..Default::default() } };
        let margin = (6.5 - point[0] as f64) / 20.0;
        let ruled_out = (margin < 0.0).then(|| RuledOut::Requirement(String::new(), None));
        PointResult { value: Some(slope(point)), margin: Some(margin), ruled_out, launches_for_samples: None }
    };
    let (tuner, launches) = tune(&space_of(&[20, 10, 5]), (1, 3000.0), launch, None);
    assert_eq!((winner_of(&tuner), tuner.verdict()), (&vec![6, 9, 4], Verdict::Pass));
    assert!(launches < 150, "{launches}");
}

#[test]
fn one_unlucky_launch_does_not_rule_out_the_best_in_the_search_or_the_final() {
    let (best, mut launches_of_best) = (vec![2, 1], 0);
    let launch = |point: Option<&Point>| {
        launches_of_best += u32::from(point == Some(&best));
        // Any other launch brings the figure over all samples back within the limit.
        let is_unlucky = point == Some(&best) && launches_of_best % 4 == 1 && launches_of_best <= 5;
        let ruled_out = is_unlucky.then(|| RuledOut::Requirement(String::new(), None));
        let margin = Some(if is_unlucky { -0.02 } else { 0.02 });
        PointResult { value: Some(point.map_or(100.0, slope)), margin, ruled_out, launches_for_samples: None }
    };
    let (tuner, _) = tune(&space_of(&[3, 2]), (1, 3000.0), launch, None);
    assert_eq!((winner_of(&tuner), tuner.verdict()), (&best, Verdict::Pass));
    assert!(tuner.log.tried[&best].launches < 5 && launches_of_best > 5, "the fifth launch is of the final");
}

#[test]
fn a_winner_whose_final_breaks_a_requirement_gives_way_to_the_next() {
    let (best, mut launches_of_best) = (vec![2], 0);
    let launch = |point: Option<&Point>| {
        launches_of_best += u32::from(point == Some(&best));
        let is_broken = point == Some(&best) && launches_of_best > 3;
        let ruled_out = is_broken.then(|| RuledOut::Requirement(String::new(), None));
        PointResult { value: Some(point.map_or(100.0, slope)), ruled_out, ..Default::default() }
    };
    let (tuner, _) = tune(&space_of(&[3]), (1, 3000.0), launch, None);
    assert_eq!((winner_of(&tuner), tuner.verdict()), (&vec![1], Verdict::Pass));
}

#[test]
fn settings_that_are_fast_because_they_ruin_the_answers_do_not_win() {
    let launch = |point: Option<&Point>| PointResult { value: Some(point.map_or(100.0, slope)), ..Default::default() };
    let shared_words = |point: &Point| if point[2] == 1 { 0.02 } else { 0.7 };
    let (tuner, launches) = tune(&space_of(&[10, 10, 2]), (1, 3000.0), launch, Some(&shared_words));
    assert_eq!((winner_of(&tuner), tuner.verdict()), (&vec![9, 9, 0], Verdict::Pass));
    assert!(launches < 150, "{launches}");
}

#[test]
fn a_large_space_in_which_all_crashes_fails_without_being_listed() {
    let mut machine = NoisyMachine::new(0);
    let (tuner, launches) = tune(&space_of(&[10, 10, 10]), (0, 3000.0), |_| machine.launch(None), None);
    assert_eq!((tuner.verdict(), tuner.leader()), (Verdict::Fail, None));
    assert!(launches < 150, "{launches}");
}

#[test]
fn a_short_budget_is_kept_and_still_leaves_time_for_the_final() {
    let (landscape, mut machine) = (Landscape::new(SPACES[2], 0), NoisyMachine::new(0));
    let launch = |point: Option<&Point>| machine.launch(point.map_or(Some(70.0), |point| landscape.value(point)));
    let (tuner, launches) = tune(&landscape.space, (0, 40.0), launch, None);
    assert_eq!(tuner.verdict(), Verdict::Undecided);
    assert!(launches <= 40 && tuner.final_pairs.unwrap().pairs() >= 3);
}
