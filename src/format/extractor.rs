//! How the `command` workload finds the value of a metric in the output of another tool.

use std::collections::BTreeMap;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::metric::Better;

/// A metric's value must be smaller than this in size, so that the squares in its standard deviation stay finite.
const LARGEST_VALUE: f64 = 1e100;

/// Where a plan's `metric` line says that the metric's value is to be found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extractor {
    #[serde(flatten)]
    pub pattern: Pattern,
    /// The name of the file to search, in the launch's scratch folder. If it is `None`, the tool's standard output is
    /// searched, and then its standard error.
    pub file: Option<String>,
    /// The direction in which the metric improves, if the plan says.
    pub better: Option<Better>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    /// A regular expression. The value is the first group of its last match.
    Regex(String),
    /// A JSON pointer such as `/a/b`. It points into the whole text or, failing that, into the last line that has it.
    Json(String),
}

/// What one run of a tool printed, and wrote to the files that its metrics name.
pub struct ToolOutput<'a> {
    pub stdout: &'a str,
    pub stderr: &'a str,
    pub result_files: BTreeMap<&'a str, &'a str>,
}

impl Extractor {
    /// Finds the metric in its result file or, if it names none, in the tool's stdout and then its stderr.
    pub fn find_in(&self, output: &ToolOutput<'_>) -> Option<f64> {
        match &self.file {
            Some(file) => self.find(output.result_files.get(file.as_str())?),
            None => self.find(output.stdout).or_else(|| self.find(output.stderr)),
        }
    }

    /// Returns the metric's value, or `None` if the pattern finds no number in the tool's output, or finds one that is
    /// NaN or too large.
    pub fn find(&self, output: &str) -> Option<f64> {
        let value = match &self.pattern {
            Pattern::Regex(pattern) => find_by_regex(output, pattern)?,
            Pattern::Json(pointer) => find_by_json_pointer(output, pointer)?,
        };
        if value.abs() < LARGEST_VALUE { Some(value) } else { None }
    }
}

/// Returns the number in the first group of the pattern's last match.
fn find_by_regex(output: &str, pattern: &str) -> Option<f64> {
    let regex = Regex::new(pattern).ok()?;
    let last_match = regex.captures_iter(output).last()?;
    let first_group = last_match.get(1)?.as_str();
    first_group.trim().parse().ok()
}

/// Returns the number at the pointer in the whole output or, failing that, in the last line that has one there.
fn find_by_json_pointer(output: &str, pointer: &str) -> Option<f64> {
    if let Some(value) = number_at_pointer(output, pointer) {
        return Some(value);
    }
    output.lines().rev().find_map(|line| number_at_pointer(line, pointer))
}

/// Parses the text as JSON, and returns the number at the pointer if there is one.
fn number_at_pointer(text: &str, pointer: &str) -> Option<f64> {
    let json: serde_json::Value = serde_json::from_str(text).ok()?;
    json.pointer(pointer)?.as_f64()
}
