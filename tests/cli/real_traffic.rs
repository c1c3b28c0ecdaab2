//! Conversations, traces, tools and the server's own metrics, on a real llama-server.

use serde_json::{Value, json};

use crate::support::real::Real;
use crate::support::{Sandbox, assert_warns, figure, named};

/// Returns how much a counter of the server rose from the first reading to the last.
fn rise_of_counter(sandbox: &Sandbox, series: &str) -> f64 {
    let mut values = Vec::new();
    for record in sandbox.all_records().iter().filter(|record| record["files"]["telemetry"].is_string()) {
        for line in sandbox.attachment(&record["files"]["telemetry"]).lines() {
            let reading: Value = serde_json::from_str(line).unwrap();
            values.extend(reading["values"][series].as_f64().filter(|_| reading["source"] == "server"));
        }
    }
    values.last().expect(series) - values[0]
}

#[test]
fn a_second_turn_finds_the_first_cached_and_no_round_finds_the_one_before() {
    let real = Real::new(
        r#"phase "p" {
            workload "tasks"; suite "t.jsonl"; engine "new" "ollama"; context 512; max-tokens 8; warmup 0
        }"#,
    );
    let turns = ["Name three rivers of Europe, and say in which sea each of them ends.", "And of Asia?"];
    real.write("t.jsonl", json!({"turns": turns}).to_string());
    real.plan("run p.kdl --out out").exits(0);
    let cases = real.cases("out");
    assert_eq!(named(&cases, "p/engine=ollama")["by_turn"][1]["requests"], 2);

    let samples = real.samples_of(named(&cases, "p/engine=new"));
    let tokens = |place: usize, field: &str| samples[place]["request"][field].as_u64().unwrap();
    for first_turn in [0, 2] {
        assert_eq!(tokens(first_turn, "cached_tokens"), 0);
        assert!(tokens(first_turn + 1, "cached_tokens") >= tokens(first_turn, "prompt_tokens"), "{samples:?}");
    }
}

#[test]
fn a_trace_gets_the_cache_hits_that_its_ids_predict_and_the_server_counts_the_same_tokens() {
    let real = Real::new(r#"phase "p" { workload "trace"; trace "t.jsonl"; engine "new"; load "closed"; slots 1 }"#);
    let mut trace = String::new();
    for (length, ids) in [(80, [1, 2, 3]), (90, [1, 2, 4]), (96, [1, 5, 6]), (70, [7, 8, 9]), (70, [7, 8, 10])] {
        trace += &format!("{}\n", json!({"prompt_tokens": length, "gen_tokens": 3, "hash_ids": ids, "block_size": 32}));
    }
    real.write("t.jsonl", trace);
    real.plan("run p.kdl --out out").exits(0);
    let counts = |field: &str| -> Vec<f64> {
        real.records("sample").iter().map(|sample| sample["request"][field].as_f64().unwrap()).collect()
    };
    assert_eq!(counts("prompt_tokens"), [80.0, 90.0, 96.0, 70.0, 70.0]);
    assert_eq!(counts("cached_tokens"), [0.0, 64.0, 32.0, 0.0, 64.0]);

    // This build counts only the prompt tokens that it computes.
    assert_eq!(rise_of_counter(&real, "prompt_tokens_total"), 406.0 - 160.0);
    assert_eq!(rise_of_counter(&real, "gen_tokens_total"), 15.0);
    assert!(real.cases("out")[0]["metrics"].get("server.kv_use").is_none());
}

#[test]
fn a_streamed_tool_call_passes_its_check_and_a_template_without_tools_is_a_mismatch() {
    let real = Real::new(
        r#"phase "p" {
            workload "tasks"; suite "t.jsonl"; engine "new"; context 1024; max-tokens 64; warmup 0; repetitions 1
            case "own" {}
            case "with-tools" { args "--chat-template-file" "tools.jinja" }
        }"#,
    );
    real.write("tools.jinja", include_str!("../fixtures/tools.jinja"));
    let city = json!({"type": "string", "enum": ["Oslo"]});
    let parameters = json!({"type": "object", "properties": {"city": city}, "required": ["city"]});
    // So small a model calls a tool only if it has seen itself do that.
    let question = json!({"role": "user", "content": "What is the weather in Oslo?"});
    let function = json!({"name": "weather", "arguments": r#"{"city": "Oslo"}"#});
    let call = json!({"role": "assistant", "content": "", "tool_calls": [{"id": "c", "type": "function", "function": function}]});
    let result = json!({"role": "tool", "tool_call_id": "c", "content": "unknown"});
    let task = json!({
        "messages": [question, call, result, question, call, result, question], "tool_choice": "required",
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": parameters}}],
        "checks": [{"type": "tool-call", "value": {"name": "weather", "arguments": {"city": "Oslo"}}}],
    });
    real.write("t.jsonl", task.to_string());
    real.plan("run p.kdl --out out").exits(1);
    let cases = real.cases("out");
    assert_warns(named(&cases, "p/own"), "so the chat template drops them");
    let called = named(&cases, "p/with-tools");
    assert_eq!(figure(called, "check.tool-call", "mean"), 1.0, "{called}");
    assert!(figure(called, "chunk_gap_ms", "n") > 1.0, "{called}");
}

#[test]
fn a_search_leaves_the_slots_to_the_engine_and_says_how_many_it_chose() {
    let real = Real::new(
        r#"phase "p" {
            workload "synthetic"; engine "new"; prompt-tokens 4; gen-tokens 1; slo-ttft "1m"
            capacity "concurrency" from=1 to=2 meet="80%"
        }"#,
    );
    real.plan("run p.kdl --out out").exits(0).says("holds at least 2 clients").says("The engine chose 4 slots.");
    real.plan("verify out").exits(0);
}
