//! What a case asks of each request, and how the requests of one visit fared by that.

use std::collections::BTreeMap;

use crate::format::metric::Metric;
use crate::format::{Limit, RequestSample, Requirement, Sample, Setting, Statistic};
use crate::metrics::request_tokens::MetricBasis;
use crate::metrics::sample_metrics::{objective_strain, sample_metrics};
use crate::metrics::stats::mean;
use crate::metrics::units::{ns_to_seconds, seconds_between};

/// The first criterion is the objectives. Each other is a requirement on a percentile, which says the same as that
/// only a share of the requests may be beyond its limit.
pub struct Criteria {
    percentiles: Vec<Requirement>,
    /// The share of misses that each criterion allows.
    pub allowed: Vec<f64>,
    /// The other requirements, which are judged by their figure alone.
    pub on_figures: Vec<Requirement>,
}

/// The measured requests of one visit, in the order in which they were sent.
#[derive(Debug, Clone, Default)]
pub struct VisitOutcomes {
    /// For each criterion, the strain of each request.
    pub strains: Vec<Vec<f64>>,
    /// The seconds from when each was due until its first token, or its failure.
    pub waits: Vec<f64>,
    /// When each was due and when it ended, in seconds.
    pub spans: Vec<[f64; 2]>,
    /// Whether most of that wait was the client's.
    pub is_late: Vec<bool>,
    /// The number of arrivals. A conversation is one, however many requests it has.
    pub arrivals: u64,
    /// Whether the server died or stopped answering.
    pub lost_the_server: bool,
    /// The seconds from the first arrival to the last, and from the first to the end of all.
    pub sending_seconds: f64,
    pub seconds: f64,
    /// The arrivals a second that were asked for, under a `rate`.
    pub planned_rate: Option<f64>,
    /// The mean time of a response or, for a conversation, of all its turns and pauses.
    pub mean_response_seconds: f64,
}

impl Criteria {
    pub fn new(meet: f64, requirements: &[Requirement]) -> Self {
        let mut criteria = Self { percentiles: Vec::new(), allowed: vec![1.0 - meet], on_figures: Vec::new() };
        for requirement in requirements {
            let is_percentile = !matches!(requirement.stat, Statistic::Min | Statistic::Max);
            let is_of_each_request = Metric::named(&requirement.metric).is_some_and(has_value_for_each_request);
            match requirement.stat.share().filter(|_| is_percentile && is_of_each_request) {
                Some(share) => {
                    criteria.allowed.push(if matches!(requirement.limit, Limit::Below(_)) {
                        1.0 - share
                    } else {
                        share
                    });
                    criteria.percentiles.push(requirement.clone());
                }
                None => criteria.on_figures.push(requirement.clone()),
            }
        }
        criteria
    }

    pub fn apply(&self, samples: &[Sample], basis: MetricBasis<'_>) -> VisitOutcomes {
        let mut measured = Vec::new();
        for sample in samples.iter().filter(|sample| !sample.warmup) {
            measured.extend(sample.request().map(|request| (sample, request)));
        }
        measured.sort_by_key(|(_, request)| due_ns(request));

        let mut visit = VisitOutcomes { strains: vec![Vec::new(); self.allowed.len()], ..VisitOutcomes::default() };
        // For each arrival, when its first request was sent and when its last ended.
        let mut stays = BTreeMap::new();
        let mut last_ns = None;
        for (sample, request) in &measured {
            visit.strains[0].push(strain_of_objectives(request, basis));
            if !self.percentiles.is_empty() {
                let values = sample_metrics(sample, basis);
                for (strains, requirement) in visit.strains[1..].iter_mut().zip(&self.percentiles) {
                    strains.push(strain_of(values.get(&requirement.metric).copied(), requirement));
                }
            }
            let wait = ns_to_seconds(request.first_token_ns.unwrap_or(request.end_ns).saturating_sub(due_ns(request)));
            visit.waits.push(wait);
            visit.spans.push([due_ns(request), request.end_ns].map(ns_to_seconds));
            visit.is_late.push(was_held_up_by_client(request, wait, basis));
            stays.entry((sample.round, request.index)).or_insert([request.sent_ns; 2])[1] = request.end_ns;
            if request.is_first_turn() {
                last_ns = Some(due_ns(request));
            }
        }
        let first_ns = measured.first().map(|(_, request)| due_ns(request));
        let response_times = Vec::from_iter(stays.values().map(|[sent, end]| ns_to_seconds(end.saturating_sub(*sent))));
        visit.planned_rate = basis.settings.number(Setting::Rate);
        visit.arrivals = stays.len() as u64;
        visit.sending_seconds = seconds_between(first_ns, last_ns).unwrap_or(0.0);
        visit.seconds =
            seconds_between(first_ns, measured.iter().map(|(_, request)| request.end_ns).max()).unwrap_or(0.0);
        visit.mean_response_seconds = mean(&response_times).unwrap_or(0.0);
        visit
    }
}

impl VisitOutcomes {
    pub fn requests(&self) -> u64 {
        self.waits.len() as u64
    }

    /// Counts the requests that missed one criterion.
    pub fn misses(&self, criterion: usize) -> u64 {
        self.strains[criterion].iter().filter(|strain| **strain > 1.0).count() as u64
    }
}

/// Whether a request counts against the share that must meet the objectives.
pub fn is_miss(request: &RequestSample, basis: MetricBasis<'_>) -> bool {
    strain_of_objectives(request, basis) > 1.0
}

/// Without objectives, only a failed request misses.
fn strain_of_objectives(request: &RequestSample, basis: MetricBasis<'_>) -> f64 {
    objective_strain(request, basis).unwrap_or(if request.error.is_none() { 0.0 } else { f64::INFINITY })
}

fn has_value_for_each_request(metric: Metric) -> bool {
    metric.is_latency() || matches!(metric, Metric::PrefillTokS | Metric::DecodeTokS | Metric::E2eTokS)
}

fn due_ns(request: &RequestSample) -> u64 {
    request.scheduled_ns.unwrap_or(request.sent_ns)
}

/// A request that lacks the value, as a failed one does, misses the limit.
fn strain_of(value: Option<f64>, requirement: &Requirement) -> f64 {
    let Some(value) = value else { return f64::INFINITY };
    let ratio = match requirement.limit {
        Limit::Below(limit) => value / limit,
        Limit::Above(limit) => limit / value,
    };
    if requirement.allows(value) { 1.0_f64.min(ratio.abs()) } else { f64::INFINITY }
}

fn was_held_up_by_client(request: &RequestSample, wait: f64, basis: MetricBasis<'_>) -> bool {
    let lag = ns_to_seconds(request.sent_ns.saturating_sub(due_ns(request)));
    // Under a cap, requests are meant to wait in the client until the server has answered others.
    let has_cap = basis.settings.get(Setting::MaxConcurrency).is_some();
    request.found_client_exhausted() || (!has_cap && lag > RequestSample::LATE_AFTER.as_secs_f64() && lag >= wait / 2.0)
}
