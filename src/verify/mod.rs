//! Reading a run back and checking all that can be checked. Every reader of runs comes through here.
//!
//! It starts no program that a run names and opens no connection, so it is safe on a stranger's files.

mod attachments;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use attachments::Attachments;
pub use attachments::Missing;

use crate::analysis;
use crate::domain::{Error, Exit, Result, Sha256, files};
use crate::graph::Graph;
use crate::ledger::{CaseResult, Ledger};
use crate::record::{Archive, ChainReader, Entry, Folder, Next, Record, Signers};
use crate::review::Labels;

#[derive(Debug, Serialize)]
pub struct Fault {
    /// The first bad record, if the fault lies in one.
    pub seq: Option<u64>,
    pub message: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seq {
            Some(seq) => write!(f, "record {seq} (line {} of records.jsonl): {}", seq + 1, self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// What reading a run found. Reading stops at the first fault.
pub struct Inspection {
    /// As the user gave it.
    pub path: PathBuf,
    pub folder: Folder,
    /// If the folder is only an unpacked copy.
    archive: Option<Archive>,
    pub fault: Option<Fault>,
    /// The hash of the seal, if one was reached.
    pub run_hash: Option<Sha256>,
    pub started: Option<String>,
    pub records: u64,
    pub attachments: usize,
    pub missing: Vec<Missing>,
    /// `None` if the graph could not be had, and so only the chain was checked.
    pub ledger: Option<Ledger>,
    /// From the reviews beside the run.
    pub labels: Labels,
}

impl Inspection {
    pub fn of(path: &Path) -> Result<Self> {
        let (archive, folder) = match Archive::is_one(path) {
            true => Archive::unpack(path).map(|(archive, folder)| (Some(archive), folder))?,
            false => (None, Folder::find(path)?),
        };
        let mut chain = ChainReader::open(&folder.records())?;
        let mut attachments = Attachments::new(folder.clone());
        let mut found = Self {
            path: path.to_owned(),
            folder,
            archive,
            fault: None,
            run_hash: None,
            started: None,
            records: 0,
            attachments: 0,
            missing: Vec::new(),
            ledger: None,
            labels: Labels::default(),
        };
        let stated = found.stated_hash();
        while found.fault.is_none() {
            let seq = chain.seq;
            let checked = match chain.next()? {
                Next::Entry(_) | Next::Torn | Next::Broken(_) if found.run_hash.is_some() => {
                    Err("it comes after the seal".to_owned())
                }
                Next::Entry(entry) => found.take(seq, entry, chain.hash, &mut attachments)?,
                Next::Broken(message) => Err(message),
                Next::End | Next::Torn if found.run_hash.is_none() && stated.is_some() => {
                    Err("it is missing or cut short: the run has a run-hash, so it was sealed".to_owned())
                }
                Next::End | Next::Torn => break,
            };
            found.fault = checked.err().map(|message| Fault { seq: Some(seq), message });
        }
        if let (None, Some(hash), Some(stated)) = (&found.fault, found.run_hash, stated)
            && stated != format!("{hash}\n").as_bytes()
        {
            found.fault = Some(Fault {
                seq: None,
                message: format!("the file run-hash does not hold the seal's hash, {hash}, and a newline"),
            });
        }
        if let (None, Some(hash)) = (&found.fault, found.run_hash) {
            match Labels::read(&found.folder, hash)? {
                Ok(labels) => found.labels = labels,
                Err(message) => found.fault = Some(Fault { seq: None, message }),
            }
        }
        (found.records, found.attachments, found.missing) = (chain.seq, attachments.present(), attachments.missing);
        Ok(found)
    }

    fn stated_hash(&self) -> Option<Vec<u8>> {
        let path = self.folder.run_hash();
        path.exists().then(|| files::read_regular(&path, 1024).unwrap_or_default())
    }

    /// The inner error is a fault of the record.
    fn take(
        &mut self,
        seq: u64,
        entry: Entry,
        hash: Sha256,
        attachments: &mut Attachments,
    ) -> Result<std::result::Result<(), String>> {
        if let Err(fault) = attachments.check(seq, &entry.files) {
            return Ok(Err(fault));
        }
        let sealing = matches!(entry.record, Some(Record::Seal(_)));
        let checked = match (seq, entry.record, &mut self.ledger) {
            (0, Some(Record::Start(start)), _) => {
                if start.analysis > analysis::VERSION {
                    let message = format!(
                        "the run's figures are of analysis version {}; this plan computes up to {}",
                        start.analysis,
                        analysis::VERSION
                    );
                    return Err(Error::undecided(message).help("upgrade plan"));
                }
                self.started = Some(entry.time);
                let mut open = || {
                    let digest = *start.files.get("graph").ok_or("it cites no graph")?;
                    let Some(bytes) = self.folder.read(digest)? else { return Ok(()) };
                    let graph: Graph =
                        serde_json::from_slice(&bytes).map_err(|cause| format!("its graph cannot be read: {cause}"))?;
                    self.ledger = Some(Ledger::new((*start).clone(), graph)?);
                    Ok(())
                };
                open()
            }
            (0, ..) => Err("a run begins with a start record".to_owned()),
            (_, record, Some(ledger)) => {
                ledger.accept(&entry.kind, record.as_ref(), &|digest| self.folder.read(digest))
            }
            (_, _, None) => Ok(()),
        };
        self.run_hash = (sealing && checked.is_ok()).then_some(hash);
        Ok(checked)
    }

    /// Adds a fault unless the run is the one whose hash was published.
    pub fn expect(&mut self, published: Sha256) {
        if self.fault.is_none() && self.run_hash != Some(published) {
            let found = self.run_hash.map_or("it has no seal".to_owned(), |hash| format!("its hash is {hash}"));
            self.fault = Some(Fault { seq: None, message: format!("this is not the run {published}: {found}") });
        }
    }

    /// Returns who signed the run, or else adds a fault.
    pub fn expect_signer(&mut self, signers: &Signers) -> Result<Option<String>> {
        let signer = match (&self.fault, self.run_hash) {
            (Some(_), _) => return Ok(None),
            (None, Some(hash)) => signers.check(&self.folder, hash)?,
            (None, None) => Err("it has no seal, so nobody has signed it".to_owned()),
        };
        Ok(signer.map_err(|message| self.fault = Some(Fault { seq: None, message })).ok())
    }

    /// The hash of a run that is whole and sound.
    pub fn sealed(&self) -> Result<Sha256> {
        self.trusted()?;
        self.run_hash.ok_or_else(|| {
            Error::undecided(format!("{} is not sealed, so it may lack results", self.path.display()))
                .help("let the run finish")
        })
    }

    /// The folder, for adding to it.
    pub fn writable(&self) -> Result<&Folder> {
        match self.archive {
            Some(_) => Err(Error::invalid(format!("nothing can be added to the archive {}", self.path.display()))
                .help("unpack it, and give the folder")),
            None => Ok(&self.folder),
        }
    }

    /// One of the start record's attachments.
    pub fn stored(&self, role: &str) -> Result<Vec<u8>> {
        let digest = self.trusted()?.start.files.get(role).copied();
        digest.map(|digest| self.folder.read(digest)).transpose().map_err(Error::invalid)?.flatten().ok_or_else(|| {
            Error::undecided(format!("{} lacks its attachment `{role}`", self.path.display()))
                .help("ask its author for the whole run")
        })
    }

    pub fn exit(&self) -> Exit {
        match (&self.fault, self.run_hash) {
            (Some(_), _) => Exit::Finding,
            (None, Some(_)) if self.missing.is_empty() => Exit::Ok,
            _ => Exit::Undecided,
        }
    }

    /// The cases, with their review labels.
    pub fn results(&self) -> Result<Vec<CaseResult>> {
        let ledger = self.trusted()?;
        let mut results = ledger.results();
        results.iter_mut().for_each(|case| self.labels.apply(case, ledger));
        Ok(results)
    }

    /// The results, for readers that must not show figures from a run that fails.
    pub fn trusted(&self) -> Result<&Ledger> {
        let path = self.path.display();
        match (&self.fault, &self.ledger) {
            (Some(fault), _) => {
                Err(Error::finding(format!("{path} fails verification: {fault}"))
                    .help("get an unchanged copy of the run"))
            }
            (None, None) => Err(Error::undecided(format!(
                "{path} has no start record or lacks its graph, so its records cannot be read"
            ))),
            (None, Some(ledger)) => Ok(ledger),
        }
    }
}
