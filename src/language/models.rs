//! Reading `model`, and checking how models derive from each other.

use super::declarations::{Names, conda, notes, plain_name, source};
use super::reader::Reader;
use super::syntax::Node;
use super::{Derivation, Model, ModelSource, Plan};
use crate::engine;

pub fn read(node: &Node, names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Model> {
    let forms: &[(_, &[_])] = &[
        ("hub", &["revision", "files"]),
        ("path", &[]),
        ("from", &["quantize", "with", "script"]),
        ("served-as", &[]),
    ];
    let (source, children): (_, &[_]) = match source(node, &[], forms, reader)? {
        ("hub", repo) => (hub(node, repo, reader), &["note", "files"]),
        ("path", path) => (ModelSource::Local { path }, &["note"]),
        ("served-as", name) => (ModelSource::Served { name }, &["note"]),
        (_, from) => {
            reader.refers("model", node.property("from")?, &names.models);
            let by = derivation(node, names, reader)?;
            let children: &[_] =
                if matches!(by, Derivation::Script { .. }) { &["note", "tools", "command"] } else { &["note"] };
            (ModelSource::Derived { from, by }, children)
        }
    };
    reader.allow_children(node, children);
    Some(Model { span: node.line(), source, notes: notes(node, reader) })
}

fn hub(node: &Node, repo: String, reader: &mut Reader<'_>) -> ModelSource {
    if let Some(atom) = node.property("hub").filter(|_| repo.split('/').count() > 2 || !repo.split('/').all(plain_name))
    {
        reader.reject(
            atom,
            format!("`{repo}` is not a hub repository"),
            "write OWNER/NAME, without the address; choose files with files=",
        );
    }
    let revision = node.property("revision");
    if let Some(atom) = revision.filter(|atom| atom.text.split('/').any(|part| matches!(part, "" | "." | ".."))) {
        reader.reject(atom, format!("`{}` is not a revision", atom.text), "give a branch, a tag or a commit");
    }
    let listed: Vec<_> = node.children_named("files").flat_map(|files| reader.values(files)).collect();
    let mut patterns = Vec::new();
    for atom in node.property("files").into_iter().chain(listed) {
        match globset::Glob::new(&atom.text) {
            Ok(_) => patterns.push(atom.text.clone()),
            Err(error) => {
                reader.reject(atom, format!("`{}` is not a file pattern", atom.text), error.kind().to_string())
            }
        }
    }
    patterns.sort();
    patterns.dedup();
    ModelSource::Hub { repo, revision: revision.map_or("main", |atom| &atom.text).to_owned(), patterns }
}

fn derivation(node: &Node, names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Derivation> {
    match ["quantize", "with", "script"].map(|key| node.property(key)) {
        [Some(to), Some(with), None] => {
            if !plain_name(&to.text) {
                reader.reject(
                    to,
                    format!("`{}` is not a quantisation type", to.text),
                    "write a name such as Q8_0 or Q4_K_M",
                );
            }
            reader.refers("engine", with, &names.engines);
            Some(Derivation::Quantize { to: to.text.to_uppercase(), with: with.text.clone() })
        }
        [None, None, Some(script)] => {
            let tools = reader.single(node.children_named("tools")).map(|tools| {
                reader.allow_properties(tools, &["channel"]);
                reader.allow_children(tools, &[]);
                conda(tools, tools.arguments.iter().map(|atom| atom.text.clone()).collect(), reader)
            });
            let command = match reader.single(node.children_named("command")) {
                Some(command) => reader.texts(command),
                None => {
                    let interpreter = if script.text.ends_with(".py") { "python3" } else { "sh" };
                    [interpreter, "{script}", "{input}", "{output}"].map(str::to_owned).to_vec()
                }
            };
            if !command.iter().any(|word| word.contains("{output}")) {
                reader.error(
                    node.line(),
                    "this model's command never names {output}",
                    "the script must write the model to that path",
                );
            }
            Some(Derivation::Script { path: script.text.clone(), command, tools })
        }
        _ => {
            reader.error(
                node.line(),
                "a derived model needs one recipe",
                "give quantize=\"TYPE\" with=\"ENGINE\", or script=\"FILE\"",
            );
            None
        }
    }
}

/// Leaves only models whose chain of `from` ends, so that later code may recurse on it.
pub fn drop_circular(plan: &mut Plan, reader: &mut Reader<'_>) {
    const LONGEST_CHAIN: usize = 32;
    let parent = |model: &&Model| match &model.source {
        ModelSource::Derived { from, .. } => plan.models.get(from),
        _ => None,
    };
    let endless = plan
        .models
        .iter()
        .filter(|(_, model)| std::iter::successors(Some(*model), parent).nth(LONGEST_CHAIN).is_some());
    for name in endless.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        if let Some(model) = plan.models.remove(&name) {
            let help = format!("`from` must lead to a hub or path model within {LONGEST_CHAIN} steps");
            reader.error(model.span, format!("model `{name}` is derived in a circle"), help);
        }
    }
}

pub fn check_derivations(plan: &Plan, reader: &mut Reader<'_>) {
    for model in plan.models.values() {
        let ModelSource::Derived { from, by } = &model.source else { continue };
        if matches!(plan.models.get(from), Some(Model { source: ModelSource::Served { .. }, .. })) {
            reader.error(
                model.span,
                format!("model `{from}` is only a name on a server, so nothing derives from it"),
                "use a hub or path model",
            );
        }
        if let Derivation::Quantize { with, .. } = by
            && let Some(adapter) = plan.engines.get(with).and_then(|engine| engine::adapter(&engine.kind))
            && adapter.quantize("", "", "").is_none()
        {
            reader.error(
                model.span,
                format!("engine `{with}` cannot quantise"),
                "name an engine of the llama.cpp family in with=",
            );
        }
    }
}
