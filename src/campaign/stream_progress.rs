//! Following the requests of a stream, which are recorded in the order in which they end, so that none is left out.
//!
//! A `RecordFault` says why a record cannot be right. The "it" of its message is that record.

use std::time::Duration;

use super::RecordFault;
use crate::format::Sample;
use crate::workload::{Amount, Portion, RequestPlace, ServedSpec, TakenNumbers};

/// The clock of a `duration` starts just before the first request, and is read just after the last.
const DURATION_SLACK: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct StreamProgress {
    pub portion: Portion,
    /// The warm-up of the latest attempt.
    warmups: TakenNumbers,
}

impl StreamProgress {
    pub fn new(portion: Portion) -> Self {
        Self { portion, warmups: TakenNumbers::default() }
    }

    /// Takes the number of each sample that is no later turn of a conversation. Fails if one is repeated.
    pub fn take(&mut self, samples: &[Sample], served: &ServedSpec) -> Result<(), RecordFault> {
        for sample in samples {
            let request = sample.request().ok_or("it covers a sample that is no request")?;
            let place = RequestPlace { warmup: sample.warmup, round: sample.round, index: request.index };
            let number = served.number_of(place);
            let taken = if place.warmup { &mut self.warmups } else { &mut self.portion.taken };
            let is_later_turn = request.turn.is_some_and(|turn| turn > 1);
            if served.place_of(place.warmup, number) != place || !(is_later_turn || taken.take(number)) {
                return Err(format!("it has request {} of round {}, which is not due there", place.index, place.round));
            }
        }
        match self.portion.amount {
            Amount::Count(count) if self.portion.taken.reach() > count => Err(format!("it has over {count} requests")),
            _ => Ok(()),
        }
    }

    /// Fails if the warm-up is not whole, or a number was passed over.
    pub fn check_has_no_gap(&self, served: &ServedSpec) -> Result<(), RecordFault> {
        if self.warmups.reach() != served.warmup_requests() || self.warmups.first_missing().is_some() {
            return Err(format!("its warm-up does not have {} requests", served.warmup_requests()));
        }
        match self.portion.taken.first_missing() {
            Some(number) => Err(format!("the request with the number {number} is missing")),
            None => Ok(()),
        }
    }

    /// Fails unless all of the portion has been sent. `measured` is the time that its requests have covered.
    /// Where a duration ends a schedule, `verify` counts the arrivals itself.
    pub fn check_is_whole(&self, served: &ServedSpec, measured: Duration) -> Result<(), RecordFault> {
        self.check_has_no_gap(served)?;
        let sent = self.portion.taken.reach();
        match self.portion.amount {
            Amount::Count(count) if sent < count => Err(format!("it has {sent} of its {count} requests")),
            Amount::Time(time) if !served.load.is_scheduled() && measured + DURATION_SLACK < time => {
                Err(format!("its requests cover {:.1} s, which is less than its duration", measured.as_secs_f64()))
            }
            Amount::Count(_) | Amount::Time(_) => Ok(()),
        }
    }
}
