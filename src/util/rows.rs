//! Reading a list of rows as people save it: JSON lines, a JSON array, a spreadsheet's CSV or a Markdown table.
//!
//! In this file a *record* is one row of cells as the CSV parser gives it, whether it is a header, data or a remark.
//!
//! The behaviour of `table` is frozen. An import keeps its original file, and `verify` parses that file again and
//! compares the rows. Any change in how a format, a separator, a header or a cell is recognised could therefore make
//! an honest stored run fail. Better guesses belong in a new reader, with a version of its own.

use std::path::Path;

use csv::StringRecord;
use serde_json::Value;
use serde_json::value::RawValue;

use super::markdown_table::{MarkdownHeader, is_markdown_rule};
use super::{stray_quotes, strict_json, text};

/// The separators that a table may use. Where several fit equally well, the earliest wins.
const SEPARATORS: [u8; 4] = *b",;\t|";

/// How many records at the top of a table are searched for its header.
const HEADER_SEARCH_RECORDS: usize = 50;

/// A header with a known title is looked for this far down, so that a long table is not parsed for each guess.
const LAST_HEADER_RECORD: usize = 10_000;

/// A line that is appended to a table to detect a quote that is never closed. Such a quote takes in the rest of the
/// text, so its record then ends with this marker.
const END_MARKER: &str = "\u{1}";

/// One row of a file.
pub enum FileRow {
    /// A value, and its `text`, which keeps the digits that its numbers were written with.
    Json { value: Value, text: String },
    /// The cells of a table's row that are not blank, each as its column's title and its text.
    Cells(Vec<(String, String)>),
}

/// The line that a row starts on, counted from 1, and either the row or what is wrong with it.
pub type NumberedRow = (usize, Result<FileRow, String>);

/// The rows of a file, in order.
pub type NumberedRows<'a> = Box<dyn Iterator<Item = NumberedRow> + 'a>;

/// The number of bad rows after which a reader of `read` should stop. Finding that a line of JSON is never closed takes
/// a pass over the rest of the file, so reading on would take time that grows with the square of its size.
pub const MAX_BAD_ROWS: usize = 50;

impl FileRow {
    fn of_json(text: &str) -> Result<Self, String> {
        Ok(Self::Json { value: parse(text)?, text: text.to_owned() })
    }

    /// Converts the row to JSON. A table's row becomes an object from column names to trimmed strings.
    pub fn into_object(self) -> Value {
        match self {
            Self::Json { value, .. } => value,
            Self::Cells(cells) => {
                let mut object = serde_json::Map::new();
                for (title, cell) in cells {
                    object.insert(column_name(&title), Value::from(cell.trim()));
                }
                Value::Object(object)
            }
        }
    }
}

/// Reads the rows of a file, whose format is guessed from its first character and then from the ending of `path`.
///
/// If the file is a table, its header is the first row with a cell that is one of the titles in `keys`. An earlier key
/// is looked for in the whole file before a later one.
pub fn read<'a>(content: &'a str, path: &Path, keys: &[&str]) -> NumberedRows<'a> {
    let content = without_code_fence(content);
    let named_as_json = path.extension().is_some_and(|ending| ending == "jsonl" || ending == "json");
    let json_sequence = JsonSequenceRows { rest: content, line: 1 };
    match content.trim_start().chars().next() {
        Some('[') => json_array_rows(content),
        Some('{') | None => Box::new(json_sequence),
        Some(_) if named_as_json => Box::new(json_sequence),
        Some(_) => Box::new(table_rows(content, keys).into_iter()),
    }
}

/// Returns what a Markdown code fence holds, if that is the whole file. Its first line stays, as a blank one.
fn without_code_fence(content: &str) -> &str {
    let fenced = content.strip_prefix("```").and_then(|rest| rest.trim_end().strip_suffix("```"));
    fenced.map_or(content, |inside| inside.trim_start_matches(char::is_alphanumeric))
}

/// Words the error that follows the last of `MAX_BAD_ROWS` bad rows, if the file goes on at `line`.
pub fn too_many_bad_rows(path: &Path, line: usize) -> String {
    format!("{} was not read from line {line} on, after {MAX_BAD_ROWS} bad lines", path.display())
}

/// Parses one JSON value, refusing repeated keys. The error gives no position, since the value is part of a file.
pub fn parse(json: &str) -> Result<Value, String> {
    strict_json::parse(json).map_err(|cause| format!("not valid JSON: {}", text::without_position(&cause)))
}

/// Normalises a column's title, so that `Max Tokens` and `max_tokens` both give `max-tokens`.
pub fn column_name(title: &str) -> String {
    title.trim().to_lowercase().replace(['_', ' '], "-")
}

/// Reads JSON values that follow one another: one to a line, or each indented over several lines. A value is parsed
/// only when it is asked for.
struct JsonSequenceRows<'a> {
    /// The text that has not been read yet.
    rest: &'a str,
    /// The line on which that text starts.
    line: usize,
}

impl Iterator for JsonSequenceRows<'_> {
    type Item = NumberedRow;

    fn next(&mut self) -> Option<NumberedRow> {
        let from_value = self.rest.trim_start_matches(may_stand_between_values);
        if from_value.is_empty() {
            return None;
        }
        let skipped = &self.rest[..self.rest.len() - from_value.len()];
        let first_line = self.line + count_line_ends(skipped);

        let (value, after_value) = from_value.split_at(first_value_length(from_value));
        self.line = first_line + count_line_ends(value);
        self.rest = after_value;
        Some((first_line, FileRow::of_json(value)))
    }
}

/// Whether the character is white space, a comma, or a byte order mark such as joining several files leaves behind.
fn may_stand_between_values(character: char) -> bool {
    character.is_whitespace() || character == ',' || character == '\u{feff}'
}

/// Returns the length in bytes of the JSON value that starts `text`, or of the first line if no valid value does.
fn first_value_length(text: &str) -> usize {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    match values.next() {
        Some(Ok(value)) => value.get().len(),
        _ => text.find('\n').unwrap_or(text.len()),
    }
}

/// Reads the elements of a JSON array. A broken array gives a single error, at the line of the fault.
fn json_array_rows(content: &str) -> NumberedRows<'_> {
    let elements: Vec<&RawValue> = match serde_json::from_str(content) {
        Ok(elements) => elements,
        // `parse` fails on the same text, and words the error as it does for any other row.
        Err(cause) => return Box::new(std::iter::once((cause.line(), FileRow::of_json(content)))),
    };
    let mut line = 1;
    let mut previous_offset = 0;
    Box::new(elements.into_iter().map(move |element| {
        // The element is a slice of `content`, so the distance between their addresses is its offset.
        let offset = element.get().as_ptr().addr() - content.as_ptr().addr();
        line += count_line_ends(&content[previous_offset..offset]);
        previous_offset = offset;
        (line, FileRow::of_json(element.get()))
    }))
}

fn count_line_ends(text: &str) -> usize {
    text.matches('\n').count()
}

fn table_rows(content: &str, keys: &[&str]) -> Vec<NumberedRow> {
    if let Some(rows) = keys.iter().find_map(|key| table_rows_with_column(content, key)) {
        return rows;
    }
    let first_record = records(content, b',').next().unwrap_or_default();
    if first_record.len() == 1 && keys.contains(&column_name(&first_record[0]).as_str()) {
        return rows_under_header(content, b',', 0);
    }
    vec![(1, Err(format!("this is neither JSON nor a table with a column `{}`", keys.join("` or `"))))]
}

/// Reads a table whose header is the first record that has several cells, one of which is the title `key`.
/// The separators are tried in turn until one gives such a record. Returns `None` if none does.
fn table_rows_with_column(content: &str, key: &str) -> Option<Vec<NumberedRow>> {
    if let Some(rows) = markdown_rows_with_column(content, key) {
        return Some(rows);
    }
    for separator in SEPARATORS {
        for (position, record) in records(content, separator).take(LAST_HEADER_RECORD).enumerate() {
            if record.len() > 1 && record.iter().any(|title| column_name(title) == key) {
                let faults = stray_quotes::find(content, separator, record.len());
                if faults.is_empty() {
                    return Some(rows_under_header(content, separator, position));
                }
                return Some(faults.into_iter().map(|(line, cause)| (line, Err(cause.to_owned()))).collect());
            }
        }
    }
    None
}

/// Reads the rows of every Markdown table that has the column `key`. Returns `None` unless the first header with that
/// column is a Markdown table's, since a cell of CSV may quote such a table.
fn markdown_rows_with_column(content: &str, key: &str) -> Option<Vec<NumberedRow>> {
    let is_key = |title: &str| column_name(title.trim_matches('"')) == key;
    let names_key = |line: &str| {
        line.split(SEPARATORS.map(char::from)).count() > 1 && line.split(SEPARATORS.map(char::from)).any(is_key)
    };
    let mut lines =
        (1..).zip(content.lines()).skip(content.lines().take(LAST_HEADER_RECORD).position(names_key)?).peekable();
    lines.clone().nth(1).filter(|(_, line)| is_markdown_rule(line))?;

    let mut header = None;
    let mut rows = Vec::new();
    while let Some((number, line)) = lines.next() {
        if lines.next_if(|(_, next)| is_markdown_rule(next)).is_some() {
            header = names_key(line).then(|| MarkdownHeader::parse(line));
        } else if let Some(header) = header.as_ref().filter(|_| line.contains('|')) {
            rows.push((number, header.read_row(line).map(FileRow::Cells)));
        }
    }
    Some(rows)
}

/// Reads a table whose columns are not known beforehand, with the separator that gives its header the most titles.
///
/// Returns that separator, the lines above the header, and the rows. Returns `None` if no header has two titles.
pub fn table(content: &str) -> Option<(u8, Vec<String>, Vec<NumberedRow>)> {
    let mut best: Option<GuessedHeader> = None;
    for separator in SEPARATORS {
        let Some(header) = guess_header(content, separator) else { continue };
        if best.as_ref().is_none_or(|best| header.title_count > best.title_count) {
            best = Some(header);
        }
    }
    let header = best?;
    if header.title_count < 2 {
        return None;
    }
    let rows = rows_under_header(content, header.separator, header.position);
    Some((header.separator, header.lines_above, rows))
}

/// The record that is most likely a table's header, if the table uses `separator`.
struct GuessedHeader {
    separator: u8,
    /// The number of records before the header.
    position: usize,
    /// The number of the header's cells that are not blank.
    title_count: usize,
    /// The records before the header, each with its cells joined by spaces.
    lines_above: Vec<String>,
}

/// Guesses that the header is the record with the most filled cells among those before the data, and of several such
/// records the first. Only the top of the table is searched. Returns `None` if there are no records.
fn guess_header(content: &str, separator: u8) -> Option<GuessedHeader> {
    let top: Vec<StringRecord> = records(content, separator).take(HEADER_SEARCH_RECORDS).collect();
    let candidates = header_candidates(&top);
    let title_count = candidates.iter().map(count_filled_cells).max()?;
    let position = candidates.iter().position(|record| count_filled_cells(record) == title_count)?;

    let mut lines_above = Vec::new();
    for record in &top[..position] {
        let cells: Vec<&str> = record.iter().collect();
        lines_above.push(cells.join(" ").trim().to_owned());
    }
    Some(GuessedHeader { separator, position, title_count, lines_above })
}

/// Returns the records before the first one that looks like data.
///
/// A header whose titles are numbers looks like data too. So if no earlier record has two filled cells, the first
/// record that looks like data is included.
fn header_candidates(top: &[StringRecord]) -> &[StringRecord] {
    let most_filled = top.iter().map(count_filled_cells).max().unwrap_or(0);
    let Some(first_data) = top.iter().position(|record| looks_like_data(record, most_filled)) else {
        return top;
    };
    let before_data = &top[..first_data];
    if before_data.iter().any(|record| count_filled_cells(record) >= 2) { before_data } else { &top[..=first_data] }
}

/// Tells whether a record holds a number, and fills more than half as many cells as the fullest record does.
fn looks_like_data(record: &StringRecord, most_filled: usize) -> bool {
    2 * count_filled_cells(record) > most_filled && record.iter().any(is_number)
}

/// Whether the cell holds a number, with either a decimal point or a decimal comma. `nan` and `inf` count too.
fn is_number(cell: &str) -> bool {
    cell.trim().replace(',', ".").parse::<f64>().is_ok()
}

fn count_filled_cells(record: &StringRecord) -> usize {
    record.iter().filter(|cell| !cell.trim().is_empty()).count()
}

/// Splits text into CSV records, which may differ in length. Empty lines give no record.
fn records(content: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    builder.from_reader(content.as_bytes()).into_records().flatten()
}

/// Reads the rows that follow the record at `header_position`.
///
/// It skips blank rows, repetitions of the header, and the fence that closes a Markdown code block. If there is no
/// record at that position, the header is empty and there are no rows.
fn rows_under_header(content: &str, separator: u8, header_position: usize) -> Vec<NumberedRow> {
    // This is the number of the last line if it has no line end, which suggests that the file was cut short.
    let unended_line = if content.ends_with('\n') { None } else { Some(content.lines().count()) };

    let mut content = format!("{content}\n{END_MARKER}");
    // A header that is typed as `a, b` shows that the table has spaces after its separators.
    let header_as_typed = records(&content, separator).nth(header_position).unwrap_or_default();
    if header_as_typed.iter().any(|title| title.starts_with(' ')) {
        content = without_spaces_after_separators(&content, separator.into());
    }

    let mut remaining = records(&content, separator).skip(header_position);
    let header = remaining.next().unwrap_or_default();
    let mut rows = Vec::new();
    for record in remaining {
        // `as_slice` gives the text of all the record's cells, with nothing between them.
        let holds_no_data = ["", END_MARKER, "```"].contains(&record.as_slice().trim());
        if record == header || holds_no_data {
            continue;
        }
        let (reported_line, offset) = match record.position() {
            Some(position) => (position.line() as usize, position.byte() as usize),
            None => (0, 0),
        };
        // If empty lines come before the record, the parser reports the position of the first of them.
        let empty_lines = content.as_bytes()[offset..].iter().take_while(|byte| **byte == b'\n').count();
        let lacks_line_end = unended_line == Some(reported_line);
        let row = table_row(&record, &header, lacks_line_end).map_err(str::to_owned);
        rows.push((reported_line + empty_lines, row));
    }
    rows
}

/// Pairs each filled cell of a record with its column's title, or says what is wrong with the record.
fn table_row(record: &StringRecord, header: &StringRecord, lacks_line_end: bool) -> Result<FileRow, &'static str> {
    if record.as_slice().ends_with(END_MARKER) {
        return Err("a quote that opens here is never closed");
    }
    if lacks_line_end && record.len() < header.len() {
        return Err("it has fewer cells than the header, and no line end; is the file cut short?");
    }
    let mut cells = Vec::new();
    for (column, cell) in record.iter().enumerate() {
        if cell.trim().is_empty() {
            continue;
        }
        let Some(title) = header.get(column) else {
            return Err("it has more cells than the header; put quotes around text with a separator in it");
        };
        cells.push((title.to_owned(), cell.to_owned()));
    }
    Ok(FileRow::Cells(cells))
}

/// Drops the spaces that people type after a separator, which would hide an opening quote from the parser.
fn without_spaces_after_separators(content: &str, separator: char) -> String {
    let mut kept = String::with_capacity(content.len());
    let mut inside_quotes = false;
    let mut after_separator = false;
    for character in content.chars() {
        if after_separator && character == ' ' {
            continue;
        }
        if character == '"' {
            inside_quotes = !inside_quotes;
        }
        after_separator = !inside_quotes && character == separator;
        kept.push(character);
    }
    kept
}
