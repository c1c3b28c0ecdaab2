//! Reads a suite's file, which may hold JSON lines, a JSON array or a table. docs/workloads.md describes the fields.
//!
//! An error that is a `String` says what is wrong with one row. It is shown after the file's name and the line number.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::check::{self, AnswerCheck, CheckKind};
use super::ignored_fields::IgnoredFields;
use super::messages::WrittenMessage;
use super::table::{CHECK_TYPES, TASK_FIELDS, cells_to_json};
use super::task::{Suite, Task};
use crate::format::Message;
use crate::util::rows::{self, FileRow};
use crate::util::{Error, text};

/// The most text that a suite may have, in its own file and its prompt files together: 256 MiB.
const MAX_SUITE_BYTES: u64 = 256 << 20;

/// The advice that comes with every error about a suite's content.
const HELP: &str = r#"a task has a unique id and one of prompt, prompt-file and messages: {"id":"a","prompt":"…"}"#;

/// A task as its author wrote it, with all the shorthands that a file may use.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct WrittenTask {
    /// The task's name, as text or as a number.
    id: Option<Value>,
    prompt: Option<String>,
    /// The path of a file that holds the prompt, relative to the suite's folder.
    prompt_file: Option<String>,
    messages: Option<Vec<WrittenMessage>>,
    /// A system message to put before the other messages.
    system: Option<String>,
    #[serde(default)]
    checks: Vec<AnswerCheck>,
    /// Lists of texts by name. Each text is short for a `contains` check of that name.
    #[serde(default)]
    facts: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct WrittenChecks<'a> {
    #[serde(borrow)]
    checks: &'a serde_json::value::RawValue,
}

impl Suite {
    /// Reads a suite's file. If any rows are bad, it returns an error for each, up to `rows::MAX_BAD_ROWS` of them.
    pub fn read(path: &Path) -> Result<Self, Vec<Error>> {
        let content = text::read(path, MAX_SUITE_BYTES).map_err(|error| vec![error])?;
        let mut reader = TaskReader {
            suite_path: path,
            source_bytes: content.len() as u64,
            ignored_fields: IgnoredFields::default(),
        };
        let mut tasks = Vec::new();
        let mut errors = Vec::new();
        let mut line_by_id = BTreeMap::new();
        // In a table, the header is the first row that has a column named `id`.
        for (line, row) in rows::read(&content, path, "id") {
            if errors.len() == rows::MAX_BAD_ROWS {
                errors.push(Error::invalid(rows::too_many_bad_rows(path, line)).help(HELP));
                break;
            }
            let task = row.and_then(|row| reader.read_task(row));
            if let Err(cause) = reader.check_size() {
                let help = "use fewer or shorter tasks; a prompt file counts once for each task that names it";
                errors.push(row_error(path, line, &cause).help(help));
                break;
            }
            match task {
                Ok(task) => match line_by_id.insert(task.id.clone(), line) {
                    None => tasks.push(task),
                    Some(earlier_line) => {
                        let cause = format!("the id `{}` is already used on line {earlier_line}", task.id);
                        errors.push(row_error(path, line, &cause));
                    }
                },
                Err(cause) => errors.push(row_error(path, line, &cause)),
            }
        }

        if !errors.is_empty() {
            return Err(errors);
        }
        if tasks.is_empty() {
            return Err(vec![Error::invalid(format!("{} holds no task", path.display())).help(HELP)]);
        }
        Ok(Self { tasks, ignored_fields: reader.ignored_fields, source_bytes: reader.source_bytes })
    }
}

fn row_error(suite_path: &Path, line: usize, cause: &str) -> Error {
    Error::invalid(format!("{}, line {line}: {cause}", suite_path.display())).help(HELP)
}

/// Makes tasks of a suite's rows, and keeps count of what they add up to.
struct TaskReader<'a> {
    suite_path: &'a Path,
    /// The size of the suite's file, and of the text that the tasks so far have added to it.
    source_bytes: u64,
    ignored_fields: IgnoredFields,
}

impl TaskReader<'_> {
    /// Makes a task of one row, whether that is JSON or the cells of a table. A null field counts as absent.
    fn read_task(&mut self, row: FileRow) -> Result<Task, String> {
        let json = match row {
            FileRow::Json { mut value, text } => {
                if let Ok(WrittenChecks { checks }) = serde_json::from_str(&text)
                    && let Some(parsed) = value.get_mut("checks")
                {
                    check::keep_written_digits(parsed, checks.get());
                }
                value
            }
            FileRow::Cells(cells) => {
                self.ignored_fields.add_columns(cells.iter().map(|(title, _)| title.as_str()));
                cells_to_json(&cells)?
            }
        };
        let Value::Object(mut fields) = json else {
            return Err("a task is a JSON object".to_owned());
        };
        fields.retain(|_, value| !value.is_null());
        refuse_likely_mistakes(&fields)?;
        self.ignored_fields.add_task(&fields);

        match serde_json::from_value(Value::Object(fields)) {
            Ok(written) => self.expand_task(written),
            Err(cause) => Err(cause.to_string()),
        }
    }

    /// Expands the shorthands, and reads the prompt's file if there is one.
    fn expand_task(&mut self, written: WrittenTask) -> Result<Task, String> {
        let id = match written.id {
            Some(Value::String(id)) if !id.trim().is_empty() => id,
            Some(Value::Number(id)) => id.to_string(),
            _ => return Err("the task has no id".to_owned()),
        };

        let mut messages = match (written.prompt, written.prompt_file, written.messages) {
            (Some(prompt), None, None) => vec![Message::user(prompt)],
            (None, Some(file), None) => vec![Message::user(self.read_prompt_file(&file)?)],
            (None, None, Some(messages)) => {
                messages.into_iter().map(WrittenMessage::into_message).collect::<Result<_, _>>()?
            }
            _ => return Err(format!("task `{id}` needs exactly one of prompt, prompt-file and messages")),
        };
        if messages.iter().all(|message| message.content.trim().is_empty()) {
            return Err(format!("task `{id}` has an empty prompt"));
        }
        if let Some(content) = written.system {
            messages.insert(0, Message { role: "system".to_owned(), content });
        }

        let mut checks = written.checks;
        for (name, facts) in written.facts {
            // Each fact becomes a check with a copy of the name, of which the file has only one.
            self.add_size(name.len() * facts.len().saturating_sub(1))?;
            for fact in facts {
                checks.push(AnswerCheck { name: name.clone(), kind: CheckKind::Contains, value: Value::String(fact) });
            }
        }
        for check in &mut checks {
            check.normalise()?;
        }
        Ok(Task { id, messages, checks })
    }

    fn read_prompt_file(&mut self, relative_path: &str) -> Result<String, String> {
        let path = self.suite_path.with_file_name(relative_path);
        let prompt = text::read(&path, MAX_SUITE_BYTES).map_err(|error| error.message)?;
        self.add_size(prompt.len())?;
        Ok(prompt)
    }

    fn add_size(&mut self, bytes: usize) -> Result<(), String> {
        self.source_bytes += bytes as u64;
        self.check_size()
    }

    fn check_size(&self) -> Result<(), String> {
        if self.source_bytes <= MAX_SUITE_BYTES {
            return Ok(());
        }
        let limit = text::human_size(MAX_SUITE_BYTES);
        Err(format!("with its prompt files and facts written out, the suite is over the limit of {limit}"))
    }
}

/// Fails on a misspelt field, or on a check that is written as a field of the task, since either would silently be
/// lost. Any other unknown field is the author's own, and is ignored.
fn refuse_likely_mistakes(fields: &Map<String, Value>) -> Result<(), String> {
    for key in fields.keys() {
        if let Some(intended) = intended_field(key) {
            return Err(format!("unknown field `{key}`; did you mean `{intended}`?"));
        }
    }
    for check_type in CHECK_TYPES {
        if fields.contains_key(*check_type) {
            return Err(format!(r#"a check goes in `checks`: "checks":[{{"type":"{check_type}","value":…}}]"#));
        }
    }
    Ok(())
}

/// Returns the known name that `key` seems to misspell, because they differ only in case or by one typing error.
/// It never returns `id`.
fn intended_field(key: &str) -> Option<&'static str> {
    let lowercase_key = key.to_lowercase();
    for &known in TASK_FIELDS.iter().chain(CHECK_TYPES) {
        // Too many harmless names are one letter away from a name as short as `id`.
        let is_distinctive = known.len() > 2;
        if known != key && is_distinctive && strsim::damerau_levenshtein(&lowercase_key, known) <= 1 {
            return Some(known);
        }
    }
    None
}
