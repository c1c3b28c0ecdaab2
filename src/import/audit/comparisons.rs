//! The rules that warn of weaknesses which show only across rows: `repeats`, `single`, `budgets` and `requests`.
//!
//! Each row here is one launch. Launches are of one configuration if they have the same settings, pins, hardware and
//! command, whatever their phase.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::findings::Audit;
use super::row::DistinctRow;
use crate::format::Setting;
use crate::format::claim::ClaimedStatistic;
use crate::format::rounded::Whole;
use crate::metrics::ReportedStat;
use crate::util::text;

/// How many standard deviations an error bar reaches to each side of its mean.
const ERROR_BAR_STDDEVS: f64 = 2.0;

/// Applies all four rules to the rows that are launches. Rows about several cases or the whole campaign are left out.
pub fn check_across_rows(rows: &[DistinctRow<'_>], audit: &mut Audit) {
    let launches: Vec<&DistinctRow<'_>> = rows.iter().filter(|row| row.claim.is_case()).collect();
    for repeats in group_by_configuration(&launches).values() {
        check_repeats_agree(repeats, audit);
        if let [only_launch] = repeats[..] {
            check_single_launch(only_launch, audit);
        }
    }
    check_equal_budgets(&launches, Setting::MaxTokens, audit);
    check_equal_budgets(&launches, Setting::GenTokens, audit);
    check_failed_requests(&launches, audit);
}

/// Groups the launches by configuration. Each key is the JSON of what its launches have in common.
fn group_by_configuration<'a>(launches: &[&'a DistinctRow<'a>]) -> BTreeMap<String, Vec<&'a DistinctRow<'a>>> {
    let mut groups: BTreeMap<String, Vec<&DistinctRow<'_>>> = BTreeMap::new();
    for &launch in launches {
        // Without settings, only the name says what was measured.
        let identifying_name = match &launch.claim.name {
            Some(name) if launch.claim.settings.0.is_empty() => Some(&name.0),
            _ => None,
        };
        let pins_hardware_and_command = launch.claim.identity_fields();
        let configuration = text::to_json(&(
            &launch.settings,
            pins_hardware_and_command,
            identifying_name,
            launch.claim.apart.to_settings(),
        ));
        groups.entry(configuration).or_default().push(launch);
    }
    groups
}

/// Applies the rule `repeats`: for each metric, the error bars of one configuration's launches must all overlap.
/// If they do not, only the two launches whose bars are furthest apart get a warning.
fn check_repeats_agree(repeats: &[&DistinctRow<'_>], audit: &mut Audit) {
    for (metric, bars) in error_bars_by_metric(repeats) {
        // All the bars overlap unless the one that starts highest is wholly above the one that ends lowest.
        let Some(high) = bars.iter().max_by(|a, b| a.bottom().total_cmp(&b.bottom())) else { continue };
        let Some(low) = bars.iter().min_by(|a, b| a.top().total_cmp(&b.top())) else { continue };
        if high.bottom() > low.top() {
            let repeated = if high.launch.claim.command.is_some() { "command" } else { "configuration" };
            let message =
                format!("a repeated {repeated} gave {metric} {high} and {low}, which disagree beyond their error bars");
            audit.warnings.add("repeats", high.launch, &message);
            audit.warnings.add("repeats", low.launch, &message);
        }
    }
}

/// Returns, for each metric by name, the error bar of each launch that has a mean and a standard deviation for it.
fn error_bars_by_metric<'a>(launches: &[&'a DistinctRow<'a>]) -> BTreeMap<&'a str, Vec<LaunchErrorBar<'a>>> {
    let mut bars: BTreeMap<&str, Vec<LaunchErrorBar<'_>>> = BTreeMap::new();
    for &launch in launches {
        for (metric, statistic) in &launch.claim.metrics.0 {
            // These are the figures that a report would show: from the samples if there are any, or else as stated.
            let reported = ReportedStat::of_claims(&[statistic]);
            if let Some(mean) = reported.mean
                && let Some(stddev) = reported.stddev
            {
                bars.entry(metric).or_default().push(LaunchErrorBar { launch, mean, stddev });
            }
        }
    }
    bars
}

/// The mean and the spread of one metric in one launch.
struct LaunchErrorBar<'a> {
    launch: &'a DistinctRow<'a>,
    mean: f64,
    stddev: f64,
}

impl LaunchErrorBar<'_> {
    fn bottom(&self) -> f64 {
        self.mean - ERROR_BAR_STDDEVS * self.stddev
    }

    fn top(&self) -> f64 {
        self.mean + ERROR_BAR_STDDEVS * self.stddev
    }
}

impl fmt::Display for LaunchErrorBar<'_> {
    /// Writes `MEAN ± STDDEV`, followed by the launch's id if it has one.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} ± {:.3}", self.mean, self.stddev)?;
        if let Some(id) = &self.launch.claim.id {
            write!(f, " ({})", id.0)?;
        }
        Ok(())
    }
}

/// Applies the rule `single` to a configuration's only launch: it warns if some metric has a single sample and no
/// metric has a standard deviation.
fn check_single_launch(launch: &DistinctRow<'_>, audit: &mut Audit) {
    let metrics = &launch.claim.metrics.0;
    let has_single_sample = metrics.values().any(|statistic| statistic.count() == Some(1));
    if has_single_sample && !metrics.values().any(has_stddev) {
        audit.warnings.add("single", launch, "it was run a single time, so its figures have no error bar");
    }
}

/// Returns whether a report would show a standard deviation for the statistic, whether stated or from its samples.
fn has_stddev(statistic: &ClaimedStatistic) -> bool {
    ReportedStat::of_claims(&[statistic]).stddev.is_some()
}

/// One of the things that a phase compares. Either part is `None` if the rows do not state it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EngineAndModel<'a> {
    engine: Option<&'a str>,
    model: Option<&'a str>,
}

/// The launches of one engine and model in one phase, and all the token budgets that they were given.
#[derive(Default)]
struct BudgetSweep<'a> {
    budgets: BTreeSet<u64>,
    launches: Vec<&'a DistinctRow<'a>>,
}

type SweepsInPhase<'a> = BTreeMap<EngineAndModel<'a>, BudgetSweep<'a>>;

/// Applies the rule `budgets`. A budget is a value of `setting`, which is a number of tokens to generate.
///
/// A phase may try several budgets, but every pair of engine and model should get the same set of them. The launches
/// of a pair whose set is not the phase's most common one get a warning.
fn check_equal_budgets(launches: &[&DistinctRow<'_>], setting: Setting, audit: &mut Audit) {
    for sweeps in budget_sweeps_by_phase(launches, setting).values() {
        let Some(usual_budgets) = most_common_budgets(sweeps) else { continue };
        for sweep in sweeps.values() {
            if sweep.budgets == *usual_budgets {
                continue;
            }
            let message = format!(
                "unequal budget: {setting} is {}, and {} in the rows that it is compared with",
                list_budgets(&sweep.budgets),
                list_budgets(usual_budgets)
            );
            for launch in &sweep.launches {
                audit.warnings.add("budgets", launch, &message);
            }
        }
    }
}

/// Collects the values of `setting` by phase, engine and model. Launches where it is absent or zero are left out.
fn budget_sweeps_by_phase<'a>(
    launches: &[&'a DistinctRow<'a>],
    setting: Setting,
) -> BTreeMap<&'a str, SweepsInPhase<'a>> {
    let mut phases: BTreeMap<&str, SweepsInPhase<'_>> = BTreeMap::new();
    for &launch in launches {
        let budget = launch.settings.int(setting).unwrap_or(0);
        if budget == 0 {
            continue;
        }
        let engine = launch.settings.text(Setting::Engine);
        let model = launch.settings.text(Setting::Model);
        let sweeps = phases.entry(launch.claim.phase()).or_default();
        let sweep = sweeps.entry(EngineAndModel { engine, model }).or_default();
        sweep.budgets.insert(budget);
        sweep.launches.push(launch);
    }
    phases
}

/// Returns the set of budgets that the most sweeps have. On a tie, it is the set that sorts first.
fn most_common_budgets<'a>(sweeps: &'a SweepsInPhase<'_>) -> Option<&'a BTreeSet<u64>> {
    let mut counts: BTreeMap<&BTreeSet<u64>, usize> = BTreeMap::new();
    for sweep in sweeps.values() {
        *counts.entry(&sweep.budgets).or_default() += 1;
    }
    let mut most_common = None;
    let mut highest_count = 0;
    for (budgets, count) in counts {
        if count > highest_count {
            most_common = Some(budgets);
            highest_count = count;
        }
    }
    most_common
}

fn list_budgets(budgets: &BTreeSet<u64>) -> String {
    let numbers: Vec<String> = budgets.iter().map(u64::to_string).collect();
    numbers.join(", ")
}

/// Applies the rule `requests`: each launch with failed requests gets a warning that gives the totals of all launches.
fn check_failed_requests(launches: &[&DistinctRow<'_>], audit: &mut Audit) {
    let mut total = 0;
    let mut total_failed = 0;
    let mut launches_with_failures = Vec::new();
    for &launch in launches {
        let Some(requests) = launch.claim.requests else { continue };
        let failed = count_or_zero(requests.failed);
        total += count_or_zero(requests.ok) + failed;
        total_failed += failed;
        if failed > 0 {
            launches_with_failures.push(launch);
        }
    }
    for launch in launches_with_failures {
        audit.warnings.add("requests", launch, format!("{total_failed} of all {total} requests failed"));
    }
}

fn count_or_zero(count: Option<Whole>) -> u64 {
    match count {
        Some(Whole(count)) => count,
        None => 0,
    }
}
