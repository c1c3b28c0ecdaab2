//! Reading how a model is derived from another with `from=`, and checking that each derivation can be carried out.

use std::collections::BTreeMap;

use super::conda::read_conda;
use super::names::{DeclaredNames, is_plain_name};
use super::reader::NodeReader;
use super::syntax::{Node, NodeValue};
use super::{Conda, Derivation, Engine, Model, ModelSource, Plan};
use crate::engine::{self, Quantization};
use crate::format::setting::ValueType;

/// The most steps of `from=` that may lead from a model to one that is not derived.
const MAX_CHAIN_STEPS: usize = 32;

/// Reads the recipe of a derived model: `quantize=` with `with=`, or else `script=`.
/// Any other mix of the three is reported, and gives `None`.
pub fn read_derivation(model: &Node, names: &DeclaredNames<'_>, reader: &mut NodeReader<'_>) -> Option<Derivation> {
    match (model.property("quantize"), model.property("with"), model.property("script")) {
        (Some(quantisation), Some(engine_name), None) => {
            if !is_plain_name(&quantisation.text) {
                let message = format!("`{}` is not a quantisation type", quantisation.text);
                reader.reject(quantisation, message, "write a name such as Q8_0 or Q4_K_M");
            }
            reader.check_declared("engine", engine_name, &names.engines);
            let imatrix =
                model.property("imatrix").and_then(|value| reader.typed_value("imatrix", value, ValueType::Text));
            let (to, with) = (quantisation.text.to_uppercase(), engine_name.text.clone());
            Some(Derivation::Quantize { to, with, imatrix: imatrix.map(|name| name.to_string()) })
        }
        (None, None, Some(script)) if model.property("imatrix").is_none() => {
            Some(read_script_derivation(model, script, reader))
        }
        _ => {
            let help = "give quantize=\"TYPE\" with=\"ENGINE\", or script=\"FILE\"";
            reader.error(model.line_span(), "a derived model needs one recipe", help);
            None
        }
    }
}

/// Reads `script=` with the model's `tools` and `command` lines. It reports a command that never names `{output}`.
fn read_script_derivation(model: &Node, script: &NodeValue, reader: &mut NodeReader<'_>) -> Derivation {
    let tools = read_tools(model, reader);
    let command = match reader.at_most_once(model.children_named("command")) {
        Some(line) => reader.plain_texts(line),
        None => default_command(&script.text),
    };
    if !command.iter().any(|word| word.contains("{output}")) {
        let help = "the script must write the model to that path";
        reader.error(model.line_span(), "this model's command never names {output}", help);
    }
    Derivation::Script { path: script.text.clone(), command, tools }
}

/// Returns the conda packages that the script needs, or `None` if the model has no `tools` line.
fn read_tools(model: &Node, reader: &mut NodeReader<'_>) -> Option<Conda> {
    let line = reader.at_most_once(model.children_named("tools"))?;
    reader.allow_properties(line, &["channel"]);
    reader.forbid_children(line);
    Some(read_conda(line, line.argument_texts(), reader))
}

/// Returns the command for a script whose model has no `command` line. The words in braces become paths later.
fn default_command(script_path: &str) -> Vec<String> {
    let interpreter = if script_path.ends_with(".py") { "python3" } else { "sh" };
    [interpreter, "{script}", "{input}", "{output}"].map(str::to_owned).to_vec()
}

/// Declares a local model for each `imatrix=` that is a path, and not the name of a model. Reports and removes a model
/// whose matrix is derived, since that could make a circle.
pub fn declare_importance_matrices(
    models: &mut BTreeMap<String, Model>,
    names: &DeclaredNames<'_>,
    reader: &mut NodeReader<'_>,
) {
    let mut uses = Vec::new();
    for (name, model) in models.iter() {
        if let ModelSource::Derived { by: Derivation::Quantize { imatrix: Some(matrix), .. }, .. } = &model.source {
            uses.push((name.clone(), model.span, matrix.clone()));
        }
    }
    for (name, span, matrix) in uses {
        if !names.models.contains(&matrix.as_str()) {
            models
                .insert(matrix.clone(), Model { span, source: ModelSource::Local { path: matrix }, notes: Vec::new() });
        } else if !matches!(
            models.get(&matrix).map(|model| &model.source),
            Some(ModelSource::Local { .. } | ModelSource::Hub { .. })
        ) {
            let help = "give imatrix= a path, or the name of a model with path= or hub=";
            reader.error(span, format!("model `{matrix}` is no file that can be an importance matrix"), help);
            models.remove(&name);
        }
    }
}

/// Reports and removes each model whose chain of `from=` is a circle or is too long, so that later code may recurse on
/// the chains.
pub fn remove_endless_chains(models: &mut BTreeMap<String, Model>, reader: &mut NodeReader<'_>) {
    let mut removed_names = Vec::new();
    for (name, model) in models.iter() {
        let message = match follow_chain(name, models) {
            ChainShape::Ends => continue,
            ChainShape::Circle => format!("model `{name}` is derived in a circle"),
            ChainShape::TooLong => {
                format!("model `{name}` is derived in more than the limit of {MAX_CHAIN_STEPS} steps")
            }
        };
        let help = format!("`from` must lead to a hub or path model within {MAX_CHAIN_STEPS} steps");
        reader.error(model.span, message, help);
        removed_names.push(name.clone());
    }
    for name in removed_names {
        models.remove(&name);
    }
}

/// What following `from=` for at most `MAX_CHAIN_STEPS` steps comes to.
enum ChainShape {
    /// It reaches a model that is not derived, or not valid.
    Ends,
    /// It reaches some model twice.
    Circle,
    TooLong,
}

fn follow_chain(start: &str, models: &BTreeMap<String, Model>) -> ChainShape {
    let mut passed = Vec::new();
    let mut name = start;
    while let Some(model) = models.get(name)
        && let ModelSource::Derived { from, .. } = &model.source
    {
        if passed.contains(&name) {
            return ChainShape::Circle;
        }
        if passed.len() == MAX_CHAIN_STEPS {
            return ChainShape::TooLong;
        }
        passed.push(name);
        name = from;
    }
    ChainShape::Ends
}

/// Reports each model that derives from a name on a server, or whose `with=` engine cannot quantise.
pub fn check_derivations(plan: &Plan, reader: &mut NodeReader<'_>) {
    for model in plan.models.values() {
        let ModelSource::Derived { from, by: derivation } = &model.source else { continue };
        if let Some(parent) = plan.models.get(from)
            && matches!(parent.source, ModelSource::Running { .. })
        {
            let message = format!("model `{from}` is only a name on a server, so nothing derives from it");
            reader.error(model.span, message, "use a hub or path model");
        }
        if let Derivation::Quantize { with: engine_name, .. } = derivation
            && let Some(engine) = plan.engines.get(engine_name)
            && lacks_quantiser(engine)
        {
            let help = "name an engine of the llama.cpp family in with=";
            reader.error(model.span, format!("engine `{engine_name}` cannot quantise"), help);
        }
    }
}

/// Tells whether an engine is of a kind that cannot quantise. An unknown kind is reported elsewhere, and gives false.
fn lacks_quantiser(declared: &Engine) -> bool {
    match engine::adapter(&declared.kind) {
        // An adapter that can quantise gives a command for any paths and type, even empty ones.
        Some(adapter) => adapter.quantize_command(&Quantization::default()).is_none(),
        None => false,
    }
}
