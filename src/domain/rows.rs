//! A list of records as people save it: JSON lines, a JSON array or a spreadsheet's CSV.

use std::path::Path;

use serde_json::Value;
use serde_json::value::RawValue;

use super::strict_json;

pub enum Row {
    Json(Value),
    /// The filled cells, each with its column's title.
    Cells(Vec<(String, String)>),
}

/// A row or what is wrong with it, by the line that it starts on.
pub type Numbered = (usize, Result<Row, String>);

impl Row {
    pub fn into_object(self) -> Value {
        match self {
            Self::Json(value) => value,
            Self::Cells(cells) => {
                cells.into_iter().map(|(title, cell)| (column_name(&title), cell.trim().to_owned())).collect()
            }
        }
    }
}

/// A table's header is its first row with a column named `key`.
pub fn read(content: &str, path: &Path, key: &str) -> Vec<Numbered> {
    match content.trim_start().chars().next() {
        Some('[') => array_rows(content),
        Some('{') | None => json_rows(content),
        _ if path.extension().is_some_and(|ending| ending == "jsonl" || ending == "json") => json_rows(content),
        _ => csv_rows(content, key),
    }
}

pub fn parse(json: &str) -> Result<Value, String> {
    strict_json::parse(json).map_err(|cause| {
        let cause = cause.to_string();
        format!("not valid JSON: {}", cause.split(" at line ").next().unwrap_or(&cause))
    })
}

/// Objects one after another: one to a line, or indented over several.
fn json_rows(content: &str) -> Vec<Numbered> {
    let (mut rows, mut line, mut rest) = (Vec::new(), 1, content);
    loop {
        let start =
            rest.len() - rest.trim_start_matches(|c: char| c.is_whitespace() || c == ',' || c == '\u{feff}').len();
        (line, rest) = (line + rest[..start].matches('\n').count(), &rest[start..]);
        if rest.is_empty() {
            return rows;
        }
        let length = match serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next() {
            Some(Ok(raw)) => raw.get().len(),
            _ => rest.find('\n').unwrap_or(rest.len()),
        };
        rows.push((line, parse(&rest[..length]).map(Row::Json)));
        (line, rest) = (line + rest[..length].matches('\n').count(), &rest[length..]);
    }
}

fn array_rows(content: &str) -> Vec<Numbered> {
    match serde_json::from_str::<Vec<&RawValue>>(content) {
        Ok(items) => {
            let (mut line, mut counted) = (1, 0);
            let row = |item: &RawValue| {
                let offset = item.get().as_ptr().addr() - content.as_ptr().addr();
                (line, counted) = (line + content[counted..offset].matches('\n').count(), offset);
                (line, parse(item.get()).map(Row::Json))
            };
            items.into_iter().map(row).collect()
        }
        Err(cause) => vec![(cause.line(), parse(content).map(Row::Json))],
    }
}

pub fn column_name(title: &str) -> String {
    title.trim().to_lowercase().replace(['_', ' '], "-")
}

/// Drops the spaces that people type after a separator, which would hide an opening quote.
fn tightened(content: &str, separator: char) -> String {
    let (mut quoted, mut at_start) = (false, false);
    let keep = |c: &char| {
        let kept = !(at_start && *c == ' ');
        quoted ^= *c == '"';
        at_start = !kept || (!quoted && *c == separator);
        kept
    };
    content.chars().filter(keep).collect()
}

fn csv_rows(content: &str, key: &str) -> Vec<Numbered> {
    /// A last row that only an unclosed quote can swallow.
    const END: &str = "\u{1}";
    for separator in *b",;\t|" {
        let table = |content: &str| {
            let mut reader = csv::ReaderBuilder::new();
            let records = reader
                .has_headers(false)
                .flexible(true)
                .delimiter(separator)
                .from_reader(content.as_bytes())
                .into_records();
            let is_header =
                |record: &csv::StringRecord| record.len() > 1 && record.iter().any(|cell| column_name(cell) == key);
            records.flatten().skip_while(|record| !is_header(record)).collect::<Vec<_>>()
        };
        let mut content = format!("{content}\n{END}");
        let mut records = table(&content);
        if records.first().is_some_and(|header| header.iter().any(|title| title.starts_with(' '))) {
            content = tightened(&content, separator.into());
            records = table(&content);
        }
        let Some((header, records)) = records.split_first() else { continue };
        let row = |record: &csv::StringRecord| {
            // The position is that of any blank lines before the record.
            let (line, byte) = record.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
            let filled = record.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty());
            let cells = match filled
                .map(|(position, cell)| Some((header.get(position)?.to_owned(), cell.to_owned())))
                .collect()
            {
                _ if record.as_slice().ends_with(END) => Err("a quote that opens here is never closed"),
                None => Err("it has more cells than the header; put quotes around text with a separator in it"),
                Some(cells) => Ok(Row::Cells(cells)),
            };
            (
                line + content.as_bytes()[byte..].iter().take_while(|byte| **byte == b'\n').count(),
                cells.map_err(str::to_owned),
            )
        };
        return records
            .iter()
            .filter(|record| *record != header && !["", END].contains(&record.as_slice().trim()))
            .map(row)
            .collect();
    }
    vec![(1, Err(format!("this is neither JSON nor a table with a column `{key}`")))]
}
