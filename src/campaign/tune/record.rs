//! What the ledger holds of one group's tuning: its search, and the cases that stand for the search's points.

use std::collections::BTreeMap;

use super::search_log::{GarbageCheck, PointResult, RuledOut, relative_difference};
use super::tuner::{Move, Tuner, TunerClock, TunerRules};
use crate::format::{
    Case, CaseId, CaseRequest, LaunchId, Limit, Point, Reference, Setting, Status, TunedGroup, Tuning, TuningRole,
    Verdict, Workload,
};
use crate::metrics::surface::{AxisShape, Space};
use crate::metrics::{JudgedRequirement, Tally};

pub struct GroupRecord {
    pub group: TunedGroup,
    pub tuner: Tuner,
    /// The case that each request has given, or why it has given none.
    cases: BTreeMap<(TuningRole, Option<Point>), Result<CaseId, String>>,
    /// How each check of answers went: `None` if the server answered, and otherwise what went wrong.
    answer_launches: BTreeMap<CaseId, Option<String>>,
    /// The paths that each case was launched with.
    pub references: BTreeMap<CaseId, BTreeMap<Reference, String>>,
    /// The id and the block of a launch that has begun and does not count yet.
    pub unfinished_launch: Option<(LaunchId, u32)>,
    pub launches: u64,
    /// Whether a figure that the search went by rests on a missing attachment, so that it cannot be followed.
    pub is_withheld: bool,
}

/// What a group needs next.
#[derive(Debug, PartialEq)]
pub enum GroupNeed {
    Case(CaseRequest),
    Launch(CaseId),
    /// It has the cases that gave the candidate's answers and the baseline's.
    Likeness([CaseId; 2]),
    /// The answers cannot be had. The group takes that in by itself.
    NoAnswers {
        is_of_baseline: bool,
        reason: String,
    },
    Nothing,
}

impl GroupRecord {
    pub fn new(tuning: &Tuning, group: &TunedGroup, baseline: &Case, seed: u64) -> Self {
        let axes = tuning.axes.iter().map(|axis| AxisShape { length: axis.values.len(), is_ordered: axis.is_ordered });
        let rules = TunerRules {
            better: tuning.better,
            tolerance: tuning.tolerance,
            seed,
            baseline_point: group.baseline_point.clone(),
            fewest_launches: baseline.config.settings.int_or_zero(Setting::Launches) as usize,
            has_answers: baseline.config.workload == Workload::Bench || baseline.config.workload.is_served(),
        };
        let mut cases = BTreeMap::new();
        if let Some(point) = &group.baseline_point {
            cases.insert((TuningRole::Candidate, Some(point.clone())), Ok(group.baseline));
        }
        Self {
            group: group.clone(),
            tuner: Tuner::new(Space { axes: axes.collect() }, rules),
            cases,
            answer_launches: BTreeMap::new(),
            references: BTreeMap::new(),
            unfinished_launch: None,
            launches: 0,
            is_withheld: false,
        }
    }

    pub fn case_at(&self, role: TuningRole, point: &Point) -> Option<CaseId> {
        self.cases.get(&(role, Some(point.clone())))?.clone().ok()
    }

    pub fn need(&self) -> GroupNeed {
        let (role, point) = match &self.tuner.next {
            Move::LaunchBaseline => return GroupNeed::Launch(self.group.baseline),
            Move::LaunchCandidate(point) => (TuningRole::Candidate, point),
            Move::LaunchWinner(point) => (TuningRole::Winner, point),
            Move::CheckAnswers(point) => {
                let answers = self.answers_of(None).and_then(|baseline| Ok([self.answers_of(Some(point))?, baseline]));
                return answers.map_or_else(|need| need, GroupNeed::Likeness);
            }
            Move::Finish => return GroupNeed::Nothing,
        };
        self.case_at(role, point).map_or_else(|| self.request(role, Some(point)), GroupNeed::Launch)
    }

    fn request(&self, role: TuningRole, point: Option<&Point>) -> GroupNeed {
        GroupNeed::Case(CaseRequest { baseline: self.group.baseline, role, point: point.cloned() })
    }

    /// Returns the case that has the answers of a point or of the baseline, or else what it takes to have them.
    fn answers_of(&self, point: Option<&Point>) -> Result<CaseId, GroupNeed> {
        let no_answers =
            |reason: &String| GroupNeed::NoAnswers { is_of_baseline: point.is_none(), reason: reason.clone() };
        match self.cases.get(&(TuningRole::Answers, point.cloned())) {
            None => Err(self.request(TuningRole::Answers, point)),
            Some(Err(refusal)) => Err(no_answers(refusal)),
            Some(Ok(case)) => match self.answer_launches.get(case) {
                None => Err(GroupNeed::Launch(*case)),
                Some(Some(failure)) => Err(no_answers(failure)),
                Some(None) => Ok(*case),
            },
        }
    }

    /// Takes in the case that the group has asked for, or why there is none.
    pub fn enter_case(&mut self, request: &CaseRequest, case: Result<CaseId, String>, clock: TunerClock) {
        if let Err(refusal) = &case
            && request.role != TuningRole::Answers
        {
            self.tuner.rule_out(RuledOut::Refused(refusal.clone()), clock);
        }
        self.cases.insert((request.role, request.point.clone()), case);
        self.pass_over_missing_answers(clock);
    }

    /// Takes in a launch of one of the group's cases. `tally` includes it.
    pub fn enter_launch(&mut self, case: &Case, tally: &Tally, result: PointResult, clock: TunerClock) {
        if case.key.tuning == Some(TuningRole::Answers) {
            let failure = (tally.requests().ok == 0).then(|| tally.breakdown().unwrap_or_default());
            self.answer_launches.insert(case.id, failure);
            self.tuner.clock = clock;
        } else {
            self.tuner.enter_launch(result, clock.spent - self.tuner.clock.spent, clock);
        }
        self.pass_over_missing_answers(clock);
    }

    pub fn enter_likeness(&mut self, shared_words: Option<f64>, clock: TunerClock) {
        let no_words = GarbageCheck::Impossible("the baseline's answers have no words".to_owned());
        self.tuner.enter_check(shared_words.map_or(no_words, GarbageCheck::Made), clock);
        self.pass_over_missing_answers(clock);
    }

    /// Without the baseline's answers nothing can be checked. A candidate that alone gives none is ruled out.
    fn pass_over_missing_answers(&mut self, clock: TunerClock) {
        while let GroupNeed::NoAnswers { is_of_baseline, reason } = self.need() {
            if is_of_baseline {
                self.tuner.enter_check(GarbageCheck::Impossible(reason), clock);
            } else {
                self.tuner.rule_out(RuledOut::Failed(format!("its server gave no answers: {reason}")), clock);
            }
        }
    }
}

/// Says what a case's launch in this block gave. `tally` includes that launch.
pub fn judge_launch(metric: &str, block: u32, tally: &Tally, requirements: &[JudgedRequirement]) -> PointResult {
    let failed = |reason: String| PointResult { ruled_out: Some(RuledOut::Failed(reason)), ..PointResult::default() };
    if tally.status() != Status::Ok {
        return failed(tally.breakdown().unwrap_or("some of its requests failed".to_owned()));
    }
    let Some(value) = tally.series().get(metric).and_then(|series| series.latest_launch_mean(block)) else {
        return failed(format!("its launch gave no {metric}"));
    };
    let broken = requirements.iter().find(|judged| judged.verdict() == Verdict::Fail);
    let undecided = requirements.iter().filter(|judged| judged.verdict() == Verdict::Undecided);
    let launches_for = |judged: &JudgedRequirement| {
        (u64::from(tally.launches()) * judged.samples_needed).div_ceil(judged.samples.max(1)) as usize
    };
    PointResult {
        value: Some(value),
        margin: requirements.iter().filter_map(margin_of).reduce(f64::min),
        ruled_out: broken.map(|judged| RuledOut::Requirement(judged.requirement.to_string(), judged.value)),
        launches_for_samples: undecided.map(launches_for).max(),
    }
}

/// How far a figure is within its limit. One that is absent or endless is as far beyond it as can be.
fn margin_of(judged: &JudgedRequirement) -> Option<f64> {
    match (judged.value, judged.requirement.limit) {
        (Some(value), Limit::Below(limit)) => Some(relative_difference(limit, value)),
        (Some(value), Limit::Above(limit)) => Some(relative_difference(value, limit)),
        (None, _) => (judged.verdict() == Verdict::Fail).then_some(-1.0),
    }
}
