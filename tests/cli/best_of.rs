//! `best-of` phases.

use serde_json::json;

use crate::support::chain::first;
use crate::support::{Sandbox, figure, named, warnings};

/// A smaller `STEP_NS` is faster. The fastest case is a mismatch, and two others tie.
const SWEEP: &str = r#"model "n" path="m.bin"
phase "sweep" {
    model "m" "n"
    case "fast" { threads 2 1; env STEP_NS="500000000" }
    case "lies" { threads 1; env STEP_NS="1000" CLAIM_THREADS="2" }
    case "slow" { threads 1 }
    skip model="n" case="fast"
}
"#;

#[test]
fn each_winner_is_measured_again_on_fresh_launches() {
    let sandbox = Sandbox::with_stand_in(&format!(
        "{SWEEP}phase \"confirm\" {{ best-of \"sweep\" metric=\"decode_tok_s\" per=\"model\"; launches 3; gen-tokens 20 }}"
    ));
    sandbox.plan("check p.kdl").exits(0).says("confirm/model=m\n    the best of 4 cases, chosen during the run");
    let cases = sandbox.run(1);
    let (m, n) = (named(&cases, "confirm/model=m"), named(&cases, "confirm/model=n"));
    assert_eq!((&m["winner"], &n["winner"]), (&json!("sweep/fast/model=m/threads=1"), &json!("sweep/slow/model=n")));
    assert_eq!(
        (m["metrics"]["decode_tok_s"]["launch_means"].clone(), figure(n, "decode_tok_s", "mean")),
        (json!([30.0, 30.0, 30.0]), 15.0)
    );
    let selector = json!({"phases": ["sweep"], "metric": "decode_tok_s", "per": ["model"]});
    assert_eq!(
        m["key"],
        json!({"phase": "confirm", "settings": {"model": "m", "gen-tokens": 20}, "best-of": selector})
    );
    assert_eq!(m["settings"]["threads"], 1);

    let loser = named(&cases, "sweep/slow/model=m")["id"].clone();
    sandbox.forge(|records| first(records, "selection")["chosen"] = loser);
    sandbox.plan("verify out").exits(1).says("is not the one that the samples give");
}

#[test]
fn the_direction_can_be_turned_and_a_subset_brings_the_ranked_cases() {
    let sandbox = Sandbox::with_stand_in(&format!(
        "{SWEEP}phase \"other\" {{}}\nphase \"worst\" {{ best-of \"sweep\" metric=\"decode_tok_s\" better=\"lower\" }}"
    ));
    sandbox.plan("run p.kdl --out out --only worst").exits(1);
    let cases = sandbox.cases("out");
    assert!(
        named(&cases, "worst")["winner"] == "sweep/slow/model=m" && cases.iter().all(|case| case["phase"] != "other")
    );
}

#[test]
fn without_a_sound_candidate_the_case_fails_unlaunched() {
    let sandbox = Sandbox::with_stand_in(
        "phase \"p\" { env FAULT=\"load\" }\nphase \"confirm\" { best-of \"p\" metric=\"decode_tok_s\" }\nphase \"q\" {}",
    );
    let cases = sandbox.run(1);
    assert!(
        cases[1]["status"] == "failed"
            && cases[1]["launches"] == 0
            && warnings(&cases[1]).starts_with("no-winner")
            && cases[2]["status"] == "ok"
    );
}

#[test]
fn a_selector_is_checked_before_anything_runs() {
    let refusal = |line: &str| {
        Sandbox::with_stand_in(&format!("phase \"p\" {{}}\nphase \"c\" {{ best-of {line} }}\nphase \"later\" {{}}"))
            .plan("check p.kdl")
            .exits(2)
    };
    refusal("\"later\" metric=\"decode_tok_s\"").says("no earlier phase to rank is named `later`");
    refusal("\"p\" metric=\"decode_toks\"").says("did you mean `decode_tok_s`?");
    refusal("\"p\" metric=\"ttft_ms\"").says("have no metric `ttft_ms`");
    refusal("\"p\" metric=\"load_s\" per=\"threads\"; threads 1").says("tells the winners apart");
    refusal("\"p\" metric=\"decode_tok_s\" per=\"modle\"").says("did you mean `model`?");
}
