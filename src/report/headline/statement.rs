//! One headline, and the warnings that bear on it.

use super::lead::Lead;
use crate::format::Warning;
use crate::report::contents::{Report, ReportedCase};
use crate::report::decision::{DecisionDetails, ReportedDecision};
use crate::util::grouped;

/// The warnings that every case of some kind has. They say nothing about one answer.
const STANDING_WARNINGS: [&str; 1] = ["running-server"];

pub struct Headline<'a> {
    /// What the headline is about, such as `Decode (tg128) of q8_0`.
    pub topic: String,
    /// The finding, as a sentence that can follow the topic and a colon.
    pub finding: String,
    /// Further sentences.
    pub details: Vec<String>,
    /// How sure a ranking is. Other headlines have none.
    pub lead: Option<Lead>,
    /// Whether the finding only repeats figures of the table.
    pub repeats_table: bool,
    /// The cases whose figures are quoted. There is at least one, and the most important comes first.
    pub cases: Vec<&'a ReportedCase>,
}

impl<'a> Headline<'a> {
    pub(super) fn new(topic: String, finding: String, cases: Vec<&'a ReportedCase>) -> Self {
        Self { topic, finding, details: Vec::new(), lead: None, repeats_table: false, cases }
    }

    /// Returns the finding and the details, as one paragraph.
    pub fn sentences(&self) -> String {
        let mut sentences = vec![self.finding.as_str()];
        sentences.extend(self.details.iter().map(String::as_str));
        sentences.join(" ")
    }
}

/// Returns one warning of each kind that the cases quoted in these headlines have.
pub fn warnings_on<'a>(headlines: &[Headline<'a>]) -> Vec<&'a Warning> {
    let cases = headlines.iter().flat_map(|headline| headline.cases.iter().copied());
    one_of_each_kind(cases.flat_map(|case| &case.result.warnings))
}

pub fn warnings_on_decision<'a>(report: &'a Report, decision: &ReportedDecision) -> Vec<&'a Warning> {
    let cases = report.tabled_cases().filter(|case| case.run == decision.run && case.phase == decision.phase);
    let mut warnings = one_of_each_kind(cases.flat_map(|case| &case.result.warnings));
    // A capacity rests on the share of requests that were in time, and not on the percentiles that this one is about.
    let is_capacity = matches!(decision.details, DecisionDetails::Capacity(_));
    warnings.retain(|warning| !(is_capacity && warning.code == "few-requests"));
    warnings
}

/// Does as `warnings_on`, and adds the warnings on the answers to the report's questions.
pub fn warnings_on_all_answers<'a>(report: &'a Report, headlines: &[Headline<'a>]) -> Vec<&'a Warning> {
    let on_decisions = report.decisions.iter().flat_map(|decision| warnings_on_decision(report, decision));
    one_of_each_kind(on_decisions.chain(warnings_on(headlines)))
}

fn one_of_each_kind<'a>(warnings: impl Iterator<Item = &'a Warning>) -> Vec<&'a Warning> {
    let relevant = warnings.filter(|warning| !STANDING_WARNINGS.contains(&warning.code.as_str()));
    grouped(relevant, |warning| warning.code.clone()).iter().map(|same_kind| same_kind[0]).collect()
}
