//! Showing a run's results, one file for each format.

pub mod diff;
mod grid;
mod markdown;
mod table;

use serde::Serialize;

pub use table::table;

use crate::domain::{Sha256, Warning};
use crate::ledger::{CaseResult, Ledger};
use crate::telemetry::Machine;

/// As JSON, this is `plan report --format json`.
#[derive(Serialize)]
pub struct Report<'a> {
    pub campaign: &'a str,
    /// `None` for a run that is not sealed.
    pub run_hash: Option<Sha256>,
    pub host: &'a Machine,
    pub notes: &'a [String],
    pub limits: &'a [Warning],
    pub cases: Vec<CaseResult>,
}

impl<'a> Report<'a> {
    pub fn of(ledger: &'a Ledger, cases: Vec<CaseResult>, run_hash: Option<Sha256>) -> Self {
        Self {
            campaign: &ledger.start.campaign,
            run_hash,
            host: &ledger.start.host,
            notes: &ledger.graph.notes,
            limits: &ledger.start.limits,
            cases,
        }
    }
}
