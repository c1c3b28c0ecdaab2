//! How `plan` times requests to a running server, tested against a server whose every reply is scripted.
//!
//! A busy machine can only make a pause longer, so pauses are checked as lower bounds. Exact figures are checked
//! against the times that the run recorded.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::chain::first;
use crate::support::http::{Reply, Request, Server};
use crate::support::{Sandbox, assert_warns, figure, named};

/// The settings of a phase that runs the suite which `sandbox` writes.
pub const TASKS: &str = r#"workload "tasks"; suite "t.jsonl""#;

/// The settings of a phase with a small synthetic workload.
pub const SYNTHETIC: &str = r#"workload "synthetic"; prompt-tokens 50; gen-tokens 3"#;

/// Makes a chat event that adds text to one field of the answer, such as `content` or `reasoning`.
pub fn delta(field: &str, text: &str) -> Value {
    json!({"choices": [{"delta": {field: text}}]})
}

/// Ends a stream properly, with a finish reason and token counts.
pub fn finish(reply: &mut Reply, reason: &str, usage: Value) {
    reply.event(json!({"choices": [{"delta": {}, "finish_reason": reason}]}));
    reply.event(json!({"choices": [], "usage": usage}));
    reply.event("[DONE]");
    reply.chunk("");
}

/// Makes the token counts that a server reports at the end of a stream.
pub fn usage(prompt: usize, generated: u64) -> Value {
    json!({"prompt_tokens": prompt, "completion_tokens": generated})
}

pub fn pause_ms(milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds));
}

/// Starts a server that passes requests for completions to `answer`, and answers all others with 404.
pub fn scripted(answer: impl Fn(&Request, &mut Reply) + Send + Sync + 'static) -> Server {
    Server::start(move |request, reply| {
        if !request.path.ends_with("completions") {
            return reply.send(404, "", "");
        }
        answer(request, reply);
    })
}

/// Makes a sandbox whose `p.kdl` runs one phase on the server. It also holds `t.jsonl`, a suite of one task.
pub fn sandbox(server: &Server, phase: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", r#"{"id":"a","prompt":"What is two and two?"}"#);
    let head = format!("engine \"e\" kind=\"openai\" url=\"{}/v1\"\nmodel \"m\" served-as=\"name\"", server.url);
    let defaults = r#"defaults { engine "e"; model "m"; launches 1; repetitions 1; warmup 0 }"#;
    sandbox.write("p.kdl", format!("{head}\n{defaults}\nphase \"p\" {{ {phase} }}"));
    sandbox
}

/// Returns what the run in `out` recorded of each request.
pub fn recorded_requests(sandbox: &Sandbox) -> Vec<Value> {
    let mut requests = Vec::new();
    for sample in sandbox.records("sample") {
        requests.push(sample["request"].clone());
    }
    requests
}

/// Returns the time between two of a recorded request's timestamps.
pub fn seconds_between(request: &Value, from: &str, to: &str) -> f64 {
    (request[to].as_f64().unwrap() - request[from].as_f64().unwrap()) / 1e9
}

#[track_caller]
pub fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn every_oddity_of_a_stream_still_gives_the_true_figures() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        // Neither the role nor a comment is a token.
        reply.event(delta("role", "assistant"));
        reply.chunk(": keep-alive\n\n");
        pause_ms(150);

        // Each of the three events with text stands for four tokens.
        reply.event(delta("reasoning", "abcd"));
        pause_ms(100);

        // This event ends its lines with CRLF, and is cut in the middle of a character.
        let event = format!("data: {}\r\n\r\n", delta("content", "éé"));
        let (front, back) = event.as_bytes().split_at(event.find('é').unwrap() + 1);
        reply.chunk(front);
        pause_ms(20);
        reply.chunk(back);
        pause_ms(30);

        reply.event(delta("content", "efgh"));
        pause_ms(200);
        let counts =
            json!({"prompt_tokens": 50, "completion_tokens": 12, "prompt_tokens_details": {"cached_tokens": 20}});
        finish(reply, "stop", counts);
    });
    let sandbox = sandbox(&server, TASKS);
    let case = &sandbox.run(0)[0];
    let request = &recorded_requests(&sandbox)[0];

    let ttft = seconds_between(request, "sent_ns", "first_token_ns");
    let response = seconds_between(request, "sent_ns", "last_token_ns");
    let wall = seconds_between(request, "sent_ns", "end_ns");
    assert!(ttft >= 0.15);
    assert!(figure(case, "answer_ms", "mean") >= 270.0);
    assert!(response >= 0.3);
    assert_eq!(request["chunks"], 3);

    // Of the 50 prompt tokens, 30 were not cached. Of the 12 generated tokens, 8 came after the first chunk.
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

    let launch_end = &sandbox.records("launch-end")[0];
    let answer: Value = serde_json::from_str(&sandbox.attachment(&launch_end["files"]["answers"])).unwrap();
    assert_eq!(answer["reasoning"], "abcd");
    assert_eq!(answer["answer"], "ééefgh");
    assert_warns(case, "running-server");
}

#[test]
fn a_servers_own_decode_rate_leaves_out_the_first_token() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        let timings = json!({
            "cache_n": 0,
            "prompt_n": 40,
            "prompt_ms": 200,
            "predicted_n": 11,
            "predicted_ms": 500,
            "predicted_per_second": 22,
            "draft_n": 8,
            "draft_n_accepted": 6,
        });
        reply.event(
            json!({"choices": [{"delta": {"content": "all at once"}, "finish_reason": "stop"}], "timings": timings}),
        );
        reply.chunk("");
    });
    let case = &sandbox(&server, TASKS).run(0)[0];
    // The server says 22, but only 10 of its 11 tokens were decoded in that half second.
    assert_eq!(figure(case, "server_decode_tok_s", "mean"), 20.0);
    assert_eq!(figure(case, "server_prefill_tok_s", "mean"), 200.0);
    assert_eq!(figure(case, "draft_acceptance", "mean"), 0.75);
    assert!(case["metrics"]["decode_tok_s"].is_null());
    assert_warns(case, "not-streamed");
}

/// Fails in the way that the prompt names. Any other prompt gets a good answer.
fn fail_as_prompted(request: &Request, reply: &mut Reply) {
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
    let server = scripted(fail_as_prompted);
    let sandbox = sandbox(&server, &format!("{TASKS}; request-timeout \"2s\"; concurrency 4; slo-ttft \"1h\""));
    let mut suite = String::new();
    for (id, _) in faults {
        suite += &format!("{}\n", json!({"id": id, "prompt": id}));
    }
    suite += &format!("{}\n", json!({"id": "fine", "prompt": "fine"}));
    sandbox.write("t.jsonl", suite);

    let case = &sandbox.run(1)[0];
    assert_eq!(case["status"], "partial");
    assert_eq!(case["requests"], json!({"ok": 1, "failed": 11}));
    for (request, (id, reason)) in recorded_requests(&sandbox).iter().zip(faults) {
        assert_eq!(request["task"], id, "{request}");
        assert!(request["error"].as_str().unwrap().contains(reason), "{request}");
    }
    assert_eq!(server.requests("completions").len(), 12, "nothing is sent twice");
    assert_eq!(figure(case, "ttft_ms", "n"), 1.0);
    assert_close(figure(case, "slo_met", "mean"), 1.0 / 12.0);
    assert_close(figure(case, "goodput_req_s", "pooled"), 1.0 / figure(case, "round_s", "mean"));
    sandbox.plan("report out").exits(0).says("11/12");
}

/// Streams three words in three chunks, and reports no token counts.
fn answer_without_usage(_: &Request, reply: &mut Reply) {
    reply.begin_stream();
    for text in ["one two", " th", "ree"] {
        reply.event(delta("content", text));
        pause_ms(5);
    }
    finish(reply, "stop", Value::Null);
}

#[test]
fn missing_usage_is_flagged_and_chunks_are_not_taken_for_tokens() {
    let server = scripted(answer_without_usage);
    let case = &sandbox(&server, TASKS).run(0)[0];
    assert_warns(case, "usage-missing");
    assert_eq!(figure(case, "ttft_ms", "n"), 1.0);
    for metric in ["gen_tokens", "decode_tok_s", "prefill_tok_s", "total_gen_tok_s"] {
        assert!(case["metrics"][metric].is_null(), "{metric}");
    }
}

#[test]
fn missing_usage_is_estimated_with_the_plans_tokenizer() {
    let server = scripted(answer_without_usage);
    let sandbox = sandbox(&server, &format!("{TASKS}; tokenizer \"words\""));
    sandbox.edit("p.kdl", "defaults", "model \"words\" path=\"tokenizer.json\"\ndefaults");
    // This tokenizer makes one token of each word.
    let model = json!({"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"});
    let tokenizer = json!({"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model});
    sandbox.write("tokenizer.json", tokenizer.to_string());

    let case = &sandbox.run(0)[0];
    assert_eq!(figure(case, "gen_tokens", "mean"), 3.0);
    assert_warns(case, "an estimate");
    assert_eq!(recorded_requests(&sandbox)[0]["counted_by"], "estimate");
}

#[test]
fn a_cache_hit_is_a_mismatch_unless_the_plan_allows_it() {
    // Each case tells the server, through `extra-body`, how many cached tokens to report.
    let server = scripted(|request, reply| {
        reply.begin_stream();
        reply.event(delta("content", "4"));
        let details = json!({"cached_tokens": request.body["cached"]});
        finish(reply, "stop", json!({"prompt_tokens": 37, "completion_tokens": 1, "prompt_tokens_details": details}));
    });
    let declarations = r#"case "repeat" { extra-body cached=36 }; case "template" { extra-body cached=27 }
        case "allowed" { extra-body cached=36; prompt-cache "auto" }; case "unknown" {}"#;
    let cases = sandbox(&server, &format!("{TASKS}; {declarations}")).run(1);
    assert_warns(named(&cases, "p/repeat"), "mismatch: prompt-cache: asked for off, observed 36 cached tokens");
    for name in ["p/template", "p/allowed", "p/unknown"] {
        assert_eq!(named(&cases, name)["status"], "ok", "{name}");
    }
    assert_warns(named(&cases, "p/unknown"), "cache-unknown");
}

/// Answers like a model for which each word, comma and full stop is a token, and which adds two tokens of its own.
///
/// A plan can change its behaviour through `extra-body`:
/// - `delay` is how many milliseconds it waits before the first token.
/// - `stop_at` is how many tokens it generates, in place of `max_tokens`.
/// - `miscount` makes it report one token too many for a prompt of more than 20 tokens.
pub fn word_counter(request: &Request, reply: &mut Reply) {
    let body = &request.body;
    let prompt = body["prompt"].as_str().or(body["messages"][0]["content"].as_str()).unwrap();
    let mut prompt_tokens = 2 + prompt.split(' ').count() + prompt.matches([',', '.']).count();
    if prompt_tokens > 20 {
        prompt_tokens += body["miscount"].as_u64().unwrap_or(0) as usize;
    }
    let generated = body["stop_at"].as_u64().or(body["max_tokens"].as_u64()).unwrap();

    reply.begin_stream();
    pause_ms(body["delay"].as_u64().unwrap_or(0));
    for _ in 0..generated {
        reply.event(json!({"choices": [{"text": "a"}]}));
    }
    finish(reply, "length", usage(prompt_tokens, generated));
}

/// Returns the prompts that the server received. Calibration requests, which ask for one token, are left out.
fn workload_prompts(server: &Server) -> Vec<String> {
    let mut prompts = Vec::new();
    for request in server.requests("completions") {
        if request.body["max_tokens"] != 1 {
            prompts.push(request.body["prompt"].as_str().unwrap().to_owned());
        }
    }
    prompts
}

#[test]
fn synthetic_prompts_are_exact_and_new_to_a_running_server_every_time() {
    let server = scripted(word_counter);
    let sandbox = sandbox(&server, &format!("{SYNTHETIC}; concurrency 1 3; warmup 1; repetitions 2; launches 2"));
    let cases = sandbox.run(0);
    let three_at_once = &cases[1];
    assert_eq!(three_at_once["requests"], json!({"ok": 12, "failed": 0}));
    assert_eq!(figure(three_at_once, "prompt_tokens", "min"), 50.0);
    assert_eq!(figure(three_at_once, "prompt_tokens", "max"), 50.0);
    assert_eq!(figure(three_at_once, "total_gen_tok_s", "n"), 4.0);
    assert_eq!(sandbox.records("launch-start").len(), 2, "the cases share their launches");

    // Two launches of three rounds of 1 + 3 requests make 24 prompts, and no two of them begin alike.
    let mut openings = BTreeSet::new();
    for prompt in workload_prompts(&server) {
        let opening: String = prompt.split(' ').take(6).collect();
        openings.insert(opening);
    }
    assert_eq!(openings.len(), 24);

    for request in server.requests("completions") {
        assert_eq!(request.body["ignore_eos"], true);
        assert_eq!(request.body["model"], "name");
    }
}

#[test]
fn other_counts_than_were_asked_for_are_mismatches() {
    let server = scripted(word_counter);
    let declarations = r#"case "early" { extra-body stop_at=2 }; case "long" { extra-body miscount=5 }"#;
    let cases = sandbox(&server, &format!("{SYNTHETIC}; {declarations}")).run(1);
    assert_warns(&cases[0], "gen-tokens: asked for 3, observed 2");
    assert_warns(&cases[1], "prompt-tokens: asked for 50, observed 55");
}

#[test]
fn a_length_that_could_only_be_estimated_may_be_a_token_off() {
    let server = scripted(word_counter);
    let case = &sandbox(&server, &format!("{SYNTHETIC}; extra-body miscount=1")).run(0)[0];
    assert_eq!(figure(case, "prompt_tokens", "mean"), 51.0);
    assert_warns(case, "length-estimated");
}

#[test]
fn a_shared_prefix_is_common_to_all_requests_and_leaves_an_unreported_prefill_unknown() {
    let server = scripted(word_counter);
    let case = &sandbox(&server, &format!("{SYNTHETIC}; shared-prefix 30; repetitions 2")).run(0)[0];
    let prompts = workload_prompts(&server);
    let word_pairs = prompts[0].split(' ').zip(prompts[1].split(' '));
    let shared_words = word_pairs.take_while(|(left, right)| left == right).count();
    // Punctuation counts too, so 30 tokens can be fewer than 30 words.
    assert!((22..=30).contains(&shared_words), "{prompts:?}");
    assert!(case["metrics"]["prefill_tok_s"].is_null());
}

#[test]
fn a_server_with_only_a_chat_route_is_measured_through_it_and_says_so() {
    let server = scripted(|request, reply| {
        if !request.path.contains("chat") {
            return reply.send(404, "", "");
        }
        word_counter(request, reply);
    });
    let case = &sandbox(&server, SYNTHETIC).run(0)[0];
    assert_warns(case, "chat-route");
    assert_eq!(figure(case, "prompt_tokens", "mean"), 50.0);
}

/// Returns the largest number of requests that were in flight at once.
fn most_in_flight(requests: &[Value]) -> usize {
    let mut spans = Vec::new();
    for request in requests {
        spans.push(request["sent_ns"].as_u64().unwrap()..request["end_ns"].as_u64().unwrap());
    }
    let mut most = 0;
    for span in &spans {
        let in_flight = spans.iter().filter(|other| other.contains(&span.start)).count();
        most = most.max(in_flight);
    }
    most
}

#[test]
fn waves_drain_between_rounds_and_a_closed_loop_does_not() {
    for (load, drains, rounds) in [("waves", true, 3.0), ("closed", false, 1.0)] {
        let calls = AtomicU32::new(0);
        let server = scripted(move |request, reply| {
            // Call 0 is the calibration. Call 1, the first warm-up request, is made much slower than the rest.
            let call = calls.fetch_add(1, Ordering::SeqCst);
            pause_ms(if call == 1 { 1000 } else { 20 });
            word_counter(request, reply);
        });
        let sandbox =
            sandbox(&server, &format!("{SYNTHETIC}; load \"{load}\"; concurrency 2; warmup 1; repetitions 3"));
        let case = &sandbox.run(0)[0];
        let requests = recorded_requests(&sandbox);

        let warmup_end = requests[0]["end_ns"].as_u64().max(requests[1]["end_ns"].as_u64());
        let waited_for_warmup = requests[2]["sent_ns"].as_u64() > warmup_end;
        assert_eq!(waited_for_warmup, drains);
        assert_eq!(most_in_flight(&requests), 2);
        assert_eq!(figure(case, "total_gen_tok_s", "n"), rounds);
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
    let case = &sandbox.run(0)[0];
    assert_close(figure(case, "offered_req_s", "mean"), 50.0);
    assert!(figure(case, "achieved_req_s", "mean") <= 11.0);
    assert!(most_in_flight(&recorded_requests(&sandbox)) > 2);
    // The last request is due after 7 × 20 ms, and the server needs 8 × 100 ms to answer them all.
    assert!(figure(case, "scheduled_ttft_ms", "max") >= 660.0);
    assert_close(
        figure(case, "scheduled_ttft_ms", "mean"),
        figure(case, "ttft_ms", "mean") + figure(case, "send_lag_ms", "mean"),
    );
}

#[test]
fn a_client_that_is_held_up_says_so_and_counts_the_delay() {
    let plan_pid = Arc::new(AtomicU32::new(0));
    let pid_to_stop = plan_pid.clone();
    let calls = AtomicU32::new(0);
    let server = scripted(move |request, reply| {
        // At the first request after the calibration, `plan` is stopped for a second. It misses the next arrival.
        if calls.fetch_add(1, Ordering::SeqCst) == 1 {
            let plan = Pid::from_raw(pid_to_stop.load(Ordering::SeqCst) as i32);
            kill(plan, Signal::SIGSTOP).unwrap();
            pause_ms(1000);
            kill(plan, Signal::SIGCONT).unwrap();
        }
        word_counter(request, reply);
    });
    let sandbox = sandbox(&server, &format!("{SYNTHETIC}; rate 2; repetitions 3"));
    let mut plan = sandbox.start_silently("run p.kdl --out out");
    plan_pid.store(plan.id(), Ordering::SeqCst);
    assert!(plan.wait().unwrap().success());
    let case = &sandbox.cases("out")[0];
    assert_warns(case, "client-limit");
    assert!(figure(case, "scheduled_ttft_ms", "max") >= 500.0, "{case}");
}

/// Introduces itself as vLLM, and refuses every chat request with an error that repeats the API key.
fn vllm_that_rejects_the_key(request: &Request, reply: &mut Reply) {
    match request.path.as_str() {
        "/v1/models" => {
            let models = json!({"data": [{"id": "name", "owned_by": "vllm", "max_model_len": 900}]});
            reply.send(200, "", models.to_string());
        }
        "/v1/chat/completions" => {
            let error = format!("bad key {}", request.headers["authorization"]);
            reply.send(401, "", json!({"error": error}).to_string());
        }
        _ => reply.send(404, "", ""),
    }
}

#[test]
fn a_known_server_has_its_cache_turned_off_and_the_key_stays_out_of_the_run() {
    let server = Server::start(vllm_that_rejects_the_key);
    let mut sandbox = sandbox(
        &server,
        &format!("{TASKS}; repetitions 2; thinking #false; extra-body seed=#null {{ chat_template_kwargs a=\"1\" }}"),
    );
    sandbox.edit("p.kdl", "/v1\"", "/v1\" api-key-env=\"KEY\"");
    sandbox.set("KEY", "sk-mark");

    let case = &sandbox.run(1)[0];
    assert_eq!(case["status"], "failed");
    assert_warns(case, "HTTP 401: bad key Bearer [secret KEY]");
    assert_eq!(case["observed"]["context"], 900);
    assert!(!sandbox.read("out/records.jsonl").contains("sk-mark"));

    // A new salt for each request keeps vLLM from using its cache.
    let sent = server.requests("completions");
    assert!(sent[0].body["cache_salt"].is_string());
    assert_ne!(sent[0].body["cache_salt"], sent[1].body["cache_salt"]);

    // `extra-body` is merged into the request, and its null removes a field.
    assert_eq!(sent[0].body["chat_template_kwargs"], json!({"enable_thinking": false, "a": "1"}));
    assert_eq!(sent[0].body.get("seed"), None);
}

#[test]
fn a_deadline_ends_requests_in_flight_and_an_absent_server_fails_its_cases() {
    let server = scripted(|_, reply| reply.begin_stream());
    let sandbox = sandbox(&server, &format!("{TASKS}; launch-timeout \"1s\"; repetitions 5"));
    let began = Instant::now();
    let case = &sandbox.run(1)[0];
    assert_eq!(case["requests"], json!({"ok": 0, "failed": 1}), "{case} {:?}", began.elapsed());
    assert_warns(case, "launch-failed: timeout");

    // The listener is dropped at once, which leaves an address where nothing listens.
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
    sandbox.forge(|records| {
        let request = &mut first(records, "sample")["request"];
        request["first_token_ns"] = request["sent_ns"].clone();
    });
    sandbox.plan("verify out").exits(1).says("chunk times do not agree");

    // The true records are put back. A forgery that changes nothing restores the run hash too.
    sandbox.write("out/records.jsonl", chain);
    sandbox.forge(|_| {});
    sandbox.remove_attachment(&sandbox.records("launch-end")[0]["files"]["chunks"]);
    sandbox.plan("verify out").exits(3).says("missing: `chunks`");
}
