//! The later release reads what the first one stored, and its own runs survive, verify and say what they need.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::program;
use crate::archive::ChainWriter;
use crate::format::Record;

/// The stand-in server takes 2 ms for a token, so `quick` is many times as fast as `slow`.
const RACE_PLAN: &str = r#"
campaign "race"
engine "e" kind="llama.cpp" path="engine"
model "m" path="model.gguf"
phase "p" {
    workload "synthetic"; engine "e"; model "m"; prompt-tokens 16; repetitions 8
    case "a-slow" { gen-tokens 150 }
    case "b-quick" { gen-tokens 3 }
}
"#;

fn corpus() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/corpus")
}

/// A temporary folder in which the later release is run.
struct TestFolder(TempDir);

impl TestFolder {
    fn with_plan(plan: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.path("engine")).unwrap();
        // A link and not a copy: a file that another test's fork may still hold open for writing cannot be executed.
        std::os::unix::fs::symlink(corpus().join("stand_in_server.py"), folder.path("engine/llama-server")).unwrap();
        fs::write(folder.path("model.gguf"), "weights").unwrap();
        fs::write(folder.path("plan.kdl"), plan).unwrap();
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs the later release, checks its exit code, and returns its standard output.
    #[track_caller]
    fn expect(&self, exit_code: i32, arguments: &str) -> String {
        let output = program::plan(self.0.path(), arguments).output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(exit_code), "plan {arguments}\n{stdout}\n{stderr}");
        stdout
    }

    /// The whole records of the run in `out`, as far as it has been written.
    fn records(&self) -> Vec<Value> {
        let chain = fs::read_to_string(self.path("out/records.jsonl")).unwrap_or_default();
        chain.lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    fn records_of(&self, kind: &str) -> Vec<Value> {
        self.records().into_iter().filter(|record| record["type"] == kind).collect()
    }

    /// Starts the run, and kills it with SIGKILL once it has written this many commits.
    fn kill_after_commits(&self, count: usize) {
        let mut child = program::plan(self.0.path(), "run --out out").stderr(Stdio::null()).spawn().unwrap();
        let deadline = Instant::now() + Duration::from_secs(120);
        while self.records_of("commit").len() < count && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// Replaces the run's chain with a well-linked one of these records, as a cheat would.
    fn forge(&self, records: &[Value]) {
        fs::remove_file(self.path("out/records.jsonl")).unwrap();
        let _ = fs::remove_file(self.path("out/run-hash"));
        let mut chain = ChainWriter::create(&self.path("out/records.jsonl")).unwrap();
        for record in records {
            let kind = record["type"].as_str().unwrap();
            chain.append(&Record::parse(kind, &record.to_string()).unwrap().unwrap()).unwrap();
        }
        chain.sync().unwrap();
    }

    fn report(&self, run: &str) -> Value {
        serde_json::from_str(&self.expect(0, &format!("report {run} --format json"))).unwrap()
    }
}

#[test]
fn a_release_with_another_metric_and_pin_field_still_verifies_the_corpus() {
    let folder = TestFolder::with_plan(&RACE_PLAN.replace("\"race\"", "\"plain\"").replace("150", "4"));
    folder.expect(0, "run --out out");
    let new_metrics = &folder.report("out")["cases"][0]["metrics"];
    assert_eq!(new_metrics["samples_per_launch"]["mean"], 8.0);
    assert!(fs::read_to_string(folder.path("plan.manifest.json")).unwrap().contains("\"added_later\""));
    assert_eq!(folder.records()[0]["analysis"], 3);

    std::os::unix::fs::symlink(corpus().join("format-1/runs"), folder.path("corpus")).unwrap();
    let mut verified = 0;
    for entry in fs::read_dir(folder.path("corpus")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let is_unsealed = ["stopped.", "killed.", "torn."].iter().any(|start| name.starts_with(start));
        let verdict = program::plan(folder.0.path(), &format!("verify corpus/{name} --json")).output().unwrap();
        let verdict: Value = serde_json::from_slice(&verdict.stdout).unwrap();
        assert_eq!(verdict["fault"], Value::Null, "{name}");
        if !is_unsealed && !name.starts_with("import-") {
            assert_eq!(verdict["verdict"], "verified", "{name}");
            assert!(!folder.report(&format!("corpus/{name}")).to_string().contains("samples_per_launch"), "{name}");
            verified += 1;
        }
    }
    assert!(verified >= 12, "{verified}");

    // A golden holds digests of its pins' content, which the new field must not change.
    let golden = corpus().join("format-1/goldens/gate.json");
    folder.expect(0, "bless corpus/gate.tar.gz corpus/rerun.tar.gz --to gate.json");
    assert_eq!(fs::read_to_string(folder.path("gate.json")).unwrap(), fs::read_to_string(golden).unwrap());
}

#[test]
fn a_policy_with_two_open_launches_survives_a_kill_and_verifies() {
    let folder = TestFolder::with_plan(RACE_PLAN);
    folder.kill_after_commits(3);
    let commits_before_kill = folder.records_of("commit").len();
    assert!(commits_before_kill >= 3);
    assert_eq!((folder.records_of("launch-start").len(), folder.records_of("launch-end").len()), (2, 0));
    folder.expect(3, "verify out");
    let rows_before_resume = folder.expect(3, "report out --format csv --samples").lines().count() - 1;
    assert_eq!(rows_before_resume, commits_before_kill);

    folder.expect(0, "run --out out --resume");
    folder.expect(0, "verify out");
    let start = &folder.records()[0];
    assert_eq!((&start["format"], &start["requires"]), (&json!(2), &json!(["policy:race", "setting:connections"])));

    // The second pair of launches took turns, and the last launch confirmed the case that was measured to be faster.
    let commits = folder.records_of("commit");
    let turns: Vec<u64> =
        commits[commits_before_kill..].iter().map(|commit| commit["launch"].as_u64().unwrap()).collect();
    assert_eq!(turns, [2, 3].repeat(8));
    let report = folder.report("out");
    let (slow, quick) = (&report["cases"][0], &report["cases"][1]);
    assert_eq!(folder.records_of("launch-start")[4]["cases"], json!([quick["id"]]));
    assert_eq!((&slow["launches"], &quick["launches"]), (&json!(2), &json!(3)));

    // Every round that was committed before the kill counts, in the figures and in the table of samples.
    let expected_requests = (commits_before_kill + 3 * 8) as u64;
    assert_eq!(slow["requests"]["ok"].as_u64().unwrap() + quick["requests"]["ok"].as_u64().unwrap(), expected_requests);
    let sample_rows = folder.expect(0, "report out --format csv --samples").lines().count() as u64 - 1;
    assert_eq!(sample_rows, expected_requests);
    let codes: Vec<&Value> = slow["warnings"].as_array().unwrap().iter().map(|warning| &warning["code"]).collect();
    assert!(codes.contains(&&json!("interrupted-launch")) && !codes.contains(&&json!("observed-varies")), "{codes:?}");
    folder.expect(0, "report out --format html");
}

#[test]
fn verify_rejects_a_run_that_strays_from_its_policy() {
    let folder = TestFolder::with_plan(&RACE_PLAN.replace("repetitions 8", "repetitions 2"));
    folder.expect(0, "run --out out");
    let honest = folder.records();
    let slow_case = folder.records_of("launch-start")[0]["cases"].clone();
    let position_of = |kind: &str, launch: u32| {
        honest.iter().rposition(|record| record["type"] == kind && record["launch"] == launch).unwrap()
    };

    let mut confirms_the_loser = honest.clone();
    confirms_the_loser[position_of("launch-start", 2)]["cases"] = slow_case;
    let mut stops_early = honest.clone();
    stops_early.retain(|record| record["launch"] != 2);
    let mut drops_a_round = honest.clone();
    let last_commit = position_of("commit", 1);
    drops_a_round.drain(last_commit - 1..=last_commit);
    let mut drops_a_sample = honest.clone();
    drops_a_sample.remove(last_commit - 1);
    let mut adds_a_late_sample = honest.clone();
    adds_a_late_sample[position_of("launch-end", 1)]["cases"][0]["samples"] = json!(1);
    adds_a_late_sample.insert(position_of("launch-end", 1), honest[last_commit - 1].clone());

    for (records, fault) in [
        (confirms_the_loser, "it starts launch 2 with other cases"),
        (stops_early, "it sums up the run, but the next step is launch 2 of `p/b-quick`"),
        (drops_a_round, "it stops launch 0, but the next step is measuring rounds 1..2 of `p/b-quick` on launch 1"),
        (drops_a_sample, "should have 1 samples, but has 0"),
        (adds_a_late_sample, "that no commit covers"),
    ] {
        folder.forge(&records);
        let verdict = folder.expect(1, "verify out");
        assert!(verdict.contains(fault), "{verdict}");
    }
    folder.forge(&honest);
    folder.expect(0, "verify out");
}
