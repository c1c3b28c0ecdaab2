//! Forges a run as a cheat would: changes its records, then hashes the whole chain again.
//!
//! The hashes of a forged run are all correct, so `plan verify` can only catch it by what the records say.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Sandbox, sha256};

/// The fields that link a record into the chain.
const CHAIN_FIELDS: [&str; 3] = ["seq", "prev", "hash"];

/// The length of a SHA-256 digest in hexadecimal.
const HASH_DIGITS: usize = 64;

/// The length of the hash field and the closing brace, with which every line of a chain ends.
const LINE_ENDING_LENGTH: usize = r#","hash":""}"#.len() + HASH_DIGITS;

impl Sandbox {
    /// Changes the records of the run in `out`. The hashes and the seal's record counts are then made to fit.
    pub fn forge(&self, change: impl FnOnce(&mut Vec<Value>)) {
        let mut records = self.all_records();
        change(&mut records);
        if let Some(seal) = records.iter().position(|record| record["type"] == "seal") {
            records[seal]["records"] = count_by_type(&records[..seal]);
        }
        self.write_records(records);
    }

    /// Hashes the records as they are into the chain in `out`.
    pub fn write_records(&self, records: Vec<Value>) {
        self.write_chain(records.into_iter().map(body_of_record));
    }

    /// Replaces text in the records and hashes the chain again. Nothing is parsed, so numbers keep their digits.
    pub fn forge_text(&self, from: &str, to: &str) {
        self.edit("out/records.jsonl", from, to);
        let chain = self.read("out/records.jsonl");
        self.write_chain(chain.lines().map(body_of_line));
    }

    /// Writes a chain and its run hash into `out`. A body is a record's JSON without the braces and `CHAIN_FIELDS`.
    pub fn write_chain(&self, bodies: impl Iterator<Item = String>) {
        let mut chain = String::new();
        let mut prev = "0".repeat(HASH_DIGITS);
        for (seq, body) in bodies.enumerate() {
            let content = format!(r#"{{"seq":{seq},"prev":"{prev}",{body}"#);
            prev = sha256(&content);
            chain += &format!("{content},\"hash\":\"{prev}\"}}\n");
        }
        self.write("out/records.jsonl", chain);
        self.write("out/run-hash", prev + "\n");
    }
}

fn count_by_type(records: &[Value]) -> Value {
    let mut counts = BTreeMap::<&str, u64>::new();
    for record in records {
        *counts.entry(record["type"].as_str().unwrap()).or_default() += 1;
    }
    json!(counts)
}

fn body_of_record(mut record: Value) -> String {
    record.as_object_mut().unwrap().retain(|key, _| !CHAIN_FIELDS.contains(&key.as_str()));
    let text = record.to_string();
    text[1..text.len() - 1].to_owned()
}

fn body_of_line(line: &str) -> String {
    let start = line.find("\"type\"").unwrap();
    line[start..line.len() - LINE_ENDING_LENGTH].to_owned()
}

/// Whether the record only sums up others. A run without these is one that was stopped.
pub fn is_conclusion(record: &Value) -> bool {
    record["type"] == "summary" || record["type"] == "seal"
}

/// Returns the first record of a type, so that a forgery can change it.
pub fn first<'a>(records: &'a mut [Value], kind: &str) -> &'a mut Value {
    records.iter_mut().find(|record| record["type"] == kind).unwrap()
}

/// Returns the exit code of `plan verify` on a forged run that has no seal, and so must have no run hash either.
pub fn verify_unsealed(sandbox: &Sandbox) -> Option<i32> {
    std::fs::remove_file(sandbox.path("out/run-hash")).unwrap();
    sandbox.plan("verify out").code
}
