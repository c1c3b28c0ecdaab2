//! The HTML page as a whole: its head, and the order of its sections.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::about_run::about_run_section;
use super::case_table::case_table;
use super::decisions::decision_sections;
use super::elements::{chart_grid, collapsible_list, plain_table, section};
use super::header::page_header;
use super::telemetry_chart::telemetry_section;
use super::telemetry_trace::ReportTraces;
use crate::report::charts::{self, Colours, phase_charts, quality_chart, trade_off_charts};
use crate::report::contents::Report;
use crate::report::phase::{PhaseView, split_into_phases};
use crate::report::quality::quality_tables;
use crate::report::remarks::phase_remarks;
use crate::report::slice_tables::slice_tables;
use crate::util::{Result, text};
use crate::verify::RunSet;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The browser may use the page's own style, script and empty icon, and may request nothing.
const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// Writes the report as an HTML page. `run_sets` are the runs that it was made of, which hold the telemetry.
pub fn html(report: &Report, run_sets: &[RunSet]) -> Result<String> {
    // The traces are the sensors' readings over time, reduced to what the page draws.
    let traces = ReportTraces::read(report, run_sets)?;
    let colours = charts::colours_of(report);
    let trade_offs = trade_off_charts(report);
    let content = html! {
        (page_header(report))
        (decision_sections(report, &colours))
        @for table in quality_tables(report) {
            @let content = html! { (plain_table(&table.columns())) (chart_grid(&[quality_chart(&table)], &colours)) };
            (section(&table.title(), &table.remark, content))
        }
        @for phase in split_into_phases(report) {
            (phase_section(report, &phase, &traces, &colours))
        }
        @if !trade_offs.is_empty() {
            (section("Trade-offs", "", chart_grid(&trade_offs, &colours)))
        }
        (telemetry_section(&traces))
        @for (run, run_set) in report.runs.iter().zip(run_sets) {
            (about_run_section(run, run_set))
        }
    };
    Ok(document(&report.title(), content))
}

/// Shows a phase's table, its warnings and notes, and its charts, under the settings that its cases share.
fn phase_section(report: &Report, phase: &PhaseView<'_>, traces: &ReportTraces, colours: &Colours) -> Markup {
    let content = html! {
        (case_table(report, phase, traces, colours))
        (collapsible_list("Warnings and notes", &phase_remarks(phase)))
        (chart_grid(&phase_charts(report, phase), colours))
        @for table in slice_tables(phase) {
            h4 { (table.title) }
            (plain_table(&table.columns))
        }
    };
    section(phase.name, &phase.describe_shared_settings(), content)
}

/// Wraps the content in a complete document, with the style and the script.
///
/// All text from a run passes through here, so this is where its control characters are made visible. Their escapes,
/// such as `\u{1b}`, hold nothing that is special in HTML, so they can be added to finished markup.
pub fn document(title: &str, content: Markup) -> String {
    let content = content.into_string();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                // Without an icon of its own, the browser would request one.
                link rel="icon" href="data:,";
                title { (text::printable(title)) }
                style { (PreEscaped(charts::page_style())) (PreEscaped(STYLE)) }
            }
            body {
                main { (PreEscaped(text::printable(&content))) }
                script { (PreEscaped(SCRIPT)) }
            }
        }
    };
    page.into_string() + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_text_stays_text_in_the_title_in_elements_and_in_attributes() {
        let hostile = "\"><b>&\u{1b}\u{202e}";
        let page = document(hostile, html! { p aria-label=(hostile) { (hostile) } });

        let escaped = r"&quot;&gt;&lt;b&gt;&amp;\u{1b}\u{202e}";
        assert!(page.contains(&format!("<title>{escaped}</title>")));
        assert!(page.contains(&format!("<p aria-label=\"{escaped}\">{escaped}</p>")));
    }
}
