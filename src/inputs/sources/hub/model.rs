//! A model that comes from a repository on the Hugging Face hub.

use super::repository::HubRepository;
use crate::format::{HubPin, ModelPin, Pins, RelativePath};
use crate::inputs::model_files::ModelFiles;
use crate::inputs::pin_gap::PinGap;
use crate::inputs::sources::interface::{
    DeclaredModel, Ingredients, ModelToLock, PinSurroundings, PinnedModel, Presence, SourceContext,
};
use crate::util::{Error, Result};

/// A model that the plan declares with `hub=`.
pub struct DeclaredHubModel<'a> {
    pub repo: &'a str,
    /// A branch, a tag or a commit.
    pub revision: &'a str,
    /// The sorted globs that choose the model's files. With none, the repository's one model is chosen.
    pub patterns: &'a [String],
}

impl DeclaredModel for DeclaredHubModel<'_> {
    /// Returns `None` if the pin is a hub pin of the same repository, revision and patterns, and lists its files.
    /// Otherwise it returns the first of these conditions that fails.
    fn find_pin_gap(&self, _name: &str, pin: &ModelPin, _surroundings: &PinSurroundings<'_>) -> Option<PinGap> {
        let ModelPin::Hub(pin) = pin else { return Some(PinGap::Stale("source")) };
        if self.repo != pin.repo.to_string() {
            return Some(PinGap::Stale("repository"));
        }
        // A plan that now names the pinned commit itself still asks for the same files.
        if self.revision != pin.revision && self.revision != pin.commit.to_string() {
            return Some(PinGap::Stale("revision"));
        }
        if self.patterns != pin.patterns {
            return Some(PinGap::Stale("choice of files"));
        }
        if pin.files.is_empty() {
            return Some(PinGap::Partial);
        }
        None
    }

    /// Pins the commit that the revision now points to. A pin that has a commit but no files keeps its commit.
    fn lock(&self, context: SourceContext<'_>, model: &ModelToLock<'_>, _: &mut dyn Ingredients) -> Result<ModelPin> {
        let repo = RelativePath::try_from(self.repo.to_owned()).map_err(Error::invalid)?;
        let hub = HubRepository::new(context.cache, context.progress, &repo)?;
        let pin = match model.earlier_pin {
            Some(ModelPin::Hub(partial)) if model.gap == PinGap::Partial => hub.complete_pin(partial)?,
            _ => hub.pin_revision(self.revision, self.patterns)?,
        };
        Ok(ModelPin::Hub(pin))
    }
}

/// A model that is pinned to files of one commit of a repository.
pub struct PinnedHubModel<'a> {
    pub pin: &'a HubPin,
}

impl PinnedModel for PinnedHubModel<'_> {
    /// Tells whether the pinned files are all in the Hugging Face cache, or else how many bytes must be downloaded.
    fn presence(&self, context: SourceContext<'_>) -> Result<Option<Presence>> {
        let hub = HubRepository::new(context.cache, context.progress, &self.pin.repo)?;
        Ok(Some(Presence::from_missing_bytes(hub.bytes_to_download(self.pin))))
    }

    /// Returns the paths that the files have, or will have, in the cache's folder for the pinned commit.
    fn locate(&self, context: SourceContext<'_>, _name: &str) -> Result<ModelFiles> {
        let hub = HubRepository::new(context.cache, context.progress, &self.pin.repo)?;
        ModelFiles::in_folder(&hub.snapshot_folder(&self.pin.commit), &self.pin.files)
    }

    /// Downloads the pinned files that the Hugging Face cache lacks.
    fn fetch(&self, context: SourceContext<'_>, _name: &str, _: &Pins, _: &mut dyn Ingredients) -> Result<()> {
        let hub = HubRepository::new(context.cache, context.progress, &self.pin.repo)?;
        hub.fetch(self.pin)
    }

    /// Returns the advice for a cached file that differs from its pin.
    fn mismatch_help(&self, _context: SourceContext<'_>, _name: &str) -> String {
        "delete the file, and the blob that it links to, to have it downloaded again".to_owned()
    }

    /// Returns true, since a commit's folder also holds what other plans and tools have downloaded of that commit.
    fn shares_its_folder(&self) -> bool {
        true
    }
}
