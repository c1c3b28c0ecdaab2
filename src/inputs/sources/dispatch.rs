//! The table of sources: which code handles each kind of declaration and each kind of pin.
//!
//! A new source of engines adds an arm to `declared_engine` and to `pinned_engine`, and a new source of models adds
//! one to `declared_model` and to `pinned_model`.

use super::conda::{DeclaredCondaEngine, PinnedCondaEngine};
use super::derived::{DeclaredDerivedModel, PinnedDerivedModel};
use super::git::{DeclaredGitEngine, PinnedGitEngine};
use super::hub::{DeclaredHubModel, PinnedHubModel};
use super::image::{DeclaredImageEngine, PinnedImageEngine};
use super::interface::{DeclaredEngine, DeclaredModel, PinnedEngine, PinnedModel};
use super::local::{DeclaredLocalEngine, DeclaredLocalModel, PinnedLocalEngine, PinnedLocalModel};
use super::pypi::{DeclaredPypiEngine, PinnedPypiEngine};
use crate::format::{EnginePin, ModelPin, Pins, Recipe};
use crate::language::{Engine, EngineSource, ModelSource};

/// Returns the code that locks an engine, or `None` for a running server, which cannot be pinned.
pub fn declared_engine(engine: &Engine) -> Option<Box<dyn DeclaredEngine + '_>> {
    match &engine.source {
        EngineSource::Conda(conda) => {
            Some(Box::new(DeclaredCondaEngine { channel: &conda.channel, specs: &conda.specs }))
        }
        EngineSource::Local { pinned, .. } => {
            Some(Box::new(DeclaredLocalEngine { pinned: *pinned, custom: engine.custom.as_ref() }))
        }
        EngineSource::Git(source) => Some(Box::new(DeclaredGitEngine { engine, source })),
        EngineSource::Pypi { specs, python } => Some(Box::new(DeclaredPypiEngine { specs, python: python.as_deref() })),
        EngineSource::Image { name, programs } => {
            Some(Box::new(DeclaredImageEngine { image: name, programs: programs.as_deref() }))
        }
        EngineSource::Running { .. } => None,
    }
}

/// Returns the code that locates, fetches and checks a pinned engine.
pub fn pinned_engine(pin: &EnginePin) -> Box<dyn PinnedEngine + '_> {
    match pin {
        EnginePin::Conda { channel, specs, platforms, .. } => Box::new(PinnedCondaEngine { channel, specs, platforms }),
        EnginePin::Local { kind, files, packages, .. } => Box::new(PinnedLocalEngine { kind, files, packages }),
        EnginePin::Git(pin) => Box::new(PinnedGitEngine { pin }),
        EnginePin::Pypi(pin) => Box::new(PinnedPypiEngine { pin }),
        EnginePin::Image(pin) => Box::new(PinnedImageEngine { pin }),
    }
}

/// Returns the code that locks a model, or `None` for a model on a running server, which cannot be pinned.
pub fn declared_model(source: &ModelSource) -> Option<Box<dyn DeclaredModel + '_>> {
    match source {
        ModelSource::Hub { repo, revision, patterns } => Some(Box::new(DeclaredHubModel { repo, revision, patterns })),
        ModelSource::Local { .. } => Some(Box::new(DeclaredLocalModel)),
        ModelSource::Derived { from, by } => Some(Box::new(DeclaredDerivedModel { from, derivation: by })),
        ModelSource::Running { .. } => None,
    }
}

/// Returns the code that locates and fetches a pinned model.
pub fn pinned_model(pin: &ModelPin) -> Box<dyn PinnedModel + '_> {
    match pin {
        ModelPin::Hub(pin) => Box::new(PinnedHubModel { pin }),
        ModelPin::Local { .. } => Box::new(PinnedLocalModel),
        ModelPin::Derived { from, recipe, files, .. } => Box::new(PinnedDerivedModel { from, recipe, files }),
    }
}

/// Removes what the pins hold for other platforms, so that locking there changes no graph.
pub fn drop_other_platforms(pins: &mut Pins, platform: &str) {
    for pin in pins.engines.values_mut() {
        match pin {
            EnginePin::Conda { platforms, .. } => platforms.retain(|name, _| name == platform),
            EnginePin::Pypi(pin) => pin.platforms.retain(|name, _| name == platform),
            EnginePin::Image(pin) => pin.platforms.retain(|name, _| name == platform),
            EnginePin::Local { .. } | EnginePin::Git(_) => {}
        }
    }
    for pin in pins.models.values_mut() {
        match pin {
            ModelPin::Derived { recipe: Recipe::Script { tools: Some(tools), .. }, .. } => {
                tools.platforms.retain(|name, _| name == platform);
            }
            ModelPin::Derived { .. } | ModelPin::Hub(_) | ModelPin::Local { .. } => {}
        }
    }
}
