//! The charts of one case's traffic: its course over time, and its latency by turn and by the length of a prompt.

use super::chart::Chart;
use super::svg_plot::{Plot, PlotKind, PlotMarks, PlotPoint, PlotSeries};
use crate::format::metric::Metric;
use crate::metrics::{Percentiles, PeriodFigures, SliceFigures};
use crate::report::contents::ReportedCase;
use crate::report::latency::Latency;

/// Draws what the case has. A title ends with `place`, which names the case where that is needed.
pub fn traffic_charts(case: &ReportedCase, place: &str) -> Vec<Chart> {
    let charts = TrafficCharts { case, place };
    let by_time: Vec<_> = case.over_time.iter().map(|period| (middle_of(period), &period.figures)).collect();
    let by_turn: Vec<_> = case.by_turn.iter().map(|slice| (f64::from(slice.turn), &slice.figures)).collect();
    let by_length: Vec<_> =
        case.by_prompt_length.iter().map(|slice| (slice.prompt_tokens[0] as f64, &slice.figures)).collect();
    let of_settings = || PlotKind::AgainstSetting { least_y_max: 0.0 };
    let gauge = |metric: Metric| move |period: &PeriodFigures| period.server.get(metric.name()).copied();

    let all = [
        charts.latency(Latency::TTFT, "over time", (PlotKind::Lines, TIME_TITLE), &by_time),
        charts.latency(Latency::TPOT, "over time", (PlotKind::Lines, TIME_TITLE), &by_time),
        charts.over_time("Throughput", "total output (tok/s)", vec![charts.line("", |period| period.gen_tok_s)]),
        charts.over_time(
            "The server's queue",
            "requests",
            vec![
                charts.line("waiting", gauge(Metric::ServerQueued)),
                charts.line("running", gauge(Metric::ServerRunning)),
            ],
        ),
        charts.over_time(
            "The server's KV use",
            "KV cache in use (%)",
            vec![charts.line("", |period| Some(gauge(Metric::ServerKvUse)(period)? * 100.0))],
        ),
        charts.latency(Latency::TTFT, "by turn", (of_settings(), "turn"), &by_turn),
        charts.latency(
            Latency::TTFT,
            "by prompt length",
            (of_settings(), "prompt tokens (the least of each group)"),
            &by_length,
        ),
    ];
    all.into_iter().flatten().collect()
}

const TIME_TITLE: &str = "time in the first launch (s)";

struct TrafficCharts<'a> {
    case: &'a ReportedCase,
    place: &'a str,
}

impl TrafficCharts<'_> {
    /// Draws the percentiles of TTFT or TPOT in each slice, which comes with its x.
    fn latency(
        &self,
        latency: Latency,
        by_what: &str,
        (kind, x_title): (PlotKind, &str),
        slices: &[(f64, &SliceFigures)],
    ) -> Option<Chart> {
        let is_ttft = latency.objective == Latency::TTFT.objective;
        let mut series = ["p50", "p95", "p99"].map(|name| PlotSeries { name: name.to_owned(), points: Vec::new() });
        for (x, slice) in slices {
            let Some(Percentiles { median, p95, p99 }) = (if is_ttft { slice.ttft_ms } else { slice.tpot_ms }) else {
                continue;
            };
            for (series, y) in series.iter_mut().zip([median, p95, p99]) {
                series.points.push(PlotPoint::at(*x, y));
            }
        }
        if series[0].points.len() < 2 {
            return None;
        }
        let y_title = format!("{} ({})", latency.label, latency.unit);
        let plot = Plot { kind, x_title: x_title.to_owned(), y_title, series: series.to_vec() };
        // These latencies count from sending, and an objective from when a request was due.
        let objective = latency.limit(&self.case.settings).filter(|_| !latency.differs_from_due(&self.case.settings));
        let marks = PlotMarks { objective, upright: None };
        Some(plot.into_chart(&format!("{} {by_what}{}", latency.label, self.place), "Lower is better.", marks))
    }

    fn line(&self, name: &str, value: impl Fn(&PeriodFigures) -> Option<f64>) -> PlotSeries {
        let point = |period: &PeriodFigures| Some(PlotPoint::at(middle_of(period), value(period)?));
        PlotSeries { name: name.to_owned(), points: self.case.over_time.iter().filter_map(point).collect() }
    }

    fn over_time(&self, subject: &str, y_title: &str, mut series: Vec<PlotSeries>) -> Option<Chart> {
        series.retain(|line| line.points.len() > 1);
        let plot = Plot { kind: PlotKind::Lines, x_title: TIME_TITLE.to_owned(), y_title: y_title.to_owned(), series };
        let title = format!("{subject} over time{}", self.place);
        (!plot.series.is_empty()).then(|| plot.into_chart(&title, "", PlotMarks::default()))
    }
}

fn middle_of(period: &PeriodFigures) -> f64 {
    period.seconds[0].midpoint(period.seconds[1])
}
