//! Adding up one case's samples in one launch as they come, so that the samples themselves need not be kept.

use std::collections::BTreeMap;

use super::exact::ExactResults;
use super::gap_counts::GapCounts;
use super::over_time::OverTime;
use super::request_tokens::MetricBasis;
use super::round_metrics::Rounds;
use super::sample_metrics::add_sample_metrics;
use super::server_metrics::add_server_metrics;
use super::slices::Slices;
use super::timeline::Timeline;
use super::values::ValuesByMetric;
use super::window::Window;
use crate::format::{BenchTest, RequestSample, Requests, Sample, Settings, Warning, Work};
use crate::util::Sha256;

/// A case shows at most this many distinct reasons for failed requests under each code. The samples have them all.
pub const MAX_REASONS_SHOWN: usize = 5;

/// How often each answer was given. An answer is the id of its task and the digest of its text.
pub type AnswerCounts = BTreeMap<(String, Sha256), usize>;

#[derive(Clone)]
pub struct SampleTotals {
    settings: Settings,
    pub(super) analysis: u32,
    /// The number of samples that are no warm-up.
    pub measured: u64,
    /// The values that single samples give.
    pub(super) values: ValuesByMetric,
    pub(super) chunk_gaps: GapCounts,
    rounds: Rounds,
    pub requests: Requests,
    /// The first reasons why requests failed. Twice as many are kept as shown, since a case may have some already.
    pub(super) failures: Vec<Warning>,
    pub(super) finish_reasons: BTreeMap<String, u64>,
    pub(super) exact: ExactResults,
    pub(super) answers: AnswerCounts,
    /// When measured work was under way, by attempt. Each attempt has a clock of its own.
    busy: BTreeMap<u32, Vec<(u64, u64)>>,
    first_attempt: Option<u32>,
    /// The tokens that requests and decode tests generated, unless one lacks its count or its times.
    gen_tokens: Option<f64>,
    /// When a benchmark's decode tests ran.
    decode_tests: Vec<(u64, u64)>,
    pub(super) slices: Slices,
    pub over_time: OverTime,
}

impl SampleTotals {
    pub fn new(settings: Settings, analysis: u32) -> Self {
        Self {
            settings,
            analysis,
            measured: 0,
            values: ValuesByMetric::default(),
            chunk_gaps: GapCounts::default(),
            rounds: Rounds::default(),
            requests: Requests::default(),
            failures: Vec::new(),
            finish_reasons: BTreeMap::new(),
            exact: ExactResults::default(),
            answers: AnswerCounts::new(),
            busy: BTreeMap::new(),
            first_attempt: None,
            gen_tokens: Some(0.0),
            decode_tests: Vec::new(),
            slices: Slices::default(),
            over_time: OverTime::default(),
        }
    }

    pub fn basis(&self) -> MetricBasis<'_> {
        MetricBasis { settings: &self.settings, analysis: self.analysis }
    }

    /// Adds samples, and the gaps between the chunks of the measured requests among them that worked.
    pub fn add(&mut self, samples: &[Sample], gaps: &GapCounts) {
        self.exact.add_warmup(samples, &self.settings);
        for sample in samples {
            self.first_attempt.get_or_insert(sample.attempt);
            if let Some(error) = sample.request().and_then(|request| request.error.as_ref()) {
                self.note_failure(if sample.warmup { "warmup-failed" } else { "request-failed" }, error);
            }
            if !sample.warmup {
                self.add_measured(sample);
            }
        }
        self.chunk_gaps.add_all(gaps);
    }

    fn add_measured(&mut self, sample: &Sample) {
        let basis = MetricBasis { settings: &self.settings, analysis: self.analysis };
        self.measured += 1;
        add_sample_metrics(sample, basis, &mut self.values);
        self.exact.add(sample, &self.settings);
        self.busy.entry(sample.attempt).or_default().extend(sample.interval());
        match &sample.work {
            Work::Request(request) => {
                self.rounds.add(sample, request, basis);
                self.slices.add(request, basis);
                self.over_time.add(sample.attempt, request, basis);
                self.count_request(request);
            }
            Work::Bench(bench) if bench.test == BenchTest::Decode => {
                self.decode_tests.extend(sample.interval());
                self.add_gen_tokens(sample.interval().map(|_| bench.tokens));
            }
            Work::Bench(_) | Work::Tool(_) | Work::Quality(_) => {}
        }
    }

    fn count_request(&mut self, request: &RequestSample) {
        if request.error.is_none() {
            self.requests.ok += 1;
            self.add_gen_tokens(request.gen_tokens);
        } else {
            self.requests.failed += 1;
        }
        if let Some(reason) = &request.finish_reason {
            *self.finish_reasons.entry(reason.clone()).or_default() += 1;
        }
        if let (Some(task), Some(digest)) = (&request.task, request.output) {
            *self.answers.entry((task.clone(), digest)).or_default() += 1;
        }
    }

    fn add_gen_tokens(&mut self, tokens: Option<u64>) {
        self.gen_tokens = self.gen_tokens.zip(tokens).map(|(total, more)| total + more as f64);
    }

    fn note_failure(&mut self, code: &str, error: &str) {
        let reasons: Vec<&Warning> = self.failures.iter().filter(|known| known.code == code).collect();
        if reasons.len() < 2 * MAX_REASONS_SHOWN && reasons.iter().all(|known| known.message != error) {
            self.failures.push(Warning::new(code, error));
        }
    }

    /// Keeps the totals of a stream from growing with the number of its requests.
    pub fn compact(&mut self) {
        self.values.compact();
        for intervals in self.busy.values_mut() {
            *intervals = Window::union(std::mem::take(intervals)).into_stretches();
        }
    }

    /// Ends the latest round, so that the time until the next is no part of any.
    pub fn close_round(&mut self) {
        self.rounds.close(MetricBasis { settings: &self.settings, analysis: self.analysis });
    }

    /// Adds the values that the server's own metrics give for a stretch of time.
    pub fn add_server_values(&mut self, timeline: &Timeline, window: &Window) {
        add_server_metrics(timeline, window, &mut self.values);
    }

    /// Returns the values of the rounds. There are none unless a request has worked.
    pub(super) fn round_values(&self) -> ValuesByMetric {
        if self.requests.ok == 0 { ValuesByMetric::default() } else { self.rounds.values(self.basis()) }
    }

    /// Returns each attempt that measured anything, with the time during which its work was under way.
    pub(super) fn busy_times(&self) -> impl Iterator<Item = (u32, Window)> {
        self.busy.iter().map(|(attempt, intervals)| (*attempt, Window::union(intervals.iter().copied())))
    }

    pub(super) fn has_attempts_before(&self, attempt: u32) -> bool {
        self.first_attempt.is_some_and(|first| first != attempt)
    }

    /// Returns the generated tokens and the time that they took, given the `busy` time. A request's time includes its
    /// prompt, and a failed request adds time but no tokens.
    pub(super) fn generation(&self, busy: &Window) -> Option<(f64, Window)> {
        let has_requests = self.requests.ok + self.requests.failed > 0;
        let time = if has_requests { busy.clone() } else { Window::union(self.decode_tests.iter().copied()) };
        Some((self.gen_tokens?, time))
    }
}
