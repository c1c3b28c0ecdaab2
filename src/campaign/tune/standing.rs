//! Where one group's tuning stands, as its answer and reports give it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::effects::{SURE_DEVIATIONS, effects_at};
use super::search_log::Surfaces;
use super::survey::{SETTLING_CHANCE, fewest_points};
use super::{AxisEffect, Gain, GarbageCheck, GroupRecord, Move, RuledOut};
use crate::campaign::Ledger;
use crate::engine;
use crate::format::{CaseConfig, CaseId, Point, Question, Reference, TunedGroup, Tuning, TuningRole, Verdict};
use crate::metrics::mean;

/// A server's port in a command to paste.
const PASTED_PORT: &str = "8080";

pub struct TuningStanding<'l> {
    pub tuning: &'l Tuning,
    pub group: &'l TunedGroup,
    pub baseline: CaseId,
    pub verdict: Verdict,
    pub is_withheld: bool,
    pub winner: Option<Point>,
    /// The means of the winner's and the baseline's fresh launches, and the number of their pairs.
    pub final_means: [Option<f64>; 2],
    pub pairs: usize,
    pub gain: Option<Gain>,
    /// Why the baseline could not be a winner itself.
    pub baseline_fault: Option<RuledOut>,
    /// What the engine said that it chose for the axes that the baseline leaves to it, as `NAME=VALUE`.
    pub engine_choices: Vec<String>,
    pub answers: GarbageCheck,
    /// The winner's command and the baseline's.
    pub commands: [Option<PastedCommand>; 2],
    /// Every point that was tried, the best first.
    pub candidates: Vec<CandidateStanding>,
    pub effects: Vec<AxisEffect>,
    /// The point and the value of each launch of the search, in order.
    pub trail: Vec<(Point, Option<f64>)>,
    pub launches: u64,
    pub spent: Duration,
    /// About how much longer it would have had to measure, if it is undecided.
    pub time_wanted: Option<Duration>,
}

pub struct CandidateStanding {
    pub point: Point,
    pub launches: u32,
    /// The mean of its launches in the search.
    pub mean: Option<f64>,
    pub placing: Placing,
}

#[derive(Clone, PartialEq)]
pub enum Placing {
    Winner,
    /// It cannot be told from the winner.
    Tie,
    Behind,
    /// It is surely behind by more than the tolerance.
    Beaten,
    RuledOut(RuledOut),
}

#[derive(Clone)]
pub struct PastedCommand {
    pub env: BTreeMap<String, String>,
    pub argv: Vec<String>,
    /// The JSON that each request must carry as its `options`, if the engine takes settings that way.
    pub request_options: Option<String>,
}

impl<'l> TuningStanding<'l> {
    /// Returns the standing of each group of the question that the run measures.
    pub fn of_phase(ledger: &'l Ledger, question: &Question) -> Vec<Self> {
        let Some(tuning) = ledger.graph.question(&question.phase).and_then(Question::tuning) else { return Vec::new() };
        let is_withheld = ledger.cannot_follow(&question.phase);
        ledger.tuned_groups(&question.phase).map(|record| Self::new(ledger, tuning, record, is_withheld)).collect()
    }

    fn new(ledger: &Ledger, tuning: &'l Tuning, record: &'l GroupRecord, is_withheld: bool) -> Self {
        let tuner = &record.tuner;
        let winner = tuner.leader().filter(|_| !is_withheld);
        let pairs = tuner.final_pairs.as_ref().filter(|_| !is_withheld);
        let is_baseline = winner.is_some() && winner == record.group.baseline_point.as_ref();
        let measured_gain = pairs.filter(|pairs| pairs.has_baseline).and_then(|pairs| pairs.gain(tuning.better));
        let surfaces = tuner.log.surfaces();
        let winning_case = winner.and_then(|point| record.case_at(TuningRole::Candidate, point));
        let verdict = if is_withheld { Verdict::Undecided } else { tuner.verdict() };
        Self {
            tuning,
            group: &record.group,
            baseline: record.group.baseline,
            verdict,
            is_withheld,
            winner: winner.cloned(),
            final_means: pairs.map_or([None; 2], |pairs| [mean(&pairs.winner_values), mean(&pairs.baseline_values)]),
            pairs: pairs.map_or(0, |pairs| pairs.pairs()),
            gain: if is_baseline { Some(Gain::NONE) } else { measured_gain },
            baseline_fault: tuner.baseline.as_ref().and_then(|baseline| baseline.ruled_out.clone()),
            engine_choices: engine_choices(ledger, tuning, record).unwrap_or_default(),
            answers: winner.map(|point| tuner.log.tried[point].answers.clone()).unwrap_or_default(),
            commands: [winning_case, Some(record.group.baseline)].map(|case| pasted_command(ledger, record, case?)),
            candidates: rank_candidates(record, winner, &surfaces),
            effects: winner.map_or(Vec::new(), |point| effects_at(point, &tuner.log, &surfaces, tuning.tolerance)),
            trail: tuner.log.in_order.iter().map(|launch| (launch.point.clone(), launch.value)).collect(),
            launches: record.launches,
            spent: tuner.clock.time_spent(),
            time_wanted: time_wanted(record).filter(|_| verdict == Verdict::Undecided && tuner.next == Move::Finish),
        }
    }

    /// Whether the baseline can be used, and the winner was not shown to be better.
    pub fn recommends_baseline(&self) -> bool {
        let is_better = self.gain.is_some_and(|gain| gain.is_surely_better);
        self.winner.is_some() && self.baseline_fault.is_none() && !is_better
    }
}

/// Returns `None` if the baseline is a point of the space.
fn engine_choices(ledger: &Ledger, tuning: &Tuning, record: &GroupRecord) -> Option<Vec<String>> {
    let observed =
        ledger.tally(record.group.baseline).filter(|_| record.group.baseline_point.is_none())?.observed().fields();
    let mut choices = Vec::new();
    for axis in &tuning.axes {
        match observed.get(&axis.name) {
            Some(Value::Bool(is_on)) => choices.push(format!("{}={}", axis.name, if *is_on { "on" } else { "off" })),
            Some(Value::String(word)) => choices.push(format!("{}={word}", axis.name)),
            Some(Value::Number(number)) => choices.push(format!("{}={number}", axis.name)),
            _ => {}
        }
    }
    Some(choices)
}

fn rank_candidates(record: &GroupRecord, winner: Option<&Point>, surfaces: &Surfaces) -> Vec<CandidateStanding> {
    let scores = surfaces.scores.as_ref();
    let of_winner = scores.zip(winner).map(|(scores, winner)| scores.estimate(winner));
    let mut ranked = Vec::new();
    for (point, tried) in &record.tuner.log.tried {
        let mut lag = f64::INFINITY;
        let placing = match (&tried.ruled_out, scores.zip(of_winner.as_ref())) {
            (Some(reason), _) => Placing::RuledOut(reason.clone()),
            (None, None) => Placing::Behind,
            (None, Some(_)) if Some(point) == winner => {
                lag = f64::NEG_INFINITY;
                Placing::Winner
            }
            (None, Some((scores, of_winner))) => {
                let score = scores.estimate(point);
                lag = of_winner.mean - score.mean;
                match lag - SURE_DEVIATIONS * scores.doubt_between(of_winner, &score) {
                    ..=0.0 => Placing::Tie,
                    sure_lag if sure_lag > record.tuner.rules.tolerance => Placing::Beaten,
                    _ => Placing::Behind,
                }
            }
        };
        let (point, mean) = (point.clone(), mean(&tried.values));
        ranked.push((lag, CandidateStanding { point, launches: tried.launches, mean, placing }));
    }
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    ranked.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Returns `None` for a server that was already running, and for a case that was never launched.
fn pasted_command(ledger: &Ledger, record: &GroupRecord, case: CaseId) -> Option<PastedCommand> {
    let config = &ledger.case(case)?.config;
    let command = config.own_command.as_deref().cloned().filter(|command| !command.argv.is_empty())?;
    let mut references = record.references.get(&case)?.clone();
    references.insert(Reference::Port, PASTED_PORT.to_owned());
    references.insert(Reference::Scratch, ".".to_owned());
    let env = command.bind_env(&references);
    let options =
        engine::adapter(&config.kind).and_then(|adapter| adapter.server().options_of_requests(&config.settings));
    let request_options = options.map(|options| options.to_string());
    Some(PastedCommand { env, request_options, argv: CaseConfig { command, ..config.clone() }.shown_argv(&references) })
}

fn time_wanted(record: &GroupRecord) -> Option<Duration> {
    let tuner = &record.tuner;
    let mut launches = tuner.launches_for_the_final() as f64;
    let of_baseline = tuner.baseline.as_ref().and_then(|baseline| baseline.launches_for_samples);
    if let Some(pairs_needed) = tuner.final_pairs.as_ref().and_then(|pairs| pairs.launches_for_samples).or(of_baseline)
    {
        launches = launches.max(2.0 * pairs_needed as f64);
    }
    if !tuner.is_settled() {
        let unexplored = fewest_points(tuner.log.space.size()).saturating_sub(tuner.log.tried.len());
        let best_chance = tuner.survey.as_ref().map_or(1.0, |survey| survey.best_chance);
        // Each tenfold fall of the best chance takes about as many launches again.
        let tenfold_falls = (best_chance / SETTLING_CHANCE).log10().max(0.0);
        launches += unexplored as f64 + tenfold_falls * tuner.log.in_order.len() as f64;
    }
    // A launch that was stopped would have taken longer than it did.
    let seconds_each = tuner.usual_seconds().unwrap_or(tuner.clock.spent);
    Duration::try_from_secs_f64(launches * seconds_each).ok()
}
