//! Seeded simulations of a diff's verdict. `cargo test --lib verdict -- --nocapture` prints the rates.

use super::*;
use crate::format::Workload;
use crate::format::metric::Better;
use crate::metrics::Sides;
use crate::util::SeededRandom;

const TRIALS: usize = 1000;
const CASES: usize = 20;
const LAUNCHES: usize = 3;

/// The conditions under which diffs are simulated. Noise and drift are standard deviations of logarithms.
#[derive(Clone, Copy)]
struct Scenario {
    drift: Drift,
    old_runs: usize,
    /// The noise between launches.
    noise: f64,
    /// The drift between runs that moves all cases together.
    common_drift: f64,
    /// The drift between runs by which each case moves on its own.
    individual_drift: f64,
    /// The share by which the first case is really slower on the new side.
    slowdown: f64,
}

const ONE_RUN: Scenario = Scenario {
    drift: Drift::Paired,
    old_runs: 1,
    noise: 0.02,
    common_drift: 0.0,
    individual_drift: 0.0,
    slowdown: 0.0,
};
const GOLDEN_OF_ONE: Scenario = Scenario { drift: Drift::Assumed, ..ONE_RUN };
const GOLDEN_OF_FIVE: Scenario = Scenario { drift: Drift::Measured, old_runs: 5, ..ONE_RUN };

const DESIGNS: [(&str, Scenario); 3] =
    [("one run", ONE_RUN), ("golden of one", GOLDEN_OF_ONE), ("golden of five", GOLDEN_OF_FIVE)];

fn gated(sides: Sides) -> Gated {
    Gated {
        phase: "p".into(),
        metric: "m".into(),
        workload: Workload::Bench,
        better: Better::Higher,
        tolerance: 0.05,
        sides,
    }
}

struct Simulator {
    scenario: Scenario,
    random: SeededRandom,
}

impl Simulator {
    /// Returns the logarithms of one case's launch means in a run that is off by `shift`.
    fn launches(&mut self, case: usize, shift: f64) -> Vec<f64> {
        // Adding the case's number only gives each case a speed of its own.
        let level = case as f64 + shift + self.scenario.individual_drift * self.random.normal();
        let mut launches = Vec::new();
        for _ in 0..LAUNCHES {
            launches.push(level + self.scenario.noise * self.random.normal());
        }
        launches
    }

    /// Makes up the runs of one diff, and returns the verdict on them.
    fn diff(&mut self) -> TimingVerdict {
        let new_shift = self.scenario.common_drift * self.random.normal();
        let mut old_shifts = Vec::new();
        for _ in 0..self.scenario.old_runs {
            old_shifts.push(self.scenario.common_drift * self.random.normal());
        }

        let mut cases = Vec::new();
        for case in 0..CASES {
            let real_change = if case == 0 { (1.0 - self.scenario.slowdown).ln() } else { 0.0 };
            let new = vec![self.launches(case, new_shift + real_change)];
            let old = old_shifts.iter().map(|shift| self.launches(case, *shift)).collect();
            cases.push(gated(Sides { old, new }));
        }
        judge(&cases, self.scenario.drift, 0.0).overall
    }
}

/// The shares of the simulated diffs that passed and that failed. The rest were undecided.
struct Shares {
    passes: f64,
    fails: f64,
}

/// Judges `TRIALS` made-up diffs, and returns how many passed and failed.
/// The name seeds the random numbers, so changing it changes the rates that docs/accuracy.md states.
fn simulate(name: &str, scenario: Scenario) -> Shares {
    let mut simulator = Simulator { scenario, random: SeededRandom::new(&name) };
    let mut passed = 0.0;
    let mut failed = 0.0;
    for _ in 0..TRIALS {
        match simulator.diff() {
            TimingVerdict::Same => passed += 1.0,
            TimingVerdict::Worse => failed += 1.0,
            TimingVerdict::Better | TimingVerdict::Undecided => {}
        }
    }
    let shares = Shares { passes: passed / TRIALS as f64, fails: failed / TRIALS as f64 };
    println!("{name}: passes {:.1}%, fails {:.1}%", 100.0 * shares.passes, 100.0 * shares.fails);
    shares
}

#[test]
fn unchanged_code_passes() {
    for (name, design) in DESIGNS {
        let shares = simulate(&format!("unchanged, {name}"), design);
        assert!(shares.passes >= 0.95 && shares.fails <= 0.02, "{name}");
    }
}

#[test]
fn one_case_a_tenth_slower_fails() {
    for (name, design) in DESIGNS {
        let shares = simulate(&format!("one case 10% slower, {name}"), Scenario { slowdown: 0.1, ..design });
        assert!(shares.fails >= 0.95, "{name}");
    }
}

#[test]
fn drift_that_a_golden_measured_is_no_regression() {
    let common = Scenario { common_drift: 0.02, ..GOLDEN_OF_FIVE };
    let individual = Scenario { individual_drift: 0.02, ..GOLDEN_OF_FIVE };
    for (name, scenario) in [("common", common), ("each case's own", individual)] {
        let shares = simulate(&format!("2% drift, {name}, golden of five"), scenario);
        assert!(shares.fails <= 0.05, "{name}");
    }
}

#[test]
fn a_noisy_machine_is_undecided() {
    for (name, design) in DESIGNS {
        let shares = simulate(&format!("20% noise, {name}"), Scenario { noise: 0.2, ..design });
        assert!(shares.fails <= 0.06 && shares.passes <= 0.005, "{name}");
    }
}

fn one_run(launch_means: &[f64]) -> Vec<Vec<f64>> {
    vec![launch_means.iter().map(|mean| mean.ln()).collect()]
}

fn judge_one_case(old: &[f64], new: &[f64], better: Better, machine_shift: f64) -> Judgement {
    let sides = Sides { old: one_run(old), new: one_run(new) };
    judge(&[Gated { better, ..gated(sides) }], Drift::Assumed, machine_shift)
}

#[test]
fn a_latency_is_worse_when_it_rises() {
    let low = [100.0, 101.0, 99.0];
    let high = [130.0, 131.0, 129.0];
    assert_eq!(judge_one_case(&low, &high, Better::Lower, 0.0).cases[0].verdict, TimingVerdict::Worse);
    assert_eq!(judge_one_case(&low, &high, Better::Higher, 0.0).cases[0].verdict, TimingVerdict::Better);
}

#[test]
fn one_launch_a_side_gives_a_ratio_and_no_verdict() {
    let judgement = judge_one_case(&[100.0], &[50.0], Better::Higher, 0.0);
    assert!((judgement.cases[0].ratio - 0.5).abs() < 1e-12);
    assert!(judgement.cases[0].interval.is_none());
    assert_eq!(judgement.overall, TimingVerdict::Undecided);
    assert_eq!(judgement.launches_needed, 3);
}

/// Returns the verdict on a rate that was 100 and is now `new_rate`.
fn verdict_on_rate(new_rate: f64, machine_shift: f64) -> TimingVerdict {
    let new = [new_rate, new_rate + 0.5, new_rate - 0.5];
    judge_one_case(&[100.0, 101.0, 99.0], &new, Better::Higher, machine_shift).overall
}

#[test]
fn a_slower_machine_excuses_only_what_it_can_explain() {
    assert_eq!(verdict_on_rate(80.0, 0.0), TimingVerdict::Worse);
    assert_eq!(verdict_on_rate(80.0, 0.15), TimingVerdict::Undecided);
    assert_eq!(verdict_on_rate(40.0, 0.15), TimingVerdict::Worse);
    assert_eq!(verdict_on_rate(10.0, 0.7), TimingVerdict::Undecided);
    assert_eq!(verdict_on_rate(100.0, 0.7), TimingVerdict::Same);
}

#[test]
fn on_a_faster_machine_a_case_must_keep_up() {
    assert_eq!(verdict_on_rate(100.0, -0.7), TimingVerdict::Undecided);
    assert_eq!(verdict_on_rate(100.0, -0.2), TimingVerdict::Undecided);
    assert_eq!(verdict_on_rate(122.0, -0.2), TimingVerdict::Same);
}
