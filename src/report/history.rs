//! Showing a history in the terminal, in Markdown and as CSV, and the wording that its HTML page shares with those.

use std::io::Write;

use serde_json::json;

use super::display_metric::DisplayMetric;
use super::figure::format_number;
use super::grid::{self, Column};
use super::markdown_syntax::{bullet_list, escape, table};
use super::reported_run::{describe_labels, to_the_minute};
use super::tidy::{FlatTableWriter, Syntax};
use crate::compare::history::{CaseSeries, History, LevelChange};
use crate::format::FigureName;
use crate::metrics::FALSE_ALARM_RATE;
use crate::util::{Result, text};

/// A series of fewer runs than this has too little scatter to judge a change by.
const FEWEST_TELLING_RUNS: usize = 6;

/// The characters of a small chart in a table's cell, from the lowest to the highest.
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Such a chart shows this many of the latest runs.
const MOST_BARS: usize = 20;

/// Says in one sentence what the history shows.
pub fn headline(history: &History) -> String {
    let changes: usize = history.series.iter().map(|series| series.changes.len()).sum();
    let found = if changes == 0 { "No change".to_owned() } else { text::counted(changes, "change") };
    let verb = if changes > 1 { "were" } else { "was" };
    let (figures, runs) = (text::counted(history.series.len(), "figure"), text::counted(history.run_count, "run"));
    let mut sentences = format!("{found} {verb} found in {figures} over {runs}.");
    let all_changes =
        history.series.iter().flat_map(|series| series.changes.iter().map(move |change| (series, change)));
    if let Some((series, change)) = all_changes.max_by(|a, b| a.1.ratio.ln().abs().total_cmp(&b.1.ratio.ln().abs())) {
        let which = if changes > 1 { "The largest" } else { "It" };
        sentences += &format!(" {which} is in {}.", locate_change(series, change));
    }
    sentences
}

/// Returns the history's notes, and what a reader should know about the search.
pub fn remarks(history: &History) -> Vec<String> {
    let mut remarks = history.notes.clone();
    if history.series.iter().any(|series| series.points.len() < FEWEST_TELLING_RUNS) {
        remarks.push(format!("A figure with fewer than {FEWEST_TELLING_RUNS} runs shows only a very large change."));
    }
    remarks.push(format!(
        "A figure that only scatters from run to run gets a false change in about {} of histories.",
        text::percent(FALSE_ALARM_RATE)
    ));
    remarks
}

pub fn unit_of(series: &CaseSeries) -> DisplayMetric {
    DisplayMetric::from_name(FigureName::parse(&series.metric).metric)
}

/// Says which figure changed, by how much, and at which run.
fn locate_change(series: &CaseSeries, change: &LevelChange) -> String {
    let point = &series.points[change.position];
    let direction = match series.better.map(|better| better.loss(change.ratio.ln()) > 0.0) {
        Some(true) => " (worse)",
        Some(false) => " (better)",
        None => "",
    };
    let (size, time) = (text::percent_change(change.ratio), to_the_minute(&point.time));
    format!("{} of {}: {size}{direction} at {} ({time})", series.metric, series.case, point.folder)
}

/// Says where a figure changed, and what else changed there.
pub fn describe_change(series: &CaseSeries, change: &LevelChange) -> String {
    let others: Vec<String> = change
        .changed
        .iter()
        .map(|thing| format!("{} {} from {} to {}", thing.kind, thing.what, thing.old, thing.new))
        .collect();
    let others = if others.is_empty() { "nothing that the runs record".to_owned() } else { others.join("; ") };
    format!("{}. What changed there: {others}.", locate_change(series, change))
}

pub fn describe_changes<'a>(all_series: impl IntoIterator<Item = &'a CaseSeries>) -> Vec<String> {
    let mut lines = Vec::new();
    for series in all_series {
        lines.extend(series.changes.iter().map(|change| describe_change(series, change)));
    }
    lines
}

/// Draws the latest figures as bars. Their scale spans at least a tenth of the highest, so that scatter looks small.
fn bars(series: &CaseSeries) -> String {
    let latest = &series.points[series.points.len().saturating_sub(MOST_BARS)..];
    let highest = latest.iter().map(|point| point.mean).fold(f64::MIN, f64::max);
    let lowest = latest.iter().map(|point| point.mean).fold(highest - 0.1 * highest.abs(), f64::min);
    let height = |mean: f64| ((mean - lowest) / (highest - lowest) * (BARS.len() - 1) as f64).round() as usize;
    latest.iter().map(|point| BARS[height(point.mean).min(BARS.len() - 1)]).collect()
}

/// Returns the table that has a row for each series.
pub fn overview(history: &History) -> Vec<Column> {
    let cells = |cell: &dyn Fn(&CaseSeries) -> String| history.series.iter().map(cell).collect();
    let figure = |series: &CaseSeries, position: usize| format_number(Some(series.points[position].mean));
    vec![
        Column::of_text("case", cells(&|series| series.case.clone())),
        Column::of_text("metric", cells(&|series| series.metric.clone())),
        Column::of_numbers("runs", cells(&|series| series.points.len().to_string())),
        Column::of_numbers("first", cells(&|series| figure(series, 0))),
        Column::of_numbers("latest", cells(&|series| figure(series, series.points.len() - 1))),
        Column::of_text("recent runs", cells(&bars)),
        Column::of_numbers("changes", cells(&|series| series.changes.len().to_string())),
    ]
}

pub fn terminal_text(history: &History, terminal_width: Option<usize>) -> String {
    let opening = format!("{}\n\n{}", history.latest_setup.join("\n"), headline(history));
    let table = grid::fit_to_terminal(overview(history), 2, terminal_width);
    let mut content = format!("{}\n\n{table}\n", text::printable(opening.trim_start()));
    for line in describe_changes(&history.series).iter().chain(&remarks(history)) {
        content += &format!("{}\n", text::printable(line));
    }
    content
}

pub fn markdown(history: &History) -> String {
    let mut blocks = vec!["### Benchmark history\n".to_owned(), bullet_list(&history.latest_setup)];
    blocks.extend([format!("{}\n", escape(&headline(history))), table(&overview(history))]);
    for (title, lines) in [("Changes", describe_changes(&history.series)), ("Notes", remarks(history))] {
        if !lines.is_empty() {
            blocks.push(format!("**{title}**\n\n{}", bullet_list(&lines)));
        }
    }
    blocks.join("\n")
}

/// Writes a row for each point. `change` is the ratio of the new level to the old, in the row where that begins.
pub fn csv(history: &History, out: &mut dyn Write) -> Result<()> {
    let names = ["case", "metric", "run", "time", "mean", "change", "folder", "labels"];
    let mut writer = FlatTableWriter::begin(out, Syntax::Csv, names.map(str::to_owned).to_vec())?;
    for series in &history.series {
        for (position, point) in series.points.iter().enumerate() {
            let change = series.changes.iter().find(|change| change.position == position).map(|change| change.ratio);
            writer.write_row(&[
                json!(series.case),
                json!(series.metric),
                json!(point.run),
                json!(point.time),
                json!(point.mean),
                json!(change),
                json!(point.folder),
                json!(describe_labels(&point.labels)),
            ])?;
        }
    }
    writer.finish()
}
