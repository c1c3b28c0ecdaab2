//! The headlines of cases that did different work, and so cannot be ranked.

use super::statement::Headline;
use crate::format::metric::Metric;
use crate::format::{Setting, Workload};
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::format_number;
use crate::report::phase::{CaseLine, PhaseAxis, PhaseView};

/// The settings along which a trend is told, the preferred one first.
const LENGTHS: [Setting; 5] =
    [Setting::Depth, Setting::PromptTokens, Setting::Fill, Setting::GenTokens, Setting::Concurrency];

/// A sentence about more lines than this could not be taken in.
const MOST_LINES: usize = 3;

/// Says how the metric changes from the shortest length to the longest. Returns `None` if no length was varied.
pub fn along_a_length<'a>(view: &PhaseView<'a>, metric: &DisplayMetric) -> Option<Headline<'a>> {
    let mut lengths = LENGTHS.iter().filter(|length| bears_on(**length, metric, view));
    let axis = lengths.find_map(|length| view.axes_named(length.name()).into_iter().find(|axis| axis.is_numeric()))?;
    let mut lines = view.lines_along(axis);
    lines.retain(|line| line.members.len() > 1);
    let untold_count = lines.len().saturating_sub(MOST_LINES);
    lines.truncate(MOST_LINES);

    let (mut sentences, mut quoted) = (Vec::new(), Vec::new());
    for line in &lines {
        sentences.extend(describe_line(line, axis, metric));
        quoted.extend([line.members.last()?.case, line.members[0].case]);
    }
    let topic = format!("{} against {}", metric.topic(), axis.name);
    let mut headline = Headline::new(topic, sentences.first()?.clone(), quoted);
    headline.details = sentences.split_off(1);
    if untold_count > 0 {
        headline.details.push(format!("The table has {untold_count} more such series."));
    }
    Some(headline)
}

/// llama-bench times its prompt and its generation apart, so the length of one says nothing about the other.
fn bears_on(length: Setting, metric: &DisplayMetric, view: &PhaseView<'_>) -> bool {
    let of_other_test =
        if metric.name == Metric::PrefillTokS.name() { Setting::GenTokens } else { Setting::PromptTokens };
    length != of_other_test || !view.cases[0].is_of(Workload::Bench)
}

fn describe_line(line: &CaseLine<'_>, axis: &PhaseAxis, metric: &DisplayMetric) -> Option<String> {
    let (first, last) = (line.members.first()?, line.members.last()?);
    let (from, to) = (metric.figure(first.case)?.mean, metric.figure(last.case)?.mean);
    let subject = if line.name.is_empty() { "it" } else { &line.name };
    let change = match to / from {
        ratio if !ratio.is_finite() => "goes".to_owned(),
        ratio if ratio >= 2.0 => format!("grows {ratio:.1} times,"),
        ratio if ratio >= 1.0 => format!("rises {:.1}%,", 100.0 * (ratio - 1.0)),
        ratio => format!("falls {:.1}%,", 100.0 * (1.0 - ratio)),
    };
    let (from, to) = (format_number(Some(from)), metric.with_unit(format_number(Some(to))));
    let (name, shortest, longest) = (&axis.name, first.axis_value, last.axis_value);
    Some(format!("{subject} {change} from {from} at {name}={shortest} to {to} at {name}={longest}."))
}

/// Gives the lowest and the highest figure.
pub fn range<'a>(view: &PhaseView<'a>, metric: &DisplayMetric) -> Option<Headline<'a>> {
    let rows = view.cases.iter().enumerate();
    let mut figures = Vec::from_iter(rows.filter_map(|(row, case)| Some((row, metric.figure(case)?.mean))));
    figures.sort_by(|a, b| a.1.total_cmp(&b.1));
    let ends = [*figures.first()?, *figures.last()?];
    let [lowest, highest] = ends
        .map(|(row, mean)| format!("{} ({})", metric.with_unit(format_number(Some(mean))), view.label_by_name(row)));
    let finding = format!("from {lowest} to {highest}. No two whole cases did the same work, so none is ranked.");
    Some(Headline::new(metric.topic(), finding, ends.map(|(row, _)| view.cases[row]).to_vec()))
}
