//! Checking that a case's requests are those that its graph calls for, and were sent in the shape of its load.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::share::{StatedShare, place_of};
use crate::campaign::RecordFault;
use crate::format::{FIRST_ANALYSIS, RequestSample, Sample, SampleStatus, Work};
use crate::workload::{LoadShape, RequestPlace, ServedSpec, Spec};

/// Machines may round the logarithms behind Poisson arrivals differently.
pub const SCHEDULE_TOLERANCE_NS: u64 = 1000;

/// Checks the fields of one sample that follow from its others.
pub fn check_own_fields(sample: &Sample) -> Result<(), RecordFault> {
    let Work::Request(request) = &sample.work else {
        let is_plain = sample.status == SampleStatus::Ok && !sample.warmup;
        return if is_plain { Ok(()) } else { Err("only a request can fail or be a warm-up".to_owned()) };
    };
    let has_worked = request.error.is_none();
    if has_worked != (sample.status == SampleStatus::Ok) || has_worked != request.output.is_some() {
        return Err("its status, its error and its output do not agree on whether it worked".to_owned());
    }
    if request.gen_tokens.is_some() != request.counted_by.is_some() {
        return Err("its count of generated tokens and `counted_by` do not go together".to_owned());
    }
    Ok(())
}

pub fn check(share: &StatedShare<'_>, served: &ServedSpec) -> Result<(), RecordFault> {
    let mut requests = Vec::new();
    for sample in share.samples {
        let request = sample.request().ok_or(format!("`{}` has a sample that is no request", share.case.name))?;
        requests.push((place_of(sample), request));
    }
    if served.stream.is_none() {
        check_places(share, served, &requests)?;
    }
    check_tasks(share, &requests)?;
    let cap = served.stream.as_ref().and_then(|stream| stream.max_concurrency);
    if !served.load.is_scheduled() {
        check_concurrency(share, served.concurrency, &requests)?;
    } else if let Some(cap) = cap {
        check_concurrency(share, cap, &Vec::from_iter(requests.iter().copied().filter(|(place, _)| !place.warmup)))?;
    }
    if served.load == LoadShape::Waves {
        check_waves(share, &requests)?;
    }
    // The times of a stream are followed from one record to the next.
    if served.stream.is_none() { check_schedule(share, served, &requests) } else { Ok(()) }
}

type PlacedRequests<'a> = [(RequestPlace, &'a RequestSample)];

/// Checks that each request has a place of the plan's, after that of the one before. `campaign` counts them.
fn check_places(
    share: &StatedShare<'_>,
    served: &ServedSpec,
    requests: &PlacedRequests<'_>,
) -> Result<(), RecordFault> {
    let warmup_rounds = 0..served.warmup_before(&share.rounds);
    let mut previous = None;
    for &(place, _) in requests {
        let rounds = if place.warmup { &warmup_rounds } else { &share.rounds };
        let position = Some((!place.warmup, place.round, place.index));
        if !rounds.contains(&place.round) || place.index >= served.requests_per_round || position <= previous {
            return Err(format!("it has {}, which is not due there", share.describe(place)));
        }
        previous = position;
    }
    Ok(())
}

fn check_tasks(share: &StatedShare<'_>, requests: &PlacedRequests<'_>) -> Result<(), RecordFault> {
    for &(place, request) in requests {
        let is_due = match (&share.spec, &request.task) {
            (Spec::Tasks(_), Some(id)) => share.task_due_at(place).is_none_or(|task| task.id == *id),
            // A warm-up may be prose, so that it puts no task in the server's cache.
            (Spec::Tasks(_), None) => place.warmup && share.ledger.start.analysis > FIRST_ANALYSIS,
            (_, task) => task.is_none(),
        };
        let has_turn = request.task.is_some() && matches!(&share.spec, Spec::Tasks(tasks) if tasks.has_conversations);
        if !is_due || has_turn != request.turn.is_some() || (request.task.is_none() && !request.checks.is_empty()) {
            return Err(format!("{} is not of the task that is due there", share.describe(place)));
        }
    }
    Ok(())
}

/// Checks that no more requests were in flight at once than the case has lanes.
fn check_concurrency(share: &StatedShare<'_>, lanes: u64, requests: &PlacedRequests<'_>) -> Result<(), RecordFault> {
    let mut in_order_of_sending = requests.to_vec();
    in_order_of_sending.sort_by_key(|(_, request)| (request.sent_ns, request.end_ns));
    let mut ends_in_flight = BinaryHeap::new();
    for (place, request) in in_order_of_sending {
        while ends_in_flight.peek().is_some_and(|Reverse(end_ns)| *end_ns <= request.sent_ns) {
            ends_in_flight.pop();
        }
        ends_in_flight.push(Reverse(request.end_ns));
        if ends_in_flight.len() as u64 > lanes {
            let request = share.describe(place);
            return Err(format!("with {request}, more were in flight than its concurrency of {lanes}"));
        }
    }
    Ok(())
}

/// Checks that each round was sent only once the one before had been answered.
fn check_waves(share: &StatedShare<'_>, requests: &PlacedRequests<'_>) -> Result<(), RecordFault> {
    let mut drained_ns = 0;
    for wave in requests.chunk_by(|(a, _), (b, _)| (a.warmup, a.round) == (b.warmup, b.round)) {
        if let Some((place, _)) = wave.iter().find(|(_, request)| request.sent_ns < drained_ns) {
            return Err(format!("{} was sent before the wave before it had been answered", share.describe(*place)));
        }
        drained_ns = wave.iter().map(|(_, request)| request.end_ns).max().unwrap_or(drained_ns);
    }
    Ok(())
}

/// Checks that the requests were due when the case's rate and seed say. Without a rate, none has a time.
fn check_schedule(
    share: &StatedShare<'_>,
    served: &ServedSpec,
    requests: &PlacedRequests<'_>,
) -> Result<(), RecordFault> {
    let offsets = served.load.schedule(requests.len(), &share.seeds, share.turn());
    let first_due_ns = requests.first().and_then(|(_, request)| request.scheduled_ns).unwrap_or(0);
    for (position, &(place, request)) in requests.iter().enumerate() {
        let is_on_schedule = match (&offsets, request.scheduled_ns) {
            (Some(offsets), Some(due_ns)) => {
                due_ns.abs_diff(first_due_ns.saturating_add(offsets[position])) <= SCHEDULE_TOLERANCE_NS
            }
            (offsets, due_ns) => offsets.is_none() && due_ns.is_none(),
        };
        if !is_on_schedule {
            return Err(format!("{} is not scheduled as the case's load says", share.describe(place)));
        }
    }
    Ok(())
}
