//! A run that is stopped in a long launch keeps what it has measured, and `--resume` sends only the rest.
//!
//! The server *stalls* at a request that the test chooses: it takes that request and never answers. So each signal
//! comes at a known point, however slow the machine is.

use std::collections::BTreeSet;
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::served::{self, TASKS, delta, finish, scripted, usage};
use crate::servers;
use crate::support::chain::first;
use crate::support::http::{Reply, Request, Server};
use crate::support::{ROOT, Sandbox, assert_warns, eventually, figure, sha256, warnings};

const RESUME: &str = "run p.kdl --out out --resume";

const TASK_COUNT: usize = 10;

/// What the server does with a request.
enum Treatment {
    Answer,
    Stall,
    Fail,
    /// It ends the stream after one token, as an engine that is shutting down does.
    CutOff,
}

/// Chooses a request's treatment by its prompt, and by how many requests came before it since the script was set.
type Script = Box<dyn Fn(&str, usize) -> Treatment + Send>;

struct ServerState {
    script: Script,
    received: usize,
}

/// A plan of one launch, and the server that it measures.
struct LongLaunch {
    sandbox: Sandbox,
    server: Server,
    state: Arc<Mutex<ServerState>>,
    stalled: Arc<AtomicUsize>,
}

impl LongLaunch {
    fn new(phase: &str) -> Self {
        let state = Arc::new(Mutex::new(ServerState { script: Box::new(|_, _| Treatment::Answer), received: 0 }));
        let stalled = Arc::new(AtomicUsize::new(0));
        let (server_state, server_stalled) = (state.clone(), stalled.clone());
        let server = scripted(move |request, reply| {
            let prompt = prompt_of(request);
            let mut state = server_state.lock().unwrap();
            let treatment = (state.script)(&prompt, state.received);
            state.received += 1;
            match treatment {
                Treatment::Answer => answer(reply, &prompt, "length"),
                Treatment::CutOff => answer(reply, &prompt, "abort"),
                Treatment::Fail => reply.send(500, "", "overloaded"),
                Treatment::Stall => _ = server_stalled.fetch_add(1, Ordering::SeqCst),
            }
        });
        let sandbox = served::sandbox(&server, phase);
        let mut suite = String::new();
        for number in 0..TASK_COUNT {
            suite += &format!("{}\n", json!({"id": format!("t{number}"), "prompt": format!("Task {number}")}));
        }
        sandbox.write("t.jsonl", suite);
        Self { sandbox, server, state, stalled }
    }

    /// Has three cases of ten tasks, which are sent one at a time.
    fn of_three_cases(more_settings: &str) -> Self {
        Self::new(&format!("{TASKS}; max-tokens 3 4 5; {more_settings}"))
    }

    fn set_script(&self, script: impl Fn(&str, usize) -> Treatment + Send + 'static) {
        *self.state.lock().unwrap() = ServerState { script: Box::new(script), received: 0 };
        self.stalled.store(0, Ordering::SeqCst);
    }

    /// Starts or resumes the run, and sends the signal once this many requests are stalled.
    fn stop_when_stalled(&self, stalled: usize, signal: Signal) {
        let plan = self.sandbox.start(RESUME, "log");
        eventually("the server to stall", || (self.stalled.load(Ordering::SeqCst) >= stalled).then_some(()));
        stop(plan, signal);
    }

    /// Starts or resumes the run, and sends the signal during the request that follows `answered` others.
    fn stop_after(&self, answered: usize, signal: Signal) {
        self.set_script(move |_, earlier| if earlier < answered { Treatment::Answer } else { Treatment::Stall });
        self.stop_when_stalled(1, signal);
    }

    /// Resumes the run to its end, and returns how many requests that took.
    #[track_caller]
    fn finish(&self, exit_code: i32) -> usize {
        self.set_script(|_, _| Treatment::Answer);
        self.sandbox.plan(RESUME).exits(exit_code);
        self.sandbox.fits_schema();
        self.state.lock().unwrap().received
    }

    /// Returns each case's status and its number of good requests in the unsealed run, sorted.
    #[track_caller]
    fn progress(&self) -> Vec<(String, u64)> {
        let report = self.sandbox.plan("report out --format json").exits(3).json();
        let mut progress = Vec::new();
        for case in report["cases"].as_array().unwrap() {
            assert_eq!(case["requests"]["failed"], 0, "{case:#}");
            progress.push((case["status"].as_str().unwrap().to_owned(), case["requests"]["ok"].as_u64().unwrap()));
        }
        progress.sort();
        progress
    }

    fn sample_rows(&self) -> Vec<Value> {
        self.sandbox.plan("report out --format json --samples").json().as_array().unwrap().clone()
    }

    /// Checks that the run verifies, and that each of its cases has every task once, in one launch.
    #[track_caller]
    fn assert_complete(&self) -> Vec<Value> {
        let cases = self.sandbox.cases("out");
        for case in &cases {
            assert_eq!((&case["status"], &case["launches"]), (&json!("ok"), &json!(1)), "{case:#}");
            assert_eq!(case["requests"], json!({"ok": TASK_COUNT, "failed": 0}));
            assert_eq!(case["metrics"]["ttft_ms"]["launch_means"].as_array().unwrap().len(), 1);
            assert_eq!(figure(case, "chunk_gap_ms", "n"), 2.0 * TASK_COUNT as f64);
        }
        let rows = self.sample_rows();
        let distinct: BTreeSet<String> = rows.iter().map(|row| format!("{} {}", row["case"], row["task"])).collect();
        assert_eq!((rows.len(), distinct.len()), (cases.len() * TASK_COUNT, cases.len() * TASK_COUNT));
        cases
    }
}

fn prompt_of(request: &Request) -> String {
    let body = &request.body;
    body["prompt"].as_str().or(body["messages"][0]["content"].as_str()).unwrap().to_owned()
}

/// Streams three tokens that depend on the prompt. Each word, comma and full stop of the prompt counts as a token.
fn answer(reply: &mut Reply, prompt: &str, finish_reason: &str) {
    reply.begin_stream();
    for token in ["To ", &sha256(prompt)[..4], " yes"] {
        reply.event(delta("content", token));
    }
    let prompt_tokens = 2 + prompt.split(' ').count() + prompt.matches([',', '.']).count();
    finish(reply, finish_reason, usage(prompt_tokens, 3));
}

#[track_caller]
fn stop(mut plan: Child, signal: Signal) {
    kill(Pid::from_raw(plan.id() as i32), signal).unwrap();
    let expected = if signal == Signal::SIGKILL { None } else { Some(128 + signal as i32) };
    assert_eq!(plan.wait().unwrap().code(), expected);
}

fn statuses(expected: &[(&str, u64)]) -> Vec<(String, u64)> {
    expected.iter().map(|(status, requests)| ((*status).to_owned(), *requests)).collect()
}

fn position_of(records: &[Value], kind: &str) -> usize {
    records.iter().position(|record| record["type"] == kind).unwrap()
}

#[test]
fn a_signal_keeps_every_answered_request_and_a_kill_every_finished_case() {
    for (signal, answered, kept) in [
        (Signal::SIGTERM, 0, [("partial", 0), ("partial", 0), ("partial", 0)]),
        (Signal::SIGTERM, 10, [("ok", 10), ("partial", 0), ("partial", 0)]),
        (Signal::SIGTERM, 29, [("ok", 10), ("ok", 10), ("partial", 9)]),
        (Signal::SIGINT, 4, [("partial", 0), ("partial", 0), ("partial", 4)]),
        (Signal::SIGKILL, 4, [("partial", 0), ("partial", 0), ("partial", 0)]),
        (Signal::SIGKILL, 10, [("ok", 10), ("partial", 0), ("partial", 0)]),
        (Signal::SIGKILL, 27, [("ok", 10), ("ok", 10), ("partial", 0)]),
    ] {
        let launch = LongLaunch::of_three_cases("");
        launch.stop_after(answered, signal);
        assert_eq!(launch.progress(), statuses(&kept), "{signal} after {answered}");
        let kept_requests: usize = kept.iter().map(|(_, requests)| *requests as usize).sum();
        assert_eq!(launch.sample_rows().len(), kept_requests);
        assert_eq!(launch.finish(0), 3 * TASK_COUNT - kept_requests);
        launch.assert_complete();
    }
}

#[test]
fn a_launch_that_is_stopped_again_and_again_gives_what_an_unbroken_one_does() {
    let launch = LongLaunch::of_three_cases("");
    launch.stop_after(3, Signal::SIGTERM);
    launch.stop_after(4, Signal::SIGTERM);
    assert!(launch.sandbox.read("log").contains("1 launch left, of which the first is partly done"));
    launch.stop_after(2, Signal::SIGKILL);
    assert_eq!(launch.progress(), statuses(&[("partial", 0), ("partial", 0), ("partial", 7)]));
    launch.stop_after(8, Signal::SIGKILL);
    launch.stop_after(16, Signal::SIGTERM);
    assert_eq!(launch.progress(), statuses(&[("ok", 10), ("ok", 10), ("partial", 6)]));
    assert_eq!(launch.finish(0), 4);
    for case in launch.assert_complete() {
        assert_warns(&case, "interrupted-launch");
    }

    // The answers of every part are there, and are those of a run that was never stopped.
    let sandbox = &launch.sandbox;
    sandbox.plan("run p.kdl --out unbroken").exits(0);
    sandbox.plan("bless out --to stopped.json").exits(0);
    sandbox.plan("bless unbroken --to unbroken.json").exits(0);
    for number in 0..TASK_COUNT {
        let text = format!("To {} yes", &sha256(format!("Task {number}"))[..4]);
        let counts = ["stopped.json", "unbroken.json"].map(|golden| sandbox.read(golden).matches(&text).count());
        assert_eq!(counts, [3, 3], "{text}");
    }
    let script = Command::new("python3").arg(format!("{ROOT}/docs/check_run.py")).arg(sandbox.path("out")).output();
    assert_eq!(String::from_utf8(script.unwrap().stdout).unwrap(), sandbox.read("out/run-hash"));
}

#[test]
fn a_kill_after_the_last_case_leaves_nothing_to_send() {
    let launch = LongLaunch::of_three_cases("");
    launch.finish(0);
    let end = &launch.sandbox.records("launch-end")[0];
    assert_eq!(end["cases"].as_array().unwrap().len(), 3);
    assert_eq!(launch.sandbox.attachment(&end["files"]["answers"]).lines().count(), 3 * TASK_COUNT);
    assert!(!warnings(&launch.assert_complete()[0]).contains("interrupted-launch"));

    launch.sandbox.forge(|records| records.truncate(position_of(records, "launch-end")));
    launch.sandbox.tool("rm out/run-hash");
    assert_eq!(launch.finish(0), 0);
    launch.assert_complete();
}

#[test]
fn a_divided_case_warms_up_again_and_no_figure_spans_its_two_clocks() {
    let launch = LongLaunch::new(&format!("{TASKS}; warmup 1"));
    launch.stop_after(TASK_COUNT + 6, Signal::SIGTERM);
    assert_eq!(launch.finish(0), TASK_COUNT + 4);
    let case = &launch.assert_complete()[0];

    let mut seconds = 0.0;
    for attempt in [0, 1] {
        let mut samples = launch.sandbox.records("sample");
        samples.retain(|sample| sample["attempt"] == attempt && sample["warmup"] == false);
        let sent_ns = samples[0]["request"]["sent_ns"].as_f64().unwrap();
        seconds += (samples.last().unwrap()["request"]["end_ns"].as_f64().unwrap() - sent_ns) / 1e9;
    }
    let true_rate = 3.0 * TASK_COUNT as f64 / seconds;
    assert!((figure(case, "total_gen_tok_s", "mean") / true_rate - 1.0).abs() < 1e-9, "{true_rate}: {case:#}");
    assert_eq!((figure(case, "total_gen_tok_s", "n"), figure(case, "mean_concurrency", "n")), (1.0, 1.0));
    assert_eq!(case["metrics"]["round_s"], Value::Null);
}

#[test]
fn with_requests_in_parallel_only_those_before_the_first_unanswered_one_are_kept() {
    let launch = LongLaunch::new(&format!("{TASKS}; concurrency 2"));
    // The lane that is not stuck at task 5 goes on to task 9.
    launch.set_script(|prompt, _| if prompt.ends_with(['5', '9']) { Treatment::Stall } else { Treatment::Answer });
    launch.stop_when_stalled(2, Signal::SIGTERM);
    assert_eq!(launch.progress(), statuses(&[("partial", 4)]));
    assert_eq!(launch.finish(0), 6);
    launch.assert_complete();
}

#[test]
fn a_synthetic_case_keeps_whole_waves() {
    let launch =
        LongLaunch::new(r#"workload "synthetic"; prompt-tokens 50; gen-tokens 3; concurrency 3; repetitions 4"#);
    launch.finish(0);
    let setup_calls = launch.server.requests("completions").len() - 12;
    launch.sandbox.tool("rm -r out");

    launch.stop_after(setup_calls + 8, Signal::SIGTERM);
    assert_eq!(launch.progress(), statuses(&[("partial", 6)]));
    assert_eq!(launch.finish(0), setup_calls + 6);
    let case = &launch.sandbox.cases("out")[0];
    assert_eq!(case["requests"], json!({"ok": 12, "failed": 0}));
    assert_eq!((figure(case, "round_s", "n"), figure(case, "total_gen_tok_s", "n")), (4.0, 4.0));
}

#[test]
fn a_failure_before_the_signal_counts_and_is_not_sent_again() {
    let launch = LongLaunch::new(TASKS);
    launch.set_script(|_, earlier| match earlier {
        1 => Treatment::Fail,
        4 => Treatment::Stall,
        _ => Treatment::Answer,
    });
    launch.stop_when_stalled(1, Signal::SIGTERM);
    assert_eq!(launch.finish(1), 6);
    assert_eq!(launch.sandbox.cases("out")[0]["requests"], json!({"ok": 9, "failed": 1}));
}

#[test]
fn an_answer_that_the_engine_cut_off_as_the_signal_came_is_sent_again() {
    let launch = LongLaunch::new(TASKS);
    let plan_id = Arc::new(AtomicUsize::new(0));
    let known_id = plan_id.clone();
    launch.set_script(move |_, earlier| {
        if earlier != 4 {
            return if earlier < 4 { Treatment::Answer } else { Treatment::Stall };
        }
        let id = eventually("the id of plan", || Some(known_id.load(Ordering::SeqCst)).filter(|id| *id > 0));
        kill(Pid::from_raw(id as i32), Signal::SIGTERM).unwrap();
        Treatment::CutOff
    });
    let mut plan = launch.sandbox.start(RESUME, "log");
    plan_id.store(plan.id() as usize, Ordering::SeqCst);
    assert_eq!(plan.wait().unwrap().code(), Some(143));
    assert_eq!(launch.finish(0), 6);
    assert_eq!(launch.assert_complete()[0]["finish_reasons"], json!({"length": 10}));
}

/// Edits the stand-in for vLLM so that it runs these lines of Python before it answers a request for a completion.
fn before_each_answer(sandbox: &Sandbox, lines: &[&str]) {
    let counting = "        answered += 1\n";
    let indented: String = lines.iter().map(|line| format!("        {line}\n")).collect();
    sandbox.edit("venv/bin/vllm", counting, &format!("{counting}{indented}"));
}

/// Python that stalls for good once the run has a checkpoint, unless it has done so before.
const STALL_ONCE: [&str; 3] = [
    r#"if '"checkpoint"' in open("out/records.jsonl").read() and not os.path.exists("stalled"):"#,
    r#"    print("stalled", file=open("stalled", "w"), flush=True)"#,
    "    time.sleep(600)",
];

#[test]
fn a_kept_case_is_checked_against_what_its_engine_was_seen_to_do() {
    let sandbox = servers::sandbox(r#"phase "p" { gen-tokens 1 2; context 512; env FAULT="halve" }"#);
    before_each_answer(&sandbox, &STALL_ONCE);
    let plan = sandbox.start(RESUME, "log");
    sandbox.await_text("stalled", "stalled");
    stop(plan, Signal::SIGKILL);
    sandbox.plan(RESUME).exits(1);
    assert_eq!(sandbox.records("launch-start")[1]["cases"].as_array().unwrap().len(), 1);
    for case in sandbox.cases("out") {
        assert_eq!(case["status"], "mismatch");
        assert_warns(&case, "context: asked for 512, observed 256");
        assert_eq!(case["observed"]["kv-pool-tokens"], 639_838);
        assert!(figure(&case, "load_s", "mean") >= 0.3);
    }
}

#[test]
fn a_retried_attempt_loses_its_own_checkpoints_and_no_earlier_ones() {
    let sandbox = servers::sandbox(r#"phase "p" { gen-tokens 1 2 3; retries 1 }"#);
    before_each_answer(&sandbox, &STALL_ONCE);
    let die_once = [
        r#"if open("out/records.jsonl").read().count('"checkpoint"') == 2 and not os.path.exists("died"):"#,
        r#"    open("died", "w").close()"#,
        "    os.kill(worker.pid, 9)",
        "    os._exit(9)",
    ];
    before_each_answer(&sandbox, &die_once);
    let plan = sandbox.start(RESUME, "log");
    sandbox.await_text("stalled", "stalled");
    stop(plan, Signal::SIGKILL);
    sandbox.plan(RESUME).exits(0);

    let starts = sandbox.records("launch-start");
    let case_counts: Vec<usize> = starts.iter().map(|start| start["cases"].as_array().unwrap().len()).collect();
    assert_eq!(case_counts, [3, 2, 2]);
    for case in sandbox.cases("out") {
        assert_eq!((&case["launches"], &case["requests"]["ok"]), (&json!(1), &json!(2)), "{case:#}");
    }
}

#[test]
fn verify_rejects_forged_checkpoints() {
    let launch = LongLaunch::of_three_cases("");
    launch.stop_after(14, Signal::SIGTERM);
    launch.finish(0);
    let sandbox = &launch.sandbox;
    let honest = sandbox.read("out/records.jsonl");

    type Forgery = fn(&mut Vec<Value>);
    let forgeries: [(Forgery, &str); 9] = [
        (|records| first(records, "checkpoint")["outcome"]["samples"] = json!(9), "should have 9 samples, but has 10"),
        (|records| first(records, "sample")["request"]["index"] = json!(1), "where request 0 of round 0 is due"),
        (|records| first(records, "sample")["request"]["chunks"] = json!(99), "chunk times do not agree"),
        (|records| first(records, "checkpoint")["attempt"] = json!(1), "not under way"),
        (
            |records| {
                let position = position_of(records, "checkpoint");
                records.insert(position, records[position].clone());
            },
            "a second checkpoint",
        ),
        // Without its checkpoint, the first case is left out of the second attempt.
        (|records| _ = records.remove(position_of(records, "checkpoint")), "with other cases"),
        // The finished case is measured twice.
        (
            |records| {
                let all_cases = first(records, "launch-start")["cases"].clone();
                let resumed = position_of(records, "resume");
                first(&mut records[resumed..], "launch-start")["cases"] = all_cases;
            },
            "with other cases",
        ),
        // The second attempt begins with a request that is already kept.
        (
            |records| {
                let resumed = position_of(records, "resume");
                first(&mut records[resumed..], "sample")["request"]["index"] = json!(3);
            },
            "where request 4 of round 0 is due",
        ),
        // The last of the four kept requests is dropped, but its chunk times are not.
        (
            |records| {
                let checkpoint = position_of(records, "interrupt") - 1;
                records[checkpoint]["outcome"]["samples"] = json!(3);
                records.remove(checkpoint - 1);
            },
            "more lines than it has requests",
        ),
    ];
    for (forgery, fault) in forgeries {
        sandbox.forge(forgery);
        sandbox.plan("verify out").exits(1).says(fault);
        sandbox.write("out/records.jsonl", &honest);
    }
}

#[test]
fn verify_rejects_surplus_chunk_times_and_a_skip_during_a_launch() {
    let launch = LongLaunch::new(TASKS);
    launch.finish(0);
    let sandbox = &launch.sandbox;
    let honest = sandbox.read("out/records.jsonl");

    let doubled = sandbox.attachment(&sandbox.records("launch-end")[0]["files"]["chunks"]).repeat(2);
    let digest = json!(sha256(&doubled));
    sandbox.write(&Sandbox::attachment_path(&digest), doubled);
    sandbox.forge(|records| first(records, "launch-end")["files"]["chunks"] = digest);
    sandbox.plan("verify out").exits(1).says("more lines than it has requests");

    sandbox.write("out/records.jsonl", honest);
    sandbox.forge(|records| {
        let position = position_of(records, "sample");
        let sample = &records[position];
        let skip = json!({"type": "skip", "time": sample["time"], "case": sample["case"], "reason": "slow"});
        records.insert(position, skip);
    });
    sandbox.plan("verify out").exits(1).says("while launch 0 is under way");
}
