//! Putting the answer of a comparison into one plain sentence.

use std::time::Duration;

use super::context::name_by_setting;
use super::pairs::Pairs;
use super::result::{Diff, Timing};
use crate::format::Verdict;
use crate::metrics::TimingVerdict;
use crate::util::text;

/// A sentence gives the changes of at most this many figures. The table has them all.
const MOST_FIGURES_NAMED: usize = 3;

/// One gated figure of one rival.
#[derive(Clone, Copy)]
struct NamedTiming<'a> {
    timing: &'a Timing,
    /// The name of the rival's case, if the comparison has several.
    case: Option<&'a str>,
    /// The position of the rival among the diff's cases.
    position: usize,
}

/// Says what the diff's verdict means. `doubts` are those about the whole phase, and `time_wanted` would settle it.
pub fn answer_sentence(diff: &Diff, pairs: &Pairs<'_>, doubts: &[String], time_wanted: Option<Duration>) -> String {
    let mut timings = Vec::new();
    for (position, case) in diff.cases.iter().enumerate() {
        let name = (diff.cases.len() > 1).then_some(case.name.as_str());
        timings.extend(case.metrics.iter().map(|timing| NamedTiming { timing, case: name, position }));
    }
    // The figure that comes closest to its tolerance, or goes furthest beyond it, comes first.
    timings.sort_by(|a, b| share_of_tolerance(b.timing).total_cmp(&share_of_tolerance(a.timing)));
    let with_verdict = |verdict: TimingVerdict| -> Vec<NamedTiming<'_>> {
        timings.iter().copied().filter(|named| named.timing.verdict == verdict).collect()
    };
    let baseline = &diff.context.side_names[0];
    let setting = pairs.by_setting.unwrap_or_default();
    let rivals_of =
        |timings: &[NamedTiming<'_>]| name_rivals(pairs, setting, timings.iter().map(|named| named.position));
    let all_rivals = name_rivals(pairs, setting, 0..diff.cases.len());

    match diff.verdict {
        Verdict::Fail => {
            let worse = with_verdict(TimingVerdict::Worse);
            if let Some(first) = worse.first() {
                let direction = first.timing.direction_word(false);
                return format!("{} {direction} than {baseline}: {}.", with_verb(&rivals_of(&worse)), list(&worse));
            }
            let finding = diff.cases.iter().find_map(|case| case.findings.first()).map_or("", String::as_str);
            let first_line = finding.lines().next().unwrap_or_default();
            format!("The comparison of {} with {baseline} fails: {first_line}.", all_rivals.join(" and "))
        }
        Verdict::Undecided => {
            let open = with_verdict(TimingVerdict::Undecided);
            let direction = open.first().map_or("slower", |named| named.timing.direction_word(false));
            let doubt = doubts.first().or(diff.cases.iter().find_map(|case| case.doubt.as_ref()));
            let mut sentence = match doubt {
                Some(doubt) if diff.cases.is_empty() => format!("Nothing was compared: {doubt}"),
                Some(doubt) => {
                    format!("It is not known whether {} {direction} than {baseline}: {doubt}", with_verb(&all_rivals))
                }
                None => format!(
                    "It is not known whether {} {direction} than {baseline}: {}",
                    with_verb(&rivals_of(&open)),
                    list(&open)
                ),
            };
            if let Some(time) = time_wanted {
                sentence += &format!("; it would take about {} more", text::rough_duration(time));
            }
            sentence + "."
        }
        Verdict::Pass => {
            let mut better = with_verdict(TimingVerdict::Better);
            better.reverse();
            match (better.first(), timings.first()) {
                (Some(first), _) => {
                    let direction = first.timing.direction_word(true);
                    let rest = (better.len() < timings.len())
                        .then(|| format!(", and nothing is worse by more than {}", describe_tolerance(&timings)));
                    let rivals = with_verb(&rivals_of(&better));
                    format!("{rivals} {direction} than {baseline}: {}{}.", list(&better), rest.unwrap_or_default())
                }
                (None, Some(first)) => format!(
                    "{} not {} than {baseline} by more than {}: {}.",
                    with_verb(&all_rivals),
                    first.timing.direction_word(false),
                    describe_tolerance(&timings),
                    list(&timings)
                ),
                (None, None) => {
                    format!("The exact results of {} hold; timings were not compared.", all_rivals.join(" and "))
                }
            }
        }
    }
}

/// The loss as a share of the tolerated one. A figure without a ratio counts as the worst.
fn share_of_tolerance(timing: &Timing) -> f64 {
    match timing.ratio {
        Some(ratio) => timing.better.loss(ratio.ln()) / timing.better.tolerated_loss(timing.tolerance),
        None => f64::INFINITY,
    }
}

/// Names the rivals at these positions by their values of the compared setting, each value once.
fn name_rivals(pairs: &Pairs<'_>, setting: &str, positions: impl Iterator<Item = usize>) -> Vec<String> {
    let mut names = Vec::new();
    for case in positions.filter_map(|position| pairs.all[position].new) {
        let name = name_by_setting(setting, case);
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Returns "a is" or "a and b are".
fn with_verb(names: &[String]) -> String {
    format!("{} {}", names.join(" and "), if names.len() == 1 { "is" } else { "are" })
}

fn describe_tolerance(timings: &[NamedTiming<'_>]) -> String {
    let tolerance = timings[0].timing.tolerance;
    if timings.iter().all(|named| named.timing.tolerance == tolerance) {
        text::percent(tolerance)
    } else {
        "the tolerances".to_owned()
    }
}

/// Lists the first few figures with their changes, as in "decode_tok_s -9.8% (-12.1% to -7.4%)".
fn list(timings: &[NamedTiming<'_>]) -> String {
    let mut clauses = Vec::new();
    for NamedTiming { timing, case, .. } in timings.iter().take(MOST_FIGURES_NAMED) {
        let mut clause = format!("{} {}", timing.figure(), describe_change(timing));
        if let Some(case) = case {
            clause += &format!(" in {case}");
        }
        clauses.push(clause);
    }
    if timings.len() > MOST_FIGURES_NAMED {
        clauses.push(format!("and {} more", timings.len() - MOST_FIGURES_NAMED));
    }
    clauses.join(", ")
}

fn describe_change(timing: &Timing) -> String {
    match (timing.ratio, timing.old.zip(timing.new)) {
        (Some(ratio), _) => text::change_with_interval(ratio, timing.interval),
        (None, Some((old, new))) => format!("went from {old:.3} to {new:.3}"),
        (None, None) => format!("needs {} samples on each side", timing.stat.samples_needed()),
    }
}
