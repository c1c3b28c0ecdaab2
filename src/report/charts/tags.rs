//! Placing the tags of a plot's points, so that they cover neither each other nor a marker.

use maud::{Markup, html};
use unicode_width::UnicodeWidthStr;

/// The size of a tag's characters on a narrow page, where they are largest beside the plot.
pub(super) const CHARACTER_WIDTH: f64 = 7.0;
const LINE_HEIGHT: f64 = 13.0;

/// How far beside its point a tag begins, and half the side of the square that a marker takes.
const OFFSET: f64 = 9.0;
const MARKER_REACH: f64 = 5.0;

/// The baselines that are tried, relative to the point: above it, level with it, below it, and then further off.
const BASELINES: [f64; 5] = [-7.0, 4.0, 16.0, -20.0, 29.0];

#[derive(Clone, Copy)]
pub struct Area {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

/// A point in the plot's coordinates.
pub struct TaggedPoint<'a> {
    pub x: f64,
    pub y: f64,
    pub tag: Option<&'a str>,
}

#[derive(Clone, Copy)]
struct TagPlace {
    area: Area,
    is_left_of_point: bool,
}

impl Area {
    fn size(self) -> f64 {
        (self.right - self.left) * (self.bottom - self.top)
    }

    fn overlap_with(self, other: Self) -> f64 {
        let width = self.right.min(other.right) - self.left.max(other.left);
        let height = self.bottom.min(other.bottom) - self.top.max(other.top);
        width.max(0.0) * height.max(0.0)
    }
}

pub fn draw_tags(points: &[TaggedPoint<'_>], room: Area) -> Markup {
    html! {
        @for (tag, TagPlace { area, is_left_of_point }) in place_tags(points, room) {
            @let (class, x) = if is_left_of_point { ("tag end", area.right) } else { ("tag", area.left) };
            text class=(class) x=(x) y=(area.bottom) { (tag) }
        }
    }
}

/// Gives each tag in turn the first of the places in which the least of it is covered or outside the `room`.
fn place_tags<'a>(points: &[TaggedPoint<'a>], room: Area) -> Vec<(&'a str, TagPlace)> {
    let mut taken = Vec::from_iter(points.iter().map(|TaggedPoint { x, y, .. }| Area {
        left: x - MARKER_REACH,
        right: x + MARKER_REACH,
        top: y - MARKER_REACH,
        bottom: y + MARKER_REACH,
    }));
    let mut placed = Vec::new();
    for point in points {
        let Some(tag) = point.tag else { continue };
        let hidden_part = |place: &TagPlace| {
            let covered: f64 = taken.iter().map(|other| place.area.overlap_with(*other)).sum();
            (covered + place.area.size() - place.area.overlap_with(room)).round() as u64
        };
        if let Some(best) = possible_places(point, tag).into_iter().min_by_key(hidden_part) {
            taken.push(best.area);
            placed.push((tag, best));
        }
    }
    placed
}

fn possible_places(point: &TaggedPoint<'_>, tag: &str) -> Vec<TagPlace> {
    let width = tag.width() as f64 * CHARACTER_WIDTH;
    let mut places = Vec::new();
    for baseline in BASELINES {
        let bottom = (point.y + baseline).round();
        for (left, is_left_of_point) in [(point.x - OFFSET - width, true), (point.x + OFFSET, false)] {
            let left = left.round();
            let area = Area { left, right: left + width, top: bottom - LINE_HEIGHT, bottom };
            places.push(TagPlace { area, is_left_of_point });
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tags_of_crowded_points_stay_apart_and_inside_the_plot() {
        let room = Area { left: 40.0, right: 400.0, top: 20.0, bottom: 210.0 };
        let points = [(46.0, 150.0), (50.0, 152.0), (58.0, 149.0), (390.0, 24.0)].map(|(x, y)| TaggedPoint {
            x,
            y,
            tag: Some("q4_k_m, 100.6 MiB"),
        });
        let areas = Vec::from_iter(place_tags(&points, room).iter().map(|(_, place)| place.area));
        assert_eq!(areas.len(), points.len());
        for (position, area) in areas.iter().enumerate() {
            assert_eq!(area.overlap_with(room), area.size());
            assert!(areas[..position].iter().all(|earlier| earlier.overlap_with(*area) == 0.0));
        }
    }
}
