//! Reading a file of results, whether JSON, CSV or Markdown, as the one JSON value that a map (a jq program) is given.
//!
//! **This behaviour is frozen.** An imported run stores the original file, and `verify` reads that again and expects
//! the same rows. So how the format is guessed, and every byte that comes out, is itself a stored format: changing it
//! can make runs that users already have fail to verify.

use serde_json::value::RawValue;

use super::numbers;
use crate::util::markdown_table::{MarkdownHeader, TitledCells, is_markdown_rule, trim_and_check_titles};
use crate::util::rows::{self, FileRow};
use crate::util::strict_json::{self, StrictJson};
use crate::util::text;

/// A check that JSON repeats no key. `false` lets it hold integers that are too large for a double.
pub(super) type JsonWithUniqueKeys = StrictJson<false>;

/// What a map gets from a file of results.
pub struct MapInput {
    /// The data as JSON. It is kept as text, so that numbers keep the digits that they were written with.
    pub json: String,
    /// The lines outside the data, such as a title or a log. The map gets them as `$around`.
    pub lines_around: Vec<String>,
}

/// Guesses a file's format from its content, and reads it. The error is a phrase to put after the file's name.
pub fn read(content: &str) -> Result<MapInput, String> {
    let is_fence = |line: &str| line.trim_start().starts_with("```");
    match read_as_written(content) {
        Err(_) if content.lines().any(is_fence) => {
            let unfenced: Vec<&str> = content.lines().map(|line| if is_fence(line) { "" } else { line }).collect();
            read_as_written(&unfenced.join("\n"))
        }
        outcome => outcome,
    }
}

fn read_as_written(content: &str) -> Result<MapInput, String> {
    if content.trim().is_empty() {
        return Err("it is empty".to_owned());
    }
    if content.lines().any(is_markdown_rule) {
        return read_markdown(content);
    }
    if let Some(first_json_line) = content.lines().position(opens_json) {
        return read_json_among_log(content, first_json_line);
    }
    if content.trim_start().starts_with(['[', '{']) {
        return Ok(MapInput { json: to_single_json_value(content)?, lines_around: Vec::new() });
    }
    read_csv(content)
}

/// Returns whether the line clearly starts JSON, unlike a line of a log such as `[info] ready`.
///
/// Such a line is a lone `[`, or has a `{` after any number of `[` and then either ends or goes on with a quoted key.
pub(super) fn opens_json(line: &str) -> bool {
    if line.trim() == "[" {
        return true;
    }
    let after_brackets = line.trim_start().trim_start_matches(['[', ' ']);
    let Some(after_brace) = after_brackets.strip_prefix('{') else { return false };
    let after_brace = after_brace.trim_start();
    after_brace.is_empty() || after_brace.starts_with('"')
}

/// Reads JSON that may have lines of a log before it and within it. `first_json_line` counts from zero.
fn read_json_among_log(content: &str, first_json_line: usize) -> Result<MapInput, String> {
    let mut data = String::new();
    let mut lines_around = Vec::new();
    for (index, line) in content.lines().enumerate() {
        if is_log_line(line) || (index < first_json_line && !has_json_key(line)) {
            lines_around.push(line.trim().to_owned());
        } else {
            data.push_str(line);
        }
        // A line of the log leaves an empty line behind, so that errors give the file's own line numbers.
        data.push('\n');
    }
    Ok(MapInput { json: to_single_json_value(&data)?, lines_around })
}

/// Whether a line within JSON is taken for a log's: it starts with a letter and has a space.
pub(super) fn is_log_line(line: &str) -> bool {
    line.starts_with(char::is_alphabetic) && line.contains(' ') && !has_json_key(line)
}

/// What is left of a damaged record must not pass for a log, so a line with a JSON key always counts as data.
fn has_json_key(line: &str) -> bool {
    line.contains("\":")
}

/// Checks a sequence of JSON values. Returns the value if there is exactly one, and otherwise an array of them.
///
/// Banners of `=` are dropped, and the `nan` and `inf` of C and Python become `null`. A repeated key is an error.
fn to_single_json_value(content: &str) -> Result<String, String> {
    let content = strict_json::without_noise(content);
    for checked in serde_json::Deserializer::from_str(&content).into_iter::<JsonWithUniqueKeys>() {
        if let Err(cause) = checked {
            let hint = if cause.is_eof() { "; is the file cut short?" } else { "" };
            return Err(format!("it is not valid JSON: {cause}{hint}"));
        }
    }

    // Every value was checked above, so `flatten` drops no error.
    let mut value_texts = Vec::new();
    for value in serde_json::Deserializer::from_str(&content).into_iter::<&RawValue>().flatten() {
        value_texts.push(value.get());
    }
    match value_texts[..] {
        [only] => Ok(only.to_owned()),
        _ => Ok(format!("[{}]", value_texts.join(","))),
    }
}

/// Reads a table with any of the usual separators as an array of objects, and rewrites its numbers in plain form.
fn read_csv(content: &str) -> Result<MapInput, String> {
    let table = read_csv_rows(content)?.ok_or("it is neither JSON, CSV nor a Markdown table")?;
    Ok(MapInput { json: to_json_objects(table.rows), lines_around: table.lines_above })
}

pub(super) struct CsvTable {
    pub rows: Vec<TitledCells>,
    pub lines_above: Vec<String>,
}

/// Returns `None` if the text has no header.
pub(super) fn read_csv_rows(content: &str) -> Result<Option<CsvTable>, String> {
    let Some((separator, lines_above, numbered_rows)) = rows::table(content) else { return Ok(None) };
    let mut table = Vec::new();
    for (line_number, row) in numbered_rows {
        match row {
            Ok(FileRow::Cells(cells)) => {
                table.push(trim_and_check_titles(cells).map_err(|cause| on_line(line_number, &cause))?)
            }
            // `rows::table` gives only cells, so this does not occur.
            Ok(FileRow::Json { .. }) => table.push(TitledCells::new()),
            Err(cause) => return Err(on_line(line_number, &cause)),
        }
    }
    numbers::normalise(&mut table, separator)?;
    Ok(Some(CsvTable { rows: table, lines_above }))
}

/// Reads the rows of all the Markdown tables in a file as one array of objects. Unlike those of CSV, their numbers are
/// left as they are written.
fn read_markdown(content: &str) -> Result<MapInput, String> {
    let mut latest_header: Option<MarkdownHeader> = None;
    let mut table = Vec::new();
    let mut lines_around = Vec::new();

    let mut lines = (1..).zip(content.lines()).peekable();
    while let Some((line_number, line)) = lines.next() {
        // A header is known by the rule under it, which is skipped here.
        let rule_below = lines.next_if(|(_, next_line)| is_markdown_rule(next_line));
        if rule_below.is_some() {
            latest_header = Some(MarkdownHeader::parse(line));
        } else if let Some(header) = &latest_header
            && line.contains('|')
        {
            table.push(header.read_row(line).map_err(|cause| on_line(line_number, &cause))?);
        } else if !line.trim().is_empty() {
            lines_around.push(line.trim().to_owned());
        }
    }
    Ok(MapInput { json: to_json_objects(table), lines_around })
}

pub(super) fn on_line(line_number: usize, cause: &str) -> String {
    format!("line {line_number}: {cause}")
}

/// Writes a table as a JSON array with one object for each row, whose keys are titles and whose values are text.
fn to_json_objects(table: Vec<TitledCells>) -> String {
    let objects: Vec<serde_json::Value> = table.into_iter().map(serde_json::Value::from_iter).collect();
    text::to_json(&objects)
}
