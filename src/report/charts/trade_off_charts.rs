//! The charts of what speed costs in memory and in the quality of answers.
//!
//! Each is a scatter plot of cases, with speed on its y axis. Its frontier is the cases that no other case beats on
//! both axes. A metric's direction says whether higher or lower is better. A score is a value that is negated if
//! lower is better, so that the higher score always wins.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::chart::Chart;
use super::svg_plot::{Plot, PlotKind, PlotPoint, PlotSeries};
use crate::format::Setting;
use crate::format::metric::{Better, Metric};
use crate::report::comparable::{as_score, comparable_sets, describe_work, speed_metric};
use crate::report::contents::{Report, ReportedCase};
use crate::report::display_metric::{DisplayMetric, TOKENS_PER_SECOND};
use crate::report::phase::{PhaseView, label_by_axes};
use crate::util::{grouped, text};

/// Returns one chart for each run and each metric of memory or quality.
pub fn trade_off_charts(report: &Report) -> Vec<Chart> {
    let mut charts = Vec::new();
    let mut drawn_runs_and_metrics = BTreeSet::new();
    for cases in sets_of_equal_work_and_load(report) {
        let run_position = cases[0].run;
        for trade_off in trade_offs_among(&cases) {
            // A run gets one chart for each metric, from the first set of its cases that can show it.
            let is_first = drawn_runs_and_metrics.insert((run_position, trade_off.cost.name.clone()));
            if is_first {
                charts.push(trade_off.draw(report));
            }
        }
    }
    charts
}

/// Splits the cases into sets that did the same work in the same run, with the same concurrency. The work is what a
/// case was asked to do, such as its workload and lengths.
fn sets_of_equal_work_and_load(report: &Report) -> Vec<Vec<&ReportedCase>> {
    let mut sets = Vec::new();
    for equal_work in comparable_sets(&report.cases) {
        sets.extend(grouped(equal_work, |case| case.settings.int_or_zero(Setting::Concurrency)));
    }
    sets
}

/// What one chart compares.
struct TradeOff<'a> {
    speed: DisplayMetric,
    /// The metric of memory or quality against which speed is drawn.
    cost: DisplayMetric,
    /// The cases that have both metrics.
    cases: Vec<&'a ReportedCase>,
    /// The point of each case, in the same order.
    points: Vec<PlotPoint>,
}

/// Returns a trade-off for each metric of memory or quality that enough of these cases have. There are none unless
/// their speed is in tokens per second.
fn trade_offs_among<'a>(cases: &[&'a ReportedCase]) -> Vec<TradeOff<'a>> {
    let speed = match speed_metric(cases) {
        Some(speed) if speed.unit == TOKENS_PER_SECOND => speed,
        _ => return Vec::new(),
    };
    let mut trade_offs = Vec::new();
    for metric in DisplayMetric::for_table(cases) {
        if !is_memory(&metric) && !is_quality(&metric) {
            continue;
        }
        let trade_off = TradeOff::new(cases, speed.clone(), metric);
        if trade_off.is_worth_a_chart() {
            trade_offs.push(trade_off);
        }
    }
    trade_offs
}

fn is_memory(metric: &DisplayMetric) -> bool {
    metric.name == Metric::PeakRssBytes.name()
}

/// Returns whether a metric comes from checks on the answers, or from the labels of a review.
fn is_quality(metric: &DisplayMetric) -> bool {
    metric.is_pass_rate() || metric.name.starts_with("label.")
}

impl<'a> TradeOff<'a> {
    /// Makes a point of each candidate that has both metrics, with the cost as x and the speed as y.
    fn new(candidates: &[&'a ReportedCase], speed: DisplayMetric, cost: DisplayMetric) -> Self {
        let mut cases = Vec::new();
        let mut points = Vec::new();
        for &case in candidates {
            if let Some(x) = cost.figure(case)
                && let Some(y) = speed.figure(case)
            {
                cases.push(case);
                points.push(PlotPoint::new(case, x, y));
            }
        }
        Self { speed, cost, cases, points }
    }

    /// Returns whether there are at least three cases, or two that differ in their model or engine.
    fn is_worth_a_chart(&self) -> bool {
        match self.cases.as_slice() {
            [] | [_] => false,
            [first, second] => model_and_engine_key(first) != model_and_engine_key(second),
            _ => true,
        }
    }

    /// Draws the scatter plot, with a remark on which cases it shows and how to read it.
    fn draw(&self, report: &Report) -> Chart {
        let frontier = self.frontier();
        let mut remark = self.describe_cases(report);
        if !frontier.is_empty() {
            remark += " Rings mark the frontier: no case is better on both.";
        }
        if is_memory(&self.cost) {
            remark += " RSS leaves out GPU memory.";
        }

        let plot = Plot {
            kind: PlotKind::Scatter { frontier },
            x_title: self.cost.axis_title(),
            y_title: self.speed.axis_title(),
            series: self.series_by_model(report),
        };
        plot.into_chart_of_means(&self.title(report), &remark)
    }

    fn title(&self, report: &Report) -> String {
        let mut title = if is_memory(&self.cost) {
            "Speed against memory".to_owned()
        } else {
            format!("Speed against quality: {}", self.cost.label)
        };
        if report.runs.len() > 1 {
            title += &format!(" in {}", report.runs[self.cases[0].run].label);
        }
        title
    }

    /// Says how many of the report's cases are in the chart, and what work and load they share.
    fn describe_cases(&self, report: &Report) -> String {
        let first_case = self.cases[0];
        let mut conditions = describe_work(first_case);
        if let Some(concurrency) = first_case.settings.int(Setting::Concurrency) {
            conditions += &format!(" concurrency={concurrency}");
        }
        format!("The {} of {} cases with {conditions}.", self.cases.len(), report.cases.len())
    }

    /// Gives each model a series, or each engine if the cases do not differ in their model.
    fn series_by_model(&self, report: &Report) -> Vec<PlotSeries> {
        let view = PhaseView::new(report, self.cases.clone());
        let naming_axes = if view.has_axis("model") { view.axes_named("model") } else { view.axes_named("engine") };

        let mut series = Vec::new();
        for rows in grouped(0..self.cases.len(), |row| label_by_axes(&naming_axes, *row)) {
            let name = label_by_axes(&naming_axes, rows[0]);
            let mut points = Vec::new();
            for row in rows {
                points.push(self.points[row].clone());
            }
            series.push(PlotSeries { name, points });
        }
        series
    }

    /// Returns the points that no other beats on both axes, from the best cost to the best speed.
    ///
    /// It is empty if either metric has no direction, as is the case for a label that a review gave the answers.
    fn frontier(&self) -> Vec<PlotPoint> {
        let Some(cost_direction) = self.cost.direction(self.cases[0]) else {
            return Vec::new();
        };
        let Some(speed_direction) = self.speed.direction(self.cases[0]) else {
            return Vec::new();
        };
        let mut by_cost: Vec<&PlotPoint> = self.points.iter().collect();
        by_cost.sort_by(|a, b| best_cost_first(a, b, cost_direction, speed_direction));

        // Each point costs at least as much as those before it, so it is on the frontier only if it is faster than all.
        let mut frontier: Vec<PlotPoint> = Vec::new();
        for point in by_cost {
            if let Some(fastest) = frontier.last()
                && as_score(point.y.mean, speed_direction) <= as_score(fastest.y.mean, speed_direction)
            {
                continue;
            }
            frontier.push(point.clone());
        }
        frontier
    }
}

/// Returns text that is equal for two cases if they have the same model and the same engine.
fn model_and_engine_key(case: &ReportedCase) -> String {
    text::to_json(&(case.settings.get(Setting::Model), case.settings.get(Setting::Engine)))
}

/// Orders points from the best cost to the worst, and those of equal cost from the best speed to the worst.
fn best_cost_first(a: &PlotPoint, b: &PlotPoint, cost_direction: Better, speed_direction: Better) -> Ordering {
    let by_cost = as_score(b.x.mean, cost_direction).total_cmp(&as_score(a.x.mean, cost_direction));
    let by_speed = as_score(b.y.mean, speed_direction).total_cmp(&as_score(a.y.mean, speed_direction));
    by_cost.then(by_speed)
}
