//! The plans in `plans/published`, which restate published benchmark campaigns, and their twins in `plans/twins`.
//!
//! The plans need their authors' hardware, so they are only compiled. A twin is a small version of a plan that runs
//! here on a real engine. Its run must hold each field that `plans/published/README.md` names for the campaign.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::real::Real;
use crate::support::{ROOT, Sandbox, figure, named, words};

const PARTLY_PINNED: &str = "is pinned to a commit, but its files are not listed yet";

/// Compiles a campaign for a host and checks its number of cases. Returns the cases and all that `plan check` prints.
#[track_caller]
fn compile(campaign: &str, host: &str, expected_cases: usize) -> (Vec<Value>, String) {
    let sandbox = Sandbox::new();
    let check = format!("check {ROOT}/plans/published/{campaign}.kdl --host {ROOT}/plans/hosts/{host}.kdl");
    let compiled = sandbox.plan(&format!("{check} --json")).exits(0).json();
    let cases = compiled["cases"].as_array().unwrap().clone();
    assert_eq!(cases.len(), expected_cases, "{campaign}");
    let shown = sandbox.plan(&check).exits(0);
    (cases, shown.stdout + &shown.stderr)
}

fn numeric_setting(case: &Value, setting: &str) -> u64 {
    case["settings"][setting].as_u64().unwrap_or_else(|| panic!("no {setting} in {case:#}"))
}

fn count_cases_with(cases: &[Value], setting: &str, value: Value) -> usize {
    cases.iter().filter(|case| case["settings"][setting] == value).count()
}

#[test]
fn cpu_numa_compiles_for_a_host_like_its_authors() {
    let (cases, shown) = compile("cpu-numa", "dual-socket", 64);
    assert_eq!(shown.matches(PARTLY_PINNED).count(), 9);
    assert_eq!(cases.iter().filter(|case| case["phase"] == "confirm").count(), 11);
    for workers in [1, 2, 4] {
        let case = named(&cases, &format!("served/c{workers}"));
        assert_eq!(numeric_setting(case, "concurrency"), workers);
        assert_eq!(numeric_setting(case, "tasks-per-round"), workers);
        assert_eq!(numeric_setting(case, "repetitions"), 6);
    }
}

#[test]
fn gpu_offload_compiles_for_a_host_like_its_authors() {
    let (cases, shown) = compile("gpu-offload", "workstation", 15);
    assert_eq!(shown.matches(PARTLY_PINNED).count(), 4);
    assert!(shown.contains("15 cases in 6 launches"), "{shown}");
    assert_eq!(count_cases_with(&cases, "workload", json!("tasks")), 3);
    assert!(words(&named(&cases, "offload/q4-half/prompt-tokens=8192")["command"]).contains("-ngl 40"));
    assert!(words(&named(&cases, "capacity/qwen235-hybrid-chat")["command"]).contains("--n-cpu-moe 44"));
}

#[test]
fn long_context_compiles_for_a_host_like_its_authors() {
    let (cases, _) = compile("long-context", "intel-gpu", 19);
    assert_eq!(count_cases_with(&cases, "engine", json!("vllm")), 16);
    let mut lengths = BTreeSet::new();
    for case in &cases {
        lengths.insert((numeric_setting(case, "context"), numeric_setting(case, "prompt-tokens")));
    }
    let mut published_lengths = BTreeSet::new();
    for (context, depth) in [(4096, 1126), (8192, 4812), (131_072, 115_404)] {
        published_lengths.insert((context, depth + 2048));
    }
    assert_eq!(lengths, published_lengths);
}

#[test]
fn summary_quality_compiles_for_a_host_like_its_authors() {
    let (cases, _) = compile("summary-quality", "gpu-server", 18);
    assert_eq!(count_cases_with(&cases, "concurrency", json!(3)), 9);
    assert_eq!(count_cases_with(&cases, "max-tokens", json!(1024)), 16);
    assert_eq!(count_cases_with(&cases, "max-tokens", json!(8192)), 2);
}

#[test]
fn call_audit_compiles_for_a_host_like_its_authors() {
    let (cases, _) = compile("call-audit", "laptop", 50);
    assert_eq!(count_cases_with(&cases, "engine", json!("gateway")), 16);
    assert_eq!(count_cases_with(&cases, "workload", json!("bench")), 11);
    assert!(words(&named(&cases, "predator-offload/ngl36")["command"]).contains("--reasoning-budget 500"));
}

/// The fields that the campaign's table in `plans/published/README.md` names, except in rows that need other hardware.
fn documented_fields(campaign: &str) -> Vec<&'static str> {
    let page = include_str!("../../plans/published/README.md");
    let (_, section) = page.split_once(&format!("### {campaign}\n")).unwrap();
    let mut fields = Vec::new();
    for line in section.lines() {
        if line.starts_with('#') {
            break;
        }
        if !line.starts_with("| ") {
            continue;
        }
        let cells: Vec<&str> = line.split('|').collect();
        let (field_names, hardware_needed) = (cells[2], cells[3]);
        if hardware_needed.trim().is_empty() {
            // Each name stands between backticks, so every second piece is a name.
            fields.extend(field_names.split('`').skip(1).step_by(2));
        }
    }
    assert!(!fields.is_empty(), "{campaign} has no table");
    fields
}

/// Whether the path leads to a value that is not null. A `*` in the path stands for any item of an array or object.
fn has_field(value: &Value, path: &[&str]) -> bool {
    match (path, value) {
        ([], _) => !value.is_null(),
        (["*", rest @ ..], Value::Array(items)) => items.iter().any(|item| has_field(item, rest)),
        (["*", rest @ ..], Value::Object(items)) => items.values().any(|item| has_field(item, rest)),
        ([name, rest @ ..], _) => has_field(&value[*name], rest),
    }
}

fn run_twin(campaign: &str) -> Real {
    let real = Real::new("");
    real.plan(&format!("run {ROOT}/plans/twins/{campaign}.kdl --locked --out out")).exits(0);
    real
}

/// Verifies the run, looks up every documented field in it, and returns its cases.
fn checked_cases(real: &Real, campaign: &str) -> Vec<Value> {
    let cases = real.cases("out");
    for case in &cases {
        assert!(case["status"] == "ok" || case["status"] == "skipped", "{case:#}");
    }
    let report = real.plan("report out --format json").exits(0).json();
    let manifest_digest = &real.records("start")[0]["files"]["manifest"];
    let manifest = real.json(&Sandbox::attachment_path(manifest_digest));
    for field in documented_fields(campaign) {
        // A field is written as `source:path`. One without a source belongs to a case of the report.
        let (source, path) = field.split_once(':').unwrap_or(("case", field));
        let path: Vec<&str> = path.split('/').collect();
        let found = match source {
            "case" => cases.iter().any(|case| has_field(case, &path)),
            "report" => has_field(&report, &path),
            "manifest" => has_field(&manifest, &path),
            record_type => real.records(record_type).iter().any(|record| has_field(record, &path)),
        };
        assert!(found, "the {campaign} twin gives no `{field}`");
    }
    cases
}

#[test]
fn the_cpu_numa_twin_confirms_its_winner_and_serves() {
    let cases = checked_cases(&run_twin("cpu-numa"), "cpu-numa");
    assert!(named(&cases, "confirm/model=q8_0")["winner"].as_str().unwrap().starts_with("numa/"));
    assert_eq!(named(&cases, "served/concurrency=4")["requests"]["ok"], 8);
}

#[test]
fn the_gpu_offload_twin_times_and_checks_on_one_launch() {
    let real = run_twin("gpu-offload");
    let cases = checked_cases(&real, "gpu-offload");
    assert_eq!(real.records("launch-end").len(), 1);
    assert_eq!(figure(named(&cases, "offload/chat/gpu-layers=0"), "check.exact", "n"), 2.0);
}

#[test]
fn the_long_context_twin_fills_its_context_uncached() {
    for case in checked_cases(&run_twin("long-context"), "long-context") {
        assert_eq!(figure(&case, "prompt_tokens", "max"), 222.0);
        assert_eq!(figure(&case, "gen_tokens", "max"), 8.0);
        assert_eq!(figure(&case, "cached_tokens", "max"), 0.0);
    }
}

#[test]
fn the_summary_quality_twin_counts_facts_and_takes_labels() {
    let real = run_twin("summary-quality");
    let label = json!({"task": "cold-store", "name": "critical_errors", "value": 1, "by": "this test"});
    real.write("labels.jsonl", label.to_string());
    real.plan("review out --from labels.jsonl").exits(0);
    let cases = checked_cases(&real, "summary-quality");
    let burst = named(&cases, "summaries/burst");
    assert_eq!(figure(burst, "check.facts", "n"), 9.0);
    assert_eq!(figure(burst, "check.middle", "n"), 4.0);
}

#[test]
fn the_call_audit_twin_counts_only_measured_calls() {
    let cases = checked_cases(&run_twin("call-audit"), "call-audit");
    for (name, calls) in [("bench", 0), ("calls/context=256", 6), ("calls/context=131072", 0)] {
        assert_eq!(named(&cases, name)["requests"]["ok"].as_u64(), Some(calls), "{name}");
    }
}

#[test]
fn the_searches_compile_for_hosts_like_their_authors() {
    let (_, shown) = compile("cpu-numa-tune", "dual-socket", 2);
    assert!(shown.contains("of 720 points"), "{shown}");
    let (_, shown) = compile("gpu-offload-tune", "workstation", 2);
    assert!(shown.contains("of 45 points") && shown.contains("of 90 points"), "{shown}");
}

#[test]
fn the_twins_of_the_searches_end_with_a_server_command_whose_answers_were_checked() {
    for campaign in ["cpu-numa-tune", "gpu-offload-tune"] {
        let decision = &run_twin(campaign).plan("report out --format json").exits(0).json()["decisions"][0];
        assert!(decision["shared_words"].as_f64().unwrap() > 0.3, "{decision}");
        assert!(decision["gain"]["pairs"].as_u64().unwrap() >= 4, "{decision}");
        assert!(words(&decision["command"]).contains("llama-server -m "), "{decision}");
    }
}
