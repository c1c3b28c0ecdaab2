//! The stored runs that use what format 1 lacks. `verify` replays their searches, so these hold the policies still.

use std::fs::File;

use flate2::read::GzDecoder;
use serde_json::Value;

use super::continuing::RECORDED_FOLDER;
use super::json::check_kept;
use super::outputs::released_outputs;
use crate::support::{ROOT, Sandbox};

const MEASURED_RUNS: [&str; 3] = ["questions", "traffic", "real"];

fn stored(name: &str) -> String {
    format!("{ROOT}/tests/corpus/format-2/{name}")
}

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    let archive = File::open(stored("project.tar.gz")).unwrap();
    tar::Archive::new(GzDecoder::new(archive)).unpack(sandbox.path("")).unwrap();
    sandbox
}

#[test]
fn every_run_verifies_and_reports_what_it_did() {
    let sandbox = project();
    let outputs = released_outputs(&stored("outputs.jsonl.gz"));
    assert_eq!(outputs.len(), 8);
    for released in outputs {
        let printed = sandbox.plan(&released.command).exits(released.code).stdout;
        // The stored outputs have `[dir]` even in a path that comes from the records.
        let now: Value = serde_json::from_str(&printed.replace(RECORDED_FOLDER, "[dir]")).unwrap();
        let mut before: Value = serde_json::from_str(&released.stdout).unwrap();
        // A decision's sentence is for people, and may be reworded.
        for decision in before.get_mut("decisions").and_then(Value::as_array_mut).into_iter().flatten() {
            decision.as_object_mut().unwrap().remove("answer");
        }
        assert_eq!(check_kept(&released.command, &before, &now), Ok(()));
    }
}

#[test]
fn every_golden_is_blessed_again_and_every_manifest_still_holds() {
    let sandbox = project();
    for run in MEASURED_RUNS {
        sandbox.plan(&format!("bless runs/{run} --to new-{run}.json")).exits(0);
        let [released, now] =
            [format!("goldens/{run}.json"), format!("new-{run}.json")].map(|file| sandbox.json(&file));
        assert_eq!(check_kept(run, &released, &now), Ok(()));
        let diff = sandbox.plan(&format!("diff goldens/{run}.json runs/{run} --exact-only --format json")).json();
        assert_ne!(diff["verdict"], "fail", "{run}");
        sandbox.plan(&format!("check {run}.kdl --locked")).exits(0);
    }
}
