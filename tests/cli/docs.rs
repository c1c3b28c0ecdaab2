//! The docs and the shipped plans agree with the program: the schema is current, plans compile and links work.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Outcome, ROOT, Sandbox, figure, schema};

/// This completes an example that shows only part of a plan.
const REST_OF_A_PLAN: &str = r#"phase "rest" { workload "bench"; engine "e"; model "m" }
engine "e" kind="llama.cpp" path="bin"
model "m" path="m.gguf""#;

#[test]
fn the_quickstart_is_fully_pinned() {
    Sandbox::new().plan(&format!("check {ROOT}/plans/quickstart.kdl --locked")).exits(0);
}

#[test]
fn the_schema_is_what_the_types_give_and_rejects_a_wrong_record() {
    let sandbox = Sandbox::with_stand_in("phase \"p\" {}");
    let printed = sandbox.plan("schema").exits(0).stdout;
    assert!(printed == schema::TEXT, "run `cargo run -- schema > docs/record.schema.json`");

    sandbox.run(0);
    let mut sample = sandbox.records("sample").remove(0);
    sample["bench"]["duration_ns"] = "fast".into();
    assert!(schema::fault(&sample).unwrap().contains("duration_ns"));
}

/// Never regenerate these fixtures, because they stand for every run and golden that users have stored.
#[test]
fn a_run_and_a_golden_of_format_1_still_open_whole() {
    let sandbox = Sandbox::new();
    let stored = format!("{ROOT}/tests/fixtures/format-1");
    sandbox.plan(&format!("verify {stored}/run --signers {stored}/signer.pub")).exits(0).says("2 completed");
    let cases = sandbox.cases(&format!("{stored}/run"));
    assert_eq!(figure(&cases[0], "decode_tok_s", "mean"), 7.5);
    sandbox.plan(&format!("diff {stored}/golden.json {stored}/run")).exits(0);
}

/// The README, and every path under `docs` and `plans`.
fn shipped_paths() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for place in ["README.md", "docs", "plans"] {
        for entry in walkdir::WalkDir::new(format!("{ROOT}/{place}")) {
            paths.push(entry.unwrap().into_path());
        }
    }
    paths
}

/// The KDL blocks of a Markdown page, each as a complete plan.
fn example_plans(page: &Path) -> Vec<String> {
    let mut plans = Vec::new();
    for after_fence in fs::read_to_string(page).unwrap().split("```kdl\n").skip(1) {
        let mut plan = after_fence.split("```").next().unwrap().to_owned();
        if !plan.contains("phase ") {
            plan.push_str(REST_OF_A_PLAN);
        }
        plans.push(plan);
    }
    plans
}

fn check_for_dual_socket_host(sandbox: &Sandbox, plan: &str) -> Outcome {
    sandbox.plan(&format!("check {plan} --host {ROOT}/plans/hosts/dual-socket.kdl --skip-unfit"))
}

#[test]
fn every_plan_in_the_docs_and_in_plans_compiles() {
    let mut sandbox = Sandbox::new();
    sandbox.set("HOME", ROOT);
    sandbox.tool(&format!("cp -r {ROOT}/plans/suites {ROOT}/plans/scripts ."));
    sandbox.tool("cp suites/checks.jsonl tasks.jsonl");
    sandbox.write("conversation.jsonl", "{\"timestamp\":0,\"input_length\":9,\"output_length\":2}\n".repeat(500));

    let mut compiled = 0;
    for path in shipped_paths() {
        match path.extension().unwrap_or_default().to_str() {
            Some("kdl") if path.parent().unwrap().ends_with("hosts") => {
                sandbox.plan(&format!("check {ROOT}/plans/quickstart.kdl --host {}", path.display())).exits(0);
            }
            Some("kdl") => {
                check_for_dual_socket_host(&sandbox, path.to_str().unwrap()).exits(0);
            }
            Some("md") => {
                for plan in example_plans(&path) {
                    sandbox.write("block.kdl", plan);
                    let outcome = check_for_dual_socket_host(&sandbox, "block.kdl");
                    assert_eq!(outcome.code, Some(0), "{}: {}", path.display(), outcome.stderr);
                    compiled += 1;
                }
            }
            _ => {}
        }
    }
    assert!(compiled >= 8, "only {compiled} blocks were found");
}

/// The READMEs, and the Markdown pages that lie directly in `docs`.
fn markdown_pages() -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(format!("{ROOT}/docs")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension().unwrap() == "md" {
            pages.push(path);
        }
    }
    pages.extend(["README.md", "plans/published/README.md"].map(|name| Path::new(ROOT).join(name)));
    pages
}

/// The names by which a link can point to the headings of a page.
fn heading_anchors(page: &Path) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in fs::read_to_string(page).unwrap().to_lowercase().lines() {
        if line.starts_with('#') {
            let heading = line.trim_start_matches(['#', ' ']);
            anchors.push(heading.replace(' ', "-").replace([',', '`', '\'', '?'], ""));
        }
    }
    anchors
}

#[test]
fn every_link_between_pages_leads_to_a_file_and_a_heading() {
    // This matches `](file#anchor)`, where either part may be absent. It leaves out URLs, which have a colon.
    let link_pattern = regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    for page in markdown_pages() {
        let text = fs::read_to_string(&page).unwrap();
        for link in link_pattern.captures_iter(&text) {
            let file = &link[1];
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{}: {}", page.display(), &link[0]);
            if let Some(anchor) = link.get(2) {
                let anchor = anchor.as_str().to_owned();
                assert!(heading_anchors(&target).contains(&anchor), "{}: {}", page.display(), &link[0]);
            }
        }
    }
}
