//! Replaying recorded traffic, and synthetic requests of varied lengths.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::served::{finish, recorded_requests, sandbox, scripted, usage};
use crate::support::http::{Reply, Request, Server};
use crate::support::{Sandbox, figure};

const TRACE: &str = r#"workload "trace"; trace "trace.txt""#;

/// Counts a token for each word, and generates as many as it is asked for.
fn by_words(request: &Request, reply: &mut Reply) {
    let generated = request.body["max_tokens"].as_u64().unwrap();
    reply.begin_stream();
    for _ in 0..generated {
        reply.event(json!({"choices": [{"text": " a"}]}));
    }
    finish(reply, "length", usage(words_of(request).len(), generated));
}

fn words_of(request: &Request) -> Vec<&str> {
    request.body["prompt"].as_str().unwrap().split_whitespace().collect()
}

/// Returns the requests that are not for calibration, which ask for one token, by the length of their answers.
fn replayed(server: &Server) -> Vec<Request> {
    let mut requests = server.requests("completions");
    requests.retain(|request| request.body["max_tokens"] != 1);
    requests.sort_by_key(|request| request.body["max_tokens"].as_u64());
    requests
}

fn with_trace(server: &Server, trace: &str, settings: &str) -> Sandbox {
    let sandbox = sandbox(server, &format!("{TRACE}; {settings}"));
    sandbox.edit("p.kdl", "; repetitions 1; warmup 0", "");
    sandbox.write("trace.txt", trace);
    sandbox
}

fn due_seconds(sandbox: &Sandbox) -> Vec<f64> {
    let mut due: Vec<f64> = recorded_requests(sandbox).iter().map(|it| it["scheduled_ns"].as_f64().unwrap()).collect();
    due.sort_by(f64::total_cmp);
    due.iter().map(|time| (time - due[0]) / 1e9).collect()
}

const MOONCAKE: &str = r#"{"timestamp": 1000, "input_length": 1100, "output_length": 2, "hash_ids": [1, 2, 3]}
{"timestamp": 1000, "input_length": 1300, "output_length": 3, "hash_ids": [1, 2, 4]}
{"timestamp": 1400, "input_length": 600, "output_length": 4, "hash_ids": [1, 5]}
{"timestamp": 1800, "input_length": 40, "output_length": 5, "hash_ids": [6]}
"#;

#[test]
fn prompts_have_the_recorded_lengths_and_share_exactly_the_recorded_blocks() {
    let server = scripted(by_words);
    let sandbox = with_trace(&server, MOONCAKE, "speed 2");
    let listing = sandbox.plan("check p.kdl").says("4 requests in 0.800 s at 3.75 req/s, replayed in 0.400 s at 7.50");
    listing.says("50.53% of the prompt tokens are reusable");
    assert_eq!(sandbox.run(0)[0]["settings"]["prompt-cache"], "auto");
    assert_eq!(due_seconds(&sandbox), [0.0, 0.0, 0.2, 0.4]);

    let requests = replayed(&server);
    let prompts: Vec<Vec<&str>> = requests.iter().map(words_of).collect();
    assert_eq!(Vec::from_iter(prompts.iter().map(Vec::len)), [1100, 1300, 600, 40]);
    let shared_with_first = |other: usize| prompts[0].iter().zip(&prompts[other]).take_while(|(a, b)| a == b).count();
    assert_eq!([1, 2].map(shared_with_first), [1024, 512]);
    // There are few words that can open a prompt, so unrelated ones may have the first in common.
    assert!(shared_with_first(3) <= 1);

    // The run holds the trace, so it can be repeated without the file.
    std::fs::remove_file(sandbox.path("trace.txt")).unwrap();
    sandbox.plan("rerun out --trust --exact-only --out again").exits(0);
    sandbox.plan("extract out copy").exits(0);
    sandbox.plan("check copy/p.kdl --locked").exits(0).says("50.53%");
}

#[test]
fn each_layout_fixes_the_unit_of_its_times() {
    let server = scripted(by_words);
    let layouts = [
        "{\"timestamp\":0,\"input_length\":30,\"output_length\":2}\n{\"timestamp\":90500,\"input_length\":50,\"output_length\":4}",
        "TIMESTAMP,ContextTokens,GeneratedTokens\r\n2023-11-16 23:59:00.2500000,30,2\r\n2023-11-17 00:00:30.7500000,50,4\r\n",
        "Timestamp,Model,Request tokens,Response tokens,Log Type\n5,ChatGPT,30,2,API log\n95.5,GPT-4,50,4,API log\n",
        "\u{feff}time_s;prompt_tokens;gen_tokens\n0;30;2\n\n90,5;5.0E+01;4\n",
    ];
    for layout in layouts {
        let listing = with_trace(&server, layout, "").plan("check p.kdl --json").exits(0).json();
        let trace = &listing["cases"][0]["trace"];
        assert_eq!([&trace["seconds"], &trace["mean_prompt_tokens"], &trace["mean_gen_tokens"]], [90.5, 40.0, 3.0]);
    }
}

#[test]
fn a_bad_trace_is_reported_by_line() {
    let server = scripted(by_words);
    let mut errors = String::new();
    for (trace, settings) in [
        ("time_s,prompt_tokens,gen_tokens\n0,9,2\n5,9,2\n4,9,2\n6,9,many\n", ""),
        ("time_s,prompt_tokens\n0,9\n1,9\n2,9\n", ""),
        ("time,prompt_tokens,gen_tokens\n0,9,2\n", ""),
        ("prompt_tokens,gen_tokens\n9,2\n900,2\n9,2\n100,29\n", "context 128"),
        ("time_s,prompt_tokens,gen_tokens\n0,9,2\n", "requests 2"),
        ("prompt_tokens,gen_tokens\n", ""),
    ] {
        errors += &with_trace(&server, trace, settings).plan("check p.kdl").exits(2).stderr;
    }
    insta::assert_snapshot!(errors);

    let with_a_failure = with_trace(&server, "Timestamp,Request tokens,Response tokens\n1,9,2\n2,9,0\n", "");
    with_a_failure.plan("check p.kdl").exits(0).says("1 request with a length of 0, first on line 3");
}

#[test]
fn under_a_load_a_trace_gives_only_its_lengths() {
    let server = scripted(by_words);
    let sandbox = with_trace(&server, MOONCAKE, "rate 100; requests 6");
    sandbox.run(0);
    assert_eq!(due_seconds(&sandbox), [0.0, 0.01, 0.02, 0.03, 0.04, 0.05]);
    let requests = replayed(&server);
    let prompts: Vec<Vec<&str>> = requests.iter().map(words_of).collect();
    assert_eq!(Vec::from_iter(prompts.iter().map(Vec::len)), [1100, 1100, 1300, 1300, 600, 40]);
    assert_ne!(prompts[0][..20], prompts[1][..20], "the second lap must not profit from the first");
}

#[test]
fn a_spread_draws_both_lengths_evenly_and_reports_show_latency_by_length() {
    let server = scripted(by_words);
    let phase = r#"workload "synthetic"; prompt-tokens 100; gen-tokens 8; length-spread "50%"; requests 300"#;
    let sandbox = sandbox(&server, phase);
    let case = &sandbox.run(0)[0];
    let requests = replayed(&server);
    let answer_lengths = BTreeSet::from_iter(requests.iter().map(|it| it.body["max_tokens"].as_u64().unwrap()));
    assert_eq!(answer_lengths, (4..=12).collect());
    assert!((50.0..55.0).contains(&figure(case, "prompt_tokens", "min")), "{case}");
    assert!((145.0..=150.0).contains(&figure(case, "prompt_tokens", "max")), "{case}");

    let slices = case["by_prompt_length"].as_array().unwrap();
    let ranges: Vec<&Value> = slices.iter().map(|slice| &slice["prompt_tokens"]).collect();
    assert_eq!(json!(ranges), json!([[32, 63], [64, 127], [128, 255]]));
    assert_eq!(slices[0]["requests"], requests.iter().filter(|request| words_of(request).len() < 64).count());
    sandbox.plan("report out").says("By prompt length:").says("64-127");
    sandbox.plan("report out --format html").says("TTFT by prompt length");
}

#[test]
fn a_skip_sees_the_load_that_a_trace_implies_and_its_rate_is_that_of_its_gaps() {
    let server = scripted(by_words);
    let trace = "time_s,prompt_tokens,gen_tokens\n0,9,2\n1,9,2\n";
    with_trace(&server, trace, r#"skip load="waves""#).plan("check p.kdl").says("matches no case").says("1.00 req/s");
    let listing = with_trace(&server, trace, r#"skip load="recorded""#).plan("check p.kdl --json").json();
    assert_eq!(listing["skipped"][0]["name"], "p");
}
