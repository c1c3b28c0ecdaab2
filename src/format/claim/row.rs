//! A row of an imported run: what another tool's file claims about one launch of one case.
//!
//! In this file the *source* is that other tool's file, and the *audit* is `plan`'s search for contradictions in it.
//!
//! The fields use these types from other files:
//! - `Named<T>` is a map from names to values, read from a JSON object. Fields that are null are left out.
//! - `List<T>` is a list of values, read from a JSON array. Elements that are null are left out.
//! - `ClaimedText` is any JSON value, read as text.
//! - `ClaimedStatistic` holds the figures of one metric, such as its mean.
//! - `Rounded` is a number together with the precision that it was written in, and `Whole` is a count.
//!
//! # Rows
//!
//! A row is one launch of one case. Rows with the same phase and settings are launches of the same case, whose mean
//! weighs them by `n` where all state it, and leaves out those that failed. Every field is optional, `null` is the same
//! as absent, and an unknown field is an error. A row with no metric, requests or status, such as a footnote gives, is
//! left out with a warning.
//!
//! - `kind`: `case`, or `group` for statements about several cases or the whole campaign.
//! - `name`, `phase`: By default the settings that vary, and `imported`. The rows of a phase are those meant to be
//!   compared.
//! - `id`: The source's name for the measurement. Rows with one id count once, and must be equal.
//! - `status`: `ok`, `partial`, `failed` or `skipped`. By default it follows from `requests`.
//! - `settings`: What was asked for, in [a plan's spellings](settings.md) where one has the same meaning. Other names
//!   are kept.
//! - `apart`: By name, what must keep rows from being pooled. It becomes a setting only where like rows differ in it.
//! - `work`: The settings with which a plan does the same work, where `settings` lacks them.
//! - `tool`: The tool that wrote the result.
//! - `observed`: What the engine reported, under the names of the settings.
//! - `command`: A shell line or an array of words.
//! - `pins`: `engine` and `model`: a commit, revision or digest.
//! - `hardware`: Text. A diff gives a verdict on timings only where it is stated and equal.
//! - `requests`: `ok` and `failed`.
//! - `metrics`: By name, a statistic, or a number, which is a mean. Use [a name of `plan`'s](metrics.md) only for the
//!   same definition.
//! - `rates`: `{of, stated, work, time, scale, is, margin}`: the claim that `stated` = `scale` × `work` / `time`.
//! - `counts`: `{of, stated, found, is}`: the claim that `stated` = `found`.
//! - `relations`: `{of, stated, against, bound, per, scale, is, margin}`: the claim that `stated` = `scale` × `bound` /
//!   `per`.
//! - `telemetry`: `launch` and `measured`, each `{seconds, interval_s, largest_gap_s, series}`, with a statistic for
//!   each series.
//! - `digests`: By name, hashes of things that are not in the file.
//! - `notes`, `warnings`, `unchecked`, `left_out`: Arrays of text: remarks, weaknesses, what cannot be checked, and
//!   what gave no row.
//!
//! `is` may be `at-least` or `at-most` instead of `equal`, and `margin` is a share by which the claim may be off. A
//! rate or a count that lacks a number is listed as unchecked. A relation that lacks one is no claim.
//!
//! | A statistic's field | Holds |
//! |---|---|
//! | `n`, `mean`, `stddev`, `min`, `median`, `max` | As the source states them |
//! | `p95`, `p99`, any other `pNN` | Percentiles, interpolated linearly between ranks |
//! | `samples` | The values behind them. Reports then compute the figures from these |
//! | `population` | `true` if `stddev` divides by n. Reports convert it to n − 1, and so show none if n is unknown |
//! | `scale` | What to multiply all of these by, to get the metric's unit |
//! | `better` | `higher` or `lower`, which lets a diff gate a metric that is not `plan`'s |
//!
//! A number may be given as text, such as `**1,250.5**`, and `N/A` is an absent figure. A number is taken to be rounded
//! at its last written digit; `work` and counts are exact. So **pass stated numbers on untouched**, and convert units
//! with `scale`: arithmetic in the map would invent digits.

use schemars::JsonSchema;
use serde::Deserialize;

use super::json::{List, Named};
use super::statistic::ClaimedStatistic;
use super::text::ClaimedText;
use crate::format::Status;
use crate::format::rounded::{Rounded, Whole};
use crate::util::text;

/// What sources write in place of a pin, in lower case. None of these identifies a build or a model.
const PLACEHOLDER_PINS: [&str; 6] = ["", "unknown", "none", "n/a", "main", "latest"];

/// What an imported source claims about one launch of one case. Every field is optional.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Row")]
pub struct ClaimedRow {
    /// Whether the row is about one case, which is the default, or about several.
    pub kind: Option<RowKind>,
    /// The case's name. By default it is made from the settings that vary.
    pub name: Option<ClaimedText>,
    /// The case's phase, which is `imported` by default. The rows of one phase are meant to be compared.
    pub phase: Option<ClaimedText>,
    /// The source's own name for the measurement. Rows with the same id count once, and must be equal.
    pub id: Option<ClaimedText>,
    /// How the launch went. By default this follows from `requests`.
    pub status: Option<Status>,
    /// What the engine was asked to do, under a plan's names where they mean the same.
    pub settings: Named<ClaimedText>,
    /// What keeps the row from being pooled with others. Each entry becomes a setting only where like rows differ in it.
    pub apart: Named<ClaimedText>,
    /// The settings with which a plan would do the same work, where `settings` lacks them.
    pub work: Named<ClaimedText>,
    /// The tool that wrote the result.
    pub tool: Option<String>,
    /// What the engine reported that it did, under the names of the settings.
    pub observed: Named<ClaimedText>,
    pub command: Option<ClaimedCommand>,
    /// A commit, revision or digest for `engine` and for `model`.
    pub pins: Named<ClaimedText>,
    /// A description of the machine. A diff judges timings only where it is stated and equal.
    pub hardware: Option<ClaimedText>,
    pub requests: Option<ClaimedRequests>,
    /// The figures of each metric, by the metric's name.
    pub metrics: Named<ClaimedStatistic>,
    /// Stated rates with the work and the time behind them, for the audit to check.
    pub rates: List<ClaimedRate>,
    /// Stated counts with the counts that the map found, for the audit to check.
    pub counts: List<ClaimedCount>,
    /// Stated figures with others that bound them, for the audit to check.
    pub relations: List<ClaimedRelation>,
    /// Telemetry over the whole `launch` and over the `measured` time, under those two names.
    pub telemetry: Named<ClaimedTelemetry>,
    /// Hashes of things that are not in the imported file, by name.
    pub digests: Named<ClaimedText>,
    /// Remarks to show in reports.
    pub notes: List<String>,
    /// Weaknesses of the source, which the audit reports as warnings.
    pub warnings: List<String>,
    /// Claims of the source that cannot be checked.
    pub unchecked: List<String>,
    /// The parts of the source that the map gave no row for.
    pub left_out: List<String>,
}

impl ClaimedRow {
    /// Whether the row is about a single case.
    pub fn is_case(&self) -> bool {
        self.kind != Some(RowKind::Group)
    }

    /// Returns the name of the row's phase, or the default name if it states none.
    pub fn phase(&self) -> &str {
        match &self.phase {
            Some(ClaimedText(phase)) => phase,
            None => "imported",
        }
    }

    /// Returns the row's command as one line for a shell.
    pub fn command_line(&self) -> Option<String> {
        match self.command.as_ref()? {
            ClaimedCommand::Line(line) => Some(line.clone()),
            ClaimedCommand::Words(words) => Some(text::shell_quoted(words)),
        }
    }

    /// Returns the engine's pin, the model's pin, the hardware and the command line, each with its name.
    /// These four tell apart two cases that have the same settings. They are part of an imported case's id, so their
    /// names and their order must not change. Unlike `pin`, this keeps a placeholder such as `unknown`.
    pub fn identity_fields(&self) -> [(&'static str, Option<String>); 4] {
        [
            ("engine-pin", self.pins.text("engine").map(str::to_owned)),
            ("model-pin", self.pins.text("model").map(str::to_owned)),
            ("hardware", self.hardware.clone().map(|ClaimedText(hardware)| hardware)),
            ("command", self.command_line()),
        ]
    }

    /// Returns the pin of the `engine` or the `model`, or `None` if the row has none or has only a placeholder.
    pub fn pin(&self, role: &str) -> Option<&str> {
        let pin = self.pins.text(role)?;
        if PLACEHOLDER_PINS.contains(&pin.to_lowercase().as_str()) { None } else { Some(pin) }
    }
}

/// What a row is about.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "Kind")]
pub enum RowKind {
    /// The row is one launch of one case.
    Case,
    /// The row makes statements about several cases, or about the whole campaign.
    Group,
}

/// The command that the source says was run.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a command as text or an array of words")]
#[schemars(rename = "Command")]
pub enum ClaimedCommand {
    /// One line for a shell.
    Line(String),
    /// The program and its arguments.
    Words(Vec<String>),
}

/// How many requests worked and how many failed, according to the source.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Calls")]
pub struct ClaimedRequests {
    pub ok: Option<Whole>,
    pub failed: Option<Whole>,
}

/// How a stated number should compare with the number that it is checked against.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    Equal,
    AtLeast,
    AtMost,
}

/// The claim that `stated` is `scale` × `work` / `time`. It cannot be checked without `stated`, `work` and `time`.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Rate")]
pub struct ClaimedRate {
    /// The name of the rate, which is usually that of a metric.
    pub of: String,
    pub stated: Option<Rounded>,
    pub work: Option<Rounded>,
    pub time: Option<Rounded>,
    /// A factor that converts units. The default is 1.
    pub scale: Option<Rounded>,
    /// How `stated` should compare with the quotient. The default is `equal`.
    pub is: Option<Relation>,
    /// The share by which the quotient may be off, besides rounding.
    pub margin: Option<Rounded>,
}

/// The claim that `stated` is equal to, at least or at most `scale` × `bound` / `per`, which are the source's too.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Bound")]
pub struct ClaimedRelation {
    /// The name of the stated figure.
    pub of: String,
    pub stated: Option<Rounded>,
    /// The default is `equal`.
    pub is: Option<Relation>,
    /// The name of what bounds it.
    pub against: String,
    pub bound: Option<Rounded>,
    pub per: Option<Rounded>,
    /// An exact factor. The default is 1.
    pub scale: Option<Rounded>,
    /// The share by which the bound may be passed, besides rounding.
    pub margin: Option<Rounded>,
}

/// The claim that the count which the source `stated` is the count that the map `found` in the file.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Count")]
pub struct ClaimedCount {
    /// The name of what is counted.
    pub of: String,
    pub stated: Option<Rounded>,
    pub found: Option<Rounded>,
    /// How `stated` should compare with `found`. The default is `equal`.
    pub is: Option<Relation>,
}

/// The telemetry that a source states for one window of time.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Window")]
pub struct ClaimedTelemetry {
    /// The length of the window.
    pub seconds: Option<Rounded>,
    /// The planned time between two readings.
    pub interval_s: Option<Rounded>,
    /// The longest time without a reading.
    pub largest_gap_s: Option<Rounded>,
    /// The figures of each series, by its name.
    pub series: Named<ClaimedStatistic>,
}
