//! Deciding between the blocks of a comparison whether there is to be another, and of which lineup.
//!
//! # The limits of a comparison
//!
//! - `budget` is the longest that the phase may take, loading included and building not. It is 10 minutes unless set.
//!   Every case is launched once even if that takes longer, and only `launch-timeout` and `request-timeout` end a side
//!   that hangs. An undecided answer says about how much more time it needs.
//! - `launches` and `repetitions` are minimums, as far as the budget allows. `order` and `retries` do not apply.
//! - A side that crashes, is a mismatch or breaks a [requirement](golden.md#requirements) fails the phase. So does one
//!   that has failed requests where the baseline has none.
//! - What to measure next follows from the plan and the records alone. So `--resume` goes on where a run stopped, and
//!   `verify` rejects a run that stopped early, left something out, or states another verdict.
//! - `plan rerun` asks the question again. It exits 0 if the answers agree, 1 if they are opposite, and 3 if one is
//!   undecided.

use std::collections::HashMap;
use std::time::Duration;

use super::block::Block;
use super::rival::RivalStanding;
use super::standing::{Standing, lineup_positions};
use crate::campaign::policy::Policy;
use crate::campaign::{Decision, Ledger, Step};
use crate::format::{CaseId, Comparison, FigureName, Gates, LaunchId, Question};

/// A block is kept short enough for the budget to hold this many of each lineup, as far as its plan allows.
const BLOCKS_IN_A_BUDGET: u32 = 16;

pub struct ComparisonPolicy {
    question: Question,
    comparison: Comparison,
    lineup_positions: HashMap<CaseId, usize>,
    /// For each lineup, the cases of each of its contests.
    contests: Vec<Vec<Vec<CaseId>>>,
    /// The lowest id that a launch may get.
    first_free_id: LaunchId,
}

impl ComparisonPolicy {
    /// Returns `None` unless the phase asks a question, and the run's subset has some of its cases.
    pub fn new(ledger: &Ledger, phase: &str, first_free_id: LaunchId) -> Option<Self> {
        let question = ledger.graph.question(phase)?.clone();
        let comparison = question.comparison()?.clone();
        let lineup_positions = lineup_positions(&comparison);
        let mut contests = vec![Vec::new(); comparison.lineups.len()];
        for contest in &comparison.contests {
            if ledger.is_planned(contest.baseline) {
                contests[*lineup_positions.get(&contest.baseline)?].push(contest.cases());
            }
        }
        let is_asked = contests.iter().any(|of_lineup| !of_lineup.is_empty());
        is_asked.then_some(Self { question, comparison, lineup_positions, contests, first_free_id })
    }

    /// Whether the ledger has the figures that the run had: by the same definitions, and with their attachments.
    fn can_be_judged_again(&self, ledger: &Ledger) -> bool {
        for case in self.lineup_positions.keys().filter_map(|case| ledger.case(*case)) {
            let gated = case.config.gates.metrics.keys().map(|name| FigureName::parse(name).metric);
            let required = case.config.requirements.iter().map(|requirement| requirement.metric.as_str());
            if gated.chain(required).any(|metric| ledger.is_withheld(case.id, metric)) {
                return false;
            }
        }
        ledger.analysis == ledger.start.analysis
    }

    fn answer(&self, ledger: &Ledger, standing: &Standing) -> Step {
        Step::Decide(Decision::Answer(Box::new(standing.to_answer(ledger, &self.question))))
    }

    /// Returns the next step of the latest block, or `None` if that is over or there is none.
    fn step_within_block(&self, ledger: &Ledger) -> Option<Step> {
        let blocks = &ledger.progress(&self.question.phase)?.blocks;
        let latest = blocks.last()?;
        self.block(ledger, *self.lineup_positions.get(&latest.case)?, blocks.len() - 1).next_step(latest)
    }

    /// Chooses the lineup of the next block: among those that need one and fit the budget, the one that has had the
    /// fewest. Every case is launched once whatever happens, since one without a launch would count as failed.
    fn lineup_to_measure(&self, standing: &Standing) -> Option<usize> {
        if let Some(unmeasured) = standing.lineups.iter().position(|lineup| lineup.has_unmeasured_case) {
            return Some(unmeasured);
        }
        if standing.rivals.iter().any(|rival| !rival.breakdowns.is_empty()) {
            return None;
        }
        let has_failed = standing.rivals.iter().any(RivalStanding::is_worse);
        let time_left = self.question.budget().saturating_sub(standing.spent);
        let mut candidates = Vec::new();
        for (position, lineup) in standing.lineups.iter().enumerate() {
            let pairs = if has_failed { lineup.pairs_owed } else { lineup.pairs_wanted };
            if pairs > 0 && lineup.longest_block < time_left {
                candidates.push((lineup.blocks, position));
            }
        }
        candidates.into_iter().min().map(|(_, position)| position)
    }

    fn new_block<'a>(&'a self, ledger: &'a Ledger, lineup: usize) -> Block<'a> {
        let blocks_so_far = ledger.progress(&self.question.phase).map_or(0, |progress| progress.blocks.len());
        self.block(ledger, lineup, blocks_so_far)
    }

    fn block<'a>(&'a self, ledger: &'a Ledger, lineup: usize, number: usize) -> Block<'a> {
        let phase = &self.question.phase;
        let spent = ledger.progress(phase).map_or(Duration::ZERO, |progress| progress.spent);
        let lineups_in_subset = self.contests.iter().filter(|of_lineup| !of_lineup.is_empty()).count() as u32;
        Block {
            ledger,
            phase,
            number: number as u32,
            lineup: &self.comparison.lineups[lineup],
            contests: &self.contests[lineup],
            together: ledger.start.together.contains(phase),
            next_launch: ledger.next_launch.max(self.first_free_id),
            fair_share: self.question.budget() / BLOCKS_IN_A_BUDGET / lineups_in_subset,
            time_left: self.question.budget().saturating_sub(spent),
        }
    }
}

impl Policy for ComparisonPolicy {
    fn next(&self, ledger: &Ledger) -> Step {
        if let Some(step) = self.step_within_block(ledger) {
            return step;
        }
        let Some(standing) = Standing::of(ledger, &self.question, &Gates::default()) else { return Step::Done };
        let first_step =
            self.lineup_to_measure(&standing).and_then(|lineup| self.new_block(ledger, lineup).first_step());
        first_step.unwrap_or_else(|| self.answer(ledger, &standing))
    }

    /// If the figures that the run decided by cannot be computed again, any block may follow another, and so may the
    /// answer. Readers work out their own answer from what they can compute.
    fn other_possible_steps(&self, ledger: &Ledger) -> Vec<Step> {
        if self.can_be_judged_again(ledger) || self.step_within_block(ledger).is_some() {
            return Vec::new();
        }
        let mut steps = Vec::new();
        for lineup in 0..self.contests.len() {
            steps.extend(self.new_block(ledger, lineup).first_step());
        }
        if let Some(standing) = Standing::of(ledger, &self.question, &Gates::default()) {
            steps.push(self.answer(ledger, &standing));
        }
        steps
    }
}
