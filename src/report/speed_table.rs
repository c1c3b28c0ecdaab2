//! The table of `plan bench`, which has a row for each test as llama-bench's has, and the lines that say what was measured.

use super::contents::ReportedCase;
use super::display_metric::{BENCH_TESTS, DisplayMetric};
use super::figure::{UNKNOWN, format_number};
use super::grid::{self, Column};
use super::phase::threads_chosen_by_engine;
use super::setup::{SetupFact, describe_setup};
use crate::campaign::{Campaign, Ledger};
use crate::format::metric::Metric;
use crate::format::setting::SettingRole;
use crate::format::{CaseId, Setting, Settings, Workload};
use crate::util::{grouped, text};

/// The settings that a row's test, or the lines above the table, speak of.
const SHOWN_ELSEWHERE: [Setting; 4] = [Setting::Workload, Setting::PromptTokens, Setting::GenTokens, Setting::Depth];

/// The metrics that the line about a finished launch gives, as far as it has them.
const LAUNCH_METRICS: [Metric; 4] = [Metric::PrefillTokS, Metric::DecodeTokS, Metric::TtftMs, Metric::Perplexity];

pub struct SpeedTable<'a> {
    /// The settings in which the cases differ, apart from their tests.
    axes: Vec<&'a str>,
    rows: Vec<SpeedRow<'a>>,
}

struct SpeedRow<'a> {
    case: &'a ReportedCase,
    /// Such as `pp512` or `tg128 @ d4096`.
    test: String,
    metric: Metric,
}

/// The table of a run that is under way.
pub struct SpeedsSoFar {
    pub heading: Vec<String>,
    /// The column headers and the rule under them.
    pub header: Vec<String>,
    /// The rows that have a figure, each with its case.
    pub rows: Vec<(CaseId, String)>,
}

impl<'a> SpeedTable<'a> {
    pub fn new(cases: &[&'a ReportedCase]) -> Self {
        let mut axes = Settings::varying(cases.iter().map(|case| &case.settings));
        axes.retain(|name| !SHOWN_ELSEWHERE.iter().any(|setting| setting.name() == *name));
        let values_on_axes = |case: &&ReportedCase| {
            let values = Vec::from_iter(axes.iter().map(|name| case.settings.by_name(name)));
            text::to_json(&(values, &case.key.extras.args, case.settings.get(Setting::Depth)))
        };
        let rows = grouped(cases.iter().copied(), values_on_axes).concat().into_iter().flat_map(rows_of).collect();
        Self { axes, rows }
    }

    /// Returns the columns that say what a row is, and then those of its figures.
    pub fn columns(&self) -> [Vec<Column>; 2] {
        let mut keys = Vec::new();
        for name in &self.axes {
            let numeric = self
                .rows
                .iter()
                .all(|row| row.case.settings.by_name(name).is_none_or(|value| value.as_number().is_some()));
            let cells = self.cells(|row| Some(row.case.settings.by_name(name)?.to_string()));
            keys.push(Column { header: (*name).to_owned(), numeric, cells });
        }
        if self.rows.iter().any(|row| !row.case.key.extras.args.is_empty()) {
            keys.push(Column::of_text("args", self.cells(|row| Some(row.case.key.extras.args.join(" ")))));
        }
        keys.push(Column::of_text("test", self.cells(|row| Some(row.test.clone()))));

        let speeds = self.cells(|row| DisplayMetric::built_in(row.metric).table_cell(row.case));
        let mut figures = vec![Column::of_numbers("tok/s", speeds)];
        let memory = DisplayMetric::built_in(Metric::PeakRssBytes);
        if self.rows.iter().any(|row| memory.figure(row.case).is_some()) {
            figures.push(Column::of_numbers(&memory.column_header(), self.cells(|row| memory.table_cell(row.case))));
        }
        [keys, figures]
    }

    pub fn status_column(&self) -> Column {
        Column::of_text("status", self.cells(|row| Some(row.case.status.to_string())))
    }

    fn cells(&self, cell: impl Fn(&SpeedRow<'_>) -> Option<String>) -> Vec<String> {
        self.rows.iter().map(|row| cell(row).unwrap_or(UNKNOWN.to_owned())).collect()
    }
}

fn rows_of(case: &ReportedCase) -> Vec<SpeedRow<'_>> {
    let depth = case.settings.int(Setting::Depth).filter(|depth| *depth > 0);
    let at_depth = depth.map_or(String::new(), |depth| format!(" @ d{depth}"));
    let mut rows = Vec::new();
    for (name, length, metric) in BENCH_TESTS {
        if let Some(tokens) = case.settings.int(length).filter(|tokens| *tokens > 0) {
            rows.push(SpeedRow { case, test: format!("{name}{tokens}{at_depth}"), metric });
        }
    }
    rows
}

/// Names the models, the builds with their backends, the machine, and the settings that all cases have.
pub fn heading(cases: &[&ReportedCase]) -> Vec<String> {
    let mut facts = describe_setup(cases, &[]);
    facts.extend(shared_settings(cases));
    facts.iter().map(SetupFact::aligned).collect()
}

/// Lists what the plan has set for all cases alike. If it left the threads to the engine, it adds how many that took.
pub fn shared_settings(cases: &[&ReportedCase]) -> Option<SetupFact> {
    let first = cases.first()?;
    let varying = Settings::varying(cases.iter().map(|case| &case.settings));
    let shown = first.key.settings.filtered(|setting| {
        let is_named_above = matches!(setting, Setting::Model | Setting::Engine);
        let is_elsewhere = SHOWN_ELSEWHERE.contains(&setting) || varying.contains(&setting.name());
        !is_named_above && !is_elsewhere && setting.info().role != SettingRole::Budget
    });
    let mut words = Vec::from_iter(shown.iter().map(|(name, value)| format!("{name}={value}")));
    words.extend(threads_chosen_by_engine(cases));
    (!words.is_empty()).then(|| SetupFact { kind: "settings", value: words.join(" ") })
}

impl SpeedsSoFar {
    pub fn of(campaign: &Campaign) -> Self {
        let ledger = campaign.ledger();
        let results = campaign.results(&Default::default()).into_iter();
        let all_cases = Vec::from_iter(results.map(|result| ReportedCase::measured(result, 0, ledger)));
        let cases = Vec::from_iter(all_cases.iter().filter(|case| !case.is_of(Workload::Quality)));
        let table = SpeedTable::new(&cases);
        let progress_of = |row: &SpeedRow<'_>| {
            Some(format!("{} of {}", row.case.launches, row.case.settings.int(Setting::Launches)?))
        };
        let mut columns = table.columns().concat();
        columns.push(Column::of_text("launches", table.cells(progress_of)));

        let mut header = Vec::from_iter(grid::render(&columns).lines().map(str::to_owned));
        let lines = header.split_off(header.len() - table.rows.len());
        let measured = table.rows.iter().zip(lines).filter(|(row, _)| row.case.metrics.contains_key(row.metric.name()));
        Self { heading: heading(&cases), header, rows: measured.map(|(row, line)| (row.case.id, line)).collect() }
    }
}

/// Gives the main figures of a case's launch in this block, such as `prefill 62.02 tok/s, decode 7.33 tok/s`.
pub fn describe_launch(ledger: &Ledger, case: CaseId, block: u32) -> Option<String> {
    let series = ledger.tally(case)?.series();
    let mut clauses = Vec::new();
    for metric in LAUNCH_METRICS.map(DisplayMetric::built_in) {
        let mean = series.get(&metric.name).and_then(|values| values.latest_launch_mean(block));
        if let Some(mean) = metric.in_display_unit(mean) {
            clauses.push(format!("{} {}", metric.label, metric.with_unit(format_number(Some(mean)))));
        }
    }
    (!clauses.is_empty()).then(|| clauses.join(", "))
}
