//! Judging a requirement, which is an absolute limit on a figure over all of a case's samples.

use std::fmt;

use serde::Serialize;

use super::batches::{ValueBag, count_values};
use super::stats::round_to_six_digits;
use super::tally::Tally;
use crate::format::{Requirement, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RequirementOutcome {
    Met,
    Broken,
    /// The case has no value of the metric.
    Absent,
    TooFewSamples,
    /// The metric rests on an attachment that is missing from the run.
    Withheld,
}

#[derive(Debug, Clone, Serialize)]
pub struct JudgedRequirement {
    #[serde(flatten)]
    pub requirement: Requirement,
    pub outcome: RequirementOutcome,
    /// The figure, or `None` if it was not judged or falls on a failed request.
    pub value: Option<f64>,
    /// How many values the case has. For a percentile of a latency, each failed request is one.
    pub samples: u64,
    pub samples_needed: u64,
}

impl JudgedRequirement {
    pub fn new(requirement: &Requirement, tally: &Tally, is_withheld: bool) -> Self {
        let launches = tally.values_by_block(requirement.figure());
        let samples = count_values(&launches);
        let samples_needed = requirement.stat.samples_needed();
        let mut value = None;
        let outcome = match ValueBag::of_all(&launches).statistic(requirement.stat) {
            _ if is_withheld => RequirementOutcome::Withheld,
            None => RequirementOutcome::Absent,
            Some(_) if samples < samples_needed => RequirementOutcome::TooFewSamples,
            Some(figure) if figure.is_infinite() => RequirementOutcome::Broken,
            Some(figure) => {
                value = Some(figure);
                if requirement.allows(figure) { RequirementOutcome::Met } else { RequirementOutcome::Broken }
            }
        };
        Self { requirement: requirement.clone(), outcome, value, samples, samples_needed }
    }

    pub fn verdict(&self) -> Verdict {
        match self.outcome {
            RequirementOutcome::Met => Verdict::Pass,
            RequirementOutcome::Broken | RequirementOutcome::Absent => Verdict::Fail,
            RequirementOutcome::TooFewSamples | RequirementOutcome::Withheld => Verdict::Undecided,
        }
    }
}

impl fmt::Display for JudgedRequirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the requirement {} ", self.requirement)?;
        let value = self.value.map(round_to_six_digits);
        match (self.outcome, value) {
            (RequirementOutcome::Met, Some(value)) => write!(f, "is met, at {value}"),
            (_, Some(value)) => write!(f, "is broken, at {value}"),
            (RequirementOutcome::Absent, None) => write!(f, "is broken, because the case has no such metric"),
            (RequirementOutcome::Withheld, None) => write!(f, "is not decided, because an attachment is missing"),
            (RequirementOutcome::TooFewSamples, None) => write!(
                f,
                "is not decided: it needs {} samples and has {}, so raise `repetitions` or `launches`",
                self.samples_needed, self.samples
            ),
            (_, None) => write!(f, "is broken, because failed requests count as endless"),
        }
    }
}
