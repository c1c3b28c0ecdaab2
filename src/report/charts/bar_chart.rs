//! The chart that compares a phase's cases as horizontal bars.
//!
//! An axis is something in which the cases differ, such as a setting, and a row is a case's position in the phase.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::bars::{Bars, ChartBar};
use super::chart::{Chart, Drawing};
use crate::format::metric::Better;
use crate::report::display_metric::{DisplayMetric, describe_direction};
use crate::report::figure::Figure;
use crate::report::phase::{PhaseAxis, PhaseView, label_by_axes};

/// More bars than this cannot be taken in, so only the best are drawn. Runs are all drawn, in their order.
const MAX_BARS: usize = 32;

const MAX_AXES_IN_TITLE: usize = 3;

/// Draws a bar for each case that has the metric, or for the best of them if they are too many.
pub fn bar_chart(phase: &PhaseView<'_>, metric: &DisplayMetric) -> Chart {
    let mut bars = bars_of_cases(phase, metric);
    let has_error_bars = bars.iter().any(|bar| bar.figure.spread.is_some());

    let mut remark = describe_direction(metric.direction(phase.cases[0])).to_owned();
    if bars.len() > MAX_BARS && !phase.has_axis("run") {
        remark += &format!(" These are the {MAX_BARS} best of {}; the table has them all.", bars.len());
        bars.sort_by(|a, b| b.figure.mean.total_cmp(&a.figure.mean));
        if metric.direction(phase.cases[0]) == Some(Better::Lower) {
            bars.reverse();
        }
        bars.truncate(MAX_BARS);
    }

    let title = format!("{} by {}", metric.topic(), name_what_is_compared(phase));
    let drawing = Drawing::Bars(Bars { bars, unit: metric.unit, write: Figure::to_string });
    Chart::of_means(&title, &remark, has_error_bars, drawing)
}

/// Makes a bar of each case that has the metric, in rising order of the numbers in the bars' headings.
fn bars_of_cases(phase: &PhaseView<'_>, metric: &DisplayMetric) -> Vec<ChartBar> {
    let axes = choose_heading_axes(phase);
    let mut rows: Vec<usize> = (0..phase.cases.len()).collect();
    rows.sort_by(|a, b| compare_rows(&axes.in_headings, *a, *b));

    let mut bars = Vec::new();
    for row in rows {
        let Some(figure) = metric.figure(phase.cases[row]) else {
            continue;
        };
        let heading = label_by_axes(&axes.in_headings, row);
        let label =
            if phase.has_too_many_axes() { phase.label_by_name(row) } else { label_by_axes(&axes.in_labels, row) };
        bars.push(ChartBar { heading, label, coloured_as: Some(colour_key(phase, row)), figure });
    }
    bars
}

/// A phase's axes, divided by where the chart shows their values.
struct BarAxes<'a> {
    in_headings: Vec<&'a PhaseAxis>,
    in_labels: Vec<&'a PhaseAxis>,
}

/// Divides the axes between the headings and the bars' labels, so that a heading averages at least two bars.
///
/// For the headings it tries all numeric axes, then only those of lengths and loads, and last of all none.
fn choose_heading_axes<'a>(phase: &'a PhaseView<'_>) -> BarAxes<'a> {
    for belongs_in_heading in [PhaseAxis::is_numeric, PhaseAxis::changes_work] {
        let mut axes = BarAxes { in_headings: Vec::new(), in_labels: Vec::new() };
        for axis in &phase.axes {
            if belongs_in_heading(axis) {
                axes.in_headings.push(axis);
            } else {
                axes.in_labels.push(axis);
            }
        }
        if averages_two_bars_per_heading(&axes.in_headings, phase.cases.len()) {
            return axes;
        }
    }
    BarAxes { in_headings: Vec::new(), in_labels: phase.axes.iter().collect() }
}

/// Returns whether headings made of these axes would have, on average, at least two bars under them.
fn averages_two_bars_per_heading(heading_axes: &[&PhaseAxis], row_count: usize) -> bool {
    let mut headings = HashSet::new();
    for row in 0..row_count {
        headings.insert(label_by_axes(heading_axes, row));
    }
    2 * headings.len() <= row_count
}

/// Orders two rows by their numbers on the first of these axes where they differ. A missing number counts as zero.
fn compare_rows(axes: &[&PhaseAxis], first_row: usize, second_row: usize) -> Ordering {
    for axis in axes {
        let first = axis.number_at(first_row).unwrap_or(0.0);
        let second = axis.number_at(second_row).unwrap_or(0.0);
        let order = first.total_cmp(&second);
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

/// Returns what decides a bar's colour: its value on the first axis that is not numeric, such as its engine.
fn colour_key(phase: &PhaseView<'_>, row: usize) -> String {
    if let Some(axis) = phase.axes.iter().find(|axis| !axis.is_numeric())
        && let Some(value) = &axis.values[row]
    {
        return value.to_string();
    }
    String::new()
}

/// Returns the words that follow "by" in the chart's title: the first axes that are not numeric, such as
/// `engine, model`. It returns `case` if there are none, or if the bars are labelled by the names of their cases.
fn name_what_is_compared(phase: &PhaseView<'_>) -> String {
    let mut names = Vec::new();
    for axis in &phase.axes {
        if !axis.is_numeric() {
            names.push(axis.name.as_str());
        }
    }
    if names.is_empty() || phase.has_too_many_axes() {
        return "case".to_owned();
    }
    names.truncate(MAX_AXES_IN_TITLE);
    names.join(", ")
}
