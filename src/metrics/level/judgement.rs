//! The verdict on a level, and how many more requests it would take to reach one.

use super::VisitOutcomes;
use super::misses::MissCount;
use super::queue::{QueueState, queue_state, requests_for_a_fair_sample};
use crate::format::Verdict;

/// A level fails only after this many visits and requests, since one hiccup of the machine can spoil a short visit.
const FEWEST_VISITS_TO_FAIL: usize = 2;
pub const FEWEST_REQUESTS_TO_FAIL: u64 = 32;

/// A figure that has no test is taken at its word once it is of this many requests.
const REQUESTS_FOR_A_FIGURE: u64 = 100;

/// A level holds only after a visit this many times as long as a response, so that the server was filled for most of it.
const RESPONSES_IN_A_VISIT: f64 = 10.0;

/// A level holds only if its requests really arrived at this share of its rate, or faster.
const LEAST_SHARE_OF_THE_RATE: f64 = 0.9;

/// The evidence in nats that a growing queue or a broken requirement counts for at least.
const EVIDENCE_OF_A_SIGN: f64 = 2.0;

/// What a level must have had before it can hold.
#[derive(Clone)]
pub struct LevelDemands {
    /// The share of misses that each criterion allows.
    pub allowed: Vec<f64>,
    pub fewest_requests: u64,
    pub fewest_visits: u64,
    /// The requests of a trace that is replayed at its own times, or else 0. Its parts differ, so it must be seen whole.
    pub lap: u64,
    /// Whether requests arrive however many are in flight, so that a queue can grow.
    pub is_open_loop: bool,
}

impl LevelDemands {
    /// Whether a visit's arrivals are a sample of the load's. A whole lap of a trace is the load itself.
    pub fn is_sampled(&self) -> bool {
        self.is_open_loop && self.lap == 0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LevelVerdict {
    Holds,
    Fails,
    /// It failed because the client could not send its requests in time, which says nothing of the server.
    ClientLimited,
    /// It held, but so near to a load whose queue grows that it would not on a slightly slower machine.
    NearSaturation,
    Open,
}

#[derive(Debug, Clone, Copy)]
pub struct LevelJudgement {
    pub verdict: LevelVerdict,
    /// How strongly the visits so far suggest that it holds, in nats. It is negative if they suggest that it fails.
    pub evidence: f64,
    pub is_queue_growing: bool,
    /// With luck, how many more requests would show that it holds, or that it fails. `None` means that none would.
    pub more_to_hold: Option<f64>,
    pub more_to_fail: Option<f64>,
}

impl LevelJudgement {
    /// The judgement of a level that has had no visit.
    pub fn untried(demands: &LevelDemands) -> Self {
        let to_hold = demands.allowed.iter().filter_map(|allowed| MissCount::none(*allowed).requests_to_show_below());
        Self {
            verdict: LevelVerdict::Open,
            evidence: 0.0,
            is_queue_growing: false,
            more_to_hold: Some(to_hold.fold(demands.fewest_requests.max(demands.lap) as f64, f64::max)),
            more_to_fail: Some(FEWEST_REQUESTS_TO_FAIL as f64),
        }
    }

    /// Judges a level's visits. `figures` is the verdict on the requirements that are judged by their figure alone.
    pub fn new(all_visits: &[VisitOutcomes], demands: &LevelDemands, figures: Verdict) -> Self {
        // Short visits see only the start of a trace, which would count too often beside a whole lap.
        let first_whole = all_visits.iter().position(|visit| visit.requests() >= demands.lap);
        let visits = &all_visits[first_whole.unwrap_or(0)..];
        let Some(longest) = visits.iter().max_by_key(|visit| visit.requests()) else { return Self::untried(demands) };
        let requests: u64 = visits.iter().map(VisitOutcomes::requests).sum();
        let counts = count_misses(visits, demands);
        let queue = if demands.is_open_loop { queue_state(longest) } else { QueueState::Steady };
        let is_queue_growing = queue == QueueState::Growing;

        let is_seen_whole = first_whole.is_some();
        let by_misses = (0..counts.len()).any(|criterion| {
            let is_shown = is_seen_whole && counts[criterion].is_shown_above();
            is_shown && spoilt_visits(all_visits, criterion, demands, 1.0) >= FEWEST_VISITS_TO_FAIL
                || (demands.lap > 0 && spoilt_visits(all_visits, criterion, demands, 2.0) >= FEWEST_VISITS_TO_FAIL)
        });
        let by_figure = figures == Verdict::Fail && is_seen_whole && requests >= REQUESTS_FOR_A_FIGURE;
        let may_fail = all_visits.len() >= FEWEST_VISITS_TO_FAIL && requests >= FEWEST_REQUESTS_TO_FAIL;

        let is_long_enough = is_seen_whole
            && queue == QueueState::Steady
            && longest.sending_seconds >= RESPONSES_IN_A_VISIT * longest.mean_response_seconds;
        let fair_sample = if demands.is_sampled() { requests_for_a_fair_sample(longest) } else { 0.0 };
        let fewest_requests = fair_sample.max(demands.fewest_requests as f64);
        let has_had_enough = requests as f64 >= fewest_requests
            && all_visits.len() as u64 >= demands.fewest_visits
            && has_had_its_load(visits);
        let is_shown_to_meet = figures == Verdict::Pass && counts.iter().all(|count| count.is_shown_below());

        let losses = all_visits.iter().filter(|visit| visit.lost_the_server).count();
        let verdict = if losses >= FEWEST_VISITS_TO_FAIL {
            LevelVerdict::Fails
        } else if may_fail && (by_misses || by_figure || (is_queue_growing && is_seen_whole)) {
            if is_fault_of_client(visits) { LevelVerdict::ClientLimited } else { LevelVerdict::Fails }
        } else if is_long_enough && has_had_enough && is_shown_to_meet && losses == 0 {
            LevelVerdict::Holds
        } else {
            LevelVerdict::Open
        };

        // A visit adds at least half as many requests again, so that a level gets few of them.
        let least_more = requests as f64 / 2.0;
        let mut judgement = Self {
            verdict,
            evidence: counts.iter().map(|count| count.evidence()).fold(f64::INFINITY, f64::min),
            is_queue_growing,
            more_to_hold: None,
            more_to_fail: None,
        };
        let has_just_lost_the_server = all_visits.last().is_some_and(|visit| visit.lost_the_server);
        if is_queue_growing || figures == Verdict::Fail || has_just_lost_the_server {
            judgement.evidence = judgement.evidence.min(-EVIDENCE_OF_A_SIGN);
            judgement.more_to_fail = Some(requests as f64);
            return judgement;
        }
        let longer_visit = if is_long_enough { 0 } else { demands.lap.max(2 * longest.requests()) };
        let to_hold: Option<Vec<f64>> = counts.iter().map(|count| count.requests_to_show_below()).collect();
        let in_all = to_hold.map(|each| each.into_iter().fold(fewest_requests, f64::max));
        judgement.more_to_hold = in_all
            .filter(|_| losses == 0)
            .map(|in_all| (in_all - requests as f64).max(least_more).max(longer_visit as f64));

        let to_fail = counts.iter().filter_map(|count| count.requests_to_show_above()).reduce(f64::min);
        // A queue that has not settled may yet turn out to grow, and the rest of a trace may be harder.
        let in_all = to_fail.or((queue == QueueState::Unsettled || !is_seen_whole).then_some(4.0 * requests as f64));
        judgement.more_to_fail = in_all.map(|in_all| (in_all - requests as f64).max(least_more));
        judgement
    }
}

/// Random arrivals may happen to come slowly for a while, and then say too little about their level.
fn has_had_its_load(visits: &[VisitOutcomes]) -> bool {
    let gaps: u64 = visits.iter().map(|visit| visit.arrivals.saturating_sub(1)).sum();
    let planned_gaps: f64 = visits.iter().filter_map(|visit| Some(visit.planned_rate? * visit.sending_seconds)).sum();
    gaps as f64 >= LEAST_SHARE_OF_THE_RATE * planned_gaps
}

fn count_misses(visits: &[VisitOutcomes], demands: &LevelDemands) -> Vec<MissCount> {
    let mut counts = Vec::new();
    for (criterion, allowed) in demands.allowed.iter().enumerate() {
        let strains: Vec<f64> = visits.iter().flat_map(|visit| &visit.strains[criterion]).copied().collect();
        counts.push(MissCount::new(&strains, *allowed));
    }
    counts
}

/// Counts the visits that had more than `times` the allowed misses. A part of a trace is allowed those of all of it.
fn spoilt_visits(visits: &[VisitOutcomes], criterion: usize, demands: &LevelDemands, times: f64) -> usize {
    let allowed = |visit: &VisitOutcomes| times * demands.allowed[criterion] * visit.requests().max(demands.lap) as f64;
    visits.iter().filter(|visit| visit.misses(criterion) as f64 > allowed(visit)).count()
}

/// Whether the client held up most of the requests that missed the objectives or, if none did, a quarter of all.
fn is_fault_of_client(visits: &[VisitOutcomes]) -> bool {
    let (mut requests, mut late, mut misses, mut late_misses) = (0, 0, 0, 0);
    for visit in visits {
        for (strain, is_late) in visit.strains[0].iter().zip(&visit.is_late) {
            requests += 1;
            late += u64::from(*is_late);
            misses += u64::from(*strain > 1.0);
            late_misses += u64::from(*is_late && *strain > 1.0);
        }
    }
    2 * late_misses > misses || 4 * late > requests
}
