//! The groups of flags that several commands take.

use std::path::PathBuf;

use crate::app::{DEFAULT_PLAN, ProjectOptions, VariableOverride};
use crate::compare::diff::DiffRules;
use crate::format::{Gates, RunLabels};

/// The flags that say which plan to load.
#[derive(clap::Args)]
pub struct PlanArgs {
    /// The plan file
    #[arg(default_value = DEFAULT_PLAN)]
    plan: PathBuf,
    /// Override one of the plan's variables
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_override)]
    set: Vec<VariableOverride>,
}

impl PlanArgs {
    pub fn into_options(self) -> ProjectOptions {
        ProjectOptions { plan_file: self.plan, overrides: self.set }
    }
}

fn parse_override(text: &str) -> Result<VariableOverride, &'static str> {
    match text.split_once('=') {
        Some((name, value)) => Ok(VariableOverride { name: name.to_owned(), value: value.to_owned() }),
        None => Err("expected NAME=VALUE"),
    }
}

/// The flag with which a run is given labels, or chosen by them.
#[derive(clap::Args)]
pub struct LabelArgs {
    /// A label of the run, such as a commit or an image tag; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
}

impl LabelArgs {
    /// Of labels with one key, the last counts.
    pub fn into_labels(self) -> RunLabels {
        self.label.into_iter().collect()
    }
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected KEY=VALUE, such as commit=1a2b3c4"),
    }
}

/// The flags that say what a diff counts as a failure. A gated metric is one that fails the diff if it gets worse.
#[derive(clap::Args)]
#[group(id = "rules")]
pub struct DiffRuleArgs {
    /// How much worse a gated metric may get [default: the plan's, else 5%]
    #[arg(long, value_name = "PERCENT", value_parser = Gates::parse_tolerance)]
    tolerance: Option<f64>,
    /// Gate this metric, or a figure such as ttft_ms.p99, instead of the plan's; may be repeated
    #[arg(long, value_name = "NAME[=PERCENT]", value_parser = parse_gated_metric)]
    metric: Vec<GatedMetricArg>,
    /// Leave timings out
    #[arg(long, conflicts_with_all = ["tolerance", "metric"])]
    exact_only: bool,
    /// Fail on changed greedy output even if the engine or the hardware differs
    #[arg(long)]
    same_output: bool,
}

impl DiffRuleArgs {
    pub fn into_options(self) -> DiffRules {
        DiffRules {
            gates: to_gates(self.metric, self.tolerance),
            exact_only: self.exact_only,
            same_output: self.same_output,
            ..DiffRules::default()
        }
    }
}

/// The flags that say which figures count, for a command that has no use for the other rules of a diff.
#[derive(clap::Args)]
pub struct GateArgs {
    /// How much worse a metric may get [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = Gates::parse_tolerance)]
    tolerance: Option<f64>,
    /// Use this metric, or a figure such as ttft_ms.p99, instead of the speeds of prefill and decode; may be repeated
    #[arg(long, value_name = "NAME[=PERCENT]", value_parser = parse_gated_metric)]
    metric: Vec<GatedMetricArg>,
}

impl GateArgs {
    pub fn into_gates(self) -> Gates {
        to_gates(self.metric, self.tolerance)
    }
}

fn to_gates(metrics: Vec<GatedMetricArg>, tolerance: Option<f64>) -> Gates {
    Gates { metrics: metrics.into_iter().map(|metric| (metric.name, metric.tolerance)).collect(), tolerance }
}

/// The value of one `--metric` flag.
#[derive(Clone)]
struct GatedMetricArg {
    name: String,
    /// How much worse this metric may get. `None` leaves that to the general tolerance.
    tolerance: Option<f64>,
}

/// Parses `NAME` or `NAME=PERCENT`.
fn parse_gated_metric(text: &str) -> Result<GatedMetricArg, String> {
    let Some((name, percent)) = text.split_once('=') else {
        return Ok(GatedMetricArg { name: text.to_owned(), tolerance: None });
    };
    let tolerance = Gates::parse_tolerance(percent)?;
    Ok(GatedMetricArg { name: name.to_owned(), tolerance: Some(tolerance) })
}
