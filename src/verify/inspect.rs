//! Reading one run to its end or to its first fault, checking each record on the way.
//!
//! A *fault* is evidence that the run was changed or contradicts itself. A record's `seq` is its number, from 0.
//! `chain.end` holds the hash of the last good record that was read, and the `seq` of the next one.
//! The records of a measured run are replayed by a `Campaign`, and those of an imported run by `Claims`. Each refuses a
//! record that does not follow from the earlier ones, with a `RecordFault`, which is the reason as text. A `Rederiver`
//! also holds the records of a measured run against its plan and its attachments.

use crate::format::{LaunchEnd, Workload};
use std::collections::BTreeMap;
use std::path::PathBuf;

use super::attachments::AttachmentChecker;
use super::rederive::Rederiver;
use super::{Coverage, Fault, InspectedRun};
use crate::archive::{ChainEnd, ChainEntry, ChainReader, NextLine, RunFolder};
use crate::campaign::{Campaign, Ledger, RecordFault};
use crate::format::{Claim, ImportStart, Record, RunStart, check_analysis_version};
use crate::import::{self, Claims};
use crate::review::Labels;
use crate::util::{Error, Result, Sha256, files};

/// The file `run-hash` holds 65 bytes, so one that is larger than this is wrong without being read.
const RUN_HASH_LIMIT: u64 = 1024;

/// Why the checks ended early.
enum Halt {
    /// The run is bad.
    Fault(Fault),
    /// Nothing can be said about the run, as when a file cannot be read or is of a later release.
    Error(Error),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type CheckOutcome = std::result::Result<(), Halt>;

/// Checks the run in `folder`, which messages call `path`. A fault is part of the result, and not an error.
pub fn inspect_run(path: PathBuf, folder: RunFolder) -> Result<InspectedRun> {
    let mut inspector = Inspector {
        chain: ChainReader::open(&folder.records())?,
        attachments: AttachmentChecker::new(folder.clone()),
        rederiver: None,
        run: InspectedRun {
            path,
            folder,
            fault: None,
            run_hash: None,
            started: None,
            end: ChainEnd::EMPTY,
            attachments: 0,
            missing: Vec::new(),
            campaign: None,
            claims: None,
            unmapped: None,
            cases: None,
            signer: None,
            labels: Labels::default(),
            coverage: Coverage::default(),
            first_outputs: BTreeMap::new(),
        },
    };
    let fault = match inspector.check_everything() {
        Ok(()) => None,
        Err(Halt::Fault(fault)) => Some(fault),
        Err(Halt::Error(error)) => return Err(error),
    };
    if let Some(rederiver) = inspector.rederiver {
        inspector.run.coverage = rederiver.coverage;
    }
    Ok(InspectedRun {
        fault,
        end: inspector.chain.end,
        attachments: inspector.attachments.present_count(),
        missing: inspector.attachments.missing,
        ..inspector.run
    })
}

/// Keeps the digest of what a benchmark program printed, if this is its engine's first launch that worked.
fn note_first_output(first_outputs: &mut BTreeMap<String, Sha256>, end: &LaunchEnd, ledger: &Ledger) {
    let Some(outcome) = end.cases.first().filter(|outcome| outcome.failure.is_none()) else { return };
    if let Some(case) = ledger.case(outcome.case).filter(|case| case.config.workload == Workload::Bench)
        && let Some(output) = end.files.get("stdout")
    {
        first_outputs.entry(case.config.engine().to_owned()).or_insert(*output);
    }
}

struct Inspector {
    chain: ChainReader,
    attachments: AttachmentChecker,
    /// A measured run has one if it has its graph.
    rederiver: Option<Rederiver>,
    /// What has been found so far.
    run: InspectedRun,
}

impl Inspector {
    /// Checks the chain. If it is sealed, also checks the file `run-hash`, the reviews and an import's claims, and
    /// keeps the reviews' labels. A sealed run may lack the file `run-hash`, but an unsealed one must not have it.
    fn check_everything(&mut self) -> CheckOutcome {
        // This is read before the chain, or a run that is sealed meanwhile would seem to have lost its last records.
        let stated_hash = self.read_run_hash_file();
        self.check_chain()?;
        self.close_open_launches()?;
        let Some(run_hash) = self.run.run_hash else {
            if stated_hash.is_some() {
                let message = "it is missing or cut short: the run has a run-hash, so it was sealed";
                return Err(Fault::in_record(self.chain.end.seq, message).into());
            }
            return self.check_claims_against_original();
        };
        if stated_hash.is_some_and(|stated| stated != format!("{run_hash}\n").as_bytes()) {
            let message = format!("the file run-hash does not hold the seal's hash, {run_hash}, and a newline");
            return Err(Fault::of_whole_run(message).into());
        }
        let labels_or_fault = Labels::read(&self.run.folder, run_hash)?;
        self.run.labels = labels_or_fault.map_err(Fault::of_whole_run)?;
        self.check_claims_against_original()
    }

    /// Returns the content of the file `run-hash`, or `None` if there is no such file.
    /// A file that cannot be read counts as empty, so that it matches no hash.
    fn read_run_hash_file(&self) -> Option<Vec<u8>> {
        let path = self.run.folder.run_hash();
        if !path.exists() {
            return None;
        }
        Some(files::read_regular(&path, RUN_HASH_LIMIT).unwrap_or_default())
    }

    /// Checks and replays every record, and checks the attachments that it cites.
    /// An unsealed chain may end in a *torn* line, which a crash left half written.
    fn check_chain(&mut self) -> CheckOutcome {
        loop {
            let seq = self.chain.end.seq;
            match self.chain.next()? {
                NextLine::End => return Ok(()),
                _ if self.run.run_hash.is_some() => return Err(Fault::in_record(seq, "it comes after the seal").into()),
                NextLine::Torn => return Ok(()),
                NextLine::Broken(message) => return Err(Fault::in_record(seq, message).into()),
                NextLine::Entry(entry) => {
                    let attachments = self.attachments.take_new(seq, &entry.files);
                    let as_fault = |message| Fault::in_record(seq, message);
                    if seq == 0 {
                        attachments.check().map_err(as_fault)?;
                        self.accept_first_record(entry)?;
                    } else {
                        attachments.check_during(|| self.accept_later_record(entry)).map_err(as_fault)?;
                    }
                }
            }
        }
    }

    /// Has the campaign count what it can of the launches that are open at the end of the chain, as after `kill -9`.
    fn close_open_launches(&mut self) -> CheckOutcome {
        let InspectedRun { campaign, folder, .. } = &mut self.run;
        if let Some(campaign) = campaign
            && let Err(message) = campaign.accept_end_of_chain(&|digest| folder.read(digest))
        {
            return Err(Fault::of_whole_run(message).into());
        }
        Ok(())
    }

    /// Takes in the first record, which says whether the run was measured or imported, and sets up the replay.
    fn accept_first_record(&mut self, entry: ChainEntry) -> CheckOutcome {
        match entry.record {
            Some(Record::Start(start)) => {
                check_analysis_version(&self.run.path, start.analysis)?;
                self.run.started = Some(entry.time);
                self.run.campaign = self.begin_campaign(*start).map_err(|message| Fault::in_record(0, message))?;
            }
            Some(Record::Import(start)) => {
                check_analysis_version(&self.run.path, start.analysis)?;
                self.run.started = Some(entry.time);
                self.run.claims = Some(Claims::new(*start));
            }
            _ => return Err(Fault::in_record(0, "a run begins with a start record").into()),
        }
        Ok(())
    }

    /// Reads the graph that the start record cites, and returns a `Campaign` that is ready to replay the later records.
    /// Returns `None` if the graph's attachment is missing.
    fn begin_campaign(&mut self, start: RunStart) -> std::result::Result<Option<Campaign>, RecordFault> {
        let digest = start.files.get("graph").ok_or("it cites no graph")?;
        let Some(content) = self.run.folder.read(*digest)? else {
            self.run.coverage = Coverage::without_graph();
            return Ok(None);
        };
        let graph = serde_json::from_slice(&content).map_err(|cause| format!("its graph cannot be read: {cause}"))?;
        // A large graph takes much memory, so its text is freed before the ledger is built.
        drop(content);
        let campaign = Campaign::new(start, graph)?;
        let Ledger { start, graph, .. } = campaign.ledger();
        self.rederiver = Some(Rederiver::begin(start, graph, self.run.folder.clone())?);
        Ok(Some(campaign))
    }

    /// Replays a record after the first. If it is the seal, its hash becomes the run hash.
    /// A run whose graph is missing has nothing to replay with, so `cases` is not set from its seal.
    fn accept_later_record(&mut self, entry: ChainEntry) -> std::result::Result<(), RecordFault> {
        let run = &mut self.run;
        let sealed_counts = match &entry.record {
            Some(Record::Seal(seal)) => Some(seal.cases),
            _ => None,
        };
        if let (Some(campaign), Some(rederiver)) = (&mut run.campaign, &mut self.rederiver) {
            run.cases = sealed_counts;
            rederiver.follow_date(&entry.time);
            if let Some(Record::LaunchEnd(end)) = &entry.record {
                note_first_output(&mut run.first_outputs, end, campaign.ledger());
            }
            // The campaign uses up the samples, so they are checked first. Its own faults are the plainer ones.
            let rederived = entry.record.as_ref().map_or(Ok(()), |record| rederiver.check(record, campaign.ledger()));
            campaign.accept(&entry.kind, entry.record, &|digest| run.folder.read(digest))?;
            rederived?;
        } else if let Some(claims) = &mut run.claims {
            run.cases = sealed_counts;
            claims.accept(&entry.kind, entry.record.as_ref())?;
        }
        if sealed_counts.is_some() {
            run.run_hash = Some(self.chain.end.hash);
        }
        Ok(())
    }

    /// Applies an imported run's map to its original file again, so that no claim can say what the original does not.
    /// If the map cannot be applied, that is no fault, and the reason is noted in `unmapped`.
    fn check_claims_against_original(&mut self) -> CheckOutcome {
        let run = &mut self.run;
        let Some(claims) = &run.claims else { return Ok(()) };
        let mapped = if self.attachments.missing.is_empty() {
            map_originals(&claims.start, &run.folder)
        } else {
            Err(Error::undecided("the original or the map is missing"))
        };
        let expected: Vec<Sha256> = match mapped {
            Ok(rows) => rows.iter().map(Sha256::of_json).collect(),
            Err(error) => {
                run.unmapped = Some(error.message);
                return Ok(());
            }
        };
        // Only a sealed run must have all the claims.
        let owed = if run.run_hash.is_some() { expected.len() } else { 0 };
        for position in 0..owed.max(claims.digests.len()) {
            if expected.get(position) != claims.digests.get(position) {
                // The claims follow the start record.
                let seq = position as u64 + 1;
                return Err(
                    Fault::in_record(seq, "it is not the claim that the map gives for the original file").into()
                );
            }
        }
        Ok(())
    }
}

/// Returns the claims that an import's map gives for each of its files.
fn map_originals(start: &ImportStart, folder: &RunFolder) -> Result<Vec<Claim>> {
    let attachment = |role: &str| match start.files.get(role) {
        Some(digest) => Ok(folder.attachment(*digest)),
        None => Err(Error::undecided("it cites no original or no map")),
    };
    let has_several_files = !start.imported.more_files.is_empty();
    let mut claims = Vec::new();
    for (role, name) in start.imported.files_by_role() {
        claims.extend(import::apply_map(&attachment(&role)?, has_several_files.then_some(name), &attachment("map")?)?);
    }
    Ok(claims)
}
