//! Finding what a suite's author may expect in vain: fields that would change a request in another tool, but that
//! `plan` does not send, columns that look like checks but are none, and rows that ask nothing.
//!
//! # Warnings on a plan
//!
//! - `ignored-field`: A suite has [request fields that are not sent, or columns that only look like
//!   checks](workloads.md). The case gets this warning too.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::table::CHECK_TYPES;
use crate::format::Warning;
use crate::util::{rows, text};

/// The fields that shape a request in the OpenAI API, in the engines' extensions of it, or in other tools' data sets.
const REQUEST_FIELDS: &str = "\
    tools tool_choice parallel_tool_calls functions function_call images \
    max_tokens max_completion_tokens max_new_tokens max_output_tokens output_tokens min_tokens ignore_eos stop \
    temperature top_p top_k min_p seed logit_bias logprobs sampling_params \
    presence_penalty frequency_penalty repeat_penalty repetition_penalty \
    response_format json_schema grammar reasoning_effort chat_template_kwargs extra_body";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct IgnoredFields {
    /// The request fields that a suite's tasks have, each with the number of tasks that have it.
    unsent: BTreeMap<&'static str, usize>,
    /// The titles that start with a type of check and go on, such as `contains 2`.
    almost_checks: BTreeSet<String>,
    /// The number of recorded conversations that were left out, because nothing is asked in them.
    without_question: usize,
    /// The number of tasks whose last message is the assistant's.
    ending_in_reply: usize,
}

impl IgnoredFields {
    /// The code of the warning that names these fields.
    pub const WARNING_CODE: &'static str = "ignored-field";

    /// Counts the request fields of one task, however their names are capitalised or joined.
    /// An empty list asks for nothing, and so does not count.
    pub(super) fn add_task(&mut self, fields: &Map<String, Value>) {
        for (key, value) in fields {
            let name = rows::column_name(key).replace('-', "_");
            if let Some(known) = REQUEST_FIELDS.split(' ').find(|known| *known == name)
                && !value.as_array().is_some_and(Vec::is_empty)
            {
                *self.unsent.entry(known).or_default() += 1;
            }
        }
    }

    pub(super) fn add_row_without_question(&mut self) {
        self.without_question += 1;
    }

    pub(super) fn add_task_that_ends_in_reply(&mut self) {
        self.ending_in_reply += 1;
    }

    /// Notes the titles of a table that seem meant as checks.
    pub(super) fn add_columns<'a>(&mut self, titles: impl Iterator<Item = &'a str>) {
        for title in titles {
            let column = rows::column_name(title.split(':').next().unwrap_or_default());
            let first_word = column.split(|character: char| !character.is_alphabetic()).next().unwrap_or_default();
            // The first release ignored a column `tool-call`, which published sets have for other purposes.
            if (first_word != column && CHECK_TYPES.contains(&first_word)) || column == "tool-call" {
                self.almost_checks.insert(title.trim().to_owned());
            }
        }
    }

    /// Returns a warning that names the fields, or `None` if there are none.
    pub fn warning(&self, suite_path: &str) -> Option<Warning> {
        let mut problems = Vec::new();
        if !self.unsent.is_empty() {
            let mut described = Vec::new();
            for (name, tasks) in &self.unsent {
                described.push(format!("`{name}` in {}", text::counted(*tasks, "task")));
            }
            problems.push(format!("fields that are not sent: {}", described.join(", ")));
        }
        if !self.almost_checks.is_empty() {
            let titles: Vec<String> = self.almost_checks.iter().map(|title| format!("`{title}`")).collect();
            problems.push(format!(
                "columns that are ignored: {}; the title of a check is its type, as in `contains` or `contains:NAME`, \
                 but a `tool-call` goes in the column `checks`",
                titles.join(", ")
            ));
        }
        if self.without_question > 0 {
            let conversations = text::counted(self.without_question, "conversation");
            problems.push(format!("{conversations} without a question, which cannot be sent"));
        }
        if self.ending_in_reply > 0 {
            let tasks = text::counted(self.ending_in_reply, "task");
            problems.push(format!("{tasks} whose last message is the assistant's, which a server may continue"));
        }
        if problems.is_empty() {
            return None;
        }
        Some(Warning::new(Self::WARNING_CODE, format!("suite `{suite_path}` has {}", problems.join("; and "))))
    }
}
