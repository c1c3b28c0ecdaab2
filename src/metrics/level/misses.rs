//! Testing whether the share of misses is below or above the one that is allowed.
//!
//! Requests that wait in one queue miss together, so they count as fewer independent ones. The test is a mixture of
//! likelihood ratios, which may be looked at after every visit.

use crate::metrics::stats::{mean, percentile};

/// A true hypothesis reaches this likelihood ratio against it at most one time in twenty.
const CONVINCING_RATIO: f64 = 20.0;

/// The odds of a miss that are held against the allowed odds, as multiples of those.
const LOWER_ODDS: [f64; 5] = [0.0, 0.25, 0.5, 0.7, 0.85];
const HIGHER_ODDS: [f64; 5] = [1.2, 1.5, 2.5, 6.0, 30.0];

/// The test becomes convincing at about this much evidence, in nats.
const CONVINCING_NATS: f64 = 4.4;

/// Dependence is estimated from the means of this many stretches of requests.
const STRETCHES: usize = 16;

/// A calm stretch has both few misses and little dependence, so the estimate counts only once it is of this many.
const REQUESTS_FOR_EACH_DEPENDENT_ONE: f64 = 200.0;

#[derive(Debug, Clone, Copy)]
pub struct MissCount {
    allowed: f64,
    /// The number of independent requests that the real ones are worth, and the misses among them.
    requests: f64,
    misses: f64,
    /// How many real requests are worth one independent one.
    dependence: f64,
}

impl MissCount {
    /// Takes the strain of each request, in order.
    pub fn new(strains: &[f64], allowed: f64) -> Self {
        let missed: Vec<f64> = strains.iter().map(|strain| f64::from(*strain > 1.0)).collect();
        let dependence = dependence_in(&missed).max(dependence_of_near_misses(strains));
        let misses: f64 = missed.iter().sum();
        Self { allowed, requests: strains.len() as f64 / dependence, misses: misses / dependence, dependence }
    }

    /// The count of a level that has not been measured.
    pub fn none(allowed: f64) -> Self {
        Self { allowed, requests: 0.0, misses: 0.0, dependence: 1.0 }
    }

    fn share(self) -> f64 {
        self.misses / self.requests.max(f64::MIN_POSITIVE)
    }

    pub fn is_shown_below(self) -> bool {
        let real_requests = self.requests * self.dependence;
        self.likelihood_ratio(LOWER_ODDS) >= CONVINCING_RATIO && real_requests >= self.requests_to_trust_dependence()
    }

    fn requests_to_trust_dependence(self) -> f64 {
        REQUESTS_FOR_EACH_DEPENDENT_ONE * (self.dependence - 1.0)
    }

    pub fn is_shown_above(self) -> bool {
        self.likelihood_ratio(HIGHER_ODDS) >= CONVINCING_RATIO
    }

    /// How much likelier the misses are under these odds, on average, than under the allowed share.
    fn likelihood_ratio(self, multiples: [f64; 5]) -> f64 {
        let ratios = multiples.map(|multiple| {
            let meeting = 1.0 / (1.0 - self.allowed + multiple * self.allowed);
            let of_misses = if self.misses > 0.0 { self.misses * multiple.ln() } else { 0.0 };
            (of_misses + self.requests * meeting.ln()).exp()
        });
        mean(&ratios).unwrap_or(0.0)
    }

    /// The evidence in nats that the share is below the allowed one. It is negative if the share seems to be above.
    pub fn evidence(self) -> f64 {
        let nats = self.requests * divergence(self.share(), self.allowed);
        if self.share() <= self.allowed { nats } else { -nats }
    }

    /// Returns about how many real requests in all would show the share to be below the allowed one, if it is a
    /// standard error lower than it seems. Returns `None` if even that is too high.
    pub fn requests_to_show_below(self) -> Option<f64> {
        let hoped = (self.share() - self.standard_error()).max(0.0);
        (hoped < self.allowed).then(|| self.requests_to_show(hoped).max(self.requests_to_trust_dependence()))
    }

    pub fn requests_to_show_above(self) -> Option<f64> {
        let hoped = (self.share() + self.standard_error()).min(1.0);
        (hoped > self.allowed).then(|| self.requests_to_show(hoped))
    }

    fn standard_error(self) -> f64 {
        self.misses.max(1.0).sqrt() / self.requests.max(1.0)
    }

    fn requests_to_show(self, share: f64) -> f64 {
        self.dependence * CONVINCING_NATS / divergence(share, self.allowed)
    }
}

/// The evidence that one request gives on average for the true `share` against another (Kullback-Leibler).
fn divergence(share: f64, other: f64) -> f64 {
    let term = |own: f64, other: f64| if own > 0.0 { own * (own / other).ln() } else { 0.0 };
    term(share, other) + term(1.0 - share, 1.0 - other)
}

/// Estimates the dependence from how slowly the strain changes, which shows even before there has been any miss. That
/// counts only as far as the strain has moved towards its limit, since a steady server's small drift causes no misses.
fn dependence_of_near_misses(strains: &[f64]) -> f64 {
    let capped: Vec<f64> = strains.iter().map(|strain| strain.min(1.0)).collect();
    let mut sorted = capped.clone();
    sorted.sort_by(f64::total_cmp);
    let (Some(calm), Some(worst)) = (percentile(&sorted, 0.1), sorted.last()) else { return 1.0 };
    let nearness = if *worst < 1.0 { (worst - calm) / (1.0 - calm) } else { 1.0 };
    1.0 + (dependence_in(&capped) - 1.0) * nearness * nearness
}

/// Returns how many consecutive values are worth one independent value, by the method of batch means.
fn dependence_in(values: &[f64]) -> f64 {
    (share_of_variance_between_stretches(values) * values.len() as f64 / (STRETCHES - 1) as f64).max(1.0)
}

/// Returns the share of the values' variance that lies between their stretches, and not within them.
pub fn share_of_variance_between_stretches(values: &[f64]) -> f64 {
    let Some(overall) = mean(values) else { return 0.0 };
    let total: f64 = values.iter().map(|value| (value - overall).powi(2)).sum();
    let mut between = 0.0;
    for stretch in equal_parts(values, STRETCHES) {
        between += mean(stretch).map_or(0.0, |mean| stretch.len() as f64 * (mean - overall).powi(2));
    }
    if total > 0.0 { between / total } else { 0.0 }
}

pub fn equal_parts(values: &[f64], count: usize) -> impl Iterator<Item = &[f64]> {
    (0..count).map(move |part| &values[part * values.len() / count..(part + 1) * values.len() / count])
}
