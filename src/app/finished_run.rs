//! What `plan run` and `plan rerun` do once the measuring is over: read the run back, show it and judge it.

use std::path::Path;

use super::user::{EarlyResult, User};
use crate::compare::diff::{self, Diff, DiffRules, DiffSide};
use crate::compare::golden::Golden;
use crate::format::Verdict;
use crate::report::{Report, ReportedDecision};
use crate::util::{Result, text};
use crate::verify::RunSet;

/// The earlier results that a new run is compared with, and the rules of that comparison.
#[derive(Clone, Copy)]
pub struct RunBaseline<'a> {
    /// A golden file, or an earlier run.
    pub side: DiffSide<'a>,
    pub rules: &'a DiffRules,
    /// Whether the new run repeats it. The answers to their questions are then compared, and not judged by themselves.
    pub is_repeated: bool,
}

/// Reads the run in `folder` and shows its results. If there is a baseline, it also shows the diff against that.
///
/// A run that is not sealed is an error, but what it has measured is shown first.
pub fn read_and_show(folder: &Path, baseline: Option<RunBaseline<'_>>, user: &dyn User) -> Result<Verdict> {
    user.say(&format!("the run is in {}\n", folder.display()));
    let runs = RunSet::open(folder)?;
    let report = Report::from_runs(std::slice::from_ref(&runs))?;
    user.show_result(EarlyResult::RunReport(&report))?;
    runs.require_sealed()?;

    // A golden file says which failures are expected, and the diff against it reports any other.
    let expects_failures = baseline.is_some_and(|baseline| baseline.side.golden.blessed);
    let failures = if expects_failures { 0 } else { report.count_failed_cases() };
    let mut verdicts = vec![judge_requirements(&report, user)];
    if failures > 0 {
        verdicts.push(Verdict::Fail);
    }
    if let Some(baseline) = baseline {
        verdicts.push(compare_and_show(&runs, &report, baseline, user)?);
        if failures > 0 {
            user.say(&format!("{} did not go well, whatever the diff says", text::counted(failures, "case")));
        }
    }
    match baseline {
        Some(RunBaseline { side: DiffSide { run: Some(original), .. }, rules, is_repeated: true }) => {
            verdicts.push(compare_answers([original, &runs], rules, user)?);
        }
        _ => verdicts.extend(report.decisions.iter().map(|decision| decision.verdict)),
    }
    Ok(verdicts.into_iter().fold(Verdict::Pass, Verdict::max))
}

/// Returns the worst verdict on any requirement of an ordinary phase, and names the first that has it.
fn judge_requirements(report: &Report, user: &dyn User) -> Verdict {
    let Some((case, judged)) = report.worst_requirement() else { return Verdict::Pass };
    if judged.verdict() != Verdict::Pass {
        user.present(&format!("{}: in {}, {judged}", text::variant_name(&judged.verdict()), case.name));
    }
    judged.verdict()
}

/// Shows the diff of a run against the baseline, and returns its verdict.
fn compare_and_show(runs: &RunSet, report: &Report, baseline: RunBaseline<'_>, user: &dyn User) -> Result<Verdict> {
    let mut rules = DiffRules { is_of_a_rerun: baseline.is_repeated, ..baseline.rules.clone() };
    if baseline.is_repeated && !report.decisions.is_empty() {
        rules.untimed_phases = report.decisions.iter().map(|decision| decision.phase.clone()).collect();
        rules.exact_only |= report.cases.iter().all(|case| report.has_decision_on(case));
    }
    let measured = Golden::from_run(runs)?;
    let diff = diff::compare_sides(baseline.side, DiffSide { golden: &measured, run: Some(runs) }, &rules)?;
    user.show_result(EarlyResult::RunDiff(&diff))?;
    if let Some(original) = baseline.side.run.filter(|_| baseline.is_repeated && diff.has_only_open_timings()) {
        user.present(&advise_on_open_timings(&diff, [original, runs])?);
    }
    Ok(diff.verdict)
}

/// Most reruns end like this, since two runs seldom have the same machine in the same state.
fn advise_on_open_timings(diff: &Diff, runs: [&RunSet; 2]) -> Result<String> {
    let [original, _] = runs;
    let runs = text::shell_quoted(&runs.map(|run| run.path.display().to_string()));
    let mut advice = format!(
        "\nThe rerun did the same work, and its exact results hold: statuses, token counts and any checks. Only its timings\n\
         are undecided, which gives exit code 3. To judge the two runs again, without measuring:\n  \
         plan diff {runs} --exact-only      # leaves the timings out"
    );
    // On other hardware, no tolerance gives a verdict.
    if diff.launches_needed.is_some() {
        advice += &format!(
            "\n  plan diff {runs} --tolerance 25%   # asks only whether it is far slower, which may stay open too"
        );
        advice += if has_high_variation(original)? {
            "\nThe original's own figures vary widely (`high-variation`), so another rerun is unlikely to decide them."
        } else {
            "\nAnother rerun on a quieter machine may decide them."
        };
    }
    Ok(advice)
}

fn has_high_variation(run: &RunSet) -> Result<bool> {
    let report = Report::from_runs(std::slice::from_ref(run))?;
    Ok(report.cases.iter().flat_map(|case| &case.result.warnings).any(|warning| warning.code == "high-variation"))
}

/// Shows each answer of a rerun beside the original's. They pass if they agree, and fail if they contradict each other.
fn compare_answers(runs: [&RunSet; 2], rules: &DiffRules, user: &dyn User) -> Result<Verdict> {
    let mut worst = Verdict::Pass;
    let [originals, repeats] = runs.map(|run| ReportedDecision::of_run(run, 0, rules));
    for (before, now) in originals?.iter().zip(&repeats?) {
        let agreement = before.agreement_with(now, rules);
        user.show_result(EarlyResult::RepeatedAnswer { answers: [before, now], agreement })?;
        worst = worst.max(agreement);
    }
    Ok(worst)
}
