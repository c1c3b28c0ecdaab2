//! What the caller of a stream asks of it.

use std::time::Duration;

use super::session::MeasuredRounds;
use crate::format::RequestSample;
use crate::workload::Portion;

/// What a stream is to send, and where its requests go.
pub struct StreamOrder<'o> {
    pub portion: Portion,
    /// The round that it counts as, which goes into the seed of its arrivals.
    pub first_round: u64,
    pub visit: Option<VisitLimits<'o>>,
    /// This is given the requests every few seconds. Without it, all are returned at the end.
    pub hand_over: Option<&'o (dyn Fn(MeasuredRounds) + Sync)>,
}

/// What ends a visit of a capacity search early.
pub struct VisitLimits<'o> {
    pub is_miss: &'o (dyn Fn(&RequestSample) -> bool + Sync),
    pub most_misses: u64,
    pub time_limit: Duration,
}
