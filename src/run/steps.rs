//! The runner's loop: ask the policy for the next step, take it, and record it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::checkpoints::CaseRecorder;
use super::context::LaunchContext;
use super::journal::Journal;
use super::launcher::Launcher;
use super::logits::ReferenceLogits;
use super::served::{self, ServedLaunch};
use super::{bench, command, quality, tuning};
use crate::campaign::{Decision, LaunchSpec, Step};
use crate::format::{CaseId, LaunchId, LevelVisit, Record, Workload};
use crate::inputs::InputStore;
use crate::util::{Error, Result};

/// A server that stays up between steps. Fields are dropped in order, so `served` stops the server before `context`
/// removes its scratch folder.
struct KeptLaunch<'a> {
    served: ServedLaunch<'a>,
    context: LaunchContext<'a>,
}

struct StepRunner<'a, 'run, 'journal, 'store> {
    launcher: Launcher<'a>,
    journal: &'run mut Journal<'journal>,
    store: &'run mut InputStore<'store>,
    kept: BTreeMap<LaunchId, KeptLaunch<'a>>,
    logits: ReferenceLogits,
}

/// Takes steps until the policy is done. After an error, every engine that is still up is killed.
pub fn take_all(launcher: Launcher<'_>, journal: &mut Journal<'_>, store: &mut InputStore<'_>) -> Result<()> {
    let mut runner = StepRunner { launcher, journal, store, kept: BTreeMap::new(), logits: ReferenceLogits::default() };
    let mut case_maker = None;
    loop {
        match runner.journal.next_step() {
            Step::Launch(spec) => runner.run_whole_launch(&spec)?,
            Step::Start(spec) => runner.start_server(&spec)?,
            Step::Measure { launch, case, rounds, visit } => runner.measure(launch, case, rounds, visit)?,
            Step::Stop(launch) => runner.stop_server(launch)?,
            Step::Decide(Decision::Winner(selection)) => runner.journal.record(Record::Selection(selection))?,
            Step::Decide(Decision::Answer(answer)) => runner.journal.record(Record::Answer(answer))?,
            Step::AddCase(request) => tuning::add_case(&request, &mut case_maker, runner.journal)?,
            Step::CompareAnswers(cases) => tuning::compare_answers(cases, runner.journal)?,
            Step::Done => return Ok(()),
        }
    }
}

impl StepRunner<'_, '_, '_, '_> {
    /// Starts an engine, measures all planned rounds, stops it, and writes the launch's records.
    fn run_whole_launch(&mut self, spec: &LaunchSpec) -> Result<()> {
        let ledger = self.journal.ledger();
        let logits = match ledger.case(spec.cases[0]) {
            Some(case) => {
                self.logits.provide(&case.config, &ledger.graph, self.launcher.resources, self.store.progress())?
            }
            None => None,
        };
        let context = self.launcher.begin(spec, self.journal, self.store)?;
        let outcome = match context.config().workload {
            Workload::Bench => bench::run(&context, self.journal.observer)?,
            Workload::Synthetic | Workload::Tasks | Workload::Trace => served::run(CaseRecorder {
                context: &context,
                launcher: &mut self.launcher,
                journal: self.journal,
                store: self.store,
            })?,
            Workload::Command => command::run(&context)?,
            Workload::Quality => quality::run(&context, logits)?,
        };
        self.launcher.end(&context, outcome, self.journal, self.store)
    }

    /// Pauses every open server but this launch's, and lets that one go on. An idle engine may still spin.
    fn give_the_machine_to(&mut self, launch: LaunchId) {
        for (id, kept) in &mut self.kept {
            kept.served.set_paused(*id != launch);
        }
    }

    fn start_server(&mut self, spec: &LaunchSpec) -> Result<()> {
        self.give_the_machine_to(spec.id);
        let context = self.launcher.begin(spec, self.journal, self.store)?;
        let served = ServedLaunch::start(&context)?;
        self.kept.insert(spec.id, KeptLaunch { served, context });
        Ok(())
    }

    /// Measures some rounds of a case on a server that is kept open, and writes their samples and their `commit`.
    fn measure(&mut self, launch: LaunchId, case: CaseId, rounds: Range<u64>, visit: Option<LevelVisit>) -> Result<()> {
        self.give_the_machine_to(launch);
        let KeptLaunch { served, context } = self.kept.get_mut(&launch).ok_or_else(|| not_open(launch))?;
        let (outcome, measurements) =
            served.measure(context, case, rounds.clone(), visit.as_ref(), self.journal.ledger())?;
        self.launcher.commit(context, (rounds, visit), outcome, measurements, self.journal)
    }

    fn stop_server(&mut self, launch: LaunchId) -> Result<()> {
        self.give_the_machine_to(launch);
        let KeptLaunch { served, context } = self.kept.remove(&launch).ok_or_else(|| not_open(launch))?;
        let outcome = served.stop(&context);
        self.launcher.end(&context, outcome, self.journal, self.store)
    }
}

fn not_open(launch: LaunchId) -> Error {
    Error::invalid(format!("the policy asks for launch {launch}, which is not open"))
        .help("this is a bug in plan; please report it")
}
