//! Whatever stops a campaign, `plan run --resume` finishes it with each launch counted once.
//!
//! A launch is committed once its `launch-end` record is wholly written. A torn tail is what a crash leaves half
//! written at the end of the chain.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Instant;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::json;

use crate::support::{ROOT, Sandbox, eventually, sha256};

/// This makes five launches: two for each of the two cases that are not skipped, and one for the winner.
const PHASES: &str = r#"phase "p" { threads 1 2 3; skip threads=3 }
phase "best" { best-of "p" metric="decode_tok_s"; launches 1 }"#;
const RESUME: &str = "run p.kdl --out out --resume";

fn committed_launches(sandbox: &Sandbox) -> usize {
    let chain = fs::read_to_string(sandbox.path("out/records.jsonl")).unwrap_or_default();
    chain.split_inclusive('\n').filter(|line| line.contains("\"launch-end\",\"time\"") && line.ends_with('\n')).count()
}

/// Counts the launches that `plan` told the user were done.
fn announced_launches(log: &str) -> usize {
    log.matches(": done").count()
}

/// Checks that the run in `out` is complete and has each launch once. Then removes it, to make room for the next.
#[track_caller]
fn check_and_remove_run(sandbox: &Sandbox) {
    // `plan report` verifies the run before it reports.
    let report = sandbox.plan("report out --format json").exits(0).json();
    let mut means = Vec::new();
    for case in report["cases"].as_array().unwrap() {
        means.push(&case["metrics"]["decode_tok_s"]["launch_means"]);
    }
    assert_eq!(json!(means), json!([[7.5, 7.5], [7.5, 7.5], null, [7.5]]));

    let mut launches = Vec::new();
    for end in sandbox.records("launch-end") {
        launches.push(end["launch"].as_u64().unwrap());
    }
    assert_eq!(launches, [0, 1, 2, 3, 4]);

    for path in sandbox.contents("out").keys() {
        assert!(!path.to_string_lossy().contains(".plan-tmp"));
    }
    sandbox.fits_schema();
    fs::remove_dir_all(sandbox.path("out")).unwrap();
}

#[test]
fn killed_at_200_random_moments_every_run_resumes_and_no_process_is_left() {
    let sandbox = Sandbox::with_stand_in(PHASES);
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let began = Instant::now();
    sandbox.plan(RESUME).exits(0);
    let mut time_of_a_run = began.elapsed();
    check_and_remove_run(&sandbox);

    let mut kills = 0;
    while kills < 200 {
        // Each resumed run is killed too, until one finishes before its kill.
        loop {
            let before = committed_launches(&sandbox);
            let mut plan = sandbox.start(RESUME, "log");
            let fraction = f64::from(random.next_u32()) / f64::from(u32::MAX);
            std::thread::sleep(time_of_a_run.mul_f64(fraction * 0.7));
            plan.kill().unwrap();
            let status = plan.wait().unwrap();
            eventually("every process to end", || (sandbox.processes() == 0).then_some(()));
            assert!(committed_launches(&sandbox) >= before + announced_launches(&sandbox.read("log")));
            if status.signal().is_none() {
                assert!(status.success(), "{}", sandbox.read("log"));
                break;
            }
            kills += 1;
            // The machine's load may have changed since the run was timed, so wait longer after a try without progress.
            let correction = if committed_launches(&sandbox) == before { 1.02 } else { 0.98 };
            time_of_a_run = time_of_a_run.mul_f64(correction);
        }
        check_and_remove_run(&sandbox);
    }
}

#[test]
fn a_full_disk_is_fatal_and_loses_no_finished_launch() {
    let sandbox = Sandbox::with_stand_in(PHASES);
    let mut random = ChaCha8Rng::seed_from_u64(2);
    // Once it is preloaded, this library makes writes fail after `ROOM` bytes.
    sandbox.tool(&format!("cc -shared -fPIC -o full.so {ROOT}/tests/fixtures/full_disk.c"));
    sandbox.run(0);
    let run_bytes: usize = sandbox.contents("out").values().map(Vec::len).sum();
    check_and_remove_run(&sandbox);
    let mut failures = 0;
    while failures < 30 {
        let room = random.next_u32() as usize % (run_bytes / 2);
        let before = committed_launches(&sandbox);
        let output = sandbox
            .command(RESUME)
            .env("LD_PRELOAD", sandbox.path("full.so"))
            .env("ROOM", room.to_string())
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert_eq!(committed_launches(&sandbox), before + announced_launches(&log));
        assert_eq!(sandbox.processes(), 0);
        if output.status.success() {
            check_and_remove_run(&sandbox);
        } else {
            assert_eq!(output.status.code(), Some(2), "{log}");
            assert!(log.contains("No space left"), "{log}");
            failures += 1;
        }
    }
    sandbox.plan(RESUME).exits(0);
    check_and_remove_run(&sandbox);
}

/// Runs the campaign, cuts its chain short as a crash would, and returns the part that is kept.
///
/// `bytes_to_keep` is given the chain from the start of the last launch on, and says how much of that stays.
fn run_and_cut(sandbox: &Sandbox, bytes_to_keep: impl FnOnce(&str) -> usize) -> String {
    sandbox.plan("run p.kdl --out out").exits(0);
    let chain = sandbox.read("out/records.jsonl");
    let last_launch = chain.rfind("\"launch-start\",\"time\"").unwrap();
    let line_start = chain[..last_launch].rfind('\n').unwrap() + 1;
    let kept = &chain[..line_start + bytes_to_keep(&chain[line_start..])];
    sandbox.write("out/records.jsonl", kept);
    sandbox.tool("rm out/run-hash");
    kept.to_owned()
}

#[test]
fn a_torn_tail_is_noted_and_kept_and_nothing_before_it_changes() {
    let sandbox = Sandbox::with_stand_in(PHASES);
    let places: [fn(&str) -> usize; 5] = [
        // The cut falls between two records.
        |_| 0,
        // The last `launch-start` lacks only its line end.
        |rest| rest.find('\n').unwrap(),
        // The cut falls inside the last `launch-end`, or inside the last summary.
        |rest| rest.find("\"launch-end\"").unwrap(),
        |rest| rest.rfind("\"summary\",\"time\"").unwrap(),
        // The seal lacks only its line end.
        |rest| rest.len() - 1,
    ];
    for place in places {
        let kept = run_and_cut(&sandbox, place);
        let (whole_lines, torn) = kept.split_at(kept.rfind('\n').unwrap() + 1);
        sandbox.plan("verify out").exits(3);
        sandbox.plan(RESUME).exits(0).says("resumed 1 time");
        let resume = &sandbox.records("resume")[0];
        assert!(sandbox.read("out/records.jsonl").starts_with(whole_lines));
        assert_eq!(resume["torn_bytes"], torn.len());
        if !torn.is_empty() {
            assert_eq!(sandbox.attachment(&resume["files"]["torn"]), torn);
        }
        check_and_remove_run(&sandbox);
    }
}

/// Writes the chain with zeros from `start` on, as a power cut leaves a page that never reached the disk.
fn write_with_blank_page(sandbox: &Sandbox, chain: &str, start: usize) {
    const BLANK_BYTES: usize = 300;
    let zeros = "\0".repeat(BLANK_BYTES);
    sandbox.write("out/records.jsonl", format!("{}{zeros}{}", &chain[..start], &chain[start + BLANK_BYTES..]));
}

#[test]
fn pages_that_a_power_cut_left_blank_are_a_torn_tail_only_after_the_last_commit() {
    let sandbox = Sandbox::with_stand_in(PHASES);
    let kept = run_and_cut(&sandbox, |rest| rest.find("\"launch-end\"").unwrap());
    write_with_blank_page(&sandbox, &kept, kept.find("\"sample\"").unwrap());
    sandbox.plan(RESUME).exits(1).says("fails verification");
    write_with_blank_page(&sandbox, &kept, kept.rfind("\"launch-start\"").unwrap());
    sandbox.plan(RESUME).exits(0).says("torn tail");
    check_and_remove_run(&sandbox);
}

#[test]
fn a_changed_graph_engine_or_topology_is_refused_by_name_and_the_run_is_left_alone() {
    let sandbox = Sandbox::with_stand_in(PHASES);
    sandbox.edit("p.kdl", "path=\"bin\"", "path=\"bin\" pin=#false");
    const TORN_BYTES: usize = 10;
    run_and_cut(&sandbox, |_| TORN_BYTES);
    let before = sandbox.contents("out");
    for (file, from, to, exit_code, message) in [
        ("p.kdl", "gen-tokens 10", "gen-tokens 11", 2, "gen-tokens was `10`, and is `11`"),
        ("p.kdl", "threads 1 2", "threads 1 4", 2, "the case `p/threads=2` is gone, and the case `p/threads=4` is new"),
        ("p.kdl", "skip threads", "args \"--prio\" \"1\"; skip threads", 2, "the command was"),
        ("bin/llama-bench", "sleep 0.02\necho", "sleep 0.03\necho", 1, "engine `e` changed"),
    ] {
        sandbox.edit(file, from, to);
        sandbox.plan(RESUME).exits(exit_code).says(message);
        sandbox.edit(file, to, from);
    }
    sandbox.plan(&format!("{RESUME} --only p")).exits(2).says("other cases");
    let other_gpu = sandbox.command(RESUME).env("CUDA_VISIBLE_DEVICES", "7").output().unwrap();
    assert!(String::from_utf8_lossy(&other_gpu.stderr).contains("CUDA_VISIBLE_DEVICES was"));
    assert_eq!(sandbox.contents("out"), before);

    sandbox.edit("p.kdl", "phase \"p\"", "// A comment changes nothing.\nphase \"p\"");
    let chain = sandbox.read("out/records.jsonl");
    sandbox.write("out/records.jsonl", &chain[..chain.len() - TORN_BYTES]);
    sandbox.forge(|records| records[0]["host"]["nodes"][0]["siblings"] = "999".into());
    sandbox.tool("rm out/run-hash");
    sandbox.plan(RESUME).exits(2).says("the topology changed").says(",999");
    sandbox.write("out/records.jsonl", chain);
    sandbox.plan(RESUME).exits(0);
}

#[test]
fn a_sealed_run_is_left_as_it_is_and_the_latest_run_is_the_default() {
    let sandbox = Sandbox::with_stand_in(PHASES);
    sandbox.plan("run p.kdl --resume").exits(2).says("no run of `p`");
    sandbox.plan("run p.kdl").exits(0);
    let before = sandbox.contents("runs");
    sandbox.plan("run p.kdl --resume").exits(0).says("nothing to resume");
    sandbox.tool("sh -c 'rm runs/*/run-hash'");
    sandbox.plan("run p.kdl --resume").exits(0);
    assert_eq!(sandbox.contents("runs"), before);
    sandbox.plan("run p.kdl --resume --out bin").exits(2).says("no run to resume");
}

#[test]
fn a_run_resumes_from_its_stored_graph_although_the_plan_now_compiles_to_another() {
    let sandbox = Sandbox::with_stand_in(PHASES);
    sandbox.run(0);
    // Forge the run of an older release, which had no default for `telemetry-interval`, and stop it after one launch.
    let graph = sandbox.attachment(&sandbox.records("start")[0]["files"]["graph"]);
    let older_graph = graph.replace(r#""telemetry-interval":"500ms","#, "");
    assert_ne!(older_graph, graph);
    let digest = json!(sha256(&older_graph));
    sandbox.write(&Sandbox::attachment_path(&digest), older_graph);
    sandbox.forge(|records| {
        records[0]["files"]["graph"] = digest;
        records[0]["runner"]["rules"] = json!(null);
        let first_end = records.iter().position(|record| record["type"] == "launch-end").unwrap();
        records.truncate(first_end + 1);
    });
    fs::remove_file(sandbox.path("out/run-hash")).unwrap();

    sandbox.edit("p.kdl", "launches 1 }", "launches 2 }");
    sandbox.plan(RESUME).exits(2).says("launches was `1`, and is `2`");
    sandbox.edit("p.kdl", "launches 2 }", "launches 1 } // A comment is no change.");
    sandbox.plan(RESUME).exits(0);
    let last_launch = sandbox.records("launch-end").pop().unwrap();
    assert_eq!(last_launch["sensors"]["host"]["interval_ns"], 1_000_000_000);
    check_and_remove_run(&sandbox);
}
