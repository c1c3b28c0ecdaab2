//! A phase's table in HTML, in which each case's row opens to all that is known about the case.
//!
//! Each case is a `tbody` of two rows: its figures, and its details. `page.js` relies on this to sort the cases and to
//! show or hide their details.

use maud::{Markup, html};
use serde_json::Value;

use super::elements::{NamedFact, bullet_list, case_element_id, chart_grid, fact_list};
use super::telemetry_chart::trace_chart;
use super::telemetry_trace::ReportTraces;
use crate::format::Settings;
use crate::metrics::{ReportedStat, sample_stddev};
use crate::report::charts::{Colours, shows_traffic_charts, traffic_charts};
use crate::report::contents::{Report, ReportedCase};
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::{UNKNOWN, format_number};
use crate::report::grid::Column;
use crate::report::phase::PhaseView;
use crate::report::phase_table::phase_columns;
use crate::report::remarks::case_remarks;
use crate::util::text;

/// Text of up to this many bytes stays on one line, and longer text may wrap.
const LONGEST_UNWRAPPED_TEXT: usize = 20;

/// The headers of a case's table of statistics, in the order in which [`statistics_row`] fills them.
const STATISTICS_HEADERS: [&str; 11] =
    ["metric", "unit", "mean", "± launches", "± samples", "min", "median", "p95", "p99", "max", "n"];

/// Shows a phase's table. `traces` holds the telemetry that is drawn in the details of each case.
pub fn case_table(report: &Report, phase: &PhaseView<'_>, traces: &ReportTraces, colours: &Colours) -> Markup {
    let columns = phase_columns(phase);
    // The first column of the table has the buttons that open the rows.
    let column_count = columns.len() + 1;
    html! {
        div class="scroll" {
            table class="cases" {
                thead { (header_row(&columns)) }
                @for (row, case) in phase.cases.iter().enumerate() {
                    tbody id=(case_element_id(case)) class=(case.status) {
                        (figures_row(case, &columns, row))
                        tr class="more" {
                            td colspan=(column_count) { (case_details(report, phase, case, traces, colours)) }
                        }
                    }
                }
            }
        }
    }
}

/// Shows the headers as buttons, which sort the table.
fn header_row(columns: &[Column]) -> Markup {
    html! {
        tr {
            td {}
            @for column in columns {
                @let class = if column.numeric { "number" } else { "text" };
                th class=(class) scope="col" { button { (column.header) } }
            }
        }
    }
}

/// Shows the button that opens a case's details, and then the case's cell of each column.
fn figures_row(case: &ReportedCase, columns: &[Column], row: usize) -> Markup {
    let button_label = format!("Details of {}", case.name);
    html! {
        tr {
            td { button class="open" aria-expanded="false" aria-label=(button_label) {} }
            @for column in columns {
                @let cell = &column.cells[row];
                td class=(cell_class(column, cell)) { (cell) }
            }
        }
    }
}

/// Returns the CSS class that decides how a cell is aligned, wrapped and sorted.
fn cell_class(column: &Column, cell: &str) -> &'static str {
    if column.numeric {
        "number"
    } else if cell.len() > LONGEST_UNWRAPPED_TEXT {
        "long"
    } else {
        "text"
    }
}

/// Shows a case's command, warnings, notes, settings, pins, statistics and telemetry.
fn case_details(
    report: &Report,
    phase: &PhaseView<'_>,
    case: &ReportedCase,
    traces: &ReportTraces,
    colours: &Colours,
) -> Markup {
    html! {
        div {
            h3 { (case.name) }
            @if !case.origin.command.is_empty() {
                pre { (case.origin.command) }
            }
            (bullet_list(&case_remarks(case)))
            (fact_list(&case_facts(report, case)))
            @if !case.metrics.is_empty() {
                (statistics_table(case))
            }
            @if !shows_traffic_charts(phase) {
                (chart_grid(&traffic_charts(case, ""), colours))
            }
            @if let Some(trace) = traces.first_launch_of(case) {
                h4 { "Its first launch, with the measured time shaded" }
                (trace_chart(trace))
            }
        }
    }
}

/// Returns a case's settings, observed values, counts of launches and requests, machine and pins, each with a name.
fn case_facts(report: &Report, case: &ReportedCase) -> Vec<NamedFact> {
    let mut facts = vec![
        NamedFact::new("settings", describe_settings(&case.settings)),
        NamedFact::new("observed", describe_observed_values(case)),
        NamedFact::new("launches", describe_launches(case)),
    ];
    if let Some(requests) = case.requests
        && requests.ok + requests.failed > 0
    {
        facts.push(NamedFact::new("requests", format!("{} worked, {} failed", requests.ok, requests.failed)));
    }
    if let Some(hardware) = &case.hardware {
        facts.push(NamedFact::new("machine", hardware));
    }

    // An input's role is what the case uses it as, such as `engine` or `model`.
    for (role, input) in &case.origin.inputs {
        let pin = report.runs[case.run].describe_pin(input).unwrap_or("not pinned".to_owned());
        facts.push(NamedFact::new(format!("{role} pin"), pin));
    }
    facts
}

fn describe_settings(settings: &Settings) -> String {
    let mut words = Vec::new();
    for name in Settings::names([settings]) {
        if let Some(value) = settings.by_name(name) {
            words.push(format!("{name}={value}"));
        }
    }
    words.join("  ")
}

/// Lists what the engine was seen to use, as against what the settings asked for.
fn describe_observed_values(case: &ReportedCase) -> String {
    let mut words = Vec::new();
    for (name, value) in case.observed.fields() {
        match value {
            Value::String(unquoted) => words.push(format!("{name}={unquoted}")),
            other => words.push(format!("{name}={other}")),
        }
    }
    words.join("  ")
}

fn describe_launches(case: &ReportedCase) -> String {
    if case.retries == 0 {
        return case.launches.to_string();
    }
    format!("{}, and {} retried", case.launches, text::counted(case.retries as usize, "attempt"))
}

/// Shows a row for every metric of a case, including those that the phase's table leaves out.
fn statistics_table(case: &ReportedCase) -> Markup {
    html! {
        div class="scroll" {
            table class="statistics" {
                tr {
                    @for header in STATISTICS_HEADERS {
                        th { (header) }
                    }
                }
                @for (metric_name, stat) in &case.metrics {
                    (statistics_row(metric_name, stat))
                }
            }
        }
    }
}

/// Shows one metric's name, unit and statistics, in the order of [`STATISTICS_HEADERS`].
fn statistics_row(metric_name: &str, stat: &ReportedStat) -> Markup {
    let metric = DisplayMetric::from_name(metric_name);
    let launch_stddev = sample_stddev(&stat.launch_means);
    let values = [stat.mean, launch_stddev, stat.stddev, stat.min, stat.median, stat.p95, stat.p99, stat.max];
    let sample_count = match stat.n {
        Some(count) => count.to_string(),
        None => UNKNOWN.to_owned(),
    };
    html! {
        tr {
            th { (metric_name) }
            td { (metric.unit) }
            @for value in values {
                td { (format_number(metric.in_display_unit(value))) }
            }
            td { (sample_count) }
        }
    }
}
