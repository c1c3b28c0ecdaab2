//! What a report says of a question that a phase asks: its answer, and the figures behind that.

use std::time::Duration;

use serde::Serialize;

use super::capacity::CapacityAnswer;
use super::comparison::ReportedComparison;
use super::tuning::TuningAnswer;
use crate::campaign::tune::TuningStanding;
use crate::campaign::{CapacityStanding, Ledger};
use crate::compare::diff::{ComparisonAnswer, DiffRules, answer_questions};
use crate::format::{Question, Verdict};
use crate::metrics::DEFAULT_TOLERANCE;
use crate::util::{Result, text};
use crate::verify::RunSet;

/// Serialised, this is one of the `decisions` of `plan report --format json`.
#[derive(Serialize)]
pub struct ReportedDecision {
    /// The position of its run among those of the report.
    pub run: usize,
    pub phase: String,
    kind: &'static str,
    pub decided: bool,
    pub verdict: Verdict,
    /// The answer as one sentence.
    pub answer: String,
    #[serde(flatten)]
    pub details: DecisionDetails,
    seconds: f64,
    budget_seconds: f64,
    /// About how much more time would decide it, or `None` if it is decided or more time would not help.
    more_seconds: Option<f64>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum DecisionDetails {
    Comparison(Box<ReportedComparison>),
    Capacity(Box<CapacityAnswer>),
    Tuning(Box<TuningAnswer>),
}

/// What the answers to all kinds of question have in common.
struct QuestionOutcome {
    verdict: Verdict,
    sentence: String,
    spent: Duration,
    time_wanted: Option<Duration>,
}

impl ReportedDecision {
    /// Answers the run's questions in the order of its plan. `run` is its position among the runs of a report.
    pub fn of_run(run_set: &RunSet, run: usize, rules: &DiffRules) -> Result<Vec<Self>> {
        let comparisons = answer_questions(run_set, rules)?.into_iter();
        let mut decisions: Vec<Self> = comparisons.map(|answer| Self::of_comparison(run, answer)).collect();
        let ledgers: Vec<&Ledger> = run_set.parts.iter().filter_map(|part| part.ledger()).collect();
        let questions = ledgers.first().map_or(&[][..], |ledger| &ledger.graph.questions);
        for question in questions {
            for ledger in &ledgers {
                let standings = CapacityStanding::of_phase(ledger, question).into_iter();
                decisions.extend(standings.filter_map(|standing| Self::of_capacity(run, ledger, question, &standing)));
                let standings = TuningStanding::of_phase(ledger, question).into_iter();
                decisions.extend(standings.map(|standing| Self::of_tuning(run, ledger, question, &standing)));
            }
        }
        decisions.sort_by_key(|decision| questions.iter().position(|question| question.phase == decision.phase));
        Ok(decisions)
    }

    fn of_comparison(run: usize, answer: ComparisonAnswer) -> Self {
        let outcome = QuestionOutcome {
            verdict: answer.diff.verdict,
            sentence: answer.diff.summary.clone(),
            spent: answer.standing.spent,
            time_wanted: answer.time_wanted,
        };
        let question = answer.question.clone();
        Self::new(run, &question, outcome, DecisionDetails::Comparison(Box::new(ReportedComparison::new(answer))))
    }

    fn of_capacity(run: usize, ledger: &Ledger, question: &Question, standing: &CapacityStanding) -> Option<Self> {
        let answer = CapacityAnswer::new(ledger, question, standing)?;
        let CapacityStanding { verdict, spent, time_wanted, .. } = *standing;
        let sentence = answer.sentence(standing, ledger.is_answered(&question.phase));
        let outcome = QuestionOutcome { verdict, sentence, spent, time_wanted };
        Some(Self::new(run, question, outcome, DecisionDetails::Capacity(Box::new(answer))))
    }

    fn of_tuning(run: usize, ledger: &Ledger, question: &Question, standing: &TuningStanding<'_>) -> Self {
        let mut answer = TuningAnswer::new(&question.phase, standing);
        answer.remarks = answer.describe_search(question, standing);
        let TuningStanding { verdict, spent, time_wanted, .. } = *standing;
        let sentence = answer.sentence(standing, ledger.is_answered(&question.phase));
        let outcome = QuestionOutcome { verdict, sentence, spent, time_wanted };
        Self::new(run, question, outcome, DecisionDetails::Tuning(Box::new(answer)))
    }

    fn new(run: usize, question: &Question, outcome: QuestionOutcome, details: DecisionDetails) -> Self {
        Self {
            run,
            phase: question.phase.clone(),
            kind: question.keyword(),
            decided: outcome.verdict != Verdict::Undecided,
            verdict: outcome.verdict,
            answer: outcome.sentence,
            details,
            seconds: outcome.spent.as_secs_f64(),
            budget_seconds: question.budget().as_secs_f64(),
            more_seconds: outcome.time_wanted.map(|time| time.as_secs_f64()),
        }
    }

    /// The phase that the answer is about, or the part of it that has an answer of its own.
    pub fn subject(&self) -> &str {
        match &self.details {
            DecisionDetails::Comparison(_) => &self.phase,
            DecisionDetails::Capacity(capacity) => &capacity.case,
            DecisionDetails::Tuning(tuning) => &tuning.subject,
        }
    }

    pub fn tuning(&self) -> Option<&TuningAnswer> {
        match &self.details {
            DecisionDetails::Tuning(tuning) => Some(tuning),
            _ => None,
        }
    }

    pub fn comparison(&self) -> Option<&ComparisonAnswer> {
        match &self.details {
            DecisionDetails::Comparison(comparison) => Some(&comparison.answer),
            _ => None,
        }
    }

    pub fn capacity(&self) -> Option<&CapacityAnswer> {
        match &self.details {
            DecisionDetails::Capacity(capacity) => Some(capacity),
            _ => None,
        }
    }

    /// Passes if a rerun's answer agrees with this one, and fails if the two contradict each other.
    pub fn agreement_with(&self, repeated: &Self, rules: &DiffRules) -> Verdict {
        let are_decided = self.decided && repeated.decided;
        let are_contradictory = match (&self.details, &repeated.details) {
            (DecisionDetails::Capacity(before), DecisionDetails::Capacity(now)) => {
                let tolerance = rules.gates.tolerance.or(now.tolerance).unwrap_or(DEFAULT_TOLERANCE);
                let [before, now] = [before.bounds, now.bounds];
                before.is_surely_below(now, tolerance) || now.is_surely_below(before, tolerance)
            }
            (DecisionDetails::Tuning(before), DecisionDetails::Tuning(now)) if self.verdict == repeated.verdict => {
                are_decided && (before.refutes(now) || now.refutes(before))
            }
            _ => are_decided && self.verdict != repeated.verdict,
        };
        match (are_contradictory, are_decided) {
            (true, _) => Verdict::Fail,
            (false, true) => Verdict::Pass,
            (false, false) => Verdict::Undecided,
        }
    }

    /// Gives the whole budget for an answer that wants more time, since a run cannot go on past its own.
    pub(super) fn advice_on_budget(&self) -> Option<String> {
        if matches!(self.details, DecisionDetails::Capacity(_)) {
            // A search gains from any more time, and the whole of it may be days. Its own remarks say so.
            return None;
        }
        let minutes = ((self.seconds + self.more_seconds?).max(self.budget_seconds) / 60.0).floor() + 1.0;
        Some(format!(
            "A run cannot go on past its budget. To decide it, start a new one with a budget of {minutes}m or more."
        ))
    }

    /// The verdict as a word, such as `pass`.
    pub(super) fn verdict_word(&self) -> String {
        text::variant_name(&self.verdict)
    }
}
