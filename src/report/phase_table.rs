//! The columns of a phase's table, which the terminal, Markdown and HTML all show.
//!
//! The table has a row for each case. An axis is something in which the cases differ, such as a setting.

use std::collections::BTreeSet;

use super::comparable::is_under_load;
use super::contents::{Report, ReportedCase};
use super::display_metric::DisplayMetric;
use super::figure::{UNKNOWN, format_number, format_share};
use super::grid::Column;
use super::latency::{Latency, LoadMetrics};
use super::phase::{PhaseAxis, PhaseView};
use crate::format::Settings;
use crate::format::metric::Metric;

/// From this many requests on, their percentiles are worth a column even if they were sent one at a time.
const MANY_REQUESTS: u64 = 50;

/// Returns the table's columns: the axes, the metrics, the failed requests if there are any, and the status.
///
/// Too many axes would push the figures out of sight. They then come last, and the cases' names come first.
pub fn phase_columns(phase: &PhaseView<'_>) -> Vec<Column> {
    let mut columns = Vec::new();
    if phase.has_too_many_axes() {
        columns.push(name_column(phase));
        columns.extend(result_columns(&phase.cases));
        columns.extend(phase.axes.iter().map(axis_column));
    } else {
        columns.extend(phase.axes.iter().map(axis_column));
        columns.extend(result_columns(&phase.cases));
    }
    columns
}

/// Says which way is better, and what `±` means if any figure has it.
pub fn how_to_read_tables(report: &Report) -> String {
    let mut counts = BTreeSet::from_iter(report.tabled_cases().map(|case| case.launches));
    counts.retain(|count| *count > 1);
    let spread = match Vec::from_iter(counts).as_slice() {
        [] => String::new(),
        [count] => format!(" ± is the standard deviation between {count} launches."),
        _ => " ± is the standard deviation between launches.".to_owned(),
    };
    format!("Higher is better for rates, and lower for times and memory.{spread}")
}

/// Returns the number of leading columns in [`phase_columns`] that say which case a row is about.
pub fn key_column_count(phase: &PhaseView<'_>) -> usize {
    if phase.has_too_many_axes() { 1 } else { phase.axes.len() }
}

fn name_column(phase: &PhaseView<'_>) -> Column {
    let mut cells = Vec::new();
    for row in 0..phase.cases.len() {
        cells.push(phase.label_by_name(row));
    }
    Column::of_text("name", cells)
}

fn axis_column(axis: &PhaseAxis) -> Column {
    let mut cells = Vec::new();
    for value in &axis.values {
        match value {
            Some(value) => cells.push(value.to_string()),
            None => cells.push(UNKNOWN.to_owned()),
        }
    }
    Column { header: axis.name.clone(), numeric: axis.is_numeric(), cells }
}

/// Returns the columns that say how the cases went.
fn result_columns(cases: &[&ReportedCase]) -> Vec<Column> {
    let mut columns = Vec::new();
    let is_about_serving = cases.iter().any(|case| wants_percentiles(case));
    if let Some(offered) = DisplayMetric::first_measured(&[Metric::OfferedReqS], cases) {
        columns.push(metric_column(&offered, cases));
    }
    for metric in DisplayMetric::for_table(cases) {
        columns.push(metric_column(&metric, cases));
        if metric.name == Metric::TtftMs.name() && is_about_serving {
            columns.extend(latency_columns(cases));
        }
    }
    if is_about_serving && DisplayMetric::first_measured(&[Metric::TtftMs], cases).is_none() {
        columns.extend(latency_columns(cases));
    }
    let shares_met: Vec<Option<f64>> = cases.iter().map(|case| case.metrics.get(Metric::SloMet.name())?.mean).collect();
    if shares_met.iter().any(Option::is_some) {
        columns.push(Column::of_numbers("SLO met", shares_met.into_iter().map(format_share).collect()));
    }
    if cases.iter().any(|case| has_failed_requests(case)) {
        columns.push(failed_requests_column(cases));
    }
    columns.push(status_column(cases));
    columns
}

/// Whether the case's requests overlap, have objectives, or are many. Its readers then look for percentiles.
fn wants_percentiles(case: &ReportedCase) -> bool {
    is_under_load(case)
        || case.metrics.contains_key(Metric::SloMet.name())
        || case.requests.is_some_and(|requests| requests.ok >= MANY_REQUESTS)
}

fn latency_columns(cases: &[&ReportedCase]) -> Vec<Column> {
    let loads: Vec<LoadMetrics<'_>> = cases.iter().map(|case| &case.metrics).collect();
    let settings: Vec<&Settings> = cases.iter().map(|case| &case.settings).collect();
    let mut columns = Vec::new();
    for latency in Latency::worth_showing(&settings) {
        columns.extend(latency.percentile_columns(&loads, false));
    }
    // Under a cap, requests wait in the client, which the other latencies leave out.
    let has_cap = settings.iter().any(|settings| Latency::TTFT.differs_from_due(settings));
    let from_due: Vec<Option<f64>> = loads.iter().map(|load| load.get(Metric::ScheduledTtftMs.name())?.p99).collect();
    if has_cap && from_due.iter().any(Option::is_some) {
        columns.push(Column::of_numbers("p99 TTFT ms from due", from_due.into_iter().map(format_number).collect()));
    }
    columns
}

fn metric_column(metric: &DisplayMetric, cases: &[&ReportedCase]) -> Column {
    let mut cells = Vec::new();
    for case in cases {
        cells.push(metric.table_cell(case).unwrap_or(UNKNOWN.to_owned()));
    }
    Column::of_numbers(&metric.column_header(), cells)
}

fn has_failed_requests(case: &ReportedCase) -> bool {
    match case.requests {
        Some(requests) => requests.failed > 0,
        None => false,
    }
}

/// Returns a column with each case's failed requests out of all its requests, such as `2/16`.
fn failed_requests_column(cases: &[&ReportedCase]) -> Column {
    let mut cells = Vec::new();
    for case in cases {
        match case.requests {
            Some(requests) => cells.push(format!("{}/{}", requests.failed, requests.ok + requests.failed)),
            None => cells.push(UNKNOWN.to_owned()),
        }
    }
    Column::of_numbers("failed", cells)
}

fn status_column(cases: &[&ReportedCase]) -> Column {
    let mut cells = Vec::new();
    for case in cases {
        cells.push(case.status.to_string());
    }
    Column::of_text("status", cells)
}
