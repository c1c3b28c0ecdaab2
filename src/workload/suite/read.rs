//! Reads a suite's file, which may hold JSON lines, a JSON array or a table. docs/workloads.md describes the fields.
//!
//! An error that is a `String` says what is wrong with one row. It is shown after the file's name and the line number.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::check::{self, AnswerCheck, CheckKind};
use super::ignored_fields::IgnoredFields;
use super::published;
use super::table::{CHECK_TYPES, TASK_FIELDS, cells_to_json};
use super::task::{Suite, Task};
use crate::format::Message;
use crate::util::rows::{self, FileRow};
use crate::util::{BadRows, Error, text};

/// The most text that a suite may have, in its own file and its prompt files together: 256 MiB.
const MAX_SUITE_BYTES: u64 = 256 << 20;

/// A `.json` file may be this large, since most of ShareGPT's is recorded replies, which are not kept.
const MAX_JSON_FILE_BYTES: u64 = 1 << 30;

/// The advice that comes with every error about a suite's content.
const HELP: &str = r#"a task has one of prompt, prompt-file, messages and turns: {"id":"a","prompt":"…"}"#;

/// The names under which a task may set its own limit of tokens. The last is that of a table's column.
const LIMIT_FIELDS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max-tokens"];

/// A task as its author wrote it, with all the shorthands that a file may use.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct WrittenTask {
    /// The task's name, as text or as a number.
    id: Option<Value>,
    prompt: Option<String>,
    /// The path of a file that holds the prompt, relative to the suite's folder.
    prompt_file: Option<String>,
    messages: Option<Vec<Message>>,
    /// A list of what the user says, after any prompt or messages. Any other value is the author's own.
    #[serde(default)]
    turns: Value,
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
    /// Reads a suite's file, whose prompts are in `prompt_field` if the plan names one. If any rows are bad, it returns
    /// an error for each kind of fault.
    pub fn read(path: &Path, prompt_field: Option<&str>) -> Result<Self, Vec<Error>> {
        let is_json = path.extension().is_some_and(|ending| ending == "json");
        let content = text::read(path, if is_json { MAX_JSON_FILE_BYTES } else { MAX_SUITE_BYTES });
        let content = content.map_err(|error| vec![error])?;
        let counts_only_kept_text = content.len() as u64 > MAX_SUITE_BYTES;
        let mut reader = TaskReader {
            suite_path: path,
            prompt_field,
            source_bytes: if counts_only_kept_text { 0 } else { content.len() as u64 },
            ignored_fields: IgnoredFields::default(),
        };
        let mut tasks = Vec::new();
        let mut bad_rows = BadRows::new(path, HELP);
        let mut line_by_id = BTreeMap::new();
        let prompt_column = rows::column_name(prompt_field.unwrap_or("prompt"));
        for (position, (line, row)) in (1..).zip(rows::read(&content, path, &["id", &prompt_column])) {
            if bad_rows.gives_up_at(line) {
                break;
            }
            let task = match row {
                Ok(row) => reader.read_task(row, position),
                Err(cause) => {
                    bad_rows.add_unparsed(line, cause);
                    continue;
                }
            };
            if let (Ok(Some(task)), true) = (&task, counts_only_kept_text) {
                reader.source_bytes += text::to_json(task).len() as u64;
            }
            if let Err(cause) = reader.check_size() {
                let help = "use fewer or shorter tasks; a prompt file counts once for each task that names it";
                return Err(vec![Error::invalid(format!("{}, line {line}: {cause}", path.display())).help(help)]);
            }
            match task {
                Ok(Some(task)) => match line_by_id.insert(task.id.clone(), line) {
                    None => tasks.push(task),
                    Some(earlier) => {
                        bad_rows.add(line, format!("the id `{}` is already used on line {earlier}", task.id))
                    }
                },
                Ok(None) => reader.ignored_fields.add_row_without_question(),
                Err(cause) => bad_rows.add(line, cause),
            }
        }

        bad_rows.finish()?;
        if tasks.is_empty() {
            return Err(vec![Error::invalid(format!("{} holds no task", path.display())).help(HELP)]);
        }
        Ok(Self { tasks, ignored_fields: reader.ignored_fields, source_bytes: reader.source_bytes })
    }
}

/// Makes tasks of a suite's rows, and keeps count of what they add up to.
struct TaskReader<'a> {
    suite_path: &'a Path,
    prompt_field: Option<&'a str>,
    /// The size of the suite's file, and of the text that the tasks so far have added to it.
    source_bytes: u64,
    ignored_fields: IgnoredFields,
}

impl TaskReader<'_> {
    /// Makes a task of the row at this position, whether that is JSON or the cells of a table. A null field counts as
    /// absent. Returns `None` for a recorded conversation in which nothing is asked.
    fn read_task(&mut self, row: FileRow, position: u64) -> Result<Option<Task>, String> {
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
        refuse_likely_mistakes(&fields, self.prompt_field)?;
        let Some(mut fields) = published::into_task_fields(fields, self.prompt_field)? else { return Ok(None) };

        let tools = take_tools(&mut fields);
        let tool_choice =
            if tools.is_empty() { None } else { fields.remove("tool_choice").or(fields.remove("tool-choice")) };
        let max_tokens = take_limit(&mut fields);
        self.ignored_fields.add_task(&fields);
        let written = serde_json::from_value(Value::Object(fields)).map_err(|cause| cause.to_string())?;
        let task = Task { tools, tool_choice, max_tokens, ..self.expand_task(written, position)? };
        Ok(Some(task))
    }

    /// Expands the shorthands, and reads the prompt's file if there is one.
    fn expand_task(&mut self, written: WrittenTask, position: u64) -> Result<Task, String> {
        let id = match written.id {
            Some(Value::String(id)) if !id.trim().is_empty() => id,
            Some(Value::Number(id)) => id.to_string(),
            None => position.to_string(),
            Some(_) => return Err("an id is a number, or text that is not empty".to_owned()),
        };

        let mut turns = read_turns(written.turns)?;
        let mut messages = match (written.prompt, written.prompt_file, written.messages) {
            (Some(prompt), None, None) => vec![Message::user(prompt)],
            (None, Some(file), None) => vec![Message::user(self.read_prompt_file(&file)?)],
            (None, None, Some(messages)) => messages,
            (None, None, None) if !turns.is_empty() => vec![turns.remove(0)],
            (None, None, None) => return Err("the task's `turns` must be a list of what the user says".to_owned()),
            _ => return Err("the task has more than one of prompt, prompt-file and messages".to_owned()),
        };
        for message in messages.iter().chain(&turns) {
            check_content(message)?;
        }
        if messages.iter().all(is_empty) || turns.iter().any(is_empty) {
            return Err("the task has an empty prompt".to_owned());
        }
        if messages.last().is_some_and(|last| last.role == "assistant") {
            self.ignored_fields.add_task_that_ends_in_reply();
        }
        if let Some(text) = written.system {
            messages.insert(0, Message::new("system", text));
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
        Ok(Task { id, messages, turns, checks, ..Task::default() })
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

/// Reads the turns of a conversation. Each is a text, a list of parts, or an object with such a `content`.
fn read_turns(written: Value) -> Result<Vec<Message>, String> {
    let Value::Array(written) = written else { return Ok(Vec::new()) };
    let mut turns = Vec::new();
    for turn in written {
        let content = match turn {
            Value::Object(fields) if fields.get("role").is_some_and(|role| role != "user") => {
                return Err("`turns` are what the user says; put recorded replies in `messages`".to_owned());
            }
            Value::Object(mut fields) => fields.remove("content").unwrap_or_default(),
            content => content,
        };
        turns.push(Message { content, ..Message::user(String::new()) });
    }
    Ok(turns)
}

fn check_content(message: &Message) -> Result<(), String> {
    let is_valid = match &message.content {
        Value::String(_) => true,
        Value::Array(parts) => parts.iter().all(|part| part["type"].is_string()),
        Value::Null => message.other_fields.contains_key("tool_calls"),
        _ => false,
    };
    if is_valid {
        return Ok(());
    }
    Err(r#"the `content` of a message is text, or a list of parts such as {"type":"text","text":"…"}"#.to_owned())
}

fn is_empty(message: &Message) -> bool {
    message.text().trim().is_empty() && message.parts().iter().all(|part| part["type"] == "text")
}

/// Takes out the definitions of the task's tools. A `tools` of any other form stays, and is reported as not sent.
fn take_tools(fields: &mut Map<String, Value>) -> Vec<Value> {
    let Some(Value::Array(tools)) = fields.get_mut("tools") else { return Vec::new() };
    if tools.iter().all(Value::is_object) { std::mem::take(tools) } else { Vec::new() }
}

/// Takes out the task's own limit of tokens. A value that is no count stays, and is reported as not sent.
fn take_limit(fields: &mut Map<String, Value>) -> Option<u64> {
    for name in LIMIT_FIELDS {
        let count = match fields.get(name) {
            Some(Value::String(cell)) => cell.trim().parse().ok(),
            other => other.and_then(Value::as_u64),
        };
        if count.is_some_and(|count| (1..=i32::MAX as u64).contains(&count)) {
            fields.remove(name);
            return count;
        }
    }
    None
}

/// Fails on a misspelt field, or on a check that is written as a field of the task, since either would silently be
/// lost. Any other unknown field is the author's own, and is ignored.
fn refuse_likely_mistakes(fields: &Map<String, Value>, prompt_field: Option<&str>) -> Result<(), String> {
    for key in fields.keys().filter(|key| Some(key.as_str()) != prompt_field) {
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
