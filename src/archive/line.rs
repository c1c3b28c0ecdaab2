//! One line of a chain: a JSON object whose last field is the hash of all the bytes before that field.
//!
//! # The chain
//!
//! Each line is a JSON object that opens with `seq`, `prev`, `type` and `time`, and closes with the 75 bytes
//! `,"hash":"…"}`. `hash` is the SHA-256 of the line up to those bytes. `prev` is the hash of the line before, or 64
//! zeros.
//!
//! | To write a reader | See |
//! |---|---|
//! | Every field | [record.schema.json](record.schema.json) |
//! | A check of the chain, attachments and counts, in plain Python | [check_run.py](check_run.py) |
//! | Small chains, each with its run hash and its first bad record, if any | [vectors.jsonl](vectors.jsonl) |
//! | A signed run, made with a stand-in engine | [`tests/fixtures/format-1`](../tests/fixtures/format-1) |
//!
//! A repeated key, or an integer of 2^53 or more, is a fault. Readers hash and skip fields and types that they do not
//! know. Unknown values are `null`. Times that end in `_ns` are nanoseconds on one clock, shared by samples and
//! telemetry. It starts again at each `resume`.

use serde::Serialize;

use crate::format::Record;
use crate::util::{Sha256, text};

const BEFORE_HASH: &str = ",\"hash\":\"";
const AFTER_HASH: &str = "\"}";
const HASH_DIGITS: usize = 64;
const HASH_FIELD_LENGTH: usize = BEFORE_HASH.len() + HASH_DIGITS + AFTER_HASH.len();

/// A record with its place in the chain.
#[derive(Serialize)]
pub struct UnhashedLine<'a> {
    /// The line's position in the chain, counted from 0.
    pub seq: u64,
    /// The hash of the line before.
    pub prev: Sha256,
    #[serde(rename = "type")]
    pub kind: &'a str,
    pub time: &'a str,
    #[serde(flatten)]
    pub body: &'a Record,
}

impl UnhashedLine<'_> {
    /// Returns the whole line with its newline, and its hash.
    pub fn with_hash(&self) -> (String, Sha256) {
        let json = text::to_json(self);
        let before_closing_brace = &json[..json.len() - 1];
        let hash = Sha256::of(before_closing_brace);
        (format!("{before_closing_brace}{BEFORE_HASH}{hash}{AFTER_HASH}\n"), hash)
    }
}

/// Checks that a line, given without its newline, has the hash that it states. Returns that hash, or what is wrong.
pub fn check_hash(line: &[u8]) -> Result<Sha256, String> {
    let Some((content, stated)) = split_off_hash(line) else {
        if is_sound_but_for_crlf(line) {
            let cause = "its line end was converted to CRLF, as git does without the run's .gitattributes";
            return Err(format!("{cause}; convert it back to LF"));
        }
        return Err("it does not end with a hash".to_owned());
    };
    let computed = Sha256::of(content);
    if computed != stated {
        return Err(format!("it states the hash {stated}, but its content hashes to {computed}"));
    }
    Ok(stated)
}

/// Splits a line into the bytes that are hashed and the hash that it states.
fn split_off_hash(line: &[u8]) -> Option<(&[u8], Sha256)> {
    let content_length = line.len().checked_sub(HASH_FIELD_LENGTH)?;
    let (content, hash_field) = line.split_at(content_length);
    let digits = hash_field.strip_prefix(BEFORE_HASH.as_bytes())?.strip_suffix(AFTER_HASH.as_bytes())?;
    Some((content, Sha256::from_hex(digits)?))
}

/// Whether the line ends with a carriage return, and would have the right hash without it.
fn is_sound_but_for_crlf(line: &[u8]) -> bool {
    match line.strip_suffix(b"\r").and_then(split_off_hash) {
        Some((content, stated)) => Sha256::of(content) == stated,
        None => false,
    }
}
