//! The statistical part of a diff: having the launch means of each gated metric judged.
//!
//! A gated metric is one that fails the diff if it gets worse beyond a tolerance. Drift is the change in a machine's
//! speed between the two sides. The rule that judges is `metrics::judge`, and docs/methods.md explains it.
//!
//! A launch mean is the mean of a metric's samples in one launch. A timing is the comparison of one gated metric of one
//! case. A probe is a fixed piece of work that is timed between launches, to show the machine's own speed.

use super::gather::{GatheredMetrics, gather_metrics};
use super::pairs::Pairs;
use super::result::{CaseDiff, Diff};
use super::rules::DiffRules;
use super::scores::judge_scores;
use super::{gates, interleaving};
use crate::metrics::{self, Drift, TimingVerdict};
use crate::util::Result;

const TOO_NOISY: &str = "the timings are too noisy to tell";

/// Fills in the diff's timings, and adds notes on them. `diff.cases` must be in the order of `pairs.all`.
///
/// What cannot be judged in one case becomes a doubt of that case. A doubt about all of them, such as noise, is
/// returned. Returns `None` if there is no such doubt, and an error if `--metric` names a metric that no case has.
pub fn compare_timings(pairs: &Pairs<'_>, rules: &DiffRules, diff: &mut Diff) -> Result<Option<String>> {
    gates::check_requested_metrics_exist(pairs, rules)?;
    let drift = choose_drift(pairs);
    let gathered = gather_metrics(pairs, rules, drift, &mut diff.cases);

    // Across different hardware the ratios are still shown, but every timing stays undecided.
    let hardware_mismatch = first_hardware_mismatch(pairs);
    judge_scores(&gathered.scores, hardware_mismatch.is_some(), &mut diff.cases);
    let gated_count: usize = diff.cases.iter().map(|case| case.metrics.len()).sum();
    if gated_count > 0 && gated_count == gathered.scores.len() {
        return Ok(None);
    }

    // The shift is the logarithm of how much longer a fixed probe took on the new side, or zero if the machine's speed
    // did not clearly change. Paired launches had the same machine at the same time.
    let machine_shift = match drift {
        Drift::Paired => 0.0,
        Drift::Measured | Drift::Assumed => metrics::machine_shift(&pairs.old.probes(), &pairs.new.probes()),
    };
    let judgement = metrics::judge(&gathered.usable, drift, machine_shift);

    // `judgement.cases` has one entry for each usable metric, in the same order.
    for (place, judged) in gathered.places.iter().zip(&judgement.cases) {
        let timing = &mut diff.cases[place.pair.position].metrics[place.metric];
        timing.ratio = Some(judged.ratio);
        timing.interval = judged.interval;
        if hardware_mismatch.is_none() {
            timing.verdict = judged.verdict;
        }
    }
    judge_collapsed_metrics(&gathered, hardware_mismatch.is_some() || machine_shift > 0.0, &mut diff.cases);
    diff.drift = Some(drift);
    diff.phases = judgement.phases;
    if hardware_mismatch.is_some() {
        for phase in &mut diff.phases {
            phase.bound = None;
            phase.within_tolerance = false;
        }
        return Ok(hardware_mismatch);
    }

    if diff.cases.iter().all(|case| case.metrics.is_empty()) && has_capacities(pairs) {
        return Ok(None);
    }
    if drift == Drift::Assumed && is_within_one_measured_run(pairs) {
        let note = "The sides did not take turns, because of `order \"by-model\"` or shards, so drift does not cancel. \
                    They are judged as separate runs.";
        diff.notes.push(note.to_owned());
        excuse_steady_drift(&gathered, &mut diff.cases);
    } else if drift == Drift::Assumed {
        let note = "One run a side cannot show drift, so it is assumed to be as large as the spread between launches. \
                    A golden from several runs measures it.";
        diff.notes.push(note.to_owned());
    }
    let speed_change = describe_speed_change(machine_shift);
    if let Some(speed_change) = &speed_change {
        diff.notes.push(format!("Between the two sides {speed_change}."));
    }
    if diff.cases.iter().all(|case| case.metrics.is_empty()) {
        let reason = "no case has a gated metric on both sides; name one with --metric, or pass --exact-only";
        return Ok(Some(reason.to_owned()));
    }
    if judgement.overall != TimingVerdict::Undecided {
        return Ok(None);
    }

    // The timings are undecided, so the rest looks for the reason to give.
    let launches = judgement.launches_needed;
    diff.launches_needed = Some(launches);
    if let Some(speed_change) = speed_change {
        return Ok(Some(format!("the timings cannot be judged, since {speed_change}")));
    }
    let lacks_an_interval = judgement.cases.iter().any(|judged| judged.interval.is_none());
    if lacks_an_interval {
        return Ok(Some(format!("one launch a side gives no statistical verdict; run {launches} or more")));
    }
    Ok(Some(if rules.is_of_a_rerun { TOO_NOISY.to_owned() } else { describe_noise(drift, launches) }))
}

/// Decides how drift is allowed for. It cancels between cases of one run that took turns, and can be measured
/// where a side has several runs. Otherwise its size must be assumed.
fn choose_drift(pairs: &Pairs<'_>) -> Drift {
    if is_within_one_measured_run(pairs) && pairs.matched().iter().all(interleaving::took_turns) {
        Drift::Paired
    } else if pairs.old.runs.len() > 1 || pairs.new.runs.len() > 1 {
        Drift::Measured
    } else {
        Drift::Assumed
    }
}

fn is_within_one_measured_run(pairs: &Pairs<'_>) -> bool {
    pairs.by_setting.is_some() && pairs.old.imported.is_none()
}

/// Takes back the verdict `Worse` on cases of one run that did not take turns, where a steady drift could explain it.
fn excuse_steady_drift(gathered: &GatheredMetrics<'_>, case_diffs: &mut [CaseDiff]) {
    for (place, gated) in gathered.places.iter().zip(&gathered.usable) {
        let case_diff = &mut case_diffs[place.pair.position];
        let timing = &mut case_diff.metrics[place.metric];
        let Some(ratio) = timing.ratio else { continue };
        let explained = gated.tolerated_loss() + interleaving::change_explained_by_trend(&place.pair, &gated.metric);
        if timing.verdict == TimingVerdict::Worse && gated.loss(ratio.ln()) <= explained {
            timing.verdict = TimingVerdict::Undecided;
            case_diff.add_doubt(format!(
                "{} of {} is worse, but by no more than it drifted from launch to launch",
                gated.metric, place.pair.new.name
            ));
        }
    }
}

/// Fails each metric that fell to zero or rose from it, unless the new side had other hardware or a slower machine.
fn judge_collapsed_metrics(gathered: &GatheredMetrics<'_>, machine_may_be_to_blame: bool, case_diffs: &mut [CaseDiff]) {
    for place in &gathered.collapsed {
        let case_diff = &mut case_diffs[place.pair.position];
        let timing = &mut case_diff.metrics[place.metric];
        if machine_may_be_to_blame {
            let doubt =
                format!("{} of {} collapsed, but the machine changed too", timing.figure(), place.pair.new.name);
            case_diff.add_doubt(doubt);
        } else {
            timing.verdict = TimingVerdict::Worse;
        }
    }
}

/// Says why timings cannot be compared, for the first pair that is not known to have run on the same hardware.
fn first_hardware_mismatch(pairs: &Pairs<'_>) -> Option<String> {
    pairs.matched().iter().find_map(|pair| pairs.hardware_mismatch(pair.old, pair.new))
}

/// Puts the logarithm of the probe's slowdown into words. Returns `None` if the machine kept its speed.
fn describe_speed_change(machine_shift: f64) -> Option<String> {
    if machine_shift == 0.0 {
        return None;
    }
    let comparison = if machine_shift > 0.0 { "as slow" } else { "as fast" };
    let factor = machine_shift.abs().exp();
    Some(format!(
        "the machine itself changed speed: in a fixed test it was {factor:.2} times {comparison} on the new side"
    ))
}

/// Says that the timings are too noisy, and how many launches on each side would decide them.
fn describe_noise(drift: Drift, launches_needed: u64) -> String {
    match drift {
        Drift::Paired => format!("{TOO_NOISY}; about {launches_needed} launches of each side would decide it"),
        Drift::Measured | Drift::Assumed => format!(
            "{TOO_NOISY}. The machine's speed also differs from run to run. If the sides are two builds or settings, \
             measure them in one run, as `plan compare` does. There, about {launches_needed} launches of each side would decide it"
        ),
    }
}

fn has_capacities(pairs: &Pairs<'_>) -> bool {
    pairs.matched().iter().any(|pair| pair.new.capacity.is_some())
}
