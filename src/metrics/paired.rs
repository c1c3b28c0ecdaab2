//! The verdict on one gated figure of a comparison, from its value on both sides of each pair of launches.
//!
//! A *change* is the logarithm of rival / baseline in one pair, and a *loss* is a change whose sign is chosen so that
//! more is worse. Stored runs are verified by it, so it must not change.
//!
//! # How a comparison decides
//!
//! Each pair gives a ratio for each gated figure. The interval of their geometric mean is a confidence sequence for the
//! t-test, which stays valid however often it is looked at. Each of its ends is a bound with 95% confidence.
//!
//! | Verdict | When | At the earliest |
//! |---|---|---|
//! | Pass | Every figure's bound shows that any loss is within its tolerance | 4 pairs |
//! | Fail | Some figure is surely worse, and its estimate is beyond the tolerance. All figures of a phase share 2% of false alarms | 5 pairs |
//!
//! A true loss near the tolerance may get either verdict, or none.
//!
//! Another program only ever slows a round, so a mean speed or time is also judged by the best eighth of each launch's
//! rounds. Those decide only where all rounds are too noisy to, and a note then says so. They can fail a side only if
//! all rounds show a loss too. They can pass it only if all rounds rule out twice the tolerance with 99.5% confidence,
//! which a stall in every few requests does not. A percentile has one value for each batch of pairs that holds a sample
//! beyond it, such as 100 requests a side for p99.

use serde::Serialize;

use super::sequential::MeanSoFar;
use super::stats::mean;
use super::verdict::TimingVerdict;
use crate::format::metric::Better;

/// The chance that an interval ever misses the true ratio. Each of its ends is thus a bound with 95% confidence.
const INTERVAL_ALPHA: f64 = 0.1;

/// The chance that a phase ever fails an unchanged side. Its tests share this equally.
const FALSE_ALARM_CHANCE: f64 = 0.02;

/// Before the best rounds may pass a figure, all rounds must rule out a loss of twice the tolerance this surely.
const CROSS_CHECK_CONFIDENCE: f64 = 0.995;

/// A loss is taken to lie at least this share of the tolerance within it. Otherwise one right at the tolerance would
/// call for endless pairs.
const LEAST_ROOM: f64 = 0.25;

/// A figure that is zero on the same one side of this many pairs has changed, although no ratio can say by how much.
const PAIRS_FOR_COLLAPSE: usize = 6;

/// A figure of the baseline, and then that of its rival.
pub type FigurePair = [f64; 2];

/// Which of a launch's samples its figure is made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Basis {
    AllRounds,
    /// The best eighth. Another program only ever slows a round, so these are the ones that it disturbed least.
    BestRounds,
}

/// One gated figure of one rival.
pub struct PairedGate {
    pub better: Better,
    pub tolerance: f64,
    pub all_rounds: Vec<FigurePair>,
    /// This is `None` unless the figure is a mean speed or time over samples that all do the same work.
    pub best_rounds: Option<Vec<FigurePair>>,
}

/// The ratio of a rival to its baseline on one basis.
#[derive(Debug, Clone)]
pub struct PairedRatio {
    pub basis: Basis,
    /// The geometric mean of each side's figures.
    pub means: FigurePair,
    /// The change in each pair, in the order of the pairs.
    pub changes: Vec<f64>,
    change: MeanSoFar,
}

#[derive(Debug, Clone)]
pub struct PairedVerdict {
    pub verdict: TimingVerdict,
    /// The ratio that decided, or else the more exact one. There is none unless every figure is above zero.
    pub shown: Option<PairedRatio>,
    /// The ratio over all rounds, whichever one is shown.
    pub ratio_of_all_rounds: Option<f64>,
    /// About how many more pairs would decide. It is 0 if the verdict is known, or if no number of pairs can give one.
    pub pairs_wanted: u64,
}

impl PairedRatio {
    /// Returns `None` if there are no pairs, or one has no finite change. A figure that stays zero has not changed.
    fn new(basis: Basis, pairs: &[FigurePair]) -> Option<Self> {
        let mut changes = Vec::new();
        let mut baseline_logarithms = Vec::new();
        for &[baseline, rival] in pairs {
            let stays_zero = baseline == 0.0 && rival == 0.0;
            let change = if stays_zero { 0.0 } else { rival.ln() - baseline.ln() };
            if !change.is_finite() {
                return None;
            }
            changes.push(change);
            baseline_logarithms.push(baseline.ln());
        }
        let change = MeanSoFar::of(&changes)?;
        let baseline_mean = mean(&baseline_logarithms)?.exp();
        Some(Self { basis, means: [baseline_mean, baseline_mean * change.mean.exp()], changes, change })
    }

    pub fn ratio(&self) -> f64 {
        self.change.mean.exp()
    }

    /// The low and the high end of the ratio, or `None` if there are too few pairs.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let margin = self.change.margin(INTERVAL_ALPHA)?;
        Some([(self.change.mean - margin).exp(), (self.change.mean + margin).exp()])
    }

    /// The ratio as it stood after the first `pairs` pairs. The means stay those of all.
    pub fn after(&self, pairs: usize) -> Option<Self> {
        let changes = self.changes.get(..pairs)?.to_vec();
        Some(Self { change: MeanSoFar::of(&changes)?, changes, ..*self })
    }
}

impl PairedGate {
    /// How many tests can fail this gate.
    pub fn test_count(&self) -> usize {
        if self.best_rounds.is_some() { 2 } else { 1 }
    }

    /// Judges the pairs so far. `tests_in_phase` is the sum of `test_count` over all gates of the phase.
    pub fn judge(&self, tests_in_phase: usize) -> PairedVerdict {
        let Some(all) = PairedRatio::new(Basis::AllRounds, &self.all_rounds) else {
            return self.judge_without_ratio();
        };
        let best = self.best_rounds.as_ref().and_then(|pairs| PairedRatio::new(Basis::BestRounds, pairs));
        // Only one of the two ways in which an interval can miss is a false alarm.
        let alarm_alpha = 2.0 * FALSE_ALARM_CHANCE / tests_in_phase.max(1) as f64;
        let rule = PairRule { better: self.better, tolerated: self.better.tolerated_loss(self.tolerance), alarm_alpha };

        let (verdict, shown) = rule.decide(&all, best.as_ref());
        let mut pairs_wanted = 0;
        if verdict == TimingVerdict::Undecided {
            pairs_wanted = rule.pairs_to_decide(&all, best.as_ref()).saturating_sub(all.change.count).max(1);
        }
        PairedVerdict { verdict, shown: Some(shown.clone()), ratio_of_all_rounds: Some(all.ratio()), pairs_wanted }
    }

    /// Judges a figure that has no pairs yet, or that is zero or infinite on one side of some.
    fn judge_without_ratio(&self) -> PairedVerdict {
        let mut losses = Vec::new();
        for [baseline, rival] in &self.all_rounds {
            losses.push(self.better.loss(rival.ln() - baseline.ln()));
        }
        let mut judged = PairedVerdict {
            verdict: TimingVerdict::Undecided,
            shown: None,
            ratio_of_all_rounds: None,
            pairs_wanted: 0,
        };
        for (endless, verdict) in [(f64::INFINITY, TimingVerdict::Worse), (f64::NEG_INFINITY, TimingVerdict::Better)] {
            if losses.iter().all(|loss| *loss == endless) {
                match PAIRS_FOR_COLLAPSE.saturating_sub(losses.len()) {
                    0 => judged.verdict = verdict,
                    missing => judged.pairs_wanted = missing as u64,
                }
            }
        }
        judged
    }
}

struct PairRule {
    better: Better,
    /// The largest loss that is tolerated.
    tolerated: f64,
    /// The α of the interval that must exclude "no change" for a figure to fail.
    alarm_alpha: f64,
}

impl PairRule {
    /// Returns the verdict and the ratio to show for it. All rounds come first, since they are what users get. The best
    /// rounds decide only where all rounds are too noisy to, and do not speak against them.
    fn decide<'r>(&self, all: &'r PairedRatio, best: Option<&'r PairedRatio>) -> (TimingVerdict, &'r PairedRatio) {
        if self.is_worse(all) {
            return (TimingVerdict::Worse, all);
        }
        if self.is_within_tolerance(all) {
            return (self.same_or_better(all), all);
        }
        let Some(best) = best else { return (TimingVerdict::Undecided, all) };
        if self.is_worse(best) && self.loss(all) > 0.0 {
            return (TimingVerdict::Worse, best);
        }
        if self.is_within_tolerance(best) && self.rules_out_a_large_loss(all) {
            return (self.same_or_better(best), best);
        }
        // An interval that lies within the tolerance would not explain why there is no verdict.
        let is_narrower = best.change.margin(INTERVAL_ALPHA) < all.change.margin(INTERVAL_ALPHA);
        (TimingVerdict::Undecided, if is_narrower && !self.is_within_tolerance(best) { best } else { all })
    }

    fn loss(&self, ratio: &PairedRatio) -> f64 {
        self.better.loss(ratio.change.mean)
    }

    /// Whether there surely is a loss, and its estimate is beyond the tolerance.
    fn is_worse(&self, ratio: &PairedRatio) -> bool {
        let loss = self.loss(ratio);
        loss > self.tolerated && ratio.change.margin(self.alarm_alpha).is_some_and(|margin| loss > margin)
    }

    fn is_within_tolerance(&self, ratio: &PairedRatio) -> bool {
        ratio.change.margin(INTERVAL_ALPHA).is_some_and(|margin| self.loss(ratio) + margin <= self.tolerated)
    }

    /// Whether the estimate is tolerated, and twice the tolerance is unlikely. A stall in every few requests, which the
    /// best rounds cannot show, fails this.
    fn rules_out_a_large_loss(&self, ratio: &PairedRatio) -> bool {
        let loss = self.loss(ratio);
        let margin = ratio.change.margin_of_one_look(CROSS_CHECK_CONFIDENCE);
        loss <= self.tolerated && margin.is_some_and(|margin| loss + margin <= 2.0 * self.tolerated)
    }

    /// Returns `Better` if there surely is a gain and its estimate is beyond the tolerance, and otherwise `Same`.
    fn same_or_better(&self, ratio: &PairedRatio) -> TimingVerdict {
        let gain = -self.loss(ratio);
        let is_sure = ratio.change.margin(INTERVAL_ALPHA).is_some_and(|margin| gain > margin);
        if is_sure && gain > self.tolerated { TimingVerdict::Better } else { TimingVerdict::Same }
    }

    /// Estimates how many pairs in all would give a verdict, if the estimates and their spread stay as they are.
    fn pairs_to_decide(&self, all: &PairedRatio, best: Option<&PairedRatio>) -> u64 {
        let by_all_rounds = self.pairs_to_decide_by(all);
        let Some(best) = best else { return by_all_rounds };
        let by_best_rounds = self.pairs_to_decide_by(best);
        // Best rounds that have enough pairs already are waiting for all rounds to agree.
        if by_best_rounds > best.change.count { by_best_rounds.min(by_all_rounds) } else { by_all_rounds }
    }

    fn pairs_to_decide_by(&self, ratio: &PairedRatio) -> u64 {
        let loss = self.loss(ratio);
        if loss > self.tolerated {
            return ratio.change.count_for_margin(loss, self.alarm_alpha);
        }
        let room = (self.tolerated - loss).max(LEAST_ROOM * self.tolerated);
        ratio.change.count_for_margin(room, INTERVAL_ALPHA)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(all_rounds: &[FigurePair], best_rounds: Option<&[FigurePair]>) -> PairedVerdict {
        let best_rounds = best_rounds.map(<[FigurePair]>::to_vec);
        PairedGate { better: Better::Higher, tolerance: 0.05, all_rounds: all_rounds.to_vec(), best_rounds }.judge(4)
    }

    #[test]
    fn steady_pairs_pass_from_the_fourth_and_fail_from_the_fifth() {
        assert_eq!(judge(&[[100.0, 97.0]; 3], None).pairs_wanted, 1);
        assert_eq!(judge(&[[100.0, 97.0]; 4], None).verdict, TimingVerdict::Same);
        assert_eq!(judge(&[[100.0, 120.0]; 4], None).verdict, TimingVerdict::Better);
        assert_eq!(judge(&[[100.0, 90.0]; 4], None).verdict, TimingVerdict::Undecided);

        let failed = judge(&[[100.0, 90.0]; 5], None);
        assert_eq!(failed.verdict, TimingVerdict::Worse);
        assert!((failed.shown.unwrap().ratio() - 0.9).abs() < 1e-12);
    }

    #[test]
    fn the_best_rounds_decide_through_noise_but_cannot_hide_a_stall() {
        let best = [[100.0, 100.0]; 10];
        let passed = judge(&[[80.0, 85.0], [85.0, 80.0]].repeat(5), Some(&best));
        assert_eq!((passed.verdict, passed.shown.unwrap().basis), (TimingVerdict::Same, Basis::BestRounds));

        let stalling = judge(&[[80.0, 80.0], [85.0, 70.0]].repeat(5), Some(&best));
        assert_eq!((stalling.verdict, stalling.shown.unwrap().basis), (TimingVerdict::Undecided, Basis::AllRounds));
    }

    #[test]
    fn a_figure_that_falls_to_zero_fails_and_one_that_is_zero_now_and_then_is_given_up() {
        assert_eq!(judge(&[[1.0, 0.0]; 2], None).pairs_wanted, 4);
        assert_eq!(judge(&[[1.0, 0.0]; 6], None).verdict, TimingVerdict::Worse);
        assert_eq!(judge(&[[0.0, 0.0]; 4], None).verdict, TimingVerdict::Same);

        let unsteady = judge(&[[1.0, 0.0], [1.0, 1.0]], None);
        assert_eq!((unsteady.verdict, unsteady.pairs_wanted), (TimingVerdict::Undecided, 0));
    }
}
