//! Checking that each model of a case has a form that suits its use: as the main model, a draft model or a tokenizer.

use super::case_engine::CaseEngine;
use super::draft::CaseDraft;
use super::sources::Sources;
use crate::format::model_names::shards;
use crate::format::{ModelPin, Setting, Settings};
use crate::language::{Diagnostic, Diagnostics, ModelSource};

/// Why a model cannot be used where the plan names it.
enum ModelMisuse {
    /// Files are needed, but the model is only a name on a running server.
    HasNoFiles,
    /// The engine is already running, so the model must be a name that it serves.
    NotServed,
    /// The model is used as a tokenizer, but has no `tokenizer.json`.
    HasNoTokenizer,
    /// The engine loads one GGUF model, but this model is a folder.
    IsAFolder,
    /// The engine loads one file, but this model is split into several.
    IsSplit,
}

/// The forms of model that a case's launched process can load.
#[derive(Clone, Copy, PartialEq)]
enum LoadableModels {
    OneGgufFile,
    WholeOrSplitGguf,
    FilesAndFolders,
}

/// Reports each declared model that the case's settings name and that cannot be used in that way.
pub fn check_models(
    sources: Sources<'_>,
    engine: &CaseEngine<'_>,
    draft: &CaseDraft<'_>,
    settings: &Settings,
    diagnostics: &mut Diagnostics,
) {
    // A tool that runs without the engine's server loads the model itself, in whatever form it likes.
    let loadable =
        if engine.adapter.loads_model_from_folder() || engine.launches_only_the_tool(draft.workload, settings) {
            LoadableModels::FilesAndFolders
        } else if engine.adapter.loads_split_model() {
            LoadableModels::WholeOrSplitGguf
        } else {
            LoadableModels::OneGgufFile
        };

    for (setting, value) in settings.known() {
        if !setting.names_a_model() {
            continue;
        }
        let Some(name) = value.as_text() else { continue };
        let Some(model) = sources.plan.models.get(name) else { continue };

        let checked = if setting == Setting::Model && !engine.adapter.is_started_by_plan() {
            check_served_model(&model.source)
        } else {
            check_model_files(setting, &model.source, sources.pins.models.get(name), loadable)
        };
        if let Err(misuse) = checked {
            let message = format!("model `{name}` {}", misuse.describe(&engine.declared.kind));
            diagnostics.push(Diagnostic::error(draft.span(setting), message).help(misuse.help()));
        }
    }
}

/// Checks that the main model of an engine that is already running is declared as a name on that server.
fn check_served_model(source: &ModelSource) -> Result<(), ModelMisuse> {
    match source {
        ModelSource::Running { .. } => Ok(()),
        _ => Err(ModelMisuse::NotServed),
    }
}

/// Checks a model whose files will be read. `setting` is the one that names it, and so says what it is used for.
fn check_model_files(
    setting: Setting,
    source: &ModelSource,
    pin: Option<&ModelPin>,
    loadable: LoadableModels,
) -> Result<(), ModelMisuse> {
    if matches!(source, ModelSource::Running { .. }) {
        return Err(ModelMisuse::HasNoFiles);
    }
    if setting != Setting::Tokenizer && loadable == LoadableModels::OneGgufFile && is_split(source, pin) {
        return Err(ModelMisuse::IsSplit);
    }
    // Only a pin says which files a model has, so an unpinned model cannot be checked further.
    let Some(pin) = pin else { return Ok(()) };
    if setting == Setting::Tokenizer {
        if !has_tokenizer_file(pin) {
            return Err(ModelMisuse::HasNoTokenizer);
        }
    } else if loadable != LoadableModels::FilesAndFolders && is_a_folder(pin) {
        return Err(ModelMisuse::IsAFolder);
    }
    Ok(())
}

fn has_tokenizer_file(pin: &ModelPin) -> bool {
    pin.files().iter().any(|file| file.path.ends_with("tokenizer.json"))
}

/// Whether the model has no single entry file to hand to an engine, and so can only be given as a folder.
fn is_a_folder(pin: &ModelPin) -> bool {
    pin.entry().is_none()
}

/// Whether the model's file is named as one part of a split GGUF. Without a pin, only a local model's name is known.
fn is_split(source: &ModelSource, pin: Option<&ModelPin>) -> bool {
    let file_name = match (pin.and_then(ModelPin::entry), source) {
        (Some(entry), _) => entry.as_str(),
        (None, ModelSource::Local { path }) => path.as_str(),
        (None, _) => return false,
    };
    shards(file_name).len() > 1
}

impl ModelMisuse {
    /// Returns the rest of a sentence that begins with the model's name.
    fn describe(&self, engine_kind: &str) -> String {
        match self {
            Self::HasNoFiles => "is only a name on a running server".to_owned(),
            Self::NotServed => "cannot be loaded into a server that is already running".to_owned(),
            Self::HasNoTokenizer => "has no tokenizer.json".to_owned(),
            Self::IsAFolder => format!("is a folder, but {engine_kind} loads one GGUF model"),
            Self::IsSplit => format!("is split into several files, but {engine_kind} is given only one"),
        }
    }

    fn help(&self) -> &'static str {
        match self {
            Self::HasNoFiles => "use a hub, path or derived model here",
            Self::NotServed => "declare it with served-as=\"NAME\"",
            Self::HasNoTokenizer => "declare a model with files=\"tokenizer.json\"",
            Self::IsAFolder => "choose a GGUF file, or derive one with from= and script=",
            Self::IsSplit => "join them with `llama-gguf-split --merge`, or choose a model in one file",
        }
    }
}
