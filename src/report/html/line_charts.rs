//! The charts in which lines join a phase's cases: a metric against a setting, and latency against throughput.
//!
//! An axis is something in which the phase's cases differ, such as a setting. A line runs along one numeric axis, and
//! joins cases that are otherwise alike. One axis moves along with another if the other's value decides its own.

use std::collections::HashMap;

use maud::Markup;

use super::load_charts::{LoadCurve, percentile_charts, throughput_chart};
use super::scale::tick_label;
use super::svg_plot::{Plot, PlotKind, PlotPoint, PlotSeries};
use crate::format::metric::Metric;
use crate::report::comparable::total_speed_metric;
use crate::report::contents::ReportedCase;
use crate::report::display_metric::{DisplayMetric, TOKENS_PER_SECOND};
use crate::report::figure::Figure;
use crate::report::phase::{PhaseAxis, PhaseView, label_by_axes};
use crate::util::text;

/// More lines than this in one chart cannot be told apart.
const MAX_LINES_PER_CHART: usize = 8;

/// An axis whose lines would need more than four charts is not drawn.
const MAX_LINES_PER_AXIS: usize = 4 * MAX_LINES_PER_CHART;

/// A chart of latency is never split in two, so it may hold more lines. With even more, it is not drawn.
const MAX_LATENCY_LINES: usize = 2 * MAX_LINES_PER_CHART;

/// Cases that differ only along one axis.
struct CaseLine<'a> {
    /// The values that the cases share on the other axes, such as `qwen, batch=512`.
    name: String,
    /// The cases, in rising order of their values on the axis.
    members: Vec<CaseOnLine<'a>>,
}

struct CaseOnLine<'a> {
    case: &'a ReportedCase,
    /// The case's value on the axis along which the line runs.
    axis_value: f64,
}

/// Draws a metric against a numeric axis, in as many charts as its lines need. They share the scale of the metric.
///
/// It draws nothing if fewer than a third of the cases lie on lines, if the lines are too many, or if an earlier axis
/// would give the same chart.
pub fn charts_against_axis(phase: &PhaseView<'_>, x_axis: &PhaseAxis, metric: &DisplayMetric) -> Vec<Markup> {
    if !is_first_of_axes_that_move_as_one(phase, x_axis) {
        return Vec::new();
    }
    let mut lines = lines_along(phase, x_axis);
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
    let title = format!("{}{speed} against {}", metric.label, x_axis.name);
    let remark = describe_what_lines_hide(phase, x_axis, phase.cases.len() - drawn_count);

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
        charts.push(plot.draw(&title, &remark));
    }
    charts
}

/// Returns whether no earlier axis changes in lockstep with `x_axis`. Such axes would all give the same chart, so only
/// the first gets one. The search ends at `x_axis` at the latest, since a numeric axis moves along with itself.
fn is_first_of_axes_that_move_as_one(phase: &PhaseView<'_>, x_axis: &PhaseAxis) -> bool {
    for axis in &phase.axes {
        if moves_along_with(axis, x_axis) && moves_along_with(x_axis, axis) {
            return axis.name == x_axis.name;
        }
    }
    false
}

/// Returns whether `axis` is numeric and has one value for each value of `leader`, as a micro-batch may for its batch.
fn moves_along_with(axis: &PhaseAxis, leader: &PhaseAxis) -> bool {
    if !axis.is_numeric() {
        return false;
    }
    // A change in a length or a load must not be passed off as the effect of a setting such as threads.
    if axis.changes_work() && !leader.changes_work() {
        return false;
    }
    let mut value_by_leader_value = HashMap::new();
    for (leader_value, value) in leader.values.iter().zip(&axis.values) {
        // The leader's value may be a float, which cannot be a key, so its JSON stands in for it.
        let first_value = *value_by_leader_value.entry(text::to_json(leader_value)).or_insert(value);
        if first_value != value {
            return false;
        }
    }
    true
}

/// Sorts the cases into lines along an axis. It leaves out those that have no number on that axis.
fn lines_along<'a>(phase: &PhaseView<'a>, x_axis: &PhaseAxis) -> Vec<CaseLine<'a>> {
    let mut independent_axes = Vec::new();
    for axis in &phase.axes {
        if !moves_along_with(axis, x_axis) {
            independent_axes.push(axis);
        }
    }

    let mut lines = Vec::new();
    let mut position_by_name = HashMap::new();
    for (row, case) in phase.cases.iter().enumerate() {
        let Some(axis_value) = x_axis.number_at(row) else {
            continue;
        };
        let name = label_by_axes(&independent_axes, row);
        if !position_by_name.contains_key(&name) {
            position_by_name.insert(name.clone(), lines.len());
            lines.push(CaseLine { name: name.clone(), members: Vec::new() });
        }
        lines[position_by_name[&name]].members.push(CaseOnLine { case, axis_value });
    }
    for line in &mut lines {
        line.members.sort_by(|a, b| a.axis_value.total_cmp(&b.axis_value));
    }
    lines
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
        if axis.name != x_axis.name && moves_along_with(axis, x_axis) {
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
pub fn latency_charts(phase: &PhaseView<'_>) -> Vec<Markup> {
    let Some(load_axis) = phase.axes.iter().find(|axis| is_load(axis)) else {
        return Vec::new();
    };
    let mut curves = Vec::new();
    for line in lines_along(phase, load_axis) {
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

fn is_load(axis: &PhaseAxis) -> bool {
    ["rate", "concurrency", "speed"].contains(&axis.name.as_str()) && axis.is_numeric()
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
) -> Option<Markup> {
    let mut series = Vec::new();
    for line in lines_along(phase, load_axis) {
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
    let remark = format!("The number at a point is its {}.", load_axis.name);
    Some(plot.draw(&title, &remark))
}
