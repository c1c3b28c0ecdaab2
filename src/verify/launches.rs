//! A second pass over a verified run, for readers that want each launch's samples and not only the summaries.
//!
//! A launch is *open* from its start record to its end record. Its samples *count* towards the figures once it has
//! ended, unless it is then retried. A *commit* is a record that makes the samples so far count while it is still open.
//! A *checkpoint* makes those of one case count if it never ends, and an *installment* those of one case so far.

use std::collections::{BTreeMap, HashMap};

use super::InspectedRun;
use crate::archive::{ChainReader, NextLine};
use crate::format::{CaseId, CitedFiles, LaunchEnd, LaunchId, LaunchStart, Record, Sample};
use crate::util::{Error, Result, Sha256};

/// An attempt at a launch whose samples count. A launch that was interrupted may have several.
pub struct CountedLaunch {
    pub start: Box<LaunchStart>,
    /// The measured samples, without the warm-ups.
    pub samples: Vec<Sample>,
    /// This is `None` if the run was stopped while the launch was open, so that only some of its samples count.
    pub end: Option<Box<LaunchEnd>>,
    /// The attachments with its telemetry, in order.
    pub telemetry: Vec<Sha256>,
}

/// A launch whose end has not been read yet.
struct PartlyReadLaunch {
    start: Box<LaunchStart>,
    samples: Vec<Sample>,
    /// For each case that has had a commit, a checkpoint or an installment, how many `samples` there were by the latest.
    covered: HashMap<CaseId, usize>,
    telemetry: Vec<Sha256>,
}

impl PartlyReadLaunch {
    /// Returns what counts of the launch if it never ends, or `None` if nothing does.
    fn interrupt(self) -> Option<CountedLaunch> {
        if self.covered.is_empty() {
            return None;
        }
        let is_covered = |(position, sample): &(usize, Sample)| self.covered.get(&sample.case) > Some(position);
        let samples = self.samples.into_iter().enumerate().filter(is_covered).map(|(_, sample)| sample).collect();
        Some(CountedLaunch { start: self.start, samples, end: None, telemetry: self.telemetry })
    }
}

impl InspectedRun {
    /// Calls `visit` with each launch that counts, in the order in which they ended.
    /// A launch that is still open at the end of the chain counts as interrupted.
    ///
    /// Only open launches are held in memory. Fails if the chain has changed since it was verified.
    pub fn each_launch(&self, mut visit: impl FnMut(CountedLaunch) -> Result<()>) -> Result<()> {
        let mut chain = ChainReader::open(&self.folder.records())?;
        let mut open = BTreeMap::new();
        // This reads only as many records as were verified, since a run that is still going may have written more.
        // An `end.seq` is the number of the next record, and so the count of those read.
        while chain.end.seq < self.end.seq {
            let NextLine::Entry(entry) = chain.next()? else { break };
            // An entry has no record if this release does not know its type.
            let Some(record) = entry.record else { continue };
            for launch in apply_record(record, &mut open) {
                visit(launch)?;
            }
        }
        if chain.end.hash != self.end.hash {
            return Err(Error::finding(format!("{} changed while it was being read", self.path.display())));
        }
        for launch in interrupt_all(&mut open) {
            visit(launch)?;
        }
        Ok(())
    }
}

/// Updates the open launches with a record, and returns those that it closes and that count.
fn apply_record(record: Record, open: &mut BTreeMap<LaunchId, PartlyReadLaunch>) -> Vec<CountedLaunch> {
    let mut counted = Vec::new();
    match record {
        Record::LaunchStart(start) => {
            let launch =
                PartlyReadLaunch { start, samples: Vec::new(), covered: HashMap::new(), telemetry: Vec::new() };
            open.insert(launch.start.launch, launch);
        }
        Record::Sample(sample) if !sample.warmup => {
            if let Some(launch) = open.get_mut(&sample.launch) {
                launch.samples.push(*sample);
            }
        }
        Record::Commit(commit) => cover(open, commit.launch, commit.outcome.case, &commit.files),
        Record::Checkpoint(checkpoint) => cover(open, checkpoint.launch, checkpoint.outcome.case, &checkpoint.files),
        Record::Installment(latest) => cover(open, latest.launch, latest.outcome.case, &latest.files),
        Record::LaunchEnd(end) => {
            if let Some(PartlyReadLaunch { start, samples, mut telemetry, .. }) = open.remove(&end.launch)
                && !end.retried
            {
                telemetry.extend(end.files.get("telemetry"));
                counted.push(CountedLaunch { start, samples, end: Some(end), telemetry });
            }
        }
        Record::Interrupt(_) | Record::Resume(_) => counted = interrupt_all(open),
        _ => {}
    }
    counted
}

/// Notes that a case's samples so far count, even if their launch never ends.
fn cover(open: &mut BTreeMap<LaunchId, PartlyReadLaunch>, launch: LaunchId, case: CaseId, files: &CitedFiles) {
    if let Some(launch) = open.get_mut(&launch) {
        launch.covered.insert(case, launch.samples.len());
        launch.telemetry.extend(files.get("telemetry"));
    }
}

/// Closes every open launch, because the run was stopped, and returns what counts of them.
fn interrupt_all(open: &mut BTreeMap<LaunchId, PartlyReadLaunch>) -> Vec<CountedLaunch> {
    std::mem::take(open).into_values().filter_map(PartlyReadLaunch::interrupt).collect()
}
