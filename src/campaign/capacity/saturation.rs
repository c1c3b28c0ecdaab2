//! Keeping `low` away from saturation, the load at which the queue starts to grow without end.
//!
//! Under even arrivals, a level can hold within a percent of saturation. It then fails as soon as the machine runs a
//! little slower. So the search finds the lowest level whose queue grows, and spends all of the precision below it.
//! It also stays at `low` for long enough to meet the slow spells of a shared machine.

use super::search::{AFFORDABLE_SHARE, PlannedVisit, Search};
use crate::metrics::level::LevelVerdict;

/// A visit can show an overload once that would have queued this many requests.
const QUEUED_TO_SHOW_OVERLOAD: f64 = 8.0;

/// Single steps below saturation are tried only once `low` is this few steps from it.
const MOST_STEPS_FROM_LOW: usize = 8;

/// Visits that are left early for their misses never get that long, so their number is limited too.
const MOST_VISITS: usize = 4;

/// Below saturation, `low` is measured for this long, or for that share of the time left if that is less.
const SECONDS_AT_LOW: f64 = 60.0;
const SHARE_OF_TIME_AT_LOW: f64 = 0.4;

impl Search<'_> {
    /// Returns the lowest level that has failed with a growing queue.
    fn lowest_saturated(self) -> Option<usize> {
        for (position, level) in self.visited {
            if level.judgement.verdict == LevelVerdict::Fails && level.judgement.is_queue_growing {
                return Some(*position);
            }
        }
        None
    }

    /// Returns the position of the first level that is too near saturation to be `low`, or beyond it.
    pub fn first_near_saturation(self) -> usize {
        let levels = &self.question.levels;
        let Some(saturated) = self.lowest_saturated() else { return levels.len() };
        let widest = 1.0 + self.question.precision;
        let lowest_within_precision = levels.partition_point(|value| value * widest < levels[saturated]);
        (lowest_within_precision + 1).min(saturated)
    }

    /// Plans a visit to the level below a saturated `high`, until one has been long enough to show if it is saturated too.
    pub(super) fn visit_below_saturation(self, seconds_left: f64) -> Option<PlannedVisit> {
        let shown = self.bracket();
        let saturated = self.lowest_saturated().filter(|saturated| shown.high == Some(*saturated))?;
        if saturated - shown.low? > MOST_STEPS_FROM_LOW {
            return None;
        }
        let below = saturated - 1;
        let step = self.question.levels[saturated] / self.question.levels[below] - 1.0;
        let wanted = (QUEUED_TO_SHOW_OVERLOAD / step).max(self.demands.lap as f64).ceil();

        let visits = self.visited.get(&below).map_or(&[][..], |level| &level.visits);
        if visits.len() >= MOST_VISITS || visits.iter().any(|visit| visit.requests() as f64 >= wanted) {
            return None;
        }
        let effort = self.effort(below, wanted).filter(|effort| effort.seconds <= seconds_left * AFFORDABLE_SHARE)?;
        self.fit(below, effort.requests, seconds_left)
    }

    /// Plans another visit to the `low` of a search that has met saturation, until it has been measured for long enough.
    pub(super) fn longer_stay_at_low(self, seconds_left: f64) -> Option<PlannedVisit> {
        let low = self.lowest_saturated().and(self.bracket().low)?;
        let seconds_so_far: f64 = self.visited[&low].visits.iter().map(|visit| visit.seconds).sum();
        let seconds_wanted = SECONDS_AT_LOW.min(SHARE_OF_TIME_AT_LOW * seconds_left) - seconds_so_far;
        if seconds_wanted <= 0.0 {
            return None;
        }
        self.fit(low, seconds_wanted / self.seconds_per_request(low), seconds_left)
    }
}
