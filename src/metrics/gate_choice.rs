//! Choosing the gated figures of two cases, which are those that fail a diff or a comparison if they get worse.
//!
//! A rate is absent where its tokens cannot be counted. Its *stand-in* is then gated: the time that the rate rests on.
//! Stored comparisons are verified by this choice, so it must not change for them.
//!
//! # When a gated metric is absent
//!
//! A rate is absent where its tokens [cannot be counted](metrics.md). If a side lacks it in any launch, the time that
//! it rests on is gated with the same tolerance, and the row reads `ttft_ms (for prefill_tok_s)`:
//!
//! - A prefill rate: `ttft_ms`.
//! - A decode rate, `tpot_ms`, `chunk_gap_ms`: `response_s`; and, for streamed answers, `after_first_token_s`, which is
//!   that less `ttft_ms`.
//! - `e2e_tok_s`: `response_s`.
//! - `total_gen_tok_s`, `total_prompt_tok_s`: `round_s`.
//!
//! - A case that has none of its plan's gated metrics is gated on the first that it has of: the default metrics, its
//!   tool's own metrics that have a direction, `e2e_tok_s` and `round_s`. With none of those it is undecided.
//! - A case that has none of the metrics of `--metric` is named in a note, and counted in the summary.
//! - A [score of quality](metrics.md#scores-of-quality) has no noise, so one launch a side decides it. On other hardware, which
//!   rounds differently, one that is worse leaves the diff undecided.
//! - A gated metric that only the old side has leaves the diff undecided.
//! - A gated metric that falls to zero in every launch fails, as does one that should be low and rises from zero.
//! - Under a `poisson` load, throughput follows the arrivals, which differ from launch to launch. Between runs that
//!   counts as noise, so gate a latency there. With `--by` it cancels.

use std::borrow::Cow;
use std::collections::BTreeSet;

use crate::format::golden::{GoldenCase, LaunchMeans, MeansByMetric, PromptAndGeneratedTokens};
use crate::format::metric::Metric;
use crate::format::{FigureName, Gates};

/// The metrics that are gated where neither the command line nor the plan names any, in the order of their names.
const DEFAULT_METRICS: [Metric; 4] =
    [Metric::DecodeTokS, Metric::KlDivergence, Metric::Perplexity, Metric::PrefillTokS];
/// The tolerance where neither the command line nor the plan gives one: 5%.
pub const DEFAULT_TOLERANCE: f64 = 0.05;

/// The name under which `response_s` less `ttft_ms` is gated, which is no metric of a run.
const AFTER_FIRST_TOKEN: &str = "after_first_token_s";
/// An answer that is whole this soon after its first token was not streamed, so that time says nothing of decoding.
const SHORTEST_STREAM_S: f64 = 0.005;

/// A figure that is gated for some case.
#[derive(Debug, Clone)]
pub struct MetricGate {
    /// The figure's name, which for a mean is that of its metric.
    pub metric: String,
    /// The share by which the figure may get worse.
    pub tolerance: f64,
    /// The gated metric whose stand-in this is, if it is one.
    pub stands_in_for: Option<String>,
}

/// What the choice needs to know of one case.
#[derive(Clone, Copy)]
pub struct GatedSide<'a> {
    /// The gates that the case's plan sets.
    pub gates: &'a Gates,
    pub metrics: &'a MeansByMetric,
    /// The distinct token counts, if the case's requests have a fixed length.
    pub tokens: &'a BTreeSet<PromptAndGeneratedTokens>,
}

impl<'a> From<&'a GoldenCase> for GatedSide<'a> {
    fn from(case: &'a GoldenCase) -> Self {
        Self { gates: &case.gates, metrics: &case.metrics, tokens: &case.tokens.0 }
    }
}

impl<'a> GatedSide<'a> {
    /// Returns the launch means of a gated metric, or `None` if the case lacks it.
    pub fn launch_means(self, metric: &str) -> Option<Cow<'a, LaunchMeans>> {
        match self.metrics.get(metric) {
            Some(means) => Some(Cow::Borrowed(&means.0)),
            None if metric == AFTER_FIRST_TOKEN => self.time_after_first_token().map(Cow::Owned),
            None => None,
        }
    }

    /// Counts the launches of all runs in which the case has the metric.
    pub fn launches_with(self, metric: &str) -> usize {
        match self.metrics.get(metric) {
            Some(means) => means.0.runs.iter().map(Vec::len).sum(),
            None => 0,
        }
    }

    /// Takes each launch's time to the first token off its response time. Returns `None` unless all launches have both.
    fn time_after_first_token(self) -> Option<LaunchMeans> {
        let (response, ttft) = (Metric::ResponseS.name(), Metric::TtftMs.name());
        if self.launches_with(response) != self.launches_with(ttft) {
            return None;
        }
        let mut means = self.metrics.get(response)?.0.clone();
        let ttfts_ms = self.metrics.get(ttft)?.0.runs.concat();
        for (seconds, ttft_ms) in means.runs.iter_mut().flatten().zip(ttfts_ms) {
            *seconds -= ttft_ms / 1000.0;
        }
        Some(means)
    }

    fn streamed_its_answers(self) -> bool {
        let Some(means) = self.time_after_first_token() else { return false };
        means.runs.concat().into_iter().all(|seconds| seconds >= SHORTEST_STREAM_S)
    }

    /// Whether every answer of a fixed-length case is one token, so that it decodes nothing.
    fn generates_one_token(self) -> bool {
        !self.tokens.is_empty() && self.tokens.iter().all(|(_prompt, generated)| *generated == Some(1))
    }
}

/// Two cases that are compared, and what the command line says about their gates.
#[derive(Clone, Copy)]
pub struct GateChoice<'a> {
    pub old: GatedSide<'a>,
    pub new: GatedSide<'a>,
    /// Any figures here replace the plan's list, and any tolerance here overrides all of the plan's.
    pub overrides: &'a Gates,
}

impl<'a> GateChoice<'a> {
    /// Returns the figures that the command line names, or else the plan. There may be none.
    pub fn named_figures(self) -> Vec<&'a str> {
        let gates = if self.overrides.metrics.is_empty() { self.planned_gates() } else { self.overrides };
        gates.metrics.keys().map(String::as_str).collect()
    }

    /// Returns the gates of the new side's plan, or of the old side's if the new one says nothing.
    ///
    /// A new plan that sets only a tolerance also hides the old plan's metrics, so the default ones are gated.
    fn planned_gates(self) -> &'a Gates {
        if self.new.gates.is_empty() { self.old.gates } else { self.new.gates }
    }

    /// Returns the gates. Each is on a metric that at least one side has.
    ///
    /// They are those of the named figures. If the cases have none of those and the command line names none, they are
    /// the first that they have of: the default metrics, a tool's own metrics, the end-to-end rate, and the wall time.
    pub fn gates(self) -> Vec<MetricGate> {
        let mut gates = self.gates_on(&self.named_figures());
        if !self.overrides.metrics.is_empty() {
            return gates;
        }
        let mut own_metrics: Vec<&str> = self.old.metrics.keys().map(String::as_str).collect();
        own_metrics.retain(|name| Metric::reserved(name).is_none() && FigureName::parse(name).statistic.is_mean());
        let fallbacks: [&[&str]; 4] =
            [&DEFAULT_METRICS.map(Metric::name), &own_metrics, &[Metric::E2eTokS.name()], &[Metric::RoundS.name()]];
        for metrics in fallbacks {
            if gates.is_empty() {
                gates = self.gates_on(metrics);
            }
        }
        gates
    }

    /// Whether a side has the figure's metric or, if it needs one, its stand-in.
    pub fn can_gate(self, figure: &str) -> bool {
        let has = |name: &str| self.old.metrics.contains_key(name) || self.new.metrics.contains_key(name);
        has(figure) || has(FigureName::parse(figure).metric) || self.needed_stand_in(figure).is_some()
    }

    /// Whether the cases are gated on this metric only because they have none that is named, or gated by default.
    pub fn is_fallback(self, gate: &MetricGate) -> bool {
        let metric = gate.stands_in_for.as_deref().unwrap_or(&gate.metric);
        let is_built_in = Metric::reserved(metric).is_some();
        let is_default = DEFAULT_METRICS.map(Metric::name).contains(&metric);
        is_built_in && !is_default && !self.named_figures().contains(&metric)
    }

    /// Returns a gate for each of the figures that can be judged or has gone, and for the stand-ins of those that are
    /// absent from some launches. A stand-in has the tolerance of its metric.
    fn gates_on(self, figures: &[&str]) -> Vec<MetricGate> {
        let mut gates: Vec<MetricGate> = Vec::new();
        for &metric in figures {
            let tolerance = self.tolerance(metric);
            let old_launches = self.old.launches_with(metric);
            let new_launches = self.new.launches_with(metric);
            let stand_in = self.needed_stand_in(metric);
            let is_gated_itself = match stand_in {
                // A metric that the old side had in every launch stays gated, so that its loss is not passed over.
                Some(stand_in) => {
                    old_launches >= self.old.launches_with(stand_in) || old_launches.min(new_launches) > 1
                }
                None => self.can_gate(metric),
            };
            if is_gated_itself {
                gates.push(MetricGate { metric: metric.to_owned(), tolerance, stands_in_for: None });
            }
            if let Some(stand_in) = stand_in
                && !figures.contains(&stand_in)
                && !gates.iter().any(|gate| gate.metric == stand_in)
            {
                let stands_in_for = Some(metric.to_owned());
                gates.push(MetricGate { metric: stand_in.to_owned(), tolerance, stands_in_for });
            }
            // A long wait for the first token would hide a slower decode in `response_s`.
            if stand_in.is_some()
                && ignores_the_prompt(metric)
                && self.old.streamed_its_answers()
                && self.new.streamed_its_answers()
                && !gates.iter().any(|gate| gate.metric == AFTER_FIRST_TOKEN)
            {
                let stands_in_for = Some(metric.to_owned());
                gates.push(MetricGate { metric: AFTER_FIRST_TOKEN.to_owned(), tolerance, stands_in_for });
            }
        }
        gates
    }

    /// Returns the metric's stand-in, if the old side has that and a side lacks the metric itself in some launches.
    fn needed_stand_in(self, metric: &str) -> Option<&'static str> {
        let stand_in = match Metric::named(metric)? {
            Metric::PrefillTokS | Metric::ServerPrefillTokS | Metric::TotalPrefillTokS => Metric::TtftMs,
            Metric::TotalGenTokS | Metric::TotalPromptTokS => Metric::RoundS,
            Metric::E2eTokS => Metric::ResponseS,
            Metric::DecodeTokS
            | Metric::ServerDecodeTokS
            | Metric::TotalDecodeTokS
            | Metric::TpotMs
            | Metric::ChunkGapMs
                if !self.new.generates_one_token() =>
            {
                Metric::ResponseS
            }
            _ => return None,
        };
        let old_launches = self.old.launches_with(stand_in.name());
        // A new side that has lost the stand-in too is expected to have had at least one launch.
        let new_launches = self.new.launches_with(stand_in.name()).max(1);
        let is_needed = old_launches > 0
            && (self.old.launches_with(metric) < old_launches || self.new.launches_with(metric) < new_launches);
        is_needed.then_some(stand_in.name())
    }

    /// Returns the tolerance of whatever has none of its own.
    pub fn general_tolerance(self) -> f64 {
        self.overrides.tolerance.or(self.planned_gates().tolerance).unwrap_or(DEFAULT_TOLERANCE)
    }

    /// Returns a figure's tolerance. The command line overrides the plan, and within each of those a tolerance for
    /// this figure overrides one for all.
    pub fn tolerance(self, figure: &str) -> f64 {
        let set_in = |gates: &Gates| gates.metrics.get(figure).copied().flatten().or(gates.tolerance);
        set_in(self.overrides).or(set_in(self.planned_gates())).unwrap_or(DEFAULT_TOLERANCE)
    }
}

/// Whether a figure is the same however much of a prompt the server had cached.
pub fn ignores_the_prompt(figure: &str) -> bool {
    let Some(metric) = Metric::named(FigureName::parse(figure).metric) else { return true };
    matches!(
        metric,
        Metric::DecodeTokS
            | Metric::ServerDecodeTokS
            | Metric::TpotMs
            | Metric::ChunkGapMs
            | Metric::DraftAcceptance
            | Metric::Usable
            | Metric::LoadS
            | Metric::PeakRssBytes
    )
}
