//! Which metrics are gated, which launches are paired, and how timings are shown.

use serde_json::{Value, json};

use super::{answer, bless, cases_of, complete_without_counts, run_into, slow_down, with_steady_timings};
use crate::served::{TASKS, sandbox, scripted};
use crate::support::{Outcome, Sandbox};

/// Compares a golden with a copy of it that `change` has altered.
fn diff_with_changed(sandbox: &Sandbox, golden: &Value, change: impl FnOnce(&mut Vec<Value>)) -> Outcome {
    let mut changed = golden.clone();
    change(cases_of(&mut changed));
    sandbox.write("old.json", golden.to_string());
    sandbox.write("new.json", changed.to_string());
    sandbox.plan("diff old.json new.json")
}

#[test]
fn a_time_is_gated_in_place_of_a_rate_that_is_absent() {
    let server = scripted(|_, reply| complete_without_counts(reply));
    let sandbox = sandbox(&server, r#"workload "synthetic"; prompt-tokens 20; gen-tokens 2"#);
    run_into(&sandbox, "a");
    let mut golden = with_steady_timings(bless(&sandbox, "a"));
    diff_with_changed(&sandbox, &golden, |_| {}).exits(0).says("response_s (for decode_tok_s)");
    diff_with_changed(&sandbox, &golden, |cases| slow_down(&mut cases[0], 2.0)).exits(1);

    // A decode rate that holds does not vouch for the time to the first token.
    golden["cases"][0]["metrics"]["decode_tok_s"] = json!({"better": "higher", "runs": [[50.0, 50.1, 49.9]]});
    diff_with_changed(&sandbox, &golden, |cases| cases[0]["metrics"]["ttft_ms"]["runs"] = json!([[900, 901, 899]]))
        .exits(1)
        .says("ttft_ms (for prefill_tok_s)");
    diff_with_changed(&sandbox, &golden, |cases| {
        cases[0]["metrics"].as_object_mut().unwrap().remove("decode_tok_s");
    })
    .exits(3)
    .says("decode_tok_s of p is missing on the new side");
}

#[test]
fn a_long_wait_for_the_first_token_does_not_hide_a_slower_decode() {
    let server = scripted(|_, reply| complete_without_counts(reply));
    let sandbox = sandbox(&server, r#"workload "synthetic"; prompt-tokens 20; gen-tokens 2"#);
    run_into(&sandbox, "a");
    let mut golden = with_steady_timings(bless(&sandbox, "a"));
    golden["cases"][0]["metrics"]["ttft_ms"]["runs"] = json!([[10_000, 10_000, 10_000]]);
    golden["cases"][0]["metrics"]["response_s"]["runs"] = json!([[10.1, 10.101, 10.099]]);
    diff_with_changed(&sandbox, &golden, |_| {}).exits(0);
    let three_times_as_long = json!([[10.3, 10.301, 10.299]]);
    diff_with_changed(&sandbox, &golden, |cases| cases[0]["metrics"]["response_s"]["runs"] = three_times_as_long)
        .exits(1)
        .says("after_first_token_s (for decode_tok_s)");
}

#[test]
fn a_gate_that_only_other_phases_could_give_is_named() {
    let sandbox = Sandbox::with_stand_in(
        r#"phase "bench" {}
        phase "tool" { workload "command"; command "true"; gate "decode_tok_s" }"#,
    );
    sandbox.plan("check p.kdl").exits(0).says("no case with that gate gives that metric");
    run_into(&sandbox, "a");
    let golden = with_steady_timings(bless(&sandbox, "a"));
    diff_with_changed(&sandbox, &golden, |_| {}).exits(3).says("tool is gated on decode_tok_s, but no case");
}

#[test]
fn a_case_that_has_none_of_the_gated_metrics_is_still_judged_or_named() {
    let sandbox = Sandbox::with_stand_in(
        r#"phase "bench" {}
        phase "tool" { workload "command"; command "true" }"#,
    );
    run_into(&sandbox, "a");
    let mut golden = with_steady_timings(bless(&sandbox, "a"));
    diff_with_changed(&sandbox, &golden, |cases| slow_down(&mut cases[1], 2.0)).exits(1).says("round_s");
    sandbox.plan("diff old.json new.json --metric decode_tok_s").exits(0).says("1 case had no timings to compare");

    golden["cases"][1]["metrics"] = json!({});
    diff_with_changed(&sandbox, &golden, |_| {}).exits(3).says("tool has no gated metric");
}

#[test]
fn launches_that_did_not_take_turns_are_not_paired() {
    let sandbox = Sandbox::with_stand_in(
        r#"model "later" path="m.bin"
        phase "p" { model "m" "later"; launches 6; repetitions 1; order "by-model" }"#,
    );
    // Each launch takes 2% longer than the first did, on top of the one before it.
    let drift = "count=$(cat count 2>/dev/null || echo 0); echo $((count + 1)) >count
STEP_NS=$((1000000000 + count * 20000000 + count / 6 * $(cat step)))";
    sandbox.edit("bin/llama-bench", "sleep 0.02", drift);
    sandbox.write("step", "0");
    run_into(&sandbox, "drifting");
    let diff = sandbox.plan("diff drifting --by model --baseline m --format json").exits(3).json();
    assert_eq!(diff["drift"], "assumed");

    // A loss that is far beyond the drift still fails.
    sandbox.write("count", "0");
    sandbox.write("step", "2000000000");
    run_into(&sandbox, "slower");
    sandbox.plan("diff slower --by model --baseline m").exits(1).says("did not take turns");

    sandbox.edit("p.kdl", "; order \"by-model\"", "");
    sandbox.write("step", "0");
    run_into(&sandbox, "shuffled");
    assert_eq!(sandbox.plan("diff shuffled --by model --baseline m --format json").json()["drift"], "paired");
}

#[test]
fn launches_of_different_shards_are_not_paired() {
    let sandbox = Sandbox::with_stand_in(
        r#"campaign "c" { split-by "model"; }
        model "other" path="m.bin"
        phase "p" { model "m" "other" }"#,
    );
    for shard in ["1/2", "2/2"] {
        sandbox.plan(&format!("run p.kdl --out all --shard {shard}")).exits(0);
    }
    assert_eq!(sandbox.plan("diff all --by model --baseline m --format json").json()["drift"], "assumed");
}

/// Returns a sandbox with the stand-in, and a golden of one case of it whose only gated metric is `decode_tok_s`.
fn steady_bench() -> (Sandbox, Value) {
    let sandbox = Sandbox::with_stand_in("phase \"p\" { prompt-tokens 0 }");
    run_into(&sandbox, "a");
    let golden = with_steady_timings(bless(&sandbox, "a"));
    (sandbox, golden)
}

#[test]
fn a_certain_slowdown_within_the_tolerance_is_not_called_the_same() {
    let (sandbox, golden) = steady_bench();
    diff_with_changed(&sandbox, &golden, |cases| slow_down(&mut cases[0], 1.0 / 0.955))
        .exits(0)
        .says("4.5% slower, within the tolerance");
    assert_eq!(
        sandbox.plan("diff old.json new.json --format json").json()["cases"][0]["metrics"][0]["verdict"],
        "same"
    );
    diff_with_changed(&sandbox, &golden, |_| {}).exits(0).says("5%  same");
}

#[test]
fn the_ratio_is_that_of_the_figures_beside_it() {
    let (sandbox, mut golden) = steady_bench();
    // The mean of these is 28, and their geometric mean is 16.
    golden["cases"][0]["metrics"]["decode_tok_s"]["runs"] = json!([[4, 16, 64]]);
    let shown = diff_with_changed(&sandbox, &golden, |cases| {
        cases[0]["metrics"]["decode_tok_s"]["runs"] = json!([[12, 12, 12]]);
    });
    shown.says("16.00 tok/s  12.00 tok/s  -25.0%  0.750");
}

#[test]
fn other_hardware_puts_no_phase_within_the_tolerance() {
    let (sandbox, golden) = steady_bench();
    let shown = diff_with_changed(&sandbox, &golden, |cases| cases[0]["hardware"] = json!("another")).exits(3);
    assert!(!shown.stdout.contains("within the tolerance"), "{}", shown.stdout);
}

#[test]
fn a_changed_negative_value_is_shown_with_its_flag() {
    let (sandbox, mut golden) = steady_bench();
    golden["cases"][0]["command"] = json!("bench --keep -1 -v");
    diff_with_changed(&sandbox, &golden, |cases| cases[0]["command"] = json!("bench --keep -2 -v"))
        .says("command arguments: --keep -1 -> --keep -2");
}

#[test]
fn a_gate_that_no_case_can_give_is_refused() {
    let server = scripted(|_, reply| answer(reply, "Four"));
    let check = |gate: &str| sandbox(&server, &format!("{TASKS}; gate \"{gate}\"")).plan("check p.kdl");
    check("ttft_ms.p99").exits(2).says("unknown metric `ttft_ms.p99`").says(r#"write "ttft_ms" stat="p99""#);
    check("latency").exits(2).says("unknown metric `latency`");
    check("check.city").exits(2).says("phase `p` has a gate on `check.city`, but no case gives that metric");
    check("usable").exits(0);

    let with_check = sandbox(&server, &format!("{TASKS}; gate \"check.city\""));
    super::write_suite(&with_check, &["a"]);
    with_check.plan("check p.kdl").exits(0);

    let check_bench = |phase: &str| Sandbox::with_stand_in(&format!("phase \"p\" {{ {phase} }}")).plan("check p.kdl");
    check_bench(r#"gate "ttft_ms""#).exits(0).says("no case gives that metric");
    check_bench(r#"workload "command"; command "true"; metric "n" json="/n"; gate "n""#).exits(2).says("better=");
}
