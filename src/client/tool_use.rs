//! Finding out whether a chat template leaves a task's tools out of the prompt, as some do without a word.
//!
//! If no reply has called a tool, one task is sent again without its tools. Its prompt must then be shorter.
//!
//! # Warnings on a case
//!
//! - `tools-unchecked`: No reply called a tool, and the server's counts do not show whether the model saw any.

use super::encoder::{AnswerLength, RequestEncoder, RequestExtras};
use super::exchange::TimedSender;
use super::measured::MeasuredRequest;
use super::setup::SetupLog;
use crate::engine::Prompt;
use crate::format::{CaseOutcome, Mismatch, Warning};
use crate::workload::TOOLS;
use crate::workload::suite::Task;

#[derive(Clone, Copy, Default)]
pub enum ToolUse<'a> {
    /// No request with tools has worked yet.
    #[default]
    Unseen,
    /// This task was sent with its tools, and had this many prompt tokens if the server said.
    Doubtful(&'a Task, Option<u64>),
    /// A reply has called a tool, or the check has been made.
    Settled,
}

impl<'a> ToolUse<'a> {
    pub fn note(&mut self, request: &MeasuredRequest, task: Option<&'a Task>) {
        let sample = &request.sample;
        // A server may rightly leave out tools that must not be called.
        let offers_tools =
            |task: &&Task| !task.tools.is_empty() && task.tool_choice.as_ref().is_none_or(|choice| choice != "none");
        let Some(task) = task.filter(offers_tools).filter(|_| sample.error.is_none()) else { return };
        if !request.text.tool_calls.is_empty() {
            *self = Self::Settled;
        } else if matches!(self, Self::Unseen) && sample.is_first_turn() {
            *self = Self::Doubtful(task, sample.prompt_tokens);
        }
    }

    /// Settles any doubt, and adds what it finds to the outcome.
    pub async fn check(
        &mut self,
        encoder: &RequestEncoder,
        sender: &TimedSender,
        setup: &mut SetupLog,
        outcome: &mut CaseOutcome,
    ) {
        let Self::Doubtful(task, with_tools) = *self else { return };
        *self = Self::Settled;
        let request =
            encoder.encode(Prompt::Chat(&task.messages), AnswerLength::AtMost(1), RequestExtras::default(), &TOOLS);
        // A failure is in the log of setup calls, and leaves the count unknown.
        let samples =
            setup.send(sender, "checking that tools reach the model", vec![request]).await.unwrap_or_default();
        match with_tools.zip(samples.first().and_then(|sample| sample.prompt_tokens)) {
            Some((with_tools, without)) if with_tools > without => {}
            Some((with_tools, _)) => {
                let observed =
                    format!("{with_tools} prompt tokens with or without them, so the chat template drops them");
                let mismatch = Mismatch::new(TOOLS, format_args!("those of task `{}`", task.id), observed);
                outcome.mismatches.push(mismatch.unknown_to_first_analysis());
            }
            None => {
                let message = "no reply called a tool, and the server's counts do not show whether the model saw any";
                outcome.warnings.push(Warning::new("tools-unchecked", message));
            }
        }
    }
}
