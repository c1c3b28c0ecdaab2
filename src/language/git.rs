//! Reading the parts of an `engine` declaration that say how it is built from a git repository.

use super::GitSource;
use super::reader::NodeReader;
use super::syntax::{Node, NodeValue};
use crate::format::setting::ValueType;

/// Reads `rev=`, `programs=` and the `build` line. `repository` is the value of `git=`.
pub fn read_git(node: &Node, repository: &NodeValue, pinned: bool, reader: &mut NodeReader<'_>) -> GitSource {
    if has_credentials(&repository.text) {
        let help = "leave them out, and let a git credential helper or ssh supply them";
        reader.error(
            node.name_span,
            "this engine's repository has credentials in its URL, which a run would store",
            help,
        );
    }
    if let Some(rev) = node.property("rev")
        && reader.typed_value("rev", rev, ValueType::Text).is_some()
        && (rev.text.starts_with(['-', '+']) || rev.text.contains([':', '*']))
    {
        reader.reject(rev, "this is not a revision", "give a branch, a tag or a commit");
    }
    if let Some(programs) = node.property("programs")
        && (programs.text.starts_with('/') || programs.text.split('/').any(|part| part == ".."))
    {
        reader.reject(programs, "`programs` must lie in the repository", "give a folder such as build/bin");
    }
    GitSource {
        repository: repository.text.clone(),
        rev: node.property_text_or("rev", "HEAD"),
        build: reader.child_value(node, "build").map(|line| line.text.clone()),
        programs: node.property_text("programs"),
        pinned,
    }
}

/// Tells whether a URL holds a password, or a token in the place of an HTTP user. The `git@` of ssh is neither.
fn has_credentials(repository: &str) -> bool {
    let Ok(url) = reqwest::Url::parse(repository) else { return false };
    url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty())
}
