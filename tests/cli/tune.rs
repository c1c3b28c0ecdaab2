//! Searching a phase's axes for the best settings.
//!
//! The tool prints a speed that follows from its arguments, so that the answer does not depend on the machine.

use serde_json::{Value, json};

use crate::support::chain::{first, is_conclusion, verify_unsealed};
use crate::support::{Sandbox, words};

/// It is fastest with a batch of 6 and a ubatch of 3, and crashes with a batch of 9.
const TOOL: &str = r#"#!/bin/sh
[ "$1" != 9 ] || { echo "$$: no room" >&2; exit 3; }
echo "speed $((${TOP:-100} - ${SLOPE:-2} * (($1 - 6) * ($1 - 6) + 2 * ($2 - 3) * ($2 - 3)))) memory $(($1 * 10))"
"#;

const SPACE: &str = "batch 4 5 6 7 8 9; ubatch 1 2 3 4";

fn sandbox(lines: &str) -> Sandbox {
    let sandbox = Sandbox::with_stand_in(&format!(
        r#"model "other" path="other.bin"
        phase "p" {{
            workload "command"; repetitions 1; command "./tool" "{{batch}}" "{{ubatch}}"
            metric "speed" regex="speed (\\S+)" better="higher"; metric "memory" regex="memory (\\S+)" better="lower"
            {lines}
        }}"#
    ));
    sandbox.script("tool", TOOL);
    sandbox.write("other.bin", "other weights");
    sandbox
}

fn decisions(sandbox: &Sandbox) -> Value {
    sandbox.plan("report out --format json").json()["decisions"].take()
}

#[test]
fn the_winner_is_measured_afresh_beside_the_baseline_and_leads_every_report() {
    let sandbox = sandbox(&format!(r#"{SPACE}; tune "speed""#));
    let sentence =
        "pass: batch=6 ubatch=3 is the best, at 100.0 speed: +31.6% (+31.6% to +31.6%) against the baseline.";
    let outcome =
        sandbox.plan("run p.kdl --out out").exits(0).says("from all launches: ubatch (1 makes it about 16% lower");
    assert!(
        outcome.stdout.split_once("\n\n").unwrap().1.starts_with(sentence)
            && outcome.stdout.contains("\n\n./tool 6 3\n"),
        "{}",
        outcome.stdout
    );
    assert_eq!(outcome.stdout.matches("Ruled out because a launch failed (crash: exit status 3;").count(), 1);
    outcome.says("no room): batch=9");
    sandbox.fits_schema();
    sandbox.plan("verify out").exits(0).says("the cases that a tuning added");
    sandbox.plan("report out --format md").says("batch=6 ubatch=3 is the best").says("./tool 6 3");
    sandbox
        .plan("report out --format html")
        .says(sentence)
        .says("Where the launches went")
        .says("The effect of each setting");

    let decision = &decisions(&sandbox)[0];
    assert_eq!([&decision["kind"], &decision["decided"]], [&json!("tune"), &json!(true)]);
    assert_eq!(decision["winner"], json!({"batch": 6, "ubatch": 3}));
    assert_eq!(words(&decision["command"]), "./tool 6 3");
    assert!((decision["gain"]["ratio"].as_f64().unwrap() - 100.0 / 76.0).abs() < 1e-9);
    assert_eq!(decision["launches"], sandbox.records("launch-end").len());
    assert!(decision["launches"].as_u64().unwrap() < 2 * 24, "a full sweep has 72: {decision}");
}

#[test]
fn equal_candidates_leave_the_baseline_in_place() {
    let sandbox = sandbox(r#"batch 4 5; ubatch 1 2; env SLOPE="0"; tune "speed""#);
    sandbox.plan("run p.kdl --out out").exits(0).says("pass: Keep the baseline").says("\nenv SLOPE=0 ./tool 4 1\n");
    let decision = &decisions(&sandbox)[0];
    assert_eq!(decision["recommended"], "baseline");
    sandbox.plan("list .").says("speed shows no gain when tuned");
    assert_eq!(decision["ties"].as_array().unwrap().len(), 3);
}

#[test]
fn each_group_gets_its_own_winner_within_the_requirements() {
    let sandbox =
        sandbox(r#"batch 4 5 6; ubatch 2 3; model "m" "other"; require "memory" below=55; tune "speed" per="model""#);
    sandbox.plan("run p.kdl --out out").exits(0).says("it breaks the requirement memory below 55: batch=6");
    let winners =
        Vec::from_iter(decisions(&sandbox).as_array().unwrap().iter().map(|decision| decision["winner"].clone()));
    assert_eq!(winners, ["m", "other"].map(|model| json!({"model": model, "batch": 5, "ubatch": 3})));
}

#[test]
fn a_space_in_which_nothing_meets_the_requirements_says_which_ruled_out_what() {
    let sandbox =
        sandbox(r#"batch 4 6; ubatch 1 3; require "memory" below=55; require "speed" above=95; tune "speed""#);
    let outcome = sandbox.plan("run p.kdl --out out").exits(1).says("fail: ");
    outcome.says("speed above 95: batch=4").says("memory below 55: batch=6");
    assert_eq!(decisions(&sandbox)[0]["winner"], Value::Null);
}

#[test]
fn a_space_of_a_million_points_is_checked_and_begun_without_being_listed() {
    let ten = |from: u32| Vec::from_iter((from..from + 10).map(|value| value.to_string())).join(" ");
    let sandbox = Sandbox::with_stand_in(&format!(
        r#"phase "p" {{
            threads {0}; batch {1}; ubatch {0}; poll {0}; gpu-layers {0}; depth {0}; budget "2s"; tune "decode_tok_s"
        }}"#,
        ten(1),
        ten(100)
    ));
    sandbox.plan("check p.kdl").exits(0).says("of 1000000 points");
    sandbox.plan("run p.kdl --out out").exits(3).says("undecided: ").says("the best so far");
    sandbox.plan("verify out").exits(0);
}

#[test]
fn a_stopped_search_goes_on_and_a_forged_one_is_found() {
    let sandbox = sandbox(r#"batch 5 6; ubatch 2 3; tune "speed""#);
    sandbox.run(0);
    let whole = sandbox.all_records();

    sandbox.forge(|records| first(records, "case")["case"]["config"]["settings"]["batch"] = json!(7));
    sandbox.plan("verify out").exits(1);

    sandbox.write_records(whole.clone());
    sandbox.forge(|records| {
        records.retain(|record| !is_conclusion(record));
        first(records, "decision")["winners"][0] = json!([0, 0]);
    });
    assert_eq!(verify_unsealed(&sandbox), Some(1));

    let third_end = whole.iter().enumerate().filter(|(_, record)| record["type"] == "launch-end").nth(2).unwrap().0;
    sandbox.write_records(whole[..third_end].to_vec());
    std::fs::remove_file(sandbox.path("out/run-hash")).unwrap();
    sandbox.plan("report out").exits(3).says("the run stopped before it had an answer");
    sandbox.plan("run p.kdl --resume --out out").exits(0).says("pass: batch=6 ubatch=3 is the best");
    sandbox.plan("verify out").exits(0);
}

#[test]
fn a_rerun_searches_again_and_a_golden_holds_the_winner() {
    let sandbox = sandbox(r#"batch 5 6; ubatch 2 3; gate "speed"; tune "speed""#);
    sandbox.run(0);
    sandbox.plan("rerun out --out again --trust").exits(0).says("batch=6 ubatch=3 is the best");
    sandbox.plan("bless out --to golden.json").exits(0);
    assert_eq!(sandbox.json("golden.json")["cases"].as_array().unwrap().len(), 2);
    let same = sandbox.plan("diff golden.json again").says("+0.0%");
    sandbox.edit("tool", "TOP:-100", "TOP:-50");
    let slower = sandbox.plan("run p.kdl --out slower --golden golden.json").says("p/winner").says("-50.0%");
    for (diff, code) in [(same, 0), (slower, 1)] {
        // Other tests may change this machine's speed between two runs, and the engine is then not judged.
        let has_machine_changed = diff.stdout.contains("since the machine itself changed speed");
        diff.exits(if has_machine_changed { 3 } else { code });
    }
}

#[test]
fn combinations_that_llama_cpp_refuses_are_skipped_in_a_sweep_and_never_launched_in_a_search() {
    let space = r#"kv-cache "f16" "q8_0"; flash-attention "on" "off""#;
    let sandbox = Sandbox::with_stand_in(&format!(
        r#"phase "sweep" {{ {space} }}; phase "p" {{ {space}; tune "decode_tok_s" }}"#
    ));
    sandbox.plan("check p.kdl").exits(0).says("skipped").says("a V cache of q8_0 needs");
    sandbox.plan("run p.kdl --out out").exits(0).says("Ruled out because");
    for launch in sandbox.records("launch-start") {
        let command = words(&launch["argv"]);
        assert!(!(command.contains("-ctv q8_0") && command.contains("-fa off")), "{command}");
    }
}

#[test]
fn a_tune_line_that_cannot_work_is_refused() {
    for (lines, message) in [
        (r#"batch 4; ubatch 1; tune "speed""#, "has nothing to tune"),
        (r#"batch 4 5; ubatch 1; skip ubatch=1; tune "speed""#, "has no candidate that can be run"),
        ("batch 4 5; ubatch 1; tune", "`tune` needs one metric"),
        (r#"batch 4 5; ubatch 1; tune "sped""#, "sped"),
        (r#"batch 4 5; ubatch 1; tune "speed"; compare "batch" baseline=4"#, "`compare`"),
    ] {
        sandbox(lines).plan("check p.kdl").exits(2).says(message);
    }
}

#[test]
fn a_search_is_one_shard_beside_the_other_phases() {
    let sandbox = sandbox(r#"batch 5 6; ubatch 2 3; tune "speed""#);
    sandbox.write("p.kdl", sandbox.read("p.kdl") + "\nphase \"plain\" { launches 1 }");
    for shard in ["1/2", "2/2"] {
        sandbox.plan(&format!("run p.kdl --out out --shard {shard}")).exits(0);
    }
    sandbox.plan("verify out").exits(0);
    assert_eq!(decisions(&sandbox)[0]["winner"], json!({"batch": 6, "ubatch": 3}));
}

#[test]
fn a_candidate_that_hangs_in_a_later_launch_does_not_outlast_the_budget() {
    let sandbox = sandbox(r#"batch 5 6; ubatch 3; budget "8s"; tune "speed""#);
    sandbox.edit("tool", "echo \"speed", "[ $1 = 5 ] || mkdir worked 2>/dev/null || exec sleep 3600\necho \"speed");
    sandbox.plan("run p.kdl --out out").says("its launch took over half of what was left of the budget: batch=6");
    assert_eq!(decisions(&sandbox)[0]["winner"]["batch"], 5);
    sandbox.plan("verify out").exits(0);
}

#[test]
fn a_setting_where_lower_is_better_is_said_to_raise_the_figure() {
    let sandbox = sandbox(r#"batch 1 3; ubatch 3; tune "memory""#);
    sandbox.plan("run p.kdl --out out").exits(0).says("batch (3 makes it about 200% higher)");
}

#[test]
fn groups_that_differ_only_in_their_work_each_check_their_answers_once() {
    let phase = r#"phase "p" {
        workload "synthetic"; ubatch 64 128; prompt-tokens 16; gen-tokens 2 4; budget "1m"
        tune "decode_tok_s" per="gen-tokens"; tolerance "50%"
    }"#;
    let sandbox = Sandbox::with_stand_in(phase);
    sandbox.script("bin/llama-server", include_str!("../corpus/stand_in_server.py"));
    let mut run = sandbox.start("run p.kdl --out out", "log");
    sandbox.await_text("log", "the run is in");
    run.wait().unwrap();
    assert_eq!(sandbox.records("likeness").len(), 2);
    sandbox.plan("verify out").exits(0);
}
