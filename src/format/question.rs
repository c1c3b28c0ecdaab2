//! A *question* as the graph stores it: what a phase asks, where it measures until it can answer.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CaseId, SettingValue, Tuning};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Question {
    pub phase: String,
    /// The longest that the phase may take.
    pub budget_ms: u64,
    #[serde(flatten)]
    pub kind: QuestionKind,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum QuestionKind {
    Compare(Comparison),
    Capacity(CapacitySearch),
    Tune(Tuning),
}

/// Asks, for each of its cases, how much load the server holds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CapacitySearch {
    /// The name of the setting that is searched.
    pub setting: String,
    /// The values that may be tried, in rising order. There is at least one.
    pub levels: Vec<f64>,
    /// The share of requests that must meet the objectives.
    pub meet: f64,
    /// The search ends when the lowest load that does not hold is at most this share above the highest that does.
    pub precision: f64,
    pub cases: Vec<CaseId>,
    /// For each case that replays a trace at its own times, the mean seconds between two requests at speed 1.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub recorded_gaps: BTreeMap<CaseId, f64>,
}

/// The highest load that a search showed to hold, and the lowest that it showed not to.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CapacityBounds {
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// Whether the search came to its end.
    pub decided: bool,
}

impl CapacitySearch {
    /// The share of requests that must meet the objectives, unless the plan says otherwise.
    pub const DEFAULT_MEET: f64 = 0.99;
}

impl CapacityBounds {
    /// Whether this does not hold a load that is lower, by the tolerance or more, than one that `other` holds.
    pub fn is_surely_below(self, other: Self, tolerance: f64) -> bool {
        self.high.zip(other.low).is_some_and(|(fails, holds)| fails <= holds * (1.0 - tolerance))
    }

    /// Returns the narrowest bounds that include both.
    pub fn merged_with(self, other: Self) -> Self {
        Self {
            low: self.low.zip(other.low).map(|(a, b)| a.min(b)),
            high: self.high.zip(other.high).map(|(a, b)| a.max(b)),
            decided: self.decided && other.decided,
        }
    }
}

impl fmt::Display for CapacityBounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.low, self.high) {
            (Some(low), Some(high)) => write!(f, "between {low} and {high}"),
            (Some(low), None) => write!(f, "at least {low}"),
            (None, Some(high)) => write!(f, "below {high}"),
            (None, None) => write!(f, "unknown"),
        }
    }
}

/// Asks whether any case is worse than the one that differs from it only in having the baseline's value.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Comparison {
    /// The name of the setting whose values are compared.
    pub setting: String,
    pub baseline: SettingValue,
    /// Whether servers stay loaded side by side. If the plan does not say, the run decides by its machine.
    pub together: Option<bool>,
    /// Every case of the phase is in exactly one of these.
    pub contests: Vec<Contest>,
    pub lineups: Vec<Lineup>,
}

/// A baseline's case, and its *rivals*: the cases that are held against it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Contest {
    pub baseline: CaseId,
    pub rivals: Vec<CaseId>,
}

/// The launches that make up a block. They hold all the cases of some contests, and no others.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Lineup {
    /// The cases of each launch.
    pub launches: Vec<Vec<CaseId>>,
}

impl Question {
    pub fn budget(&self) -> Duration {
        Duration::from_millis(self.budget_ms)
    }

    /// The word that a plan asks the question with.
    pub fn keyword(&self) -> &'static str {
        match self.kind {
            QuestionKind::Compare(_) => "compare",
            QuestionKind::Capacity(_) => "capacity",
            QuestionKind::Tune(_) => "tune",
        }
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        match &self.kind {
            QuestionKind::Compare(comparison) => Some(comparison),
            _ => None,
        }
    }

    pub fn capacity_search(&self) -> Option<&CapacitySearch> {
        match &self.kind {
            QuestionKind::Capacity(search) => Some(search),
            _ => None,
        }
    }

    pub fn tuning(&self) -> Option<&Tuning> {
        match &self.kind {
            QuestionKind::Tune(tuning) => Some(tuning),
            _ => None,
        }
    }

    /// The groups of cases that can only be measured together.
    pub fn inseparable_cases(&self) -> Vec<Vec<CaseId>> {
        match &self.kind {
            QuestionKind::Compare(comparison) => comparison.contests.iter().map(Contest::cases).collect(),
            QuestionKind::Capacity(search) => search.cases.iter().map(|case| vec![*case]).collect(),
            QuestionKind::Tune(tuning) => tuning.groups.iter().map(|group| vec![group.baseline]).collect(),
        }
    }
}

impl Contest {
    /// The baseline, and then its rivals.
    pub fn cases(&self) -> Vec<CaseId> {
        [&[self.baseline], self.rivals.as_slice()].concat()
    }
}
