//! Which GPUs an engine used in a launch, and which counters make up its energy.
//!
//! Both are read from the launch's telemetry, its `Timeline`. A GPU is named by the start of its series' names, such as
//! `nvidia.gpu0`, and its *clients* are the processes that have opened it.
//!
//! # Energy
//!
//! Energy is the sum of the RAPL packages and DRAM, if readable, and the GPUs that the engine used. It includes idle
//! power and other programs' work on those devices, and is not what the wall socket sees. Compare cases only where
//! `energy_sources` agree.
//!
//! - NVIDIA: One of the launch's processes computes on it.
//! - AMD, Intel: Those processes hold over 64 MB on it, or keep it over 10% busy. Opening it is not enough: ROCm opens
//!   every card.
//! - Any, if those find none, as in a container: Its used memory rose by over 64 MB. One that shares the machine's
//!   memory also counts if it became over 10 points busier. Neither applies if the engine reports no layer on a GPU.
//!
//! An integrated GPU is part of its RAPL package, and is not added to it. Without RAPL, an AMD APU's own sensor is
//! used, which covers its CPU too; an Intel one has none, and so gives no figure. With any other GPU and no RAPL, as on
//! a DGX Spark, energy is the GPU's alone, and the run's `energy` limit says so.
//!
//! A device without an energy counter has its power integrated. RAPL wraparound is undone; a counter that falls with no
//! known range ends its series. `joules_per_token` is absent unless every source spans 99% of the window, and always
//! for a running server. Runs of analysis version 1 keep their own rule: every GPU that the engine opened is added.

use super::timeline::Timeline;
use crate::format::{FIRST_ANALYSIS, Observed};

/// More than this much of a GPU's memory is a sign of use. A runtime that only opens the GPU takes far less.
const USED_MEMORY_BYTES: f64 = 64e6;

/// A GPU that is busy for more than this share of the time is in use. Drawing a desktop takes less.
const BUSY_PERCENT: f64 = 10.0;

/// The devices that worked for an engine in one launch.
pub struct EngineDevices<'a> {
    pub gpus: Vec<&'a str>,
    /// The names of the counters whose sum is the engine's energy. A GPU's counter is named even if it has no readings,
    /// so that the energy is then unknown rather than too low.
    pub energy_sources: Vec<String>,
}

impl<'a> EngineDevices<'a> {
    /// Finds the devices by the rules of an analysis version. `observed` is what the engine reported, if that is known.
    pub fn find(timeline: &'a Timeline, observed: Option<&Observed>, analysis: u32) -> Self {
        let gpus = if analysis > FIRST_ANALYSIS {
            used_gpus(timeline, observed)
        } else {
            used_gpus_by_first_analysis(timeline)
        };
        let mut energy_sources = cpu_energy_counters(timeline);
        let counts_cpu_packages = !energy_sources.is_empty();
        for gpu in &gpus {
            // The counter of a CPU package covers the GPU within it. That GPU's own sensor, if any, covers the CPU too.
            let is_integrated = highest(timeline, gpu, "integrated") > 0.0;
            let is_counted_already = analysis > FIRST_ANALYSIS && is_integrated && counts_cpu_packages;
            if !is_counted_already {
                energy_sources.push(format!("{gpu}.energy_joules_total"));
            }
        }
        Self { gpus, energy_sources }
    }
}

/// Returns the GPUs that the engine's own processes were seen to use, or else those that came into use with the launch.
fn used_gpus<'a>(timeline: &'a Timeline, observed: Option<&Observed>) -> Vec<&'a str> {
    let mut gpus = gpus_with_series(timeline, ".own_clients");
    gpus.retain(|gpu| is_used_by_own_processes(timeline, gpu));
    let engine_reports_no_gpu = observed.is_some_and(|observed| observed.gpu_layers == Some(0));
    if !gpus.is_empty() || !timeline.engine_is_local() || engine_reports_no_gpu {
        return gpus;
    }
    // In a container, the engine's process ids differ from those that the driver lists as its clients. Some kernels
    // also do not tell a ROCm client's share. What changed on the whole GPU is then the only sign of use.
    let mut gpus = gpus_with_series(timeline, ".memory_bytes");
    gpus.extend(gpus_with_series(timeline, ".utilization_percent"));
    gpus.sort_unstable();
    gpus.dedup();
    gpus.retain(|gpu| came_into_use(timeline, gpu));
    gpus
}

/// Returns the GPUs that the engine opened or, if it is seen to open none, those whose memory in use rose.
fn used_gpus_by_first_analysis(timeline: &Timeline) -> Vec<&str> {
    let mut gpus = gpus_with_series(timeline, ".own_clients");
    gpus.retain(|gpu| highest(timeline, gpu, "own_clients") > 0.0);
    if gpus.is_empty() && timeline.engine_is_local() {
        gpus = gpus_with_series(timeline, ".memory_bytes");
        gpus.retain(|gpu| rise_above_start(timeline, gpu, "memory_bytes") > Some(USED_MEMORY_BYTES));
    }
    gpus
}

fn is_used_by_own_processes(timeline: &Timeline, gpu: &str) -> bool {
    if gpu.starts_with("nvidia.") {
        // NVIDIA's driver lists only the clients that compute.
        return highest(timeline, gpu, "own_clients") > 0.0;
    }
    // ROCm and Vulkan open every GPU of the machine when they start, so being a client says nothing.
    highest(timeline, gpu, "own_memory_bytes") > USED_MEMORY_BYTES
        || highest(timeline, gpu, "own_utilization_percent") > BUSY_PERCENT
}

/// Whether the GPU's memory in use rose during the launch. A GPU that works in the machine's own memory has little or
/// none of its own to show, and is judged by how much busier it became.
fn came_into_use(timeline: &Timeline, gpu: &str) -> bool {
    let memory_rise = rise_above_start(timeline, gpu, "memory_bytes");
    if memory_rise > Some(USED_MEMORY_BYTES) {
        return true;
    }
    let shares_memory = memory_rise.is_none() || highest(timeline, gpu, "integrated") > 0.0;
    shares_memory && rise_above_start(timeline, gpu, "utilization_percent") > Some(BUSY_PERCENT)
}

/// Returns the counters of the CPUs and DRAM. There are none unless they could be read and `plan` started the engine.
fn cpu_energy_counters(timeline: &Timeline) -> Vec<String> {
    let mut counters = Vec::new();
    if timeline.engine_is_local() {
        for series in timeline.tracks.keys() {
            if series.starts_with("rapl.") {
                counters.push(series.clone());
            }
        }
    }
    counters
}

/// Returns the GPUs that have a series whose name has this ending.
fn gpus_with_series<'a>(timeline: &'a Timeline, ending: &str) -> Vec<&'a str> {
    let mut gpus = Vec::new();
    for series in timeline.tracks.keys() {
        if series.starts_with("nvidia.") || series.starts_with("drm.") {
            gpus.extend(series.strip_suffix(ending));
        }
    }
    gpus
}

/// Returns the highest reading of one of the GPU's series during the launch, or zero if it has none.
fn highest(timeline: &Timeline, gpu: &str, name: &str) -> f64 {
    timeline.max(&format!("{gpu}.{name}"), &timeline.whole).unwrap_or(0.0)
}

/// Returns by how much the highest reading of one of the GPU's series exceeds its first.
fn rise_above_start(timeline: &Timeline, gpu: &str, name: &str) -> Option<f64> {
    let track = timeline.tracks.get(&format!("{gpu}.{name}"))?;
    Some(track.max_in(&timeline.whole)? - track.first_value()?)
}

#[cfg(test)]
mod tests {
    use super::super::timeline::tests::{SECOND, timeline};
    use super::super::window::Window;
    use super::*;
    use crate::format::ANALYSIS_VERSION;

    type NamedReadings<'a> = (&'a str, &'a [f64]);

    const ENGINE: NamedReadings<'_> = ("process.count", &[1.0]);
    const PACKAGE: NamedReadings<'_> = ("rapl.package0.energy_joules_total", &[0.0, 10.0]);

    /// Returns the engine's joules in the first second, by the first analysis and by the present one.
    fn joules_then_and_now(series: &[NamedReadings<'_>], gpu_layers: Option<u64>) -> [Option<f64>; 2] {
        let timeline = timeline(series);
        let observed = Observed { gpu_layers, ..Observed::default() };
        [FIRST_ANALYSIS, ANALYSIS_VERSION].map(|analysis| {
            let devices = EngineDevices::find(&timeline, Some(&observed), analysis);
            timeline.joules(&devices.energy_sources, &Window::union([(0, SECOND)]))
        })
    }

    #[test]
    fn energy_is_that_of_the_used_devices_within_the_window() {
        let timeline = timeline(&[
            ENGINE,
            ("rapl.package0.energy_joules_total", &[0.0, 10.0, 20.0, 30.0]),
            ("nvidia.gpu0.energy_joules_total", &[0.0, 0.0, 100.0, 200.0]),
            ("nvidia.gpu0.own_clients", &[0.0, 1.0]),
            ("nvidia.gpu1.energy_joules_total", &[0.0, 7.0, 14.0, 21.0]),
            ("nvidia.gpu1.own_clients", &[0.0, 0.0]),
        ]);
        let counters = EngineDevices::find(&timeline, None, ANALYSIS_VERSION).energy_sources;
        assert_eq!(timeline.joules(&counters, &Window::union([(SECOND * 3 / 2, SECOND * 5 / 2)])), Some(110.0));
        let past_the_readings = Window::union([(2 * SECOND, 4 * SECOND)]);
        assert_eq!(timeline.joules(&counters, &past_the_readings), None);
    }

    #[test]
    fn a_card_that_rocm_only_opens_does_not_count() {
        let two_cards: &[NamedReadings<'_>] = &[
            ENGINE,
            ("drm.card0.own_clients", &[1.0]),
            ("drm.card0.energy_joules_total", &[0.0, 300.0]),
            ("drm.card1.own_clients", &[1.0]),
            ("drm.card1.own_memory_bytes", &[2e6]),
            ("drm.card1.energy_joules_total", &[0.0, 90.0]),
        ];
        let signs_of_use: [NamedReadings<'_>; 3] = [
            ("drm.card0.own_memory_bytes", &[9e9]),
            ("drm.card0.own_utilization_percent", &[80.0]),
            ("drm.card0.memory_bytes", &[1e7, 9e9]),
        ];
        for sign in signs_of_use {
            assert_eq!(joules_then_and_now(&[two_cards, &[sign]].concat(), None), [Some(390.0), Some(300.0)]);
        }
    }

    #[test]
    fn an_integrated_gpu_and_its_package_count_once() {
        let intel: &[NamedReadings<'_>] = &[
            ENGINE,
            ("drm.card0.integrated", &[1.0]),
            ("drm.card0.own_clients", &[1.0]),
            ("drm.card0.own_utilization_percent", &[90.0]),
        ];
        let amd = &[intel, &[("drm.card0.energy_joules_total", &[0.0, 11.0])]].concat()[..];
        assert_eq!(joules_then_and_now(&[intel, &[PACKAGE]].concat(), None), [None, Some(10.0)]);
        assert_eq!(joules_then_and_now(&[amd, &[PACKAGE]].concat(), None), [Some(21.0), Some(10.0)]);
        assert_eq!(joules_then_and_now(amd, None), [Some(11.0), Some(11.0)]);
        assert_eq!(joules_then_and_now(intel, None), [None, None]);
    }

    #[test]
    fn an_engine_that_reports_no_gpu_is_not_charged_for_the_work_of_another_process() {
        let series: &[NamedReadings<'_>] = &[
            ENGINE,
            PACKAGE,
            ("nvidia.gpu0.memory_bytes", &[0.0, 9e9]),
            ("nvidia.gpu0.energy_joules_total", &[0.0, 300.0]),
        ];
        assert_eq!(joules_then_and_now(series, Some(0)), [Some(310.0), Some(10.0)]);
        assert_eq!(joules_then_and_now(series, Some(31)), [Some(310.0), Some(310.0)]);
    }
}
