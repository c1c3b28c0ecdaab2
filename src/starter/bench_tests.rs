//! The parts of the plan of `plan bench` that are no plain settings: llama-bench's tests, and the phase for quality.

use super::PlanText;
use super::plan_text::setting_line;
use crate::format::{Setting, SettingScope, Workload};
use crate::language::quoted;
use crate::util::{Error, Result, grouped};

/// A plan may have no more combinations of flags than this, since each is written out.
const MOST_FLAG_COMBINATIONS: usize = 1000;

/// The settings of which quality is scored with every value, since they can change the answers or whether a model fits.
const AXES_OF_QUALITY: [Setting; 7] = [
    Setting::Engine,
    Setting::FlashAttention,
    Setting::GpuLayers,
    Setting::Gpus,
    Setting::CpuExpertLayers,
    Setting::TensorSplit,
    Setting::SplitMode,
];
const KV_TYPES: [Setting; 3] = [Setting::KvCache, Setting::KvCacheK, Setting::KvCacheV];

/// Adds a `case` block for each combination of the engine's flags. With `is_bench`, each length of a prompt and each
/// length of an answer is a test of its own, as in llama-bench.
pub fn add_bench_tests(plan: &mut PlanText<'_>, is_bench: bool, engine_flags: &[(String, String)]) -> Result<()> {
    let mut tests = vec![("flags", Vec::new())];
    if is_bench {
        tests = take_tests(plan)?;
    } else if engine_flags.is_empty() {
        return Ok(());
    }
    for arguments in combinations_of(engine_flags)? {
        for (name, lines) in &tests {
            let (mut label, mut lines) = ((*name).to_owned(), lines.clone());
            if !arguments.is_empty() {
                label = format!("{label} {}", arguments.join(" "));
                lines.push(format!("args {}", Vec::from_iter(arguments.iter().map(|word| quoted(word))).join(" ")));
            }
            plan.add_line(format!("case {} {{ {} }}", quoted(&label), lines.join("; ")));
        }
    }
    Ok(())
}

/// Takes the lengths out of the phase, and returns the name and the lines of each test that has any.
fn take_tests(plan: &mut PlanText<'_>) -> Result<Vec<(&'static str, Vec<String>)>> {
    let mut tests = Vec::new();
    for (name, own, other) in
        [("pp", Setting::PromptTokens, Setting::GenTokens), ("tg", Setting::GenTokens, Setting::PromptTokens)]
    {
        plan.set_default(own, own.info().default.unwrap_or_default());
        let mut lengths = plan.take(own);
        lengths.retain(|length| length != "0");
        if !lengths.is_empty() {
            tests.push((name, vec![setting_line(own, &lengths), format!("{other} 0")]));
        }
    }
    if tests.is_empty() {
        return Err(Error::invalid("with -p 0 and -n 0 there is nothing to measure").help("raise one of them"));
    }
    Ok(tests)
}

/// Returns the arguments for each way to give every flag one of its values.
fn combinations_of(flags: &[(String, String)]) -> Result<Vec<Vec<&str>>> {
    let mut combinations = vec![Vec::new()];
    for same_flag in grouped(flags, |(flag, _)| flag) {
        if combinations.len() * same_flag.len() > MOST_FLAG_COMBINATIONS {
            let message = format!("the engine's flags have over {MOST_FLAG_COMBINATIONS} combinations");
            return Err(Error::invalid(message).help("give them fewer values"));
        }
        let mut longer = Vec::new();
        for start in &combinations {
            for (flag, value) in &same_flag {
                let words = [flag.as_str(), value].into_iter().filter(|word| !word.is_empty());
                longer.push(start.iter().copied().chain(words).collect());
            }
        }
        combinations = longer;
    }
    Ok(combinations)
}

/// Adds the phase that scores the models on a text. The first is the reference, if anything differs from it.
///
/// Returns the settings with several values that it leaves to the engine, apart from those that change only the speed.
pub fn add_quality_phase(plan: &mut PlanText<'_>, text: &str, is_bench: bool) -> Vec<Setting> {
    let mut lines = vec!["workload \"quality\"".to_owned(), format!("text {}", quoted(text))];
    let models = plan.values_of(Setting::Model);
    let has_kv_type = KV_TYPES.iter().any(|setting| plan.value_of(*setting).is_some());
    if has_kv_type || models.len() > 1 {
        lines.push(setting_line(Setting::Reference, &models[..1]));
    }
    let scored = if has_kv_type || models.len() == 1 { models } else { &models[1..] };
    lines.push(setting_line(Setting::Model, scored));

    let mut settings = Vec::new();
    for setting in AXES_OF_QUALITY.into_iter().chain(KV_TYPES) {
        settings.push((setting, plan.values_of(setting).to_vec()));
    }
    let mut left_to_engine = Vec::new();
    for setting in Setting::ALL.iter().copied().filter(|setting| is_carried_over_if_single(*setting)) {
        match plan.values_of(setting) {
            [] => {}
            only @ [_] => settings.push((setting, only.to_vec())),
            _ if [Setting::Placement, Setting::Threads].contains(&setting) => {}
            _ => left_to_engine.push(setting),
        }
    }
    settings.push((Setting::Chunks, plan.take(Setting::Chunks)));
    if is_bench {
        settings.push((Setting::Context, plan.take(Setting::Context)));
    }
    settings.retain(|(_, values)| !values.is_empty());
    lines.extend(settings.iter().map(|(setting, values)| setting_line(*setting, values)));
    plan.add_phase("quality", &lines);
    left_to_engine
}

fn is_carried_over_if_single(setting: Setting) -> bool {
    let has_own_rule =
        [&AXES_OF_QUALITY[..], &KV_TYPES, &[Setting::Model, Setting::Reference, Setting::Context]].concat();
    setting.info().scope == SettingScope::Launch
        && setting.applies_to(Workload::Quality)
        && !has_own_rule.contains(&setting)
}
