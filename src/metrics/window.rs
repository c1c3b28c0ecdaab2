//! A set of stretches of time, such as the time during which a case's measured requests were in flight.

use super::units::NANOSECONDS_PER_SECOND;

/// Stretches of the run's clock, each given by its start and its end in nanoseconds.
/// They are in order, none is empty, and no two overlap or touch.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Window {
    stretches: Vec<(u64, u64)>,
}

impl Window {
    /// Returns the time that at least one of the intervals covers. Each interval is a start and an end.
    pub fn union(intervals: impl IntoIterator<Item = (u64, u64)>) -> Self {
        let mut intervals: Vec<(u64, u64)> = intervals.into_iter().filter(|(start, end)| start < end).collect();
        intervals.sort_unstable();

        let mut stretches: Vec<(u64, u64)> = Vec::new();
        for (start, end) in intervals {
            match stretches.last_mut() {
                Some((_, last_end)) if start <= *last_end => *last_end = end.max(*last_end),
                _ => stretches.push((start, end)),
            }
        }
        Self { stretches }
    }

    /// Returns the start and the end of each stretch, in order.
    pub fn stretches(&self) -> &[(u64, u64)] {
        &self.stretches
    }

    pub fn into_stretches(self) -> Vec<(u64, u64)> {
        self.stretches
    }

    /// Returns the time from the start of the first stretch to the end of the last.
    pub fn hull(&self) -> Self {
        Self::union(self.stretches.first().zip(self.stretches.last()).map(|((start, _), (_, end))| (*start, *end)))
    }

    /// Returns the total length of the stretches.
    pub fn seconds(&self) -> f64 {
        let nanoseconds: f64 = self.stretches.iter().map(|(start, end)| (end - start) as f64).sum();
        nanoseconds / NANOSECONDS_PER_SECOND
    }

    /// Returns the time that lies in both windows.
    pub fn intersection(&self, other: &Self) -> Self {
        let mut shared = Vec::new();
        for &(other_start, other_end) in &other.stretches {
            for &(start, end) in self.stretches_overlapping(other_start, other_end) {
                shared.push((start.max(other_start), end.min(other_end)));
            }
        }
        Self::union(shared)
    }

    /// Whether the time lies in one of the stretches. Both ends of a stretch belong to it.
    pub fn contains(&self, time_ns: u64) -> bool {
        let ended_earlier = self.stretches.partition_point(|(_, end)| *end < time_ns);
        match self.stretches.get(ended_earlier) {
            Some((start, _)) => *start <= time_ns,
            None => false,
        }
    }

    /// Whether the window shares more than an instant with the time from `from_ns` to `to_ns`.
    pub fn overlaps(&self, from_ns: u64, to_ns: u64) -> bool {
        !self.stretches_overlapping(from_ns, to_ns).is_empty()
    }

    /// Returns the stretches that end after `from_ns` and start before `to_ns`.
    fn stretches_overlapping(&self, from_ns: u64, to_ns: u64) -> &[(u64, u64)] {
        let ended_earlier = self.stretches.partition_point(|(_, end)| *end <= from_ns);
        let remaining = &self.stretches[ended_earlier..];
        let overlapping = remaining.partition_point(|(start, _)| *start < to_ns);
        &remaining[..overlapping]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_requests_are_one_stretch() {
        let window = Window::union([(5, 6), (0, 3), (1, 2), (2, 4), (9, 9)]);
        assert_eq!(window.stretches(), [(0, 4), (5, 6)]);
    }
}
