//! Reading extras: the arguments, variables and request fields that a plan passes to an engine unchecked, and notes.
//!
//! # Warnings on a plan
//!
//! - `json-as-text`: A string in `extra-body` looks like JSON, and is sent as a string.

use serde_json::{Map, Value};

use super::reader::NodeReader;
use super::syntax::{Node, NodeValue};
use super::{Diagnostic, Diagnostics, Layer, Span};

/// The lines that `read_extra` reads. They may stand in `defaults`, a phase, a `case` or an engine's block.
pub const EXTRA_LINES: &[&str] = &["args", "env", "secret-env", "extra-body", "note"];

/// The fields of a request that `plan` must control to measure one streamed answer.
const RESERVED_REQUEST_FIELDS: &[&str] = &["model", "prompt", "messages", "stream", "n"];

/// The fields of a request that no server takes as the text of a JSON list or object. Others, such as SGLang's
/// `json_schema`, may have to be text.
const STRUCTURED_REQUEST_FIELDS: &[&str] = &[
    "tools",
    "tool_choice",
    "functions",
    "function_call",
    "response_format",
    "logit_bias",
    "stream_options",
    "chat_template_kwargs",
];

/// Adds a line to `layer`, which holds what the enclosing block says. A line that is no extra is ignored.
pub fn read_extra(line: &Node, layer: &mut Layer, reader: &mut NodeReader<'_>) {
    match line.name.as_str() {
        "args" => read_args(line, layer, reader),
        "env" => read_env(line, layer, reader),
        "secret-env" => read_secret_env(line, layer, reader),
        "extra-body" => read_extra_body(line, layer, reader),
        "note" => layer.notes.extend(reader.plain_texts(line)),
        _ => {}
    }
}

/// Adds the words of an `args` line to the layer, and notes where the block's first such line is.
fn read_args(line: &Node, layer: &mut Layer, reader: &mut NodeReader<'_>) {
    layer.extras.args.extend(reader.plain_texts(line));
    if layer.args_span.is_none() {
        layer.args_span = Some(line.line_span());
    }
}

/// Adds the variables of `env NAME="value" …` to the layer.
fn read_env(line: &Node, layer: &mut Layer, reader: &mut NodeReader<'_>) {
    reader.forbid_arguments(line);
    reader.forbid_children(line);
    for variable in &line.properties {
        check_variable_name(&variable.name, &variable.value, reader);
        let earlier = layer.extras.env.insert(variable.name.clone(), variable.value.text.clone());
        if earlier.is_some() {
            reader.error(variable.value.span, format!("`{}` is set twice in one block", variable.name), "keep one");
        }
    }
}

/// Reads `secret-env "NAME" …`, which names variables to pass on from the user's environment.
fn read_secret_env(line: &Node, layer: &mut Layer, reader: &mut NodeReader<'_>) {
    for name in reader.plain_values(line) {
        check_variable_name(&name.text, name, reader);
        layer.extras.secret_env.insert(name.text.clone());
    }
}

/// Reports an error at `reported_at` if `name` cannot be the name of an environment variable.
pub fn check_variable_name(name: &str, reported_at: &NodeValue, reader: &mut NodeReader<'_>) {
    let has_valid_characters = name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    if name.is_empty() || !has_valid_characters {
        reader.reject(reported_at, "this is not the name of an environment variable", "use letters, digits and _");
    }
}

/// Adds to the layer the fields that `extra-body` merges into each request. It reports the first that is reserved.
fn read_extra_body(line: &Node, layer: &mut Layer, reader: &mut NodeReader<'_>) {
    let fields = read_json_object(line, reader);
    if let Some(name) = fields.keys().find(|name| RESERVED_REQUEST_FIELDS.contains(&name.as_str())) {
        let help = "plan must control it to measure one streamed answer";
        reader.error(line.line_span(), format!("`extra-body` cannot set `{name}`"), help);
    }
    layer.extras.extra_body.extend(fields);
}

/// Returns the fields of `extra-body` as they are sent: the text of a JSON list or object is parsed if its field cannot
/// be text. Case keys and ids hold the fields as they are `written`.
///
/// Such text in any other field stays text, and gets a warning at `span`.
pub fn request_fields(written: &Map<String, Value>, span: Span, diagnostics: &mut Diagnostics) -> Map<String, Value> {
    let mut fields = written.clone();
    for (name, value) in &mut fields {
        let Some(parsed) = json_in_text(value) else { continue };
        if STRUCTURED_REQUEST_FIELDS.contains(&name.as_str()) {
            *value = parsed;
        } else {
            let message = format!("`{name}` looks like JSON, but is sent as a string");
            let help = format!("to send it as JSON, write extra-body #\"{{\"{name}\": …}}\"#");
            diagnostics.push(Diagnostic::warning("json-as-text", span, message).help(help));
        }
    }
    fields
}

/// Parses a string that holds a JSON list or object. Returns `None` for any other value.
fn json_in_text(value: &Value) -> Option<Value> {
    let parsed: Value = serde_json::from_str(value.as_str()?).ok()?;
    if parsed.is_array() || parsed.is_object() { Some(parsed) } else { None }
}

/// Reads a node as a JSON object. Its properties and children are fields, and each argument is the text of a JSON
/// object with more fields. Where names collide, children win over arguments, and arguments over properties.
fn read_json_object(node: &Node, reader: &mut NodeReader<'_>) -> Map<String, Value> {
    let mut fields = Map::new();
    for property in &node.properties {
        fields.insert(property.name.clone(), json_scalar(&property.value));
    }
    for argument in &node.arguments {
        match serde_json::from_str::<Map<String, Value>>(&argument.text) {
            Ok(more_fields) => fields.extend(more_fields),
            Err(cause) => {
                let help = "write name=value, or #\"{\"name\": [1]}\"#";
                reader.reject(argument, format!("this is not a JSON object: {cause}"), help);
            }
        }
    }
    for child in &node.children {
        fields.insert(child.name.clone(), read_json_field(child, reader));
    }
    fields
}

/// Reads a child node as the value of a field: an object if it has no arguments, a scalar if one, an array if more.
fn read_json_field(node: &Node, reader: &mut NodeReader<'_>) -> Value {
    if node.arguments.is_empty() {
        return Value::Object(read_json_object(node, reader));
    }
    match reader.plain_values(node) {
        [only] => json_scalar(only),
        several => Value::Array(several.iter().map(json_scalar).collect()),
    }
}

/// Converts a KDL value to JSON of the same type. A string stays a string, even if it looks like a number.
fn json_scalar(value: &NodeValue) -> Value {
    if !value.is_string
        && let Ok(scalar) = serde_json::from_str(&value.text)
    {
        return scalar;
    }
    Value::String(value.text.clone())
}
