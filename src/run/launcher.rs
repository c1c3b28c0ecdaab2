//! What every launch needs, whatever its workload: preparing the machine and the command, and writing its records.
//!
//! A *reference* is a placeholder in a command of the graph, for a path or a port. To *scrub* a value is to replace
//! each secret in it by `[secret NAME]`, and to *reveal* it is to put the secrets back.
//!
//! # Warnings on a case
//!
//! - `system-config`: The engine's system-wide configuration file exists.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempDir;

use super::build_query::BuildQuery;
use super::checked_inputs::CheckedInputs;
use super::context::{LaunchCase, LaunchContext};
use super::input_watch::InputWatch;
use super::journal::Journal;
use super::outcome::{LaunchOutcome, Measurements};
use super::page_cache::PageCache;
use super::{Secrets, cooldown, engine_environment};
use crate::campaign::{self, LaunchSpec, Ledger};
use crate::format::{
    CaseConfig, CaseOutcome, Commit, Host, InputName, LaunchEnd, LaunchStart, LevelVisit, Mismatch, Observed, Record,
    Reference, Sample, Setting, Warning,
};
use crate::inputs::{Cache, CacheArea, InputStore, PlanInputs};
use crate::process::{self, Command, clock, port, stop};
use crate::util::{Context, Error, Result, Sha256, files};
use crate::workload::trace::Trace;
use crate::workload::{self, Amount, LoadShape, Spec};
use crate::{engine, telemetry};

/// A signal to all processes of a job, as Slurm sends, may reach the engine this long before it reaches us.
pub const SIGNAL_LAG: Duration = Duration::from_millis(200);

/// What all launches of a run share, and none changes.
pub struct LaunchResources<'a> {
    pub host: &'a Host,
    pub inputs: &'a PlanInputs,
    pub cache: &'a Cache,
    pub checked: CheckedInputs,
    pub secrets: Secrets,
    /// The campaign's seed.
    pub seed: u64,
}

impl LaunchResources<'_> {
    pub fn make_scratch_folder(&self) -> Result<TempDir> {
        let path = self.cache.path(CacheArea::Work, "launch");
        tempfile::Builder::new().prefix("launch-").tempdir_in(files::make_parent(&path)?).cannot("create", &path)
    }
}

pub struct Launcher<'a> {
    pub resources: &'a LaunchResources<'a>,
    watch: InputWatch,
    page_cache: PageCache,
    build_query: BuildQuery,
    /// The path of `numactl`, if it is installed.
    numactl: Option<String>,
}

impl<'a> Launcher<'a> {
    pub fn new(resources: &'a LaunchResources<'a>, watch: InputWatch) -> Self {
        let numactl = process::which("numactl").and_then(|path| files::utf8(&path).ok());
        Self { resources, watch, page_cache: PageCache::default(), build_query: BuildQuery::default(), numactl }
    }

    /// Gets everything ready and writes the `launch-start`. The workload then starts the process itself.
    pub fn begin(
        &mut self,
        spec: &LaunchSpec,
        journal: &mut Journal<'_>,
        store: &mut InputStore<'_>,
    ) -> Result<LaunchContext<'a>> {
        let LaunchResources { host, inputs, checked, secrets, seed, .. } = self.resources;
        let ledger = journal.ledger();
        let cases = launch_cases(spec, ledger)?;
        let sending_time =
            cases.iter().map(|case| sending_time(case, ledger, inputs)).fold(Duration::ZERO, Duration::saturating_add);
        let time_limit = ledger.time_limit_of(cases[0].id);
        let config = &cases[0].config;
        let Some(adapter) = engine::adapter(&config.kind) else {
            return Err(Error::undecided(format!("this version of plan knows no engine of kind `{}`", config.kind)));
        };
        let starts_own_engine = config.remote.is_none();

        // The probe times a fixed piece of work on this machine, which says nothing about a server that may run on
        // another. It comes before the cooldown, so that the machine cools from the probe too.
        let probe = if starts_own_engine { telemetry::probe(host.cpus().len()) } else { None };
        let cooldown = cooldown::wait(&config.settings)?;
        let scratch = self.resources.make_scratch_folder()?;
        self.check_inputs_unchanged(&cases, ledger, store)?;
        // The model is dropped from the page cache if it was last read under another memory placement.
        let eviction = self.page_cache.prepare(checked.loaded_files(config), &config.binding, host);

        let references = self.bind_references(config, scratch.path())?;
        let command = self.engine_command(config, adapter, &references, scratch.path(), ledger.start.analysis);
        let model_files = ledger.graph.pins.models.get(config.model()).map(|pin| pin.files());
        let weights_digest = model_files.unwrap_or_default().first().map(|file| file.sha256);
        let mut recorded_env = command.env.clone();
        if !starts_own_engine {
            // This machine's variables do not reach such a server. Those of the graph go to a `command`.
            recorded_env.retain(|name, _| config.command.env.contains_key(name));
        }
        let start = LaunchStart {
            launch: spec.id,
            attempt: ledger.next_attempt(spec.id),
            block: spec.block,
            cases: spec.cases.clone(),
            references,
            argv: command.argv.clone(),
            env: secrets.scrub_all(recorded_env),
            secret_env: config.secret_env.clone(),
            probe,
            cooldown,
            eviction,
            // A server that was already running may have our prompts cached. The nonce makes them new to it.
            nonce: if starts_own_engine { None } else { Some(fresh_nonce()) },
            start_ns: clock::now_ns(),
        };
        journal.record(Record::LaunchStart(Box::new(secrets.anonymous_launch(&start, config))))?;

        // Only now that the command has been recorded does it get the secrets' values.
        let mut command = secrets.reveal(command);
        command.env.extend(secrets.values(&config.secret_env));
        let cpus = config.binding.cpus.clone().unwrap_or(host.cpus());
        Ok(LaunchContext {
            start,
            cases,
            adapter,
            command,
            seed: *seed,
            analysis: journal.ledger().start.analysis,
            weights_digest,
            cpus,
            inputs,
            checked,
            secrets,
            began: Instant::now(),
            sending_time,
            time_limit,
            oom_kills_before: telemetry::pressure::oom_kills(),
            sampler: OnceLock::new(),
            scratch,
        })
    }

    /// Writes the samples of some rounds of a launch that stays open, and the `commit` that makes them count.
    pub fn commit(
        &self,
        context: &LaunchContext<'_>,
        (rounds, visit): (Range<u64>, Option<LevelVisit>),
        mut outcome: CaseOutcome,
        measurements: Measurements,
        journal: &mut Journal<'_>,
    ) -> Result<()> {
        let end_ns = clock::now_ns();
        wait_for_signal_after_failure(std::slice::from_ref(&outcome))?;
        self.finish_outcome(&mut outcome, &measurements.samples);
        let files = journal.attach(measurements.attachments(&self.resources.secrets))?;
        self.record_samples(measurements.samples, journal)?;
        let commit = Commit {
            launch: context.start.launch,
            attempt: context.start.attempt,
            rounds,
            visit,
            end_ns,
            outcome,
            files,
        };
        journal.record(Record::Commit(Box::new(self.resources.secrets.scrub_all(commit))))
    }

    /// Writes the launch's remaining samples and its `launch-end`. Then fails if an input changed while it ran.
    pub fn end(
        &mut self,
        context: &LaunchContext<'_>,
        launch: LaunchOutcome,
        journal: &mut Journal<'_>,
        store: &mut InputStore<'_>,
    ) -> Result<()> {
        let secrets = &self.resources.secrets;
        let (readings, sensors) = context.finish_telemetry();
        let end_ns = clock::now_ns();
        let LaunchOutcome { exit, load_ns, observed, mut outcomes, logs, measurements } = launch;
        let mut observed = observed.without_unrecordable_counts();
        wait_for_signal_after_failure(&outcomes)?;
        self.build_query.complete(&mut observed, context);
        let inputs_unchanged = self.check_inputs_unchanged(&context.cases, journal.ledger(), store);
        for (outcome, case) in outcomes.iter_mut().zip(&context.cases) {
            self.finish_outcome(outcome, &measurements.samples);
            if outcome.failure.is_some() {
                continue;
            }
            if inputs_unchanged.is_err() {
                outcome.mismatches.push(Mismatch::of_changed_inputs());
            }
            self.add_launch_findings(outcome, &case.config, &observed, context);
            outcome.warnings.extend(exit.as_ref().and_then(campaign::exit_warning));
            for (_role, log) in &logs {
                outcome.warnings.extend(context.adapter.find_warnings_in_log(log));
            }
        }

        let mut attachments = measurements.attachments(secrets);
        for (role, log) in logs {
            attachments.push((role, secrets.scrub(&log).into()));
        }
        attachments.push(("telemetry", readings.into()));
        let files = journal.attach(attachments)?;
        self.record_samples(measurements.samples, journal)?;
        let end = LaunchEnd {
            launch: context.start.launch,
            attempt: context.start.attempt,
            end_ns,
            exit,
            load_ns,
            observed,
            sensors,
            retried: journal.ledger().calls_for_retry(context.start.launch, &outcomes),
            cases: outcomes,
            files,
        };
        journal.record(Record::LaunchEnd(Box::new(secrets.scrub_all(end))))?;
        inputs_unchanged
    }

    /// Fails if an input of these cases no longer matches its pin. Only one whose files were touched is hashed again.
    pub fn check_inputs_unchanged(
        &mut self,
        cases: &[LaunchCase],
        ledger: &Ledger,
        store: &mut InputStore<'_>,
    ) -> Result<()> {
        let inputs: Vec<InputName> = cases.iter().flat_map(|case| case.config.inputs()).collect();
        let checked = self.watch.check(&inputs, &ledger.graph.pins, store);
        checked.map_err(|error| error.about("an input changed during the campaign"))
    }

    /// Gives each placeholder of the case's commands its value for this launch: a path, or a free port.
    fn bind_references(&self, config: &CaseConfig, scratch: &Path) -> Result<BTreeMap<Reference, String>> {
        let mut values = self.resources.checked.paths_of(config);
        values.insert(Reference::Scratch, files::utf8(scratch)?);
        if config.starts_a_server() {
            let port = port::find_free()
                .map_err(|cause| Error::invalid(format!("cannot find a free loopback port: {cause}")))?;
            values.insert(Reference::Port, port.to_string());
        }
        Ok(values)
    }

    /// The command to execute, still without the values of secrets. `numactl` applies a binding if it is installed.
    fn engine_command(
        &self,
        config: &CaseConfig,
        adapter: &dyn engine::Adapter,
        references: &BTreeMap<Reference, String>,
        scratch: &Path,
        analysis: u32,
    ) -> Command {
        let mut container = self.resources.checked.container_for(config, scratch);
        if let Some(container) = &mut container {
            container.port = references.get(&Reference::Port).and_then(|port| port.parse().ok());
        }
        let mut command = Command::inheriting(engine::launch_argv(config, references), container);
        engine_environment::adapt_inherited(&mut command, config, references, analysis);
        if config.starts_a_server() {
            for (name, value) in adapter.server().launch_variables() {
                command.env.insert((*name).to_owned(), (*value).to_owned());
            }
        }
        command.env.extend(config.command.bind_env(references));
        if config.starts_a_custom_server() {
            command.folder = references.get(&Reference::Programs).cloned();
        } else {
            command.run_in(&self.resources.inputs.folder);
        }
        match &self.numactl {
            Some(numactl) if !config.binding.is_auto() && command.container.is_none() => {
                command.argv = [vec![numactl.clone()], config.binding.numactl_arguments(), command.argv].concat();
                command.wrapped = true;
            }
            _ => command.binding = config.binding.clone(),
        }
        command
    }

    /// Adds the case's samples among these to its count, and takes secrets out of its failure.
    fn finish_outcome(&self, outcome: &mut CaseOutcome, samples: &[Sample]) {
        outcome.samples += samples.iter().filter(|sample| sample.case == outcome.case).count() as u64;
        if let Some(failure) = &mut outcome.failure {
            failure.reason = self.resources.secrets.scrub(&failure.reason);
        }
    }

    /// Adds the ways in which the launch, or the machine around it, differed from what the plan asked for this case.
    pub fn add_launch_findings(
        &self,
        outcome: &mut CaseOutcome,
        config: &CaseConfig,
        observed: &Observed,
        context: &LaunchContext<'_>,
    ) {
        if let Some(path) = context.adapter.build_layout().system_config
            && context.command.container.is_none()
            && Path::new(path).exists()
        {
            let message = format!("{path} exists, and may have set what the plan leaves open");
            outcome.warnings.push(Warning::new("system-config", message));
        }
        campaign::add_launch_findings(outcome, config, &context.start, observed, self.resources.host);
    }

    pub fn record_samples(&self, samples: Vec<Sample>, journal: &mut Journal<'_>) -> Result<()> {
        for sample in samples {
            journal.record(Record::Sample(Box::new(self.resources.secrets.scrub_all(sample))))?;
        }
        Ok(())
    }
}

/// Looks up the launch's cases in the graph, and reads the workload of each.
fn launch_cases(spec: &LaunchSpec, ledger: &Ledger) -> Result<Vec<LaunchCase>> {
    let mut cases = Vec::new();
    for &id in &spec.cases {
        let Some(case) = ledger.case(id) else { return Err(Error::invalid(format!("the graph has no case {id}"))) };
        match Spec::parse(&case.config, &ledger.graph.pins) {
            Ok(workload) => cases.push(LaunchCase {
                id,
                config: case.config.clone(),
                workload,
                prompt_variant: workload::prompt_variant(&ledger.graph, case, ledger.start.analysis),
                plan_sets_temperature: case.key.settings.get(Setting::Temperature).is_some(),
            }),
            Err(cause) => return Err(Error::invalid(format!("the case `{}` cannot be run: {cause}", case.name))),
        }
    }
    Ok(cases)
}

/// Returns how long a case plans to send for, if that is set by a budget, a duration or a trace.
fn sending_time(case: &LaunchCase, ledger: &Ledger, inputs: &PlanInputs) -> Duration {
    let question = ledger.case(case.id).and_then(|case| ledger.graph.question(&case.key.phase));
    if let Some(search) = question.filter(|question| question.capacity_search().is_some()) {
        return search.budget();
    }
    let Some((served, stream)) = case.workload.served().zip(case.workload.stream()) else { return Duration::ZERO };
    match (stream.amount, served.load) {
        (Amount::Time(time), _) => time,
        (_, LoadShape::Recorded { speed }) => Trace::span(case.workload.recorded(&inputs.traces)).div_f64(speed),
        _ => Duration::ZERO,
    }
}

/// If a case has failed, waits for a moment, and returns an error if a signal reaches `plan` meanwhile. The same signal
/// has then probably ended the engine, which must not be recorded as a failure.
fn wait_for_signal_after_failure(outcomes: &[CaseOutcome]) -> Result<()> {
    if outcomes.iter().any(|outcome| outcome.failure.is_some()) {
        stop::sleep(SIGNAL_LAG)?;
    }
    Ok(())
}

/// A short text that no earlier launch has had.
fn fresh_nonce() -> String {
    Sha256::of(format!("{:?} {}", SystemTime::now(), std::process::id())).short()
}
