//! Telling from the waits of one visit whether the server's queue is growing.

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

/// Returns how many requests it takes before their work is a fair sample of the load's. A few uneven ones may happen to
/// be light, and hide that a busy server is saturated.
pub fn requests_for_a_fair_sample(visit: &VisitOutcomes) -> f64 {
    let gaps: Vec<f64> = visit.spans.windows(2).map(|pair| pair[1][0] - pair[0][0]).collect();
    let responses: Vec<f64> = visit.spans.iter().map(|[due, end]| end - due).collect();
    let unevenness = relative_variance(&gaps).unwrap_or(0.0) + relative_variance(&responses).unwrap_or(0.0);

    let (mut found_it_busy, mut busy_until) = (0.0, f64::NEG_INFINITY);
    for [due, end] in &visit.spans {
        found_it_busy += f64::from(*due < busy_until);
        busy_until = busy_until.max(*end);
    }
    let busy_share = found_it_busy / visit.spans.len().max(1) as f64;
    REQUESTS_IN_A_FAIR_SAMPLE * unevenness * busy_share.powi(2)
}

/// The variance over the square of the mean, which is 0 for even gaps and 1 for Poisson arrivals.
fn relative_variance(values: &[f64]) -> Option<f64> {
    Some((sample_stddev(values)? / mean(values).filter(|mean| *mean > 0.0)?).powi(2))
}
