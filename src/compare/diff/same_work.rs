//! Matching imported cases with measured ones by the work that they did, and naming what keeps two cases apart.
//!
//! An imported case has its tool's own settings, so its key equals that of no case of a plan.

use std::collections::BTreeSet;

use crate::compare::golden::GoldenCase;
use crate::format::{Setting, SettingValue, Settings};
use crate::import::same_work::{self, WORK_SETTINGS};

/// The cases of an imported side, as far as matching needs them.
pub struct ImportedWork {
    /// The settings in which its cases differ from each other. A partner must share these too.
    varying: BTreeSet<String>,
}

impl ImportedWork {
    pub fn of(cases: &[GoldenCase]) -> Self {
        let planned: Vec<Settings> = cases.iter().filter_map(planned_settings).collect();
        Self { varying: Settings::varying(&planned).into_iter().map(str::to_owned).collect() }
    }

    /// Returns the one measured case that did the same work and shares the most settings.
    pub fn partner<'a>(&self, imported: &GoldenCase, measured: &[&'a GoldenCase]) -> Option<&'a GoldenCase> {
        let planned = planned_settings(imported)?;
        let mut candidates = Vec::new();
        for &case in measured {
            let differences = differences_from_plan(&planned, case);
            let actual = &case.key.0.settings;
            // An import leaves out a switch that is off, so the case that sets it is another row's partner.
            let is_set_for_another = |name: &String| planned.by_name(name).is_none() && is_switched_on(actual, name);
            if !differences.iter().any(|difference| self.must_be_equal(&difference.name))
                && !self.varying.iter().any(is_set_for_another)
            {
                let lengths = [Setting::PromptTokens, Setting::GenTokens];
                let has_further_test = lengths.iter().any(|&length| planned.int(length) != actual.int(length));
                candidates.push(((differences.len(), has_further_test), case));
            }
        }
        candidates.sort_by_key(|(distance, _)| *distance);
        match candidates[..] {
            [(best, _), (second, _), ..] if best == second => None,
            [(_, case), ..] => Some(case),
            [] => None,
        }
    }

    fn must_be_equal(&self, name: &str) -> bool {
        self.varying.contains(name) || WORK_SETTINGS.iter().any(|setting| setting.name() == name)
    }
}

fn is_switched_on(settings: &Settings, name: &str) -> bool {
    settings.by_name(name).is_some_and(|value| !["0", "off", "false"].contains(&value.to_string().as_str()))
}

fn planned_settings(imported: &GoldenCase) -> Option<Settings> {
    same_work::plan_settings(&imported.key.0.settings, &imported.work)
}

/// Lists the settings of an imported case that a plan for its work leaves out, each as `NAME=VALUE`.
pub fn untried_settings(imported: &GoldenCase) -> Vec<String> {
    same_work::untried_settings(&imported.key.0.settings, &planned_settings(imported).unwrap_or_default())
}

/// A setting with its value on each of two sides, where it is set.
pub struct SettingDifference {
    pub name: String,
    values: [Option<String>; 2],
}

impl SettingDifference {
    fn new(name: &str, first: Option<&SettingValue>, second: Option<&SettingValue>) -> Self {
        Self { name: name.to_owned(), values: [first, second].map(|value| value.map(ToString::to_string)) }
    }

    pub fn reversed(mut self) -> Self {
        self.values.reverse();
        self
    }
}

/// Lists differences as in `threads (4 against 8), depth (not set against 512)`.
pub fn describe(differences: &[SettingDifference]) -> String {
    let mut parts = Vec::new();
    for SettingDifference { name, values } in differences {
        let [first, second] = values.each_ref().map(|value| value.as_deref().unwrap_or("not set"));
        parts.push(format!("{name} ({first} against {second})"));
    }
    parts.join(", ")
}

/// Returns how a measured case differs from the work of an imported one, or `None` if that work is unknown.
pub fn work_differences(imported: &GoldenCase, measured: &GoldenCase) -> Option<Vec<SettingDifference>> {
    Some(differences_from_plan(&planned_settings(imported)?, measured))
}

/// Returns how the keys of two cases differ.
pub fn key_differences(first: &GoldenCase, second: &GoldenCase) -> Vec<SettingDifference> {
    let (first, second) = (&first.key.0, &second.key.0);
    let mut differences = Vec::new();
    if first.phase != second.phase {
        let values = [Some(first.phase.clone()), Some(second.phase.clone())];
        differences.push(SettingDifference { name: "phase".to_owned(), values });
    }
    for name in Settings::varying([&first.settings, &second.settings]) {
        differences.push(SettingDifference::new(name, first.settings.by_name(name), second.settings.by_name(name)));
    }
    differences
}

fn differences_from_plan(planned: &Settings, measured: &GoldenCase) -> Vec<SettingDifference> {
    let actual = with_defaults(&measured.key.0.settings);
    let is_bench = planned.is(Setting::Workload, "bench");
    let mut differences = Vec::new();
    for (setting, value) in planned.known() {
        let is_irrelevant = match setting {
            // A `bench` case times its prompt and its generation apart, so one stands for two of llama-bench's tests.
            Setting::PromptTokens | Setting::GenTokens => is_bench && value.as_int() == Some(0),
            // One request at a time is the same load, whatever it is called.
            Setting::Load => planned.int(Setting::Concurrency) == Some(1) && planned.get(Setting::Rate).is_none(),
            _ => false,
        };
        if !is_irrelevant && actual.get(setting).map(ToString::to_string) != Some(value.to_string()) {
            differences.push(SettingDifference::new(setting.name(), Some(value), actual.get(setting)));
        }
    }
    if planned.get(Setting::Rate).is_none() && actual.get(Setting::Rate).is_some() {
        differences.push(SettingDifference::new(Setting::Rate.name(), None, actual.get(Setting::Rate)));
    }
    differences
}

/// Adds to the settings that a plan sets the defaults of those that say what work is done.
fn with_defaults(set_by_plan: &Settings) -> Settings {
    let mut settings = set_by_plan.clone();
    if settings.get(Setting::Rate).is_some() {
        settings.set_default(Setting::Load, "constant".into());
    }
    settings.set_default(Setting::Api, "completions".into());
    for setting in WORK_SETTINGS {
        let info = setting.info();
        if let Some(default) = info.default.and_then(|default| SettingValue::parse(info.ty, default)) {
            settings.set_default(setting, default);
        }
    }
    settings
}
