//! Forging a run as a cheat would: changing records, then hashing the whole chain again.

use serde_json::Value;

use super::{Sandbox, sha256};

impl Sandbox {
    /// Also mends the seal's record counts and the run-hash file.
    pub fn forge(&self, change: impl FnOnce(&mut Vec<Value>)) {
        let mut records: Vec<Value> =
            self.read("out/records.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        change(&mut records);
        if let Some(seal) = records.iter().position(|record| record["type"] == "seal") {
            let mut counts = std::collections::BTreeMap::<String, u64>::new();
            records[..seal]
                .iter()
                .for_each(|record| *counts.entry(record["type"].as_str().unwrap().to_owned()).or_default() += 1);
            records[seal]["records"] = serde_json::json!(counts);
        }
        let body = |mut record: Value| {
            record.as_object_mut().unwrap().retain(|key, _| !["seq", "prev", "hash"].contains(&key.as_str()));
            let text = record.to_string();
            text[1..text.len() - 1].to_owned()
        };
        self.write_chain(records.into_iter().map(body));
    }

    /// Changes the text of the records and hashes the chain again. Numbers keep their digits.
    pub fn forge_text(&self, from: &str, to: &str) {
        self.edit("out/records.jsonl", from, to);
        let chain = self.read("out/records.jsonl");
        self.write_chain(chain.lines().map(|line| line[line.find("\"type\"").unwrap()..line.len() - 75].to_owned()));
    }

    /// Each body is a record's fields, without braces or the chain's own fields.
    pub fn write_chain(&self, bodies: impl Iterator<Item = String>) {
        let (mut chain, mut prev) = (String::new(), "0".repeat(64));
        for (seq, body) in bodies.enumerate() {
            let content = format!(r#"{{"seq":{seq},"prev":"{prev}",{body}"#);
            prev = sha256(&content);
            chain += &format!("{content},\"hash\":\"{prev}\"}}\n");
        }
        self.write("out/records.jsonl", chain);
        self.write("out/run-hash", prev + "\n");
    }
}

pub fn first<'a>(records: &'a mut [Value], kind: &str) -> &'a mut Value {
    records.iter_mut().find(|record| record["type"] == kind).unwrap()
}
