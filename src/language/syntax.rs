//! KDL as plain nodes whose values are text. Types are applied later, so `"${n}"` can be a number.

use kdl::{KdlDocument, KdlNode, KdlValue};

use super::{Diagnostic, Diagnostics, Span, prescan};

/// Fills the place of a word that the prescan has already reported.
pub const PATCH: char = '_';

#[derive(Debug)]
pub struct Node {
    pub name: String,
    /// Of the name.
    pub span: Span,
    pub arguments: Vec<Atom>,
    pub properties: Vec<(String, Atom)>,
    pub children: Vec<Node>,
}

#[derive(Debug, Clone)]
pub struct Atom {
    pub text: String,
    /// For a property, of the name and the value.
    pub span: Span,
    /// Already reported; it must raise nothing more.
    pub broken: bool,
    /// Written as a string, not as a number or keyword.
    pub quoted: bool,
}

impl Node {
    /// The name and its values, without the block.
    pub fn line(&self) -> Span {
        let atoms = self.arguments.iter().chain(self.properties.iter().map(|(_, atom)| atom));
        Span { start: self.span.start, end: atoms.map(|atom| atom.span.end).max().unwrap_or(self.span.end) }
    }

    pub fn property(&self, name: &str) -> Option<&Atom> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, atom)| atom)
    }

    pub fn children_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        self.children.iter().filter(move |child| child.name == name)
    }
}

pub fn parse(source: &str, diagnostics: &mut Diagnostics) -> Option<Vec<Node>> {
    let prepared = prescan::prepare(source, diagnostics)?;
    // The crate's error recovery recurses too. Untouched stack costs nothing.
    let parsed = std::thread::scope(|scope| {
        let spawned =
            std::thread::Builder::new().stack_size(1 << 30).spawn_scoped(scope, || KdlDocument::parse_v2(&prepared));
        spawned.map_or_else(|_| Some(KdlDocument::parse_v2(&prepared)), |thread| thread.join().ok())
    });
    match parsed {
        Some(Ok(document)) => return Some(convert(document.nodes(), false, diagnostics)),
        Some(Err(error)) if !error.diagnostics.is_empty() => {
            for found in error.diagnostics {
                let message = found.message.unwrap_or_else(|| "unexpected text".to_owned());
                let help =
                    found.help.unwrap_or_else(|| "a line reads: name \"value\" key=\"value\" { children }".to_owned());
                diagnostics
                    .push(Diagnostic::error(Span::from(found.span), format!("not valid KDL: {message}")).help(help));
            }
        }
        _ => diagnostics.push(Diagnostic::error(None, "the file is not valid KDL")),
    }
    None
}

fn patched(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c == PATCH)
}

/// `#null` means something only in the JSON of a request.
fn convert(nodes: &[KdlNode], in_json: bool, diagnostics: &mut Diagnostics) -> Vec<Node> {
    let mut converted = Vec::new();
    let reported = diagnostics.errors_raised() > 0;
    for node in nodes.iter().filter(|node| !(reported && patched(node.name().value()))) {
        let (mut arguments, mut properties) = (Vec::new(), Vec::<(String, Atom)>::new());
        let in_json = in_json || node.name().value() == "extra-body";
        let mut keys = std::collections::HashSet::new();
        for entry in node.entries() {
            let span = Span::from(entry.span());
            let text = match entry.value() {
                KdlValue::String(text) => Some(text.clone()),
                KdlValue::Integer(number) => Some(number.to_string()),
                KdlValue::Float(number) if number.is_finite() => Some(number.to_string()),
                KdlValue::Bool(flag) => Some(flag.to_string()),
                KdlValue::Null if in_json => Some("null".to_owned()),
                KdlValue::Float(_) | KdlValue::Null => None,
            };
            let text = text.filter(|text| !text.contains('\0'));
            if text.is_none() {
                diagnostics.push(
                    Diagnostic::error(span, "this is not a usable value")
                        .help("give text, a finite number, #true or #false"),
                );
            }
            let broken = text.as_deref().is_none_or(|text| reported && patched(text));
            let atom = Atom { text: text.unwrap_or_default(), span, broken, quoted: entry.value().is_string() };
            match entry.name().map(|name| name.value()) {
                None => arguments.push(atom),
                Some(name) if keys.insert(name) => properties.push((name.to_owned(), atom)),
                Some(name) => {
                    diagnostics.push(Diagnostic::error(span, format!("`{name}` is given twice")).help("keep one"))
                }
            }
        }
        let children = convert(node.children().map_or(&[], KdlDocument::nodes), in_json, diagnostics);
        converted.push(Node {
            name: node.name().value().to_owned(),
            span: node.name().span().into(),
            arguments,
            properties,
            children,
        });
    }
    converted
}
