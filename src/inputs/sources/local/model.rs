//! A model that is a file, a folder, or the parts (shards) of a split GGUF on this machine.

use std::path::Path;

use super::update_help::update_help;
use crate::format::{InputName, ModelPin, Pins, RelativePath, entry_file};
use crate::inputs::hashing;
use crate::inputs::model_files::{ModelFiles, list_model_files};
use crate::inputs::pin_gap::PinGap;
use crate::inputs::sources::interface::{
    DeclaredModel, Ingredients, ModelToLock, PinSurroundings, PinnedModel, Presence, SourceContext, undeclared,
    unpinned,
};
use crate::util::{Error, Result, files};

/// A model that the plan declares with `path=`.
pub struct DeclaredLocalModel;

impl DeclaredModel for DeclaredLocalModel {
    /// Returns a gap only if the pin is from another source, such as the hub. Any local pin fits, since a pin holds no
    /// path. A changed file is found only when the model is checked.
    fn find_pin_gap(&self, _name: &str, pin: &ModelPin, _surroundings: &PinSurroundings<'_>) -> Option<PinGap> {
        if matches!(pin, ModelPin::Local { .. }) { None } else { Some(PinGap::Stale("source")) }
    }

    /// Hashes the files that are now at the plan's path for the model.
    fn lock(&self, context: SourceContext<'_>, model: &ModelToLock<'_>, _: &mut dyn Ingredients) -> Result<ModelPin> {
        let path = context.inputs.models.get(model.name).ok_or_else(undeclared)?;
        let found = list_model_files(Path::new(path))?;
        Ok(ModelPin::Local { files: hashing::pin_files(&found)? })
    }
}

/// A model with a local pin. It is found by the plan's path, so nothing of the pin is needed here.
pub struct PinnedLocalModel;

impl PinnedModel for PinnedLocalModel {
    /// Returns `None` for "unknown": the pin holds no location, so it cannot show whether the model is here.
    fn presence(&self, _context: SourceContext<'_>) -> Result<Option<Presence>> {
        Ok(None)
    }

    fn locate(&self, context: SourceContext<'_>, name: &str) -> Result<ModelFiles> {
        locate_model(context, name)
    }

    /// Does nothing, since there is nowhere to fetch a local model from.
    fn fetch(&self, _: SourceContext<'_>, _name: &str, _: &Pins, _: &mut dyn Ingredients) -> Result<()> {
        Ok(())
    }

    /// Returns the advice for files that differ from the pin, which is to accept them with `plan lock --update`.
    fn mismatch_help(&self, _context: SourceContext<'_>, name: &str) -> String {
        update_help(name)
    }
}

/// Lists the files that are now at the plan's path for a model, and picks its entry, the path that an engine is given.
///
/// It fails if the model is not local.
pub fn locate_model(context: SourceContext<'_>, name: &str) -> Result<ModelFiles> {
    let Some(declared_path) = context.inputs.models.get(name).map(Path::new) else {
        return Err(unpinned(&InputName::Model(name.to_owned())));
    };
    let found = list_model_files(declared_path)?;

    // The entry is the only file, or the first shard of the only GGUF model. Any other model is given as its folder.
    let names: Vec<&RelativePath> = found.iter().map(|file| &file.name).collect();
    let entry_name = entry_file(&names);
    let entry = match found.iter().find(|file| Some(&file.name) == entry_name) {
        Some(file) => files::utf8(&file.path)?,
        None => files::utf8(declared_path)?,
    };
    Ok(ModelFiles { entry, files: found.into_iter().map(|file| file.path).collect() })
}

/// Checks that a model's files exist and, if it has a local pin, that their sizes add up to the pinned size.
///
/// No file is read, so this is a quick way to notice a wrong or half-copied model.
pub fn check_model_size(name: &str, path: &str, pin: Option<&ModelPin>) -> Result<()> {
    let mut size = 0;
    for file in list_model_files(Path::new(path))? {
        size += hashing::size_or_zero(&file.path);
    }
    if let Some(pin @ ModelPin::Local { .. }) = pin
        && pin.size() != size
    {
        let error = Error::finding(format!("{path} has {size} bytes, but its pin has {}", pin.size()));
        return Err(error.help(update_help(name)));
    }
    Ok(())
}
