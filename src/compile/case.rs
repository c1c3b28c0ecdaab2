//! Making cases of drafts. A draft is one combination of a phase's settings, as the plan alone describes it.
//!
//! It takes two passes. The first places each draft on the host and fills in its defaults. The second builds its
//! command line, key and id. In between, each server is sized for all the cases that share its launch.
//!
//! Extras are what a plan passes through besides settings, such as `args`, `env` and `command`. A draft's layers are
//! the blocks of the plan that apply to it: `defaults`, its phase and perhaps a `case` block. The tool is the program
//! that the `command` workload runs.

use std::collections::BTreeMap;

use super::case_engine::CaseEngine;
use super::command::{CommandOwner, PlannedCommand};
use super::defaults::BuiltInDefaults;
use super::draft::CaseDraft;
use super::identity::CaseIdentifier;
use super::model_checks::check_models;
use super::placement::place_on_host;
use super::server_needs::ServerNeeds;
use super::sources::Sources;
use super::workload_checks::check_workload;
use crate::engine;
use crate::format::setting::{SettingRole, SettingScope};
use crate::format::{
    Binding, Case, CaseConfig, CaseKey, CommandLine, Extras, Gates, Requirement, RunningServer, Setting, SettingValue,
    Settings, Workload,
};
use crate::language::{self, Diagnostics, Model};
use crate::util::Sha256;

/// What each server needs, by a digest that is equal for the cases that share it.
pub type NeedsByServer = BTreeMap<Sha256, ServerNeeds>;

/// The state that all cases of a plan are compiled with.
pub struct CaseCompiler<'a> {
    pub sources: Sources<'a>,
    /// The plan's engines by name, without any whose kind is unknown.
    engines: BTreeMap<&'a str, CaseEngine<'a>>,
    defaults: BuiltInDefaults,
    identifier: CaseIdentifier<'a>,
}

/// A case after the first pass. It still lacks whatever depends on the other cases of its launch.
struct PlacedCase<'p> {
    draft: CaseDraft<'p>,
    /// The draft's settings, with all defaults filled in.
    settings: Settings,
    /// The CPUs and memory nodes that the case is bound to.
    binding: Binding,
    /// The extras of `defaults`, the phase and the `case` block, which are part of the case's key.
    key_extras: Extras,
    /// The extras of the engine's own block, with `key_extras` added to them.
    all_extras: Extras,
    /// A note for each setting in `defaults` that the engine refused.
    dropped_defaults: Vec<String>,
}

/// The processes that a case starts.
#[derive(Default)]
struct CaseCommands {
    /// The process that is launched: a benchmark program, a server, or a tool that needs no server.
    launched: CommandLine,
    /// The command workload's tool, where it runs against a server.
    client: Option<CommandLine>,
}

/// A finished case, and the draft that it was made from.
#[derive(Clone)]
pub struct CompiledCase<'p> {
    pub case: Case,
    pub draft: CaseDraft<'p>,
    /// Whether the engine refused a setting in `defaults`, which the case therefore lacks.
    pub dropped_a_default: bool,
}

impl<'a> CaseCompiler<'a> {
    pub fn new(sources: Sources<'a>) -> Self {
        let mut engines = BTreeMap::new();
        for (name, declared) in &sources.plan.engines {
            if let Some(engine) = CaseEngine::new(sources, name, declared) {
                engines.insert(name.as_str(), engine);
            }
        }
        let identifier = CaseIdentifier::new(sources.plan, sources.pins);
        Self { sources, engines, defaults: BuiltInDefaults::new(), identifier }
    }

    /// Makes a case of a draft that shares its launch with no other. Returns `None` if its engine or model is unknown
    /// or invalid, which was reported as an error when the plan was read.
    pub fn compile_alone<'p>(
        &mut self,
        draft: CaseDraft<'p>,
        diagnostics: &mut Diagnostics,
    ) -> Option<CompiledCase<'p>> {
        let needs = self.size_servers(std::slice::from_ref(&draft));
        self.compile_draft(draft, &needs, diagnostics)
    }

    /// Finds what each server needs in order to cover all the drafts that share it. Nothing else is kept of them, since
    /// a phase may have very many.
    pub fn size_servers(&self, drafts: &[CaseDraft<'_>]) -> NeedsByServer {
        let mut needs_by_server = NeedsByServer::new();
        // `compile_draft` reports the same again.
        let mut unreported = Diagnostics::default();
        for draft in drafts.iter().filter(|draft| draft.workload.is_served()) {
            if let Some(placed) = self.place(draft.clone(), &mut unreported)
                && let Some(key) = placed.server_key()
            {
                needs_by_server.entry(key).or_default().include_case(&placed.draft, &placed.settings, self.sources);
            }
        }
        needs_by_server
    }

    /// Does as `compile_alone`, for one of the drafts that `needs` were found for.
    pub fn compile_draft<'p>(
        &mut self,
        draft: CaseDraft<'p>,
        needs: &NeedsByServer,
        diagnostics: &mut Diagnostics,
    ) -> Option<CompiledCase<'p>> {
        let placed = self.place(draft, diagnostics)?;
        let server_needs = placed.server_key().and_then(|key| needs.get(&key));
        self.finish(placed, server_needs, diagnostics)
    }

    /// Does the first pass for one draft: drops the settings in `defaults` that its engine refuses, binds it to CPUs
    /// and memory, and fills in its unset settings. Returns `None` if it has no usable engine.
    fn place<'p>(&self, mut draft: CaseDraft<'p>, diagnostics: &mut Diagnostics) -> Option<PlacedCase<'p>> {
        let engine = self.engines.get(draft.settings.text(Setting::Engine)?)?;
        let key_extras = collect_extras(&draft);
        let mut all_extras = engine.declared.layer.extras.clone();
        all_extras.add(&key_extras);
        if matches!(draft.workload, Workload::Bench | Workload::Quality) {
            all_extras.headers.clear();
        }

        // The engine is offered the full settings, to see which it refuses. Dropping one can change the defaults that
        // it implied, so the settings are completed again afterwards.
        let offered_settings = self.defaults.complete(&draft, self.sources);
        let dropped_defaults = engine.drop_refused_defaults(&mut draft, &offered_settings, &all_extras, diagnostics);
        // Every plan has the placement `auto`, which binds nothing.
        draft.settings.set_default(Setting::Placement, "auto".into());
        // If the placement fails, the draft has been skipped or an error reported, and the case goes on unbound.
        let binding = place_on_host(self.sources, &mut draft, diagnostics).unwrap_or_default();
        let mut settings = self.defaults.complete(&draft, self.sources);
        engine.skip_if_impossible(&mut draft, &settings, &all_extras, diagnostics);

        if let Some(cpus) = &binding.cpus
            && engine.takes_threads(draft.workload, &settings, &all_extras)
        {
            // Left alone, an engine counts the machine's cores and not those that it was given.
            settings.set_default(Setting::Threads, SettingValue::Int(cpus.len() as u64));
        }
        Some(PlacedCase { draft, settings, binding, key_extras, all_extras, dropped_defaults })
    }

    /// Does the second pass for one case: checks it, and builds its commands, key and id. Returns `None` if it has no
    /// usable model. A skipped case is not checked, and its command stays empty.
    ///
    /// `server_needs` is `None` for a case that is skipped, or whose workload sends no requests of its own.
    fn finish<'p>(
        &mut self,
        mut placed: PlacedCase<'p>,
        server_needs: Option<&ServerNeeds>,
        diagnostics: &mut Diagnostics,
    ) -> Option<CompiledCase<'p>> {
        let engine = self.engines.get(placed.settings.text(Setting::Engine)?)?;
        let model = self.sources.plan.models.get(placed.settings.text(Setting::Model)?);
        let running_server = model.and_then(|model| engine.running_server(&model.source));

        let mut commands = CaseCommands::default();
        if placed.draft.skipped.is_none() {
            check_models(self.sources, engine, &placed.draft, &placed.settings, diagnostics);
            check_workload(&placed.draft, &placed.settings, self.sources, diagnostics);
            commands.launched = build_engine_command(engine, &mut placed, server_needs, diagnostics);
            self.add_custom_command(&mut commands.launched, engine, &placed, diagnostics);
            if placed.draft.workload == Workload::Command {
                self.add_tool_command(&mut commands, engine, &placed, running_server.as_ref(), diagnostics);
            }
        }
        // A case without a model is given up only now, so that its other errors have been reported too.
        let model = model?;

        let own_command = placed.draft.tuning.map(|_| command_to_paste(engine, &placed, &commands.launched));
        let preparation = engine.build_reference_command(&placed.settings).filter(|_| placed.draft.skipped.is_none());
        let preparation =
            preparation.map(|command| with_variables(command, &placed.settings, &engine.declared.layer.extras));
        let PlacedCase { draft, mut settings, binding, key_extras, all_extras, dropped_defaults } = placed;
        let searched = draft.phase.capacity.as_ref().map(|search| search.setting);
        if let Some(setting) = searched {
            settings.remove(setting);
        }
        let config = CaseConfig {
            workload: draft.workload,
            kind: engine.declared.kind.clone(),
            settings,
            searched: searched.map(|setting| setting.name().to_owned()),
            binding,
            exact_context: draft.settings.get(Setting::Context).is_some(),
            command: commands.launched,
            preparation: preparation.map(Box::new),
            own_command: own_command.map(Box::new),
            ready: all_extras.ready.clone(),
            client: commands.client.map(Box::new),
            metrics: all_extras.metrics.clone(),
            secret_env: secret_variable_names(&all_extras, running_server.as_ref()),
            remote: running_server.map(Box::new),
            extra_body: language::request_fields(&all_extras.extra_body, draft.phase.span, diagnostics),
            headers: all_extras.headers.clone(),
            gates: collect_gates(&draft),
            requirements: collect_requirements(&draft),
            notes: collect_notes(model, engine, &draft, &dropped_defaults),
        };
        // Budget settings, such as `launches`, only say how long to measure, so they are not part of the key.
        let key = CaseKey {
            phase: draft.phase.name.clone(),
            settings: draft.settings.filtered(|setting| setting.info().role != SettingRole::Budget),
            extras: key_extras.into(),
            best_of: None,
            tuning: draft.tuning,
        };
        let id = self.identifier.case_id(&key, &config, &all_extras);
        let case = Case {
            id,
            name: draft.name(),
            key,
            skipped: draft.skipped.clone(),
            config,
            choice: None,
            examples: Vec::new(),
        };
        Some(CompiledCase { case, draft, dropped_a_default: !dropped_defaults.is_empty() })
    }

    /// Puts a custom engine's own words before the plan's `args`, if the case starts the server of such an engine.
    fn add_custom_command(
        &self,
        launched: &mut CommandLine,
        engine: &CaseEngine<'_>,
        placed: &PlacedCase<'_>,
        diagnostics: &mut Diagnostics,
    ) {
        let PlacedCase { draft, settings, all_extras, .. } = placed;
        let starts_no_server = matches!(draft.workload, Workload::Bench | Workload::Quality)
            || engine.launches_only_the_tool(draft.workload, settings);
        if all_extras.server_command.is_empty() || starts_no_server {
            return;
        }
        let owner = CommandOwner::Engine(engine.declared.layer.command_span);
        let builder = PlannedCommand { plan: self.sources.plan, draft, settings, adapter: engine.adapter, owner };
        launched.argv.splice(..0, builder.build_argv(&all_extras.server_command, diagnostics));
    }

    /// Adds the command workload's tool, either as the launched process or as a client of the server.
    fn add_tool_command(
        &self,
        commands: &mut CaseCommands,
        engine: &CaseEngine<'_>,
        placed: &PlacedCase<'_>,
        running_server: Option<&RunningServer>,
        diagnostics: &mut Diagnostics,
    ) {
        let PlacedCase { draft, settings, all_extras, .. } = placed;
        let owner = CommandOwner::Tool(running_server);
        let builder = PlannedCommand { plan: self.sources.plan, draft, settings, adapter: engine.adapter, owner };
        let mut argv = builder.build_argv(&all_extras.command, diagnostics);

        if engine.launches_only_the_tool(draft.workload, settings) {
            // So far the launched command holds only the plan's `args`, which go after the tool's own words.
            argv.append(&mut commands.launched.argv);
            commands.launched.argv = argv;
        } else {
            let mut client = CommandLine { argv, env: BTreeMap::new() };
            add_planned_env(&mut client, all_extras);
            commands.client = Some(client);
        }
    }
}

impl PlacedCase<'_> {
    /// Returns a digest that is equal for cases that can share a server. Returns `None` for a case that is skipped, or
    /// whose workload sends no requests of its own.
    fn server_key(&self) -> Option<Sha256> {
        if !self.draft.workload.is_served() || self.draft.skipped.is_some() {
            return None;
        }
        let launch_settings = self.settings.filtered(|setting| setting.info().scope == SettingScope::Launch);
        let Extras { args, env, secret_env, .. } = &self.all_extras;
        // Do not change what is in this tuple. The digest is not stored, but it decides which cases are sized together,
        // and so which `context` and `slots` a stored graph holds for them.
        Some(Sha256::of_json(&(launch_settings, args, env, secret_env)))
    }
}

/// Builds the engine's command line with its environment, and reports whatever the engine cannot honour. Where `plan`
/// starts a server, this first gives the case the `context` and `slots` that its launch needs.
fn build_engine_command(
    engine: &CaseEngine<'_>,
    placed: &mut PlacedCase<'_>,
    server_needs: Option<&ServerNeeds>,
    diagnostics: &mut Diagnostics,
) -> CommandLine {
    let PlacedCase { draft, settings, all_extras, .. } = placed;
    let built = match server_needs {
        Some(needs) if engine.adapter.is_started_by_plan() => {
            needs.set_default_size(settings, |setting| engine.can_be_sized_by(setting));
            engine.build_command(draft.workload, &needs.launch_settings(settings, engine.adapter.server()), all_extras)
        }
        _ => engine.build_command(draft.workload, settings, all_extras),
    };
    engine.report_objections(draft, &built, diagnostics);
    engine.check_env_can_be_set(draft, diagnostics);
    engine.check_prompt_leaves_room(draft, settings, diagnostics);

    with_variables(built.command, settings, all_extras)
}

/// Returns the command with which someone would use a case's settings. That is the engine's server, with only the
/// flags that the plan asks for. Where there is none to be had, it is what was launched.
fn command_to_paste(engine: &CaseEngine<'_>, placed: &PlacedCase<'_>, launched: &CommandLine) -> CommandLine {
    let PlacedCase { draft, settings, all_extras, .. } = placed;
    if draft.workload == Workload::Command || engine.declared.custom.is_some() {
        return launched.clone();
    }
    let has_streams = settings.int_or_zero(Setting::Concurrency) > 1;
    let is_asked_for = |setting: Setting| match setting {
        Setting::Threads => true,
        // Without `slots`, a server may take `context` for all of its requests together.
        Setting::Slots if has_streams || draft.settings.get(Setting::Context).is_some() => true,
        _ => draft.settings.get(setting).is_some() && setting.info().scope == SettingScope::Launch,
    };
    match engine.build_command_for_people(&settings.filtered(is_asked_for), all_extras) {
        Some(command) => with_variables(command, settings, all_extras),
        None => launched.clone(),
    }
}

/// Adds the variables that choose the GPUs, and those of the plan.
fn with_variables(mut command: CommandLine, settings: &Settings, all_extras: &Extras) -> CommandLine {
    // These variables hide all other GPUs from the engine.
    if let Some(gpus) = settings.text(Setting::Gpus) {
        for (name, value) in engine::gpu_variables(gpus) {
            command.env.insert(name.to_owned(), value.into());
        }
    }
    add_planned_env(&mut command, all_extras);
    command
}

/// Sets the variables of the plan's `env` lines, replacing any that the command has under the same names.
fn add_planned_env(command: &mut CommandLine, extras: &Extras) {
    for (name, value) in &extras.env {
        command.env.insert(name.clone(), value.as_str().into());
    }
}

/// Adds up the extras of the draft's layers, and leaves out those for which its workload has no use.
fn collect_extras(draft: &CaseDraft<'_>) -> Extras {
    let mut extras = Extras::default();
    for layer in draft.layers.iter() {
        extras.add(&layer.extras);
    }
    if !draft.workload.is_served() {
        extras.extra_body.clear();
    }
    if draft.workload != Workload::Command {
        extras.command = Vec::new();
        extras.metrics.clear();
    }
    extras
}

/// Returns the metrics that a diff gates for this case, and their tolerances. A later layer overrides an earlier one.
fn collect_gates(draft: &CaseDraft<'_>) -> Gates {
    let mut gates = Gates::default();
    for layer in draft.layers.iter() {
        gates.override_with(&layer.gates);
    }
    gates
}

/// Returns the requirements of all layers. Of two that limit the same figure from the same side, the later applies.
fn collect_requirements(draft: &CaseDraft<'_>) -> Vec<Requirement> {
    let mut requirements: Vec<Requirement> = Vec::new();
    for requirement in draft.layers.iter().flat_map(|layer| &layer.requirements) {
        requirements.retain(|earlier| !earlier.competes_with(requirement));
        requirements.push(requirement.clone());
    }
    requirements
}

/// Returns the notes that reports show with the case.
fn collect_notes(
    model: &Model,
    engine: &CaseEngine<'_>,
    draft: &CaseDraft<'_>,
    dropped_defaults: &[String],
) -> Vec<String> {
    let mut notes = model.notes.clone();
    notes.extend_from_slice(&engine.declared.layer.notes);
    for layer in draft.layers.iter() {
        notes.extend_from_slice(&layer.notes);
    }
    notes.extend_from_slice(dropped_defaults);
    notes
}

/// Lists the variables whose values must stay out of the run: those of `secret-env`, and a running server's API key.
fn secret_variable_names(extras: &Extras, running_server: Option<&RunningServer>) -> Vec<String> {
    let mut names: Vec<String> = extras.secret_env.iter().cloned().collect();
    if let Some(server) = running_server
        && let Some(api_key_name) = &server.api_key_env
    {
        names.push(api_key_name.clone());
    }
    names
}
