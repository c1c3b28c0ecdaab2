//! Drawing: SVG whose colours come from the page's style, so that it follows light, dark and print.

use super::markup::{Html, markup};
use crate::report::measure::Figure;

const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 250.0;
const LEFT: f64 = 46.0;
const BOTTOM: f64 = HEIGHT - 40.0;

pub struct Point {
    pub x: Figure,
    pub y: Figure,
    /// Written beside it.
    pub tag: String,
    pub tooltip: String,
}

pub struct Series {
    pub name: String,
    pub points: Vec<Point>,
}

pub struct Plot {
    pub x_title: String,
    pub y_title: String,
    pub series: Vec<Series>,
    /// The least that y must reach, so that charts of one set share a scale.
    pub top: f64,
    pub joined: bool,
    /// The values of x are settings, so they are the ticks.
    pub stepped: bool,
    /// Points to ring and to join with a dashed line.
    pub frontier: Vec<(f64, f64)>,
}

/// Where values fall between two places.
pub struct Scale {
    ends: [f64; 2],
    places: [f64; 2],
    logarithmic: bool,
    pub ticks: Vec<f64>,
}

impl Scale {
    /// From zero, so that a small difference looks small.
    pub fn from_zero(values: impl Iterator<Item = f64>, places: [f64; 2], steps: f64) -> Self {
        let (low, high) = values
            .filter(|value| value.is_finite())
            .fold((0.0_f64, 0.0_f64), |(low, high), value| (low.min(value), high.max(value)));
        let rough = if high - low > 1e-12 { (high - low) / steps } else { 1.0 };
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= rough).unwrap_or(10.0) * power;
        let (first, last) = ((low / step).floor() as i32, ((high / step - 1e-9).ceil() as i32).max(1));
        Self {
            ends: [first, last].map(|end| f64::from(end) * step),
            places,
            logarithmic: false,
            ticks: (first..=last).map(|tick| f64::from(tick) * step).collect(),
        }
    }

    fn of_steps(mut ticks: Vec<f64>, places: [f64; 2]) -> Self {
        ticks.sort_by(f64::total_cmp);
        ticks.dedup();
        let ends = [ticks[0], ticks[ticks.len() - 1]];
        let mut scale =
            Self { ends, places, logarithmic: ends[0] > 0.0 && ends[1] / ends[0] >= 16.0, ticks: Vec::new() };
        ticks.dedup_by(|next, kept| {
            scale.at(*next) - scale.at(*kept) < 8.0 + 3.5 * (short(*next).len() + short(*kept).len()) as f64
        });
        scale.ticks = ticks;
        scale
    }

    pub fn at(&self, value: f64) -> f64 {
        let [low, high, value] =
            [self.ends[0], self.ends[1], value].map(|value| if self.logarithmic { value.ln() } else { value });
        let share = if high > low { ((value - low) / (high - low)).clamp(0.0, 1.0) } else { 0.5 };
        ((self.places[0] + share * (self.places[1] - self.places[0])) * 10.0).round() / 10.0
    }
}

/// For a tick.
pub fn short(value: f64) -> String {
    match value.abs() {
        size if size >= 1e6 && size % 1e5 == 0.0 => format!("{}M", value / 1e6),
        size if size >= 1e4 && size % 1e3 == 0.0 => format!("{}k", value / 1e3),
        _ => format!("{}", (value * 1e6).round() / 1e6),
    }
}

/// Colour is never the only difference.
fn marker(series: usize, x: f64, y: f64) -> Html {
    const SHAPES: [&str; 5] = [
        "m-3.8 0a3.8 3.8 0 1 0 7.6 0a3.8 3.8 0 1 0-7.6 0",
        "m-3.4-3.4h6.8v6.8h-6.8z",
        "m0-4.6 4.4 7.8h-8.8z",
        "m0-4.8 4.8 4.8-4.8 4.8-4.8-4.8z",
        "m0 4.6 4.4-7.8h-8.8z",
    ];
    markup!(r#"<path class="mark" d="M{} {}{}"/>"#, x, y, SHAPES[series % SHAPES.len()])
}

fn reach(figure: Figure) -> [f64; 2] {
    let spread = figure.spread.unwrap_or(0.0);
    // A bar that would reach below zero ends at the axis.
    [(figure.mean - spread).max(figure.mean.min(0.0)), figure.mean + spread]
}

impl Plot {
    pub fn draw(&self, description: &str) -> Html {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = match self.stepped {
            true => Scale::of_steps(points().map(|point| point.x.mean).collect(), [LEFT + 16.0, WIDTH - 26.0]),
            false => Scale::from_zero(points().flat_map(|point| reach(point.x)), [LEFT, WIDTH - 22.0], 5.0),
        };
        let y = Scale::from_zero(points().flat_map(|point| reach(point.y)).chain([self.top]), [BOTTOM, 28.0], 5.0);
        let mut body = markup!(r#"<text x="0" y="12">{}</text>"#, self.y_title);
        let log = if x.logarithmic { ", log scale" } else { "" };
        body += markup!(
            r#"<text class="middle" x="{}" y="{}">{}{}</text>"#,
            (LEFT + WIDTH) / 2.0,
            HEIGHT - 5.0,
            self.x_title,
            log
        );
        for tick in &y.ticks {
            let at = y.at(*tick);
            body += markup!(
                r#"<path class="rule" d="M{} {}H{}"/><text class="end" x="{}" y="{}">{}</text>"#,
                LEFT,
                at,
                WIDTH - 6.0,
                LEFT - 6.0,
                at + 4.0,
                short(*tick)
            );
        }
        for tick in &x.ticks {
            let at = x.at(*tick);
            body += markup!(
                r#"<path class="rule" d="M{} {}v5"/><text class="middle" x="{}" y="{}">{}</text>"#,
                at,
                BOTTOM,
                at,
                BOTTOM + 18.0,
                short(*tick)
            );
        }
        let path = |points: &mut dyn Iterator<Item = (f64, f64)>| {
            points.map(|(px, py)| format!("{},{} ", x.at(px), y.at(py))).collect::<String>()
        };
        body += markup!(r#"<polyline class="frontier" points="{}"/>"#, path(&mut self.frontier.iter().copied()));
        for (px, py) in &self.frontier {
            body += markup!(r#"<circle class="ring" cx="{}" cy="{}" r="8"/>"#, x.at(*px), y.at(*py));
        }
        let mut legend = Html::default();
        for (number, series) in self.series.iter().enumerate() {
            let line =
                path(&mut series.points.iter().filter(|_| self.joined).map(|point| (point.x.mean, point.y.mean)));
            let marks: Html = series.points.iter().map(|point| draw_point(point, number, &x, &y)).collect();
            body += markup!(r#"<g class="s{}"><polyline class="line" points="{}"/>{}</g>"#, number % 8, line, marks);
            if !series.name.is_empty() {
                legend += markup!(
                    r#"<li><svg class="s{}" viewBox="0 0 12 12" aria-hidden="true">{}</svg>{}</li>"#,
                    number % 8,
                    marker(number, 6.0, 6.0),
                    series.name
                );
            }
        }
        markup!(
            r#"<svg class="plot" viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg><ul class="legend">{}</ul>"#,
            WIDTH,
            HEIGHT,
            description,
            body,
            legend
        )
    }
}

fn draw_point(point: &Point, series: usize, x: &Scale, y: &Scale) -> Html {
    let (px, py) = (x.at(point.x.mean), y.at(point.y.mean));
    let mut body = markup!("<title>{}</title>", point.tooltip);
    if let Some([low, high]) = point.y.spread.map(|_| reach(point.y).map(|end| y.at(end))) {
        body += markup!(r#"<path class="error" d="M{} {}h6m-3 0V{}m-3 0h6"/>"#, px - 3.0, low, high);
    }
    if let Some([low, high]) = point.x.spread.map(|_| reach(point.x).map(|end| x.at(end))) {
        body += markup!(r#"<path class="error" d="M{} {}v6m0-3H{}m0-3v6"/>"#, low, py - 3.0, high);
    }
    if !point.tag.is_empty() {
        body += markup!(r#"<text class="end" x="{}" y="{}">{}</text>"#, px - 7.0, py - 7.0, point.tag);
    }
    markup!("<g>{}{}</g>", body, marker(series, px, py))
}

pub struct Bar {
    /// Bars of one group follow each other.
    pub group: String,
    pub label: String,
    pub colour: usize,
    pub figure: Figure,
}

/// The labels are HTML, so that long ones wrap.
pub fn bars(bars: &[Bar], unit: &str) -> Html {
    let longest = bars.iter().map(|bar| reach(bar.figure)[1]).fold(0.0, f64::max);
    let scale = Scale { ends: [0.0, longest.max(1e-12)], places: [0.0, 99.5], logarithmic: false, ticks: Vec::new() };
    let draw = |bar: &Bar| {
        let [low, high] = reach(bar.figure).map(|end| scale.at(end));
        let whisker = bar.figure.spread.map(|_| {
            markup!(r#"<line x1="{}%" x2="{}%" y1="6" y2="6"/><line x1="{}%" x2="{}%" y1="2" y2="10"/><line x1="{}%" x2="{}%" y1="2" y2="10"/>"#, low, high, low, low, high, high)
        });
        markup!(
            r#"<div class="bar"><span>{}</span><b>{} {}</b><svg class="s{}" aria-hidden="true"><rect width="{}%" height="12" rx="2"/>{}</svg></div>"#,
            bar.label,
            bar.figure,
            unit,
            bar.colour % 8,
            scale.at(bar.figure.mean),
            whisker.unwrap_or_default(),
        )
    };
    let group = |bars: &[Bar]| {
        let heading = (!bars[0].group.is_empty()).then(|| markup!(r#"<p class="group">{}</p>"#, bars[0].group));
        heading.into_iter().chain(bars.iter().map(draw)).collect::<Html>()
    };
    bars.chunk_by(|a, b| a.group == b.group).map(group).collect()
}
