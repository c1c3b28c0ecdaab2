//! The charts in which lines join a phase's cases: a metric against a setting, and latency against throughput.
//!
//! An axis is something in which the phase's cases differ, such as a setting. A line runs along one numeric axis, and
//! joins cases that are otherwise alike. One axis moves along with another if the other's value decides its own.

use super::chart::Chart;
use super::load_charts::{LoadCurve, percentile_charts, throughput_chart};
use super::scale::tick_label;
use super::svg_plot::{Plot, PlotKind, PlotPoint, PlotSeries};
use crate::format::metric::Metric;
use crate::report::comparable::total_speed_metric;
use crate::report::contents::ReportedCase;
use crate::report::display_metric::{DisplayMetric, TOKENS_PER_SECOND, describe_direction};
use crate::report::figure::Figure;
use crate::report::phase::{CaseLine, PhaseAxis, PhaseView};
use crate::util::text;

/// More lines than this in one chart cannot be told apart.
const MAX_LINES_PER_CHART: usize = 8;

/// An axis whose lines would need more than four charts is not drawn.
const MAX_LINES_PER_AXIS: usize = 4 * MAX_LINES_PER_CHART;

/// A chart of latency is never split in two, so it may hold more lines. With even more, it is not drawn.
const MAX_LATENCY_LINES: usize = 2 * MAX_LINES_PER_CHART;

/// Draws a metric against a numeric axis, in as many charts as its lines need. They share the scale of the metric.
///
/// It draws nothing if fewer than a third of the cases lie on lines, if the lines are too many, or if an earlier axis
/// would give the same chart.
pub fn charts_against_axis(phase: &PhaseView<'_>, x_axis: &PhaseAxis, metric: &DisplayMetric) -> Vec<Chart> {
    if !is_first_of_axes_that_move_as_one(phase, x_axis) {
        return Vec::new();
    }
    let mut lines = phase.lines_along(x_axis);
    lines.retain(|line| line.members.len() > 1);
    let drawn_count: usize = lines.iter().map(|line| line.members.len()).sum();
    let too_few_drawn = 3 * drawn_count < phase.cases.len();
    if too_few_drawn || lines.len() > MAX_LINES_PER_AXIS {
        return Vec::new();
    }

    let mut all_series = Vec::new();
    for line in lines {
        all_series.push(series_of_metric(line, metric));
    }
    let least_y_max = highest_error_bar(&all_series);
    let speed = if metric.unit == TOKENS_PER_SECOND { " speed" } else { "" };
    let title = format!("{}{speed} against {}", metric.topic(), x_axis.name);
    let hidden = describe_what_lines_hide(phase, x_axis, phase.cases.len() - drawn_count);
    let remark = format!("{} {hidden}", describe_direction(metric.direction(phase.cases[0])));

    // The lines are spread evenly, so that nine of them make charts of five and four.
    let chart_count = all_series.len().div_ceil(MAX_LINES_PER_CHART);
    let lines_per_chart = all_series.len().div_ceil(chart_count);
    let mut charts = Vec::new();
    for series in all_series.chunks(lines_per_chart) {
        let plot = Plot {
            kind: PlotKind::AgainstSetting { least_y_max },
            x_title: setting_title(&x_axis.name),
            y_title: metric.axis_title(),
            series: series.to_vec(),
        };
        charts.push(plot.into_chart_of_means(&title, &remark));
    }
    charts
}

/// Returns whether no earlier axis changes in lockstep with `x_axis`. Such axes would all give the same chart, so only
/// the first gets one. The search ends at `x_axis` at the latest, since a numeric axis moves along with itself.
fn is_first_of_axes_that_move_as_one(phase: &PhaseView<'_>, x_axis: &PhaseAxis) -> bool {
    for axis in &phase.axes {
        if axis.moves_along_with(x_axis) && x_axis.moves_along_with(axis) {
            return axis.name == x_axis.name;
        }
    }
    false
}

/// Turns a line into points whose x is the axis's value and whose y is the metric.
fn series_of_metric(line: CaseLine<'_>, metric: &DisplayMetric) -> PlotSeries {
    let mut points = Vec::new();
    for member in line.members {
        if let Some(figure) = metric.figure(member.case) {
            points.push(PlotPoint::new(member.case, Figure::without_spread(member.axis_value), figure));
        }
    }
    PlotSeries { name: line.name, points }
}

/// Returns the highest y that any point or its error bar reaches, and at least zero.
fn highest_error_bar(all_series: &[PlotSeries]) -> f64 {
    let mut highest = 0.0_f64;
    for series in all_series {
        for point in &series.points {
            highest = highest.max(point.y.upper_end());
        }
    }
    highest
}

/// Names the axes that change along with the drawn one, and counts the cases that lie on no line.
fn describe_what_lines_hide(phase: &PhaseView<'_>, x_axis: &PhaseAxis, undrawn_count: usize) -> String {
    let mut accompanying = Vec::new();
    for axis in &phase.axes {
        if axis.name != x_axis.name && axis.moves_along_with(x_axis) {
            accompanying.push(axis.name.as_str());
        }
    }

    let mut remark = String::new();
    if !accompanying.is_empty() {
        remark += &format!("Changing along with it: {}. ", accompanying.join(", "));
    }
    if undrawn_count > 0 {
        let undrawn = text::counted(undrawn_count, "case");
        remark += &format!("Not drawn: {undrawn} with no like case at another value of {}.", x_axis.name);
    }
    remark
}

/// Returns a setting's name, with its unit where the name does not make that clear.
fn setting_title(name: &str) -> String {
    match name {
        "depth" | "context" | "batch" | "ubatch" => format!("{name} (tokens)"),
        "rate" => format!("{name} (req/s)"),
        _ => name.to_owned(),
    }
}

/// Draws the percentiles of the latencies against the load, and the total speed against each user's speed and against
/// the latencies. The total speed is that of all requests together. It draws nothing unless the phase varies the load.
pub fn latency_charts(phase: &PhaseView<'_>) -> Vec<Chart> {
    let Some(load_axis) = phase.load_axis() else {
        return Vec::new();
    };
    let mut curves = Vec::new();
    for line in phase.lines_along(load_axis) {
        let loads = line.members.iter().map(|member| (member.axis_value, &member.case.metrics)).collect();
        curves.push(LoadCurve { name: line.name, settings: &line.members[0].case.settings, loads });
    }
    let mut charts = Vec::new();
    if curves.len() <= MAX_LATENCY_LINES {
        charts = percentile_charts(&curves, &setting_title(&load_axis.name), None);
        charts.extend(throughput_chart(&curves, &load_axis.name, |_| true));
    }
    let Some(throughput) = total_speed_metric(&phase.cases) else {
        return charts;
    };
    for latency_metric in [Metric::TtftMs, Metric::ResponseS] {
        let latency = ChartedLatency::new(latency_metric, &phase.cases);
        if let Some(chart) = latency_chart(phase, load_axis, &throughput, &latency) {
            charts.push(chart);
        }
    }
    charts
}

/// A metric of latency, with the statistic of it that a chart shows.
struct ChartedLatency {
    metric: DisplayMetric,
    /// Whether the chart shows means. If no case has one, as in some imported results, it shows the p95.
    shows_mean: bool,
}

impl ChartedLatency {
    fn new(metric: Metric, cases: &[&ReportedCase]) -> Self {
        let metric = DisplayMetric::built_in(metric);
        let shows_mean = metric.is_measured_in(cases);
        Self { metric, shows_mean }
    }

    /// Returns a case's mean with its spread, or its p95 if the chart shows that. Returns `None` if the case lacks it.
    fn figure(&self, case: &ReportedCase) -> Option<Figure> {
        if self.shows_mean {
            return self.metric.figure(case);
        }
        // Latencies are stored in the unit in which they are shown, so this needs no conversion.
        let p95 = case.metrics.get(&self.metric.name)?.p95?;
        Some(Figure::without_spread(p95))
    }

    /// Returns a title such as `TTFT, mean (ms)`.
    fn axis_title(&self) -> String {
        let statistic = if self.shows_mean { "mean" } else { "p95" };
        format!("{}, {statistic} ({})", self.metric.label, self.metric.unit)
    }
}

/// Draws one latency against the throughput. Returns `None` if there is no line to draw, or if there are too many.
fn latency_chart(
    phase: &PhaseView<'_>,
    load_axis: &PhaseAxis,
    throughput: &DisplayMetric,
    latency: &ChartedLatency,
) -> Option<Chart> {
    let mut series = Vec::new();
    for line in phase.lines_along(load_axis) {
        let mut points = Vec::new();
        for member in line.members {
            if let Some(x) = throughput.figure(member.case)
                && let Some(y) = latency.figure(member.case)
            {
                let mut point = PlotPoint::new(member.case, x, y);
                point.tag = Some(tick_label(member.axis_value));
                points.push(point);
            }
        }
        if points.len() > 1 {
            series.push(PlotSeries { name: line.name, points });
        }
    }
    if series.is_empty() || series.len() > MAX_LATENCY_LINES {
        return None;
    }

    let plot = Plot { kind: PlotKind::Curves, x_title: throughput.axis_title(), y_title: latency.axis_title(), series };
    let title = format!("Latency against throughput: {}", latency.metric.label);
    let remark = format!("Down and to the right is better. The number at a point is its {}.", load_axis.name);
    Some(plot.into_chart_of_means(&title, &remark))
}
