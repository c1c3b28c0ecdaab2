//! Comparing two sides by the same definitions of their metrics, which are those of the older analysis version.

use std::collections::BTreeSet;

use super::pairs::Pairs;
use super::result::Diff;
use super::rules::DiffRules;
use super::verdict::compare;
use crate::compare::golden::{Golden, OpenedSide};
use crate::util::Result;
use crate::verify::RunSet;

/// The results of one side of a diff.
#[derive(Clone, Copy)]
pub struct DiffSide<'a> {
    pub golden: &'a Golden,
    /// The run that the golden was made from, or `None` for a golden file.
    pub run: Option<&'a RunSet>,
}

impl<'a> From<&'a OpenedSide> for DiffSide<'a> {
    fn from(opened: &'a OpenedSide) -> Self {
        Self { golden: &opened.golden, run: opened.run.as_ref() }
    }
}

/// Compares the cases of two sides. A run of a newer analysis version than the other side's is first read again by the
/// older definitions.
pub fn compare_sides(old: DiffSide<'_>, new: DiffSide<'_>, rules: &DiffRules) -> Result<Diff> {
    let mut wanted_figures = old.golden.other_gated_figures();
    wanted_figures.extend(new.golden.other_gated_figures());
    wanted_figures.extend(rules.gates.other_figures().cloned());
    let old_read_again = read_again(old, new.golden, &wanted_figures)?;
    let new_read_again = read_again(new, old.golden, &wanted_figures)?;
    let old_golden = old_read_again.as_ref().unwrap_or(old.golden);
    let new_golden = new_read_again.as_ref().unwrap_or(new.golden);

    let mut diff = compare(&Pairs::between(old_golden, new_golden), rules)?;
    if old_golden.analysis != old.golden.analysis || new_golden.analysis != new.golden.analysis {
        diff.notes.push(describe_older_definitions(old_golden.analysis));
    }
    Ok(diff)
}

/// Compares the cases of one run that differ only in `setting` with the one that has the value `baseline`.
pub fn compare_within(side: DiffSide<'_>, setting: &str, baseline: &str, rules: &DiffRules) -> Result<Diff> {
    let mut wanted_figures = side.golden.other_gated_figures();
    wanted_figures.extend(rules.gates.other_figures().cloned());
    let with_figures = read_again(side, side.golden, &wanted_figures)?;
    compare(&Pairs::within(with_figures.as_ref().unwrap_or(side.golden), setting, baseline)?, rules)
}

/// Makes the golden of a run again, with the `wanted_figures` and by the definitions of `other` if those are older.
/// Returns `None` if that would change nothing, or if the side is a golden file.
fn read_again(side: DiffSide<'_>, other: &Golden, wanted_figures: &BTreeSet<String>) -> Result<Option<Golden>> {
    let analysis = if has_newer_definitions(side.golden, other) { other.analysis } else { side.golden.analysis };
    match side.run {
        Some(run) if analysis != side.golden.analysis || !wanted_figures.is_empty() => {
            Golden::from_run_as_of(run, analysis, wanted_figures).map(Some)
        }
        _ => Ok(None),
    }
}

/// Whether `golden` defines its metrics by a later version than `other`. Imported results follow no version of `plan`.
pub fn has_newer_definitions(golden: &Golden, other: &Golden) -> bool {
    golden.imported.is_none() && other.imported.is_none() && golden.analysis > other.analysis
}

/// Returns the note for a diff in which one side was read again by this analysis version.
pub fn describe_older_definitions(analysis: u32) -> String {
    format!(
        "One side is of analysis version {analysis}, so both are judged by its definitions, and figures may differ \
         from those of a report."
    )
}
