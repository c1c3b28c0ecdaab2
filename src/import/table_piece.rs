//! Reading one table among others, and among text, as a piece of a file.
//!
//! **This behaviour is frozen.** `verify` reads an imported run's original file again, and expects the same rows.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::source;
use crate::util::markdown_table::{MarkdownHeader, TitledCells};

/// The number of lines on each side of a table that its piece repeats. Tools print their parameters and builds there.
const NEARBY_LINES: usize = 4;

/// The most tables that a CSV file is split into. The last takes the rest.
const MAX_CSV_SECTIONS: usize = 100;

#[derive(Serialize)]
pub struct TablePiece {
    titles: Vec<String>,
    rows: Vec<TableRow>,
    /// The nearest lines above the header and below the last row.
    before: Vec<String>,
    after: Vec<String>,
}

#[derive(Serialize)]
struct TableRow {
    /// The row's line. In CSV it is the table's.
    line: usize,
    /// The first line of the unbroken run of rows that this one is in. Text between rows may start another test.
    part: usize,
    #[serde(flatten)]
    content: RowContent,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
enum RowContent {
    Cells(BTreeMap<String, String>),
    /// Why the row cannot be read.
    Damage(String),
    /// The same, for the last line of the file.
    CutShort(String),
}

/// A Markdown table whose rows are still being collected. Lines are given by their index in the file.
pub struct MarkdownTable {
    pub header_index: usize,
    row_indices: Vec<usize>,
}

impl MarkdownTable {
    pub fn new(header_index: usize) -> Self {
        Self { header_index, row_indices: Vec::new() }
    }

    /// Adds the line if it is a row. A log's line may have bars too, but does not start with one as the header does.
    pub fn take_row(&mut self, lines: &[&str], index: usize) -> bool {
        let line = lines[index];
        let is_row = if self.has_opening_bar(lines) { line.trim_start().starts_with('|') } else { line.contains('|') };
        if is_row {
            self.row_indices.push(index);
        }
        is_row
    }

    /// Whether a line that is no row ends the table: a fence, a heading or llama-bench's last line always does.
    pub fn ends_at(&self, lines: &[&str], index: usize) -> bool {
        let line = lines[index].trim_start();
        !self.has_opening_bar(lines) || ["```", "#", "build: "].iter().any(|start| line.starts_with(start))
    }

    fn has_opening_bar(&self, lines: &[&str]) -> bool {
        lines[self.header_index].trim_start().starts_with('|')
    }

    pub fn finish(self, lines: &[&str]) -> TablePiece {
        let header = MarkdownHeader::parse(lines[self.header_index]);
        let mut rows: Vec<TableRow> = Vec::new();
        for &index in &self.row_indices {
            let line = index + 1;
            let part = match rows.last() {
                Some(previous) if previous.line + 1 == line => previous.part,
                _ => line,
            };
            let content = match header.read_row(lines[index]).map_err(|cause| source::on_line(line, &cause)) {
                Ok(cells) => RowContent::Cells(without_emphasis(cells)),
                Err(cause) if line == lines.len() => RowContent::CutShort(cause),
                Err(cause) => RowContent::Damage(cause.replace("; is the file cut short?", "")),
            };
            rows.push(TableRow { line, part, content });
        }

        let end = self.row_indices.last().map_or(self.header_index + 2, |last| last + 1);
        let above = &lines[self.header_index.saturating_sub(NEARBY_LINES)..self.header_index];
        TablePiece {
            titles: header.titles.iter().map(|title| plain_text(title)).collect(),
            rows,
            before: above.iter().map(|line| line.trim().to_owned()).collect(),
            after: lines[end..].iter().take(NEARBY_LINES).map(|line| line.trim().to_owned()).collect(),
        }
    }
}

fn without_emphasis(cells: TitledCells) -> BTreeMap<String, String> {
    cells.iter().map(|(title, cell)| (plain_text(title), plain_text(cell))).collect()
}

fn plain_text(cell: &str) -> String {
    cell.replace("**", "").trim().trim_matches('`').to_owned()
}

/// Reads each table of a CSV file, and returns it with its first line. A blank line and then a header start a table.
pub fn csv_sections(content: &str) -> Vec<(usize, Result<TablePiece, String>)> {
    let lines: Vec<&str> = content.split_inclusive('\n').collect();
    let mut starts = vec![0];
    for index in 1..lines.len() {
        let follows_blank_line = csv_cells(lines[index - 1]).next().is_none();
        if follows_blank_line && is_header(lines[index]) && starts.len() < MAX_CSV_SECTIONS {
            starts.push(index);
        }
    }

    let mut sections = Vec::new();
    for (position, &start) in starts.iter().enumerate() {
        let end = starts.get(position + 1).copied().unwrap_or(lines.len());
        // Blank lines stand in for the earlier sections, so that errors give the file's own line numbers.
        let section = "\n".repeat(start) + &lines[start..end].concat();
        if let Some(table) = source::read_csv_rows(&section).transpose() {
            sections.push((start + 1, table.map(|table| csv_piece(table, start + 1))));
        }
    }
    sections
}

/// Splits a line at every usual separator, which is exact enough to tell a header from a row of figures.
fn csv_cells(line: &str) -> impl Iterator<Item = &str> {
    let cells = line.split([',', ';', '\t']).map(|cell| cell.trim().trim_matches('"'));
    cells.filter(|cell| !cell.is_empty())
}

fn is_header(line: &str) -> bool {
    csv_cells(line).count() > 1 && csv_cells(line).all(|cell| cell.parse::<f64>().is_err())
}

fn csv_piece(table: source::CsvTable, line: usize) -> TablePiece {
    let mut titles = BTreeSet::new();
    let mut rows = Vec::new();
    for cells in table.rows {
        titles.extend(cells.iter().map(|(title, _)| title.clone()));
        rows.push(TableRow { line, part: line, content: RowContent::Cells(BTreeMap::from_iter(cells)) });
    }
    TablePiece { titles: Vec::from_iter(titles), rows, before: table.lines_above, after: Vec::new() }
}
