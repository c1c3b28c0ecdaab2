//! Compiling a phase's `capacity` line: the levels of load that its search may try.

use std::collections::BTreeMap;

use super::sources::Sources;
use crate::format::{CapacitySearch, Case, Setting};
use crate::language::CapacityLine;
use crate::workload::trace::Trace;

/// This many steps from one level to the next are within the search's precision. So the levels on either side of the
/// capacity can be decided even if those between them are too close to call.
const STEPS_WITHIN_PRECISION: f64 = 3.0;

/// The levels use only this much of the precision, which leaves room for rounding them.
const ROOM_FOR_ROUNDING: f64 = 0.9;

pub fn compile_search(line: &CapacityLine, cases: &[&Case], sources: Sources<'_>) -> CapacitySearch {
    let mut recorded_gaps = BTreeMap::new();
    for case in cases.iter().filter(|_| line.setting == Setting::Speed) {
        let settings = &case.config.settings;
        if let Some(trace) = settings.text(Setting::Trace).and_then(|path| sources.traces.get(path)) {
            recorded_gaps.insert(case.id, Trace::mean_gap(trace.first(settings.int(Setting::Requests))));
        }
    }
    CapacitySearch {
        setting: line.setting.name().to_owned(),
        levels: levels_between([line.from, line.to], line.precision, line.setting == Setting::Concurrency),
        meet: line.meet,
        precision: line.precision,
        cases: cases.iter().map(|case| case.id).collect(),
        recorded_gaps,
    }
}

/// Lists levels that rise by equal ratios, rounded to numbers that people can read and type.
pub fn levels_between([from, to]: [f64; 2], precision: f64, are_whole: bool) -> Vec<f64> {
    let ratio = (1.0 + precision * ROOM_FOR_ROUNDING).powf(1.0 / STEPS_WITHIN_PRECISION);
    let decimals = if precision < 0.1 { 3 } else { 2 };
    let mut levels = vec![from];
    let mut exact = from * ratio;
    while exact < to {
        let rounded = if are_whole { exact.round() } else { format!("{exact:.decimals$e}").parse().unwrap_or(exact) };
        if levels.last() < Some(&rounded) && rounded < to {
            levels.push(rounded);
        }
        exact *= ratio;
    }
    levels.push(to);
    levels.dedup();
    levels
}
