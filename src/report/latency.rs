//! The latencies that an objective can limit, and the columns with their percentiles.

use std::collections::BTreeMap;

use super::figure::format_number;
use super::grid::Column;
use crate::format::metric::Metric;
use crate::format::{Setting, Settings};
use crate::metrics::ReportedStat;

/// The statistics of each metric under one load, which is that of a case or of a level.
pub type LoadMetrics<'a> = &'a BTreeMap<String, ReportedStat>;

#[derive(Clone, Copy)]
pub struct Latency {
    pub label: &'static str,
    pub unit: &'static str,
    units_per_second: f64,
    pub objective: Setting,
    metric: Metric,
    /// The same latency from when the request was due, which is what an objective limits.
    from_due: Option<Metric>,
}

impl Latency {
    pub const TTFT: Self = Self {
        label: "TTFT",
        unit: "ms",
        units_per_second: 1000.0,
        objective: Setting::SloTtft,
        metric: Metric::TtftMs,
        from_due: Some(Metric::ScheduledTtftMs),
    };
    pub const TPOT: Self =
        Self { label: "TPOT", objective: Setting::SloTpot, metric: Metric::TpotMs, from_due: None, ..Self::TTFT };
    pub const RESPONSE: Self = Self {
        label: "response",
        unit: "s",
        units_per_second: 1.0,
        objective: Setting::SloResponse,
        metric: Metric::ResponseS,
        from_due: Some(Metric::ScheduledResponseS),
    };
    pub const ALL: [Self; 3] = [Self::TTFT, Self::TPOT, Self::RESPONSE];

    /// Returns TTFT and TPOT, and the response time too if any of these cases has an objective for it.
    pub fn worth_showing(cases: &[&Settings]) -> Vec<Self> {
        let limits_response = cases.iter().any(|settings| settings.get(Setting::SloResponse).is_some());
        if limits_response { Self::ALL.to_vec() } else { vec![Self::TTFT, Self::TPOT] }
    }

    /// Returns the objective in this latency's unit.
    pub fn limit(self, settings: &Settings) -> Option<f64> {
        Some(settings.duration(self.objective)?.as_secs_f64() * self.units_per_second)
    }

    /// Whether requests can wait in the client, so that the latency from when they were due is another than from sending.
    pub fn differs_from_due(self, settings: &Settings) -> bool {
        self.from_due.is_some() && settings.get(Setting::MaxConcurrency).is_some()
    }

    /// Returns the latency's statistics. With `from_due`, those of a schedule count from when a request was due.
    pub fn statistics(self, load: LoadMetrics<'_>, from_due: bool) -> Option<&ReportedStat> {
        let scheduled = self.from_due.filter(|_| from_due).and_then(|metric| load.get(metric.name()));
        scheduled.or(load.get(self.metric.name()))
    }

    /// Returns a column for the median and one for the p99, each if any of the loads has it.
    pub fn percentile_columns(self, loads: &[LoadMetrics<'_>], from_due: bool) -> Vec<Column> {
        let statistics: Vec<_> = loads.iter().map(|load| self.statistics(load, from_due)).collect();
        let medians: Vec<Option<f64>> = statistics.iter().map(|stat| (*stat)?.median).collect();
        let p99s = statistics.iter().map(|stat| (*stat)?.p99).collect();
        let mut columns = Vec::new();
        for (name, values) in [("p50", medians), ("p99", p99s)] {
            if values.iter().any(Option::is_some) {
                let header = format!("{name} {} {}", self.label, self.unit);
                columns.push(Column::of_numbers(&header, values.into_iter().map(format_number).collect()));
            }
        }
        columns
    }
}
