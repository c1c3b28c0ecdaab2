//! All telemetry of one launch.
//!
//! A `Track` holds the readings of one series, and a `Window` is a set of stretches of time. A *source* is one reader
//! of sensors, such as `nvidia`. A *counter* is a series that never falls. docs/telemetry.md lists the series.

use std::collections::BTreeMap;

use super::track::Track;
use super::window::Window;
use crate::format::{Reading, Sensor};

/// An energy counter is trusted only if its readings span at least this share of the time in question.
const LEAST_ENERGY_COVERAGE: f64 = 0.99;

#[derive(Debug, Clone, Default)]
pub struct Timeline {
    /// The readings of each series by its full name, `SOURCE.NAME`, such as `nvidia.gpu0.power_watts`.
    pub tracks: BTreeMap<String, Track>,
    /// Each source's interval, its number of failed readings and any reason for its absence, by the source's name.
    pub sensors: BTreeMap<String, Sensor>,
    /// The time from the start of the launch to its end.
    pub whole: Window,
}

impl Timeline {
    /// Takes in a `telemetry` attachment, which has one reading in JSON on each line. `settle` must follow the last.
    pub fn read(&mut self, lines: &[u8]) -> Result<(), String> {
        for line in serde_json::Deserializer::from_slice(lines).into_iter::<Reading>() {
            self.add(line.map_err(|cause| format!("its telemetry cannot be read: {cause}"))?);
        }
        Ok(())
    }

    /// Adds a reading, which holds all values of one source at one time, to the track of each series.
    fn add(&mut self, Reading { source, t_ns, values }: Reading) {
        for (name, value) in values {
            self.tracks.entry(format!("{source}.{name}")).or_insert(Track::new(0)).push(t_ns, value);
        }
    }

    /// Makes the timeline ready for use. `start_ns` and `end_ns` are when the launch started and ended.
    pub fn settle(&mut self, start_ns: u64, end_ns: u64, sensors: &BTreeMap<String, Sensor>) {
        for (series, track) in &mut self.tracks {
            let source = series.split('.').next().unwrap_or_default();
            track.settle(sensors.get(source).map_or(0, |sensor| sensor.interval_ns));
        }
        self.sensors = sensors.clone();
        self.whole = Window::union([(start_ns, end_ns)]);
    }

    /// Returns the highest reading of a series within the window, or `None` if it has no reading there.
    pub fn max(&self, series: &str, window: &Window) -> Option<f64> {
        self.tracks.get(series)?.max_in(window)
    }

    /// Returns how much a counter rose during the window, or `None` if the launch has no such series.
    pub fn rise(&self, series: &str, window: &Window) -> Option<f64> {
        Some(self.tracks.get(series)?.rise(window))
    }

    /// Whether `plan` started the engine on this machine. A server that was already running has no `process` series,
    /// and the other series then describe only the client's machine.
    pub fn engine_is_local(&self) -> bool {
        self.tracks.contains_key("process.count")
    }

    /// Returns the energy that the counters add up to during the window. Returns `None` if the window is empty, if
    /// there is no counter, or if the readings of any counter span less than `LEAST_ENERGY_COVERAGE` of the window.
    pub fn joules(&self, counters: &[String], window: &Window) -> Option<f64> {
        if counters.is_empty() || window.stretches().is_empty() {
            return None;
        }
        let mut joules_by_counter = Vec::new();
        for counter in counters {
            let track = self.tracks.get(counter)?;
            let covered_seconds = window.intersection(&track.span()).seconds();
            if covered_seconds < LEAST_ENERGY_COVERAGE * window.seconds() {
                return None;
            }
            joules_by_counter.push(track.rise(window));
        }
        Some(joules_by_counter.iter().sum())
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const SECOND: u64 = 1_000_000_000;

    /// Builds a ten-second launch. Each series has a value for each second from 0, or NaN where it has no reading.
    pub fn timeline(series: &[(&str, &[f64])]) -> Timeline {
        let mut readings = Vec::new();
        let mut sensors = BTreeMap::new();
        for (full_name, values) in series {
            let (source, name) = full_name.split_once('.').unwrap();
            sensors.insert(source.to_owned(), Sensor { interval_ns: SECOND, ..Sensor::default() });
            for (second, value) in values.iter().enumerate() {
                if !value.is_nan() {
                    let values = BTreeMap::from([(name.to_owned(), *value)]);
                    readings.push(Reading { source: source.to_owned(), t_ns: second as u64 * SECOND, values });
                }
            }
        }
        let mut timeline = Timeline::default();
        readings.into_iter().for_each(|reading| timeline.add(reading));
        timeline.settle(0, 10 * SECOND, &sensors);
        timeline
    }
}
