//! Entering the records that are not about one launch. Each is first checked against the graph and the ledger.
//!
//! A `RecordFault` says why a record cannot be right. The "it" of its message is that record.

use super::Ledger;
use crate::campaign::{RecordFault, summary};
use crate::format::{Integrity, Resume, Seal, Selection, Skip, Summary, seal};

impl Ledger {
    pub fn count_record(&mut self, kind: &str) {
        // Looking first spares a copy of the name for each of a million samples.
        if let Some(count) = self.record_counts.get_mut(kind) {
            *count += 1;
        } else {
            self.record_counts.insert(kind.to_owned(), 1);
        }
    }

    /// Notes that an input has been checked. Fails unless the pin that it was checked against is the graph's.
    pub fn enter_integrity(&mut self, integrity: Integrity) -> Result<(), RecordFault> {
        if !self.graph.pins.has_digest(&integrity.item, integrity.pin) {
            return Err(format!("it checks {} against a pin that the graph does not have", integrity.item));
        }
        self.checked_inputs.insert(integrity.item);
        Ok(())
    }

    /// Marks a case as skipped. It must be neither launched nor skipped yet, and no launch may be open.
    pub fn enter_skip(&mut self, skip: &Skip) -> Result<(), RecordFault> {
        if let Some(launch) = self.open.keys().next() {
            return Err(format!("it skips `{}` while launch {launch} is under way", self.case_name(skip.case)));
        }
        let can_be_skipped = self.is_untouched(skip.case);
        let (case, planned) = self.planned_case_mut(skip.case)?;
        if !can_be_skipped {
            return Err(format!("it skips `{}`, which has been launched or skipped", case.name));
        }
        planned.tally.skip(&skip.reason);
        Ok(())
    }

    /// Gives a `best-of` case the config of its winner. Without a winner the case counts as failed, which is no fault.
    pub fn enter_selection(&mut self, selection: &Selection) -> Result<(), RecordFault> {
        let (case, planned) = self.planned_case_mut(selection.case)?;
        let mut candidates = case.choice.iter().flat_map(|choice| &choice.candidates);
        // A candidate's `source` is the earlier case that it would measure again.
        match candidates.find(|candidate| Some(candidate.source) == selection.chosen) {
            Some(winner) => case.config = winner.config.clone(),
            None => {
                planned.tally.abandon("no candidate finished well with the metric, so there is no winner to confirm");
            }
        }
        planned.is_decided = true;
        planned.winner = selection.chosen;
        Ok(())
    }

    /// Notes that a new process goes on with the run, and on which machine. It has to check every input again.
    pub fn enter_resume(&mut self, resume: Resume) {
        self.checked_inputs.clear();
        self.resumed_on.push(resume.host.topology.name);
    }

    /// Marks the case as summed up. The summary must be its first, and state its name and the figures of its samples.
    pub fn enter_summary(&mut self, stated: &Summary) -> Result<(), RecordFault> {
        let (case, planned) = self.planned_case_mut(stated.case)?;
        let name = &stated.name;
        if planned.has_summary {
            return Err(format!("it is a second summary of `{}`", case.name));
        }
        if *name != case.name {
            return Err(format!("it is the summary of `{}`, but calls that case `{name}`", case.name));
        }
        planned.has_summary = true;
        let computed = planned.tally.figures();
        match summary::first_difference(&stated.figures, &computed, &planned.withheld) {
            Some(difference) => Err(format!("the summary of `{name}` {difference}")),
            None => Ok(()),
        }
    }

    /// Marks the run as sealed. Every case must have been summed up, and the seal must count cases and records rightly.
    pub fn enter_seal(&mut self, stated: &Seal) -> Result<(), RecordFault> {
        if let Some(case) = self.cases_without_summary().first() {
            return Err(format!("the planned case `{}` has no summary", self.case_name(*case)));
        }
        seal::check(stated, &self.seal())?;
        self.sealed = true;
        Ok(())
    }
}
