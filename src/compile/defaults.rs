//! Filling in the settings that a plan leaves out.

use super::draft::CaseDraft;
use super::sources::Sources;
use crate::format::{Setting, SettingValue, Settings, Workload};

/// A margin that keeps a product from being rounded down too far: in floating point, 0.29 × 100 is 28.999….
const ROUNDING_MARGIN: f64 = 1e-6;

/// Published perplexities are mostly of chunks of this many tokens.
const USUAL_CHUNK_TOKENS: u64 = 512;

/// Returns a setting's default from the table of settings, or `None` if it has no default there.
pub fn built_in_default(setting: Setting) -> Option<SettingValue> {
    let info = setting.info();
    SettingValue::parse(info.ty, info.default?)
}

/// The default of every setting that has one in the table of settings, parsed once for all cases.
pub struct BuiltInDefaults(Vec<(Setting, SettingValue)>);

impl BuiltInDefaults {
    pub fn new() -> Self {
        let mut defaults = Vec::new();
        for setting in Setting::ALL {
            if let Some(value) = built_in_default(*setting) {
                defaults.push((*setting, value));
            }
        }
        Self(defaults)
    }

    /// Returns a case's full settings. Each value comes from the first of these that has one: the plan, the settings
    /// that a `best-of` case inherits from its winner, what its phase, files and other settings imply, and the
    /// built-in defaults.
    ///
    /// The exception is a `prompt-tokens` that is computed from `fill`, which replaces even the plan's value.
    pub fn complete(&self, draft: &CaseDraft<'_>, sources: Sources<'_>) -> Settings {
        let workload = draft.workload;
        let mut settings = draft.settings.clone();
        for (setting, value) in draft.inherited.known() {
            settings.set_default(setting, value.clone());
        }
        add_implied_defaults(draft, sources, &mut settings);
        for (setting, value) in &self.0 {
            if setting.applies_to(workload) {
                settings.set_default(*setting, value.clone());
            }
        }
        set_prompt_length_from_fill(&mut settings);
        settings
    }
}

/// Adds the defaults that follow from the case's phase, its other settings and its files.
pub fn add_implied_defaults(draft: &CaseDraft<'_>, sources: Sources<'_>, settings: &mut Settings) {
    add_defaults_of_search(draft, settings);
    add_defaults_of_settings(draft.workload, settings);
    add_defaults_of_files(sources, settings);
}

/// Gives a capacity search's case the highest load that it may try, so that it is checked and sized for that.
fn add_defaults_of_search(draft: &CaseDraft<'_>, settings: &mut Settings) {
    let Some(search) = &draft.phase.capacity else { return };
    settings.set(search.setting, search.to.into());
    if search.setting == Setting::Concurrency {
        settings.set_default(Setting::Load, "closed".into());
    }
    for minimum in [Setting::Launches, Setting::Repetitions] {
        settings.set_default(minimum, SettingValue::Int(1));
    }
}

/// Adds the defaults that follow from what the case's suite or trace holds.
fn add_defaults_of_files(sources: Sources<'_>, settings: &mut Settings) {
    let suite = settings.text(Setting::Suite).and_then(|path| sources.suites.get(path));
    let trace = settings.text(Setting::Trace).and_then(|path| sources.traces.get(path));
    if suite.is_some_and(|suite| suite.has_conversations()) || trace.is_some_and(|trace| trace.has_prefix_ids()) {
        settings.set_default(Setting::PromptCache, "auto".into());
    }
    if trace.is_some_and(|trace| trace.has_times()) {
        settings.set_default(Setting::Load, "recorded".into());
    }
}

/// Adds the defaults that follow from the workload or from other settings.
fn add_defaults_of_settings(workload: Workload, settings: &mut Settings) {
    if workload == Workload::Command {
        settings.set_default(Setting::Repetitions, SettingValue::Int(1));
    }
    if workload == Workload::Quality {
        // The same model gives the same scores every time.
        settings.set_default(Setting::Launches, SettingValue::Int(1));
        settings.set_default(Setting::Context, SettingValue::Int(USUAL_CHUNK_TOKENS));
    }
    if workload == Workload::Trace {
        settings.set_default(Setting::Warmup, SettingValue::Int(0));
        settings.set_default(Setting::Repetitions, SettingValue::Int(1));
    }
    if settings.get(Setting::Rate).is_some() {
        settings.set_default(Setting::Load, "constant".into());
    }
    if settings.int_or_zero(Setting::SharedPrefix) > 0 {
        settings.set_default(Setting::PromptCache, "auto".into());
    }
    if settings.get(Setting::DraftModel).is_some() {
        settings.set_default(Setting::Speculative, "draft".into());
    }
}

/// Sets `prompt-tokens` so that a request, with its depth and generated tokens, takes up the share of the context that
/// `fill` gives. It does nothing unless both `fill` and `context` are set.
fn set_prompt_length_from_fill(settings: &mut Settings) {
    let Some(share) = settings.number(Setting::Fill) else { return };
    let Some(context) = settings.int(Setting::Context) else { return };
    let filled_tokens = (share * context as f64 + ROUNDING_MARGIN).floor() as u64;
    let other_tokens = settings.int_or_zero(Setting::GenTokens) + settings.int_or_zero(Setting::Depth);
    settings.set(Setting::PromptTokens, SettingValue::Int(filled_tokens.saturating_sub(other_tokens)));
}
