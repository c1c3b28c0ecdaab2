//! The readings of one telemetry series during one launch, such as a GPU's power over time.
//!
//! A series is either a gauge, whose reading is a level at that moment, or a counter, whose reading never falls.
//! A `Window` is a set of stretches of time.

use super::units::ns_to_seconds;
use super::window::Window;

#[derive(Debug, Clone)]
pub struct Track {
    /// The time in nanoseconds and the value of each reading, in order of time.
    points: Vec<(u64, f64)>,
    /// The planned time between two readings.
    interval_ns: u64,
}

impl Track {
    pub fn new(interval_ns: u64) -> Self {
        Self { points: Vec::new(), interval_ns }
    }

    /// Adds a reading. If that is earlier than another, `settle` must be called before anything is read.
    pub fn push(&mut self, time_ns: u64, value: f64) {
        self.points.push((time_ns, value));
    }

    /// Puts the readings in order, and notes the planned time between them.
    pub fn settle(&mut self, interval_ns: u64) {
        self.points.sort_by_key(|(time_ns, _)| *time_ns);
        self.interval_ns = interval_ns;
    }

    /// Returns the time in nanoseconds and the value of each reading, in order of time.
    pub fn points(&self) -> &[(u64, f64)] {
        &self.points
    }

    pub fn first_value(&self) -> Option<f64> {
        let (_, value) = self.points.first()?;
        Some(*value)
    }

    /// Returns the values that were read within the window.
    pub fn values_in(&self, window: &Window) -> impl Iterator<Item = f64> {
        self.points.iter().filter(|(time_ns, _)| window.contains(*time_ns)).map(|(_, value)| *value)
    }

    /// Returns the highest value that was read within the window, or `None` if there was no reading in it.
    pub fn max_in(&self, window: &Window) -> Option<f64> {
        self.values_in(window).reduce(f64::max)
    }

    /// Returns the time from the first reading to the last, which is empty if there are fewer than two.
    pub fn span(&self) -> Window {
        match self.points.as_slice() {
            [(first_ns, _), .., (last_ns, _)] => Window::union([(*first_ns, *last_ns)]),
            _ => Window::default(),
        }
    }

    /// Returns the time that lies within half an interval of some reading.
    pub fn time_near_readings(&self) -> Window {
        let half_interval_ns = self.interval_ns / 2;
        let mut intervals = Vec::with_capacity(self.points.len());
        for (time_ns, _) in &self.points {
            intervals.push((time_ns.saturating_sub(half_interval_ns), time_ns.saturating_add(half_interval_ns)));
        }
        Window::union(intervals)
    }

    /// Returns the length of the longest gap between readings that overlaps the window. The times from the start of
    /// the launch to the first reading, and from the last reading to the end of the launch, are gaps too.
    /// A gap counts in full, even if only a part of it lies in the window.
    pub fn largest_gap_s(&self, window: &Window, whole_launch: &Window) -> f64 {
        // A whole launch is one stretch, or none if it took no time.
        let (launch_start_ns, launch_end_ns) = whole_launch.stretches().first().copied().unwrap_or_default();
        let reading_times = self.points.iter().map(|(time_ns, _)| *time_ns);

        let mut largest_gap_ns = 0;
        let mut gap_start_ns = launch_start_ns;
        for gap_end_ns in reading_times.chain([launch_end_ns]) {
            if gap_start_ns < gap_end_ns && window.overlaps(gap_start_ns, gap_end_ns) {
                largest_gap_ns = largest_gap_ns.max(gap_end_ns - gap_start_ns);
            }
            gap_start_ns = gap_end_ns;
        }
        ns_to_seconds(largest_gap_ns)
    }

    /// Returns how much a counter rose during the window. Time before the first reading or after the last is ignored.
    pub fn rise(&self, window: &Window) -> f64 {
        let covered = window.intersection(&self.span());
        covered.stretches().iter().map(|(start, end)| self.value_at(*end) - self.value_at(*start)).sum()
    }

    /// Returns how much a counter of whole events rose, from the last reading before the window to the first after it.
    /// Returns `None` if either is missing, or the counter fell, as it does when a server is restarted.
    pub fn rise_around(&self, window: &Window) -> Option<f64> {
        let ((start_ns, _), (_, end_ns)) = (window.stretches().first()?, window.stretches().last()?);
        let before = self.points.partition_point(|(time_ns, _)| time_ns <= start_ns).checked_sub(1)?;
        let after = self.points.partition_point(|(time_ns, _)| time_ns < end_ns);
        let readings = self.points.get(before..=after)?;
        let (first, last) = (self.points[before].1, self.points[after].1);
        readings.iter().all(|(_, value)| *value >= first).then_some(last - first)
    }

    /// Interpolates linearly between the readings on either side of a time, which must lie within their span.
    fn value_at(&self, time_ns: u64) -> f64 {
        let next = self.points.partition_point(|(reading_ns, _)| *reading_ns < time_ns);
        let (before_ns, value_before) = self.points[next.saturating_sub(1)];
        let (after_ns, value_after) = self.points[next];
        if before_ns == after_ns {
            return value_after;
        }
        let elapsed_ns = (time_ns - before_ns) as f64;
        let between_readings_ns = (after_ns - before_ns) as f64;
        value_before + (value_after - value_before) * elapsed_ns / between_readings_ns
    }
}
