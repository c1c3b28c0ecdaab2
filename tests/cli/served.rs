//! The client, against a scripted server.
//!
//! A sleep is a lower bound that holds on any machine. Exact figures are checked against the recorded times.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::chain::first;
use crate::support::http::{Reply, Request, Server};
use crate::support::{Sandbox, figure, named, warnings};

pub fn delta(field: &str, text: &str) -> Value {
    json!({"choices": [{"delta": {field: text}}]})
}

pub fn finish(reply: &mut Reply, reason: &str, usage: Value) {
    reply.event(json!({"choices": [{"delta": {}, "finish_reason": reason}]}));
    reply.event(json!({"choices": [], "usage": usage}));
    reply.event("[DONE]");
    reply.chunk("");
}

pub fn usage(prompt: usize, generated: u64) -> Value {
    json!({"prompt_tokens": prompt, "completion_tokens": generated})
}

fn pause(milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds));
}

/// A server that is given only the calls to its model.
pub fn scripted(answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Server {
    Server::start(
        move |request, reply| {
            if request.path.ends_with("completions") { answer(request, reply) } else { reply.send(404, "", "") }
        },
    )
}

/// `p.kdl` has one phase on the server, with a suite of one task at hand.
pub fn sandbox(server: &Server, phase: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", r#"{"id":"a","prompt":"What is two and two?"}"#);
    let head = format!("engine \"e\" kind=\"openai\" url=\"{}/v1\"\nmodel \"m\" served-as=\"name\"", server.url);
    let defaults = r#"defaults { engine "e"; model "m"; launches 1; repetitions 1; warmup 0 }"#;
    sandbox.write("p.kdl", format!("{head}\n{defaults}\nphase \"p\" {{ {phase} }}"));
    sandbox
}

pub const TASKS: &str = r#"workload "tasks"; suite "t.jsonl""#;

fn requests(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.records("sample").into_iter().map(|mut sample| sample["request"].take()).collect()
}

fn seconds(request: &Value, from: &str, to: &str) -> f64 {
    (request[to].as_f64().unwrap() - request[from].as_f64().unwrap()) / 1e9
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn every_oddity_of_a_stream_still_gives_the_true_figures() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        reply.event(delta("role", "assistant"));
        reply.chunk(": keep-alive\n\n");
        pause(150);
        reply.event(delta("reasoning", "abcd"));
        pause(100);
        // Four tokens to a chunk, cut inside a character.
        let event = format!("data: {}\r\n\r\n", delta("content", "éé"));
        let (front, back) = event.as_bytes().split_at(event.find('é').unwrap() + 1);
        reply.chunk(front);
        pause(20);
        reply.chunk(back);
        pause(30);
        reply.event(delta("content", "efgh"));
        pause(200);
        finish(
            reply,
            "stop",
            json!({"prompt_tokens": 50, "completion_tokens": 12, "prompt_tokens_details": {"cached_tokens": 20}}),
        );
    });
    let sandbox = sandbox(&server, TASKS);
    let (case, request) = (&sandbox.run(0)[0], &requests(&sandbox)[0]);
    let (ttft, response) =
        (seconds(request, "sent_ns", "first_token_ns"), seconds(request, "sent_ns", "last_token_ns"));
    assert!(ttft >= 0.15 && figure(case, "answer_ms", "mean") >= 270.0 && response >= 0.3);
    assert_eq!(request["chunks"], 3);
    let wall = seconds(request, "sent_ns", "end_ns");
    for (metric, expected) in [
        ("ttft_ms", ttft * 1e3),
        ("prefill_tok_s", 30.0 / ttft),
        ("decode_tok_s", 8.0 / (response - ttft)),
        ("tpot_ms", (response - ttft) * 1e3 / 8.0),
        ("chunk_gap_ms", (response - ttft) * 1e3 / 2.0),
        ("response_s", response),
        ("e2e_tok_s", 12.0 / response),
        ("total_gen_tok_s", 12.0 / wall),
        ("total_prompt_tok_s", 50.0 / wall),
        ("total_prefill_tok_s", 30.0 / ttft),
        ("total_decode_tok_s", 8.0 / (response - ttft)),
        ("tasks_per_hour", 3600.0 / wall),
        ("cached_tokens", 20.0),
    ] {
        assert_close(figure(case, metric, "mean"), expected);
    }
    let answer: Value =
        serde_json::from_str(&sandbox.attachment(&sandbox.records("launch-end")[0]["files"]["answers"])).unwrap();
    assert_eq!((&answer["reasoning"], &answer["answer"]), (&json!("abcd"), &json!("ééefgh")));
    assert!(warnings(case).contains("running-server"));
}

#[test]
fn a_servers_own_decode_rate_leaves_out_the_first_token() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        let timings = json!({"cache_n": 0, "prompt_n": 40, "prompt_ms": 200, "predicted_n": 11, "predicted_ms": 500, "predicted_per_second": 22, "draft_n": 8, "draft_n_accepted": 6});
        reply.event(
            json!({"choices": [{"delta": {"content": "all at once"}, "finish_reason": "stop"}], "timings": timings}),
        );
        reply.chunk("");
    });
    let case = &sandbox(&server, TASKS).run(0)[0];
    assert_eq!(
        ["server_decode_tok_s", "server_prefill_tok_s", "draft_acceptance"].map(|metric| figure(case, metric, "mean")),
        [20.0, 200.0, 0.75]
    );
    assert!(case["metrics"]["decode_tok_s"].is_null() && warnings(case).contains("not-streamed"));
}

#[test]
fn each_fault_is_one_failed_request_with_its_reason() {
    let faults = [
        ("http", "HTTP 503: overloaded"),
        ("event", "the stream carried an error: engine died"),
        ("flat", "the stream carried an error: flat"),
        ("field", "the stream carried an error: old style"),
        ("cut", "the stream was cut"),
        ("unfinished", "the stream ended before the answer did"),
        ("abort", "with `abort`"),
        ("garbage", "not understood"),
        ("whole", "not an event stream"),
        ("silent", "timed out after 2s"),
        ("reset", "connection closed"),
    ];
    let server = scripted(|request, reply| {
        let fault = request.body["messages"][0]["content"].as_str().unwrap();
        match fault {
            "http" => return reply.send(503, "", r#"{"error":{"message":"overloaded"}}"#),
            "whole" => return reply.send(200, "", r#"{"choices":[{"message":{"content":"a"}}]}"#),
            "reset" => return reply.hang_up(),
            _ => reply.begin_stream(),
        }
        reply.event(delta("content", "a"));
        match fault {
            "event" => reply.event(json!({"error": {"message": "engine died"}})),
            "flat" => reply.event(json!({"object": "error", "message": "flat"})),
            "field" => reply.chunk("error: {\"message\":\"old style\"}\n\n"),
            "cut" => return reply.hang_up(),
            "unfinished" => return reply.chunk(""),
            "abort" => return finish(reply, "abort", usage(5, 1)),
            "garbage" => reply.event("{\"choices\":"),
            "silent" => return,
            _ => {}
        }
        finish(reply, "stop", usage(5, 1));
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; request-timeout \"2s\"; concurrency 4; slo-ttft \"1h\""));
    let ids = faults.iter().map(|(id, _)| *id).chain(["fine"]);
    sandbox.write("t.jsonl", ids.map(|id| format!("{}\n", json!({"id": id, "prompt": id}))).collect::<String>());
    let case = &sandbox.run(1)[0];
    assert_eq!((&case["status"], &case["requests"]), (&json!("partial"), &json!({"ok": 1, "failed": 11})));
    for (request, (id, reason)) in requests(&sandbox).iter().zip(faults) {
        assert!(request["task"] == id && request["error"].as_str().unwrap().contains(reason), "{request}");
    }
    assert_eq!(server.requests("completions").len(), 12, "nothing is sent twice");
    assert_eq!(figure(case, "ttft_ms", "n"), 1.0);
    assert_close(figure(case, "slo_met", "mean"), 1.0 / 12.0);
    assert_close(figure(case, "goodput_req_s", "pooled"), 1.0 / figure(case, "round_s", "mean"));
    sandbox.plan("report out").exits(0).says("11/12");
}

#[test]
fn missing_usage_is_flagged_and_chunks_are_not_taken_for_tokens() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        for text in ["one two", " th", "ree"] {
            reply.event(delta("content", text));
            pause(5);
        }
        finish(reply, "stop", Value::Null);
    });
    let case = &sandbox(&server, TASKS).run(0)[0];
    assert!(warnings(case).contains("usage-missing") && figure(case, "ttft_ms", "n") == 1.0);
    for metric in ["gen_tokens", "decode_tok_s", "prefill_tok_s", "total_gen_tok_s"] {
        assert!(case["metrics"][metric].is_null(), "{metric}");
    }

    let sandbox = sandbox(&server, &format!("{TASKS}; tokenizer \"words\""));
    sandbox.edit("p.kdl", "defaults", "model \"words\" path=\"tokenizer.json\"\ndefaults");
    let model = json!({"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"});
    sandbox.write(
        "tokenizer.json",
        json!({"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}).to_string(),
    );
    let case = &sandbox.run(0)[0];
    assert!(figure(case, "gen_tokens", "mean") == 3.0 && warnings(case).contains("an estimate"));
    assert_eq!(requests(&sandbox)[0]["counted_by"], "estimate");
}

#[test]
fn a_cache_hit_is_a_mismatch_unless_the_plan_allows_it() {
    let server = scripted(|request, reply| {
        reply.begin_stream();
        reply.event(delta("content", "4"));
        finish(
            reply,
            "stop",
            json!({"prompt_tokens": 37, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": request.body["cached"]}}),
        );
    });
    let cases = r#"case "repeat" { extra-body cached=36 }; case "template" { extra-body cached=27 }
        case "allowed" { extra-body cached=36; prompt-cache "auto" }; case "unknown" {}"#;
    let cases = sandbox(&server, &format!("{TASKS}; {cases}")).run(1);
    assert!(
        warnings(named(&cases, "p/repeat"))
            .contains("mismatch: prompt-cache: asked for off, observed 36 cached tokens")
    );
    assert!(["p/template", "p/allowed", "p/unknown"].iter().all(|name| named(&cases, name)["status"] == "ok"));
    assert!(warnings(named(&cases, "p/unknown")).contains("cache-unknown"));
}

/// Counts words and marks as tokens, adds two of its own, and takes `delay` to answer.
fn word_counter(request: &Request, reply: &mut Reply) {
    let body = &request.body;
    let prompt = body["prompt"].as_str().or(body["messages"][0]["content"].as_str()).unwrap();
    let tokens = 2 + prompt.split(' ').count() + prompt.matches([',', '.']).count();
    let generated = body["stop_at"].as_u64().or(body["max_tokens"].as_u64()).unwrap();
    reply.begin_stream();
    pause(body["delay"].as_u64().unwrap_or(0));
    (0..generated).for_each(|_| reply.event(json!({"choices": [{"text": "a"}]})));
    finish(reply, "length", usage(tokens + usize::from(body["miscount"] == true && tokens > 20), generated));
}

const SYNTHETIC: &str = r#"workload "synthetic"; prompt-tokens 50; gen-tokens 3"#;

/// Without the calibration's.
fn prompts(server: &Server) -> Vec<String> {
    let measured = server.requests("completions").into_iter().filter(|request| request.body["max_tokens"] != 1);
    measured.map(|request| request.body["prompt"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn synthetic_prompts_are_exact_and_new_to_a_running_server_every_time() {
    let server = scripted(word_counter);
    let sandbox = sandbox(&server, &format!("{SYNTHETIC}; concurrency 1 3; warmup 1; repetitions 2; launches 2"));
    let cases = sandbox.run(0);
    assert_eq!(cases[1]["requests"], json!({"ok": 12, "failed": 0}));
    assert_eq!((figure(&cases[1], "prompt_tokens", "min"), figure(&cases[1], "prompt_tokens", "max")), (50.0, 50.0));
    assert_eq!(figure(&cases[1], "total_gen_tok_s", "n"), 4.0);
    assert_eq!(sandbox.records("launch-start").len(), 2, "the cases share their launches");
    let openings: std::collections::BTreeSet<String> =
        prompts(&server).iter().map(|prompt| prompt.split(' ').take(6).collect()).collect();
    assert_eq!(openings.len(), 24);
    assert!(
        server
            .requests("completions")
            .iter()
            .all(|request| request.body["ignore_eos"] == true && request.body["model"] == "name")
    );
}

#[test]
fn other_counts_than_were_asked_for_are_mismatches() {
    let server = scripted(word_counter);
    let cases = sandbox(
        &server,
        &format!(
            "{SYNTHETIC}; case \"early\" {{ extra-body stop_at=2 }}; case \"long\" {{ extra-body miscount=#true }}"
        ),
    )
    .run(1);
    assert!(warnings(&cases[0]).contains("gen-tokens: asked for 3, observed 2"));
    assert!(warnings(&cases[1]).contains("prompt-tokens: asked for 50, observed 51"));
}

#[test]
fn a_shared_prefix_is_common_to_all_requests_and_leaves_an_unreported_prefill_unknown() {
    let server = scripted(word_counter);
    let case = &sandbox(&server, &format!("{SYNTHETIC}; shared-prefix 30; repetitions 2")).run(0)[0];
    let prompts = prompts(&server);
    let common = prompts[0].split(' ').zip(prompts[1].split(' ')).take_while(|(a, b)| a == b).count();
    assert!((22..=30).contains(&common), "{prompts:?}");
    assert!(case["metrics"]["prefill_tok_s"].is_null());
}

#[test]
fn a_server_with_only_a_chat_route_is_measured_through_it_and_says_so() {
    let server =
        scripted(
            |request, reply| {
                if request.path.contains("chat") { word_counter(request, reply) } else { reply.send(404, "", "") }
            },
        );
    let case = &sandbox(&server, SYNTHETIC).run(0)[0];
    assert!(warnings(case).contains("chat-route") && figure(case, "prompt_tokens", "mean") == 50.0);
}

/// The most requests that were in flight at once.
fn most_in_flight(requests: &[Value]) -> usize {
    let during = |time: u64| {
        requests
            .iter()
            .filter(|other| (other["sent_ns"].as_u64().unwrap()..other["end_ns"].as_u64().unwrap()).contains(&time))
            .count()
    };
    requests.iter().map(|request| during(request["sent_ns"].as_u64().unwrap())).max().unwrap()
}

#[test]
fn waves_drain_between_rounds_and_a_closed_loop_does_not() {
    for (load, drains) in [("waves", true), ("closed", false)] {
        let calls = AtomicU32::new(0);
        let server = scripted(move |request, reply| {
            // The first warm-up request, after the calibration's, is slow.
            pause(if calls.fetch_add(1, Ordering::SeqCst) == 1 { 1000 } else { 20 });
            word_counter(request, reply);
        });
        let sandbox =
            sandbox(&server, &format!("{SYNTHETIC}; load \"{load}\"; concurrency 2; warmup 1; repetitions 3"));
        let (case, requests) = (&sandbox.run(0)[0], requests(&sandbox));
        let warm = requests[..2].iter().map(|request| request["end_ns"].as_u64()).max().unwrap();
        assert_eq!(requests[2]["sent_ns"].as_u64() > warm, drains);
        assert_eq!(
            (most_in_flight(&requests), figure(case, "total_gen_tok_s", "n")),
            (2, if drains { 3.0 } else { 1.0 })
        );
    }
}

#[test]
fn arrivals_keep_their_schedule_while_the_server_falls_behind() {
    let one_at_a_time = Mutex::new(());
    let server = scripted(move |request, reply| {
        let _turn = one_at_a_time.lock().unwrap();
        word_counter(request, reply);
    });
    let sandbox = sandbox(&server, &format!("{SYNTHETIC}; rate 50; repetitions 8; extra-body delay=100"));
    let (case, requests) = (&sandbox.run(0)[0], requests(&sandbox));
    assert_close(figure(case, "offered_req_s", "mean"), 50.0);
    assert!(figure(case, "achieved_req_s", "mean") <= 11.0 && most_in_flight(&requests) > 2);
    assert!(figure(case, "scheduled_ttft_ms", "max") >= 660.0);
    assert_close(
        figure(case, "scheduled_ttft_ms", "mean"),
        figure(case, "ttft_ms", "mean") + figure(case, "send_lag_ms", "mean"),
    );
}

#[test]
fn a_client_that_is_held_up_says_so_and_counts_the_delay() {
    let pid = Arc::new(AtomicU32::new(0));
    let (ours, calls) = (pid.clone(), AtomicU32::new(0));
    let server = scripted(move |request, reply| {
        if calls.fetch_add(1, Ordering::SeqCst) == 1 {
            let plan = nix::unistd::Pid::from_raw(ours.load(Ordering::SeqCst) as i32);
            nix::sys::signal::kill(plan, nix::sys::signal::Signal::SIGSTOP).unwrap();
            pause(1000);
            nix::sys::signal::kill(plan, nix::sys::signal::Signal::SIGCONT).unwrap();
        }
        word_counter(request, reply);
    });
    let sandbox = sandbox(&server, &format!("{SYNTHETIC}; rate 2; repetitions 3"));
    let mut plan = sandbox
        .command("run p.kdl --out out")
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    pid.store(plan.id(), Ordering::SeqCst);
    assert!(plan.wait().unwrap().success());
    let case = &sandbox.cases("out")[0];
    assert!(warnings(case).contains("client-limit") && figure(case, "scheduled_ttft_ms", "max") >= 500.0, "{case}");
}

#[test]
fn a_known_server_has_its_cache_turned_off_and_the_key_stays_out_of_the_run() {
    let server = Server::start(|request, reply| match &*request.path {
        "/v1/models" => {
            reply.send(200, "", json!({"data": [{"id": "name", "owned_by": "vllm", "max_model_len": 900}]}).to_string())
        }
        "/v1/chat/completions" => {
            reply.send(401, "", json!({"error": format!("bad key {}", request.headers["authorization"])}).to_string())
        }
        _ => reply.send(404, "", ""),
    });
    let mut sandbox = sandbox(
        &server,
        &format!("{TASKS}; repetitions 2; thinking #false; extra-body seed=#null {{ chat_template_kwargs a=\"1\" }}"),
    );
    sandbox.edit("p.kdl", "/v1\"", "/v1\" api-key-env=\"KEY\"");
    sandbox.set("KEY", "sk-mark");
    let case = &sandbox.run(1)[0];
    assert!(
        case["status"] == "failed"
            && warnings(case).contains("HTTP 401: bad key Bearer [secret KEY]")
            && case["observed"]["context"] == 900
    );
    assert!(!sandbox.read("out/records.jsonl").contains("sk-mark"));
    let sent = server.requests("completions");
    assert!(sent[0].body["cache_salt"].is_string() && sent[0].body["cache_salt"] != sent[1].body["cache_salt"]);
    assert_eq!(
        (&sent[0].body["chat_template_kwargs"], sent[0].body.get("seed")),
        (&json!({"enable_thinking": false, "a": "1"}), None)
    );
}

#[test]
fn a_deadline_ends_requests_in_flight_and_an_absent_server_fails_its_cases() {
    let server = scripted(|_, reply| reply.begin_stream());
    let sandbox = sandbox(&server, &format!("{TASKS}; launch-timeout \"1s\"; repetitions 5"));
    let began = Instant::now();
    let case = &sandbox.run(1)[0];
    assert!(
        case["requests"] == json!({"ok": 0, "failed": 1}) && warnings(case).contains("launch-failed: timeout"),
        "{case} {:?}",
        began.elapsed()
    );

    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    sandbox.edit("p.kdl", &server.url, &format!("http://{unused}"));
    sandbox.plan("run p.kdl").exits(1).says("lost-server: cannot connect");
}

#[test]
fn verify_holds_samples_to_their_chunk_times_and_copes_without_them() {
    let server = scripted(word_counter);
    let sandbox = sandbox(&server, SYNTHETIC);
    sandbox.run(0);
    let chain = sandbox.read("out/records.jsonl");
    sandbox.forge(|records| first(records, "sample")["request"]["first_token_ns"] = json!(1));
    sandbox.plan("verify out").exits(1).says("chunk times do not agree");

    sandbox.write("out/records.jsonl", chain);
    sandbox.forge(|_| {});
    std::fs::remove_file(sandbox.path(&Sandbox::attachment_path(&sandbox.records("launch-end")[0]["files"]["chunks"])))
        .unwrap();
    sandbox.plan("verify out").exits(3).says("missing: `chunks`");
}
