//! Deciding which of a manifest's pins still fit the plan. Nothing here reads a file.
//!
//! Each kind of source has its own code to judge a pin. `sources::declared_engine` and `sources::declared_model` return
//! that code, or `None` for a running server and its models, which cannot be pinned.

use super::pin_gap::PinGap;
use super::plan_inputs::PlanInputs;
use super::sources::{self, PinSurroundings};
use crate::format::{InputName, Pins};
use crate::language::Plan;

/// A plan and a manifest, to be compared for one platform.
#[derive(Clone, Copy)]
pub struct ManifestCheck<'a> {
    pub plan: &'a Plan,
    pub inputs: &'a PlanInputs,
    pub manifest: &'a Pins,
    pub platform: &'a str,
}

impl ManifestCheck<'_> {
    /// Lists the plan's inputs that can have a pin, which is all but running servers and their models.
    pub fn declared(&self) -> Vec<InputName> {
        let mut inputs = Vec::new();
        for (name, engine) in &self.plan.engines {
            if sources::declared_engine(engine).is_some() {
                inputs.push(InputName::Engine(name.clone()));
            }
        }
        for (name, model) in &self.plan.models {
            if sources::declared_model(&model.source).is_some() {
                inputs.push(InputName::Model(name.clone()));
            }
        }
        for path in self.inputs.suites.keys() {
            inputs.push(InputName::Suite(path.clone()));
        }
        inputs.extend(self.inputs.traces.keys().cloned().map(InputName::Trace));
        inputs.extend(self.inputs.texts.keys().cloned().map(InputName::Text));
        inputs
    }

    /// Returns the pins that fit the plan, without what they hold for other platforms.
    pub fn usable(&self) -> Pins {
        let mut pins = self.for_platform();
        pins.retain(|input| self.find_pin_gap(input).is_none());
        pins
    }

    /// Returns all the pins, without what they hold for other platforms.
    pub fn for_platform(&self) -> Pins {
        let mut pins = self.manifest.clone();
        sources::drop_other_platforms(&mut pins, self.platform);
        pins
    }

    /// Returns why the input has no usable pin, or `None` if its pin fits the plan.
    ///
    /// An input that the plan does not declare gives `Missing`, even if the manifest has a pin for it.
    pub fn find_pin_gap(&self, input: &InputName) -> Option<PinGap> {
        match input {
            InputName::Engine(name) => self.find_engine_gap(name),
            InputName::Model(name) => self.find_model_gap(name),
            InputName::Suite(_) | InputName::Trace(_) | InputName::Text(_) => self.find_content_gap(input),
        }
    }

    fn find_engine_gap(&self, name: &str) -> Option<PinGap> {
        let Some(engine) = self.plan.engines.get(name) else { return Some(PinGap::Missing) };
        let source = sources::declared_engine(engine);
        if source.as_ref().is_some_and(|source| !source.belongs_in_manifest()) {
            // The plan declares the engine with `pin=#false`.
            return Some(PinGap::Unwanted);
        }
        let Some(pin) = self.manifest.engines.get(name) else { return Some(PinGap::Missing) };
        if pin.kind() != engine.kind {
            return Some(PinGap::Stale("kind"));
        }
        match source {
            Some(source) => source.find_pin_gap(pin, self.platform),
            // The engine was pinned once, and the plan now names a running server.
            None => Some(PinGap::Stale("source")),
        }
    }

    fn find_model_gap(&self, name: &str) -> Option<PinGap> {
        let Some(model) = self.plan.models.get(name) else { return Some(PinGap::Missing) };
        let Some(pin) = self.manifest.models.get(name) else { return Some(PinGap::Missing) };
        let Some(source) = sources::declared_model(&model.source) else {
            // The model was pinned once, and the plan now names one on a running server.
            return Some(PinGap::Stale("source"));
        };
        let surroundings = PinSurroundings {
            inputs: self.inputs,
            manifest: self.manifest,
            platform: self.platform,
            is_stale: &|other| matches!(self.find_pin_gap(other), Some(PinGap::Stale(_))),
        };
        source.find_pin_gap(name, pin, &surroundings)
    }

    fn find_content_gap(&self, input: &InputName) -> Option<PinGap> {
        let as_read = self.inputs.pins_of_content(input);
        if !as_read.contains(input) || !self.manifest.contains(input) {
            return Some(PinGap::Missing);
        }
        if as_read.have_same_pin(self.manifest, input) { None } else { Some(PinGap::Stale("content")) }
    }
}
