//! `plan verify`

use std::path::PathBuf;

use serde::Serialize;

use super::output;
use crate::domain::{Exit, Result, Sha256, text};
use crate::record::{CaseCounts, Signers};
use crate::verify::{Fault, Inspection, Missing};

#[derive(clap::Args)]
pub struct Args {
    /// The run's folder, or a .tar.gz of it
    run: PathBuf,
    /// The run hash that its author published
    #[arg(long, value_name = "HASH", value_parser = |text: &str| text.trim().to_lowercase().parse::<Sha256>())]
    expect: Option<Sha256>,
    /// Demand a signature by one of these SSH keys: an allowed-signers or .pub file
    #[arg(long, value_name = "FILE")]
    signers: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Verdict<'a> {
    /// `verified`, `failed` or `undecided`.
    verdict: &'static str,
    run_hash: Option<Sha256>,
    sealed: bool,
    run_hash_file: bool,
    /// Whether there is a signature; only `signer` says that it is good.
    signature_file: bool,
    signer: Option<String>,
    rerun_of: Option<Sha256>,
    started: Option<&'a str>,
    records: u64,
    attachments: usize,
    labels: usize,
    cases: Option<CaseCounts>,
    fault: Option<&'a Fault>,
    missing: &'a [Missing],
}

pub fn run(args: &Args) -> Result<Exit> {
    let signers = args.signers.as_deref().map(Signers::read).transpose()?;
    let mut found = Inspection::of(&args.run)?;
    if let Some(published) = args.expect {
        found.expect(published);
    }
    let signer = signers.map(|signers| found.expect_signer(&signers)).transpose()?.flatten();
    let verdict = Verdict {
        verdict: match found.exit() {
            Exit::Ok => "verified",
            Exit::Finding => "failed",
            _ => "undecided",
        },
        run_hash: found.run_hash,
        sealed: found.run_hash.is_some(),
        run_hash_file: found.folder.run_hash().exists(),
        signature_file: found.folder.signature().exists(),
        signer,
        rerun_of: found.ledger.as_ref().and_then(|ledger| Some(ledger.start.rerun.as_ref()?.of)),
        started: found.started.as_deref(),
        records: found.records,
        attachments: found.attachments,
        labels: found.labels.count(),
        cases: found.ledger.as_ref().filter(|ledger| ledger.sealed).map(|ledger| ledger.case_counts()),
        fault: found.fault.as_ref(),
        missing: &found.missing,
    };
    output::data(&if args.json {
        text::pretty_json(&verdict)
    } else {
        text::printable(&for_people(&verdict, args)).into_owned()
    })?;
    Ok(found.exit())
}

fn for_people(verdict: &Verdict<'_>, args: &Args) -> String {
    if let Some(fault) = verdict.fault {
        return format!("failed: {fault}\n");
    }
    let mut lines = vec![match verdict.run_hash {
        Some(hash) if verdict.missing.is_empty() => format!("verified: run hash {hash}"),
        Some(hash) => format!("undecided: attachments are missing from the run with hash {hash}"),
        None => "undecided: the run is not sealed; it is under way, or it was stopped".to_owned(),
    }];
    lines.push(format!("  {} form an unbroken chain", text::count(verdict.records as usize, "record")));
    lines.push(format!("  {} match their digests", text::count(verdict.attachments, "attachment")));
    if let Some(CaseCounts { planned, completed, failed, skipped }) = verdict.cases {
        lines.push(format!(
            "  {} accounted for: {completed} completed, {failed} failed, {skipped} skipped",
            text::count(planned, "planned case")
        ));
        lines.push("  every command is the stored graph's, and every summary follows from its samples".to_owned());
    }
    lines.extend(
        verdict
            .missing
            .iter()
            .map(|Missing { seq, role, sha256 }| format!("  missing: `{role}` of record {seq}, {sha256}")),
    );
    if verdict.labels > 0 {
        lines.push(format!(
            "  {} in unbroken reviews cite this run; the run hash does not cover them",
            text::count(verdict.labels, "label")
        ));
    }
    if verdict.sealed && !verdict.run_hash_file {
        lines.push("  the file run-hash is absent; the hash above is the seal's".to_owned());
    }
    lines.extend(
        verdict
            .rerun_of
            .map(|of| format!("  it says that it repeats the run {of}, whose best-of winners it keeps, if any")),
    );
    match &verdict.signer {
        Some(signer) => lines.push(format!("  signed by {signer}")),
        None if verdict.signature_file => lines.push("  its signature was not checked; pass --signers".to_owned()),
        None => {}
    }
    if verdict.sealed && args.expect.is_none() && verdict.signer.is_none() {
        lines.push("Anyone can hash a chain again: pass the published run hash to --expect.".to_owned());
    } else if verdict.sealed {
        lines.push("This cannot show that its author measured honestly, or published every run.".to_owned());
    }
    lines.join("\n") + "\n"
}
