//! Locking a derived model, and telling whether its pin still fits the plan.
//!
//! A derived model is made from another, its source model, by an engine's quantiser or by a script. The plan declares
//! a derivation, and the recipe is its pinned form. A script's tools are the conda packages that it needs, and to solve
//! them is to choose exact packages. A pin is stale if the plan now asks for something else.

use std::collections::BTreeMap;

use super::recipe::DerivationJob;
use crate::format::{DerivedFrom, InputName, ModelPin, Recipe, ScriptTools};
use crate::inputs::pin_gap::{PinGap, platform_gap};
use crate::inputs::sources::conda::CondaEnvironments;
use crate::inputs::sources::interface::{
    DeclaredModel, Ingredients, ModelToLock, PinSurroundings, SourceContext, undeclared,
};
use crate::language::{Conda, Derivation};
use crate::util::{Result, Sha256};

/// A model that the plan declares with `from=`.
pub struct DeclaredDerivedModel<'a> {
    /// The name of the model that it is made from.
    pub from: &'a str,
    pub derivation: &'a Derivation,
}

impl DeclaredModel for DeclaredDerivedModel<'_> {
    /// Returns why the pin does not fit, or `None` if it does. It fits if its recipe, source model, engine and tools
    /// are all unchanged, and any tools are solved for this platform.
    fn find_pin_gap(&self, name: &str, pin: &ModelPin, surroundings: &PinSurroundings<'_>) -> Option<PinGap> {
        let ModelPin::Derived { from: pinned_from, recipe, inputs: derived_from, .. } = pin else {
            return Some(PinGap::Stale("source"));
        };
        if pinned_from != self.from || model_changed(self.from, Some(derived_from.model), surroundings) {
            return Some(PinGap::Stale("source model"));
        }
        match (self.derivation, recipe) {
            (
                Derivation::Quantize { to, with, imatrix },
                Recipe::Quantize { to: pinned_to, with: pinned_with, imatrix: pinned_matrix },
            ) => {
                if to != pinned_to || with != pinned_with || imatrix != pinned_matrix {
                    return Some(PinGap::Stale("recipe"));
                }
                if imatrix.as_ref().is_some_and(|matrix| model_changed(matrix, derived_from.imatrix, surroundings)) {
                    return Some(PinGap::Stale("importance matrix"));
                }
                if quantizer_changed(with, derived_from, surroundings) {
                    return Some(PinGap::Stale("quantising engine"));
                }
                None
            }
            (
                Derivation::Script { command, tools, .. },
                Recipe::Script { sha256: pinned_script, command: pinned_command, tools: pinned_tools },
            ) => {
                let script_digest = surroundings.inputs.scripts.get(name).map(Sha256::of);
                if script_digest != Some(*pinned_script) {
                    return Some(PinGap::Stale("script"));
                }
                if command != pinned_command {
                    return Some(PinGap::Stale("command"));
                }
                find_tools_gap(tools.as_ref(), pinned_tools.as_ref(), surroundings.platform)
            }
            _ => Some(PinGap::Stale("recipe")),
        }
    }

    /// Derives the model and pins the result. If the pin lacks only this platform's tools, it adds just those.
    fn lock(
        &self,
        context: SourceContext<'_>,
        model: &ModelToLock<'_>,
        store: &mut dyn Ingredients,
    ) -> Result<ModelPin> {
        if model.gap == PinGap::Platform
            && let Some(earlier_pin) = model.earlier_pin
            && let Some(extended_pin) = with_tools_for_this_platform(context, earlier_pin)?
        {
            return Ok(extended_pin);
        }

        let pins = model.ingredient_pins;
        let recipe = self.pin_recipe(context, model.name)?;
        let job = DerivationJob { context, name: model.name, from: self.from, recipe: &recipe, pins };
        // There are no pinned files to expect yet, so whatever the recipe gives is accepted.
        let files = job.run(None, store)?;

        let source_model = pins.models.get(self.from).ok_or_else(undeclared)?;
        let derived_from = DerivedFrom {
            platform: context.platform.to_owned(),
            model: source_model.content(),
            engine: self.quantizer_digest(model, context.platform),
            imatrix: match &recipe {
                Recipe::Quantize { imatrix: Some(matrix), .. } => pins.models.get(matrix).map(ModelPin::content),
                _ => None,
            },
        };
        Ok(ModelPin::Derived { from: self.from.to_owned(), recipe, inputs: derived_from, files })
    }
}

impl DeclaredDerivedModel<'_> {
    /// Turns the plan's derivation into a recipe, which holds a script's digest and the exact packages of its tools.
    fn pin_recipe(&self, context: SourceContext<'_>, name: &str) -> Result<Recipe> {
        match self.derivation {
            Derivation::Quantize { to, with, imatrix } => {
                Ok(Recipe::Quantize { to: to.clone(), with: with.clone(), imatrix: imatrix.clone() })
            }
            Derivation::Script { command, tools, .. } => {
                let script = context.inputs.scripts.get(name).ok_or_else(undeclared)?;
                let tools = match tools {
                    Some(tools) => Some(pin_tools(context, tools)?),
                    None => None,
                };
                Ok(Recipe::Script { sha256: Sha256::of(script), command: command.clone(), tools })
            }
        }
    }

    /// Returns the digest of the engine that quantises the model, or `None` for a script or a `pin=#false` engine.
    fn quantizer_digest(&self, model: &ModelToLock<'_>, platform: &str) -> Option<Sha256> {
        let Derivation::Quantize { with: engine, .. } = self.derivation else { return None };
        if model.run_only_engines.contains_key(engine) {
            return None;
        }
        model.ingredient_pins.engines.get(engine)?.content(platform)
    }
}

/// Tells whether the pin of a model that another is made from is stale, or is now of other bytes than those that the derivation read.
///
/// A model without a pin does not count as changed.
fn model_changed(name: &str, content_used: Option<Sha256>, surroundings: &PinSurroundings<'_>) -> bool {
    if (surroundings.is_stale)(&InputName::Model(name.to_owned())) {
        return true;
    }
    match surroundings.manifest.models.get(name) {
        Some(pin) => Some(pin.content()) != content_used,
        None => false,
    }
}

/// Tells whether the engine's pin is stale, or now has another build for the platform that the model was derived on.
///
/// If either build is unknown, it does not count as a change.
fn quantizer_changed(name: &str, derived_from: &DerivedFrom, surroundings: &PinSurroundings<'_>) -> bool {
    if (surroundings.is_stale)(&InputName::Engine(name.to_owned())) {
        return true;
    }
    let Some(pin) = surroundings.manifest.engines.get(name) else { return false };
    let Some(current_build) = pin.content(&derived_from.platform) else { return false };
    let Some(build_used) = derived_from.engine else { return false };
    current_build != build_used
}

/// Returns why the pinned tools of a script do not fit those that the plan declares, or `None` if they fit.
fn find_tools_gap(declared: Option<&Conda>, pinned: Option<&ScriptTools>, platform: &str) -> Option<PinGap> {
    match (declared, pinned) {
        (None, None) => None,
        (Some(declared), Some(pinned)) if declared.channel == pinned.channel && declared.specs == pinned.specs => {
            platform_gap(&pinned.platforms, platform)
        }
        _ => Some(PinGap::Stale("list of tools")),
    }
}

/// Solves a script's tools for this platform.
fn pin_tools(context: SourceContext<'_>, tools: &Conda) -> Result<ScriptTools> {
    let packages = CondaEnvironments::new(context).solve(&tools.channel, &tools.specs)?;
    let platforms = BTreeMap::from([(context.platform.to_owned(), packages)]);
    Ok(ScriptTools { channel: tools.channel.clone(), specs: tools.specs.clone(), platforms })
}

/// Returns a copy of the pin with its script's tools solved for this platform too, or `None` if it has no tools.
///
/// The pinned files stay as they are, so the new tools must still give the same bytes.
fn with_tools_for_this_platform(context: SourceContext<'_>, pin: &ModelPin) -> Result<Option<ModelPin>> {
    let mut pin = pin.clone();
    let ModelPin::Derived { recipe: Recipe::Script { tools: Some(tools), .. }, .. } = &mut pin else {
        return Ok(None);
    };
    let packages = CondaEnvironments::new(context).solve(&tools.channel, &tools.specs)?;
    tools.platforms.insert(context.platform.to_owned(), packages);
    Ok(Some(pin))
}
