//! What it takes to execute a stored run's graph again, read from the run alone.
//!
//! A *config* is one way to run a case. A `best-of` case has one for each candidate, and any other case has just one.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::Secrets;
use crate::format::{
    CaseConfig, CaseId, CpuSet, EnginePin, GitPin, Graph, Host, InputName, Locations, MemoryPolicy, ModelPin, Recipe,
    RerunOrigin, Stored,
};
use crate::inputs::PlanInputs;
use crate::util::{Context, Error, Result, Sha256, files, text};
use crate::verify::InspectedRun;
use crate::workload::suite::Suite;

/// All that is needed to repeat a run, taken from that run alone.
pub struct Rerun {
    pub graph: Stored<Graph>,
    /// Where the original run had its engines and models, and its scripts and suites as it stored them.
    pub inputs: PlanInputs,
    /// The original run's hash, and the winners and skips that are taken over from it.
    pub rerun: RerunOrigin,
    /// The cases that the original run chose, or `None` for all.
    subset: Option<Vec<CaseId>>,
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

        let Locations { mut folder, engines, quantiser_env, models } = ledger.start.inputs.clone();
        // The original's working folder need not exist on this machine, and the current one then takes its place.
        if !Path::new(&folder).is_dir() {
            folder = files::utf8(&std::env::current_dir().cannot("resolve", ".")?)?;
        }
        let mut inputs = PlanInputs { folder, engines, quantiser_env, models, ..PlanInputs::default() };
        for (role, digest) in &ledger.start.files {
            if let Some(model) = role.strip_prefix("script:") {
                let script = original.start_attachment(role)?;
                inputs.scripts.insert(model.to_owned(), String::from_utf8_lossy(&script).into_owned());
            } else if let Some(path) = role.strip_prefix("suite:") {
                // The content is not needed. The call is made for its clear error if the author withheld the suite.
                original.start_attachment(role)?;
                inputs.suites.insert(path.to_owned(), read_stored_suite(original, &graph, path, *digest)?);
            }
        }
        Ok(Self { graph, inputs, rerun, subset: ledger.start.subset.cases.clone() })
    }

    /// The configs of the cases that were in the original run's subset and that it did not skip.
    pub fn configs(&self) -> Vec<&CaseConfig> {
        let mut wanted: HashSet<CaseId> = match &self.subset {
            Some(subset) => subset.iter().copied().collect(),
            None => self.graph.cases.iter().map(|case| case.id).collect(),
        };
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
        let own_nodes: CpuSet = host.nodes.iter().map(|node| node.id).collect();
        for config in configs {
            if let Some(cpus) = &config.binding.cpus
                && !cpus.difference(&own_cpus).is_empty()
            {
                return Err(cannot_repeat(&format!("it has CPUs {own_cpus}, and a case is bound to {cpus}")));
            }
            let nodes = match &config.binding.memory {
                MemoryPolicy::Bind(nodes) | MemoryPolicy::Interleave { nodes, .. } => nodes.clone(),
                MemoryPolicy::Preferred(node) => CpuSet::from_iter([*node]),
                MemoryPolicy::Default | MemoryPolicy::Local => continue,
            };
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
        self.local_paths.insert(format!("the working folder {}", inputs.folder));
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
            ModelPin::Derived { from, recipe: Recipe::Quantize { to, with }, .. } => {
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

/// Reads the suite that a run stores under `digest`. It must be in its stored form, which has all of its prompts
/// written out, so that a stranger's suite cannot bring in a file of this machine. If the graph pins it, it must match
/// that pin. A graph has no pin for a suite that none of its cases uses.
fn read_stored_suite(run: &InspectedRun, graph: &Graph, path: &str, digest: Sha256) -> Result<Suite> {
    let matches_pin = graph.pins.suites.get(path).is_none_or(|pin| pin.sha256 == digest);
    match Suite::read(&run.folder.attachment(digest)) {
        Ok(suite) if matches_pin && Sha256::of(suite.to_lines()) == digest => Ok(suite),
        _ => Err(Error::finding(format!("the run's suite `{path}` is not the pinned one"))),
    }
}

fn cannot_repeat(cause: &str) -> Error {
    Error::invalid(format!("this machine cannot repeat the run: {cause}"))
        .help("`plan extract` restores its plan, which compiles for any machine")
}
