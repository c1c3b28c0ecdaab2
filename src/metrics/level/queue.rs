//! Telling from one visit whether the server's queue is growing, and how fast it answers if so.

use super::VisitOutcomes;
use super::misses::{equal_parts, share_of_variance_between_stretches};
use crate::metrics::stats::{mean, percentile_of_unsorted, sample_stddev};

/// The visit is divided into this many parts. The shorter waits of each show how long the queue stayed at least.
const PARTS: usize = 12;
const SHORT_WAIT_SHARE: f64 = 0.25;

/// The rise from one part to the next is sure at this many standard errors, and suspect at that many.
const SURE_RISE: f64 = 4.0;
const SUSPECT_RISE: f64 = 3.0;

/// A change of the queue by fewer requests than this is no change.
const FEWEST_QUEUED: f64 = 2.0;

/// Nor is a rise of the waits by less than this share of the visit's time, or a swing by less than that share.
const LEAST_RISE: f64 = 0.001;
const LEAST_SWING: f64 = 0.005;

/// In a visit that is long enough, the queue has come and gone many times, so its stretches are much alike.
const MOST_VARIANCE_BETWEEN_STRETCHES: f64 = 0.4;

/// With this many requests for each unit of relative variance, the work that they bring has an error of 5%.
const REQUESTS_IN_A_FAIR_SAMPLE: f64 = 400.0;

/// Uneven gaps count for less than uneven responses, since the rate that they came to is checked as well.
const WEIGHT_OF_GAPS: f64 = 0.25;

/// A server is behind if the answers to some requests are spread over this many times the time of their arrivals,
/// and their waits rise by that share of it.
const SPREAD_WHEN_BEHIND: f64 = 1.3;
const RISE_WHEN_BEHIND: f64 = 0.1;
const FEWEST_REQUESTS_TO_BE_BEHIND: usize = 8;

/// Answers that came one after another, and the time that they took.
pub struct StretchOfAnswers {
    pub answers: usize,
    pub seconds: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum QueueState {
    Steady,
    /// The visit is too short to tell.
    Unsettled,
    Growing,
}

pub fn queue_state(visit: &VisitOutcomes) -> QueueState {
    let parts = equal_parts(&visit.waits, PARTS);
    let Some(short_waits) =
        parts.map(|part| percentile_of_unsorted(part, SHORT_WAIT_SHARE)).collect::<Option<Vec<f64>>>()
    else {
        return QueueState::Unsettled;
    };
    let steps: Vec<f64> = short_waits.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let standard_error = sample_stddev(&steps).unwrap_or(0.0) / (steps.len() as f64).sqrt();
    let mean_step = mean(&steps).unwrap_or(0.0);
    let rise: f64 = steps.iter().sum();
    let least_change = FEWEST_QUEUED * visit.sending_seconds / visit.requests() as f64;

    if rise > LEAST_RISE * visit.sending_seconds && mean_step > SUSPECT_RISE * standard_error {
        let is_sure = rise > least_change && mean_step > SURE_RISE * standard_error;
        return if is_sure { QueueState::Growing } else { QueueState::Unsettled };
    }
    let [short, long] = [0.1, 0.9].map(|share| percentile_of_unsorted(&visit.waits, share).unwrap_or(0.0));
    let hardly_queues = long - short <= least_change.max(LEAST_SWING * visit.sending_seconds);
    if hardly_queues || share_of_variance_between_stretches(&visit.waits) <= MOST_VARIANCE_BETWEEN_STRETCHES {
        QueueState::Steady
    } else {
        QueueState::Unsettled
    }
}

/// Returns the middle of a visit's answers if the server fell behind. The first come before it is full, and the last
/// while it empties.
pub fn answers_while_behind(visit: &VisitOutcomes) -> Option<StretchOfAnswers> {
    let count = visit.spans.len();
    // A failure is no answer, a late request is the client's fault, and a later turn waits for the one before it.
    let has_failures = visit.strains[0].iter().any(|strain| strain.is_infinite());
    let has_turns = visit.arrivals != visit.requests();
    if count < FEWEST_REQUESTS_TO_BE_BEHIND || has_failures || has_turns || visit.is_late.contains(&true) {
        return None;
    }
    let (first, last) = (count / 10, count * 4 / 5);
    let mut ends = Vec::from_iter(visit.spans.iter().map(|[_, end]| *end));
    ends.sort_by(f64::total_cmp);
    let ([first_due, _], [last_due, _]) = (visit.spans[first], visit.spans[last]);
    let (seconds, sending_seconds) = (ends[last] - ends[first], last_due - first_due);
    // Answers of very different lengths are spread out too, but their waits do not rise.
    let [early, late] = [&visit.waits[..count / 3], &visit.waits[count - count / 3..]]
        .map(|third| percentile_of_unsorted(third, SHORT_WAIT_SHARE));
    let is_behind =
        seconds > SPREAD_WHEN_BEHIND * sending_seconds && late? - early? > RISE_WHEN_BEHIND * sending_seconds;
    is_behind.then_some(StretchOfAnswers { answers: last - first, seconds })
}

/// Adds the relative variances of the gaps between arrivals and of the responses.
pub fn unevenness(visit: &VisitOutcomes) -> f64 {
    unevenness_of_gaps(visit) + unevenness_of_responses(visit)
}

fn unevenness_of_gaps(visit: &VisitOutcomes) -> f64 {
    let gaps: Vec<f64> = visit.spans.windows(2).map(|pair| pair[1][0] - pair[0][0]).collect();
    relative_variance(&gaps).unwrap_or(0.0)
}

fn unevenness_of_responses(visit: &VisitOutcomes) -> f64 {
    let responses: Vec<f64> = visit.spans.iter().map(|[due, end]| end - due).collect();
    relative_variance(&responses).unwrap_or(0.0)
}

/// Returns how many requests it takes before their work is a fair sample of the load's. A few uneven ones may happen to
/// be light, and hide that a busy server is saturated.
pub fn requests_for_a_fair_sample(visit: &VisitOutcomes) -> f64 {
    let (mut found_it_busy, mut busy_until) = (0.0, f64::NEG_INFINITY);
    for [due, end] in &visit.spans {
        found_it_busy += f64::from(*due < busy_until);
        busy_until = busy_until.max(*end);
    }
    let busy_share = found_it_busy / visit.spans.len().max(1) as f64;
    let variance = WEIGHT_OF_GAPS * unevenness_of_gaps(visit) + unevenness_of_responses(visit);
    REQUESTS_IN_A_FAIR_SAMPLE * variance * busy_share.powi(2)
}

/// The variance over the square of the mean, which is 0 for even gaps and 1 for Poisson arrivals.
fn relative_variance(values: &[f64]) -> Option<f64> {
    Some((sample_stddev(values)? / mean(values).filter(|mean| *mean > 0.0)?).powi(2))
}
