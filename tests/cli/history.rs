//! `plan list` and `plan history`, over a folder of runs.

use crate::support::{ROOT, Sandbox};

/// Makes eight nightly runs. From the sixth on, the engine is another build that is 20% slower.
fn nightly_runs() -> Sandbox {
    let sandbox = Sandbox::with_stand_in("phase \"<p>\" { launches 1 }");
    sandbox.edit("p.kdl", "path=\"bin\"", "path=\"bin\" pin=#false");
    for night in 0..8 {
        if night == 5 {
            sandbox.edit("bin/llama-bench", "depth=0 ", "STEP_NS=1250000000 depth=0 ");
        }
        let branch = if night < 7 { "main" } else { "=next" };
        // The folders' names sort against their times.
        sandbox
            .plan(&format!("run p.kdl --out runs/{} --label commit=c{night} --label branch={branch}", 9 - night))
            .exits(0);
    }
    sandbox
}

#[test]
fn a_change_is_shown_at_its_run_with_the_pin_and_the_labels_that_changed_there() {
    let sandbox = nightly_runs();
    sandbox.tool("tar -czf runs/copy.tar.gz -C runs 9");
    let history = sandbox.plan("history runs --format json").exits(0).json();
    let series = &history["series"][0];
    assert_eq!((series["case"].as_str(), series["metric"].as_str()), (Some("<p>"), Some("decode_tok_s")));
    let means: Vec<f64> =
        series["points"].as_array().unwrap().iter().map(|point| point["mean"].as_f64().unwrap()).collect();
    assert_eq!(means, [7.5, 7.5, 7.5, 7.5, 7.5, 6.0, 6.0, 6.0]);
    assert_eq!(series["changes"][0]["run"], sandbox.read("runs/4/run-hash").trim());
    assert!((series["changes"][0]["ratio"].as_f64().unwrap() - 0.8).abs() < 1e-9);

    let shown = ["table", "md"].map(|format| sandbox.plan(&format!("history --format {format}")).exits(0).stdout);
    let listed = sandbox.plan("list").exits(0).stdout;
    let varying = vec![
        ("[0-9a-f]{64}", "[hash]"),
        ("Hardware: .*", "Hardware: [machine]"),
        (r"\d{4}-\d\d-\d\d \d\d:\d\d", "[date and time ]"),
        (r"\([0-9a-f]{12}\)", "([digest])"),
    ];
    insta::with_settings!({filters => varying}, {
        insta::assert_snapshot!(format!("{}\n=====\n{listed}", shown.join("\n=====\n")));
    });

    sandbox.plan("history --out history.html").exits(0);
    let page = sandbox.read("history.html");
    assert!(page.matches("<g class=\"change\">").count() == 2 && page.contains("<h2>&lt;p&gt;</h2>"));
    let rows = sandbox.plan("history --format csv --metric decode_tok_s --label branch=main").exits(0).stdout;
    assert_eq!(rows.lines().count(), 1 + 7);
    sandbox.plan("history --label branch=none").exits(2).says("no sealed run with these labels");
    sandbox.plan("history --metric decode").exits(2).says("no case has the figure `decode`");
    sandbox.plan("history --out runs/9/records.jsonl").exits(2).says("would overwrite");

    sandbox.edit("runs/9/records.jsonl", "1000000000", "1000000001");
    sandbox.tool("sed -i $d runs/8/records.jsonl");
    sandbox.tool("rm runs/8/run-hash");
    let damaged = sandbox.plan("history").exits(1).says("9 is left out: it fails verification");
    damaged.says("8 is left out: it cannot be read as a sealed run").says("over 7 runs");
    sandbox.plan("list").exits(0).says("fails verification").says("unfinished");
}

#[test]
fn imported_runs_and_those_of_the_first_release_have_a_history_too() {
    let sandbox = Sandbox::new();
    for (night, rate) in [100, 101, 99, 100, 80, 81, 79].into_iter().enumerate() {
        let table = format!(
            "| model | size | params | backend | threads | test | t/s |\n|---|---|---|---|---|---|---|\n\
             | llama 7B Q4_0 | 3.56 GiB | 6.74 B | CPU | 8 | tg128 | {rate}.00 ± 0.10 |\n\nbuild: abc123{night} (1)\n"
        );
        sandbox.write("bench.md", table);
        sandbox.plan(&format!("import bench.md --out runs/{night} --label night={night}")).exits(0);
    }
    let history = sandbox.plan("history runs").exits(0).says("1 change was found in 1 figure over 7 runs");
    history.says("-20.0% (worse) at 4").says("label night from 3 to 4").says("were imported");
    sandbox.plan("list runs").exits(0).says("imported").says("tg128 79.00 tok/s");

    let corpus = format!("{ROOT}/tests/fixtures/format-1");
    sandbox.plan(&format!("history {corpus}")).exits(0).says("No change was found");
    sandbox.plan("list absent").exits(2).says("there is no folder absent");
}
