//! Which cases may be ranked against each other, and by which metric.
//!
//! A case's work is what it was asked to do, such as its workload and its lengths, as against how it did it, such as
//! its engine and threads. Only cases that did the same work can be ranked.
//!
//! A stream is one of the requests that are in flight together, so the concurrency is the number of streams.

use std::cmp::Reverse;

use super::contents::ReportedCase;
use super::display_metric::DisplayMetric;
use crate::format::metric::{Better, Metric};
use crate::format::setting::{SettingRole, SettingScope};
use crate::format::{Setting, Settings, Status};
use crate::util::{grouped, text};

/// The metrics for the output of all streams together, the preferred one first.
const TOTAL_SPEEDS: [Metric; 2] = [Metric::TotalGenTokS, Metric::TotalDecodeTokS];

/// The metrics that can stand for the speed of one stream, the preferred one first.
const SINGLE_STREAM_SPEEDS: [Metric; 5] =
    [Metric::DecodeTokS, Metric::ServerDecodeTokS, Metric::E2eTokS, Metric::TotalGenTokS, Metric::PrefillTokS];

/// Parts of the names that other tools give to lengths and loads. ISL and OSL are input and output sequence length.
const IMPORTED_WORK_NAMES: [&str; 7] = ["token", "depth", "isl", "osl", "prompt", "rate", "context"];

/// Everything that two cases must agree on to be ranked against each other.
#[derive(PartialEq, Eq, Hash)]
struct RankingConditions {
    run: usize,
    hardware: Option<String>,
    work: String,
    /// The number of streams. It is `None` if the case has a total speed, since total speeds can be ranked across
    /// different numbers of streams.
    streams: Option<u64>,
}

impl RankingConditions {
    fn new(case: &ReportedCase) -> Self {
        let streams = match total_speed_metric(&[case]) {
            Some(_) => None,
            // A case that sets no concurrency has one stream.
            None => Some(case.settings.int_or_zero(Setting::Concurrency).max(1)),
        };
        Self { run: case.run, hardware: case.hardware.clone(), work: describe_work(case), streams }
    }
}

/// Splits cases into sets that may be ranked, the largest set first.
///
/// It leaves out cases whose status is not `ok`, and those of a best-of or a tuning, which have a winner already.
pub fn comparable_sets<'a>(cases: impl IntoIterator<Item = &'a ReportedCase>) -> Vec<Vec<&'a ReportedCase>> {
    let mut rankable = Vec::new();
    for case in cases {
        if case.status == Status::Ok && case.key.best_of.is_none() && case.key.tuning.is_none() {
            rankable.push(case);
        }
    }
    let mut sets = grouped(rankable, |case| RankingConditions::new(case));
    sets.sort_by_key(|set| Reverse(set.len()));
    sets
}

/// Describes a case's work, such as `workload=bench gen-tokens=128`. Equal descriptions mean equal work.
pub fn describe_work(case: &ReportedCase) -> String {
    let mut words = Vec::new();
    for name in Settings::names([&case.settings]) {
        if !setting_defines_work(name) {
            continue;
        }
        if let Some(value) = case.settings.by_name(name)
            && is_worth_stating(case, name, &value.to_string())
        {
            words.push(format!("{name}={value}"));
        }
    }

    let command = &case.key.extras.command;
    if !command.is_empty() {
        words.push(format!("command={}", text::shell_quoted(command)));
    }

    // The context is usually only a capacity. But it sets the length of the work for a command, and with `fill`, which
    // lengthens the prompt to a share of the context.
    let context_sets_length =
        case.settings.get(Setting::Fill).is_some() || case.settings.is(Setting::Workload, "command");
    if context_sets_length && let Some(context) = case.settings.get(Setting::Context) {
        words.push(format!("context={context}"));
    }
    words.join(" ")
}

/// Returns whether a setting says what the requests ask for. Budget settings, which say how long to measure, do not.
/// A setting that only another tool has is judged by its name.
fn setting_defines_work(name: &str) -> bool {
    match Setting::named(name) {
        // Warm-ups are not measured, and `RankingConditions` deals with the concurrency apart from the work.
        Some(Setting::Warmup | Setting::Concurrency) => false,
        Some(setting) => setting.info().scope == SettingScope::Request && setting.info().role != SettingRole::Budget,
        None => IMPORTED_WORK_NAMES.iter().any(|part| name.contains(part)),
    }
}

/// Returns whether a setting's value belongs in the description of a case's work. Zeros do not. Nor do defaults, except
/// those of the workload and of the numbers of tokens.
fn is_worth_stating(case: &ReportedCase, name: &str, value: &str) -> bool {
    if value == "0" {
        return false;
    }
    // The defaults of `plan` say nothing about another tool's results.
    if case.imported || name == "workload" || name.ends_with("tokens") {
        return true;
    }
    match Setting::named(name) {
        Some(setting) => setting.info().default != Some(value),
        None => true,
    }
}

/// Chooses the metric that stands for the speed of these cases, or returns `None` if they have no such metric.
///
/// Under load it is the machine's whole output that counts, and otherwise it is one stream's. Failing both, it is the
/// first custom metric of their table that is not a pass rate and is known to be better in one direction.
pub fn speed_metric(cases: &[&ReportedCase]) -> Option<DisplayMetric> {
    if cases.iter().any(|case| is_under_load(case))
        && let Some(total) = total_speed_metric(cases)
    {
        return Some(total);
    }
    if let Some(single_stream) = DisplayMetric::first_measured(&SINGLE_STREAM_SPEEDS, cases) {
        return Some(single_stream);
    }
    for metric in DisplayMetric::for_table(cases) {
        let has_direction = cases.iter().any(|case| metric.direction(case).is_some());
        if metric.is_custom() && !metric.is_pass_rate() && has_direction {
            return Some(metric);
        }
    }
    None
}

/// Returns the metric for the output of all streams together, or `None` if none of the cases has one.
pub fn total_speed_metric(cases: &[&ReportedCase]) -> Option<DisplayMetric> {
    DisplayMetric::first_measured(&TOTAL_SPEEDS, cases)
}

pub fn is_under_load(case: &ReportedCase) -> bool {
    case.settings.int_or_zero(Setting::Concurrency) > 1 || case.settings.schedules_requests()
}

/// Negates a value if lower is better, so that of two results the greater is always the better.
pub fn as_score(value: f64, direction: Better) -> f64 {
    -direction.loss(value)
}
