//! The columns with which every flat table starts. They say which case a row is about, and what its settings were.

use serde_json::{Value, json};

use crate::format::Settings;
use crate::report::contents::{Report, ReportedCase};

/// The columns that come before the settings, in the order in which [`IdentityColumns::values`] fills them.
const FIXED_COLUMNS: [&str; 8] = ["run", "run_hash", "imported", "host", "hardware", "phase", "case", "status"];

/// The first columns of one report's table.
pub struct IdentityColumns<'a> {
    report: &'a Report,
    /// The name of every setting that any case of the report has.
    setting_names: Vec<&'a str>,
}

impl<'a> IdentityColumns<'a> {
    pub fn new(report: &'a Report) -> Self {
        let setting_names = Settings::names(report.cases.iter().map(|case| &case.settings));
        Self { report, setting_names }
    }

    /// Returns the names of the columns: the fixed ones, and then one for each setting.
    pub fn names(&self) -> Vec<String> {
        let mut names = Vec::from(FIXED_COLUMNS.map(String::from));
        for name in &self.setting_names {
            names.push(name.to_string());
        }
        names
    }

    /// Returns the start of a row about this case under these settings. One that they lack is null.
    pub fn values(&self, case: &ReportedCase, settings: &Settings) -> Vec<Value> {
        let run = &self.report.runs[case.run];
        let mut values = vec![
            json!(run.label),
            json!(run.run_hash),
            json!(case.imported),
            json!(case.host),
            json!(case.hardware),
            json!(case.phase),
            json!(case.name),
            json!(case.status),
        ];
        for name in &self.setting_names {
            values.push(json!(settings.by_name(name)));
        }
        values
    }
}
