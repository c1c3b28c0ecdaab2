//! Parsing KDL into plain nodes whose values are all text. Types are applied later, so `"${n}"` can be a number.
//!
//! The prescan is an earlier pass over the text. It reports common mistakes, and replaces each bad word with a
//! placeholder of underscores, so that the rest of the file can still be parsed.

use std::collections::HashSet;
use std::thread;

use kdl::{KdlDiagnostic, KdlDocument, KdlEntry, KdlNode, KdlValue};

use super::{Diagnostic, Diagnostics, Span, prescan};

/// The kdl crate recurses as it recovers from errors, so it gets a large stack. Untouched stack costs nothing.
const PARSER_STACK_BYTES: usize = 1 << 30;

/// A file of more bytes than this is read only up to its first error of syntax. The kdl crate recovers by skipping one
/// character and calling itself, which takes over 1 KiB of stack for each byte that it cannot read.
const MAX_RECOVERING_BYTES: usize = 16 << 10;

const SYNTAX_HELP: &str = "a line reads: name \"value\" key=\"value\" { children }";

/// One line of KDL with its block: `name "argument" property="value" { children }`.
#[derive(Debug, Clone)]
pub struct Node {
    pub name: String,
    pub name_span: Span,
    pub arguments: Vec<NodeValue>,
    pub properties: Vec<NodeProperty>,
    pub children: Vec<Node>,
}

/// A `name=value` pair on a node. No two on one node have the same name.
#[derive(Debug, Clone)]
pub struct NodeProperty {
    pub name: String,
    pub value: NodeValue,
}

/// An argument of a node, or the value of a property.
#[derive(Debug, Clone)]
pub struct NodeValue {
    pub text: String,
    /// Where the value is written. For a property, this covers the name too.
    pub span: Span,
    /// Whether an error in this value has been reported, in which case it must raise no other.
    pub already_reported: bool,
    /// Whether the value is written as a string, and not as a number or keyword.
    pub is_string: bool,
}

impl Node {
    /// Returns the span of the node's name, arguments and properties, without its block.
    pub fn line_span(&self) -> Span {
        let mut end = self.name_span.end;
        for argument in &self.arguments {
            end = end.max(argument.span.end);
        }
        for property in &self.properties {
            end = end.max(property.value.span.end);
        }
        Span { start: self.name_span.start, end }
    }

    pub fn property(&self, name: &str) -> Option<&NodeValue> {
        let property = self.properties.iter().find(|property| property.name == name)?;
        Some(&property.value)
    }

    /// Returns a copy of a property's text, or `None` if the node lacks that property.
    pub fn property_text(&self, name: &str) -> Option<String> {
        Some(self.property(name)?.text.clone())
    }

    /// Returns a copy of a property's text, or of `default` if the node lacks that property.
    pub fn property_text_or(&self, name: &str, default: &str) -> String {
        match self.property(name) {
            Some(value) => value.text.clone(),
            None => default.to_owned(),
        }
    }

    pub fn argument_texts(&self) -> Vec<String> {
        self.arguments.iter().map(|argument| argument.text.clone()).collect()
    }

    pub fn children_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        nodes_named(&self.children, name)
    }
}

pub fn nodes_named<'a>(nodes: &'a [Node], name: &'a str) -> impl Iterator<Item = &'a Node> {
    nodes.iter().filter(move |node| node.name == name)
}

/// Returns the top-level nodes of a file, or `None` after reporting why it is not KDL.
pub fn parse(source: &str, diagnostics: &mut Diagnostics) -> Option<Vec<Node>> {
    let prepared = prescan::prepare(source, diagnostics)?;
    if prepared.len() > MAX_RECOVERING_BYTES
        && let Some(Some(offset)) = on_large_stack(|| find_first_error(&prepared))
    {
        let error = Diagnostic::error(Span { start: offset, end: offset }, "not valid KDL; the rest was not read");
        diagnostics.push(error.help(SYNTAX_HELP));
        return None;
    }
    match on_large_stack(|| KdlDocument::parse_v2(&prepared)) {
        Some(Ok(document)) => Some(convert_nodes(document.nodes(), Nulls::Refused, diagnostics)),
        Some(Err(error)) if !error.diagnostics.is_empty() => {
            for kdl_diagnostic in error.diagnostics {
                diagnostics.push(syntax_error(kdl_diagnostic));
            }
            None
        }
        // The parser panicked, or failed without saying why.
        _ => {
            diagnostics.push(Diagnostic::error(None, "the file is not valid KDL"));
            None
        }
    }
}

/// Runs the kdl crate on a thread of its own, or on this one if none can start. Returns `None` if that thread panics.
fn on_large_stack<T: Send>(parse: impl Fn() -> T + Sync) -> Option<T> {
    let builder = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
    thread::scope(|scope| match builder.spawn_scoped(scope, &parse) {
        Ok(parser) => parser.join().ok(),
        Err(_) => Some(parse()),
    })
}

/// Returns the offset near which the text first stops being KDL, or `None` if all of it is valid.
///
/// The text is parsed as the block of a single node, because the crate gives up on a node that it cannot read.
fn find_first_error(text: &str) -> Option<usize> {
    const OPENING: &str = "file {\n";
    let errors = KdlNode::parse(&format!("{OPENING}{text}\n}}")).err()?.diagnostics;
    // Where it gives up within a block, the crate first blames the opening brace. Its next error ends at the fault.
    let blames_a_brace = |error: &KdlDiagnostic| error.message.as_deref() == Some("No closing '}' for child block");
    let first = errors.iter().find(|error| !blames_a_brace(error)).or(errors.first())?;
    Some(Span::from(first.span).end.saturating_sub(OPENING.len()).min(text.len()))
}

/// Turns an error of the kdl crate into one of ours, with general words where it gives none.
fn syntax_error(error: KdlDiagnostic) -> Diagnostic {
    let message = error.message.as_deref().unwrap_or("unexpected text");
    let help = error.help.as_deref().unwrap_or(SYNTAX_HELP);
    Diagnostic::error(Span::from(error.span), format!("not valid KDL: {message}")).help(help)
}

/// Whether `#null` is a usable value. It means something only under `extra-body`, in the JSON of a request.
#[derive(Clone, Copy, PartialEq)]
enum Nulls {
    Allowed,
    Refused,
}

/// What decides how the values of one node are converted.
#[derive(Clone, Copy)]
struct ValueRules {
    nulls: Nulls,
    /// Whether a word of underscores is a placeholder. If no error has been reported, the user wrote that word.
    expect_placeholders: bool,
}

/// Converts the kdl crate's nodes to ours. A node whose name the prescan has reported is left out.
fn convert_nodes(kdl_nodes: &[KdlNode], nulls: Nulls, diagnostics: &mut Diagnostics) -> Vec<Node> {
    let expect_placeholders = diagnostics.errors_raised() > 0;
    let mut nodes = Vec::new();
    for kdl_node in kdl_nodes {
        let name = kdl_node.name().value();
        if expect_placeholders && prescan::is_placeholder(name) {
            continue;
        }
        let nulls = if name == "extra-body" { Nulls::Allowed } else { nulls };
        nodes.push(convert_node(kdl_node, ValueRules { nulls, expect_placeholders }, diagnostics));
    }
    nodes
}

/// Converts one node with its children. A repeated property is reported, and only its first value is kept.
fn convert_node(kdl_node: &KdlNode, rules: ValueRules, diagnostics: &mut Diagnostics) -> Node {
    let mut arguments = Vec::new();
    let mut properties = Vec::new();
    let mut property_names = HashSet::new();
    for entry in kdl_node.entries() {
        let value = convert_value(entry, rules, diagnostics);
        let Some(identifier) = entry.name() else {
            arguments.push(value);
            continue;
        };
        let name = identifier.value();
        if property_names.insert(name) {
            properties.push(NodeProperty { name: name.to_owned(), value });
        } else {
            diagnostics.push(Diagnostic::error(value.span, format!("`{name}` is given twice")).help("keep one"));
        }
    }
    let children = match kdl_node.children() {
        Some(block) => convert_nodes(block.nodes(), rules.nulls, diagnostics),
        None => Vec::new(),
    };
    let name = kdl_node.name();
    Node { name: name.value().to_owned(), name_span: name.span().into(), arguments, properties, children }
}

/// Converts one value. One that a plan cannot use is reported, and becomes empty text.
fn convert_value(entry: &KdlEntry, rules: ValueRules, diagnostics: &mut Diagnostics) -> NodeValue {
    let span = Span::from(entry.span());
    let is_string = entry.value().is_string();
    let Some(text) = usable_text(entry.value(), rules.nulls) else {
        let error = Diagnostic::error(span, "this is not a usable value");
        diagnostics.push(error.help("give text, a finite number, #true or #false"));
        return NodeValue { text: String::new(), span, already_reported: true, is_string };
    };
    let already_reported = rules.expect_placeholders && prescan::is_placeholder(&text);
    NodeValue { text, span, already_reported, is_string }
}

/// Returns a value as text, or `None` for a string with a NUL, a number that is not finite, or a misplaced `#null`.
fn usable_text(value: &KdlValue, nulls: Nulls) -> Option<String> {
    match value {
        KdlValue::String(text) if !text.contains('\0') => Some(text.clone()),
        KdlValue::Integer(number) => Some(number.to_string()),
        KdlValue::Float(number) if number.is_finite() => Some(number.to_string()),
        KdlValue::Bool(switch) => Some(switch.to_string()),
        KdlValue::Null if nulls == Nulls::Allowed => Some("null".to_owned()),
        KdlValue::String(_) | KdlValue::Float(_) | KdlValue::Null => None,
    }
}
