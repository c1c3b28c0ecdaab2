//! Drawing points against two axes, in SVG.
//!
//! The colours come from `drawing.css`, so that a plot follows the light, dark and printed themes. Lengths are in
//! SVG units, counted from the top left. In a path, `M` moves the pen, `H` draws a horizontal line and `V` a vertical
//! one; the same letters in lower case take distances instead of coordinates.
//!
//! A `Figure` is a mean, with its spread between launches if that is known. The frontier of a scatter plot is the
//! points that no other point beats on both axes.

use maud::{Markup, html};

use super::colours::Colours;
use super::scale::{AxisExtent, ChartScale, tick_label};
use super::tags::{Area, CHARACTER_WIDTH, TaggedPoint, draw_tags};
use crate::report::contents::ReportedCase;
use crate::report::figure::Figure;

pub const WIDTH: f64 = 400.0;
pub const HEIGHT: f64 = 250.0;

/// The x at which the grid starts, which leaves room for the labels of the y axis.
const GRID_LEFT: f64 = 46.0;
const GRID_RIGHT: f64 = WIDTH - 6.0;

/// The y of the x axis, which leaves room below it for its labels and its title.
const GRID_BOTTOM: f64 = HEIGHT - 40.0;

/// The y axis ends below its title.
const Y_EXTENT: AxisExtent = AxisExtent { low_end: GRID_BOTTOM, high_end: 28.0 };

/// The x axis ends early enough for its last label to fit.
const X_EXTENT_FROM_ZERO: AxisExtent = AxisExtent { low_end: GRID_LEFT, high_end: WIDTH - 22.0 };

/// An x axis of settings has points at both its ends, so it keeps clear of the grid's edges.
const X_EXTENT_OF_SETTINGS: AxisExtent = AxisExtent { low_end: GRID_LEFT + 16.0, high_end: WIDTH - 26.0 };

/// The number of steps that an axis from zero aims for.
const STEP_COUNT: u32 = 5;

/// A plot with an objective reaches at most about this many times as high.
const OBJECTIVES_SHOWN: f64 = 3.0;

/// Half the length of the stroke that ends an error bar.
const HALF_CAP: f64 = 3.0;

/// Tags keep clear of the axes' labels and titles.
const ROOM_FOR_TAGS: Area = Area { left: GRID_LEFT, right: WIDTH, top: 16.0, bottom: GRID_BOTTOM };

/// The paths of the markers, relative to their centres. Series differ in shape so that colour is never the only sign.
const MARKER_SHAPES: [&str; 5] = [
    "m-3.8 0a3.8 3.8 0 1 0 7.6 0a3.8 3.8 0 1 0-7.6 0", // circle
    "m-3.4-3.4h6.8v6.8h-6.8z",                         // square
    "m0-4.6 4.4 7.8h-8.8z",                            // triangle pointing up
    "m0-4.8 4.8 4.8-4.8 4.8-4.8-4.8z",                 // diamond
    "m0 4.6 4.4-7.8h-8.8z",                            // triangle pointing down
];

/// One case in a plot. A figure with a spread gets an error bar along its axis.
#[derive(Clone)]
pub struct PlotPoint {
    pub x: Figure,
    pub y: Figure,
    /// The text that is written beside the point, if any.
    pub tag: Option<String>,
    tooltip: String,
}

impl PlotPoint {
    pub fn new(case: &ReportedCase, x: Figure, y: Figure) -> Self {
        Self::named(&case.name, x, y)
    }

    pub fn named(name: &str, x: Figure, y: Figure) -> Self {
        Self { x, y, tag: None, tooltip: format!("{name}: {y}") }
    }

    /// Makes a point that stands for no case, and has no error bars.
    pub fn at(x: f64, y: f64) -> Self {
        let [x, y] = [x, y].map(Figure::without_spread);
        Self { x, y, tag: None, tooltip: format!("{y} at {x}") }
    }
}

/// Points that share a colour and a marker.
#[derive(Clone)]
pub struct PlotSeries {
    /// The name in the legend. A series with an empty name is not listed there.
    pub name: String,
    pub points: Vec<PlotPoint>,
}

pub enum PlotKind {
    /// The x values are those of a setting, and are the ticks. A line joins the points of each series.
    AgainstSetting {
        /// The value that the y axis must at least reach, so that related plots can share a scale.
        least_y_max: f64,
    },
    /// Both axes are measured. A line joins the points of each series.
    Curves,
    /// As `Curves`, but the points are so many that they get no markers.
    Lines,
    /// Both axes are measured, and the points of a series are not joined.
    Scatter {
        /// The points that get a ring and are joined with a dashed line.
        frontier: Vec<PlotPoint>,
    },
}

pub struct Plot {
    pub kind: PlotKind,
    pub x_title: String,
    pub y_title: String,
    pub series: Vec<PlotSeries>,
}

/// The dashed lines that a plot may have across it.
#[derive(Default)]
pub struct PlotMarks {
    /// The y that is the objective.
    pub objective: Option<f64>,
    /// An x, with its label.
    pub upright: Option<(f64, String)>,
}

/// A plot with all that is drawn across it.
pub struct MarkedPlot {
    pub plot: Plot,
    marks: PlotMarks,
    /// The y beyond which the scale does not go.
    ceiling: f64,
}

impl MarkedPlot {
    pub fn has_points_above_its_scale(&self) -> bool {
        self.plot.all_points().iter().any(|point| point.y.mean > self.ceiling)
    }

    pub fn draw(&self, colours: &Colours) -> Markup {
        let Self { plot, marks, ceiling } = self;
        let scales = PlotScales { x: plot.x_scale(), y: plot.y_scale(marks.objective, *ceiling) };
        let content = html! {
            (scales.draw_frontier(plot.frontier()))
            @if let Some(objective) = marks.objective {
                (scales.draw_level_mark(objective, "objective"))
            }
            @if let Some((x, label)) = &marks.upright {
                (scales.draw_upright_line(*x, label, Y_EXTENT.high_end + 12.0))
            }
            @for series in &plot.series {
                (plot.draw_series(series, colours, &scales))
            }
            (scales.draw_tags(&plot.all_points()))
        };
        scales.draw_axes([&plot.x_title, &plot.y_title], content)
    }
}

impl Plot {
    pub fn has_error_bars(&self) -> bool {
        self.all_points().iter().any(|point| point.y.spread.is_some())
    }

    pub fn with_marks(self, marks: PlotMarks) -> MarkedPlot {
        // An overloaded server's latencies would flatten all that happens around the objective.
        let lowest = self.all_points().iter().map(|point| point.y.mean).fold(f64::INFINITY, f64::min);
        let ceiling = marks.objective.map_or(f64::INFINITY, |objective| OBJECTIVES_SHOWN * objective.max(lowest));
        MarkedPlot { plot: self, marks, ceiling }
    }

    fn all_points(&self) -> Vec<&PlotPoint> {
        let mut points = Vec::new();
        for series in &self.series {
            points.extend(&series.points);
        }
        points
    }

    fn frontier(&self) -> &[PlotPoint] {
        match &self.kind {
            PlotKind::Scatter { frontier } => frontier,
            PlotKind::AgainstSetting { .. } | PlotKind::Curves | PlotKind::Lines => &[],
        }
    }

    /// Returns a scale with a tick at each value of the setting, or for a measured x one that includes zero.
    fn x_scale(&self) -> ChartScale {
        let mut values = Vec::new();
        if let PlotKind::AgainstSetting { .. } = self.kind {
            for point in self.all_points() {
                values.push(point.x.mean);
            }
            return ChartScale::with_ticks_at(values, X_EXTENT_OF_SETTINGS);
        }
        for point in self.all_points() {
            values.extend([point.x.lower_end(), point.x.upper_end()]);
        }
        ChartScale::including_zero(&values, X_EXTENT_FROM_ZERO, STEP_COUNT)
    }

    /// Returns a scale that includes zero, the objective, any `least_y_max`, and every error bar up to `ceiling`.
    fn y_scale(&self, objective: Option<f64>, ceiling: f64) -> ChartScale {
        let mut values = Vec::from_iter(objective);
        for point in self.all_points() {
            values.extend([point.y.lower_end(), point.y.upper_end()].map(|end| end.min(ceiling)));
        }
        if let PlotKind::AgainstSetting { least_y_max } = self.kind {
            values.push(least_y_max);
        }
        ChartScale::including_zero(&values, Y_EXTENT, STEP_COUNT)
    }

    fn draw_series(&self, series: &PlotSeries, colours: &Colours, scales: &PlotScales) -> Markup {
        let line = match self.kind {
            PlotKind::AgainstSetting { .. } | PlotKind::Curves | PlotKind::Lines => scales.line_through(&series.points),
            PlotKind::Scatter { .. } => String::new(),
        };
        html! {
            g class=(colours.class_of(&series.name)) {
                polyline class="line" points=(line) {}
                @if !matches!(self.kind, PlotKind::Lines) {
                    @for point in &series.points {
                        (scales.draw_point(point, colours.number_of(&series.name)))
                    }
                }
            }
        }
    }
}

/// The two scales of a plot, which turn its values into coordinates.
pub struct PlotScales {
    x: ChartScale,
    y: ChartScale,
}

impl PlotScales {
    /// Returns scales that cover zero and these values.
    pub fn including_zero(x_values: &[f64], y_values: &[f64]) -> Self {
        // Counts get no more steps than they have values, so that no tick is a fraction.
        let most_x = x_values.iter().copied().fold(1.0, f64::max);
        Self {
            x: ChartScale::including_zero(x_values, X_EXTENT_FROM_ZERO, STEP_COUNT.min(most_x as u32)),
            y: ChartScale::including_zero(y_values, Y_EXTENT, STEP_COUNT),
        }
    }

    /// Draws the axes with their titles, which are that of x and that of y, and `content` on top of them.
    pub fn draw_axes(&self, [x_title, y_title]: [&str; 2], content: Markup) -> Markup {
        let middle = (GRID_LEFT + WIDTH) / 2.0;
        let last_baseline = HEIGHT - 5.0;
        html! {
            text x="0" y="12" { (y_title) }
            text class="middle" x=(middle) y=(last_baseline) {
                (x_title)
                @if self.x.is_logarithmic {
                    ", log scale"
                }
            }
            (self.draw_y_ticks())
            (self.draw_x_ticks())
            (content)
        }
    }

    /// Returns the coordinates of pairs of x and y, as the `points` attribute of a `polyline` or a `polygon`.
    pub fn coordinates(&self, points: impl IntoIterator<Item = (f64, f64)>) -> String {
        let mut coordinates = String::new();
        for (x, y) in points {
            coordinates += &format!("{},{} ", self.x.position(x), self.y.position(y));
        }
        coordinates
    }

    pub fn draw_dot(&self, x: f64, y: f64, tooltip: &str) -> Markup {
        html! {
            circle class="mark" cx=(self.x.position(x)) cy=(self.y.position(y)) r="2.5" { title { (tooltip) } }
        }
    }

    /// Draws a dashed line from the x axis to the top of the grid, with a label at its foot.
    pub fn draw_upright_mark(&self, x: f64, label: &str) -> Markup {
        self.draw_upright_line(x, label, GRID_BOTTOM - 6.0)
    }

    fn draw_upright_line(&self, x: f64, label: &str, label_baseline: f64) -> Markup {
        let x = self.x.position(x);
        // The label stands on the left if it has room there, since latencies rise steeply on the right of a capacity.
        let has_room_on_left = x > (GRID_LEFT + label.chars().count() as f64 * CHARACTER_WIDTH).min(WIDTH / 2.0);
        let (class, label_x) = if has_room_on_left { ("end", x - 4.0) } else { ("", x + 4.0) };
        html! {
            path class="frontier" d=(format!("M{x} {GRID_BOTTOM}V{}", Y_EXTENT.high_end)) {}
            text class=(class) x=(label_x) y=(label_baseline) { (label) }
        }
    }

    /// Draws a dashed line across the grid, with a label above its left end.
    fn draw_level_mark(&self, y: f64, label: &str) -> Markup {
        let y = self.y.position(y);
        html! {
            path class="frontier" d=(format!("M{GRID_LEFT} {y}H{GRID_RIGHT}")) {}
            text x=(GRID_LEFT + 4.0) y=(y - 4.0) { (label) }
        }
    }

    /// Draws a line across the grid for each tick of the y axis, with its label to the left.
    fn draw_y_ticks(&self) -> Markup {
        let label_right = GRID_LEFT - 6.0;
        html! {
            @for &tick in &self.y.ticks {
                @let y = self.y.position(tick);
                // Text stands on its baseline, so it must be lowered to be centred on the line.
                @let label_baseline = y + 4.0;
                path class="rule" d=(format!("M{GRID_LEFT} {y}H{GRID_RIGHT}")) {}
                text class="end" x=(label_right) y=(label_baseline) { (tick_label(tick)) }
            }
        }
    }

    /// Draws a short stroke below the grid for each tick of the x axis, with its label underneath.
    fn draw_x_ticks(&self) -> Markup {
        let label_baseline = GRID_BOTTOM + 18.0;
        html! {
            @for &tick in &self.x.ticks {
                @let x = self.x.position(tick);
                path class="rule" d=(format!("M{x} {GRID_BOTTOM}v5")) {}
                text class="middle" x=(x) y=(label_baseline) { (tick_label(tick)) }
            }
        }
    }

    /// Draws a dashed line through the points of the frontier, and a ring around each.
    fn draw_frontier(&self, frontier: &[PlotPoint]) -> Markup {
        html! {
            polyline class="frontier" points=(self.line_through(frontier)) {}
            @for point in frontier {
                circle class="ring" cx=(self.x.position(point.x.mean)) cy=(self.y.position(point.y.mean)) r="8" {}
            }
        }
    }

    fn line_through(&self, points: &[PlotPoint]) -> String {
        self.coordinates(points.iter().map(|point| (point.x.mean, point.y.mean)))
    }

    fn draw_tags(&self, points: &[&PlotPoint]) -> Markup {
        let placed = Vec::from_iter(points.iter().map(|point| TaggedPoint {
            x: self.x.position(point.x.mean),
            y: self.y.position(point.y.mean),
            tag: point.tag.as_deref(),
        }));
        draw_tags(&placed, ROOM_FOR_TAGS)
    }

    /// Draws a point's marker, with its tooltip and error bars.
    fn draw_point(&self, point: &PlotPoint, series_number: usize) -> Markup {
        let x = self.x.position(point.x.mean);
        let y = self.y.position(point.y.mean);
        html! {
            g {
                title { (point.tooltip) }
                @if point.y.spread.is_some() {
                    path class="error" d=(self.vertical_error_bar(point.y, x)) {}
                }
                @if point.x.spread.is_some() {
                    path class="error" d=(self.horizontal_error_bar(point.x, y)) {}
                }
                (draw_marker(series_number, x, y))
            }
        }
    }

    /// Returns the path of a figure's error bar at this x: the lower cap, the stem, and the upper cap.
    fn vertical_error_bar(&self, figure: Figure, x: f64) -> String {
        let bottom = self.y.position(figure.lower_end());
        let top = self.y.position(figure.upper_end());
        let cap = 2.0 * HALF_CAP;
        format!("M{} {bottom}h{cap}m-{HALF_CAP} 0V{top}m-{HALF_CAP} 0h{cap}", x - HALF_CAP)
    }

    /// Returns the path of a figure's error bar at this y: the left cap, the stem, and the right cap.
    fn horizontal_error_bar(&self, figure: Figure, y: f64) -> String {
        let left = self.x.position(figure.lower_end());
        let right = self.x.position(figure.upper_end());
        let cap = 2.0 * HALF_CAP;
        format!("M{left} {}v{cap}m0-{HALF_CAP}H{right}m0-{HALF_CAP}v{cap}", y - HALF_CAP)
    }
}

pub fn draw_marker(series_number: usize, x: f64, y: f64) -> Markup {
    let shape = MARKER_SHAPES[series_number % MARKER_SHAPES.len()];
    html! {
        path class="mark" d=(format!("M{x} {y}{shape}")) {}
    }
}
