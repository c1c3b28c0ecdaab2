//! `plan verify` notices damaged and forged runs.
//!
//! Damage changes bytes and leaves the hashes alone. A forgery changes records and then hashes the whole chain again,
//! so it shows only where the records disagree with each other.

use std::path::PathBuf;
use std::process::Command;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::chain::first;
use crate::support::{ROOT, Sandbox, seeded_cases};

/// A sandbox with a finished run of two cases in `out`.
fn sealed_run() -> Sandbox {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { threads 1 2 }");
    sandbox.run(0);
    sandbox
}

#[derive(Debug, Clone)]
enum Damage {
    /// Flips the given bits of one byte.
    Byte(Index, u8),
    /// Removes one line.
    Drop(Index),
    /// Inserts a copy of one line.
    Add { copy: Index, before: Index },
    /// Swaps two different lines.
    Swap(Index, Index),
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        prop_oneof![
            4 => (any::<Index>(), 1..=255_u8).prop_map(|(at, flip)| Self::Byte(at, flip)),
            1 => any::<Index>().prop_map(Self::Drop),
            1 => any::<(Index, Index)>().prop_map(|(copy, before)| Self::Add { copy, before }),
            1 => any::<(Index, Index)>().prop_map(|(a, b)| Self::Swap(a, b)),
        ]
    }

    fn apply(&self, chain: &[u8]) -> Vec<u8> {
        let mut lines = lines(chain);
        let count = lines.len();
        match self {
            Self::Byte(at, flip) => {
                let mut bytes = chain.to_vec();
                *at.get_mut(&mut bytes) ^= flip;
                return bytes;
            }
            Self::Drop(line) => {
                lines.remove(line.index(count));
            }
            Self::Add { copy, before } => lines.insert(before.index(count + 1), lines[copy.index(count)]),
            Self::Swap(line, offset) => {
                let from = line.index(count);
                // The distance is from 1 to `count - 1`, so a line is never swapped with itself.
                let distance = 1 + offset.index(count - 1);
                lines.swap(from, (from + distance) % count);
            }
        }
        lines.concat()
    }
}

fn lines(chain: &[u8]) -> Vec<&[u8]> {
    chain.split_inclusive(|byte| *byte == b'\n').collect()
}

/// The number of lines that are the same at the start of both chains.
fn common_leading_lines(original: &[u8], damaged: &[u8]) -> usize {
    std::iter::zip(lines(original), lines(damaged)).take_while(|(old, new)| old == new).count()
}

/// The run's attachments, in a fixed order.
fn attachment_paths(sandbox: &Sandbox) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(sandbox.path("out/files")).sort_by_file_name() {
        let entry = entry.unwrap();
        if entry.file_type().is_file() {
            paths.push(entry.into_path());
        }
    }
    paths
}

/// Runs `docs/check_run.py` on `out`. Returns whether it succeeded, and all that it printed.
fn check_with_script(sandbox: &Sandbox) -> (bool, String) {
    let script = format!("{ROOT}/docs/check_run.py");
    let output = Command::new("python3").arg(script).arg(sandbox.path("out")).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed)
}

/// A record's line without the `seq` and `prev` at its start and the `hash` at its end.
fn record_body(line: &str) -> String {
    const HASH_DIGITS: usize = 64;
    let start = line.find("\"type\"").unwrap();
    let end = line.len() - r#","hash":""}"#.len() - HASH_DIGITS;
    line[start..end].to_owned()
}

#[test]
fn any_changed_byte_or_dropped_added_or_swapped_line_fails_at_the_first_bad_record() {
    let sandbox = sealed_run();
    let chain = sandbox.read("out/records.jsonl").into_bytes();
    let check = |damage: Damage| {
        let damaged = damage.apply(&chain);
        let first_bad = common_leading_lines(&chain, &damaged);
        sandbox.write("out/records.jsonl", &damaged);
        let outcome = sandbox.plan("verify out --json");
        prop_assert_eq!((outcome.code, &outcome.json()["fault"]["seq"]), (Some(1), &json!(first_bad)));
        Ok(())
    };
    TestRunner::new(seeded_cases(400)).run(&Damage::any(), check).unwrap();
}

#[test]
fn any_changed_byte_of_an_attachment_or_the_run_hash_fails() {
    let sandbox = sealed_run();
    let mut paths = attachment_paths(&sandbox);
    paths.push(sandbox.path("out/run-hash"));
    let check = |(file, at, flip): (Index, Index, u8)| {
        let path = file.get(&paths);
        let original = std::fs::read(path).unwrap();
        std::fs::write(path, Damage::Byte(at, flip).apply(&original)).unwrap();
        let outcome = sandbox.plan("verify out");
        std::fs::write(path, original).unwrap();
        let file_name = path.file_name().unwrap().to_str().unwrap();
        prop_assert!(outcome.code == Some(1), "{outcome:?}");
        prop_assert!(outcome.stdout.contains(file_name), "{outcome:?}");
        Ok(())
    };
    TestRunner::new(seeded_cases(60)).run(&(any::<Index>(), any::<Index>(), 1..=255_u8), check).unwrap();
}

#[test]
fn the_script_in_the_docs_checks_a_run_without_plan() {
    let sandbox = sealed_run();
    assert_eq!(check_with_script(&sandbox), (true, sandbox.read("out/run-hash")));
    let chain = sandbox.read("out/records.jsonl");
    sandbox.edit("out/records.jsonl", r#"{"seq":3,"#, r#"{"seq":3, "#);
    assert_eq!(check_with_script(&sandbox), (false, "failed: record 3 does not match its hash\n".to_owned()));
    sandbox.write("out/records.jsonl", &chain);
    let plan_digest = &sandbox.records("start")[0]["files"]["plan"];
    sandbox.write(&Sandbox::attachment_path(plan_digest), "another plan");
    assert_eq!(
        check_with_script(&sandbox),
        (false, "failed: the attachment plan of record 0 is missing or changed\n".to_owned())
    );
}

#[test]
fn a_forgery_is_caught_even_after_the_chain_is_hashed_again() {
    type Forgery = fn(&mut Vec<Value>);
    fn drop_first(records: &mut Vec<Value>, kind: &str) {
        records.remove(records.iter().position(|record| record["type"] == kind).unwrap());
    }

    let forgeries: [(Forgery, &str); 9] = [
        (
            |records| first(records, "summary")["metrics"]["decode_tok_s"]["mean"] = json!(7.6),
            "gives 7.6 as the mean of decode_tok_s, but its samples give 7.5",
        ),
        (|records| first(records, "sample")["bench"]["duration_ns"] = json!(5), "output"),
        (|records| drop_first(records, "sample"), "should have 4 samples, but has 3"),
        (
            |records| {
                drop_first(records, "sample");
                first(records, "launch-end")["cases"][0]["samples"] = json!(3);
            },
            "should have 4 samples",
        ),
        (|records| drop_first(records, "summary"), "the planned case `p/threads=1` has no summary"),
        (|records| records.retain(|record| record["launch"] != 3), "launch 3 of"),
        (|records| first(records, "launch-start")["argv"][4] = json!("1"), "is not the graph's"),
        (|records| first(records, "seal")["cases"]["completed"] = json!(3), "the seal says"),
        (|records| records.push(json!({"type": "note", "time": "t"})), "after the seal"),
    ];
    let sandbox = sealed_run();
    let chain = sandbox.read("out/records.jsonl");
    for (forgery, message) in forgeries {
        sandbox.write("out/records.jsonl", &chain);
        sandbox.forge(forgery);
        sandbox.plan("verify out").exits(1).says(message);
        assert_eq!(sandbox.plan("report out").exits(1).stdout, "");
    }
}

#[test]
fn unknown_fields_and_types_are_hashed_and_ignored_and_only_expect_catches_them() {
    let sandbox = sealed_run();
    let published = sandbox.read("out/run-hash");
    sandbox.plan(&format!("verify out --expect {}", published.to_uppercase())).exits(0);
    sandbox.forge(|records| {
        records.insert(1, json!({"type": "from-the-future", "time": "2030-01-01T00:00:00.000Z"}));
        first(records, "sample")["extra"] = json!({"a": [1]});
    });
    sandbox.plan("verify out").exits(0);
    sandbox.plan(&format!("verify out --expect {published}")).exits(1).says("this is not the run");
}

#[test]
fn a_repeated_key_is_a_fault() {
    let sandbox = sealed_run();
    let chain = sandbox.read("out/records.jsonl").replacen(r#""tokens":100"#, r#""tokens":100,"x":1,"x":2"#, 1);
    sandbox.write_chain(chain.lines().map(record_body));
    sandbox.plan("verify out").exits(1).says("the key `x` appears twice");
}

#[test]
fn withheld_logs_newer_formats_and_torn_ends_are_undecided() {
    let sandbox = sealed_run();
    let chain = sandbox.read("out/records.jsonl");
    let log = Sandbox::attachment_path(&sandbox.records("launch-end")[0]["files"]["log"]);
    std::fs::remove_file(sandbox.path(&log)).unwrap();
    sandbox.plan("verify out").exits(3).says("missing: `log`");
    sandbox.plan("report out").exits(0);

    sandbox.forge(|records| records[0]["format"] = json!(2));
    sandbox.plan("verify out").exits(3).says("has format 2");

    // Cut the chain off in the middle of its seal.
    sandbox.write("out/records.jsonl", &chain[..chain.len() - 20]);
    std::fs::remove_file(sandbox.path("out/run-hash")).unwrap();
    sandbox.plan("verify out").exits(3).says("not sealed");
}

#[test]
fn a_run_that_needs_what_this_version_lacks_is_undecided_and_says_what() {
    let sandbox = sealed_run();
    sandbox.forge(|records| {
        records[0]["format"] = json!(2);
        records[0]["requires"] = json!(["setting:threads", "policy:tune", "setting:later"]);
        // A later release may well write what this one cannot parse, and that must not look like tampering.
        records[0]["subset"] = json!("another shape");
    });
    for command in ["verify out", "report out", "diff out out", "rerun out --trust", "run p.kdl --out out --resume"] {
        sandbox.plan(command).exits(3).says("needs `policy:tune` and `setting:later`,").says("upgrade plan");
    }
}

#[test]
fn a_run_whose_requirements_are_all_known_verifies() {
    let sandbox = sealed_run();
    assert_eq!(sandbox.records("start")[0].get("requires"), None);
    sandbox.forge(|records| {
        records[0]["format"] = json!(2);
        records[0]["requires"] = json!(["setting:threads"]);
    });
    sandbox.plan("verify out").exits(0);
    sandbox.forge(|records| records[0]["format"] = json!(3));
    sandbox.plan("verify out").exits(3).says("has format 3");
}

#[test]
fn converted_line_ends_and_folders_that_are_no_run_are_diagnosed() {
    let sandbox = sealed_run();
    sandbox.edit("out/records.jsonl", "\n", "\r\n");
    sandbox.plan("verify out").exits(1).says("converted to CRLF");
    sandbox.plan("verify bin").exits(2).says("holds no records.jsonl");
}
