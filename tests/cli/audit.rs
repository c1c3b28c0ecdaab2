//! The audit rules, on small files in the shapes of the shipped maps and on rows written out.

use serde_json::{Value, json};

use crate::support::{ROOT, Sandbox, figure, named};

fn shape(file: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.tool(&format!("cp {ROOT}/tests/fixtures/import/shapes/{file} ."));
    (sandbox, format!("{file} --map {ROOT}/plans/maps/{}.jq", file.split('.').next().unwrap()))
}

#[test]
fn each_shipped_map_finds_the_weaknesses_of_its_shape_and_catches_a_changed_figure() {
    for (file, code, from, to, contradiction) in [
        ("cpu-numa.json", 0, "-t 8", "-t 9", "threads is stated as 8, but the command has `-t 9`"),
        ("gpu-offload.json", 0, "\"median\": 2.50", "\"median\": 2.51", "the median of response_s is stated as 2.51"),
        ("long-context.jsonl", 0, "\"depth\":700", "\"depth\":701", "depth overstated: 701 stated, 700 found"),
        ("summary-quality.json", 0, "33.333", "33.433", "total_gen_tok_s is stated as 33.433"),
        ("call-audit.json", 1, "\"actual_errors\": 1", "\"actual_errors\": 9", "errors overstated"),
    ] {
        let (sandbox, arguments) = shape(file);
        sandbox.import(&arguments).exits(0);
        sandbox.fits_schema();
        let verdict =
            sandbox.plan("verify out").exits(code).stdout.replace(sandbox.read("out/run-hash").trim(), "[hash]");
        insta::assert_snapshot!(file, verdict);
        sandbox.edit(file, from, to);
        sandbox.import(&arguments).exits(0);
        sandbox.plan("verify out").exits(1).says(contradiction);
    }
}

#[test]
fn a_report_has_the_units_of_plan_and_leaves_the_unknown_unknown() {
    let (sandbox, arguments) = shape("gpu-offload.json");
    sandbox.import(&arguments).exits(0);
    assert_eq!(figure(named(&sandbox.cases("out"), "small/64"), "ttft_ms", "median"), 750.0);
    let (sandbox, arguments) = shape("long-context.jsonl");
    sandbox.import(&arguments).exits(0);
    let case = &sandbox.cases("out")[0];
    assert_eq!((&case["requests"], &case["metrics"]["decode_tok_s"]["p95"]), (&Value::Null, &Value::Null));
    assert!(case["metrics"]["prefill_tok_s"].is_null() && case["settings"]["depth"].is_null());
}

/// The messages of one list of the audit, for rows that are given as they are.
fn audit(rows: &str, list: &str) -> Vec<String> {
    let sandbox = Sandbox::new();
    sandbox.write("rows.json", rows);
    sandbox.write("map.jq", ".[] | {status: \"ok\", pins: {engine: 1, model: 2}} + .");
    sandbox.import("rows.json --map map.jq").exits(0);
    let audit = sandbox.plan("verify out --json").json();
    audit["audit"][list]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["message"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn rounding_excuses_exactly_what_it_can_explain() {
    let wrong = |row: &str| audit(&format!("[{row}]"), "contradictions").len();
    let rate =
        |stated, time| wrong(&format!(r#"{{"rates":[{{"of":"r","stated":{stated},"work":100,"time":{time}}}]}}"#));
    assert_eq!(
        [rate("33.3", "3.000"), rate("33.4", "3.000"), rate("33.4", "3.0"), rate("33.30", "3.000")],
        [0, 1, 0, 1]
    );
    let stat = |fields| wrong(&format!(r#"{{"metrics":{{"m":{{"samples":[1.00,2.00,6.00],{fields}}}}}}}"#));
    assert_eq!([stat(r#""stddev":2.65,"p90":5.2,"n":3"#), stat(r#""stddev":2.16,"population":true"#)], [0, 0]);
    assert_eq!([stat(r#""stddev":2.16"#), stat(r#""p90":6.0"#), stat(r#""n":4"#), stat(r#""mean":3.02"#)], [1; 4]);
    for impossible in [
        r#""mean":5.1,"max":4.9"#,
        r#""mean":-1.0"#,
        r#""stddev":-1.0"#,
        r#""n":1,"min":1.0,"max":2.0"#,
        r#""min":1.0,"max":2.0,"stddev":5.0"#,
    ] {
        assert_eq!(wrong(&format!(r#"{{"metrics":{{"ttft_ms":{{{impossible}}}}}}}"#)), 1, "{impossible}");
    }
}

#[test]
fn only_a_real_conflict_with_the_command_line_is_a_contradiction() {
    let wrong = |command: &str| {
        let settings =
            json!({"threads": 8, "gpu-layers": "all", "flash-attention": "on", "gen-tokens": 0, "context": 64});
        audit(&json!([{"settings": settings, "command": command}]).to_string(), "contradictions")
    };
    assert!(wrong("taskset -t 3 bin/llama-bench -t 4,8 -ngl 99 -fa 1 -n 128").is_empty());
    assert!(wrong("llama-server -fa -t 8").is_empty() && wrong("other -t 3").is_empty());
    for unclear in [
        "llama-bench -t 8; x -t 3",
        "llama-bench | tail -t 3",
        "llama-bench -t $N -ngl 100",
        "llama-server -t -1",
        "vllm serve --max-model-len 1k",
    ] {
        assert_eq!(wrong(unclear), [""; 0]);
    }
    assert_eq!(wrong("llama-server -t 8 -t 4").len(), 1);
    assert_eq!(wrong("llama-bench -fa 0"), ["flash-attention is stated as on, but the command has `-fa 0`"]);
    assert_eq!(wrong("vllm serve m --max-model-len=32").len(), 1);
}

#[test]
fn a_fair_sweep_and_agreeing_repeats_raise_no_warning() {
    let row = |model, budget, mean| json!({"settings": {"model": model, "max-tokens": budget}, "metrics": {"m": {"mean": mean, "stddev": 1}}});
    let fair = [row("a", 8, 10), row("a", 16, 10), row("b", 8, 10), row("b", 16, 10), row("b", 16, 13)];
    assert_eq!(audit(&json!(fair).to_string(), "warnings"), [""; 0]);
    assert_eq!(audit(&json!([row("a", 8, 10), row("a", 8, 15), row("b", 16, 1)]).to_string(), "warnings").len(), 2);
}
