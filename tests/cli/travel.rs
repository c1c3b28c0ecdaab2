//! A run travels: it can be made without naming its author, and repeated where its files lie elsewhere.

use crate::support::{NEW_HELP, Sandbox};

/// Returns a reader's sandbox with a copy of an anonymous run in `theirs`. The author's files are gone.
fn reader_with_run() -> Sandbox {
    let mut author = Sandbox::with_stand_in("phase \"p\" { threads 1 }");
    let home = author.path("").to_str().unwrap().trim_end_matches('/').to_owned();
    author.set("HOME", &home);
    author.set("USER", "some-author");
    author.edit("p.kdl", "path=\"m.bin\"", &format!("path=\"{home}/m.bin\""));
    author.plan("run p.kdl --out out --anonymous").exits(0);
    author.plan("verify out").exits(0);
    for (path, content) in author.contents("out") {
        assert!(!String::from_utf8_lossy(&content).contains(&home), "{}", path.display());
    }
    assert_eq!(author.records("start")[0]["host"]["name"], "[host]");

    let reader = Sandbox::new();
    reader.tool(&format!("cp -r {home}/out theirs"));
    reader.tool("mkdir -p downloads/build");
    reader.tool(&format!("cp -r {home}/bin downloads/build/programs"));
    reader.tool(&format!("cp {home}/m.bin downloads/m.bin"));
    reader
}

#[test]
fn a_rerun_finds_the_pinned_files_below_the_current_folder() {
    let reader = reader_with_run();
    reader
        .plan("rerun theirs --trust --exact-only --out out")
        .exits(0)
        .says("found model `m` by its digest")
        .says("pass: ");
    let files = reader.records("start")[0]["files"].to_string();
    assert!(reader.read("theirs/records.jsonl").contains(&files), "the plan, the pins and the graph are the same");
    assert_eq!(reader.cases("out")[0]["status"], "ok");
}

#[test]
fn a_rerun_takes_another_build_and_model_and_says_so() {
    let reader = reader_with_run();
    reader.tool("rm -r downloads");
    reader.plan("rerun theirs --trust").exits(2).says("--engine e=DIR");

    reader.stand_in("mine", &format!("{NEW_HELP}--another\n"));
    reader.edit("mine/llama-bench", "depth=0 ", "depth=0  ");
    reader.write("other.bin", "other weights");
    reader.plan("rerun theirs --trust --engine f=mine").exits(2).says("`e`");
    let rerun = "rerun theirs --trust --exact-only --out out --engine e=mine --model m=other.bin";
    reader.plan(rerun).exits(0).says("engine `e` is not the pinned one").says("model `m` is not the pinned one");
    assert_eq!(reader.cases("out")[0]["status"], "ok");
    // The new run can itself be repeated.
    let again = "rerun out --trust --exact-only --out again --model m=other.bin";
    reader.plan(again).exits(0).says("model `m` has the SHA-256 that the run pinned");
    reader.plan("verify again").exits(0);
}
