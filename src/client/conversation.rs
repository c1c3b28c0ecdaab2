//! The requests of one conversation, each of which holds the live replies to those before it.

use std::sync::Arc;
use std::time::Duration;

use super::encoder::{AnswerLength, RequestEncoder, RequestExtras};
use super::exchange::EncodedRequest;
use super::reading;
use super::transcript::Transcript;
use crate::engine::Prompt;
use crate::format::Message;
use crate::workload::RequestPlace;
use crate::workload::suite::Task;

/// What all conversations of a case have in common.
pub struct ConversationRules {
    pub encoder: RequestEncoder,
    pub think_time: Duration,
    /// Whether each lane has a slot of the server's to itself, so that its conversation stays in the cache.
    pub keeps_slot: bool,
    /// Whether the server may still hold a conversation when its suite comes round to it again.
    pub may_be_remembered: bool,
}

pub struct Conversation {
    pub rules: Arc<ConversationRules>,
    /// The task, whose `messages` grow into the conversation so far.
    pub task: Task,
    pub length: AnswerLength,
    pub place: RequestPlace,
    /// How often the suite has been sent before.
    pub pass: u64,
    /// The turn that is to be sent next, counted from 1.
    pub turn: u32,
}

impl Conversation {
    pub fn request(&self, lane: Option<usize>) -> EncodedRequest {
        let mut extras = RequestExtras::of_task(&self.task);
        extras.pass = Some(self.pass);
        extras.slot = lane.filter(|_| self.rules.keeps_slot).map(|lane| lane as u64);
        extras.chat.starts_afresh = self.turn == 1 && self.rules.may_be_remembered;
        self.rules.encoder.encode(Prompt::Chat(&self.task.messages), self.length, extras, &(self.place, self.turn))
    }

    /// Adds the reply and the user's next message. Returns false if there is none, or the request failed.
    pub fn go_on_after(&mut self, reply: &Transcript) -> bool {
        let Some(next) = self.task.turns.get(self.turn as usize - 1) else { return false };
        let reading::ReadResponse { sample, mut answer, .. } = reading::read(reply, None);
        if sample.error.is_some() {
            return false;
        }
        // As in any chat client, the history has the answer without its reasoning, and calls of tools apart from it.
        answer.truncate(answer.floor_char_boundary(answer.len().saturating_sub(reply.tool_call_bytes)));
        self.task.messages.extend([Message::reply(answer, &reply.whole_tool_calls()), next.clone()]);
        self.turn += 1;
        true
    }
}
