//! A policy that responds to what it measures: all cases race side by side, and the fastest is then launched again.

use crate::campaign::{LaunchSpec, Ledger, Policy, Step};
use crate::format::metric::Metric;
use crate::format::{CaseId, LaunchId, Setting};

/// A campaign of this name is run under this policy.
pub const RACE_CAMPAIGN: &str = "race";

const RACE_BLOCK: u32 = 0;
const CONFIRMATION_BLOCK: u32 = 1;

pub struct Race;

impl Policy for Race {
    fn next(&self, ledger: &Ledger) -> Step {
        if let Some(case) = case_to_start(ledger) {
            return Step::Start(LaunchSpec { id: unused_launch_id(ledger), block: RACE_BLOCK, cases: vec![case] });
        }
        if let Some(step) = step_for_open_launches(ledger) {
            return step;
        }
        let is_confirmed = ledger.ended_launches().iter().any(|launch| launch.spec.block == CONFIRMATION_BLOCK);
        match fastest_case(ledger) {
            Some(winner) if !is_confirmed => Step::Launch(LaunchSpec {
                id: unused_launch_id(ledger),
                block: CONFIRMATION_BLOCK,
                cases: vec![winner],
            }),
            _ => Step::Done,
        }
    }
}

/// Finds a case that has no open launch, and whose ended launches, if it has any, were all interrupted.
fn case_to_start(ledger: &Ledger) -> Option<CaseId> {
    for (case, _) in ledger.planned_cases() {
        let is_racing = ledger.open_launches().any(|launch| launch.spec.cases == [case.id]);
        let has_raced =
            ledger.ended_launches().iter().any(|launch| launch.spec.cases == [case.id] && !launch.interrupted);
        if !is_racing && !has_raced {
            return Some(case.id);
        }
    }
    None
}

/// Gives one round to the launch that has had the fewest, or stops it if all have had the plan's `repetitions`.
/// Returns `None` if no launch is open. Every launch of this policy has exactly one case.
fn step_for_open_launches(ledger: &Ledger) -> Option<Step> {
    let launch = ledger.open_launches().min_by_key(|launch| launch.cases[0].rounds)?;
    let case = launch.spec.cases[0];
    let round = launch.cases[0].rounds;
    if round < ledger.case(case)?.config.settings.int(Setting::Repetitions)? {
        Some(Step::Measure { launch: launch.spec.id, case, rounds: round..round + 1, visit: None })
    } else {
        Some(Step::Stop(launch.spec.id))
    }
}

/// The case with the shortest mean response, or `None` if none gave any.
fn fastest_case(ledger: &Ledger) -> Option<CaseId> {
    let mut means = Vec::new();
    for (case, planned) in ledger.planned_cases() {
        if let Some(response) = planned.tally.figures().metrics.get(Metric::ResponseS.name()) {
            means.push((case.id, response.mean));
        }
    }
    let (fastest, _) = means.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(fastest)
}

fn unused_launch_id(ledger: &Ledger) -> LaunchId {
    let open = ledger.open_launches().map(|launch| launch.spec.id);
    let ended = ledger.ended_launches().iter().map(|launch| launch.spec.id);
    open.chain(ended).max().map_or(0, |highest| highest + 1)
}
