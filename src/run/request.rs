//! What the runner is given in order to make a run.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Secrets;
use crate::format::{Graph, Host, Pins, RerunOrigin, RunLabels, Stored, Subset};
use crate::inputs::{Cache, PlanInputs};

pub struct RunRequest<'a> {
    /// The campaign's name.
    pub name: &'a str,
    pub graph: Stored<Graph>,
    /// The pins that the graph was compiled with, of which it keeps only those that it needs.
    pub pins: &'a Pins,
    pub host: &'a Host,
    pub inputs: &'a PlanInputs,
    pub cache: &'a Cache,
    /// The cases that `--only` and `--shard` choose.
    pub subset: Subset,
    /// Whether to skip the cases whose model cannot fit in this machine's memory.
    pub skip_unfit: bool,
    /// The plan's variables, after `--set`.
    pub variables: BTreeMap<String, String>,
    pub labels: RunLabels,
    pub plan_text: String,
    pub manifest_text: String,
    /// What is taken over from an earlier run, if this one repeats it.
    pub rerun: Option<RerunOrigin>,
    /// The secrets that the plan itself holds. The rest come from the environment.
    pub secrets: Secrets,
    /// The run's folder.
    pub out: PathBuf,
}
