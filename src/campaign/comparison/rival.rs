//! Where one rival stands against its baseline, by the launches so far.
//!
//! # Warnings on a case
//!
//! - `request-failed`, `warmup-failed`: Up to five distinct reasons each.

use std::collections::BTreeMap;

use crate::campaign::Ledger;
use crate::campaign::metric_facts::{better_direction, judge_requirements, samples_should_be_alike};
use crate::format::golden::{LaunchMeans, MeansByMetric, OneLine};
use crate::format::metric::{Better, Metric};
use crate::format::{Case, CaseConfig, CaseId, FigureName, Gates, Setting, Verdict, Workload};
use crate::metrics::{
    self, FigurePair, GateChoice, GatedSide, MetricGate, PairedGate, PairedVerdict, RequirementOutcome, Tally,
    TimingVerdict,
};
use crate::util::text;

pub struct RivalStanding {
    pub baseline: CaseId,
    pub rival: CaseId,
    /// The number of launches that both sides have had.
    pub pairs: u64,
    pub gates: Vec<JudgedGate>,
    /// What went wrong with a side, so that measuring it further is of no use.
    pub breakdowns: Vec<String>,
    /// The requirements that a side does not meet.
    pub broken_requirements: Vec<String>,
    /// Why the rival cannot pass, apart from noise.
    pub doubts: Vec<String>,
    /// How many more pairs the plan's `launches` asks for.
    pub pairs_owed: u64,
    /// About how many more pairs would decide all that more pairs can.
    pub pairs_wanted: u64,
    /// The requirements that more pairs would give enough samples for.
    pub short_of_samples: Vec<String>,
}

pub struct JudgedGate {
    pub gate: MetricGate,
    pub better: Better,
    /// Each side's mean over the figures of all rounds that were compared, or `None` if there are none.
    pub means: Option<FigurePair>,
    pub judged: PairedVerdict,
}

impl RivalStanding {
    pub fn is_worse(&self) -> bool {
        self.gates.iter().any(|gate| gate.judged.verdict == TimingVerdict::Worse)
    }

    pub fn verdict(&self) -> Verdict {
        if self.is_worse() || !self.breakdowns.is_empty() || !self.broken_requirements.is_empty() {
            Verdict::Fail
        } else if self.pairs_wanted > 0 || !self.doubts.is_empty() {
            Verdict::Undecided
        } else {
            Verdict::Pass
        }
    }
}

/// One case of a comparison, with all that it has measured.
pub struct MeasuredSide<'a> {
    case: &'a Case,
    tally: &'a Tally,
    launch_means: MeansByMetric,
}

impl<'a> MeasuredSide<'a> {
    /// Returns `None` if the case is not in the run's subset.
    pub fn new(ledger: &'a Ledger, id: CaseId) -> Option<Self> {
        let (case, tally) = (ledger.case(id)?, ledger.tally(id)?);
        let mut launch_means = MeansByMetric::new();
        for (metric, series) in tally.series() {
            let (means, blocks) = series.launch_means();
            if let Some(better) = better_direction(metric, &case.config)
                && !means.is_empty()
                && !ledger.is_withheld(id, metric)
            {
                let means = LaunchMeans { better, runs: vec![means.to_vec()], blocks: blocks.to_vec() };
                launch_means.insert(metric.clone(), OneLine(means));
            }
        }
        Some(Self { case, tally, launch_means })
    }

    pub fn is_skipped(&self) -> bool {
        self.tally.is_skipped()
    }

    fn for_gates(&self) -> GatedSide<'_> {
        GatedSide { gates: &self.case.config.gates, metrics: &self.launch_means, tokens: &self.tally.exact.tokens }
    }
}

/// A rival and its baseline, whose gates have been chosen and not yet judged.
pub struct Matchup<'a> {
    sides: [&'a MeasuredSide<'a>; 2],
    pub choice: GateChoice<'a>,
    gates: Vec<(MetricGate, PairedGate)>,
}

impl<'a> Matchup<'a> {
    pub fn new(baseline: &'a MeasuredSide<'a>, rival: &'a MeasuredSide<'a>, overrides: &'a Gates) -> Self {
        let choice = GateChoice { old: baseline.for_gates(), new: rival.for_gates(), overrides };
        let mut matchup = Self { sides: [baseline, rival], choice, gates: Vec::new() };
        for gate in choice.gates() {
            if let Some(paired) = matchup.pair_up(&gate) {
                matchup.gates.push((gate, paired));
            }
        }
        matchup
    }

    /// How many tests can fail the rival.
    pub fn test_count(&self) -> usize {
        self.gates.iter().map(|(_, paired)| paired.test_count()).sum()
    }

    /// Gathers the gated figure from each pair of launches. Returns `None` if neither side has its metric.
    fn pair_up(&self, gate: &MetricGate) -> Option<PairedGate> {
        let figure = FigureName::parse(&gate.metric);
        let [old_means, new_means] = [self.choice.old, self.choice.new].map(|side| side.launch_means(figure.metric));
        let better = old_means.as_ref().or(new_means.as_ref())?.better;
        let mut paired = PairedGate { better, tolerance: gate.tolerance, all_rounds: Vec::new(), best_rounds: None };
        let (Some(old_means), Some(new_means)) = (old_means, new_means) else { return Some(paired) };

        let values = || self.sides.map(|side| side.tally.values_by_block(figure));
        if !figure.statistic.is_mean() {
            let [old, new] = values();
            paired.all_rounds = metrics::paired_batch_figures(&old, &new, figure.statistic);
            return Some(paired);
        }
        paired.all_rounds = pair_by_block(&old_means, &new_means);
        if self.sides.iter().all(|side| has_best_rounds(&side.case.config, figure.metric)) {
            let [old, new] = values();
            paired.best_rounds = Some(metrics::paired_best_rounds(&old, &new, better));
        }
        Some(paired)
    }

    /// Judges the rival. `tests_in_phase` is the sum of `test_count` over all rivals.
    pub fn judge(&self, ledger: &Ledger, tests_in_phase: usize) -> RivalStanding {
        let [baseline, rival] = self.sides;
        let mut standing = RivalStanding {
            baseline: baseline.case.id,
            rival: rival.case.id,
            pairs: baseline.tally.launches().min(rival.tally.launches()).into(),
            gates: Vec::new(),
            breakdowns: Vec::new(),
            broken_requirements: Vec::new(),
            doubts: Vec::new(),
            pairs_owed: 0,
            pairs_wanted: 0,
            short_of_samples: Vec::new(),
        };
        for side in self.sides {
            side.add_own_results(ledger, &mut standing);
        }
        // Further pairs could not turn this into a pass, so they are not spent on it.
        let failed = rival.tally.requests().failed;
        if failed > 0 && standing.pairs > 0 && baseline.tally.requests().failed == 0 && standing.breakdowns.is_empty() {
            let reason = rival.tally.warnings().into_iter().find(|warning| warning.code == "request-failed");
            let reason = reason.map(|warning| format!(" ({})", warning.message)).unwrap_or_default();
            let requests = text::counted(failed as usize, "request");
            standing
                .breakdowns
                .push(format!("in {}, {requests} failed, and none of the baseline's{reason}", rival.case.name));
        }
        standing.pairs_wanted = standing.pairs_wanted.max(standing.pairs_owed);
        if standing.pairs == 0 || !standing.breakdowns.is_empty() {
            return standing;
        }

        for (gate, paired) in &self.gates {
            let judged = self.judge_gate(gate, paired, tests_in_phase, &mut standing);
            standing.pairs_wanted = standing.pairs_wanted.max(judged.pairs_wanted);
            let means = mean_of_each_side(&paired.all_rounds);
            standing.gates.push(JudgedGate { gate: gate.clone(), better: paired.better, means, judged });
        }
        if self.gates.is_empty() {
            standing.doubts.push(format!("{} has no gated metric; name one with a `gate` line", rival.case.name));
        }
        standing
    }

    /// Judges one gate, and adds a doubt if no number of pairs can decide it.
    fn judge_gate(
        &self,
        gate: &MetricGate,
        paired: &PairedGate,
        tests_in_phase: usize,
        standing: &mut RivalStanding,
    ) -> PairedVerdict {
        let figure = FigureName::parse(&gate.metric);
        let mut judged = paired.judge(tests_in_phase);
        for side in self.sides {
            if side.for_gates().launch_means(figure.metric).is_none() {
                standing.doubts.push(format!("{} has no {}", side.case.name, figure.metric));
                return PairedVerdict { pairs_wanted: 0, ..judged };
            }
        }
        if judged.verdict == TimingVerdict::Undecided && judged.pairs_wanted == 0 {
            let name = &self.sides[1].case.name;
            standing
                .doubts
                .push(format!("{figure} of {name} has no ratio, since it is zero or endless in some launches"));
        }
        if figure.statistic.batch_size() > 1 {
            // Here the verdict counts batches, each of which may take several pairs.
            let counts = self.sides.map(|side| metrics::count_values(&side.tally.values_by_block(figure)));
            let samples = counts[0].min(counts[1]);
            let per_pair = (samples / standing.pairs).max(1);
            judged.pairs_wanted *= figure.statistic.batch_size().div_ceil(per_pair);
            if samples < figure.statistic.samples_needed() {
                let pairs_missing = (figure.statistic.samples_needed() - samples).div_ceil(per_pair);
                judged.verdict = TimingVerdict::Undecided;
                judged.pairs_wanted = judged.pairs_wanted.max(pairs_missing);
            }
        }
        judged
    }
}

impl MeasuredSide<'_> {
    /// Adds what does not depend on the other side: a skip, a breakdown, the requirements and the launches owed.
    fn add_own_results(&self, ledger: &Ledger, standing: &mut RivalStanding) {
        let Case { name, config, .. } = self.case;
        if self.is_skipped() {
            standing.doubts.push(format!("{name} was skipped"));
            return;
        }
        if let Some(breakdown) = self.tally.breakdown() {
            standing.breakdowns.push(format!("in {name}, {breakdown}"));
            return;
        }
        let launches = u64::from(self.tally.launches());
        let owed = config.settings.int_or_zero(Setting::Launches).saturating_sub(launches);
        standing.pairs_owed = standing.pairs_owed.max(owed);
        if launches == 0 {
            return;
        }
        for judged in judge_requirements(ledger, self.case, self.tally) {
            if judged.outcome == RequirementOutcome::TooFewSamples {
                let per_launch = (judged.samples / launches).max(1);
                let pairs_missing = (judged.samples_needed - judged.samples).div_ceil(per_launch);
                standing.pairs_wanted = standing.pairs_wanted.max(pairs_missing);
                let (needed, requirement) = (judged.samples_needed, &judged.requirement);
                standing
                    .short_of_samples
                    .push(format!("the requirement {requirement} needs {needed} samples of {name}"));
            } else if judged.verdict() == Verdict::Fail {
                standing.broken_requirements.push(format!("in {name}, {judged}"));
            } else if judged.verdict() == Verdict::Undecided {
                standing.doubts.push(format!("in {name}, {judged}"));
            }
        }
    }
}

/// Returns the launch means of the blocks that both sides have.
fn pair_by_block(old: &LaunchMeans, new: &LaunchMeans) -> Vec<FigurePair> {
    let new_by_block: BTreeMap<&u32, &f64> = new.blocks.iter().zip(&new.runs[0]).collect();
    let mut pairs = Vec::new();
    for (block, old_mean) in old.blocks.iter().zip(&old.runs[0]) {
        if let Some(new_mean) = new_by_block.get(block) {
            pairs.push([*old_mean, **new_mean]);
        }
    }
    pairs
}

fn mean_of_each_side(pairs: &[FigurePair]) -> Option<FigurePair> {
    let (old, new): (Vec<f64>, Vec<f64>) = pairs.iter().map(|[old, new]| (old, new)).unzip();
    Some([metrics::mean(&old)?, metrics::mean(&new)?])
}

/// Whether the metric is a speed or a time whose values in a launch all stand for the same work, so that the best of
/// them are the least disturbed ones.
fn has_best_rounds(config: &CaseConfig, metric: &str) -> bool {
    match Metric::reserved(metric) {
        None | Some(Metric::ChunkGapMs | Metric::LoadS | Metric::SendLagMs) => false,
        Some(
            Metric::TotalGenTokS
            | Metric::TotalPromptTokS
            | Metric::TotalPrefillTokS
            | Metric::TotalDecodeTokS
            | Metric::RoundS,
        ) if config.workload == Workload::Synthetic => config.settings.is(Setting::Load, "waves"),
        Some(metric) => metric.is_speed_or_time() && samples_should_be_alike(config),
    }
}
