//! Which requests a case sends if it is measured as a *stream*: built shortly before they are due, and recorded as
//! they end. A case is a stream if it has a trace, conversations, varied lengths or a set amount, or is searched.
//!
//! Its measured requests are numbered, and all turns of a conversation share a number. `verify` works the numbers and
//! their times out again, so they are a stored format.

use std::collections::BTreeSet;
use std::time::Duration;

use super::trace::TraceRequest;
use super::{Amount, LoadShape, ScheduledTurn, Seeds};
use crate::format::LevelVisit;

/// No client has this many requests in flight, so no more numbers can be missing among those that were recorded.
const MOST_MISSING: u64 = 1 << 20;

/// The measured requests of one launch, or of one visit of a capacity search.
#[derive(Clone)]
pub struct Portion {
    pub amount: Amount,
    /// Its first number, and those that have been recorded already.
    pub taken: TakenNumbers,
    /// How long interrupted attempts have measured it.
    pub time_taken: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DueRequest {
    pub number: u64,
    /// The time from the start until it is due, if it has a time of its own.
    pub offset_ns: Option<u64>,
}

impl Portion {
    pub fn new(first_number: u64, amount: Amount) -> Self {
        Self { amount, taken: TakenNumbers::from(first_number), time_taken: Duration::ZERO }
    }

    pub fn of_visit(visit: &LevelVisit) -> Self {
        Self::new(visit.numbers.start, Amount::Count(visit.numbers.end.saturating_sub(visit.numbers.start)))
    }

    /// Lists the requests that are still to be sent. Those that an interruption caught in flight come first, at the
    /// mean rate so far, and the schedule then goes on where it stopped. The list is endless if only the clock can end it.
    pub fn requests_left(
        &self,
        load: LoadShape,
        seeds: &Seeds,
        turn: ScheduledTurn,
        recorded: &[TraceRequest],
    ) -> Box<dyn Iterator<Item = DueRequest> + Send> {
        let (amount, TakenNumbers { first, next, missing }) = (self.amount, self.taken.clone());
        let begun = next - first;
        let stopped_at_ns = load.arrivals(seeds, turn, recorded).and_then(|mut all| all.nth(begun as usize));
        let mean_gap_ns = stopped_at_ns.map(|time_ns| time_ns / begun.max(1));
        let delay_ns = mean_gap_ns.unwrap_or(0).saturating_mul(missing.len() as u64);
        let caught_in_flight = missing.into_iter().zip(0..).map(move |(number, position)| DueRequest {
            number,
            offset_ns: mean_gap_ns.map(|gap_ns| gap_ns.saturating_mul(position)),
        });

        let mut arrivals = load.arrivals(seeds, turn, recorded).map(|all| all.skip(begun as usize));
        let mut origin_ns = None;
        let later = (next..).map_while(move |number| {
            let arrival_ns = match &mut arrivals {
                Some(arrivals) => Some(arrivals.next()?),
                None => None,
            };
            let is_due = match amount {
                Amount::Count(count) => number - first < count,
                Amount::Time(time) => arrival_ns.is_none_or(|arrival_ns| u128::from(arrival_ns) < time.as_nanos()),
            };
            let offset_ns = arrival_ns
                .map(|arrival_ns| (arrival_ns - *origin_ns.get_or_insert(arrival_ns)).saturating_add(delay_ns));
            is_due.then_some(DueRequest { number, offset_ns })
        });
        Box::new(caught_in_flight.chain(later))
    }

    /// Returns how long requests are still to be begun, if only the clock ends the portion.
    pub fn time_left(&self, load: LoadShape) -> Option<Duration> {
        match self.amount {
            Amount::Time(time) if !load.is_scheduled() => Some(time.saturating_sub(self.time_taken)),
            Amount::Time(_) | Amount::Count(_) => None,
        }
    }
}

/// The numbers that have been recorded: all from `first` to before `next`, but for the `missing` ones.
#[derive(Debug, Clone, Default)]
pub struct TakenNumbers {
    first: u64,
    next: u64,
    missing: BTreeSet<u64>,
}

impl From<u64> for TakenNumbers {
    fn from(first: u64) -> Self {
        Self { first, next: first, missing: BTreeSet::new() }
    }
}

impl TakenNumbers {
    /// Adds a number. Returns false if it has been taken already, or cannot be due.
    pub fn take(&mut self, number: u64) -> bool {
        if number < self.next {
            return self.missing.remove(&number);
        }
        if number - self.next > MOST_MISSING - self.missing.len() as u64 || number == u64::MAX {
            return false;
        }
        self.missing.extend(self.next..number);
        self.next = number + 1;
        true
    }

    /// The count of numbers from the first to the highest that has been taken.
    pub fn reach(&self) -> u64 {
        self.next - self.first
    }

    /// Returns the lowest number that was passed over.
    pub fn first_missing(&self) -> Option<u64> {
        self.missing.first().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Settings;

    #[test]
    fn a_resumed_portion_sends_what_was_in_flight_and_then_goes_on_with_its_schedule() {
        let mut portion = Portion::new(0, Amount::Time(Duration::from_secs(3)));
        assert!([0, 3, 1].into_iter().all(|number| portion.taken.take(number)));
        assert!(!portion.taken.take(1), "a number is taken only once");

        let seeds = Seeds::new(0, &Settings::default(), 0);
        let turn = ScheduledTurn { analysis: 2, block: 0, first_round: 0 };
        let left = portion.requests_left(LoadShape::Constant { rate: 2.0 }, &seeds, turn, &[]);
        let left: Vec<_> = left.map(|due| (due.number, due.offset_ns)).collect();
        assert_eq!(left, [(2, Some(0)), (4, Some(500_000_000)), (5, Some(1_000_000_000))]);
    }
}
