//! The charts of a server under rising load, whether a sweep or a capacity search chose the loads.

use super::chart::Chart;
use super::scale::tick_label;
use super::svg_plot::{Plot, PlotKind, PlotMarks, PlotPoint, PlotSeries};
use crate::format::Settings;
use crate::format::metric::Metric;
use crate::metrics::ReportedStat;
use crate::report::capacity::CapacityAnswer;
use crate::report::latency::{Latency, LoadMetrics};

/// One server's figures at each of its loads, in rising order.
pub struct LoadCurve<'a> {
    pub name: String,
    pub settings: &'a Settings,
    pub loads: Vec<(f64, LoadMetrics<'a>)>,
}

/// A percentile's name, and how to read it from a metric's statistics.
type NamedPercentile = (&'static str, fn(&ReportedStat) -> Option<f64>);

const PERCENTILES: [NamedPercentile; 3] =
    [("p50", |stat| stat.median), ("p95", |stat| stat.p95), ("p99", |stat| stat.p99)];

/// Draws each latency's percentiles against the load, with its objective and any `capacity`, which has a label. Of
/// several curves it draws only the p99.
pub fn percentile_charts(curves: &[LoadCurve<'_>], load_title: &str, capacity: Option<(f64, String)>) -> Vec<Chart> {
    let settings: Vec<&Settings> = curves.iter().map(|curve| curve.settings).collect();
    let percentiles = if curves.len() == 1 { &PERCENTILES[..] } else { &PERCENTILES[2..] };
    let mut charts = Vec::new();
    for latency in Latency::worth_showing(&settings) {
        let mut series = Vec::new();
        for curve in curves {
            series.extend(percentiles.iter().filter_map(|percentile| percentile_series(curve, latency, *percentile)));
        }
        if series.is_empty() {
            continue;
        }
        let is_shared = |limit: &f64| settings.iter().all(|settings| latency.limit(settings) == Some(*limit));
        let marks = PlotMarks { objective: latency.limit(settings[0]).filter(is_shared), upright: capacity.clone() };
        let origin = if settings.iter().any(|settings| latency.differs_from_due(settings)) { " from due" } else { "" };
        let y_title = format!("{}{origin} ({})", latency.label, latency.unit);
        let plot = Plot { kind: PlotKind::Curves, x_title: load_title.to_owned(), y_title, series };
        charts.push(plot.into_chart(&format!("{} against load", latency.label), "Lower is better.", marks));
    }
    charts
}

fn percentile_series(curve: &LoadCurve<'_>, latency: Latency, (name, read): NamedPercentile) -> Option<PlotSeries> {
    let mut points = Vec::new();
    for (load, metrics) in &curve.loads {
        points.extend(latency.statistics(metrics, true).and_then(read).map(|value| PlotPoint::at(*load, value)));
    }
    (points.len() > 1).then(|| PlotSeries { name: format!("{} {name}", curve.name).trim().to_owned(), points })
}

/// Draws what the server generates in all against what each of its users gets. `tagged` says which loads are named.
pub fn throughput_chart(curves: &[LoadCurve<'_>], setting: &str, tagged: impl Fn(f64) -> bool) -> Option<Chart> {
    let mut series = Vec::new();
    for curve in curves {
        let mut points = Vec::new();
        for (load, metrics) in &curve.loads {
            let mean = |metric: Metric| metrics.get(metric.name())?.mean;
            if let Some((each, total)) = mean(Metric::DecodeTokS).zip(mean(Metric::TotalGenTokS)) {
                let mut point = PlotPoint::at(each, total);
                point.tag = tagged(*load).then(|| tick_label(*load));
                points.push(point);
            }
        }
        series.extend((points.len() > 1).then(|| PlotSeries { name: curve.name.clone(), points }));
    }
    let (x_title, y_title) = ("decode speed of each user (tok/s)".to_owned(), "total output (tok/s)".to_owned());
    let plot = Plot { kind: PlotKind::Curves, x_title, y_title, series };
    let remark = format!("Up and to the right is better. The number at a point is its {setting}.");
    let title = "Throughput against each user's speed";
    (!plot.series.is_empty()).then(|| plot.into_chart(title, &remark, PlotMarks::default()))
}

pub fn capacity_charts(answer: &CapacityAnswer) -> Vec<Chart> {
    let loads = answer.levels.iter().map(|level| (level.value, &level.metrics)).collect();
    let curves = [LoadCurve { name: String::new(), settings: &answer.settings, loads }];
    let capacity = answer.bounds.low.map(|low| (low, format!("holds {}", answer.describe_load(low))));
    let mut charts = percentile_charts(&curves, &answer.load_title(), capacity);
    // The levels near the capacity lie too close together for each to be named.
    let ends = [answer.levels.first(), answer.levels.last()].map(|level| level.map(|level| level.value));
    let is_tagged = |load: f64| ends.contains(&Some(load)) || answer.bounds.low == Some(load);
    charts.extend(throughput_chart(&curves, &answer.setting, is_tagged));
    charts.extend(search_chart(answer));
    charts
}

/// Draws the level of each visit against the time at which it ended.
fn search_chart(answer: &CapacityAnswer) -> Option<Chart> {
    let mut series = ["enough requests met the objectives", "too many missed"]
        .map(|name| PlotSeries { name: name.to_owned(), points: Vec::new() });
    for visit in answer.visits.iter().filter(|visit| !visit.was_broken_off && visit.requests > 0) {
        let has_too_many_misses = visit.share_met() < answer.meet;
        series[usize::from(has_too_many_misses)].points.push(PlotPoint::at(visit.ended.as_secs_f64(), visit.value));
    }
    let kind = PlotKind::Scatter { frontier: Vec::new() };
    let plot = Plot { kind, x_title: "time (s)".to_owned(), y_title: answer.load_title(), series: series.to_vec() };
    let remark = "Each point is one visit to a level. Short ones find the neighbourhood, and long ones decide.";
    (!answer.levels.is_empty()).then(|| plot.into_chart("How the search went", remark, PlotMarks::default()))
}
