//! The headline of a phase follows from what it varied. The figures are imported, so that they are known exactly.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

/// Reports cases that are each a pair of settings and metrics. Each has three launches, which differ by 1%.
fn report_on(cases: Value) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", cases.to_string());
    let scaled = "map_values(if type == \"number\" then . * $scale else . end)";
    sandbox
        .write("map.jq", format!(".[] | (0.99, 1, 1.01) as $scale | {{settings: .[0], metrics: (.[1] | {scaled})}}"));
    sandbox.import("r.json --map map.jq").exits(0);
    sandbox.plan("report out").exits(0)
}

fn speeds(prefill: u32, decode: u32) -> Value {
    json!({"prefill_tok_s": prefill, "decode_tok_s": decode})
}

#[test]
fn a_build_with_faster_prefill_is_named_before_the_decode_that_did_not_change() {
    let build = |name| json!({"engine": name, "workload": "bench", "prompt-tokens": 512, "gen-tokens": 128});
    let report =
        report_on(json!([[build("main"), speeds(100, 50)], [build("pr"), speeds(120, 50)]])).says("pp512 tok/s").stdout;
    let prefill =
        "Prefill (pp512): pr is fastest, at 120.0 ± 1.2 tok/s. That is 20.0% ahead of main, and more than noise.";
    let places =
        ["build     main", prefill, "Decode (tg128): no clear winner.", "status"].map(|words| report.find(words));
    assert!(places[0].is_some() && places.is_sorted(), "{report}");
}

#[test]
fn models_are_each_others_rivals() {
    let of_model = |name, decode| json!([{"model": name}, {"decode_tok_s": decode}]);
    report_on(json!([of_model("f16", 10), of_model("q8", 30), of_model("q4", 24)]))
        .says("Decode: q8 is fastest, at 30.00 ± 0.30 tok/s. That is 25.0% ahead of q4");
}

#[test]
fn models_with_several_settings_are_ranked_at_their_best_and_each_by_itself() {
    let case = |name, threads, decode| json!([{"model": name, "threads": threads}, {"decode_tok_s": decode}]);
    report_on(json!([case("f16", 1, 10), case("f16", 2, 8), case("q8", 1, 20), case("q8", 2, 30)]))
        .says("Decode, each model at its best: q8, threads=2 is fastest")
        .says("3.0 times as much as f16, threads=1")
        .says("Decode of f16: threads=1 is fastest");
}

#[test]
fn a_depth_sweep_gives_the_fall_and_ranks_builds_where_it_is_deepest() {
    let case = |name, depth, decode| json!([{"engine": name, "depth": depth}, {"decode_tok_s": decode}]);
    report_on(json!([case("a", 0, 50), case("a", 4096, 20), case("b", 0, 40), case("b", 4096, 30)]))
        .says("Decode against depth: a falls 60.0%, from 50.00 at depth=0 to 20.00 tok/s at depth=4096. b falls 25.0%")
        .says("Decode at depth=4096: b is fastest")
        .says("At depth=0, a leads (real lead).");
}

#[test]
fn a_rate_sweep_gives_the_peak_its_latency_and_the_highest_rate_that_meets_the_objectives() {
    let at_rate = |rate, total, p99, met| {
        let metrics = json!({"total_gen_tok_s": total, "ttft_ms": {"mean": 50, "p99": p99}, "slo_met": {"mean": met}});
        json!([{"rate": rate, "load": "poisson"}, metrics])
    };
    let sandbox = Sandbox::new();
    let cases = json!([at_rate(1, 100, 80, 1.0), at_rate(4, 400, 300, 0.995), at_rate(8, 390, 9000, 0.25)]);
    sandbox.write("r.json", cases.to_string());
    sandbox.write("map.jq", ".[] | {settings: .[0], metrics: .[1]}");
    sandbox.import("r.json --map map.jq").exits(0);
    sandbox
        .plan("report out")
        .says("Throughput: it peaks at 400.0 tok/s, at rate=4. There p99 TTFT is 300.0 ms, against 80.00 ms at rate=1.")
        .says("Only 25.0% of requests meet the objectives at rate=8, but at least 99% do up to rate=4.");
}

#[test]
fn a_winner_that_was_lucky_gives_way_once_it_has_been_measured_again() {
    let sandbox = Sandbox::with_stand_in(
        r#"phase "sweep" { threads 1 2 }
phase "again" { best-of "sweep" metric="decode_tok_s" }"#,
    );
    // With two threads, the first two launches are twice as fast as with one, and all later ones are half as fast.
    let luck = r#"if [ "$threads" = 2 ]; then
    echo >> launches; STEP_NS=$([ "$(wc -l < launches)" -le 2 ] && echo 500000000 || echo 2000000000)
fi
row() {"#;
    sandbox.edit("bin/llama-bench", "row() {", luck);
    sandbox
        .plan("run p.kdl --out out")
        .exits(0)
        .says("Decode (tg10): threads=1 is fastest, at 7.50 ± 0.00 tok/s.")
        .says("threads=2 counts with 3.75 ± 0.00 tok/s from fresh launches; at first it had 15.00 ± 0.00.");
}

#[test]
fn a_build_without_a_server_is_named_by_the_commit_in_its_output_and_a_model_by_its_file() {
    let sandbox = Sandbox::with_stand_in(r#"phase "p" {}"#);
    sandbox.edit(
        "bin/llama-bench",
        r#"{"n_prompt""#,
        r#"{"build_commit": "9a532ae", "build_number": 9222, "n_prompt""#,
    );
    let outcome = sandbox.plan("run p.kdl --out out").exits(0).says("build     e: llama.cpp 9222 (9a532ae)");
    outcome.says("(prefill 75.00 tok/s, decode 7.50 tok/s)").says("Caveats: warm-cache. `plan report --caveats`");
    sandbox.plan("report out --caveats").says("warm-cache: Models are read for their check");
    sandbox.plan("report out --format md").says(&format!("SHA-256 {}", crate::support::sha256("weights")));
    sandbox.plan("report out --format html").says("phase &quot;p&quot; {}");
}
