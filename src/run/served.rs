//! The workloads in which our client sends requests: measuring a launch's cases against its one server.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use super::checkpoints::CaseRecorder;
use super::context::{LaunchCase, LaunchContext};
use super::launcher::SIGNAL_LAG;
use super::outcome::{LaunchOutcome, Measurements};
use super::server::ServerHandle;
use super::{cut_short, requests};
use crate::campaign::Ledger;
use crate::client::{CaseCircumstances, CaseSession, MeasuredRounds, ServedCase, StreamOrder, VisitLimits};
use crate::format::{CaseId, CaseOutcome, LevelVisit, RequestSample, Setting};
use crate::metrics::{MetricBasis, level};
use crate::process::{self, stop};
use crate::util::{Error, Result};
use crate::workload::{Portion, Seeds, Spec};

/// After failed requests we wait this long for the server to die, so that its death can explain them.
const DEATH_PATIENCE: Duration = Duration::from_millis(1500);

/// Starts the server, measures the planned rounds of each case in turn, and stops it. Each case's samples are recorded
/// as soon as it is over, so the result has only their attachments.
pub fn run(mut recorder: CaseRecorder<'_, '_, '_, '_>) -> Result<LaunchOutcome> {
    let context = recorder.context;
    let mut launch = ServedLaunch::start(context)?;
    let mut measurements = Measurements::default();
    let mut outcomes = Vec::new();
    // This many leading cases were over before the server failed. The later ones share its failure, if it has one.
    let mut unaffected_cases = 0;
    for case in &context.cases {
        if launch.server.failure.is_some() {
            break;
        }
        stop::check().map_err(|signal| launch.server.stop_for(signal))?;
        // Stopping the server may take longer than a scheduler waits before it kills us, so the records come first.
        let measured = match recorder.portion(case) {
            Some(portion) => launch.record_stream(&mut recorder, case, portion)?,
            None => launch.record_rounds(&mut recorder, case)?,
        };
        launch.sessions.remove(&case.id);
        if let Some(signal) = measured.signal {
            return Err(launch.server.stop_for(signal));
        }
        if !measured.lost_the_server {
            unaffected_cases += 1;
        }
        outcomes.push(measured.outcome);
        measurements.append(measured.measurements);
    }

    // This has an outcome for every case, with the server's failure if any. Cases that were never reached keep theirs.
    let mut stopped = launch.stop(context);
    for (position, mut outcome) in outcomes.into_iter().enumerate() {
        if position >= unaffected_cases {
            outcome.failure = stopped.outcomes[position].failure.take();
        }
        stopped.outcomes[position] = outcome;
    }
    Ok(LaunchOutcome { measurements, ..stopped })
}

/// A server, and the cases that are being measured on it.
pub struct ServedLaunch<'a> {
    server: ServerHandle,
    /// What the client keeps of each case from one set of rounds to the next, such as its prompts' prefixes.
    sessions: HashMap<CaseId, CaseSession<'a>>,
    /// Whether any case has begun to send requests.
    has_been_used: bool,
}

struct MeasuredCase {
    outcome: CaseOutcome,
    measurements: Measurements,
    /// Whether something went wrong with the case, and the server then turned out to have failed.
    lost_the_server: bool,
    /// The signal that asked `plan` to stop, if one did. The measurements then have only the requests that count.
    signal: Option<Error>,
}

impl<'a> ServedLaunch<'a> {
    /// Starts or finds the server, and waits until it is ready. If it never is, that is no error here, but becomes the
    /// failure of the launch's cases.
    pub fn start(context: &LaunchContext<'a>) -> Result<Self> {
        Ok(Self { server: ServerHandle::start(context)?, sessions: HashMap::new(), has_been_used: false })
    }

    /// Measures some rounds of one case, and leaves the server up. If the server has failed, so does the case.
    pub fn measure(
        &mut self,
        context: &LaunchContext<'a>,
        case: CaseId,
        rounds: Range<u64>,
        visit: Option<&LevelVisit>,
        ledger: &Ledger,
    ) -> Result<(CaseOutcome, Measurements)> {
        let Some(case) = context.cases.iter().find(|own| own.id == case) else {
            return Err(Error::invalid(format!("launch {} has no case {case}", context.start.launch)));
        };
        // The server may have died while it waited for its turn.
        self.server.check_process(context, Duration::ZERO)?;
        if let Some(failure) = &self.server.failure {
            let outcome = CaseOutcome { failure: Some(failure.clone()), ..CaseOutcome::new(case.id) };
            return Ok((outcome, Measurements::default()));
        }
        let mut measured = match (visit, case.workload.stream()) {
            (Some(visit), _) => self.measure_visit(context, case, rounds.start, visit, ledger)?,
            (None, Some(stream)) => {
                let portion = Portion::new(0, stream.amount);
                let order = StreamOrder { portion, first_round: rounds.start, visit: None, hand_over: None };
                self.measure_stream(context, case, &order, || Ok(()))?
            }
            (None, None) => self.measure_rounds(context, case, rounds, 0)?,
        };
        if let Some(signal) = measured.signal {
            return Err(self.server.stop_for(signal));
        }
        if measured.lost_the_server {
            measured.outcome.failure = self.server.failure.clone();
        }
        Ok((measured.outcome, measured.measurements))
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.server.set_paused(paused);
    }

    /// Stops the server. If it failed, every case of the result has that failure.
    pub fn stop(self, context: &LaunchContext<'_>) -> LaunchOutcome {
        self.server.stop(context)
    }

    /// Measures all planned rounds of a case, and writes their samples and their checkpoint.
    fn record_rounds(
        &mut self,
        recorder: &mut CaseRecorder<'_, 'a, '_, '_>,
        case: &LaunchCase,
    ) -> Result<MeasuredCase> {
        let already_measured = recorder.already_measured(case);
        let mut measured =
            self.measure_rounds(recorder.context, case, case.workload.planned_rounds(), already_measured)?;
        recorder.write_samples(&mut measured.outcome, &mut measured.measurements)?;
        // A case that failed is measured again if the launch never ends.
        let is_worth_keeping =
            measured.outcome.samples > 0 && measured.outcome.failure.is_none() && !measured.lost_the_server;
        if recorder.writes_checkpoints() && is_worth_keeping {
            recorder.write_checkpoint(case, measured.outcome.clone(), &measured.measurements, &self.server)?;
        }
        Ok(measured)
    }

    /// Measures a stream, and writes its installments as it goes. The result has only its failure.
    fn record_stream(
        &mut self,
        recorder: &mut CaseRecorder<'_, 'a, '_, '_>,
        case: &LaunchCase,
        portion: Portion,
    ) -> Result<MeasuredCase> {
        let context = recorder.context;
        // The client holds back if more than one installment is waiting to be written.
        let (outbox, inbox) = mpsc::sync_channel(1);
        let hand_over = |measured| drop(outbox.send(measured));
        let abort = self.server.endpoint.client.abort.clone();
        let mut write_waiting = || {
            let Ok(mut measured): std::result::Result<MeasuredRounds, _> = inbox.try_recv() else { return Ok(()) };
            let has_failures = measured.requests.iter().any(|request| cut_short::may_be_cut_off(&request.sample));
            if has_failures && stop::sleep(SIGNAL_LAG).is_err() {
                cut_short::keep_answered_of_stream(&mut measured, abort.reason().as_deref());
            }
            let (outcome, measurements) = requests::into_measurements(measured, context);
            recorder.write_installment(outcome, measurements)
        };
        let order = StreamOrder { portion, first_round: 0, visit: None, hand_over: Some(&hand_over) };
        let last = self.measure_stream(context, case, &order, &mut write_waiting)?;
        write_waiting()?;

        let outcome = CaseOutcome { failure: last.outcome.failure.clone(), ..CaseOutcome::new(case.id) };
        recorder.write_installment(last.outcome, last.measurements)?;
        if outcome.failure.is_none() && last.signal.is_none() && !last.lost_the_server {
            recorder.write_checkpoint(case, outcome.clone(), &Measurements::default(), &self.server)?;
        }
        Ok(MeasuredCase { outcome, measurements: Measurements::default(), ..last })
    }

    /// Sends one visit of a capacity search.
    fn measure_visit(
        &mut self,
        context: &LaunchContext<'a>,
        case: &LaunchCase,
        round: u64,
        visit: &LevelVisit,
        ledger: &Ledger,
    ) -> Result<MeasuredCase> {
        let config = case.config.at_level(visit.value);
        let spec = Spec::parse(&config, &ledger.graph.pins).map_err(|cause| Error::invalid(cause.to_string()))?;
        let seeds = Seeds::new(context.seed, &config.settings, case.prompt_variant);
        self.session(context, case)?.0.change_level(spec, config.settings.clone(), seeds);

        let basis = MetricBasis { settings: &config.settings, analysis: context.analysis };
        let is_miss = |request: &RequestSample| level::is_miss(request, basis);
        let time_limit = Duration::from_millis(visit.time_limit_ms);
        let limits = VisitLimits { is_miss: &is_miss, most_misses: visit.most_misses, time_limit };
        let order =
            StreamOrder { portion: Portion::of_visit(visit), first_round: round, visit: Some(limits), hand_over: None };
        self.measure_stream(context, case, &order, || Ok(()))
    }

    /// Sends a stream, and calls `meanwhile` again and again while it does.
    fn measure_stream(
        &mut self,
        context: &LaunchContext<'a>,
        case: &LaunchCase,
        order: &StreamOrder<'_>,
        meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<MeasuredCase> {
        let (session, server) = self.session(context, case)?;
        server.read_metrics(context);
        let (measured, signal) =
            server.watch_until_signal(context, |runtime| session.stream(runtime, order), meanwhile);
        Ok(self.explain(context, case, measured, signal, cut_short::keep_answered_of_stream))
    }

    /// Sends the rounds, less the requests that are `already_measured`.
    fn measure_rounds(
        &mut self,
        context: &LaunchContext<'a>,
        case: &LaunchCase,
        rounds: Range<u64>,
        already_measured: u64,
    ) -> Result<MeasuredCase> {
        let (session, server) = self.session(context, case)?;
        server.read_metrics(context);
        let measuring = session.measure(rounds, already_measured);
        let (measured, signal) = server.watch_until_signal(context, |runtime| runtime.block_on(measuring), || Ok(()));
        Ok(self.explain(context, case, measured, signal, |measured, abort_reason| {
            if let Some(spec) = case.workload.served() {
                cut_short::keep_answered(measured, spec, already_measured, abort_reason);
            }
        }))
    }

    /// Returns the case's session, which it opens the first time, and the server.
    fn session(
        &mut self,
        context: &LaunchContext<'a>,
        case: &LaunchCase,
    ) -> Result<(&mut CaseSession<'a>, &mut ServerHandle)> {
        let session = match self.sessions.entry(case.id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(open_session(&mut self.server, context, case, self.has_been_used)?),
        };
        self.has_been_used = true;
        Ok((session, &mut self.server))
    }

    /// Finds out why, if anything went wrong with what was measured. After a signal, `keep_answered` is given the
    /// requests and the reason with which they were aborted.
    fn explain(
        &mut self,
        context: &LaunchContext<'a>,
        case: &LaunchCase,
        mut measured: MeasuredRounds,
        mut signal: Option<Error>,
        keep_answered: impl FnOnce(&mut MeasuredRounds, Option<&str>),
    ) -> MeasuredCase {
        self.server.read_metrics(context);
        // Give the heap that the requests took back to the kernel, since the engine shares this machine's memory.
        process::return_memory();

        let has_failed_requests = measured.requests.iter().any(|request| request.sample.error.is_some());
        let went_wrong = has_failed_requests || measured.outcome.failure.is_some();
        if went_wrong && signal.is_none() {
            signal = self.look_for_cause(context).err();
        }
        if signal.is_some() {
            keep_answered(&mut measured, self.server.endpoint.client.abort.reason().as_deref());
        }
        let lost_the_server = went_wrong && signal.is_none() && self.server.failure.is_some();
        let (mut outcome, measurements) = requests::into_measurements(measured, context);
        let (settings, inputs) = (&case.config.settings, context.inputs);
        if let Some((path, suite)) = settings.text(Setting::Suite).and_then(|path| inputs.suites.get_key_value(path)) {
            outcome.warnings.extend(suite.ignored_fields.warning(path));
        }
        if let Some((path, trace)) = settings.text(Setting::Trace).and_then(|path| inputs.traces.get_key_value(path)) {
            outcome.warnings.extend(trace.warning(path));
        }
        MeasuredCase { outcome, measurements, lost_the_server, signal }
    }

    /// Notes the server's failure if it is gone. The only error is a signal, which has then probably ended it too.
    fn look_for_cause(&mut self, context: &LaunchContext<'_>) -> Result<()> {
        self.server.check_process(context, DEATH_PATIENCE)?;
        self.server.check_connection(context)?;
        if self.server.failure.is_some() { stop::sleep(SIGNAL_LAG) } else { stop::check() }
    }
}

/// Sets up the client for one case on this server. Fails if the case's workload sends no requests.
fn open_session<'a>(
    server: &mut ServerHandle,
    context: &LaunchContext<'a>,
    case: &LaunchCase,
    follows_another_case: bool,
) -> Result<CaseSession<'a>> {
    let served_case = ServedCase {
        id: case.id,
        spec: case.workload.clone(),
        settings: case.config.settings.clone(),
        extra_body: context.secrets.reveal(case.config.extra_body.clone()),
        seeds: Seeds::new(context.seed, &case.config.settings, case.prompt_variant),
        circumstances: CaseCircumstances {
            analysis: context.analysis,
            block: context.start.block,
            follows_another_case,
            follows_another_attempt: context.start.attempt > 0,
            plan_sets_temperature: case.plan_sets_temperature,
        },
        suites: &context.inputs.suites,
        traces: &context.inputs.traces,
        tokenizer: context.checked.tokenizer(&case.config),
    };
    match server.watch_during(context, CaseSession::open(server.endpoint.clone(), served_case))? {
        Some(session) => Ok(session),
        None => Err(Error::invalid(format!("the {} workload sends no requests", case.config.workload))),
    }
}
