//! The first two proofs of a search over arrivals: any load that fails, and then any that holds.
//!
//! A queue takes time to build up, so scouts pass at loads far above the capacity. A search that trusted them would
//! spend a small budget on disproving one level after another, and end with no load that holds. So the opening takes
//! its bearings from the *plateau*, the rate at which the server answered while it was behind, and starts well below it.

use super::search::{AFFORDABLE_SHARE, Effort, Search, USABLE_SHARE, VisitedLevel};
use crate::metrics::level::{FEWEST_REQUESTS_TO_FAIL, LevelJudgement, answers_while_behind, unevenness};
use crate::metrics::mean;

/// A queue grows quickly at this many times the plateau, and does not take long to drain.
const CLEAR_OVERLOAD: f64 = 1.5;

/// The plateau shifts a little with every visit. A level this few steps from the one aimed at is as good, if it is
/// still that many times the plateau.
const STEPS_OF_LEEWAY: usize = 3;
const LEAST_OVERLOAD: f64 = 1.3;

/// The proof of a load that fails may take this share of the time that is left.
const SHARE_FOR_FIRST_HIGH: f64 = 0.4;

/// The first load to be proved lies this far below the lowest that seems not to hold, and that much further for each
/// unit of the traffic's spread, up to a limit. Under Poisson arrivals that comes to about 45% of it.
const LEAST_HEADROOM: f64 = 0.1;
const HEADROOM_FOR_SPREAD: f64 = 1.1;
const MOST_SPREAD: f64 = 1.0;

/// A proof may take this many times less than was estimated.
const ERROR_OF_AN_ESTIMATE: f64 = 2.0;

/// The spread is taken from this many of the lowest levels, at which requests hardly queue.
const CALM_LEVELS: usize = 3;

impl Search<'_> {
    /// Returns the requests a second that the server answered in the visits in which it fell behind. A closed loop
    /// has no growing queue, and the bursts of a trace would pass for one.
    pub fn plateau(self) -> Option<f64> {
        let (mut answers, mut seconds) = (0, 0.0);
        let overloaded = self.visited.values().filter(|level| level.judgement.evidence < 0.0);
        for stretch in overloaded.flat_map(|level| &level.visits).filter_map(answers_while_behind) {
            answers += stretch.answers;
            seconds += stretch.seconds;
        }
        let rate = (self.demands.is_sampled() && answers > 0).then(|| answers as f64 / seconds)?;
        // If a higher load holds, the server fell behind for another reason.
        self.bracket().low.is_none_or(|low| self.question.levels[low] < rate).then_some(rate)
    }

    /// Returns `None` once both ends have been shown, or if the missing one is out of reach.
    pub(super) fn opening_effort(self, seconds_left: f64) -> Option<Effort> {
        if !self.demands.is_sampled() {
            return None;
        }
        let shown = self.bracket();
        if shown.high.is_none() {
            let suspect = self.neighbourhood().high?;
            if let Some(effort) = self.first_high(suspect, seconds_left) {
                return Some(effort);
            }
        }
        if shown.low.is_some() {
            return None;
        }
        self.first_low(seconds_left * USABLE_SHARE).or_else(|| self.last_chance(seconds_left))
    }

    /// Aims at the `suspect`, the lowest level that seems to fail, or at a lower one that is clearly above the plateau.
    fn first_high(self, suspect: usize, seconds_left: f64) -> Option<Effort> {
        // A queue starts empty in each visit, so only a longer one shows more.
        let longer_visit = |level: usize| 2.0 * self.requests_at(level);
        if let Some(level) = self.clearly_overloaded_level().filter(|level| *level < suspect) {
            let effort = self.effort(level, longer_visit(level).max(FEWEST_REQUESTS_TO_FAIL as f64))?;
            if effort.seconds <= seconds_left * AFFORDABLE_SHARE {
                return Some(effort);
            }
        }
        let requests = self.judgement(suspect).more_to_fail?.max(longer_visit(suspect));
        self.effort(suspect, requests).filter(|effort| effort.seconds <= seconds_left * SHARE_FOR_FIRST_HIGH)
    }

    fn clearly_overloaded_level(self) -> Option<usize> {
        let plateau = self.plateau()?;
        let aim = self.position_of(plateau * CLEAR_OVERLOAD);
        let lowest = aim.saturating_sub(STEPS_OF_LEEWAY).max(self.position_of(plateau * LEAST_OVERLOAD));
        let nearby = self.visited.range(lowest..=aim + STEPS_OF_LEEWAY).next();
        Some(nearby.map_or(aim, |(position, _)| *position))
    }

    /// Stays with a level that may yet hold in the time allowed. Otherwise it backs off from the lowest that will not.
    fn first_low(self, seconds_allowed: f64) -> Option<Effort> {
        let levels = &self.question.levels;
        let fitting = |level: usize, judgement: LevelJudgement| {
            self.effort(level, judgement.more_to_hold?).filter(|effort| effort.seconds <= seconds_allowed)
        };
        let untried = LevelJudgement::untried(self.demands);

        let mut ceiling = self.bracket().high.unwrap_or(levels.len()).min(self.first_near_saturation());
        if let Some(plateau) = self.plateau() {
            ceiling = ceiling.min(self.position_of(plateau));
        }
        let mut under_way = None;
        for (position, level) in self.visited.range(..ceiling) {
            let effort = fitting(*position, level.judgement);
            // A level that would not fit even without a miss is too slow, and a lower one would be slower still.
            let is_too_hard = level.is_past_scouting() && fitting(*position, untried).is_some();
            if effort.is_none() && (is_too_hard || level.judgement.evidence < 0.0) {
                ceiling = *position;
                break;
            }
            if level.is_past_scouting() {
                under_way = effort.or(under_way);
            }
        }
        if under_way.is_some() {
            return under_way;
        }

        let highest = ceiling.checked_sub(1)?;
        let aim = self.position_of(levels[ceiling.min(levels.len() - 1)] / (1.0 + self.headroom())).min(highest);
        let is_given_up = |level: &usize| self.visited.get(level).is_some_and(VisitedLevel::is_past_scouting);
        (aim..=highest).filter(|level| !is_given_up(level)).find_map(|level| fitting(level, untried))
    }

    /// When no level seems to fit in the time, the likeliest to hold still gets the rest, since estimates are rough.
    fn last_chance(self, seconds_left: f64) -> Option<Effort> {
        let level = self.likeliest_to_hold().filter(|level| self.visited[level].is_past_scouting())?;
        let effort = self.effort(level, self.judgement(level).more_to_hold?)?;
        (effort.seconds <= ERROR_OF_AN_ESTIMATE * seconds_left).then_some(effort)
    }

    /// The more uneven the arrivals and the responses are, the further below saturation a queue forms.
    fn headroom(self) -> f64 {
        let calm_visits = self.visited.values().take(CALM_LEVELS).filter_map(|level| level.visits.first());
        let spread = mean(&Vec::from_iter(calm_visits.map(unevenness))).unwrap_or(0.0).sqrt();
        LEAST_HEADROOM + HEADROOM_FOR_SPREAD * spread.min(MOST_SPREAD)
    }
}
