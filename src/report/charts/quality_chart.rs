//! The chart of what speed costs in quality.

use super::chart::Chart;
use super::svg_plot::{Plot, PlotKind, PlotPoint, PlotSeries};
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
    let (x_title, y_title) = (table.loss_metric.axis_title(), table.speed_metric.axis_title());
    let plot = Plot { kind: PlotKind::Scatter { frontier: unbeaten }, x_title, y_title, series };
    let remark = "Up and to the left is better. Rings, joined by the dashed line, mark the choices that nothing beats in size, speed and quality.";
    plot.into_chart_of_means("Speed against quality", remark)
}
