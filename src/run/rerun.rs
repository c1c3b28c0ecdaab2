//! What it takes to execute a stored run's graph again, read from the run alone.
//!
//! A *config* is one way to run a case. A `best-of` case has one for each candidate, and any other case has just one.

use std::collections::{BTreeMap, BTreeSet};

use super::Secrets;
use crate::format::{
    CaseConfig, EnginePin, GitPin, Graph, GraphOrigin, Host, InputName, ModelPin, PypiPin, Recipe, RerunOrigin, Stored,
    Subset,
};
use crate::inputs::PlanInputs;
use crate::util::{Error, Result, text};
use crate::verify::InspectedRun;

/// All that is needed to repeat a run, taken from that run alone.
pub struct Rerun {
    pub graph: Stored<Graph>,
    /// Where the original run had its engines and models, and its scripts and suites as it stored them.
    pub inputs: PlanInputs,
    /// The original run's hash, and the winners and skips that are taken over from it.
    pub rerun: RerunOrigin,
    /// The cases that the original run chose.
    pub subset: Subset,
    pub plan_text: String,
    pub manifest_text: String,
    pub variables: BTreeMap<String, String>,
    /// How `graph` was compiled.
    pub(super) origin: GraphOrigin,
    /// The inputs for which other files stand in.
    pub(super) replaced: BTreeSet<InputName>,
}

/// All that a rerun would do on the user's machine, which they are asked to trust.
#[derive(Default)]
struct Disclosure {
    commands: BTreeSet<String>,
    downloads_and_servers: BTreeSet<String>,
    local_paths: BTreeSet<String>,
    secrets: BTreeSet<String>,
}

impl Rerun {
    /// Reads the graph and the inputs of a stored run. Fails unless the run verifies, is sealed, and still has its
    /// graph, scripts and suites.
    pub fn from_original(original: &InspectedRun) -> Result<Self> {
        let ledger = original.verified_ledger()?;
        let rerun = ledger.rerun_origin(original.require_sealed()?);
        let graph = original.stored_graph()?;

        let start = &ledger.start;
        let mut inputs = PlanInputs::at_recorded_locations(start.inputs.clone())?;
        for role in start.files.keys().filter(|role| PlanInputs::has_role(role)) {
            let added = inputs.add_attachment(role, attachment_text(original, role)?);
            added.map_err(|fault| Error::finding(format!("the run's {fault}")))?;
        }
        Ok(Self {
            graph,
            inputs,
            rerun,
            subset: start.subset.clone(),
            plan_text: attachment_text(original, "plan")?,
            manifest_text: attachment_text(original, "manifest")?,
            variables: start.variables.clone(),
            origin: start.graph_origin(),
            replaced: BTreeSet::new(),
        })
    }

    /// The configs of the cases that were in the original run's subset and that it did not skip.
    pub fn configs(&self) -> Vec<&CaseConfig> {
        let mut wanted = self.subset.case_ids(&self.graph.cases);
        for skipped in &self.rerun.skipped {
            wanted.remove(skipped);
        }
        let mut configs = Vec::new();
        for case in &self.graph.cases {
            if wanted.contains(&case.id) {
                configs.extend(case.configs());
            }
        }
        configs
    }

    /// Fails if this machine lacks the platform, the CPUs or the memory nodes for which the graph was compiled.
    pub fn check_fit(&self, configs: &[&CaseConfig], host: &Host) -> Result<()> {
        if self.graph.platform != host.platform {
            return Err(cannot_repeat(&format!("it is {}, and the run is for {}", host.platform, self.graph.platform)));
        }
        let own_cpus = host.cpus();
        let own_nodes = host.memory_nodes();
        for config in configs {
            if let Some(cpus) = &config.binding.cpus
                && !cpus.difference(&own_cpus).is_empty()
            {
                return Err(cannot_repeat(&format!("it has CPUs {own_cpus}, and a case is bound to {cpus}")));
            }
            let nodes = config.binding.memory.nodes();
            if !nodes.difference(&own_nodes).is_empty() {
                return Err(cannot_repeat(&format!("it has memory nodes {own_nodes}, and a case uses {nodes}")));
            }
        }
        Ok(())
    }

    /// Lists, under headings, what a rerun may execute, download and read: the commands of these configs, and all
    /// inputs of the graph, whether or not the configs use them.
    pub fn disclosure(&self, configs: &[&CaseConfig]) -> [(&'static str, BTreeSet<String>); 4] {
        let mut disclosure = Disclosure::default();
        for config in configs {
            disclosure.add_case(config);
        }
        disclosure.add_local_inputs(&self.inputs);
        for (engine, variables) in &self.inputs.quantiser_env {
            for (variable, value) in variables {
                disclosure.commands.insert(format!("the quantiser of engine `{engine}` gets {variable}={value}"));
            }
        }
        for (name, pin) in &self.graph.pins.engines {
            match pin {
                EnginePin::Conda { channel, specs, .. } => disclosure.add_conda_packages(channel, specs),
                EnginePin::Git(pin) => disclosure.add_build(name, pin),
                EnginePin::Pypi(pin) => disclosure.add_python_packages(pin, &self.graph.platform),
                EnginePin::Image(pin) => {
                    _ = disclosure.downloads_and_servers.insert(format!("the image {}", pin.image))
                }
                EnginePin::Local { .. } => {}
            }
        }
        for (name, pin) in &self.graph.pins.models {
            disclosure.add_model(name, pin);
        }
        [
            ("Commands", disclosure.commands),
            ("Downloads and servers", disclosure.downloads_and_servers),
            ("Local paths", disclosure.local_paths),
            ("Secrets from your environment", disclosure.secrets),
        ]
    }
}

impl Disclosure {
    /// Adds the case's command, the secrets that it needs, and the URL of its server if that is already running.
    fn add_case(&mut self, config: &CaseConfig) {
        self.commands.insert(config.describe());
        self.secrets.extend(Secrets::needed_by(config));
        if let Some(server) = &config.remote {
            self.downloads_and_servers.insert(server.url.clone());
            if let Some(variable) = &server.api_key_env {
                self.secrets.insert(variable.clone());
            }
        }
    }

    /// Adds the working folder, each local engine's folder and variables, and each local model's path.
    fn add_local_inputs(&mut self, inputs: &PlanInputs) {
        self.local_paths.insert(format!("the folder in which engines start: {}", inputs.folder));
        for (name, engine) in &inputs.engines {
            let mut line = format!("{}: {}", InputName::Engine(name.clone()), engine.folder);
            for (variable, value) in &engine.env {
                line += &format!(" {variable}={value}");
            }
            self.local_paths.insert(line);
        }
        for (name, path) in &inputs.models {
            self.local_paths.insert(format!("{}: {path}", InputName::Model(name.clone())));
        }
    }

    fn add_conda_packages(&mut self, channel: &str, specs: &[String]) {
        self.downloads_and_servers.insert(format!("{} from the conda channel {channel}", specs.join(" ")));
    }

    /// Names every package, since the pin alone decides what is installed.
    fn add_python_packages(&mut self, pin: &PypiPin, platform: &str) {
        let packages = pin.platforms.get(platform).into_iter().flat_map(|build| &build.packages);
        let names = Vec::from_iter(packages.map(|package| format!("{}=={}", package.name, package.version)));
        self.downloads_and_servers.insert(format!("the Python packages {}", names.join(" ")));
    }

    fn add_build(&mut self, name: &str, pin: &GitPin) {
        self.downloads_and_servers.insert(format!("commit {} of the git repository {}", pin.commit, pin.repository));
        if let Some(line) = &pin.build {
            self.commands.insert(format!("{line}  (the build of engine `{name}`)"));
        }
    }

    /// Adds what it takes to download or derive the model.
    fn add_model(&mut self, name: &str, pin: &ModelPin) {
        match pin {
            ModelPin::Local { .. } => {}
            ModelPin::Hub(hub) => {
                let size = text::human_size(pin.size());
                self.downloads_and_servers.insert(format!("{}@{} from the model hub, {size}", hub.repo, hub.commit));
            }
            ModelPin::Derived { from, recipe: Recipe::Quantize { to, with, .. }, .. } => {
                self.commands.insert(format!("the quantiser of engine `{with}`, from `{from}` to {to}"));
            }
            ModelPin::Derived { recipe: Recipe::Script { command, tools, .. }, .. } => {
                let command = text::shell_quoted(command);
                self.commands.insert(format!("{command}  (the author's script for `{name}`; `plan extract` shows it)"));
                if let Some(tools) = tools {
                    self.add_conda_packages(&tools.channel, &tools.specs);
                }
            }
        }
    }
}

/// Reads one of the files that the run stored when it began. `role` says which, such as `plan`.
fn attachment_text(run: &InspectedRun, role: &str) -> Result<String> {
    Ok(String::from_utf8_lossy(&run.start_attachment(role)?).into_owned())
}

fn cannot_repeat(cause: &str) -> Error {
    Error::invalid(format!("this machine cannot repeat the run: {cause}"))
        .help("`plan extract` restores its plan, which compiles for any machine")
}
