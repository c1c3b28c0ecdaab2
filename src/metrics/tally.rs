//! Adds up the launches of one case into its status, warnings and figures.
//!
//! # Warnings on a case
//!
//! - `skipped`, `mismatch`: The reason for that status.
//! - `launch-failed`: With its [kind](unattended.md#failures-and-retries).
//! - `retried`, `scrubbed`: An attempt was [left out](unattended.md#failures-and-retries); an answer held a secret.
//! - `no-winner`: A best-of case had no candidate.
//! - `observed-varies`: Launches differ in `observed`; the first that worked is shown.

use std::collections::{BTreeMap, BTreeSet};

use super::batches::ValuesByBlock;
use super::cpu_sharing::CpuSharing;
use super::disturbance::disturbance_warnings;
use super::engine_devices::EngineDevices;
use super::exact::ExactResults;
use super::launch_data::LaunchData;
use super::launch_metrics::launch_metrics;
use super::over_time::{PeriodFigures, trend_warnings};
use super::sample_totals::{AnswerCounts, MAX_REASONS_SHOWN, SampleTotals};
use super::slices::Slices;
use super::stats::Series;
use super::telemetry_tally::TelemetryTally;
use super::timeline::Timeline;
use super::values::ValuesByMetric;
use super::window::Window;
use crate::format::metric::Metric;
use crate::format::{CaseOutcome, FIRST_ANALYSIS, Failure, FigureName, Figures, Observed, Requests, Status, Warning};

/// For each launch, its block and its measured answers.
pub type Answers = Vec<(u32, AnswerCounts)>;

/// The running totals of one case, to which each launch is added as it ends.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    /// The values of each metric, by the metric's name.
    series: BTreeMap<String, Series>,
    /// How many measured requests worked and failed.
    requests: Requests,
    /// How many measured requests failed in each block in which any did.
    failed_requests_by_block: BTreeMap<u32, usize>,
    /// The number of launches that have been added, failed ones included.
    launches: u32,
    failed_launches: u32,
    /// Whether the engine did something other than it was asked in any launch.
    mismatched: bool,
    skipped: bool,
    abandoned: bool,
    pub telemetry: TelemetryTally,
    cpu_sharing: CpuSharing,
    pub answers: Answers,
    /// The token counts, checks and outputs that a diff compares exactly.
    pub exact: ExactResults,
    /// The number of failed attempts that were made again.
    pub retries: u32,
    warnings: BTreeSet<Warning>,
    /// What the engine reported in the first launch that worked or, if none has worked, in the latest launch.
    observed: Option<Observed>,
    /// Whether `observed` is that of a launch that worked.
    observed_launch_worked: bool,
    /// How many measured requests ended for each reason, such as `stop` or `length`.
    pub finish_reasons: BTreeMap<String, u64>,
    pub slices: Slices,
    /// The periods of the first launch that was long enough to have any.
    pub over_time: Vec<PeriodFigures>,
    /// Whether a failed request only misses the objectives, as in a capacity search, and leaves the status alone.
    pub failures_are_misses: bool,
}

impl Tally {
    /// Marks the case as skipped, so that it is never launched.
    pub fn skip(&mut self, reason: &str) {
        self.skipped = true;
        self.warn("skipped", reason);
    }

    /// Gives up on a `best-of` case that has no winner to launch. Unlike a skipped case, it counts as failed.
    pub fn abandon(&mut self, reason: &str) {
        self.abandoned = true;
        self.warn("no-winner", reason);
    }

    /// Notes a failed attempt that is made again. Its samples do not count.
    pub fn retry(&mut self, failure: &Failure) {
        self.retries += 1;
        self.warn("retried", format!("an attempt was left out and made again after {failure}"));
    }

    /// Whether the case is not to be launched. This is also true of an abandoned case, whose status is `Failed`.
    pub fn is_skipped(&self) -> bool {
        self.skipped || self.abandoned
    }

    /// Returns the number of launches that have been added, failed ones included.
    pub fn launches(&self) -> u32 {
        self.launches
    }

    pub fn requests(&self) -> Requests {
        self.requests
    }

    /// Adds the case's share of a launch that has ended, and warns if its telemetry shows a disturbance.
    /// The samples of a launch that failed count too.
    pub fn add(&mut self, launch: &LaunchData<'_>) {
        self.add_observation(launch);
        self.add_outcome(launch.outcome);
        self.add_samples(launch.block, launch.totals);

        let mut busy = Window::default();
        for (attempt, window) in launch.totals.busy_times() {
            if attempt < launch.attempt {
                // An earlier attempt has no telemetry, so its time counts as not covered.
                self.telemetry.add(&Timeline::default(), &window, &[]);
            } else {
                busy = window;
            }
        }
        self.add_telemetry(launch, &busy);
        self.add_values(launch.block, &launch_metrics(launch, &busy), launch.totals.analysis);

        if !launch.took_turns && (launch.is_stream || self.over_time.is_empty()) {
            let periods = launch.totals.over_time.figures(launch.timeline);
            if launch.is_stream {
                self.warnings.extend(trend_warnings(&periods));
            }
            if self.over_time.is_empty() {
                self.over_time = periods;
            }
        }
    }

    /// Adds what some samples give, as those of one launch. It does not count that launch.
    pub fn add_samples(&mut self, block: u32, totals: &SampleTotals) {
        self.requests.ok += totals.requests.ok;
        self.requests.failed += totals.requests.failed;
        if totals.requests.failed > 0 {
            *self.failed_requests_by_block.entry(block).or_default() += totals.requests.failed as usize;
        }
        for failure in &totals.failures {
            if self.warnings.iter().filter(|shown| shown.code == failure.code).count() < MAX_REASONS_SHOWN {
                self.warnings.insert(failure.clone());
            }
        }
        for (reason, count) in &totals.finish_reasons {
            *self.finish_reasons.entry(reason.clone()).or_default() += count;
        }
        self.exact.add_launch(&totals.exact);
        self.answers.push((block, totals.answers.clone()));
        self.slices.add_all(&totals.slices);
        self.add_values(block, &totals.values, totals.analysis);
        self.add_values(block, &totals.round_values(), totals.analysis);
        if !totals.chunk_gaps.is_empty() {
            let series = self.series.entry(Metric::ChunkGapMs.name().to_owned()).or_default();
            series.add_counted_launch(block, &totals.chunk_gaps.in_milliseconds(), None);
        }
    }

    fn add_values(&mut self, block: u32, values: &ValuesByMetric, analysis: u32) {
        for (name, metric) in values.named(analysis) {
            metric.add_to(self.series.entry(name.to_owned()).or_default(), block);
        }
    }

    /// Adds up the launch's telemetry, and looks for disturbances during the measured time. That time is empty if the
    /// engine does not say when it measures, and the whole launch is then judged instead.
    fn add_telemetry(&mut self, launch: &LaunchData<'_>, measured_time: &Window) {
        let timeline = launch.timeline;
        let devices = EngineDevices::find(timeline, launch.observed, launch.totals.analysis);
        // Counters of the whole machine are read too seldom to be divided among engines that take short turns.
        let energy_sources = if launch.took_turns { &[] } else { devices.energy_sources.as_slice() };
        self.telemetry.add(timeline, measured_time, energy_sources);

        let judged_time = if measured_time.seconds() > 0.0 { measured_time } else { &timeline.whole };
        self.warnings.extend(disturbance_warnings(timeline, judged_time, &devices.gpus));
        if !launch.took_turns {
            self.cpu_sharing.add(timeline, judged_time, launch.totals.analysis);
        }
    }

    /// Stores what the engine reported in this launch, unless the report of a launch that worked is already stored.
    /// Warns if this launch worked and its report differs from the stored one.
    fn add_observation(&mut self, launch: &LaunchData<'_>) {
        let Some(observed) = launch.observed else { return };
        if launch.was_interrupted {
            // The engine may have had more to say, so this report only stands in until there is a whole one.
            self.observed.get_or_insert_with(|| observed.clone());
            return;
        }
        if !self.observed_launch_worked {
            self.observed = Some(observed.clone());
            self.observed_launch_worked = launch.outcome.failure.is_none();
        }
        if launch.outcome.failure.is_none()
            && let Some(first) = &self.observed
            && let names = differing_fields(first, observed, launch.totals.analysis).join(", ")
            && !names.is_empty()
        {
            self.warn("observed-varies", format!("launches differ in what was observed ({names}); the first is shown"));
        }
    }

    /// Counts the launch, and keeps its warnings, mismatches and failure.
    fn add_outcome(&mut self, outcome: &CaseOutcome) {
        self.launches += 1;
        self.warnings.extend(outcome.warnings.iter().cloned());
        for mismatch in &outcome.mismatches {
            self.mismatched = true;
            self.warn("mismatch", mismatch.to_string());
        }
        if let Some(failure) = &outcome.failure {
            self.failed_launches += 1;
            // A diff reads this count from the exact results.
            self.exact.failed_launches = self.failed_launches;
            self.warn("launch-failed", failure.to_string());
        }
    }

    pub fn warn(&mut self, code: &str, message: impl Into<String>) {
        self.warnings.insert(Warning::new(code, message));
    }

    /// Returns the case's status so far. A case that has had no launch and was not skipped counts as failed.
    pub fn status(&self) -> Status {
        let no_launch_worked = self.failed_launches == self.launches;
        let every_request_failed = self.requests.ok == 0 && self.requests.failed > 0;
        if self.skipped {
            Status::Skipped
        } else if no_launch_worked || every_request_failed {
            Status::Failed
        } else if self.mismatched {
            Status::Mismatch
        } else if self.failed_launches > 0 || (self.requests.failed > 0 && !self.failures_are_misses) {
            Status::Partial
        } else {
            Status::Ok
        }
    }

    /// Returns the status, the counts of requests, and the statistics of each metric that has values.
    pub fn figures(&self) -> Figures {
        let mut metrics = BTreeMap::new();
        for (name, series) in &self.series {
            if let Some(stat) = series.stat() {
                metrics.insert(name.clone(), stat);
            }
        }
        Figures { status: self.status(), requests: self.requests, metrics }
    }

    /// Returns the values of each metric, by the metric's name.
    pub fn series(&self) -> &BTreeMap<String, Series> {
        &self.series
    }

    /// Returns the values that a figure is made from. For any statistic of a latency but its mean, a failed request is
    /// a value too, and an infinite one.
    pub fn values_by_block(&self, figure: FigureName<'_>) -> ValuesByBlock {
        let mut launches = ValuesByBlock::new();
        if let Some(series) = self.series.get(figure.metric) {
            for (block, values) in series.values_by_launch() {
                let launch = launches.entry(block).or_default();
                values.for_each(|(value, times)| launch.add(value, times));
            }
        }
        if !figure.statistic.is_mean() && Metric::named(figure.metric).is_some_and(Metric::is_latency) {
            for (block, failed) in &self.failed_requests_by_block {
                launches.entry(*block).or_default().add(f64::INFINITY, *failed);
            }
        }
        launches
    }

    /// Says what went wrong, if a launch failed, no request worked, or the engine did not do what it was asked.
    pub fn breakdown(&self) -> Option<String> {
        if self.launches == 0 || (self.failed_launches == 0 && self.status() <= Status::Partial) {
            return None;
        }
        let causes = [("launch-failed", "a launch failed"), ("mismatch", "the engine did not follow the plan")];
        for (code, cause) in causes.into_iter().chain([("request-failed", "every request failed")]) {
            if let Some(warning) = self.warnings.iter().find(|warning| warning.code == code) {
                return Some(format!("{cause} ({})", warning.message));
            }
        }
        None
    }

    /// Returns the distinct warnings, sorted by code and message.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.warnings.clone();
        warnings.extend(self.cpu_sharing.warnings());
        Vec::from_iter(warnings)
    }

    /// Returns what the engine reported that it did. Before the first launch, every field is unknown.
    pub fn observed(&self) -> Observed {
        self.observed.clone().unwrap_or_default()
    }
}

/// Returns the sorted names of the fields in which two observations differ.
fn differing_fields(first: &Observed, second: &Observed, analysis: u32) -> Vec<String> {
    let first = first.fields();
    let second = second.fields();
    let mut names = BTreeSet::new();
    for name in first.keys().chain(second.keys()) {
        // A run that the first release began describes the build only in its later launches.
        let is_known_to_both = first.contains_key(name) && second.contains_key(name);
        // A short program may end before its placement has been read.
        let may_be_missed = analysis > FIRST_ANALYSIS && ["cpus", "memory"].contains(&name.as_str());
        if !is_known_to_both && (may_be_missed || Observed::BUILD_FIELDS.contains(&name.as_str())) {
            continue;
        }
        if first.get(name) != second.get(name) {
            names.insert(name.clone());
        }
    }
    names.into_iter().collect()
}
