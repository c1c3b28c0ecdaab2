//! Reading a `model` declaration: its source and its notes.
//!
//! A form is one way to give the source, such as `hub=`. Its companions are the properties that may stand only beside
//! it. A derived model is made from another model, and a served one is only a name on a running server.

use super::derivation::read_derivation;
use super::names::{DeclaredNames, is_plain_name};
use super::reader::NodeReader;
use super::source::{SourceForm, read_source};
use super::syntax::{Node, NodeValue};
use super::{Derivation, Model, ModelSource};

#[derive(Clone, Copy)]
enum ModelForm {
    Hub,
    Path,
    Derived,
    Running,
}

const MODEL_FORMS: &[SourceForm<ModelForm>] = &[
    SourceForm { kind: ModelForm::Hub, property: "hub", companions: &["revision", "files"] },
    SourceForm { kind: ModelForm::Path, property: "path", companions: &[] },
    SourceForm { kind: ModelForm::Derived, property: "from", companions: &["quantize", "with", "imatrix", "script"] },
    SourceForm { kind: ModelForm::Running, property: "served-as", companions: &[] },
];

/// Reads a `model` declaration, and reports the errors in it. Returns `None` if it has no usable source.
pub fn read_model(node: &Node, names: &DeclaredNames<'_>, reader: &mut NodeReader<'_>) -> Option<Model> {
    let given = read_source(node, &[], MODEL_FORMS, reader)?;
    let source = match given.kind {
        ModelForm::Hub => read_hub_source(node, given.value, reader),
        ModelForm::Path => ModelSource::Local { path: given.value.text.clone() },
        ModelForm::Running => ModelSource::Running { name: given.value.text.clone() },
        ModelForm::Derived => {
            reader.check_declared("model", given.value, &names.models);
            let derivation = read_derivation(node, names, reader)?;
            ModelSource::Derived { from: given.value.text.clone(), by: derivation }
        }
    };
    reader.allow_children(node, allowed_lines(&source));
    Some(Model { span: node.line_span(), source, notes: reader.notes(node) })
}

/// Lists the lines that may stand in the block of a model with this source.
fn allowed_lines(source: &ModelSource) -> &'static [&'static str] {
    match source {
        ModelSource::Hub { .. } => &["note", "files"],
        ModelSource::Derived { by: Derivation::Script { .. }, .. } => &["note", "tools", "command"],
        _ => &["note"],
    }
}

/// Reads `hub=` with its revision and file patterns. An invalid name or revision is reported, but still returned.
fn read_hub_source(node: &Node, repo: &NodeValue, reader: &mut NodeReader<'_>) -> ModelSource {
    if !is_repository_name(&repo.text) {
        let help = "write OWNER/NAME, without the address; choose files with files=";
        reader.reject(repo, format!("`{}` is not a hub repository", repo.text), help);
    }
    if let Some(revision) = node.property("revision")
        && !is_revision(&revision.text)
    {
        reader.reject(revision, format!("`{}` is not a revision", revision.text), "give a branch, a tag or a commit");
    }
    ModelSource::Hub {
        repo: repo.text.clone(),
        revision: node.property_text_or("revision", "main"),
        patterns: read_file_patterns(node, reader),
    }
}

/// Accepts `OWNER/NAME`, or a name alone.
fn is_repository_name(repo: &str) -> bool {
    match repo.split_once('/') {
        Some((owner, name)) => is_plain_name(owner) && is_plain_name(name),
        None => is_plain_name(repo),
    }
}

/// Tells whether text can name a branch, a tag or a commit. It may hold slashes, but no part may be empty, `.` or `..`.
fn is_revision(revision: &str) -> bool {
    !revision.split('/').any(|part| matches!(part, "" | "." | ".."))
}

/// Returns the valid globs of `files=` and of all `files` lines, sorted and without repeats.
pub fn read_file_patterns(node: &Node, reader: &mut NodeReader<'_>) -> Vec<String> {
    let mut written = Vec::new();
    if let Some(value) = node.property("files") {
        written.push(value);
    }
    for line in node.children_named("files") {
        written.extend(reader.plain_values(line));
    }

    let mut patterns = Vec::new();
    for value in written {
        if let Err(error) = globset::Glob::new(&value.text) {
            reader.reject(value, format!("`{}` is not a file pattern", value.text), error.kind().to_string());
        } else {
            patterns.push(value.text.clone());
        }
    }
    patterns.sort();
    patterns.dedup();
    patterns
}
