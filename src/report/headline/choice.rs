//! Choosing a phase's headlines by what it varied.

use super::lead::Lead;
use super::quality::quality_headlines;
use super::statement::Headline;
use super::{load, ranking, single_case, trend};
use crate::format::metric::Metric;
use crate::format::{Status, Workload};
use crate::report::comparable::speed_metric;
use crate::report::contents::{Report, ReportedCase};
use crate::report::display_metric::DisplayMetric;
use crate::report::phase::{PhaseView, split_into_phases};
use crate::report::quality::quality_tables;
use crate::util::{grouped, text};

/// Returns the headlines of the quality tables, and then those of each phase. If there are several phases, each topic
/// names its own.
pub fn all_headlines(report: &Report) -> Vec<Headline<'_>> {
    let mut headlines = Vec::from_iter(quality_tables(report).iter().flat_map(quality_headlines));
    let phases = split_into_phases(report);
    for phase in &phases {
        for mut headline in phase_headlines(report, phase) {
            if phases.len() > 1 {
                headline.topic += &format!(", in {}", phase.name);
            }
            headlines.push(headline);
        }
    }
    headlines
}

/// Returns a phase's headlines. Those with a real lead come first.
pub fn phase_headlines<'a>(report: &'a Report, phase: &PhaseView<'a>) -> Vec<Headline<'a>> {
    let has_quality_table =
        phase.cases[0].is_of(Workload::Quality) && quality_tables(report).iter().any(|table| table.phase == phase.name);
    if has_quality_table {
        return Vec::new();
    }
    let unjudged = phase.cases.iter().copied().filter(|case| !report.has_decision_on(case));
    // A mismatched case has figures too, but they are not those of its settings.
    let (measured, unmeasured): (Vec<_>, Vec<_>) =
        unjudged.partition(|case| matches!(case.status, Status::Ok | Status::Partial));

    let mut headlines = Vec::new();
    let groups = group_by_machine(measured);
    for cases in &groups {
        for mut headline in headlines_of_group(report, cases) {
            if groups.len() > 1 {
                headline.topic += &format!(", on {}", name_machine(report, phase, cases[0]));
            }
            headlines.push(headline);
        }
    }
    headlines.sort_by_key(|headline| headline.lead.is_some_and(|lead| lead != Lead::Real));

    let failed_count = unmeasured.iter().filter(|case| case.status != Status::Skipped).count();
    if let Some(first) = headlines.first_mut().filter(|_| failed_count > 0) {
        let failed = text::counted(failed_count, "case");
        first.details.push(format!("This leaves out {failed} that failed or did not run as asked."));
    }
    headlines
}

/// Keeps the cases of different runs or hardware apart, unless the run is all that differs between the cases.
fn group_by_machine(cases: Vec<&ReportedCase>) -> Vec<Vec<&ReportedCase>> {
    let has_one_case_in_each_run = grouped(&cases, |case| case.run).len() == cases.len();
    grouped(cases, |case| (!has_one_case_in_each_run).then(|| (case.run, case.hardware.clone())))
}

fn name_machine(report: &Report, phase: &PhaseView<'_>, case: &ReportedCase) -> String {
    let run = phase.has_axis("run").then_some(report.runs[case.run].label.as_str());
    let hardware = case.hardware.as_deref().filter(|_| phase.has_axis("hardware"));
    Vec::from_iter(run.into_iter().chain(hardware)).join(", ")
}

fn headlines_of_group<'a>(report: &'a Report, cases: &[&'a ReportedCase]) -> Vec<Headline<'a>> {
    if let Some(headlines) = load::headlines(report, cases) {
        return headlines;
    }
    let mut headlines = Vec::new();
    let mut lone_figures = Vec::new();
    for metric in headline_metrics(cases) {
        let with_figure = Vec::from_iter(cases.iter().copied().filter(|case| metric.figure(case).is_some()));
        if let [only] = with_figure.as_slice() {
            lone_figures.push((metric, *only));
            continue;
        }
        let view = PhaseView::new(report, with_figure);
        let mut found = Vec::from_iter(trend::along_a_length(&view, &metric));
        found.extend(ranking::headlines(report, &view, &metric));
        if found.is_empty() {
            found.extend(trend::range(&view, &metric));
        }
        headlines.extend(found);
    }
    if let [only] = cases {
        headlines.extend(single_case::over_time(only));
    }
    headlines.extend(single_case::figures(&lone_figures));
    headlines
}

/// Chooses a metric for reading the prompt and one for generating, or else the table's first that has a direction.
fn headline_metrics(cases: &[&ReportedCase]) -> Vec<DisplayMetric> {
    let of_prompt = match cases.iter().all(|case| case.is_of(Workload::Bench)) {
        true => [Metric::PrefillTokS, Metric::TtftMs],
        false => [Metric::TtftMs, Metric::PrefillTokS],
    };
    let mut metrics = Vec::from_iter(DisplayMetric::first_measured(&of_prompt, cases));
    metrics.extend(speed_metric(cases));
    metrics.dedup();
    if metrics.is_empty() {
        let has_direction = |metric: &DisplayMetric| cases.iter().any(|case| metric.direction(case).is_some());
        metrics.extend(DisplayMetric::for_table(cases).into_iter().find(has_direction));
    }
    metrics
}
