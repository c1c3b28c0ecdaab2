//! The published campaigns as plans, their twins, and the fields that docs/published.md names.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::real::Real;
use crate::support::{ROOT, Sandbox, figure, named, words};

/// What `check` prints for the campaign, after a look at its number of cases.
#[track_caller]
fn compiled(campaign: &str, host: &str, count: usize) -> (Vec<Value>, String) {
    let sandbox = Sandbox::new();
    let check = format!("check {ROOT}/plans/published/{campaign}.kdl --host {ROOT}/plans/hosts/{host}.kdl");
    let cases = sandbox.plan(&format!("{check} --json")).exits(0).json()["cases"].as_array().unwrap().clone();
    assert_eq!(cases.len(), count, "{campaign}");
    let shown = sandbox.plan(&check).exits(0);
    (cases, shown.stdout + &shown.stderr)
}

fn number(case: &Value, setting: &str) -> u64 {
    case["settings"][setting].as_u64().unwrap_or_else(|| panic!("no {setting} in {case:#}"))
}

fn count(cases: &[Value], setting: &str, value: Value) -> usize {
    cases.iter().filter(|case| case["settings"][setting] == value).count()
}

#[test]
fn each_campaign_compiles_for_a_host_like_its_authors() {
    let partly_pinned = "is pinned to a commit, but its files are not listed yet";

    let (cases, shown) = compiled("cpu-numa", "dual-socket", 64);
    assert_eq!(shown.matches(partly_pinned).count(), 9);
    assert_eq!(cases.iter().filter(|case| case["phase"] == "confirm").count(), 11);
    for workers in [1, 2, 4] {
        let case = named(&cases, &format!("served/c{workers}"));
        let round = ["concurrency", "tasks-per-round", "repetitions"].map(|setting| number(case, setting));
        assert_eq!(round, [workers, workers, 6]);
    }

    let (cases, shown) = compiled("gpu-offload", "workstation", 15);
    assert_eq!(shown.matches(partly_pinned).count(), 4);
    assert!(shown.contains("15 cases in 6 launches"), "{shown}");
    assert_eq!(count(&cases, "workload", json!("tasks")), 3);
    assert!(words(&named(&cases, "offload/q4-half/prompt-tokens=8192")["command"]).contains("-ngl 40"));
    assert!(words(&named(&cases, "capacity/qwen235-hybrid-chat")["command"]).contains("--n-cpu-moe 44"));

    let (cases, _) = compiled("long-context", "intel-gpu", 19);
    assert_eq!(count(&cases, "engine", json!("vllm")), 16);
    let lengths: BTreeSet<_> =
        cases.iter().map(|case| (number(case, "context"), number(case, "prompt-tokens"))).collect();
    let published_depths = [(4096, 1126), (8192, 4812), (131_072, 115_404)];
    assert_eq!(lengths, BTreeSet::from(published_depths.map(|(context, depth)| (context, depth + 2048))));

    let (cases, _) = compiled("summary-quality", "gpu-server", 18);
    assert_eq!(count(&cases, "concurrency", json!(3)), 9);
    assert_eq!([1024, 8192].map(|budget| count(&cases, "max-tokens", json!(budget))), [16, 2]);

    let (cases, _) = compiled("call-audit", "laptop", 50);
    assert_eq!([count(&cases, "engine", json!("gateway")), count(&cases, "workload", json!("bench"))], [16, 11]);
    assert!(words(&named(&cases, "predator-offload/ngl36")["command"]).contains("--reasoning-budget 500"));
}

/// The fields in the campaign's table, less those of rows that need other hardware.
fn documented(campaign: &str) -> Vec<&'static str> {
    let page = include_str!("../../docs/published.md");
    let (_, section) = page.split_once(&format!("### {campaign}\n")).unwrap();
    let mut fields = Vec::new();
    for row in section.lines().take_while(|line| !line.starts_with('#')).filter(|line| line.starts_with("| ")) {
        let cells: Vec<&str> = row.split('|').collect();
        if cells[3].trim().is_empty() {
            fields.extend(cells[2].split('`').skip(1).step_by(2));
        }
    }
    assert!(!fields.is_empty(), "{campaign} has no table");
    fields
}

fn has(value: &Value, path: &[&str]) -> bool {
    match (path, value) {
        ([], _) => !value.is_null(),
        (["*", rest @ ..], Value::Array(items)) => items.iter().any(|item| has(item, rest)),
        (["*", rest @ ..], Value::Object(items)) => items.values().any(|item| has(item, rest)),
        ([name, rest @ ..], _) => has(&value[*name], rest),
    }
}

fn run_twin(campaign: &str) -> Real {
    let real = Real::new("");
    real.plan(&format!("run {ROOT}/plans/twins/{campaign}.kdl --locked --out out")).exits(0);
    real
}

/// Verifies the run, looks up every documented field in it, and returns its cases.
fn audited(real: &Real, campaign: &str) -> Vec<Value> {
    let cases = real.cases("out");
    for case in &cases {
        assert!(case["status"] == "ok" || case["status"] == "skipped", "{case:#}");
    }
    let report = real.plan("report out --format json").exits(0).json();
    let manifest = real.json(&Sandbox::attachment_path(&real.records("start")[0]["files"]["manifest"]));
    for field in documented(campaign) {
        let (source, path) = field.split_once(':').unwrap_or(("case", field));
        let path: Vec<&str> = path.split('/').collect();
        let found = match source {
            "case" => cases.iter().any(|case| has(case, &path)),
            "report" => has(&report, &path),
            "manifest" => has(&manifest, &path),
            kind => real.records(kind).iter().any(|record| has(record, &path)),
        };
        assert!(found, "the {campaign} twin gives no `{field}`");
    }
    cases
}

#[test]
fn the_cpu_numa_twin_confirms_its_winner_and_serves() {
    let cases = audited(&run_twin("cpu-numa"), "cpu-numa");
    assert!(named(&cases, "confirm/model=q8_0")["winner"].as_str().unwrap().starts_with("numa/"));
    assert_eq!(named(&cases, "served/concurrency=4")["requests"]["ok"], 8);
}

#[test]
fn the_gpu_offload_twin_times_and_checks_on_one_launch() {
    let real = run_twin("gpu-offload");
    let cases = audited(&real, "gpu-offload");
    assert_eq!(real.records("launch-end").len(), 1);
    assert_eq!(figure(named(&cases, "offload/chat/gpu-layers=0"), "check.exact", "n"), 2.0);
}

#[test]
fn the_long_context_twin_fills_its_context_uncached() {
    for case in audited(&run_twin("long-context"), "long-context") {
        let tokens = ["prompt_tokens", "gen_tokens", "cached_tokens"].map(|metric| figure(&case, metric, "max"));
        assert_eq!(tokens, [222.0, 8.0, 0.0]);
    }
}

#[test]
fn the_summary_quality_twin_counts_facts_and_takes_labels() {
    let real = run_twin("summary-quality");
    let label = json!({"task": "cold-store", "name": "critical_errors", "value": 1, "by": "this test"});
    real.write("labels.jsonl", label.to_string());
    real.plan("review out --from labels.jsonl").exits(0);
    let cases = audited(&real, "summary-quality");
    let burst = named(&cases, "summaries/burst");
    assert_eq!(["check.facts", "check.middle"].map(|metric| figure(burst, metric, "n")), [9.0, 4.0]);
}

#[test]
fn the_call_audit_twin_counts_only_measured_calls() {
    let cases = audited(&run_twin("call-audit"), "call-audit");
    let calls = ["bench", "calls/context=256", "calls/context=131072"]
        .map(|name| named(&cases, name)["requests"]["ok"].as_u64());
    assert_eq!(calls, [0, 6, 0].map(Some));
}
