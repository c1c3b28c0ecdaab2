//! All the charts of a report or a history, each under the name by which `--chart` chooses it.

use std::collections::HashMap;

use super::chart::Chart;
use super::colours::Colours;
use super::decision_charts::decision_charts;
use super::history_chart::history_chart;
use super::phase_charts::{phase_charts, shows_traffic_charts};
use super::picture::Picture;
use super::quality_chart::quality_chart;
use super::trade_off_charts::trade_off_charts;
use super::traffic_charts::traffic_charts;
use crate::compare::history::History;
use crate::format::Workload;
use crate::metrics::warnings_in_brief;
use crate::report::contents::{Report, ReportedCase};
use crate::report::headline::quality_headlines;
use crate::report::phase::{PhaseView, split_into_phases};
use crate::report::quality::quality_tables;
use crate::report::setup::{SetupFact, describe_setup};
use crate::report::speed_table::shared_settings;
use crate::util::{Error, Result, text};

struct ListedChart<'a> {
    chart: Chart,
    /// The phase that the chart is about, or `None` if it is about the whole report.
    phase: Option<&'a str>,
    /// What a reader of the saved chart must know besides its setup, such as its question's answer.
    context: Vec<String>,
}

/// Lists the charts in the order of the HTML page.
fn all_charts(report: &Report) -> Vec<ListedChart<'_>> {
    let mut listed = Vec::new();
    let mut add = |charts: Vec<Chart>, phase, context: Vec<String>| {
        listed.extend(charts.into_iter().map(|chart| ListedChart { chart, phase, context: context.clone() }));
    };
    let phases = split_into_phases(report);
    for decision in &report.decisions {
        let mut context = vec![report.verdict_line(decision)];
        let phase = phases.iter().find(|phase| phase.name == decision.phase);
        context.extend(phase.map(PhaseView::describe_shared_settings));
        add(decision_charts(decision), Some(decision.phase.as_str()), context);
    }
    for table in quality_tables(report) {
        let findings = quality_headlines(&table).into_iter().map(|headline| headline.sentences());
        add(vec![quality_chart(&table)], None, findings.chain([table.scoring.clone()]).collect());
    }
    for phase in phases {
        let settings = vec![phase.describe_shared_settings()];
        add(phase_charts(report, &phase), Some(phase.name), settings.clone());
        add(charts_in_details(&phase), Some(phase.name), settings);
    }
    add(trade_off_charts(report), None, Vec::new());
    listed
}

pub fn colours_of(report: &Report) -> Colours {
    colours_of_charts(&all_charts(report))
}

fn colours_of_charts(charts: &[ListedChart<'_>]) -> Colours {
    Colours::of_names(charts.iter().flat_map(|listed| listed.chart.drawing.coloured_names()))
}

/// Returns the charts that the page shows only when a case's row is opened.
fn charts_in_details(phase: &PhaseView<'_>) -> Vec<Chart> {
    let rows = phase.cases.iter().enumerate().filter(|_| !shows_traffic_charts(phase));
    rows.flat_map(|(row, case)| traffic_charts(case, &format!(", {}", phase.label_by_name(row)))).collect()
}

/// Lays out the chart of this name, or the first, with what was measured on what.
pub fn report_picture(report: &Report, wanted_name: Option<&str>) -> Result<Picture> {
    let listed = all_charts(report);
    let has_several_phases = split_into_phases(report).len() > 1;
    let titles = listed.iter().map(|listed| match listed.phase.filter(|_| has_several_phases) {
        Some(phase) => format!("{phase} {}", listed.chart.title),
        None => listed.chart.title.clone(),
    });
    let names = name_charts(titles);
    let ListedChart { chart, phase, context } = &listed[choose(&names, wanted_name)?];

    let is_shown = |case: &&ReportedCase| phase.is_none_or(|phase| case.phase == phase);
    let cases = Vec::from_iter(report.tabled_cases().filter(is_shown));
    let mut setup = describe_setup(&cases, &report.runs);
    // A phase's settings stand above its chart.
    if phase.is_none() {
        setup.extend(shared_settings(&Vec::from_iter(
            cases.iter().copied().filter(|case| !case.is_of(Workload::Quality)),
        )));
    }
    let mut below = Vec::from_iter(setup.iter().map(SetupFact::labelled));
    below.extend(warnings_in_brief(&Vec::from_iter(cases.iter().map(|case| &case.result))));
    below.extend(report.notices());
    if let [run] = report.runs.as_slice() {
        below.extend(run.date().zip(run.run_hash).map(|(date, run_hash)| format!("{date}, run hash {run_hash}")));
    }
    Ok(Picture::new(chart, context, &below, &colours_of_charts(&listed), names))
}

/// Lays out the chart of this name. Without one it takes the first figure that has changed, or else the first.
pub fn history_picture(history: &History, wanted_name: Option<&str>) -> Result<Picture> {
    let mut all_series = Vec::from_iter(&history.series);
    all_series.sort_by_key(|series| series.changes.is_empty());
    let charts = Vec::from_iter(all_series.into_iter().map(history_chart));
    let names = name_charts(charts.iter().map(|chart| chart.title.clone()));
    let chart = &charts[choose(&names, wanted_name)?];
    Ok(Picture::new(chart, &[], &history.latest_setup, &Colours::default(), names))
}

/// Turns titles into names that need no quotes, such as `ttft-against-load`. A name that is taken gets a number.
fn name_charts(titles: impl Iterator<Item = String>) -> Vec<String> {
    let mut uses_by_name: HashMap<String, usize> = HashMap::new();
    let mut names = Vec::new();
    for title in titles {
        let lowercase = title.to_lowercase().replace('\'', "");
        let words = lowercase.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
        let name = Vec::from_iter(words).join("-");
        let uses = uses_by_name.entry(name.clone()).or_default();
        *uses += 1;
        names.push(if *uses == 1 { name } else { format!("{name}.{uses}") });
    }
    names
}

/// Returns the position of the name that is `wanted`, or else of the only one that contains it.
fn choose(names: &[String], wanted: Option<&str>) -> Result<usize> {
    if names.is_empty() {
        return Err(Error::invalid("there is no chart, since nothing was varied between measured cases")
            .help("give a setting several values, or report several runs side by side"));
    }
    let Some(wanted) = wanted else { return Ok(0) };
    let containing = Vec::from_iter((0..names.len()).filter(|position| names[*position].contains(wanted)));
    match (names.iter().position(|name| name == wanted), containing.as_slice()) {
        (Some(position), _) | (None, &[position]) => Ok(position),
        (None, []) => Err(Error::invalid(format!("no chart is named `{wanted}`"))
            .help(format!("choose one of:\n{}", names.join("\n")))),
        (None, several) => {
            let matches = Vec::from_iter(several.iter().map(|position| names[*position].as_str()));
            let charts = text::counted(several.len(), "chart");
            Err(Error::invalid(format!("`{wanted}` is part of the names of {charts}"))
                .help(format!("choose one of:\n{}", matches.join("\n"))))
        }
    }
}
