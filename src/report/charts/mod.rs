//! The charts of a report. The HTML page shows them all, and `picture` saves one by itself.
//!
//! A [`Chart`] holds what is to be drawn. It gets its colours only when it is shown, from the report's [`Colours`].

mod bar_chart;
mod bars;
mod catalogue;
mod chart;
mod colours;
mod decision_charts;
mod history_chart;
mod line_charts;
mod load_charts;
mod phase_charts;
mod picture;
mod quality_chart;
mod scale;
mod svg_plot;
mod tags;
mod trade_off_charts;
mod traffic_charts;
mod tuning_charts;

pub use catalogue::{colours_of, history_picture, report_picture};
pub use chart::Chart;
pub use colours::{Colours, page_style};
pub use decision_charts::decision_charts;
pub use history_chart::history_chart;
pub use phase_charts::{phase_charts, shows_traffic_charts};
pub use picture::Picture;
pub use quality_chart::quality_chart;
pub use scale::{AxisExtent, ChartScale, tick_label};
pub use trade_off_charts::trade_off_charts;
pub use traffic_charts::traffic_charts;
