//! Comparing the greedy outputs of a pair of cases, where they answer the same prompts.
//!
//! A case's outputs are the texts that greedy sampling gave, under a label such as `task sum` or `round 0`.

use std::collections::BTreeSet;
use std::time::Duration;

use similar::TextDiff;

use super::pairs::Pairs;
use super::result::{CaseDiff, ChangedOutput};
use crate::compare::golden::GoldenCase;
use crate::format::Workload;
use crate::format::golden::{OutputsByDigest, ProseIdentity};
use crate::util::Sha256;

/// How long the search for the shortest diff of two outputs may take, before a longer diff is accepted.
const TEXT_DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether two outputs answer the same prompt.
enum PromptMatch {
    Equal,
    /// The prompts differ, for the reason given.
    Different(String),
    /// The suite changed, and a side does not say whether this task did.
    Unknown,
}

/// Lists each changed output. If `must_repeat`, a change of the answer to an equal prompt is a finding.
pub fn compare_outputs(pairs: &Pairs<'_>, old: &GoldenCase, new: &GoldenCase, must_repeat: bool, diff: &mut CaseDiff) {
    let mut failing_labels = Vec::new();
    let mut doubtful_labels = Vec::new();
    let mut reasons_not_compared = BTreeSet::new();
    for (label, old_outputs) in &old.outputs {
        let Some(new_outputs) = new.outputs.get(label) else { continue };
        let Some(mut changed) = find_changed_output(label, old_outputs, new_outputs) else { continue };
        // Output that already varied on the old side cannot be expected to repeat.
        let should_have_repeated = must_repeat && old_outputs.len() == 1;
        match compare_prompts(pairs, old, new, label) {
            PromptMatch::Different(reason) => {
                reasons_not_compared.insert(reason);
                continue;
            }
            PromptMatch::Equal if should_have_repeated => {
                changed.is_finding = true;
                failing_labels.push(label.as_str());
            }
            PromptMatch::Unknown if should_have_repeated => doubtful_labels.push(label.as_str()),
            PromptMatch::Equal | PromptMatch::Unknown => {}
        }
        diff.outputs.push(changed);
    }

    for reason in reasons_not_compared {
        diff.notes.push(format!("outputs are compared only for equal prompts, and {reason}"));
    }
    if !doubtful_labels.is_empty() {
        let labels = doubtful_labels.join(", ");
        diff.add_doubt(format!("the greedy output of {} changed, but so did its suite: {labels}", new.name));
    }
    if !failing_labels.is_empty() {
        diff.findings.push(format!("the greedy output changed: {}", failing_labels.join(", ")));
        if matches!(new.workload, Workload::Synthetic | Workload::Trace)
            && (prose(old).is_none() || prose(new).is_none())
        {
            diff.notes.push("a side does not state its `seed`; if that changed, so did the prompts".to_owned());
        }
    }
}

fn compare_prompts(pairs: &Pairs<'_>, old: &GoldenCase, new: &GoldenCase, label: &str) -> PromptMatch {
    if matches!(new.workload, Workload::Synthetic | Workload::Trace) {
        return match describe_prose_change(pairs, old, new) {
            Some(reason) => PromptMatch::Different(reason),
            None => PromptMatch::Equal,
        };
    }
    match (task_prompt(old, label), task_prompt(new, label)) {
        (Some(old_prompt), Some(new_prompt)) if old_prompt == new_prompt => PromptMatch::Equal,
        (Some(_), Some(_)) => PromptMatch::Different(format!("the prompt of {label} changed")),
        _ if pairs.have_same_pin(old, new, "suite") => PromptMatch::Equal,
        _ => PromptMatch::Unknown,
    }
}

/// Says why two synthetic cases are known to have other prompts. Returns `None` if nothing shows that they do.
fn describe_prose_change(pairs: &Pairs<'_>, old: &GoldenCase, new: &GoldenCase) -> Option<String> {
    if let (Some(old_prose), Some(new_prose)) = (prose(old), prose(new)) {
        if old_prose.seed != new_prose.seed {
            return Some(format!("the seed went from {} to {}", old_prose.seed, new_prose.seed));
        }
        if old_prose.shape != new_prose.shape {
            return Some("the settings that shape the prompts differ".to_owned());
        }
    }
    // A golden that does not identify its prompts is of analysis version 1, which has only variant 0.
    if prose(old).map_or(0, |prose| prose.variant) != prose(new).map_or(0, |prose| prose.variant) {
        return Some("the case got other prompts, to keep those of another case out of the server's cache".to_owned());
    }
    // A model that is its own tokenizer is what is being tested, so a change of it does not excuse the output.
    let inputs = &new.inputs.0;
    let has_separate_tokenizer = inputs.contains_key("tokenizer") && inputs.get("tokenizer") != inputs.get("model");
    if has_separate_tokenizer && !pairs.have_same_pin(old, new, "tokenizer") {
        return Some("the tokenizer changed".to_owned());
    }
    None
}

fn prose(case: &GoldenCase) -> Option<&ProseIdentity> {
    Some(&case.details.as_ref()?.prose.as_ref()?.0)
}

fn task_prompt(case: &GoldenCase, label: &str) -> Option<Sha256> {
    case.details.as_ref()?.task_prompts.get(label).copied()
}

/// Returns the first new output of a task or round that the old side never gave, or `None` if it gave them all.
/// Its text is compared with the first text that the old side has. The caller decides whether it is a finding.
fn find_changed_output(
    label: &str,
    old_outputs: &OutputsByDigest,
    new_outputs: &OutputsByDigest,
) -> Option<ChangedOutput> {
    let new_digest = new_outputs.keys().find(|digest| !old_outputs.contains_key(digest))?;
    let new_text = new_outputs[new_digest].as_ref();
    let first_old_text = old_outputs.values().flatten().next();
    let diff = match (first_old_text, new_text) {
        (Some(old_text), Some(new_text)) => Some(unified_diff(old_text, new_text)),
        _ => None,
    };
    Some(ChangedOutput { of: label.to_owned(), is_finding: false, diff })
}

fn unified_diff(old_text: &str, new_text: &str) -> String {
    // Without a final line break, each diff would remark on the lack of one.
    let old_lines = format!("{old_text}\n");
    let new_lines = format!("{new_text}\n");
    let diff = TextDiff::configure().timeout(TEXT_DIFF_TIMEOUT).diff_lines(&old_lines, &new_lines);
    diff.unified_diff().header("old", "new").to_string()
}
