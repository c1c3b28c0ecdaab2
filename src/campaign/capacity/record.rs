//! What the ledger holds of one case's capacity search: its visits, added up by level, and how its launches ended.

use std::collections::BTreeMap;
use std::time::Duration;

use super::search::{Search, VisitedLevel};
use crate::format::{CapacitySearch, Case, CaseConfig, LevelVisit, Sample, SampleStatus, Setting, Verdict, Warning};
use crate::metrics::level::{Criteria, LevelDemands, LevelJudgement, VisitOutcomes};
use crate::metrics::{ExactResults, GapCounts, JudgedRequirement, SampleTotals, Tally, Timeline, Window};
use crate::workload::Spec;

/// A server that dies under load is started again this often.
const MOST_RESTARTS: u64 = 3;

pub struct SearchRecord {
    question: CapacitySearch,
    config: CaseConfig,
    analysis: u32,
    criteria: Criteria,
    demands: LevelDemands,
    recorded_gap: Option<f64>,
    visited: BTreeMap<usize, VisitedLevel>,
    /// The figures of each visited level, by its position.
    pub(super) measured: BTreeMap<usize, LevelTotals>,
    /// Every visit, in order.
    pub visits: Vec<VisitSummary>,
    /// The number after those that the visits so far were given.
    pub(super) next_number: u64,
    /// The level and the time of each visit of the launch that is open.
    in_open_launch: Vec<(usize, Window)>,
    /// How many launches the search has stopped itself, and how many have failed.
    pub(super) stopped_launches: u64,
    failed_launches: u64,
    /// Whether a launch has failed before any of its visits counted, or too many have failed.
    pub(super) has_given_up_on_server: bool,
}

pub struct LevelTotals {
    pub totals: SampleTotals,
    /// The warnings that are about this load alone.
    warnings: Vec<Warning>,
}

#[derive(Debug, Clone)]
pub struct VisitSummary {
    pub value: f64,
    pub requests: u64,
    /// The number of requests that missed the objectives.
    pub misses: u64,
    /// How long the phase had taken when it ended.
    pub ended: Duration,
    /// Whether the end of the budget broke it off, so that it counts towards no level.
    pub was_broken_off: bool,
}

impl VisitSummary {
    /// The share of its requests that met the objectives. It must have had some.
    pub fn share_met(&self) -> f64 {
        (self.requests - self.misses) as f64 / self.requests as f64
    }
}

/// A visit as its records have it.
pub struct RecordedVisit<'a> {
    pub visit: &'a LevelVisit,
    pub samples: &'a [Sample],
    pub gaps: &'a GapCounts,
    pub warnings: Vec<Warning>,
    pub ended: Duration,
    pub was_broken_off: bool,
    pub lost_the_server: bool,
}

impl SearchRecord {
    pub fn new(question: &CapacitySearch, case: &Case, spec: Option<Spec>, analysis: u32) -> Self {
        let settings = &case.config.settings;
        let criteria = Criteria::new(question.meet, &case.config.requirements);
        let recorded_gap = question.recorded_gaps.get(&case.id).copied();
        let demands = LevelDemands {
            allowed: criteria.allowed.clone(),
            fewest_requests: settings.int_or_zero(Setting::Requests),
            fewest_visits: settings.int_or_zero(Setting::Repetitions),
            lap: match spec {
                Some(Spec::Trace(trace)) if recorded_gap.is_some() => trace.length,
                _ => 0,
            },
            is_open_loop: settings.schedules_requests(),
        };
        Self {
            question: question.clone(),
            config: case.config.clone(),
            analysis,
            criteria,
            demands,
            recorded_gap,
            visited: BTreeMap::new(),
            measured: BTreeMap::new(),
            visits: Vec::new(),
            next_number: 0,
            in_open_launch: Vec::new(),
            stopped_launches: 0,
            failed_launches: 0,
            has_given_up_on_server: false,
        }
    }

    pub(super) fn search(&self) -> Search<'_> {
        let Self { question, demands, visited, recorded_gap, .. } = self;
        Search { question, demands, visited, recorded_gap: *recorded_gap }
    }

    pub(super) fn can_go_on(&self) -> bool {
        !self.has_given_up_on_server && !self.visits.last().is_some_and(|visit| visit.was_broken_off)
    }

    /// Takes in a visit, and judges its level again. The policy has chosen its value, so that is one of the levels.
    pub fn add_visit(&mut self, recorded: RecordedVisit<'_>) -> &VisitSummary {
        let RecordedVisit { visit, samples, gaps, warnings, ended, was_broken_off, lost_the_server } = recorded;
        let mut totals = SampleTotals::new(self.config.at_level(visit.value).settings, self.analysis);
        let outcomes = VisitOutcomes { lost_the_server, ..self.criteria.apply(samples, totals.basis()) };
        let (requests, misses) = (outcomes.requests(), outcomes.misses(0));
        self.next_number = visit.numbers.end;

        // A running server that has answered nothing since it was lost at another level is not failing at this one.
        let is_still_down = lost_the_server
            && self.config.remote.is_some()
            && self.in_open_launch.is_empty()
            && samples.iter().all(|sample| sample.status == SampleStatus::Failed);
        if !was_broken_off && !is_still_down && requests > 0 {
            let position = self.search().position_of(visit.value);
            let mut all_warnings = warnings;
            if let Some(earlier) = self.measured.remove(&position) {
                totals = earlier.totals;
                all_warnings.extend(earlier.warnings);
            }
            totals.add(samples, gaps);
            totals.close_round();
            totals.compact();

            let mut visits = self.visited.remove(&position).map(|level| level.visits).unwrap_or_default();
            visits.push(outcomes);
            let judgement = LevelJudgement::new(&visits, &self.demands, self.judge_figures(&totals));
            self.visited.insert(position, VisitedLevel { visits, judgement });
            self.measured.insert(position, LevelTotals { totals, warnings: all_warnings });
            let busy = samples.iter().filter(|sample| !sample.warmup).filter_map(Sample::interval);
            self.in_open_launch.push((position, Window::union(busy).hull()));
        }
        self.visits.push(VisitSummary { value: visit.value, requests, misses, ended, was_broken_off });
        &self.visits[self.visits.len() - 1]
    }

    fn judge_figures(&self, totals: &SampleTotals) -> Verdict {
        let mut worst = Verdict::Pass;
        for requirement in &self.criteria.on_figures {
            let mut tally = Tally::default();
            tally.add_samples(0, totals);
            worst = worst.max(JudgedRequirement::new(requirement, &tally, false).verdict());
        }
        worst
    }

    /// Takes in the end of a launch. `has_failed` is `None` if the run was interrupted.
    pub fn end_launch(&mut self, timeline: &Timeline, has_failed: Option<bool>) {
        match has_failed {
            Some(true) => {
                self.failed_launches += 1;
                self.has_given_up_on_server |= self.in_open_launch.is_empty() || self.failed_launches > MOST_RESTARTS;
            }
            Some(false) => self.stopped_launches += 1,
            None => {}
        }
        for (position, time) in std::mem::take(&mut self.in_open_launch) {
            if let Some(level) = self.measured.get_mut(&position) {
                level.totals.add_server_values(timeline, &time);
            }
        }
    }

    /// The level whose figures stand for the case: the highest that holds, or else the likeliest to, or else the lowest.
    fn shown_level(&self) -> Option<usize> {
        let search = self.search();
        search.bracket().low.or(search.likeliest_to_hold()).or(self.visited.keys().next().copied())
    }

    pub fn shown_value(&self) -> Option<f64> {
        Some(self.question.levels[self.shown_level()?])
    }

    /// Gives the case the figures of its shown level. Those of all levels together would describe no load at all.
    pub fn add_figures_to(&self, tally: &mut Tally) {
        tally.failures_are_misses = true;
        let Some(level) = self.shown_level().and_then(|position| self.measured.get(&position)) else { return };
        tally.add_samples(0, &level.totals);
        for warning in &level.warnings {
            tally.warn(&warning.code, &warning.message);
        }
        // Which requests a search sends depends on the machine, so a diff cannot compare their results exactly.
        tally.exact = ExactResults::of_failed_launches(tally.exact.failed_launches);
    }
}
