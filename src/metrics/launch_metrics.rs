//! Computes all metrics of one launch, and defines those that have one value for a whole launch.

use super::engine_devices::EngineDevices;
use super::launch_data::LaunchData;
use super::request_tokens::MetricBasis;
use super::round_metrics::add_round_metrics;
use super::sample_metrics::add_sample_metrics;
use super::units::{NANOSECONDS_PER_MILLISECOND, ns_to_seconds};
use super::values::ValuesByMetric;
use super::window::Window;
use crate::format::metric::Metric;
use crate::format::{BenchTest, Sample, SampleStatus, Setting, Work};

/// Returns the values that one case's share of a launch gives for each metric.
/// `measured` holds the launch's samples without the warm-ups.
pub fn launch_metrics(launch: &LaunchData<'_>, measured: &[&Sample]) -> ValuesByMetric {
    let mut values = ValuesByMetric::default();
    let basis = MetricBasis { settings: launch.settings, analysis: launch.analysis };
    for sample in measured {
        add_sample_metrics(sample, basis, &mut values);
    }
    for gap_ns in launch.gaps_ns {
        values.push(Metric::ChunkGapMs, Some(*gap_ns as f64 / NANOSECONDS_PER_MILLISECOND));
    }
    if measured.iter().any(|sample| is_request_that_worked(sample)) {
        add_all_rounds(measured, basis, &mut values);
    }
    // A launch that failed says little about the time, memory and energy that a working one needs.
    if launch.outcome.failure.is_none() {
        values.push(Metric::LoadS, launch.load_ns.map(ns_to_seconds));
        if !launch.has_earlier_attempts() {
            values.push(Metric::PeakRssBytes, peak_rss_bytes(launch));
            if !launch.took_turns {
                values.push(Metric::JoulesPerToken, joules_per_token(measured, launch));
            }
        }
    }
    // Only unit tests have this metric. `src/next_release/` uses it to act as a later release.
    #[cfg(test)]
    values.push(Metric::SamplesPerLaunch, Some(measured.len() as f64));
    values.drop_metrics_newer_than(launch.analysis);
    values
}

fn is_request_that_worked(sample: &Sample) -> bool {
    matches!(sample.work, Work::Request(_)) && sample.status == SampleStatus::Ok
}

/// Divides the measured samples into rounds, and adds the throughput of each round.
fn add_all_rounds(measured: &[&Sample], basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    // Under any load but waves the rounds overlap in time, so the whole launch counts as one round.
    let has_waves = basis.settings.is(Setting::Load, "waves");
    for round in measured.chunk_by(|earlier, later| !has_waves || earlier.round == later.round) {
        if round[0].attempt == round[round.len() - 1].attempt {
            add_round_metrics(round, basis, values);
        } else {
            add_divided_round(round, basis, values);
        }
    }
}

/// Adds one value of each rate for a round that was interrupted: the work of all its parts over the time of all. Each
/// part is timed by itself, since it has its own clock. The round has no wall time.
fn add_divided_round(round: &[&Sample], basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    let mut parts = Vec::new();
    for samples in round.chunk_by(|earlier, later| earlier.attempt == later.attempt) {
        let mut part = ValuesByMetric::default();
        add_round_metrics(samples, basis, &mut part);
        parts.push(part);
    }
    values.push_pooled_rates(&parts);
    values.push(Metric::MeanConcurrency, mean_concurrency_of_parts(&parts));
}

/// Returns the mean number of requests in flight over the time of all parts, or `None` if it is unknown for one.
fn mean_concurrency_of_parts(parts: &[ValuesByMetric]) -> Option<f64> {
    let mut in_flight_seconds = 0.0;
    let mut wall_seconds = 0.0;
    for part in parts {
        let seconds = part.first(Metric::RoundS)?;
        in_flight_seconds += part.first(Metric::MeanConcurrency)? * seconds;
        wall_seconds += seconds;
    }
    Some(in_flight_seconds / wall_seconds)
}

/// Returns the larger of two lower bounds on the peak of resident memory. The kernel's high-water mark is exact but
/// covers only one process. Telemetry adds up the whole process tree, but may miss a peak between two readings.
/// Returns `None` if the high-water mark is unknown.
fn peak_rss_bytes(launch: &LaunchData<'_>) -> Option<f64> {
    let high_water_mark = launch.peak_rss_bytes? as f64;
    let highest_reading = launch.timeline.max("process.rss_bytes", &launch.timeline.whole).unwrap_or(0.0);
    Some(high_water_mark.max(highest_reading))
}

/// Divides the energy that was used during requests and decode tests by the tokens that they generated.
///
/// The time of a request includes its prompt, and a failed request adds time but no tokens. Returns `None` if the
/// energy is unknown, or if any of those samples lacks its tokens or its times.
fn joules_per_token(measured: &[&Sample], launch: &LaunchData<'_>) -> Option<f64> {
    let mut total_tokens = 0.0;
    let mut intervals = Vec::new();
    for sample in measured {
        let tokens = match &sample.work {
            Work::Request(request) if request.error.is_some() => 0,
            Work::Request(request) => request.gen_tokens?,
            Work::Bench(bench) if bench.test == BenchTest::Decode => bench.tokens,
            Work::Bench(_) | Work::Tool(_) => continue,
        };
        total_tokens += tokens as f64;
        intervals.push(sample.interval()?);
    }
    let devices = EngineDevices::find(launch.timeline, launch.observed, launch.analysis);
    // Requests may overlap, and the union counts the time that they share only once.
    let joules = launch.timeline.joules(&devices.energy_sources, &Window::union(intervals))?;
    Some(joules / total_tokens)
}
