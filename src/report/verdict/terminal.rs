//! The result of `plan verify` as plain text: the verdict, what was checked, and what the checks cannot show.
//!
//! A fault is a reason why a run fails verification. An audit checks whether the figures of an imported file agree with
//! each other. A label is a judgement of an answer, which a review stores beside the run.

use std::fmt::Display;

use super::json::VerifyReport;
use crate::format::CaseCounts;
use crate::import::audit::{Audit, Finding};
use crate::util::{Exit, text};

impl VerifyReport<'_> {
    /// Writes the report for the terminal. `hash_was_expected` says whether the user passed `--expect`.
    pub fn for_people(&self, hash_was_expected: bool) -> String {
        if let Some(fault) = &self.fault {
            return text::printable(&format!("failed: {fault}\n")).into_owned();
        }

        let mut lines = vec![self.verdict_line()];
        for detail in self.detail_lines() {
            lines.push(format!("  {detail}"));
        }
        lines.extend(titled("Derived again", &self.derived));
        lines.extend(titled("Taken on trust", &self.trusted));
        lines.extend(titled("Not checked", &self.unchecked));
        if let Some(audit) = &self.audit {
            lines.extend(audit_lines(audit));
        } else if self.sealed && !hash_was_expected && self.signer.is_none() {
            lines.push("Anyone can hash a chain again: pass the published run hash to --expect.".to_owned());
        } else if self.sealed {
            lines.push("This cannot show that its author measured honestly, or published every run.".to_owned());
        }

        // Text from the run must not be able to pose as a line of this report.
        let mut output = String::new();
        for line in lines {
            output += &text::printable(&line.replace('\n', " "));
            output.push('\n');
        }
        output
    }

    /// Returns the line with the verdict, for a run without a fault. Such a run still fails if its audit finds a
    /// contradiction.
    fn verdict_line(&self) -> String {
        let run_hash = match self.run_hash {
            Some(run_hash) => run_hash.to_string(),
            None => String::new(),
        };
        if self.exit == Exit::Finding {
            format!("failed: the imported file contradicts itself; run hash {run_hash}")
        } else if let Some(reason) = &self.undecided_reason {
            format!("undecided: {reason}")
        } else {
            format!("verified: run hash {run_hash}")
        }
    }

    /// Lists what was checked and what was found missing.
    fn detail_lines(&self) -> Vec<String> {
        let mut lines = self.chain_lines();
        lines.extend(self.result_lines());
        lines.extend(self.shard_lines());
        for attachment in &self.missing {
            lines.push(format!("missing: `{}` of record {}, {}", attachment.role, attachment.seq, attachment.sha256));
        }
        if self.labels > 0 {
            let labels = text::counted(self.labels, "label");
            lines.push(format!("{labels} in unbroken reviews cite this run; the run hash does not cover them"));
        }
        if self.sealed && !self.run_hash_file {
            lines.push("the file run-hash is absent; the hash above is the seal's".to_owned());
        }
        if let Some(original) = self.rerun_of {
            lines.push(format!("it says that it repeats the run {original}, whose best-of winners it keeps, if any"));
        }
        if let Some(signer) = &self.signer {
            lines.push(format!("signed by {signer}"));
        } else if self.signature_file {
            lines.push("its signature was not checked; pass --signers".to_owned());
        }
        lines
    }

    /// Says how many records and attachments were checked against their hashes.
    fn chain_lines(&self) -> Vec<String> {
        let chains = match self.shards.len() {
            0 | 1 => "an unbroken chain".to_owned(),
            shard_count => format!("{shard_count} unbroken chains"),
        };
        let records = text::counted(self.records as usize, "record");
        let attachments = text::counted(self.attachments, "attachment");
        vec![format!("{records} form {chains}"), format!("{attachments} match their digests")]
    }

    /// Says how the results were checked: the rows of an import, or the cases of a sealed run.
    fn result_lines(&self) -> Vec<String> {
        if let Some(source) = self.imported {
            let row_count = match &self.audit {
                Some(audit) => audit.rows,
                None => 0,
            };
            let mut line = format!("{} {source}", text::counted(row_count, "distinct row"));
            if self.undecided_reason.is_none() {
                line += ", and are what its map gives";
            }
            return vec![line];
        }

        let Some(CaseCounts { planned, completed, failed, skipped }) = self.cases else {
            return Vec::new();
        };
        let planned = text::counted(planned, "planned case");
        vec![format!("{planned} accounted for: {completed} completed, {failed} failed, {skipped} skipped")]
    }

    /// Says which shard a single shard is, or gives the hash of each shard of a campaign.
    fn shard_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some([number, total]) = self.shard {
            lines.push(format!("it is shard {number} of {total}; give the folder above it to check them all"));
        }
        for shard_report in &self.shards {
            let Some([number, total]) = shard_report.shard else {
                continue;
            };
            match shard_report.run_hash {
                Some(run_hash) => lines.push(format!("shard {number} of {total}: {run_hash}")),
                None => lines.push(format!("shard {number} of {total}: not sealed")),
            }
        }
        lines
    }
}

/// Lists entries under a title, or returns nothing if there are none.
fn titled(title: &str, entries: &[impl Display]) -> Vec<String> {
    if entries.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![title.to_owned()];
    lines.extend(entries.iter().map(|entry| format!("  {entry}")));
    lines
}

/// Lists what the audit of an imported file confirmed, found wrong and could not check.
fn audit_lines(audit: &Audit) -> Vec<String> {
    let mut confirmed = Vec::new();
    for (rule, count) in &audit.confirmed {
        confirmed.push(format!("{count} {rule}"));
    }
    if confirmed.is_empty() {
        confirmed.push("nothing".to_owned());
    }

    let mut lines = vec![format!("Confirmed, by rule: {}", confirmed.join(", "))];
    lines.extend(finding_lines("Contradictions", audit.contradiction_findings()));
    lines.extend(finding_lines("Warnings", audit.warnings.iter()));
    lines.extend(finding_lines("Cannot be checked", audit.unchecked.iter()));
    lines.push("An audit shows only that a file agrees with itself.".to_owned());
    lines
}

/// Lists an audit's entries under a title with their number, or returns nothing if there are none. Here a `Finding` may
/// also be a mere warning or an unchecked claim, neither of which fails the run.
fn finding_lines<'a>(title: &str, findings: impl ExactSizeIterator<Item = Finding<'a>>) -> Vec<String> {
    let findings: Vec<Finding<'_>> = findings.collect();
    titled(&format!("{title}: {}", findings.len()), &findings)
}
