//! A chat message, as suites store it and requests carry it, and a model's call of a tool.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A message in the form of the OpenAI API. What `plan` has no use for is kept as it was written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(expecting = "a message, which is an object with a `role` and a `content`")]
pub struct Message {
    /// Who speaks, such as `system`, `user` or `assistant`.
    pub role: String,
    /// Text, a list of parts such as text and images, or null in a message that only calls tools.
    #[serde(default)]
    pub content: Value,
    /// Fields such as `tool_calls` and `tool_call_id`.
    #[serde(flatten)]
    pub other_fields: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The server's name for this call, which is empty if it gave none.
    pub id: String,
    pub name: String,
    /// The arguments as JSON text, which is incomplete if the answer was cut off.
    pub arguments: String,
}

impl Message {
    pub fn new(role: &str, text: String) -> Self {
        Self { role: role.to_owned(), content: Value::String(text), other_fields: Map::new() }
    }

    pub fn user(text: String) -> Self {
        Self::new("user", text)
    }

    /// A model's reply, as the next request of its conversation repeats it.
    pub fn reply(text: String, tool_calls: &[ToolCall]) -> Self {
        let mut message = Self::new("assistant", text);
        let mut calls = Vec::new();
        for ToolCall { id, name, arguments } in tool_calls {
            calls.push(json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}));
        }
        if !calls.is_empty() {
            message.other_fields.insert("tool_calls".to_owned(), calls.into());
        }
        message
    }

    /// The parts of a content that is a list.
    pub fn parts(&self) -> &[Value] {
        self.content.as_array().map_or(&[], Vec::as_slice)
    }

    /// The message's text. That of several parts is joined with line breaks, as the engines do.
    pub fn text(&self) -> Cow<'_, str> {
        if let Value::String(text) = &self.content {
            return Cow::Borrowed(text);
        }
        let texts: Vec<&str> = self.parts().iter().filter_map(|part| part["text"].as_str()).collect();
        Cow::Owned(texts.join("\n"))
    }

    /// Whether it is no more than a role and a text, which is all that the first release sent.
    pub fn is_plain(&self) -> bool {
        self.content.is_string() && self.other_fields.is_empty()
    }
}
