//! Compiling each phase's question. For a `compare` line, that is which cases are held against which, and which
//! launches make up a block.
//!
//! A *contest* is a baseline's case and its rivals. A *lineup* is the launches of the contests that share any launch.
//!
//! # Warnings on a plan
//!
//! - `ignored-setting`: A setting has no effect in this phase, such as `retries` in a
//!   [comparison](compare.md#in-a-plan).

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::capacity::compile_search;
use super::joined_groups::JoinedGroups;
use super::schedule::launch_key;
use super::sources::Sources;
use crate::format::{
    Case, CaseId, Comparison, Contest, Lineup, Question, QuestionKind, Setting, SettingValue, Tuning, Workload,
};
use crate::language::{CompareLine, Diagnostic, Diagnostics, Phase};
use crate::util::{Sha256, grouped, text};

const DEFAULT_BUDGET: Duration = Duration::from_secs(600);

/// Returns the question of each phase that asks one. `cases` are all the cases of a plan without errors.
pub fn compile_questions(
    sources: Sources<'_>,
    cases: &[Case],
    mut tunings: BTreeMap<String, Tuning>,
    diagnostics: &mut Diagnostics,
) -> Vec<Question> {
    let mut questions = Vec::new();
    for phase in sources.plan.phases.iter().filter(|phase| phase.asks_a_question()) {
        let phase_cases: Vec<&Case> = cases.iter().filter(|case| case.key.phase == phase.name).collect();
        // All cases of a phase have the same budget.
        let budget = phase_cases.first().and_then(|case| case.config.settings.duration(Setting::Budget));
        let budget_ms = budget.unwrap_or(DEFAULT_BUDGET).as_millis() as u64;
        let mut ask = |kind| questions.push(Question { phase: phase.name.clone(), budget_ms, kind });
        if let Some(tuning) = tunings.remove(&phase.name) {
            ask(QuestionKind::Tune(tuning));
        }
        if let Some(line) = &phase.capacity {
            ask(QuestionKind::Capacity(compile_search(line, &phase_cases, sources)));
        }
        let Some(line) = &phase.compare else { continue };
        match compile_comparison(phase, line, &phase_cases) {
            Ok(comparison) => ask(QuestionKind::Compare(comparison)),
            Err(error) => diagnostics.push(error),
        }
        let has_servers = phase_cases.iter().any(|case| case.config.workload.is_served());
        if line.together == Some(true) && !has_servers {
            let workload = phase_cases.first().map_or(Workload::Bench, |case| case.config.workload);
            let message = format!("`together` has no effect on the {workload} workload, whose launches alternate");
            diagnostics.push(Diagnostic::warning("ignored-setting", line.span, message));
        }
    }
    questions
}

fn compile_comparison(phase: &Phase, line: &CompareLine, cases: &[&Case]) -> Result<Comparison, Diagnostic> {
    check_axis(phase, line, cases)?;
    let mut contests = Vec::new();
    for alike in grouped(cases.iter().copied(), |case| key_without(case, line.setting)) {
        contests.push(make_contest(line, &alike)?);
    }
    Ok(Comparison {
        setting: line.setting.name().to_owned(),
        baseline: line.baseline.clone(),
        together: line.together,
        lineups: make_lineups(cases, &contests),
        contests,
    })
}

/// Fails unless the phase gives the compared setting the baseline's value and at least one other.
fn check_axis(phase: &Phase, line: &CompareLine, cases: &[&Case]) -> Result<(), Diagnostic> {
    let CompareLine { span, setting, baseline, .. } = line;
    let written = cases.iter().filter_map(|case| case.key.settings.get(*setting)).map(SettingValue::to_string);
    let mut values = Vec::new();
    for same_value in grouped(written, String::clone) {
        values.push(same_value[0].clone());
    }
    if values.len() < 2 {
        let message = format!("`{setting}` is no axis of phase `{}`, so there is nothing to compare", phase.name);
        let help = "compare a setting that has two or more values, as in engine \"main\" \"pr\"";
        return Err(Diagnostic::error(*span, message).help(help));
    }
    if !values.contains(&baseline.to_string()) {
        let message = format!("the baseline `{baseline}` is not among the values of `{setting}` in this phase");
        let values: Vec<&str> = values.iter().map(String::as_str).collect();
        return Err(Diagnostic::error(*span, message).help(text::suggest_or_list(&baseline.to_string(), &values)));
    }
    Ok(())
}

/// Returns a digest that is equal for cases that differ only in one setting.
fn key_without(case: &Case, setting: Setting) -> Sha256 {
    let mut key = case.key.clone();
    key.settings.remove(setting);
    Sha256::of_json(&key)
}

/// Makes a contest of cases that differ only in the compared setting. Fails unless it has a baseline and a rival.
fn make_contest(line: &CompareLine, alike: &[&Case]) -> Result<Contest, Diagnostic> {
    let CompareLine { span, setting, baseline, .. } = line;
    let mut baseline_case = None;
    let mut rivals = Vec::new();
    for case in alike {
        if case.key.settings.get(*setting) == Some(baseline) {
            baseline_case = Some(case.id);
        } else {
            rivals.push(case.id);
        }
    }
    let name = &alike[0].name;
    let message = match baseline_case {
        Some(baseline) if !rivals.is_empty() => return Ok(Contest { baseline, rivals }),
        Some(_) => format!("no case differs from the baseline `{name}` only in `{setting}`"),
        None => format!("no case is like `{name}` apart from having {setting}={baseline}"),
    };
    let help = format!(
        "the sides may differ only in `{setting}`; to compare `args` or `env`, declare an engine for each side and set \
         them in its block"
    );
    Err(Diagnostic::error(*span, message).help(help))
}

/// Groups the cases into launches, and the launches into lineups, so that each contest lies within one lineup.
fn make_lineups(cases: &[&Case], contests: &[Contest]) -> Vec<Lineup> {
    let mut launches: Vec<Vec<CaseId>> = Vec::new();
    let mut launch_by_case = HashMap::new();
    for sharing in grouped(cases.iter().copied(), |case| launch_key(case)) {
        launch_by_case.extend(sharing.iter().map(|case| (case.id, launches.len())));
        launches.push(sharing.iter().map(|case| case.id).collect());
    }
    let mut joined = JoinedGroups::new(launches.len());
    for contest in contests {
        let its_launches: Vec<usize> = contest.cases().iter().map(|case| launch_by_case[case]).collect();
        joined.join(&its_launches);
    }

    let mut lineups = Vec::new();
    for launches in grouped(launches, |launch| joined.lowest_joined_with(launch_by_case[&launch[0]])) {
        lineups.push(Lineup { launches });
    }
    lineups
}
