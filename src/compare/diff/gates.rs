//! Checking that the figures which a diff is told to gate are there to be judged. `GateChoice` chooses the gates.

use std::collections::BTreeSet;

use super::pairs::Pairs;
use super::rules::DiffRules;
use crate::format::{FigureName, Status};
use crate::util::{Error, Result, text};

/// Refuses a `--metric` that no case of either side has.
pub fn check_requested_metrics_exist(pairs: &Pairs<'_>, rules: &DiffRules) -> Result<()> {
    let measured = measured_metrics(pairs);
    for figure in rules.gates.metrics.keys() {
        let metric = FigureName::parse(figure).metric;
        if !measured.contains(metric) && !measured.contains(figure.as_str()) {
            let help = text::suggest(metric, measured)
                .unwrap_or("a gated metric needs a direction, and samples on both sides".to_owned());
            return Err(Error::invalid(format!("no case has a metric `{metric}` to gate")).help(help));
        }
    }
    Ok(())
}

/// Returns the named figures that some case which is gated on them has. A gate in `defaults` may be meant for only some
/// phases, but one that none of its cases has judges nothing.
pub fn figures_in_use<'a>(pairs: &Pairs<'a>, rules: &'a DiffRules) -> BTreeSet<&'a str> {
    let mut in_use = BTreeSet::new();
    for pair in pairs.matched() {
        let choice = pair.gate_choice(rules);
        // A case that failed has no metrics, and its status is named already.
        let is_broken = pair.old.status.max(pair.new.status) > Status::Partial;
        for figure in choice.named_figures() {
            if is_broken || choice.can_gate(figure) {
                in_use.insert(figure);
            }
        }
    }
    in_use
}

/// Returns the names of the metrics that any case of either side has.
fn measured_metrics<'a>(pairs: &Pairs<'a>) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    for case in pairs.new.cases.iter().chain(&pairs.old.cases) {
        for name in case.metrics.keys() {
            names.insert(name.as_str());
        }
    }
    names
}
