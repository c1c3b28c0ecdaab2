//! What the formats of a diff have in common: the table of timings, the lists below it, and the changed outputs.
//!
//! A timing compares one gated metric of one case between the old side and the new side.

use crate::compare::diff::{Change, Diff, Timing};
use crate::format::metric::Better;
use crate::metrics::{Basis, PhaseMean, TimingVerdict};
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::{UNKNOWN, format_number};
use crate::report::grid::Column;
use crate::util::text;

pub const CHANGES_TITLE: &str = "What changed";

const WHY_ONE_BUILD_GETS_FLAGS: &str = "plan adds flags of its own only to a build that has them, to turn off its extra \
    caches and automatic choices and to have it log its settings";

const WHAT_THE_FIGURES_ARE: &str =
    "Each side's figure is a geometric mean over its launches, so it may be below a report's mean.";

const WHAT_BETTER_MEANS: &str = "Better means a gain that is more than noise, and larger than the tolerance.";

/// A list that follows the table of timings.
pub struct DiffSection {
    pub title: &'static str,
    pub lines: Vec<String>,
}

/// A model's answer or a tool's output that differs between the two sides.
pub struct TitledOutput<'a> {
    pub title: String,
    pub is_finding: bool,
    /// The unified diff, or a line that says why there is none.
    pub unified_diff: &'a str,
}

/// Returns a table with a row for each timing of each case. If there are no timings, it has no columns either.
pub fn timing_columns(diff: &Diff) -> Vec<Column> {
    let mut case_names = Vec::new();
    let mut timings = Vec::new();
    for case in &diff.cases {
        case_names.extend(case.metrics.iter().map(|_| case.name.clone()));
        timings.extend(&case.metrics);
    }
    if timings.is_empty() {
        return Vec::new();
    }
    let cells = |describe: &dyn Fn(&Timing) -> String| timings.iter().copied().map(describe).collect();
    let [old_name, new_name] = &diff.context.side_names;
    let mut columns = vec![
        Column::of_text("case", case_names),
        Column::of_text("metric", cells(&describe_metric)),
        Column::of_numbers(old_name, cells(&|timing| format_side(timing, 0))),
        Column::of_numbers(new_name, cells(&|timing| format_side(timing, 1))),
        Column::of_numbers("change", cells(&format_change)),
    ];
    if diff.context.is_an_answer {
        columns.push(Column::of_numbers("90% interval", cells(&format_interval_of_change)));
    } else {
        columns.push(Column::of_numbers("ratio", cells(&format_ratio)));
        columns.push(Column::of_numbers("95% interval", cells(&format_interval)));
    }
    columns.push(Column::of_numbers("tolerance", cells(&|timing| text::percent(timing.tolerance))));
    columns.push(Column::of_text("verdict", cells(&describe_verdict)));
    columns
}

fn describe_metric(timing: &Timing) -> String {
    match (&timing.stands_in_for, timing.basis) {
        (Some(absent), _) => format!("{} (for {absent})", timing.figure()),
        (None, Some(Basis::BestRounds)) => format!("{} (best rounds)", timing.figure()),
        (None, _) => timing.figure().to_string(),
    }
}

/// Prints the figure of the old side (0) or the new side (1), with its unit.
fn format_side(timing: &Timing, side: usize) -> String {
    // The figures that are shown must be those whose ratio is shown.
    let figures = timing.geometric_means.map_or([timing.old, timing.new], |means| means.map(Some));
    let metric = DisplayMetric::from_name(&timing.metric);
    match metric.in_display_unit(figures[side]) {
        // Such a figure is that of a failed request.
        Some(figure) if figure.is_infinite() => "endless".to_owned(),
        Some(figure) => metric.with_unit(format_number(Some(figure))),
        None => UNKNOWN.to_owned(),
    }
}

fn format_change(timing: &Timing) -> String {
    timing.ratio.map_or(UNKNOWN.to_owned(), text::percent_change)
}

fn format_interval_of_change(timing: &Timing) -> String {
    match timing.interval {
        Some([low, high]) => format!("{} to {}", text::percent_change(low), text::percent_change(high)),
        None => UNKNOWN.to_owned(),
    }
}

/// Returns the verdict in words. A change that is certain but tolerated is not called the same.
pub fn describe_verdict(timing: &Timing) -> String {
    /// A smaller change would be printed as 0.0%.
    const SMALLEST_CHANGE_SHOWN: f64 = 0.0005;

    if let (TimingVerdict::Same, Some(ratio), Some([low, high])) = (timing.verdict, timing.ratio, timing.interval)
        && (high < 1.0 || low > 1.0)
        && (SMALLEST_CHANGE_SHOWN..=timing.tolerance).contains(&(ratio - 1.0).abs())
    {
        let is_gain = (ratio > 1.0) == (timing.better == Better::Higher);
        let change = format!("{:.1}% {}", (ratio - 1.0).abs() * 100.0, timing.direction_word(is_gain));
        return if is_gain { change } else { format!("{change}, within the tolerance") };
    }
    let is_large_gain = |ratio: f64| -timing.better.loss(ratio.ln()) > timing.better.tolerated_loss(timing.tolerance);
    if timing.verdict == TimingVerdict::Same && timing.ratio.is_some_and(is_large_gain) {
        return "not worse".to_owned();
    }
    text::variant_name(&timing.verdict)
}

/// Prints the ratio of new to old, or a dash if there is none.
pub fn format_ratio(timing: &Timing) -> String {
    match timing.ratio {
        Some(ratio) => format!("{ratio:.3}"),
        None => UNKNOWN.to_owned(),
    }
}

/// Prints the confidence interval of the ratio, or a dash if there is none.
pub fn format_interval(timing: &Timing) -> String {
    match timing.interval {
        Some([low, high]) => format!("{low:.3} to {high:.3}"),
        None => UNKNOWN.to_owned(),
    }
}

/// Returns the lists that follow the table, without those that would be empty.
pub fn sections(diff: &Diff) -> Vec<DiffSection> {
    let mut findings = Vec::new();
    for case in &diff.cases {
        for finding in &case.findings {
            findings.push(format!("{}: {finding}", case.name));
        }
    }
    let doubts = diff.cases.iter().filter_map(|case| case.doubt.clone()).collect();
    let phase_means = diff.phases.iter().map(describe_phase_mean).collect();
    let has_other_build = diff.changes.iter().any(|change| change.kind == "pin" && change.what == "engine");
    let mut changes = Vec::new();
    for change in &diff.changes {
        let line = describe_change(change, diff.cases.len());
        let is_due_to_build = has_other_build && change.flags_of_one_side().is_some();
        changes.push(if is_due_to_build { format!("{line} ({WHY_ONE_BUILD_GETS_FLAGS})") } else { line });
    }
    let mut notes = diff.notes.clone();
    if diff.cases.iter().flat_map(|case| &case.metrics).any(|timing| timing.geometric_means.is_some()) {
        notes.push(WHAT_THE_FIGURES_ARE.to_owned());
    }
    if diff.cases.iter().any(|case| case.has_timing(TimingVerdict::Better)) {
        notes.push(WHAT_BETTER_MEANS.to_owned());
    }

    let mut sections = vec![
        DiffSection { title: "Findings", lines: findings },
        DiffSection { title: "Not judged", lines: doubts },
        DiffSection { title: "Each phase as a whole (geometric means)", lines: phase_means },
        DiffSection { title: CHANGES_TITLE, lines: changes },
        DiffSection { title: "Notes", lines: notes },
    ];
    sections.retain(|section| !section.lines.is_empty());
    sections
}

/// Describes the mean ratio of one metric over a phase's cases, and the worst ratio that its confidence bound allows.
fn describe_phase_mean(mean: &PhaseMean) -> String {
    let change = text::percent_change(mean.ratio);
    let mut line = format!("{} changed by {change} over the cases of {}.", mean.metric, mean.phase);
    if let Some(bound) = mean.bound {
        let judgement = if mean.within_tolerance { "is within" } else { "cannot be shown to be within" };
        let bound = text::percent_change(bound);
        line += &format!(" At worst it is {bound} (a one-sided 95% bound), so it {judgement} the tolerance.");
    }
    line
}

/// Describes a changed pin, command or the like. It names the affected cases, unless it affects none or all of them.
fn describe_change(change: &Change, total_case_count: usize) -> String {
    let line = match change.flags_of_one_side() {
        Some((side, flags)) => format!("command: only the {side} side has {flags}"),
        None => format!("{} {}: {} -> {}", change.kind, change.what, change.old, change.new),
    };
    if change.cases.len() == total_case_count {
        return line;
    }
    match change.cases.as_slice() {
        [] => line,
        [only] => format!("{line} [{only}]"),
        [first, others @ ..] => format!("{line} [{first} and {} more]", others.len()),
    }
}

/// Returns the text diff of each output that changed, under a title that names its case and its task or round.
pub fn changed_outputs(diff: &Diff) -> Vec<TitledOutput<'_>> {
    let mut outputs = Vec::new();
    for case in &diff.cases {
        for output in &case.outputs {
            // A change that is not a finding does not fail the diff.
            let qualifier = if output.is_finding {
                ""
            } else {
                " (no finding, since another build, setting or machine may compute slightly differently)"
            };
            let task_or_round = &output.of;
            outputs.push(TitledOutput {
                title: format!("Output of {}, {task_or_round}{qualifier}", case.name),
                is_finding: output.is_finding,
                unified_diff: output.diff.as_deref().unwrap_or("The text was withheld.\n"),
            });
        }
    }
    outputs
}
