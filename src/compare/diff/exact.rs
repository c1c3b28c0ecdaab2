//! The exact part of a diff: the results that must not change on any machine.
//!
//! A finding is one such change, in words. Statuses are ordered from best to worst: `Ok`, `Partial` (some requests or
//! launches failed), `Mismatch`, `Failed` and `Skipped`. A side is blessed if it was read from a golden file, whose
//! failures someone has accepted.
//!
//! # The exact part of a diff
//!
//! These are findings on any machine. `--exact-only` checks nothing else.
//!
//! - A case is missing or newly skipped, its status is worse, or it is new and did not go well.
//! - A larger share of requests failed, of launches failed, or of attempts was retried. So the budget may change.
//! - A fixed-length workload has other token counts. Prompts with the warning `length-estimated` are exempt.
//! - A check that always passed no longer does, or a check or a task's greedy output is gone.
//! - One task fails more often, a check fails more often, or `usable` or a `check.NAME` falls, beyond chance (see
//!   below).
//! - Greedy output changed, where engine pins and hardware are the same or with `--same-output`. Otherwise it is only
//!   shown. Output is compared at temperature 0 and concurrency 1, for every task and for three synthetic rounds.
//!
//! Output is compared only for equal prompts. After a change of the `seed`, the `tokenizer` or a task's messages, a
//! note says which outputs were left out. A case with the warning `own-temperature` has no greedy output.
//!
//! What went wrong now and then on the old side, such as a check that passed 11 times of 12, is judged by its counts:
//!
//! - Rose from never to always, or beyond chance: Fisher's test at 1%, one-sided, divided among the case's tasks or
//!   checks: Fail.
//! - Rose by over 25 points, or from never to three times or more: Undecided.
//! - Rose by less: Pass, with a note.
//!
//! One task's check leaves a diff undecided only if it never passes any more. A fall of `usable` or `check.NAME` on a
//! suite that was edited is at most undecided.
//!
//! A case that fails or is a mismatch on both sides leaves the verdict undecided, unless a golden expects that. So does
//! one whose old run has no figures, unless timings are left out. With a golden, `plan run` exits with the diff's code.

use std::collections::BTreeSet;

use super::failures::compare_failures;
use super::outputs::compare_outputs;
use super::pairs::{CasePair, Pairs};
use super::quality::compare_quality;
use super::result::CaseDiff;
use super::rules::DiffRules;
use crate::compare::golden::GoldenCase;
use crate::format::golden::PromptAndGeneratedTokens;
use crate::format::{Setting, Status};

/// Compares the exact results of one pair of cases.
pub fn compare_exact_results(pairs: &Pairs<'_>, pair: &CasePair<'_>, rules: &DiffRules) -> CaseDiff {
    let old = pair.old;
    let Some(new) = pair.new else {
        let mut diff = CaseDiff::empty(old);
        diff.findings.push("the case is missing".to_owned());
        return diff;
    };

    let mut diff = CaseDiff::empty(new);
    compare_failures(old, new, &mut diff);
    // A case that is broken on both sides shows nothing, unless a golden file says that this is expected.
    if new.status > Status::Partial && diff.findings.is_empty() && !pairs.old.blessed {
        diff.add_doubt(format!("{} has no sound result on either side: {}, then {}", new.name, old.status, new.status));
    }

    let same_work = sides_do_the_same_work(pairs);
    if same_work {
        find_changed_token_counts(old, new, &mut diff.findings);
    }
    compare_quality(pairs, old, new, &mut diff);
    // New failures explain what is missing from a partial case, but failures that were there before do not.
    let should_be_whole = new.status == Status::Ok || (new.status == Status::Partial && diff.findings.is_empty());
    if same_work && should_be_whole {
        find_missing_checks_and_outputs(old, new, &mut diff.findings);
    }

    let same_conditions =
        same_work && pairs.have_same_pin(old, new, "engine") && pairs.hardware_mismatch(old, new).is_none();
    compare_outputs(pairs, old, new, rules.same_output || same_conditions, &mut diff);
    diff
}

/// Whether the two cases of each pair were asked to do the same work. That holds between two runs. Within one run, the
/// sides differ in the setting `by_setting`, and any setting but the engine may change the work.
fn sides_do_the_same_work(pairs: &Pairs<'_>) -> bool {
    match pairs.by_setting {
        Some(setting) => setting == Setting::Engine.name(),
        None => true,
    }
}

/// Adds a finding for the first pair of prompt and generated token counts that only the new side has. It adds none if
/// the old side has no counts to compare with.
fn find_changed_token_counts(old: &GoldenCase, new: &GoldenCase, findings: &mut Vec<String>) {
    let old_counts = &old.tokens.0;
    if old_counts.is_empty() {
        return;
    }
    // Estimated prompts miss their length differently in each run. One that misses it by much is a mismatch.
    let ignores_prompts = has_estimated_lengths(old) || has_estimated_lengths(new);
    let comparable = |&(prompt, generated): &PromptAndGeneratedTokens| match prompt {
        Some(_) if ignores_prompts => (Some(0), generated),
        _ => (prompt, generated),
    };
    let known: BTreeSet<PromptAndGeneratedTokens> = old_counts.iter().map(comparable).collect();
    let Some(unexpected) = new.tokens.0.iter().find(|counts| !known.contains(&comparable(counts))) else { return };
    let expected: Vec<String> = old_counts.iter().map(show_token_counts).collect();
    findings.push(format!(
        "prompt+generated tokens went from {} to {}",
        expected.join(", "),
        show_token_counts(unexpected)
    ));
}

fn has_estimated_lengths(case: &GoldenCase) -> bool {
    case.details.as_ref().is_some_and(|details| details.lengths_estimated)
}

/// Returns a text such as `512+128`.
fn show_token_counts(counts: &PromptAndGeneratedTokens) -> String {
    let (prompt, generated) = *counts;
    format!("{}+{}", show_count(prompt), show_count(generated))
}

fn show_count(count: Option<u64>) -> String {
    match count {
        Some(count) => count.to_string(),
        None => "?".to_owned(),
    }
}

/// Adds a finding for each passing check, and each task's output, that only the old side has.
fn find_missing_checks_and_outputs(old: &GoldenCase, new: &GoldenCase, findings: &mut Vec<String>) {
    for (name, &passed_before) in &old.checks {
        if passed_before && !new.checks.contains_key(name) {
            findings.push(format!("the check `{name}` is no longer made"));
        }
    }
    for label in old.outputs.keys() {
        // The other outputs are those of rounds, of which a smaller budget may simply have fewer.
        let is_a_task = label.starts_with("task ");
        if is_a_task && !new.outputs.contains_key(label) {
            findings.push(format!("the output of {label} is missing"));
        }
    }
}
