//! What reading one run found, and the ways in which other commands get at its content.
//!
//! A *fault* is evidence that the run was changed or contradicts itself. A run without one is still *undecided* if it
//! cannot be checked in full. A *review* is a chain of grades that someone gave to the run's answers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::{Coverage, MissingAttachment};
use crate::archive::{ChainEnd, RunFolder, SignatureCheck, Signers};
use crate::campaign::{Campaign, Ledger};
use crate::engine;
use crate::format::{CaseCounts, EnginePin, Graph, RunLabels, Shard, Stored};
use crate::import::Claims;
use crate::metrics::CaseResult;
use crate::review::Labels;
use crate::util::{Error, Exit, Result, Sha256};

/// Why a run fails verification.
#[derive(Debug, Clone, Serialize)]
pub struct Fault {
    /// The number of the first bad record, counted from 0, if the fault lies in a record.
    pub seq: Option<u64>,
    pub message: String,
}

impl Fault {
    pub fn in_record(seq: u64, message: impl Into<String>) -> Self {
        Self { seq: Some(seq), message: message.into() }
    }

    pub fn of_whole_run(message: impl Into<String>) -> Self {
        Self { seq: None, message: message.into() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.seq {
            Some(seq) => write!(f, "record {seq} (line {} of records.jsonl): {}", seq + 1, self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// A run that has been read to its end, or to its first fault.
pub struct InspectedRun {
    /// The path as the user gave it, for messages.
    pub path: PathBuf,
    pub folder: RunFolder,
    pub fault: Option<Fault>,
    /// The hash of the seal, if one was reached.
    pub run_hash: Option<Sha256>,
    /// The time of the start record, if there is one.
    pub started: Option<String>,
    /// How far the chain was read: the number of records and the hash of the last.
    pub end: ChainEnd,
    /// How many attachments are there and unchanged.
    pub attachments: usize,
    pub missing: Vec<MissingAttachment>,
    /// The replay of a measured run. Without its graph there is none, and only the chain has been checked.
    pub campaign: Option<Campaign>,
    /// What an imported run has in place of a campaign.
    pub claims: Option<Claims>,
    /// Why an imported run's map could not be applied to its original file again, which leaves its claims unchecked.
    pub unmapped: Option<String>,
    /// Who signed the run. This is set only once a signature was asked for and found good.
    pub signer: Option<String>,
    /// The counts that the seal states.
    pub cases: Option<CaseCounts>,
    /// The grades from the reviews beside the run.
    pub labels: Labels,
    /// How far the records of a measured run could be checked.
    pub coverage: Coverage,
    /// For each engine by name, the attachment with the first output of its benchmark program.
    pub(super) first_outputs: BTreeMap<String, Sha256>,
}

impl InspectedRun {
    /// The ledger of a measured run, even one with a fault. To show figures, use `verified_ledger`.
    pub fn ledger(&self) -> Option<&Ledger> {
        self.campaign.as_ref().map(Campaign::ledger)
    }

    /// The campaign's name, which is empty if the start record or a measured run's graph could not be read.
    pub fn campaign_name(&self) -> &str {
        match (self.ledger(), &self.claims) {
            (Some(ledger), _) => &ledger.start.campaign,
            (None, Some(claims)) => &claims.start.campaign,
            (None, None) => "",
        }
    }

    /// What the user said about the run with `--label`.
    pub fn run_labels(&self) -> RunLabels {
        match (self.ledger(), &self.claims) {
            (Some(ledger), _) => ledger.start.labels.clone(),
            (None, Some(claims)) => claims.start.labels.clone(),
            (None, None) => RunLabels::new(),
        }
    }

    /// For each pinned input by name, a few words on what it is, and the digest of its content.
    /// An engine that has no build for the run's platform is left out.
    pub fn pins(&self) -> BTreeMap<String, (String, Sha256)> {
        let mut pins = BTreeMap::new();
        if let Some(claims) = &self.claims {
            // An imported pin is only a text, such as a commit. So it serves as name, description and content.
            for pin in claims.pins() {
                pins.insert(pin.to_owned(), (pin.to_owned(), Sha256::of(pin)));
            }
        }
        if let Some(Ledger { graph, .. }) = self.ledger() {
            for input in graph.pins.inputs() {
                if let Some(identity) = graph.pins.identify(&input, &graph.platform) {
                    pins.insert(input.to_string(), identity);
                }
            }
        }
        pins
    }

    /// Which shard of its campaign this run is. Returns `None` if it is no shard, or if its graph could not be read.
    pub fn shard(&self) -> Option<&Shard> {
        self.ledger()?.start.subset.shard.as_ref()
    }

    /// Notes which of the signers signed the run. If none did, that becomes its fault.
    /// A run that already has a fault is left as it is.
    pub fn expect_signer(&mut self, signers: &Signers) -> Result<()> {
        if self.fault.is_some() {
            return Ok(());
        }
        let check = match self.run_hash {
            Some(hash) => signers.check(&self.folder, hash)?,
            None => SignatureCheck::Refused("it has no seal, so nobody has signed it".to_owned()),
        };
        match check {
            SignatureCheck::SignedBy(name) => self.signer = Some(name),
            SignatureCheck::Refused(reason) => self.fault = Some(Fault::of_whole_run(reason)),
        }
        Ok(())
    }

    /// The exit status of `plan verify`. A run that is unsealed, or cannot be checked in full, is undecided.
    pub fn exit(&self) -> Exit {
        if self.fault.is_some() {
            Exit::Finding
        } else if self.run_hash.is_some() && self.missing.is_empty() && self.unmapped.is_none() {
            Exit::Ok
        } else {
            Exit::Undecided
        }
    }

    /// Fails unless the run's figures may be shown. It need not be sealed, and attachments other than the graph
    /// may have been withheld.
    pub fn require_verified(&self) -> Result<()> {
        let path = self.path.display();
        if let Some(fault) = &self.fault {
            let message = format!("{path} fails verification: {fault}");
            return Err(Error::finding(message).help("get an unchanged copy of the run"));
        }
        // Claims may stay unchecked because an attachment was withheld, but for no other reason.
        if let Some(cause) = &self.unmapped
            && self.missing.is_empty()
        {
            return Err(Error::undecided(format!("{path} cannot be held against its original: {cause}")));
        }
        if self.campaign.is_none() && self.claims.is_none() {
            let message = format!("{path} has no start record or lacks its graph, so its records cannot be read");
            return Err(Error::undecided(message));
        }
        Ok(())
    }

    /// The run hash. Fails unless the run verifies and is sealed.
    pub fn require_sealed(&self) -> Result<Sha256> {
        self.require_verified()?;
        match self.run_hash {
            Some(hash) => Ok(hash),
            None => Err(Error::undecided(format!("{} is not sealed, so it may lack results", self.path.display()))
                .help("let the run finish, or continue it with `plan run --resume`")),
        }
    }

    /// Returns the replayed campaign. Fails unless the run verifies and was measured by `plan`, not imported.
    fn verified_campaign(&self) -> Result<&Campaign> {
        self.require_verified()?;
        match &self.campaign {
            Some(campaign) => Ok(campaign),
            None => {
                let message = format!("{} is imported, so it holds no plan, commands or answers", self.path.display());
                Err(Error::invalid(message).help("`verify`, `report`, `diff` and `extract` read it"))
            }
        }
    }

    /// Returns the ledger. Fails unless the run verifies and was measured by `plan`, not imported.
    pub fn verified_ledger(&self) -> Result<&Ledger> {
        Ok(self.verified_campaign()?.ledger())
    }

    /// The result of each case, with the grades of its reviews. Fails unless the run verifies.
    pub fn results(&self) -> Result<Vec<CaseResult>> {
        self.results_with(&BTreeSet::new())
    }

    /// Does as `results`, and adds the batches of these figures, which are named like `ttft_ms.p99`.
    pub(super) fn results_with(&self, wanted_figures: &BTreeSet<String>) -> Result<Vec<CaseResult>> {
        if let Some(claims) = &self.claims {
            self.require_verified()?;
            return Ok(claims.results());
        }
        let campaign = self.verified_campaign()?;
        let mut results = campaign.results(wanted_figures);
        for result in &mut results {
            self.labels.apply(result, campaign.ledger());
        }
        Ok(results)
    }

    /// Describes each engine whose pin has no version, but whose benchmark program named its build in its output.
    pub fn builds_stated_in_output(&self) -> BTreeMap<String, String> {
        let mut builds = BTreeMap::new();
        for (name, digest) in &self.first_outputs {
            let pin = self.ledger().and_then(|ledger| ledger.graph.pins.engines.get(name));
            if let Some(EnginePin::Local { kind, version: None, .. }) = pin
                && let Ok(Some(output)) = self.folder.read(*digest)
                && let Some(version) = engine::version_in_bench_output(&String::from_utf8_lossy(&output))
            {
                builds.insert(name.clone(), format!("{kind} {version}"));
            }
        }
        builds
    }

    /// Reads one of the start record's attachments, such as `plan`. Fails unless the run verifies and has it.
    pub fn start_attachment(&self, role: &str) -> Result<Vec<u8>> {
        self.require_verified()?;
        let cited = match &self.claims {
            Some(claims) => &claims.start.files,
            None => &self.verified_ledger()?.start.files,
        };
        if let Some(digest) = cited.get(role)
            && let Some(content) = self.folder.read(*digest).map_err(Error::invalid)?
        {
            return Ok(content);
        }
        Err(Error::undecided(format!("{} lacks its attachment `{role}`", self.path.display()))
            .help("ask its author for the whole run"))
    }

    /// The graph as it was compiled and stored. The ledger's own copy has had its `best-of` winners filled in.
    pub fn stored_graph(&self) -> Result<Stored<Graph>> {
        let content = self.start_attachment("graph")?;
        serde_json::from_slice(&content).map_err(|cause| Error::invalid(cause.to_string()))
    }
}
