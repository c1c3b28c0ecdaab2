//! What goes wrong in the `quality` workload, with a stand-in llama-perplexity.

use crate::support::Sandbox;

/// Like the real program, it exits with 0 when it fails.
const FAILING_SCORER: &str = "#!/bin/sh\necho 'failed to decode' >&2\n";

fn sandbox(lines: &str) -> Sandbox {
    let sandbox = Sandbox::with_stand_in(&format!(r#"phase "p" {{ workload "quality"; {lines} }}"#));
    sandbox.script("bin/llama-perplexity", FAILING_SCORER);
    sandbox
}

/// Makes a GGUF header whose only key lists this many empty tokens.
fn header_with_vocabulary(tokens: u64) -> Vec<u8> {
    let key = "tokenizer.ggml.tokens";
    let (version, array, string) = (3_u32.to_le_bytes(), 9_u32.to_le_bytes(), 8_u32.to_le_bytes());
    let [tensors, keys, key_length, count] = [0, 1, key.len() as u64, tokens].map(u64::to_le_bytes);
    let lengths = vec![0; 8 * tokens as usize];
    [&b"GGUF"[..], &version, &tensors, &keys, &key_length, key.as_bytes(), &array, &string, &count, &lengths].concat()
}

#[test]
fn a_program_that_exits_with_0_and_no_summary_has_failed() {
    let cases = sandbox("").run(1);
    assert_eq!(cases[0]["status"], "failed");
    assert!(cases[0].to_string().contains("failed to decode"), "{}", cases[0]);
    assert!(cases[0]["metrics"].get("perplexity").is_none());
}

#[test]
fn logits_that_would_not_fit_on_the_disk_are_refused_before_they_are_computed() {
    let sandbox = sandbox(r#"reference "m"; text "long.txt""#);
    sandbox.write("m.bin", header_with_vocabulary(4_000_000));
    sandbox.write("long.txt", "word ".repeat(4_000_000));
    sandbox.plan("run p.kdl --out out").exits(2).says("the reference's logits need about 18.").says("lower `chunks`");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn too_few_scored_tokens_for_a_divergence_are_refused() {
    sandbox(r#"reference "m"; context 64; chunks 2"#).plan("check p.kdl").exits(2).says("100");
}

#[test]
fn a_score_is_judged_from_one_launch_a_side() {
    let sandbox = sandbox("launches 1");
    let run_with = |perplexity: &str, arguments: &str| {
        sandbox.script("bin/llama-perplexity", "#!/bin/sh\necho \"Final estimate: PPL = $(cat score) +/- 1.0\"\n");
        sandbox.write("score", perplexity);
        sandbox.plan(&format!("run p.kdl --out at-{perplexity} {arguments}"))
    };
    run_with("20.0", "").exits(0);
    sandbox.plan("bless at-20.0 --to golden.json").exits(0);
    sandbox.plan("rerun at-20.0 --out again --trust").exits(0);
    run_with("20.9", "--golden golden.json").exits(0);
    run_with("21.1", "--golden golden.json").exits(1).says("got worse beyond the tolerance");
}

#[test]
fn a_speed_is_shown_only_beside_a_score_with_the_same_variables() {
    let sandbox = Sandbox::with_stand_in(
        r#"model "n" path="m.bin"
        phase "speed" { model "m" "n" }
        phase "p" { workload "quality"; model "m" "n"; launches 1; case "plain" {}; case "other" { env LOSSY="1" } }"#,
    );
    sandbox.script("bin/llama-perplexity", "#!/bin/sh\necho 'Final estimate: PPL = 20.0 +/- 1.0'\n");
    sandbox.run(0);
    let rows = sandbox.plan("report out --format json").json()["quality"][0]["rows"].take();
    assert_eq!(rows.as_array().unwrap().len(), 4);
    for row in rows.as_array().unwrap() {
        assert_eq!(row["speed_case"].is_string(), row["quality_case"].to_string().contains("plain"), "{row}");
    }
}

#[test]
fn the_text_of_a_best_of_phase_is_read_too() {
    let phases = r#"phase "p" { workload "quality"; threads 1 2 }
        phase "again" { best-of "p" metric="perplexity"; text "absent.txt" }"#;
    let sandbox = Sandbox::with_stand_in(phases);
    sandbox.script("bin/llama-perplexity", FAILING_SCORER);
    sandbox.plan("check p.kdl").exits(2).says("absent.txt");
}

#[test]
fn a_headline_says_whether_two_models_differ_in_speed_by_more_than_noise() {
    for (step_of_other, is_noise) in [("1000000000", true), ("500000000", false)] {
        let sandbox = Sandbox::with_stand_in(
            r#"model "other" path="other.bin"
            phase "speed" { model "m" "other"; launches 3 }
            phase "scores" { workload "quality"; model "m" "other"; launches 1 }"#,
        );
        sandbox.write("other.bin", "less");
        sandbox.script("bin/llama-perplexity", "#!/bin/sh\necho 'Final estimate: PPL = 20.0 +/- 1.0'\n");
        let own_speed = format!("case $model in *other.bin) STEP_NS={step_of_other} ;; esac");
        sandbox.edit("bin/llama-bench", "sleep 0.02\necho", &format!("{own_speed}\nsleep 0.02\necho"));
        let report = sandbox.plan("run p.kdl --out out").exits(0).says("Closest to m in quality").stdout;
        assert_eq!(report.contains("The difference in speed is within noise."), is_noise, "{report}");
    }
}
