//! Reading labels from a file of JSON or CSV, as a script or a grading model writes them.
//!
//! A label is a named grade, such as `correct`, of one answer to a task. Its giver is who or what graded the answer.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::ReviewAnswer;
use crate::format::Label;
use crate::util::rows::{self, FileRow};
use crate::util::{Error, Result, Sha256, text};

/// The size of the largest file of labels, which is 256 MiB. The text of the labels that it gives has the same limit.
const MAX_FILE_BYTES: u64 = 256 << 20;
/// A label's value must be nearer to zero than this, which also rules out infinity and NaN.
const VALUE_LIMIT: f64 = 1e15;

const FORMAT_HELP: &str = concat!(
    r#"a line reads {"task":"a","answer":"DIGEST","name":"correct","value":true,"by":"WHO OR WHAT"}; "#,
    "--export lists the answers",
);

/// A result whose error tells the user what is wrong with one row of the file.
type LabelRowResult<T> = std::result::Result<T, String>;

/// A run's answers by task and digest. Each is also listed under its task without a digest, for rows that give none.
type AnswerIndex<'a> = HashMap<(&'a str, Option<Sha256>), Vec<&'a ReviewAnswer>>;

/// Returns all the labels in the file, or an error that lists its first bad lines. Each label must fit exactly one of
/// the run's `answers`. `default_giver` is who or what gave the labels of lines that have no `by`.
pub fn read_labels(path: &Path, answers: &[ReviewAnswer], default_giver: Option<&str>) -> Result<Vec<Label>> {
    let content = text::read(path, MAX_FILE_BYTES)?;
    let answers = index_answers(answers);
    let mut labels = Vec::new();
    let mut errors = Vec::new();
    let mut bytes_left = MAX_FILE_BYTES;
    // In a table, the header is the first row that has this column.
    let header_column = "task";
    for (line_number, row) in rows::read(&content, path, &[header_column]) {
        if errors.len() == rows::MAX_BAD_ROWS {
            errors.push(rows::too_many_bad_rows(path, line_number));
            break;
        }
        match row.and_then(|row| labels_in_row(row, &answers, default_giver, &mut bytes_left)) {
            Ok(row_labels) => labels.extend(row_labels),
            Err(cause) => errors.push(format!("{}, line {line_number}: {cause}", path.display())),
        }
    }
    if !errors.is_empty() {
        return Err(Error::invalid(errors.join("\n")).help(FORMAT_HELP));
    }
    if labels.is_empty() {
        return Err(Error::invalid(format!("{} holds no label", path.display())).help(FORMAT_HELP));
    }
    Ok(labels)
}

fn index_answers(answers: &[ReviewAnswer]) -> AnswerIndex<'_> {
    let mut index = AnswerIndex::new();
    for answer in answers {
        for digest in [None, Some(answer.answer)] {
            index.entry((&answer.task, digest)).or_default().push(answer);
        }
    }
    index
}

/// Returns the labels that one row puts on its answer, in the order of their names, and takes the size of their text
/// from `bytes_left`.
fn labels_in_row(
    row: FileRow,
    answers: &AnswerIndex<'_>,
    default_giver: Option<&str>,
    bytes_left: &mut u64,
) -> LabelRowResult<Vec<Label>> {
    let row: LabelRow = serde_json::from_value(row.into_object()).map_err(|cause| cause.to_string())?;
    let giver = row.giver(default_giver)?;
    let written_values = row.values_by_name()?;
    let answer = row.find_answer(answers)?;

    let mut labels = Vec::new();
    for (name, written) in written_values {
        let Some(value) = Label::value_of(&unquoted_text(&written)) else {
            return Err(format!("the value of `{name}` is not a number, true or false: {written}"));
        };
        // Each label has a copy of the task and the giver, which the row states only once.
        let label_bytes = (answer.task.len() + name.len() + giver.len()) as u64;
        if label_bytes > *bytes_left {
            return Err(format!("the labels are over the limit of {} in all", text::human_size(MAX_FILE_BYTES)));
        }
        *bytes_left -= label_bytes;
        labels.push(answer.label(&name, value, giver));
    }
    Ok(labels)
}

/// One row of the file. `suite`, `answer` and `case` are needed only to choose among several answers to the task.
#[derive(Deserialize)]
#[serde(expecting = "an object with a `task` and its labels")]
struct LabelRow {
    suite: Option<Sha256>,
    /// The task's id, which may be written as a number.
    task: Value,
    answer: Option<Sha256>,
    case: Option<String>,
    /// The name of a single label, whose value is in `value`.
    name: Option<String>,
    value: Option<Value>,
    /// The values of any number of labels, by name.
    #[serde(default)]
    labels: BTreeMap<String, Value>,
    by: Option<String>,
}

impl LabelRow {
    /// Returns who or what gave the labels: the row's `by`, or the default if the row has none.
    fn giver<'a>(&'a self, default_giver: Option<&'a str>) -> LabelRowResult<&'a str> {
        let giver = self.by.as_deref().or(default_giver).unwrap_or_default().trim();
        if giver.is_empty() {
            return Err("it does not say who or what gave the label; add `by`, or pass --by".to_owned());
        }
        Ok(giver)
    }

    /// Returns the row's `labels` together with its single `name` and `value`. There must be at least one label.
    fn values_by_name(&self) -> LabelRowResult<BTreeMap<String, Value>> {
        let mut values = self.labels.clone();
        match (&self.name, &self.value) {
            (Some(name), Some(value)) => {
                values.insert(name.clone(), value.clone());
                Ok(values)
            }
            (None, None) if !values.is_empty() => Ok(values),
            _ => Err("it needs a `name` and a `value`, or `labels`".to_owned()),
        }
    }

    /// Returns the one answer that fits the row. It is an error if none does, or several do.
    fn find_answer<'a>(&self, answers: &AnswerIndex<'a>) -> LabelRowResult<&'a ReviewAnswer> {
        let task = unquoted_text(&self.task);
        let mut fitting = Vec::new();
        for &answer in answers.get(&(task.as_str(), self.answer)).into_iter().flatten() {
            if self.agrees_with(answer) {
                fitting.push(answer);
            }
        }
        match fitting.len() {
            0 => Err(format!("the run has no such answer to task `{task}`")),
            1 => Ok(fitting[0]),
            count => Err(format!(
                "task `{task}` has {count} different answers here; \
                 name one with `answer`, and `suite` if the id is in several"
            )),
        }
    }

    /// Tells whether the answer has the row's suite and case, as far as the row gives them.
    fn agrees_with(&self, answer: &ReviewAnswer) -> bool {
        let suite_agrees = self.suite.is_none() || self.suite == Some(answer.suite);
        let case_agrees = match &self.case {
            Some(case) => answer.cases.contains(case),
            None => true,
        };
        suite_agrees && case_agrees
    }
}

/// Returns a JSON string without its quotes and surrounding spaces, and any other value as its JSON.
fn unquoted_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    }
}

impl Label {
    /// Reads a label's value as people write it: a number, or yes or no as 1 or 0. Anything else gives `None`.
    pub fn value_of(word: &str) -> Option<f64> {
        match word.trim().to_lowercase().as_str() {
            "y" | "yes" | "true" => Some(1.0),
            "n" | "no" | "false" => Some(0.0),
            other => {
                // A comma before three digits may group thousands, so only any other is a decimal comma.
                let may_group = other.split_once(',').is_some_and(|(whole, rest)| whole != "0" && rest.len() == 3);
                let number: f64 = other.replace(',', ".").parse().ok().filter(|_| !may_group)?;
                if number.abs() < VALUE_LIMIT { Some(number) } else { None }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_comma_is_read_unless_it_may_group_thousands() {
        let values = ["0,5", "0,125", "12,25", "1,250", "1,2,3", "1,2.5"].map(Label::value_of);
        assert_eq!(values, [Some(0.5), Some(0.125), Some(12.25), None, None, None]);
    }
}
