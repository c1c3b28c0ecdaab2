//! Leaving out the gates that unchanged code would fail against a side of analysis version 1.
//!
//! A newer run is read again by that version's definitions, but that cannot undo a difference in what was sent.

use super::pairs::{MatchedPair, Pairs};
use super::result::CaseDiff;
use super::rules::DiffRules;
use crate::compare::golden::{Golden, GoldenCase};
use crate::format::golden::CaseDetails;
use crate::format::metric::Metric;
use crate::format::{FIRST_ANALYSIS, FigureName};
use crate::metrics::{MetricGate, ignores_the_prompt};

/// Takes those gates out of `gates`, and adds a note on each.
pub fn drop_unfair_gates(
    pairs: &Pairs<'_>,
    pair: &MatchedPair<'_>,
    rules: &DiffRules,
    gates: &mut Vec<MetricGate>,
    case_diff: &mut CaseDiff,
) {
    let mut kept = Vec::new();
    for gate in gates.drain(..) {
        match why_unfair(&gate, pairs, pair, rules) {
            Some(reason) => case_diff.notes.push(format!("{} is not compared, because {reason}", gate.metric)),
            None => kept.push(gate),
        }
    }
    *gates = kept;
}

fn why_unfair(gate: &MetricGate, pairs: &Pairs<'_>, pair: &MatchedPair<'_>, rules: &DiffRules) -> Option<&'static str> {
    let only_one_side_has = |flag: fn(&CaseDetails) -> bool| match (has(pair.old, flag), has(pair.new, flag)) {
        (false, true) => is_of_first_analysis(pairs.old),
        (true, false) => is_of_first_analysis(pairs.new),
        _ => false,
    };
    if !ignores_the_prompt(&gate.metric) && only_one_side_has(|details| details.cache_cleared) {
        return Some("the run of analysis version 1 timed prompts that the server may have cached; bless a new run");
    }
    if follows_the_arrivals(&gate.metric) && only_one_side_has(|details| details.arrivals_vary) {
        return Some("the run of analysis version 1 had the same Poisson arrivals in every launch; bless a new run");
    }
    // The first release gated nothing in such a case, so a plan had no reason to launch it more than once.
    let is_old_golden = pairs.old.blessed && is_of_first_analysis(pairs.old);
    let choice = pair.gate_choice(rules);
    if is_old_golden && choice.is_fallback(gate) && choice.old.launches_with(&gate.metric) == 1 {
        return Some("the golden has only one launch of it; bless a run with more");
    }
    None
}

/// Whether a metric follows the number of requests that happened to arrive in a second, under an open load.
fn follows_the_arrivals(metric: &str) -> bool {
    let Some(metric) = Metric::named(FigureName::parse(metric).metric) else { return false };
    matches!(
        metric,
        Metric::TotalGenTokS
            | Metric::TotalPromptTokS
            | Metric::TotalPrefillTokS
            | Metric::TotalDecodeTokS
            | Metric::TasksPerHour
            | Metric::RoundS
            | Metric::AchievedReqS
            | Metric::GoodputReqS
    )
}

fn has(case: &GoldenCase, flag: fn(&CaseDetails) -> bool) -> bool {
    case.details.as_ref().is_some_and(flag)
}

fn is_of_first_analysis(side: &Golden) -> bool {
    side.analysis == FIRST_ANALYSIS && side.imported.is_none()
}
