//! Estimates how much a metric of each case changed between the old and the new side of a diff, and how surely.
//!
//! Every value is the natural logarithm of a launch's mean, so a difference stands for a ratio. The error of a change
//! has two sources. *Sampling error* comes from the spread between launches, and shrinks with more launches. *Drift* is
//! the change in the machine's speed from one run to the next, which more launches do not reduce.
//!
//! The size of an error is always given as a `Variance`, which is a value with its degrees of freedom. To *pool*
//! variances is to average them, weighted by those. docs/methods.md explains the rule that uses these estimates.

use super::stats::mean;
use super::variance::Variance;

/// Fewer cases than this say too little about how the changes of cases scatter to show that one of them stands out.
const FEWEST_CASES_FOR_CONTRAST: usize = 5;

/// How a comparison accounts for drift.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Drift {
    /// Both sides come from the same blocks of one run, in the same order, so drift cancels in each pair of launches.
    Paired,
    /// One side is a golden of several runs, and the differences between those runs show the drift.
    Measured,
    /// Each side is one run, so drift is assumed to be as large as the spread between launches.
    Assumed,
}

/// One metric of one case on both sides of a diff. Each side is a list of runs, and each run is a list of the
/// logarithms of its launch means. No list is empty.
#[derive(Debug, Clone)]
pub struct Sides {
    pub old: Vec<Vec<f64>>,
    pub new: Vec<Vec<f64>>,
}

impl Sides {
    /// Returns the old side's mean and the new side's. Every run weighs the same, however many launches it has.
    pub fn means(&self) -> [f64; 2] {
        [&self.old, &self.new].map(|runs| mean(&run_means(runs)).unwrap_or(0.0))
    }

    /// Returns the new side's mean minus the old side's.
    fn change(&self) -> f64 {
        let [old_mean, new_mean] = self.means();
        new_mean - old_mean
    }

    /// Returns the runs of the side that has more of them, which is the side that can show drift.
    fn repeated_runs(&self) -> &[Vec<f64>] {
        if self.old.len() >= self.new.len() { &self.old } else { &self.new }
    }

    /// Returns the variance between launches of the same run, as this case alone shows it.
    fn variance_between_launches(&self, drift: Drift) -> Variance {
        if drift == Drift::Paired {
            // Each side is one run, and the launches at the same position of both are of the same block.
            // A difference of two launches has twice the variance of one launch.
            let paired_differences = differences(&self.new[0], &self.old[0]);
            return Variance::from_values(&paired_differences).times(0.5);
        }
        let mut within_runs = Vec::new();
        for launches in self.old.iter().chain(&self.new) {
            within_runs.push(Variance::from_values(launches));
        }
        Variance::pooled(&within_runs)
    }
}

/// Returns the mean of each run's launches.
fn run_means(runs: &[Vec<f64>]) -> Vec<f64> {
    runs.iter().filter_map(|launches| mean(launches)).collect()
}

fn launch_count(runs: &[Vec<f64>]) -> f64 {
    runs.iter().map(Vec::len).sum::<usize>() as f64
}

/// Subtracts each value of `right` from the value at the same position of `left`.
fn differences(left: &[f64], right: &[f64]) -> Vec<f64> {
    left.iter().zip(right).map(|(left, right)| left - right).collect()
}

/// How much one metric of one case changed, and how uncertain that is.
#[derive(Debug, Clone, Copy)]
pub struct ChangeEstimate {
    /// The new side's mean minus the old side's, which is the logarithm of new / old.
    pub change: f64,
    /// The total variance of `change`, from sampling and drift, or `None` if there are too few launches to tell.
    pub total_variance: Option<Variance>,
    /// The variance of `change` from sampling alone.
    pub sampling_variance: Variance,
    /// The variance that `change` would have from sampling if each side had only one launch.
    pub variance_with_one_launch: f64,
    /// How far the case stands out from the others. It is `None` unless drift is assumed and there are enough cases.
    pub contrast: Option<Contrast>,
}

/// A comparison of one case's change with the changes of the other cases. Drift that moves all cases cancels in it.
#[derive(Debug, Clone, Copy)]
pub struct Contrast {
    /// The case's change minus the mean change of the other cases.
    pub distance: f64,
    /// The variance that `distance` has if the case is no different from the others.
    pub variance: Variance,
}

/// Cases that have the same metric and workload. They are taken to be about equally noisy, so their variances are
/// pooled, which gives more degrees of freedom than the few launches of one case would.
pub struct Pool<'a> {
    cases: &'a [Sides],
    drift: Drift,
    /// The variance between launches, pooled over all cases.
    pooled_variance: Variance,
}

impl<'a> Pool<'a> {
    pub fn new(cases: &'a [Sides], drift: Drift) -> Self {
        let variances: Vec<Variance> = cases.iter().map(|case| case.variance_between_launches(drift)).collect();
        Self { cases, drift, pooled_variance: Variance::pooled(&variances) }
    }

    /// Returns an estimate for each case, in the order of the cases.
    pub fn estimates(&self) -> Vec<ChangeEstimate> {
        let all_cases: Vec<&Sides> = self.cases.iter().collect();
        // The two parts add up to the variance of one case's mean from run to run.
        let between_runs = variance_between_runs(&all_cases).map(|parts| parts.common.plus(parts.individual));
        let mut estimates = Vec::new();
        for case in self.cases {
            estimates.push(self.estimate_case(case, between_runs));
        }
        if self.drift == Drift::Assumed && estimates.len() >= FEWEST_CASES_FOR_CONTRAST {
            add_contrasts(&mut estimates);
        }
        estimates
    }

    /// Estimates the change of one case and its variance, without a contrast.
    ///
    /// `between_runs` is the variance of a case's mean from run to run, or `None` if no side has several runs.
    fn estimate_case(&self, case: &Sides, between_runs: Option<Variance>) -> ChangeEstimate {
        // Pooling must not hide that one case is noisier than the rest, so the larger variance counts.
        let own_variance = case.variance_between_launches(self.drift);
        let larger_variance = Variance {
            value: self.pooled_variance.value.max(own_variance.value),
            freedom: self.pooled_variance.freedom,
        };

        let old_launches = launch_count(&case.old);
        let new_launches = launch_count(&case.new);
        let sampling_variance = larger_variance.times(1.0 / old_launches + 1.0 / new_launches);
        let some_side_has_several_launches = old_launches + new_launches > 2.0;
        let total_variance = if some_side_has_several_launches {
            // `between_runs` comes from all cases of the pool, so the part of it that launches explain must do so too.
            // That is why drift takes the pooled variance, and not the larger one.
            self.add_drift(case, sampling_variance, between_runs, self.pooled_variance.value)
        } else {
            None
        };
        ChangeEstimate {
            change: case.change(),
            total_variance,
            sampling_variance,
            // The one launch of each side adds its variance.
            variance_with_one_launch: 2.0 * larger_variance.value,
            contrast: None,
        }
    }

    /// Returns the variance of the mean change of some cases, or `None` if that of any one change is unknown.
    /// `members` holds their positions, both among the pool's cases and in `estimates`.
    ///
    /// Sampling errors average out over the cases. Drift may move all cases together, so it does not.
    pub fn variance_of_mean_change(&self, members: &[usize], estimates: &[ChangeEstimate]) -> Option<Variance> {
        let mut cases = Vec::new();
        let mut summed_sampling_variance = 0.0;
        for &member in members {
            let ChangeEstimate { total_variance: Some(_), sampling_variance, .. } = estimates[member] else {
                // This member has too few launches for its total variance to be known.
                return None;
            };
            summed_sampling_variance += sampling_variance.value;
            cases.push(&self.cases[member]);
        }
        let count = members.len() as f64;
        let sampling_variance =
            Variance { value: summed_sampling_variance / count.powi(2), freedom: self.pooled_variance.freedom };
        // `common` is the variance of the mean over these cases, from run to run.
        let between_runs = variance_between_runs(&cases).map(|parts| parts.common);
        let between_launches = self.pooled_variance.value / count;
        // The first case's numbers of runs and launches stand for those of all.
        self.add_drift(cases.first()?, sampling_variance, between_runs, between_launches)
    }

    /// Returns the total variance of a change: `sampling_variance` plus the variance from drift. Returns `None` if the
    /// total has no degrees of freedom.
    ///
    /// - `case` only supplies the numbers of runs and launches. Its values are not read.
    /// - `between_runs` is the variance of a run's mean from run to run, or `None` if no side has several runs.
    /// - `between_launches` is the variance of a launch's mean from launch to launch, within one run.
    ///
    /// For the mean change of several cases, the means of runs and of launches are averaged over those cases.
    fn add_drift(
        &self,
        case: &Sides,
        sampling_variance: Variance,
        between_runs: Option<Variance>,
        between_launches: f64,
    ) -> Option<Variance> {
        let total = match (self.drift, between_runs) {
            (Drift::Paired, _) => sampling_variance,
            (Drift::Measured, Some(between_runs)) => {
                add_measured_drift(case, sampling_variance, between_runs, between_launches)
            }
            (Drift::Measured, None) | (Drift::Assumed, _) => {
                // This is taken as the variance of the difference between the sides, so it is not added once for each.
                // Drift belongs to the machine, so it is the same for a noisy case and for a mean over cases.
                let assumed_drift = self.pooled_variance.value;
                Variance { value: sampling_variance.value + assumed_drift, freedom: sampling_variance.freedom }
            }
        };
        if total.freedom > 0.0 { Some(total) } else { None }
    }
}

/// Returns `sampling_variance` plus the variance from the drift that repeated runs show, estimated as in a one-way
/// random-effects analysis of variance. The arguments are those of `Pool::add_drift`.
///
/// The means of runs would differ even without drift, by the variance between launches divided by the launches in a
/// run. Only what they differ beyond that is drift, and it averages out over the runs of each side.
fn add_measured_drift(
    case: &Sides,
    sampling_variance: Variance,
    between_runs: Variance,
    between_launches: f64,
) -> Variance {
    let runs = case.repeated_runs();
    let explained_by_launches = between_launches * runs.len() as f64 / launch_count(runs);
    let drift_of_one_run = (between_runs.value - explained_by_launches).max(0.0);
    let drift_of_change = drift_of_one_run * (1.0 / case.old.len() as f64 + 1.0 / case.new.len() as f64);

    // A variance that includes drift is known only as well as the few runs allow.
    let rests_on_runs = drift_of_one_run > 0.0 || sampling_variance.freedom == 0.0;
    let freedom = if rests_on_runs { between_runs.freedom } else { sampling_variance.freedom };
    Variance { value: sampling_variance.value + drift_of_change, freedom }
}

/// Compares each case's change with those of all other cases, as in a leave-one-out test for an outlier (an externally
/// studentised residual). The mean and variance of the other cases are derived from those of all cases.
/// The caller passes at least `FEWEST_CASES_FOR_CONTRAST` estimates, so no divisor here is zero.
fn add_contrasts(estimates: &mut [ChangeEstimate]) {
    let changes: Vec<f64> = estimates.iter().map(|estimate| estimate.change).collect();
    let count = changes.len() as f64;
    let mean_change = mean(&changes).unwrap_or(0.0);
    let sum_of_squares = Variance::from_values(&changes).sum_of_squares();
    // The other cases number count − 1, and their mean takes one more degree of freedom.
    let freedom = count - 2.0;

    for estimate in estimates {
        let from_mean_of_all = estimate.change - mean_change;
        let from_mean_of_others = from_mean_of_all * count / (count - 1.0);
        let sum_of_squares_of_others = (sum_of_squares - from_mean_of_others * from_mean_of_all).max(0.0);
        // The others may agree closely by luck, but this case still varies by at least its own sampling error.
        let scatter = (sum_of_squares_of_others / freedom).max(estimate.sampling_variance.value);
        // The mean of the others is uncertain too, which adds a share of 1 / (count − 1).
        let variance = Variance { value: scatter * count / (count - 1.0), freedom };
        estimate.contrast = Some(Contrast { distance: from_mean_of_others, variance });
    }
}

/// The variance of a case's mean from run to run, in two parts. They are kept apart because their degrees of freedom
/// differ: twenty cases in five runs still show the common part only five times.
struct VarianceBetweenRuns {
    /// The variance of a run's mean over all cases. It holds what moves the cases together, and also 1 / cases of the
    /// variance by which each case moves on its own.
    common: Variance,
    /// The rest of the variance by which each case moves on its own.
    individual: Variance,
}

/// Splits the variance of run means, as in a two-way analysis of variance over a table of cases and runs.
/// Cases that lack some of the runs are left out. Returns `None` if no case has several runs.
fn variance_between_runs(cases: &[&Sides]) -> Option<VarianceBetweenRuns> {
    let run_count = cases.iter().map(|case| case.repeated_runs().len()).max()?;
    if run_count < 2 {
        return None;
    }
    let mut run_means_by_case = Vec::new();
    for case in cases {
        let means = run_means(case.repeated_runs());
        if means.len() == run_count {
            run_means_by_case.push(means);
        }
    }
    let case_count = run_means_by_case.len() as f64;

    // The level of a run is its mean over all cases.
    let mut run_levels = Vec::new();
    for run in 0..run_count {
        let sum: f64 = run_means_by_case.iter().map(|means| means[run]).sum();
        run_levels.push(sum / case_count);
    }

    let mut residual_variances = Vec::new();
    for means in &run_means_by_case {
        residual_variances.push(Variance::from_values(&differences(means, &run_levels)));
    }
    // Pooling divides by cases × (runs − 1), and not by the degrees of freedom below. That leaves out 1 / cases of the
    // individual variance, which `common` already holds, so the two parts add up to the variance of one case.
    let individual = Variance {
        value: Variance::pooled(&residual_variances).value,
        freedom: (case_count - 1.0) * (run_count - 1) as f64,
    };
    Some(VarianceBetweenRuns { common: Variance::from_values(&run_levels), individual })
}
