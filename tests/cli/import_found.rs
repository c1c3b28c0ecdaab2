//! `plan import` finds the results of known tools in whatever surrounds them, says what it left out, and lets a
//! published claim be tried.

use serde_json::Value;

use crate::served::{scripted, word_counter};
use crate::support::{ROOT, Sandbox, figure};

const BENCH_HEADER: &str = "| model | size | backend | threads | test | t/s |\n| --- | --: | --- | --: | --: | --: |\n";

fn bench_table(model: &str, prefill: &str, decode: &str) -> String {
    let row = |test: &str, rate: &str| format!("| {model} | 1 GiB | CPU | 1 | {test} | {rate} ± 0.10 |\n");
    format!("{BENCH_HEADER}{}{}", row("pp100", prefill), row("tg10", decode))
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/tests/fixtures/import/tools/{name}")).unwrap()
}

fn means(cases: &[Value], metric: &str) -> Vec<f64> {
    cases.iter().filter_map(|case| case["metrics"][metric]["mean"].as_f64()).collect()
}

#[test]
fn tables_in_a_thread_are_read_apart_and_the_rest_is_named() {
    let sandbox = Sandbox::new();
    let quoted: String = bench_table("a", "800.00", "25.00").lines().map(|line| format!("> {line}\n")).collect();
    let with_speedup =
        "| threads | test | t/s | Speedup |\n|-|-|-|-|\n| 4 | tg8 | 7.00 | 1.25 |\n| 4 | best | 9.00 | 2 |\n";
    let thread = format!(
        "gpu: 0 = Some GPU | uma: 1\n{}| a | 1 GiB |\n\nWith the patch:\n{quoted}\n| who | when |\n|-|-|\n| me | now |\n\n{with_speedup}",
        bench_table("a", "900.00", "40.00")
    );
    sandbox.write("thread.md", thread);
    insta::assert_snapshot!(sandbox.import("thread.md").exits(0).stderr);
    let cases = sandbox.cases("out");
    assert_eq!(means(&cases, "prefill_tok_s"), [900.0, 800.0]);
    assert_eq!(means(&cases, "decode_tok_s"), [40.0, 25.0, 7.0]);
    assert_eq!(cases[4]["settings"].get("speedup"), None);
}

#[test]
fn results_read_the_same_in_a_fence_a_log_or_a_record_of_a_harness() {
    let sandbox = Sandbox::new();
    let json = fixture("llama-bench.json");
    sandbox.write("saved", &json);
    sandbox.import("saved").exits(0);
    let clean = means(&sandbox.cases("out"), "prefill_tok_s");
    for saved in [
        format!("Mine:\n```json\n{json}```\n"),
        format!("\x1b[1mloading\x1b[0m\n{json}done\n"),
        format!("{{\"runs\": {json}}}"),
    ] {
        sandbox.write("saved", &saved);
        sandbox.import("saved").exits(0);
        assert_eq!(means(&sandbox.cases("out"), "prefill_tok_s"), clean, "{saved}");
    }
    sandbox.write("saved", json.repeat(2));
    sandbox.import("saved").exits(0);
    assert_eq!(sandbox.cases("out")[0]["launches"], 2);

    for (damaged, cause) in [
        (json[..json.len() - 30].to_owned() + &json, "not valid JSON"),
        (fixture("llama-bench.jsonl")[20..].to_owned(), "line 1: it is not valid JSON"),
        (bench_table("a", "1.00", "2.00").replace("2.00 ± 0.10 |\n", "2"), "is the file cut short?"),
        ("INSERT INTO test (avg_ts) VALUES ('1', '1');\n".to_owned(), "-o json"),
    ] {
        sandbox.write("saved", damaged);
        sandbox.import("saved").exits(2).says(cause);
    }
}

#[test]
fn several_files_make_one_run_and_are_pooled_only_for_one_build_and_machine() {
    let sandbox = Sandbox::new();
    sandbox.write("main/r.md", bench_table("a", "900.00", "40.00"));
    sandbox.write("pr/r.md", bench_table("a", "800.00", "25.00"));
    sandbox.write("1.json", fixture("llama-bench.json"));
    sandbox.write("2.json", fixture("llama-bench.json") + "\n");
    sandbox.import("main/r.md pr/r.md").exits(0).says("4 cases imported from main/r.md and 1 other file (llama-bench)");
    assert_eq!(sandbox.cases("out")[2]["settings"]["file"], "pr/r.md");
    sandbox.fits_schema();
    sandbox.plan("extract out back").exits(0);
    assert_eq!(sandbox.read("back/pr/r.md"), sandbox.read("pr/r.md"));
    sandbox.forge_text(r#""file":"pr/r.md""#, r#""file":"other/r.md""#);
    sandbox.plan("verify out").exits(1).says("not the claim that the map gives");

    // The restored map reads the files as the built-in one does.
    sandbox.import("1.json 2.json --map back/map.jq").exits(0);
    assert_eq!(sandbox.cases("out")[0]["launches"], 2);
    sandbox.import("1.json 1.json").exits(2).says("the same content");
    sandbox.write("notes.txt", "some words");
    sandbox.import("1.json notes.txt").exits(2).says("notes.txt holds no result");
}

#[test]
fn figures_that_cannot_be_true_together_are_contradictions() {
    let sandbox = Sandbox::new();
    for (metric, factor, complaint) in
        [("e2e_ttft", 0.1, "at least ttfr"), ("tg_throughput", 10.0, "at most peak_throughput")]
    {
        let mut report: Value = serde_json::from_str(&fixture("llama-benchy.json")).unwrap();
        let scale = |number: &mut Value| *number = (number.as_f64().unwrap() * factor).into();
        for benchmark in report["benchmarks"].as_array_mut().unwrap() {
            scale(&mut benchmark[metric]["mean"]);
            scale(&mut benchmark[metric]["std"]);
            benchmark[metric]["values"].as_array_mut().unwrap().iter_mut().for_each(scale);
        }
        sandbox.write("r.json", report.to_string());
        sandbox.import("r.json").exits(0);
        let outcome = sandbox.plan("verify out").exits(1).says(complaint);
        assert!(!outcome.stdout.contains("statistics: the"), "{outcome:?}");
    }
}

#[test]
fn an_ordinary_table_is_read_by_a_users_map_and_a_map_that_misses_columns_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("map.jq", ".[] | {settings: {model}, metrics: {decode_tok_s: .tps}}");
    for (saved, expected) in [
        ("{\"model\":\"a\",\"tps\":12.5}\n", &[12.5][..]),
        ("```json\n[{\"model\":\"a\",\"tps\":12.5}]\n```\n", &[12.5]),
        ("| model | tps |\n|-|-|\n| a | **12.5** |\n| b | 1,250.5 |\n", &[12.5, 1250.5]),
        ("model,tps\n# measured in May\na,12.5\nb,N/A\n* on battery\n", &[12.5]),
    ] {
        sandbox.write("saved", saved);
        sandbox.import("saved --map map.jq").exits(0);
        assert_eq!(means(&sandbox.cases("out"), "decode_tok_s"), expected, "{saved}");
    }
    sandbox.plan("verify out").says("left-out: a row with no metric").says("measured in May");

    sandbox.write("saved", "Model,tps\na,12.5\nb,125\n");
    sandbox.import("saved --map map.jq").exits(0).says("no row has a value for `model`");
    sandbox.plan("verify out").exits(0).says("no row has a value for `model`");
    sandbox.write("saved", "model,tps\na,12.5\nTotal,12.5\n");
    sandbox.import("saved --map map.jq").exits(0).says("the row `Total` became a case");
}

#[test]
fn a_published_table_is_tried_with_the_plan_that_extract_writes() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { threads 1; gen-tokens 20; prompt-tokens 50 }");
    sandbox.write("r.md", bench_table("llama 8B Q4_0", "150.00", "15.00"));
    sandbox.plan("import r.md --out theirs").exits(0);
    sandbox.plan("extract theirs try").exits(0).says("plan run try/same-work.kdl --set");
    insta::assert_snapshot!(sandbox.read("try/same-work.kdl"));
    sandbox.plan("run try/same-work.kdl --set engine=../bin --set model=../m.bin --out mine").exits(0);
    for sides in ["theirs mine", "mine theirs"] {
        let diff = sandbox.plan(&format!("diff {sides} --format json")).exits(3).json();
        let ratios: Vec<bool> =
            diff["cases"].as_array().unwrap().iter().map(|case| case["metrics"][0]["ratio"].is_f64()).collect();
        assert_eq!(ratios, [true, true], "{diff}");
    }

    sandbox.run(0);
    sandbox.plan("diff theirs out").exits(2).says("no case in common").says("prompt-tokens (100 against 50)");
    sandbox.plan("diff out theirs").exits(2).says("(50 against 100)");
    sandbox.plan("diff mine out").exits(2).says("phase (tried against p)");
}

#[test]
fn a_published_load_test_is_tried_on_a_running_server() {
    let server = scripted(word_counter);
    let sandbox = Sandbox::new();
    sandbox.plan(&format!("import {ROOT}/tests/fixtures/import/tools/sglang.jsonl --out theirs")).exits(0);
    sandbox.plan("extract theirs try").exits(0);
    assert!(sandbox.read("try/same-work.kdl").contains("concurrency 2"));
    sandbox.plan(&format!("run try/same-work.kdl --set url={}/v1 --out mine", server.url)).exits(0);
    let diff = sandbox.plan("diff theirs mine --metric ttft_ms --format json").exits(3).json();
    let timing = &diff["cases"][0]["metrics"][0];
    assert!(timing["ratio"].is_f64(), "{diff}");
    assert!(
        (timing["old"].as_f64().unwrap() / figure(&sandbox.cases("theirs")[0], "ttft_ms", "mean") - 1.0).abs() < 1e-4
    );
}

#[test]
fn results_that_may_be_of_different_runs_are_not_averaged() {
    let sandbox = Sandbox::new();
    let vllm = fixture("vllm-bench.json").trim().to_owned();
    let with_limit = |watts: u32| vllm.replacen('{', &format!("{{\"power_limit\": {watts}, "), 1);
    let sweep = fixture("sweep-bench.md");
    for (saved, case_count) in [
        (format!("{{\"baseline\": {vllm}, \"candidate\": {vllm}}}"), 2),
        (format!("{}\n{}\n", with_limit(300), with_limit(150)), 2),
        ((bench_table("a", "9.00", "4.00") + "\nbuild: 0123abcd (1)\n").repeat(2), 4),
        (format!("{sweep}{}\n", sweep.lines().last().unwrap()), 3),
        (fixture("llama-benchy.json").repeat(2), 8),
    ] {
        sandbox.write("saved", &saved);
        sandbox.import("saved").exits(0);
        assert_eq!(sandbox.cases("out").len(), case_count, "{saved}");
    }
}

#[test]
fn a_printed_summary_takes_no_option_from_another_command() {
    let sandbox = Sandbox::new();
    let summary = fixture("vllm-bench.txt").replace("Maximum request concurrency:             4\n", "");
    sandbox.write(
        "saved",
        format!("vllm bench serve --model a --max-concurrency 1\nvllm bench serve --model b\n{summary}"),
    );
    sandbox.import("saved").exits(0);
    assert_eq!(sandbox.cases("out")[0]["settings"].get("concurrency"), None);
    sandbox.write("saved", format!("vllm bench serve --model b\nMaximum request concurrency: 4\n{summary}"));
    sandbox.import("saved").exits(0);
    let settings = &sandbox.cases("out")[0]["settings"];
    assert_eq!((&settings["model"], &settings["concurrency"]), (&"b".into(), &4.into()));
}

#[test]
fn each_imported_row_finds_its_own_case_among_those_that_also_do_its_work() {
    let sandbox = Sandbox::with_stand_in("");
    let with_attention = "| model | size | backend | threads | fa | test | t/s |\n|-|-|-|-|-|-|-|\n| a | 1 GiB | CPU | 1 | 1 | tg10 | 5.00 |\n";
    let both_tests = "| a | 1 GiB | CPU | 1 | pp100+tg10 | 7.00 ± 0.10 |\n";
    sandbox.write("r.md", format!("{}{both_tests}\n{with_attention}", bench_table("a", "9.00", "4.00")));
    sandbox.plan("import r.md --out theirs").exits(0);
    sandbox.plan("extract theirs try").exits(0);
    sandbox.plan("run try/same-work.kdl --set engine=../bin --set model=../m.bin --out mine").exits(0);
    let diff = sandbox.plan("diff theirs mine --format json").exits(3).json();
    let partners: Vec<&Value> = diff["cases"].as_array().unwrap().iter().map(|case| &case["name"]).collect();
    assert_eq!(partners, ["tried/1", "tried/2", "tried/3", "tried/4"]);
}
