//! What an audit of imported rows has found. These types are the `audit` field of `plan verify --json`.
//!
//! Here a *finding* is any entry of an audit: a contradiction, a warning or an unchecked claim. Only a contradiction
//! gives exit status 1. Each belongs to a rule, which is named by a word such as `rates`. docs/maps.md lists them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use super::row::DistinctRow;

/// The most rows that the text of a finding names. Beyond that it gives their number and one example.
const MAX_NAMED_ROWS: usize = 2;

#[derive(Debug, Default, Serialize)]
pub struct Audit {
    /// The number of distinct rows that were audited.
    pub rows: usize,
    /// For each rule, the number of claims that were worked out again and hold.
    pub confirmed: BTreeMap<&'static str, u64>,
    /// The claims that cannot be true. Each row has entries of its own, however alike they are.
    pub contradictions: Vec<Contradiction>,
    /// The weaknesses that make the results less trustworthy.
    pub warnings: Findings,
    /// The claims that the file gives too little to check.
    pub unchecked: Findings,
}

impl Audit {
    /// Counts one more claim that holds under the rule.
    pub(super) fn confirm(&mut self, rule: &'static str) {
        *self.confirmed.entry(rule).or_default() += 1;
    }

    /// Records that a claim of the row breaks the rule.
    pub(super) fn contradict(&mut self, rule: &'static str, row: &DistinctRow<'_>, message: String) {
        self.contradictions.push(Contradiction { rule, message, rows: [row.name.clone()] });
    }

    /// Returns the contradictions in the same form as the other findings.
    pub fn contradiction_findings(&self) -> impl ExactSizeIterator<Item = Finding<'_>> {
        self.contradictions.iter().map(Contradiction::as_finding)
    }
}

#[derive(Debug, Serialize)]
pub struct Contradiction {
    pub rule: &'static str,
    pub message: String,
    /// The name of the one row. It is an array so that every finding has the same shape in JSON.
    pub rows: [String; 1],
}

impl Contradiction {
    fn as_finding(&self) -> Finding<'_> {
        Finding { rule: self.rule, message: &self.message, rows: &self.rows }
    }
}

/// A set of findings, in which all the rows that get the same message under the same rule share one entry.
#[derive(Debug, Default)]
pub struct Findings {
    row_names_by_rule_and_message: BTreeMap<(&'static str, String), Vec<String>>,
}

impl Findings {
    /// Records a finding about a row. Adding the same finding for the same row twice in succession lists the row once.
    pub(super) fn add(&mut self, rule: &'static str, row: &DistinctRow<'_>, message: impl Into<String>) {
        let row_names = self.row_names_by_rule_and_message.entry((rule, message.into())).or_default();
        if row_names.last() != Some(&row.name) {
            row_names.push(row.name.clone());
        }
    }

    /// Records a finding that is about no one row.
    pub fn add_about_import(&mut self, rule: &'static str, message: String) {
        self.row_names_by_rule_and_message.insert((rule, message), vec!["the import".to_owned()]);
    }

    /// Returns the findings in order of rule, and then of message.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Finding<'_>> {
        self.row_names_by_rule_and_message.iter().map(|((rule, message), rows)| Finding { rule, message, rows })
    }
}

impl Serialize for Findings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

/// One contradiction, warning or unchecked claim, as reports show it.
#[derive(Serialize)]
pub struct Finding<'a> {
    pub rule: &'static str,
    pub message: &'a str,
    /// The names of the rows that the finding is about.
    pub rows: &'a [String],
}

impl fmt::Display for Finding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, message, rows } = self;
        if rows.len() > MAX_NAMED_ROWS {
            write!(f, "{rule}: {message} [{} rows, such as {}]", rows.len(), rows[0])
        } else {
            write!(f, "{rule}: {message} [{}]", rows.join(", "))
        }
    }
}
