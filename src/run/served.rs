//! The workloads in which our client sends requests: measuring a launch's cases against its one server.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::time::Duration;

use super::checkpoints::CaseRecorder;
use super::context::{LaunchCase, LaunchContext};
use super::launcher::SIGNAL_LAG;
use super::outcome::{LaunchOutcome, Measurements};
use super::server::ServerHandle;
use super::{cut_short, requests};
use crate::client::{CaseCircumstances, CaseSession, ServedCase};
use crate::format::{CaseId, CaseOutcome, Setting};
use crate::process::{self, stop};
use crate::util::{Error, Result};
use crate::workload::Seeds;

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
        let already_measured = recorder.already_measured(case);
        let mut measured = launch.measure_case(context, case, case.workload.planned_rounds(), already_measured)?;
        launch.sessions.remove(&case.id);
        // Stopping the server may take longer than a scheduler waits before it kills us, so the records come first.
        recorder.write_samples(&mut measured.outcome, &mut measured.measurements)?;
        if recorder.writes_checkpoints() && measured.is_worth_keeping() {
            recorder.write_checkpoint(case, measured.outcome.clone(), &measured.measurements, &launch.server)?;
        }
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

impl MeasuredCase {
    /// Whether the recorded samples should count even if the launch never ends. A case that failed is measured again.
    fn is_worth_keeping(&self) -> bool {
        self.outcome.samples > 0 && self.outcome.failure.is_none() && !self.lost_the_server
    }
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
        let mut measured = self.measure_case(context, case, rounds, 0)?;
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

    /// Sends the rounds, less the requests that are `already_measured`. If anything goes wrong with them, finds out
    /// why.
    fn measure_case(
        &mut self,
        context: &LaunchContext<'a>,
        case: &LaunchCase,
        rounds: Range<u64>,
        already_measured: u64,
    ) -> Result<MeasuredCase> {
        let session = match self.sessions.entry(case.id) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(open_session(&mut self.server, context, case, self.has_been_used)?),
        };
        self.has_been_used = true;
        let (mut measured, mut signal) =
            self.server.watch_until_signal(context, session.measure(rounds, already_measured));
        // Give the heap that the requests took back to the kernel, since the engine shares this machine's memory.
        process::return_memory();

        let has_failed_requests = measured.requests.iter().any(|request| request.sample.error.is_some());
        let went_wrong = has_failed_requests || measured.outcome.failure.is_some();
        if went_wrong && signal.is_none() {
            signal = self.look_for_cause(context).err();
        }
        if let (Some(_), Some(spec)) = (&signal, case.workload.served()) {
            let abort_reason = self.server.endpoint.client.abort.reason();
            cut_short::keep_answered(&mut measured, spec, already_measured, abort_reason.as_deref());
        }
        let lost_the_server = went_wrong && signal.is_none() && self.server.failure.is_some();
        let (mut outcome, measurements) = requests::into_measurements(measured, context);
        if let Some(path) = case.config.settings.text(Setting::Suite)
            && let Some(suite) = context.inputs.suites.get(path)
        {
            outcome.warnings.extend(suite.ignored_fields.warning(path));
        }
        Ok(MeasuredCase { outcome, measurements, lost_the_server, signal })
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
        tokenizer: context.checked.tokenizer(&case.config),
    };
    match server.watch_during(context, CaseSession::open(server.endpoint.clone(), served_case))? {
        Some(session) => Ok(session),
        None => Err(Error::invalid(format!("the {} workload sends no requests", case.config.workload))),
    }
}
