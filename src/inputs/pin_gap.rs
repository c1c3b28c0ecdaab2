//! The reasons why an engine, a model or a suite may have no usable pin.
//!
//! # Missing and stale pins
//!
//! A pin is stale when the plan asks for something else: another kind, source, spec, repository, revision, build line,
//! glob, recipe or script, a changed suite, or a changed input of a derived model.
//!
//! | State | `lock` | `run` | `check` | With `--locked` |
//! |---|---|---|---|---|
//! | Missing, partial, or for another platform only | Adds it | Adds it | Warns | Exit 1 |
//! | Stale | Replaces it | Exit 1 | Warns | Exit 1 |
//! | `pin=#false` | Leaves it out | Hashes it into the run | Warns | Allowed |
//!
//! `check` assumes the newest dialect for an engine without a pin. A branch that moved, or a local file that changed,
//! does not make a pin stale: `plan lock PLAN --update NAME` accepts the change. Without a name, `--update` resolves
//! everything again and drops pins that the plan no longer declares.

use std::collections::BTreeMap;
use std::fmt;

/// Why an input has no usable pin. Its text completes a sentence that starts with the input's name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PinGap {
    /// The manifest has no pin for the input.
    Missing,
    /// The input is pinned for other platforms only. Locking adds this platform and keeps the others.
    Platform,
    /// The pin of a hub model has a commit but no files yet. Locking adds them.
    Partial,
    /// The plan declares the input with `pin=#false`.
    Unwanted,
    /// The plan now asks for something else. The text names what changed, such as "revision".
    Stale(&'static str),
}

impl fmt::Display for PinGap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => write!(f, "has no pin yet"),
            Self::Platform => write!(f, "has no pin for this platform yet"),
            Self::Partial => write!(f, "is pinned to a commit, but its files are not listed yet"),
            Self::Unwanted => write!(f, "is not pinned, by choice"),
            Self::Stale(what) => write!(f, "has an outdated pin: its {what} changed"),
        }
    }
}

/// Returns [`PinGap::Platform`] unless a pin's map of platforms has an entry for `platform`.
pub fn platform_gap<T>(platforms: &BTreeMap<String, T>, platform: &str) -> Option<PinGap> {
    if platforms.contains_key(platform) { None } else { Some(PinGap::Platform) }
}
