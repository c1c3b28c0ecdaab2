//! One chart as a file of its own, in SVG or PNG. Its parts are laid out from the top down.

use maud::{Markup, PreEscaped, html};
use resvg::{tiny_skia, usvg};
use unicode_width::UnicodeWidthStr;

use super::bars::{Bars, draw_error_bar};
use super::chart::{Chart, Drawing};
use super::colours::{Colours, picture_style};
use super::svg_plot::{self, draw_marker};
use crate::util::{Error, Result, text};

const WIDTH: f64 = 720.0;
const MARGIN: f64 = 24.0;
const CONTENT_WIDTH: f64 = WIDTH - 2.0 * MARGIN;

/// A PNG has this many pixels for each unit of the SVG, so that it is sharp on a dense screen.
const PIXELS_PER_UNIT: f32 = 2.0;

/// A PNG is always drawn in the first of these, which is part of the program, since a server may have no fonts.
const FONTS: &str = "DejaVu Sans, Verdana, sans-serif";

const TITLE_SIZE: f64 = 19.0;
const TEXT_SIZE: f64 = 13.0;
const FOOTNOTE_SIZE: f64 = 11.0;

/// The size of a plot's labels, in the plot's own units.
const PLOT_TEXT_SIZE: f64 = 8.5;

/// The width of a character and the height of a line, as multiples of the font's size. Few texts are wider.
const CHARACTER_WIDTH: f64 = 0.6;
const LINE_HEIGHT: f64 = 1.4;

const GAP: f64 = 10.0;
const BAR_HEIGHT: f64 = 12.0;

pub struct Picture {
    pub svg: String,
    pub title: String,
    /// The names of all charts that could have been chosen.
    pub chart_names: Vec<String>,
}

impl Picture {
    /// `above` and `below` are paragraphs that stand under the title, and at the very bottom.
    pub fn new(chart: &Chart, above: &[String], below: &[String], colours: &Colours, chart_names: Vec<String>) -> Self {
        let mut sheet = Sheet { parts: Vec::new(), bottom: MARGIN - GAP };
        sheet.add_paragraph(&chart.title, TITLE_SIZE, "strong");
        for paragraph in above {
            sheet.add_paragraph(paragraph, TEXT_SIZE, "");
        }
        sheet.bottom += GAP;
        match &chart.drawing {
            Drawing::Plot(marked) => sheet.add_plot(&marked.draw(colours)),
            Drawing::Finished(content) => sheet.add_plot(content),
            Drawing::Bars(bars) => sheet.add_bars(bars, colours),
        }
        sheet.add_legend(&chart.drawing.legend(), colours);
        sheet.bottom += GAP;
        sheet.add_paragraph(&chart.remark, TEXT_SIZE, "");
        sheet.bottom += GAP;
        for paragraph in below {
            sheet.add_paragraph(paragraph, FOOTNOTE_SIZE, "");
        }
        Self { svg: sheet.finish(&chart.title), title: chart.title.clone(), chart_names }
    }

    /// Draws the picture in its light colours.
    pub fn to_png(&self) -> Result<Vec<u8>> {
        let cannot_draw = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot draw the chart as a PNG: {cause}")).help("save it as SVG")
        };
        let fonts = usvg::FontdbResolver::new(load_fonts);
        let resolvers = usvg::Resolvers { font: &fonts, ..usvg::Resolvers::default() };
        let parsed = usvg::Tree::from_str(&self.svg, &usvg::Options::default(), &resolvers);
        let tree = parsed.map_err(|cause| cannot_draw(&cause))?;

        let [width, height] = [tree.size().width(), tree.size().height()].map(|units| (units * PIXELS_PER_UNIT) as u32);
        let mut pixels = tiny_skia::Pixmap::new(width, height).ok_or_else(|| cannot_draw(&"it is too large"))?;
        resvg::render(&tree, tiny_skia::Transform::from_scale(PIXELS_PER_UNIT, PIXELS_PER_UNIT), &mut pixels.as_mut());
        pixels.encode_png().map_err(|cause| cannot_draw(&cause))
    }
}

fn load_fonts() -> usvg::fontdb::Database {
    let mut fonts = usvg::fontdb::Database::new();
    fonts.load_font_data(dejavu::sans::regular().to_vec());
    // These supply the scripts that the built-in font lacks, such as Chinese.
    fonts.load_system_fonts();
    fonts
}

/// The parts of a picture so far, and the y at which they end.
struct Sheet {
    parts: Vec<Markup>,
    bottom: f64,
}

impl Sheet {
    fn add_paragraph(&mut self, paragraph: &str, size: f64, class: &str) {
        self.add_lines(paragraph, size, class, CONTENT_WIDTH);
    }

    fn add_lines(&mut self, paragraph: &str, size: f64, class: &str, width: f64) {
        let characters_per_line = (width / (size * CHARACTER_WIDTH)) as usize;
        let printable = text::printable(paragraph);
        for line in textwrap::wrap(&printable, characters_per_line).iter().filter(|line| !line.is_empty()) {
            self.bottom += (size * LINE_HEIGHT).round();
            self.parts.push(html! { text class=(class) x=(MARGIN) y=(self.bottom) font-size=(size) { (line) } });
        }
    }

    fn add_plot(&mut self, content: &Markup) {
        let scale = CONTENT_WIDTH / svg_plot::WIDTH;
        let transform = format!("translate({MARGIN} {}) scale({scale})", self.bottom);
        self.parts.push(html! { g transform=(transform) font-size=(PLOT_TEXT_SIZE) { (content) } });
        self.bottom += (svg_plot::HEIGHT * scale).round();
    }

    /// Sets the names side by side, and begins a new row when one is full.
    fn add_legend(&mut self, names: &[&str], colours: &Colours) {
        const MARKER_WIDTH: f64 = 16.0;
        let mut left = f64::INFINITY;
        for name in names {
            let width = (MARKER_WIDTH + text_width(name) + GAP).round();
            if left + width > WIDTH - MARGIN {
                left = MARGIN;
                self.bottom += (TEXT_SIZE * LINE_HEIGHT).round();
            }
            self.parts.push(html! {
                g class=(colours.class_of(name)) { (draw_marker(colours.number_of(name), left + 6.0, self.bottom - 4.0)) }
                text class="strong" x=(left + MARKER_WIDTH) y=(self.bottom) font-size=(TEXT_SIZE) { (name) }
            });
            left += width;
        }
    }

    fn add_bars(&mut self, bars: &Bars, colours: &Colours) {
        let scale = bars.scale();
        for group in bars.by_heading() {
            self.add_paragraph(&group[0].heading, TEXT_SIZE, "");
            for bar in group {
                let number = bars.describe(bar);
                let label_width = (CONTENT_WIDTH - text_width(&number) - GAP).max(WIDTH / 4.0);
                let above = self.bottom;
                self.add_lines(&bar.label, TEXT_SIZE, "strong", label_width);
                // The number needs a line even if the bar has no label.
                self.bottom = self.bottom.max(above + (TEXT_SIZE * LINE_HEIGHT).round());
                // The lengths within a bar are percentages of this inner SVG's width.
                self.parts.push(html! {
                    text class="strong end" x=(WIDTH - MARGIN) y=(self.bottom) font-size=(TEXT_SIZE) { (number) }
                    svg class=(bar.class(colours)) x=(MARGIN) y=(self.bottom + 5.0) width=(CONTENT_WIDTH) height=(BAR_HEIGHT) {
                        (bar.draw_fill(&scale))
                        (draw_error_bar(bar.figure, &scale))
                    }
                });
                self.bottom += BAR_HEIGHT + 7.0;
            }
            self.bottom += GAP / 2.0;
        }
    }

    fn finish(self, title: &str) -> String {
        let height = (self.bottom + MARGIN).round();
        let view_box = format!("0 0 {WIDTH} {height}");
        let document = html! {
            svg xmlns="http://www.w3.org/2000/svg" viewBox=(view_box) role="img" font-family=(FONTS) {
                title { (title) }
                style { (PreEscaped(picture_style())) }
                rect class="paper" width=(WIDTH) height=(height) {}
                @for part in &self.parts {
                    (part)
                }
            }
        };
        // XML forbids control characters, which a name may hold.
        text::printable(&document.into_string()).into_owned() + "\n"
    }
}

fn text_width(words: &str) -> f64 {
    words.width() as f64 * TEXT_SIZE * CHARACTER_WIDTH
}
