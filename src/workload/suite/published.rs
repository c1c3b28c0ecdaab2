//! Bringing a row of a published prompt set into the fields of a task: ShareGPT, Alpaca, OpenAI batch files, and any
//! set whose prompt is in a field that the plan names.
//!
//! An error says what is wrong with the row, in words that are the same for all rows with that fault.

use serde_json::{Map, Value, json};

use crate::util::rows;

/// A task must have one of these, once its row has been converted.
const PROMPT_FIELDS: [&str; 4] = ["prompt", "prompt-file", "messages", "turns"];

/// The names under which published sets keep a prompt, with the likeliest first.
const USUAL_PROMPT_NAMES: [&str; 7] = ["question", "problem", "query", "text", "input", "context", "content"];

/// The names that ShareGPT and its relatives have for the person who asks.
const ASKERS: [&str; 2] = ["human", "user"];

type Fields = Map<String, Value>;

/// Converts the row. Returns `None` for a recorded conversation in which nobody asks anything.
pub fn into_task_fields(mut fields: Fields, prompt_field: Option<&str>) -> Result<Option<Fields>, String> {
    if let Some(name) = prompt_field.filter(|name| !PROMPT_FIELDS.contains(name)) {
        take_prompt_from(name, &mut fields)?;
    }
    if has_prompt(&fields) {
        return Ok(Some(fields));
    }
    if let Some(Value::Object(body)) = fields.remove("body") {
        return unwrap_batch_request(fields, body).map(Some);
    }
    if let Some(Value::Array(messages)) = fields.remove("conversations").or(fields.remove("conversation")) {
        return Ok(keep_questions(fields, &messages));
    }
    if let Some(Value::String(instruction)) = fields.get("instruction") {
        let prompt = match fields.get("input").and_then(Value::as_str).map(str::trim) {
            None | Some("") => instruction.clone(),
            Some(input) => format!("{instruction}\n\n{input}"),
        };
        fields.insert("prompt".to_owned(), prompt.into());
        return Ok(Some(fields));
    }
    Err(match likely_prompt_field(&fields) {
        Some(name) => format!("the task has no prompt; if that is its `{name}`, set prompt-field \"{name}\""),
        None => "the task has no prompt".to_owned(),
    })
}

fn has_prompt(fields: &Fields) -> bool {
    PROMPT_FIELDS.iter().any(|name| fields.contains_key(*name))
}

/// Makes the field that the plan names the task's prompt, or its turns if it is a list.
fn take_prompt_from(name: &str, fields: &mut Fields) -> Result<(), String> {
    // The titles of a table's columns have been normalised.
    let column = rows::column_name(name);
    let Some(value) = fields.remove(name).or(fields.remove(&column)) else {
        // The stored form of a suite has only `messages`, and must be readable under the same plan.
        if fields.contains_key("messages") {
            return Ok(());
        }
        let hint = likely_prompt_field(fields).map(|likely| format!("; did you mean `{likely}`?"));
        return Err(format!("the task has no `{name}`, which `prompt-field` names{}", hint.unwrap_or_default()));
    };
    fields.retain(|field, _| !PROMPT_FIELDS.contains(&field.as_str()));
    let field = match value.get(0) {
        Some(first) if first.get("role").is_some() => "messages",
        Some(_) => "turns",
        None => "prompt",
    };
    fields.insert(field.to_owned(), value);
    Ok(())
}

fn likely_prompt_field(fields: &Fields) -> Option<&str> {
    if let Some(usual) = USUAL_PROMPT_NAMES.into_iter().find(|name| fields.get(*name).is_some_and(Value::is_string)) {
        return Some(usual);
    }
    let texts = fields.iter().filter(|(name, value)| *name != "id" && value.is_string());
    let (name, _) = texts.max_by_key(|(_, value)| value.as_str().map(str::len))?;
    Some(name)
}

/// Puts the fields of a batch file's request beside those of its line, and names the task by its `custom_id`.
fn unwrap_batch_request(mut fields: Fields, mut body: Fields) -> Result<Fields, String> {
    if !body.contains_key("messages") {
        let route = fields.get("url").and_then(Value::as_str).unwrap_or("another route");
        return Err(format!("it is a request to {route}, and a suite holds only chats, which have `messages`"));
    }
    body.retain(|_, value| !value.is_null());
    fields.append(&mut body);
    if let Some(id) = fields.remove("custom_id") {
        fields.entry("id").or_insert(id);
    }
    Ok(fields)
}

/// Makes turns of what was asked in a recorded conversation. Live replies take the place of the recorded ones.
fn keep_questions(mut fields: Fields, messages: &[Value]) -> Option<Fields> {
    let mut turns = Vec::new();
    for message in messages {
        let speaker = message["from"].as_str().or(message["role"].as_str()).unwrap_or_default();
        let content = if message["value"].is_null() { &message["content"] } else { &message["value"] };
        let has_parts = content.as_array().is_some_and(|parts| !parts.is_empty());
        if !has_parts && content.as_str().is_none_or(|text| text.trim().is_empty()) {
            continue;
        }
        if ASKERS.contains(&speaker) {
            turns.push(content);
        } else if speaker == "system" && turns.is_empty() {
            fields.insert("system".to_owned(), content.clone());
        }
    }
    fields.insert("turns".to_owned(), json!(turns));
    (!turns.is_empty()).then_some(fields)
}
