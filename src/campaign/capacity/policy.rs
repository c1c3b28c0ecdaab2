//! The steps of a capacity phase: starting each case's server, visiting levels on it, stopping it, and answering.
//!
//! # The cases of a capacity search
//!
//! - Each case gets its own answer, and an equal part of the `budget`. `launches`, `repetitions` and `requests` are the
//!   fewest launches of the case, and the fewest visits and requests of a level that holds.
//! - A [requirement](golden.md#requirements) is part of what a load must meet. One on a percentile of a latency or a
//!   speed is tested like the objectives. Any other is judged by its figure alone. One on `chunk_gap_ms`, or on a
//!   metric of the whole launch, is refused.
//! - Unless `slots` is set, the engine chooses, and the answer says how many it took.
//! - A level at which the server dies or stops answering does not hold. The search goes on with a new launch, up to
//!   three times. After a visit with timeouts, it waits until the server answers a lone request.
//! - The case's own figures are those of `low`. The [decision](formats.md#json) has the figures of every level.

use std::time::Duration;

use super::search::PlannedVisit;
use super::{CapacityStanding, SearchRecord};
use crate::campaign::policy::Policy;
use crate::campaign::{Decision, LaunchSpec, Ledger, Step};
use crate::format::{Answer, CaseId, LaunchId, LevelVisit, Question, Setting, StatedCapacity, Verdict};

pub struct CapacityPolicy {
    question: Question,
    /// The cases of the run's subset.
    cases: Vec<CaseId>,
    /// The lowest id that a launch may get.
    first_free_id: LaunchId,
}

impl CapacityPolicy {
    /// Returns `None` unless the phase asks for a capacity, and the run's subset has some of its cases.
    pub fn new(ledger: &Ledger, phase: &str, first_free_id: LaunchId) -> Option<Self> {
        let question = ledger.graph.question(phase)?;
        let mut cases = question.capacity_search()?.cases.clone();
        cases.retain(|case| ledger.search(*case).is_some());
        (!cases.is_empty()).then(|| Self { question: question.clone(), cases, first_free_id })
    }

    /// The case's part of what is left of the budget. The cases after it get equal parts.
    fn time_left(&self, ledger: &Ledger, case: CaseId) -> Duration {
        let (spent_in_all, spent_on_case) = ledger.time_spent(&self.question.phase, case);
        let from_here_on = self.cases.iter().skip_while(|earlier| **earlier != case);
        let sharers = from_here_on.filter(|case| ledger.is_live(**case)).count().max(1) as u32;
        let for_these_cases = self.question.budget().saturating_sub(spent_in_all - spent_on_case);
        (for_these_cases / sharers).saturating_sub(spent_on_case)
    }

    /// Returns the next visit. A further launch that the plan asks for visits a level again, if nothing else is open.
    fn next_visit(&self, ledger: &Ledger, case: CaseId, is_first_of_launch: bool) -> Option<LevelVisit> {
        let record = ledger.search(case).filter(|record| record.can_go_on())?;
        let search = record.search();
        let time_left = self.time_left(ledger, case);
        let seconds_left = time_left.as_secs_f64();
        let planned = search.next_visit(seconds_left).or_else(|| {
            let low = search.bracket().low.filter(|_| is_first_of_launch && record.stopped_launches > 0)?;
            let half_again = search.effort(low, search.visited[&low].requests() as f64 / 2.0)?;
            search.fit(low, half_again.requests, seconds_left)
        })?;
        Some(Self::describe_visit(record, planned, time_left))
    }

    fn describe_visit(record: &SearchRecord, planned: PlannedVisit, time_left: Duration) -> LevelVisit {
        let search = record.search();
        // Each visit replays a trace from its start.
        let first = record.next_number.next_multiple_of(search.demands.lap.max(1));
        LevelVisit {
            value: search.question.levels[planned.level],
            numbers: first..first + planned.requests,
            most_misses: search.most_misses(planned),
            time_limit_ms: time_left.as_millis() as u64,
        }
    }

    /// Every case is launched once whatever happens, since one without a launch would count as failed.
    fn wants_launch(&self, ledger: &Ledger, case: CaseId) -> bool {
        let (Some(record), Some(config)) = (ledger.search(case), ledger.case(case).map(|case| &case.config)) else {
            return false;
        };
        let is_unlaunched = ledger.tally(case).is_some_and(|tally| tally.launches() == 0);
        let is_owed_one = record.stopped_launches < config.settings.int_or_zero(Setting::Launches);
        ledger.is_live(case) && (is_unlaunched || (is_owed_one && self.next_visit(ledger, case, true).is_some()))
    }

    fn answer(&self, ledger: &Ledger) -> Answer {
        let mut verdict = Verdict::Pass;
        let mut capacities = Vec::new();
        for standing in CapacityStanding::of_phase(ledger, &self.question) {
            verdict = verdict.max(standing.verdict);
            capacities.push(StatedCapacity { case: standing.case_name, low: standing.low, high: standing.high });
        }
        if capacities.is_empty() {
            verdict = Verdict::Undecided;
        }
        Answer { capacities, ..Answer::new(&self.question, verdict) }
    }
}

impl Policy for CapacityPolicy {
    fn next(&self, ledger: &Ledger) -> Step {
        if let Some(launch) = ledger.open_launches().next() {
            let (id, share) = (launch.spec.id, &launch.cases[0]);
            let case = share.outcome.case;
            return match self.next_visit(ledger, case, share.rounds == 0).filter(|_| share.outcome.failure.is_none()) {
                Some(visit) => {
                    Step::Measure { launch: id, case, rounds: share.rounds..share.rounds + 1, visit: Some(visit) }
                }
                None => Step::Stop(id),
            };
        }
        let blocks = ledger.progress(&self.question.phase).map_or(&[][..], |progress| &progress.blocks);
        // The search never goes back to an earlier case.
        let mut remaining =
            self.cases.iter().skip_while(|case| blocks.last().is_some_and(|latest| latest.case != **case));
        match remaining.find(|case| self.wants_launch(ledger, **case)) {
            Some(case) => {
                let id = ledger.next_launch.max(self.first_free_id);
                Step::Start(LaunchSpec { id, block: blocks.len() as u32, cases: vec![*case] })
            }
            None => Step::Decide(Decision::Answer(Box::new(self.answer(ledger)))),
        }
    }
}
