//! The charts of a tuning: the effect of each setting, and where the launches went.

use super::bars::{Bars, ChartBar};
use super::chart::{Chart, Drawing};
use super::svg_plot::{Plot, PlotKind, PlotMarks, PlotPoint, PlotSeries};
use crate::campaign::tune::Placing;
use crate::report::display_metric::describe_direction;
use crate::report::figure::Figure;
use crate::report::tuning::{ReportedEffect, TuningAnswer};

const WINNER: &str = "the winner";

pub fn tuning_charts(answer: &TuningAnswer) -> Vec<Chart> {
    if answer.trail.is_empty() {
        return Vec::new();
    }
    let mut charts = Vec::from_iter(effects_chart(answer));
    charts.push(launches_chart(answer));
    charts.extend(search_chart(answer));
    charts
}

fn bar(answer: &TuningAnswer, heading: String, (setting, value): (&str, String), figure: Figure) -> ChartBar {
    let of_winner = answer.winner.as_ref().and_then(|winner| winner.by_name(setting)).map(ToString::to_string);
    let coloured_as = (of_winner.as_ref() == Some(&value)).then(|| WINNER.to_owned());
    ChartBar { heading, label: value, coloured_as, figure }
}

fn effects_chart(answer: &TuningAnswer) -> Option<Chart> {
    let mut bars = Vec::new();
    for ReportedEffect { setting, matters, values } in answer.effects.iter().filter(|effect| effect.values.len() > 1) {
        let heading = if *matters { setting.clone() } else { format!("{setting} (no clear effect)") };
        for estimate in values {
            let margin = 100.0 * (estimate.high - estimate.low) / 2.0;
            let figure = Figure { mean: 100.0 * estimate.share, spread: (margin > 0.0).then_some(margin) };
            bars.push(bar(answer, heading.clone(), (setting, estimate.value.to_string()), figure));
        }
    }
    let remark = format!(
        "How good {} is with one setting changed, where the winner, in colour, is 100%. These are estimates from all \
         launches of the search, with 95% intervals.",
        answer.display_metric().axis_title()
    );
    let bars = Bars { bars, unit: "%", write: Figure::to_string };
    (!bars.bars.is_empty()).then(|| Chart::new("The effect of each setting", &remark, Drawing::Bars(bars)))
}

fn launches_chart(answer: &TuningAnswer) -> Chart {
    let mut bars = Vec::new();
    for (setting, values) in &answer.axes {
        for value in values {
            let with_value = answer.candidates.iter().filter(|tried| tried.settings.by_name(setting) == Some(value));
            let launches: u32 = with_value.map(|tried| tried.launches).sum();
            if launches > 0 {
                let figure = Figure::without_spread(f64::from(launches));
                bars.push(bar(answer, setting.clone(), (setting, value.to_string()), figure));
            }
        }
    }
    let remark = "The launches of the search that had each value. The winner's values are in colour.";
    let bars = Bars { bars, unit: "", write: |count| count.mean.to_string() };
    Chart::new("Where the launches went", remark, Drawing::Bars(bars))
}

/// Draws what each launch of the search gave, in order.
fn search_chart(answer: &TuningAnswer) -> Option<Chart> {
    let mut series = [WINNER, "ruled out", "ties with the winner", "behind"]
        .map(|name| PlotSeries { name: name.to_owned(), points: Vec::new() });
    for (number, (candidate, value)) in (1..).zip(&answer.trail) {
        let Some(value) = answer.display_metric().in_display_unit(*value) else { continue };
        let kind = match answer.candidates[*candidate].placing {
            Placing::Winner => 0,
            Placing::RuledOut(_) => 1,
            Placing::Tie => 2,
            Placing::Behind | Placing::Beaten => 3,
        };
        series[kind].points.push(PlotPoint::at(f64::from(number), value));
    }
    let has_points = series.iter().any(|series| !series.points.is_empty());
    let (kind, y_title) = (PlotKind::Scatter { frontier: Vec::new() }, answer.display_metric().axis_title());
    let plot = Plot { kind, x_title: "launch".to_owned(), y_title, series: series.to_vec() };
    let remark = format!("{} A launch that failed has no point.", describe_direction(Some(answer.better)));
    has_points.then(|| plot.into_chart("How the search went", &remark, PlotMarks::default()))
}
