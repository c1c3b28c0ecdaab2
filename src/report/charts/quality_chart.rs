//! The chart of what speed costs in quality.

use super::chart::Chart;
use super::svg_plot::{Plot, PlotKind, PlotPoint, PlotSeries};
use crate::format::metric::Metric;
use crate::report::quality::QualityTable;
use crate::util::text;

pub fn quality_chart(table: &QualityTable<'_>) -> Chart {
    let (mut series, mut unbeaten) = (Vec::new(), Vec::new());
    for row in &table.rows {
        let Some((loss, speed)) = row.loss.zip(row.speed) else { continue };
        let mut point = PlotPoint::named(&row.label, loss, speed);
        let size = row.model_bytes.map(|bytes| format!(", {}", text::human_size(bytes)));
        point.tag = Some(format!("{}{}", row.label, size.unwrap_or_default()));
        unbeaten.extend(row.unbeaten.then(|| point.clone()));
        series.push(PlotSeries { name: row.label.clone(), points: vec![point] });
    }
    unbeaten.sort_by(|a, b| a.x.mean.total_cmp(&b.x.mean));
    let mut remark = "Up and to the left is better, and so is a smaller size.".to_owned();
    if unbeaten.len() == series.len() {
        // Rings around every point would single out none.
        unbeaten.clear();
    } else {
        remark += " Rings, joined by the dashed line, mark the choices that nothing beats in all three.";
    }
    if table.loss_metric.name == Metric::KlDivergence.name() {
        remark += " The KL divergence says how far a model's odds for the next token are from the reference's.";
    }
    let (x_title, y_title) = (table.loss_metric.axis_title(), table.speed_metric.axis_title());
    let plot = Plot { kind: PlotKind::Scatter { frontier: unbeaten }, x_title, y_title, series };
    plot.into_chart_of_means("Speed against quality", &remark)
}
