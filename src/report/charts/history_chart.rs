//! The chart of one figure over many runs, on which its changes are marked.

use maud::html;

use super::chart::{Chart, Drawing};
use super::svg_plot::PlotScales;
use crate::compare::history::CaseSeries;
use crate::report::display_metric::describe_direction;
use crate::report::figure::format_number;
use crate::report::history::{describe_change, unit_of};
use crate::report::reported_run::{describe_labels, to_the_minute};
use crate::util::text;

/// Draws a dot for each run, numbered from 1, and a dashed line before each run at which the level changed.
pub fn history_chart(series: &CaseSeries) -> Chart {
    let metric = unit_of(series);
    let values: Vec<f64> = series.points.iter().filter_map(|point| metric.in_display_unit(Some(point.mean))).collect();
    let numbered = || (1..).map(f64::from).zip(values.iter().copied());
    let scales = PlotScales::including_zero(&[values.len() as f64], &values);
    let content = html! {
        @for change in &series.changes {
            g class="change" {
                title { (describe_change(series, change)) }
                (scales.draw_upright_mark(change.position as f64 + 0.5, &text::percent_change(change.ratio)))
            }
        }
        g class="grey" {
            polyline class="line" points=(scales.coordinates(numbered())) {}
            @for ((number, value), point) in numbered().zip(&series.points) {
                @let labels = describe_labels(&point.labels).unwrap_or_default();
                @let figure = format_number(Some(value));
                @let time = to_the_minute(&point.time);
                (scales.draw_dot(number, value, &format!("{}, {time}: {figure} {labels}", point.folder)))
            }
        }
    };
    let [first, last] = [0, values.len() - 1].map(|position| to_the_minute(&series.points[position].time));
    let direction = describe_direction(series.better);
    let remark = format!("Each dot is a run, from {first} to {last} UTC. A dashed line marks a change. {direction}");
    let drawing = Drawing::Finished(scales.draw_axes(["runs, oldest first", &metric.axis_title()], content));
    Chart::new(&format!("{} of {}", series.metric, series.case), &remark, drawing)
}
