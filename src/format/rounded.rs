//! Numbers in imported results, which are known only as precisely as they were written.
//!
//! A tool that prints `1.50` may have measured anything from 1.495 to 1.505. The audit of an import must allow for
//! that before it calls two figures a contradiction.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use crate::util::text;

/// Every number is smaller than this in size. It is far beyond any measurement, and small enough that sums and
/// products of such numbers stay finite.
const LARGEST_NUMBER: f64 = 1e30;

/// Every count is below this, and so is held exactly by an `f64`.
const LARGEST_COUNT: f64 = 1e12;

/// The share of a value by which floating-point arithmetic may have moved it.
const FLOATING_POINT_ERROR: f64 = 1e-9;

/// An error message quotes at most this many characters of a bad value.
const MAX_QUOTED_CHARS: usize = 60;

/// A number as someone wrote it, which stands for every value that rounds to it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rounded {
    pub value: f64,
    /// How far rounding may have moved the value, which is half a unit of the last written digit.
    pub slack: f64,
}

impl Rounded {
    /// Reads a number such as `1.50` or `1.2e3`. Returns `None` for anything else, and for a number that is too large.
    pub fn parse(written: &str) -> Option<Self> {
        let written = written.trim();
        let value: f64 = written.parse().ok()?;
        if value.is_nan() || value.abs() >= LARGEST_NUMBER {
            return None;
        }

        let (mantissa, exponent) = written.split_once(['e', 'E']).unwrap_or((written, "0"));
        let exponent: f64 = exponent.parse().ok()?;
        let (_, decimals) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let unit_of_last_digit = 10_f64.powf(exponent - decimals.len() as f64);
        let slack = 0.5 * unit_of_last_digit;
        // A zero such as `0e999` passes the check of the value, but its slack would be infinite.
        Some(Self { value, slack: slack.min(LARGEST_NUMBER) })
    }

    /// Returns how far the true value may lie from the written one, through rounding and floating-point error together.
    pub fn reach(self) -> f64 {
        self.slack + FLOATING_POINT_ERROR * self.value.abs()
    }

    /// Returns the lowest true value that the number may stand for.
    pub fn low(self) -> f64 {
        self.value - self.reach()
    }

    /// Returns the highest true value that the number may stand for.
    pub fn high(self) -> f64 {
        self.value + self.reach()
    }
}

impl<'de> Deserialize<'de> for Rounded {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = written_text(deserializer)?;
        match Self::parse(&without_layout(&written)) {
            Some(number) => Ok(number),
            None => Err(bad_value_error(&written, "a number")),
        }
    }
}

impl JsonSchema for Rounded {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Number".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": ["number", "string"]})
    }
}

/// A count, however it is written: `12`, `12.0` and `"1.2e1"` are all the same.
#[derive(Debug, Clone, Copy, PartialEq, JsonSchema)]
pub struct Whole(#[schemars(with = "Rounded")] pub u64);

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = written_text(deserializer)?;
        match Rounded::parse(&written) {
            Some(number) if is_count(number.value) => Ok(Self(number.value as u64)),
            _ => Err(bad_value_error(&written, "a count")),
        }
    }
}

/// Drops Markdown's emphasis, and commas that group thousands before a decimal point. `1,250` stays, as it may be 1.25.
fn without_layout(written: &str) -> String {
    let plain = written.trim().trim_matches(['*', '`']);
    let Some((whole, _)) = plain.split_once('.') else { return plain.to_owned() };
    let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3);
    if is_grouped { whole.replace(',', "") + &plain[whole.len()..] } else { plain.to_owned() }
}

fn is_count(value: f64) -> bool {
    value.fract() == 0.0 && (0.0..LARGEST_COUNT).contains(&value)
}

/// Returns the content of a JSON string, or the original text of any other JSON value, with all its digits.
fn written_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    match serde_json::from_str::<String>(raw.get()) {
        Ok(content) => Ok(content),
        Err(_) => Ok(raw.get().to_owned()),
    }
}

fn bad_value_error<E: de::Error>(written: &str, expected: &str) -> E {
    E::custom(format!("`{}` is not {expected}", text::shorten(written, MAX_QUOTED_CHARS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Option<Rounded> {
        serde_json::from_str(json).ok()
    }

    #[test]
    fn the_last_written_digit_sets_the_slack() {
        assert_eq!(read("12"), Some(Rounded { value: 12.0, slack: 0.5 }));
        assert_eq!(read("\" 1.50\""), Some(Rounded { value: 1.5, slack: 0.005 }));
        assert_eq!(read("1.2e3"), Some(Rounded { value: 1200.0, slack: 50.0 }));
        assert_eq!(read("\"**1,250.5**\""), Some(Rounded { value: 1250.5, slack: 0.05 }));
        for json in ["\"1,250\"", "\"1.250,5\"", "\"nan\"", "1e999", "\"1,5\"", "true"] {
            assert_eq!(read(json), None, "{json}");
        }
    }
}
