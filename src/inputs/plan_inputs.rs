//! Where a plan's local inputs are on this machine. Locations are never part of a pin or a digest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use crate::format::quality::BUILT_IN_TEXT;
use crate::format::{InputName, LocalEngine, Locations, Pins, Setting};
use crate::language::{Derivation, Diagnostic, Diagnostics, EngineSource, Layer, ModelSource, Phase, Plan, Span};
use crate::util::{Context, Error, Result, files, text};
use crate::workload::suite::Suite;
use crate::workload::trace::Trace;

/// The size of the largest derivation script that is read.
const SCRIPT_LIMIT_BYTES: u64 = 16 << 20;

/// The most bytes that all the scripts, suites and traces of a plan may hold together, since they are all kept in memory.
const TOTAL_LIMIT_BYTES: u64 = 512 << 20;

/// The size of the largest text that quality is scored on.
const TEXT_LIMIT_BYTES: u64 = 64 << 20;

/// The text for a plan that names none. Manifests pin it, so it never changes.
const SAMPLE_TEXT: [&str; 3] = [
    include_str!("../../plans/suites/documents/waterworks.txt"),
    include_str!("../../plans/suites/documents/ferry.txt"),
    include_str!("../../plans/suites/documents/cold-store.txt"),
];

const RELATIVE_PATH_HELP: &str = "paths are relative to the plan file";

/// What a plan names by path: the locations of local engines and models, and the content of its other files.
#[derive(Debug, Clone, Default)]
pub struct PlanInputs {
    /// The plan's folder. Engines run in it, so that a path in their `args` is relative to the plan too.
    pub folder: String,
    /// The folder and variables of each local engine, by the engine's name.
    pub engines: BTreeMap<String, LocalEngine>,
    /// The plan's `env` for each installed or built engine that quantises a model, by the engine's name.
    pub quantiser_env: BTreeMap<String, BTreeMap<String, String>>,
    /// The absolute path of each local model, by the model's name.
    pub models: BTreeMap<String, String>,
    /// The text of each derivation script, by the derived model's name. A run keeps these as attachments.
    pub scripts: BTreeMap<String, String>,
    /// Each suite, by its path as the plan writes it. A run keeps these as attachments too.
    pub suites: BTreeMap<String, Suite>,
    pub traces: BTreeMap<String, Trace>,
    /// Each text that quality is scored on, by its path or as `built-in`.
    pub texts: BTreeMap<String, String>,
}

impl PlanInputs {
    /// Resolves the plan's paths against `folder`, which must be absolute, and reads its scripts, suites and traces.
    ///
    /// A file that cannot be read is reported in `diagnostics`, and left out.
    pub fn read(plan: &Plan, folder: &Path, diagnostics: &mut Diagnostics) -> Result<Self> {
        let mut inputs = Self { folder: files::utf8(folder)?, ..Self::default() };
        inputs.add_engines(plan)?;
        inputs.add_models(plan)?;
        if let Err(too_large) = inputs.add_files(plan, diagnostics) {
            diagnostics.push(too_large);
        }
        Ok(inputs)
    }

    /// Takes the locations that a run recorded, in which `~` is now this user's home folder. The run's working folder
    /// need not exist on this machine, and the current one then takes its place.
    pub fn at_recorded_locations(locations: Locations) -> Result<Self> {
        let Locations { folder, mut engines, quantiser_env, mut models } = locations;
        let mut inputs =
            Self { folder: files::utf8(&std::env::current_dir().cannot("resolve", ".")?)?, ..Self::default() };
        let folder = inputs.resolve(&folder);
        if folder.is_dir() {
            inputs.folder = files::utf8(&folder)?;
        }
        for path in engines.values_mut().map(|engine| &mut engine.folder).chain(models.values_mut()) {
            *path = files::utf8(&inputs.resolve(path))?;
        }
        Ok(Self { engines, quantiser_env, models, ..inputs })
    }

    /// Notes the absolute folder and the variables of each local engine.
    fn add_engines(&mut self, plan: &Plan) -> Result<()> {
        for (name, engine) in &plan.engines {
            let EngineSource::Local { path, .. } = &engine.source else { continue };
            let mut folder = self.resolve(path);
            // The plan may name one of the engine's programs instead of their folder.
            if folder.is_file() {
                folder.pop();
            }
            let local = LocalEngine {
                folder: files::utf8(&folder)?,
                env: engine.layer.extras.env.clone(),
                custom: engine.custom.clone(),
            };
            self.engines.insert(name.clone(), local);
        }
        Ok(())
    }

    /// Notes the absolute path of each local model, and the variables of each installed or built engine that quantises
    /// one.
    fn add_models(&mut self, plan: &Plan) -> Result<()> {
        for (name, model) in &plan.models {
            if let ModelSource::Local { path } = &model.source {
                self.models.insert(name.clone(), files::utf8(&self.resolve(path))?);
            }
            if let ModelSource::Derived { by: Derivation::Quantize { with, .. }, .. } = &model.source
                && let Some(engine) = plan.engines.get(with)
                && engine.source.is_fetched()
                && !engine.layer.extras.env.is_empty()
            {
                self.quantiser_env.insert(with.clone(), engine.layer.extras.env.clone());
            }
        }
        Ok(())
    }

    /// Reads each script, suite and trace once. It stops with an error at the file that takes them over their limit.
    fn add_files(&mut self, plan: &Plan, diagnostics: &mut Diagnostics) -> std::result::Result<(), Diagnostic> {
        let mut total_bytes = 0;
        for (name, model) in &plan.models {
            let ModelSource::Derived { by: Derivation::Script { path, .. }, .. } = &model.source else { continue };
            match text::read(&self.resolve(path), SCRIPT_LIMIT_BYTES) {
                Ok(script) => {
                    total_bytes += script.len() as u64;
                    check_total_size(total_bytes, path, model.span)?;
                    self.scripts.insert(name.clone(), script);
                }
                Err(error) => diagnostics.push(Diagnostic::error(model.span, error.message).help(RELATIVE_PATH_HELP)),
            }
        }

        for (path, SuiteUse { span, prompt_field }) in suite_uses(plan, diagnostics) {
            let suite = Suite::read(&self.resolve(&path), prompt_field.as_deref());
            if let Some(suite) = report_errors(suite, span, diagnostics) {
                total_bytes += suite.source_bytes;
                check_total_size(total_bytes, &path, span)?;
                self.suites.insert(path, suite);
            }
        }

        let mut seen_paths = BTreeSet::new();
        for axis in layer_stacks(plan).iter().filter_map(|stack| stack[0].axes.get(&Setting::Trace)) {
            for path in axis.values.iter().map(ToString::to_string) {
                if seen_paths.insert(path.clone())
                    && let Some(trace) = report_errors(Trace::read(&self.resolve(&path)), axis.span, diagnostics)
                {
                    total_bytes += trace.source_bytes;
                    check_total_size(total_bytes, &path, axis.span)?;
                    self.traces.insert(path, trace);
                }
            }
        }

        for (path, span) in text_uses(plan) {
            let read = if path == BUILT_IN_TEXT {
                Ok(SAMPLE_TEXT.join("\n"))
            } else {
                text::read(&self.resolve(&path), TEXT_LIMIT_BYTES)
            };
            if let Some(content) = report_errors(read.map_err(|error| vec![error]), span, diagnostics) {
                total_bytes += content.len() as u64;
                check_total_size(total_bytes, &path, span)?;
                self.texts.insert(path, content);
            }
        }
        Ok(())
    }

    /// Returns the pin that a suite, a trace or a text has as it was read. There is none for any other input.
    pub fn pins_of_content(&self, input: &InputName) -> Pins {
        let mut pins = Pins::default();
        match input {
            InputName::Suite(path) => {
                pins.suites.extend(self.suites.get(path).map(|suite| (path.clone(), suite.into())))
            }
            InputName::Trace(path) => {
                pins.traces.extend(self.traces.get(path).map(|trace| (path.clone(), trace.into())))
            }
            InputName::Text(path) => pins.texts.extend(self.texts.get(path).map(|text| (path.clone(), text.into()))),
            InputName::Engine(_) | InputName::Model(_) => {}
        }
        pins
    }

    /// Returns the text of each script, suite, trace and text, with the role under which a run attaches it.
    pub fn attachments(&self) -> Vec<(String, String)> {
        let scripts = self.scripts.iter().map(|(model, script)| (format!("script:{model}"), script.clone()));
        let suites = self.suites.iter().map(|(path, suite)| (format!("suite:{path}"), suite.to_lines()));
        let traces = self.traces.iter().map(|(path, trace)| (format!("trace:{path}"), trace.to_lines()));
        let texts = self.texts.iter().map(|(path, text)| (format!("text:{path}"), text.clone()));
        scripts.chain(suites).chain(traces).chain(texts).collect()
    }

    /// Whether the role is one that `attachments` gives.
    pub fn has_role(role: &str) -> bool {
        matches!(role.split_once(':'), Some(("script" | "suite" | "trace" | "text", _)))
    }

    /// Takes in one of a run's `attachments`. The error says that it cannot be read.
    pub fn add_attachment(&mut self, role: &str, text: String) -> std::result::Result<(), String> {
        let (kind, name) = role.split_once(':').unwrap_or_default();
        let unreadable = format!("{kind} `{name}` cannot be read");
        if kind == "suite" {
            self.suites.insert(name.to_owned(), Suite::from_lines(text.as_bytes()).ok_or(unreadable)?);
        } else if kind == "trace" {
            self.traces.insert(name.to_owned(), Trace::from_lines(text.as_bytes()).ok_or(unreadable)?);
        } else if kind == "text" {
            self.texts.insert(name.to_owned(), text);
        } else {
            self.scripts.insert(name.to_owned(), text);
        }
        Ok(())
    }

    /// Returns the plan's `env` for an engine that quantises a model, wherever it comes from.
    pub fn env_of_quantiser(&self, engine: &str) -> BTreeMap<String, String> {
        match self.engines.get(engine) {
            Some(local_engine) => local_engine.env.clone(),
            None => self.quantiser_env.get(engine).cloned().unwrap_or_default(),
        }
    }

    /// Returns the locations without the scripts and suites, as a run's start record stores them.
    pub fn locations(&self) -> Locations {
        Locations {
            folder: self.folder.clone(),
            engines: self.engines.clone(),
            quantiser_env: self.quantiser_env.clone(),
            models: self.models.clone(),
        }
    }

    /// Makes a path of the plan absolute. It is relative to the plan's folder, or to the home folder after `~/`.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let path = Path::new(path);
        if let Ok(within_home) = path.strip_prefix("~")
            && let Some(home) = std::env::home_dir()
        {
            return collapse_parent_steps(&home.join(within_home));
        }
        collapse_parent_steps(&Path::new(&self.folder).join(path))
    }
}

/// Fails if the scripts and suites are too large together. `path` is the latest of them, which is named at `span`.
fn check_total_size(total_bytes: u64, path: &str, span: Span) -> std::result::Result<(), Diagnostic> {
    if total_bytes <= TOTAL_LIMIT_BYTES {
        return Ok(());
    }
    let limit = text::human_size(TOTAL_LIMIT_BYTES);
    let message =
        format!("with `{path}`, the plan's suites, traces and scripts are over their limit of {limit} in all");
    Err(Diagnostic::error(span, message).help("split the plan"))
}

/// Returns what was read from a file that the plan names at `span`, or `None` after reporting what is wrong with it.
fn report_errors<T>(read: std::result::Result<T, Vec<Error>>, span: Span, diagnostics: &mut Diagnostics) -> Option<T> {
    let errors = match read {
        Ok(content) => return Some(content),
        Err(errors) => errors,
    };
    for error in errors {
        let help = error.help.unwrap_or(RELATIVE_PATH_HELP.to_owned());
        diagnostics.push(Diagnostic::error(span, error.message).help(help));
    }
    None
}

/// Where a plan first names a suite, and which field it takes the prompts from.
struct SuiteUse {
    span: Span,
    prompt_field: Option<String>,
}

/// Lists each suite that the plan names, by its path. A file is pinned in one form, so it has only one `prompt-field`.
fn suite_uses(plan: &Plan, diagnostics: &mut Diagnostics) -> Vec<(String, SuiteUse)> {
    let mut uses: Vec<(String, SuiteUse)> = Vec::new();
    for stack in layer_stacks(plan) {
        let axis_of = |setting| stack.iter().find_map(|layer| layer.axes.get(&setting));
        let Some(suites) = axis_of(Setting::Suite) else { continue };
        let fields = axis_of(Setting::PromptField);
        for path in suites.values.iter().map(ToString::to_string) {
            let position = uses.iter().position(|(known, _)| *known == path).unwrap_or(uses.len());
            if position == uses.len() {
                uses.push((path.clone(), SuiteUse { span: suites.span, prompt_field: None }));
            }
            let Some(fields) = fields else { continue };
            let chosen = &mut uses[position].1.prompt_field;
            if fields.values.iter().any(|field| *chosen.get_or_insert(field.to_string()) != field.to_string()) {
                let message = format!("suite `{path}` is given more than one `prompt-field`");
                diagnostics.push(Diagnostic::error(fields.span, message).help("link the file under a second name"));
            }
        }
    }
    uses
}

/// Lists each text that the `quality` workload is given, with a place in the plan that calls for it.
fn text_uses(plan: &Plan) -> BTreeMap<String, Span> {
    let mut uses = BTreeMap::new();
    for stack in layer_stacks(plan) {
        let axis_of = |setting| stack.iter().find_map(|layer| layer.axes.get(&setting));
        let Some(workload) = axis_of(Setting::Workload).filter(|axis| axis.values.contains(&"quality".into())) else {
            continue;
        };
        match axis_of(Setting::Text) {
            Some(texts) => uses.extend(texts.values.iter().map(|path| (path.to_string(), texts.span))),
            None => uses.extend([(BUILT_IN_TEXT.to_owned(), workload.span)]),
        }
    }
    uses
}

/// Lists every block that can hold settings, each followed by the blocks that it overrides: a phase's `case` blocks and
/// then the phase itself, then those of a phase that it ranks, and last the defaults.
fn layer_stacks(plan: &Plan) -> Vec<Vec<&Layer>> {
    let mut stacks = Vec::new();
    for phase in &plan.phases {
        let ranked_names = phase.best_of.iter().flat_map(|best_of| &best_of.phases);
        let ranked = ranked_names.filter_map(|name| plan.phases.iter().find(|earlier| earlier.name == *name));
        let bases = Vec::from_iter([Vec::new()].into_iter().chain(ranked.flat_map(layers_of_phase)));
        for own in layers_of_phase(phase) {
            stacks.extend(bases.iter().map(|base| [&own[..], base, &[&plan.defaults]].concat()));
        }
    }
    stacks.push(vec![&plan.defaults]);
    stacks
}

fn layers_of_phase(phase: &Phase) -> Vec<Vec<&Layer>> {
    let of_cases = phase.case_blocks.values().map(|block| vec![block, &phase.layer]);
    of_cases.chain([vec![&phase.layer]]).collect()
}

/// Removes each `folder/..` from a path. `link/..` stays, because it leads to the parent of the link's target.
fn collapse_parent_steps(path: &Path) -> PathBuf {
    let mut collapsed = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir && ends_in_real_folder(&collapsed) {
            collapsed.pop();
        } else {
            collapsed.push(component);
        }
    }
    collapsed
}

/// Tells whether the last part of a path names a folder, and is neither a link nor `..`.
fn ends_in_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) && !path.ends_with("..")
}
