//! The entry point for fuzzers. A *reader* is a part of `plan` that parses bytes from outside, such as a plan or a
//! server's reply. No input may make a reader panic, hang or eat memory.
//!
//! A reader may well refuse its input, so the results are thrown away.
//!
//! # Fuzzing
//!
//! `src/fuzzing.rs` has one entry for each reader of foreign bytes: `plan`, `record`, `gguf`, `stream` and `table`. The
//! tests give each seeded input. With [cargo-fuzz](https://github.com/rust-fuzz/cargo-fuzz) and a nightly compiler:
//!
//! ```sh
//! READER=record cargo fuzz run -s none readers -- -max_total_time=180
//! ```

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::client::Framer;
use crate::compare::golden::Golden;
use crate::compile::{self, Sources};
use crate::engine::{self, Framing};
use crate::format::Pins;
use crate::inputs::gguf::ModelShape;
use crate::language::{self, Diagnostics};
use crate::report::{self, Report};
use crate::util::Sha256;
use crate::verify::RunSet;

/// The machine that fuzzed plans are compiled for.
const HOST_FILE: &str = r#"host "h" { node 0 cores="0-3"; node 1 cores="4-7"; }"#;

/// The most steps that an edit takes from a record down to the value that it replaces.
const LONGEST_EDIT_PATH: usize = 4;

/// The largest integer that a record may hold. Beyond it, a JSON reader that uses doubles loses digits.
const LARGEST_INTEGER: u64 = (1 << 53) - 1;

/// A terminal width at which a report's tables no longer fit.
const NARROW_WIDTH: usize = 40;

/// Gives the bytes to the named reader: `plan`, `record`, `gguf`, `stream` or `table`.
pub fn read(reader: &str, bytes: &[u8]) {
    match reader {
        "plan" => read_plan(&String::from_utf8_lossy(bytes)),
        "record" => read_edited_run(bytes),
        "gguf" => drop(ModelShape::parse(bytes)),
        "stream" => read_stream(bytes),
        "table" => {
            let content = String::from_utf8_lossy(bytes);
            drop(crate::import::source::read(&content));
            drop(crate::import::pieces::find(&content));
        }
        _ => panic!("there is no reader `{reader}`"),
    }
}

/// Parses and compiles the text as a plan, and renders its diagnostics. Then parses it as a host file.
fn read_plan(text: &str) {
    let mut diagnostics = Diagnostics::default();
    let host = language::parse_host(HOST_FILE, &mut diagnostics).expect("the host is valid");
    if let Some(plan) = language::parse(text, &BTreeMap::new(), &mut diagnostics) {
        let sources = Sources {
            plan: &plan,
            suites: &BTreeMap::new(),
            traces: &BTreeMap::new(),
            texts: &Default::default(),
            pins: &Pins::default(),
            host: &host,
            skip_unfit: false,
        };
        compile::compile(sources, &mut diagnostics);
    }
    let colour = false;
    diagnostics.render("plan", text, colour);
    language::parse_host(text, &mut diagnostics);
}

/// Splits the bytes into events as a server's streamed reply, and lets every engine's adapter parse each event.
/// The events must be the same whether the bytes arrive all at once or one by one.
fn read_stream(bytes: &[u8]) {
    for framing in [Framing::ServerSentEvents, Framing::JsonLines] {
        let all_at_once = split_into_events(bytes, framing, usize::MAX);
        let byte_by_byte = split_into_events(bytes, framing, 1);
        assert_eq!(all_at_once, byte_by_byte);
        for adapter in engine::kinds().into_iter().filter_map(engine::adapter) {
            for event in &all_at_once.events {
                drop(adapter.server().parse_event(event));
            }
        }
    }
}

/// The events of a stream, up to its end or its first error.
#[derive(Debug, PartialEq)]
struct SplitStream {
    events: Vec<String>,
    ending: Result<(), String>,
}

/// Splits a stream into its events, by feeding its bytes to a `Framer` in pieces of `piece_size`.
fn split_into_events(bytes: &[u8], framing: Framing, piece_size: usize) -> SplitStream {
    let mut framer = Framer::new(framing);
    let mut events = Vec::new();
    for piece in bytes.chunks(piece_size) {
        if let Err(error) = framer.feed(piece, &mut |event| keep_event(&mut events, event)) {
            return SplitStream { events, ending: Err(error) };
        }
    }
    let ending = framer.finish(&mut |event| keep_event(&mut events, event));
    SplitStream { events, ending }
}

/// Appends an event to the list. It never fails, but a `Framer` needs a callback that returns a `Result`.
fn keep_event(events: &mut Vec<String>, event: &str) -> Result<(), String> {
    events.push(event.to_owned());
    Ok(())
}

/// Edits the records of a stored run as the bytes say, hashes them again, and reads the result.
///
/// Random bytes would be refused at the first hash, and reach little code. So each line of the bytes is an edit.
fn read_edited_run(bytes: &[u8]) {
    let stored_run = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1/run");
    let stored_chain = std::fs::read_to_string(stored_run.join("records.jsonl")).expect("the stored run is there");
    let mut records: Vec<Value> = stored_chain.lines().flat_map(serde_json::from_str).collect();
    for edit in bytes.split(|byte| *byte == b'\n') {
        apply_edit(&mut records, edit);
    }
    let sealed_chain = hash_into_chain(records);
    // An edited sample contradicts its summary, and the run is then refused. Without summaries it reaches the reports.
    let unsealed_chain = cut_before_summaries(&sealed_chain);

    let folder = tempfile::tempdir().expect("there is a temporary folder");
    std::os::unix::fs::symlink(stored_run.join("files"), folder.path().join("files")).expect("it can hold a link");
    // The raw bytes are tried as a chain too, to test the parsing of lines.
    for chain in [sealed_chain.as_bytes(), unsealed_chain.as_bytes(), bytes] {
        std::fs::write(folder.path().join("records.jsonl"), chain).expect("it can hold a file");
        read_run(folder.path());
    }
}

/// Replaces one value in one record. The edit's first byte chooses the record, each of the next few chooses a child
/// of the value reached so far, and the rest is the new value.
fn apply_edit(records: &mut [Value], edit: &[u8]) {
    let Some((record_choice, rest)) = edit.split_first() else { return };
    let (path, json) = rest.split_at(rest.len().min(LONGEST_EDIT_PATH));
    let mut value = &mut records[usize::from(*record_choice) % records.len()];
    for child_choice in path {
        value = choose_child(value, usize::from(*child_choice));
    }
    *value = replacement_value(json);
}

/// Returns the field or element at `choice`, wrapping around. A value that has no children is returned itself.
fn choose_child(value: &mut Value, choice: usize) -> &mut Value {
    let child_count = match &*value {
        Value::Object(fields) => fields.len(),
        Value::Array(elements) => elements.len(),
        _ => 0,
    };
    if child_count == 0 {
        return value;
    }
    let position = choice % child_count;
    match value {
        Value::Object(fields) => fields.values_mut().nth(position).expect("it was counted"),
        array => &mut array[position],
    }
}

/// Parses the bytes as JSON. If they are not JSON, their length chooses a value that is likely to be an edge case.
fn replacement_value(json: &[u8]) -> Value {
    if let Ok(value) = serde_json::from_slice(json) {
        return value;
    }
    let edge_cases = [Value::Null, Value::from(0), Value::from(LARGEST_INTEGER)];
    edge_cases[json.len() % edge_cases.len()].clone()
}

/// Writes the records as the lines of a chain, each with its number, the previous line's hash and its own hash.
fn hash_into_chain(records: Vec<Value>) -> String {
    let mut chain = String::new();
    let mut previous_hash = Sha256::ZERO;
    for (seq, mut record) in records.into_iter().enumerate() {
        if let Some(fields) = record.as_object_mut() {
            fields.retain(|name, _| !["seq", "prev", "hash"].contains(&name.as_str()));
        }
        let json = record.to_string();
        let fields_without_braces = json.trim_start_matches('{').strip_suffix('}').unwrap_or("");
        // A line's hash covers all that stands before its `hash` field.
        let hashed_part = format!(r#"{{"seq":{seq},"prev":"{previous_hash}",{fields_without_braces}"#);
        let hash = Sha256::of(&hashed_part);
        chain += &format!("{hashed_part},\"hash\":\"{hash}\"}}\n");
        previous_hash = hash;
    }
    chain
}

/// Returns the lines of the chain that come before its first summary, as a stopped run would have left them.
fn cut_before_summaries(chain: &str) -> String {
    chain.split_inclusive('\n').take_while(|line| !line.contains(r#""type":"summary""#)).collect()
}

/// Verifies the run, and tries to make a golden, a table and an HTML report of it. Errors are ignored.
fn read_run(folder: &Path) {
    let Ok(run) = RunSet::open(folder) else { return };
    drop(Golden::from_run(&run));
    let runs = [run];
    let Ok(results) = Report::from_runs(&runs) else { return };
    report::terminal_text(&results, Some(NARROW_WIDTH));
    drop(report::html(&results, &runs));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    /// Pieces of text that take each reader past its first check.
    const PIECES: &[&str] = &[
        "GGUF\x03\0\0\0",
        "\0\0\0\0",
        "\x01\0\0\0",
        "\t\0\0\0",
        "data: ",
        "\n",
        "{",
        "}",
        "\"",
        ",",
        ";",
        "|",
        "-",
        "1",
        " ",
        "phase \"p\" ",
        "threads ",
        "/*",
        "\\",
        "é",
        "[",
        ":",
        "\"choices\"",
    ];

    proptest! {
        #![proptest_config(crate::seeded_cases(200))]

        #[test]
        fn no_reader_panics(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..30), edit: Vec<u8>) {
            let text = pieces.concat();
            for reader in ["plan", "gguf", "stream", "table"] {
                super::read(reader, text.as_bytes());
            }
            super::read("record", &edit);
        }
    }
}
