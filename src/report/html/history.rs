//! A history as an HTML page, with a chart of each figure on which its changes are marked.

use maud::{Markup, html};

use super::elements::{ChartCaption, bullet_list, captioned_chart, chart_grid, plain_table};
use super::page::document;
use super::svg_plot::PlotScales;
use crate::compare::history::{CaseSeries, History};
use crate::format::metric::Better;
use crate::report::figure::format_number;
use crate::report::history::{describe_change, describe_changes, headline, overview, remarks, unit_of};
use crate::report::reported_run::{describe_labels, to_the_minute};
use crate::util::{grouped, text};

const TITLE: &str = "Benchmark history";

pub fn history_html(history: &History) -> String {
    let content = html! {
        header {
            h1 { (TITLE) }
            p class="verdict" { (headline(history)) }
        }
        (plain_table(&overview(history)))
        @for of_case in grouped(&history.series, |series| series.case.clone()) {
            section {
                h2 { (of_case[0].case) }
                (chart_grid(&of_case.iter().map(|series| chart(series)).collect::<Vec<_>>()))
                (bullet_list(&describe_changes(of_case.iter().copied())))
            }
        }
        section {
            h2 { "Notes" }
            (bullet_list(&remarks(history)))
        }
    };
    document(TITLE, content)
}

/// Draws a dot for each run, numbered from 1, and a dashed line before each run at which the level changed.
fn chart(series: &CaseSeries) -> Markup {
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
        g class="s0" {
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
    let direction = match series.better {
        Some(Better::Higher) => " Higher is better.",
        Some(Better::Lower) => " Lower is better.",
        None => "",
    };
    let remark = format!("Each dot is a run, from {first} to {last} UTC. A dashed line marks a change.{direction}");
    let drawing = scales.draw_frame(&series.metric, ["runs, oldest first", &metric.axis_title()], content);
    captioned_chart(drawing, &ChartCaption { title: &series.metric, remark: &remark, has_error_bars: true })
}
