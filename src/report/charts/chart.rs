//! A chart with the words around it, and its form in the HTML page.

use maud::{Markup, html};

use super::bars::Bars;
use super::colours::Colours;
use super::svg_plot::{self, MarkedPlot, Plot, PlotMarks, draw_marker};
use crate::report::display_metric::capitalise;

pub struct Chart {
    pub title: String,
    /// The sentences below the chart, which may be empty.
    pub remark: String,
    pub drawing: Drawing,
}

pub enum Drawing {
    Plot(MarkedPlot),
    Bars(Bars),
    /// The SVG of a plot with a single series, which needs no colour of its own.
    Finished(Markup),
}

impl Chart {
    pub fn new(title: &str, remark: &str, drawing: Drawing) -> Self {
        Self { title: capitalise(title), remark: remark.trim().to_owned(), drawing }
    }

    /// Makes a chart of means. If none has an error bar, the remark says why.
    pub fn of_means(title: &str, remark: &str, has_error_bars: bool, drawing: Drawing) -> Self {
        let reason = if has_error_bars { "" } else { "One launch each, so there are no error bars." };
        Self::new(title, &format!("{} {reason}", remark.trim()), drawing)
    }
}

impl Plot {
    pub fn into_chart_of_means(self, title: &str, remark: &str) -> Chart {
        Chart::of_means(title, remark, self.has_error_bars(), Drawing::Plot(self.with_marks(PlotMarks::default())))
    }

    /// Makes a chart of figures that have no error bars, such as percentiles.
    pub fn into_chart(self, title: &str, remark: &str, marks: PlotMarks) -> Chart {
        let marked = self.with_marks(marks);
        let beyond =
            if marked.has_points_above_its_scale() { "A point at the top edge may lie beyond it." } else { "" };
        Chart::new(title, &format!("{remark} {beyond}"), Drawing::Plot(marked))
    }
}

impl Drawing {
    /// Lists what the drawing's colours stand for.
    pub fn coloured_names(&self) -> Vec<&str> {
        match self {
            Self::Plot(marked) => marked.plot.series.iter().map(|series| series.name.as_str()).collect(),
            Self::Bars(bars) => bars.bars.iter().filter_map(|bar| bar.coloured_as.as_deref()).collect(),
            Self::Finished(_) => Vec::new(),
        }
    }

    /// Lists the series that have a name. Bars are labelled one by one, and need no legend.
    pub fn legend(&self) -> Vec<&str> {
        let Self::Plot(marked) = self else { return Vec::new() };
        let drawn = marked.plot.series.iter().filter(|series| !series.points.is_empty());
        drawn.map(|series| series.name.as_str()).filter(|name| !name.is_empty()).collect()
    }

    pub fn for_page(&self, title: &str, colours: &Colours) -> Markup {
        let content = match self {
            Self::Bars(bars) => return bars.for_page(colours),
            Self::Plot(marked) => &marked.draw(colours),
            Self::Finished(content) => content,
        };
        let view_box = format!("0 0 {} {}", svg_plot::WIDTH, svg_plot::HEIGHT);
        html! {
            svg class="plot" viewBox=(view_box) role="img" aria-label=(title) { (content) }
            ul class="legend" {
                @for name in self.legend() {
                    li {
                        svg class=(colours.class_of(name)) viewBox="0 0 12 12" aria-hidden="true" {
                            (draw_marker(colours.number_of(name), 6.0, 6.0))
                        }
                        (name)
                    }
                }
            }
        }
    }
}
