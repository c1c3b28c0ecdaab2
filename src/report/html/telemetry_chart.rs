//! Drawing telemetry over time in SVG, with the measured time shaded.
//!
//! A trace is the telemetry of one launch, or of several laid end to end. Each of its series is drawn as a strip of
//! 1000 by 100 units, which is stretched to the page's width. The text is HTML, so that it is not stretched too.
//! The measured time is the time during which any sample was under way.

use std::ops::Range;

use maud::{Markup, html};

use super::elements::section;
use super::telemetry_trace::{ReportTraces, SHORTEST_DURATION_SECONDS, TelemetryTrace, TraceLine, thin_out};
use crate::report::charts::{AxisExtent, ChartScale, tick_label};

const STRIP_WIDTH: f64 = 1000.0;
const STRIP_HEIGHT: f64 = 100.0;

/// The values keep one unit from the strip's edges, so that a line there is not cut in half.
const VALUE_EXTENT: AxisExtent = AxisExtent { low_end: STRIP_HEIGHT - 1.0, high_end: 1.0 };

/// The number of steps that a strip's scale aims for. Only its top is labelled.
const STEP_COUNT: u32 = 4;

/// Shaded stretches that are at most this many units apart are drawn as one.
const SMALLEST_VISIBLE_GAP: f64 = 0.2;

/// Shows the telemetry of each run or shard as a whole. The section is left out if there is none.
pub fn telemetry_section(traces: &ReportTraces) -> Markup {
    if traces.runs.is_empty() {
        return Markup::default();
    }
    let figures = html! {
        @for run in &traces.runs {
            figure {
                figcaption { (run.caption) }
                (trace_chart(&run.trace))
            }
        }
    };
    section("Telemetry", "The launches, laid end to end. The measured time is shaded.", figures)
}

/// Draws a strip for each series of a trace, and below them the times at which the strips start and end.
pub fn trace_chart(trace: &TelemetryTrace) -> Markup {
    let shading = shading_path(trace);
    html! {
        @for (title, lines) in &trace.lines_by_title {
            (draw_strip(title, lines, &shading, trace.duration_seconds))
        }
        p class="clock" {
            span { "0 s" }
            span { (format!("{:.1} s", trace.duration_seconds)) }
        }
    }
}

/// Draws one series, which has a line for each launch, between the labels of the top and the bottom of its scale.
fn draw_strip(title: &str, lines: &[TraceLine], shading: &str, duration_seconds: f64) -> Markup {
    let mut values = Vec::new();
    for point in lines.iter().flatten() {
        values.push(point.value);
    }
    let scale = ChartScale::including_zero(&values, VALUE_EXTENT, STEP_COUNT);
    let top_value = scale.ticks.last().copied().unwrap_or(0.0);
    let view_box = format!("0 0 {STRIP_WIDTH} {STRIP_HEIGHT}");
    html! {
        p class="group" { (title) }
        div class="strip" {
            span { (tick_label(top_value)) }
            svg class="grey" viewBox=(view_box) preserveAspectRatio="none" role="img" aria-label=(title) {
                path class="shade" d=(shading) {}
                path class="line" d=(lines_path(lines, &scale, duration_seconds)) {}
            }
            span { "0" }
        }
    }
}

/// Returns an SVG path through the points of each line. Each `M` lifts the pen, so that launches are not joined.
fn lines_path(lines: &[TraceLine], scale: &ChartScale, duration_seconds: f64) -> String {
    let mut path = String::new();
    for line in lines {
        path.push('M');
        // Points that are too close together to be seen are dropped, which keeps the page small.
        for point in thin_out(line, duration_seconds) {
            path += &format!("{} {} ", x_position(point.seconds, duration_seconds), scale.position(point.value));
        }
    }
    path
}

/// Returns an SVG path with a rectangle of the strip's height for each stretch of measured time.
fn shading_path(trace: &TelemetryTrace) -> String {
    let mut stretches: Vec<Range<f64>> = Vec::new();
    for time in &trace.measured_times {
        let left = x_position(time.start, trace.duration_seconds);
        let right = x_position(time.end, trace.duration_seconds);
        match stretches.last_mut() {
            Some(previous) if left <= previous.end + SMALLEST_VISIBLE_GAP => previous.end = right,
            _ => stretches.push(left..right),
        }
    }

    let mut path = String::new();
    for Range { start: left, end: right } in stretches {
        path += &format!("M{left} 0H{right}V{STRIP_HEIGHT}H{left}z");
    }
    path
}

/// Returns the x coordinate of a time within a strip, to one decimal.
fn x_position(seconds: f64, duration_seconds: f64) -> f64 {
    let tenths_of_a_unit = 10.0 * STRIP_WIDTH * seconds / duration_seconds.max(SHORTEST_DURATION_SECONDS);
    tenths_of_a_unit.round() / 10.0
}
