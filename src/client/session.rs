//! Measuring the rounds of one case against a server that is ready.
//!
//! A request's *place* is its round, its index in that round, and whether it is part of the warm-up. The *setup* calls
//! are those that prepare the server and are not measured. `stream` has the other way of measuring, as a stream.
//!
//! # Warnings on a case
//!
//! - `field-refused`, `own-temperature`: It [refused a field](requests.md#fields-that-a-server-refuses), which was
//!   then changed or left out.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Map, Value};

use super::allowance::MemoryAllowance;
use super::encoder::RequestEncoder;
use super::exchange::{EncodedRequest, TimedSender};
use super::load::{self, SentRequest};
use super::measured::{MeasuredRequest, RequestOrigin};
use super::observations::ClientObservations;
use super::refused_fields::{FieldChange, RefusalWatch};
use super::setup::{CaseError, SetupLog};
use super::slots::ServerSlots;
use super::synthetic::{Calibration, ProseWriter, SyntheticPrompts};
use super::task_prompts::TaskPrompts;
use super::tokens::TokenCounter;
use super::tool_use::ToolUse;
use super::{Endpoint, Tokenizer, reading};
use crate::engine::CacheControl;
use crate::format::{CaseId, CaseOutcome, FIRST_ANALYSIS, Mismatch, Setting, Settings, SetupCall, Warning};
use crate::process;
use crate::workload::suite::{Suite, Task};
use crate::workload::trace::{Trace, TraceRequest};
use crate::workload::{
    AnsweredRequest, CacheGuard, Composer, Lengths, LoadShape, Outliner, RequestFindings, RequestPlace, ScheduledTurn,
    Seeds, ServedSpec, ServerFacts, Spec, found_task_cached,
};

/// A case whose workload sends requests, with all that they are made from.
pub struct ServedCase<'a> {
    pub id: CaseId,
    pub spec: Spec,
    pub settings: Settings,
    /// The plan's own fields for every request.
    pub extra_body: Map<String, Value>,
    pub seeds: Seeds,
    /// The plan's suites, by path.
    pub suites: &'a BTreeMap<String, Suite>,
    pub traces: &'a BTreeMap<String, Trace>,
    pub tokenizer: Option<&'a Tokenizer>,
    pub circumstances: CaseCircumstances,
}

/// What a case's requests depend on besides its settings.
#[derive(Clone, Copy)]
pub struct CaseCircumstances {
    /// The run's analysis version. A resumed run goes on as it began.
    pub analysis: u32,
    /// The block of the launch.
    pub block: u32,
    /// Whether another case has sent requests in this launch, which the server may still have in its cache.
    pub follows_another_case: bool,
    /// Whether an earlier attempt at this launch was stopped or failed. It may have sent any of the requests already.
    pub follows_another_attempt: bool,
    /// Whether the plan itself sets `temperature`, as opposed to leaving it at its default.
    pub plan_sets_temperature: bool,
}

pub struct MeasuredRounds {
    pub outcome: CaseOutcome,
    /// The requests that were sent, warm-ups included. After a failure some are missing.
    pub requests: Vec<MeasuredRequest>,
    pub setup_calls: Vec<SetupCall>,
}

impl MeasuredRounds {
    pub fn new(case: CaseId) -> Self {
        Self { outcome: CaseOutcome::new(case), requests: Vec::new(), setup_calls: Vec::new() }
    }
}

/// One case on one launch. It can be asked for further rounds as long as the launch is open.
pub struct CaseSession<'a> {
    pub(super) spec: Spec,
    pub(super) served: ServedSpec,
    pub(super) circumstances: CaseCircumstances,
    guard: CacheGuard,
    pub(super) encoder: RequestEncoder,
    pub(super) counter: TokenCounter<'a>,
    pub(super) sender: TimedSender,
    /// These are filled in before the first round of a case that needs them.
    pub(super) calibration: Option<Calibration>,
    pub(super) synthetic: Option<SyntheticPrompts>,
    pub(super) composer: Option<Composer>,
    /// This is `None` unless the case has a suite.
    pub(super) tasks: Option<TaskPrompts<'a>>,
    pub(super) tool_use: ToolUse<'a>,
    /// The requests of the case's trace, if it has one.
    pub(super) recorded: &'a [TraceRequest],
}

/// Requests that are sent with no pause between them, such as one wave, or all rounds under a `rate`.
#[derive(Default)]
struct Burst {
    places: Vec<RequestPlace>,
    requests: Vec<EncodedRequest>,
}

impl<'a> CaseSession<'a> {
    /// Sets up the case's encoder, sender and token counter. Returns `None` if its workload sends no requests.
    pub async fn open(endpoint: Endpoint, case: ServedCase<'a>) -> Option<Self> {
        let ServedCase { id, spec, settings, extra_body, seeds, suites, traces, tokenizer, circumstances } = case;
        let served = spec.served()?.clone();
        let guard = match endpoint.server.prompt_cache_control(&settings) {
            _ if served.allows_prompt_cache => CacheGuard::None,
            CacheControl::ByRequest => CacheGuard::ByRequest,
            CacheControl::Overwrite(_) => CacheGuard::Overwritten,
            CacheControl::None => CacheGuard::None,
        };
        let mut tasks = None;
        if let Spec::Tasks(spec) = &spec
            && let Some(suite) = suites.get(&spec.suite)
        {
            let would_stay_cached = circumstances.analysis > FIRST_ANALYSIS && !guard.protects_every_task(&served);
            let warms_up_on_prose = would_stay_cached || served.stream.is_some();
            tasks = Some(TaskPrompts::new(spec, suite, warms_up_on_prose));
        }

        let recorded = spec.recorded(traces);
        let most_tokens = max_answer_tokens(&spec, tasks.as_ref(), recorded, &extra_body);

        let was_running = endpoint.was_already_running();
        let sender = TimedSender {
            client: endpoint.client.clone(),
            server: endpoint.server,
            timeout: served.request_timeout,
            may_be_far_away: was_running,
            keeps_connections: settings.keeps_connections(),
            allowance: MemoryAllowance::new(most_tokens, endpoint.client.memory.clone()),
            refusals: RefusalWatch::new(if was_running { FieldChange::all_for(&extra_body) } else { Vec::new() }),
            deadline_ns: None,
        };
        let counter = TokenCounter::choose(tokenizer, &endpoint).await;
        let encoder = RequestEncoder { endpoint, case: id, settings, extra_body, seeds, field_changes: Vec::new() };
        let (calibration, synthetic, composer, tool_use) = Default::default();
        Some(Self {
            spec,
            served,
            circumstances,
            guard,
            encoder,
            counter,
            sender,
            calibration,
            synthetic,
            composer,
            tasks,
            tool_use,
            recorded,
        })
    }

    /// Turns to another level of a capacity search. What has been learned of the server stays.
    pub fn change_level(&mut self, spec: Spec, settings: Settings, seeds: Seeds) {
        let Some(served) = spec.served() else { return };
        self.served = served.clone();
        if let (Some(tasks), Spec::Tasks(spec)) = (&mut self.tasks, &spec) {
            tasks.spec = spec.clone();
        }
        self.spec = spec;
        self.encoder.settings = settings;
        self.encoder.seeds = seeds;
    }

    /// Sends these rounds, after the warm-up if they are the first. It leaves out as many of the measured requests as
    /// are `already_measured`. A failure is part of the result.
    pub async fn measure(&mut self, rounds: Range<u64>, already_measured: u64) -> MeasuredRounds {
        let mut places = self.served.requests(&rounds);
        let warmups = places.partition_point(|place| place.warmup);
        places.drain(warmups..places.len().min(warmups + already_measured as usize));

        let mut measured = MeasuredRounds::new(self.encoder.case);
        let mut setup = SetupLog::new(self.encoder.case);
        loop {
            let sent = self.send_all(&places, rounds.start, &mut setup, &mut measured).await;
            match self.sender.refusals.take_change() {
                Some(change) => self.change_requests(change, &mut setup, &mut measured),
                None => return self.conclude(sent, setup, measured).await,
            }
        }
    }

    /// Completes what has been measured with the check of its tools, its failure and its setup calls.
    pub(super) async fn conclude(
        &mut self,
        sent: Result<(), CaseError>,
        mut setup: SetupLog,
        mut measured: MeasuredRounds,
    ) -> MeasuredRounds {
        match sent {
            Ok(()) => self.tool_use.check(&self.encoder, &self.sender, &mut setup, &mut measured.outcome).await,
            Err(error) => measured.outcome.failure = Some(error.into_failure(&self.encoder.endpoint.listed_models)),
        }
        MeasuredRounds { setup_calls: setup.calls, ..measured }
    }

    /// Changes all further requests as a refusal has called for, and notes that in the outcome.
    pub(super) fn change_requests(&mut self, change: FieldChange, setup: &mut SetupLog, measured: &mut MeasuredRounds) {
        self.encoder.field_changes.push(change);
        // The priming requests have been encoded already, so they are made again.
        (self.calibration, self.synthetic) = (None, None);
        for failed in measured.requests.drain(..) {
            setup.add_sample("finding the fields that the server takes", failed.sample);
        }
        let outcome = &mut measured.outcome;
        outcome.warnings.push(Warning::new("field-refused", change.describe()));
        if change.field() == "temperature" {
            let message = "the server samples at a temperature of its own, so its answers are not repeatable";
            outcome.warnings.push(Warning::new("own-temperature", message));
            if let Some(asked) = self.encoder.settings.get(Setting::Temperature)
                && self.circumstances.plan_sets_temperature
            {
                outcome.mismatches.push(Mismatch::new(Setting::Temperature, asked, "the server's default"));
            }
        }
    }

    /// Encodes and sends the requests, and adds them and their outcome to `measured`. A failed request is only a
    /// result. The error is for a failure to prepare the prompts or the cache, for an abort, or for a key, model name
    /// or certificate that lets no request through. It returns early if the server refuses a field that can be changed.
    async fn send_all(
        &mut self,
        places: &[RequestPlace],
        first_round: u64,
        setup: &mut SetupLog,
        measured: &mut MeasuredRounds,
    ) -> Result<(), CaseError> {
        self.prepare_prose(setup, &mut measured.outcome.warnings).await?;
        let bursts = self.encode_bursts(places).await?;
        // Give the heap that encoding took back to the kernel, since the engine may share this machine's memory.
        process::return_memory();
        self.forget_earlier_case(first_round, setup).await?;

        let mut observations = ClientObservations::new(&self.encoder.endpoint.model);
        let mut cut_short_by = None;
        let mut first_error = None;
        for Burst { places, requests } in bursts {
            if let Err(error) = self.prepare_cache(setup).await {
                cut_short_by = Some(error);
                break;
            }
            let loops = &self.sender.client.loops;
            let before = loops.times().await;
            let sent = self.send_burst(requests, first_round).await;
            observations.add_busy_share(loops.busiest_share_since(&before).await);
            observations.add_pause();
            for request in sent.iter().filter(|request| !places[request.position].warmup) {
                observations.add_request(request, None);
            }

            first_error = first_error.or(sent.first().and_then(|request| request.exchange.error.clone()));
            self.add_requests(&places, sent, &mut measured.requests).await;
            if self.sender.refusals.needs_change() {
                return Ok(());
            }
            if let Some(reason) = self.sender.client.abort.reason() {
                cut_short_by = Some(CaseError::Aborted(reason));
                break;
            }
        }
        // The requests that were answered before the case was cut short count, so they are checked too.
        for request in &measured.requests {
            if let Some(tasks) = &mut self.tasks {
                tasks.count_tokens_at(request.place(), &self.counter).await;
                self.tool_use.note(request, tasks.task_sent_at(request.place()));
            }
        }
        self.check_against_plan(measured);
        measured.outcome.warnings.extend(observations.warnings(&self.encoder.endpoint));
        let all_failed = measured.requests.iter().all(|request| request.sample.error.is_some());
        match (cut_short_by, first_error) {
            (Some(error), _) => Err(error),
            (None, Some(error)) if all_failed && error.is_mistake_in_access() => Err(CaseError::Refused(error)),
            (None, _) => Ok(()),
        }
    }

    /// For a case with generated prompts, measures how many tokens the server puts around a prompt, and writes any
    /// prefixes of the prompts. This is done only once.
    pub(super) async fn prepare_prose(
        &mut self,
        setup: &mut SetupLog,
        warnings: &mut Vec<Warning>,
    ) -> Result<(), CaseError> {
        let api = match &self.spec {
            Spec::Synthetic(spec) if self.calibration.is_none() => spec.api,
            Spec::Trace(spec) if self.calibration.is_none() => spec.api,
            _ => return Ok(()),
        };
        let writer = ProseWriter { encoder: &self.encoder, counter: &self.counter };
        let calibration = Calibration::measure(api, writer, &self.sender, setup, warnings).await?;
        if let Spec::Synthetic(spec) = &self.spec {
            self.synthetic = Some(SyntheticPrompts::prepare(spec, calibration, writer).await?);
        }
        if self.served.stream.is_some() && self.composer.is_none() {
            self.composer = Some(self.counter.make_composer().await?);
        }
        self.calibration = Some(calibration);
        Ok(())
    }

    /// A case that may use the cache must not be faster for coming after a case with the same tasks.
    pub(super) async fn forget_earlier_case(&self, first_round: u64, setup: &mut SetupLog) -> Result<(), CaseError> {
        let may_find_tasks = self.tasks.is_some() && self.served.allows_prompt_cache;
        if may_find_tasks && self.circumstances.follows_another_case && first_round == 0 {
            self.slots(setup).fill_with_other_text().await?;
        }
        Ok(())
    }

    /// Encodes every request, so that none has to be built while a clock runs.
    async fn encode_bursts(&self, places: &[RequestPlace]) -> Result<Vec<Burst>, String> {
        let overwrites_between_tasks = self.tasks.is_some()
            && self.circumstances.analysis > FIRST_ANALYSIS
            && self.guard == CacheGuard::Overwritten
            && self.guard.protects_every_task(&self.served);
        let mut bursts = Vec::new();
        let mut burst = Burst::default();
        for &place in places {
            // Only waves drain between rounds. Other loads run on from the warm-up into the measurement.
            let starts_a_wave = self.served.load == LoadShape::Waves
                && burst.places.last().is_some_and(|last| (last.warmup, last.round) != (place.warmup, place.round));
            let fills_the_slots = overwrites_between_tasks && burst.places.len() as u64 == self.served.concurrency;
            if starts_a_wave || fills_the_slots {
                bursts.push(std::mem::take(&mut burst));
            }
            burst.requests.push(self.encode(place).await?);
            burst.places.push(place);
        }
        bursts.push(burst);
        Ok(bursts)
    }

    /// Builds the request for a place: generated prose for a synthetic case, and otherwise the suite's task.
    async fn encode(&self, place: RequestPlace) -> Result<EncodedRequest, String> {
        match (&self.synthetic, &self.tasks) {
            (Some(prompts), _) => {
                prompts.request(place, ProseWriter { encoder: &self.encoder, counter: &self.counter }).await
            }
            (None, Some(tasks)) => Ok(tasks.request(place, &self.encoder)),
            (None, None) => Err("the case's suite is missing".to_owned()),
        }
    }

    /// Puts a case's `depth` in the server's cache. Or, if the plan forbids a cache and a request cannot turn it off,
    /// overwrites what every slot holds.
    pub(super) async fn prepare_cache(&self, setup: &mut SetupLog) -> Result<(), CaseError> {
        if let Some(prompts) = &self.synthetic
            && !prompts.priming.is_empty()
        {
            setup.send(&self.sender, "priming", prompts.priming.clone()).await?;
        } else if self.guard == CacheGuard::Overwritten {
            self.slots(setup).overwrite().await?;
        }
        Ok(())
    }

    fn slots<'s>(&'s self, setup: &'s mut SetupLog) -> ServerSlots<'s> {
        // The slots of a server that was already running are unknown, so none of them is touched.
        let count = self.served.slots.unwrap_or(0);
        ServerSlots { count, encoder: &self.encoder, sender: &self.sender, setup }
    }

    /// Sends the requests in the case's load shape.
    async fn send_burst(&self, requests: Vec<EncodedRequest>, first_round: u64) -> Vec<SentRequest> {
        let offsets = self.served.load.schedule(requests.len(), &self.encoder.seeds, self.turn(first_round));
        load::send_all(&self.sender, requests, offsets, self.served.concurrency as usize).await
    }

    /// What goes into the seed of Poisson arrivals.
    pub(super) fn turn(&self, first_round: u64) -> ScheduledTurn {
        ScheduledTurn { analysis: self.circumstances.analysis, block: self.circumstances.block, first_round }
    }

    pub(super) fn outliner(&self) -> Outliner<'_> {
        Outliner { spec: &self.spec, seeds: &self.encoder.seeds, recorded: self.recorded }
    }

    pub(super) fn task_sent_at(&self, place: RequestPlace) -> Option<&'a Task> {
        self.tasks.as_ref()?.task_sent_at(place)
    }

    /// Reads the responses of one burst, and appends them to the `requests` of the bursts before it.
    async fn add_requests(&self, places: &[RequestPlace], sent: Vec<SentRequest>, requests: &mut Vec<MeasuredRequest>) {
        let paused_ns = self.pause_before(&sent, requests);
        for sent in sent {
            let mut recount = None;
            if reading::needs_recount(&sent.exchange.transcript) {
                // If the server's tokenizer fails, the count stays unknown, which gets a warning.
                recount = self.counter.count(&sent.exchange.transcript.whole_text()).await.unwrap_or_default();
            }
            let mut request = self.read_request(&sent, places[sent.position], sent.position, recount);
            if sent.position == 0 {
                request.sample.paused_ns = paused_ns;
            }
            requests.push(request);
        }
    }

    /// Reads one response. `position` is that of its request since the cache was last prepared.
    pub(super) fn read_request(
        &self,
        sent: &SentRequest,
        place: RequestPlace,
        position: usize,
        recount: Option<u64>,
    ) -> MeasuredRequest {
        let task = self.task_sent_at(place);
        let origin = RequestOrigin { case: self.encoder.case, place, task, turn: sent.turn };
        let mut request =
            MeasuredRequest::read(&sent.exchange.transcript, recount, origin, self.circumstances.analysis);
        let sample = &mut request.sample;
        sample.may_be_cached =
            sample.cached_tokens.is_none() && self.guard.may_be_cached(&self.spec, position, self.prompt_overhead());
        sample.cached_by_earlier_attempt = sent.turn.unwrap_or(1) == 1
            && self.may_find_earlier_attempt(place)
            && task.is_some_and(|task| found_task_cached(task, sample));
        request
    }

    /// Whether the task at this place may be cached only because an earlier attempt sent it. A task that the case has
    /// had before would have been found in an unbroken launch too.
    fn may_find_earlier_attempt(&self, place: RequestPlace) -> bool {
        let Some(tasks) = &self.tasks else { return false };
        let cache_has_survived = self.encoder.endpoint.was_already_running() && self.guard == CacheGuard::None;
        self.circumstances.follows_another_attempt && cache_has_survived && tasks.is_first_pass(place)
    }

    /// Returns the time between the end of the `earlier` requests and the start of a burst, if the server's slots were
    /// overwritten between tasks.
    fn pause_before(&self, burst: &[SentRequest], earlier: &[MeasuredRequest]) -> Option<u64> {
        if self.guard != CacheGuard::Overwritten || self.tasks.is_none() {
            return None;
        }
        let previous_burst = earlier.iter().rev().take(self.served.concurrency as usize);
        let ended_ns = previous_burst.map(|request| request.sample.end_ns).max()?;
        let began_ns = burst.iter().map(|request| request.exchange.transcript.stated.sent_ns).min()?;
        began_ns.checked_sub(ended_ns).filter(|_| self.circumstances.analysis > FIRST_ANALYSIS)
    }

    /// Returns the tokens that the server puts around a generated prompt, or 0 for any other.
    fn prompt_overhead(&self) -> u64 {
        self.calibration.map_or(0, |calibration| calibration.overhead)
    }

    /// Checks the requests against what the plan asked, and adds any mismatches and warnings to the outcome.
    pub(super) fn check_against_plan(&self, measured: &mut MeasuredRounds) {
        let mut answered = Vec::new();
        for request in &measured.requests {
            let task = self.task_sent_at(request.place());
            answered.push(AnsweredRequest {
                warmup: request.text.warmup,
                request: &request.sample,
                has_reasoning: request.text.has_reasoning(),
                task,
                task_tokens: self.tasks.as_ref().zip(task).and_then(|(tasks, task)| tasks.counted_tokens(task)),
                lengths: self.outliner().lengths(request.place()),
            });
        }
        let server = ServerFacts {
            prompt_overhead: self.prompt_overhead(),
            cache_block_tokens: self.encoder.endpoint.cache_block_tokens,
            can_count_tokens: !matches!(self.counter, TokenCounter::Unavailable),
        };
        RequestFindings { spec: &self.spec, server, outcome: &mut measured.outcome }.check(&answered);
    }
}

/// Returns the most tokens that a request asks for, which the plan's `extra-body` may raise.
fn max_answer_tokens(
    spec: &Spec,
    tasks: Option<&TaskPrompts<'_>>,
    recorded: &[TraceRequest],
    extra_body: &Map<String, Value>,
) -> u64 {
    let mut most = match (spec, tasks) {
        (Spec::Synthetic(spec), _) => Lengths::range(spec.gen_tokens, spec.length_spread)[1],
        (_, Some(tasks)) => tasks.suite.longest_answer(tasks.spec.max_tokens),
        _ => recorded.iter().map(|request| request.gen_tokens).max().unwrap_or(0),
    };
    for field in ["max_tokens", "max_completion_tokens"] {
        most = most.max(extra_body.get(field).and_then(Value::as_u64).unwrap_or(0));
    }
    most
}
