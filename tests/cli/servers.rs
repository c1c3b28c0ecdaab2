//! Servers that `plan` starts: their commands, and their lifecycle on a stand-in for vLLM and SGLang.

use serde_json::Value;

use crate::support::http::Server;
use crate::support::{ROOT, Sandbox, eventually, figure, is_running, named, warnings, words};

#[test]
fn each_engine_spells_the_settings_in_its_own_way() {
    let shown = Sandbox::new()
        .plan(&format!("check {ROOT}/tests/fixtures/servers.kdl --host {ROOT}/plans/hosts/dual-socket.kdl"))
        .exits(0)
        .stdout;
    insta::assert_snapshot!(shown[..shown.rfind("graph ").unwrap()]);
}

fn sandbox(phases: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for program in ["vllm", "python"] {
        sandbox.script(&format!("venv/bin/{program}"), include_str!("../fixtures/python_server.py"));
    }
    sandbox.write("venv/lib/python3.12/site-packages/vllm/core.py", "fast");
    sandbox.write("venv/lib/python3.12/site-packages/vllm-0.0.1.dist-info/RECORD", "vllm/core.py,sha256=x,4\n");
    sandbox.write("weights/config.json", "{}");
    sandbox.write("weights/model.safetensors", "weights");
    let head = r#"engine "vllm" kind="vllm" path="venv/bin"
        engine "sglang" kind="sglang" path="venv/bin"
        model "m" path="weights"
        defaults { workload "synthetic"; engine "vllm"; model "m"; prompt-tokens 40; gen-tokens 1; launches 1; repetitions 2; warmup 0 }"#;
    sandbox.write("p.kdl", format!("{head}\n{phases}"));
    sandbox
}

fn assert_all_gone(sandbox: &Sandbox) {
    assert!(sandbox.read("pids").split_whitespace().all(|pid| !is_running(pid)));
}

#[test]
fn a_server_is_started_once_for_its_request_settings_and_its_whole_tree_is_stopped() {
    let sandbox = sandbox(r#"phase "p" { engine "vllm" "sglang"; concurrency 1 2 }"#);
    let cases = sandbox.run(0);
    assert_eq!(
        sandbox
            .records("launch-start")
            .iter()
            .map(|start| start["cases"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [2, 2]
    );
    for case in &cases {
        assert!(figure(case, "load_s", "mean") >= 0.3 && figure(case, "prompt_tokens", "mean") == 40.0);
        assert!(
            case["observed"]["kv-pool-tokens"] == 639_838
                && case["observed"]["version"] == "0.0.1"
                && case["settings"]["slots"] == 2,
            "{case}"
        );
    }
    assert!(words(&sandbox.records("launch-start")[0]["argv"]).contains("/weights --host 127.0.0.1 --port "));
    assert_all_gone(&sandbox);

    // The stand-in echoes its prompt, and prompts do not depend on the engine.
    let outputs = |name| {
        let own = sandbox.records("sample").into_iter().filter(|sample| sample["case"] == named(&cases, name)["id"]);
        own.map(|mut sample| sample["request"]["output"].take()).collect::<Vec<Value>>()
    };
    assert_eq!(outputs("p/engine=vllm/concurrency=2"), outputs("p/engine=sglang/concurrency=2"));
    assert!(!outputs("p/engine=vllm/concurrency=2").contains(&outputs("p/engine=vllm/concurrency=1")[0]));

    sandbox.write("venv/lib/python3.12/site-packages/vllm/core.py", "slow");
    sandbox.plan("run p.kdl").exits(1).says("the Python package vllm-0.0.1 does not match its pin");
}

#[test]
fn a_server_that_dies_or_never_gets_ready_fails_its_cases_with_its_log() {
    let sandbox = sandbox(
        r#"phase "oom" { env FAULT="oom"; concurrency 1 2 }
        phase "never" { env FAULT="never"; launch-timeout "2s" }
        phase "die" { env FAULT="die" }
        phase "halve" { env FAULT="halve"; context 1024 }
        phase "fine" {}"#,
    );
    let cases = sandbox.run(1);
    let said =
        |name, words| assert!(warnings(named(&cases, name)).contains(words), "{}", warnings(named(&cases, name)));
    said("oom/concurrency=1", "out-of-memory: torch.OutOfMemoryError: CUDA out of memory. (exit status 1)");
    said("oom/concurrency=2", "out-of-memory");
    said("never", "timeout: the launch passed its launch-timeout of 2s; its log ends: Loading weights");
    said("die", "crash: EngineDeadError: the worker was lost (exit status 9)");
    said("halve", "mismatch: context: asked for 1024, observed 512");
    assert_eq!(named(&cases, "die")["requests"], serde_json::json!({"ok": 1, "failed": 1}));
    assert_eq!(
        cases.iter().map(|case| case["status"].as_str().unwrap()).collect::<Vec<_>>(),
        ["failed", "failed", "failed", "failed", "mismatch", "ok"]
    );
    assert_all_gone(&sandbox);
}

#[test]
fn a_stranger_on_the_port_gets_no_request() {
    let sandbox = sandbox(r#"phase "p" { env FAULT="never" }"#);
    let mut plan = sandbox
        .command("run p.kdl --out out")
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let port = eventually("the port", || std::fs::read_to_string(sandbox.path("port")).ok()?.trim().parse().ok());
    let stranger = Server::start_on(port, |_, reply| reply.send(200, "", "{}"));
    assert_eq!(plan.wait().unwrap().code(), Some(1));
    assert!(
        warnings(&sandbox.cases("out")[0]).contains("held by a process that is not this engine")
            && stranger.requests("").is_empty()
    );
    assert_all_gone(&sandbox);
}

#[test]
fn what_cannot_fit_or_be_served_is_a_compile_error() {
    let sandbox = sandbox(
        r#"engine "box" kind="openai" url="http://127.0.0.1:1/v1"
model "remote" served-as="m"
phase "fit" { context 64; prompt-tokens 60; gen-tokens 5 }
phase "fill" { fill 0.9 }
phase "task" { workload "tasks"; suite "t.jsonl"; context 64; max-tokens 62 }
phase "rate" { load "poisson" }
phase "running" { engine "box"; model "remote"; threads 2 }
phase "local" { engine "box" }
phase "bench" { workload "bench"; concurrency 2 }
phase "draft" { speculative "draft"; draft-tokens 2 }"#,
    );
    sandbox.write("t.jsonl", r#"{"id":"a","prompt":"one two three"}"#);
    let errors = sandbox.plan("check p.kdl").exits(2).stderr;
    insta::assert_snapshot!(
        errors.lines().filter(|line| line.contains('×') || line.contains("help:")).collect::<Vec<_>>().join("\n")
    );
}

#[test]
fn fill_lengthens_the_prompt_to_its_share_of_the_context() {
    let sandbox = sandbox(r#"phase "p" { context 131072; fill 0.9; prompt-tokens 2048; gen-tokens 512 }"#);
    let settings = sandbox.plan("check p.kdl --json").exits(0).json()["cases"][0]["settings"].take();
    assert_eq!(settings["prompt-tokens"], 117_964 - 512);
}
