//! Fitting a case to its engine: building the engine's command line, and reporting what the engine cannot do.
//!
//! An adapter is the code that knows one kind of engine. While it builds a command line, it refuses each setting that
//! the engine cannot honour, and adds a caution for each that the engine honours only in part.
//!
//! The tool is the program that the `command` workload runs. Extras are what a plan passes through besides settings,
//! such as `args`, `env` and the tool's `command`.
//!
//! # Warnings on a plan
//!
//! - `ignored-default`: A default that an engine cannot honour, or that no workload uses.
//! - `engine-limit`: The engine takes a setting, with a catch.

use super::command::settings_named_in;
use super::draft::CaseDraft;
use super::server_needs::tokens_per_request;
use super::sources::Sources;
use crate::engine::{self, Adapter, BuiltCommand, CommandBuilder, ScoringJob};
use crate::format::{CommandLine, Dialect, Extras, RunningServer, Setting, Settings, Workload};
use crate::language::{Diagnostic, Diagnostics, Engine, EngineSource, ModelSource, Span};

/// An engine of the plan, with all that is needed to compile cases for it.
pub struct CaseEngine<'a> {
    /// The engine's declaration in the plan.
    pub declared: &'a Engine,
    pub adapter: &'static dyn Adapter,
    /// The programs and flags that this build of the engine has.
    dialect: Dialect,
}

impl<'a> CaseEngine<'a> {
    /// Finds the adapter and the dialect of a declared engine. Returns `None` if there is no adapter for its kind.
    pub fn new(sources: Sources<'a>, name: &str, declared: &'a Engine) -> Option<Self> {
        let adapter = engine::adapter(&declared.kind)?;
        // A build is probed for its dialect when it is pinned. Until then it is taken to be the newest.
        let dialect = if let Some(pin) = sources.pins.engines.get(name)
            && let Some(probed) = pin.dialect(&sources.host.platform)
        {
            probed.clone()
        } else {
            adapter.newest_dialect()
        };
        Some(Self { declared, adapter, dialect })
    }

    /// Whether the launched process is the tool of the command workload, with no server beside it.
    pub fn launches_only_the_tool(&self, workload: Workload, settings: &Settings) -> bool {
        workload == Workload::Command
            && self.adapter.is_started_by_plan()
            && settings.flag(Setting::Serve) != Some(true)
    }

    /// Whether the launched process is told the `threads` setting.
    pub fn takes_threads(&self, workload: Workload, settings: &Settings, extras: &Extras) -> bool {
        if self.launches_only_the_tool(workload, settings) {
            settings_named_in(&extras.command).contains(&Setting::Threads)
        } else {
            self.adapter.honours_threads_setting() || self.own_command_names(Setting::Threads)
        }
    }

    /// Whether the server can be told `context` or `slots`. A custom one is told only what its command names.
    pub fn can_be_sized_by(&self, setting: Setting) -> bool {
        self.declared.custom.is_none() || self.own_command_names(setting)
    }

    fn own_command_names(&self, setting: Setting) -> bool {
        settings_named_in(&self.declared.layer.extras.server_command).contains(&setting)
    }

    /// Returns how to reach the engine, if it is a server that is already running and the model is a name on it.
    pub fn running_server(&self, model: &ModelSource) -> Option<RunningServer> {
        let EngineSource::Running { url, api_key_env, ca_file, served_as, metrics_url } = &self.declared.source else {
            return None;
        };
        let ModelSource::Running { name } = model else { return None };
        Some(RunningServer {
            url: url.clone(),
            model: served_as.as_ref().unwrap_or(name).clone(),
            api_key_env: api_key_env.clone(),
            ca_file: ca_file.clone(),
            metrics_url: metrics_url.clone(),
        })
    }

    /// Builds the command line of the engine's benchmark program or server, followed by the plan's `args`. Where only
    /// the command workload's tool is launched, it holds those `args` alone.
    pub fn build_command(&self, workload: Workload, settings: &Settings, extras: &Extras) -> BuiltCommand {
        let mut builder = CommandBuilder::new(settings, &self.dialect);
        if matches!(self.declared.source, EngineSource::Image { .. }) {
            // A container's loopback is its own. Docker publishes the port on this machine's.
            builder.listen_address = "0.0.0.0";
        }
        // The builder refuses each setting that nothing consumes. A setting that the tool's command names in braces, as
        // in `{threads}`, is the tool's to honour.
        for setting in settings_named_in(&extras.command) {
            builder.consume(setting);
        }

        if workload == Workload::Bench {
            match self.adapter.bench() {
                Some(bench) => bench.build_command(&mut builder),
                None => {
                    let reason = "it has no benchmark program of its own; use the synthetic workload";
                    builder.refuse(Setting::Workload, reason);
                }
            }
        } else if workload == Workload::Quality {
            match self.adapter.scorer() {
                Some(scorer) => scorer.build_scoring_command(&mut builder, ScoringJob::of_case(settings)),
                None => builder.refuse(Setting::Workload, "it has no program that scores a model; use llama.cpp"),
            }
        } else if self.launches_only_the_tool(workload, settings) {
            // This is the reason with which the builder will refuse the engine settings that are left.
            builder.unconsumed_reason = "the command does not name it in braces";
        } else {
            for setting in settings_named_in(&extras.server_command) {
                builder.consume(setting);
            }
            self.adapter.server().build_command(&mut builder);
        }
        builder.finish(&extras.args)
    }

    /// Builds the command line that saves the logits of a case's reference, if it has one. Apart from what the engine's
    /// own block says, that runs with the engine's defaults.
    pub fn build_reference_command(&self, settings: &Settings) -> Option<CommandLine> {
        let scorer = settings.get(Setting::Reference).and(self.adapter.scorer())?;
        let kept = [Setting::Model, Setting::Reference, Setting::Context, Setting::Chunks];
        let settings = settings.filtered(|setting| kept.contains(&setting));
        let mut builder = CommandBuilder::new(&settings, &self.dialect);
        builder.keeps_engine_defaults = true;
        scorer.build_scoring_command(&mut builder, ScoringJob::SaveLogits);
        Some(builder.finish(&self.declared.layer.extras.args).command)
    }

    /// Builds the command line of the engine's server as someone would type it. Returns `None` if the build has no
    /// server, or that cannot honour the settings.
    pub fn build_command_for_people(&self, settings: &Settings, extras: &Extras) -> Option<CommandLine> {
        let mut builder = CommandBuilder::new(settings, &self.dialect);
        builder.keeps_engine_defaults = true;
        self.adapter.server().build_command(&mut builder);
        let built = builder.finish(&extras.args);
        built.refusals.is_empty().then_some(built.command)
    }

    /// Skips a draft whose settings are each valid, but which the engine is known to refuse together.
    pub fn skip_if_impossible(
        &self,
        draft: &mut CaseDraft<'_>,
        settings: &Settings,
        extras: &Extras,
        diagnostics: &mut Diagnostics,
    ) {
        if draft.skipped.is_some() {
            return;
        }
        let built = self.build_command(draft.workload, settings, extras);
        // Every known refusal is for lack of flash attention, which `args` or `env` may turn on if no setting speaks of it.
        let is_known =
            settings.get(Setting::FlashAttention).is_some() || (extras.args.is_empty() && extras.env.is_empty());
        let Some(objection) = built.impossibility.filter(|_| is_known && built.refusals.is_empty()) else { return };
        let reason = format!("engine `{}` would refuse it: {}", draft.engine_name(), objection.reason);
        let span = objection.setting.map(|setting| draft.span(setting));
        diagnostics.push(Diagnostic::warning(
            "refused-combination",
            span,
            format!("a case is skipped, since {reason}"),
        ));
        draft.skipped = Some(reason);
    }

    /// Removes from the draft each setting that comes from `defaults` and that the engine cannot honour. That is only
    /// a warning, whereas the same setting in a phase would be an error. Returns the text of each warning.
    ///
    /// `full_settings` are those of the draft, with the built-in defaults filled in.
    pub fn drop_refused_defaults(
        &self,
        draft: &mut CaseDraft<'_>,
        full_settings: &Settings,
        extras: &Extras,
        diagnostics: &mut Diagnostics,
    ) -> Vec<String> {
        let mut warnings = Vec::new();
        // This command is built only to learn what the engine refuses.
        for refusal in self.build_command(draft.workload, full_settings, extras).refusals {
            let Some(setting) = refusal.setting else { continue };
            let is_from_defaults =
                draft.settings.get(setting).is_some() && !draft.layers.is_set_above_defaults(setting);
            // A case cannot do without its workload, wherever that was set.
            if !is_from_defaults || setting == Setting::Workload {
                continue;
            }
            let engine = draft.engine_name();
            let message = format!("engine `{engine}` ignores the default `{setting}`: {}", refusal.reason);
            diagnostics.push(Diagnostic::warning("ignored-default", draft.span(setting), &message));
            draft.settings.remove(setting);
            warnings.push(message);
        }
        warnings
    }

    /// Reports the adapter's refusals as errors, and its cautions as warnings.
    pub fn report_objections(&self, draft: &CaseDraft<'_>, built: &BuiltCommand, diagnostics: &mut Diagnostics) {
        let engine = draft.engine_name();
        for refusal in &built.refusals {
            // A refusal that names no setting is about the plan's `args`.
            let error = match refusal.setting {
                Some(setting) => {
                    let message = format!("engine `{engine}` cannot honour `{setting}`: {}", refusal.reason);
                    let help = "remove it, `skip` those cases, or set it in a `case` for the engines that have it";
                    Diagnostic::error(draft.span(setting), message).help(help)
                }
                None => {
                    let message = format!("`args` for engine `{engine}`: {}", refusal.reason);
                    Diagnostic::error(self.last_args_span(draft), message)
                }
            };
            diagnostics.push(error);
        }
        for caution in &built.cautions {
            let span = caution.setting.map(|setting| draft.span(setting));
            let message = format!("engine `{engine}`: {}", caution.reason);
            diagnostics.push(Diagnostic::warning("engine-limit", span, message));
        }
    }

    /// Returns the place of the last `args` line that applies to the case. It looks in the `case` block, the phase,
    /// `defaults` and the engine's own block, in that order.
    fn last_args_span(&self, draft: &CaseDraft<'_>) -> Option<Span> {
        for layer in draft.layers.iter().rev() {
            if layer.args_span.is_some() {
                return layer.args_span;
            }
        }
        self.declared.layer.args_span
    }

    /// Reports a synthetic prompt that fits the context with its answer, but leaves less room than the server demands.
    pub fn check_prompt_leaves_room(&self, draft: &CaseDraft<'_>, settings: &Settings, diagnostics: &mut Diagnostics) {
        let Some(context) = settings.int(Setting::Context) else { return };
        // A request that does not fit the context at all has been reported already.
        if draft.workload != Workload::Synthetic || tokens_per_request(settings) > context {
            return;
        }
        let longest_prompt = context.saturating_sub(self.adapter.server().tokens_kept_from_prompts());
        let prompt = settings.int_or_zero(Setting::Depth) + settings.int_or_zero(Setting::PromptTokens);
        if prompt > longest_prompt {
            let engine = draft.engine_name();
            let message = format!(
                "engine `{engine}` takes a prompt of at most {longest_prompt} tokens in a context of {context}, \
                 but this one has {prompt}"
            );
            let error = Diagnostic::error(draft.span(Setting::Context), message);
            diagnostics.push(error.help("raise `context`, or lower `prompt-tokens`, `depth` or `fill`"));
        }
    }

    /// Reports an `env` line for a server that is already running. One in `defaults` is allowed, since it may be meant
    /// for the plan's other engines. The command workload is exempt too, because its `env` goes to the tool.
    pub fn check_env_can_be_set(&self, draft: &CaseDraft<'_>, diagnostics: &mut Diagnostics) {
        if self.adapter.is_started_by_plan() || !draft.workload.is_served() {
            return;
        }
        let case_sets_env = draft.layers.above_defaults().any(|layer| !layer.extras.env.is_empty());
        let engine_sets_env = !self.declared.layer.extras.env.is_empty();
        if case_sets_env || engine_sets_env {
            let message = format!("engine `{}` is already running, so `env` cannot reach it", draft.engine_name());
            let error = Diagnostic::error(draft.span(Setting::Engine), message);
            diagnostics.push(error.help("set it where the server is started"));
        }
    }
}
