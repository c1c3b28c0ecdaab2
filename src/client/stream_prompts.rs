//! Building the jobs of a stream, shortly before they are due. Nothing here calls the server.

use std::sync::Arc;

use super::conversation::{Conversation, ConversationRules};
use super::load::{Job, JobContent};
use super::session::CaseSession;
use super::synthetic::ProseWriter;
use super::tokens;
use crate::format::Setting;
use crate::util::{SeededRandom, text};
use crate::workload::{Composer, DueRequest, Lengths, RequestPlace};

/// About how many bytes the jobs that wait for their turn may have together.
const WAITING_BYTES: u64 = 16 << 20;
const BYTES_PER_TOKEN: u64 = 6;

/// At least and at most this many jobs wait for their turn, unless there are more lanes.
const WAITING_JOBS: [u64; 2] = [32, 4096];

pub struct JobMaker<'s, 'a> {
    session: &'s CaseSession<'a>,
    /// This is `None` unless the case has conversations.
    conversation_rules: Option<Arc<ConversationRules>>,
    /// The first round of what is being measured. Each visit of a search has a warm-up with other prompts.
    first_round: u64,
}

impl<'s, 'a> JobMaker<'s, 'a> {
    pub fn new(session: &'s CaseSession<'a>, first_round: u64) -> Self {
        let served = &session.served;
        let suite = session.tasks.as_ref().filter(|tasks| tasks.spec.has_conversations).map(|tasks| tasks.suite);
        let conversation_rules = suite.zip(served.stream.as_ref()).map(|(suite, stream)| {
            // Slots that have had two conversations each since have forgotten one, unless they hand it to a cache.
            let is_overwritten = served.slots.is_some_and(|slots| suite.tasks.len() as u64 > 2 * slots)
                && session.encoder.settings.int_or_zero(Setting::CacheRam) == 0;
            Arc::new(ConversationRules {
                encoder: session.encoder.clone(),
                think_time: stream.think_time,
                keeps_slot: served.slots.is_some_and(|slots| served.concurrency <= slots),
                may_be_remembered: !is_overwritten,
            })
        });
        Self { session, conversation_rules, first_round }
    }

    /// How many jobs to build ahead.
    pub fn lookahead(&self) -> usize {
        let session = self.session;
        let first_requests = (0..WAITING_JOBS[0]).map(|number| session.served.place_of(false, number));
        let mut bytes = 1;
        for place in first_requests {
            let tokens = session.outliner().lengths(place).map_or(0, |lengths| lengths.prompt_tokens);
            let task_bytes = session.task_sent_at(place).map_or(0, |task| text::to_json(task).len() as u64);
            bytes += tokens * BYTES_PER_TOKEN + task_bytes;
        }
        let affordable = WAITING_BYTES * WAITING_JOBS[0] / bytes;
        affordable.clamp(WAITING_JOBS[0], WAITING_JOBS[1]).max(2 * session.served.concurrency) as usize
    }

    pub fn warmup_job(&self, number: u64) -> Job {
        let content = self.content(self.session.served.place_of(true, number));
        Job { position: number as usize, offset_ns: 0, content }
    }

    pub fn measured_job(&self, due: DueRequest) -> Job {
        let served = &self.session.served;
        let position = (served.warmup_requests() + due.number) as usize;
        Job {
            position,
            offset_ns: due.offset_ns.unwrap_or(0),
            content: self.content(served.place_of(false, due.number)),
        }
    }

    fn content(&self, place: RequestPlace) -> JobContent {
        let session = self.session;
        let Some(tasks) = &session.tasks else { return self.generated_request(place) };
        let Some((rules, task)) = self.conversation_rules.clone().zip(tasks.task_sent_at(place)) else {
            return JobContent::Request(tasks.request(place, &session.encoder));
        };
        let pass = session.served.number_of(place) / tasks.suite.tasks.len() as u64;
        let length = tasks.answer_length(task);
        JobContent::Conversation(Box::new(Conversation { rules, task: task.clone(), length, place, pass, turn: 1 }))
    }

    /// Builds a request of a trace, or a synthetic one.
    fn generated_request(&self, place: RequestPlace) -> JobContent {
        let session = self.session;
        let prepared = session.composer.as_ref().zip(session.calibration).zip(session.outliner().lengths(place));
        let ((composer, calibration), lengths) = prepared.expect("prose is prepared before a stream begins");
        let (prefix, prefix_tokens, slot) =
            session.synthetic.as_ref().map_or((&[][..], 0, None), |own| own.prefix_at(place));

        let mut prompt = PromptText { text: tokens::join_pieces(prefix), tokens: calibration.overhead + prefix_tokens };
        self.add_recorded_blocks(&mut prompt, composer, place);
        // Even a prompt that is to be shorter than what the server puts around it needs some text.
        let Lengths { prompt_tokens, gen_tokens } = lengths;
        let end = prompt_tokens.max(calibration.overhead + 1);
        self.add_passage(&mut prompt, composer, end, place, ("own", 0), session.served.number_of(place));

        let writer = ProseWriter { encoder: &session.encoder, counter: &session.counter };
        JobContent::Request(writer.encode(calibration.api, &prompt.text, gen_tokens, slot, &place))
    }

    /// Adds the blocks that a trace gives ids. Each lap of the trace has other text, so that none profits from another.
    fn add_recorded_blocks(&self, prompt: &mut PromptText, composer: &Composer, place: RequestPlace) {
        let Some((recorded, lap)) = self.session.outliner().recorded_request(place) else { return };
        for (count, id) in (1_u64..).zip(&recorded.hash_ids) {
            let end = count.saturating_mul(recorded.block_size.unwrap_or(0)).min(recorded.prompt_tokens);
            self.add_passage(prompt, composer, end, place, ("block", lap), *id);
        }
    }

    /// Lengthens the prompt to `end` tokens, with the passage that has this number in this series.
    fn add_passage(
        &self,
        prompt: &mut PromptText,
        composer: &Composer,
        end: u64,
        place: RequestPlace,
        series: (&str, u64),
        number: u64,
    ) {
        let tokens = end.saturating_sub(prompt.tokens);
        let first_number = self.random_for(place, (series, None)).below(u32::MAX as usize) as u64;
        let random = self.random_for(place, (series, Some(number)));
        composer.append(&mut prompt.text, tokens, first_number.wrapping_add(number), random);
        prompt.tokens += tokens;
    }

    fn random_for(&self, place: RequestPlace, passage: ((&str, u64), Option<u64>)) -> SeededRandom {
        let encoder = &self.session.encoder;
        // A server that was already running may have the seeded prose cached, from any case.
        let novelty = encoder.endpoint.nonce.as_ref().map(|nonce| (nonce, encoder.case));
        encoder.seeds.random_for_prose(&(novelty, place.warmup.then_some(self.first_round), passage))
    }
}

/// A prompt that is being written, and its tokens with those that the server puts around it.
struct PromptText {
    text: String,
    tokens: u64,
}
