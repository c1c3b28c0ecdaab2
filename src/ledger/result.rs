//! What reports show of a case.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Ledger;
use crate::analysis::{self, Exact, Requests, Stat, Telemetry};
use crate::domain::{CaseId, Observed, Setting, Settings, Status, Warning, Workload};
use crate::graph::Key;

#[derive(Debug, Clone, Serialize)]
pub struct CaseResult {
    pub name: String,
    pub id: CaseId,
    pub phase: String,
    pub status: Status,
    pub key: Key,
    pub settings: Settings,
    pub observed: Observed,
    pub launches: u32,
    pub requests: Requests,
    pub finish_reasons: BTreeMap<String, u64>,
    pub telemetry: Telemetry,
    pub warnings: Vec<Warning>,
    pub notes: Vec<String>,
    /// For a `best-of` case, the case that it confirms.
    pub winner: Option<String>,
    /// For each review label, who or what gave it.
    pub labelled_by: BTreeMap<String, BTreeSet<String>>,
    pub metrics: BTreeMap<String, Stat>,
    #[serde(skip)]
    pub exact: Exact,
}

impl Ledger {
    pub fn results(&self) -> Vec<CaseResult> {
        let unfinished: BTreeSet<usize> = self.pending().flat_map(|launch| launch.cases).collect();
        let result = |(position, tally): (&usize, &crate::analysis::Tally)| {
            let case = &self.graph.cases[*position];
            let (mut figures, mut warnings) = (tally.figures(), tally.warnings());
            if unfinished.contains(position) {
                figures.status =
                    if tally.launches() == 0 { Status::Skipped } else { figures.status.max(Status::Partial) };
                warnings.push(Warning::new("unfinished", "the run stopped before this case's last launch"));
            }
            if case.config.remote.is_some() {
                warnings.push(Warning::new(
                    "running-server",
                    "the server was already running and is not pinned; a launch is only a fresh set of connections",
                ));
            }
            for name in self.uncheckable.iter().filter(|name| figures.metrics.remove(**name).is_some()) {
                warnings.push(Warning::new(
                    "withheld",
                    format!("{name} is left out, because an attachment that it rests on is missing"),
                ));
            }
            let alike = case.config.workload != Workload::Tasks
                && case.config.settings.count(Setting::Concurrency) <= 1
                && case.config.settings.get(Setting::Rate).is_none();
            warnings.extend(analysis::of_spread(&figures.metrics, alike));
            CaseResult {
                name: case.name.clone(),
                id: case.id,
                phase: case.key.phase.clone(),
                status: figures.status,
                key: case.key.clone(),
                settings: case.config.settings.clone(),
                observed: tally.observed(),
                launches: tally.launches(),
                requests: figures.requests,
                finish_reasons: tally.finish_reasons.clone(),
                telemetry: tally.telemetry.summary(),
                labelled_by: BTreeMap::new(),
                winner: self.chosen.get(position).and_then(|chosen| Some(self.case((*chosen)?)?.name.clone())),
                warnings,
                notes: case.config.notes.clone(),
                metrics: figures.metrics,
                exact: tally.exact.clone(),
            }
        };
        self.tallies.iter().map(result).collect()
    }
}
