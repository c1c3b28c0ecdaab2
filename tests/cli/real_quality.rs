//! The `quality` workload and importance matrices, on real builds of llama.cpp.

use serde_json::Value;

use crate::support::real::Real;
use crate::support::{figure, named};

/// Returns the value and the error on the last line of `output` that has `label`.
fn printed_after(label: &str, output: &str) -> [f64; 2] {
    let (_, rest) = output.rsplit_once(label).unwrap();
    let numbers = Vec::from_iter(rest.lines().next().unwrap().split(' ').filter_map(|word| word.parse().ok()));
    [numbers[0], numbers[1]]
}

fn score(case: &Value, metric: &str) -> [f64; 2] {
    [figure(case, metric, "mean"), figure(case, &format!("{metric}_stderr"), "mean")]
}

#[test]
fn one_run_gives_size_speed_and_the_divergence_that_llama_perplexity_prints() {
    let real = Real::new(
        r#"model "q4" from="f16" quantize="Q4_K_M" with="new"
        phase "speed" { workload "bench"; engine "new"; model "f16" "q8" "q4"; prompt-tokens 0; gen-tokens 2 }
        phase "quality" { workload "quality"; engine "new"; model "q8" "q4"; reference "f16"; context 128; chunks 2 }"#,
    );
    let cases = real.run(0);
    for end in real.records("launch-end").iter().skip(3) {
        let start = real.records("launch-start").into_iter().find(|start| start["launch"] == end["launch"]).unwrap();
        let case = cases.iter().find(|case| case["id"] == start["cases"][0]).unwrap();
        let output = real.attachment(&end["files"]["stdout"]);
        assert_eq!(score(case, "perplexity"), printed_after("Mean PPL(Q)  ", &output));
        assert_eq!(score(case, "kl_divergence"), printed_after("Mean    KLD:", &output));
        for (share, percent) in score(case, "top_token_agreement").iter().zip(printed_after("Same top p:", &output)) {
            assert!((100.0 * share - percent).abs() < 1e-9);
        }
    }
    let [q8, q4] =
        ["q8", "q4"].map(|model| score(named(&cases, &format!("quality/model={model}")), "kl_divergence")[0]);
    assert!(0.0 < q8 && 5.0 * q8 < q4, "{q8} and {q4}");

    let table = &real.plan("report out --format json").json()["quality"][0];
    assert_eq!(table["rows"].as_array().unwrap().len(), 3);
    assert_eq!(table["rows"][2]["unbeaten"], true, "nothing is as small as the last: {table}");
    real.plan("report out").says("Size, speed and quality").says("f16 (reference)").says("built-in-text");
    real.plan("report out --format html").says("Speed against quality");

    real.forge(|records| {
        let sample = records.iter_mut().rfind(|record| record["type"] == "sample").unwrap();
        sample["tool"]["values"]["kl_divergence"] = 0.0.into();
    });
    real.plan("verify out").exits(1);
}

#[test]
fn an_old_build_scores_a_text_as_people_save_it_and_refuses_a_short_one() {
    let real = Real::new(
        r#"phase "p" { workload "quality"; engine "old"; text "clean.txt" "saved.txt"; context 32; chunks 1 }"#,
    );
    let text = "The harbour was quiet that morning, and the boats lay still.\n".repeat(12);
    real.write("clean.txt", &text);
    real.write("saved.txt", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let cases = real.run(0);
    assert_eq!(score(&cases[0], "perplexity"), score(&cases[1], "perplexity"));

    real.write("short.txt", "This text has more bytes than the tokens that two chunks need, but far fewer tokens.");
    real.edit("p.kdl", "saved.txt", "short.txt");
    real.plan("run p.kdl --out refused").exits(2).says("the text `short.txt` is too short: it has 18 tokens");
    assert!(!real.path("refused").exists());

    // This is enough for a perplexity, but not for the seven chunks that a divergence takes.
    real.edit("p.kdl", r#""short.txt"; context 32; chunks 1"#, r#"; context 32; reference "f16""#);
    real.plan("run p.kdl --out refused").exits(2).says("tokens, and a context of 32 needs 224");
}

#[test]
fn a_reference_with_other_tokens_is_refused_before_anything_is_measured() {
    let real = Real::new(
        r#"model "changed" from="q8" script="change.py"
        phase "p" { workload "quality"; engine "new"; reference "changed"; context 128; chunks 2 }"#,
    );
    let script = "import sys\nopen(sys.argv[2], 'wb').write(open(sys.argv[1], 'rb').read(4_000_000).replace(b'<repo_name>', b'<repo_nome>'))";
    real.write("change.py", script);
    real.plan("run p.kdl --out out").exits(2).says("model `q8` has another vocabulary than its reference `changed`");
}

#[test]
fn an_importance_matrix_gives_the_same_model_wherever_it_is_kept() {
    let real = Real::new(r#"phase "p" { workload "bench"; engine "new"; prompt-tokens 0; gen-tokens 1 }"#);
    real.run(0);
    let [programs, model] = real.programs_and_model();
    real.write("text.txt", "The harbour was quiet that morning, and the boats lay still.\n".repeat(12));
    real.tool(&format!("{programs}/llama-imatrix -m {model} -f text.txt -c 32 --chunks 1 -t 1 -o here.gguf"));
    real.tool("cp here.gguf there.gguf");

    let mut declarations = real.read("p.kdl");
    for (name, matrix) in [("plain", ""), ("here", r#"imatrix="here.gguf""#), ("there", r#"imatrix="there.gguf""#)] {
        declarations += &format!("\nmodel \"{name}\" from=\"f16\" quantize=\"Q4_0\" with=\"new\" {matrix}");
    }
    real.write("p.kdl", declarations.replace("gen-tokens 1", r#"gen-tokens 1; model "plain" "here" "there""#));
    real.plan("lock p.kdl").exits(0);
    let manifest = real.json("p.manifest.json");
    let [plain, here, there] = ["plain", "here", "there"].map(|name| &manifest["models"][name]["files"][0]["sha256"]);
    assert!(here.is_string() && here == there && here != plain, "{manifest}");
}
