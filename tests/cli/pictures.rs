//! Charts that are saved by themselves, and what holds for all the charts of a page.

use std::fs;

use crate::support::Sandbox;

fn sweep_run() -> Sandbox {
    let sandbox = Sandbox::with_stand_in(
        r#"model "<b> & c" path="m.bin"
phase "p" { model "m" "<b> & c"; threads 1 2 }"#,
    );
    sandbox.run(0);
    sandbox
}

#[test]
fn the_ending_chooses_the_format_and_a_chart_says_what_was_measured_on_what() {
    let sandbox = sweep_run();
    sandbox.plan("report out --out chart.svg").exits(0).says("prefill-pp100-by-model");
    let svg = sandbox.read("chart.svg");
    let run_hash = sandbox.read("out/run-hash");
    for words in
        ["Decode (tg10) speed against threads", "model: m, 7 B", "build: e: llama.cpp", "machine: ", run_hash.trim()]
    {
        assert!(svg.contains(words), "{words}: {svg}");
    }
    assert!(svg.contains("&lt;b&gt; &amp; c") && !svg.contains("var(--"), "{svg}");

    // Drawing a PNG parses the SVG, so this also shows that to be well-formed.
    sandbox.plan("report out --out chart.PNG --chart prefill-pp100-by").exits(0);
    assert!(fs::read(sandbox.path("chart.PNG")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn a_chart_that_cannot_be_saved_leaves_no_file() {
    let sandbox = sweep_run();
    sandbox
        .plan("report out --out c.svg --chart nothing")
        .exits(2)
        .says("no chart is named")
        .says("decode-tg10-by-model");
    sandbox.plan("report out --out c.svg --chart decode").exits(2).says("part of the names of 2 charts");
    sandbox.plan("report out --out c.jpg").exits(2).says("plan writes no .jpg files");
    sandbox.plan("report out --chart decode").exits(2).says("--out chart.svg");
    sandbox.plan("run p.kdl --out one --only p/model=m/threads=1").exits(0);
    sandbox.plan("report one --out c.svg").exits(2).says("nothing was varied");
    assert!(!sandbox.path("c.svg").exists() && !sandbox.path("c.jpg").exists());
}

#[test]
fn a_model_has_one_colour_although_a_neighbouring_chart_lacks_another_model() {
    let sandbox = Sandbox::with_stand_in(
        r#"model "b" path="m.bin"; model "c" path="m.bin"
phase "all" { model "m" "b" "c"; launches 1 }
phase "some" { model "b" "c"; launches 1; threads 1 }"#,
    );
    sandbox.run(0);
    let page = sandbox.plan("report out --format html").exits(0).stdout;
    let bar = regex::Regex::new(r#"<span>(\w)</span><b>[^<]*</b><svg class="(\w+)""#).unwrap();
    let mut colours = Vec::from_iter(bar.captures_iter(&page).map(|found| format!("{} {}", &found[1], &found[2])));
    assert_eq!(colours.len(), 10);
    colours.sort();
    colours.dedup();
    assert_eq!(colours, ["b s1", "c s2", "m s0"]);
}

#[test]
fn many_runs_are_all_drawn_in_the_order_that_they_were_given() {
    let sandbox = Sandbox::with_stand_in(r#"phase "p" { launches 1 }"#);
    sandbox.run(0);
    sandbox.shell("for number in $(seq 10 49); do cp -r out r$number; done").exits(0);
    let svg = sandbox.shell("plan report r?? --format svg").exits(0).stdout;
    let places = Vec::from_iter((10..50).map(|number| svg.find(&format!(">r{number}<"))));
    assert!(places[0].is_some() && places.is_sorted(), "{svg}");
}
