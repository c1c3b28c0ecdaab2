//! Crossing a phase's axes into drafts of cases.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{Setting, Settings, Value, Workload, text};
use crate::language::{Axis, Diagnostic, Diagnostics, Layer, Phase, Plan, Span};

/// A case before an engine or a host has had its say.
pub struct Draft<'p> {
    /// The phase, and the case's label if it has one.
    stem: String,
    pub workload: Workload,
    /// What the plan set.
    pub settings: Settings,
    pub skipped: Option<String>,
    pub layers: Layers<'p>,
    phase: Span,
}

impl Draft<'_> {
    /// Shows the axes that the case still has, after any default that its engine refused.
    pub fn name(&self) -> String {
        let varies = |setting: &Setting| self.layers.axis(*setting).is_some_and(|axis| axis.values.len() > 1);
        let axes: BTreeMap<Setting, &Value> = self.settings.known().filter(|(setting, _)| varies(setting)).collect();
        axes.into_iter().fold(self.stem.clone(), |name, (setting, value)| format!("{name}/{setting}={value}"))
    }

    /// Where the plan sets it, or else the phase.
    pub fn span(&self, setting: Setting) -> Span {
        self.layers.axis(setting).map_or(self.phase, |axis| axis.span)
    }
}

/// `defaults`, the phase and perhaps a case, the later overriding the earlier.
#[derive(Clone, Copy)]
pub struct Layers<'p> {
    defaults: &'p Layer,
    phase: &'p Layer,
    variant: Option<(&'p str, &'p Layer)>,
}

impl<'p> Layers<'p> {
    fn of(plan: &'p Plan, phase: &'p Phase) -> Vec<Self> {
        let with = |variant| Self { defaults: &plan.defaults, phase: &phase.layer, variant };
        match phase.variants.is_empty() {
            true => vec![with(None)],
            false => phase.variants.iter().map(|(label, layer)| with(Some((label, layer)))).collect(),
        }
    }

    pub fn iter(self) -> impl DoubleEndedIterator<Item = &'p Layer> {
        [self.defaults, self.phase].into_iter().chain(self.variant.map(|(_, layer)| layer))
    }

    fn axis(self, setting: Setting) -> Option<&'p Axis> {
        self.iter().rev().find_map(|layer| layer.axes.get(&setting))
    }

    pub fn is_default(self, setting: Setting) -> bool {
        self.iter().skip(1).all(|layer| !layer.axes.contains_key(&setting))
    }

    pub fn flawed(self) -> bool {
        self.iter().any(|layer| layer.flawed)
    }

    fn workload(self) -> Option<Workload> {
        Workload::named(self.axis(Setting::Workload)?.values.first()?.as_text()?)
    }

    /// In the order of the table of settings, however the plan ordered them.
    fn axes(self, workload: Workload) -> BTreeMap<Setting, &'p Axis> {
        let mut axes = BTreeMap::new();
        for layer in self.iter() {
            // A later `kv-cache` speaks for both sides, and so overrides an earlier word on either.
            if layer.axes.contains_key(&Setting::KvCache) {
                axes.retain(|setting, _| !matches!(setting, Setting::KvCacheK | Setting::KvCacheV));
            }
            axes.extend(
                layer
                    .axes
                    .iter()
                    .filter(|(setting, _)| setting.applies_to(workload))
                    .map(|(setting, axis)| (*setting, axis)),
            );
        }
        axes
    }
}

pub fn built_in(setting: Setting) -> Option<Value> {
    Value::parse(setting.spec().ty, setting.spec().default?)
}

/// How many cases and launches a phase has at most.
pub fn size(plan: &Plan, phase: &Phase) -> (u64, u64) {
    Layers::of(plan, phase).into_iter().fold((0_u64, 0_u64), |(cases, launches), layers| {
        let axes = layers.workload().map(|workload| layers.axes(workload)).unwrap_or_default();
        let more = axes.values().fold(1_u64, |product, axis| product.saturating_mul(axis.values.len().max(1) as u64));
        let each = layers
            .axis(Setting::Launches)
            .and_then(|axis| axis.values.first().cloned())
            .or(built_in(Setting::Launches));
        (
            cases.saturating_add(more),
            launches.saturating_add(more.saturating_mul(each.and_then(|each| each.as_int()).unwrap_or(1))),
        )
    })
}

pub fn phase<'p>(plan: &'p Plan, phase: &'p Phase, diagnostics: &mut Diagnostics) -> Vec<Draft<'p>> {
    let mut drafts = Vec::new();
    let mut unmatched: BTreeSet<usize> = (0..phase.skips.len()).collect();
    for layers in Layers::of(plan, phase) {
        let Some(workload) = check_shape(phase, layers, diagnostics) else { continue };
        let label = layers.variant.map(|(label, _)| label);
        let stem = label.map_or(phase.name.clone(), |label| format!("{}/{label}", phase.name));
        let mut points = vec![Settings::default()];
        for (setting, axis) in layers.axes(workload).into_iter().filter(|(_, axis)| !axis.values.is_empty()) {
            let with = |mut settings: Settings, value: &Value| {
                settings.set(setting, value.clone());
                settings
            };
            let cross = |point| {
                std::iter::repeat_n(point, axis.values.len()).zip(&axis.values).map(|(point, value)| with(point, value))
            };
            points = points.into_iter().flat_map(cross).collect();
        }
        for settings in points {
            let holds = |(setting, value): &(Setting, Value)| {
                settings.get(*setting).cloned().or_else(|| built_in(*setting)).as_ref() == Some(value)
            };
            let mut reasons = BTreeSet::new();
            for (position, skip) in phase.skips.iter().enumerate() {
                if skip.variant.as_deref().is_none_or(|wanted| Some(wanted) == label)
                    && skip.conditions.iter().all(holds)
                {
                    unmatched.remove(&position);
                    reasons.insert(&*skip.reason);
                }
            }
            let skipped = (!reasons.is_empty()).then(|| Vec::from_iter(reasons).join("; "));
            drafts.push(Draft { stem: stem.clone(), workload, settings, skipped, layers, phase: phase.span });
        }
    }
    for position in unmatched {
        diagnostics.push(Diagnostic::warning(
            "unused-skip",
            phase.skips[position].span,
            format!("a skip in phase `{}` matches no case", phase.name),
        ));
    }
    drafts
}

/// Checks that what is required is there and that every setting belongs to the workload.
fn check_shape(phase: &Phase, layers: Layers<'_>, diagnostics: &mut Diagnostics) -> Option<Workload> {
    for required in [Setting::Workload, Setting::Engine, Setting::Model] {
        if layers.axis(required).is_none() && !layers.flawed() {
            let example = if required == Setting::Workload { "bench" } else { "NAME" };
            let error = Diagnostic::error(phase.span, format!("phase `{}` names no {required}", phase.name));
            diagnostics.push(
                error.help(format!("add {required} \"{example}\" to it, to each of its cases, or to `defaults`")),
            );
        }
    }
    let workload = layers.workload()?;
    for (setting, axis) in
        layers.iter().skip(1).flat_map(|layer| &layer.axes).filter(|(setting, _)| !setting.applies_to(workload))
    {
        let owners: Vec<String> = setting.spec().workloads.iter().map(text::tag).collect();
        let error = Diagnostic::error(axis.span, format!("`{setting}` does not apply to the {workload} workload"));
        diagnostics.push(error.help(format!("it is for: {}", owners.join(", "))));
    }
    Some(workload)
}

/// A default that only some workloads have is fine, as long as one of them is in the plan.
pub fn unused_defaults(plan: &Plan, diagnostics: &mut Diagnostics) {
    let workloads: BTreeSet<Workload> =
        plan.phases.iter().flat_map(|phase| Layers::of(plan, phase)).filter_map(Layers::workload).collect();
    for (setting, axis) in
        plan.defaults.axes.iter().filter(|(setting, _)| !workloads.iter().any(|workload| setting.applies_to(*workload)))
    {
        diagnostics.push(Diagnostic::warning(
            "ignored-default",
            axis.span,
            format!("the default `{setting}` applies to no workload of this plan"),
        ));
    }
}
