//! The rule `relations`, which holds one stated figure against another, such as a first token against the last.

use super::arithmetic::relation_prefix;
use super::findings::Audit;
use super::range::PossibleRange;
use super::row::DistinctRow;
use crate::format::claim::{ClaimedRelation, Relation};
use crate::metrics::round_to_six_digits;

pub fn check_relations(row: &DistinctRow<'_>, audit: &mut Audit) {
    for relation in &row.claim.relations.0 {
        check_relation(row, relation, audit);
    }
}

/// A file that lacks one of the two figures makes no such claim, so there is nothing to report.
fn check_relation(row: &DistinctRow<'_>, relation: &ClaimedRelation, audit: &mut Audit) {
    let (Some(stated), Some(bound)) = (relation.stated, relation.bound) else { return };
    let (divisor, divisors) = match relation.per {
        Some(per) if per.low() <= 0.0 => return,
        Some(per) => (per.value, PossibleRange::before_rounding(per)),
        None => (1.0, PossibleRange::exactly(1.0)),
    };
    let scale = relation.scale.map_or(1.0, |scale| scale.value);
    let allowed = PossibleRange { low: scale * bound.low() / divisors.high, high: scale * bound.high() / divisors.low };
    let is = relation.is.unwrap_or(Relation::Equal);
    if PossibleRange::before_rounding(stated).can_be(is, allowed.widened(relation.margin)) {
        audit.confirm("relations");
        return;
    }
    let limit = round_to_six_digits(scale * bound.value / divisor);
    let ClaimedRelation { of, against, .. } = relation;
    let message =
        format!("{of} is stated as {}, but must be {}{against}, which is {limit}", stated.value, relation_prefix(is));
    audit.contradict("relations", row, message);
}
