//! Defines the metrics that come from a launch as a whole, and from its telemetry.
//!
//! # For each launch
//!
//! - `load_s`: From starting the process until it is ready for work. The page cache is normally warm.
//! - `peak_rss_bytes`: The larger of the kernel's high-water mark and the highest sampled sum over the process tree.
//! - `joules_per_token`: [Energy](telemetry.md#energy) while measured requests or decode tests ran / their generated
//!   tokens.
//! - `server.NAME`: [What the server says of itself](metrics.md#the-servers-own-view).

use super::engine_devices::EngineDevices;
use super::launch_data::LaunchData;
use super::server_metrics::add_server_metrics;
use super::units::ns_to_seconds;
use super::values::ValuesByMetric;
use super::window::Window;
use crate::format::metric::Metric;

/// Returns the values of one case's share of a launch. `busy` is when its measured work was under way, in the last
/// attempt.
pub fn launch_metrics(launch: &LaunchData<'_>, busy: &Window) -> ValuesByMetric {
    let mut values = ValuesByMetric::default();
    if !launch.took_turns {
        add_server_metrics(launch.timeline, busy, &mut values);
    }
    // A launch that failed says little about the time, memory and energy that a working one needs.
    if launch.outcome.failure.is_none() {
        values.push(Metric::LoadS, launch.load_ns.map(ns_to_seconds));
        if !launch.totals.has_attempts_before(launch.attempt) {
            values.push(Metric::PeakRssBytes, peak_rss_bytes(launch));
            if !launch.took_turns {
                values.push(Metric::JoulesPerToken, joules_per_token(launch, busy));
            }
        }
    }
    // Only unit tests have this metric. `src/next_release/` uses it to act as a later release.
    #[cfg(test)]
    values.push(Metric::SamplesPerLaunch, Some(launch.totals.measured as f64));
    values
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
/// Returns `None` if the energy is unknown, or if any of those samples lacks its tokens or its times.
fn joules_per_token(launch: &LaunchData<'_>, busy: &Window) -> Option<f64> {
    let (tokens, time) = launch.totals.generation(busy)?;
    let devices = EngineDevices::find(launch.timeline, launch.observed, launch.totals.analysis);
    Some(launch.timeline.joules(&devices.energy_sources, &time)? / tokens)
}
