//! The CSV or JSON table with a row for each measured sample, and a column for each metric.
//!
//! A report holds no samples, so they are read from the runs again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;

use serde_json::{Value, json};

use super::csv_and_json::{FlatTableWriter, Syntax};
use super::identity_columns::IdentityColumns;
use crate::campaign::Ledger;
use crate::format::claim::ClaimedRow;
use crate::format::{CaseId, Sample, SampleStatus, Settings, Work};
use crate::import::Claims;
use crate::metrics::{MetricBasis, sample_metrics};
use crate::report::contents::{Report, ReportedCase};
use crate::util::Result;
use crate::verify::{CountedLaunch, RunSet};

/// The columns between the settings and the metrics, in the order in which [`SampleDetails::values`] fills them.
const DETAIL_COLUMNS: [&str; 9] =
    ["launch", "round", "index", "task", "ok", "error", "finish_reason", "tokens", "duration_ns"];

/// The columns after the metrics. They came later, and a program may read the others by their position.
const LAST_COLUMNS: [&str; 2] = ["sent_s", "turn"];

/// Writes a table with a row for each measured sample. `run_sets` are the runs that the report was made of.
///
/// The header needs the name of every metric, but only one launch is held in memory at a time. So the runs are read
/// twice: once for the names, and once for the rows.
pub fn by_sample(report: &Report, run_sets: &[RunSet], syntax: Syntax, out: &mut dyn Write) -> Result<()> {
    let mut collector = MetricNameCollector::default();
    visit_all_samples(report, run_sets, &mut collector)?;
    let metric_names = collector.names;

    let identity_columns = IdentityColumns::new(report);
    let mut column_names = identity_columns.names();
    column_names.extend(DETAIL_COLUMNS.map(String::from));
    column_names.extend(metric_names.iter().cloned());
    column_names.extend(LAST_COLUMNS.map(String::from));

    let table = FlatTableWriter::begin(out, syntax, column_names)?;
    let mut writer = SampleRowWriter { table, identity_columns, metric_names };
    visit_all_samples(report, run_sets, &mut writer)?;
    writer.table.finish()
}

/// What one row says about one sample.
struct SampleRow<'a> {
    case: &'a ReportedCase,
    /// Those of the case, with the load that a capacity search had reached.
    settings: &'a Settings,
    details: SampleDetails<'a>,
    /// The sample's value of each metric that it has, by the metric's name.
    metrics: BTreeMap<String, f64>,
}

/// What is known about a sample besides its metrics. A field is `None` if this kind of sample does not have it.
#[derive(Default)]
struct SampleDetails<'a> {
    launch: u64,
    round: Option<u64>,
    /// The position of a request in its round, or of an imported value in its list.
    index: Option<u64>,
    task: Option<&'a str>,
    ok: Option<bool>,
    error: Option<&'a str>,
    finish_reason: Option<&'a str>,
    /// The number of tokens in a repetition of a benchmark program.
    tokens: Option<u64>,
    /// The duration of a repetition of a benchmark program.
    duration_ns: Option<u64>,
    /// When a request was sent, in seconds since its launch began.
    sent_s: Option<f64>,
    turn: Option<u32>,
}

impl<'a> SampleDetails<'a> {
    fn from_measured(sample: &'a Sample, launch_start_ns: u64) -> Self {
        let mut details = Self {
            launch: sample.launch.into(),
            round: Some(sample.round),
            ok: Some(sample.status == SampleStatus::Ok),
            ..Self::default()
        };
        match &sample.work {
            Work::Request(request) => {
                details.index = Some(request.index);
                details.sent_s = request.sent_ns.checked_sub(launch_start_ns).map(|ns| ns as f64 / 1e9);
                details.turn = request.turn;
                details.task = request.task.as_deref();
                details.error = request.error.as_deref();
                details.finish_reason = request.finish_reason.as_deref();
            }
            Work::Bench(bench) => {
                details.tokens = Some(bench.tokens);
                details.duration_ns = Some(bench.duration_ns);
            }
            Work::Tool(_) | Work::Quality(_) => {}
        }
        details
    }

    /// Returns the sample's values in [`DETAIL_COLUMNS`].
    fn values(&self) -> [Value; DETAIL_COLUMNS.len()] {
        [
            json!(self.launch),
            json!(self.round),
            json!(self.index),
            json!(self.task),
            json!(self.ok),
            json!(self.error),
            json!(self.finish_reason),
            json!(self.tokens),
            json!(self.duration_ns),
        ]
    }
}

/// One pass over all the samples of a report.
trait SampleVisitor {
    fn visit(&mut self, sample: SampleRow<'_>) -> Result<()>;
}

/// The first pass, which finds the metrics that need a column.
#[derive(Default)]
struct MetricNameCollector {
    names: BTreeSet<String>,
}

impl SampleVisitor for MetricNameCollector {
    /// Notes the names of the sample's metrics.
    fn visit(&mut self, sample: SampleRow<'_>) -> Result<()> {
        self.names.extend(sample.metrics.into_keys());
        Ok(())
    }
}

/// The second pass, which writes the rows.
struct SampleRowWriter<'a> {
    table: FlatTableWriter<'a>,
    identity_columns: IdentityColumns<'a>,
    metric_names: BTreeSet<String>,
}

impl SampleVisitor for SampleRowWriter<'_> {
    /// Writes the sample's row, with null for each metric that it lacks.
    fn visit(&mut self, sample: SampleRow<'_>) -> Result<()> {
        let mut row = self.identity_columns.values(sample.case, sample.settings);
        row.extend(sample.details.values());
        for name in &self.metric_names {
            row.push(json!(sample.metrics.get(name)));
        }
        row.extend([json!(sample.details.sent_s), json!(sample.details.turn)]);
        self.table.write_row(&row)
    }
}

/// The cases of one run. Measured samples refer to a case by its id, and imported ones by its name.
#[derive(Default)]
struct CasesOfRun<'a> {
    by_id: HashMap<CaseId, &'a ReportedCase>,
    by_name: HashMap<&'a str, &'a ReportedCase>,
}

impl<'a> CasesOfRun<'a> {
    fn new(report: &'a Report, run_position: usize) -> Self {
        let mut cases = Self::default();
        for case in &report.cases {
            if case.run == run_position {
                cases.by_id.insert(case.id, case);
                cases.by_name.insert(&case.name, case);
            }
        }
        cases
    }
}

/// Hands every sample of every run and shard to the visitor, without warm-ups and retried attempts.
fn visit_all_samples(report: &Report, run_sets: &[RunSet], visitor: &mut dyn SampleVisitor) -> Result<()> {
    for (run_position, run_set) in run_sets.iter().enumerate() {
        let cases = CasesOfRun::new(report, run_position);
        for part in &run_set.parts {
            if let Some(claims) = &part.claims {
                visit_imported_samples(claims, &cases, visitor)?;
            }
            if let Some(ledger) = part.ledger() {
                part.each_launch(|launch| visit_measured_samples(&launch, ledger, &cases, visitor))?;
            }
        }
    }
    Ok(())
}

/// Hands each sample of one launch to the visitor, with its metrics. It skips those of cases that the report lacks.
fn visit_measured_samples(
    launch: &CountedLaunch,
    ledger: &Ledger,
    cases: &CasesOfRun<'_>,
    visitor: &mut dyn SampleVisitor,
) -> Result<()> {
    for (position, sample) in launch.samples.iter().enumerate() {
        let Some(case) = cases.by_id.get(&sample.case) else {
            continue;
        };
        let details = SampleDetails::from_measured(sample, launch.start.start_ns);
        let searched = ledger.case(sample.case).zip(launch.load_at(position));
        let at_level = searched.map(|(searched, load)| searched.config.at_level(load).settings);
        let settings = at_level.as_ref().unwrap_or(&case.settings);
        let metrics = sample_metrics(sample, MetricBasis { settings, analysis: ledger.start.analysis });
        visitor.visit(SampleRow { case, settings, details, metrics })?;
    }
    Ok(())
}

/// Visits the samples that another tool's results list. Each imported row of a case stands for one launch.
fn visit_imported_samples(claims: &Claims, cases: &CasesOfRun<'_>, visitor: &mut dyn SampleVisitor) -> Result<()> {
    for (case_name, launches) in claims.launches() {
        for (launch_number, launch) in launches.into_iter().enumerate() {
            visit_imported_launch(cases.by_name[case_name.as_str()], launch_number as u64, launch, visitor)?;
        }
    }
    Ok(())
}

/// Hands each value of each metric of one imported launch to the visitor, as a row of its own. An imported file does
/// not say which values of two metrics belong together.
fn visit_imported_launch(
    case: &ReportedCase,
    launch_number: u64,
    launch: &ClaimedRow,
    visitor: &mut dyn SampleVisitor,
) -> Result<()> {
    for (metric_name, statistic) in &launch.metrics.0 {
        let Some(samples) = &statistic.samples else {
            continue;
        };
        // The scale converts the other tool's unit to the one that the metric's name implies.
        let scale = statistic.scale.unwrap_or(1.0);
        for (index, sample) in samples.iter().enumerate() {
            let details = SampleDetails { launch: launch_number, index: Some(index as u64), ..Default::default() };
            let metrics = BTreeMap::from([(metric_name.clone(), sample.value * scale)]);
            visitor.visit(SampleRow { case, settings: &case.settings, details, metrics })?;
        }
    }
    Ok(())
}
