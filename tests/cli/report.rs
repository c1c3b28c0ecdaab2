//! What `plan report` writes as a table, Markdown, CSV, JSON and HTML.
//!
//! These tests only read the text of the HTML page. `.ci/in_browser.py` tries it in a browser.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::served::{TASKS, delta, finish, sandbox, scripted};
use crate::support::{Outcome, Sandbox, figure};

/// A model's name that a spreadsheet, a browser or a Markdown viewer would interpret if it were not escaped.
const HOSTILE_NAME: &str = "=1+1 <img src=x> | *b*";

/// A sandbox with a run of six cases, of which four complete, one fails and one is skipped.
fn sweep_run() -> Sandbox {
    let sandbox = Sandbox::with_stand_in(&format!(
        r#"model "{HOSTILE_NAME}" path="m.bin"
phase "p" {{
    model "m" "{HOSTILE_NAME}"
    case "one" {{ threads 1 }}
    case "two" {{ threads 2; env STEP_NS="500000000" }}
    case "broken" {{ threads 3; env FAULT="load" }}
    skip model="m" case="broken" reason="not needed"
}}"#
    ));
    sandbox.run(1);
    sandbox
}

fn parse_csv(csv: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn markdown_leads_with_the_answer_and_keeps_names_as_text() {
    let markdown = sweep_run().plan("report out --format md").exits(0).stdout;
    let varying = vec![
        (r"[0-9a-f]{64}", "[hash]"),
        (r"machine: .*", "machine: [machine]"),
        (r"date: .*", "date: [date]"),
        (r"digest \w+", "digest [digest]"),
        (r"\| [\d.]+ ± [\d.]+ \| ok", "| [rss] | ok"),
        (r"(?m)^- (shared-cores|swapped|throttled|oversubscribed).*\n", ""),
        (r"(?m)^> (shared-cores|swapped|throttled|oversubscribed).*\n\n", ""),
    ];
    insta::with_settings!({filters => varying}, { insta::assert_snapshot!(markdown) });
}

/// The Markdown report of two cases. One thread gives about 10 tok/s, and two threads give these launch means.
fn report_on_two_threads(launch_means: &[f64]) -> Outcome {
    let mut rows = vec![(1, 10.0), (1, 10.2), (1, 9.8)];
    for &mean in launch_means {
        rows.push((2, mean));
    }
    let sandbox = Sandbox::new();
    sandbox.write("r.json", json!(rows).to_string());
    sandbox.write("map.jq", ".[] | {settings: {model: \"m\", threads: .[0]}, metrics: {decode_tok_s: .[1]}}");
    sandbox.import("r.json --map map.jq").exits(0);
    sandbox.plan("report out --format md").exits(0)
}

#[test]
fn a_lead_is_real_only_if_it_stands_out_from_the_launches() {
    report_on_two_threads(&[12.0, 12.1, 11.9])
        .says("threads=2 is fastest, at 12.00 ± 0.10 tok/s. That is 20.0% ahead of threads=1, and more than noise.");
    report_on_two_threads(&[15.0, 9.0, 12.0]).says("no clear winner. threads=2 has 12.00 ± 3.00 tok/s");
    report_on_two_threads(&[50.0]).says("it takes several launches of each to tell that from noise");
}

/// The number of points on each line that the page's charts draw.
fn points_per_line(page: &str) -> Vec<usize> {
    let mut counts = Vec::new();
    for rest in page.split("<polyline class=\"line\" points=\"").skip(1) {
        let (points, _) = rest.split_once('"').unwrap();
        counts.push(points.split_whitespace().count());
    }
    counts
}

#[test]
fn cases_of_other_work_load_or_hardware_are_neither_ranked_nor_joined() {
    let sandbox = Sandbox::new();
    sandbox.write("r.json", "[1, 2, 3, 4]");
    // Each of these jq fragments sets the rows 3 and 4 apart from the rows 1 and 2.
    let other_depth = "settings: {depth: (if . > 2 then 99 else 0 end)}";
    let other_hardware = "hardware: (if . > 2 then \"b\" else \"a\" end)";
    for difference in [other_depth, other_hardware] {
        let map = format!(".[] | {{settings: {{threads: .}}, metrics: {{decode_tok_s: .}}}} * {{{difference}}}");
        sandbox.write("map.jq", map);
        sandbox.import("r.json --map map.jq").exits(0);
        let markdown = sandbox.plan("report out --format md").exits(0).says("threads=4 is fastest, at 4.00 tok/s");
        markdown.says("33.3% ahead of threads=3");
        let page = sandbox.plan("report out --format html").exits(0).stdout;
        assert_eq!(points_per_line(&page), [2, 2]);
    }
    sandbox.write("map.jq", ".[] | {settings: {concurrency: .}, metrics: {decode_tok_s: .}}");
    sandbox.import("r.json --map map.jq").exits(0);
    sandbox.plan("report out --format md").exits(0).says("it grows 4.0 times, from 1.00 at concurrency=1");
}

#[test]
fn rows_by_sample_add_up_to_the_rows_by_case_and_no_cell_is_a_formula() {
    let sandbox = sweep_run();
    let case_rows = parse_csv(&sandbox.plan("report out --format csv").exits(0).stdout);
    let sample_rows = parse_csv(&sandbox.plan("report out --format csv --samples").exits(0).stdout);
    let json_report = sandbox.plan("report out --format json --samples").exits(0).json();
    let json_rows: &Vec<Value> = json_report.as_array().unwrap();
    assert_eq!((case_rows.len(), sample_rows.len(), json_rows.len()), (6, 32, 32));

    // A case has two launches of two repetitions each.
    const RATES_PER_CASE: f64 = 4.0;
    for (row, case) in case_rows.iter().zip(sandbox.cases("out")) {
        if row["status"] != "ok" {
            continue;
        }
        let mut sum_of_rates = 0.0;
        for sample in &sample_rows {
            if sample["case"] == row["case"]
                && let Ok(rate) = sample["decode_tok_s"].parse::<f64>()
            {
                sum_of_rates += rate;
            }
        }
        let mean = figure(&case, "decode_tok_s", "mean");
        assert_eq!(sum_of_rates / RATES_PER_CASE, mean);
        assert_eq!(row["decode_tok_s_mean"].parse(), Ok(mean));
    }

    // A leading apostrophe keeps a spreadsheet from reading a cell as a formula. JSON needs none.
    assert!(case_rows.iter().any(|row| row["model"] == format!("'{HOSTILE_NAME}")));
    assert!(json_rows.iter().any(|row| row["model"] == HOSTILE_NAME));
    assert!(case_rows.iter().any(|row| row["status"] == "skipped" && row["decode_tok_s_mean"].is_empty()));
    sandbox.plan("report out --samples").exits(2).says("--format csv");
}

#[test]
fn several_runs_stand_side_by_side_and_are_not_pooled() {
    let sandbox = Sandbox::with_stand_in("var \"ns\" \"1000000000\"\nphase \"p\" { env STEP_NS=\"${ns}\" }");
    sandbox.plan("run p.kdl --out slow").exits(0);
    sandbox.plan("run p.kdl --out fast --set ns=500000000").exits(0);
    sandbox.plan("report slow fast --out both.csv").exits(0);
    let rows = parse_csv(&sandbox.read("both.csv"));
    let mut cells = Vec::new();
    for row in &rows {
        cells.push([row["run"].as_str(), &row["decode_tok_s_mean"], &row["decode_tok_s_n"]]);
    }
    assert_eq!(cells, [["slow", "7.5", "4"], ["fast", "15.0", "4"]]);
    sandbox
        .plan("report slow fast")
        .exits(0)
        .says("fast is fastest, at 15.00 ± 0.00 tok/s")
        .says(sandbox.read("fast/run-hash").trim());
}

#[test]
fn a_table_fits_the_terminal_and_loses_no_figure() {
    let mut sandbox = sweep_run();
    for width in [40, 60] {
        sandbox.set("COLUMNS", &width.to_string());
        let shown = sandbox.plan("report out").exits(0).says("150.0 ± 0.0").says("15.00 ± 0.00").says("skipped").stdout;
        for line in shown.lines() {
            // A hash or a name is never broken, so a line of one word may be too long.
            let is_one_word = !line.trim().contains(' ');
            assert!(line.chars().count() <= width || is_one_word, "{shown}");
        }
    }
}

#[test]
fn the_page_is_self_contained_and_names_what_verifies_it() {
    let sandbox = sweep_run();
    let page = sandbox
        .plan("report out --format html")
        .exits(0)
        .says("1 failed")
        .says("1 skipped")
        .says("Decode (tg10) speed against threads")
        .stdout;
    assert!(page.contains(&format!("plan verify out --expect {}", sandbox.read("out/run-hash").trim())));
    assert!(page.contains("&lt;img src=x&gt;"));
    assert!(!page.contains("<img"));
    assert!(!page.contains("://"));
}

#[test]
fn the_cached_share_is_a_column_of_percentages_only_if_something_was_cached() {
    for cached_tokens in [0, 10] {
        let server = scripted(move |_request, reply| {
            reply.begin_stream();
            reply.event(delta("content", "four"));
            let details = json!({"cached_tokens": cached_tokens});
            finish(
                reply,
                "stop",
                json!({"prompt_tokens": 40, "completion_tokens": 1, "prompt_tokens_details": details}),
            );
        });
        let sandbox = sandbox(&server, &format!("{TASKS}; prompt-cache \"auto\""));
        sandbox.run(0);
        let markdown = sandbox.plan("report out --format md").exits(0).stdout;
        assert_eq!(markdown.contains("cached %"), cached_tokens > 0, "{markdown}");
        assert_eq!(markdown.contains(" 25.00 |"), cached_tokens > 0, "{markdown}");
    }
}
