//! The formats of `plan report`. `.ci/in_browser.py` drives the HTML page.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::{Sandbox, figure};

const HOSTILE: &str = "=1+1 <img src=x> | *b*";

fn sweep() -> Sandbox {
    let sandbox = Sandbox::with_stand_in(&format!(
        r#"model "{HOSTILE}" path="m.bin"
phase "p" {{
    model "m" "{HOSTILE}"
    case "one" {{ threads 1 }}
    case "two" {{ threads 2; env STEP_NS="500000000" }}
    case "broken" {{ threads 3; env FAULT="load" }}
    skip model="m" case="broken" reason="not needed"
}}"#
    ));
    sandbox.run(1);
    sandbox
}

fn table(csv: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn markdown_leads_with_the_answer_and_keeps_names_as_text() {
    let post = sweep().plan("report out --format md").exits(0).stdout;
    let varying = vec![
        (r"[0-9a-f]{64}", "[hash]"),
        (r"Machine: .*", "Machine: [machine]"),
        (r"digest \w+", "digest [digest]"),
        (r"\| [\d.]+ ± [\d.]+ \| ok", "| [rss] | ok"),
        (r"(?m)^- (shared-cores|swapped|throttled|oversubscribed).*\n", ""),
    ];
    insta::with_settings!({filters => varying}, { insta::assert_snapshot!(post) });
}

#[test]
fn a_lead_is_real_only_if_it_stands_out_from_the_launches() {
    let lead = |fast: &[f64]| {
        let sandbox = Sandbox::new();
        let launches = [10.0, 10.2, 9.8].iter().map(|mean| (1, mean)).chain(fast.iter().map(|mean| (2, mean)));
        sandbox.write("r.json", serde_json::json!(launches.collect::<Vec<_>>()).to_string());
        sandbox.write("map.jq", ".[] | {settings: {model: \"m\", threads: .[0]}, metrics: {decode_tok_s: .[1]}}");
        sandbox.import("r.json --map map.jq").exits(0);
        sandbox.plan("report out --format md").exits(0)
    };
    lead(&[12.0, 12.1, 11.9])
        .says("(real lead): threads=2, at 12.00 ± 0.10 tok/s decode. It is 20.0% ahead of threads=1");
    lead(&[15.0, 9.0, 12.0]).says("(within noise): threads=2");
    lead(&[50.0]).says("(no error bar): threads=2");
}

#[test]
fn cases_of_other_work_load_or_hardware_are_neither_ranked_nor_joined() {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", "[1, 2, 3, 4]");
    for other in ["settings: {depth: (if . > 2 then 99 else 0 end)}", "hardware: (if . > 2 then \"b\" else \"a\" end)"]
    {
        sandbox
            .write("map.jq", format!(".[] | {{settings: {{threads: .}}, metrics: {{decode_tok_s: .}}}} * {{{other}}}"));
        sandbox.import("r.json --map map.jq").exits(0);
        sandbox.plan("report out --format md").exits(0).says("threads=2, at 2.00 tok/s");
        let page = sandbox.plan("report out --format html").exits(0).stdout;
        let points = |rest: &str| rest.split('"').next().unwrap().split_whitespace().count();
        assert_eq!(page.split("<polyline class=\"line\" points=\"").skip(1).map(points).collect::<Vec<_>>(), [2, 2]);
    }
    sandbox.write("map.jq", ".[] | {settings: {concurrency: .}, metrics: {decode_tok_s: .}}");
    sandbox.import("r.json --map map.jq").exits(0);
    sandbox.plan("report out --format md").exits(0).says("(no rival)");
}

#[test]
fn rows_by_sample_add_up_to_the_rows_by_case_and_no_cell_is_a_formula() {
    let sandbox = sweep();
    let [cases, samples] =
        ["", "--samples"].map(|flag| table(&sandbox.plan(&format!("report out --format csv {flag}")).exits(0).stdout));
    let flat: Vec<Value> =
        serde_json::from_str(&sandbox.plan("report out --format json --samples").exits(0).stdout).unwrap();
    assert_eq!((cases.len(), samples.len(), flat.len()), (6, 32, 32));
    for (row, case) in cases.iter().zip(sandbox.cases("out")).filter(|(row, _)| row["status"] == "ok") {
        let own = samples.iter().filter(|sample| sample["case"] == row["case"]);
        let rates: Vec<f64> = own.filter_map(|sample| sample["decode_tok_s"].parse().ok()).collect();
        let mean = figure(&case, "decode_tok_s", "mean");
        assert_eq!((rates.iter().sum::<f64>() / 4.0, row["decode_tok_s_mean"].parse()), (mean, Ok(mean)));
    }
    assert!(
        cases.iter().any(|row| row["model"] == format!("'{HOSTILE}")) && flat.iter().any(|row| row["model"] == HOSTILE)
    );
    assert!(cases.iter().any(|row| row["status"] == "skipped" && row["decode_tok_s_mean"].is_empty()));
    sandbox.plan("report out --samples").exits(2).says("--format csv");
}

#[test]
fn several_runs_stand_side_by_side_and_are_not_pooled() {
    let sandbox = Sandbox::with_stand_in("var \"ns\" \"1000000000\"\nphase \"p\" { env STEP_NS=\"${ns}\" }");
    sandbox.plan("run p.kdl --out slow").exits(0);
    sandbox.plan("run p.kdl --out fast --set ns=500000000").exits(0);
    sandbox.plan("report slow fast --out both.csv").exits(0);
    let rows = table(&sandbox.read("both.csv"));
    assert_eq!(
        rows.iter().map(|row| [&*row["run"], &row["decode_tok_s_mean"], &row["decode_tok_s_n"]]).collect::<Vec<_>>(),
        [["slow", "7.5", "4"], ["fast", "15.0", "4"]]
    );
    sandbox.plan("report slow fast").exits(0).says("slow   75.00 ± 0.00").says(sandbox.read("fast/run-hash").trim());
}

#[test]
fn a_table_fits_the_terminal_and_loses_no_figure() {
    let mut sandbox = sweep();
    for width in [40, 60] {
        sandbox.set("COLUMNS", &width.to_string());
        let shown = sandbox.plan("report out").exits(0).says("150.0 ± 0.0").says("15.00 ± 0.00").says("skipped").stdout;
        // A hash or a name is never broken.
        assert!(shown.lines().all(|line| line.chars().count() <= width || !line.trim().contains(' ')), "{shown}");
    }
}

#[test]
fn the_page_is_self_contained_and_names_what_verifies_it() {
    let sandbox = sweep();
    let page = sandbox
        .plan("report out --format html")
        .exits(0)
        .says("1 failed")
        .says("1 skipped")
        .says("Decode speed against threads")
        .stdout;
    assert!(page.contains(&format!("plan verify out --expect {}", sandbox.read("out/run-hash").trim())));
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<img") && !page.contains("://"));
}
