//! The settings with which a plan does the work of an imported case, so that a published claim can be tried.

use crate::format::{Setting, SettingScope, SettingValue, Settings, Workload};

/// The settings that say what work is done, as against how an engine does it.
pub const WORK_SETTINGS: [Setting; 8] = [
    Setting::Workload,
    Setting::PromptTokens,
    Setting::GenTokens,
    Setting::Depth,
    Setting::Api,
    Setting::Concurrency,
    Setting::Load,
    Setting::Rate,
];

/// Returns what a plan would set for an imported case with these `settings`, whose row has `stated_work`.
/// Returns `None` if the file does not say what work was done.
pub fn plan_settings(settings: &Settings, stated_work: &Settings) -> Option<Settings> {
    let mut all = settings.clone();
    for (setting, value) in stated_work.known() {
        all.set(setting, value.clone());
    }
    let workload = Workload::named(all.text(Setting::Workload)?)?;
    let mut planned = Settings::default();
    for (setting, value) in all.known() {
        let info = setting.info();
        // A served case is tried on a server that is already running.
        let can_be_set = workload == Workload::Bench || info.scope == SettingScope::Request;
        let is_valid = SettingValue::parse(info.ty, &value.to_string()).is_some();
        if info.workloads.contains(&workload) && can_be_set && is_valid {
            planned.set(setting, value.clone());
        }
    }
    let model = all.get(Setting::Model).map_or("model".to_owned(), |model| declarable_name(&model.to_string()));
    planned.set(Setting::Model, model.as_str().into());
    planned.set_default(Setting::Depth, SettingValue::Int(0));

    let states = |setting| planned.get(setting).is_some();
    let states_lengths = [Setting::PromptTokens, Setting::GenTokens].map(|length| planned.int_or_zero(length) > 0);
    let states_load = states(Setting::Concurrency) || states(Setting::Rate);
    match workload {
        Workload::Bench if states_lengths.contains(&true) => {
            planned.set_default(Setting::PromptTokens, SettingValue::Int(0));
            planned.set_default(Setting::GenTokens, SettingValue::Int(0));
            Some(planned)
        }
        Workload::Synthetic if states_lengths == [true, true] && states_load => Some(planned),
        _ => None,
    }
}

/// Lists the `settings` of an imported case that the `planned` ones leave out, each as `NAME=VALUE`.
pub fn untried_settings(settings: &Settings, planned: &Settings) -> Vec<String> {
    let untried = settings.iter().filter(|(name, _)| planned.by_name(name).is_none());
    untried.map(|(name, value)| format!("{name}={value}")).collect()
}

/// Turns a model's description, such as `llama 8B Q4_0`, into a name that a plan can declare.
fn declarable_name(description: &str) -> String {
    let words = description.split(|character: char| !character.is_ascii_alphanumeric() && !"._".contains(character));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    if name.is_empty() { "model".to_owned() } else { name }
}
