//! Leaving out the gates that unchanged code would fail against a side of analysis version 1.
//!
//! A newer run is read again by that version's definitions, but that cannot undo a difference in what was sent.
//!
//! # Against an older golden or run
//!
//! A diff judges by the definitions of the older [analysis version](metrics.md). It reads the newer run again from its
//! samples, so a committed golden keeps passing, and the diff's figures may differ from the report's. A golden file
//! cannot be read again: if it is the newer side, the diff goes ahead and says so. Imported results have no version.
//! Runs or shards of different versions cannot go into one golden, and a golden of a higher version than this `plan`
//! computes exits 3 with "upgrade plan".
//!
//! A golden of version 1 has no `details`, which limits the diff until you bless a new run:
//!
//! - The number of requests: Failed requests are compared per launch, and raising `repetitions` can fail a case that
//!   has some.
//! - Retries: New ones are only a note.
//! - The counts of each check: Checks that sometimes failed are judged only through `check.NAME`.
//! - The `seed`: A new seed fails as a changed output.
//! - Each task's prompt: A changed output is undecided if the suite changed too.
//!
//! Some gates would fail unchanged code against a side of version 1. They are left out, each with a note:
//!
//! - Let a server answer tasks from its cache, which later runs clear or do not fill in the warm-up: Metrics that
//!   include a prompt's time.
//! - Had the same Poisson arrivals in every launch: Throughputs and `round_s` of such a case.
//! - Did not gate `e2e_tok_s` or `round_s` unasked: Those, if the golden has one launch of the case.
//!
//! Version 1 also took neither hidden reasoning under `thinking #false` nor a cut task for a mismatch. A run and its
//! report now do, but a diff against such a side does not.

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
