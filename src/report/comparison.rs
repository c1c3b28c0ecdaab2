//! What a report says of a `compare` phase: the ratio of each gated figure, and what else was found.

use serde::Serialize;

use crate::compare::diff::ComparisonAnswer;
use crate::format::{SettingValue, Statistic};
use crate::metrics::{Basis, TimingVerdict};

#[derive(Serialize)]
pub struct ReportedComparison {
    setting: String,
    baseline: SettingValue,
    ratios: Vec<ReportedRatio>,
    /// What fails the phase apart from its timings.
    findings: Vec<String>,
    together: bool,
    #[serde(skip)]
    pub answer: ComparisonAnswer,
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

impl ReportedComparison {
    pub fn new(answer: ComparisonAnswer) -> Self {
        let mut ratios = Vec::new();
        let mut findings = Vec::new();
        for (case, rival) in answer.diff.cases.iter().zip(&answer.standing.rivals) {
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
        let (setting, baseline) = (answer.comparison.setting.clone(), answer.comparison.baseline.clone());
        Self { setting, baseline, ratios, findings, together: answer.together, answer }
    }
}
