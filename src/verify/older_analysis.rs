//! Reading a verified run again by the definitions of an older analysis version, for a diff against an older side.

use std::collections::BTreeSet;

use super::InspectedRun;
use crate::campaign::{Campaign, RecordFault};
use crate::format::Record;
use crate::metrics::CaseResult;
use crate::util::Result;

impl InspectedRun {
    /// The result of each case as a run of that analysis version would have it, if that is older than the run's own.
    /// Imported results have no samples to read again, so they stay as they are.
    pub fn results_as_of(&self, analysis: u32, wanted_figures: &BTreeSet<String>) -> Result<Vec<CaseResult>> {
        let Some(ledger) = self.ledger().filter(|ledger| analysis < ledger.start.analysis) else {
            return self.results_with(wanted_figures);
        };
        let graph = self.stored_graph()?.into_value();
        let changed = |_: RecordFault| self.changed_while_read();
        let mut campaign = Campaign::as_of_analysis(ledger.start.clone(), graph, analysis).map_err(changed)?;

        self.each_entry(|kind, record| match record {
            Some(Record::Start(_)) => Ok(()),
            record => campaign.accept(kind, record, &|digest| self.folder.read(digest)).map_err(changed),
        })?;
        campaign.accept_end_of_chain(&|digest| self.folder.read(digest)).map_err(changed)?;
        let mut results = campaign.results(wanted_figures);
        for result in &mut results {
            self.labels.apply(result, ledger);
        }
        Ok(results)
    }
}
