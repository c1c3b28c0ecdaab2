//! Seeded prose for synthetic prompts. Repeated filler would flatter speculative decoding, and random tokens would
//! mislead it, so the prompts are simple sentences of random words.
//!
//! Every word is common enough to be one token in the usual vocabularies. The text is a stored format: changing a word
//! list, a sentence form or the order in which random numbers are drawn changes every synthetic prompt, and with them
//! the greedy outputs that goldens hold.

use std::str::Chars;

use crate::util::SeededRandom;

const PEOPLE: &str = "teacher doctor student writer driver captain friend neighbor worker manager artist officer farmer child woman man \
    judge king engineer guide author leader owner soldier father mother brother sister team family company group";
const THINGS: &str = "letter book map report table door window bridge road ship train machine picture story plan question answer key \
    box stone garden wall clock engine song game list paper record message camera chair boat car tool bag \
    note sign problem idea method result price rule model signal account design lesson market system program \
    project detail number fire light water food money music field tree horse bird";
const PLACES: &str = "river city village school station office house forest island coast valley mountain street kitchen library \
    hospital church farm park lake room hall camp port hotel museum castle border square tower beach shop";
const ADJECTIVES: &str = "old new small large quiet strange simple heavy bright dark long short early late broken empty famous local \
    careful young cold warm green red blue white black important difficult useful final second perfect narrow \
    wide rich poor strong weak public private ancient modern common rare clear deep";
const VERBS: &str = "found opened carried studied described followed built changed watched moved checked lost bought sold showed \
    kept noticed explained remembered needed wanted used brought left took made saw read wrote chose \
    tested covered reached measured shared discussed ignored accepted prepared returned";
const PREPOSITIONS: &str = "near behind inside outside beyond across around through from at in by";
const CONJUNCTIONS: &str = "and but because while although before after when until so";
pub(super) const OPENING_ADVERBS: &str =
    "Then Later However Today Finally Instead Meanwhile Now Soon Still Sometimes Perhaps";
/// A word that is listed several times is drawn that much more often.
const ARTICLES: &str = "the the the this that every another our their his her one";
const OPENING_ARTICLES: &str = "The The This That Every Another Our Their One Each";

/// The word list that each letter of a sentence form stands for.
pub(super) const WORDS_BY_LETTER: [(char, &str); 10] = [
    ('P', PEOPLE),
    (THING_LETTER, THINGS),
    ('L', PLACES),
    ('Q', ADJECTIVES),
    ('D', VERBS),
    ('W', PREPOSITIONS),
    ('J', CONJUNCTIONS),
    ('O', OPENING_ADVERBS),
    ('A', ARTICLES),
    ('C', OPENING_ARTICLES),
];

const THING_LETTER: char = 'T';

/// The forms that a sentence can take. Each letter is replaced by a word from its list, and punctuation stays as it
/// is. For example, `CPDAQT.` can give "The teacher found every old letter."
pub(super) const SENTENCE_FORMS: &[&str] = &[
    "CPDAQT.",
    "CQPDATWAL.",
    "O,APDATJAPDAQT.",
    "CPWALDAT,JAQPDAT.",
    "CPDAQTWAQL.",
    "O,AQPWALDAT.",
    "CPDAT,AT,JAPDATWAL.",
];

/// The number of words in a nonce, which is a random opening for a prompt. Each is one of 65 things, so there are 65^6.
const NONCE_WORDS: usize = 6;

/// An endless iterator over the pieces of a text. A piece is a word with its leading space, or a punctuation mark.
pub struct Prose {
    random: SeededRandom,
    /// The lists of `WORDS_BY_LETTER`, split into words.
    word_lists: [(char, Vec<&'static str>); WORDS_BY_LETTER.len()],
    /// The part of the current sentence's form that has not been turned into pieces yet.
    rest_of_sentence: Chars<'static>,
}

impl Prose {
    pub fn new(random: SeededRandom) -> Self {
        let word_lists = WORDS_BY_LETTER.map(|(letter, words)| (letter, words.split_whitespace().collect()));
        Self { random, word_lists, rest_of_sentence: "".chars() }
    }

    /// Returns a few random nouns, as pieces. A prompt that opens with them misses what a running server has cached.
    pub fn into_nonce_words(mut self) -> Vec<String> {
        let mut words = Vec::new();
        for _ in 0..NONCE_WORDS {
            words.push(self.piece_for(THING_LETTER));
        }
        words
    }

    /// Returns a random word for a letter of a sentence form. Any other symbol is punctuation, and stays as it is.
    fn piece_for(&mut self, symbol: char) -> String {
        for (letter, words) in &self.word_lists {
            if *letter == symbol {
                let word = words[self.random.below(words.len())];
                return format!(" {word}");
            }
        }
        symbol.to_string()
    }
}

impl Iterator for Prose {
    type Item = String;

    /// Returns the next piece, and draws a new sentence form whenever one is used up. It never returns `None`.
    fn next(&mut self) -> Option<String> {
        if self.rest_of_sentence.as_str().is_empty() {
            let form = SENTENCE_FORMS[self.random.below(SENTENCE_FORMS.len())];
            self.rest_of_sentence = form.chars();
        }
        let symbol = self.rest_of_sentence.next()?;
        Some(self.piece_for(symbol))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prose_never_changes() {
        insta::assert_snapshot!(Prose::new(SeededRandom::new(&1)).take(60).collect::<String>());
    }
}
