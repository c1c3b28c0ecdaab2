//! Crossing a phase's axes into drafts of cases, and applying its `skip` lines.
//!
//! An axis is the list of values that the plan gives a setting. A layer stack is the blocks of the plan that apply to
//! a case: `defaults`, the phase and perhaps a `case` block. Each stack gives a draft for each combination of values.
//!
//! # Warnings on a plan
//!
//! - `unused-skip`: A `skip` matches nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::defaults::{add_implied_defaults, built_in_default};
use super::draft::CaseDraft;
use super::layers::LayerStack;
use super::sources::Sources;
use crate::format::{Setting, SettingValue, Settings, Workload};
use crate::language::{Diagnostic, Diagnostics, Phase, Plan};
use crate::util::text;

/// Returns the drafts of a phase without `best-of`, and warns of each `skip` line that matches none of them.
pub fn draft_phase<'p>(sources: Sources<'p>, phase: &'p Phase, diagnostics: &mut Diagnostics) -> Vec<CaseDraft<'p>> {
    let stacks = LayerStack::for_phase(&sources.plan.defaults, phase);
    let mut drafts = cross_axes(phase, stacks, &Settings::default(), diagnostics);
    let matched_skips = apply_skips(sources, phase, &mut drafts);
    for (position, skip) in phase.skips.iter().enumerate() {
        if !matched_skips.contains(&position) {
            let message = format!("a skip in phase `{}` matches no case", phase.name);
            diagnostics.push(Diagnostic::warning("unused-skip", skip.span, message));
        }
    }
    drafts
}

/// Returns the drafts that a `best-of` phase would run if the case `ranked` won.
pub fn draft_best_of_phase<'p>(
    sources: Sources<'_>,
    ranked: &CaseDraft<'p>,
    phase: &'p Phase,
    diagnostics: &mut Diagnostics,
) -> Vec<CaseDraft<'p>> {
    let stacks = LayerStack::for_best_of_phase(ranked.layers, phase);
    let mut drafts = cross_axes(phase, stacks, &ranked.settings, diagnostics);
    // A `skip` line that matches nothing here may match with another winner, so it gets no warning.
    apply_skips(sources, phase, &mut drafts);
    drafts
}

/// Checks each layer stack, and makes a draft of each combination of its values. A stack without a workload gives none.
///
/// `ranked_settings` are those of the case that a `best-of` phase builds on. They are empty for any other phase.
fn cross_axes<'p>(
    phase: &'p Phase,
    stacks: Vec<LayerStack<'p>>,
    ranked_settings: &Settings,
    diagnostics: &mut Diagnostics,
) -> Vec<CaseDraft<'p>> {
    let mut drafts = Vec::new();
    for layers in stacks {
        let Some((workload, unused)) = check_layers(phase, layers, diagnostics) else { continue };
        for mut settings in all_combinations(layers, workload, ranked_settings) {
            for setting in unused {
                settings.remove(*setting);
            }
            drafts.push(CaseDraft::new(phase, layers, workload, settings));
        }
    }
    drafts
}

/// Reports what is wrong with a layer stack whatever values are chosen from it. Returns its workload, if it has one,
/// with the settings that are to be left out of its cases.
pub fn check_layers(
    phase: &Phase,
    layers: LayerStack<'_>,
    diagnostics: &mut Diagnostics,
) -> Option<(Workload, &'static [Setting])> {
    check_required_settings(phase, layers, diagnostics);
    let workload = layers.workload()?;
    check_settings_apply_to_workload(layers, workload, diagnostics);
    if workload != Workload::Command {
        refuse_command_and_metric_lines(phase, layers, workload, diagnostics);
    }
    Some((workload, settings_without_use(phase, layers, diagnostics)))
}

/// Returns the settings that this kind of phase has no use for. It warns of those that a question's phase is given.
fn settings_without_use(phase: &Phase, layers: LayerStack<'_>, diagnostics: &mut Diagnostics) -> &'static [Setting] {
    if phase.capacity.is_some() {
        for setting in [Setting::Retries, Setting::Duration] {
            if let Some(axis) = layers.axis(setting) {
                let message = format!("phase `{}` ignores `{setting}`: its search goes on within `budget`", phase.name);
                diagnostics.push(Diagnostic::warning("ignored-setting", axis.span, message));
            }
        }
        return &[Setting::Retries, Setting::Duration];
    }
    if phase.tune.is_some() {
        return &[Setting::Order];
    }
    if phase.compare.is_none() {
        return &[Setting::Budget];
    }
    if let Some(retries) = layers.axis(Setting::Retries) {
        let message = format!("phase `{}` ignores `retries`: a side that crashes fails the comparison", phase.name);
        diagnostics.push(Diagnostic::warning("ignored-setting", retries.span, message));
    }
    if let Some(order) = layers.axis(Setting::Order)
        && order.values.contains(&"by-model".into())
    {
        let message = format!("phase `{}` ignores `order`: the sides of a comparison take turns", phase.name);
        diagnostics.push(Diagnostic::warning("ignored-setting", order.span, message));
    }
    &[Setting::Retries, Setting::Order]
}

/// Returns every way to choose one value from each axis. The last axis varies fastest.
fn all_combinations(layers: LayerStack<'_>, workload: Workload, ranked_settings: &Settings) -> Vec<Settings> {
    let mut combinations = vec![Settings::default()];
    for (setting, axis) in layers.axes_for(workload) {
        let Some(first_value) = axis.values.first() else { continue };
        if layers.makes_a_case_per_value(setting) {
            combinations = with_each_value(combinations, setting, &axis.values);
        } else {
            // This is a `best-of` phase, which keeps the ranked case's value. If that case has none, as when its engine
            // or workload did not take the setting, the first value stands in.
            let value = ranked_settings.get(setting).unwrap_or(first_value);
            for settings in &mut combinations {
                settings.set(setting, value.clone());
            }
        }
    }
    combinations
}

/// Replaces each combination by one copy of it for each of the setting's values.
pub fn with_each_value(combinations: Vec<Settings>, setting: Setting, values: &[SettingValue]) -> Vec<Settings> {
    let mut extended = Vec::with_capacity(combinations.len() * values.len());
    for combination in combinations {
        let copies = std::iter::repeat_n(combination, values.len());
        for (mut settings, value) in copies.zip(values) {
            settings.set(setting, value.clone());
            extended.push(settings);
        }
    }
    extended
}

/// What a `skip` line wants of a case, given the settings that it names.
#[derive(PartialEq, Eq, Hash)]
struct SkipValues<'p> {
    /// The label of the `case` block, or `None` for any.
    case_label: Option<&'p str>,
    /// The value of each setting as text, of which a value has only one form.
    values: Vec<String>,
}

/// The `skip` lines that want exactly the same of a case.
#[derive(Default)]
struct EqualSkips<'p> {
    /// Their positions in `phase.skips`. They are taken from here once a draft has matched.
    positions: Vec<usize>,
    reasons: BTreeSet<&'p str>,
}

/// A phase's `skip` lines, by the settings that they name and then by their values. So a draft costs one
/// look-up for each combination of settings that lines name, however many lines there are.
type SkipIndex<'p> = BTreeMap<Vec<Setting>, HashMap<SkipValues<'p>, EqualSkips<'p>>>;

/// Marks each draft that a `skip` line of the phase matches as skipped, with the reasons of all lines that match it.
/// Returns the positions in `phase.skips` of the lines that matched any draft.
pub fn apply_skips<'p>(sources: Sources<'_>, phase: &'p Phase, drafts: &mut [CaseDraft<'p>]) -> BTreeSet<usize> {
    let mut matched_skips = BTreeSet::new();
    if phase.skips.is_empty() {
        return matched_skips;
    }
    let mut index = index_skips(phase);
    for draft in drafts {
        let mut settings = draft.settings.clone();
        add_implied_defaults(draft, sources, &mut settings);

        let mut reasons: BTreeSet<&str> = BTreeSet::new();
        for (named_settings, skips_by_values) in &mut index {
            let Some(values) = values_of(named_settings, &settings) else { continue };
            for case_label in [None, draft.layers.label] {
                if let Some(skips) = skips_by_values.get_mut(&SkipValues { case_label, values: values.clone() }) {
                    matched_skips.extend(skips.positions.drain(..));
                    reasons.extend(&skips.reasons);
                }
            }
        }
        if !reasons.is_empty() {
            draft.skipped = Some(Vec::from_iter(reasons).join("; "));
        }
    }
    matched_skips
}

fn index_skips(phase: &Phase) -> SkipIndex<'_> {
    let mut index = SkipIndex::new();
    for (position, skip) in phase.skips.iter().enumerate() {
        // The map puts the settings in one order, however the line has them.
        let mut conditions = BTreeMap::new();
        for (setting, value) in &skip.conditions {
            conditions.insert(*setting, value.to_string());
        }
        let (named_settings, values) = conditions.into_iter().unzip();
        let wanted = SkipValues { case_label: skip.case_label.as_deref(), values };
        let equal_skips = index.entry(named_settings).or_default().entry(wanted).or_default();
        equal_skips.positions.push(position);
        equal_skips.reasons.insert(&skip.reason);
    }
    index
}

/// Returns the value of each named setting as text. One that is not set counts with its built-in default.
/// Returns `None` if a setting has neither.
fn values_of(named_settings: &[Setting], settings: &Settings) -> Option<Vec<String>> {
    let mut values = Vec::new();
    for setting in named_settings {
        match settings.get(*setting) {
            Some(value) => values.push(value.to_string()),
            None => values.push(built_in_default(*setting)?.to_string()),
        }
    }
    Some(values)
}

/// Reports a missing workload, engine or model, unless an earlier error in the layers may be why it is missing.
fn check_required_settings(phase: &Phase, layers: LayerStack<'_>, diagnostics: &mut Diagnostics) {
    if layers.has_errors() {
        return;
    }
    for required in [Setting::Workload, Setting::Engine, Setting::Model] {
        if layers.axis(required).is_none() {
            let example = if required == Setting::Workload { "bench" } else { "NAME" };
            let message = format!("phase `{}` names no {required}", phase.name);
            let help = format!("add {required} \"{example}\" to it, to each of its cases, or to `defaults`");
            diagnostics.push(Diagnostic::error(phase.span, message).help(help));
        }
    }
}

/// Reports each setting of the phase or its `case` block that only other workloads have.
fn check_settings_apply_to_workload(layers: LayerStack<'_>, workload: Workload, diagnostics: &mut Diagnostics) {
    for layer in layers.of_this_phase() {
        for (setting, axis) in &layer.axes {
            if setting.applies_to(workload) {
                continue;
            }
            let its_workloads: Vec<String> = setting.info().workloads.iter().map(text::variant_name).collect();
            let message = format!("`{setting}` does not apply to the {workload} workload");
            let help = format!("it is for: {}", its_workloads.join(", "));
            diagnostics.push(Diagnostic::error(axis.span, message).help(help));
        }
    }
}

/// Reports `command` and `metric` lines in the phase or its `case` block. Only the command workload has those.
fn refuse_command_and_metric_lines(
    phase: &Phase,
    layers: LayerStack<'_>,
    workload: Workload,
    diagnostics: &mut Diagnostics,
) {
    for layer in layers.of_this_phase() {
        if layer.command_span.is_some() || !layer.extras.metrics.is_empty() {
            let span = layer.command_span.unwrap_or(phase.span);
            let message = format!("`command` and `metric` do not apply to the {workload} workload");
            diagnostics.push(Diagnostic::error(span, message).help("set workload \"command\""));
        }
    }
}

/// Warns of each setting in `defaults` that applies to none of the plan's workloads.
pub fn warn_of_unused_defaults(plan: &Plan, diagnostics: &mut Diagnostics) {
    let mut workloads = BTreeSet::new();
    for phase in &plan.phases {
        for layers in LayerStack::for_phase(&plan.defaults, phase) {
            if let Some(workload) = layers.workload() {
                workloads.insert(workload);
            }
        }
    }
    for (setting, axis) in &plan.defaults.axes {
        let is_used = workloads.iter().any(|workload| setting.applies_to(*workload));
        if !is_used {
            let message = format!("the default `{setting}` applies to no workload of this plan");
            diagnostics.push(Diagnostic::warning("ignored-default", axis.span, message));
        } else if *setting == Setting::Budget && !plan.phases.iter().any(Phase::asks_a_question) {
            let message = "the default `budget` applies to no phase, since none asks a question";
            diagnostics.push(Diagnostic::warning("ignored-default", axis.span, message));
        }
    }
}
