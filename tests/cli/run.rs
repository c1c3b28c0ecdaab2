//! What `plan run` measures and records, on a stand-in for llama-bench whose timings and faults are known.

use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{IK_HELP, Sandbox, eventually, figure, is_running, named, sha256, warnings, words};

#[test]
fn rates_come_from_raw_nanoseconds() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" {}");
    let outcome = sandbox.plan("run p.kdl --out out").exits(0).says("[1/2] p: done in ").says(" left");
    let case = &sandbox.cases("out")[0];
    // Each of the two launches reads 100 tokens in 1 s and then in 2 s, which gives 100 and 50 tok/s.
    let stddev = (2500.0_f64 / 3.0).sqrt();
    let expected = json!({
        "n": 4, "mean": 75.0, "stddev": stddev, "min": 50.0, "median": 75.0, "p95": 100.0, "p99": 100.0, "max": 100.0,
        "launch_means": [75.0, 75.0],
    });
    assert_eq!(case["metrics"]["prefill_tok_s"], expected);
    assert_eq!(figure(case, "decode_tok_s", "mean"), 7.5);
    assert_eq!(case["requests"], json!({"ok": 0, "failed": 0}));
    assert!(outcome.stdout.ends_with(&sandbox.read("out/run-hash")));
    assert_eq!(outcome.stdout, sandbox.plan("report out").stdout);
    assert_eq!(sandbox.records("start")[0]["files"]["graph"], sandbox.plan("check p.kdl --json").json()["digest"]);
}

#[test]
fn failures_keep_the_engines_reason_and_the_campaign_goes_on() {
    let sandbox = Sandbox::with_stand_in(
        r#"phase "p" {
            note "Timings are scripted."
            case "crash" { env FAULT="crash" }
            case "fine" { threads 1 2 }
            case "load" { env FAULT="load" }
            case "lies" { threads 1; env CLAIM_THREADS="2" }
            skip case="fine" threads=2 reason="not today"
        }"#,
    );
    // The stand-in must not log its environment here, because that differs between machines.
    sandbox.edit("bin/llama-bench", "echo \"environment", "# ");
    sandbox.run(1);
    assert_eq!(sandbox.records("seal")[0]["cases"], json!({"planned": 5, "completed": 1, "failed": 3, "skipped": 1}));
    let filters = vec![
        (r"[0-9a-f]{64}", "[hash]"),
        ("machine   .*", "machine   [machine]"),
        (r"(?m)(± 0\.00 +|- +)[0-9.]+ ± [0-9.]+(  [a-z]+)$", "$1[memory]$2"),
    ];
    let report = sandbox.plan("report out").exits(0).stdout;
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!(report) });
}

#[test]
fn ik_is_judged_by_its_log_and_not_by_its_echo() {
    let sandbox = Sandbox::with_stand_in(
        r#"engine "ik" kind="ik_llama.cpp" path="ik" { env LOG="ik.log" }
        phase "p" {
            engine "ik"; repack #true; launches 1
            case "depth" { prompt-tokens 0; depth 64; load-mode "none"; flash-attention "off" }
            case "mmap" { load-mode "mmap"; flash-attention "on" }
        }"#,
    );
    sandbox.stand_in("ik", IK_HELP);
    sandbox.write(
        "ik.log",
        "llm_load_tensors: CPU buffer size = 1.00 MiB\n\
         ==== Repacked 7 tensors\n\
         llama_init_from_model: flash_attn    = 0\n",
    );
    let cases = sandbox.run(1);

    let depth = named(&cases, "p/depth");
    assert_eq!(depth["status"], "ok");
    assert!(depth["metrics"]["prefill_tok_s"].is_null());
    assert_eq!(figure(depth, "decode_tok_s", "mean"), 7.5);
    let launches = sandbox.records("launch-start");
    assert!(launches.iter().any(|start| words(&start["argv"]).contains("-p 0 -n 0 -r 2 -o json -v -gp 64,10")));

    let expected = "mismatch: flash-attention: asked for on, observed off\n\
                    mismatch: load-mode: asked for mmap, observed mmap off\n";
    assert!(warnings(named(&cases, "p/mmap")).starts_with(expected));
}

/// A sandbox whose only case is bound to one CPU and to interleaved memory.
fn bound_sandbox() -> Sandbox {
    Sandbox::with_stand_in(
        "placement \"one\" cpus=\"spread\" memory=\"interleave:all\"\nphase \"p\" { placement \"one\"; threads 1; launches 1 }",
    )
}

/// Sets `PATH` to the folder `path`, which holds the tools that the stand-in needs and no numactl.
fn hide_numactl(sandbox: &mut Sandbox) {
    std::fs::create_dir(sandbox.path("path")).unwrap();
    for tool in ["cat", "dirname", "env", "paste", "seq", "sleep", "sort", "tr"] {
        let candidates = [Path::new("/usr/bin").join(tool), Path::new("/bin").join(tool)];
        let installed = candidates.iter().find(|path| path.exists()).unwrap();
        std::os::unix::fs::symlink(installed, sandbox.path("path").join(tool)).unwrap();
    }
    sandbox.set("PATH", sandbox.path("path").to_str().unwrap());
}

#[test]
fn a_binding_applies_with_or_without_numactl() {
    let usual = bound_sandbox();
    let observed = usual.run(0)[0]["observed"].clone();
    let is_one_cpu = observed["cpus"].as_str().unwrap().parse::<u32>().is_ok();
    assert!(is_one_cpu, "{observed}");
    assert!(observed["memory"].as_str().unwrap().starts_with("interleave:"), "{observed}");

    let mut without_numactl = bound_sandbox();
    hide_numactl(&mut without_numactl);
    assert_eq!(without_numactl.run(0)[0]["observed"], observed);
    assert!(!words(&without_numactl.records("launch-start")[0]["argv"]).contains("numactl"));
}

#[test]
fn a_binding_that_did_not_apply_is_a_mismatch() {
    let mut sandbox = bound_sandbox();
    hide_numactl(&mut sandbox);
    // This numactl drops its two options, and so runs the engine unbound.
    sandbox.script("path/numactl", "#!/bin/sh\nshift 2\nexec \"$@\"\n");
    let case = &sandbox.run(1)[0];
    assert_eq!(case["status"], "mismatch", "{case}");
    assert!(warnings(case).contains("observed default"), "{case}");
}

#[test]
fn the_page_cache_is_evicted_when_the_memory_placement_changes() {
    let sandbox = Sandbox::with_stand_in(
        "placement \"i\" memory=\"interleave:all\"\nphase \"a\" { launches 1 }\nphase \"b\" { placement \"i\" }\nphase \"c\" { launches 1 }",
    );
    sandbox.run(0);
    let mut evicted = Vec::new();
    for start in sandbox.records("launch-start") {
        evicted.push(start["eviction"]["bytes"].as_u64());
    }
    // The model file has 7 bytes. The second and third launches are those of phase `b`.
    assert_eq!(evicted, [None, Some(7), None, Some(7)]);
}

#[test]
fn an_engine_gets_only_the_allowed_environment_and_secrets_stay_out_of_the_run() {
    let mut sandbox = Sandbox::with_stand_in("phase \"p\" { env MINE=\"a b\"; secret-env \"KEY\"; launches 1 }");
    sandbox.plan("run p.kdl").exits(2).says("export KEY");
    sandbox.set("KEY", "s3cr3t-mark");
    sandbox.set("LLAMA_ARG_THREADS", "9");
    sandbox.run(0);
    let log = sandbox.attachment(&sandbox.records("launch-end")[0]["files"]["log"]);
    assert!(log.contains("MINE=a b"), "{log}");
    assert!(log.contains("KEY=[secret KEY]"), "{log}");
    assert!(!log.contains("LLAMA_ARG"), "{log}");
    for content in sandbox.contents("out").into_values() {
        assert!(!String::from_utf8(content).unwrap().contains("s3cr3t"));
    }
}

/// With these settings the stand-in hangs. It also starts a process that ignores SIGTERM and writes its id to `pid`.
const HANG: &str = "env FAULT=\"hang\" PID_FILE=\"pid\"; launches 1";

#[test]
fn a_launch_past_its_deadline_fails_and_leaves_no_process() {
    let sandbox = Sandbox::with_stand_in(&format!("phase \"p\" {{ {HANG}; launch-timeout \"1s\" }}\nphase \"q\" {{}}"));
    let cases = sandbox.run(1);
    assert!(warnings(&cases[0]).contains("timeout: the launch passed its launch-timeout of 1s"));
    assert_eq!(cases[1]["status"], "ok");
    assert!(!is_running(&sandbox.read("pid")));
}

#[test]
fn a_signal_keeps_the_finished_launches_and_leaves_no_process() {
    for (signal, code) in [(Signal::SIGINT, Some(130)), (Signal::SIGTERM, Some(143)), (Signal::SIGKILL, None)] {
        let sandbox = Sandbox::with_stand_in(&format!("phase \"p\" {{}}\nphase \"q\" {{ {HANG} }}"));
        let mut plan = sandbox.command("run p.kdl --out out").stderr(Stdio::null()).spawn().unwrap();
        let grandchild = eventually("the grandchild", || {
            std::fs::read_to_string(sandbox.path("pid")).ok().filter(|pid| pid.ends_with('\n'))
        });
        kill(Pid::from_raw(plan.id() as i32), signal).unwrap();
        assert_eq!(plan.wait().unwrap().code(), code);
        eventually("the tree to end", || (!is_running(&grandchild)).then_some(()));
        sandbox.plan("verify out").exits(3).says("not sealed");
        let report = sandbox.plan("report out --format json").exits(3).json();
        assert_eq!(figure(&report["cases"][0], "decode_tok_s", "n"), 4.0);
        assert!(warnings(&report["cases"][1]).starts_with("unfinished"));
    }
}

#[test]
fn only_runs_a_subset_of_the_same_graph() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { threads 1 2 }\nphase \"q\" {}\nphase \"r\" {}");
    sandbox.plan("run p.kdl --only nothing").exits(2).says("matches no case");
    sandbox.plan("run p.kdl --out out --only '*threads=2' --only q").exits(0);
    let cases = sandbox.cases("out");
    let names: Vec<&Value> = cases.iter().map(|case| &case["name"]).collect();
    assert_eq!(names, ["p/threads=2", "q"]);
    assert_eq!(sandbox.records("start")[0]["files"]["graph"], sandbox.plan("check p.kdl --json").json()["digest"]);
}

#[test]
fn skip_unfit_records_what_the_host_cannot_place() {
    let sandbox =
        Sandbox::with_stand_in("placement \"far\" cpus=\"node:999\"\nphase \"p\" { placement \"auto\" \"far\" }");
    sandbox.plan("run p.kdl").exits(2).says("--skip-unfit");
    sandbox.plan("run p.kdl --out out --skip-unfit").exits(0);
    assert!(warnings(&sandbox.cases("out")[1]).contains("no node 999"));
}

#[test]
fn a_run_is_never_overwritten() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" {}");
    sandbox.run(0);
    let before = sha256(sandbox.read("out/records.jsonl"));
    sandbox.plan("run p.kdl --out out").exits(2).says("never overwritten");
    assert_eq!(sha256(sandbox.read("out/records.jsonl")), before);
}
