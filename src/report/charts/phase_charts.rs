//! Choosing the charts of a phase, by the metrics that its cases have and the axes on which they differ.
//!
//! A `PhaseView` is a set of cases with the axes that tell them apart. A custom metric is one that is not built in.

use super::bar_chart::bar_chart;
use super::chart::Chart;
use super::line_charts::{charts_against_axis, latency_charts};
use super::traffic_charts::traffic_charts;
use crate::format::Status;
use crate::format::metric::Metric;
use crate::report::comparable::speed_metric;
use crate::report::contents::{Report, ReportedCase};
use crate::report::display_metric::{DisplayMetric, TOKENS_PER_SECOND};
use crate::report::phase::PhaseView;

/// The most axes against which one metric is drawn as lines.
const MAX_PLOTTED_AXES: usize = 2;

/// Draws the charts of each chosen speed that at least two cases have, and then those of latency under load.
pub fn phase_charts(report: &Report, phase: &PhaseView<'_>) -> Vec<Chart> {
    let mut charted_cases = Vec::new();
    for &case in &phase.cases {
        // A mismatched case has figures too, but they are not those of its settings.
        // Each capacity search has its figures of another load, and its own charts.
        if matches!(case.status, Status::Ok | Status::Partial) && case.capacity.is_none() {
            charted_cases.push(case);
        }
    }

    let mut charts = Vec::new();
    for metric in charted_metrics(&charted_cases) {
        let cases = cases_with_figure(&charted_cases, &metric);
        if cases.len() > 1 {
            // A new view finds the axes again, since fewer cases may differ on fewer axes.
            charts.extend(charts_of_metric(&PhaseView::new(report, cases), &metric));
        }
    }
    if charted_cases.len() > 1 {
        charts.extend(latency_charts(&PhaseView::new(report, charted_cases)));
    }
    for (row, case) in phase.cases.iter().enumerate().filter(|_| shows_traffic_charts(phase)) {
        let place = if phase.cases.len() > 1 { format!(", {}", phase.label_by_name(row)) } else { String::new() };
        charts.extend(traffic_charts(case, &place));
    }
    charts
}

/// Whether the charts of each case's traffic stand with the phase's own. Otherwise they are in the case's details.
pub fn shows_traffic_charts(phase: &PhaseView<'_>) -> bool {
    phase.cases.len() <= 2
}

/// Returns the metric by which the cases are ranked, the decode and prefill speeds and one custom speed, each once.
fn charted_metrics(cases: &[&ReportedCase]) -> Vec<DisplayMetric> {
    let candidates = [
        speed_metric(cases),
        DisplayMetric::first_measured(&[Metric::DecodeTokS], cases),
        DisplayMetric::first_measured(&[Metric::PrefillTokS], cases),
        most_measured_custom_speed(cases),
    ];
    let mut metrics = Vec::new();
    for metric in candidates.into_iter().flatten() {
        if !metrics.contains(&metric) {
            metrics.push(metric);
        }
    }
    metrics
}

/// Returns the custom metric in tokens per second that most cases have. A tie goes to the earlier table column.
fn most_measured_custom_speed(cases: &[&ReportedCase]) -> Option<DisplayMetric> {
    let mut most_measured = None;
    let mut highest_count = 0;
    for metric in DisplayMetric::for_table(cases) {
        if !metric.is_custom() || metric.unit != TOKENS_PER_SECOND {
            continue;
        }
        let count = cases_with_figure(cases, &metric).len();
        if count > highest_count {
            highest_count = count;
            most_measured = Some(metric);
        }
    }
    most_measured
}

fn cases_with_figure<'a>(cases: &[&'a ReportedCase], metric: &DisplayMetric) -> Vec<&'a ReportedCase> {
    cases.iter().copied().filter(|case| metric.figure(case).is_some()).collect()
}

/// Draws a metric as lines against the numeric axes. It adds bars if there are no lines, or an axis is not numeric.
fn charts_of_metric(phase: &PhaseView<'_>, metric: &DisplayMetric) -> Vec<Chart> {
    let mut charts = Vec::new();
    let mut plotted_axis_count = 0;
    for axis in &phase.axes {
        if !axis.is_numeric() || plotted_axis_count == MAX_PLOTTED_AXES {
            continue;
        }
        let line_charts = charts_against_axis(phase, axis, metric);
        if !line_charts.is_empty() {
            plotted_axis_count += 1;
            charts.extend(line_charts);
        }
    }

    let has_axis_of_names = phase.axes.iter().any(|axis| !axis.is_numeric());
    if charts.is_empty() || has_axis_of_names {
        charts.push(bar_chart(phase, metric));
    }
    charts
}
