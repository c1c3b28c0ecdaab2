//! The model of a first plan, and the name that the plan gives it.

use super::FoundEngine;
use crate::format::model_names::model_stem;
use crate::inputs::gguf::ModelShape;
use crate::language::quoted;

/// A model's name in the plan is cut to this many characters.
const MAX_NAME_CHARS: usize = 48;

/// The model that a first plan measures.
#[derive(Default)]
pub struct FoundModel {
    /// The model's name in the plan.
    pub name: String,
    /// The KDL that declares the model, and any other that it derives from.
    pub declaration: String,
    /// The number of layers and the context length, which are known only for a GGUF file on this machine.
    pub shape: ModelShape,
    /// Whether the model is a folder of files, as against one GGUF model.
    pub is_folder: bool,
    /// Whether the script that converts the model to GGUF must be written beside the plan.
    pub needs_script: bool,
    /// If the model was one of several on the hub that fit what the user wrote, the files of all of them.
    pub rival_files: Vec<String>,
    /// The running server that has the model, if it is on one.
    pub server: Option<FoundEngine>,
    /// The name that the model has on that server.
    pub served_as: Option<String>,
}

impl FoundModel {
    /// Makes a model and its declaration. It is named after `origin`: its file, its repository, or its id on a server.
    /// `source` is the end of the declaration, such as `path="a.gguf"`.
    pub(super) fn named_after(origin: &str, source: &str) -> Self {
        let name = short_name(origin);
        let declaration = format!("model {} {source}", quoted(&name));
        Self { name, declaration, ..Self::default() }
    }

    /// If the model has one of these names, this adds a number to it, in its declaration too.
    pub fn avoid_names(&mut self, taken: &[String]) {
        if !taken.contains(&self.name) {
            return;
        }
        let name = format!("{}-{}", self.name, taken.len() + 1);
        let [old, new] = [&self.name, &name].map(|name| format!("model {} ", quoted(name)));
        self.declaration = self.declaration.replace(&old, &new);
        self.name = name;
    }
}

/// Shortens `dir/big-00001-of-00003.gguf` to `big`, and drops control characters and `$`, which starts a variable in
/// a plan. If nothing is left, the name is `model`.
fn short_name(origin: &str) -> String {
    let file_name = origin.rsplit('/').next().unwrap_or_default();
    let stem = model_stem(file_name);
    let usable_characters = stem.chars().filter(|&character| !character.is_control() && character != '$');
    let name: String = usable_characters.take(MAX_NAME_CHARS).collect();
    if name.trim().is_empty() { "model".to_owned() } else { name }
}
