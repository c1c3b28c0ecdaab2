//! Reading `defaults`, phases, cases and skips.

use super::declarations::Names;
use super::plan::Skip;
use super::reader::Reader;
use super::syntax::{Atom, Node};
use super::{Axis, BestOf, Layer, Phase, Plan, gates, tool};
use crate::domain::setting::Role;
use crate::domain::{Setting, Value, text};

/// What any layer, and an engine, may hold beside settings.
pub const EXTRAS: &[&str] = &["args", "env", "secret-env", "extra-body", "note"];

const IN_PHASE: &[&str] = &["case", "skip", "best-of"];

pub fn read(nodes: &[Node], names: &Names<'_>, plan: &mut Plan, reader: &mut Reader<'_>) {
    if let Some(node) = reader.single(nodes.iter().filter(|node| node.name == "defaults")) {
        reader.no_arguments(node);
        read_layer(node, &[], names, &mut plan.defaults, reader);
    }
    for node in nodes.iter().filter(|node| node.name == "phase") {
        let label = reader.label(node);
        let mut phase = phase(node, label.map_or("", |label| &label.text), names, reader);
        phase.best_of = reader.single(node.children_named("best-of")).map(|line| best_of(line, &plan.phases, reader));
        match label {
            Some(label) if plan.phases.iter().any(|earlier| earlier.name == phase.name) => {
                reader.reject(label, format!("phase `{}` is declared twice", label.text), "rename one");
            }
            Some(_) => plan.phases.push(phase),
            None => {}
        }
    }
}

fn phase(node: &Node, name: &str, names: &Names<'_>, reader: &mut Reader<'_>) -> Phase {
    let mut phase = Phase {
        name: name.to_owned(),
        span: node.line(),
        layer: Layer::default(),
        variants: Default::default(),
        skips: Vec::new(),
        best_of: None,
    };
    read_layer(node, IN_PHASE, names, &mut phase.layer, reader);
    for child in node.children_named("case") {
        let mut layer = Layer::default();
        read_layer(child, &[], names, &mut layer, reader);
        if let Some(order) = layer.axes.remove(&Setting::Order) {
            reader.error(order.span, "`order` belongs to a whole phase", "move it out of the case");
        }
        match reader.label(child) {
            Some(label) if phase.variants.insert(label.text.clone(), layer).is_some() => {
                reader.reject(label, format!("case `{}` is declared twice in this phase", label.text), "rename one");
            }
            Some(_) => {}
            None => phase.layer.flawed = true,
        }
    }
    let labels: Vec<&str> = phase.variants.keys().map(String::as_str).collect();
    phase.skips = node.children_named("skip").filter_map(|child| skip(child, &labels, names, reader)).collect();
    phase
}

fn setting_names() -> Vec<&'static str> {
    Setting::ALL.iter().map(|setting| setting.name()).collect()
}

/// Reads a block's settings and extras. Children named in `others` are the caller's.
fn read_layer(node: &Node, others: &[&str], names: &Names<'_>, layer: &mut Layer, reader: &mut Reader<'_>) {
    let before = reader.diagnostics.errors_raised();
    for (key, atom) in &node.properties {
        reader.error(
            atom.span,
            format!("`{}` has no properties", node.name),
            format!("settings go in its block, as in {{ {key} VALUE }}"),
        );
    }
    gates::read(node, &mut layer.gates, reader);
    for child in
        node.children.iter().filter(|child| !others.contains(&&*child.name) && !gates::NODES.contains(&&*child.name))
    {
        if let Some(setting) = Setting::named(&child.name) {
            read_setting(child, setting, names, layer, reader);
        } else if child.name == "command" {
            tool::read_command(child, layer, reader);
        } else if child.name == "metric" {
            tool::read_metric(child, layer, reader);
        } else if IN_PHASE.contains(&&*child.name) {
            reader.error(child.span, format!("`{}` belongs directly in a phase", child.name), "move it there");
        } else if !read_extra(child, layer, reader) {
            let known = [&setting_names(), EXTRAS, &["command", "metric"], gates::NODES, others].concat();
            let help = text::suggest(&child.name, known)
                .unwrap_or("`plan settings` lists them; pass an engine's own flags with `args`".into());
            reader.error(child.span, format!("unknown setting `{}`", child.name), help);
        }
    }
    let variables = node.children_named("env").flat_map(|env| &env.properties);
    for (name, atom) in
        variables.filter(|(name, _)| ["LD_LIBRARY_PATH", "LD_PRELOAD", "GGML_BACKEND_PATH"].contains(&&**name))
    {
        reader.error(
            atom.span,
            format!("`{name}` chooses an engine's libraries, which belong to its pin"),
            "declare an engine for each value, and set it there",
        );
    }
    layer.flawed |= reader.diagnostics.errors_raised() > before;
}

pub fn read_setting(node: &Node, setting: Setting, names: &Names<'_>, layer: &mut Layer, reader: &mut Reader<'_>) {
    let atoms = reader.values(node);
    let single = setting.spec().role == Role::Budget || setting == Setting::Workload;
    if let Some(second) = atoms.get(1).filter(|_| single) {
        reader.reject(second, format!("`{setting}` cannot be an axis"), "give one value, or use a phase for each");
    }
    let mut values = Vec::new();
    let mut seen = std::collections::HashSet::new();
    for atom in atoms.iter().take(if single { 1 } else { usize::MAX }) {
        match setting_value(setting, atom, names, reader) {
            Some(value) if seen.insert(value.to_string()) => values.push(value),
            Some(value) => reader.reject(
                atom,
                format!("`{setting}` lists `{value}` twice"),
                "to measure it again, raise `launches`",
            ),
            None => layer.flawed = true,
        }
    }
    // An axis left empty by errors yields no cases, and so no further errors.
    if layer.axes.insert(setting, Axis { span: node.line(), values }).is_some() {
        reader.error(
            node.line(),
            format!("`{setting}` is set twice in one block"),
            "for an axis, put the values on one line",
        );
    }
}

fn setting_value(setting: Setting, atom: &Atom, names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Value> {
    let declared = match setting {
        Setting::Engine => &names.engines,
        _ if setting.names_a_model() => &names.models,
        Setting::Placement => &names.placements,
        _ => return reader.typed(setting.name(), atom, setting.spec().ty),
    };
    reader
        .refers(if setting.names_a_model() { "model" } else { setting.name() }, atom, declared)
        .then(|| atom.text.as_str().into())
}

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

fn skip(node: &Node, labels: &[&str], names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Skip> {
    let before = reader.diagnostics.errors_raised();
    reader.no_arguments(node);
    reader.allow_children(node, &[]);
    reader.allow_properties(node, &[&setting_names()[..], &["case", "reason"]].concat());
    let condition = |(key, atom): &(String, Atom)| {
        let setting = Setting::named(key)?;
        Some(setting_value(setting, atom, names, reader).map(|value| (setting, value)))
    };
    let conditions: Vec<_> = node.properties.iter().filter_map(condition).collect();
    let variant =
        node.property("case").filter(|atom| reader.refers("case", atom, labels)).map(|atom| atom.text.clone());
    if reader.diagnostics.errors_raised() > before {
        return None;
    }
    if conditions.is_empty() && variant.is_none() {
        reader.error(
            node.line(),
            "this skip names no setting",
            "write, for example, skip threads=4 reason=\"too slow\"",
        );
        return None;
    }
    let reason = node.property("reason").map_or("skipped by the plan", |atom| &atom.text).to_owned();
    Some(Skip { span: node.line(), variant, conditions: conditions.into_iter().collect::<Option<_>>()?, reason })
}

fn best_of(node: &Node, earlier: &[Phase], reader: &mut Reader<'_>) -> BestOf {
    let before = reader.diagnostics.errors_raised();
    reader.allow_properties(node, &["metric", "per", "better"]);
    reader.allow_children(node, &[]);
    let plain: Vec<&str> = earlier.iter().filter(|phase| phase.best_of.is_none()).map(|phase| &*phase.name).collect();
    for atom in node.arguments.iter().filter(|atom| !plain.contains(&&*atom.text)) {
        let help = text::suggest(&atom.text, plain.iter().copied())
            .unwrap_or("it ranks phases that come before it and are not best-of themselves".into());
        reader.reject(atom, format!("no earlier phase to rank is named `{}`", atom.text), help);
    }
    if node.arguments.is_empty() || node.property("metric").is_none() {
        reader.error(
            node.line(),
            "`best-of` needs a phase and a metric",
            "write best-of \"PHASE\" metric=\"decode_tok_s\"",
        );
    }
    let mut per = std::collections::BTreeSet::new();
    for (atom, name) in node
        .property("per")
        .iter()
        .flat_map(|atom| atom.text.split([',', ' ']).filter(|name| !name.is_empty()).map(move |name| (atom, name)))
    {
        match Setting::named(name) {
            Some(setting) => _ = per.insert(setting),
            None => reader.reject(
                atom,
                format!("unknown setting `{name}`"),
                text::suggest(name, setting_names()).unwrap_or("`plan settings` lists them".into()),
            ),
        }
    }
    let better = node.property("better").and_then(|atom| tool::read_better(atom, reader));
    let mut phases: Vec<String> = node
        .arguments
        .iter()
        .filter(|_| reader.diagnostics.errors_raised() == before)
        .map(|atom| atom.text.clone())
        .collect();
    phases.sort();
    phases.dedup();
    BestOf {
        span: node.line(),
        phases,
        metric: node.property("metric").map(|atom| atom.text.clone()).unwrap_or_default(),
        better,
        per,
    }
}
