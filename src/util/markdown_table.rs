//! Reading the lines of a Markdown table.
//!
//! **This behaviour is frozen.** `verify` reads an imported run's original file again, and expects the same rows.

use std::collections::BTreeSet;

/// The filled cells of one row of a table, each as its column's title and its text.
pub type TitledCells = Vec<(String, String)>;

/// Returns whether the line is the one under a Markdown table's header, such as `| --- | ---: |`.
pub fn is_markdown_rule(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|character| "|-: \t".contains(character))
}

/// The first line of a Markdown table.
pub struct MarkdownHeader {
    pub titles: Vec<String>,
    /// Whether the header ends in `|`. If it does, so must every row.
    has_closing_bar: bool,
}

impl MarkdownHeader {
    pub fn parse(line: &str) -> Self {
        Self { titles: split_markdown_cells(line), has_closing_bar: has_closing_bar(line) }
    }

    /// Reads a row under this header, and returns its filled cells with their titles. The error names no line.
    pub fn read_row(&self, line: &str) -> Result<TitledCells, String> {
        if self.has_closing_bar && !has_closing_bar(line) {
            return Err("it lacks its closing `|`; is the file cut short?".to_owned());
        }
        let cells = split_markdown_cells(line);
        if cells.len() != self.titles.len() {
            let column_count = self.titles.len();
            return Err(format!("it has {} cells, and the header {column_count}", cells.len()));
        }

        let mut filled_cells = TitledCells::new();
        for (title, cell) in self.titles.iter().zip(cells) {
            if !cell.trim().is_empty() {
                filled_cells.push((title.clone(), cell));
            }
        }
        trim_and_check_titles(filled_cells)
    }
}

fn has_closing_bar(line: &str) -> bool {
    line.trim_end().ends_with('|')
}

/// Splits a line of a Markdown table at each `|`. The outer ones are optional, and `\|` is a `|` within a cell.
fn split_markdown_cells(line: &str) -> Vec<String> {
    /// The character that stands for an escaped `|` while the line is split.
    const ESCAPED_BAR: &str = "\0";

    let line = line.trim().replace("\\|", ESCAPED_BAR);
    let inner = line.strip_prefix('|').unwrap_or(&line);
    let inner = inner.strip_suffix('|').unwrap_or(inner);
    let mut cells = Vec::new();
    for cell in inner.split('|') {
        cells.push(cell.replace(ESCAPED_BAR, "|"));
    }
    cells
}

/// Trims the white space from a row's titles and cells. Fails if two of the cells then have the same title.
pub fn trim_and_check_titles(cells: TitledCells) -> Result<TitledCells, String> {
    let mut seen_titles = BTreeSet::new();
    let mut trimmed = TitledCells::with_capacity(cells.len());
    for (title, cell) in &cells {
        let title = title.trim();
        let is_new = seen_titles.insert(title);
        if !is_new {
            return Err(format!("two columns have the title `{title}`; rename one"));
        }
        trimmed.push((title.to_owned(), cell.trim().to_owned()));
    }
    Ok(trimmed)
}
