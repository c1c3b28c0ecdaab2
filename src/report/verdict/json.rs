//! The result of `plan verify`, in the shape that `--json` prints.
//!
//! A run is sealed once its last record, the seal, is written. The hash of that record is the run hash.
//! A fault is a reason why a run fails verification. The parts of a `RunSet` are one run, or the shards of a campaign.

use serde::Serialize;

use crate::format::{CaseCounts, ImportSource};
use crate::import::audit::Audit;
use crate::util::{Exit, Sha256};
use crate::verify::{Coverage, Fault, InspectedRun, MissingAttachment, RunSet};

/// What verifying a run found. For a campaign of shards, the counts are sums over `shards`.
#[derive(Serialize)]
pub struct VerifyReport<'a> {
    /// The word for `exit`: `verified`, `failed` or `undecided`.
    verdict: &'static str,
    #[serde(skip)]
    pub exit: Exit,
    pub(super) run_hash: Option<Sha256>,
    pub(super) sealed: bool,
    /// Whether the run's folder has the file `run-hash`.
    pub(super) run_hash_file: bool,
    /// Whether the run's folder has a signature. Only `signer` says that the signature is good.
    pub(super) signature_file: bool,
    /// The name of the signer, or `None` unless a signature was asked for and found good. For a campaign of shards it
    /// lists the distinct signers, separated by commas, and is `None` unless every shard has one.
    pub(super) signer: Option<String>,
    /// The hash of the run that this one says it repeats.
    pub(super) rerun_of: Option<Sha256>,
    started: Option<&'a str>,
    pub(super) records: u64,
    pub(super) attachments: usize,
    /// The number of labels in the reviews that are stored beside the run.
    pub(super) labels: usize,
    /// The seal's counts of cases, or `None` if the run is not sealed.
    pub(super) cases: Option<CaseCounts>,
    /// The first thing that was found to be wrong.
    pub(super) fault: Option<Fault>,
    /// The attachments that records cite but that are not there.
    pub(super) missing: Vec<&'a MissingAttachment>,
    /// What was worked out again from its sources, and agrees with them. These three lists are of sentences.
    pub(super) derived: Vec<String>,
    /// What nothing in the run can confirm.
    pub(super) trusted: Vec<&'static str>,
    /// What could not be checked for want of an attachment.
    pub(super) unchecked: Vec<String>,
    /// For a single shard, its number and then the number of shards in its campaign.
    pub(super) shard: Option<[u32; 2]>,
    /// For a campaign of shards, the report of each shard.
    pub(super) shards: Vec<VerifyReport<'a>>,
    missing_shards: &'a [u32],
    /// The source of imported results, or `None` if `plan` measured them.
    pub(super) imported: Option<&'a ImportSource>,
    /// For imported results without a fault, the check of whether their figures agree with each other.
    pub(super) audit: Option<Audit>,
    /// The reason why the verdict is `undecided`.
    #[serde(skip)]
    pub(super) undecided_reason: Option<String>,
}

impl<'a> VerifyReport<'a> {
    /// Builds the report of one run, or of a campaign of shards.
    pub fn of(run_set: &'a RunSet) -> Self {
        let mut report = if run_set.sharded { Self::for_campaign(run_set) } else { Self::for_run(&run_set.parts[0]) };
        // Even if each part is sound, the set as a whole can have a fault.
        if report.fault.is_none() {
            report.fault = run_set.fault.clone();
        }
        // The set's exit status covers all its parts, but not the audit of an import. So a finding is not overwritten.
        if report.exit != Exit::Finding {
            report.exit = run_set.exit();
        }
        report.verdict = verdict_word(report.exit);
        report
    }

    /// Builds the report of one run, which may be a single shard.
    fn for_run(run: &'a InspectedRun) -> Self {
        let mut exit = run.exit();
        let mut imported = None;
        let mut audit = None;
        if let Some(claims) = &run.claims {
            imported = Some(&claims.start.imported);
            if run.fault.is_none() {
                let claims_audit = claims.audit();
                if !claims_audit.contradictions.is_empty() {
                    exit = Exit::Finding;
                }
                audit = Some(claims_audit);
            }
        }

        let sealed = run.run_hash.is_some();
        Self {
            verdict: verdict_word(exit),
            exit,
            run_hash: run.run_hash,
            sealed,
            run_hash_file: run.folder.run_hash().exists(),
            signature_file: run.folder.signature().exists(),
            signer: run.signer.clone(),
            rerun_of: hash_of_repeated_run(run),
            started: run.started.as_deref(),
            // This is the number that the next record would get. Records are numbered from zero, so it is their count.
            records: run.end.seq,
            attachments: run.attachments,
            labels: run.labels.count(),
            cases: if sealed { run.cases } else { None },
            fault: run.fault.clone(),
            missing: run.missing.iter().collect(),
            derived: run.coverage.derived_lines(),
            trusted: run.coverage.trusted_lines(),
            unchecked: run.coverage.unchecked_lines(),
            shard: run.shard().map(|shard| [shard.number, shard.of]),
            shards: Vec::new(),
            missing_shards: &[],
            imported,
            audit,
            undecided_reason: undecided_reason(run),
        }
    }

    /// Builds the report of a campaign by starting from its first shard's and adding the others to it.
    /// Its `exit` and `verdict` are still the first shard's, and [`Self::of`] settles them.
    fn for_campaign(run_set: &'a RunSet) -> Self {
        let shards: Vec<Self> = run_set.parts.iter().map(Self::for_run).collect();
        let mut campaign = Self::for_run(&run_set.parts[0]);
        for shard in &shards[1..] {
            campaign.add_shard(shard);
        }

        let mut coverage = Coverage::default();
        for part in &run_set.parts {
            coverage.add(&part.coverage);
        }
        campaign.derived = coverage.derived_lines();
        campaign.trusted = coverage.trusted_lines();
        campaign.unchecked = coverage.unchecked_lines();
        campaign.run_hash = run_set.hash();
        campaign.sealed = campaign.run_hash.is_some();
        campaign.fault = first_fault_among(&run_set.parts);
        if let Some(missing) = run_set.describe_missing_shards() {
            campaign.undecided_reason = Some(missing);
        }
        campaign.missing_shards = &run_set.missing_shards;
        campaign.shard = None;
        campaign.rerun_of = None;
        campaign.shards = shards;
        campaign
    }

    /// Adds a shard's counts, signer and missing attachments to the campaign's, which keeps the earliest start and the
    /// first reason to be undecided. It has a `run-hash` file, a signature or a signer only if every shard has one.
    fn add_shard(&mut self, shard: &Self) {
        self.run_hash_file &= shard.run_hash_file;
        self.signature_file &= shard.signature_file;
        self.signer = add_signer(self.signer.as_deref(), shard.signer.as_deref());
        self.started = earlier_time(self.started, shard.started);
        self.records += shard.records;
        self.attachments += shard.attachments;
        self.labels += shard.labels;
        self.cases = add_case_counts(self.cases, shard.cases);
        self.missing.extend(&shard.missing);
        if self.undecided_reason.is_none() {
            self.undecided_reason = shard.undecided_reason.clone();
        }
    }
}

fn verdict_word(exit: Exit) -> &'static str {
    match exit {
        Exit::Ok => "verified",
        Exit::Finding => "failed",
        _ => "undecided",
    }
}

/// Returns the hash of the run that `plan rerun` repeated to make this one, or `None` if it is not a rerun.
fn hash_of_repeated_run(run: &InspectedRun) -> Option<Sha256> {
    let ledger = run.ledger()?;
    let rerun = ledger.start.rerun.as_ref()?;
    Some(rerun.of)
}

/// Says what keeps a run from being fully checked, or returns `None` if nothing does.
fn undecided_reason(run: &InspectedRun) -> Option<String> {
    let Some(run_hash) = run.run_hash else {
        return Some("the run is not sealed; it is under way, or it was stopped".to_owned());
    };
    if !run.missing.is_empty() {
        return Some(format!("attachments are missing from the run with hash {run_hash}"));
    }
    // An import is checked by applying its map to the original file again, which can fail.
    let cause = run.unmapped.as_ref()?;
    Some(format!("its claims cannot be held against its original: {cause}"))
}

/// Returns the fault of the first shard that has one, with the shard's path in its message.
fn first_fault_among(shards: &[InspectedRun]) -> Option<Fault> {
    for shard in shards {
        if let Some(fault) = &shard.fault {
            return Some(Fault { seq: None, message: format!("{}: {fault}", shard.path.display()) });
        }
    }
    None
}

/// Adds a name to a comma-separated list of signers, unless it is there. Returns `None` if either is `None`.
fn add_signer(signers: Option<&str>, new_signer: Option<&str>) -> Option<String> {
    let signers = signers?;
    let new_signer = new_signer?;
    if signers.split(", ").any(|signer| signer == new_signer) {
        return Some(signers.to_owned());
    }
    Some(format!("{signers}, {new_signer}"))
}

/// Returns the earlier of two RFC 3339 times, which sort as text, or the only one that is known.
fn earlier_time<'a>(first: Option<&'a str>, second: Option<&'a str>) -> Option<&'a str> {
    match (first, second) {
        (Some(first), Some(second)) => Some(first.min(second)),
        _ => first.or(second),
    }
}

/// Adds two shards' counts of cases. Returns `None` if either shard has none.
fn add_case_counts(first: Option<CaseCounts>, second: Option<CaseCounts>) -> Option<CaseCounts> {
    let first = first?;
    let second = second?;
    Some(CaseCounts {
        planned: first.planned + second.planned,
        completed: first.completed + second.completed,
        failed: first.failed + second.failed,
        skipped: first.skipped + second.skipped,
    })
}
