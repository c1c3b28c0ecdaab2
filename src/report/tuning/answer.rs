//! A tuning's answer, with its points turned into settings.

use std::collections::BTreeMap;

use serde::Serialize;

use super::ruled_out::describe_ruled_out;
use crate::campaign::tune::{GarbageCheck, PastedCommand, Placing, RuledOut, TuningStanding};
use crate::format::metric::Better;
use crate::format::{SettingValue, Settings};
use crate::util::text;

#[derive(Serialize)]
pub struct TuningAnswer {
    pub metric: String,
    pub better: Better,
    tolerance: f64,
    /// The group's values of the settings in `per=`.
    per: Settings,
    points: u64,
    /// Its values on the axes, and the group's.
    pub winner: Option<Settings>,
    /// The means of the fresh launches.
    winner_mean: Option<f64>,
    baseline_mean: Option<f64>,
    ties: Vec<Settings>,
    pub gain: Option<ReportedGain>,
    /// This is `winner` or `baseline`, or `None` if there is no winner.
    recommended: Option<&'static str>,
    /// The share of words that the winner's answers have in common with the baseline's, if they were checked.
    shared_words: Option<f64>,
    launches: u64,
    command: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    baseline_command: Option<Vec<String>>,
    pub effects: Vec<ReportedEffect>,
    pub candidates: Vec<ReportedCandidate>,
    /// The phase, and the group's settings if it has any.
    #[serde(skip)]
    pub subject: String,
    #[serde(skip)]
    pub axes: Vec<(String, Vec<SettingValue>)>,
    /// Each launch of the search: the position of its candidate among the `candidates`, and its value.
    #[serde(skip)]
    pub trail: Vec<(usize, Option<f64>)>,
    /// The recommended command, as a line for a shell.
    #[serde(skip)]
    pub command_line: Option<String>,
    #[serde(skip)]
    pub remarks: Vec<String>,
}

/// The winner's mean over the baseline's.
#[derive(Serialize)]
pub struct ReportedGain {
    pub ratio: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    pairs: usize,
}

#[derive(Serialize)]
pub struct ReportedEffect {
    pub setting: String,
    pub matters: bool,
    pub values: Vec<EstimatedValue>,
}

/// How good one value is estimated to be, as a share of the winner, with all other settings as the winner has them.
#[derive(Serialize)]
pub struct EstimatedValue {
    pub value: SettingValue,
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Serialize)]
pub struct ReportedCandidate {
    pub settings: Settings,
    pub launches: u32,
    pub mean: Option<f64>,
    ruled_out: Option<String>,
    #[serde(skip)]
    pub placing: Placing,
}

impl TuningAnswer {
    pub fn new(phase: &str, standing: &TuningStanding<'_>) -> Self {
        let TuningStanding { tuning, group, commands: [of_winner, of_baseline], .. } = standing;
        let candidates = reported_candidates(standing);
        let settings_of = |wanted: Placing| {
            let placed = candidates.iter().filter(move |candidate| candidate.placing == wanted);
            placed.map(|candidate| candidate.settings.clone())
        };
        let mut trail = Vec::new();
        for (point, value) in &standing.trail {
            let position = standing.candidates.iter().position(|candidate| candidate.point == *point);
            trail.extend(position.map(|position| (position, *value)));
        }
        let recommends_baseline = standing.recommends_baseline();
        let recommended = if recommends_baseline { of_baseline } else { of_winner };
        Self {
            metric: tuning.metric.clone(),
            better: tuning.better,
            tolerance: tuning.tolerance,
            per: group.settings.clone(),
            points: tuning.size(),
            winner: settings_of(Placing::Winner).next(),
            winner_mean: standing.final_means[0],
            baseline_mean: standing.final_means[1],
            ties: settings_of(Placing::Tie).collect(),
            gain: standing.gain.map(|gain| {
                let [low, high] = gain.interval.map_or([None; 2], |ends| ends.map(Some));
                ReportedGain { ratio: gain.ratio, low, high, pairs: standing.pairs }
            }),
            recommended: standing.winner.as_ref().map(|_| if recommends_baseline { "baseline" } else { "winner" }),
            shared_words: if let GarbageCheck::Made(share) = standing.answers { Some(share) } else { None },
            launches: standing.launches,
            command: of_winner.as_ref().map(|command| command.argv.clone()),
            env: of_winner.as_ref().map(|command| command.env.clone()).unwrap_or_default(),
            baseline_command: of_baseline.as_ref().map(|command| command.argv.clone()),
            effects: reported_effects(standing),
            subject: subject_of(phase, &group.settings),
            axes: tuning.axes.iter().map(|axis| (axis.name.clone(), axis.values.clone())).collect(),
            trail,
            command_line: recommended.as_ref().map(shell_line),
            remarks: Vec::new(),
            candidates,
        }
    }

    pub fn recommends_baseline(&self) -> bool {
        self.recommended == Some("baseline")
    }

    /// Whether this search has shown that the other's winner is ruled out, or behind by more than the tolerance.
    pub fn refutes(&self, other: &Self) -> bool {
        let tried = self.candidates.iter().find(|candidate| Some(&candidate.settings) == other.winner.as_ref());
        match tried.map(|candidate| &candidate.placing) {
            Some(Placing::RuledOut(reason)) => *reason != RuledOut::OutOfTime,
            placing => placing == Some(&Placing::Beaten),
        }
    }
}

pub fn subject_of(phase: &str, group: &Settings) -> String {
    group.iter().fold(phase.to_owned(), |subject, (name, value)| format!("{subject}/{name}={value}"))
}

fn reported_candidates(standing: &TuningStanding<'_>) -> Vec<ReportedCandidate> {
    let mut candidates = Vec::new();
    for candidate in &standing.candidates {
        let mut settings = standing.tuning.settings_at(&candidate.point);
        for (name, value) in standing.group.settings.iter() {
            settings.set_named(name, value.clone());
        }
        let ruled_out = if let Placing::RuledOut(reason) = &candidate.placing { Some(reason) } else { None };
        candidates.push(ReportedCandidate {
            settings,
            launches: candidate.launches,
            mean: candidate.mean,
            ruled_out: ruled_out.map(describe_ruled_out),
            placing: candidate.placing.clone(),
        });
    }
    candidates
}

fn reported_effects(standing: &TuningStanding<'_>) -> Vec<ReportedEffect> {
    let mut effects = Vec::new();
    for (axis, effect) in standing.tuning.axes.iter().zip(&standing.effects) {
        let mut values = Vec::new();
        for (position, share) in &effect.values {
            let value = axis.values[*position].clone();
            values.push(EstimatedValue { value, share: share.estimate, low: share.low, high: share.high });
        }
        effects.push(ReportedEffect { setting: axis.name.clone(), matters: effect.matters, values });
    }
    effects
}

/// `env` sets the variables, since a shell would take an assignment with an odd name for a command.
pub fn shell_line(command: &PastedCommand) -> String {
    let mut words = Vec::new();
    if !command.env.is_empty() {
        words.push("env".to_owned());
        words.extend(command.env.iter().map(|(name, value)| format!("{name}={value}")));
    }
    words.extend_from_slice(&command.argv);
    text::shell_quoted(&words)
}
