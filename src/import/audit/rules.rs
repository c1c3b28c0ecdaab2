//! Applying every rule of the audit to the rows of an import. Contradictions are listed in the order of these calls.

use super::findings::Audit;
use super::row::{DistinctRow, RowCopy};
use super::{arithmetic, command, comparisons, provenance, relations, statistics, telemetry};

/// Audits each row on its own, then the copies, and then the rows against each other.
pub fn audit_rows(rows: &[DistinctRow<'_>], copies: &[RowCopy<'_>]) -> Audit {
    let mut audit = Audit { rows: rows.len(), ..Audit::default() };
    for row in rows {
        statistics::check_metrics(row, &mut audit);
        arithmetic::check_rates_and_counts(row, &mut audit);
        relations::check_relations(row, &mut audit);
        telemetry::check_telemetry(row, &mut audit);
        provenance::pass_on_source_remarks(row, &mut audit);
        // A row about several cases or the whole campaign needs no pins, settings or command of its own.
        if row.claim.is_case() {
            provenance::check_pins(row, &mut audit);
            provenance::check_observed_settings(row, &mut audit);
            command::check_command(row, &mut audit);
        }
    }
    for copy in copies {
        check_copy(&rows[copy.original_position], copy, &mut audit);
    }
    comparisons::check_across_rows(rows, &mut audit);
    audit
}

/// Applies the rule `copies`: a row that has the id of an earlier one must be equal to it. No other rule sees a copy.
fn check_copy(original: &DistinctRow<'_>, copy: &RowCopy<'_>, audit: &mut Audit) {
    if original.claim == copy.claim {
        audit.confirm("copies");
        return;
    }
    let id = match &copy.claim.id {
        Some(id) => id.0.as_str(),
        None => "",
    };
    audit.contradict("copies", original, format!("two rows with the id {id} differ"));
}
