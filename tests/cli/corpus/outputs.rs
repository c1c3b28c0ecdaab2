//! The large outputs for programs, held against what the release itself printed.
//!
//! These are not snapshots, so a difference cannot be accepted. A later release may only add fields and columns.

use std::fs::File;
use std::io::{BufRead, BufReader};

use flate2::read::GzDecoder;
use serde::Deserialize;
use serde_json::Value;

use super::json::{check_kept, is_close};
use super::{RUNS, project, stored};

/// One line of `outputs.jsonl.gz`.
#[derive(Deserialize)]
pub struct Released {
    pub command: String,
    pub code: i32,
    pub stdout: String,
}

pub fn released_outputs(path: &str) -> Vec<Released> {
    let lines = BufReader::new(GzDecoder::new(File::open(path).unwrap())).lines();
    lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

/// Runs each stored command that starts with `verb` again, and returns how many there were.
fn repeat_released(verb: &str, runs: &[&str]) -> usize {
    let mut sandbox = project(runs);
    // Commands name files under `~/` and in the hub's cache, so both must be where the release had them.
    sandbox.set("HOME", sandbox.path("home").to_str().unwrap());
    sandbox.set("HF_HUB_CACHE", sandbox.path("home/.cache/huggingface/hub").to_str().unwrap());
    let (mut repeated, mut differences) = (0, Vec::new());
    for released in released_outputs(&stored("outputs.jsonl.gz")) {
        if !released.command.starts_with(verb) {
            continue;
        }
        let now = sandbox.plan(&released.command);
        let compared = if now.code != Some(released.code) {
            Err(format!("the exit code was {}, and is {:?}: {}", released.code, now.code, now.stderr))
        } else if released.command.contains("--format csv") {
            check_columns_kept(&released.stdout, &now.stdout)
        } else {
            let (released, mut now) = (serde_json::from_str(&released.stdout).unwrap(), now.json());
            if verb == "check" {
                remove_new_kinds_of_warning(&released, &mut now);
                // A graph with requests now says that they keep their connections, so its digest is another.
                if now["cases"].as_array().unwrap().iter().any(|case| case["settings"]["connections"].is_string()) {
                    now["digest"] = released["digest"].clone();
                }
            }
            check_kept("", &released, &now)
        };
        if let Err(difference) = compared {
            differences.push(format!("plan {}: {difference}", released.command));
        }
        repeated += 1;
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    repeated
}

/// A later release may warn of more in a plan, as long as it accepts it.
fn remove_new_kinds_of_warning(released: &Value, now: &mut Value) {
    if let (Some(released), Some(now)) = (released["warnings"].as_array(), now["warnings"].as_array_mut()) {
        now.retain(|warning| released.iter().any(|earlier| earlier["code"] == warning["code"]));
    }
}

fn rows(table: &str) -> Vec<csv::StringRecord> {
    let mut rows = Vec::new();
    for row in csv::ReaderBuilder::new().has_headers(false).from_reader(table.as_bytes()).records() {
        rows.push(row.unwrap());
    }
    rows
}

/// Checks that `now` has the rows of `released`, and its columns in the same order. It may have more columns.
fn check_columns_kept(released: &str, now: &str) -> Result<(), String> {
    let (released, now) = (rows(released), rows(now));
    if released.len() != now.len() {
        return Err(format!("it had {} rows, and has {}", released.len(), now.len()));
    }
    let mut column_now = 0;
    for (column, title) in released[0].iter().enumerate() {
        while now[0].get(column_now) != Some(title) {
            column_now += 1;
            if column_now >= now[0].len() {
                return Err(format!("the column {title} is gone, or has moved"));
            }
        }
        for row in 1..released.len() {
            let (cell, cell_now) = (&released[row][column], &now[row][column_now]);
            let is_same_number = match (cell.parse(), cell_now.parse()) {
                (Ok(number), Ok(number_now)) => cell.contains('.') && is_close(number, number_now),
                _ => false,
            };
            if cell != cell_now && !is_same_number {
                return Err(format!("{title} in row {row} was `{cell}`, and is `{cell_now}`"));
            }
        }
    }
    Ok(())
}

#[test]
fn json_and_csv_reports_keep_all_that_the_release_printed() {
    // Each run has two formats, by case and by sample. One more report puts three runs side by side.
    assert_eq!(repeat_released("report", &RUNS), 4 * RUNS.len() + 1);
}

#[test]
fn stored_plans_and_manifests_compile_to_the_released_ids_commands_and_order() {
    assert_eq!(repeat_released("check", &[]), 23);
}

#[test]
fn a_new_column_is_allowed_and_every_other_change_is_named() {
    let released = "case,mean\na,0.5\n";
    assert_eq!(check_columns_kept(released, "case,new,mean\na,1,0.5000000000001\n"), Ok(()));
    for (now, difference) in [
        ("mean,case\n0.5,a\n", "the column mean is gone, or has moved"),
        ("case,mean\na,0.6\n", "mean in row 1 was `0.5`, and is `0.6`"),
        ("case,mean\n", "it had 2 rows, and has 1"),
    ] {
        assert_eq!(check_columns_kept(released, now), Err(difference.to_owned()));
    }
}
