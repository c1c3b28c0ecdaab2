//! Choosing the requests that count of a case which a signal has cut short.
//!
//! A request that failed because the run was being stopped is no failure of the server, and is sent again.

use super::launcher::SIGNAL_LAG;
use crate::client::{MeasuredRequest, MeasuredRounds};
use crate::format::RequestSample;
use crate::process::stop;
use crate::workload::ServedSpec;

/// Drops the requests from the first one that the stop made fail, and the failure that it gave the case. Unless the
/// case is complete all the same, a multiple of `concurrency` is left, so that no wave is divided. If that is no
/// measured request, the warm-up goes too.
///
/// `abort_reason` is the error of the requests that we aborted, if there were any.
pub fn keep_answered(
    measured: &mut MeasuredRounds,
    spec: &ServedSpec,
    already_measured: u64,
    abort_reason: Option<&str>,
) {
    let requests = &mut measured.requests;
    let stop_began_ns = earliest_start_of_stop(requests);
    let mut warmups = 0;
    let mut answered = 0;
    for request in requests.iter() {
        if was_cut_off(&request.sample, stop_began_ns, abort_reason) {
            break;
        }
        if request.place().warmup {
            warmups += 1;
        } else {
            answered += 1;
        }
    }
    if already_measured + answered < spec.rounds * spec.requests_per_round {
        answered -= answered % spec.concurrency;
    }
    requests.truncate(if answered == 0 { 0 } else { warmups + answered as usize });
    measured.outcome.failure = None;
}

/// Drops the requests of a stream that the stop made fail. The next attempt knows which numbers are missing.
pub fn keep_answered_of_stream(measured: &mut MeasuredRounds, abort_reason: Option<&str>) {
    let stop_began_ns = earliest_start_of_stop(&measured.requests);
    measured.requests.retain(|request| !was_cut_off(&request.sample, stop_began_ns, abort_reason));
    measured.outcome.failure = None;
    if measured.requests.iter().all(|request| request.sample.error.is_none()) {
        measured.outcome.warnings.retain(|warning| warning.code != "conversation-cut");
    }
}

fn was_cut_off(sample: &RequestSample, stop_began_ns: u64, abort_reason: Option<&str>) -> bool {
    let was_aborted = sample.error.as_ref().zip(abort_reason).is_some_and(|(error, reason)| error.contains(reason));
    was_aborted || (may_be_cut_off(sample) && sample.end_ns >= stop_began_ns)
}

/// Returns the time from which a failure may be due to the signal, which can reach the engine before we notice it.
/// That is shortly before the last request ended, but not before the server took a request that it went on to answer.
fn earliest_start_of_stop(requests: &[MeasuredRequest]) -> u64 {
    let lag_ns = (SIGNAL_LAG + stop::CHECK_INTERVAL).as_nanos() as u64;
    let mut began_ns = 0;
    for MeasuredRequest { sample, .. } in requests {
        began_ns = began_ns.max(sample.end_ns.saturating_sub(lag_ns));
        if !may_be_cut_off(sample) {
            began_ns = began_ns.max(sample.sent_ns);
        }
    }
    began_ns
}

/// Whether the request failed, or its stream ended as those of an engine that is shutting down do.
pub fn may_be_cut_off(request: &RequestSample) -> bool {
    request.error.is_some() || matches!(request.finish_reason.as_deref(), None | Some("abort"))
}
