//! Making a server that `plan` started forget the prompts in its slots, with calls that are not measured.

use super::encoder::{AnswerLength, RequestEncoder, RequestExtras};
use super::exchange::TimedSender;
use super::setup::{CaseError, SetupLog};
use crate::engine::{CacheControl, Prompt};

/// This shares no prefix with any real prompt.
const OTHER_TEXT: &str = "0 1 2 3 4";

/// A server's slots, and what one case needs in order to reach them.
pub struct ServerSlots<'a> {
    pub count: u64,
    pub encoder: &'a RequestEncoder,
    pub sender: &'a TimedSender,
    pub setup: &'a mut SetupLog,
}

impl ServerSlots<'_> {
    /// Sends the engine's own call for overwriting a slot, once for each slot. It does nothing if there is no such call.
    pub async fn overwrite(self) -> Result<(), CaseError> {
        if let CacheControl::Overwrite(call) = self.sender.server.prompt_cache_control(&self.encoder.settings) {
            let one_call_for_each_slot = (0..self.count).map(|_| self.sender.client.post(&call, self.sender.timeout));
            futures_util::future::try_join_all(one_call_for_each_slot).await?;
            self.setup.note("overwriting the cache");
        }
        Ok(())
    }

    /// Sends an ordinary request with a short text to each slot, which works on any engine.
    pub async fn fill_with_other_text(self) -> Result<(), CaseError> {
        let length = AnswerLength::AtMost(self.sender.server.tokens_to_take_a_slot(&self.encoder.settings));
        let mut requests = Vec::new();
        for slot in 0..self.count {
            requests.push(self.encoder.encode(
                Prompt::Bare(OTHER_TEXT),
                length,
                RequestExtras::in_slot(Some(slot)),
                &("clearing", slot),
            ));
        }
        self.setup.send(self.sender, "clearing", requests).await?;
        Ok(())
    }
}
