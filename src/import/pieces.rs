//! Finding the JSON values and tables in a file that may hold anything else too, such as a log or a saved thread.
//!
//! A map whose first line is [`PIECES_MARKER`] gets these pieces, and chooses those that it knows. So nothing here
//! fails: what cannot be read becomes a piece that says why.
//!
//! **This behaviour is frozen.** `verify` reads an imported run's original file again, and expects the same rows.
//!
//! # A map's input
//!
//! | The file is | The map's input is |
//! |---|---|
//! | One JSON value | That value. `NaN` and `Infinity` are `null` |
//! | Several, as in JSON lines | An array of them. So is a single line, if the map fails on the value itself |
//! | CSV or TSV | An array of objects by column title. Cells are text, and an empty one is absent |
//! | Markdown | The same, for the rows of all its tables |
//!
//! `$around` is an array of the lines outside the data, such as a title or a log. A table may have a byte order mark,
//! any of `,` `;` tab and `|` as separator, title rows, and decimal commas or grouped digits, which are rewritten as
//! plain numbers.
//!
//! A map whose first line is `# input: pieces` gets an array of all that the file holds instead, as the built-in one
//! does. Each piece has its `line` and one of these:
//!
//! - `json`: A value.
//! - `markdown`, `csv`: A table: `titles`, the lines `before` and `after` it, and `rows`. A row has `cells`, or
//!   `damage` or `cut-short` with the cause.
//! - `text`: Other lines.
//! - `bad-json`, `bad-csv`: Why that data cannot be read.
//!
//! A map is applied to each file in turn. It has no access to files, the network, the environment or the clock. It runs
//! in a process of its own, with 10 s of CPU time and 1 GiB of memory, and 4 s and 40 MiB more for each MiB of the
//! file, which may have 256.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use serde_json::value::RawValue;

use super::source;
use super::table_piece::{self, MarkdownTable, TablePiece};
use crate::util::markdown_table::is_markdown_rule;
use crate::util::{strict_json, text};

/// The first line of a map that wants pieces as its input.
pub const PIECES_MARKER: &str = "# input: pieces";

/// Matches a terminal's control sequence, and the `>` with which a thread quotes a line.
static DECORATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)\x1b\[[0-9;?]*[A-Za-z]|^\u{feff}|^(?:[ \t]*>)+ ?").expect("the pattern is valid")
});

#[derive(Serialize)]
pub struct Piece {
    /// The line on which the piece starts, counted from 1.
    line: usize,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum Content {
    Json(Box<RawValue>),
    Markdown(TablePiece),
    Csv(TablePiece),
    /// Lines that follow one another and belong to no JSON value or Markdown table.
    Text(Vec<String>),
    /// Why something that looks like JSON is not.
    BadJson(String),
    BadCsv(String),
}

/// Returns the pieces of a file in the order of their first lines.
pub fn find(content: &str) -> Vec<Piece> {
    let content = DECORATION.replace_all(content, "");
    let lines: Vec<&str> = content.lines().collect();
    let mut finder = Finder { json: JsonView::new(&lines), lines: &lines, pieces: Vec::new(), open_table: None };
    let mut index = 0;
    while index < lines.len() {
        index = finder.read_from(index);
    }
    finder.close_table();

    let mut pieces = finder.pieces;
    // Nothing marks where CSV starts, so it is looked for only in a file that has no other data.
    if !pieces.iter().any(|piece| matches!(piece.content, Content::Json(_) | Content::Markdown(_))) {
        for (line, table) in table_piece::csv_sections(&content) {
            pieces.push(Piece { line, content: table.map_or_else(Content::BadCsv, Content::Csv) });
        }
    }
    pieces.sort_by_key(|piece| piece.line);
    pieces
}

struct Finder<'a> {
    lines: &'a [&'a str],
    json: JsonView,
    pieces: Vec<Piece>,
    /// The table that further rows would join. A tool's log may come between its rows.
    open_table: Option<MarkdownTable>,
}

impl Finder<'_> {
    /// Reads whatever starts on the line with this index, and returns the index of the first line after it.
    fn read_from(&mut self, index: usize) -> usize {
        let line = self.lines[index];
        if line.contains('|') && self.lines.get(index + 1).is_some_and(|next| is_markdown_rule(next)) {
            self.close_table();
            self.open_table = Some(MarkdownTable::new(index));
            return index + 2;
        }
        if let Some(table) = &mut self.open_table {
            if table.take_row(self.lines, index) {
                return index + 1;
            }
            if table.ends_at(self.lines, index) {
                self.close_table();
            }
        }

        match self.json.values_at(index) {
            Some(Ok((values, next_index))) => {
                for (line, value) in values {
                    self.pieces.push(Piece { line, content: Content::Json(value) });
                }
                return next_index;
            }
            Some(Err(cause)) => self.pieces.push(Piece { line: index + 1, content: Content::BadJson(cause) }),
            None => {}
        }
        self.add_text(index);
        index + 1
    }

    fn add_text(&mut self, index: usize) {
        let text = self.lines[index].trim().to_owned();
        if let Some(Piece { line, content: Content::Text(lines) }) = self.pieces.last_mut()
            && *line + lines.len() == index + 1
        {
            lines.push(text);
        } else {
            self.pieces.push(Piece { line: index + 1, content: Content::Text(vec![text]) });
        }
    }

    fn close_table(&mut self) {
        if let Some(table) = self.open_table.take() {
            let line = table.header_index + 1;
            self.pieces.push(Piece { line, content: Content::Markdown(table.finish(self.lines)) });
        }
    }
}

/// JSON values with no line end between them, each with its first line, and the index of the first line after them.
type ValuesAndNextLine = (Vec<(usize, Box<RawValue>)>, usize);

/// A file as the JSON parser should see it: with the same lines, of which those of a log are blank.
struct JsonView {
    text: String,
    line_offsets: Vec<usize>,
    /// Lines before this index belong to damage that has been reported.
    damaged_until: usize,
}

impl JsonView {
    fn new(lines: &[&str]) -> Self {
        let mut view = Self { text: String::new(), line_offsets: Vec::new(), damaged_until: 0 };
        for line in lines {
            view.line_offsets.push(view.text.len());
            if !source::is_log_line(line) {
                view.text.push_str(&strict_json::without_noise(line));
            }
            view.text.push('\n');
        }
        view
    }

    /// Reads the JSON that starts on a line, or says what is wrong with it. Returns `None` if the line is not JSON.
    fn values_at(&mut self, index: usize) -> Option<Result<ValuesAndNextLine, String>> {
        if index < self.damaged_until {
            return None;
        }
        let from_line = &self.text[self.line_offsets[index]..];
        let line = from_line.lines().next()?;
        if !source::opens_json(line) {
            let ends_a_record = line.contains("\":") && line.trim_end().ends_with('}');
            return ends_a_record.then(|| Err("it is not valid JSON: a record lacks its start".to_owned()));
        }

        let mut values = Vec::new();
        let mut rest = from_line;
        while !rest.starts_with('\n') {
            match first_value(rest) {
                Ok((value, after_value)) => {
                    values.push((self.index_of_line_at(rest) + 1, value));
                    rest = after_value.trim_start_matches([' ', '\t', ',']);
                }
                Err(cause) => {
                    let line_of_fault = self.index_of_line_at(rest) + cause.line().saturating_sub(1);
                    self.damaged_until = line_of_fault + 1;
                    return Some(Err(describe_bad_json(&cause, line_of_fault + 1)));
                }
            }
        }
        Some(Ok((values, self.index_of_line_at(rest) + 1)))
    }

    /// Returns the index of the line on which `rest`, an end of the text, starts.
    fn index_of_line_at(&self, rest: &str) -> usize {
        let offset = self.text.len() - rest.len();
        self.line_offsets.partition_point(|start| *start <= offset) - 1
    }
}

/// Returns the JSON value that starts the text, and the text after it. A repeated key is an error.
fn first_value(text: &str) -> serde_json::Result<(Box<RawValue>, &str)> {
    let mut checked = serde_json::Deserializer::from_str(text).into_iter::<source::JsonWithUniqueKeys>();
    checked.next().transpose()?;
    let (value, rest) = text.split_at(checked.byte_offset());
    Ok((RawValue::from_string(value.to_owned())?, rest))
}

fn describe_bad_json(cause: &serde_json::Error, line: usize) -> String {
    let fault = text::without_position(cause);
    if cause.is_eof() {
        return format!("it is not valid JSON: {fault}; is the file cut short?");
    }
    format!("it is not valid JSON: {fault} on line {line}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_found_among_logs_quotes_and_damage() {
        let thread = "\
gpu: 0 = Some GPU | uma: 1
> | a | b |
> |---|--:|
> | **1** | 2.50 |
gpu: 0 = Some GPU | uma: 1
| 3 | 4 |
| 5 |
build: 0123abcd (1)
| 6 | 7 |
```json
[
  {\"x\": NaN},
loading the model
  {\"x\": 1.50}
][{\"y\": 1}]
```
{\"broken\": tru}
{\"z\": 1}
";
        let pieces: Vec<String> = find(thread).iter().map(text::to_json).collect();
        insta::assert_snapshot!(pieces.join("\n"));
    }
}
