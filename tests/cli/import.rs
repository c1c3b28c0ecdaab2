//! `plan import` turns another tool's results into a run, which the other commands then read.
//!
//! A map is a jq program that says which field of the results is which setting or metric. Well-known tools need none.

use serde_json::json;

use crate::support::{ROOT, Sandbox, figure};

const CLEAN_CSV: &str = "model,threads,tps,sd\n\"a,b\",1,1234.5,0.25\n\"a,b\",2,20.125,1.5\n";

/// A sandbox in which `r.csv` has been imported into `out` with the map `map.jq`.
fn imported_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("r.csv", CLEAN_CSV);
    sandbox.write(
        "map.jq",
        r#".[] | {settings: {model, threads}, hardware: "box", metrics: {decode_tok_s: {mean: .tps, stddev: .sd}}}"#,
    );
    sandbox.import("r.csv --map map.jq").exits(0);
    sandbox
}

#[test]
fn each_tool_is_recognised_by_content_and_mapped_by_definition() {
    let sandbox = Sandbox::new();
    // A row may end with an edit that falsifies one figure of the file, which `plan verify` must then notice.
    for (file, tool, metric, mean, falsifying_edit) in [
        ("llama-bench.json", "llama-bench", "prefill_tok_s", 109.62, Some(("\"avg_ts\": 109.6", "\"avg_ts\": 119.6"))),
        ("llama-bench.md", "llama-bench", "prefill_tok_s", 109.62, None),
        ("llama-bench.jsonl", "llama-bench", "prefill_tok_s", 112.93, Some(("112.934560", "122.934560"))),
        ("llama-bench.csv", "llama-bench", "prefill_tok_s", 112.93, Some(("112.934560", "102.934560"))),
        ("llama-bench-ik.json", "llama-bench", "prefill_tok_s", 501.44, Some(("\"avg_ts\": 501.", "\"avg_ts\": 600."))),
        ("llama-bench-ik.md", "llama-bench", "prefill_tok_s", 501.44, None),
        (
            "llama-benchy-failed.json",
            "llama-benchy",
            "decode_tok_s",
            57.37,
            Some(("\"mean\": 57.367", "\"mean\": 67.367")),
        ),
        ("llama-benchy.csv", "llama-benchy", "ttft_ms", 280.42, None),
        ("llama-benchy.md", "llama-benchy", "decode_tok_s", 45.48, None),
        (
            "vllm-bench.json",
            "vllm",
            "ttft_ms",
            552.90,
            Some(("\"output_throughput\": 12.", "\"output_throughput\": 22.")),
        ),
        ("vllm-bench.jsonl", "vllm", "total_gen_tok_s", 44.30, None),
        (
            "vllm-bench-detailed.json",
            "vllm",
            "chunk_gap_ms",
            62.75,
            Some(("\"mean_ttft_ms\": 757.", "\"mean_ttft_ms\": 657.")),
        ),
        ("aiperf.json", "AIPerf", "tpot_ms", 97.80, Some(("\"avg\":13.", "\"avg\":99."))),
        ("batched-bench.md", "llama-batched-bench", "total_prefill_tok_s", 43.58, Some(("124.26", "144.26"))),
        ("batched-bench.jsonl", "llama-batched-bench", "total_decode_tok_s", 25.90, Some(("42.836182", "82.836182"))),
        ("sweep-bench.md", "llama-sweep-bench", "decode_tok_s", 32.0, Some(("25.60", "28.60"))),
        ("sglang.jsonl", "SGLang", "ttft_ms", 278.90, Some(("\"mean_ttft_ms\": 278.", "\"mean_ttft_ms\": 178."))),
        ("sglang.txt", "SGLang", "total_gen_tok_s", 28.64, Some(("556.78", "356.78"))),
        ("vllm-bench.txt", "vllm", "ttft_ms", 120.0, Some(("3900.00", "9900.00"))),
        ("guidellm.json", "guidellm", "ttft_ms", 498.98, Some(("\"mean\":498.9", "\"mean\":497.9"))),
        ("llmperf.json", "llmperf", "ttft_ms", 250.0, Some(("0.25,", "4.25,"))),
        (
            "ollama-run.txt",
            "ollama run",
            "ollama.eval_tok_s",
            81.94,
            Some(("eval count:           ", "eval count:           1")),
        ),
        ("aiperf.csv", "AIPerf", "ttft_ms", 300.0, Some(("160.00", "260.00"))),
        ("aiperf-0.5.json", "AIPerf", "ttft_ms", 749.12, None),
        ("aiperf.jsonl", "AIPerf", "ttft_ms", 1448.58, Some(("\"value\":42.034", "\"value\":52.034"))),
    ] {
        sandbox.tool(&format!("cp {ROOT}/tests/fixtures/import/tools/{file} results"));
        sandbox.import("results").exits(0).says(&format!("imported from results ({tool}"));
        let found = figure(&sandbox.cases("out")[0], metric, "mean");
        assert!((found - mean).abs() < 0.005, "{file}: {found}");
        if let Some((from, to)) = falsifying_edit {
            sandbox.edit("results", from, to);
            sandbox.import("results").exits(0);
            sandbox.plan("verify out").exits(1).says("Contradictions");
        }
    }
    // The first rows of this file measure one stream, and its last rows measure two at once.
    sandbox.import(&format!("{ROOT}/tests/fixtures/import/tools/llama-benchy.json")).exits(0);
    assert!((figure(&sandbox.cases("out")[3], "ttft_ms", "stddev") - 180.546).abs() < 0.001);
}

#[test]
fn one_table_reads_the_same_however_it_was_saved() {
    let sandbox = imported_run();
    let clean = sandbox.cases("out");
    assert_eq!(figure(&clean[0], "decode_tok_s", "mean"), 1234.5);
    assert_eq!(clean[1]["name"], "imported/threads=2");
    for saved in [
        // A spreadsheet saved this one with a title, semicolons and decimal commas.
        "\u{feff}Results, May;;;\r\n;;;\r\nmodel;threads;tps;sd\r\na,b;1;1.234,5;0,25\r\na,b;2;20,125;1,5\r\n;;;\r\n",
        // This one has tabs, a thousands separator and no final line end.
        "model\tthreads\ttps\tsd\na,b\t1\t1,234.5\t0.25\na,b\t2\t20.125\t1.5",
        // This one is a Markdown table with text around it.
        "# Results\n\n| model | threads | tps | sd |\n|--|--:|--|--|\n| a,b | 1 | 1234.5 | 0.25 |\n| a,b | 2 | 20.125 | 1.5 |\n\nbye\n",
        // This one is JSON lines, with a line of a log among them.
        "{\"model\":\"a,b\",\"threads\":1,\"tps\":1234.5,\"sd\":0.25,\"x\":NaN}\nloading the model\n{\"model\":\"a,b\",\"threads\":2.0,\"tps\":\"20.125\",\"sd\":1.5}\n",
    ] {
        sandbox.write("saved", saved);
        sandbox.import("saved --map map.jq").exits(0);
        assert_eq!(sandbox.cases("out"), clean, "{saved}");
    }
}

#[test]
fn an_imported_run_keeps_its_original_and_is_marked_wherever_it_appears() {
    let sandbox = imported_run();
    sandbox.tool("mv out old");
    sandbox.edit("r.csv", "20.125", "10.0625");
    sandbox.import("r.csv --map map.jq").exits(0);
    sandbox.plan("bless old --to golden.json").exits(0);
    for (command, code) in
        [("verify out", 0), ("report out", 0), ("diff golden.json out", 3), ("diff out --by threads --baseline 1", 3)]
    {
        sandbox.plan(command).exits(code).says("imported from r.csv (map.jq)");
    }
    let diff = sandbox.plan("diff old out --format json").json();
    let ratio = diff["cases"][1]["metrics"][0]["ratio"].as_f64().unwrap();
    assert!((ratio - 0.5).abs() < 1e-9);
    assert!(diff["imported"]["old"].is_object());
    assert_eq!(sandbox.cases("out")[0]["imported"], true);
    sandbox.plan("extract old back").exits(0);
    assert_eq!(sandbox.read("back/r.csv"), CLEAN_CSV);
    assert_eq!(sandbox.read("back/map.jq"), sandbox.read("map.jq"));
    sandbox.plan("rerun out --trust").exits(2).says("is imported");
    sandbox.plan("import r.csv --map map.jq --out out").exits(2).says("never overwritten");
}

#[test]
fn a_claim_that_the_original_does_not_make_is_caught_after_the_chain_is_hashed_again() {
    let sandbox = imported_run();
    sandbox.forge_text("20.125", "30.125");
    sandbox.plan("verify out").exits(1).says("record 2").says("not the claim that the map gives");
    sandbox.plan("report out").exits(1);
}

#[test]
fn rows_of_two_builds_are_never_pooled() {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", r#"[{"c":"x","v":1},{"c":"y","v":2},{"c":"x","v":3}]"#);
    sandbox.write(
        "map.jq",
        ".[] | {settings: {threads: 1}, pins: {engine: .c}, metrics: {decode_tok_s: {mean: .v, n: 2}}}",
    );
    sandbox.import("r.json --map map.jq").exits(0);
    let cases = sandbox.cases("out");
    assert_eq!(cases[0]["name"], "imported/engine-pin=x");
    assert_eq!(cases[0]["metrics"]["decode_tok_s"]["launch_means"], json!([1.0, 3.0]));
    assert_eq!(figure(&cases[0], "decode_tok_s", "mean"), 2.0);
    assert_eq!(figure(&cases[1], "decode_tok_s", "mean"), 2.0);
}

#[test]
fn a_truncated_foreign_or_hostile_file_is_refused_and_leaves_no_run() {
    let sandbox = imported_run();
    let deeply_nested = "[".repeat(100_000);
    for (content, cause) in [
        (&b""[..], "it is empty"),
        (b"[\n{\"a\": 1},\n{\"a\"", "is the file cut short?"),
        (b"ts\": 1}\n{\"ts\": 2}\n", "not valid JSON"),
        (b"{\"a\": 1, \"a\": 2}", "appears twice"),
        (b"\x89PNG\r\n\xff", "not UTF-8"),
        (b"some words", "neither JSON, CSV nor a Markdown table"),
        (b"a,b\n1,\"2\n", "line 2: a quote that opens here is never closed"),
        (b"a,b,c\n1,2,3\n4,5", "line 3: it has fewer cells"),
        (b"| a | b |\n|-|-|\n| 1 | 2", "line 3: it lacks its closing"),
        (b"a,a\n1,2\n", "two columns have the title `a`"),
        (deeply_nested.as_bytes(), "recursion limit"),
        (CLEAN_CSV.as_bytes(), "holds no result of llama-bench"),
    ] {
        sandbox.write("bad", content);
        sandbox.import("bad").exits(2).says(cause);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn a_wrong_or_hostile_map_is_refused_and_leaves_no_run() {
    let sandbox = imported_run();
    for (map, cause) in [
        (".[] |\n {a: }", "line 2 of the map: expected"),
        ("env.HOME", "there is no filter `env`"),
        ("include \"map\"; .", "cannot include"),
        (".[] | error(\"no\")", "the map failed: \"no\""),
        (".", "row 1: it is not an object"),
        (".[] | {metrix: 1}", "unknown field `metrix`"),
        (".[] | {metrics: {a: {mean: .typo}}}", "do the map's field names match"),
        (".[] | {metrics: {a: {mean: .model}}}", "a: mean: `a,b` is not a number"),
        (".[] | {metrics: {a: infinite}}", "infinite"),
        ("empty", "gives no row"),
        ("def f: 1 + f; f", "passed its limit"),
        ("last(repeat(1))", "passed its limit"),
        ("\"xxxxxxxx\" * 1000000000", "passed its limit"),
    ] {
        sandbox.write("bad.jq", map);
        sandbox.import("r.csv --map bad.jq").exits(2).says(cause);
        assert!(!sandbox.path("out").exists());
    }
}
