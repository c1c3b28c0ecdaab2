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
    /// In a capacity search, the load of each visit, with how many `samples` there were by its end.
    visits: Vec<(usize, f64)>,
}

impl CountedLaunch {
    /// Returns the load at which a capacity search sent the sample at this position.
    pub fn load_at(&self, position: usize) -> Option<f64> {
        let (_, load) = self.visits.get(self.visits.partition_point(|(end, _)| *end <= position))?;
        Some(*load)
    }
}

/// A launch whose end has not been read yet.
struct PartlyReadLaunch {
    start: Box<LaunchStart>,
    samples: Vec<Sample>,
    /// For each case that has had a commit, a checkpoint or an installment, how many `samples` there were by the latest.
    covered: HashMap<CaseId, usize>,
    telemetry: Vec<Sha256>,
    visits: Vec<(usize, f64)>,
}

impl PartlyReadLaunch {
    /// Returns what counts of the launch if it never ends, or `None` if nothing does.
    fn interrupt(self) -> Option<CountedLaunch> {
        if self.covered.is_empty() {
            return None;
        }
        let is_covered = |(position, sample): &(usize, Sample)| self.covered.get(&sample.case) > Some(position);
        let samples = self.samples.into_iter().enumerate().filter(is_covered).map(|(_, sample)| sample).collect();
        Some(CountedLaunch { start: self.start, samples, end: None, telemetry: self.telemetry, visits: self.visits })
    }
}

impl InspectedRun {
    /// Calls `visit` with each launch that counts, in the order in which they ended.
    /// A launch that is still open at the end of the chain counts as interrupted.
    ///
    /// Only open launches are held in memory. Fails if the chain has changed since it was verified.
    pub fn each_launch(&self, mut visit: impl FnMut(CountedLaunch) -> Result<()>) -> Result<()> {
        let mut open = BTreeMap::new();
        self.each_entry(|_, record| {
            let closed = record.map(|record| apply_record(record, &mut open));
            closed.into_iter().flatten().try_for_each(&mut visit)
        })?;
        for launch in interrupt_all(&mut open) {
            visit(launch)?;
        }
        Ok(())
    }

    /// Calls `visit` with the type of each verified record, and with the record if this release knows that type.
    /// Fails if the chain has changed since it was verified.
    pub(super) fn each_entry(&self, mut visit: impl FnMut(&str, Option<Record>) -> Result<()>) -> Result<()> {
        let mut chain = ChainReader::open(&self.folder.records())?;
        // A run that is still going may have written more. An `end.seq` is the count of the records read.
        while chain.end.seq < self.end.seq {
            let NextLine::Entry(entry) = chain.next()? else { break };
            visit(&entry.kind, entry.record)?;
        }
        if chain.end.hash == self.end.hash { Ok(()) } else { Err(self.changed_while_read()) }
    }

    pub(super) fn changed_while_read(&self) -> Error {
        Error::finding(format!("{} changed while it was being read", self.path.display()))
    }
}

/// Updates the open launches with a record, and returns those that it closes and that count.
fn apply_record(record: Record, open: &mut BTreeMap<LaunchId, PartlyReadLaunch>) -> Vec<CountedLaunch> {
    let mut counted = Vec::new();
    match record {
        Record::LaunchStart(start) => {
            let (samples, covered, telemetry, visits) = Default::default();
            let launch = PartlyReadLaunch { start, samples, covered, telemetry, visits };
            open.insert(launch.start.launch, launch);
        }
        Record::Sample(sample) if !sample.warmup => {
            if let Some(launch) = open.get_mut(&sample.launch) {
                launch.samples.push(*sample);
            }
        }
        Record::Commit(commit) => {
            cover(open, commit.launch, commit.outcome.case, &commit.files);
            if let Some((launch, visit)) = open.get_mut(&commit.launch).zip(commit.visit) {
                launch.visits.push((launch.samples.len(), visit.value));
            }
        }
        Record::Checkpoint(checkpoint) => cover(open, checkpoint.launch, checkpoint.outcome.case, &checkpoint.files),
        Record::Installment(latest) => cover(open, latest.launch, latest.outcome.case, &latest.files),
        Record::LaunchEnd(end) => {
            if let Some(PartlyReadLaunch { start, samples, mut telemetry, visits, .. }) = open.remove(&end.launch)
                && !end.retried
            {
                telemetry.extend(end.files.get("telemetry"));
                counted.push(CountedLaunch { start, samples, end: Some(end), telemetry, visits });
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
