//! The headlines of a case that has no other to be held against.

use std::time::Duration;

use super::statement::Headline;
use crate::format::Setting;
use crate::metrics::{PeriodFigures, medians_of_thirds};
use crate::report::contents::ReportedCase;
use crate::report::display_metric::DisplayMetric;
use crate::report::figure::format_number;
use crate::util::text;

/// With fewer periods, a third of a launch would be a single one.
const FEWEST_PERIODS: usize = 6;

/// Quotes each metric's figure from the one case that has it.
pub fn figures<'a>(lone_figures: &[(DisplayMetric, &'a ReportedCase)]) -> Option<Headline<'a>> {
    let (_, first_case) = lone_figures.first()?;
    let mut clauses = Vec::new();
    for (metric, case) in lone_figures {
        let depth = case.settings.int(Setting::Depth).filter(|depth| *depth > 0);
        let at_depth = depth.map(|depth| format!(" at depth={depth}")).unwrap_or_default();
        clauses.push(format!("{} {}{at_depth}", metric.label_with_statistic(), metric.with_unit(metric.figure(case)?)));
    }
    let topic = match &first_case.winner {
        Some(winner) => format!("Fresh launches of {winner}"),
        None => "Measured".to_owned(),
    };
    let cases = lone_figures.iter().map(|(_, case)| *case).collect();
    Some(Headline { repeats_table: true, ..Headline::new(topic, format!("{}.", clauses.join(", ")), cases) })
}

/// Holds the last third of a long launch against its first third.
pub fn over_time(case: &ReportedCase) -> Option<Headline<'_>> {
    let periods = &case.result.over_time;
    if periods.len() < FEWEST_PERIODS {
        return None;
    }
    let describe = |name: &str, unit: &str, read: fn(&PeriodFigures) -> Option<f64>| {
        let values = Vec::from_iter(periods.iter().filter_map(read));
        let [early, late] = medians_of_thirds(&values).filter(|[early, _]| *early > 0.0)?;
        let (change, [early, late]) = (text::percent_change(late / early), [early, late].map(Some).map(format_number));
        Some(format!("{name} went from {early} to {late} {unit} ({change})"))
    };
    let clauses = [
        describe("throughput", "tok/s", |period| period.gen_tok_s),
        describe("p50 TTFT", "ms", |period| Some(period.figures.ttft_ms?.median)),
        describe("p50 TPOT", "ms", |period| Some(period.figures.tpot_ms?.median)),
    ];
    let clauses = Vec::from_iter(clauses.into_iter().flatten());
    if clauses.is_empty() {
        return None;
    }
    let length = Duration::try_from_secs_f64(periods.last()?.seconds[1]).ok()?;
    let topic = format!("Over {}", text::rough_duration(length));
    let mut headline = Headline::new(topic, format!("{}.", clauses.join(", ")), vec![case]);
    headline
        .details
        .push("These are medians over the periods in the first and the last third of one launch.".to_owned());
    Some(headline)
}
