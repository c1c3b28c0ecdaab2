//! Keeping connections alive, and the times that the kernel's stamps give.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::served::{TASKS, delta, finish, pause_ms, recorded_requests, sandbox, scripted, usage};
use crate::support::http::{Reply, Request, Server};
use crate::support::{assert_warns, figure, warnings};

fn answer_at_once(_: &Request, reply: &mut Reply) {
    reply.begin_stream();
    reply.event(delta("content", "4"));
    finish(reply, "stop", usage(9, 1));
}

fn connections_used(server: &Server) -> usize {
    BTreeSet::from_iter(server.requests("completions").iter().map(|request| request.client_port)).len()
}

#[test]
fn connections_are_kept_under_every_load_unless_the_plan_wants_new_ones() {
    for load in
        ["concurrency 2; repetitions 12", r#"load "closed"; concurrency 2; requests 12"#, "rate 10; requests 12"]
    {
        let server = scripted(answer_at_once);
        let case = &sandbox(&server, &format!("{TASKS}; {load}")).run(0)[0];
        let used = connections_used(&server);
        assert!(used <= 6, "{used} connections under {load}");
        assert_eq!((figure(case, "reused_connections", "mean") * 12.0).round() as usize, 12 - used, "{load}");
        assert_eq!(case["settings"]["connections"], "keep-alive");

        let server = scripted(answer_at_once);
        sandbox(&server, &format!(r#"{TASKS}; {load}; connections "new""#)).run(0);
        assert_eq!(connections_used(&server), 12, "{load}");
    }
}

#[test]
fn a_diff_between_the_two_ways_says_so() {
    let server = scripted(answer_at_once);
    let sandbox = sandbox(&server, &format!("{TASKS}; repetitions 3"));
    sandbox.run(0);
    sandbox.plan("bless out --to golden.json").exits(0);
    // A golden from before the setting has the same key, and no word of connections.
    sandbox.edit("golden.json", r#""keeps_connections": true"#, r#""keeps_connections": false"#);
    let diff = sandbox.plan("diff golden.json out --exact-only --format json").exits(0).json();
    let change = &diff["changes"][0];
    assert_eq!([&change["what"], &change["old"], &change["new"]], ["connections", "new", "keep-alive"]);

    sandbox.edit("p.kdl", "repetitions 3", r#"repetitions 3; connections "new""#);
    sandbox.plan("run p.kdl --out other").exits(0);
    sandbox.plan("diff out other").exits(2).says("differs in connections");
}

#[test]
fn a_server_that_closes_after_every_answer_without_a_word_loses_no_request() {
    let server = scripted(|request, reply| {
        answer_at_once(request, reply);
        reply.hang_up();
    });
    let case = &sandbox(&server, &format!(r#"{TASKS}; load "closed"; concurrency 4; requests 40"#)).run(0)[0];
    assert_eq!((&case["requests"]["ok"], server.requests("completions").len()), (&Value::from(40), 40));
    assert_eq!(figure(case, "reused_connections", "max"), 0.0);
}

#[test]
fn only_a_request_that_the_server_never_read_is_sent_again_and_the_run_says_so() {
    let count = AtomicU32::new(0);
    let server = scripted(move |request, reply| match count.fetch_add(1, Ordering::Relaxed) {
        1 => {
            answer_at_once(request, reply);
            reply.close_on_next_request();
        }
        3 => reply.hang_up(),
        _ => answer_at_once(request, reply),
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; repetitions 5"));
    let case = &sandbox.run(1)[0];

    assert_eq!(server.requests("completions").len(), 5);
    let requests = recorded_requests(&sandbox);
    let resent = Vec::from_iter(requests.iter().map(|request| request["was_resent"] == true));
    assert_eq!(resent, [false, false, true, false, false]);
    assert_eq!(requests[3]["error"], "connection closed before a response came");
    assert_eq!(case["requests"]["failed"], 1);
    assert_warns(case, "resent: the server closed a kept connection without reading a request");
}

#[test]
fn a_kept_connection_does_not_shut_others_out_of_a_server_with_few_threads() {
    for load in ["repetitions 12", r#"load "closed"; requests 300"#] {
        let server = Server::start_with_one_thread(|request, reply| {
            if !request.path.ends_with("completions") {
                return reply.send(404, "", "");
            }
            pause_ms(10);
            answer_at_once(request, reply);
        });
        let case = &sandbox(&server, &format!("{TASKS}; concurrency 3; {load}")).run(0)[0];
        // Otherwise a request would wait for all of the others, or until a connection has been idle for 4 s.
        assert!(figure(case, "ttft_ms", "max") < 2500.0, "{load}: {}", case["metrics"]["ttft_ms"]);
    }
}

#[test]
fn the_client_does_not_delay_a_first_token_by_its_acknowledgements() {
    let server = scripted(|request, reply| {
        reply.wait_for_acknowledgements();
        answer_at_once(request, reply);
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; repetitions 40"));
    let case = &sandbox.run(0)[0];
    assert!(figure(case, "reused_connections", "mean") > 0.5, "{}", case["metrics"]["reused_connections"]);
    // The kernel's delay is at least 40 ms.
    assert!(figure(case, "ttft_ms", "median") < 35.0, "{}", case["metrics"]["ttft_ms"]);
}

/// Runs one request whose client is frozen for a second, during which the server sends this many chunks 100 ms apart.
fn case_with_frozen_client(chunks: u64) -> Value {
    let plan_pid = Arc::new(AtomicI32::new(0));
    let known_pid = plan_pid.clone();
    let server = scripted(move |_, reply| {
        let plan = Pid::from_raw(known_pid.load(Ordering::Relaxed));
        reply.begin_stream();
        pause_ms(100);
        kill(plan, Signal::SIGSTOP).unwrap();
        for _ in 0..chunks {
            pause_ms(100);
            reply.event(delta("content", " word"));
        }
        pause_ms(1000 - 100 * chunks);
        kill(plan, Signal::SIGCONT).unwrap();
        pause_ms(500);
        finish(reply, "length", usage(9, chunks));
    });
    let sandbox = sandbox(&server, TASKS);
    let mut plan = sandbox.start_silently("run p.kdl --out out");
    plan_pid.store(plan.id() as i32, Ordering::Relaxed);
    assert!(plan.wait().unwrap().success());
    sandbox.cases("out").remove(0)
}

#[test]
fn a_client_that_is_held_up_adds_nothing_to_a_latency() {
    let case = case_with_frozen_client(1);
    assert!((200.0..900.0).contains(&figure(&case, "ttft_ms", "mean")), "{}", case["metrics"]["ttft_ms"]);
    assert!(figure(&case, "client_lag_ms", "mean") >= 900.0, "{}", case["metrics"]["client_lag_ms"]);
    assert!(!warnings(&case).contains("client-limit"), "{}", warnings(&case));
}

#[test]
fn a_first_token_that_a_later_one_overtook_has_its_error_stated() {
    let case = case_with_frozen_client(9);
    // It was sent after 200 ms, and has the stamp of the last.
    assert!(figure(&case, "ttft_ms", "mean") >= 1000.0, "{}", case["metrics"]["ttft_ms"]);
    assert!(figure(&case, "ttft_error_ms", "mean") >= 800.0, "{}", case["metrics"]["ttft_error_ms"]);
    assert_warns(&case, "client-limit: the client was held up");
}

#[test]
fn many_streams_are_all_answered_and_a_fault_far_into_their_chain_is_found() {
    let server = scripted(answer_at_once);
    let sandbox = sandbox(&server, &format!(r#"{TASKS}; load "closed"; concurrency 96; requests 3000"#));
    assert_eq!(sandbox.run(0)[0]["requests"]["ok"], 3000);

    let mut lines: Vec<String> = sandbox.read("out/records.jsonl").lines().map(|line| format!("{line}\n")).collect();
    assert!(lines[..2900].concat().len() > 2 << 20, "the chain is read in batches of 1 MiB");
    lines.remove(2900);
    sandbox.write("out/records.jsonl", lines.concat());
    let said = sandbox.plan("verify out").exits(1).stdout;
    assert!(said.contains("record 2900 (line 2901 of records.jsonl): it has seq 2901"), "{said}");
}
