//! Composing prose of an exact length without asking a tokenizer, which would disturb a server under load.
//!
//! The tokens of every word are counted once beforehand. A tokenizer splits text at spaces, so those of a text are the
//! sum of its words'. For the same reason the text has no punctuation. It is a stored format, as all prompts are.

use std::collections::{BTreeMap, BTreeSet};

use super::prose::{OPENING_ADVERBS, SENTENCE_FORMS, WORDS_BY_LETTER};
use crate::util::SeededRandom;

/// A passage begins with its number, spelt with this many words as digits. So two passages soon differ for certain.
const DIGITS: usize = 4;

/// This fills a gap that is too small for any word, as there is where each byte is a token.
const FILLER: char = '.';

#[derive(Clone, Copy)]
struct CountedWord {
    text: &'static str,
    tokens: u64,
}

pub struct Composer {
    /// The words that can open a text, each counted without a space before it.
    openings: Vec<CountedWord>,
    /// Every word once, counted with a space before it.
    digits: Vec<CountedWord>,
    /// For each form of sentence, the words that each of its places can take.
    sentences: Vec<Vec<Vec<CountedWord>>>,
}

impl Composer {
    /// The words that can open a text.
    pub fn openings() -> Vec<&'static str> {
        OPENING_ADVERBS.split_whitespace().collect()
    }

    /// The words that can follow a space.
    pub fn words() -> Vec<&'static str> {
        let distinct: BTreeSet<&str> = WORDS_BY_LETTER.iter().flat_map(|(_, words)| words.split_whitespace()).collect();
        Vec::from_iter(distinct)
    }

    /// Takes the tokens of each of the `openings`, and of each of the `words` with a space before it.
    pub fn new(opening_tokens: &[u64], word_tokens: &[u64]) -> Self {
        let counted = |(text, tokens): (&'static str, &u64)| CountedWord { text, tokens: (*tokens).max(1) };
        let digits: Vec<CountedWord> = Self::words().into_iter().zip(word_tokens).map(counted).collect();
        let by_text: BTreeMap<&str, CountedWord> = digits.iter().map(|word| (word.text, *word)).collect();

        let mut sentences = Vec::new();
        for form in SENTENCE_FORMS {
            let mut places = Vec::new();
            for symbol in form.chars() {
                if let Some((_, words)) = WORDS_BY_LETTER.iter().find(|(letter, _)| *letter == symbol) {
                    places.push(words.split_whitespace().map(|word| by_text[word]).collect());
                }
            }
            sentences.push(places);
        }
        Self { openings: Self::openings().into_iter().zip(opening_tokens).map(counted).collect(), digits, sentences }
    }

    /// Appends a passage of exactly `tokens` tokens. Passages with one `number` and `random` begin alike, whatever
    /// their lengths.
    pub fn append(&self, text: &mut String, tokens: u64, number: u64, mut random: SeededRandom) {
        let mut passage = Passage { text, tokens_left: tokens };
        if passage.text.is_empty() {
            passage.add(self.openings[random.below(self.openings.len())]);
        }
        let mut rest = number;
        for _ in 0..DIGITS {
            passage.add(self.digits[(rest % self.digits.len() as u64) as usize]);
            rest /= self.digits.len() as u64;
        }
        while passage.tokens_left > 0 {
            for words in &self.sentences[random.below(self.sentences.len())] {
                passage.add(words[random.below(words.len())]);
            }
            self.close_small_gap(&mut passage);
        }
    }

    /// Fills what is left of a passage if no word is short enough for that.
    fn close_small_gap(&self, passage: &mut Passage<'_>) {
        if !self.digits.iter().any(|word| word.tokens <= passage.tokens_left) {
            passage.text.extend(std::iter::repeat_n(FILLER, passage.tokens_left as usize));
            passage.tokens_left = 0;
        }
    }
}

struct Passage<'a> {
    text: &'a mut String,
    tokens_left: u64,
}

impl Passage<'_> {
    /// Adds the word if it fits.
    fn add(&mut self, word: CountedWord) {
        if word.tokens > self.tokens_left {
            return;
        }
        if !self.text.is_empty() {
            self.text.push(' ');
        }
        self.text.push_str(word.text);
        self.tokens_left -= word.tokens;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passage(composer: &Composer, tokens: u64, number: u64) -> String {
        let mut text = "A".to_owned();
        composer.append(&mut text, tokens, number, SeededRandom::new(&number));
        text.split_off(1)
    }

    #[test]
    fn a_passage_has_its_length_whether_a_word_or_a_byte_is_a_token() {
        let by_word = Composer::new(&vec![1; Composer::openings().len()], &vec![1; Composer::words().len()]);
        let bytes = |words: Vec<&str>, space| Vec::from_iter(words.iter().map(|word| word.len() as u64 + space));
        let by_byte = Composer::new(&bytes(Composer::openings(), 0), &bytes(Composer::words(), 1));
        for tokens in 0..200 {
            assert_eq!(passage(&by_word, tokens, tokens).split_whitespace().count() as u64, tokens);
            assert_eq!(passage(&by_byte, tokens, tokens).len() as u64, tokens);
        }
        assert!(passage(&by_word, 512, 7).starts_with(&passage(&by_word, 100, 7)));
        assert_ne!(passage(&by_word, 1, 7), passage(&by_word, 1, 8));
    }
}
