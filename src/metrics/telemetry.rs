//! The summary of a case's telemetry, as reports show it.
//!
//! A *source* is one reader of sensors, such as `nvidia`, and a *series* is one quantity that it reads. A figure is
//! `None` if there was no reading for it, or if an imported file does not state it.
//!
//! # Summaries
//!
//! A case's `telemetry` in the [JSON report](formats.md#json) pools its launches:
//!
//! - `launch`: A window over whole launches: loading, warm-up and other cases that shared them.
//! - `measured`: A window over this case's measured requests, repetitions or tool runs. Empty if the engine does not
//!   say when it measures.
//! - `absent`, `errors`: By source: why it gave nothing, and how many readings failed.
//! - `energy_sources`: The counters behind `joules_per_token`.
//!
//! Each window has `seconds` and `series`, and each series has:
//!
//! - `n`: Readings within the window.
//! - `mean`, `min`, `median`, `p95`, `max`: For a gauge.
//! - `delta`, `per_second`: For a counter, interpolated at the window's edges.
//! - `coverage`: The share of the window within half an interval of a reading; for a counter, between its first and
//!   last.
//! - `largest_gap_s`: The longest time without a reading that touches the window.
//!
//! If coverage is low, shorten the interval or lengthen the work. The raw readings are the launch's `telemetry`
//! attachment. The [warnings](warnings.md) `throttled`, `swapped`, `shared-cores` and `shared-gpu` judge the
//! measured window, or the whole launch if that is empty.
//!
//! The kernel counts CPU time in ticks of 10 ms, so `shared-cores` judges a launch by itself only if it was measured
//! for 2 seconds. A case's shorter launches are judged together, once they add up to 1 second and the engine has used
//! half a second of CPU time. Each counts from its start to its end, unless that is over 10 seconds.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::reported_stat::ReportedStat;
use crate::format::claim::{ClaimedRow, ClaimedStatistic};

/// A case's telemetry, summed up over its launches.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Telemetry {
    /// The summary over whole launches, which include loading, warm-up and other cases that shared a launch.
    pub launch: WindowSummary,
    /// The summary over only the time during which this case's measured work was under way.
    pub measured: WindowSummary,
    /// Why a source gave no reading at all in some launch, by the source's name.
    pub absent: BTreeMap<String, String>,
    /// How many readings failed, by the source's name.
    pub errors: BTreeMap<String, u64>,
    /// The counters that `joules_per_token` adds up.
    pub energy_sources: BTreeSet<String>,
}

/// The summary of every series over a window, which is a chosen part of the time of each launch.
#[derive(Debug, Clone, Default, Serialize)]
pub struct WindowSummary {
    /// The length of the window, summed over the launches.
    pub seconds: Option<f64>,
    pub series: BTreeMap<String, SeriesSummary>,
}

impl WindowSummary {
    /// Returns the mean number of cores that the engine kept busy, if it was watched for at least that many seconds.
    pub fn busy_cores(&self, least_seconds: f64) -> Option<f64> {
        let cpu_time = self.series.get("process.cpu_seconds_total")?;
        let SeriesFigures::Counter { per_second, .. } = cpu_time.figures else { return None };
        let watched_seconds = self.seconds? * cpu_time.coverage?;
        per_second.filter(|_| watched_seconds >= least_seconds)
    }
}

/// The summary of one series over a window.
#[derive(Debug, Clone, Serialize)]
pub struct SeriesSummary {
    /// The number of readings within the window.
    pub n: Option<u64>,
    #[serde(flatten)]
    pub figures: SeriesFigures,
    /// The share of the window that the readings account for. For a gauge, that is the time within half an interval
    /// of a reading. For a counter, it is the time between the first reading and the last.
    pub coverage: Option<f64>,
    /// The longest time without a reading that overlaps the window.
    pub largest_gap_s: Option<f64>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum SeriesFigures {
    /// The figures of a series that gives a level at each moment, such as power or memory in use.
    Gauge { mean: Option<f64>, min: Option<f64>, median: Option<f64>, p95: Option<f64>, max: Option<f64> },
    /// The figures of a series that never falls, such as energy. `delta` is how much it rose.
    Counter { delta: Option<f64>, per_second: Option<f64> },
}

impl Telemetry {
    /// Returns the telemetry of an engine that kept so many cores busy for all of its measured seconds.
    #[cfg(test)]
    pub fn of_busy_engine(cores: f64, seconds: f64) -> Self {
        let figures = SeriesFigures::Counter { delta: Some(cores * seconds), per_second: Some(cores) };
        let cpu_time = SeriesSummary { n: None, figures, coverage: Some(1.0), largest_gap_s: None };
        let series = BTreeMap::from([("process.cpu_seconds_total".to_owned(), cpu_time)]);
        Self { measured: WindowSummary { seconds: Some(seconds), series }, ..Self::default() }
    }

    /// Returns the telemetry that an imported row states.
    pub fn of_claim(row: &ClaimedRow) -> Self {
        Self { launch: claimed_window(row, "launch"), measured: claimed_window(row, "measured"), ..Self::default() }
    }
}

/// Returns what the row states about the window of that name, which is an empty summary if it states nothing.
fn claimed_window(row: &ClaimedRow, window_name: &str) -> WindowSummary {
    let Some(window) = row.telemetry.0.get(window_name) else {
        return WindowSummary::default();
    };
    let mut series = BTreeMap::new();
    for (name, statistic) in &window.series.0 {
        series.insert(name.clone(), claimed_series(statistic));
    }
    WindowSummary { seconds: window.seconds.map(|seconds| seconds.value), series }
}

/// Sums up an imported series. It is always shown as a gauge, because a row states only a statistic of its values.
fn claimed_series(statistic: &ClaimedStatistic) -> SeriesSummary {
    let ReportedStat { n, mean, min, median, p95, max, .. } = ReportedStat::of_claims(&[statistic]);
    let figures = SeriesFigures::Gauge { mean, min, median, p95, max };
    SeriesSummary { n, figures, coverage: None, largest_gap_s: None }
}
