//! Reads the timings that llama-bench prints, in llama.cpp and in ik_llama.cpp, and checks that they are of the tests
//! that the case asked for.
//!
//! llama-bench prints a JSON array with one object for each test. Here such an object is called a row.

use std::ops::Range;

use serde::Deserialize;

use crate::engine::Repetition;
use crate::engine::patterns::{QUOTED_OUTPUT_LENGTH, last_capture, pattern};
use crate::format::{BenchTest, Failure, FailureKind, Setting, Settings};
use crate::util::{strict_json, text};

/// The durations that a repetition can have. From 2^53 up, JSON readers round whole numbers.
const POSSIBLE_DURATIONS_NS: Range<u64> = 1..1 << 53;

/// The result of one test in llama-bench's JSON.
///
/// Its rates are ignored in favour of the raw nanoseconds: they are rounded, and their standard deviation can overflow.
#[derive(Deserialize)]
struct Row {
    n_prompt: u64,
    n_gen: u64,
    #[serde(default)]
    n_depth: u64,
    /// The duration of each repetition.
    samples_ns: Vec<u64>,
}

/// One test that the command was built to run, with the token counts that its row must show.
pub struct ExpectedRow {
    pub test: BenchTest,
    pub prompt_tokens: u64,
    pub gen_tokens: u64,
    pub depth: u64,
}

/// Lists the rows that `-p` and `-n` produce: a prefill test and then a decode test, each unless it has 0 tokens.
pub fn usual_rows(settings: &Settings) -> Vec<ExpectedRow> {
    let prompt_tokens = settings.int_or_zero(Setting::PromptTokens);
    let gen_tokens = settings.int_or_zero(Setting::GenTokens);
    let depth = settings.int_or_zero(Setting::Depth);
    let mut rows = Vec::new();
    if prompt_tokens > 0 {
        rows.push(ExpectedRow { test: BenchTest::Prefill, prompt_tokens, gen_tokens: 0, depth });
    }
    if gen_tokens > 0 {
        rows.push(ExpectedRow { test: BenchTest::Decode, prompt_tokens: 0, gen_tokens, depth });
    }
    rows
}

/// Reads every repetition of every test. Fails if the output does not hold exactly the expected rows, each with as many
/// repetitions as `settings` ask for, or if the log says that decoding failed.
pub fn read_repetitions(
    expected_rows: &[ExpectedRow],
    settings: &Settings,
    stdout: &str,
    log: &str,
) -> Result<Vec<Repetition>, Failure> {
    if let Some(line) = log.lines().find(|line| line.contains("failed to decode")) {
        let quoted = text::shorten(line.trim(), QUOTED_OUTPUT_LENGTH);
        return Err(bad_output(format!("it reported a rate although decoding failed: {quoted}")));
    }
    let rows = parse_rows(stdout)?;
    if rows.len() != expected_rows.len() {
        return Err(bad_output(format!(
            "it ran {} where the case has {}; a comma in `args` makes a sweep",
            text::counted(rows.len(), "test"),
            expected_rows.len()
        )));
    }

    let expected_rounds = settings.int_or_zero(Setting::Repetitions);
    let mut repetitions = Vec::new();
    for (row, expected) in rows.iter().zip(expected_rows) {
        check_row(row, expected, expected_rounds)?;
        let tokens = match expected.test {
            BenchTest::Prefill => expected.prompt_tokens,
            BenchTest::Decode => expected.gen_tokens,
        };
        let announcements = find_announcements(expected.test, log);
        for (round, duration_ns) in row.samples_ns.iter().enumerate() {
            repetitions.push(Repetition {
                test: expected.test,
                round: round as u64,
                tokens,
                duration_ns: *duration_ns,
                announced_at: announcements.get(round).copied(),
            });
        }
    }
    Ok(repetitions)
}

/// Reads the build's number and commit, and writes them as `llama-server --version` does.
pub fn version_in_bench_output(stdout: &str) -> Option<String> {
    let commit = last_capture(pattern!(r#""build_commit":\s*"([0-9a-f]+)""#), stdout)?;
    let number = last_capture(pattern!(r#""build_number":\s*(\d+)"#), stdout)?;
    Some(format!("{number} ({commit})"))
}

/// Parses the JSON array of rows, skipping the banners that ik_llama.cpp prints before and inside it.
fn parse_rows(stdout: &str) -> Result<Vec<Row>, Failure> {
    let array_start = match pattern!(r"(?m)^\[").find(stdout) {
        Some(bracket) => bracket.start(),
        None => 0,
    };
    // This drops the banners of `=`, and turns `nan` and `inf` into `null`.
    let json = strict_json::without_noise(&stdout[array_start..]);
    match serde_json::from_str(&json) {
        Ok(rows) => Ok(rows),
        Err(cause) => Err(bad_output(format!("its output is not the expected JSON: {cause}"))),
    }
}

/// Checks that a row has the expected token counts and number of repetitions, and that its durations are possible.
fn check_row(row: &Row, expected: &ExpectedRow, expected_rounds: u64) -> Result<(), Failure> {
    let ran = (row.n_prompt, row.n_gen, row.n_depth);
    let asked = (expected.prompt_tokens, expected.gen_tokens, expected.depth);
    if ran != asked {
        return Err(bad_output(format!("it ran (prompt, generated, depth) {ran:?} tokens instead of {asked:?}")));
    }
    if row.samples_ns.len() as u64 != expected_rounds {
        let given = text::counted(row.samples_ns.len(), "repetition");
        return Err(bad_output(format!("it gave {given} instead of {expected_rounds}")));
    }
    for duration_ns in &row.samples_ns {
        if !POSSIBLE_DURATIONS_NS.contains(duration_ns) {
            return Err(bad_output(format!("it gave an impossible duration of {duration_ns} ns")));
        }
    }
    Ok(())
}

/// Finds the lines of the log, counted from 0, that announce the repetitions of a test. Only a build that has
/// `--progress` prints them.
fn find_announcements(test: BenchTest, log: &str) -> Vec<usize> {
    let announcement = match test {
        BenchTest::Prefill => pattern!(r": prompt run \d+/"),
        BenchTest::Decode => pattern!(r": generation run \d+/"),
    };
    let mut line_numbers = Vec::new();
    for (number, line) in log.lines().enumerate() {
        if announcement.is_match(line) {
            line_numbers.push(number);
        }
    }
    line_numbers
}

fn bad_output(reason: String) -> Failure {
    Failure::new(FailureKind::BadOutput, reason)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::SettingValue;

    const ROW: &str = r#"{"model_filename":"a==info.gguf","n_prompt":0,"n_gen":4,"stddev_ts":-nan,"samples_ns":[5,7]}"#;

    /// Reads the output of a case that generates 4 tokens twice. Returns the durations, or the reason for failing.
    fn read_durations(stdout: &str, log: &str) -> Result<Vec<u64>, String> {
        let mut settings = Settings::default();
        settings.set(Setting::GenTokens, SettingValue::Int(4));
        settings.set(Setting::Repetitions, SettingValue::Int(2));
        match read_repetitions(&usual_rows(&settings), &settings, stdout, log) {
            Ok(repetitions) => Ok(repetitions.iter().map(|repetition| repetition.duration_ns).collect()),
            Err(failure) => Err(failure.reason),
        }
    }

    fn assert_fails(stdout: &str, log: &str, expected_words: &str) {
        let reason = read_durations(stdout, log).unwrap_err();
        assert!(reason.contains(expected_words), "`{reason}` lacks `{expected_words}`");
    }

    #[test]
    fn banners_anywhere_in_the_array_are_skipped() {
        let stdout = format!("=== NCCL [0]\n[\n==== HAVE_FANCY_SIMD is \"defined\n{ROW}==== Repacked 3 tensors\n]\n");
        assert_eq!(read_durations(&stdout, ""), Ok(vec![5, 7]));
    }

    #[test]
    fn output_that_does_not_match_the_case_is_a_failure() {
        assert_fails("[\n", "", "not the expected JSON");
        assert_fails(&format!("[{ROW},{ROW}]"), "", "2 tests");
        assert_fails(&format!("[{}]", ROW.replace("5,7", "5")), "", "1 repetition instead of 2");
        assert_fails(&format!("[{}]", ROW.replace("5,7", "5,0")), "", "impossible duration");
        assert_fails(&format!("[{}]", ROW.replace(":4", ":3")), "", "instead of (0, 4, 0)");
        assert_fails(&format!("[{ROW}]"), "llama_decode: failed to decode, ret = 1", "decoding failed");
    }
}
