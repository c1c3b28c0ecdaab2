//! Entering the records of a `tune` phase: the cases that it adds, their launches, and the checks of their answers.

use std::time::Duration;

use super::Ledger;
use crate::campaign::metric_facts::judge_requirements;
use crate::campaign::tune::{GroupRecord, Move, RuledOut, TunerClock, judge_launch};
use crate::campaign::{LaunchSpec, RecordFault};
use crate::format::{AddedCase, CaseId, FailureKind, LaunchEnd, LaunchStart, Likeness, Question, Setting, TuningRole};

impl Ledger {
    /// Makes a record for each group of each tuning in the run's subset. Fails if the graph's tunings are not whole.
    pub(super) fn begin_tunings(&mut self) -> Result<(), RecordFault> {
        for tuning in self.graph.questions.iter().filter_map(Question::tuning) {
            let has_values = !tuning.axes.is_empty() && tuning.axes.iter().all(|axis| !axis.values.is_empty());
            for group in &tuning.groups {
                let is_in_space = group.baseline_point.as_ref().is_none_or(|point| tuning.contains(point));
                let baseline = self.case(group.baseline).filter(|_| has_values && is_in_space);
                let baseline = baseline.ok_or("its graph has a tuning without a baseline or without values")?;
                let record = GroupRecord::new(tuning, group, baseline, self.graph.seed);
                self.tunings.insert(group.baseline, record);
                self.baselines_by_case.insert(group.baseline, group.baseline);
            }
        }
        Ok(())
    }

    /// Lists the groups of a phase that are to be tuned, in order.
    pub fn tuned_groups(&self, phase: &str) -> impl Iterator<Item = &GroupRecord> {
        let groups =
            self.graph.question(phase).and_then(Question::tuning).into_iter().flat_map(|tuning| &tuning.groups);
        groups.filter(|group| self.is_live(group.baseline)).filter_map(|group| self.tunings.get(&group.baseline))
    }

    pub fn group_of(&self, case: CaseId) -> Option<&GroupRecord> {
        self.tunings.get(self.baselines_by_case.get(&case)?)
    }

    fn group_of_mut(&mut self, case: CaseId) -> Option<&mut GroupRecord> {
        self.tunings.get_mut(self.baselines_by_case.get(&case)?)
    }

    /// Whether a tuning went by figures that cannot be computed again, so that its records have to be believed.
    pub fn cannot_follow(&self, phase: &str) -> bool {
        self.tuned_groups(phase).any(|record| record.is_withheld)
    }

    /// Whether that holds for the unanswered phase of this case.
    pub fn cannot_follow_case(&self, case: CaseId) -> bool {
        self.case(case).is_some_and(|case| self.cannot_follow(&case.key.phase) && !self.is_answered(&case.key.phase))
    }

    /// Whether the case is one that a diff can match: any but a tuning's candidates and checks, a winner that was
    /// ruled out after all, and a baseline that was.
    pub fn is_lasting(&self, id: CaseId) -> bool {
        let (Some(case), Some(record)) = (self.case(id), self.group_of(id)) else { return true };
        match case.key.tuning {
            Some(TuningRole::Baseline) => {
                record.tuner.baseline.as_ref().is_none_or(|latest| latest.ruled_out.is_none())
            }
            Some(TuningRole::Winner) => {
                record.tuner.leader().and_then(|point| record.case_at(TuningRole::Winner, point)) == Some(id)
            }
            _ => false,
        }
    }

    /// The time after which a launch of a tuning is stopped, so that it cannot use up the budget. A check of answers
    /// has none.
    pub fn time_limit_of(&self, id: CaseId) -> Option<Duration> {
        let role = self.case(id)?.key.tuning.filter(|role| *role != TuningRole::Answers)?;
        let is_untried = role != TuningRole::Winner && self.tally(id)?.launches() == 0;
        Some(self.group_of(id)?.tuner.time_for_a_launch(self.clock_of(id), is_untried))
    }

    /// The groups that have yet to finish get equal parts of what the earlier ones have left of the budget.
    fn clock_of(&self, case: CaseId) -> TunerClock {
        let Some(question) = self.case(case).and_then(|case| self.graph.question(&case.key.phase)) else {
            return TunerClock::default();
        };
        let (finished, to_finish): (Vec<&GroupRecord>, Vec<&GroupRecord>) =
            self.tuned_groups(&question.phase).partition(|record| record.tuner.next == Move::Finish);
        let by_earlier_groups: f64 = finished.iter().map(|record| record.tuner.clock.spent).sum();
        let in_all = self.progress(&question.phase).map_or(0.0, |progress| progress.spent.as_secs_f64());
        let spent = (in_all - by_earlier_groups).max(0.0);
        let share = (question.budget().as_secs_f64() - by_earlier_groups) / to_finish.len().max(1) as f64;
        TunerClock { spent, left: (share - spent).max(0.0) }
    }

    /// Adds the case that a tuning has asked for. One that equals an earlier case is not added again.
    pub fn enter_added_case(&mut self, added: AddedCase) -> Result<(), RecordFault> {
        let AddedCase { request, case, refusal } = added;
        let phase = self.case(request.baseline).map(|baseline| baseline.key.phase.clone());
        let outcome = match (case, refusal) {
            (None, Some(refusal)) => Err(refusal),
            (Some(case), None) if Some(&case.key.phase) == phase.as_ref() && case.key.tuning == Some(request.role) => {
                match self.case(case.id) {
                    Some(_) if request.role == TuningRole::Answers => {
                        // Groups that differ only in their work share such a case. Its next launch is the asker's.
                        self.baselines_by_case.insert(case.id, request.baseline);
                        Ok(case.id)
                    }
                    Some(earlier) => Err(format!("it is the same as `{}`", earlier.name)),
                    None => {
                        self.baselines_by_case.insert(case.id, request.baseline);
                        Ok(self.add_planned_case(case))
                    }
                }
            }
            _ => return Err("it has neither a case of its tuning nor a refusal".to_owned()),
        };
        let clock = self.clock_of(request.baseline);
        let record = self.tunings.get_mut(&request.baseline).ok_or("it adds a case to no tuning")?;
        if !record.is_withheld {
            record.enter_case(&request, outcome, clock);
        }
        Ok(())
    }

    pub fn enter_likeness(&mut self, likeness: &Likeness) {
        let clock = self.clock_of(likeness.case);
        if let Some(record) = self.group_of_mut(likeness.case).filter(|record| !record.is_withheld) {
            record.enter_likeness(likeness.shared_words, clock);
        }
    }

    pub(super) fn note_tuned_launch_start(&mut self, case: CaseId, start: &LaunchStart) {
        if let Some(record) = self.group_of_mut(case) {
            record.unfinished_launch = Some((start.launch, start.block));
            record.references.insert(case, start.references.clone());
        }
    }

    /// Hands a launch that counts to its group, if it has one. Its tally must include it.
    pub(super) fn note_tuned_launch_end(&mut self, spec: &LaunchSpec, was_out_of_time: bool) {
        let id = spec.cases[0];
        let Some(case) = self.case(id).filter(|_| self.group_of(id).is_some()).cloned() else { return };
        let (Some(tuning), Some(tally)) =
            (self.graph.question(&case.key.phase).and_then(Question::tuning), self.tally(id))
        else {
            return;
        };
        let required = case.config.requirements.iter().map(|requirement| &requirement.metric);
        let is_withheld = required.chain([&tuning.metric]).any(|metric| self.is_withheld(id, metric))
            && case.key.tuning != Some(TuningRole::Answers);
        let mut result = judge_launch(&tuning.metric, spec.block, tally, &judge_requirements(self, &case, tally));
        if was_out_of_time {
            result.ruled_out = Some(RuledOut::OutOfTime);
        }
        let (tally, clock) = (tally.clone(), self.clock_of(id));
        let cannot_follow = is_withheld || self.cannot_follow(&case.key.phase);
        let Some(record) = self.group_of_mut(id) else { return };
        record.unfinished_launch = None;
        record.launches += 1;
        record.is_withheld = cannot_follow;
        if !cannot_follow {
            record.enter_launch(&case, &tally, result, clock);
        }
    }

    /// Whether a launch that is ending was stopped at its tuning's time limit, and not at the plan's `launch-timeout`.
    pub(super) fn is_out_of_time(&self, end: &LaunchEnd, start_ns: u64) -> bool {
        let Some(outcome) = end.cases.first() else { return false };
        let took = Duration::from_nanos(end.end_ns.saturating_sub(start_ns));
        let of_plan = self.case(outcome.case).and_then(|case| case.config.settings.duration(Setting::LaunchTimeout));
        outcome.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Timeout)
            && self.time_limit_of(outcome.case).is_some_and(|limit| took >= limit)
            && of_plan.is_none_or(|timeout| took < timeout)
    }
}
