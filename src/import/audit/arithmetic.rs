//! The rules `rates` and `counts`, which check a stated figure against the figures that it follows from.
//!
//! A written number stands for all the values that round to it, and a claim holds if any of them makes it true.
//! A claim's `of` names its figure. Its `is` says whether the stated number should equal the computed one, which is the
//! default, or be at least or at most that.

use super::findings::Audit;
use super::range::PossibleRange;
use super::row::DistinctRow;
use crate::format::claim::{ClaimedCount, ClaimedRate, Relation};

/// Counts are exact. They may differ only by this share, which allows for floating-point arithmetic in the map.
const COUNT_TOLERANCE: f64 = 1e-12;

pub fn check_rates_and_counts(row: &DistinctRow<'_>, audit: &mut Audit) {
    for rate in &row.claim.rates.0 {
        check_rate(row, rate, audit);
    }
    for count in &row.claim.counts.0 {
        check_count(row, count, audit);
    }
}

/// Checks the claim that a stated rate is scale × work / time. The work and the scale are exact.
/// The claim is listed as unchecked if it lacks its rate, its work, or a time above zero.
fn check_rate(row: &DistinctRow<'_>, rate: &ClaimedRate, audit: &mut Audit) {
    let name = &rate.of;
    let (stated, work, time) = match (rate.stated, rate.work, rate.time) {
        (Some(stated), Some(work), Some(time)) if time.value > 0.0 => (stated, work, time),
        _ => {
            audit.unchecked.add("rates", row, format!("{name} lacks its value, its work or its time"));
            return;
        }
    };
    let scaled_work = match rate.scale {
        Some(scale) => work.value * scale.value,
        None => work.value,
    };
    // The longest time that rounds to the stated one gives the lowest rate.
    let computed =
        PossibleRange { low: scaled_work / time.high(), high: scaled_work / time.low() }.widened(rate.margin);
    let relation = rate.is.unwrap_or(Relation::Equal);
    if PossibleRange::before_rounding(stated).can_be(relation, computed) {
        audit.confirm("rates");
        return;
    }

    let qualifier = relation_prefix(relation);
    let quotient = scaled_work / time.value;
    let message = format!(
        "{name} is stated as {}, but {} in {} gives {qualifier}{quotient}",
        stated.value, work.value, time.value
    );
    audit.contradict("rates", row, message);
}

/// Checks the claim that a count which the source states is the one that the map found in the file.
fn check_count(row: &DistinctRow<'_>, count: &ClaimedCount, audit: &mut Audit) {
    let name = &count.of;
    let (Some(stated), Some(found)) = (count.stated, count.found) else {
        audit.unchecked.add("counts", row, format!("{name} cannot be counted"));
        return;
    };
    let found_range = PossibleRange::around(found.value, COUNT_TOLERANCE * found.value.abs());
    let relation = count.is.unwrap_or(Relation::Equal);
    if PossibleRange::exactly(stated.value).can_be(relation, found_range) {
        audit.confirm("counts");
        return;
    }

    let direction = if stated.value > found.value { "overstated" } else { "understated" };
    let qualifier = relation_prefix(relation);
    let message = format!("{name} {direction}: {} stated, {qualifier}{} found", stated.value, found.value);
    audit.contradict("counts", row, message);
}

/// Returns the words that go before a number in a message, if the number is only a bound.
pub fn relation_prefix(relation: Relation) -> &'static str {
    match relation {
        Relation::Equal => "",
        Relation::AtLeast => "at least ",
        Relation::AtMost => "at most ",
    }
}
