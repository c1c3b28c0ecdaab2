//! The checks that a task makes on a model's answer. They never see the model's reasoning.

use std::collections::BTreeMap;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::format::CheckResult;
use crate::util::{strict_json, text};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a check, which is an object with a `type` and a `value`")]
pub struct AnswerCheck {
    /// The name under which results are counted: all checks of one name make up the metric `check.NAME`.
    /// It defaults to the check's type.
    #[serde(default)]
    pub name: String,
    #[serde(rename = "type")]
    pub kind: CheckKind,
    /// What the answer is compared with. It is text, except for a `json` check, where it is any value or null for none.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub value: Value,
}

/// What a check asks of an answer, from which the white space at both ends has been removed.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CheckKind {
    /// The answer equals the value.
    Exact,
    /// The answer contains the value.
    Contains,
    /// The answer does not contain the value.
    Absent,
    /// The value is a regular expression that matches somewhere in the answer.
    Regex,
    /// The answer is one JSON value and nothing else, and it equals the check's value if there is one.
    Json,
}

impl AnswerCheck {
    /// Brings the check into the one form that is pinned: it gets its default name, and a number or a boolean that is
    /// to be compared as text becomes text. Returns a message for the user if the check cannot be applied.
    pub fn normalise(&mut self) -> Result<(), String> {
        let kind_name = text::variant_name(&self.kind);
        if self.name.is_empty() {
            self.name.clone_from(&kind_name);
        }
        if self.kind == CheckKind::Json {
            return Ok(());
        }

        if self.value.is_number() || self.value.is_boolean() {
            self.value = Value::String(self.value.to_string());
        }
        let expected = self.value.as_str().unwrap_or_default();
        if expected.is_empty() {
            return Err(format!("the {kind_name} check `{}` needs text as its value", self.name));
        }
        if self.kind == CheckKind::Regex
            && let Err(cause) = Regex::new(expected)
        {
            return Err(format!("the check `{}` has a bad pattern: {cause}", self.name));
        }
        Ok(())
    }

    /// Checks an answer, which is `None` if the request failed.
    /// A failed request and an empty answer pass no check, not even `absent`.
    pub fn apply(&self, answer: Option<&str>) -> CheckResult {
        let answer = answer.unwrap_or_default().trim();
        CheckResult { name: self.name.clone(), passed: !answer.is_empty() && self.accepts(answer) }
    }

    /// Whether the answer passes. `normalise` has made sure that every check but `json` has text as its value.
    fn accepts(&self, answer: &str) -> bool {
        let expected = self.value.as_str().unwrap_or_default();
        match self.kind {
            CheckKind::Exact => answer == expected.trim(),
            CheckKind::Contains => answer.contains(expected),
            CheckKind::Absent => !answer.contains(expected),
            CheckKind::Regex => Regex::new(expected).is_ok_and(|pattern| pattern.is_match(answer)),
            CheckKind::Json => match strict_json::parse(answer) {
                Ok(found) => self.value.is_null() || json_equal(&found, &self.value),
                Err(_) => false,
            },
        }
    }
}

/// Replaces each number that a check compares as text by its digits in `written`, the JSON of the same `checks`.
/// Parsing would turn `2.50` into `2.5`.
pub fn keep_written_digits(checks: &mut Value, written: &str) {
    let Ok(written) = serde_json::from_str::<Vec<BTreeMap<String, &RawValue>>>(written) else { return };
    for (check, fields) in checks.as_array_mut().into_iter().flatten().zip(written) {
        if let Some(digits) = fields.get("value")
            && check["value"].is_number()
            && check["type"] != "json"
        {
            check["value"] = Value::from(digits.get());
        }
    }
}

/// Compares two JSON values. Unlike `==`, it takes 4 and 4.0 to be equal, at any depth.
fn json_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(left), Value::Number(right)) if left.is_f64() || right.is_f64() => {
            left.as_f64() == right.as_f64()
        }
        (Value::Array(left), Value::Array(right)) => arrays_equal(left, right),
        (Value::Object(left), Value::Object(right)) => objects_equal(left, right),
        _ => left == right,
    }
}

fn arrays_equal(left: &[Value], right: &[Value]) -> bool {
    left.len() == right.len() && left.iter().zip(right).all(|(left, right)| json_equal(left, right))
}

fn objects_equal(left: &Map<String, Value>, right: &Map<String, Value>) -> bool {
    if left.len() != right.len() {
        return false;
    }
    for (key, left_value) in left {
        let Some(right_value) = right.get(key) else { return false };
        if !json_equal(left_value, right_value) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(kind: &str, value: Value, answer: &str) -> bool {
        let mut check: AnswerCheck = serde_json::from_value(json!({"type": kind, "value": value})).unwrap();
        check.normalise().unwrap();
        check.apply(Some(answer)).passed
    }

    #[test]
    fn text_checks_ignore_only_the_space_around_an_answer() {
        assert!(passes("exact", json!(42), " 42\n"));
        assert!(!passes("exact", json!("42"), "42."));
        assert!(passes("contains", json!("Paris"), "In Paris."));
        assert!(!passes("contains", json!("Paris"), "in paris"));
        assert!(passes("regex", json!("(?i)^paris$"), "PARIS\n"));
        assert!(passes("absent", json!("Rome"), "Paris"));
        assert!(!passes("absent", json!("Rome"), " "));
    }

    #[test]
    fn json_is_strict() {
        assert!(passes("json", json!({"a": [4], "b": 1}), r#"{"b":1,"a":[4.0]}"#));
        assert!(passes("json", Value::Null, "[1]"));
        for answer in ["```json\n{}\n```", "{} thanks", r#"{"a":1,"a":1}"#, "{'a':1}", r#"{"a":NaN}"#] {
            assert!(!passes("json", Value::Null, answer), "{answer}");
        }
    }
}
