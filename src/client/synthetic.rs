//! The prompts of the `synthetic` workload: prose of exactly the asked length, which is different for every request.
//!
//! A prompt is kept as a list of pieces, each a word or a punctuation mark, until it is encoded.
//!
//! The server's *overhead* is the tokens that it puts around our text. *Calibration* measures that once for each case.
//! A *priming* request is an untimed one that puts a lane's `depth` tokens in the server's cache.
//!
//! # Warnings on a case
//!
//! - `chat-route`: The server has no completions route, so prompts went through its chat template.

use serde::Serialize;

use super::encoder::{AnswerLength, RequestEncoder, RequestExtras};
use super::exchange::{EncodedRequest, TimedSender};
use super::setup::{CaseError, SetupLog};
use super::tokens::{self, SpecialTokens, TokenCounter};
use crate::engine::Prompt;
use crate::format::{Message, Warning};
use crate::util::SeededRandom;
use crate::workload::{CALIBRATION, CALIBRATION_TOKENS, PromptApi, Prose, RequestPlace, SyntheticSpec};

/// What a request generates if it is sent only for the sake of its prompt.
const FEWEST_GEN_TOKENS: u64 = 1;

/// Writes and encodes the prose of one case.
#[derive(Clone, Copy)]
pub struct ProseWriter<'a> {
    pub encoder: &'a RequestEncoder,
    pub counter: &'a TokenCounter<'a>,
}

impl ProseWriter<'_> {
    /// Continues `prefix` until it has `tokens` tokens, with the prose that `label` seeds.
    async fn write(self, prefix: &[String], label: &impl Serialize, tokens: u64) -> Result<Vec<String>, String> {
        // A server that was already running may have the seeded prose cached, so a prompt opens with random words.
        let opening = match &self.encoder.endpoint.nonce {
            Some(nonce) if prefix.is_empty() => {
                Prose::new(SeededRandom::new(&(nonce, self.encoder.case, label))).into_nonce_words()
            }
            _ => Vec::new(),
        };
        let prose = Prose::new(self.encoder.seeds.random_for_prose(label));
        self.counter.extend_to_length(prefix, opening.into_iter().chain(prose), tokens).await
    }

    /// Encodes a request for exactly `gen_tokens` tokens. `slot` is the server's slot that must take it, if any.
    pub fn encode(
        self,
        api: PromptApi,
        text: &str,
        gen_tokens: u64,
        slot: Option<u64>,
        label: &impl Serialize,
    ) -> EncodedRequest {
        let (length, extras) = (AnswerLength::Exactly(gen_tokens), RequestExtras::in_slot(slot));
        match api {
            PromptApi::Completions => self.encoder.encode(Prompt::Bare(text), length, extras, label),
            PromptApi::Chat => {
                self.encoder.encode(Prompt::Chat(&[Message::user(text.to_owned())]), length, extras, label)
            }
        }
    }
}

/// How the server takes a prompt.
#[derive(Clone, Copy)]
pub struct Calibration {
    pub api: PromptApi,
    /// The tokens that the server puts around our text, such as those of a chat template.
    pub overhead: u64,
}

impl Calibration {
    /// Measures the overhead on a short text. Falls back to the chat route, with a warning, if the plan chose no route
    /// and the server has none for completions.
    pub async fn measure(
        planned_api: Option<PromptApi>,
        writer: ProseWriter<'_>,
        sender: &TimedSender,
        setup: &mut SetupLog,
        warnings: &mut Vec<Warning>,
    ) -> Result<Self, CaseError> {
        let mut api = planned_api.unwrap_or(PromptApi::Completions);
        let text = tokens::join_pieces(&writer.write(&[], &"calibration", CALIBRATION_TOKENS).await?);
        // For a bare prompt the server's tokenizer can tell the overhead, so no request has to generate anything.
        if api == PromptApi::Completions
            && let TokenCounter::Server(endpoint) = writer.counter
        {
            let counted = tokens::count_on_server(endpoint, &text, SpecialTokens::Included).await?;
            return Ok(Self::from_count(api, counted));
        }
        // This makes a second pass only to try the chat route.
        loop {
            let request = writer.encode(api, &text, FEWEST_GEN_TOKENS, None, &"calibration");
            let may_fall_back = planned_api.is_none() && api == PromptApi::Completions;
            match setup.send(sender, CALIBRATION, vec![request]).await {
                Ok(samples) => {
                    // The warning waits until the chat route has worked, since a wrong model's name gets a 404 too.
                    if planned_api.is_none() && api == PromptApi::Chat {
                        let message = "the server has no completions route, so prompts went through its chat template";
                        warnings.push(Warning::new("chat-route", message));
                    }
                    return Ok(Self::from_count(api, samples.first().and_then(|one| one.prompt_tokens)));
                }
                Err(error) if may_fall_back && error.cause.is_missing_route() => api = PromptApi::Chat,
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Takes as the overhead whatever the server `counted` beyond the calibration text. Without a count it is 0.
    fn from_count(api: PromptApi, counted: Option<u64>) -> Self {
        Self { api, overhead: counted.unwrap_or(0).saturating_sub(CALIBRATION_TOKENS) }
    }
}

/// What all prompts of a case are built from.
pub struct SyntheticPrompts {
    spec: SyntheticSpec,
    calibration: Calibration,
    /// The tokens of our own text in each prompt, which with the overhead make up the asked length.
    text_tokens: u64,
    /// With `depth` there is one prefix for each lane, with `shared-prefix` one for all, and otherwise none.
    prefixes: Vec<Vec<String>>,
    prefix_tokens: u64,
    /// The requests that put each lane's `depth` in the server's cache before a wave.
    pub priming: Vec<EncodedRequest>,
}

impl SyntheticPrompts {
    /// Writes the prefixes and the priming requests.
    pub async fn prepare(
        spec: &SyntheticSpec,
        calibration: Calibration,
        writer: ProseWriter<'_>,
    ) -> Result<Self, String> {
        let overhead = calibration.overhead;
        let text_tokens = (spec.depth + spec.prompt_tokens).saturating_sub(overhead);
        if text_tokens == 0 {
            return Err(format!(
                "the server puts {overhead} tokens around a prompt, so `prompt-tokens` must be more than that"
            ));
        }
        // With `depth`, each lane gets a prefix of its own. A server would put lanes with the same text in one slot.
        let prefix_count = if spec.depth > 0 { spec.served.concurrency } else { u64::from(spec.shared_prefix > 0) };
        // A plan never has both `depth` and `shared-prefix`, so this sum is whichever it has.
        let prefix_tokens = (spec.depth + spec.shared_prefix).saturating_sub(overhead).max(1);
        let mut prefixes = Vec::new();
        let mut priming = Vec::new();
        for lane in 0..prefix_count {
            let prefix = writer.write(&[], &("prefix", lane), prefix_tokens).await?;
            if spec.depth > 0 {
                let slot = Some(lane);
                let gen_tokens = writer.encoder.endpoint.server.tokens_to_take_a_slot(&writer.encoder.settings);
                priming.push(writer.encode(
                    calibration.api,
                    &tokens::join_pieces(&prefix),
                    gen_tokens,
                    slot,
                    &("priming", lane),
                ));
            }
            prefixes.push(prefix);
        }
        Ok(Self { spec: spec.clone(), calibration, text_tokens, prefixes, prefix_tokens, priming })
    }

    /// Returns the pieces that the prompt at `place` opens with, their tokens, and the slot that has them cached.
    pub fn prefix_at(&self, place: RequestPlace) -> (&[String], u64, Option<u64>) {
        // With `depth`, a request's index in its round is its lane. With `shared-prefix`, all take the only prefix.
        match self.prefixes.get(place.index as usize).or(self.prefixes.first()) {
            Some(prefix) => (prefix, self.prefix_tokens, (self.spec.depth > 0).then_some(place.index)),
            None => (&[], 0, None),
        }
    }

    /// Builds the request at `place`: its prefix, if any, continued with prose of its own to the asked length.
    pub async fn request(&self, place: RequestPlace, writer: ProseWriter<'_>) -> Result<EncodedRequest, String> {
        let (prefix, _, slot) = self.prefix_at(place);
        let pieces = writer.write(prefix, &place, self.text_tokens).await?;
        Ok(writer.encode(self.calibration.api, &tokens::join_pieces(&pieces), self.spec.gen_tokens, slot, &place))
    }
}
