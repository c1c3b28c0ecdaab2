//! Naming the two sides of a diff, and saying what they measured and where, for a reader who has only the diff.

use std::collections::BTreeSet;

use super::pairs::{MatchedPair, Pairs};
use super::result::DiffContext;
use crate::compare::golden::{Golden, GoldenCase};
use crate::format::{Setting, SettingValue};

/// The roles of the inputs that are described, each with the word that its lines begin with.
const DESCRIBED_INPUTS: [(&str, &str); 2] = [("model", "Model"), ("engine", "Engine")];

pub fn describe_sides(pairs: &Pairs<'_>) -> DiffContext {
    let matched = pairs.matched();
    let old_cases: Vec<&GoldenCase> = matched.iter().map(|pair| pair.old).collect();
    let new_cases: Vec<&GoldenCase> = matched.iter().map(|pair| pair.new).collect();
    let side_names = match pairs.by_setting {
        Some(setting) => [name_side(setting, &old_cases, "baseline"), name_side(setting, &new_cases, "rival")],
        None => ["old".to_owned(), "new".to_owned()],
    };

    let mut facts = Vec::new();
    // A line names its side only if the sides differ, and are not told apart by their inputs' own names.
    let mut add = |title: &str, describe: &dyn Fn(&Golden, &GoldenCase) -> Option<String>| {
        let old: BTreeSet<String> = old_cases.iter().filter_map(|case| describe(pairs.old, case)).collect();
        let new: BTreeSet<String> = new_cases.iter().filter_map(|case| describe(pairs.new, case)).collect();
        if old == new || pairs.by_setting.is_some() {
            facts.extend(old.iter().chain(new.difference(&old)).map(|value| format!("{title}: {value}")));
        } else {
            facts.extend(old.iter().map(|value| format!("{title}, old side: {value}")));
            facts.extend(new.iter().map(|value| format!("{title}, new side: {value}")));
        }
    };
    for (role, title) in DESCRIBED_INPUTS {
        add(title, &|side, case| describe_input(side, case, role));
    }
    add("Hardware", &Golden::hardware_of);
    add("Run hash", &|side, _| list_run_hashes(side));
    facts.splice(0..0, describe_shared_work(&matched));
    DiffContext { side_names, facts, ..DiffContext::default() }
}

/// Names a side by its value of the compared setting, or with `otherwise` if it has several.
fn name_side(setting: &str, cases: &[&GoldenCase], otherwise: &str) -> String {
    let names: BTreeSet<String> = cases.iter().map(|case| name_by_setting(setting, case)).collect();
    match Vec::from_iter(names).as_slice() {
        [only] => only.clone(),
        _ => otherwise.to_owned(),
    }
}

/// Names a case by its value of one setting: `pr` for an engine or a model, and otherwise like `threads=4`.
pub fn name_by_setting(setting: &str, case: &GoldenCase) -> String {
    match case.key.0.settings.by_name(setting) {
        Some(value) if [Setting::Engine.name(), Setting::Model.name()].contains(&setting) => value.to_string(),
        Some(value) => format!("{setting}={value}"),
        None => case.name.clone(),
    }
}

/// Gives the plan's name for an input and what its pin says, or for a running server only its address.
fn describe_input(side: &Golden, case: &GoldenCase, role: &str) -> Option<String> {
    let name = case.key.0.settings.by_name(role);
    match (name, side.pin_of(case, role)) {
        (Some(name), Some(pin)) if name.to_string() != pin.summary => Some(format!("{name} is {}", pin.summary)),
        (_, Some(pin)) => Some(pin.summary.clone()),
        (Some(name), None) if role == Setting::Engine.name() && side.imported.is_none() => {
            Some(format!("{name} is {}", case.command))
        }
        (name, None) => name.map(ToString::to_string),
    }
}

fn list_run_hashes(side: &Golden) -> Option<String> {
    let hashes: Vec<String> = side.runs.iter().map(|run| run.hash.to_string()).collect();
    if hashes.is_empty() { None } else { Some(hashes.join(", ")) }
}

/// Returns a line with the workload, the tokens and the other settings that all cases share, if they share any.
fn describe_shared_work(matched: &[MatchedPair<'_>]) -> Option<String> {
    let mut cases = matched.iter().flat_map(|pair| [pair.old, pair.new]);
    let mut shared = describe_work(cases.next()?);
    for case in cases {
        let its_own = describe_work(case);
        shared.retain(|word| its_own.contains(word));
    }
    if shared.is_empty() { None } else { Some(format!("Work: {}", shared.join(" "))) }
}

/// Lists a case's settings as `NAME=VALUE`. Tokens and threads are those that were measured, if the plan set none.
fn describe_work(case: &GoldenCase) -> Vec<String> {
    let mut settings = case.key.0.settings.clone();
    for named_elsewhere in [Setting::Engine, Setting::Model] {
        settings.remove(named_elsewhere);
    }
    if settings.is(Setting::Placement, "auto") {
        settings.remove(Setting::Placement);
    }
    let tokens = &case.tokens.0;
    let measured = [
        (Setting::PromptTokens, tokens.iter().filter_map(|(prompt, _)| *prompt).max()),
        (Setting::GenTokens, tokens.iter().filter_map(|(_, generated)| *generated).max()),
        (Setting::Threads, case.observed.0.get(Setting::Threads.name()).and_then(serde_json::Value::as_u64)),
    ];
    for (setting, count) in measured {
        if let Some(count) = count {
            settings.set_default(setting, SettingValue::Int(count));
        }
    }
    settings.iter().map(|(name, value)| format!("{name}={value}")).collect()
}
