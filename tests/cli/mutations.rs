//! Every field of a real run is either checked by `plan verify`, or on the list of what it takes on trust.
//!
//! Each field is changed a little, and the chain is hashed again. To spare computing them anew, the summaries and the
//! seal are dropped, as if the run had been stopped. So only the records' own sources can give the change away.

use std::collections::BTreeSet;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::chain::is_conclusion;
use crate::support::real::Real;
use crate::support::{ROOT, Sandbox};

const EVERY_KIND_OF_PHASE: &str = r#"
campaign "all" { note "A note." }
var "length" "8"
phase "bench" { workload "bench"; engine "new"; threads 1 2 3; skip threads=3; prompt-tokens "${length}"; gen-tokens 2; placement "first" }
phase "best" { best-of "bench" metric="decode_tok_s" }
phase "arrivals" { workload "synthetic"; engine "new"; prompt-tokens 16; gen-tokens 4; rate 20; concurrency 2; slots 2 }
phase "tasks" { workload "tasks"; engine "new"; suite "t.jsonl"; max-tokens 4; repetitions 1 }
phase "tool" { workload "command"; engine "new"; command "echo" "score 1.5"; metric "score" regex="score ([0-9.]+)"; repetitions 1 }
phase "turns" { workload "tasks"; engine "new"; suite "turns.jsonl"; max-tokens 2; repetitions 1; warmup 0 }
phase "limit" {
    workload "synthetic"; engine "new"; prompt-tokens 4; gen-tokens 1; slo-ttft "1m"
    capacity "concurrency" from=1 to=1 meet="50%"
}
phase "question" {
    workload "synthetic"; engine "new"; prompt-tokens 8; gen-tokens 2; ubatch 256 512
    compare "ubatch" baseline=512; tolerance "90%"; budget "2s"
}
"#;

const TASKS: &str = r#"{"id":"a","prompt":"Say yes.","checks":[{"type":"contains","value":"Zebra"}]}
{"id":"b","prompt":"Say no."}"#;

/// The fields that the chain itself consists of, which other tests damage.
const CHAIN_FIELDS: [&str; 4] = ["seq", "prev", "hash", "type"];

/// Collects each value that can be changed, as its name without array positions and its JSON pointer.
fn collect_fields(value: &Value, name: &str, pointer: &str, fields: &mut Vec<(String, String)>) {
    match value {
        Value::Null => {}
        Value::Object(object) => {
            for (key, field) in object {
                if !(pointer.is_empty() && CHAIN_FIELDS.contains(&key.as_str())) {
                    let step = key.replace('~', "~0").replace('/', "~1");
                    collect_fields(field, &format!("{name}.{key}"), &format!("{pointer}/{step}"), fields);
                }
            }
        }
        Value::Array(elements) => {
            if let Some(last) = elements.last() {
                collect_fields(last, name, &format!("{pointer}/{}", elements.len() - 1), fields);
            }
        }
        _ => fields.push((name.to_owned(), pointer.to_owned())),
    }
}

/// Returns a value near this one, and of the same form, so that a digest stays a digest and a date a date.
fn nudged(value: &Value) -> Value {
    match value {
        Value::Bool(flag) => json!(!flag),
        Value::Number(number) => match number.as_u64() {
            Some(whole) => json!(whole + 1),
            None => json!(number.as_f64().unwrap() * 1.001 + 0.001),
        },
        Value::String(text) => {
            let Some(position) = text.rfind(|character: char| character.is_ascii_digit()) else {
                return json!(format!("{text}x"));
            };
            let digit = if &text[position..=position] == "1" { "2" } else { "1" };
            json!([&text[..position], digit, &text[position + 1..]].concat())
        }
        _ => unreachable!("only single values are collected"),
    }
}

/// Writes the records as the run in `out`, and returns whether `verify` has anything against them.
fn is_named(sandbox: &Sandbox, records: Vec<Value>) -> bool {
    let is_sealed = records.iter().any(|record| record["type"] == "seal");
    sandbox.write_records(records);
    if !is_sealed {
        std::fs::remove_file(sandbox.path("out/run-hash")).unwrap();
    }
    let outcome = sandbox.plan("verify out");
    assert!(matches!(outcome.code, Some(0 | 1 | 3)), "{outcome:?}");
    outcome.code == Some(1) || outcome.stdout.contains("missing: ") || outcome.stderr.contains("upgrade plan")
}

/// Returns the fields of the run in `out` that are not `trusted`, and can be changed unnoticed in some record.
fn unnoticed_fields(sandbox: &Sandbox, trusted: &[String]) -> BTreeSet<String> {
    let sealed = sandbox.all_records();
    let unsealed: Vec<Value> = sealed.iter().filter(|record| !is_conclusion(record)).cloned().collect();
    assert!(!is_named(sandbox, sealed.clone()) && !is_named(sandbox, unsealed.clone()));

    let mut tried = BTreeSet::new();
    let mut unnoticed = BTreeSet::new();
    for (records, of_conclusions) in [(&unsealed, false), (&sealed, true)] {
        for (position, record) in
            records.iter().enumerate().filter(|(_, record)| is_conclusion(record) == of_conclusions)
        {
            let mut fields = Vec::new();
            collect_fields(record, record["type"].as_str().unwrap(), "", &mut fields);
            // A field is tried again in each record of another shape, such as a launch of another workload.
            let roles = record["files"].as_object().map(|files| Vec::from_iter(files.keys()));
            let shape = json!([roles, record["warmup"], record["request"]["task"].is_null()]).to_string();
            for (name, pointer) in fields {
                if is_listed(trusted, &name) || !tried.insert((name.clone(), shape.clone())) {
                    continue;
                }
                let mut changed = records.clone();
                let field = changed[position].pointer_mut(&pointer).unwrap();
                *field = nudged(field);
                if !is_named(sandbox, changed) {
                    unnoticed.insert(name);
                }
            }
        }
    }
    unnoticed
}

/// Reads the fields that open each item in the list of what is taken on trust. Each stands for all within it too.
fn documented_as_trusted() -> Vec<String> {
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/records.md")).unwrap();
    let section = manual.split("## What is taken on trust").nth(1).unwrap().split("\n## ").next().unwrap();
    let mut fields = Vec::new();
    for item in section.split("\n- ").skip(1) {
        let names = item.split("`:").next().unwrap();
        fields.extend(names.split('`').skip(1).step_by(2).map(str::to_owned));
    }
    fields
}

fn is_listed(trusted: &[String], field: &str) -> bool {
    trusted.iter().any(|listed| covers(listed, field))
}

fn covers(listed: &str, field: &str) -> bool {
    let mut steps = field.split('.');
    listed.split('.').all(|listed_step| steps.next().is_some_and(|step| listed_step == "*" || step == listed_step))
}

#[test]
fn each_field_of_a_real_run_is_checked_or_documented_as_trusted() {
    let real = Real::new(EVERY_KIND_OF_PHASE);
    real.write("t.jsonl", TASKS);
    real.write("turns.jsonl", r#"{"turns":["Say yes.","Say it again, please."]}"#);
    real.plan("check p.kdl").exits(0);
    let mut stopped = real.start_silently("run p.kdl --out out --label pr=7");
    real.await_text("out/records.jsonl", r#""type":"launch-end""#);
    kill(Pid::from_raw(stopped.id() as i32), Signal::SIGTERM).unwrap();
    stopped.wait().unwrap();
    real.plan("run p.kdl --out out --label pr=7 --resume");
    real.plan("verify out").exits(0);

    let types: BTreeSet<String> =
        real.all_records().iter().map(|record| record["type"].as_str().unwrap().into()).collect();
    let expected = "checkpoint commit decision installment integrity interrupt launch-end launch-start resume sample seal selection \
                    skip start summary";
    assert_eq!(Vec::from_iter(types).join(" "), expected);

    assert_eq!(unnoticed_fields(&real, &documented_as_trusted()), BTreeSet::new());
}

#[test]
fn each_field_of_an_import_is_checked_or_documented_as_trusted() {
    let sandbox = Sandbox::new();
    sandbox.write("r.csv", "threads,tps\n4,12.5\n");
    sandbox.write("map.jq", ".[] | {metrics: {decode_tok_s: .tps}, settings: {threads}}");
    sandbox.import("r.csv --map map.jq").exits(0);
    assert_eq!(unnoticed_fields(&sandbox, &documented_as_trusted()), BTreeSet::new());
}
