//! The section at the end of the HTML page that says where a run comes from and how to check it.

use maud::{Markup, html};

use super::elements::{NamedFact, bullet_list, collapsible_list, fact_list, section};
use crate::import::audit::{Audit, Finding};
use crate::report::reported_run::ReportedRun;
use crate::util::text;
use crate::verify::RunSet;

/// Shows the command that verifies a run, its machine, pins, notes, caveats and plan, and the audit of imported results.
///
/// `run_set` is the stored run that `run` describes. It has claims if it was imported from another tool.
pub fn about_run_section(run: &ReportedRun, run_set: &RunSet) -> Markup {
    let caveats = Vec::from_iter(run.standing_caveats().iter().map(|caveat| caveat.message.clone()));
    // An imported run has no plan, and a published one may have been stripped of it.
    let plan = run_set.parts[0].start_attachment("plan").ok();
    let content = html! {
        @if let Some(command) = run.verify_command() {
            p { "To check the records that this page was made from:" }
            pre { (command) }
        }
        (fact_list(&run_facts(run)))
        (bullet_list(&run.notes))
        @if !caveats.is_empty() {
            details { summary { "Caveats (" (caveats.len()) ")" } (bullet_list(&caveats)) }
        }
        @if let Some(plan) = plan {
            details { summary { "The plan" } pre { (String::from_utf8_lossy(&plan).replace('\t', "    ").replace('\r', "")) } }
        }
        @if let Some(claims) = &run_set.parts[0].claims {
            (audit_lists(&claims.audit()))
        }
    };
    // The empty text leaves the section without an introduction.
    section(&format!("About {}", run.label), "", content)
}

/// Returns whichever of the run's hash, time, machine and pins are known. An imported run's pins are left out.
fn run_facts(run: &ReportedRun) -> Vec<NamedFact> {
    let mut facts = Vec::new();
    if let Some(run_hash) = run.run_hash {
        facts.push(NamedFact::new("run hash", run_hash.to_string()));
    }
    if let Some(time) = &run.started {
        let event = if run.imported.is_some() { "imported" } else { "started" };
        facts.push(NamedFact::new(event, time));
    }
    facts.extend(run.describe_labels().map(|labels| NamedFact::new("labels", labels)));
    if let Some(host) = &run.host {
        facts.push(NamedFact::new("machine", format!("{}: {}", host.topology.name, host.hardware())));
        if let Some(memory_bytes) = host.topology.memory_bytes {
            facts.push(NamedFact::new("memory", text::human_size(memory_bytes)));
        }
        if let Some(kernel) = &host.kernel {
            facts.push(NamedFact::new("kernel", kernel));
        }
    }
    facts.extend(run.described_pins().into_iter().map(|(input, pin)| NamedFact::new(input, pin)));
    facts
}

/// Shows what the audit found when it checked whether an imported file's figures agree with each other.
fn audit_lists(audit: &Audit) -> Markup {
    html! {
        (finding_list("Contradictions", audit.contradiction_findings()))
        (finding_list("Warnings of the audit", audit.warnings.iter()))
        (finding_list("Cannot be checked", audit.unchecked.iter()))
    }
}

/// Shows an audit's entries as a list that can be opened and closed, or nothing if there are none. Here a `Finding` is
/// a contradiction, a mere warning or an unchecked claim.
fn finding_list<'a>(title: &str, findings: impl Iterator<Item = Finding<'a>>) -> Markup {
    let mut lines = Vec::new();
    for finding in findings {
        lines.push(finding.to_string());
    }
    collapsible_list(title, &lines)
}
