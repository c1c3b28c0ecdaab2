//! Finding regressions with `plan bless`, `plan diff` and `plan run --golden`.
//!
//! `plan bless` writes a golden, a short file of what a diff needs from one or more runs. `plan diff` compares two runs
//! or goldens. It exits with 0 for a pass, 1 for a regression, and 3 when it cannot decide.

mod gate;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::served::{TASKS, delta, finish, scripted, usage};
use crate::support::real::Real;
use crate::support::{NEW_HELP, Sandbox};

/// Shell lines for the stand-in. They count its launches in a file, and scale each one's time by 0.995 to 1.005.
const JITTER: &str = r#"count=$(cat count 2>/dev/null || echo 0); echo $((count + 1)) >count
STEP_NS=$((${STEP_NS:-1000000000} / 1000 * (995 + count % 11)))"#;

/// How long the CPU probe takes on a machine that runs at its usual speed.
const USUAL_PROBE_NS: u64 = 1000;

/// A sandbox whose plan has one phase with these settings. The engine is not pinned, so that a test can change it.
fn sandbox_with_jitter(phase: &str) -> Sandbox {
    let sandbox = Sandbox::with_stand_in(&format!("phase \"p\" {{ launches 3; repetitions 1; {phase} }}"));
    sandbox.edit("p.kdl", "path=\"bin\"", "path=\"bin\" pin=#false");
    sandbox.edit("bin/llama-bench", "sleep 0.02", JITTER);
    sandbox
}

/// Runs `p.kdl` into the folder `name`, as if on a machine whose CPU probe takes `probe_ns`.
///
/// A probe is a short piece of fixed work by which `plan` notices that the machine changed speed. Tests run side by
/// side and disturb the real probes, so their times are replaced.
fn run_with_probe(sandbox: &Sandbox, name: &str, probe_ns: u64) {
    let code = sandbox.plan("run p.kdl --out out").code;
    assert!(matches!(code, Some(0 | 1)));
    sandbox.forge(|records| {
        for record in records {
            if record["type"] != "launch-start" || record["probe"].is_null() {
                continue;
            }
            let probe = &mut record["probe"];
            assert!(probe["cpu_ns"].as_u64() > Some(0));
            assert!(probe["memory_ns"].as_u64() > Some(0));
            probe["cpu_ns"] = json!(probe_ns);
            probe["memory_ns"] = json!(1000);
        }
    });
    std::fs::rename(sandbox.path("out"), sandbox.path(name)).unwrap();
}

/// Runs `p.kdl` into the folder `name`, as if on a machine that never changes speed.
fn run_into(sandbox: &Sandbox, name: &str) {
    run_with_probe(sandbox, name, USUAL_PROBE_NS);
}

/// Makes the stand-in take 1.5 times as long whenever it has two threads.
fn slow_down_two_threads(sandbox: &Sandbox) {
    sandbox.edit("bin/llama-bench", "row() {", "[ \"$threads\" = 2 ] && STEP_NS=$((STEP_NS * 3 / 2))\nrow() {");
}

/// Copies the golden `g.json` to `name`, with these fields set in its first case.
fn write_changed_golden(sandbox: &Sandbox, name: &str, fields: Value) {
    let mut golden = sandbox.json("g.json");
    for (field, value) in fields.as_object().unwrap() {
        golden["cases"][0][field] = value.clone();
    }
    sandbox.write(name, golden.to_string());
}

#[test]
fn an_unchanged_build_passes_and_a_slower_one_fails_in_every_format() {
    let sandbox = sandbox_with_jitter("threads 1 2; env NAME=\"<b>|&\"");
    run_into(&sandbox, "a");
    run_into(&sandbox, "b");
    sandbox.plan("bless a --to g.json").exits(0).says("wrote 2 cases from 1 run");
    let unchanged = sandbox.plan("diff g.json b").exits(0).says("assumed to be as large");
    assert!(unchanged.stdout.starts_with("pass: "));
    assert_eq!(sandbox.plan("diff g.json b").stdout, sandbox.plan("diff a b").stdout);

    slow_down_two_threads(&sandbox);
    run_into(&sandbox, "c");
    let mut shown = Vec::new();
    for format in ["table", "md", "junit"] {
        shown.push(sandbox.plan(&format!("diff g.json c --format {format}")).exits(1).stdout);
    }
    let varying = vec![
        (r"\([0-9a-f]{12}\)", "([digest])"),
        (r"(Hardware|Run hash, \w+ side): .*", "$1: [varies]"),
        (r"(?s)<system-out>.*</system-out>", "[the table]"),
    ];
    insta::with_settings!({filters => varying}, {
        insta::assert_snapshot!(shown.join("\n=====\n"));
    });

    let diff = sandbox.plan("diff g.json c --format json").json();
    assert_eq!(diff["cases"][0]["metrics"][0]["verdict"], "same");
    assert_eq!(diff["cases"][1]["metrics"][0]["verdict"], "worse");
    sandbox.plan("diff c g.json").exits(0).says("better");
    sandbox.plan("diff g.json c --tolerance 50%").exits(0);
    sandbox.plan("diff g.json c --exact-only").exits(0).says("timings were not compared");
    sandbox.plan("diff g.json c --metric decode_toks").exits(2).says("did you mean `decode_tok_s`?");
}

#[test]
fn the_plan_sets_gates_and_the_command_line_overrides_them() {
    let sandbox = sandbox_with_jitter("threads 2; gate \"decode_tok_s\" tolerance=\"40%\"");
    run_into(&sandbox, "a");
    slow_down_two_threads(&sandbox);
    run_into(&sandbox, "b");
    let gated_by_plan = sandbox.plan("diff a b").exits(0).says("40%");
    assert!(!gated_by_plan.stdout.contains("prefill"));
    sandbox.plan("diff a b --tolerance 10%").exits(1);
    sandbox.plan("diff a b --metric prefill_tok_s").exits(1);
    sandbox.plan("diff a b --metric prefill_tok_s=40% --tolerance 1%").exits(0);
    sandbox.edit("p.kdl", "decode_tok_s\" tolerance=\"40%", "decode_toks\" tolerance=\"40");
    sandbox.plan("check p.kdl").exits(2).says("did you mean `decode_tok_s`?").says("such as 5%");
}

#[test]
fn a_slower_or_another_machine_is_undecided_and_no_regression() {
    let sandbox = sandbox_with_jitter("threads 2");
    run_into(&sandbox, "a");
    slow_down_two_threads(&sandbox);
    run_with_probe(&sandbox, "b", 1400);
    sandbox
        .plan("diff a b")
        .exits(3)
        .says("the timings cannot be judged, since the machine itself changed speed: in a fixed test it was 1.40 times as slow");
    sandbox.plan("bless a --to g.json").exits(0);
    let mut golden = sandbox.json("g.json");
    golden["host"]["cpu"] = json!("Another CPU");
    sandbox.write("g.json", golden.to_string());
    sandbox.plan("diff g.json a").exits(3).says("the hardware differs").says("host cpu: Another CPU ->").says("1.000");
}

#[test]
fn two_builds_in_one_run_are_paired_by_block() {
    let sandbox = sandbox_with_jitter("engine \"e\" \"twin\" \"slow\"; threads 2");
    sandbox.stand_in("other", NEW_HELP);
    let more_engines = r#"engine "twin" kind="llama.cpp" path="bin"
engine "slow" kind="llama.cpp" path="other" { env STEP_NS="2000000000" }"#;
    sandbox.edit("p.kdl", "model \"m\" path", &format!("{more_engines}\nmodel \"m\" path"));
    sandbox.run(0);

    let diff = sandbox.plan("diff out --by engine --baseline e --format json").exits(1).json();
    assert_eq!(diff["drift"], "paired");
    assert_eq!(diff["cases"][0]["metrics"][0]["verdict"], "same");
    assert_eq!(diff["cases"][1]["metrics"][0]["verdict"], "worse");
    assert_eq!(diff["changes"][0]["kind"], "pin");
    assert_eq!(diff["changes"][0]["cases"], json!(["p/engine=slow"]));
    sandbox.plan("diff out --by engine --baseline twins").exits(2).says("did you mean `twin`?");
}

#[test]
fn a_golden_of_several_runs_measures_drift_and_reviews_well() {
    let sandbox = sandbox_with_jitter("prompt-tokens 0");
    for name in ["a", "b", "c"] {
        run_into(&sandbox, name);
    }
    sandbox.plan("bless a a --to g.json").exits(2).says("given twice");
    sandbox.plan("bless a b c --to g.json").exits(0);
    let golden = sandbox.read("g.json");
    let cases_start = golden.find("  \"cases\"").unwrap();
    let varying = vec![
        (r#"("(?:peak_rss_bytes|joules_per_token)": ).*"#, "$1[varies]"),
        (r#""cpus":"[^"]*",|"memory":"[^"]*","#, ""),
    ];
    insta::with_settings!({filters => varying}, {
        insta::assert_snapshot!(golden[cases_start..]);
    });
    assert_eq!(sandbox.plan("diff g.json a --format json").exits(0).json()["drift"], "measured");
    sandbox
        .plan("run p.kdl --golden g.json --exact-only")
        .exits(0)
        .says("run hash")
        .says("pass: the exact results of 1 case hold");

    slow_down_two_threads(&sandbox);
    run_into(&sandbox, "d");
    sandbox.plan("bless a d --to other.json").exits(2).says("its pin of engine `e` is not that of the first run");
    sandbox.plan("bless d --to g.json --dry-run").exits(0).says("worse").says("pin engine:");
    assert_eq!(sandbox.read("g.json"), golden);
    sandbox.plan("bless d --to p.kdl").exits(2).says("it was left as it is");
}

#[test]
fn a_case_that_is_missing_or_no_longer_completes_is_a_finding() {
    let sandbox = sandbox_with_jitter("threads 1 2 3");
    run_into(&sandbox, "a");
    sandbox.edit("p.kdl", "threads 1 2 3", "threads 2 3 4");
    sandbox.edit("bin/llama-bench", "case $FAULT in", "[ \"$threads\" = 3 ] && FAULT=load\ncase $FAULT in");
    run_into(&sandbox, "b");
    sandbox
        .plan("diff a b --exact-only")
        .exits(1)
        .says("p/threads=1: the case is missing")
        .says("p/threads=3: its status went from ok to failed")
        .says("p/threads=4 has nothing to be compared with");
    sandbox.plan("bless b --to g.json").exits(1).says("p/threads=3: failed");
    sandbox.plan("bless b --to g.json --allow-failed").exits(0);
    sandbox.plan("diff g.json b --exact-only").exits(0);
}

#[test]
fn a_broken_case_passes_only_where_a_golden_expects_it() {
    let sandbox = sandbox_with_jitter("");
    run_into(&sandbox, "sound");
    sandbox.write("p.kdl", sandbox.read("p.kdl") + "\nphase \"q\" { env FAULT=\"load\" }");
    run_into(&sandbox, "broken");
    sandbox.plan("diff sound broken").exits(1).says("q: it is new, and its status is failed");
    sandbox.plan("diff broken broken --exact-only").exits(3).says("q has no sound result on either side");
    sandbox.plan("diff broken broken --format junit").exits(3).says("errors=\"2\"");
    sandbox.plan("bless broken --to g.json --allow-failed").exits(0);
    sandbox.plan("diff g.json broken").exits(0).says("The figures of q are not compared");
    sandbox.plan("run p.kdl --golden g.json --exact-only").exits(0);
}

#[test]
fn more_crashes_lost_checks_and_looser_gates_are_all_shown() {
    let sandbox = sandbox_with_jitter("");
    run_into(&sandbox, "a");
    sandbox.plan("bless a --to g.json").exits(0);

    write_changed_golden(&sandbox, "one.json", json!({"status": "partial", "failed_launches": 1}));
    write_changed_golden(&sandbox, "four.json", json!({"status": "partial", "failed_launches": 4}));
    sandbox.plan("diff one.json four.json").exits(1).says("failed launches went from 1 to 4");

    write_changed_golden(
        &sandbox,
        "checked.json",
        json!({"checks": {"sum: equals": true}, "outputs": {"task sum": {"0".repeat(64): "4"}}}),
    );
    sandbox.plan("diff checked.json g.json").exits(1).says("is no longer made").says("output of task sum is missing");

    write_changed_golden(&sandbox, "loose.json", json!({"gates": {"tolerance": 0.5}}));
    sandbox.plan("diff g.json loose.json --format markdown").exits(0).says("gate tolerance: not set -> 50%");

    for overwriting in
        ["diff g.json a --out g.json", "diff g.json a --out a/records.jsonl", "report a --out a/run-hash"]
    {
        sandbox.plan(overwriting).exits(2).says("would overwrite");
    }
    sandbox.plan("diff g.json a --out a/diff.txt").exits(0);
}

#[test]
fn what_cannot_be_compared_never_passes() {
    let sandbox = sandbox_with_jitter("");
    sandbox.edit("p.kdl", "launches 3", "launches 1");
    run_into(&sandbox, "a");
    run_into(&sandbox, "b");
    sandbox.plan("diff a b").exits(3).says("one launch a side gives no statistical verdict");
    sandbox.plan("run p.kdl --out never --golden absent.json").exits(2);
    sandbox.plan("run p.kdl --out never --exact-only").exits(2);
    assert!(!sandbox.path("never").exists());

    sandbox.edit("p.kdl", "phase \"p\"", "phase \"q\"");
    run_into(&sandbox, "c");
    sandbox.plan("diff a c").exits(2).says("no case in common");

    sandbox.edit("b/records.jsonl", "\"tokens\":100", "\"tokens\":101");
    sandbox.plan("diff a b").exits(1).says("fails verification");

    // Take away the seal, which is the last line.
    let chain = sandbox.read("c/records.jsonl");
    let end_before_seal = chain.trim_end().rfind('\n').unwrap();
    sandbox.write("c/records.jsonl", &chain[..=end_before_seal]);
    std::fs::remove_file(sandbox.path("c/run-hash")).unwrap();
    sandbox.plan("diff c c").exits(3).says("is not sealed");
    sandbox.plan("bless c --to g.json").exits(3);

    sandbox.write("g.json", "{\"golden\": 2}");
    sandbox.plan("diff g.json a").exits(3).says("upgrade plan");
}

#[test]
fn lost_checks_and_new_failures_are_findings_and_an_unpinned_servers_output_is_shown() {
    // The server gives whatever answer is set here. An empty answer makes it fail the request.
    let answer = Arc::new(Mutex::new("Paris\nis it"));
    let servers_answer = answer.clone();
    let server = scripted(move |_, reply| match *servers_answer.lock().unwrap() {
        "" => reply.send(500, "", "down"),
        text => {
            reply.begin_stream();
            reply.event(delta("content", text));
            finish(reply, "stop", usage(5, 1));
        }
    });
    let sandbox = crate::served::sandbox(&server, TASKS);
    sandbox.write("t.jsonl", json!({"id": "a", "prompt": "Capital?", "facts": {"city": ["Paris"]}}).to_string());
    for (name, text) in [("a", "Paris\nis it"), ("b", "Paris\nit is"), ("c", "Rome"), ("d", "")] {
        *answer.lock().unwrap() = text;
        run_with_probe(&sandbox, name, 0);
    }
    sandbox
        .plan("diff a b --exact-only")
        .exits(0)
        .says("may compute slightly differently)\n--- old\n+++ new\n@@ -1,2 +1,2 @@\n Paris\n-is it\n+it is\n");
    sandbox.plan("diff a b --exact-only --same-output").exits(1).says("the greedy output changed: task a");
    sandbox.plan("diff a c --exact-only").exits(1).says("the check `a: city` no longer passes");
    sandbox.plan("diff a d --exact-only").exits(1).says("failed requests went from 0 to 1");
}

#[test]
fn swapping_one_real_build_for_another_shows_the_pin_and_the_changed_greedy_output() {
    let real = Real::new(
        r#"phase "p" { workload "tasks"; engine "new"; suite "open.jsonl"; max-tokens 100; warmup 0; repetitions 1 }"#,
    );
    // The two builds agree on short prompts. After a long one, they differ only where two tokens are nearly tied.
    let subjects = [
        ("a", "how a computer works"),
        ("b", "how bread is made"),
        ("c", "where rivers come from"),
        ("d", "what makes music sad"),
    ];
    let mut suite = String::new();
    for (id, subject) in subjects {
        let prompt = format!(
            "Explain in detail {subject}, why the sky is blue, what the history of the Roman Empire teaches us about \
             modern government, and which of these three subjects is the most important for a child to learn first."
        );
        suite += &format!("{}\n", json!({"id": id, "prompt": prompt}));
    }
    real.write("open.jsonl", suite);
    real.plan("run p.kdl --out new").exits(0);
    real.plan("bless new --to g.json").exits(0);
    let same_build = real.plan("run p.kdl --golden g.json --exact-only").exits(0);
    assert!(!same_build.stdout.contains("Output of"));

    real.edit("p.kdl", "llama.cpp=9222", "llama.cpp=6441");
    let mut manifest = real.json("p.manifest.json");
    manifest["engines"]["new"] = manifest["engines"]["old"].clone();
    // The model stays as it was made, so that only the engine changes.
    manifest["models"]["q8"]["inputs"]["engine"] = Value::Null;
    real.write("p.manifest.json", manifest.to_string());
    real.plan("run p.kdl --out old --locked").exits(0);
    let shown = real
        .plan("diff old g.json --exact-only")
        .exits(0)
        .says("pin engine: llama.cpp=6441=cpu* from conda-forge")
        .says("-> llama.cpp=9222")
        .says("may compute slightly differently)\n--- old\n+++ new");
    assert!(!shown.stdout.contains("pin model"));
    real.plan("diff old g.json --exact-only --same-output").exits(1);
}
