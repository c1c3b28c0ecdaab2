//! A case as the graph stores it: one combination of settings, and how to run it.
//!
//! A *reference* is a placeholder in a command, for a path or a port that is known only when a launch starts. To *bind*
//! a command is to fill these in, which has nothing to do with a `Binding` to CPUs and memory. *Extras* are what a plan
//! passes through to an engine without interpreting it, such as `args` and `env`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::metric::Better;
use super::{
    Binding, CUSTOM_KIND, CaseId, CommandLine, Extractor, Extras, Gates, InputName, Reference, Requirement, Setting,
    Settings, TuningRole, Workload,
};
use crate::util::text;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Case {
    pub id: CaseId,
    pub name: String,
    pub key: CaseKey,
    /// The reason why the plan leaves the case out, if it does.
    pub skipped: Option<String>,
    /// How the case is run. A `best-of` case has here only what its candidates agree on, until one of them is chosen.
    pub config: CaseConfig,
    /// The candidates of a `best-of` case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<BestOfChoice>,
    /// For the baseline of a tuning, configs that between them have every value of the space that can be run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<CaseConfig>,
}

impl Case {
    /// Lets go of the case's own copy of whatever is equal in an `earlier` case. A plan may have 200,000 cases, and
    /// each differs little from the one before.
    pub fn share_memory_with(&mut self, earlier: &Self) {
        self.config.settings.share_memory_with(&earlier.config.settings);
        self.key.settings.share_memory_with(&self.config.settings);
        if self.key.extras == earlier.key.extras {
            self.key.extras = earlier.key.extras.clone();
        }
        for (word, earlier_word) in self.config.command.argv.iter_mut().zip(&earlier.config.command.argv) {
            if word == earlier_word {
                word.clone_from(earlier_word);
            }
        }
        self.config.command.argv.shrink_to_fit();
        self.name.shrink_to_fit();
    }

    /// Each way in which the case may be run: none if it is skipped, and one for each candidate of a `best-of` case.
    /// The baseline of a tuning stands for its examples too.
    pub fn configs(&self) -> impl Iterator<Item = &CaseConfig> {
        let configs = match &self.choice {
            _ if self.skipped.is_some() => Vec::new(),
            Some(choice) => choice.candidates.iter().map(|candidate| &candidate.config).collect(),
            None => std::iter::once(&self.config).chain(&self.examples).collect(),
        };
        configs.into_iter()
    }
}

/// What the plan itself said about a case. Diffs match cases by it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CaseKey {
    pub phase: String,
    pub settings: Settings,
    /// The extras of the defaults, the phase and the case. An engine's own extras belong to its build instead.
    #[serde(flatten)]
    pub extras: Arc<Extras>,
    #[serde(default, rename = "best-of", skip_serializing_if = "Option::is_none")]
    pub best_of: Option<Box<BestOfRule>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<TuningRole>,
}

/// A plan's `best-of` line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BestOfRule {
    /// The phases whose cases are the candidates.
    pub phases: Vec<String>,
    pub metric: String,
    /// The names of the settings that divide the candidates into groups. Each group has its own winner.
    pub per: Vec<String>,
}

/// What a `best-of` case chooses among, and whether the highest or the lowest score wins.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BestOfChoice {
    pub better: Better,
    pub candidates: Vec<Candidate>,
}

/// How a `best-of` case is run if the earlier case `source` wins.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Candidate {
    pub source: CaseId,
    pub config: CaseConfig,
}

/// How a case is run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaseConfig {
    pub workload: Workload,
    /// The kind of engine, such as `llama.cpp`.
    pub kind: String,
    /// A server that is already running. The case then has no command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<Box<RunningServer>>,
    /// The plan's settings, with the built-in defaults filled in. An absent setting means what the first release did.
    pub settings: Settings,
    /// The setting that a capacity search chooses for each of its visits, and that `settings` therefore lack.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub searched: Option<String>,
    pub binding: Binding,
    /// Whether the plan set `context`. Otherwise the compiler chose one that is large enough.
    pub exact_context: bool,
    /// The process that is launched, and to which `binding` applies.
    pub command: CommandLine,
    /// The process that saves the logits of a `quality` case's reference, unless the cache has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preparation: Option<Box<CommandLine>>,
    /// In a tuning, the command that someone would type to use these settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_command: Option<Box<CommandLine>>,
    /// The path at which the server answers once it is ready, if that is not the usual one for its kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready: Option<String>,
    /// The tool of the `command` workload, where it runs against a server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<Box<CommandLine>>,
    /// How the `command` workload finds each of its metrics in the tool's output.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, Extractor>,
    /// The names of the secrets that the processes get from the environment.
    pub secret_env: Vec<String>,
    /// Fields that are merged into the JSON of every request.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub extra_body: serde_json::Map<String, serde_json::Value>,
    /// Headers that are added to every request, by name. A secret in a value appears as its placeholder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Gates::is_empty")]
    pub gates: Gates,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunningServer {
    pub url: String,
    /// The name under which the server offers the model.
    pub model: String,
    /// The environment variable that holds the server's key.
    pub api_key_env: Option<String>,
    /// The file of the private authority that signed the server's certificate, as the plan writes its path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_file: Option<String>,
    /// Where the server publishes its Prometheus metrics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics_url: Option<String>,
}

impl CaseConfig {
    /// The plan's name for the engine, or empty text if the settings name none.
    pub fn engine(&self) -> &str {
        self.settings.text(Setting::Engine).unwrap_or_default()
    }

    /// The plan's name for the model, or empty text if the settings name none.
    pub fn model(&self) -> &str {
        self.settings.text(Setting::Model).unwrap_or_default()
    }

    /// The config of a capacity search's case at one level of load.
    pub fn at_level(&self, value: f64) -> Self {
        let mut config = self.clone();
        if let Some(name) = &self.searched {
            config.settings.set_named(name, value.into());
        }
        config
    }

    /// Whether `plan` starts a server for this case, either for its own requests or for those of the `client` tool.
    pub fn starts_a_server(&self) -> bool {
        self.remote.is_none() && (self.workload.is_served() || self.client.is_some())
    }

    /// Whether the launched process is a server of the user's own, which runs in its engine's folder.
    pub fn starts_a_custom_server(&self) -> bool {
        self.kind == CUSTOM_KIND && self.starts_a_server()
    }

    /// Returns the engine or the model whose path each of the case's references stands for. Unless the server is
    /// already running, the case's own engine and model are listed even if no command refers to them.
    pub fn references(&self) -> BTreeMap<Reference, InputName> {
        let mut inputs = BTreeMap::new();
        if self.remote.is_none() {
            inputs.insert(Reference::Programs, InputName::Engine(self.engine().to_owned()));
            inputs.insert(Reference::Model, InputName::Model(self.model().to_owned()));
        }
        if let Some(draft_model) = self.settings.text(Setting::DraftModel) {
            inputs.insert(Reference::DraftModel, InputName::Model(draft_model.to_owned()));
        }
        for command in self.client.as_deref().into_iter().chain(self.preparation.as_deref()).chain([&self.command]) {
            for reference in command.argv.iter().flat_map(|word| word.references()) {
                if let Reference::Input(model) = reference {
                    inputs.insert(reference.clone(), InputName::Model(model.clone()));
                }
            }
        }
        inputs
    }

    /// Every input of the case, each with its role, such as `engine` or `tokenizer`. The order goes into case ids.
    pub fn inputs_by_role(&self) -> Vec<(String, InputName)> {
        let mut inputs = Vec::new();
        for (reference, input) in self.references() {
            let role = match reference {
                Reference::Programs => "engine".to_owned(),
                other => other.to_string(),
            };
            inputs.push((role, input));
        }
        if let Some(model) = self.settings.text(Setting::Tokenizer) {
            inputs.push(("tokenizer".to_owned(), InputName::Model(model.to_owned())));
        }
        if let Some(path) = self.settings.text(Setting::Suite) {
            inputs.push(("suite".to_owned(), InputName::Suite(path.to_owned())));
        }
        if let Some(path) = self.settings.text(Setting::Trace) {
            inputs.push(("trace".to_owned(), InputName::Trace(path.to_owned())));
        }
        if let Some(path) = self.settings.text(Setting::Text) {
            inputs.push(("text".to_owned(), InputName::Text(path.to_owned())));
        }
        inputs
    }

    /// Every input of the case. One that has several roles is listed once for each.
    pub fn inputs(&self) -> Vec<InputName> {
        self.inputs_by_role().into_iter().map(|(_role, input)| input).collect()
    }

    /// The command as people are shown it, with each reference replaced by its entry in `values`.
    /// A binding appears as `numactl`, even if a system call will apply it.
    pub fn shown_argv(&self, values: &BTreeMap<Reference, String>) -> Vec<String> {
        let mut argv = Vec::new();
        if !self.binding.is_auto() {
            argv.push("numactl".to_owned());
            argv.extend(self.binding.numactl_arguments());
        }
        argv.extend(self.command.bind_argv(values));
        argv
    }

    /// Describes in one line the case's commands, any running server that it calls, and what it adds to requests.
    /// References stay as placeholders such as `{model}`, so the line is the same on any machine.
    pub fn describe(&self) -> String {
        let unbound = BTreeMap::new();
        let mut words = Vec::new();
        if let Some(preparation) = &self.preparation {
            words.extend(env_assignments(preparation));
            words.extend(preparation.bind_argv(&unbound));
            words.push("&&".to_owned());
        }
        words.extend(env_assignments(&self.command));
        words.extend(self.shown_argv(&unbound));
        if let Some(server) = &self.remote {
            words.push(format!("{} at {}", server.model, server.url));
            if let Some(path) = &server.ca_file {
                words.push(format!("ca-file={path}"));
            }
        }
        for (name, value) in &self.headers {
            words.push(format!("header \"{name}: {value}\""));
        }
        if let Some(client) = &self.client {
            words.push("&".to_owned());
            words.extend(env_assignments(client));
            words.extend(client.bind_argv(&unbound));
        }
        if !self.extra_body.is_empty() {
            words.push(text::to_json(&self.extra_body));
        }
        words.join(" ")
    }
}

/// The command's environment as `NAME=value` words, with its references unbound.
fn env_assignments(command: &CommandLine) -> Vec<String> {
    let env = command.bind_env(&BTreeMap::new());
    env.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}
