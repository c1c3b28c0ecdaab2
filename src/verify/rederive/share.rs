//! What the checks of one record about a launch have to hand.

use std::ops::Range;

use super::rules_age::RulesAge;
use crate::campaign::Ledger;
use crate::engine::{self, Adapter};
use crate::format::{Case, CaseOutcome, LaunchStart, Sample};
use crate::workload::suite::{Suite, Task};
use crate::workload::trace::TraceRequest;
use crate::workload::{Outliner, RequestPlace, ScheduledTurn, Seeds, Spec};

/// One case's share of a `checkpoint`, a `commit`, an `installment` or a `launch-end`.
pub struct StatedShare<'a> {
    pub ledger: &'a Ledger,
    pub start: &'a LaunchStart,
    pub case: &'a Case,
    pub spec: Spec,
    pub outcome: &'a CaseOutcome,
    pub samples: &'a [Sample],
    /// The measured rounds that the samples are of.
    pub rounds: Range<u64>,
    /// The case's suite, unless it has none or that was withheld.
    pub suite: Option<&'a Suite>,
    /// The requests of its trace. There are none if it has no trace, or that was withheld.
    pub recorded: &'a [TraceRequest],
    /// Lengths and arrivals are the same for every variant of a case's prompts, so these are the first variant's.
    pub seeds: Seeds,
    pub rules: RulesAge,
}

impl StatedShare<'_> {
    pub fn outliner(&self) -> Outliner<'_> {
        Outliner { spec: &self.spec, seeds: &self.seeds, recorded: self.recorded }
    }

    pub fn turn(&self) -> ScheduledTurn {
        ScheduledTurn { analysis: self.ledger.start.analysis, block: self.start.block, first_round: self.rounds.start }
    }

    pub fn lacks_trace(&self) -> bool {
        matches!(self.spec, Spec::Trace(_)) && self.recorded.is_empty()
    }

    pub fn adapter(&self) -> Option<&'static dyn Adapter> {
        engine::adapter(&self.case.config.kind)
    }

    /// Whether no request of these rounds is missing, as some are after a failure or a signal.
    pub fn is_complete(&self) -> bool {
        if self.spec.stream().is_some() {
            // A signal may have dropped requests from any of its installments.
            return false;
        }
        let earlier = self.ledger.already_measured(self.start.launch, self.case.id);
        self.samples.len() as u64 + earlier >= self.spec.sample_count(&self.rounds)
    }

    /// Returns the task that is due at a place, or `None` if the suite is not at hand.
    pub fn task_due_at(&self, place: RequestPlace) -> Option<&Task> {
        let (Spec::Tasks(spec), Some(suite)) = (&self.spec, self.suite) else { return None };
        suite.tasks.get(spec.task_position(place, suite.tasks.len()))
    }

    /// Names a request for a message.
    pub fn describe(&self, place: RequestPlace) -> String {
        let round_kind = if place.warmup { "warm-up round" } else { "round" };
        format!("request {} of {round_kind} {} of `{}`", place.index, place.round, self.case.name)
    }
}

/// Returns where a sample says that it belongs. One that is no request has the index 0.
pub fn place_of(sample: &Sample) -> RequestPlace {
    let index = sample.request().map_or(0, |request| request.index);
    RequestPlace { warmup: sample.warmup, round: sample.round, index }
}
