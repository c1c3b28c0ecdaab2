//! Noticing that a map does not fit its file, which would otherwise average rows that do not belong together.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::format::Claim;
use crate::format::claim::ClaimedRow;

/// What spreadsheets call a row that sums up the others, in lower case.
const SUMMARY_WORDS: [&str; 6] = ["total", "grand total", "sum", "average", "mean", "overall"];

/// The settings of a row, with those that are null, which `ClaimedRow` leaves out.
#[derive(Deserialize)]
struct WrittenSettings {
    settings: BTreeMap<String, Option<IgnoredAny>>,
}

/// What the rows of cases have shown so far.
#[derive(Default)]
pub struct MapFaults {
    /// For each setting that the map names, whether any row has a value for it.
    has_value: BTreeMap<String, bool>,
    summary_rows: BTreeSet<String>,
}

impl MapFaults {
    pub fn add(&mut self, claim: &Claim, row: &ClaimedRow) {
        if let Ok(WrittenSettings { settings }) = serde_json::from_str(claim.row.get()) {
            for (name, value) in settings {
                *self.has_value.entry(name).or_default() |= value.is_some();
            }
        }
        for text in row.settings.0.values().chain(&row.name) {
            if SUMMARY_WORDS.contains(&text.0.trim_end_matches(':').to_lowercase().as_str()) {
                self.summary_rows.insert(text.0.clone());
            }
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let always_null: Vec<&str> =
            self.has_value.iter().filter(|(_, has_value)| !**has_value).map(|(name, _)| name.as_str()).collect();
        if !always_null.is_empty() {
            warnings.push(format!(
                "no row has a value for `{}`; if the file has it under another name, rows that differ in it are averaged",
                always_null.join("`, `")
            ));
        }
        for word in &self.summary_rows {
            warnings.push(format!("the row `{word}` became a case; if it sums up the others, leave it out in the map"));
        }
        warnings
    }
}
