//! The one stream of a run's records. Each is checked as `verify` would check it, written to disk, and then shown.

use std::borrow::Cow;

use crate::archive::{RunFolder, RunWriter};
use crate::campaign::{Campaign, Ledger, RecordFault, Step};
use crate::format::{CitedFiles, Graph, LaunchId, Record, Resume, RunStart};
use crate::util::{Error, Result};

/// Follows a run as it is made, to show its progress.
pub trait Observer {
    /// Called once the record has been written and the campaign has taken it in.
    fn on_record(&self, record: &Record, campaign: &Campaign);

    /// Called now and then with what a launch is doing, if it writes no records until it ends.
    fn on_activity(&self, _launch: LaunchId, _activity: &str) {}
}

pub struct Journal<'a> {
    writer: RunWriter,
    campaign: Campaign,
    pub observer: &'a dyn Observer,
}

impl<'a> Journal<'a> {
    /// Writes the start record of a new run.
    pub fn begin(mut writer: RunWriter, start: RunStart, graph: Graph, observer: &'a dyn Observer) -> Result<Self> {
        let campaign = Campaign::new(start.clone(), graph).map_err(would_not_verify)?;
        let record = Record::Start(Box::new(start));
        writer.append(&record)?;
        observer.on_record(&record, &campaign);
        Ok(Self { writer, campaign, observer })
    }

    /// Writes the resume record of a run whose earlier records `campaign` has replayed.
    pub fn resume(writer: RunWriter, campaign: Campaign, resume: Resume, observer: &'a dyn Observer) -> Result<Self> {
        let mut journal = Self { writer, campaign, observer };
        journal.record(Record::Resume(Box::new(resume)))?;
        Ok(journal)
    }

    pub fn ledger(&self) -> &Ledger {
        self.campaign.ledger()
    }

    pub fn folder(&self) -> &RunFolder {
        &self.writer.folder
    }

    pub fn next_step(&self) -> Step {
        self.campaign.next_step()
    }

    /// Checks the record and enters it in the ledger, appends it to the chain, and shows it to the observer.
    pub fn record(&mut self, record: Record) -> Result<()> {
        let folder = &self.writer.folder;
        let accepted = self.campaign.accept(record.kind(), Some(record.clone()), &|digest| folder.read(digest));
        accepted.map_err(would_not_verify)?;
        self.writer.append(&record)?;
        self.observer.on_record(&record, &self.campaign);
        Ok(())
    }

    /// Stores each text that is not empty as an attachment, and returns their digests by role for a record to cite.
    pub fn attach(&self, texts: Vec<(&str, Cow<'_, str>)>) -> Result<CitedFiles> {
        let mut files = CitedFiles::new();
        for (role, content) in texts {
            if !content.is_empty() {
                files.insert(role.to_owned(), self.writer.attach(content.as_bytes())?);
            }
        }
        Ok(files)
    }

    /// Writes the summaries that are still missing, the seal and the file `run-hash`.
    pub fn seal(mut self) -> Result<()> {
        for case in self.ledger().cases_without_summary() {
            if let Some(summary) = self.ledger().summary(case) {
                self.record(Record::Summary(summary))?;
            }
        }
        self.record(Record::Seal(self.ledger().seal()))?;
        self.writer.finish()?;
        Ok(())
    }
}

fn would_not_verify(fault: RecordFault) -> Error {
    Error::invalid(format!("plan made a record that would not verify: {fault}"))
        .help("this is a bug in plan; please report it")
}
