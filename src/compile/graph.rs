//! Compiling a whole plan: the cases of every phase, the inputs that they use, and the steps that run them.
//!
//! A layer is what one block of the plan says: `defaults`, a phase, or a `case` block within a phase.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::case::{CaseCompiler, CompiledCase};
use super::draft::CaseDraft;
use super::sources::Sources;
use super::workload_checks::warn_of_small_default_server;
use super::{best_of, expand, gate_checks, identity, limits, question, schedule, tuning};
use crate::format::{Case, GRAPH_FORMAT, Graph, InputName, StoredPins, Tuning, Unpinned};
use crate::language::{BestOf, Diagnostic, Diagnostics, Phase, Plan, inputs_first};
use crate::util::Sha256;

/// Compiles a plan into a graph. The graph is complete only if no error was added to `diagnostics`.
pub fn compile(sources: Sources<'_>, diagnostics: &mut Diagnostics) -> Graph {
    let plan = sources.plan;
    let (mut cases, mut tunings) = Default::default();
    match limits::check_plan_size(plan) {
        Ok(()) => {
            (cases, tunings) = compile_phases(sources, diagnostics);
            expand::warn_of_unused_defaults(plan, diagnostics);
        }
        Err(too_large) => diagnostics.push(too_large),
    }
    // Cases that had errors are missing, and might have given a gated metric or been a baseline.
    let mut questions = Vec::new();
    if diagnostics.errors() == 0 {
        gate_checks::check_gates(&cases, sources.suites, diagnostics);
        gate_checks::check_requirements(&cases, sources.suites, diagnostics);
        questions = question::compile_questions(sources, &cases, tunings, diagnostics);
    }
    if plan.phases.is_empty() && diagnostics.errors() == 0 {
        let error = Diagnostic::error(None, "the plan has no phase, so there is nothing to measure");
        diagnostics.push(error.help("add phase \"name\" { workload \"bench\"; engine \"…\"; model \"…\" }"));
    }

    let inputs = needed_inputs(plan, &cases);
    // The graph keeps only the pins that it needs, and lists the inputs that still lack one.
    let mut pins = sources.pins.clone();
    pins.retain(|input| inputs.contains(input));
    let mut unpinned = Vec::new();
    for input in &inputs {
        if !pins.contains(input) {
            unpinned.push(Unpinned { item: input.clone(), declared: identity::describe_declaration(plan, input) });
        }
    }
    Graph {
        format: GRAPH_FORMAT,
        campaign: plan.name.clone(),
        seed: plan.seed,
        platform: sources.host.platform.clone(),
        notes: plan.notes.clone(),
        unpinned,
        pins: StoredPins::new(pins),
        steps: schedule::build_steps(plan, &inputs, &cases, &questions),
        cases,
        questions,
    }
}

/// Returns the cases of all phases, in the order of the plan. An ordinary phase gets a case for each combination of its
/// settings. A `best-of` phase gets cases that measure again the winners of the earlier phases that it names. A
/// `tune` phase gets its baselines, and its space is returned under its name.
fn compile_phases(sources: Sources<'_>, diagnostics: &mut Diagnostics) -> (Vec<Case>, BTreeMap<String, Tuning>) {
    let mut tunings = BTreeMap::new();
    let plan = sources.plan;
    let mut compiler = CaseCompiler::new(sources);
    let mut cases = Vec::new();
    // A compiled case is a case together with its draft. A `best-of` phase needs both for each case that it ranks.
    let mut kept_for_ranking: Vec<CompiledCase<'_>> = Vec::new();

    for phase in &plan.phases {
        if let Some(best_of) = &phase.best_of {
            let ranked = cases_ranked_by(best_of, &kept_for_ranking);
            let best_of_cases = best_of::compile_phase(phase, best_of, &ranked, &mut compiler, diagnostics);
            cases.extend(best_of_cases);
        } else if let Some(line) = &phase.tune {
            if let Some((baselines, tuning)) = tuning::compile_phase(sources, phase, line, diagnostics) {
                cases.extend(baselines);
                tunings.insert(phase.name.clone(), tuning);
            }
        } else {
            let ranked_drafts = compile_ordinary_phase(phase, &mut compiler, &mut cases, diagnostics);
            let own_cases = &cases[cases.len() - ranked_drafts.len()..];
            for (case, draft) in own_cases.iter().cloned().zip(ranked_drafts) {
                kept_for_ranking.push(CompiledCase { case, draft, dropped_a_default: false });
            }
        }
    }
    (cases, tunings)
}

/// Picks from `earlier_cases` those of the phases that a `best-of` line names.
fn cases_ranked_by<'c, 'p>(best_of: &BestOf, earlier_cases: &'c [CompiledCase<'p>]) -> Vec<&'c CompiledCase<'p>> {
    let mut ranked = Vec::new();
    for earlier in earlier_cases {
        if best_of.phases.contains(&earlier.case.key.phase) {
            ranked.push(earlier);
        }
    }
    ranked
}

/// Whether the `best-of` line of any phase names `phase`.
fn is_ranked_by_a_best_of(plan: &Plan, phase: &Phase) -> bool {
    for other in &plan.phases {
        if let Some(best_of) = &other.best_of
            && best_of.phases.contains(&phase.name)
        {
            return true;
        }
    }
    false
}

/// Adds a phase's cases to `cases`, with only one for each key, because a diff could not tell two cases with one key
/// apart. Returns the draft of each if a `best-of` phase ranks them, and otherwise none.
///
/// Duplicates are expected where `defaults` gives several values to a setting that a case's engine cannot honour. The
/// setting has then been dropped from each of those cases, with a warning, which leaves them all alike. So a duplicate
/// that lost any default is merged with the earlier case. Any other is an error, and the cases after it are left out;
/// but if a `case` block of the phase has errors already, only the duplicate is left out, and nothing is reported.
fn compile_ordinary_phase<'p>(
    phase: &'p Phase,
    compiler: &mut CaseCompiler<'p>,
    cases: &mut Vec<Case>,
    diagnostics: &mut Diagnostics,
) -> Vec<CaseDraft<'p>> {
    let sources = compiler.sources;
    let drafts = expand::draft_phase(sources, phase, diagnostics);
    let server_needs = compiler.size_servers(&drafts);
    // A `case` block with an error may have lost the very setting that made it differ from the others.
    let a_case_block_has_errors = phase.case_blocks.values().any(|layer| layer.flawed);
    let is_ranked = is_ranked_by_a_best_of(sources.plan, phase);
    let mut position_by_key: HashMap<Sha256, usize> = HashMap::new();
    let mut ranked_drafts: BTreeMap<usize, CaseDraft<'p>> = BTreeMap::new();
    let mut has_duplicate_error = false;

    for draft in drafts {
        // Later drafts are still compiled after a duplicate, so that their own errors are reported.
        let compiled = compiler.compile_draft(draft, &server_needs, diagnostics).filter(|_| !has_duplicate_error);
        let Some(CompiledCase { mut case, draft, dropped_a_default }) = compiled else { continue };
        if let Some(previous) = cases.last() {
            case.share_memory_with(previous);
        }
        let position = *position_by_key.entry(Sha256::of_json(&case.key)).or_insert(cases.len());
        match cases.get_mut(position) {
            None => cases.push(case),
            // The later case replaces a skipped one, so the case that is kept is skipped only if all of them are.
            Some(earlier) if dropped_a_default && earlier.skipped.is_some() => *earlier = case,
            Some(_) if dropped_a_default || a_case_block_has_errors => continue,
            Some(earlier) => {
                let message = format!("cases `{}` and `{}` have the same settings", earlier.name, case.name);
                let help = "remove one; to measure a case more often, raise `launches`";
                diagnostics.push(Diagnostic::error(phase.span, message).help(help));
                has_duplicate_error = true;
                continue;
            }
        }
        warn_of_small_default_server(&draft, &cases[position], sources.suites, diagnostics);
        if is_ranked {
            ranked_drafts.insert(position, draft);
        }
    }
    ranked_drafts.into_values().collect()
}

/// Lists the engines, models and suites that the cases use or that those are made from. Each input comes after the
/// inputs that it is made from. A skipped case has no configs, and so needs no input.
fn needed_inputs(plan: &Plan, cases: &[Case]) -> Vec<InputName> {
    let mut used = BTreeSet::new();
    for case in cases {
        for config in case.configs() {
            used.extend(config.inputs());
        }
    }
    let mut ordered = Vec::new();
    for input in &used {
        // This appends whatever the input is made from and then the input, leaving out any that are listed already.
        inputs_first(plan, input, &mut ordered);
    }
    ordered
}
