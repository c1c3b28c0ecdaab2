//! Compiling a `best-of` phase, which measures the winner of earlier phases again.
//!
//! The winner is known only during the run. So each case of such a phase holds a candidate for every case that it
//! ranks: the complete configuration to run if that case wins.

use std::collections::HashMap;

use super::best_of_metric::RankedMetric;
use super::case::{CaseCompiler, CompiledCase};
use super::draft::CaseDraft;
use super::expand;
use super::workload_checks::warn_of_small_default_server;
use crate::format::setting::SettingRole;
use crate::format::{
    BestOfChoice, BestOfRule, Binding, Candidate, Case, CaseId, CaseKey, CommandLine, Extras, Setting, SettingValue,
    Settings,
};
use crate::language::{BestOf, Diagnostic, Diagnostics, Phase};
use crate::util::Sha256;

/// Returns the cases of a `best-of` phase. `ranked_cases` are the cases of the phases that it names.
///
/// The settings in `per=` divide the ranked cases into groups, each with its own winner. The phase gets a case for
/// each group and each combination of its own axes.
pub fn compile_phase(
    phase: &Phase,
    best_of: &BestOf,
    ranked_cases: &[&CompiledCase<'_>],
    compiler: &mut CaseCompiler<'_>,
    diagnostics: &mut Diagnostics,
) -> Vec<Case> {
    // `better` says whether a higher or a lower value wins. It is missing if nothing is ranked, or after an error.
    let metric =
        RankedMetric { span: best_of.span, name: &best_of.metric, better: best_of.better, owner: "these phases have" };
    let configs = Vec::from_iter(ranked_cases.iter().map(|ranked| &ranked.case.config));
    let Some(better) = metric.direction(&configs, compiler.sources.suites, diagnostics) else {
        return Vec::new();
    };
    let mut cases: Vec<Case> = Vec::new();
    let mut position_by_name: HashMap<String, usize> = HashMap::new();

    for ranked in ranked_cases {
        if ranked.case.skipped.is_some() {
            continue;
        }
        let ranked_settings = &ranked.case.config.settings;
        let group_settings = ranked_settings.filtered(|setting| best_of.per.contains(&setting));

        // These are the drafts that the phase would run if `ranked` won.
        for mut draft in expand::draft_best_of_phase(compiler.sources, &ranked.draft, phase, diagnostics) {
            let phase_settings = settings_set_by_phase(&draft);
            refuse_setting_in_per(best_of, &draft, &phase_settings, diagnostics);
            let changes_no_setting = phase_settings.iter().next().is_none();
            if changes_no_setting {
                draft.inherited = context_and_slots(ranked_settings);
            }
            let name = case_name(&draft, &group_settings);
            let key = case_key(best_of, &draft, &group_settings, &phase_settings);

            // Each candidate is compiled alone, because it will have its launches to itself.
            let Some(compiled) = compiler.compile_alone(draft, diagnostics) else { continue };
            let candidate = compiled.case;
            warn_of_small_default_server(&compiled.draft, &candidate, compiler.sources.suites, diagnostics);

            // Candidates with the same name belong to one case, which the first of them creates.
            let known_position = position_by_name.get(&name).copied();
            let position = known_position.unwrap_or(cases.len());
            if known_position.is_none() {
                position_by_name.insert(name.clone(), position);
                cases.push(Case {
                    // The JSON of the key is a stored format, since the id is made from it.
                    id: CaseId(Sha256::of_json(&key)),
                    name,
                    key,
                    // The case stays skipped only if all of its candidates are.
                    skipped: candidate.skipped.clone(),
                    config: candidate.config.clone(),
                    choice: Some(BestOfChoice { better, candidates: Vec::new() }),
                    examples: Vec::new(),
                });
            }
            if candidate.skipped.is_none() {
                add_candidate(&mut cases[position], ranked.case.id, &candidate);
            }
        }
    }
    cases
}

/// Returns the settings that the `best-of` phase sets itself, as opposed to those that it takes from the winner.
/// Settings that only say how long to measure, such as `launches`, are left out.
fn settings_set_by_phase(draft: &CaseDraft<'_>) -> Settings {
    let mut settings = Settings::default();
    for (setting, value) in draft.settings.known() {
        if draft.layers.is_set_by_this_phase(setting) && setting.info().role != SettingRole::Budget {
            settings.set(setting, value.clone());
        }
    }
    settings
}

/// Reports the first setting that the phase sets although `per=` names it.
fn refuse_setting_in_per(
    best_of: &BestOf,
    draft: &CaseDraft<'_>,
    phase_settings: &Settings,
    diagnostics: &mut Diagnostics,
) {
    for (setting, _) in phase_settings.known() {
        if best_of.per.contains(&setting) {
            let message = format!("`{setting}` tells the winners apart, so this phase cannot set it");
            diagnostics.push(Diagnostic::error(draft.span(setting), message).help("remove it here, or from per="));
            return;
        }
    }
}

/// Returns a ranked case's `context` and `slots`. A phase that changes no setting inherits them, so that it starts the
/// same server again, even if that was made larger to suit other cases of the same launch.
fn context_and_slots(ranked_settings: &Settings) -> Settings {
    ranked_settings.filtered(|setting| matches!(setting, Setting::Context | Setting::Slots))
}

/// Returns the draft's name, followed by the values that its group has for the settings in `per=`.
fn case_name(draft: &CaseDraft<'_>, group_settings: &Settings) -> String {
    let mut name = draft.name();
    for (setting, value) in group_settings.known() {
        name = format!("{name}/{setting}={value}");
    }
    name
}

/// Returns the key by which diffs match the case. It holds nothing that depends on which case wins.
fn case_key(best_of: &BestOf, draft: &CaseDraft<'_>, group_settings: &Settings, phase_settings: &Settings) -> CaseKey {
    let mut settings = group_settings.clone();
    for (setting, value) in phase_settings.known() {
        settings.set(setting, value.clone());
    }
    let mut extras = Extras::default();
    for layer in draft.layers.of_this_phase() {
        extras.add(&layer.extras);
    }
    let rule = BestOfRule {
        phases: best_of.phases.clone(),
        metric: best_of.metric.clone(),
        per: best_of.per.iter().map(Setting::to_string).collect(),
    };
    CaseKey {
        phase: draft.phase.name.clone(),
        settings,
        extras: extras.into(),
        best_of: Some(rule.into()),
        tuning: None,
    }
}

/// Records that `case` is run as `candidate` if the case with the id `ranked_id` wins. This gives the case a new id,
/// and it is no longer skipped.
///
/// Until the winner is chosen, the case shows only the settings on which its candidates agree, and no command or
/// binding. It is given as many launches as the candidate with the most.
fn add_candidate(case: &mut Case, ranked_id: CaseId, candidate: &Case) {
    let settings_so_far = &case.config.settings;
    let candidate_settings = &candidate.config.settings;
    let launches =
        settings_so_far.int_or_zero(Setting::Launches).max(candidate_settings.int_or_zero(Setting::Launches));
    let mut agreed =
        settings_so_far.filtered(|setting| settings_so_far.get(setting) == candidate_settings.get(setting));
    agreed.set(Setting::Launches, SettingValue::Int(launches));

    case.config.settings = agreed;
    case.config.command = CommandLine::default();
    case.config.client = None;
    case.config.binding = Binding::default();
    case.skipped = None;
    // The id takes in every candidate in turn. The shape of this tuple is a stored format.
    case.id = CaseId(Sha256::of_json(&(case.id, ranked_id, candidate.id)));
    if let Some(choice) = &mut case.choice {
        choice.candidates.push(Candidate { source: ranked_id, config: candidate.config.clone() });
    }
}
