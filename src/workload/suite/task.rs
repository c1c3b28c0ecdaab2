//! A suite and its tasks, in the one form that they have whatever kind of file they were read from.

use serde::{Deserialize, Serialize};

use super::check::AnswerCheck;
use super::ignored_fields::IgnoredFields;
use crate::format::{CheckResult, Message, SuitePin};
use crate::util::{Sha256, text};

/// The prompts of a `tasks` workload.
#[derive(Debug, Clone, PartialEq)]
pub struct Suite {
    /// The tasks in the order of the file. There is always at least one.
    pub tasks: Vec<Task>,
    /// What the file asks of requests in vain. It is no part of the suite's pin.
    pub ignored_fields: IgnoredFields,
    /// The size of the text that the suite was made from: its own file, and a prompt file for each task that names one.
    pub source_bytes: u64,
}

/// One chat prompt, and the checks that its answer should pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The task's name, which is unique in its suite.
    pub id: String,
    pub messages: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<AnswerCheck>,
}

impl Suite {
    /// Reads what `to_lines` wrote, and returns `None` for anything else. That form has all its prompts written out, so
    /// a stranger's suite cannot bring in a file of this machine.
    pub fn from_lines(lines: &[u8]) -> Option<Self> {
        let tasks = serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<Vec<Task>, _>>().ok()?;
        let suite = Self { tasks, ignored_fields: IgnoredFields::default(), source_bytes: lines.len() as u64 };
        if suite.tasks.is_empty() { None } else { Some(suite) }
    }

    /// Returns the suite as JSON lines. This is the text that is pinned and stored, and it is a valid suite file itself.
    pub fn to_lines(&self) -> String {
        let mut lines = String::new();
        for task in &self.tasks {
            lines.push_str(&text::to_json(task));
            lines.push('\n');
        }
        lines
    }
}

impl Task {
    /// Applies the task's checks to an answer, which is `None` if the request failed.
    pub fn check(&self, answer: Option<&str>) -> Vec<CheckResult> {
        self.checks.iter().map(|check| check.apply(answer)).collect()
    }

    /// Joins the text that every chat template passes on. A template may trim a message, and may drop the reasoning of
    /// an earlier answer.
    pub fn text_in_any_template(&self) -> String {
        let mut contents = Vec::new();
        for message in &self.messages {
            let content = match message.content.rsplit_once("</think>") {
                Some((_, answer)) if message.role == "assistant" => answer,
                _ => &message.content,
            };
            contents.push(content.trim());
        }
        contents.join("\n")
    }

    /// Returns the fewest tokens that the prompt is likely to be. A word is at least one. Of the scripts that have no
    /// spaces, five Chinese characters are at least two, and five other letters at least one.
    pub fn least_tokens(&self) -> u64 {
        let mut tokens = 0;
        for word in self.text_in_any_template().split_whitespace() {
            let mut fifths = 0;
            for character in word.chars() {
                fifths += match character {
                    '\u{4e00}'..='\u{9fff}' => 2,
                    _ => u64::from(character.len_utf8() > 2 && character.is_alphabetic()),
                };
            }
            tokens += (fifths / 5).max(1);
        }
        tokens
    }

    /// Counts the words of all messages, which is a rough lower bound on the tokens of the prompt.
    pub fn words(&self) -> u64 {
        let mut words = 0;
        for message in &self.messages {
            words += message.content.split_whitespace().count() as u64;
        }
        words
    }
}

impl From<&Suite> for SuitePin {
    fn from(suite: &Suite) -> Self {
        Self { tasks: suite.tasks.len(), sha256: Sha256::of(suite.to_lines()) }
    }
}
