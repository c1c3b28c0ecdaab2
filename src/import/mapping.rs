//! Getting the rows that a map, which is a jq program, gives for a file of results.
//!
//! A map may loop or eat memory, so it runs in a second process of this binary, `plan apply-map`, which limits itself.
//! This file starts that process and checks what it prints.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::value::RawValue;

use super::jq::{limits_for_file, passed_limit};
use crate::format::{Claim, ProcessExit};
use crate::process::{self, Command, ResourceLimits};
use crate::util::strict_json::StrictJson;
use crate::util::{Context, Error, Result, files, text};

/// How long to wait for the map's process. It limits its own CPU time, so this only ends one that is stuck.
const MAP_TIMEOUT: Duration = Duration::from_secs(3600);

/// The JSON of a row must be shorter than this.
const ROW_LIMIT_BYTES: usize = 16 << 20;

/// The number of lines that an error quotes of what a crashed map printed.
const QUOTED_LINES: usize = 3;

/// JSON that every reader sees alike: it has no repeated key, and no integer that a double cannot hold.
type PortableRowJson = StrictJson<true>;

/// Applies the map to the file, and returns each row that it gives as a claim.
/// `file_name` is what the claims call the file, which they do only in an import of several.
pub fn apply_map(file: &Path, file_name: Option<&str>, map: &Path) -> Result<Vec<Claim>> {
    let file = files::utf8(file)?;
    let map = files::utf8(map)?;
    let command = Command::new(["/proc/self/exe", "apply-map", "--", &file, &map], BTreeMap::new());
    // This waits for the process to end, and captures what it printed.
    let output = process::run_helper(&command, Some(MAP_TIMEOUT))?;
    if !output.ended.success() {
        let limits = limits_for_file(std::fs::metadata(&file).cannot("read", &file)?.len());
        return Err(explain_failure(&output.stderr, &output.ended, &limits));
    }

    let mut claims = Vec::new();
    for (row_number, line) in (1_usize..).zip(output.stdout.lines()) {
        let Some(row) = parse_row(line) else {
            return Err(Error::invalid(format!(
                "row {row_number} is over 16 MiB, or holds a number that is infinite, NaN or an integer from 2^53"
            )));
        };
        claims.push(Claim { file: file_name.map(str::to_owned), row });
    }
    Ok(claims)
}

/// Returns the error that the map's process printed, or else names the limit that ended it, or else says how it crashed.
fn explain_failure(stderr: &str, exit: &ProcessExit, limits: &ResourceLimits) -> Error {
    if let Some(cause) = stderr.trim().strip_prefix("error: ") {
        return Error::invalid(cause);
    }
    // Rust's runtime prints these words before it ends a process.
    if stderr.contains("memory allocation of") || stderr.contains("capacity overflow") {
        return passed_limit(&format!("{} of memory", text::human_size(limits.memory_bytes)));
    }
    if stderr.contains("overflowed its stack") {
        return passed_limit("depth, with calls or values nested more deeply than the stack can hold");
    }
    // At the limit on CPU time, the kernel sends one of these two signals.
    if exit.signal == Some(Signal::SIGKILL as i32) || exit.signal == Some(Signal::SIGXCPU as i32) {
        return passed_limit(&format!("{} s of CPU time, or was killed from outside", limits.cpu_seconds));
    }
    Error::invalid(format!("the map crashed ({exit}):\n{}", text::last_lines(stderr, QUOTED_LINES)))
}

/// Keeps a row's exact text. Returns `None` if the row is too long, or is not portable JSON.
fn parse_row(line: &str) -> Option<Box<RawValue>> {
    if line.len() >= ROW_LIMIT_BYTES || serde_json::from_str::<PortableRowJson>(line).is_err() {
        return None;
    }
    RawValue::from_string(line.to_owned()).ok()
}
