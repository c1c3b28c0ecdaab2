//! Choosing the next level to visit, and for how many requests.
//!
//! Short visits, the *scouts*, first find the neighbourhood of the capacity by doubling and then halving. The search
//! then proves a wide *bracket*: a level that holds, and a higher one that fails. After that it looks for the narrowest
//! that it can afford. It thinks again after every visit. Stored runs are verified by these choices, so they may not
//! change.

use std::collections::BTreeMap;

use crate::format::{CapacitySearch, Setting};
use crate::metrics::level::{LevelDemands, LevelJudgement, LevelVerdict, VisitOutcomes};

/// A scout has at least this many requests, lasts at least this long, and at least as long as this many responses.
const SCOUT_REQUESTS: f64 = 12.0;
const SCOUT_SECONDS: f64 = 1.0;
const SCOUT_RESPONSES: f64 = 3.0;

/// The scouts have found the neighbourhood once the levels on either side of it are this few steps apart.
const NEIGHBOURHOOD_STEPS: usize = 3;

/// A bracket is looked for this many steps around the neighbourhood.
const BRACKET_STEPS: usize = 24;

/// A bracket is affordable if, with luck, it takes this share of the time that is left.
pub(super) const AFFORDABLE_SHARE: f64 = 0.15;

/// Levels that are nearer to each other than one of this many parts of the bracket would show much the same. Trying one
/// after another would only creep, and each would have to begin its evidence anew.
const PARTS_OF_A_BRACKET: usize = 5;

/// A visit has at most this many times the requests that its level has had, and at most that many in all.
const MOST_GROWTH: f64 = 3.0;
const MOST_REQUESTS: f64 = 100_000.0;

/// It takes about this many times a level's requests to outweigh what they suggest.
const TIMES_TO_OUTWEIGH: f64 = 8.0;

/// A visit is planned to take at most this share of the time that is left.
pub(super) const USABLE_SHARE: f64 = 0.9;

/// A visit is given up once it has this many misses more than that many times those that all of it is allowed.
const SPARE_MISSES: u64 = 16;
const TIMES_THE_ALLOWED_MISSES: f64 = 4.0;

/// A bracket that lacks one of its ends counts as this many times wider than the levels reach.
const WIDTH_OF_A_MISSING_END: f64 = 4.0;

/// The visits to one level, and their judgement.
#[derive(Clone)]
pub struct VisitedLevel {
    pub visits: Vec<VisitOutcomes>,
    pub judgement: LevelJudgement,
}

impl VisitedLevel {
    pub fn requests(&self) -> u64 {
        self.visits.iter().map(VisitOutcomes::requests).sum()
    }

    pub(super) fn is_past_scouting(&self) -> bool {
        self.visits.len() > 1
    }

    /// Adds the requests that a verdict still takes. `None` means that the visits so far speak against that verdict.
    fn requests_in_all(&self, more: Option<f64>) -> f64 {
        let so_far = self.requests() as f64;
        so_far + more.unwrap_or(TIMES_TO_OUTWEIGH * so_far)
    }
}

/// One case's search. A level is known by its position in `question.levels`.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub question: &'a CapacitySearch,
    pub demands: &'a LevelDemands,
    pub visited: &'a BTreeMap<usize, VisitedLevel>,
    /// For a search over `speed`, the mean seconds between two requests at speed 1.
    pub recorded_gap: Option<f64>,
}

/// A level that holds, and a higher one that does not. `None` means that no level is known to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bracket {
    pub low: Option<usize>,
    pub high: Option<usize>,
}

#[derive(Debug, Clone, Copy)]
pub struct PlannedVisit {
    pub level: usize,
    pub requests: u64,
}

/// The requests that one end of a bracket still takes, with luck.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    level: usize,
    pub requests: f64,
    pub seconds: f64,
}

impl<'a> Search<'a> {
    /// Returns what has been shown. A level that holds above one that fails, or near saturation, does not count.
    pub fn bracket(self) -> Bracket {
        let stops =
            |level: &VisitedLevel| matches!(level.judgement.verdict, LevelVerdict::Fails | LevelVerdict::ClientLimited);
        let high = self.visited.iter().find(|(_, level)| stops(level)).map(|(position, _)| *position);
        let mut below = self.visited.range(..high.unwrap_or(usize::MAX).min(self.first_near_saturation()));
        let low =
            below.rfind(|(_, level)| level.judgement.verdict == LevelVerdict::Holds).map(|(position, _)| *position);
        Bracket { low, high }
    }

    /// Whether a search that has shown this bracket is over.
    pub fn is_final(self, bracket: Bracket) -> bool {
        let CapacitySearch { levels, precision, .. } = self.question;
        match (bracket.low, bracket.high) {
            (Some(low), Some(high)) => high == low + 1 || levels[high] <= levels[low] * (1.0 + precision),
            (Some(low), None) => low + 1 == levels.len(),
            (None, high) => high == Some(0),
        }
    }

    /// Returns `None` if the search is over, or no visit that would help fits in the time.
    pub fn next_visit(self, seconds_left: f64) -> Option<PlannedVisit> {
        if let Some(visit) = self.visit_below_saturation(seconds_left) {
            return Some(visit);
        }
        if self.is_final(self.bracket()) {
            return self.longer_stay_at_low(seconds_left);
        }
        if let Some(level) = self.level_to_scout()
            && let Some(scout) = self.fit(level, 0.0, seconds_left)
        {
            return Some(scout);
        }
        let effort = self.opening_effort(seconds_left).or_else(|| self.narrowing_effort(seconds_left))?;
        self.fit(effort.level, effort.requests, seconds_left)
    }

    /// Chooses a bracket to prove, and returns its easier end.
    fn narrowing_effort(self, seconds_left: f64) -> Option<Effort> {
        let mut brackets = self.provable_brackets();
        let is_worth_trying =
            |(_, efforts): &(Bracket, Vec<Effort>)| efforts.iter().all(|effort| self.stands_apart(effort.level));
        if brackets.iter().any(is_worth_trying) {
            brackets.retain(is_worth_trying);
        }
        brackets.sort_by(|(a, _), (b, _)| self.width(*a).total_cmp(&self.width(*b)));
        // Of the narrowest that are affordable, the cheapest is taken. If none is, the cheapest of all.
        let mut affordable =
            brackets.iter().filter(|(_, efforts)| seconds_of(efforts) <= seconds_left * AFFORDABLE_SHARE);
        let narrowest = affordable.clone().next().map(|(bracket, _)| self.width(*bracket));
        let candidates: Vec<_> = match narrowest {
            Some(width) => affordable.by_ref().take_while(|(bracket, _)| self.width(*bracket) == width).collect(),
            None => brackets.iter().collect(),
        };
        let (_, efforts) = candidates.into_iter().min_by(|(_, a), (_, b)| seconds_of(a).total_cmp(&seconds_of(b)))?;
        efforts.iter().copied().min_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    /// Whether a level is well away from the bracket's ends and, unless it has had a visit, from those that have.
    fn stands_apart(self, level: usize) -> bool {
        let Bracket { low: Some(low), high: Some(high) } = self.bracket() else { return true };
        let distance = (high - low) / PARTS_OF_A_BRACKET;
        let is_away_from = |other: &usize| other.abs_diff(level) >= distance;
        [low, high].iter().all(is_away_from)
            && (self.visited.contains_key(&level) || self.visited.keys().all(is_away_from))
    }

    /// Returns the seconds that, with luck, would end the search, or `None` if no final bracket seems provable.
    pub fn seconds_to_finish(self) -> Option<f64> {
        let brackets = self.provable_brackets().into_iter().filter(|(bracket, _)| self.is_final(*bracket));
        brackets.map(|(_, efforts)| seconds_of(&efforts)).reduce(f64::min)
    }

    /// Returns the visited levels on either side of where the capacity most likely is.
    pub fn neighbourhood(self) -> Bracket {
        let shown = self.bracket();
        let open = self.visited.range(shown.low.map_or(0, |low| low + 1)..shown.high.unwrap_or(usize::MAX));
        let (mut low, mut best_total, mut total) = (shown.low, 0.0, 0.0);
        for (position, level) in open {
            total += level.judgement.evidence;
            if total >= best_total {
                (low, best_total) = (Some(*position), total);
            }
        }
        let high = self.visited.range(low.map_or(0, |low| low + 1)..).next().map(|(position, _)| *position);
        Bracket { low, high }
    }

    /// Returns the level below `high` whose own visits speak most for it, if any do.
    pub fn likeliest_to_hold(self) -> Option<usize> {
        let below = self.visited.range(..self.bracket().high.unwrap_or(usize::MAX));
        let (position, level) = below.max_by(|(_, a), (_, b)| a.judgement.evidence.total_cmp(&b.judgement.evidence))?;
        (level.judgement.evidence > 0.0).then_some(*position)
    }

    fn level_to_scout(self) -> Option<usize> {
        let levels = &self.question.levels;
        match self.neighbourhood() {
            Bracket { low: None, high: None } => Some(0),
            Bracket { low: Some(low), high: None } => {
                let doubled = self.position_of(2.0 * levels[low]).min(levels.len() - 1);
                (doubled > low).then_some(doubled)
            }
            Bracket { low: Some(low), high: Some(high) } => {
                // A plateau says more than further scouts would.
                (high - low > NEIGHBOURHOOD_STEPS && self.plateau().is_none()).then_some((low + high) / 2)
            }
            Bracket { low: None, high: Some(_) } => None,
        }
    }

    /// Lists the brackets around the neighbourhood that would be narrower than the one shown, each with what it takes.
    fn provable_brackets(self) -> Vec<(Bracket, Vec<Effort>)> {
        let (shown, near) = (self.bracket(), self.neighbourhood());
        let level_count = self.question.levels.len();
        let lows = shown.low.map_or(0, |low| low + 1).max(near.low.unwrap_or(0).saturating_sub(BRACKET_STEPS))
            ..near.high.unwrap_or(level_count).min(self.first_near_saturation());
        let highs = near.low.map_or(0, |low| low + 1)
            ..shown.high.unwrap_or(level_count).min(near.high.unwrap_or(level_count) + BRACKET_STEPS);
        let to_hold = lows.filter_map(|level| self.effort(level, self.more_to_hold(level)?));
        let to_fail = highs.filter_map(|level| self.effort(level, self.more_to_fail(level)?));
        // `None` stands for keeping the end that has been shown.
        let to_fail: Vec<Option<Effort>> = to_fail.map(Some).chain([None]).collect();

        let mut brackets = Vec::new();
        for low in to_hold.map(Some).chain([None]) {
            for high in &to_fail {
                let bracket = Bracket {
                    low: low.map(|effort| effort.level).or(shown.low),
                    high: high.map(|effort| effort.level).or(shown.high),
                };
                if bracket != shown && bracket.high.is_none_or(|high| bracket.low < Some(high)) {
                    brackets.push((bracket, low.into_iter().chain(*high).collect()));
                }
            }
        }
        brackets
    }

    /// The ratio of a bracket's ends. All that would end the search count as equally narrow.
    fn width(self, bracket: Bracket) -> f64 {
        if self.is_final(bracket) {
            return 1.0;
        }
        let levels = &self.question.levels;
        let low = bracket.low.map_or(levels[0] / WIDTH_OF_A_MISSING_END, |low| levels[low]);
        let high = bracket.high.map_or(levels[levels.len() - 1] * WIDTH_OF_A_MISSING_END, |high| levels[high]);
        high / low
    }

    /// With luck, how many more requests would show that a level holds. It takes no fewer in all than a lower one.
    fn more_to_hold(self, level: usize) -> Option<f64> {
        let first_open = self.bracket().low.map_or(0, |low| low + 1);
        let lower = self.visited.range(first_open.min(level)..level).map(|(_, lower)| lower);
        let in_all = lower.map(|lower| lower.requests_in_all(lower.judgement.more_to_hold)).fold(0.0, f64::max);
        Some(self.judgement(level).more_to_hold?.max(in_all - self.requests_at(level)))
    }

    /// The same for showing that it fails, which takes no fewer than at a higher level.
    fn more_to_fail(self, level: usize) -> Option<f64> {
        let open_end = self.bracket().high.unwrap_or(usize::MAX).max(level + 1);
        let higher = self.visited.range(level + 1..open_end).map(|(_, higher)| higher);
        let in_all = higher.map(|higher| higher.requests_in_all(higher.judgement.more_to_fail)).fold(0.0, f64::max);
        Some(self.judgement(level).more_to_fail?.max(in_all - self.requests_at(level)))
    }

    /// Returns the position of the lowest level that is at least `load`. It may be one past the last.
    pub(super) fn position_of(self, load: f64) -> usize {
        self.question.levels.partition_point(|value| *value < load)
    }

    pub(super) fn requests_at(self, level: usize) -> f64 {
        self.visited.get(&level).map_or(0, VisitedLevel::requests) as f64
    }

    pub(super) fn judgement(self, level: usize) -> LevelJudgement {
        self.visited.get(&level).map_or_else(|| LevelJudgement::untried(self.demands), |visited| visited.judgement)
    }

    pub(super) fn effort(self, level: usize, requests: f64) -> Option<Effort> {
        let requests = (requests / self.requests_per_arrival(level)).max(self.scout_requests(level));
        let seconds = requests * self.seconds_per_request(level) + self.overhead_seconds(level);
        seconds.is_finite().then_some(Effort { level, requests, seconds })
    }

    /// Plans a visit towards `wanted` more requests. Returns `None` if not even a scout fits in the time.
    pub fn fit(self, level: usize, wanted: f64, seconds_left: f64) -> Option<PlannedVisit> {
        let so_far = self.requests_at(level) / self.requests_per_arrival(level);
        let scout = self.scout_requests(level);
        let mut requests = wanted.min(MOST_GROWTH * so_far).min(MOST_REQUESTS).max(scout);
        // A trace is replayed whole once a visit would cover much of it, or can get no longer.
        let lap = self.demands.lap as f64;
        if lap > 0.0 && (2.0 * requests >= lap || requests >= MOST_REQUESTS) {
            requests = (requests / lap).ceil() * lap;
        }
        let sending_seconds = seconds_left * USABLE_SHARE - self.overhead_seconds(level);
        let most = sending_seconds / self.seconds_per_request(level).max(f64::MIN_POSITIVE);
        (most >= scout).then(|| PlannedVisit { level, requests: requests.min(most).ceil() as u64 })
    }

    /// The number of misses at which a visit is left early, since its level is clearly overloaded.
    pub fn most_misses(self, visit: PlannedVisit) -> u64 {
        let requests = visit.requests as f64 * self.requests_per_arrival(visit.level);
        SPARE_MISSES + (TIMES_THE_ALLOWED_MISSES * (1.0 - self.question.meet) * requests) as u64
    }

    /// A level is judged by every turn of its conversations, and a visit is planned in whole ones.
    fn requests_per_arrival(self, level: usize) -> f64 {
        self.latest_visit_near(level).map_or(1.0, |visit| visit.requests() as f64 / visit.arrivals.max(1) as f64)
    }

    fn scout_requests(self, level: usize) -> f64 {
        let value = self.question.levels[level];
        if self.question.setting == Setting::Concurrency.name() {
            return SCOUT_REQUESTS.max(SCOUT_RESPONSES * value);
        }
        let seconds = SCOUT_SECONDS.max(SCOUT_RESPONSES * self.response_seconds(level));
        (seconds / self.seconds_per_request(level)).clamp(SCOUT_REQUESTS, MOST_REQUESTS)
    }

    /// In a closed loop, this is a guess from the nearest level, and 0 before the first visit.
    pub(super) fn seconds_per_request(self, level: usize) -> f64 {
        if self.question.setting != Setting::Concurrency.name() {
            return self.recorded_gap.unwrap_or(1.0) / self.question.levels[level];
        }
        let visit = self.latest_visit_near(level);
        visit.map_or(0.0, |visit| visit.seconds / visit.arrivals.max(1) as f64)
    }

    /// The time of a visit's warm-up and of its last response.
    fn overhead_seconds(self, level: usize) -> f64 {
        2.0 * self.response_seconds(level)
    }

    /// A guess at the time of a response. An overloaded level says nothing about that, so none above the capacity is used.
    fn response_seconds(self, level: usize) -> f64 {
        let mut calm = self.visited.range(..=level).filter(|(_, level)| level.judgement.evidence >= 0.0);
        let visit = calm.next_back().and_then(|(_, level)| level.visits.last());
        visit.map_or(0.0, |visit| visit.mean_response_seconds)
    }

    fn latest_visit_near(self, level: usize) -> Option<&'a VisitOutcomes> {
        let (_, nearest) = self.visited.iter().min_by_key(|(position, _)| position.abs_diff(level))?;
        nearest.visits.last()
    }
}

fn seconds_of(efforts: &[Effort]) -> f64 {
    efforts.iter().map(|effort| effort.seconds).sum()
}
