//! Recording each case of a served launch as soon as it is over, and a stream as it goes, so
//! that stopping the run does not lose it.
//!
//! # What a stopped launch keeps
//!
//! | Workload | Stopped by | Kept |
//! |---|---|---|
//! | `synthetic`, `tasks` | Ctrl-C, SIGTERM | Each finished case, and the requests of the current one up to the first that was not answered, rounded down to a multiple of `concurrency` |
//! | `synthetic`, `tasks` | `kill -9`, a power cut, a full disk | Each finished case |
//! | A [stream](traffic.md#long-runs) | Anything | Every request that had ended, but for the last four seconds after `kill -9` |
//! | `bench`, `command` | Anything | Nothing: the launch is repeated |
//!
//! A request that the stop made fail is no failure, and is sent again. So is a case that failed as a whole. `--resume`
//! starts the engine again, and repeats the warm-up of a case that it continues. That case's parts count as one launch:
//! a round's rate is the work of all parts over the time of all, and the divided round has no `round_s`. Under a
//! `rate`, the second part starts with an empty queue, so an overloaded server looks better than it would have.
//!
//! A case with kept requests gets the warning `interrupted-launch`. For that launch it has no `peak_rss_bytes` or
//! `joules_per_token`, and the stopped attempt leaves no telemetry or log. A run that was begun with analysis version 1
//! repeats the whole launch.

use super::context::{LaunchCase, LaunchContext};
use super::journal::Journal;
use super::launcher::Launcher;
use super::outcome::Measurements;
use super::server::ServerHandle;
use crate::format::{CaseOutcome, Checkpoint, FIRST_ANALYSIS, Installment, Record};
use crate::inputs::InputStore;
use crate::process::clock;
use crate::util::Result;
use crate::workload::Portion;

/// Writes the records that come between the start and the end of one launch.
pub struct CaseRecorder<'run, 'a, 'journal, 'store> {
    pub context: &'run LaunchContext<'a>,
    pub launcher: &'run mut Launcher<'a>,
    pub journal: &'run mut Journal<'journal>,
    pub store: &'run mut InputStore<'store>,
}

impl CaseRecorder<'_, '_, '_, '_> {
    /// How many of the case's measured requests count from interrupted attempts at this launch.
    pub fn already_measured(&self, case: &LaunchCase) -> u64 {
        self.journal.ledger().already_measured(self.context.start.launch, case.id)
    }

    /// What a stream has yet to send in this launch, or `None` if the case is no stream.
    pub fn portion(&self, case: &LaunchCase) -> Option<Portion> {
        self.journal.ledger().open_case(self.context.start.launch, case.id)?.portion()
    }

    /// Writes the latest samples of a stream, and the installment that makes them count. Any failure is left out.
    pub fn write_installment(&mut self, outcome: CaseOutcome, mut measurements: Measurements) -> Result<()> {
        let context = self.context;
        let (readings, sensors) = context.take_telemetry();
        let end_ns = clock::now_ns();
        let mut outcome = CaseOutcome { failure: None, ..outcome };
        self.write_samples(&mut outcome, &mut measurements)?;
        let mut attachments = measurements.attachments(context.secrets);
        attachments.push(("telemetry", readings.into()));
        let files = self.journal.attach(attachments)?;
        let (launch, attempt) = (context.start.launch, context.start.attempt);
        let installment = Installment { launch, attempt, end_ns, sensors, outcome, files };
        self.journal.record(Record::Installment(Box::new(context.secrets.scrub_all(installment))))
    }

    /// Whether the run has checkpoints. One that the first release began goes on without them.
    pub fn writes_checkpoints(&self) -> bool {
        self.context.analysis > FIRST_ANALYSIS
    }

    /// Takes the samples out of a case's measurements, writes them, and counts them in its outcome.
    pub fn write_samples(&mut self, outcome: &mut CaseOutcome, measurements: &mut Measurements) -> Result<()> {
        let samples = std::mem::take(&mut measurements.samples);
        outcome.samples += samples.len() as u64;
        self.launcher.record_samples(samples, self.journal)
    }

    /// Writes the checkpoint of a case whose samples have been written, with the findings that the launch's end would
    /// give it now. There is none if an input has changed, which the launch's end or `--resume` then reports.
    pub fn write_checkpoint(
        &mut self,
        case: &LaunchCase,
        mut outcome: CaseOutcome,
        measurements: &Measurements,
        server: &ServerHandle,
    ) -> Result<()> {
        let context = self.context;
        let cases = std::slice::from_ref(case);
        if self.launcher.check_inputs_unchanged(cases, self.journal.ledger(), self.store).is_err() {
            return Ok(());
        }
        let observed = server.observe(context);
        self.launcher.add_launch_findings(&mut outcome, &case.config, &observed, context);
        let checkpoint = Checkpoint {
            launch: context.start.launch,
            attempt: context.start.attempt,
            end_ns: clock::now_ns(),
            load_ns: server.load_ns,
            observed,
            outcome,
            files: self.journal.attach(measurements.attachments(context.secrets))?,
        };
        self.journal.record(Record::Checkpoint(Box::new(context.secrets.scrub_all(checkpoint))))
    }
}
