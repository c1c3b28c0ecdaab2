//! Saying why a case has no partner, and what differs between an imported case and the one that did its work.

use std::collections::BTreeSet;

use super::pairs::Pairs;
use super::same_work::{self, SettingDifference};
use crate::compare::golden::GoldenCase;

/// The most cases without a partner that are explained.
const MAX_EXPLAINED: usize = 10;

/// Returns a sentence for each of the first old cases that have no partner, which names the nearest new case.
pub fn explain_unmatched(pairs: &Pairs<'_>) -> Vec<String> {
    if pairs.by_setting.is_some() {
        return Vec::new();
    }
    // A case that has a partner by its key is no candidate, since it would only show that the other is missing.
    let candidates = if pairs.is_by_work() { pairs.new.cases.iter().collect() } else { pairs.added.clone() };
    let unmatched = pairs.all.iter().filter(|pair| pair.new.is_none());
    unmatched.take(MAX_EXPLAINED).filter_map(|pair| explain(pairs, pair.old, &candidates)).collect()
}

fn explain(pairs: &Pairs<'_>, old: &GoldenCase, candidates: &[&GoldenCase]) -> Option<String> {
    let mut compared = Vec::new();
    for new in candidates {
        let Some(differences) = differences(pairs, old, new) else {
            return Some(format!("{} has no partner, as the imported file does not say what work was done.", old.name));
        };
        compared.push((&new.name, differences));
    }
    let (nearest, differences) = compared.iter().min_by_key(|(_, differences)| differences.len())?;
    let reason = if !differences.is_empty() {
        format!("differs in {}", same_work::describe(differences))
    } else if pairs.is_by_work() {
        "is one of several that did the same work".to_owned()
    } else {
        "differs in its arguments, environment or request fields".to_owned()
    };
    Some(format!("{} has no partner. The nearest case, {nearest}, {reason}.", old.name))
}

/// Returns what differs between two cases, or `None` if one is imported and does not say what work was done.
fn differences(pairs: &Pairs<'_>, old: &GoldenCase, new: &GoldenCase) -> Option<Vec<SettingDifference>> {
    if !pairs.is_by_work() {
        Some(same_work::key_differences(old, new))
    } else if pairs.old.imported.is_some() {
        same_work::work_differences(old, new)
    } else {
        let differences = same_work::work_differences(new, old)?;
        Some(differences.into_iter().map(SettingDifference::reversed).collect())
    }
}

/// Says that cases were matched by their work, and in which other settings partners differ.
pub fn note_matching_by_work(pairs: &Pairs<'_>, notes: &mut Vec<String>) {
    if !pairs.is_by_work() {
        return;
    }
    notes.push("Cases are matched by their lengths and load, and by what varies on the imported side.".to_owned());
    let mut described = BTreeSet::new();
    for pair in pairs.matched() {
        if let Some(differences) = differences(pairs, pair.old, pair.new).filter(|found| !found.is_empty()) {
            described.insert(format!("Matched cases differ in {}.", same_work::describe(&differences)));
        }
    }
    notes.extend(described);
    notes.extend(describe_partners(pairs));
}

/// Names the imported case behind each pair, with the settings of its own that a plan cannot have.
fn describe_partners(pairs: &Pairs<'_>) -> Vec<String> {
    let mut sentences = Vec::new();
    for pair in pairs.matched() {
        let (imported, measured) =
            if pairs.old.imported.is_some() { (pair.old, pair.new) } else { (pair.new, pair.old) };
        let untried = same_work::untried_settings(imported).join(", ");
        let rest = if untried.is_empty() { untried } else { format!(", which also has {untried}") };
        sentences.push(format!("{} is matched with {}{rest}.", measured.name, imported.name));
    }
    sentences
}
