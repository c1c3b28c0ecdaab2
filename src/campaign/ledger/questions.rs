//! Keeping track of the phases that ask a question, and of the time that they take.
//!
//! The time between two records counts towards the phase of the later one. The run's clock starts anew in each
//! process, so neither the preparation of inputs nor the time until a resume counts.

use std::time::Duration;

use super::{Ledger, PlannedCase};
use crate::campaign::progress::{BlockProgress, PhaseProgress};
use crate::format::{Answer, CaseId, Commit, LaunchStart, Question};

impl Ledger {
    /// Returns how far a question's phase has come, or `None` if it has no records yet.
    pub fn progress(&self, phase: &str) -> Option<&PhaseProgress> {
        self.progress.get(phase)
    }

    pub fn is_answered(&self, phase: &str) -> bool {
        self.progress(phase).is_some_and(|progress| progress.answer.is_some())
    }

    /// Lists the cases that are to be launched for a question which has no answer yet.
    pub fn cases_awaiting_an_answer(&self) -> Vec<CaseId> {
        let mut cases = Vec::new();
        for question in self.graph.questions.iter().filter(|question| !self.is_answered(&question.phase)) {
            cases.extend(question.inseparable_cases().into_iter().flatten().filter(|case| self.is_live(*case)));
        }
        cases
    }

    /// Notes the answer to a phase's question. The caller has checked it.
    pub fn enter_answer(&mut self, answer: &Answer) {
        self.progress.entry(answer.phase.clone()).or_default().answer = Some(answer.verdict);
        let search = self.graph.question(&answer.phase).and_then(Question::capacity_search);
        for case in search.map(|search| search.cases.clone()).unwrap_or_default() {
            if let Ok((_, PlannedCase { search: Some(search), tally, .. })) = self.planned_case_mut(case) {
                search.add_figures_to(tally);
            }
        }
    }

    /// Returns the time that a question's phase has taken, and the part of it in the blocks of this case.
    pub fn time_spent(&self, phase: &str, case: CaseId) -> (Duration, Duration) {
        let Some(progress) = self.progress(phase) else { return (Duration::ZERO, Duration::ZERO) };
        let of_case = progress.blocks.iter().filter(|block| block.case == case);
        (progress.spent, of_case.map(|block| block.spent).sum())
    }

    /// Counts a launch towards its block, which it begins if it is the first.
    pub(super) fn note_launch_start(&mut self, case: CaseId, start: &LaunchStart) {
        self.next_launch = self.next_launch.max(start.launch.saturating_add(1));
        if let Some(progress) = self.progress_of_case(case)
            && start.block as usize == progress.blocks.len()
        {
            progress.blocks.push(BlockProgress {
                case,
                launches_started: 0,
                rounds: 0,
                spent: Duration::ZERO,
                preparation: Duration::ZERO,
                is_closed: false,
            });
        }
        if let Some(block) = self.advance_clock(case, start.start_ns) {
            block.launches_started += 1;
        }
    }

    pub(super) fn note_commit(&mut self, commit: &Commit) {
        let Some(block) = self.advance_clock(commit.outcome.case, commit.end_ns) else { return };
        if commit.rounds.start == 0 {
            block.preparation = block.spent;
        }
        block.rounds = block.rounds.max(commit.rounds.end);
    }

    /// Notes that the process which measured has ended.
    pub(super) fn note_interruption(&mut self) {
        self.clock_ns = None;
        for progress in self.progress.values_mut() {
            if let Some(block) = progress.blocks.last_mut() {
                block.is_closed = true;
            }
        }
    }

    /// Moves the clock to the time of a record about this case. If its phase asks a question, the time since the last
    /// record counts towards the current block, which is returned.
    pub(super) fn advance_clock(&mut self, case: CaseId, now_ns: u64) -> Option<&mut BlockProgress> {
        let before_ns = self.clock_ns.replace(now_ns).unwrap_or(now_ns);
        let elapsed = Duration::from_nanos(now_ns.saturating_sub(before_ns));
        let progress = self.progress_of_case(case)?;
        progress.spent += elapsed;
        let block = progress.blocks.last_mut()?;
        block.spent += elapsed;
        Some(block)
    }

    fn progress_of_case(&mut self, case: CaseId) -> Option<&mut PhaseProgress> {
        let phase = self.graph.question(&self.case(case)?.key.phase)?.phase.clone();
        Some(self.progress.entry(phase).or_default())
    }
}
