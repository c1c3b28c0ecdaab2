//! What a diff found. As JSON, these types are the output of `plan diff --format json`.
//!
//! A diff has an exact part, for results that should be equal on any machine, and a statistical part, for timings.
//! A launch mean is the mean of a metric's samples in one launch.

use std::collections::BTreeMap;

use serde::Serialize;

use super::frequency::Rise;
use crate::compare::golden::GoldenCase;
use crate::format::metric::{Better, Metric};
use crate::format::{FigureName, ImportSource, Statistic, Verdict};
use crate::metrics::{Basis, Drift, MetricGate, PhaseMean, TimingVerdict};

/// The comparison of an old side with a new side.
#[derive(Debug, Serialize)]
pub struct Diff {
    pub verdict: Verdict,
    /// The reason for the verdict, in one sentence.
    pub summary: String,
    /// About how many launches each side needs to decide the timings. It is `None` unless they were judged and came
    /// out undecided, whether through noise, too few launches or a change in the machine's speed.
    pub launches_needed: Option<u64>,
    /// The source of each side, `old` or `new`, that was imported and so is only someone's claim.
    pub imported: BTreeMap<&'static str, ImportSource>,
    /// How a change in the machine's speed between the sides is allowed for, or `None` if timings were left out.
    pub drift: Option<Drift>,
    pub cases: Vec<CaseDiff>,
    /// The geometric mean of each gated metric's ratios, over each phase.
    pub phases: Vec<PhaseMean>,
    pub changes: Vec<Change>,
    /// Sentences on whatever else a reader should know about the comparison.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub context: DiffContext,
}

impl Diff {
    /// Whether the timings alone keep the diff from passing.
    pub fn has_only_open_timings(&self) -> bool {
        let has_timings = self.cases.iter().any(|case| !case.metrics.is_empty());
        self.verdict == Verdict::Undecided && has_timings && self.cases.iter().all(|case| case.doubt.is_none())
    }
}

/// What a reader needs besides the figures, if a diff is shown without its runs.
#[derive(Debug, Default, Clone)]
pub struct DiffContext {
    /// What the old and the new side are called.
    pub side_names: [String; 2],
    /// Lines such as "Hardware: …" on what was measured, and where.
    pub facts: Vec<String>,
    /// A line for each kind of warning on the cases, if the diff is all that is shown of a run's own question.
    pub warnings: Vec<String>,
    /// Whether the diff is the answer to a run's own question. Its summary is then a whole sentence.
    pub is_an_answer: bool,
}

/// The comparison of one case.
#[derive(Debug, Serialize)]
pub struct CaseDiff {
    pub name: String,
    pub phase: String,
    /// The exact results that changed, in words. Any one of them fails the diff.
    pub findings: Vec<String>,
    /// How many of the findings are no changes, but broken requirements.
    #[serde(skip)]
    pub(super) broken_requirements: usize,
    /// What could not be judged about the case, if anything. It keeps the diff from passing.
    pub doubt: Option<String>,
    /// The comparison of each gated metric.
    pub metrics: Vec<Timing>,
    pub outputs: Vec<ChangedOutput>,
    /// Clauses on whatever else a reader should know about the case. They are moved to the diff's notes.
    #[serde(skip)]
    pub(super) notes: Vec<String>,
}

impl CaseDiff {
    /// Starts the comparison of a case, with nothing found yet.
    pub(super) fn empty(case: &GoldenCase) -> Self {
        Self {
            name: case.name.clone(),
            phase: case.key.0.phase.clone(),
            findings: Vec::new(),
            broken_requirements: 0,
            doubt: None,
            metrics: Vec::new(),
            outputs: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a reason why the case cannot pass. It should name the case, since it may become the diff's summary.
    pub(super) fn add_doubt(&mut self, doubt: String) {
        self.doubt = match self.doubt.take() {
            Some(earlier) => Some(format!("{earlier}; {doubt}")),
            None => Some(doubt),
        };
    }

    /// Adds the description of something that goes wrong more often as a finding, a doubt or a note.
    pub(super) fn add_rise(&mut self, rise: Rise, description: String) {
        match rise {
            Rise::None => {}
            Rise::Slight => self.notes.push(format!("{description}, which may be chance")),
            Rise::Unclear => self.add_doubt(format!("in {}, {description}, which may or may not be chance", self.name)),
            Rise::Certain => self.findings.push(description),
        }
    }

    /// Returns `Fail` for a finding or a worse timing, or else `Undecided` if anything is in doubt, or else `Pass`.
    pub fn verdict(&self) -> Verdict {
        if !self.findings.is_empty() || self.has_timing(TimingVerdict::Worse) {
            Verdict::Fail
        } else if self.doubt.is_some() || self.has_timing(TimingVerdict::Undecided) {
            Verdict::Undecided
        } else {
            Verdict::Pass
        }
    }

    /// Whether any gated metric of the case has this verdict.
    pub fn has_timing(&self, verdict: TimingVerdict) -> bool {
        self.metrics.iter().any(|timing| timing.verdict == verdict)
    }
}

/// The comparison of one gated metric of one case.
#[derive(Debug, Serialize)]
pub struct Timing {
    pub metric: String,
    #[serde(skip_serializing_if = "Statistic::is_mean")]
    pub stat: Statistic,
    /// The gated metric that this one is judged in place of, because a side lacks that in some or all launches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stands_in_for: Option<String>,
    #[serde(skip)]
    pub better: Better,
    /// The share by which the metric may get worse: 0.05 is 5%.
    pub tolerance: f64,
    /// The mean of the old side's launch means, or `None` if that side lacks the metric.
    pub old: Option<f64>,
    /// The mean of the new side's launch means, or `None` if that side lacks the metric.
    pub new: Option<f64>,
    /// The old and the new side's geometric mean over the launches that were compared, in which each run weighs the
    /// same. It is `None` if a side has no usable launch means.
    pub geometric_means: Option<[f64; 2]>,
    /// The second of `geometric_means` divided by the first.
    pub ratio: Option<f64>,
    /// The ends of the ratio's interval, or `None` if there are too few launches for one. Its confidence is 95%, or in
    /// the answer to a question 95% for each end.
    pub interval: Option<[f64; 2]>,
    pub verdict: TimingVerdict,
    /// In the answer to a question, which rounds the ratio is that of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
}

impl Timing {
    /// Starts the comparison of a gated figure, with nothing known yet.
    pub(super) fn undecided(gate: &MetricGate, better: Better) -> Self {
        let figure = FigureName::parse(&gate.metric);
        Self {
            metric: figure.metric.to_owned(),
            stat: figure.statistic,
            stands_in_for: gate.stands_in_for.clone(),
            better,
            tolerance: gate.tolerance,
            old: None,
            new: None,
            geometric_means: None,
            ratio: None,
            interval: None,
            verdict: TimingVerdict::Undecided,
            basis: None,
        }
    }

    pub fn figure(&self) -> FigureName<'_> {
        FigureName { metric: &self.metric, statistic: self.stat }
    }

    /// Returns the word for a gain or a loss of this figure, such as `slower`.
    pub fn direction_word(&self, is_gain: bool) -> &'static str {
        match (Metric::named(&self.metric).is_some_and(Metric::is_speed_or_time), is_gain) {
            (true, true) => "faster",
            (true, false) => "slower",
            (false, true) => "better",
            (false, false) => "worse",
        }
    }
}

/// A greedy output of the new side that the old side never gave.
#[derive(Debug, Serialize)]
pub struct ChangedOutput {
    /// The label of the task or round whose output it is, such as `task sum` or `round 0`.
    pub of: String,
    /// Whether the change fails the diff. Otherwise it is only shown.
    pub is_finding: bool,
    /// A unified diff of the texts, or `None` if a side has only the digest of its text.
    pub diff: Option<String>,
}

/// A difference in how the two sides were run, which may explain the verdict.
#[derive(Debug, Serialize)]
pub struct Change {
    /// One of `pin`, `command`, `client`, `observed`, `gate` and `host`.
    pub kind: &'static str,
    /// The name of the thing that changed, such as `engine` for a pin or `kernel` for the host.
    pub what: String,
    pub old: String,
    pub new: String,
    /// The names of the cases that have this change. It is empty for a change of the host.
    pub cases: Vec<String>,
}

impl Change {
    /// What a change of the command has on a side that has no flag of its own.
    pub(super) const NO_FLAGS: &str = "nothing";

    /// Returns `old` or `new` with its flags, if that side's command only has more than the other's.
    pub fn flags_of_one_side(&self) -> Option<(&'static str, &str)> {
        match (self.kind, self.old.as_str(), self.new.as_str()) {
            ("command", Self::NO_FLAGS, Self::NO_FLAGS) => None,
            ("command", Self::NO_FLAGS, flags) => Some(("new", flags)),
            ("command", flags, Self::NO_FLAGS) => Some(("old", flags)),
            _ => None,
        }
    }
}
