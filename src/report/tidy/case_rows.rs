//! The CSV table with a row for each case, and a column for each statistic of each metric.

use std::collections::BTreeSet;
use std::io::Write;

use serde_json::{Value, json};

use super::csv_and_json::{FlatTableWriter, Syntax};
use super::identity_columns::IdentityColumns;
use crate::metrics::sample_stddev;
use crate::report::contents::{Report, ReportedCase};
use crate::util::Result;

/// The columns between the settings and the metrics, in the order in which [`outcome_values`] fills them.
const OUTCOME_COLUMNS: [&str; 5] = ["launches_ended", "retries", "requests_ok", "requests_failed", "warnings"];

/// The last columns: when the run began, and which build the engine was.
const ORIGIN_COLUMNS: [&str; 2] = ["started", "build"];

/// One of the numbers that summarise a metric's samples.
#[derive(Clone, Copy)]
enum CsvStatistic {
    Mean,
    /// The standard deviation between the means of launches.
    LaunchStddev,
    SampleCount,
    /// The standard deviation between samples.
    Stddev,
    Min,
    Median,
    P95,
    P99,
    Max,
    /// A rate computed from the totals of all samples. Only some metrics have it.
    Pooled,
}

impl CsvStatistic {
    /// The statistics that get a column for every metric, in the order of their columns.
    const FOR_EVERY_METRIC: [Self; 9] = [
        Self::Mean,
        Self::LaunchStddev,
        Self::SampleCount,
        Self::Stddev,
        Self::Min,
        Self::Median,
        Self::P95,
        Self::P99,
        Self::Max,
    ];

    /// Returns what follows the metric's name in the name of this statistic's column.
    fn column_suffix(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::LaunchStddev => "launch_stddev",
            Self::SampleCount => "n",
            Self::Stddev => "stddev",
            Self::Min => "min",
            Self::Median => "median",
            Self::P95 => "p95",
            Self::P99 => "p99",
            Self::Max => "max",
            Self::Pooled => "pooled",
        }
    }
}

/// A column that holds one statistic of one metric, such as `decode_tok_s_mean`.
struct StatisticColumn<'a> {
    metric_name: &'a str,
    statistic: CsvStatistic,
}

impl StatisticColumn<'_> {
    fn name(&self) -> String {
        format!("{}_{}", self.metric_name, self.statistic.column_suffix())
    }

    /// Returns a case's value in this column, which is null if it is not known.
    fn value(&self, case: &ReportedCase) -> Value {
        let Some(stat) = case.metrics.get(self.metric_name) else {
            return Value::Null;
        };
        match self.statistic {
            CsvStatistic::Mean => json!(stat.mean),
            CsvStatistic::LaunchStddev => json!(sample_stddev(&stat.launch_means)),
            CsvStatistic::SampleCount => json!(stat.n),
            CsvStatistic::Stddev => json!(stat.stddev),
            CsvStatistic::Min => json!(stat.min),
            CsvStatistic::Median => json!(stat.median),
            CsvStatistic::P95 => json!(stat.p95),
            CsvStatistic::P99 => json!(stat.p99),
            CsvStatistic::Max => json!(stat.max),
            CsvStatistic::Pooled => json!(stat.pooled),
        }
    }
}

/// Writes a CSV table with a row for each case of the report.
pub fn by_case(report: &Report, out: &mut dyn Write) -> Result<()> {
    let identity_columns = IdentityColumns::new(report);
    let statistic_columns = statistic_columns(report);

    let mut column_names = identity_columns.names();
    column_names.extend(OUTCOME_COLUMNS.map(String::from));
    for column in &statistic_columns {
        column_names.push(column.name());
    }
    column_names.extend(ORIGIN_COLUMNS.map(String::from));
    let label_keys = BTreeSet::from_iter(report.runs.iter().flat_map(|run| run.labels.keys()));
    column_names.extend(label_keys.iter().map(|key| format!("run_label_{key}")));

    let mut table = FlatTableWriter::begin(out, Syntax::Csv, column_names)?;
    for case in &report.cases {
        let mut row = identity_columns.values(case, &case.settings);
        row.extend(outcome_values(case));
        for column in &statistic_columns {
            row.push(column.value(case));
        }
        let run = &report.runs[case.run];
        let engine_pin = case.origin.inputs.get("engine").and_then(|engine| run.pins.get(engine));
        row.extend([json!(run.started), json!(engine_pin)]);
        row.extend(label_keys.iter().map(|key| json!(report.runs[case.run].labels.get(*key))));
        table.write_row(&row)?;
    }
    table.finish()
}

/// Returns the columns of every metric that any case has, sorted by the metric's name.
fn statistic_columns(report: &Report) -> Vec<StatisticColumn<'_>> {
    let mut metric_names = BTreeSet::new();
    let mut pooled_metric_names = BTreeSet::new();
    for case in &report.cases {
        for (metric_name, stat) in &case.metrics {
            metric_names.insert(metric_name.as_str());
            if stat.pooled.is_some() {
                pooled_metric_names.insert(metric_name.as_str());
            }
        }
    }

    let mut columns = Vec::new();
    for metric_name in metric_names {
        for statistic in CsvStatistic::FOR_EVERY_METRIC {
            columns.push(StatisticColumn { metric_name, statistic });
        }
        if pooled_metric_names.contains(metric_name) {
            columns.push(StatisticColumn { metric_name, statistic: CsvStatistic::Pooled });
        }
    }
    columns
}

/// Returns a case's values in [`OUTCOME_COLUMNS`].
fn outcome_values(case: &ReportedCase) -> [Value; OUTCOME_COLUMNS.len()] {
    let (requests_ok, requests_failed) = match case.requests {
        Some(requests) => (json!(requests.ok), json!(requests.failed)),
        None => (Value::Null, Value::Null),
    };
    [json!(case.launches), json!(case.retries), requests_ok, requests_failed, json!(warning_codes(case))]
}

/// Lists the codes of a case's warnings, sorted and each once, with spaces between them.
fn warning_codes(case: &ReportedCase) -> String {
    let mut codes = Vec::new();
    for warning in &case.warnings {
        codes.push(warning.code.as_str());
    }
    codes.sort_unstable();
    codes.dedup();
    codes.join(" ")
}
