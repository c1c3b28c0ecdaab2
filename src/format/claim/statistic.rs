//! What an imported row claims about one metric: its mean, its spread, its percentiles or its samples.
//!
//! A `Rounded` is a number together with the precision that it was written in, and a `Whole` is a count.
//! `parse_raw` parses a value from a piece of JSON text.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::json::{Named, parse_raw};
use crate::format::metric::Better;
use crate::format::rounded::{Rounded, Whole};

const UNKNOWN_FIELD: &str =
    "unknown field; a statistic has n, mean, stddev, min, median, max, pNN, samples, population, scale and better";

/// The JSON of the texts with which tables show that a figure is missing.
const MISSING_FIGURES: [&str; 6] = [r#""N/A""#, r#""n/a""#, r##""#N/A""##, r#""NA""#, r#""-""#, r#""—""#];

/// The figures that a source states for one metric: an object of them, or a bare number, which is the mean.
#[derive(Debug, Clone, Default, PartialEq, JsonSchema)]
#[schemars(with = "serde_json::Value")]
#[schemars(rename = "Statistic")]
pub struct ClaimedStatistic {
    /// The stated number of samples.
    pub n: Option<u64>,
    pub mean: Option<Rounded>,
    pub stddev: Option<Rounded>,
    /// The stated percentiles in rising order. Each is the name of its field, the share of samples that lie below it,
    /// and its value. `min` has the share 0, and `max` has the share 1.
    pub ranks: Vec<(String, f64, Rounded)>,
    /// The values behind the figures, if the source lists them.
    pub samples: Option<Vec<Rounded>>,
    /// Whether `stddev` was computed with n as its divisor, and not with n − 1.
    pub population: bool,
    /// The factor that converts all the figures from the source's unit to the metric's.
    pub scale: Option<f64>,
    /// The direction in which the metric improves, which lets a diff gate a metric that `plan` does not know.
    pub better: Option<Better>,
}

impl ClaimedStatistic {
    /// Returns the number of listed samples or, if there is no list, the stated `n`.
    pub fn count(&self) -> Option<u64> {
        match &self.samples {
            Some(samples) => Some(samples.len() as u64),
            None => self.n,
        }
    }

    /// Returns the stated percentile that has this share of the samples below it, such as 0.5 for the median.
    pub fn at(&self, share: f64) -> Option<Rounded> {
        for &(_, stated_share, value) in &self.ranks {
            if stated_share == share {
                return Some(value);
            }
        }
        None
    }

    /// Parses a statistic, which is an object of figures or a bare mean.
    fn from_json(raw: &RawValue) -> Result<Self, String> {
        let mut statistic = Self::default();
        if MISSING_FIGURES.contains(&raw.get()) {
            return Ok(statistic);
        }
        let is_object = raw.get().starts_with('{');
        if !is_object {
            statistic.mean = parse_raw(raw)?;
            return Ok(statistic);
        }

        let Named(fields) = parse_raw::<Named<Box<RawValue>>>(raw)?;
        for (name, value) in fields {
            if MISSING_FIGURES.contains(&value.get()) {
                continue;
            }
            statistic.read_field(&name, &value).map_err(|cause| format!("{name}: {cause}"))?;
        }
        statistic.ranks.sort_by(|(_, left_share, _), (_, right_share, _)| left_share.total_cmp(right_share));
        Ok(statistic)
    }

    /// Parses one field of a statistic's object into `self`. Any name that is not listed must be that of a percentile.
    fn read_field(&mut self, name: &str, value: &RawValue) -> Result<(), String> {
        match name {
            "n" => self.n = Some(parse_raw::<Whole>(value)?.0),
            "mean" => self.mean = parse_raw(value)?,
            "stddev" => self.stddev = parse_raw(value)?,
            "samples" => self.samples = parse_raw(value)?,
            "population" => self.population = parse_raw(value)?,
            "better" => self.better = parse_raw(value)?,
            "scale" => self.scale = Some(parse_raw::<Rounded>(value)?.value),
            _ => {
                let share = share_of_percentile(name).ok_or(UNKNOWN_FIELD)?;
                self.ranks.push((name.to_owned(), share, parse_raw(value)?));
            }
        }
        Ok(())
    }
}

/// Returns the share of samples below the percentile that a field names, such as 0.95 for `p95`.
/// Returns `None` if the name is not that of a percentile.
fn share_of_percentile(field_name: &str) -> Option<f64> {
    let percent: f64 = match field_name {
        "min" => 0.0,
        "median" => 50.0,
        "max" => 100.0,
        _ => field_name.strip_prefix('p')?.parse().ok()?,
    };
    if (0.0..=100.0).contains(&percent) { Some(percent / 100.0) } else { None }
}

impl<'de> Deserialize<'de> for ClaimedStatistic {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        Self::from_json(&raw).map_err(de::Error::custom)
    }
}
