//! The steps of a `tune` phase: one group after another, and then the answer.
//!
//! # A tuning's baseline and candidates
//!
//! - The *baseline* leaves to the engine every setting that the space varies. For the `command` workload, it has the
//!   first value of each axis.
//! - A candidate that crashes, does not fit, is a mismatch or breaks a [requirement](golden.md#requirements) is ruled
//!   out and shown. It is no finding. One that the plan skips, or that the engine [is known to
//!   refuse](launches.md#refused-combinations), is not launched. If that leaves nothing, `plan check` refuses the plan.
//! - A requirement judges all samples of a candidate. One that misses by under 5% gets up to three launches, and the
//!   winner is judged at the end of its final.
//! - A launch is stopped once it has taken half of the time left. Settings that have worked always get three times the
//!   longest launch so far.
//! - Reports' tables, goldens and diffs have two cases of each group: the baseline and the winner. A diff matches
//!   winners whichever settings they have. `plan rerun` searches again.

use super::TuningStanding;
use super::record::GroupNeed;
use crate::campaign::policy::Policy;
use crate::campaign::{Decision, LaunchSpec, Ledger, Step};
use crate::format::{Answer, LaunchId, Question, StatedRatio, StatedWinner, Statistic, Verdict};

pub struct TunePolicy {
    question: Question,
    /// The lowest id that a launch may get.
    first_free_id: LaunchId,
}

impl TunePolicy {
    /// Returns `None` unless the run's subset has some of the phase's groups.
    pub fn new(ledger: &Ledger, phase: &str, first_free_id: LaunchId) -> Option<Self> {
        let question = ledger.graph.question(phase)?;
        let has_groups = question.tuning()?.groups.iter().any(|group| ledger.is_planned(group.baseline));
        has_groups.then(|| Self { question: question.clone(), first_free_id })
    }

    fn answer(&self, ledger: &Ledger) -> Answer {
        let mut answer = Answer::new(&self.question, Verdict::Pass);
        for standing in TuningStanding::of_phase(ledger, &self.question) {
            let case = ledger.case_name(standing.baseline);
            answer.verdict = answer.verdict.max(standing.verdict);
            answer.winners.push(StatedWinner { baseline: case.clone(), point: standing.winner });
            if let Some(gain) = standing.gain {
                let [low, high] = gain.interval.map_or([None; 2], |ends| ends.map(Some));
                let (metric, stat) = (standing.tuning.metric.clone(), Statistic::Mean);
                answer.ratios.push(StatedRatio { case, metric, stat, ratio: gain.ratio, low, high });
            }
        }
        if answer.winners.is_empty() {
            answer.verdict = Verdict::Undecided;
        }
        answer
    }
}

impl Policy for TunePolicy {
    fn next(&self, ledger: &Ledger) -> Step {
        let phase = &self.question.phase;
        for record in ledger.tuned_groups(phase).filter(|_| !ledger.cannot_follow(phase)) {
            match record.need() {
                GroupNeed::Case(request) => return Step::AddCase(request),
                GroupNeed::Likeness(cases) => return Step::CompareAnswers(cases),
                GroupNeed::Launch(case) => {
                    let next_block = ledger.progress(phase).map_or(0, |progress| progress.blocks.len() as u32);
                    let fresh = (ledger.next_launch.max(self.first_free_id), next_block);
                    let (id, block) = record.unfinished_launch.unwrap_or(fresh);
                    return Step::Launch(LaunchSpec { id, block, cases: vec![case] });
                }
                GroupNeed::NoAnswers { .. } | GroupNeed::Nothing => {}
            }
        }
        Step::Decide(Decision::Answer(Box::new(self.answer(ledger))))
    }
}
