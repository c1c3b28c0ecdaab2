//! The requests of the `tasks` workload: a suite's tasks, and other text for a warm-up that must not cache them.

use std::collections::HashMap;

use super::encoder::{AnswerLength, RequestEncoder, RequestExtras};
use super::exchange::EncodedRequest;
use super::tokens::{self, TokenCounter};
use crate::engine::Prompt;
use crate::format::Message;
use crate::util::SeededRandom;
use crate::workload::suite::{Suite, Task};
use crate::workload::{Prose, RequestPlace, SHORTEST_CUT_PROMPT, TasksSpec};

/// This follows the prose of a warm-up, so that its answer is of an ordinary length.
const WARMUP_QUESTION: &str = "\n\nWhat is this about, in one sentence?";

pub struct TaskPrompts<'a> {
    pub spec: TasksSpec,
    pub suite: &'a Suite,
    /// Whether the warm-up sends prose in place of the tasks, because the server would keep those in its cache.
    warms_up_on_prose: bool,
    /// The number of tokens in each task that has been counted, by its id.
    tokens_by_task: HashMap<&'a str, Option<u64>>,
}

impl<'a> TaskPrompts<'a> {
    pub fn new(spec: &TasksSpec, suite: &'a Suite, warms_up_on_prose: bool) -> Self {
        Self { spec: spec.clone(), suite, warms_up_on_prose, tokens_by_task: HashMap::new() }
    }

    /// Returns the task that is sent at this place, or `None` if prose is sent there.
    pub fn task_sent_at(&self, place: RequestPlace) -> Option<&'a Task> {
        if place.warmup && self.warms_up_on_prose { None } else { Some(self.task_due_at(place)) }
    }

    /// Whether no measured request of the case before this place has the same task.
    pub fn is_first_pass(&self, place: RequestPlace) -> bool {
        self.spec.served.number_of(place) < self.suite.tasks.len() as u64
    }

    fn task_due_at(&self, place: RequestPlace) -> &'a Task {
        &self.suite.tasks[self.spec.task_position(place, self.suite.tasks.len())]
    }

    /// Builds the request at `place`. Prose has about as many words as the task whose turn it is.
    pub fn request(&self, place: RequestPlace, encoder: &RequestEncoder) -> EncodedRequest {
        let length = self.answer_length(self.task_due_at(place));
        if let Some(task) = self.task_sent_at(place) {
            return encoder.encode(Prompt::Chat(&task.messages), length, RequestExtras::of_task(task), &place);
        }
        let prose = Prose::new(SeededRandom::new(&("warm-up", &encoder.endpoint.nonce, encoder.case, place)));
        let pieces: Vec<String> = prose.take(self.task_due_at(place).words() as usize).collect();
        let message = Message::user(tokens::join_pieces(&pieces) + WARMUP_QUESTION);
        encoder.encode(Prompt::Chat(&[message]), length, RequestExtras::default(), &place)
    }

    pub fn answer_length(&self, task: &Task) -> AnswerLength {
        AnswerLength::AtMost(task.max_tokens.unwrap_or(self.spec.max_tokens))
    }

    /// Returns what `count_tokens_at` has found for this task, if it has been asked.
    pub fn counted_tokens(&self, task: &Task) -> Option<u64> {
        *self.tokens_by_task.get(task.id.as_str())?
    }

    /// Counts the tokens of the text of the task at this place, once for each task. The count stays unknown if nothing
    /// can count, or if the task is too short to be cut.
    pub async fn count_tokens_at(&mut self, place: RequestPlace, counter: &TokenCounter<'_>) {
        let Some(task) = self.task_sent_at(place).filter(|task| !self.tokens_by_task.contains_key(task.id.as_str()))
        else {
            return;
        };
        let mut tokens = None;
        let text = task.text_in_any_template();
        // No text has more tokens than bytes.
        if text.len() as u64 >= SHORTEST_CUT_PROMPT {
            // If the server's tokenizer fails, the task is judged by its words.
            tokens = counter.count(&text).await.unwrap_or_default();
        }
        self.tokens_by_task.insert(&task.id, tokens);
    }
}
