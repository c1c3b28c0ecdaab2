//! `plan check`: compiling a plan and finding what a run of it would lack. It writes and starts nothing.
//!
//! An input is an engine, a model or a suite. Its pin, in the manifest, says exactly which bytes it is.
//!
//! # Warnings on a plan
//!
//! - `unpinned`, `absent`: An input has no usable pin, or is not on this machine.
//! - `secret-unset`: A secret's variable is not set.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::host::read_or_detect_host;
use super::project::{CompiledProject, PinDemand, Project, ProjectOptions, UnpinnedInput};
use super::user::User;
use crate::format::{Case, CaseId, Graph, Host, InputName, Pins, Setting, Warning};
use crate::inputs::{InputStore, Presence};
use crate::language::{self, EngineSource};
use crate::run::preflight;
use crate::util::Result;
use crate::workload::trace::TraceSummary;

pub struct CheckOptions {
    pub project: ProjectOptions,
    /// A host file that describes the machine to compile for. `None` means this machine.
    pub host_file: Option<PathBuf>,
    /// Whether an input without a pin is an error, and not only a warning.
    pub locked: bool,
    /// Whether a case that the host cannot place is marked as skipped, instead of being an error.
    pub skip_unfit: bool,
}

/// What a run of the plan would do.
pub struct CheckedPlan {
    pub campaign: String,
    /// The machine that the graph was compiled for.
    pub host: Host,
    pub graph: Graph,
    /// The path that each engine and model has or will have. One whose path is not known yet is left out.
    pub input_paths: BTreeMap<InputName, String>,
    pub to_fetch: Vec<InputToFetch>,
    /// What each case with a trace would replay.
    pub traces: BTreeMap<CaseId, TraceSummary>,
    /// Every warning, with the compiler's first. The user has already been shown them.
    pub warnings: Vec<Warning>,
}

/// An input that a run would first have to download, derive or build.
pub struct InputToFetch {
    pub name: InputName,
    /// The size of the download, which for a derived model is that of its tools. `None` until the input has a pin.
    pub download_bytes: Option<u64>,
    /// Whether it is a model that is made from another model.
    pub is_derived: bool,
    /// Whether it is an engine that is built from git.
    pub is_built: bool,
}

/// Compiles a plan, shows the user its errors or warnings, and returns what a run of it would fetch and do.
pub fn check(options: &CheckOptions, user: &dyn User) -> Result<CheckedPlan> {
    let project = Project::load(&options.project, user)?;
    let host = read_or_detect_host(options.host_file.as_deref(), user)?;
    let is_for_another_machine = options.host_file.is_some();
    let pins = project.manifest_check(&host).usable();
    let CompiledProject { graph, warnings: plan_warnings } = project.compile(&pins, &host, options.skip_unfit)?;
    let store = project.input_store(&host);

    let mut warnings = Vec::new();
    let mut to_fetch = Vec::new();
    for input in graph.inputs() {
        let download_bytes = match store.presence(input, project.engine_kind(input), &graph.pins) {
            Ok(Some(Presence::Here)) => continue,
            Ok(Some(Presence::Download(bytes) | Presence::Derive(bytes))) => Some(bytes),
            // The input has no pin yet, or is built, so the size of its download is unknown.
            Ok(None | Some(Presence::Build)) => None,
            // A local input that is absent here, or has the wrong size, may well be right on the other machine.
            Err(absent) if is_for_another_machine => {
                warnings.push(Warning::new("absent", absent.about(input).message));
                continue;
            }
            Err(absent) => return Err(absent.about(input)),
        };
        let is_derived = !language::made_from(&project.plan, input).is_empty();
        let source = project.plan.engines.get(input.name()).map(|engine| &engine.source);
        let is_built = matches!((input, source), (InputName::Engine(_), Some(EngineSource::Git(_))));
        to_fetch.push(InputToFetch { name: input.clone(), download_bytes, is_derived, is_built });
    }

    let unpinned = project.unpinned_inputs(&graph, &host);
    if options.locked {
        project.require_pins(&unpinned, PinDemand::AllPinned)?;
    }
    warnings.extend(unpinned.iter().map(unpinned_warning));
    if is_for_another_machine {
        // A host file lists no GPUs.
        warnings.extend(preflight::model_warnings(&graph, &host, false, &store));
    } else {
        warnings.extend(preflight::warnings(&graph, &host, &store));
        warnings.extend(preflight::refused_gpus_warning(&graph, &host));
        let configs = graph.cases.iter().flat_map(Case::configs);
        // `completed` reads the secrets that the cases need from the environment, and fails if one is not set.
        if let Err(unset_secret) = project.secrets.clone().completed(configs) {
            warnings.push(Warning::new("secret-unset", unset_secret.message));
        }
    }

    project.show_warnings(&plan_warnings);
    for warning in &warnings {
        user.warn(&warning.message);
    }

    let mut input_paths = BTreeMap::new();
    for input in graph.inputs() {
        if let Some(path) = input_path(input, &graph.pins, &store) {
            input_paths.insert(input.clone(), path);
        }
    }
    let warnings = [plan_warnings.warnings(), warnings].concat();
    let mut traces = BTreeMap::new();
    for case in &graph.cases {
        let settings = &case.config.settings;
        if let Some(trace) = settings.text(Setting::Trace).and_then(|path| project.inputs.traces.get(path)) {
            traces.insert(case.id, TraceSummary::new(trace, settings));
        }
    }
    Ok(CheckedPlan { campaign: project.name, host, graph, input_paths, to_fetch, traces, warnings })
}

/// Words the warning that an input has no usable pin, with the reason.
fn unpinned_warning(input: &UnpinnedInput) -> Warning {
    let mut message = format!("{} {}", input.name, input.gap);
    // An engine's pin records its dialect, which is the way that this build spells its flags.
    if matches!(input.name, InputName::Engine(_)) {
        message += ", so its commands assume the newest dialect";
    }
    Warning::new("unpinned", message)
}

/// Returns the path that commands would use for an engine or a model. `None` for a suite, or if it is not known yet.
fn input_path(input: &InputName, pins: &Pins, store: &InputStore<'_>) -> Option<String> {
    match input {
        InputName::Engine(name) => store.locate_engine(name, pins),
        InputName::Model(name) => match store.locate_model(name, pins) {
            Ok(model) => Some(model.entry),
            // A local model that is absent still has the path that the plan gives it.
            Err(_) => store.declared_path(name),
        },
        InputName::Suite(_) | InputName::Trace(_) | InputName::Text(_) => None,
    }
}
