//! Limits on the memory that a server's answers can take, for each answer and for all of a launch's together.
//!
//! An answer's *usual* size follows from the tokens that were asked for. What it holds beyond that is its *excess*.
//! An event that is still arriving has a small usual size of its own, however many tokens were asked for.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::process;
use crate::util::text;

/// An answer usually takes less than this for each token that was asked for: its text, and the record of its arrival.
const USUAL_BYTES_PER_TOKEN: usize = 128;

/// The usual size of one event. An answer may be this much larger too.
const USUAL_EVENT_BYTES: usize = 16 << 10;

/// No answer may have more excess than this. It leaves room for a server that goes some way past the limit of tokens.
const MAX_EXCESS_OF_ONE_ANSWER: usize = 4 << 20;

const MAX_EXCESS_OF_ALL_ANSWERS: usize = 128 << 20;

/// A change of less than this is noted only with a later one, since all threads share the totals.
const UNNOTED_BYTES: usize = 2 << 10;

/// Answers may hold one part in this many of the memory to which the process is limited. They are copied several times
/// on their way into the records, and a buffer that grows may have twice the room that it needs.
const PARTS_OF_PROCESS_MEMORY: u64 = 10;

/// What the answers of one launch hold together. A launch keeps the answers of all its cases until it ends.
pub struct LaunchMemory {
    /// The most that they may hold, usual or not, if the process has a limit on its memory.
    max_held: Option<u64>,
    held: AtomicUsize,
    excess: AtomicUsize,
}

impl LaunchMemory {
    pub fn for_this_process() -> Self {
        let max_held = process::own_memory_limit().map(|limit| limit / PARTS_OF_PROCESS_MEMORY);
        Self { max_held, held: AtomicUsize::new(0), excess: AtomicUsize::new(0) }
    }
}

/// The limits on the answers of one case.
#[derive(Clone)]
pub struct MemoryAllowance {
    max_tokens: u64,
    launch: Arc<LaunchMemory>,
    /// Whether an answer is written down soon after its end, and so counts only while it is arriving.
    is_written_soon: bool,
}

/// One answer's part of the launch's totals.
pub struct AnswerShare<'a> {
    allowance: &'a MemoryAllowance,
    held: usize,
    excess: usize,
}

impl MemoryAllowance {
    /// `max_tokens` is the most tokens that a request of the case asks for.
    pub fn new(max_tokens: u64, launch: Arc<LaunchMemory>) -> Self {
        Self { max_tokens, launch, is_written_soon: false }
    }

    /// Stops counting the launch's earlier answers as held. They must all have been written.
    pub fn release_written_answers(&self) {
        self.launch.held.store(0, Ordering::Relaxed);
    }

    pub fn written_soon(self) -> Self {
        Self { is_written_soon: true, ..self }
    }

    pub fn new_share(&self) -> AnswerShare<'_> {
        AnswerShare { allowance: self, held: 0, excess: 0 }
    }

    fn excess_of(&self, bytes: usize) -> usize {
        let usual = (self.max_tokens as usize).saturating_mul(USUAL_BYTES_PER_TOKEN).saturating_add(USUAL_EVENT_BYTES);
        bytes.saturating_sub(usual)
    }
}

impl AnswerShare<'_> {
    /// Notes what the answer now holds: its content, and the bytes of an unfinished event. Fails if a limit is broken.
    pub fn grow_to(&mut self, answer_bytes: usize, event_bytes: usize) -> Result<(), String> {
        if (answer_bytes + event_bytes).abs_diff(self.held) < UNNOTED_BYTES {
            return Ok(());
        }
        self.set_held_bytes(answer_bytes, event_bytes);
        let MemoryAllowance { max_tokens, launch, .. } = self.allowance;
        if self.allowance.excess_of(answer_bytes) > MAX_EXCESS_OF_ONE_ANSWER {
            return Err(format!("the answer is over 4 MiB larger than its limit of {max_tokens} tokens allows"));
        }
        if self.excess > 0 && launch.excess.load(Ordering::Relaxed) > MAX_EXCESS_OF_ALL_ANSWERS {
            return Err(
                "the launch's answers together are over 128 MiB larger than their limits of tokens allow".into()
            );
        }
        match launch.max_held {
            Some(most) if launch.held.load(Ordering::Relaxed) as u64 > most => Err(format!(
                "the launch's answers together are over {}, which is a tenth of the memory that `ulimit` allows",
                text::human_size(most)
            )),
            _ => Ok(()),
        }
    }

    /// Notes how many bytes the answer holds. The last amount stays in the launch's totals.
    pub fn set_held_bytes(&mut self, answer_bytes: usize, event_bytes: usize) {
        let launch = &self.allowance.launch;
        let excess = self.allowance.excess_of(answer_bytes) + event_bytes.saturating_sub(USUAL_EVENT_BYTES);
        replace_part(&launch.excess, &mut self.excess, excess);
        replace_part(&launch.held, &mut self.held, answer_bytes + event_bytes);
    }
}

impl Drop for AnswerShare<'_> {
    fn drop(&mut self) {
        // An answer that is larger than usual stays counted, so that a few seconds of such answers cannot fill memory.
        if self.allowance.is_written_soon && self.excess == 0 {
            self.set_held_bytes(0, 0);
        }
    }
}

/// Changes one part of a total to `bytes`, and the total with it.
fn replace_part(total: &AtomicUsize, part: &mut usize, bytes: usize) {
    total.fetch_add(bytes, Ordering::Relaxed);
    total.fetch_sub(std::mem::replace(part, bytes), Ordering::Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unfinished_events_and_the_answers_of_all_cases_count_towards_one_excess() {
        let launch = Arc::new(LaunchMemory { max_held: None, ..LaunchMemory::for_this_process() });
        for _ in 0..40 {
            assert_eq!(MemoryAllowance::new(1, launch.clone()).new_share().grow_to(3 << 20, 0), Ok(()));
        }
        let refusal = MemoryAllowance::new(1 << 20, launch).new_share().grow_to(0, 10 << 20).unwrap_err();
        assert!(refusal.contains("over 128 MiB larger"), "{refusal}");
    }
}
