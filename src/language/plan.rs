//! The types of a plan as it is written: its declarations, and phases whose axes are not yet crossed into cases.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Span;
use crate::format::metric::Better;
use crate::format::{CustomFiles, Extras, Gates, InputName, Requirement, Setting, SettingValue};
use crate::host::Placement;

/// The valid parts of a plan file. Variables are already expanded in all of them.
#[derive(Debug, Default)]
pub struct Plan {
    /// The name on the `campaign` line, if there is one.
    pub name: Option<String>,
    pub seed: u64,
    /// The path of the manifest, if the plan chooses one.
    pub manifest: Option<String>,
    pub notes: Vec<String>,
    /// Cases that differ in one of these settings may go to different shards.
    pub split_by: Vec<Setting>,
    pub slurm: Slurm,
    /// The final value of each variable, after `--set`.
    pub variables: BTreeMap<String, String>,
    pub engines: BTreeMap<String, Engine>,
    pub models: BTreeMap<String, Model>,
    /// The declared placements, and the built-in `auto`.
    pub placements: BTreeMap<String, Placement>,
    /// The `defaults` block, together with the campaign's `order`, `gate`, `tolerance` and `require` lines.
    pub defaults: Layer,
    pub phases: Vec<Phase>,
}

impl Plan {
    /// Makes an engine or a model a local one, whatever source the plan gives it.
    pub fn make_local(&mut self, input: &InputName, path: &str) {
        let path = path.to_owned();
        match input {
            InputName::Engine(name) => {
                if let Some(engine) = self.engines.get_mut(name) {
                    engine.source = EngineSource::Local { path, pinned: true };
                }
            }
            InputName::Model(name) => {
                if let Some(model) = self.models.get_mut(name) {
                    model.source = ModelSource::Local { path };
                }
            }
            InputName::Suite(_) | InputName::Trace(_) | InputName::Text(_) => {}
        }
    }

    /// Lists the environment variables that hold the API keys of running servers.
    pub fn api_key_names(&self) -> impl Iterator<Item = &str> {
        self.engines.values().filter_map(Engine::api_key_name)
    }

    /// Lists the extras of every engine, case and phase, and of the defaults.
    pub fn all_extras(&self) -> Vec<&Extras> {
        let mut extras: Vec<&Extras> = self.engines.values().map(|engine| &engine.layer.extras).collect();
        for phase in &self.phases {
            extras.extend(phase.case_blocks.values().map(|block| &block.extras));
            extras.push(&phase.layer.extras);
        }
        extras.push(&self.defaults.extras);
        extras
    }
}

/// What to ask of a Slurm cluster. It is no part of the graph.
#[derive(Debug, Default)]
pub struct Slurm {
    pub partition: Option<String>,
    /// The time limit of each shard.
    pub time: Option<Duration>,
    /// A count of GPUs, with a type before it if one is wanted, as in `a100:2`.
    pub gpus: Option<String>,
    pub most_shards: Option<u32>,
    /// Further long options for sbatch.
    pub options: Vec<String>,
}

/// An `engine` declaration.
#[derive(Debug)]
pub struct Engine {
    /// The name of the engine's adapter, such as `llama.cpp`.
    pub kind: String,
    pub source: EngineSource,
    /// Which files the engine is, if its kind is `custom`.
    pub custom: Option<CustomFiles>,
    /// The `args`, `env`, notes and similar lines in the engine's block. This layer holds no settings.
    pub layer: Layer,
}

impl Engine {
    /// Returns the name of the environment variable that holds a running server's API key, if the plan gives one.
    fn api_key_name(&self) -> Option<&str> {
        match &self.source {
            EngineSource::Running { api_key_env, .. } => api_key_env.as_deref(),
            _ => None,
        }
    }
}

#[derive(Debug, Clone)]
pub enum EngineSource {
    /// Packages that `plan` installs.
    Conda(Conda),
    /// A folder of programs. One that is not `pinned` is hashed into each run instead of the manifest.
    Local { path: String, pinned: bool },
    /// A commit that `plan` builds.
    Git(GitSource),
    /// Python packages that `plan` installs. The requirements are sorted and without repeats.
    Pypi { specs: Vec<String>, python: Option<String> },
    /// A container image, and the folder of programs in it if the plan names that.
    Image { name: String, programs: Option<String> },
    /// A server that someone else started. `api_key_env` names the environment variable that holds its key, and
    /// `ca_file` is the path of the private authority that signed its certificate. `served_as` is this server's own
    /// name for whichever model a case gives it.
    Running {
        url: String,
        api_key_env: Option<String>,
        ca_file: Option<String>,
        served_as: Option<String>,
        metrics_url: Option<String>,
    },
}

impl EngineSource {
    /// Whether `plan` gets the engine onto this machine.
    pub fn is_fetched(&self) -> bool {
        !matches!(self, Self::Local { .. } | Self::Running { .. })
    }
}

/// A request to build an engine from a repository.
#[derive(Debug, Clone)]
pub struct GitSource {
    /// A URL, or a folder relative to the plan.
    pub repository: String,
    pub rev: String,
    /// The shell command on the `build` line, if there is one.
    pub build: Option<String>,
    /// The folder of programs within the tree, if the plan names it.
    pub programs: Option<String>,
    /// If this is false, `rev` is resolved for each run, and the manifest holds no pin.
    pub pinned: bool,
}

/// A request for conda packages.
#[derive(Debug, Clone, PartialEq)]
pub struct Conda {
    pub channel: String,
    /// The package specs, such as `llama.cpp=9222=cpu*`, sorted and without repeats.
    pub specs: Vec<String>,
}

/// A `model` declaration.
#[derive(Debug)]
pub struct Model {
    pub span: Span,
    pub source: ModelSource,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum ModelSource {
    /// Files of a hub repository. `patterns` are sorted globs; having none means the repository's one model.
    Hub { repo: String, revision: String, patterns: Vec<String> },
    /// A file or folder on this machine.
    Local { path: String },
    /// A model that is made from the model named `from`.
    Derived { from: String, by: Derivation },
    /// A name on a running server.
    Running { name: String },
}

/// How one model is made from another.
#[derive(Debug, Clone)]
pub enum Derivation {
    /// The engine named `with` quantises the model to the type `to`, which is in upper case. `imatrix` names the
    /// model that is its importance matrix.
    Quantize { to: String, with: String, imatrix: Option<String> },
    /// `command` runs the script at `path`, with the packages of `tools` first on `PATH`.
    Script { path: String, command: Vec<String>, tools: Option<Conda> },
}

/// What one block says: `defaults`, a phase or a `case`. A `case` overrides its phase, and both override `defaults`.
#[derive(Debug, Default)]
pub struct Layer {
    /// Every setting that the block sets, even those with one value.
    pub axes: BTreeMap<Setting, Axis>,
    /// The lines that are not settings, such as `args`, `env` and `command`.
    pub extras: Extras,
    pub gates: Gates,
    pub requirements: Vec<Requirement>,
    /// Where the block's first `args` line is, if it has one.
    pub args_span: Option<Span>,
    /// Where the block's `command` line is, if it has one.
    pub command_span: Option<Span>,
    pub notes: Vec<String>,
    /// Whether the block had an error. What it lacks may follow from that error, and so is not reported.
    pub flawed: bool,
}

/// The values that one line gives to a setting. A line with errors may leave none.
#[derive(Debug)]
pub struct Axis {
    pub span: Span,
    pub values: Vec<SettingValue>,
}

/// A `phase` section. Its cases are the product of its axes and its `case` blocks.
#[derive(Debug)]
pub struct Phase {
    pub name: String,
    pub span: Span,
    pub layer: Layer,
    /// The `case` blocks, by label.
    pub case_blocks: BTreeMap<String, Layer>,
    pub skips: Vec<SkipRule>,
    pub best_of: Option<BestOf>,
    /// This is `None` if the phase has no `compare` line, or that has an error.
    pub compare: Option<CompareLine>,
    pub capacity: Option<CapacityLine>,
    pub tune: Option<TuneLine>,
}

impl Phase {
    pub fn asks_a_question(&self) -> bool {
        self.compare.is_some() || self.capacity.is_some() || self.tune.is_some()
    }
}

/// A `capacity` line, which has its phase search for the highest value of a setting at which the objectives are met.
#[derive(Debug)]
pub struct CapacityLine {
    pub span: Span,
    /// This is `rate`, `concurrency` or `speed`.
    pub setting: Setting,
    pub from: f64,
    pub to: f64,
    /// The share of requests that must meet the objectives.
    pub meet: f64,
    pub precision: f64,
}

/// A `tune` line, which has its phase search its axes for the best mean of a metric.
#[derive(Debug)]
pub struct TuneLine {
    pub span: Span,
    pub metric: String,
    /// The direction in which the metric improves, if the line gives one.
    pub better: Option<Better>,
    /// The settings for which each combination of values gets its own winner.
    pub per: BTreeSet<Setting>,
}

/// A `compare` line, which has its phase measure until it knows whether any value of a setting is worse than one.
#[derive(Debug)]
pub struct CompareLine {
    pub span: Span,
    pub setting: Setting,
    pub baseline: SettingValue,
    /// Whether servers stay loaded side by side, if the line says.
    pub together: Option<bool>,
}

/// A `best-of` line, which has its phase measure the winner of earlier phases again.
#[derive(Debug)]
pub struct BestOf {
    pub span: Span,
    /// The names of the earlier phases to rank, sorted. The list is empty if reading the line raised an error.
    pub phases: Vec<String>,
    pub metric: String,
    /// The direction in which the metric improves, if the line gives one.
    pub better: Option<Better>,
    /// The settings for which each combination of values gets its own winner.
    pub per: BTreeSet<Setting>,
}

/// A `skip` line. A case that matches all of it is recorded as skipped.
#[derive(Debug)]
pub struct SkipRule {
    pub span: Span,
    /// The label of the `case` block to match, or `None` to match any.
    pub case_label: Option<String>,
    /// The value that each of these settings must have.
    pub conditions: Vec<(Setting, SettingValue)>,
    pub reason: String,
}
