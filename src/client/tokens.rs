//! Counting tokens, and making text that has an exact number of them.

use std::cmp::Ordering;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, Model, ModelWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper, TokenizerImpl,
};

use super::Endpoint;
use crate::process;
use crate::workload::Composer;

/// A busy server may take long to count the tokens of a very long prompt.
const COUNT_TIMEOUT: Duration = Duration::from_secs(300);

/// How often a text is lengthened or shortened before the search for an exact length is given up.
const MAX_ADJUSTMENTS: u32 = 200;

/// Most words are one token, which one call can show for this many.
const WORDS_COUNTED_AT_ONCE: usize = 32;

type TokenizerWith<M> = TokenizerImpl<M, NormalizerWrapper, PreTokenizerWrapper, PostProcessorWrapper, DecoderWrapper>;

/// A model's own `tokenizer.json`.
pub enum Tokenizer {
    /// Nearly every one is of this kind. Reading it as such takes a third of the memory of reading it as any kind.
    Bpe(TokenizerWith<BPE>),
    Other(TokenizerWith<ModelWrapper>),
}

impl Tokenizer {
    pub fn load(path: &Path) -> Result<Self, String> {
        let loaded = load_as(path).map(Self::Bpe).or_else(|_| load_as(path).map(Self::Other));
        // Reading leaves more garbage than tokenizer.
        process::return_memory();
        loaded.map_err(|cause| format!("cannot read {}: {cause}", path.display()))
    }

    /// Counts the tokens of the text alone, without special tokens such as a begin-of-text token.
    fn count(&self, text: &str) -> Result<u64, String> {
        let add_special_tokens = false;
        let tokens = match self {
            Self::Bpe(tokenizer) => tokenizer.encode_fast(text, add_special_tokens),
            Self::Other(tokenizer) => tokenizer.encode_fast(text, add_special_tokens),
        };
        Ok(tokens.map_err(|cause| cause.to_string())?.len() as u64)
    }
}

fn load_as<M: Model + DeserializeOwned>(path: &Path) -> tokenizers::Result<TokenizerWith<M>> {
    let mut tokenizer = TokenizerWith::<M>::from_file(path)?;
    // The file may ask for padding or truncation, which would falsify counts.
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

/// Whether a count includes what a server puts around a bare prompt, such as a begin-of-text token.
#[derive(Clone, Copy, PartialEq)]
pub enum SpecialTokens {
    Included,
    Excluded,
}

/// Asks the server to count. Returns `None` if this kind of server has no route for that.
pub async fn count_on_server(endpoint: &Endpoint, text: &str, special: SpecialTokens) -> Result<Option<u64>, String> {
    let Some(call) = endpoint.server.tokenize_call(&endpoint.model, text, special == SpecialTokens::Included) else {
        return Ok(None);
    };
    let response = endpoint.client.post(&call, COUNT_TIMEOUT).await?;
    let tokens = response["tokens"].as_array().ok_or("the server's tokenizer gave no tokens")?;
    Ok(Some(tokens.len() as u64))
}

pub enum TokenCounter<'a> {
    /// The tokenizer that the plan names.
    Local(&'a Tokenizer),
    Server(Box<Endpoint>),
    /// Nothing can count, so each piece of prose is taken for one token. The server's count of each request then
    /// shows whether that held.
    Unavailable,
}

impl<'a> TokenCounter<'a> {
    /// Prefers the plan's tokenizer, and then the server's.
    pub async fn choose(tokenizer: Option<&'a Tokenizer>, endpoint: &Endpoint) -> Self {
        if let Some(tokenizer) = tokenizer {
            return Self::Local(tokenizer);
        }
        // The route is tried first, since a proxy in front of the server may not pass it on.
        match count_on_server(endpoint, "a", SpecialTokens::Excluded).await {
            Ok(Some(_)) => Self::Server(Box::new(endpoint.clone())),
            Ok(None) | Err(_) => Self::Unavailable,
        }
    }

    /// Counts the tokens of the text alone. Returns `None` if nothing can count.
    pub async fn count(&self, text: &str) -> Result<Option<u64>, String> {
        match self {
            Self::Local(tokenizer) => Ok(Some(tokenizer.count(text)?)),
            Self::Server(endpoint) => count_on_server(endpoint, text, SpecialTokens::Excluded).await,
            Self::Unavailable => Ok(None),
        }
    }

    /// Counts the tokens of the text if that takes no call to the server, which would disturb it while it is measured.
    pub fn count_locally(&self, text: &str) -> Option<u64> {
        let Self::Local(tokenizer) = self else { return None };
        tokenizer.count(text).ok()
    }

    /// Counts every word that a composer uses. Without a tokenizer, each is taken for one token.
    pub async fn make_composer(&self) -> Result<Composer, String> {
        const LEAD: &str = "A";
        let mut opening_tokens = Vec::new();
        for opening in Composer::openings() {
            opening_tokens.push(self.count(opening).await?.unwrap_or(1));
        }
        // A word is counted after another, since some tokenizers put a space of their own before a text.
        let lead_tokens = self.count(LEAD).await?.unwrap_or(0);
        let mut word_tokens = Vec::new();
        for words in Composer::words().chunks(WORDS_COUNTED_AT_ONCE) {
            let together = self.count(&format!("{LEAD} {}", words.join(" "))).await?;
            let is_one_each = together.is_none_or(|tokens| tokens == lead_tokens + words.len() as u64);
            for word in words {
                let alone = if is_one_each { None } else { self.count(&format!("{LEAD} {word}")).await? };
                word_tokens.push(alone.map_or(1, |tokens| tokens.saturating_sub(lead_tokens)));
            }
        }
        Ok(Composer::new(&opening_tokens, &word_tokens))
    }

    /// Adds pieces from `supply` to those of `prefix`, until their text has exactly `target` tokens. A piece is a word
    /// with its leading space, or a punctuation mark. Full stops may fill a gap that is too small for a word.
    pub async fn extend_to_length(
        &self,
        prefix: &[String],
        mut supply: impl Iterator<Item = String>,
        target: u64,
    ) -> Result<Vec<String>, String> {
        let mut pieces = prefix.to_vec();
        pieces.extend(supply.by_ref().take((target as usize).saturating_sub(prefix.len())));
        // The first guess was one token for each piece. Each pass counts, and adds or removes pieces to close the gap.
        for _ in 0..MAX_ADJUSTMENTS {
            let count = self.count(&join_pieces(&pieces)).await?.unwrap_or(pieces.len() as u64);
            let tokens_per_piece = count.max(1) as f64 / pieces.len().max(1) as f64;
            let tokens_off = count.abs_diff(target) as f64;
            let pieces_off = ((tokens_off / tokens_per_piece) as usize).max(1);
            match count.cmp(&target) {
                Ordering::Equal => return Ok(pieces),
                Ordering::Greater => pieces.truncate(pieces.len().saturating_sub(pieces_off).max(prefix.len())),
                // The gap is clearly smaller than an average piece, as it can be where each byte is a token. A word
                // would overshoot, but a full stop is a single token.
                Ordering::Less if tokens_off < tokens_per_piece - 0.5 => pieces.push(".".to_owned()),
                Ordering::Less => pieces.extend(supply.by_ref().take(pieces_off)),
            }
        }
        Err(format!("no text of exactly {target} tokens was found with this tokenizer"))
    }
}

/// Joins pieces of prose into a text, without the space in front of the first.
pub fn join_pieces(pieces: &[String]) -> String {
    pieces.concat().trim_start().to_owned()
}
