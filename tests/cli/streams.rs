//! Cases that run for a `duration` or a number of `requests`, and the server's own metrics beside them.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde_json::{Value, json};

use crate::served::{TASKS, delta, finish, pause_ms, recorded_requests, sandbox, scripted, usage};
use crate::support::chain::verify_unsealed;
use crate::support::http::{Reply, Server};
use crate::support::{Sandbox, assert_warns, figure};

fn answer(reply: &mut Reply) {
    reply.begin_stream();
    reply.event(delta("content", "4"));
    finish(reply, "stop", usage(9, 1));
}

fn requests_that_count(sandbox: &Sandbox) -> Value {
    sandbox.plan("report out --format json").json()["cases"][0]["requests"].take()
}

#[test]
fn a_server_that_slows_steadily_gets_a_warning_live_figures_and_a_table_with_percentiles() {
    let start = OnceLock::new();
    let server = scripted(move |_, reply| {
        pause_ms(start.get_or_init(Instant::now).elapsed().as_millis() as u64 / 10);
        answer(reply);
    });
    let sandbox = sandbox(&server, &format!(r#"{TASKS}; rate 20; duration "6s"; slo-ttft "1m""#));
    let outcome = sandbox.plan("run p.kdl --out out").exits(0).says("; lately ").says(" ms, 100.0% met");
    let header = outcome.stdout.lines().find(|line| line.contains("status")).unwrap();
    for column in ["offered req/s", "mean TTFT ms", "p50 TTFT ms", "p99 TTFT ms", "SLO met"] {
        assert!(header.contains(column), "{header}");
    }
    sandbox.fits_schema();
    let case = &sandbox.cases("out")[0];
    assert_eq!(case["requests"], json!({"ok": 120, "failed": 0}));
    assert_warns(case, "trend: the server slowed steadily");
    let periods = case["over_time"].as_array().unwrap();
    assert_eq!(periods.iter().map(|period| period["requests"].as_u64().unwrap()).sum::<u64>(), 120);
    sandbox.plan("report out --format html").says("TTFT over time").says("Throughput over time");

    // A run cannot leave out the end of its schedule.
    sandbox.forge(|records| {
        records.retain(|record| record["round"] != 119 && record["type"] != "summary" && record["type"] != "seal");
    });
    assert_eq!(verify_unsealed(&sandbox), Some(1));
}

#[test]
fn a_killed_run_keeps_its_installments_and_a_resume_sends_only_the_rest() {
    // Every other answer is slow, so that the kill catches some in flight that are older than those it keeps.
    let count = AtomicU64::new(0);
    let server = scripted(move |_, reply| {
        pause_ms(count.fetch_add(1, SeqCst) % 2 * 500);
        answer(reply);
    });
    let sandbox = sandbox(&server, &format!("{TASKS}; rate 50; requests 400"));
    let mut run = sandbox.start_silently("run p.kdl --out out");
    sandbox.await_text("out/records.jsonl", r#""type":"installment""#);
    run.kill().unwrap();
    run.wait().unwrap();
    let kept = requests_that_count(&sandbox)["ok"].as_u64().unwrap() as usize;
    assert!((1..400).contains(&kept), "{kept}");

    let sent_before = server.requests("completions").len();
    sandbox.plan("run p.kdl --out out --resume").exits(0);
    assert_eq!(sandbox.cases("out")[0]["requests"], json!({"ok": 400, "failed": 0}));
    assert_eq!(server.requests("completions").len() - sent_before, 400 - kept);

    // Those are sent again at the case's rate, and not in a burst.
    let resumed = sandbox.records("sample").into_iter().filter(|sample| sample["attempt"] == 1);
    let mut due_ns: Vec<u64> = resumed.map(|sample| sample["request"]["scheduled_ns"].as_u64().unwrap()).collect();
    due_ns.sort_unstable();
    assert!(due_ns.len() > 1 && due_ns.windows(2).all(|pair| pair[1] - pair[0] == 20_000_000), "{due_ns:?}");
}

#[test]
fn a_server_that_dies_in_a_long_run_loses_nothing_that_was_measured() {
    let sandbox = Sandbox::new();
    sandbox.write("m.bin", "weights");
    sandbox.script("bin/serve", include_str!("../fixtures/own_server.py"));
    let plan = r#"engine "e" kind="custom" path="bin" { command "./serve" "{port}"; env DIES_AFTER="120" }
        model "m" path="m.bin"
        phase "p" {
            workload "synthetic"; engine "e"; model "m"; prompt-tokens 8; gen-tokens 2
            launches 1; warmup 0; rate 20; duration "10m"
        }"#;
    sandbox.write("p.kdl", plan);
    let case = &sandbox.run(1)[0];
    let answered = recorded_requests(&sandbox).iter().filter(|request| request["error"].is_null()).count();
    assert!(answered > 80, "{answered}");
    assert_eq!([&case["requests"]["ok"], &case["metrics"]["ttft_ms"]["n"]], [answered; 2]);
    assert_warns(case, "launch-failed");
}

#[test]
fn a_cap_limits_the_requests_in_flight_and_their_wait_counts_against_the_objective() {
    let [in_flight, most] = [(); 2].map(|()| Arc::new(AtomicU64::new(0)));
    let seen = most.clone();
    let server = scripted(move |_, reply| {
        seen.fetch_max(in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        pause_ms(200);
        in_flight.fetch_sub(1, SeqCst);
        answer(reply);
    });
    let sandbox =
        sandbox(&server, &format!(r#"{TASKS}; rate 1000; requests 20; max-concurrency 2; slo-ttft "1100ms""#));
    let case = &sandbox.run(0)[0];
    assert_eq!(most.load(SeqCst), 2);
    assert!(figure(case, "slo_met", "mean") <= 0.5 && figure(case, "scheduled_ttft_ms", "max") >= 1980.0, "{case}");
    sandbox.plan("report out").says("p99 TTFT ms from due");
}

#[test]
fn the_metrics_of_a_running_server_are_read_where_the_plan_says_and_only_as_far_as_published() {
    let answered = AtomicU64::new(1000);
    let server = Server::start(move |request, reply| match request.path.as_str() {
        "/stats" => {
            let count = answered.load(SeqCst);
            let gauges = "vllm:num_requests_waiting{engine=\"0\"} 7\nvllm:kv_cache_usage_perc 0.25";
            let cache = format!(
                "vllm:prefix_cache_queries_total {}\nvllm:prefix_cache_hits_total {}",
                9 * count,
                3 * count + 500
            );
            reply.send(200, "", format!("{gauges}\n{cache}\n"));
        }
        path if path.ends_with("completions") => {
            answered.fetch_add(1, SeqCst);
            answer(reply);
        }
        _ => reply.send(404, "", ""),
    });
    let sandbox = sandbox(&server, &format!(r#"{TASKS}; rate 10; duration "4s""#));
    sandbox.edit("p.kdl", "/v1\"", &format!("/v1\" metrics-url=\"{}/stats\"", server.url));
    let case = &sandbox.run(0)[0];
    let means = ["server.queued", "server.kv_use", "server.cache_hit"].map(|metric| figure(case, metric, "mean"));
    assert_eq!(means, [7.0, 0.25, 1.0 / 3.0]);
    assert!(case["metrics"].get("server.running").or(case["metrics"].get("server.preemptions")).is_none(), "{case}");
    sandbox.plan("report out --format html").says("queue over time").says("KV use over time");
}

#[test]
fn a_sweep_of_the_load_is_charted_with_its_objective() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        for _ in 0..3 {
            reply.event(delta("content", " a"));
            pause_ms(10);
        }
        finish(reply, "stop", usage(9, 3));
    });
    let sandbox = sandbox(&server, &format!(r#"{TASKS}; rate 20 40; requests 8; slo-ttft "1s"; cost-per-hour 1"#));
    sandbox.run(0);
    sandbox.plan("report out --format md").says("p99 TPOT ms").says("cost/Mtok");
    let page = sandbox.plan("report out --format html").says("TTFT against load").says(">objective<");
    page.says("Throughput against each user's speed");
}
