//! A suite and its tasks, in the one form that they have whatever kind of file they were read from.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::check::AnswerCheck;
use super::ignored_fields::IgnoredFields;
use crate::format::{AnswerText, CheckResult, Message, SuitePin};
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

/// One chat prompt or conversation, and the checks that its last answer should pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// The task's name, which is unique in its suite.
    pub id: String,
    /// The messages of the first request.
    pub messages: Vec<Message>,
    /// What the user says after each reply but the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<Value>,
    /// The most tokens in each answer, in place of the plan's `max-tokens`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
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

    pub fn has_conversations(&self) -> bool {
        self.tasks.iter().any(|task| !task.turns.is_empty())
    }

    /// The most tokens that any answer may have, where the plan's limit is `planned`.
    pub fn longest_answer(&self, planned: u64) -> u64 {
        self.tasks.iter().map(|task| task.max_tokens.unwrap_or(planned)).max().unwrap_or(planned)
    }
}

impl Task {
    /// The number of requests that it takes.
    pub fn turn_count(&self) -> u32 {
        self.turns.len() as u32 + 1
    }

    /// The checks that apply to a request: none, unless it is the last of its conversation or has ended that by failing.
    pub fn checks_of(&self, turn: Option<u32>, has_failed: bool) -> &[AnswerCheck] {
        let is_last = has_failed || turn.is_none_or(|turn| turn >= self.turn_count());
        if is_last { &self.checks } else { &[] }
    }

    pub fn check(&self, text: &AnswerText, has_failed: bool) -> Vec<CheckResult> {
        let answer = (!has_failed).then_some(text);
        self.checks_of(text.turn, has_failed).iter().map(|check| check.apply(answer)).collect()
    }

    /// The first request's messages, and what the user goes on to say up to this turn.
    pub fn said_by(&self, turn: Option<u32>) -> impl Iterator<Item = &Message> {
        self.messages.iter().chain(self.turns.iter().take(turn.unwrap_or(1).saturating_sub(1) as usize))
    }

    /// Whether a request of it has more than messages of plain text.
    fn is_rich(&self) -> bool {
        !self.tools.is_empty() || self.max_tokens.is_some() || !self.messages.iter().all(Message::is_plain)
    }

    /// Joins the text of the first request that every chat template passes on. A template may trim a message, and may
    /// drop the reasoning of an earlier answer or the result of a tool.
    pub fn text_in_any_template(&self) -> String {
        let mut contents = Vec::new();
        for message in self.messages.iter().filter(|message| message.role != "tool") {
            let text = message.text();
            let content = match text.rsplit_once("</think>") {
                Some((_, answer)) if message.role == "assistant" => answer,
                _ => &text,
            };
            contents.push(content.trim().to_owned());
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

    /// Counts the words of the first request, which is a rough lower bound on the tokens of the prompt.
    pub fn words(&self) -> u64 {
        let mut words = 0;
        for message in &self.messages {
            words += message.text().split_whitespace().count() as u64;
        }
        words
    }
}

impl From<&Suite> for SuitePin {
    fn from(suite: &Suite) -> Self {
        Self {
            tasks: suite.tasks.len(),
            sha256: Sha256::of(suite.to_lines()),
            conversations: suite.has_conversations(),
            rich_requests: suite.tasks.iter().any(Task::is_rich),
        }
    }
}
