//! Reading a suite from JSON lines, a JSON array or CSV.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::{Check, Message, Suite, Task};
use crate::domain::{Error, strict_json, text};

const SIZE_LIMIT: u64 = 256 << 20;
const FIELDS: &[&str] = &["id", "prompt", "prompt-file", "messages", "system", "checks", "facts"];
const CHECK_COLUMNS: &[&str] = &["exact", "contains", "absent", "regex", "json"];

/// A task's fields or what is wrong with them, by the line that it starts on.
type Row = (usize, Result<Value, String>);

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Written {
    id: Option<Value>,
    prompt: Option<String>,
    prompt_file: Option<String>,
    messages: Option<Vec<Message>>,
    system: Option<String>,
    #[serde(default)]
    checks: Vec<Check>,
    /// Short for `contains` checks, by name.
    #[serde(default)]
    facts: BTreeMap<String, Vec<String>>,
}

impl Suite {
    /// Returns every bad line's error.
    pub fn read(path: &Path) -> Result<Self, Vec<Error>> {
        let content = text::read(path, SIZE_LIMIT).map_err(|error| vec![error])?;
        let rows = match content.trim_start().chars().next() {
            Some('[') => array_rows(&content),
            Some('{') | None => json_rows(&content),
            _ if path.extension().is_some_and(|ending| ending == "jsonl" || ending == "json") => json_rows(&content),
            _ => csv_rows(&content),
        };
        let (mut tasks, mut errors, mut lines) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (line, row) in rows {
            let unique = |task: Task| match lines.insert(task.id.clone(), line) {
                Some(earlier) => Err(format!("the id `{}` is already used on line {earlier}", task.id)),
                None => Ok(task),
            };
            match row.and_then(|fields| task(fields, path)).and_then(unique) {
                Ok(task) => tasks.push(task),
                Err(cause) => errors.push(Error::invalid(format!("{}, line {line}: {cause}", path.display()))),
            }
        }
        if tasks.is_empty() && errors.is_empty() {
            errors.push(Error::invalid(format!("{} holds no task", path.display())));
        }
        let help = r#"a task has a unique id and one of prompt, prompt-file and messages: {"id":"a","prompt":"…"}"#;
        if errors.is_empty() {
            Ok(Self { tasks })
        } else {
            Err(errors.into_iter().map(|error| error.help(help)).collect())
        }
    }
}

fn parse(json: &str) -> Result<Value, String> {
    strict_json::parse(json).map_err(|cause| {
        let cause = cause.to_string();
        format!("not valid JSON: {}", cause.split(" at line ").next().unwrap_or(&cause))
    })
}

/// Objects one after another: one to a line, or indented over several.
fn json_rows(content: &str) -> Vec<Row> {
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
        rows.push((line, parse(&rest[..length])));
        (line, rest) = (line + rest[..length].matches('\n').count(), &rest[length..]);
    }
}

fn array_rows(content: &str) -> Vec<Row> {
    match serde_json::from_str::<Vec<&RawValue>>(content) {
        Ok(items) => {
            let (mut line, mut counted) = (1, 0);
            let row = |item: &RawValue| {
                let offset = item.get().as_ptr().addr() - content.as_ptr().addr();
                (line, counted) = (line + content[counted..offset].matches('\n').count(), offset);
                (line, parse(item.get()))
            };
            items.into_iter().map(row).collect()
        }
        Err(cause) => vec![(cause.line(), parse(content))],
    }
}

fn column_name(cell: &str) -> String {
    cell.trim().to_lowercase().replace(['_', ' '], "-")
}

/// The header is the first row with an `id` column, under whichever separator gives one.
fn csv_rows(content: &str) -> Vec<Row> {
    for separator in *b",;\t|" {
        let reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .from_reader(content.as_bytes());
        let is_header =
            |record: &csv::StringRecord| record.len() > 1 && record.iter().any(|cell| column_name(cell) == "id");
        let mut records = reader.into_records().flatten().skip_while(|record| !is_header(record));
        let Some(header) = records.next() else { continue };
        let row = |record: csv::StringRecord| {
            // The position is that of any blank lines before the record.
            let (line, byte) = record.position().map_or((0, 0), |at| (at.line() as usize, at.byte() as usize));
            (
                line + content.as_bytes()[byte..].iter().take_while(|byte| **byte == b'\n').count(),
                csv_fields(&header, &record),
            )
        };
        return records
            .filter(|record| *record != header && record.iter().any(|cell| !cell.trim().is_empty()))
            .map(row)
            .collect();
    }
    vec![(1, Err("this is neither JSON nor a table with an `id` column".to_owned()))]
}

/// A column such as `contains` or `contains:NAME` is a check.
fn csv_fields(header: &csv::StringRecord, record: &csv::StringRecord) -> Result<Value, String> {
    let (mut fields, mut checks) = (Map::new(), Vec::new());
    for (position, cell) in record.iter().enumerate().filter(|(_, cell)| !cell.trim().is_empty()) {
        let title = header
            .get(position)
            .ok_or("it has more cells than the header; put quotes around text with a separator in it")?;
        let (column, name) =
            title.split_once(':').map_or((column_name(title), ""), |(column, name)| (column_name(column), name.trim()));
        let value = match &*column {
            "checks" | "messages" | "facts" | "json" => {
                parse(cell).map_err(|cause| format!("its `{column}` is {cause}"))?
            }
            "id" | "prompt-file" => cell.trim().into(),
            _ => cell.into(),
        };
        if CHECK_COLUMNS.contains(&&*column) {
            checks.push(json!({"name": name, "type": column, "value": value}));
        } else if fields.insert(column.clone(), value).is_some() && FIELDS.contains(&&*column) {
            return Err(format!("two columns are named `{column}`"));
        }
    }
    if let Value::Array(listed) = fields.entry("checks").or_insert(json!([])) {
        listed.extend(checks);
    }
    Ok(fields.into())
}

fn task(fields: Value, suite: &Path) -> Result<Task, String> {
    let Value::Object(mut fields) = fields else { return Err("a task is a JSON object".to_owned()) };
    fields.retain(|_, value| !value.is_null());
    // Other fields are the author's own, unless they look like a slip that would lose a check.
    let slip = |key: &str| {
        FIELDS.iter().find(|field| {
            **field != key && field.len() > 2 && strsim::damerau_levenshtein(&key.to_lowercase(), field) <= 1
        })
    };
    if let Some((key, field)) = fields.keys().find_map(|key| Some((key, slip(key)?))) {
        return Err(format!("unknown field `{key}`; did you mean `{field}`?"));
    }
    let written: Written = serde_json::from_value(fields.into()).map_err(|cause| cause.to_string())?;
    let id = match written.id {
        Some(Value::String(id)) if !id.trim().is_empty() => id,
        Some(Value::Number(id)) => id.to_string(),
        _ => return Err("the task has no id".to_owned()),
    };
    let mut messages = match (written.prompt, written.prompt_file, written.messages) {
        (Some(prompt), None, None) => vec![Message::user(prompt)],
        (None, Some(file), None) => {
            vec![Message::user(text::read(&suite.with_file_name(file), SIZE_LIMIT).map_err(|error| error.message)?)]
        }
        (None, None, Some(messages)) => messages,
        _ => return Err(format!("task `{id}` needs exactly one of prompt, prompt-file and messages")),
    };
    if messages.iter().all(|message| message.content.trim().is_empty()) {
        return Err(format!("task `{id}` has an empty prompt"));
    }
    messages.splice(0..0, written.system.map(|content| Message { role: "system".to_owned(), content }));
    let fact = |name: &String, text: &String| Check {
        name: name.clone(),
        kind: super::check::Kind::Contains,
        value: text.as_str().into(),
    };
    let mut checks = written.checks;
    checks.extend(written.facts.iter().flat_map(|(name, texts)| texts.iter().map(move |text| fact(name, text))));
    checks.iter_mut().try_for_each(Check::normalise)?;
    Ok(Task { id, messages, checks })
}
