//! One launch, whatever its workload: bind the command, start it, and commit what happened.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::journal::Journal;
use super::page_cache::PageCache;
use super::{Checked, Secrets, bench};
use crate::domain::{
    CaseOutcome, Context, Error, Failure, FailureKind, Observed, Reference, Result, Sample, Setting, Warning, Workload,
    files, text,
};
use crate::engine::{self, Adapter};
use crate::graph::{Case, Config, Launch};
use crate::host::Host;
use crate::manifest::{Area, Cache, Inputs};
use crate::process::{self, Command, Ended, clock, stop};
use crate::record::{Files, LaunchEnd, LaunchStart, Record};

/// How long an engine has between SIGTERM and SIGKILL.
pub const STOP_GRACE: Duration = Duration::from_secs(10);

pub struct Launcher<'a> {
    host: &'a Host,
    inputs: &'a Inputs,
    cache: &'a Cache,
    checked: Checked,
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
    /// Attachments by role.
    pub texts: Vec<(&'static str, String)>,
}

impl Order<'_> {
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
        match (self.adapter.failure(log), text::tail(log, 3)) {
            (Some(failure), _) => Failure { reason: format!("{} ({ended})", failure.reason), ..failure },
            (None, words) if words.is_empty() => {
                Failure::new(FailureKind::Crash, format!("{ended}, with nothing in its log"))
            }
            (None, words) => {
                Failure::new(FailureKind::Crash, format!("{ended}; its log ends: {}", words.replace('\n', " | ")))
            }
        }
    }
}

impl<'a> Launcher<'a> {
    pub fn new(host: &'a Host, inputs: &'a Inputs, cache: &'a Cache, checked: Checked, secrets: Secrets) -> Self {
        let numactl = process::which("numactl").and_then(|path| files::utf8(&path).ok());
        Self { host, inputs, cache, checked, secrets, page_cache: PageCache::default(), numactl }
    }

    pub fn launch(&mut self, launch: &Launch, journal: &mut Journal<'_>) -> Result<()> {
        let graph = &journal.ledger.graph;
        let cases: Vec<Case> = launch.cases.iter().map(|position| graph.cases[*position].clone()).collect();
        let config = &cases[0].config;
        let kind = graph.engines.get(config.engine()).map_or("", |engine| &engine.kind);
        let adapter = engine::adapter(kind)
            .ok_or_else(|| Error::undecided(format!("this plan knows no engine of kind `{kind}`")))?;

        stop::sleep(config.settings.duration(Setting::Cooldown).unwrap_or_default())?;
        let work = self.cache.path(Area::Work, "launch");
        let scratch = tempfile::Builder::new()
            .prefix("launch-")
            .tempdir_in(files::make_parent(&work)?)
            .cannot("create", &work)?;
        let model = self.checked.models.get(config.model());
        let eviction = model.and_then(|model| self.page_cache.prepare(&model.files, &config.binding, self.host));
        let mut references = BTreeMap::from([(Reference::Scratch, files::utf8(scratch.path())?)]);
        references
            .extend(self.checked.engines.get(config.engine()).map(|folder| (Reference::Programs, folder.clone())));
        references.extend(model.map(|model| (Reference::Model, model.entry.clone())));

        let mut command = self.command(config, &references);
        let start = LaunchStart {
            launch: launch.number,
            attempt: 0,
            block: launch.block,
            cases: cases.iter().map(|case| case.id).collect(),
            references,
            argv: command.argv.clone(),
            env: command.env.clone(),
            secret_env: config.secret_env.clone(),
            eviction,
            start_ns: clock::now_ns(),
        };
        journal.record(Record::LaunchStart(Box::new(start.clone())))?;
        command.env.extend(self.secrets.values(&config.secret_env));
        let timeout = config.settings.duration(Setting::LaunchTimeout).unwrap_or(Duration::MAX);
        let order = Order { start: &start, cases: &cases, adapter, command, began: Instant::now(), timeout };
        let happened = match config.workload {
            Workload::Bench => bench::run(&order)?,
        };
        // A signal to the whole job may be what ended the engine, and that is not its failure.
        if happened.outcomes.iter().any(|outcome| outcome.failure.is_some()) {
            stop::check()?;
        }
        self.commit(&order, happened, journal)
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

    fn commit(&self, order: &Order<'_>, happened: Happened, journal: &mut Journal<'_>) -> Result<()> {
        let Happened { exit, load_ns, observed, samples, mut outcomes, texts } = happened;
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
            let (mismatches, warnings) = engine::compare(&case.config.settings, &case.config.binding, &observed);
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
        for (role, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
            files.insert(role.to_string(), journal.attach(&self.secrets.scrub(text))?);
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
