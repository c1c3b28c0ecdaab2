//! Phases with a `compare` line, and `require` lines: their verdicts, and what `verify` makes of edited ones.

use serde_json::{Value, json};

use crate::support::chain::first;
use crate::support::{NEW_HELP, Sandbox, eventually};

/// Two stand-in benchmarks. The lines in `new_engine` go into the block of the second.
fn benchmarks(new_engine: &str, phase: &str) -> Sandbox {
    let sandbox = Sandbox::with_stand_in(&format!(
        r#"engine "new" kind="llama.cpp" path="new" {{ {new_engine} }}
        phase "gate" {{ engine "e" "new"; compare "engine" baseline="e"; {phase} }}"#
    ));
    sandbox.stand_in("new", NEW_HELP);
    sandbox
}

/// Two servers, which note their requests in one log. A token takes the old one 2 ms.
fn servers(new_env: &str, phase: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.script("server/serve", include_str!("../fixtures/own_server.py"));
    sandbox.write("m.bin", "weights");
    let plan = format!(
        r#"engine "old" kind="custom" path="server" {{ command "./serve" "{{port}}" "old" }}
        engine "new" kind="custom" path="server" {{ command "./serve" "{{port}}" "new"; env {new_env} }}
        model "m" path="m.bin"
        phase "gate" {{
            workload "synthetic"; engine "old" "new"; model "m"; prompt-tokens 8; gen-tokens 4
            gate "response_s"; {phase}
        }}"#
    );
    sandbox.write("p.kdl", plan);
    sandbox
}

const COMPARE: &str = r#"compare "engine" baseline="old""#;
const SLOWER: &str = r#"env STEP_NS="1250000000""#;

fn decision(sandbox: &Sandbox) -> Value {
    sandbox.plan("report out --format json").json()["decisions"][0].clone()
}

#[test]
fn a_slower_side_fails_in_a_sentence_that_leads_every_report() {
    let sandbox = benchmarks(SLOWER, "");
    sandbox.run(1);
    let answer = decision(&sandbox);
    assert_eq!(
        (&answer["kind"], &answer["decided"], &answer["verdict"]),
        (&json!("compare"), &json!(true), &json!("fail"))
    );
    let ratio = &answer["ratios"][0];
    assert_eq!((&ratio["case"], &ratio["metric"]), (&json!("gate/engine=new"), &json!("decode_tok_s")));
    assert!(["low", "ratio", "high"].iter().all(|field| (ratio[field].as_f64().unwrap() - 0.8).abs() < 1e-6));

    let sentence = "new is slower than e: decode_tok_s -20.0% (-20.0% to -20.0%)";
    for format in ["table", "md", "html"] {
        sandbox.plan(&format!("report out --format {format}")).exits(0).says(sentence);
    }
    sandbox.plan("report out --format html").says("pairs of launches</text>");
    sandbox.plan("diff out --format junit").exits(1).says("<failure");
    sandbox.plan("verify out").exits(0);
    sandbox.plan("rerun out --trust --out again").exits(0);
    sandbox.plan("rerun out --trust --tolerance 50%").exits(0).says("not slower than e by more than 50%");

    let varying = vec![
        (r"(Hardware|Run hash): .*", "$1: [varies]"),
        // The warnings depend on what else the machine is doing.
        (r"(?m)^> warning.*\n\n", ""),
        (r"other, in .* of a budget", "other, in [time] of a budget"),
    ];
    insta::with_settings!({filters => varying}, {
        insta::assert_snapshot!(sandbox.plan("diff out --format md").exits(1).stdout);
    });
}

#[test]
fn an_equal_side_passes_as_soon_as_it_can_unless_the_plan_wants_more_launches() {
    for (phase, launches) in [("", 8), ("launches 6", 12), (r#"budget "1ms""#, 2)] {
        let sandbox = benchmarks("", phase);
        sandbox.run(if launches == 2 { 3 } else { 0 });
        assert_eq!(sandbox.records("launch-end").len(), launches, "{phase}");
        sandbox.plan("verify out").exits(0);
        if launches == 2 {
            assert_eq!(decision(&sandbox)["decided"], false);
            sandbox
                .plan("diff out")
                .exits(3)
                .says("It is not known whether new is slower than e")
                .says("would take about");
        }
    }
}

#[test]
fn a_side_that_crashes_fails_whichever_it_is() {
    let sandbox = benchmarks(r#"env FAULT="crash""#, "");
    sandbox.plan("run p.kdl").exits(1).says("The comparison of new with e fails").says("SIGSEGV");
    sandbox.edit("p.kdl", r#"baseline="e""#, r#"baseline="new""#);
    sandbox.plan("run p.kdl").exits(1);
    servers(r#"DIES_AFTER="6""#, COMPARE).plan("run p.kdl").exits(1).says("The comparison of new with old fails");
}

#[test]
fn a_side_that_drops_requests_fails_after_one_pair_and_its_record_says_so() {
    let sandbox = servers(r#"REFUSES_REQUEST="5""#, COMPARE);
    sandbox.plan("run p.kdl --out out").exits(1).says("1 request failed, and none of the baseline's");
    assert_eq!(sandbox.records("launch-end").len(), 2);
    assert_eq!(sandbox.records("decision")[0]["verdict"], "fail");
}

#[test]
fn an_edited_verdict_and_a_run_cut_off_at_a_lucky_moment_fail_verification() {
    let sandbox = benchmarks(SLOWER, "");
    sandbox.run(1);
    let honest = sandbox.read("out/records.jsonl");
    let forge = |change: &dyn Fn(&mut Vec<Value>), words: &str| {
        sandbox.write("out/records.jsonl", &honest);
        sandbox.forge(change);
        sandbox.plan("verify out").exits(1).says(words);
        sandbox.plan("diff out").exits(1).says("fails verification");
    };
    forge(
        &|records| first(records, "decision")["verdict"] = "pass".into(),
        "has the verdict pass, but its samples give fail",
    );
    forge(&|records| first(records, "decision")["ratios"][0]["ratio"] = 1.0.into(), "has another ratio");
    forge(&|records| records.retain(|record| record["type"] != "decision"), "the next step is");

    // The forger's own run stopped for want of time after one pair, and so has summaries that fit its samples.
    let short = benchmarks(SLOWER, r#"budget "1ms""#);
    short.run(3);
    let (cut_off, whole) = (short.read("out/records.jsonl"), benchmarks(SLOWER, r#"budget "1h""#));
    whole.run(1);
    short.tool(&format!("cp -r {} out", whole.path("out/files").display()));
    let start = whole.records("start").remove(0);
    short.write("out/records.jsonl", cut_off);
    short.forge(|records| records[0]["files"] = start["files"].clone());
    short.plan("verify out").exits(1).says("it answers the question of phase `gate`, but the next step is launch 2");
}

#[test]
fn a_killed_comparison_goes_on_where_it_stopped() {
    let sandbox = servers(r#"TOKEN_S="0.008""#, COMPARE);
    let mut stopped = sandbox.start_silently("run p.kdl --out out");
    eventually("the second pair", || {
        let records = std::fs::read_to_string(sandbox.path("out/records.jsonl")).ok()?;
        records.split("\"launch-end\"").nth(2)?.find("\"commit\"")
    });
    stopped.kill().unwrap();
    stopped.wait().unwrap();
    sandbox.plan("report out").exits(3).says("the run stopped before it had an answer");
    sandbox.plan("run p.kdl --out out --resume").exits(1).says("new is slower than old");
    sandbox.plan("verify out").exits(0);
    // A server that was paused when plan was killed ends too.
    let log = sandbox.read("server/served.log");
    assert!(log.lines().all(|line| !crate::support::is_running(line.split(' ').next().unwrap())));
}

#[test]
fn servers_take_turns_unless_the_plan_keeps_them_apart_and_changed_output_is_shown() {
    let changes_of_side = |together: bool| {
        let sandbox = servers(r#"TOKEN_S="0.008" WORD=" other""#, &format!("{COMPARE} together=#{together}"));
        sandbox.run(1);
        assert_eq!(decision(&sandbox)["together"], together);
        sandbox.plan("diff out").exits(1).says("+ other other");
        let log = sandbox.read("server/served.log");
        let sides: Vec<&str> = log.lines().map(|line| line.rsplit(' ').next().unwrap()).collect();
        sides.windows(2).filter(|two| two[0] != two[1]).count() / sandbox.records("launch-end").len()
    };
    assert!(changes_of_side(true) >= 4);
    assert!(changes_of_side(false) <= 1);
}

#[test]
fn a_comparison_that_cannot_be_made_is_refused_at_check() {
    let check = |from: &str, to: &str| {
        let sandbox = benchmarks("", "");
        sandbox.edit("p.kdl", from, to);
        sandbox.plan("check p.kdl").exits(2)
    };
    check(r#"engine "e" "new"; compare "engine" baseline="e""#, r#"threads 1 2; compare "threads" baseline=4"#)
        .says("the baseline `4` is not among the values of `threads`");
    check(r#""e" "new";"#, r#""new";"#).says("`engine` is no axis of phase `gate`");
    check(r#" baseline="e""#, "").says("`compare` needs one setting and its baseline");
    check(r#"compare "engine" baseline="e""#, r#"budget "1m""#).says("`budget` is for a phase that asks a question");
}

#[test]
fn a_requirement_is_met_broken_absent_or_short_of_samples() {
    // The stand-in's four samples are two of 10 and two of 5 tokens a second.
    let outcomes = [
        (r#""decode_tok_s" above=7"#, 0, ""),
        (r#""decode_tok_s" stat="min" above=7"#, 1, "decode_tok_s.min"),
        (r#""decode_tok_s" stat="p99" below=100"#, 3, "500"),
        (r#""ttft_ms" below=100"#, 1, "ttft_ms"),
    ];
    for (requirement, code, words) in outcomes {
        let sandbox = Sandbox::with_stand_in(&format!("phase \"p\" {{ require {requirement} }}"));
        sandbox.plan("run p.kdl --out out").exits(code).says(words);
        sandbox.plan("verify out").exits(0);
        if code == 1 {
            sandbox.plan("run p.kdl --quiet").says("fail: in p, the requirement");
            sandbox.plan("diff out out").exits(1).says("1 of 1 case broke a requirement");
        }
    }
    let short = benchmarks("", r#"require "decode_tok_s" stat="p99" above=1; budget "2s"; launches 1"#);
    short.plan("run p.kdl").exits(3).says("It is not known");
    benchmarks("", r#"require "decode_tok_s" above=8"#).plan("run p.kdl").exits(1).says("fails");
}
