//! That a plan or a suite means what it says, and that a warning names whatever will not work as its author expects.

use serde_json::{Value, json};

use crate::served::{TASKS, delta, finish, sandbox, scripted, usage};
use crate::support::{ROOT, Sandbox, assert_warns, warnings};

/// Checks a phase on a server that `plan` would start, and returns the JSON. `t.jsonl` has a short and a long task.
fn check_phase(phase: &str) -> Value {
    let sandbox = Sandbox::with_stand_in(&format!("phase \"p\" {{ {phase} }}"));
    let tasks = json!([{"id": "short", "prompt": "Hello"}, {"id": "long", "prompt": "word ".repeat(6000)}]);
    sandbox.write("t.jsonl", tasks.to_string());
    sandbox.plan("check p.kdl --json").exits(0).json()
}

#[test]
fn a_rate_without_slots_asks_for_them() {
    let checked = check_phase("workload \"synthetic\"; rate 20");
    assert_warns(&checked, "default-slots: `rate` sends requests without waiting for answers");
    assert_warns(&checked, "the default of 1 slot");
    for phase in ["workload \"synthetic\"; rate 20; slots 1", "workload \"synthetic\"; concurrency 2"] {
        assert!(!warnings(&check_phase(phase)).contains("default-slots"), "{phase}");
    }
}

#[test]
fn a_task_that_is_too_long_for_the_default_context_is_named() {
    let checked = check_phase(TASKS);
    assert_warns(&checked, "default-context: task `long`, of about 7500 tokens, and 512 for its answer");
    assert_warns(&checked, "the default context of 4096");
    for enough in ["context 16384", "max-tokens 8192", "tasks-per-round 1; repetitions 1"] {
        assert!(!warnings(&check_phase(&format!("{TASKS}; {enough}"))).contains("default-context"), "{enough}");
    }
}

#[test]
fn a_skip_sees_the_values_that_other_settings_imply() {
    let cases = "workload \"synthetic\"; case \"paced\" { rate 2 }; case \"plain\" {}";
    for (load, skipped, kept) in [("constant", "p/paced", "p/plain"), ("waves", "p/plain", "p/paced")] {
        let checked = check_phase(&format!("{cases}; skip load=\"{load}\""));
        assert_eq!(checked["skipped"][0]["name"], skipped);
        assert_eq!(checked["cases"][0]["name"], kept);
    }
}

#[test]
fn gpus_keep_their_written_order() {
    let sandbox = Sandbox::with_stand_in(r#"phase "p" { gpus "1,0" "0-1" "3, 0-1,3" }"#);
    let mut outcome = sandbox.plan("check p.kdl").exits(0);
    for order in ["1,0", "0,1", "3,0,1"] {
        outcome = outcome.says(&format!("CUDA_VISIBLE_DEVICES={order} "));
    }

    sandbox.run(0);
    let diff = sandbox.plan("diff out --by gpus --baseline 1,0 --format json").json();
    assert_eq!(diff["cases"].as_array().unwrap().len(), 2);
}

#[test]
fn a_golden_that_the_first_release_sorted_the_gpus_of_still_matches() {
    let sandbox = Sandbox::with_stand_in(r#"phase "p" { gpus "1,0" }"#);
    sandbox.run(0);
    sandbox.plan("bless out --to g.json").exits(0);
    sandbox.edit("g.json", "\"1,0\"", "\"0,1\"");
    sandbox.plan("diff g.json out --exact-only").exits(2).says("no case in common");

    // The first release's goldens state no analysis version.
    let mut golden = sandbox.json("g.json");
    golden.as_object_mut().unwrap().remove("analysis");
    sandbox.write("g.json", golden.to_string());
    sandbox.plan("diff g.json out --exact-only").exits(0);
}

#[test]
fn request_fields_that_a_suite_has_in_vain_are_named_and_leave_its_pin_alone() {
    let server = scripted(|_, reply| {
        reply.begin_stream();
        reply.event(delta("content", "yes"));
        finish(reply, "stop", usage(5, 1));
    });
    let sandbox = sandbox(&server, TASKS);
    sandbox.write("t.jsonl", json!([{"id": "a", "prompt": "A"}, {"id": "b", "prompt": "B"}]).to_string());
    sandbox.plan("lock p.kdl").exits(0);
    assert!(!warnings(&sandbox.plan("check p.kdl --json").json()).contains("ignored-field"));

    let tasks = json!([
        {"id": "a", "prompt": "A", "top_p": 0.9, "response_format": {"type": "json_object"}, "source": "mine"},
        {"id": "b", "prompt": "B", "Top-P": 0.9, "tools": [], "temperature": null},
    ]);
    sandbox.write("t.jsonl", tasks.to_string());
    let message = "suite `t.jsonl` has fields that are not sent: `response_format` in 1 task, `top_p` in 2 tasks\n";
    assert_warns(&sandbox.plan("check p.kdl --locked --json").exits(0).json(), &format!("ignored-field: {message}"));
    sandbox.plan("run p.kdl --locked --out out").exits(0).says(message);
    assert_warns(&sandbox.cases("out")[0], &format!("ignored-field: {message}"));
}

/// Returns the header of a GGUF model that has no tensors, and states only its context length.
fn gguf_with_context(tokens: u32) -> Vec<u8> {
    const TYPE_U32: u32 = 4;
    const TYPE_STRING: u32 = 8;
    let string = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
    // This is version 3, with no tensors and two keys.
    let mut header = b"GGUF\x03\0\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0".to_vec();
    header.extend([string("general.architecture"), TYPE_STRING.to_le_bytes().into(), string("x")].concat());
    header.extend([string("x.context_length"), TYPE_U32.to_le_bytes().into(), tokens.to_le_bytes().into()].concat());
    header
}

#[test]
fn a_first_plan_stays_within_a_short_context() {
    let sandbox = Sandbox::with_stand_in("");
    sandbox.write("short.gguf", gguf_with_context(512));
    let host = format!("--host {ROOT}/plans/hosts/dual-socket.kdl");
    sandbox.plan(&format!("init short.gguf --engine bin --template long-context {host}")).exits(0);
    let checked = sandbox.plan(&format!("check {host} --json")).exits(0).json();
    let deepest = &checked["cases"][3]["settings"];
    assert_eq!([&deepest["depth"], &deepest["prompt-tokens"], &deepest["gen-tokens"]], [256, 128, 32]);
}
