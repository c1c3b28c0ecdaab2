//! `plan verify` names a run that contradicts its own plan, logs or answers, and says how far it could check one.

use serde_json::{Value, json};

use crate::support::chain::{first, is_conclusion};
use crate::support::real::Real;
use crate::support::{ROOT, Sandbox, sha256};

type Forgery = fn(&mut Vec<Value>);

/// Returns the measured samples that have this field.
fn measured<'a>(records: &'a mut [Value], field: &'a str) -> impl Iterator<Item = &'a mut Value> {
    records
        .iter_mut()
        .filter(move |record| record["type"] == "sample" && record["warmup"] != true && record[field].is_object())
}

fn first_request(records: &mut [Value]) -> &mut Value {
    &mut measured(records, "request").next().unwrap()["request"]
}

fn first_task(records: &mut [Value]) -> &mut Value {
    &mut measured(records, "request").find(|sample| sample["request"]["checks"].is_array()).unwrap()["request"]
}

fn scale(number: &mut Value, factor: f64) {
    *number = json!((number.as_f64().unwrap() * factor) as u64);
}

/// Makes each forgery in a run that has lost its summaries and seal, so that those cannot give it away.
#[track_caller]
fn assert_each_is_named(sandbox: &Sandbox, forgeries: &[(&str, Forgery)]) {
    let mut honest = sandbox.all_records();
    honest.retain(|record| !is_conclusion(record));
    let verify = |records: Vec<Value>| {
        sandbox.write_records(records);
        std::fs::remove_file(sandbox.path("out/run-hash")).unwrap();
        sandbox.plan("verify out")
    };
    verify(honest.clone()).exits(3).says("not sealed");
    let mut passed = Vec::new();
    for (edit, forgery) in forgeries {
        let mut records = honest.clone();
        forgery(&mut records);
        assert_ne!(records, honest, "{edit}");
        if verify(records).code != Some(1) {
            passed.push(*edit);
        }
    }
    assert_eq!(passed, [""; 0]);
}

/// Returns a sandbox whose `out` is a run of the first release.
fn stored_run(name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.tool(&format!("tar -xzf {ROOT}/tests/corpus/format-1/runs/{name}.tar.gz"));
    sandbox.tool(&format!("mv {name} out"));
    sandbox
}

const OF_BENCH: [(&str, Forgery); 4] = [
    ("ten times the tokens", |records| scale(&mut measured(records, "bench").next().unwrap()["bench"]["tokens"], 10.0)),
    ("half the time", |records| scale(&mut measured(records, "bench").next().unwrap()["bench"]["duration_ns"], 0.5)),
    ("other threads", |records| first(records, "launch-end")["observed"]["threads"] = json!(64)),
    ("a crash", |records| first(records, "launch-end")["exit"] = json!({"code": null, "signal": 11})),
];

const OF_REQUESTS: [(&str, Forgery); 5] = [
    ("a warm-up", |records| measured(records, "request").next().unwrap()["warmup"] = json!(true)),
    ("ten times the tokens", |records| scale(&mut first_request(records)["gen_tokens"], 10.0)),
    ("one instant", |records| {
        let instant = first_request(records)["sent_ns"].clone();
        measured(records, "request").for_each(|sample| sample["request"]["sent_ns"] = instant.clone());
    }),
    ("an end before the first token", |records| {
        first_request(records)["end_ns"] = first_request(records)["sent_ns"].clone()
    }),
    ("an earlier token, without chunks", |records| {
        let request = first_request(records);
        request["first_token_ns"] = json!(request["first_token_ns"].as_u64().unwrap() - 1000);
        for files in records.iter_mut().filter_map(|record| record.get_mut("files")) {
            files.as_object_mut().unwrap().remove("chunks");
        }
    }),
];

const OF_TASKS: [(&str, Forgery); 4] = [
    ("a flipped check", |records| {
        let passed = &mut first_task(records)["checks"][0]["passed"];
        *passed = json!(*passed == false);
    }),
    ("a removed check", |records| first_task(records)["checks"] = json!([])),
    ("another answer", |records| first_task(records)["output"] = json!("0".repeat(64))),
    ("another task", |records| first_task(records)["task"] = json!("other")),
];

#[test]
fn an_edit_of_a_real_run_is_named() {
    let real = Real::new(
        r#"phase "bench" { engine "new"; workload "bench"; prompt-tokens 8; gen-tokens 2 }
        phase "served" { engine "new"; workload "synthetic"; prompt-tokens 16; gen-tokens 4; repetitions 3 }
        phase "tasks" { engine "new"; workload "tasks"; suite "t.jsonl"; max-tokens 4; repetitions 1 }"#,
    );
    real.write("t.jsonl", r#"{"id":"a","prompt":"Say yes.","checks":[{"type":"exact","value":"Zebra"}]}"#);
    real.run(0);
    let output = real.plan("verify out").exits(0).stdout;
    insta::assert_snapshot!(output[output.find("Derived again").unwrap()..]);
    assert_each_is_named(&real, &[&OF_BENCH[..], &OF_REQUESTS, &OF_TASKS].concat());
}

#[test]
fn an_edit_of_a_run_of_the_first_release_is_named() {
    for (run, forgeries) in [("bench", &OF_BENCH[..]), ("synthetic", &OF_REQUESTS), ("tasks", &OF_TASKS)] {
        let sandbox = stored_run(run);
        sandbox.plan("verify out").exits(0).says("another version of plan");
        assert_each_is_named(&sandbox, forgeries);
    }
}

#[test]
fn no_stored_run_is_accused_when_its_graph_cannot_be_compiled_again() {
    for run in ["bench", "command", "failures", "gate", "real", "running", "servers", "synthetic", "tasks"] {
        let sandbox = stored_run(run);
        sandbox.remove_attachment(&sandbox.records("start")[0]["files"]["manifest"]);
        sandbox.plan("verify out").exits(3).says("the graph's phases and settings, from the stored plan");
    }
}

#[test]
fn an_erased_mismatch_and_a_false_score_are_named() {
    let sandbox = Sandbox::with_stand_in(
        r#"phase "p" { threads 1; case "lies" { env CLAIM_THREADS="2" }; case "true" {} }
        phase "best" { best-of "p" metric="decode_tok_s" }"#,
    );
    sandbox.run(1);
    let forgeries: [(&str, Forgery); 2] = [
        ("no mismatch", |records| {
            for end in records.iter_mut().filter(|record| record["type"] == "launch-end") {
                end["cases"][0]["mismatches"] = json!([]);
            }
        }),
        ("a false score", |records| scale(&mut first(records, "selection")["ranking"][0]["score"], 10.0)),
    ];
    assert_each_is_named(&sandbox, &forgeries);
}

#[test]
fn a_stored_plan_or_manifest_that_is_not_the_graphs_is_named() {
    for (role, from, to) in [("plan", "threads 1", "threads 2"), ("manifest", "\"size\": 7", "\"size\": 8")] {
        let sandbox = Sandbox::with_stand_in("phase \"p\" { threads 1 }");
        sandbox.run(0);
        let other = sandbox.attachment(&sandbox.records("start")[0]["files"][role]).replace(from, to);
        let digest = json!(sha256(&other));
        sandbox.write(&Sandbox::attachment_path(&digest), other);
        sandbox.forge(|records| records[0]["files"][role] = digest);
        sandbox.plan("verify out").exits(1).says("record 0");
    }
}

#[test]
fn a_withheld_attachment_turns_off_only_the_checks_that_need_it() {
    let sandbox = Sandbox::with_stand_in(
        r#"phase "p" { case "fast" { env STEP_NS="500000000" }; case "slow" {} }
        phase "best" { best-of "p" metric="prefill_tok_s" }"#,
    );
    sandbox.run(0);
    let files = &sandbox.records("launch-end")[0]["files"];
    sandbox.remove_attachment(&files["telemetry"]);
    sandbox.remove_attachment(&files["stdout"]);
    let verdict = sandbox.plan("verify out --json").exits(3).json();
    assert!(verdict["unchecked"].to_string().contains("bench samples, for want of `stdout`"), "{verdict}");
    assert!(verdict["derived"].to_string().contains("best-of rankings and winners, from the samples\""), "{verdict}");

    let loser = sandbox.records("selection")[0]["ranking"][1]["case"].clone();
    sandbox.forge(|records| first(records, "selection")["chosen"] = loser);
    sandbox.plan("verify out").exits(1).says("is not the one that the samples give");
}

/// `verify` accuses a run whose graph is not what its plan compiles to, if the run states the current `rules`.
#[test]
fn the_rules_have_a_new_version_whenever_a_plan_compiles_to_another_graph() {
    let sandbox = Sandbox::with_stand_in(r#"phase "p" { threads 1; flash-attention "on"; depth 0 4; launches 1 }"#);
    sandbox.run(0);
    let start = &sandbox.records("start")[0];
    let graph: Value = serde_json::from_str(&sandbox.attachment(&start["files"]["graph"])).unwrap();
    let configs: Vec<&Value> = graph["cases"].as_array().unwrap().iter().map(|case| &case["config"]).collect();
    let version = format!("rules_{}", start["runner"]["rules"]);
    insta::assert_snapshot!(version, configs.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
}
