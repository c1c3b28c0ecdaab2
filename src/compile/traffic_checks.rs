//! Finding what does not go together in a case's traffic: its amount, its trace, and a search for its capacity.

use super::sources::Sources;
use super::workload_checker::WorkloadChecker;
use crate::format::metric::Metric;
use crate::format::{Setting, Workload};
use crate::language::{CapacityLine, Diagnostic};
use crate::util::text;
use crate::workload::trace::{Trace, TraceRequest};

/// The longest replay, which keeps every time of it within what a record can hold.
const LONGEST_REPLAY_SECONDS: f64 = 100.0 * 24.0 * 3600.0;

/// An error names this many lines of a trace.
const LINES_NAMED: usize = 3;

pub fn check_traffic(case: &mut WorkloadChecker<'_>, sources: Sources<'_>) {
    if let Some(search) = &case.draft.phase.capacity {
        check_search(case, search);
    }
    if !case.draft.workload.is_served() {
        return;
    }
    check_amount(case);
    let is_recorded = case.settings.is(Setting::Load, "recorded");
    // Whether a trace has times is not known if it cannot be read.
    let lacks_its_trace = case.settings.text(Setting::Trace).is_some_and(|path| !sources.traces.contains_key(path));
    if !is_recorded && !lacks_its_trace && case.settings.get(Setting::Speed).is_some() {
        let message = "`speed` is for a trace that is replayed at its own times";
        case.report(Setting::Speed, message, "remove it, or remove `load` and `rate` and use a trace that has times");
    }
    if case.draft.workload == Workload::Trace {
        check_trace(case, sources);
    } else if is_recorded {
        case.report(Setting::Load, "only a trace has recorded times", "set workload \"trace\", or change `load`");
    }
    let suite = case.settings.text(Setting::Suite).and_then(|path| sources.suites.get(path));
    if suite.is_some_and(|suite| !suite.has_conversations()) {
        warn_if_set(case, Setting::ThinkTime, "the suite has no conversations");
    }
}

/// Warns that a setting has no effect, if the phase or its `case` block sets it.
fn warn_if_set(case: &mut WorkloadChecker<'_>, setting: Setting, reason: &str) {
    if case.draft.layers.is_set_above_defaults(setting) {
        let message = format!("`{setting}` has no effect, since {reason}");
        case.diagnostics.push(Diagnostic::warning("ignored-setting", case.draft.span(setting), message));
    }
}

fn check_amount(case: &mut WorkloadChecker<'_>) {
    let settings = case.settings;
    let duration = settings.duration(Setting::Duration);
    let has_count = settings.get(Setting::Requests).is_some();
    if duration.is_some() && has_count {
        case.report(Setting::Duration, "`duration` and `requests` both say how much to measure", "keep one");
    } else if duration.is_some_and(|duration| duration.is_zero() || duration.as_secs_f64() > LONGEST_REPLAY_SECONDS) {
        case.report(Setting::Duration, "a `duration` is above 0, and at most 100 days", "write duration \"30m\"");
    }
    if (duration.is_some() || has_count) && case.draft.phase.capacity.is_none() {
        warn_if_set(case, Setting::Repetitions, "`requests` or `duration` says how much to measure");
    }
    if settings.get(Setting::MaxConcurrency).is_some() && !settings.schedules_requests() {
        let message = "`max-concurrency` is for requests that arrive at a `rate` or at a trace's times";
        case.report(Setting::MaxConcurrency, message, "under this load, `concurrency` is the number in flight");
    }
}

fn check_trace(case: &mut WorkloadChecker<'_>, sources: Sources<'_>) {
    let Some(path) = case.settings.text(Setting::Trace) else {
        return case.report(Setting::Workload, "the trace workload needs a trace", "add trace \"FILE\"");
    };
    // A trace that cannot be read has been reported already.
    let Some(trace) = sources.traces.get(path) else { return };
    if let Some(warning) = trace.warning(path) {
        case.diagnostics.push(Diagnostic::warning("empty-requests", case.draft.span(Setting::Trace), warning.message));
    }
    let replayed = trace.first(case.settings.int(Setting::Requests));
    check_fits_context(case, path, replayed);
    if case.draft.phase.capacity.is_none() {
        warn_if_set(case, Setting::Repetitions, "a launch replays a trace once");
    }
    if case.settings.is(Setting::Load, "recorded") {
        check_replay(case, path, trace);
    }
}

fn check_fits_context(case: &mut WorkloadChecker<'_>, path: &str, replayed: &[TraceRequest]) {
    let Some(context) = case.settings.int(Setting::Context) else { return };
    let tokens_of = |request: &TraceRequest| request.prompt_tokens + request.gen_tokens;
    let too_long: Vec<&TraceRequest> = replayed.iter().filter(|request| tokens_of(request) > context).collect();
    let Some(longest) = too_long.iter().copied().map(tokens_of).max() else { return };

    let lines: Vec<String> = too_long.iter().take(LINES_NAMED).map(|request| request.line.to_string()).collect();
    let place = match too_long.len() {
        1 => format!("line {}", lines[0]),
        2..=LINES_NAMED => format!("lines {}", lines.join(", ")),
        _ => format!("lines {} and others", lines.join(", ")),
    };
    let requests = text::counted(too_long.len(), "request");
    let message = format!("{requests} of `{path}` cannot fit a context of {context}, on {place}");
    case.report(Setting::Context, message, &format!("raise `context` to {longest}, or take them out of the trace"));
}

/// Checks a trace that is replayed at its own times.
fn check_replay(case: &mut WorkloadChecker<'_>, path: &str, trace: &Trace) {
    let requests = case.settings.int(Setting::Requests);
    let seconds = Trace::span(trace.first(requests)).as_secs_f64();
    let search = case.draft.phase.capacity.as_ref();
    let lowest_speed = search.map(|search| search.from).or(case.settings.number(Setting::Speed)).unwrap_or(1.0);
    let is_repeated = search.is_some() || case.settings.get(Setting::Duration).is_some();
    if !trace.has_times() {
        case.report(Setting::Load, format!("`{path}` has no times"), "add the column time_s, or change `load`");
    } else if requests > Some(trace.requests.len() as u64) {
        let message = format!("`{path}` has only {}", text::counted(trace.requests.len(), "request"));
        case.report(Setting::Requests, message, "lower `requests`, or set `duration` to replay it again and again");
    } else if seconds == 0.0 && is_repeated {
        let message = format!("all requests of `{path}` arrive at once, so it cannot be replayed again and again");
        case.report(Setting::Trace, message, "use a longer trace, or set a `rate`");
    } else if seconds / lowest_speed > LONGEST_REPLAY_SECONDS {
        case.report(Setting::Trace, format!("replaying `{path}` would take over 100 days"), "raise `speed`");
    }
    warn_if_set(case, Setting::Concurrency, "the trace's times say when to send; `max-concurrency` sets a limit");
}

fn check_search(case: &mut WorkloadChecker<'_>, search: &CapacityLine) {
    let (draft, settings, searched) = (case.draft, case.settings, search.setting);
    let requirements = || draft.layers.iter().flat_map(|layer| &layer.requirements);
    // A search must be decided by its samples alone, since an author may withhold any attachment.
    let needs_more_than_samples = |metric: Metric| metric.is_of_launch() || metric == Metric::ChunkGapMs;
    let of_launch =
        requirements().find(|requirement| Metric::named(&requirement.metric).is_some_and(needs_more_than_samples));
    let has_objective = Setting::OBJECTIVES.iter().any(|slo| settings.get(*slo).is_some());

    let (message, help) = if !draft.workload.is_served() {
        (format!("the {} workload has no capacity", draft.workload), "use the synthetic, tasks or trace workload")
    } else if draft.settings.get(searched).is_some() {
        (format!("the search chooses `{searched}`, so the plan cannot set it"), "remove it, and use from= and to=")
    } else if searched == Setting::Concurrency && !settings.is(Setting::Load, "closed") {
        ("a search over `concurrency` needs the closed load".to_owned(), "remove `load` and `rate`")
    } else if let Some(requirement) = of_launch {
        (format!("`{}` cannot be required of one level of load", requirement.metric), "require it in an ordinary phase")
    } else if !has_objective && requirements().next().is_none() {
        ("a capacity search needs an objective".to_owned(), "add a line such as slo-ttft \"500ms\"")
    } else {
        return;
    };
    case.diagnostics.push(Diagnostic::error(search.span, message).help(help));
}
