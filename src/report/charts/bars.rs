//! Drawing horizontal bars on one scale.

use maud::{Markup, html};

use super::colours::Colours;
use super::scale::{AxisExtent, ChartScale};
use crate::report::figure::Figure;
use crate::util::grouped;

/// The ends of the longest bar, in percent of the chart's width. It stops short so that its error bar's cap shows.
const BAR_EXTENT: AxisExtent = AxisExtent { low_end: 0.0, high_end: 99.5 };

/// One case in the chart.
pub struct ChartBar {
    /// The heading that the bar stands under, such as `depth=4096`. It is empty if the chart has no headings.
    pub heading: String,
    pub label: String,
    /// The name whose colour the bar has, or `None` for grey.
    pub coloured_as: Option<String>,
    pub figure: Figure,
}

pub struct Bars {
    pub bars: Vec<ChartBar>,
    pub unit: &'static str,
    /// Gives the text of a figure.
    pub write: fn(&Figure) -> String,
}

impl Bars {
    /// Returns the scale that all bars share, in percent of the chart's width.
    pub fn scale(&self) -> ChartScale {
        let longest = self.bars.iter().map(|bar| bar.figure.upper_end()).fold(0.0, f64::max);
        ChartScale::from_zero_to(longest, BAR_EXTENT)
    }

    pub fn by_heading(&self) -> Vec<Vec<&ChartBar>> {
        grouped(&self.bars, |bar| bar.heading.clone())
    }

    /// Returns a bar's figure with its unit.
    pub fn describe(&self, bar: &ChartBar) -> String {
        format!("{} {}", (self.write)(&bar.figure), self.unit).trim_end().to_owned()
    }

    /// Only the bars themselves are SVG here. Their labels are HTML, so that long ones wrap at any width.
    pub fn for_page(&self, colours: &Colours) -> Markup {
        let scale = self.scale();
        html! {
            @for group in self.by_heading() {
                p class="group" { (group[0].heading) }
                @for bar in group {
                    div class="bar" {
                        span { (bar.label) }
                        b { (self.describe(bar)) }
                        svg class=(bar.class(colours)) aria-hidden="true" {
                            (bar.draw_fill(&scale))
                            (draw_error_bar(bar.figure, &scale))
                        }
                    }
                }
            }
        }
    }
}

impl ChartBar {
    pub fn class(&self, colours: &Colours) -> String {
        self.coloured_as.as_ref().map_or("grey".to_owned(), |name| colours.class_of(name))
    }

    pub fn draw_fill(&self, scale: &ChartScale) -> Markup {
        html! { rect class="fill" width=(percent_of_width(self.figure.mean, scale)) height="12" rx="2" {} }
    }
}

/// Draws a line along the middle of a bar, which is 12 units high, with an upright cap at each end. It draws nothing
/// for a figure without a spread.
pub fn draw_error_bar(figure: Figure, scale: &ChartScale) -> Markup {
    let left = percent_of_width(figure.lower_end(), scale);
    let right = percent_of_width(figure.upper_end(), scale);
    html! {
        @if figure.spread.is_some() {
            g class="whisker" {
                line x1=(left) x2=(right) y1="6" y2="6" {}
                line x1=(left) x2=(left) y1="2" y2="10" {}
                line x1=(right) x2=(right) y1="2" y2="10" {}
            }
        }
    }
}

/// Returns where a value lies along the chart's width, as an SVG length such as `42.5%`.
fn percent_of_width(value: f64, scale: &ChartScale) -> String {
    format!("{}%", scale.position(value))
}
