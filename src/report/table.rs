//! The terminal report: a table for each phase, showing only what varies in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::grid::{self, Column};
use super::{Case, Report};
use crate::analysis::{Shown, sample_stddev};
use crate::domain::metric::Metric;
use crate::domain::{Settings, Status, Value, text};

/// The metrics shown, each with its header and the unit that it is shown in.
const HEADLINE: &[(Metric, &str, f64)] = &[
    (Metric::PrefillTokS, "prefill tok/s", 1.0),
    (Metric::DecodeTokS, "decode tok/s", 1.0),
    (Metric::TtftMs, "TTFT ms", 1.0),
    (Metric::TotalGenTokS, "total tok/s", 1.0),
    (Metric::GoodputReqS, "goodput req/s", 1.0),
    (Metric::JoulesPerToken, "J/token", 1.0),
    (Metric::PeakRssBytes, "peak RSS MiB", 1_048_576.0),
];

pub fn table(report: &Report) -> String {
    let mut out = String::new();
    for (position, run) in report.runs.iter().enumerate() {
        let own = report
            .cases
            .chunk_by(|a, b| (a.run, &a.phase) == (b.run, &b.phase))
            .filter(|cases| cases[0].run == position);
        for cases in own {
            let _ = write!(
                out,
                "{}\n{}{}\n",
                text::printable(&heading(cases)),
                grid::render(&columns(cases)),
                remarks(cases)
            );
        }
        for note in &run.notes {
            let _ = writeln!(out, "note: {}", text::printable(note));
        }
        for limit in &run.limits {
            let _ = writeln!(out, "limit: {}", text::printable(&limit.message));
        }
        if report.cases.iter().any(|case| case.run == position && case.launches > 1) {
            out += "± is the standard deviation between launches.\n";
        }
        out += &run.run_hash.map_or("The run is not sealed.\n".to_owned(), |hash| format!("run hash {hash}\n"));
    }
    out
}

fn heading(cases: &[Case]) -> String {
    let varying = Settings::varying(cases.iter().map(|case| &case.settings));
    let shared = |name: &str| {
        cases[0].key.settings.by_name(name).filter(|_| !varying.contains(&name)).map(|value| format!("{name}={value}"))
    };
    let ranked = cases[0]
        .key
        .best_of
        .iter()
        .map(|best_of| format!("best of {} by {}", best_of.phases.join(", "), best_of.metric));
    format!(
        "{}: {}",
        cases[0].phase,
        ranked
            .chain(Settings::names([&cases[0].key.settings]).into_iter().filter_map(shared))
            .collect::<Vec<_>>()
            .join(" ")
    )
}

fn columns(cases: &[Case]) -> Vec<Column> {
    let column = |header: &str, numeric, cell: &dyn Fn(&Case) -> Option<String>| Column {
        header: header.to_owned(),
        numeric,
        cells: cases.iter().map(|case| cell(case).unwrap_or("-".to_owned())).collect(),
    };
    let mut columns = Vec::new();
    for setting in Settings::varying(cases.iter().map(|case| &case.settings)) {
        let numeric = cases
            .iter()
            .all(|case| matches!(case.settings.by_name(setting), None | Some(Value::Int(_) | Value::Number(_))));
        columns.push(column(setting, numeric, &|case| case.settings.by_name(setting).map(Value::to_string)));
    }
    // Cases can differ in `args` or `env` alone.
    let rows: BTreeSet<Vec<&String>> =
        (0..cases.len()).map(|row| columns.iter().map(|column| &column.cells[row]).collect()).collect();
    if rows.len() < cases.len() {
        columns.insert(
            0,
            column("case", false, &|case| {
                case.name.strip_prefix(&format!("{}/", case.phase))?.split('/').next().map(str::to_owned)
            }),
        );
    }
    for (metric, header, unit) in
        HEADLINE.iter().filter(|(metric, ..)| cases.iter().any(|case| case.metrics.contains_key(metric.name())))
    {
        columns
            .push(column(header, true, &|case| case.metrics.get(metric.name()).and_then(|stat| figure(stat, *unit))));
    }
    let checks: BTreeSet<&String> = cases
        .iter()
        .flat_map(|case| case.metrics.keys())
        .filter(|name| Metric::named(name).is_none_or(|metric| metric == Metric::Usable))
        .collect();
    for name in checks {
        let counted = name.starts_with("check.") || name == Metric::Usable.name();
        let cell = |stat: &Shown| {
            stat.mean
                .zip(stat.n)
                .filter(|_| counted)
                .map(|(mean, n)| format!("{:.0}/{n}", mean * n as f64))
                .or_else(|| figure(stat, 1.0))
        };
        columns.push(column(name, true, &|case| case.metrics.get(name).and_then(cell)));
    }
    if cases.iter().any(|case| case.requests.is_some_and(|requests| requests.failed > 0)) {
        columns.push(column("failed", true, &|case| {
            case.requests.map(|requests| format!("{}/{}", requests.failed, requests.ok + requests.failed))
        }));
    }
    columns.push(column("status", false, &|case| Some(case.status.to_string())));
    columns
}

fn figure(stat: &Shown, unit: f64) -> Option<String> {
    let (mean, decimals) = (stat.mean? / unit, grid::decimals(stat.mean? / unit));
    let spread = sample_stddev(&stat.launch_means).map(|spread| format!(" ± {:.decimals$}", spread / unit));
    Some(format!("{mean:.decimals$}{}", spread.unwrap_or_default()))
}

/// Each warning and note once, with the cases that it is about.
fn remarks(cases: &[Case]) -> String {
    let mut remarks: BTreeMap<(bool, String), Vec<&str>> = BTreeMap::new();
    for case in cases {
        let warnings = case
            .warnings
            .iter()
            .map(|warning| (case.status == Status::Ok, format!("{}: {}", warning.code, warning.message)));
        let notes = case
            .notes
            .iter()
            .map(|note| format!("note: {note}"))
            .chain(case.winner.iter().map(|winner| format!("confirms {winner}")));
        let givers = case
            .labelled_by
            .iter()
            .map(|(name, by)| format!("label.{name} by: {}", by.iter().cloned().collect::<Vec<_>>().join(", ")));
        for remark in warnings.chain(notes.chain(givers).map(|remark| (true, remark))) {
            remarks.entry(remark).or_default().push(&case.name);
        }
    }
    let line = |((_, remark), names): (&(bool, String), &Vec<&str>)| {
        let whom = match names.len() {
            count if count == cases.len() => String::new(),
            ..=3 => format!(" [{}]", names.join(", ")),
            count => format!(" [{} and {} more]", names[0], count - 1),
        };
        text::printable(&format!("  {remark}{whom}\n")).into_owned()
    };
    remarks.iter().map(line).collect()
}
