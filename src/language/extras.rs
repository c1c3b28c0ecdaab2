//! Reading what a plan passes to an engine unchecked, and notes.

use super::Layer;
use super::reader::Reader;
use super::syntax::{Atom, Node};

/// What any layer, and an engine, may hold beside settings.
pub const EXTRAS: &[&str] = &["args", "env", "secret-env", "extra-body", "note"];

/// Returns whether the node was one of `EXTRAS`.
pub fn read_extra(node: &Node, layer: &mut Layer, reader: &mut Reader<'_>) -> bool {
    let variable = |name: &str, atom: &Atom, reader: &mut Reader<'_>| {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            reader.reject(atom, "this is not the name of an environment variable", "use letters, digits and _");
        }
        name.to_owned()
    };
    match &*node.name {
        "args" => {
            layer.extras.args.extend(reader.texts(node));
            layer.args_span.get_or_insert(node.line());
        }
        "env" => {
            reader.no_arguments(node);
            reader.allow_children(node, &[]);
            for (name, atom) in &node.properties {
                if layer.extras.env.insert(variable(name, atom, reader), atom.text.clone()).is_some() {
                    reader.error(atom.span, format!("`{name}` is set twice in one block"), "keep one");
                }
            }
        }
        "secret-env" => {
            for atom in reader.values(node) {
                layer.extras.secret_env.insert(variable(&atom.text, atom, reader));
            }
        }
        "extra-body" => {
            let fields = json_object(node, reader);
            if let Some(name) =
                fields.keys().find(|name| ["model", "prompt", "messages", "stream", "n"].contains(&name.as_str()))
            {
                reader.error(
                    node.line(),
                    format!("`extra-body` cannot set `{name}`"),
                    "plan must control it to measure one streamed answer",
                );
            }
            layer.extras.extra_body.extend(fields);
        }
        "note" => layer.notes.extend(reader.texts(node)),
        _ => return false,
    }
    true
}

/// Properties are fields, children are nested objects, and a plain value is an object in JSON.
fn json_object(node: &Node, reader: &mut Reader<'_>) -> serde_json::Map<String, serde_json::Value> {
    let scalar = |atom: &Atom| {
        serde_json::from_str(&atom.text).ok().filter(|_| !atom.quoted).unwrap_or_else(|| atom.text.as_str().into())
    };
    let mut fields: serde_json::Map<_, _> =
        node.properties.iter().map(|(name, atom)| (name.clone(), scalar(atom))).collect();
    for atom in &node.arguments {
        match serde_json::from_str::<serde_json::Map<_, _>>(&atom.text) {
            Ok(more) => fields.extend(more),
            Err(cause) => reader.reject(
                atom,
                format!("this is not a JSON object: {cause}"),
                "write name=value, or #\"{\"name\": [1]}\"#",
            ),
        }
    }
    for child in &node.children {
        let value = match &child.arguments[..] {
            [] => json_object(child, reader).into(),
            [_] => reader.values(child).iter().map(scalar).next().unwrap_or_default(),
            _ => reader.values(child).iter().map(scalar).collect(),
        };
        fields.insert(child.name.clone(), value);
    }
    fields
}
