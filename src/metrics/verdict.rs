//! The statistical verdict of a diff: whether each gated metric of each case is the same, better, worse or undecided.
//!
//! A *change* is the logarithm of new / old. A *loss* is a change whose sign is chosen so that more is worse, whichever
//! way the metric improves, and a *gain* is its opposite.
//!
//! A `Gated` is one metric of one case, with its tolerance and its values on the old and the new *side*. The *error* of
//! an estimated change is its variance, which is unknown if there are too few launches. The *speed probe* is a fixed
//! piece of work that `plan` times to see whether the machine itself changed speed.
//!
//! # How a diff judges timings
//!
//! The unit is the logarithm of a launch's mean, since repetitions within a launch are not independent. With `--by`,
//! launches are paired by block. A case's variance is the larger of its own and that pooled over its workload and
//! metric.
//!
//! - **Fail:** some estimate is worse beyond the tolerance, and differs from no change at 5%, one-sided, after Holm's
//!   correction. The printed interval is two-sided, so it may just include 1.
//! - **Pass:** no estimate is worse beyond the tolerance, and the one-sided 95% bound of each phase's geometric mean is
//!   within it.
//! - **Undecided:** otherwise, with about how many launches would decide it. On other hardware (the CPU's name and
//!   generation, the counts of CPUs and nodes, the GPUs' names), ratios have no verdict.

use serde::Serialize;

use super::estimate::Drift;
use super::evidence::{CaseEvidence, PhaseMean, gather_evidence};
use super::gated::Gated;
use super::significance::{ONE_SIDED_CONFIDENCE, TWO_SIDED_CONFIDENCE, holm_significant};

/// The logarithm of 1.5. A machine whose speed changed by that factor counts as another machine.
const SHIFT_TO_ANOTHER_MACHINE: f64 = 0.405;

/// An engine may slow down this many times as much as the machine's speed probe did, because threads that wait for
/// each other at barriers suffer more from a slow machine than the probe does.
const ENGINE_SENSITIVITY: f64 = 2.0;

/// A diff never advises fewer launches a side than this.
const FEWEST_LAUNCHES_ADVISED: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TimingVerdict {
    Same,
    Better,
    Worse,
    Undecided,
}

/// The verdict on one gated metric of one case.
#[derive(Debug, Clone, Serialize)]
pub struct MetricVerdict {
    /// The new side's geometric mean divided by the old side's.
    pub ratio: f64,
    /// The two-sided 95% interval of the ratio, or `None` if there are too few launches. It is not corrected for the
    /// number of cases.
    pub interval: Option<[f64; 2]>,
    pub verdict: TimingVerdict,
}

/// The verdict on all timings of a diff.
#[derive(Debug)]
pub struct Judgement {
    /// The verdict on each gated metric, in the order in which they were given.
    pub cases: Vec<MetricVerdict>,
    pub phases: Vec<PhaseMean>,
    /// The verdict on the whole, which is never `Better`.
    pub overall: TimingVerdict,
    /// About how many launches a side would settle an undecided diff, provided that drift between runs is kept out.
    pub launches_needed: u64,
}

/// Judges every gated metric. `machine_shift` is the logarithm of how many times as long the machine's speed probe
/// took on the new side, so it is positive if the machine became slower and zero if it did not change.
pub fn judge(gated: &[Gated], drift: Drift, machine_shift: f64) -> Judgement {
    let evidence = gather_evidence(gated, drift);

    let mut p_values_of_loss = Vec::new();
    let mut p_values_of_gain = Vec::new();
    for case in evidence.cases.values() {
        p_values_of_loss.push(p_value(case, LossOrGain::Loss));
        p_values_of_gain.push(p_value(case, LossOrGain::Gain));
    }
    // Holm's method corrects for the number of tests. It answers for each p-value, in the same order.
    let significant_losses = holm_significant(&p_values_of_loss);
    let significant_gains = holm_significant(&p_values_of_gain);

    // `evidence.cases` has every position in `gated`, from 0 up, so a position is also an index into both answers.
    let mut cases = Vec::new();
    for (&position, case) in &evidence.cases {
        let significant = Significant { loss: significant_losses[position], gain: significant_gains[position] };
        cases.push(MetricVerdict {
            ratio: case.estimate.change.exp(),
            interval: ratio_interval(case),
            verdict: case_verdict(case, significant, machine_shift),
        });
    }

    let overall = overall_verdict(&cases, &evidence.phases);
    let launches_needed = launches_to_advise(gated, evidence.launches_needed);
    Judgement { cases, phases: evidence.phases, overall, launches_needed }
}

/// The direction in which a one-sided test looks.
#[derive(Clone, Copy)]
enum LossOrGain {
    Loss,
    Gain,
}

impl LossOrGain {
    /// Returns how far a change of the gated metric goes in this direction. It is negative if it goes the other way.
    fn size(self, gated: &Gated, change: f64) -> f64 {
        match self {
            Self::Loss => gated.loss(change),
            Self::Gain => -gated.loss(change),
        }
    }
}

/// Whether a case's loss, and its gain, are significant after the correction for the number of cases.
#[derive(Clone, Copy)]
struct Significant {
    loss: bool,
    gain: bool,
}

/// Returns the chance of so large a loss, or gain, if nothing really changed. It is 1 if the error is unknown.
/// For a case with a contrast it is twice the smaller chance of two tests, which can exceed 1.
fn p_value(case: &CaseEvidence<'_>, direction: LossOrGain) -> f64 {
    let Some(variance) = case.estimate.total_variance else { return 1.0 };
    let against_no_change = variance.chance_above(direction.size(case.gated, case.estimate.change));
    let Some(contrast) = case.estimate.contrast else { return against_no_change };

    // The contrast is this case's change minus the mean change of the others. Drift cannot explain a case that stands
    // out like that, so it is a second way to be significant.
    // Taking the better of two tests doubles the chance of a false alarm, which Bonferroni's factor of two corrects.
    let against_other_cases = contrast.variance.chance_above(direction.size(case.gated, contrast.distance));
    2.0 * against_no_change.min(against_other_cases)
}

/// Returns the two-sided 95% interval of the ratio new / old, or `None` if the error is unknown.
fn ratio_interval(case: &CaseEvidence<'_>) -> Option<[f64; 2]> {
    let change = case.estimate.change;
    let margin = case.estimate.total_variance?.margin(TWO_SIDED_CONFIDENCE)?;
    Some([(change - margin).exp(), (change + margin).exp()])
}

/// Judges one gated metric. It is worse, or better, if its change is beyond the tolerance, is significant, and is not
/// explained by the machine. It is the same if its own worst plausible loss, or that of its phase, is tolerated.
///
/// Unless it is worse, it stays undecided if its error is unknown, if its loss plus any speedup of the machine is
/// beyond the tolerance, or if the machine became so much faster that it counts as another.
fn case_verdict(case: &CaseEvidence<'_>, significant: Significant, machine_shift: f64) -> TimingVerdict {
    let loss = case.gated.loss(case.estimate.change);
    let tolerated = case.gated.tolerated_loss();
    if loss > tolerated && significant.loss && !machine_explains(loss, tolerated, machine_shift) {
        return TimingVerdict::Worse;
    }

    // A faster machine can hide a regression, so its speedup is counted against the case.
    let machine_speedup = -machine_shift.min(0.0);
    let may_be_worse = loss + machine_speedup > tolerated;
    if may_be_worse || machine_speedup >= SHIFT_TO_ANOTHER_MACHINE || case.estimate.total_variance.is_none() {
        return TimingVerdict::Undecided;
    }

    let gain = -loss;
    if gain > tolerated && significant.gain && !machine_explains(gain, tolerated, machine_speedup) {
        return TimingVerdict::Better;
    }

    let own_bound_is_tolerated = worst_plausible_loss(case).is_some_and(|worst| worst <= tolerated);
    if case.phase_within_tolerance || own_bound_is_tolerated { TimingVerdict::Same } else { TimingVerdict::Undecided }
}

/// Whether the machine's own change of speed can account for a loss, or a gain, of this size.
/// `shift` is how far the machine moved in the same direction, so it is zero or negative if it did not.
/// A shift that makes it another machine accounts for any size.
fn machine_explains(size: f64, tolerated: f64, shift: f64) -> bool {
    if shift >= SHIFT_TO_ANOTHER_MACHINE {
        return true;
    }
    shift > 0.0 && size <= tolerated + ENGINE_SENSITIVITY * shift
}

/// Returns the largest loss that one-sided 95% confidence allows, or `None` if the error is unknown.
fn worst_plausible_loss(case: &CaseEvidence<'_>) -> Option<f64> {
    let margin = case.estimate.total_variance?.margin(ONE_SIDED_CONFIDENCE)?;
    Some(case.gated.loss(case.estimate.change) + margin)
}

/// Returns `Worse` if any case is, `Same` if all cases are decided and all phases pass, and otherwise `Undecided`.
fn overall_verdict(cases: &[MetricVerdict], phases: &[PhaseMean]) -> TimingVerdict {
    if cases.iter().any(|case| case.verdict == TimingVerdict::Worse) {
        return TimingVerdict::Worse;
    }
    let some_case_is_undecided = cases.iter().any(|case| case.verdict == TimingVerdict::Undecided);
    let every_phase_passes = phases.iter().all(|phase| phase.within_tolerance);
    if some_case_is_undecided || !every_phase_passes { TimingVerdict::Undecided } else { TimingVerdict::Same }
}

/// Rounds up the estimated number of launches. The advice is always at least one launch more than the case with the
/// fewest launches has on the new side, since those did not decide the diff.
fn launches_to_advise(gated: &[Gated], estimated_launches: f64) -> u64 {
    // A side is a list of runs, so `concat` gives the launches of all its runs.
    let fewest_now = gated.iter().map(|case| case.sides.new.concat().len()).min().unwrap_or(0);
    let one_more = fewest_now as f64 + 1.0;
    estimated_launches.max(one_more).max(FEWEST_LAUNCHES_ADVISED).ceil() as u64
}

#[cfg(test)]
mod tests;
