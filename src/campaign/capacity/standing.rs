//! Where a case's capacity search stands, as its answer and reports give it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::search::{Bracket, Search};
use super::{SearchRecord, VisitSummary};
use crate::campaign::Ledger;
use crate::format::{CapacityBounds, Case, CaseId, Question, Stat, Verdict};
use crate::metrics::Tally;
use crate::metrics::level::{LevelJudgement, LevelVerdict};

/// The search's own estimate of its time assumes luck, and is at least this many times too short.
const ALLOWANCE_FOR_BAD_LUCK: f64 = 3.0;

pub struct CapacityStanding {
    pub case: CaseId,
    pub case_name: String,
    /// It passes once the search is over and a load holds, and fails if not even the lowest does.
    pub verdict: Verdict,
    /// The highest load that was shown to hold, and the lowest that was shown not to.
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// The load whose requests speak most for it, which is worth naming if there is no `low`.
    pub likeliest: Option<f64>,
    /// The lowest load that the client could not send, if that stopped the search.
    pub client_limit: Option<f64>,
    /// The requests a second that the server answered while it was behind, if it ever was.
    pub plateau: Option<f64>,
    /// About the fewest requests that can show a load to hold.
    pub fewest_requests: u64,
    /// Whether the search ended because the server kept dying, or stayed down.
    pub has_given_up_on_server: bool,
    /// The visited levels, in rising order.
    pub levels: Vec<LevelStanding>,
    pub visits: Vec<VisitSummary>,
    pub spent: Duration,
    /// About how much longer it would have had to measure, if it is undecided and that would help.
    pub time_wanted: Option<Duration>,
}

pub struct LevelStanding {
    pub value: f64,
    pub verdict: LevelVerdict,
    pub requests: u64,
    /// The share of its requests that met the objectives.
    pub met: f64,
    pub is_queue_growing: bool,
    /// Whether it has had no more than one short visit.
    pub was_only_scouted: bool,
}

impl CapacityStanding {
    /// Returns the standing of each case of the question that the run measures.
    pub fn of_phase(ledger: &Ledger, question: &Question) -> Vec<Self> {
        let cases = question.capacity_search().into_iter().flat_map(|search| &search.cases);
        cases.filter(|case| ledger.is_live(**case)).filter_map(|case| Self::of_case(ledger, *case)).collect()
    }

    pub fn of_case(ledger: &Ledger, id: CaseId) -> Option<Self> {
        let case = ledger.case(id)?;
        let (_, spent) = ledger.time_spent(&case.key.phase, id);
        Some(Self::new(case, ledger.search(id)?, spent))
    }

    fn new(case: &Case, record: &SearchRecord, spent: Duration) -> Self {
        let search = record.search();
        let bracket = search.bracket();
        let value_of = |position: usize| search.question.levels[position];
        let high = bracket.high.filter(|high| search.visited[high].judgement.verdict == LevelVerdict::Fails);
        let client_limit = bracket.high.filter(|_| high.is_none());
        let verdict = match bracket.low {
            _ if !search.is_final(bracket) || client_limit.is_some() => Verdict::Undecided,
            Some(_) => Verdict::Pass,
            None => Verdict::Fail,
        };

        let mut levels = Vec::new();
        for (position, level) in search.visited {
            let misses: u64 = level.visits.iter().map(|visit| visit.misses(0)).sum();
            let verdict = match level.judgement.verdict {
                LevelVerdict::Holds if *position >= search.first_near_saturation() => LevelVerdict::NearSaturation,
                verdict => verdict,
            };
            levels.push(LevelStanding {
                value: value_of(*position),
                verdict,
                requests: level.requests(),
                met: (level.requests() - misses) as f64 / level.requests() as f64,
                is_queue_growing: level.judgement.is_queue_growing,
                was_only_scouted: verdict == LevelVerdict::Open && !level.is_past_scouting(),
            });
        }
        let seconds_wanted = seconds_wanted(search, spent.as_secs_f64()).filter(|_| !record.has_given_up_on_server);
        Self {
            case: case.id,
            case_name: case.name.clone(),
            verdict,
            low: bracket.low.map(value_of),
            high: high.map(value_of),
            likeliest: search.likeliest_to_hold().map(value_of),
            client_limit: client_limit.map(value_of),
            plateau: search.plateau(),
            fewest_requests: LevelJudgement::untried(search.demands).more_to_hold.unwrap_or_default().ceil() as u64,
            has_given_up_on_server: record.has_given_up_on_server,
            levels,
            visits: record.visits.clone(),
            spent,
            time_wanted: seconds_wanted.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        }
    }

    pub fn bounds(&self) -> CapacityBounds {
        CapacityBounds { low: self.low, high: self.high, decided: self.verdict != Verdict::Undecided }
    }

    /// Returns the statistics of each metric at each of the `levels`, in the same order.
    pub fn metrics_by_level(&self, ledger: &Ledger) -> Vec<BTreeMap<String, Stat>> {
        let mut metrics = Vec::new();
        for level in ledger.search(self.case).into_iter().flat_map(|record| record.measured.values()) {
            let mut tally = Tally::default();
            tally.add_samples(0, &level.totals);
            metrics.push(tally.figures().metrics);
        }
        metrics
    }
}

/// Estimates how much longer an undecided search would have had to measure. Until it has both ends, that is only the
/// least that it would take. docs/accuracy.md says how often it is enough.
pub(super) fn seconds_wanted(search: Search<'_>, seconds_spent: f64) -> Option<f64> {
    let bracket = search.bracket();
    if search.is_final(bracket) {
        return None;
    }
    let by_requests = search.seconds_to_finish()? * ALLOWANCE_FOR_BAD_LUCK;
    let Bracket { low: Some(low), high: Some(high) } = bracket else { return Some(by_requests) };

    // The nearer a load is to the capacity, the longer it takes to judge: in simulations, half the gap takes
    // about eight times as long.
    let question = search.question;
    let times_too_wide = (question.levels[high] / question.levels[low]).ln() / question.precision.ln_1p();
    Some(by_requests.max(seconds_spent * (times_too_wide.powi(3) - 1.0)))
}
