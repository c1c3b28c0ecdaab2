//! The warnings and notes of cases, as the lines that go with a table.
//!
//! A remark is a warning or a note. A row is the position of a case in its phase.

use std::collections::BTreeMap;

use super::contents::ReportedCase;
use super::display_metric::DisplayMetric;
use super::phase::PhaseView;
use crate::format::Status;
use crate::format::metric::Metric;

/// A remark about more cases than this names only the first of them.
const MAX_NAMED_CASES: usize = 3;

/// A warning or a note. Remarks sort by their priority, and then by their text.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CaseRemark {
    priority: RemarkPriority,
    text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RemarkPriority {
    /// A warning of a case whose status is not `ok`, which may say why it is not.
    ExplainsStatus,
    Ordinary,
}

/// Lists each warning and note of a phase once, with the cases that it is about unless it is about them all.
/// The warnings of cases that are not `ok` come first, so one that an `ok` case has too gets a second line.
pub fn phase_remarks(phase: &PhaseView<'_>) -> Vec<String> {
    let mut rows_by_remark: BTreeMap<CaseRemark, Vec<usize>> = BTreeMap::new();
    for (row, case) in phase.cases.iter().enumerate() {
        let priority = match case.status {
            Status::Ok => RemarkPriority::Ordinary,
            _ => RemarkPriority::ExplainsStatus,
        };
        for text in warning_lines(case) {
            rows_by_remark.entry(CaseRemark { priority, text }).or_default().push(row);
        }
        for text in note_lines(case) {
            rows_by_remark.entry(CaseRemark { priority: RemarkPriority::Ordinary, text }).or_default().push(row);
        }
    }

    let mut lines = Vec::new();
    for (remark, rows) in rows_by_remark {
        if rows.len() == phase.cases.len() {
            lines.push(remark.text);
        } else {
            lines.push(format!("{} [{}]", remark.text, name_cases(phase, &rows)));
        }
    }
    lines.extend(standard_error_line(phase));
    lines.extend(client_line(&phase.cases));
    lines
}

/// Says how much of the latencies can be the client's own, and how its requests were connected, if that is known.
fn client_line(cases: &[&ReportedCase]) -> Option<String> {
    let statistics_of = |metric: Metric| cases.iter().filter_map(move |case| case.metrics.get(metric.name()));
    let mean_error = statistics_of(Metric::TtftErrorMs).filter_map(|stat| stat.mean).reduce(f64::max)?;
    let largest_error = statistics_of(Metric::TtftErrorMs).filter_map(|stat| stat.max).reduce(f64::max)?;
    let [mean, largest] =
        [mean_error, largest_error].map(|error_ms| format!("{:.2} ms", (error_ms * 100.0).ceil() / 100.0));
    let mut line = format!("client: it added at most {mean} to a mean TTFT, and {largest} to any");

    let (mut reused, mut requests) = (0.0, 0);
    for (share, count) in statistics_of(Metric::ReusedConnections).filter_map(|stat| stat.mean.zip(stat.n)) {
        reused += share * count as f64;
        requests += count;
    }
    if reused > 0.0 {
        line += &format!("; {reused:.0} of {requests} requests reused a connection");
    } else if requests > 0 {
        line += "; each request had a new connection";
    }
    Some(line)
}

/// Names the columns whose ± is not the usual one, if there are any.
pub fn standard_error_line(phase: &PhaseView<'_>) -> Option<String> {
    let mut metrics = DisplayMetric::for_table(&phase.cases);
    metrics.retain(|metric| phase.cases.iter().any(|case| metric.standard_error(case).is_some()));
    let labels: Vec<&str> = metrics.iter().map(|metric| metric.label.as_str()).collect();
    (!labels.is_empty()).then(|| format!("± is a standard error for {}", labels.join(", ")))
}

/// Lists one case's warnings, and then its notes.
pub fn case_remarks(case: &ReportedCase) -> Vec<String> {
    let mut lines = warning_lines(case);
    lines.extend(note_lines(case));
    lines
}

fn warning_lines(case: &ReportedCase) -> Vec<String> {
    let mut lines = Vec::new();
    for warning in &case.warnings {
        lines.push(format!("{}: {}", warning.code, warning.message));
    }
    lines
}

/// Lists the plan's notes on a case, the winner that a best-of case measures again, and who gave each review label.
fn note_lines(case: &ReportedCase) -> Vec<String> {
    let mut lines = Vec::new();
    for note in &case.notes {
        lines.push(format!("note: {note}"));
    }
    if let Some(winner) = &case.winner {
        lines.push(format!("confirms {winner}"));
    }
    for (label, givers) in &case.labelled_by {
        let givers: Vec<&str> = givers.iter().map(String::as_str).collect();
        lines.push(format!("label.{label} by: {}", givers.join(", ")));
    }
    lines
}

/// Names the cases at these positions in the phase, or only the first of them if they are many.
fn name_cases(phase: &PhaseView<'_>, rows: &[usize]) -> String {
    if rows.len() > MAX_NAMED_CASES {
        return format!("{} and {} more", name_case(phase, rows[0]), rows.len() - 1);
    }
    let mut names = Vec::new();
    for row in rows {
        names.push(name_case(phase, *row));
    }
    names.join(", ")
}

/// Returns the name of the case in a row. Cases of different runs can have the same name, so in a phase with several
/// runs it returns the case's run and settings instead.
fn name_case(phase: &PhaseView<'_>, row: usize) -> String {
    if phase.has_axis("run") { phase.label_by_all_axes(row) } else { phase.cases[row].name.clone() }
}
