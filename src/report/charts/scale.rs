//! The scale of a chart's axis: where each value is drawn, and which values get a tick.

/// A range of values no wider than this counts as empty, so that nothing is divided by it.
const SMALLEST_RANGE: f64 = 1e-12;

/// The share of a step by which a value may pass a tick through rounding errors, without needing another tick.
const STEP_TOLERANCE: f64 = 1e-9;

/// An axis of settings is logarithmic if its highest value is at least this many times its lowest.
const LOGARITHMIC_RATIO: f64 = 16.0;

/// The least space between the labels of two ticks, in SVG units.
const LABEL_GAP: f64 = 8.0;

/// About half the width of a digit in a tick's label, in SVG units.
const HALF_DIGIT_WIDTH: f64 = 3.5;

/// The coordinates at which an axis's ends are drawn. SVG's y grows downwards, so there `low_end` is the greater.
#[derive(Clone, Copy)]
pub struct AxisExtent {
    pub low_end: f64,
    pub high_end: f64,
}

/// A mapping from values to coordinates along one axis.
pub struct ChartScale {
    lowest_value: f64,
    highest_value: f64,
    extent: AxisExtent,
    pub is_logarithmic: bool,
    /// The values that are marked on the axis, in rising order.
    pub ticks: Vec<f64>,
}

impl ChartScale {
    /// Builds a scale with round ticks that covers the values in about `step_count` steps.
    ///
    /// It always includes zero, so that a small difference looks small.
    pub fn including_zero(values: &[f64], extent: AxisExtent, step_count: u32) -> Self {
        let mut lowest = 0.0_f64;
        let mut highest = 0.0_f64;
        for &value in values {
            if value.is_finite() {
                lowest = lowest.min(value);
                highest = highest.max(value);
            }
        }
        let range = highest - lowest;
        let least_step = if range > SMALLEST_RANGE { range / f64::from(step_count) } else { 1.0 };
        let step = round_step_up(least_step);

        // The ticks are the multiples of the step, and at least one of them is above zero.
        let first_multiple = (lowest / step).floor() as i32;
        let last_multiple = ((highest / step - STEP_TOLERANCE).ceil() as i32).max(1);
        let mut ticks = Vec::new();
        for multiple in first_multiple..=last_multiple {
            ticks.push(f64::from(multiple) * step);
        }
        Self {
            lowest_value: f64::from(first_multiple) * step,
            highest_value: f64::from(last_multiple) * step,
            extent,
            is_logarithmic: false,
            ticks,
        }
    }

    /// Builds a scale whose ticks are the values themselves, as far as their labels fit. `values` must not be empty.
    pub fn with_ticks_at(mut values: Vec<f64>, extent: AxisExtent) -> Self {
        values.sort_by(f64::total_cmp);
        values.dedup();
        let lowest_value = values[0];
        let highest_value = values[values.len() - 1];
        let is_logarithmic = lowest_value > 0.0 && highest_value / lowest_value >= LOGARITHMIC_RATIO;

        let mut scale = Self { lowest_value, highest_value, extent, is_logarithmic, ticks: Vec::new() };
        for value in values {
            if let Some(&previous_tick) = scale.ticks.last()
                && scale.labels_collide(previous_tick, value)
            {
                continue;
            }
            scale.ticks.push(value);
        }
        scale
    }

    /// Builds a scale without ticks, from zero to exactly `highest_value`.
    pub fn from_zero_to(highest_value: f64, extent: AxisExtent) -> Self {
        let highest_value = highest_value.max(SMALLEST_RANGE);
        Self { lowest_value: 0.0, highest_value, extent, is_logarithmic: false, ticks: Vec::new() }
    }

    /// Returns the coordinate of a value, to one decimal. A value beyond the scale is drawn at its end.
    pub fn position(&self, value: f64) -> f64 {
        let lowest = self.linearise(self.lowest_value);
        let highest = self.linearise(self.highest_value);
        let share_of_axis = if highest > lowest {
            ((self.linearise(value) - lowest) / (highest - lowest)).clamp(0.0, 1.0)
        } else {
            // A scale of a single value has it in the middle.
            0.5
        };
        let position = self.extent.low_end + share_of_axis * (self.extent.high_end - self.extent.low_end);
        (position * 10.0).round() / 10.0
    }

    /// Returns a value's logarithm on a logarithmic scale, and otherwise the value itself.
    fn linearise(&self, value: f64) -> f64 {
        if self.is_logarithmic { value.ln() } else { value }
    }

    /// Returns whether the labels of two ticks, each centred on its tick, would be too close to read.
    fn labels_collide(&self, left_tick: f64, right_tick: f64) -> bool {
        let digit_count = tick_label(right_tick).len() + tick_label(left_tick).len();
        let needed_distance = LABEL_GAP + HALF_DIGIT_WIDTH * digit_count as f64;
        self.position(right_tick) - self.position(left_tick) < needed_distance
    }
}

/// Rounds a step up to 1, 2 or 5 times a power of ten.
fn round_step_up(least_step: f64) -> f64 {
    let power_of_ten = 10_f64.powf(least_step.log10().floor());
    for factor in [1.0, 2.0, 5.0] {
        if factor * power_of_ten >= least_step {
            return factor * power_of_ten;
        }
    }
    10.0 * power_of_ten
}

/// Prints a value briefly: `1.5M` and `32k` where that is exact, and otherwise with at most six decimals.
pub fn tick_label(value: f64) -> String {
    let magnitude = value.abs();
    if magnitude >= 1e6 && magnitude % 1e5 == 0.0 {
        format!("{}M", value / 1e6)
    } else if magnitude >= 1e4 && magnitude % 1e3 == 0.0 {
        format!("{}k", value / 1e3)
    } else {
        ((value * 1e6).round() / 1e6).to_string()
    }
}
