//! The binary under test resumes and reruns what the release began.

use std::collections::BTreeMap;
use std::fs;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::project;
use crate::support::{Sandbox, named, sha256};

/// The folder in which the corpus was written, as its runs record it.
pub const RECORDED_FOLDER: &str = "/srv/corpus/project";

/// Returns the fields of a run's first record, each as the text that was written.
fn start_fields(sandbox: &Sandbox, run: &str) -> BTreeMap<String, Box<RawValue>> {
    let chain = sandbox.read(&format!("{run}/records.jsonl"));
    serde_json::from_str(chain.lines().next().unwrap()).unwrap()
}

/// Moves a stored run to `out`, and makes it one that the release wrote on this machine and in this folder.
///
/// `--resume` refuses another machine, and `rerun` looks for engines where they were. So the host, the platform, the
/// device variables and the folder are replaced, and the chain is hashed again. All other bytes stay the release's.
fn move_here(sandbox: &Sandbox, run: &str) {
    sandbox.plan("run resume.kdl --only first --out here").exits(0);
    fs::rename(sandbox.path(&format!("runs/{run}")), sandbox.path("out")).unwrap();
    let (there, here) = (start_fields(sandbox, "out"), start_fields(sandbox, "here"));
    let was_sealed = sandbox.path("out/run-hash").exists();
    let chain = sandbox.read("out/records.jsonl");
    let (whole_records, torn_tail) = chain.split_at(chain.rfind('\n').unwrap() + 1);
    sandbox.write("out/records.jsonl", whole_records);

    for field in ["host", "steering"] {
        sandbox.forge_text(&format!("\"{field}\":{}", there[field]), &format!("\"{field}\":{}", here[field]));
    }
    sandbox.forge_text(RECORDED_FOLDER, sandbox.path("").to_str().unwrap().trim_end_matches('/'));

    let start = sandbox.records("start").remove(0);
    let graph = sandbox.attachment(&start["files"]["graph"]);
    let graph = graph.replace("\"linux-64\"", &start["host"]["platform"].to_string());
    let digest = json!(sha256(&graph));
    sandbox.write(&Sandbox::attachment_path(&digest), graph);
    sandbox.forge_text(&start["files"]["graph"].to_string(), &digest.to_string());

    sandbox.write("out/records.jsonl", sandbox.read("out/records.jsonl") + torn_tail);
    if !was_sealed {
        fs::remove_file(sandbox.path("out/run-hash")).unwrap();
    }
}

/// Checks that the run has the results that the release gave when it resumed the same plan.
fn assert_finished(sandbox: &Sandbox, run: &str) {
    let cases = sandbox.cases(run);
    let mut statuses = Vec::new();
    for case in &cases {
        statuses.push(json!([case["name"], case["status"], case["launches"]]));
    }
    let expected =
        json!([["first", "ok", 2], ["synthetic", "ok", 1], ["held", "ok", 2], ["tasks", "ok", 1], ["best", "ok", 1]]);
    assert_eq!(Value::Array(statuses), expected);
    assert_eq!(named(&cases, "best")["winner"], "held");
    assert_eq!(named(&cases, "held")["metrics"]["decode_tok_s"]["launch_means"], json!([15.0, 15.0]));
}

fn resume(run: &str, torn_bytes: usize) {
    let sandbox = project(&[run, "resumed"]);
    move_here(&sandbox, run);
    let before = sandbox.read("out/records.jsonl");
    sandbox.plan("verify out").exits(3);

    sandbox.plan("run resume.kdl --locked --out out --resume").exits(0);
    assert!(sandbox.read("out/records.jsonl").starts_with(&before[..before.len() - torn_bytes]));
    assert_eq!(sandbox.records("resume")[0]["torn_bytes"], torn_bytes);
    assert_finished(&sandbox, "out");
    sandbox.fits_schema();
    sandbox.plan("diff runs/resumed out --exact-only --same-output").exits(0);
}

#[test]
fn a_run_that_sigterm_stopped_resumes() {
    resume("stopped", 0);
}

#[test]
fn a_run_that_was_killed_resumes() {
    resume("killed", 0);
}

#[test]
fn a_run_with_a_torn_tail_resumes() {
    resume("torn", 100);
}

#[test]
fn a_stored_run_is_rerun_from_its_own_graph_with_the_same_answers() {
    let sandbox = project(&["resumed"]);
    move_here(&sandbox, "resumed");
    for held_by_the_run in ["resume.kdl", "resume.manifest.json", "tasks.jsonl", "memo.txt"] {
        fs::remove_file(sandbox.path(held_by_the_run)).unwrap();
    }
    sandbox.plan("rerun out --out again --trust --exact-only --same-output").exits(0);
    assert_finished(&sandbox, "again");
    let verdict = sandbox.plan("verify again --json").exits(0).json();
    assert_eq!(verdict["rerun_of"], sandbox.read("out/run-hash").trim());
}

#[test]
fn a_review_is_added_beside_those_that_the_release_wrote() {
    let sandbox = project(&["tasks"]);
    let before = sandbox.plan("verify runs/tasks --json").exits(0).json();
    sandbox.plan("review runs/tasks --from labels.jsonl --by another-script").exits(0);
    let after = sandbox.plan("verify runs/tasks --json").exits(0).json();
    assert_eq!(after["labels"], before["labels"].as_u64().unwrap() + 3);
    assert_eq!(after["run_hash"], before["run_hash"]);
}

#[test]
fn locking_leaves_a_released_manifest_as_it_is() {
    let sandbox = project(&[]);
    for plan in ["servers", "synthetic", "tasks", "command"] {
        let released = sandbox.read(&format!("{plan}.manifest.json"));
        sandbox.plan(&format!("lock {plan}.kdl")).exits(0);
        assert_eq!(sandbox.read(&format!("{plan}.manifest.json")), released, "{plan}");
    }
}
