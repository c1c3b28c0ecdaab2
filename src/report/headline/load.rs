//! The headlines of a sweep over the load: the highest throughput, and what it costs in latency.

use super::ranking::Ranking;
use super::statement::Headline;
use crate::format::metric::Metric;
use crate::format::{CapacitySearch, Status};
use crate::report::comparable::total_speed_metric;
use crate::report::contents::{Report, ReportedCase};
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::{format_number, format_share};
use crate::report::latency::Latency;
use crate::report::phase::{CaseLine, CaseOnLine, PhaseView};
use crate::util::text;

/// Of more curves than this, only those with the highest peaks get a headline.
const MOST_CURVES: usize = 4;

/// Cases that differ only in their load, with the one that has the highest throughput.
struct LoadSweep<'a> {
    line: CaseLine<'a>,
    peak: CaseOnLine<'a>,
    peak_throughput: f64,
}

/// Returns `None` unless the cases differ in their load and have a throughput.
pub fn headlines<'a>(report: &'a Report, cases: &[&'a ReportedCase]) -> Option<Vec<Headline<'a>>> {
    let throughput = total_speed_metric(cases)?;
    let view = PhaseView::new(report, cases.iter().copied().filter(|case| throughput.figure(case).is_some()).collect());
    let axis = view.load_axis()?;
    let mut sweeps = Vec::from_iter(view.lines_along(axis).into_iter().filter_map(|line| find_peak(line, &throughput)));
    if sweeps.iter().all(|sweep| sweep.line.members.len() == 1) {
        return None;
    }
    sweeps.sort_by(|a, b| b.peak_throughput.total_cmp(&a.peak_throughput));

    let mut headlines = Vec::new();
    let peaks = Vec::from_iter(sweeps.iter().map(|sweep| sweep.peak.case).filter(|case| case.status == Status::Ok));
    let varies_other_work = view.axes.iter().any(|other| other.changes_work() && other.name != axis.name);
    if peaks.len() > 1 && !varies_other_work {
        headlines.push(Ranking::new(report, peaks, &throughput).headline("Peak throughput".to_owned()));
    }
    headlines.extend(sweeps.iter().take(MOST_CURVES).filter_map(|sweep| sweep.headline(&axis.name, &throughput)));
    if sweeps.len() > MOST_CURVES {
        headlines.last_mut()?.details.push(format!("The table has {} more such series.", sweeps.len() - MOST_CURVES));
    }
    Some(headlines)
}

fn find_peak<'a>(line: CaseLine<'a>, throughput: &DisplayMetric) -> Option<LoadSweep<'a>> {
    let means = line.members.iter().filter_map(|member| Some((*member, throughput.figure(member.case)?.mean)));
    let (peak, peak_throughput) = means.max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(LoadSweep { line, peak, peak_throughput })
}

impl<'a> LoadSweep<'a> {
    fn headline(&self, setting: &str, throughput: &DisplayMetric) -> Option<Headline<'a>> {
        let (lightest, heaviest) = (self.line.members.first()?, self.line.members.last()?);
        let (figure, load) = (throughput.with_unit(throughput.figure(self.peak.case)?), self.peak.axis_value);
        let finding = if load == heaviest.axis_value {
            format!("it reaches {figure} at {setting}={load}, the highest load that was tried.")
        } else {
            format!("it peaks at {figure}, at {setting}={load}.")
        };
        let of_line = if self.line.name.is_empty() { String::new() } else { format!(" of {}", self.line.name) };
        let mut headline = Headline::new(format!("Throughput{of_line}"), finding, vec![self.peak.case, lightest.case]);

        let p99_of = |case: &ReportedCase| Latency::TTFT.statistics(&case.metrics, false)?.p99;
        if let Some((at_peak, at_lightest)) = p99_of(self.peak.case).zip(p99_of(lightest.case))
            && load != lightest.axis_value
        {
            let [at_peak, at_lightest] = [at_peak, at_lightest].map(|p99| format_number(Some(p99)));
            let lightest_load = lightest.axis_value;
            headline.details.push(format!(
                "There p99 TTFT is {at_peak} ms, against {at_lightest} ms at {setting}={lightest_load}."
            ));
        }
        headline.details.extend(self.describe_objectives(setting));
        Some(headline)
    }

    /// Says up to which load the objectives are met. Returns `None` if there are none.
    fn describe_objectives(&self, setting: &str) -> Option<String> {
        let enough = text::percent(CapacitySearch::DEFAULT_MEET);
        let mut highest_met = None;
        for member in &self.line.members {
            let share = member.case.metrics.get(Metric::SloMet.name())?.mean?;
            if share < CapacitySearch::DEFAULT_MEET {
                let missed = format!(
                    "{} of requests meet the objectives at {setting}={}",
                    format_share(Some(share)),
                    member.axis_value
                );
                return Some(match highest_met {
                    Some(load) => format!("Only {missed}, but at least {enough} do up to {setting}={load}."),
                    None => format!("Only {missed}, the lowest load that was tried."),
                });
            }
            highest_met = Some(member.axis_value);
        }
        Some(format!("At least {enough} of requests meet the objectives at every load."))
    }
}
