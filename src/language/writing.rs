//! Writing values and nodes as the text of a plan.

use super::syntax::{Node, NodeValue};

const INDENT: &str = "    ";

/// Writes text as a KDL string in which no variable expands: a plan reads `$${` as a literal `${`.
pub fn quoted(text: &str) -> String {
    format!("{text:?}").replace("${", "$${")
}

/// Writes a section, with its block. Its variables must have been expanded.
pub fn write_section(node: &Node) -> String {
    write_node(node, "")
}

fn write_node(node: &Node, indent: &str) -> String {
    let mut words = vec![write_name(&node.name)];
    words.extend(node.arguments.iter().map(write_value));
    for property in &node.properties {
        words.push(format!("{}={}", write_name(&property.name), write_value(&property.value)));
    }
    let line = format!("{indent}{}", words.join(" "));
    if node.children.is_empty() {
        return line + "\n";
    }
    let block: String = node.children.iter().map(|child| write_node(child, &format!("{indent}{INDENT}"))).collect();
    format!("{line} {{\n{block}{indent}}}\n")
}

fn write_name(name: &str) -> String {
    kdl::KdlIdentifier::from(name).to_string()
}

fn write_value(value: &NodeValue) -> String {
    match value.text.as_str() {
        text if value.is_string => quoted(text),
        keyword @ ("true" | "false" | "null") => format!("#{keyword}"),
        number => number.to_owned(),
    }
}
