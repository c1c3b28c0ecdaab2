//! What a report says of a phase that asks a question: its answer, and the figures behind that.

use serde::Serialize;

use crate::compare::diff::{ComparisonAnswer, Diff};
use crate::format::{SettingValue, Statistic, Verdict};
use crate::metrics::{Basis, TimingVerdict};
use crate::util::text;

/// Serialised, this is one of the `decisions` of `plan report --format json`.
#[derive(Serialize)]
pub struct ReportedDecision {
    /// The position of its run among those of the report.
    pub run: usize,
    pub phase: String,
    kind: &'static str,
    decided: bool,
    pub verdict: Verdict,
    /// The answer as one sentence.
    pub answer: String,
    setting: String,
    baseline: SettingValue,
    ratios: Vec<ReportedRatio>,
    /// What fails the phase apart from its timings.
    findings: Vec<String>,
    together: bool,
    seconds: f64,
    budget_seconds: f64,
    /// About how much more time would decide it, or `None` if it is decided or more time would not help.
    more_seconds: Option<f64>,
    #[serde(skip)]
    pub details: ComparisonAnswer,
}

#[derive(Serialize)]
struct ReportedRatio {
    case: String,
    metric: String,
    stat: Statistic,
    /// The rival's figure over the baseline's.
    ratio: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    tolerance: f64,
    verdict: TimingVerdict,
    basis: Option<Basis>,
    ratio_of_all_rounds: Option<f64>,
    pairs: u64,
}

impl ReportedDecision {
    pub fn new(run: usize, details: ComparisonAnswer) -> Self {
        let ComparisonAnswer { question, comparison, diff, standing, .. } = &details;
        let mut ratios = Vec::new();
        let mut findings = Vec::new();
        for (case, rival) in diff.cases.iter().zip(&standing.rivals) {
            findings.extend(case.findings.iter().map(|finding| format!("{}: {finding}", case.name)));
            for (timing, gate) in case.metrics.iter().zip(&rival.gates) {
                ratios.push(ReportedRatio {
                    case: case.name.clone(),
                    metric: timing.metric.clone(),
                    stat: timing.stat,
                    ratio: timing.ratio,
                    low: timing.interval.map(|[low, _]| low),
                    high: timing.interval.map(|[_, high]| high),
                    tolerance: timing.tolerance,
                    verdict: timing.verdict,
                    basis: timing.basis,
                    ratio_of_all_rounds: gate.judged.ratio_of_all_rounds,
                    pairs: rival.pairs,
                });
            }
        }
        Self {
            run,
            phase: question.phase.clone(),
            kind: question.keyword(),
            decided: diff.verdict != Verdict::Undecided,
            verdict: diff.verdict,
            answer: diff.summary.clone(),
            setting: comparison.setting.clone(),
            baseline: comparison.baseline.clone(),
            ratios,
            findings,
            together: details.together,
            seconds: standing.spent.as_secs_f64(),
            budget_seconds: question.budget().as_secs_f64(),
            more_seconds: details.time_wanted.map(|time| time.as_secs_f64()),
            details,
        }
    }

    pub fn diff(&self) -> &Diff {
        &self.details.diff
    }

    /// The verdict as a word, such as `pass`.
    pub(super) fn verdict_word(&self) -> String {
        text::variant_name(&self.verdict)
    }
}
