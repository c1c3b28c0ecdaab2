//! Comparing the capacities that two searches found. Their other figures are of different loads, and are left alone.

use super::pairs::MatchedPair;
use super::result::CaseDiff;
use super::rules::DiffRules;

/// Adds a finding if the capacity surely fell, and a doubt if it may have and a search did not come to its end.
pub fn compare_capacities(pair: &MatchedPair<'_>, rules: &DiffRules, case_diff: &mut CaseDiff) {
    let (Some(old), Some(new)) = (&pair.old.capacity, &pair.new.capacity) else {
        return case_diff.add_doubt(format!("{} is a capacity search on one side only", pair.new.name));
    };
    let (old, new) = (old.0, new.0);
    let change = format!("its capacity was {old}, and is now {new}");
    if new.is_surely_below(old, pair.gate_choice(rules).general_tolerance()) {
        case_diff.findings.push(change);
    } else if new.decided && old.decided || old.high.is_some() && new.low >= old.high {
        case_diff.notes.push(change);
    } else {
        case_diff.add_doubt(format!("in {}, a search ran out of time: {change}", pair.new.name));
    }
}
