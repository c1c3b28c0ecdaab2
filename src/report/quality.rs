//! What speed costs in quality: each model of a `quality` phase, with its size and its speed in the run's other phases.

use serde::Serialize;

use super::comparable::{as_score, comparable_sets, describe_work, speed_metric};
use super::contents::{Report, ReportedCase};
use super::display_metric::{BYTES_PER_MIB, DisplayMetric};
use super::figure::{Figure, UNKNOWN, format_number};
use super::grid::Column;
use super::phase::PhaseView;
use crate::format::metric::{Better, Metric};
use crate::format::setting::SettingScope;
use crate::format::{Extras, Setting, Settings, Status, Workload};
use crate::util::{grouped, text};

/// The settings that decide what a score means. Only cases that agree on them share a table.
const CONDITIONS: [Setting; 4] = [Setting::Text, Setting::Context, Setting::Chunks, Setting::Reference];

/// A speed belongs to a score only if it was measured with the same values of these.
const CHANGE_THE_ANSWERS: [Setting; 2] = [Setting::KvCacheK, Setting::KvCacheV];

/// Serialised, this is one of the `quality` tables of `plan report --format json`.
#[derive(Serialize)]
pub struct QualityTable<'a> {
    run: usize,
    pub phase: &'a str,
    #[serde(serialize_with = "name_of_metric")]
    pub speed_metric: DisplayMetric,
    /// This is the KL divergence or, without a reference, the perplexity.
    #[serde(serialize_with = "name_of_metric")]
    pub loss_metric: DisplayMetric,
    pub rows: Vec<QualityRow<'a>>,
    #[serde(skip)]
    pub remark: String,
    /// The last sentence of the remark, on what the scores rest on.
    #[serde(skip)]
    pub scoring: String,
}

#[derive(Serialize)]
pub struct QualityRow<'a> {
    pub label: String,
    pub model_bytes: Option<u64>,
    /// Whether no other row is at least as small, as fast and as good.
    pub unbeaten: bool,
    /// The reference has none, unless it is among the phase's models too.
    #[serde(rename = "quality_case", serialize_with = "name_of_case")]
    pub scored: Option<&'a ReportedCase>,
    #[serde(rename = "speed_case", serialize_with = "name_of_case")]
    pub timed: Option<&'a ReportedCase>,
    #[serde(skip)]
    pub speed: Option<Figure>,
    #[serde(skip)]
    pub loss: Option<Figure>,
}

fn name_of_metric<S: serde::Serializer>(metric: &DisplayMetric, serializer: S) -> Result<S::Ok, S::Error> {
    metric.name.serialize(serializer)
}

fn name_of_case<S: serde::Serializer>(case: &Option<&ReportedCase>, serializer: S) -> Result<S::Ok, S::Error> {
    case.map(|case| &case.name).serialize(serializer)
}

/// Returns a table for each set of comparable scores of which at least two have a speed.
pub fn quality_tables(report: &Report) -> Vec<QualityTable<'_>> {
    let scored = report.tabled_cases().filter(|case| case.is_of(Workload::Quality) && case.status == Status::Ok);
    let conditions = |case: &&ReportedCase| {
        (case.run, case.phase.clone(), text::to_json(&case.settings.filtered(|setting| CONDITIONS.contains(&setting))))
    };
    let mut tables = Vec::new();
    for cases in grouped(scored, conditions) {
        let run = cases[0].run;
        let timed = report.cases.iter().filter(|case| case.run == run && !case.is_of(Workload::Quality));
        let view = PhaseView::new(report, cases);
        let with_each_work = comparable_sets(timed).into_iter().filter_map(|timed| QualityTable::new(&view, &timed));
        // Of equally complete tables, one that is not about prefill is preferred, and then the first.
        let is_prefill = |table: &QualityTable<'_>| table.speed_metric.name == Metric::PrefillTokS.name();
        let fullest = with_each_work.rev().max_by_key(|table| (table.count_timed_rows(), !is_prefill(table)));
        tables.extend(fullest.filter(|table| table.count_timed_rows() >= 2));
    }
    tables
}

impl<'a> QualityTable<'a> {
    /// `timed` are cases that did the same work.
    fn new(scored: &PhaseView<'a>, timed: &[&'a ReportedCase]) -> Option<Self> {
        let first = scored.cases[0];
        let reference = first.settings.text(Setting::Reference);
        let loss_metric =
            DisplayMetric::built_in(if reference.is_some() { Metric::KlDivergence } else { Metric::Perplexity });
        let speed_metric = speed_metric(timed)?;
        let mut deciding = vec![Setting::Model, Setting::Engine];
        let axes = scored.axes.iter().filter_map(|axis| Setting::named(&axis.name));
        deciding.extend(axes.filter(|setting| setting.info().scope == SettingScope::Launch));
        let row_of = |label: String, case: Option<&'a ReportedCase>, settings: &Settings, loss: Option<Figure>| {
            let with_same_extras = timed.iter().copied().filter(|timed| has_extras_of(timed, case));
            let timed = fastest_with(settings, &deciding, with_same_extras, &speed_metric);
            let model_bytes = case.or(timed).and_then(|case| case.origin.model_bytes);
            let speed = timed.and_then(|timed| speed_metric.figure(timed));
            QualityRow { label, model_bytes, unbeaten: false, scored: case, timed, speed, loss }
        };

        let mut rows = Vec::new();
        for (number, case) in scored.cases.iter().enumerate() {
            let label = if scored.axes.is_empty() {
                case.settings.text(Setting::Model)?.to_owned()
            } else {
                scored.label_by_all_axes(number)
            };
            rows.push(row_of(label, Some(case), &case.settings, loss_metric.figure(case)));
        }
        if let Some(name) =
            reference.filter(|name| !scored.cases.iter().any(|case| case.settings.is(Setting::Model, name)))
        {
            let mut settings = first.settings.filtered(|setting| setting == Setting::Engine);
            settings.set(Setting::Model, name.into());
            let row = row_of(format!("{name} (reference)"), None, &settings, Some(Figure::without_spread(0.0)));
            rows.splice(..0, row.timed.is_some().then_some(row));
        }
        mark_unbeaten(&mut rows, speed_metric.direction(timed[0])?);

        let text = first.settings.text(Setting::Text)?;
        let chunks = first.metrics.get(Metric::TextChunks.name()).and_then(|stat| stat.mean);
        let amount = chunks.map(|count| format!("{} of ", text::counted(count as usize, "chunk"))).unwrap_or_default();
        let scoring = format!("Quality is scored on {amount}the text `{text}`, and its ± is a standard error.");
        let remark = format!(
            "Unbeaten means that no other row is at least as small, as fast and as good, going by the means. Speeds \
             are for {}, at the best settings of those measured. {scoring}",
            describe_work(timed[0])
        );
        Some(Self { run: first.run, phase: scored.name, speed_metric, loss_metric, rows, remark, scoring })
    }

    fn count_timed_rows(&self) -> usize {
        self.rows.iter().filter(|row| row.timed.is_some()).count()
    }

    pub fn title(&self) -> String {
        let place =
            if self.phase == Workload::Quality.to_string() { String::new() } else { format!(" in {}", self.phase) };
        format!("Size, speed and quality{place}")
    }

    pub fn columns(&self) -> Vec<Column> {
        let cells = |cell: &dyn Fn(&QualityRow<'_>) -> Option<String>| {
            Vec::from_iter(self.rows.iter().map(|row| cell(row).unwrap_or(UNKNOWN.to_owned())))
        };
        let mut columns = vec![
            Column::of_text("model", cells(&|row| Some(row.label.clone()))),
            Column::of_numbers(
                "size MiB",
                cells(&|row| Some(format_number(Some(row.model_bytes? as f64 / BYTES_PER_MIB)))),
            ),
        ];
        let timed = Vec::from_iter(self.rows.iter().filter_map(|row| row.timed));
        let prefill = DisplayMetric::built_in(Metric::PrefillTokS).named_for(&timed);
        let shows_prefill = prefill != self.speed_metric && prefill.is_measured_in(&timed);
        for metric in shows_prefill.then_some(&prefill).into_iter().chain([&self.speed_metric]) {
            columns.push(Column::of_numbers(&metric.column_header(), cells(&|row| metric.table_cell(row.timed?))));
        }
        let scored = Vec::from_iter(self.rows.iter().filter_map(|row| row.scored));
        let [perplexity, of_reference] = [Metric::Perplexity, Metric::ReferencePerplexity].map(DisplayMetric::built_in);
        let perplexity_of = |row: &QualityRow<'_>| {
            row.scored.map_or(of_reference.table_cell(scored[0]), |case| perplexity.table_cell(case))
        };
        columns.push(Column::of_numbers(&perplexity.column_header(), cells(&perplexity_of)));
        for metric in [Metric::KlDivergence, Metric::TopTokenAgreement].map(DisplayMetric::built_in) {
            if metric.is_measured_in(&scored) {
                columns.push(Column::of_numbers(&metric.column_header(), cells(&|row| metric.table_cell(row.scored?))));
            }
        }
        columns.push(Column::of_text(
            "unbeaten",
            cells(&|row| row.timed.map(|_| if row.unbeaten { "yes" } else { "no" }.to_owned())),
        ));
        columns
    }
}

/// Nothing is known of what `args` and `env` do to the answers, so both must be those of the scored case. A reference
/// has none.
fn has_extras_of(timed: &ReportedCase, scored: Option<&ReportedCase>) -> bool {
    let none = Extras::default();
    let wanted = scored.map_or(&none, |scored| &scored.key.extras);
    timed.key.extras.args == wanted.args && timed.key.extras.env == wanted.env
}

/// Finds the fastest case that has these values of the `deciding` settings, and the same KV cache.
fn fastest_with<'a>(
    settings: &Settings,
    deciding: &[Setting],
    timed: impl Iterator<Item = &'a ReportedCase>,
    speed: &DisplayMetric,
) -> Option<&'a ReportedCase> {
    let mut scored = Vec::new();
    for case in timed {
        let agrees =
            deciding.iter().all(|key| settings.get(*key).is_none_or(|value| case.settings.get(*key) == Some(value)));
        let has_same_cache = CHANGE_THE_ANSWERS
            .iter()
            .all(|side| settings.kv_type(*side).unwrap_or("f16") == case.settings.kv_type(*side).unwrap_or("f16"));
        if agrees
            && has_same_cache
            && let Some((figure, direction)) = speed.figure(case).zip(speed.direction(case))
        {
            scored.push((as_score(figure.mean, direction), case));
        }
    }
    scored.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, case)| case)
}

fn mark_unbeaten(rows: &mut [QualityRow<'_>], speed_direction: Better) {
    // In each of the three, more is better.
    let merits_of = |row: &QualityRow<'_>| {
        Some([-(row.model_bytes? as f64), as_score(row.speed?.mean, speed_direction), -row.loss?.mean])
    };
    let all_merits = Vec::from_iter(rows.iter().filter_map(merits_of));
    for row in rows {
        let Some(own) = merits_of(row) else { continue };
        row.unbeaten =
            !all_merits.iter().any(|other| *other != own && other.iter().zip(own).all(|(other, own)| *other >= own));
    }
}
