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
    one_of_each_kind(headlines.iter().flat_map(|headline| headline.cases.iter().copied()))
}

pub fn warnings_on_decision<'a>(report: &'a Report, decision: &ReportedDecision) -> Vec<&'a Warning> {
    let cases = report.tabled_cases().filter(|case| case.run == decision.run && case.phase == decision.phase);
    let mut warnings = one_of_each_kind(cases);
    // A capacity rests on the share of requests that were in time, and not on the percentiles that this one is about.
    let is_capacity = matches!(decision.details, DecisionDetails::Capacity(_));
    warnings.retain(|warning| !(is_capacity && warning.code == "few-requests"));
    warnings
}

/// Words one warning of each kind that these cases have, without the advice that follows its semicolon.
pub fn warnings_in_brief(cases: &[&ReportedCase]) -> Vec<String> {
    let all = cases.iter().flat_map(|case| case.result.warnings.iter().map(move |warning| (case, warning)));
    let mut lines = Vec::new();
    for same_kind in grouped(all, |(_, warning)| warning.code.clone()) {
        let (case, warning) = same_kind[0];
        let alike = same_kind.iter().filter(|(_, other)| other.message == warning.message).count();
        let place = match same_kind.len() {
            _ if alike == cases.len() => String::new(),
            1 => format!(" in {}", case.name),
            count => format!(" in {} (and {} more like it)", case.name, count - 1),
        };
        lines.push(format!("warning{place}: {}", warning.message.split("; ").next().unwrap_or_default()));
    }
    lines
}

/// Does as `warnings_on`, and adds the warnings of the cases that the report's questions were answered from.
pub fn warnings_on_all_answers<'a>(report: &'a Report, headlines: &[Headline<'a>]) -> Vec<&'a Warning> {
    let of_decisions = report.tabled_cases().filter(|case| report.has_decision_on(case));
    one_of_each_kind(of_decisions.chain(headlines.iter().flat_map(|headline| headline.cases.iter().copied())))
}

fn one_of_each_kind<'a>(cases: impl Iterator<Item = &'a ReportedCase>) -> Vec<&'a Warning> {
    let warnings = cases.flat_map(|case| &case.result.warnings);
    let relevant = warnings.filter(|warning| !STANDING_WARNINGS.contains(&warning.code.as_str()));
    grouped(relevant, |warning| warning.code.clone()).iter().map(|same_kind| same_kind[0]).collect()
}
