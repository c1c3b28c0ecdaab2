//! The charts of how the answer to a question was reached.

use maud::html;

use super::chart::{Chart, Drawing};
use super::load_charts::capacity_charts;
use super::svg_plot::PlotScales;
use super::tuning_charts::tuning_charts;
use crate::campaign::JudgedGate;
use crate::format::FigureName;
use crate::report::decision::{DecisionDetails, ReportedDecision};
use crate::report::display_metric::describe_direction;
use crate::util::text;

/// A chart has a point for every pair up to this many, and for evenly spaced pairs beyond that.
const MOST_POINTS: usize = 200;

pub fn decision_charts(decision: &ReportedDecision) -> Vec<Chart> {
    let answer = match &decision.details {
        DecisionDetails::Comparison(comparison) => &comparison.answer,
        DecisionDetails::Capacity(capacity) => return capacity_charts(capacity),
        DecisionDetails::Tuning(tuning) => return tuning_charts(tuning),
    };
    let mut gates = Vec::new();
    for (case, rival) in answer.diff.cases.iter().zip(&answer.standing.rivals) {
        gates.extend(rival.gates.iter().map(|gate| (&case.name, gate)));
    }
    // The first chart is the one that is saved unless another is named, so it shows the largest change.
    let size_of_change = |gate: &JudgedGate| gate.judged.shown.as_ref().map_or(0.0, |shown| shown.ratio().ln().abs());
    gates.sort_by(|a, b| size_of_change(b.1).total_cmp(&size_of_change(a.1)));
    gates.into_iter().filter_map(|(case, gate)| chart(case, gate)).collect()
}

/// The estimate and the interval after some pairs, as changes in percent.
struct TrailPoint {
    pairs: f64,
    estimate: f64,
    interval: Option<[f64; 2]>,
}

fn in_percent(ratio: f64) -> f64 {
    (ratio - 1.0) * 100.0
}

/// Draws the change in each pair, and the estimate and its interval as they stood after it. A figure without a ratio
/// has no chart.
fn chart(case: &str, gate: &JudgedGate) -> Option<Chart> {
    let shown = gate.judged.shown.as_ref()?;
    let pairs = shown.changes.len();
    let mut trail = Vec::new();
    for count in (1..pairs).step_by(pairs.div_ceil(MOST_POINTS)).chain([pairs]) {
        let then = shown.after(count)?;
        let interval = then.interval().map(|ends| ends.map(in_percent));
        trail.push(TrailPoint { pairs: count as f64, estimate: in_percent(then.ratio()), interval });
    }
    let changes: Vec<f64> = shown.changes.iter().map(|change| in_percent(change.exp())).collect();
    let tolerated = in_percent(gate.better.loss(gate.better.tolerated_loss(gate.gate.tolerance)).exp());

    // The first intervals are so wide that they would flatten the rest, so they may reach beyond the chart.
    let last_interval = trail.last()?.interval.unwrap_or_default();
    let scales =
        PlotScales::including_zero(&[pairs as f64], &[changes.as_slice(), &last_interval, &[tolerated]].concat());
    let mut band = Vec::new();
    for point in &trail {
        if let Some([low, high]) = point.interval {
            band.insert(0, (point.pairs, low));
            band.push((point.pairs, high));
        }
    }
    let title = format!("Change in {} of {case}", gate.gate.metric);
    let unit = if FigureName::parse(&gate.gate.metric).statistic.batch_size() > 1 {
        "batches of pairs"
    } else {
        "pairs of launches"
    };
    let content = html! {
        polygon class="shade" points=(scales.coordinates(band)) {}
        polyline class="frontier" points=(scales.coordinates([(0.0, tolerated), (f64::INFINITY, tolerated)])) {}
        g class="grey" {
            @let estimates = trail.iter().map(|point| (point.pairs, point.estimate));
            polyline class="line" points=(scales.coordinates(estimates)) {}
            // If only the last pair has an interval, the shade has no width.
            polyline class="line" points=(scales.coordinates(last_interval.map(|end| (pairs as f64, end)))) {}
            @for point in &trail {
                @let change = changes[point.pairs as usize - 1];
                (scales.draw_dot(point.pairs, change, &format!("pair {}: {change:+.1}%", point.pairs)))
            }
        }
    };
    let remark = format!(
        "Each dot is one pair, the line is the estimate so far, and the shade and the upright line are its interval. The dashed line is the \
         tolerance. It ended at {}. {}",
        text::change_with_interval(shown.ratio(), shown.interval()),
        describe_direction(Some(gate.better))
    );
    let drawing = Drawing::Finished(scales.draw_axes([unit, "change (%)"], content));
    Some(Chart::new(&title, &remark, drawing))
}
