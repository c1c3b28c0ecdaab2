//! The checks that a task makes on a model's answer. They never see the model's reasoning.

use std::collections::BTreeMap;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::format::{AnswerText, CheckResult, ToolCall};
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
    /// What the answer is compared with. It is text, except for `tool-call`, and for `json`, where null means any.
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
    /// The answer calls the tool that the value names, with at least the value's arguments.
    ToolCall,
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
        if self.kind == CheckKind::ToolCall {
            let has_arguments = self.value.get("arguments").is_some_and(Value::is_object);
            let field_count = self.value.as_object().map_or(0, Map::len);
            if self.value["name"].is_string() && field_count == 1 + usize::from(has_arguments) {
                return Ok(());
            }
            return Err(r#"the value of a tool-call check is {"name":"…","arguments":{…}}"#.to_owned());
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
    pub fn apply(&self, answer: Option<&AnswerText>) -> CheckResult {
        let passed = answer.is_some_and(|text| self.accepts(text.answer.trim(), &text.tool_calls));
        CheckResult { name: self.name.clone(), passed }
    }

    /// Whether the answer passes. `normalise` has made sure that each check has the kind of value that it needs.
    fn accepts(&self, answer: &str, tool_calls: &[ToolCall]) -> bool {
        if answer.is_empty() {
            return false;
        }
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
            CheckKind::ToolCall => tool_calls.iter().any(|call| self.accepts_call(call)),
        }
    }

    fn accepts_call(&self, call: &ToolCall) -> bool {
        // A tool that takes no arguments may be called with no text at all.
        let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let Ok(Value::Object(given)) = strict_json::parse(arguments) else { return false };
        let mut wanted = self.value["arguments"].as_object().into_iter().flatten();
        self.value["name"] == call.name
            && wanted.all(|(name, value)| given.get(name).is_some_and(|found| json_equal(found, value)))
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
        passes_with_calls(kind, value, answer, &[])
    }

    fn passes_with_calls(kind: &str, value: Value, answer: &str, calls: &[ToolCall]) -> bool {
        let mut check: AnswerCheck = serde_json::from_value(json!({"type": kind, "value": value})).unwrap();
        check.normalise().unwrap();
        check.accepts(answer.trim(), calls)
    }

    #[test]
    fn a_tool_call_needs_the_name_and_at_least_the_arguments() {
        let passes_with = |name: &str, arguments: &str| {
            let expected = json!({"name": "weather", "arguments": {"city": "Oslo", "days": 2}});
            let call = serde_json::from_value(json!({"id": "1", "name": name, "arguments": arguments})).unwrap();
            passes_with_calls("tool-call", expected, arguments, &[call])
        };
        assert!(passes_with("weather", r#"{"days": 2.0, "unit": "C", "city": "Oslo"}"#));
        assert!(!passes_with("time", r#"{"days": 2, "city": "Oslo"}"#));
        assert!(!passes_with("weather", r#"{"city": "Oslo"}"#));
        assert!(!passes_with("weather", r#"{"days": 2, "city": "Oslo""#));
        assert!(!passes("tool-call", json!({"name": "weather"}), r#"{"name": "weather"}"#));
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
