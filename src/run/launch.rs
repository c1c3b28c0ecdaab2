//! One launch, whatever its workload: bind the command, start it, and commit what happened.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::journal::Journal;
use super::page_cache::PageCache;
use super::watch::Watch;
use super::{Checked, Secrets, bench, served};
use crate::domain::{
    CaseOutcome, Context, Error, Failure, FailureKind, Mismatch, Observed, Reference, Result, Sample, Setting,
    Settings, Sha256, Value, Warning, Workload, files, text,
};
use crate::engine::{self, Adapter};
use crate::graph::{Case, Config, Launch};
use crate::host::Host;
use crate::manifest::{Area, Cache, Inputs, Store};
use crate::process::{self, Capture, Command, Ended, clock, port, stop};
use crate::record::{Files, LaunchEnd, LaunchStart, Record};

/// How long an engine has between SIGTERM and SIGKILL.
pub const STOP_GRACE: Duration = Duration::from_secs(10);

pub struct Launcher<'a> {
    host: &'a Host,
    inputs: &'a Inputs,
    cache: &'a Cache,
    checked: Checked,
    watch: Watch,
    secrets: Secrets,
    page_cache: PageCache,
    numactl: Option<String>,
}

/// What a workload is given.
pub struct Order<'a> {
    pub start: &'a LaunchStart,
    pub cases: &'a [Case],
    pub adapter: &'static dyn Adapter,
    pub command: Command,
    pub seed: u64,
    /// The digest of the model's first file.
    pub weights: Option<Sha256>,
    pub inputs: &'a Inputs,
    pub checked: &'a Checked,
    pub secrets: &'a Secrets,
    began: Instant,
    timeout: Duration,
}

/// What a workload gives back.
#[derive(Default)]
pub struct Happened {
    pub exit: Option<Ended>,
    pub load_ns: Option<u64>,
    pub observed: Observed,
    pub samples: Vec<Sample>,
    /// One for each case. Sample counts and mismatches of settings are filled in here.
    pub outcomes: Vec<CaseOutcome>,
    /// Attachments by role, which may hold secrets.
    pub texts: Vec<(&'static str, String)>,
    /// Attachments of JSON lines, which must agree with the samples and so are stored as they are.
    pub answers: String,
    pub chunks: String,
}

/// The end of a log, to follow a failure's reason.
pub fn log_end(log: &str) -> String {
    match text::tail(log, 3) {
        words if words.is_empty() => ", with nothing in its log".to_owned(),
        words => format!("; its log ends: {}", words.replace('\n', " | ")),
    }
}

impl Order<'_> {
    pub fn port(&self) -> u16 {
        self.start.references.get(&Reference::Port).and_then(|port| port.parse().ok()).unwrap_or(0)
    }

    /// Of the server's API.
    pub fn url(&self) -> String {
        self.cases[0]
            .config
            .remote
            .as_ref()
            .map_or_else(|| format!("http://127.0.0.1:{}/v1", self.port()), |remote| remote.url.clone())
    }

    pub fn capture(&self) -> Result<(Capture, std::io::PipeWriter)> {
        Capture::start().map_err(|cause| Error::invalid(format!("cannot capture an engine's output: {cause}")))
    }

    /// The failure, once the launch's deadline has passed.
    pub fn overdue(&self) -> Option<Failure> {
        let reason = || format!("the launch passed its launch-timeout of {}", humantime::format_duration(self.timeout));
        (self.began.elapsed() > self.timeout).then(|| Failure::new(FailureKind::Timeout, reason()))
    }

    pub fn failed(&self, failure: &Failure) -> Vec<CaseOutcome> {
        self.cases
            .iter()
            .map(|case| CaseOutcome { failure: Some(failure.clone()), ..CaseOutcome::new(case.id) })
            .collect()
    }

    /// Why the engine ended badly, in its own words if it had any.
    pub fn explain(&self, ended: &Ended, log: &str) -> Failure {
        match self.adapter.failure(log) {
            Some(failure) => Failure { reason: format!("{} ({ended})", failure.reason), ..failure },
            None => Failure::new(FailureKind::Crash, format!("{ended}{}", log_end(log))),
        }
    }
}

impl<'a> Launcher<'a> {
    pub fn new(
        host: &'a Host,
        inputs: &'a Inputs,
        cache: &'a Cache,
        checked: Checked,
        watch: Watch,
        secrets: Secrets,
    ) -> Self {
        let numactl = process::which("numactl").and_then(|path| files::utf8(&path).ok());
        Self { host, inputs, cache, checked, watch, secrets, page_cache: PageCache::default(), numactl }
    }

    pub fn launch(&mut self, launch: &Launch, journal: &mut Journal<'_>, store: &mut Store<'_>) -> Result<()> {
        let graph = &journal.ledger.graph;
        let cases: Vec<Case> = launch.cases.iter().map(|position| graph.cases[*position].clone()).collect();
        let config = &cases[0].config;
        let kind = &config.kind;
        let adapter = engine::adapter(kind)
            .ok_or_else(|| Error::undecided(format!("this plan knows no engine of kind `{kind}`")))?;

        stop::sleep(config.settings.duration(Setting::Cooldown).unwrap_or_default())?;
        let work = self.cache.path(Area::Work, "launch");
        let scratch = tempfile::Builder::new()
            .prefix("launch-")
            .tempdir_in(files::make_parent(&work)?)
            .cannot("create", &work)?;
        let items: Vec<_> = cases.iter().flat_map(|case| case.config.items()).collect();
        let changed = |error: Error| error.about("an input changed during the campaign");
        self.watch.check(&items, &graph.pins, store).map_err(changed)?;
        let eviction = self.page_cache.prepare(self.checked.files(config.model()), &config.binding, self.host);
        let mut references = BTreeMap::new();
        if config.remote.is_none() {
            references.insert(Reference::Scratch, files::utf8(scratch.path())?);
            references.extend(
                config
                    .references()
                    .into_iter()
                    .filter_map(|(reference, item)| Some((reference, self.checked.place(&item)?.clone()))),
            );
        }
        if config.remote.is_none() && config.workload != Workload::Bench {
            let port =
                port::free().map_err(|cause| Error::invalid(format!("cannot find a free loopback port: {cause}")))?;
            references.insert(Reference::Port, port.to_string());
        }
        let (seed, weights) =
            (graph.seed, graph.pins.models.get(config.model()).and_then(|pin| Some(pin.files().first()?.sha256)));

        let mut command = self.command(config, &references);
        let start = LaunchStart {
            launch: launch.number,
            attempt: 0,
            block: launch.block,
            cases: cases.iter().map(|case| case.id).collect(),
            references,
            argv: command.argv.clone(),
            env: if config.remote.is_none() { command.env.clone() } else { BTreeMap::new() },
            secret_env: config.secret_env.clone(),
            eviction,
            nonce: config
                .remote
                .as_ref()
                .map(|_| Sha256::of(format!("{:?} {}", std::time::SystemTime::now(), std::process::id())).short()),
            start_ns: clock::now_ns(),
        };
        journal.record(Record::LaunchStart(Box::new(start.clone())))?;
        command.env.extend(self.secrets.values(&config.secret_env));
        let timeout = config.settings.duration(Setting::LaunchTimeout).unwrap_or(Duration::MAX);
        let (inputs, checked, secrets) = (self.inputs, &self.checked, &self.secrets);
        let order = Order {
            start: &start,
            cases: &cases,
            adapter,
            command,
            seed,
            weights,
            inputs,
            checked,
            secrets,
            began: Instant::now(),
            timeout,
        };
        let happened = match config.workload {
            Workload::Bench => bench::run(&order)?,
            Workload::Synthetic | Workload::Tasks => served::run(&order)?,
        };
        // A signal to the whole job may be what ended the engine, and that is not its failure.
        if happened.outcomes.iter().any(|outcome| outcome.failure.is_some()) {
            stop::check()?;
        }
        // What changed under a running engine is not what the pins describe.
        let intact = self.watch.check(&items, &journal.ledger.graph.pins, store);
        self.commit(&order, happened, intact.is_ok(), journal)?;
        intact.map_err(changed)
    }

    fn command(&self, config: &Config, references: &BTreeMap<Reference, String>) -> Command {
        let mut env = process::inherited_environment();
        env.retain(|name, _| !config.secret_env.contains(name));
        env.extend(config.command.bind_env(references));
        let mut command = Command::new(config.command.bind_argv(references), env);
        command.folder = Some(self.inputs.folder.clone());
        match self.numactl.as_ref().filter(|_| !config.binding.is_auto()) {
            Some(numactl) => {
                command.argv = [vec![numactl.clone()], config.binding.numactl_arguments(), command.argv].concat();
                command.wrapped = true;
            }
            None => command.binding = config.binding.clone(),
        }
        command
    }

    fn commit(&self, order: &Order<'_>, happened: Happened, intact: bool, journal: &mut Journal<'_>) -> Result<()> {
        let Happened { exit, load_ns, observed, samples, mut outcomes, texts, answers, chunks } = happened;
        let end_ns = clock::now_ns();
        let stayed = order
            .start
            .eviction
            .as_ref()
            .is_some_and(|eviction| eviction.resident_bytes.is_some_and(|resident| resident > eviction.bytes / 10));
        for (outcome, case) in outcomes.iter_mut().zip(order.cases) {
            outcome.samples = samples.iter().filter(|sample| sample.case == case.id).count() as u64;
            if let Some(failure) = &mut outcome.failure {
                failure.reason = self.secrets.scrub(&failure.reason);
                continue;
            }
            let (mismatches, warnings) = engine::compare(&asked(case, &observed), &case.config.binding, &observed);
            if !intact {
                outcome.mismatches.push(Mismatch::new(
                    "inputs",
                    "the pinned files",
                    "one that was written to during the launch",
                ));
            }
            if let Some(path) = order.adapter.layout().system_config.filter(|path| std::path::Path::new(path).exists())
            {
                outcome.warnings.push(Warning::new(
                    "system-config",
                    format!("{path} exists, and may have set what the plan leaves open"),
                ));
            }
            outcome.mismatches.extend(mismatches);
            outcome.warnings.extend(warnings);
            if stayed && self.host.nodes.len() > 1 {
                outcome.warnings.push(Warning::new(
                    "not-evicted",
                    "the model stayed in the page cache, perhaps on another node; is it in tmpfs, or in use?",
                ));
            }
        }
        let mut files = Files::new();
        let texts = texts
            .into_iter()
            .map(|(role, text)| (role, self.secrets.scrub(&text)))
            .chain([("answers", answers), ("chunks", chunks)]);
        for (role, text) in texts.filter(|(_, text)| !text.is_empty()) {
            files.insert(role.to_owned(), journal.attach(&text)?);
        }
        samples.into_iter().try_for_each(|sample| journal.record(Record::Sample(Box::new(sample))))?;
        let LaunchStart { launch, attempt, .. } = *order.start;
        journal.record(Record::LaunchEnd(Box::new(LaunchEnd {
            launch,
            attempt,
            end_ns,
            exit,
            load_ns,
            observed,
            cases: outcomes,
            files,
        })))
    }
}

/// The settings to hold the engine to. A context is only a lower bound if we chose it or did not start the server.
fn asked(case: &Case, observed: &Observed) -> Settings {
    let mut settings = case.config.settings.clone();
    let chosen_by_us = case.key.settings.get(Setting::Context).is_none();
    let ample = case.config.remote.is_some() && observed.context >= settings.int(Setting::Context);
    if let Some(context) = observed.context.filter(|_| case.config.workload.is_served() && (chosen_by_us || ample)) {
        settings.set(Setting::Context, Value::Int(context));
    }
    settings
}
