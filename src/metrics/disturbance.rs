//! Warnings that something disturbed a launch while it was measured: throttling, swapping or a shared GPU.
//!
//! They are read from the launch's telemetry, its `Timeline`, which has a track of readings for each named *series*.
//! A *counter* is a series that never falls. A `Window` is a set of stretches of time.
//!
//! # Warnings on a case
//!
//! - `throttled`: Thermal or hardware slowdown, or the cgroup's CPU quota for over 1% of the time. A GPU's power cap is
//!   not counted.
//! - `swapped`: Part of the engine was in swap, or the host swapped over 256 pages in or out.
//! - `shared-gpu`: Another compute process was on an NVIDIA GPU that the engine used.

use super::timeline::Timeline;
use super::window::Window;
use crate::format::Warning;

/// The share of the time for which the cgroup's CPU quota may hold the engine back without a warning.
const MAX_THROTTLED_SHARE: f64 = 0.01;

/// The number of pages that the machine may swap in, or out, without a warning. With 4 KiB pages this is 1 MiB.
const MAX_SWAPPED_PAGES: f64 = 256.0;

/// Returns a warning for each disturbance during the `window` of a launch whose engine used these GPUs.
pub fn disturbance_warnings(timeline: &Timeline, window: &Window, used_gpus: &[&str]) -> Vec<Warning> {
    let mut search = DisturbanceSearch { timeline, window, warnings: Vec::new() };
    for gpu in used_gpus {
        search.check_gpu_throttling(gpu);
        search.check_gpu_sharing(gpu);
    }
    search.check_cpu_throttling();
    search.check_swapping();
    search.warnings
}

/// The telemetry that is searched for disturbances, and the warnings that have been found so far.
struct DisturbanceSearch<'a> {
    timeline: &'a Timeline,
    /// The time that is judged.
    window: &'a Window,
    warnings: Vec<Warning>,
}

impl DisturbanceSearch<'_> {
    /// Warns if the GPU slowed itself down. `gpu` is the start of its series' names, such as `nvidia.gpu0`.
    fn check_gpu_throttling(&mut self, gpu: &str) {
        if self.was_above_zero(&format!("{gpu}.thermal_slowdown")) {
            self.warn("throttled", format!("{gpu} was slowed by its temperature"));
        }
        if self.was_above_zero(&format!("{gpu}.hardware_slowdown")) {
            self.warn("throttled", format!("{gpu} was slowed by its hardware protection"));
        }
    }

    /// Warns if a process other than the engine used the GPU. The driver calls each such user a client.
    /// Only NVIDIA's GPUs have the series `other_clients`, so no other GPU gets this warning.
    fn check_gpu_sharing(&mut self, gpu: &str) {
        let other_clients = format!("{gpu}.other_clients");
        if !self.was_above_zero(&other_clients) {
            return;
        }
        // In a container the engine's process ids cannot be recognised, so the engine itself is counted among the
        // other clients. Only a client that was there before the engine is then surely another process.
        let engine_is_recognised = self.was_above_zero(&format!("{gpu}.own_clients"));
        if engine_is_recognised || self.started_above_zero(&other_clients) {
            self.warn("shared-gpu", format!("another process used {gpu}"));
        }
    }

    fn check_cpu_throttling(&mut self) {
        if self.rose_by_more_than("host.thermal_throttles_total", 0.0) {
            self.warn("throttled", "a CPU package was slowed by its temperature");
        }
        if self.rose_by_more_than("cgroup.throttled_seconds_total", MAX_THROTTLED_SHARE * self.window.seconds()) {
            self.warn("throttled", "the cgroup's CPU quota held the engine back");
        }
    }

    fn check_swapping(&mut self) {
        if self.was_above_zero("process.swap_bytes") {
            self.warn("swapped", "part of the engine was in swap");
        }
        if self.rose_by_more_than("host.swap_in_pages_total", MAX_SWAPPED_PAGES)
            || self.rose_by_more_than("host.swap_out_pages_total", MAX_SWAPPED_PAGES)
        {
            self.warn("swapped", "the machine was swapping");
        }
    }

    /// Whether any reading of the series within the judged time was above zero.
    fn was_above_zero(&self, series: &str) -> bool {
        self.timeline.max(series, self.window).is_some_and(|highest| highest > 0.0)
    }

    /// Whether the launch's very first reading of the series was above zero.
    fn started_above_zero(&self, series: &str) -> bool {
        let Some(track) = self.timeline.tracks.get(series) else { return false };
        track.first_value().is_some_and(|first| first > 0.0)
    }

    /// Whether the counter rose by more than `limit` within the judged time.
    fn rose_by_more_than(&self, counter: &str, limit: f64) -> bool {
        self.timeline.rise(counter, self.window).is_some_and(|rise| rise > limit)
    }

    fn warn(&mut self, code: &str, message: impl Into<String>) {
        self.warnings.push(Warning::new(code, message));
    }
}

#[cfg(test)]
mod tests {
    use super::super::timeline::tests::{SECOND, timeline};
    use super::*;

    /// Returns the codes of the warnings of a launch on one GPU, which is measured from second 2 to second 4.
    fn codes(series: &[(&str, &[f64])]) -> Vec<String> {
        let measured = Window::union([(2 * SECOND, 4 * SECOND)]);
        let warnings = disturbance_warnings(&timeline(series), &measured, &["nvidia.gpu0"]);
        warnings.into_iter().map(|warning| warning.code).collect()
    }

    #[test]
    fn trouble_before_the_measurement_raises_nothing() {
        assert!(codes(&[("host.swap_in_pages_total", &[0.0, 9e9, 9e9, 9e9, 9e9])]).is_empty());
    }

    #[test]
    fn each_disturbance_has_its_warning() {
        assert_eq!(codes(&[("host.swap_out_pages_total", &[0.0, 0.0, 0.0, 0.0, 9e3])]), ["swapped"]);
        assert_eq!(codes(&[("cgroup.throttled_seconds_total", &[0.0, 0.0, 0.0, 0.5, 0.5])]), ["throttled"]);
    }

    fn codes_in_a_container(other_clients: &[f64]) -> Vec<String> {
        codes(&[("nvidia.gpu0.own_clients", &[0.0; 4]), ("nvidia.gpu0.other_clients", other_clients)])
    }

    #[test]
    fn in_a_container_the_engine_is_not_taken_for_a_stranger_on_its_gpu() {
        assert!(codes_in_a_container(&[0.0, 1.0, 1.0, 1.0]).is_empty());
        assert_eq!(codes_in_a_container(&[1.0, 2.0, 2.0, 2.0]), ["shared-gpu"]);
    }
}
