//! From a draft to a case: placed on the host, spelled for the engine, and given its key and id.

use std::collections::BTreeMap;

use super::expand::{Draft, built_in};
use super::{Sources, identity};
use crate::domain::setting::Role;
use crate::domain::{Binding, CaseId, CommandLine, Extras, Setting, Settings, Sha256, Value, Workload};
use crate::engine::{self, Adapter, Dialect, Spelled, Spelling};
use crate::graph::{Case, Config, Key};
use crate::language::{Diagnostic, Diagnostics, Engine, Phase};
use crate::manifest::Item;

pub struct Builder<'a> {
    sources: Sources<'a>,
    engines: BTreeMap<&'a str, Build<'a>>,
    digests: BTreeMap<Item, Sha256>,
    built_in: Vec<(Setting, Value)>,
}

struct Build<'a> {
    declared: &'a Engine,
    adapter: &'static dyn Adapter,
    dialect: Dialect,
}

pub struct Built {
    pub case: Case,
    pub dropped_a_default: bool,
}

impl<'a> Builder<'a> {
    pub fn new(sources: Sources<'a>) -> Self {
        let build = |(name, declared): (&'a String, &'a Engine)| {
            let adapter = engine::adapter(&declared.kind)?;
            let probed = sources.pins.engines.get(name).and_then(|pin| pin.dialect(&sources.host.platform));
            Some((&**name, Build { declared, adapter, dialect: probed.cloned().unwrap_or_else(|| adapter.newest()) }))
        };
        Self {
            sources,
            engines: sources.plan.engines.iter().filter_map(build).collect(),
            digests: BTreeMap::new(),
            built_in: Setting::ALL.iter().filter_map(|setting| Some((*setting, built_in(*setting)?))).collect(),
        }
    }

    /// `None` if something that it needs has an error, here or where it is declared.
    pub fn build(&mut self, phase: &Phase, mut draft: Draft<'_>, diagnostics: &mut Diagnostics) -> Option<Built> {
        let plan = self.sources.plan;
        draft.settings.set_default(Setting::Placement, "auto".into());
        let build = self.engines.get(draft.settings.text(Setting::Engine)?)?;
        let model = plan.models.get(draft.settings.text(Setting::Model)?);
        let mut own = Extras::default();
        draft.layers.iter().for_each(|layer| own.add(&layer.extras));
        let mut extras = build.declared.layer.extras.clone();
        extras.add(&own);

        let dropped_a_default = self.drop_refused_defaults(build, &mut draft, diagnostics);
        let binding = self.place(phase, &mut draft, diagnostics).unwrap_or_default();
        let mut settings = self.complete(&draft);
        let mut command = CommandLine::default();
        if draft.skipped.is_none() {
            if let Some(cpus) = &binding.cpus {
                // Left alone, an engine counts the machine's cores and not those it was given.
                settings.set_default(Setting::Threads, Value::Int(cpus.len() as u64));
            }
            self.check_work(build, phase, &draft, &settings, diagnostics);
            let spelled = spell(build, draft.workload, &settings, &extras.args);
            report(build, phase, &draft, &spelled, diagnostics);
            command = spelled.command;
            command.env.extend(extras.env.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
        }

        let layers = [&build.declared.layer].into_iter().chain(draft.layers.iter());
        let notes = model?.notes.iter().chain(layers.flat_map(|layer| &layer.notes)).cloned().collect();
        let config = Config {
            workload: draft.workload,
            settings,
            binding,
            command,
            secret_env: extras.secret_env.iter().cloned().collect(),
            notes,
        };
        let key = Key {
            phase: phase.name.clone(),
            settings: draft.settings.only(|setting| setting.spec().role != Role::Budget),
            extras: own,
        };
        let mut digest = |item: Item| {
            *self.digests.entry(item).or_insert_with_key(|item| identity::digest(plan, self.sources.pins, item))
        };
        let pins: Vec<Sha256> = config.items().into_iter().map(&mut digest).collect();
        let id = CaseId(Sha256::of_json(&(&key, &config.binding, pins, &extras)));
        Some(Built { case: Case { id, name: draft.name, key, skipped: draft.skipped, config }, dropped_a_default })
    }

    fn complete(&self, draft: &Draft<'_>) -> Settings {
        let mut settings = draft.settings.clone();
        for (setting, value) in self.built_in.iter().filter(|(setting, _)| setting.applies_to(draft.workload)) {
            settings.set_default(*setting, value.clone());
        }
        settings
    }

    /// What an engine cannot honour is only a warning in `defaults`, and then no part of the case.
    fn drop_refused_defaults(&self, build: &Build<'_>, draft: &mut Draft<'_>, diagnostics: &mut Diagnostics) -> bool {
        let mut dropped = false;
        for refusal in spell(build, draft.workload, &self.complete(draft), &[]).refusals {
            let droppable = |setting: &Setting| {
                draft.layers.is_default(*setting)
                    && draft.settings.get(*setting).is_some()
                    && *setting != Setting::Workload
            };
            if let Some(setting) = refusal.setting.filter(droppable) {
                let engine = draft.settings.text(Setting::Engine).unwrap_or_default();
                let message = format!("engine `{engine}` ignores the default `{setting}`: {}", refusal.reason);
                diagnostics.push(Diagnostic::warning("ignored-default", draft.layers.span(setting), message));
                draft.settings.remove(setting);
                dropped = true;
            }
        }
        dropped
    }

    fn place(&self, phase: &Phase, draft: &mut Draft<'_>, diagnostics: &mut Diagnostics) -> Option<Binding> {
        let name = draft.settings.text(Setting::Placement)?;
        let threads = draft.settings.int(Setting::Threads).map(|threads| threads as usize);
        let host = self.sources.host;
        let span = |setting| draft.layers.span(setting).unwrap_or(phase.span);
        match self.sources.plan.placements.get(name)?.resolve(host, threads) {
            Ok(binding) => {
                let room = binding.cpus.as_ref().map_or_else(|| host.cpus().len(), |cpus| cpus.len());
                if threads.is_some_and(|threads| threads > room) && draft.skipped.is_none() {
                    let message =
                        format!("phase `{}` runs more threads than the {room} CPUs of placement `{name}`", phase.name);
                    diagnostics.push(Diagnostic::warning("oversubscribed", span(Setting::Threads), message));
                }
                return Some(binding);
            }
            Err(_) if draft.skipped.is_some() => {}
            Err(reason) if self.sources.skip_unfit => {
                draft.skipped = Some(format!("placement `{name}` does not fit this host: {reason}"))
            }
            Err(reason) => {
                let error = Diagnostic::error(
                    span(Setting::Placement),
                    format!("placement `{name}` does not fit host `{}`: {reason}", host.name),
                );
                diagnostics.push(error.help("change it, `skip` those cases, or pass --skip-unfit; `plan check --host FILE` compiles for another machine"));
            }
        }
        None
    }

    fn check_work(
        &self,
        build: &Build<'_>,
        phase: &Phase,
        draft: &Draft<'_>,
        settings: &Settings,
        diagnostics: &mut Diagnostics,
    ) {
        let mut error = |setting, message: String, help: &str| {
            diagnostics.push(Diagnostic::error(draft.layers.span(setting).unwrap_or(phase.span), message).help(help))
        };
        if settings.count(Setting::PromptTokens) + settings.count(Setting::GenTokens) == 0 {
            error(
                Setting::GenTokens,
                "a case with no prompt and nothing to generate measures nothing".into(),
                "raise one of them, or `skip` that case",
            );
        }
        let model = settings.text(Setting::Model).unwrap_or_default();
        if !build.adapter.loads_folders()
            && self.sources.pins.models.get(model).is_some_and(|pin| pin.entry().is_none())
        {
            let message = format!("model `{model}` is a folder, but {} loads one GGUF model", build.declared.kind);
            error(Setting::Model, message, "choose a GGUF file, or derive one with from= and script=");
        }
    }
}

fn spell(build: &Build<'_>, workload: Workload, settings: &Settings, args: &[String]) -> Spelled {
    let mut spelling = Spelling::new(settings, &build.dialect);
    match (workload, build.adapter.bench()) {
        (Workload::Bench, Some(bench)) => bench.spell(&mut spelling),
        (Workload::Bench, None) => {
            spelling.refuse(Setting::Workload, "it has no benchmark program of its own; use the synthetic workload")
        }
    }
    spelling.finish(args)
}

fn report(build: &Build<'_>, phase: &Phase, draft: &Draft<'_>, spelled: &Spelled, diagnostics: &mut Diagnostics) {
    let engine = draft.settings.text(Setting::Engine).unwrap_or_default();
    let span = |setting: Option<Setting>| match setting {
        Some(setting) => draft.layers.span(setting).unwrap_or(phase.span),
        None => draft
            .layers
            .iter()
            .rev()
            .chain([&build.declared.layer])
            .find_map(|layer| layer.args_span)
            .unwrap_or(phase.span),
    };
    for refusal in &spelled.refusals {
        diagnostics.push(match refusal.setting {
            Some(setting) => Diagnostic::error(
                span(refusal.setting),
                format!("engine `{engine}` cannot honour `{setting}`: {}", refusal.reason),
            )
            .help("remove it, `skip` those cases, or set it in a `case` for the engines that have it"),
            None => Diagnostic::error(span(None), format!("`args` for engine `{engine}`: {}", refusal.reason)),
        });
    }
    for caution in &spelled.cautions {
        diagnostics.push(Diagnostic::warning(
            "engine-limit",
            span(caution.setting),
            format!("engine `{engine}`: {}", caution.reason),
        ));
    }
}
