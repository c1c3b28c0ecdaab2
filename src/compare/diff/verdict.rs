//! Putting a diff together: comparing exact results and timings, adding notes, and drawing the verdict.
//!
//! A finding is an exact result that changed, and fails the diff. A doubt is a reason why the diff cannot pass although
//! nothing failed, and leaves it undecided.
//!
//! The exact results are those that should be equal on any machine, such as statuses, token counts and checks.

use std::collections::BTreeMap;

use super::changes::list_changes;
use super::context::describe_sides;
use super::exact::compare_exact_results;
use super::pairs::Pairs;
use super::result::{CaseDiff, Diff};
use super::rules::DiffRules;
use super::timing::compare_timings;
use super::unmatched;
use crate::format::{ImportSource, Status, Verdict};
use crate::metrics::TimingVerdict;
use crate::util::{Error, Result, text};

/// Compares the paired cases of two sides. It is an error if the sides have no case in common, or if timings are
/// compared and `rules` gates a metric that no case has.
pub fn compare(pairs: &Pairs<'_>, rules: &DiffRules) -> Result<Diff> {
    if pairs.matched().is_empty() {
        let help = if pairs.is_by_work() {
            "`plan extract` on the imported run writes a plan for the same work"
        } else {
            "cases match by phase, names and the settings that the plan sets; compare runs of one plan"
        };
        let mut lines = vec!["the two sides have no case in common".to_owned()];
        lines.extend(unmatched::explain_unmatched(pairs));
        return Err(Error::invalid(lines.join("\n")).help(help));
    }
    let mut diff = begin_with_exact_results(pairs, rules);
    if !rules.exact_only {
        add_unmet_requirements(pairs, rules, &mut diff.cases);
    }
    note_added_cases(pairs, &mut diff.notes);
    diff.notes.extend(unmatched::explain_unmatched(pairs));
    unmatched::note_matching_by_work(pairs, &mut diff.notes);
    note_left_out_cases(pairs, &mut diff.notes);
    note_imported_sides(pairs, &mut diff.notes);
    note_different_analysis_versions(pairs, &mut diff.notes);

    let timing_doubt = if rules.exact_only { None } else { compare_timings(pairs, rules, &mut diff)? };
    note_cases_without_old_figures(pairs, &mut diff.notes);
    gather_notes_of_cases(&mut diff);
    add_findings_for_added_cases(pairs, &mut diff.cases);
    add_doubts_for_skipped_baselines(pairs, &mut diff.cases);

    let contradiction = first_contradiction(pairs);
    if let Some(contradiction) = &contradiction {
        diff.notes.push(format!("See `plan verify`: {contradiction}."));
    }
    let case_doubt = diff.cases.iter().find_map(|case| case.doubt.clone());
    // The summary names only one doubt, so they are tried from the gravest to the mildest.
    let gravest_doubt = contradiction.or(case_doubt).or(timing_doubt);
    set_verdict(&mut diff, gravest_doubt, rules);
    Ok(diff)
}

/// Compares the exact results of each pair. The verdict and its summary are left for the caller to fill in.
pub(super) fn begin_with_exact_results(pairs: &Pairs<'_>, rules: &DiffRules) -> Diff {
    Diff {
        verdict: Verdict::Pass,
        summary: String::new(),
        launches_needed: None,
        imported: imported_sides(pairs),
        drift: None,
        cases: pairs.all.iter().map(|pair| compare_exact_results(pairs, pair, rules)).collect(),
        phases: Vec::new(),
        changes: list_changes(pairs),
        notes: Vec::new(),
        context: describe_sides(pairs),
    }
}

/// Moves the notes of each case to the diff's own.
pub(super) fn gather_notes_of_cases(diff: &mut Diff) {
    for case in &mut diff.cases {
        for note in case.notes.drain(..) {
            diff.notes.push(format!("{}: {note}.", case.name));
        }
    }
}

/// Adds a finding for each requirement that a case of the new side breaks, and a doubt for each that is not decided.
fn add_unmet_requirements(pairs: &Pairs<'_>, rules: &DiffRules, case_diffs: &mut [CaseDiff]) {
    for pair in pairs.matched() {
        let case_diff = &mut case_diffs[pair.position];
        if rules.untimed_phases.contains(&case_diff.phase) {
            continue;
        }
        for (verdict, description) in &pair.new.unmet_requirements {
            match verdict {
                Verdict::Fail => {
                    case_diff.findings.push(description.clone());
                    case_diff.broken_requirements += 1;
                }
                Verdict::Undecided | Verdict::Pass => {
                    case_diff.add_doubt(format!("in {}, {description}", pair.new.name))
                }
            }
        }
    }
}

/// Returns the source of each side, `old` or `new`, whose results were imported.
fn imported_sides(pairs: &Pairs<'_>) -> BTreeMap<&'static str, ImportSource> {
    let mut sources = BTreeMap::new();
    for (side, golden) in [("old", pairs.old), ("new", pairs.new)] {
        if let Some(source) = &golden.imported {
            sources.insert(side, source.clone());
        }
    }
    sources
}

fn note_added_cases(pairs: &Pairs<'_>, notes: &mut Vec<String>) {
    for case in &pairs.added {
        notes.push(format!("{} has nothing to be compared with; its status is {}.", case.name, case.status));
    }
}

fn note_left_out_cases(pairs: &Pairs<'_>, notes: &mut Vec<String>) {
    if !pairs.left_out.is_empty() {
        let names: Vec<&str> = pairs.left_out.iter().map(|case| case.name.as_str()).collect();
        notes.push(format!("No case is compared with {}.", names.join(", ")));
    }
}

fn note_imported_sides(pairs: &Pairs<'_>, notes: &mut Vec<String>) {
    for (side, golden) in [("old", pairs.old), ("new", pairs.new)] {
        if let Some(source) = &golden.imported {
            notes.push(format!("The {side} side is {source}; plan did not measure it."));
        }
    }
}

/// Adds a note if the sides' metrics were computed by different definitions, which happens where the newer side is a
/// golden file. The diff goes ahead all the same.
fn note_different_analysis_versions(pairs: &Pairs<'_>, notes: &mut Vec<String>) {
    let old_version = pairs.old.analysis;
    let new_version = pairs.new.analysis;
    if old_version != new_version && pairs.old.imported.is_none() && pairs.new.imported.is_none() {
        notes.push(format!(
            "The old side's figures are of analysis version {old_version} and the new side's of version {new_version}, \
             so a metric may be defined differently on the two sides, or be missing from one. A golden file cannot be \
             read again by older definitions, but its run can."
        ));
    }
}

/// Adds a note for each paired case that failed or was a mismatch on the old side, and so has no sound figures.
fn note_cases_without_old_figures(pairs: &Pairs<'_>, notes: &mut Vec<String>) {
    for pair in pairs.matched() {
        // Statuses are ordered from best to worst.
        if pair.old.status > Status::Partial {
            notes.push(format!(
                "The figures of {} are not compared: its status was {}, and is {}.",
                pair.new.name, pair.old.status, pair.new.status
            ));
        }
    }
}

/// Adds a finding for each case that only the new side has and that did not go well. It adds none if the new side is
/// blessed, which means that it was read from a golden file, whose failures someone has accepted.
fn add_findings_for_added_cases(pairs: &Pairs<'_>, case_diffs: &mut Vec<CaseDiff>) {
    if pairs.new.blessed {
        return;
    }
    for case in &pairs.added {
        if case.status.is_finding() {
            let mut case_diff = CaseDiff::empty(case);
            case_diff.findings.push(format!("it is new, and its status is {}", case.status));
            case_diffs.push(case_diff);
        }
    }
}

/// Keeps a plan from passing a case by skipping its baseline. A case that did not go well has a finding already.
fn add_doubts_for_skipped_baselines(pairs: &Pairs<'_>, case_diffs: &mut Vec<CaseDiff>) {
    for case in &pairs.with_skipped_baseline {
        if !case.status.is_finding() {
            let mut case_diff = CaseDiff::empty(case);
            case_diff.add_doubt(format!("{} cannot be judged, because its baseline was skipped", case.name));
            case_diffs.push(case_diff);
        }
    }
}

/// Describes the first place where the figures of an imported side disagree with each other, if there is one.
fn first_contradiction(pairs: &Pairs<'_>) -> Option<String> {
    let first = pairs.old.contradictions.first().or(pairs.new.contradictions.first())?;
    Some(format!("an imported side contradicts itself, as in {first}"))
}

/// Sets the diff's verdict and summary from its cases. The doubt counts only if no case failed.
fn set_verdict(diff: &mut Diff, doubt: Option<String>, rules: &DiffRules) {
    let total = text::counted(diff.cases.len(), "case");
    if let Some(failures) = describe_failures(&diff.cases, &total) {
        diff.verdict = Verdict::Fail;
        diff.summary = failures;
    } else if let Some(doubt) = doubt {
        diff.verdict = Verdict::Undecided;
        diff.summary = doubt;
    } else if rules.exact_only {
        diff.verdict = Verdict::Pass;
        diff.summary = format!("the exact results of {total} hold; timings were not compared");
    } else {
        diff.verdict = Verdict::Pass;
        diff.summary = format!("the exact results of {total} hold, and no gated metric is worse beyond its tolerance");
        let untimed = diff.cases.iter().filter(|case| case.metrics.is_empty()).count();
        if untimed > 0 {
            diff.summary += &format!("; {} had no timings to compare", text::counted(untimed, "case"));
        }
        let better = diff.cases.iter().filter(|case| case.has_timing(TimingVerdict::Better)).count();
        if better > 0 {
            diff.summary = format!("{better} of {total} got better, {}", diff.summary);
        }
    }
}

/// Says how many cases failed and in what way, or returns `None` if none did. `total` is a text such as "3 cases".
fn describe_failures(cases: &[CaseDiff], total: &str) -> Option<String> {
    let count = |holds: &dyn Fn(&CaseDiff) -> bool| cases.iter().filter(|case| holds(case)).count();
    let failures = [
        (count(&|case| case.findings.len() > case.broken_requirements), "changed in an exact result"),
        (count(&|case| case.broken_requirements > 0), "broke a requirement"),
        (count(&|case| case.has_timing(TimingVerdict::Worse)), "got worse beyond the tolerance"),
    ];
    let mut clauses = Vec::new();
    for (count, what) in failures.into_iter().filter(|(count, _)| *count > 0) {
        clauses.push(if clauses.is_empty() { format!("{count} of {total} {what}") } else { format!("{count} {what}") });
    }
    if clauses.is_empty() { None } else { Some(clauses.join(", and ")) }
}
