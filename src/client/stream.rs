//! Measuring a case as a stream, which takes no more memory for being long.
//!
//! One thread builds the jobs, the event loops send and time them, and another thread reads the responses.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::runtime::Runtime;
use tokio::sync::mpsc;

use super::abort::is_timeout;
use super::encoder::{AnswerLength, RequestExtras};
use super::exchange::TimedSender;
use super::load::{self, Feed, StreamClock};
use super::session::{CaseSession, MeasuredRounds};
use super::setup::{CaseError, SetupLog};
use super::stream_order::StreamOrder;
use super::stream_prompts::JobMaker;
use super::stream_reader::StreamReader;
use crate::engine::Prompt;
use crate::format::Message;
use crate::process::clock;
use crate::workload::{DueRequest, LoadShape, PromptApi};

/// If this many responses are waiting to be read, the client holds back, which shows as lateness.
const UNREAD_RESPONSES: usize = 16_384;

/// The tokens of this many tasks are counted beforehand, in order to see whether the server cuts them.
const TASKS_COUNTED: u64 = 1000;

/// After a visit with timeouts, the server has this many more of them to answer a lone request.
const LONE_REQUESTS: usize = 10;

impl CaseSession<'_> {
    /// Sends the warm-up and the portion, and returns what has not been handed over. A failure is part of the result.
    pub fn stream(&mut self, runtime: &Runtime, order: &StreamOrder<'_>) -> MeasuredRounds {
        let deadline_ns =
            order.visit.as_ref().map(|visit| clock::now_ns().saturating_add(visit.time_limit.as_nanos() as u64));
        let mut measured = MeasuredRounds::new(self.encoder.case);
        let mut setup = SetupLog::new(self.encoder.case);
        if order.visit.is_some() {
            self.sender.allowance.release_written_answers();
        }
        loop {
            let mut sent = runtime.block_on(self.prepare_stream(order, &mut setup, &mut measured));
            if sent.is_ok() {
                let mut sender = TimedSender { deadline_ns, ..self.sender.clone() };
                if order.hand_over.is_some() {
                    sender.allowance = sender.allowance.written_soon();
                }
                // The first installment has the calls by which its requests are judged.
                measured.setup_calls.append(&mut setup.calls);
                (measured, sent) = self.send_stream(runtime, order, sender.clone(), &mut setup, measured);
                setup.calls.splice(..0, std::mem::take(&mut measured.setup_calls));
                let has_timeouts = measured.requests.iter().any(|request| is_timeout(request.sample.error.as_deref()));
                if sent.is_ok() && order.visit.is_some() && has_timeouts {
                    sent = runtime.block_on(self.wait_until_drained(&sender, &mut setup));
                }
            }
            match self.sender.refusals.take_change() {
                Some(change) => self.change_requests(change, &mut setup, &mut measured),
                None => return runtime.block_on(self.conclude(sent, setup, measured)),
            }
        }
    }

    /// Makes every call to the server that must not be made while it is measured.
    async fn prepare_stream(
        &mut self,
        order: &StreamOrder<'_>,
        setup: &mut SetupLog,
        measured: &mut MeasuredRounds,
    ) -> Result<(), CaseError> {
        self.prepare_prose(setup, &mut measured.outcome.warnings).await?;
        let first_requests = self.requests_left(order).take(TASKS_COUNTED as usize);
        if let Some(tasks) = &mut self.tasks {
            for due in first_requests {
                tasks.count_tokens_at(self.served.place_of(false, due.number), &self.counter).await;
            }
        }
        self.forget_earlier_case(order.first_round, setup).await
    }

    /// Waits until the server answers a lone request, since it may still be working on those that timed out. Fails if
    /// it never does, so that a server that hangs is not taken for one that cannot hold the next level.
    async fn wait_until_drained(&self, sender: &TimedSender, setup: &mut SetupLog) -> Result<(), CaseError> {
        const PURPOSE: &str = "waiting for the server to drain";
        let greeting = [Message::user("Hello".to_owned())];
        // A server without a chat route would refuse a chat at once, however long its queue is.
        let prompt = match &self.calibration {
            Some(calibration) if calibration.api == PromptApi::Completions => Prompt::Bare("Hello"),
            _ => Prompt::Chat(&greeting),
        };
        for _ in 0..LONE_REQUESTS {
            let request = self.encoder.encode(prompt, AnswerLength::AtMost(1), RequestExtras::default(), &PURPOSE);
            let error = setup.send(sender, PURPOSE, vec![request]).await.err().map(|error| error.cause.to_string());
            if !is_timeout(error.as_deref()) || sender.must_stop() {
                return Ok(());
            }
        }
        Err(CaseError::Aborted(format!("the server stopped answering: {LONE_REQUESTS} lone requests timed out")))
    }

    fn requests_left(&self, order: &StreamOrder<'_>) -> Box<dyn Iterator<Item = DueRequest> + Send> {
        order.portion.requests_left(self.served.load, &self.encoder.seeds, self.turn(order.first_round), self.recorded)
    }

    /// Runs the threads. Returns what is still `pending` at the end, and why the stream was cut short, if it was.
    fn send_stream(
        &mut self,
        runtime: &Runtime,
        order: &StreamOrder<'_>,
        sender: TimedSender,
        setup: &mut SetupLog,
        pending: MeasuredRounds,
    ) -> (MeasuredRounds, Result<(), CaseError>) {
        let session = &*self;
        let maker = JobMaker::new(session, order.first_round);
        let warmups = session.served.warmup_requests();
        let warmup_jobs = (0..warmups).map(|number| maker.warmup_job(number));
        let mut jobs = warmup_jobs.chain(session.requests_left(order).map(|due| maker.measured_job(due)));
        let (filler, waiting_jobs) = mpsc::channel(maker.lookahead());
        // A short stream is built whole before its clock starts.
        for job in jobs.by_ref().take(filler.capacity()) {
            let _ = filler.try_send(job);
        }

        let (results, unread) = mpsc::channel(UNREAD_RESPONSES);
        let duration = order.portion.time_left(session.served.load);
        let clock = StreamClock { warmup_jobs: warmups as usize, duration, began: OnceLock::new() };
        let feed = Feed::new(sender, waiting_jobs, results, Some(clock));
        let is_over = AtomicBool::new(false);
        let (mut reader, sent, busy_share) = std::thread::scope(|scope| {
            scope.spawn(move || jobs.try_for_each(|job| filler.blocking_send(job).ok()));
            let reader = scope.spawn(|| StreamReader::new(session, order, &feed, pending).run(unread, &is_over));
            let ending = StreamEnding { runtime, feed: &feed, is_over: &is_over };
            let loops = &session.sender.client.loops;
            let before = runtime.block_on(loops.times());
            let sent = runtime.block_on(session.send_in_shape(&feed, order, setup));
            let busy_share = runtime.block_on(loops.busiest_share_since(&before));
            drop(ending);
            (reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), sent, busy_share)
        });

        reader.observations.add_busy_share(busy_share);
        if !session.sender.refusals.needs_change() {
            reader.add_findings();
        }
        let StreamReader { pending, tool_use, mistake_in_access, .. } = reader;
        self.tool_use = tool_use;
        let sent = match (self.sender.client.abort.reason(), mistake_in_access) {
            (Some(reason), _) => Err(CaseError::Aborted(reason)),
            (None, Some(error)) => Err(CaseError::Refused(error)),
            (None, None) => sent,
        };
        (pending, sent)
    }

    /// Sends the feed's jobs in the case's load shape. The error is for a failure to prepare the cache.
    async fn send_in_shape(
        &self,
        feed: &Arc<Feed>,
        order: &StreamOrder<'_>,
        setup: &mut SetupLog,
    ) -> Result<(), CaseError> {
        let served = &self.served;
        let (lanes, warmups) = (served.concurrency as usize, served.warmup_requests());
        if served.load == LoadShape::Waves {
            for size in self.wave_sizes(order).take_while(|_| !feed.has_ended()) {
                self.prepare_cache(setup).await?;
                load::send_pooled(feed, lanes, size).await;
            }
            return Ok(());
        }
        self.prepare_cache(setup).await?;
        if served.load.is_scheduled() {
            load::send_pooled(feed, lanes, warmups).await;
            load::send_scheduled(feed, served.stream.as_ref().and_then(|stream| stream.max_concurrency)).await;
        } else {
            // Lanes that get no job would keep the others waiting at the start.
            let first_jobs = self.requests_left(order).take(lanes).count() as u64;
            load::send_pooled(feed, lanes, if first_jobs < lanes as u64 { warmups + first_jobs } else { u64::MAX })
                .await;
        }
        Ok(())
    }

    /// Lists how many jobs each wave has, those of the warm-up first.
    fn wave_sizes(&self, order: &StreamOrder<'_>) -> impl Iterator<Item = u64> + Send {
        let served = &self.served;
        let mut rounds = self.requests_left(order).map(|due| served.place_of(false, due.number).round).peekable();
        let measured = std::iter::from_fn(move || {
            let round = rounds.next()?;
            Some(1 + std::iter::from_fn(|| rounds.next_if_eq(&round)).count() as u64)
        });
        std::iter::repeat_n(served.concurrency, served.warmup_rounds as usize).chain(measured)
    }
}

/// Tells the other two threads to end when it is dropped, so that even a panic while sending does not leave them waiting.
struct StreamEnding<'e> {
    runtime: &'e Runtime,
    feed: &'e Feed,
    is_over: &'e AtomicBool,
}

impl Drop for StreamEnding<'_> {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Release);
        self.runtime.block_on(self.feed.shut());
    }
}
