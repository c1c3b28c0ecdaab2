//! A message of a task as the OpenAI API lets people write it, and the plain message that is sent for it.

use serde::Deserialize;
use serde_json::Value;

use crate::format::Message;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a message, which is an object with a `role` and a `content`")]
pub struct WrittenMessage {
    role: String,
    /// Text, or a list of parts.
    content: Value,
    /// The speaker's name is not sent, which `IgnoredFields` reports.
    #[serde(default, rename = "name")]
    _name: Value,
}

impl WrittenMessage {
    /// Joins the parts with line breaks, as the engines do. The error says what is wrong with the content.
    pub fn into_message(self) -> Result<Message, String> {
        let content = match self.content {
            Value::String(text) => text,
            Value::Array(parts) => parts.iter().map(text_of_part).collect::<Result<Vec<_>, _>>()?.join("\n"),
            _ => return Err("the `content` of a message is text, or a list of text parts".to_owned()),
        };
        Ok(Message { role: self.role, content })
    }
}

fn text_of_part(part: &Value) -> Result<&str, String> {
    match (part["type"].as_str(), part["text"].as_str()) {
        (Some("text"), Some(text)) => Ok(text),
        (Some(kind), _) if kind != "text" => {
            Err(format!("a message has a part of type `{kind}`, and only text is sent"))
        }
        _ => Err(r#"a part of a message is {"type":"text","text":"…"}"#.to_owned()),
    }
}
