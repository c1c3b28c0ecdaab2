//! Searching for the load that a server holds.
//!
//! Most of these servers refuse what is beyond their capacity, so that the answer does not depend on the machine.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::served::{TASKS, delta, finish, pause_ms, sandbox, scripted, usage};
use crate::support::chain::{first, is_conclusion, verify_unsealed};
use crate::support::http::{Reply, Server};
use crate::support::{Sandbox, figure};

const CLIENTS: &str = r#"slo-ttft "30s"; capacity "concurrency" from=1 to=32 meet="90%""#;

fn answer(reply: &mut Reply) {
    reply.begin_stream();
    reply.event(delta("content", "4"));
    finish(reply, "stop", usage(9, 1));
}

/// Starts a server that works on `slots` requests at once, and refuses any more.
fn with_slots(slots: Arc<AtomicU32>) -> Server {
    let working = AtomicU32::new(0);
    Server::start(move |request, reply| {
        if request.path.ends_with("/models") {
            return reply.send(200, "", json!({"data": [{"id": "name"}]}).to_string());
        } else if !request.path.ends_with("completions") {
            return reply.send(404, "", "");
        }
        if working.fetch_update(SeqCst, SeqCst, |count| (count < slots.load(SeqCst)).then_some(count + 1)).is_err() {
            return reply.send(503, "", "busy");
        }
        pause_ms(40);
        working.fetch_sub(1, SeqCst);
        answer(reply);
    })
}

fn slots(count: u32) -> Arc<AtomicU32> {
    Arc::new(AtomicU32::new(count))
}

fn decisions(sandbox: &Sandbox, run: &str) -> Value {
    sandbox.plan(&format!("report {run} --format json")).json()["decisions"].take()
}

#[test]
fn neighbouring_numbers_of_clients_are_the_answer_and_lead_every_report() {
    let server = with_slots(slots(3));
    let sandbox = sandbox(&server, &format!("{TASKS}; {CLIENTS}; cost-per-hour 2"));
    let sentence = "pass: The server holds 3 clients, but not 4 clients, with 90% of requests within TTFT 30s.";
    let outcome = sandbox.plan("run p.kdl --out out").exits(0).says("; the capacity is between 3 and 4; at most ");
    assert!(outcome.stdout.split("\n\n").nth(1).unwrap().starts_with(sentence), "{}", outcome.stdout);
    assert!(outcome.stdout.contains("Warnings on these figures, explained below: cache-unknown"));
    sandbox.fits_schema();
    sandbox.plan("report out --format md").says("The server holds 3 clients").says("p99 TTFT ms");
    let page = sandbox.plan("report out --format html").says(sentence).says("TTFT against load");
    page.says(">objective<").says(">holds 3 clients<").says("How the search went");
    sandbox.plan("list .").says("holds 3 clients");

    let decision = &decisions(&sandbox, "out")[0];
    for (field, value) in [("kind", json!("capacity")), ("decided", json!(true)), ("setting", json!("concurrency"))] {
        assert_eq!(decision[field], value);
    }
    assert_eq!([&decision["low"], &decision["high"]], [3.0, 4.0]);
    for level in decision["levels"].as_array().unwrap() {
        let is_within_slots = level["value"].as_f64().unwrap() <= 3.0;
        assert_eq!([level["holds"] == true, level["met"] == 1.0], [is_within_slots; 2], "{level}");
    }

    let samples = sandbox.plan("report out --format json --samples").json();
    for level in decision["levels"].as_array().unwrap() {
        let is_at_level = |sample: &&Value| sample["concurrency"].as_f64() == level["value"].as_f64();
        assert_eq!(samples.as_array().unwrap().iter().filter(is_at_level).count(), level["requests"], "{level}");
    }

    // The case has the figures of the level that holds, and the refusals at other levels are no finding.
    let case = &sandbox.cases("out")[0];
    assert_eq!([&case["status"], &case["settings"]["concurrency"]], [&json!("ok"), &json!(3)]);
    assert_eq!(case["requests"]["failed"], 0);
    let tokens_an_hour = 3600.0 * figure(case, "total_gen_tok_s", "min");
    assert!((figure(case, "cost_per_million_tokens", "max") * tokens_an_hour / 2e6 - 1.0).abs() < 1e-9);
}

#[test]
fn a_rate_beyond_what_a_queue_serves_never_holds_although_its_waits_are_still_short() {
    let free_at = Mutex::new(Instant::now());
    let server = scripted(move |_, reply| {
        let done_at = {
            let mut free_at = free_at.lock().unwrap();
            *free_at = free_at.max(Instant::now()) + Duration::from_millis(25);
            *free_at
        };
        std::thread::sleep(done_at.saturating_duration_since(Instant::now()));
        answer(reply);
    });
    let search = r#"slo-ttft "1m"; budget "1m"; capacity "rate" from=20 to=200 meet="90%" precision="50%""#;
    let sandbox = sandbox(&server, &format!("{TASKS}; {search}"));
    sandbox.plan("run p.kdl --out out");
    sandbox.plan("verify out").exits(0);
    let decision = &decisions(&sandbox, "out")[0];
    assert!(decision["low"].as_f64().unwrap() <= 40.0, "{decision}");
    assert!(decision["plateau"].as_f64().unwrap() <= 42.0, "{decision}");
    assert!(decision["levels"].as_array().unwrap().iter().all(|level| level["met"] == 1.0), "{decision}");
}

#[test]
fn a_report_names_the_rate_at_which_random_requests_really_came() {
    let server = scripted(|_, reply| answer(reply));
    let search = r#"load "poisson"; slo-ttft "30s"; capacity "rate" from=20 to=20 meet="50%""#;
    let sandbox = sandbox(&server, &format!("{TASKS}; {search}"));
    let outcome = sandbox.plan("run p.kdl --out out").exits(0);
    let sent = decisions(&sandbox, "out")[0]["levels"][0]["metrics"]["offered_req_s"]["mean"].as_f64().unwrap();
    let is_named = outcome.stdout.contains(&format!("those that were measured came at {sent:.2} req/s"));
    assert_eq!(is_named, (sent / 20.0 - 1.0).abs() > 0.02, "{sent} in {}", outcome.stdout);
}

#[test]
fn each_other_axis_gets_its_own_answer_and_a_requirement_is_part_of_what_must_hold() {
    let server = with_slots(slots(2));
    let cases = r#"case "any" {}; case "quick" { max-tokens 9; require "ttft_ms" stat="p90" below=20 }"#;
    let sandbox = sandbox(&server, &format!("{TASKS}; {CLIENTS}; {cases}"));
    let outcome = sandbox.plan("run p.kdl --out out").exits(1).says("pass in p/any: The server holds 2 clients");
    outcome.says("fail in p/quick: The server does not hold 1 client").says("ttft_ms.p90 below 20; lower `from`");
    let quick = &decisions(&sandbox, "out")[1];
    assert_eq!([&quick["low"], &quick["high"], &quick["decided"]], [&Value::Null, &json!(1.0), &json!(true)]);
}

#[test]
fn a_budget_that_ends_first_is_undecided_and_says_how_much_more_it_would_take() {
    let server = with_slots(slots(3));
    let search = r#"slo-ttft "30s"; budget "4s"; capacity "concurrency" to=4 meet="99.9%""#;
    let sandbox = sandbox(&server, &format!("{TASKS}; {search}"));
    sandbox.plan("run p.kdl --out out").exits(3).says("undecided: ").says("would take at least");
    sandbox.plan("verify out").exits(0);
    let decision = &decisions(&sandbox, "out")[0];
    assert_eq!([&decision["low"], &decision["decided"]], [&Value::Null, &json!(false)]);
    assert!(decision["more_seconds"].as_f64().unwrap() > 4.0, "{decision}");
}

#[test]
fn a_load_that_the_client_cannot_send_is_not_blamed_on_the_server() {
    let server = scripted(|_, reply| {
        pause_ms(300);
        answer(reply);
    });
    let sandbox = sandbox(&server, &format!(r#"{TASKS}; slo-ttft "30s"; capacity "rate" from=400 to=400"#));
    let outcome = sandbox.plan_under("-n 100", "run p.kdl --out out");
    outcome.exits(3).says("this machine could not send 400 req/s in time");
    assert_eq!(decisions(&sandbox, "out")[0]["high"], Value::Null);
}

#[test]
fn a_killed_search_goes_on_and_a_forged_one_is_refused() {
    let server = with_slots(slots(3));
    let sandbox = sandbox(&server, &format!("{TASKS}; {CLIENTS}"));
    let mut run = sandbox.start("run p.kdl --out out", "log");
    sandbox.await_text("log", "at 2 clients");
    run.kill().unwrap();
    run.wait().unwrap();
    sandbox.plan("report out").exits(3).says("the run stopped before it had an answer");
    sandbox.plan("run p.kdl --out out --resume").exits(0).says("holds 3 clients, but not 4");
    let visits_to_one = sandbox.records("commit").into_iter().filter(|commit| commit["visit"]["value"] == 1.0);
    assert_eq!(visits_to_one.count(), 1);

    let honest = sandbox.all_records();
    let forgeries: [fn(&mut Vec<Value>); 3] = [
        |records| first(records, "decision")["capacities"][0]["low"] = json!(4.0),
        |records| first(records, "commit")["visit"]["value"] = json!(2.0),
        // The search is made to end before its last visit.
        |records| {
            let commits = Vec::from_iter((0..records.len()).filter(|place| records[*place]["type"] == "commit"));
            records.drain(commits[commits.len() - 2] + 1..=commits[commits.len() - 1]);
        },
    ];
    for forgery in forgeries {
        sandbox.write_records(honest.iter().filter(|record| !is_conclusion(record)).cloned().collect());
        assert_eq!(verify_unsealed(&sandbox), Some(3));
        sandbox.forge(forgery);
        assert_eq!(verify_unsealed(&sandbox), Some(1));
    }
}

#[test]
fn reruns_goldens_and_histories_compare_the_capacities() {
    let slots = slots(3);
    let server = with_slots(slots.clone());
    let sandbox = sandbox(&server, &format!("{TASKS}; {CLIENTS}"));
    sandbox.plan("run p.kdl --out runs/a").exits(0);
    sandbox.plan("bless runs/a --to golden.json").exits(0);
    sandbox.plan("rerun runs/a --trust --out runs/b").exits(0).says("p: the answer is the same as before");
    sandbox.plan("diff golden.json runs/b").exits(0).says("was between 3 and 4, and is now between 3 and 4");

    slots.store(1, SeqCst);
    sandbox.plan("rerun runs/a --trust --out runs/c").exits(1).says("p: the answer contradicts the earlier one");
    sandbox.plan("diff golden.json runs/c").exits(1).says("was between 3 and 4, and is now between 1 and 2");
    let series = &sandbox.plan("history runs --format json").exits(0).json()["series"][0];
    let points: Vec<&Value> = series["points"].as_array().unwrap().iter().map(|point| &point["mean"]).collect();
    assert_eq!((series["metric"].as_str(), json!(points)), (Some("capacity"), json!([3.0, 3.0, 1.0])));

    sandbox.edit("p.kdl", "from=1", "from=2");
    sandbox.plan("run p.kdl --out runs/d --label commit=abc").exits(1);
    sandbox.plan("history runs").says("was shown to hold no load in 1 run, most recently d.").says("commit=abc");
    sandbox.plan("report runs/d --format csv").says(",run_label_commit").says(",abc");
}

#[test]
fn the_command_needs_only_an_address_and_an_objective() {
    let server = with_slots(slots(2));
    let sandbox = sandbox(&server, TASKS);
    let command = format!("capacity {}", server.url);
    sandbox.plan(&command).exits(2).says("needs an objective").says("--slo-ttft 500ms");
    sandbox.plan(&format!("{command} --slo-ttft 1s --meet 200%")).exits(2).says("meet");

    sandbox.write("a,b.csv", "time_s,prompt_tokens,gen_tokens\n0,9,2\n1,9,2\n");
    let mut plans = String::new();
    for flags in ["--slo-tpot 50ms", "--trace a,b.csv --from 0.5 --metrics-url http://127.0.0.1:9/metrics"] {
        plans += &sandbox.plan(&format!("{command} --slo-ttft 500ms {flags} --print")).exits(0).stdout;
    }
    insta::assert_snapshot!(plans.replace(&server.url, "[url]"));

    let flags = "--slo-ttft 30s --suite t.jsonl --load closed --meet 90% --out out --format json";
    let report = sandbox.plan(&format!("{command} {flags}")).exits(0).json();
    assert_eq!(report["decisions"][0]["low"], 2.0);
    sandbox.plan("verify out").exits(0);
}

#[test]
fn what_a_search_cannot_do_is_an_error() {
    let server = with_slots(slots(1));
    let sandbox = sandbox(&server, TASKS);
    let phases = [
        r#"capacity "rate""#,
        r#"slo-ttft "1s"; capacity "threads""#,
        r#"slo-ttft "1s"; capacity "rate" from=9 to=2"#,
        r#"slo-ttft "1s"; rate 4; capacity "rate""#,
        r#"slo-ttft "1s"; capacity "concurrency" from=1.5"#,
        r#"slo-ttft "1s"; capacity "speed""#,
        r#"slo-ttft "1s"; capacity "rate" meet="100%""#,
        r#"require "load_s" below=1; capacity "rate""#,
    ];
    let mut plan = sandbox.read("p.kdl");
    for (number, phase) in phases.iter().enumerate() {
        plan += &format!("\nphase \"p{number}\" {{\n    {TASKS}\n    {phase}\n}}");
    }
    sandbox.write("p.kdl", plan);
    insta::assert_snapshot!(sandbox.plan("check p.kdl").exits(2).stderr);
}

#[test]
fn conversations_must_overlap_as_they_would_for_good_before_their_rate_holds() {
    let server = scripted(|_, reply| answer(reply));
    let search = r#"think-time "2s"; slo-ttft "30s"; budget "8s"; capacity "rate" from=50 to=50 meet="50%""#;
    let sandbox = sandbox(&server, &format!("{TASKS}; {search}"));
    sandbox.write("t.jsonl", r#"{"turns": ["a", "b"]}"#);
    sandbox.plan("run p.kdl --out out").exits(3).says("No load was shown to hold");
}

#[test]
fn a_server_that_hangs_is_lost_and_no_later_level_is_blamed() {
    let answered = AtomicU32::new(0);
    let server = scripted(move |_, reply| {
        pause_ms(if answered.fetch_add(1, SeqCst) < 30 { 5 } else { 3000 });
        answer(reply);
    });
    let search = r#"request-timeout "300ms"; slo-ttft "30s"; capacity "concurrency" from=8 to=32"#;
    let sandbox = sandbox(&server, &format!("{TASKS}; {search}"));
    let outcome = sandbox.plan("run p.kdl --out out").exits(1).says("the search ended because the server was lost");
    outcome.says("the server stopped answering");
    let decision = &decisions(&sandbox, "out")[0];
    assert_eq!([&decision["high"], &decision["more_seconds"]], [&Value::Null; 2]);
    assert_eq!(decision["levels"].as_array().unwrap().len(), 2, "{decision}");
}

#[test]
fn a_load_at_which_the_server_keeps_dying_does_not_hold() {
    let sandbox = Sandbox::new();
    sandbox.write("m.bin", "weights");
    sandbox.script("bin/serve", include_str!("../fixtures/own_server.py"));
    let plan = r#"engine "e" kind="custom" path="bin" { command "./serve" "{port}"; env DIES_AFTER="40" }
        model "m" path="m.bin"
        phase "p" {
            workload "synthetic"; engine "e"; model "m"; prompt-tokens 8; gen-tokens 2; warmup 0; requests 60
            slo-ttft "30s"; capacity "rate" from=20 to=20 meet="50%"
        }"#;
    sandbox.write("p.kdl", plan);
    sandbox.plan("run p.kdl --out out").exits(1).says("The server does not hold 20 req/s");
    sandbox.plan("verify out").exits(0);
}

#[test]
fn a_case_that_never_gets_an_answer_leaves_the_others_their_part_of_the_budget() {
    let server = scripted(|request, reply| {
        pause_ms(if request.body["max_tokens"] == 2 { 20_000 } else { 5 });
        answer(reply);
    });
    let search = r#"max-tokens 2 3; slo-ttft "30s"; budget "12s"; capacity "concurrency" to=1 meet="50%""#;
    let outcome = sandbox(&server, &format!("{TASKS}; {search}")).plan("run p.kdl --out out").exits(3);
    outcome.says("The time ran out during a visit at 1 client").says("pass in p/max-tokens=3");
}
