//! Merging several runs of one campaign into one golden.
//!
//! That is what lets a diff measure drift, which is the change in a machine's speed from one run to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{Golden, GoldenCase, OneLine};
use crate::format::Status;
use crate::format::golden::{CaseDetails, Frequency};
use crate::util::{Error, Result};
use crate::verify::RunSet;

impl Golden {
    /// Makes the golden file of these runs, by the definitions of `analysis` if that is older than their own.
    /// There must be at least one, and each must be sealed and pass verification.
    pub fn from_repeated_runs(paths: &[PathBuf], analysis: u32) -> Result<Self> {
        let mut golden = Self::from_run_as_of(&RunSet::open(&paths[0])?, analysis, &BTreeSet::new())?.into_file_form();
        for path in &paths[1..] {
            let next = Self::from_run_as_of(&RunSet::open(path)?, analysis, &BTreeSet::new())?.into_file_form();
            golden.merge(next).map_err(|error| error.about(path.display()))?;
        }
        Ok(golden)
    }

    /// Adds the runs of `other`, or refuses them if they are not repeats of the same measurement.
    ///
    /// An error's message calls `other` just "it", so the caller should put the path of `other` in front.
    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.check_runs_are_distinct(&other)?;
        self.check_same_analysis_version(&other)?;
        self.check_same_hardware(&other)?;
        if self.imported.is_some() != other.imported.is_some() {
            return Err(unlike_runs_error("one run is imported and another is not"));
        }
        self.check_same_pins(&other)?;
        self.check_same_cases(&other)?;

        self.runs.extend(other.runs);
        self.contradictions.extend(other.contradictions);
        // The checks have shown that both goldens list the same cases in the same order.
        for (case, other_case) in self.cases.iter_mut().zip(other.cases) {
            case.merge(other_case);
        }
        Ok(())
    }

    fn check_runs_are_distinct(&self, other: &Self) -> Result<()> {
        for other_run in &other.runs {
            if self.runs.iter().any(|run| run.hash == other_run.hash) {
                let help = "a repeated run would pass for a machine that never drifts";
                return Err(Error::invalid("it is given twice").help(help));
            }
        }
        Ok(())
    }

    /// Refuses runs whose metrics may be defined differently, since that difference would pass for drift.
    fn check_same_analysis_version(&self, other: &Self) -> Result<()> {
        if other.analysis != self.analysis {
            let message = format!(
                "its figures are of analysis version {}, and those of the first run are of version {}",
                other.analysis, self.analysis
            );
            let help = "versions may define a metric differently, so bless only runs made by the same release of plan";
            return Err(Error::invalid(message).help(help));
        }
        Ok(())
    }

    /// Refuses runs on different hardware. It compares case by case, since a run's shards may use different machines.
    fn check_same_hardware(&self, other: &Self) -> Result<()> {
        for (case, other_case) in self.cases.iter().zip(&other.cases) {
            let first_hardware = self.hardware_of(case);
            let other_hardware = other.hardware_of(other_case);
            if first_hardware != other_hardware {
                let first_hardware = first_hardware.as_deref().unwrap_or("unknown hardware");
                let other_hardware = other_hardware.as_deref().unwrap_or("unknown hardware");
                let message = format!("it ran on {other_hardware}, and the first on {first_hardware}");
                return Err(unlike_runs_error(message));
            }
        }
        Ok(())
    }

    fn check_same_pins(&self, other: &Self) -> Result<()> {
        for input in self.pins.keys().chain(other.pins.keys()) {
            if self.pins.get(input) != other.pins.get(input) {
                return Err(unlike_runs_error(format!("its pin of {input} is not that of the first run")));
            }
        }
        Ok(())
    }

    /// Checks that both goldens have cases with the same keys, in the same order.
    fn check_same_cases(&self, other: &Self) -> Result<()> {
        let keys = self.cases.iter().map(GoldenCase::key_json);
        let other_keys = other.cases.iter().map(GoldenCase::key_json);
        if !keys.eq(other_keys) {
            return Err(unlike_runs_error("its cases are not those of the first run"));
        }
        Ok(())
    }
}

/// Makes the error for a run that measured something else than the first run did.
fn unlike_runs_error(difference: impl Into<String>) -> Error {
    Error::invalid(difference).help("bless only runs of one plan, with the same pins, on the same hardware")
}

impl GoldenCase {
    /// Adds the results of the same case in another run. Where the runs differ, the golden expects the worse result.
    fn merge(&mut self, mut other: Self) {
        // A run that skipped the case says nothing about it.
        if other.status == Status::Skipped {
            return;
        }
        if self.status == Status::Skipped {
            *self = other;
            return;
        }
        // The other statuses are ordered from best to worst.
        self.status = self.status.max(other.status);
        self.merge_failure_counts(&other);
        self.capacity = self.capacity.take().zip(other.capacity).map(|(a, b)| OneLine(a.0.merged_with(b.0)));
        if let (Some(details), Some(other_details)) = (&mut self.details, other.details) {
            // The golden keeps only the answers to the first run's prompts.
            other.outputs.retain(|label, _| !details.has_other_prompt(label, &other_details));
            details.merge(other_details);
        }
        // Token counts and outputs are sets, and the golden accepts whatever any of its runs gave.
        self.tokens.0.extend(other.tokens.0);
        for (name, passed) in other.checks {
            let always_passed = self.checks.entry(name).or_insert(true);
            *always_passed &= passed;
        }
        for (label, outputs) in other.outputs {
            let known_outputs = self.outputs.entry(label).or_default();
            for (digest, text) in outputs {
                // A run whose answers were withheld has no text, and must not erase the text of another.
                let known_text = known_outputs.entry(digest).or_default();
                if known_text.is_none() {
                    *known_text = text;
                }
            }
        }
        for (name, other_means) in other.metrics {
            if let Some(means) = self.metrics.get_mut(&name) {
                means.0.runs.extend(other_means.0.runs);
            } else {
                self.metrics.insert(name, other_means);
            }
        }
    }

    /// Keeps the larger share of failed requests, and of failed launches. Without totals it keeps the larger counts.
    fn merge_failure_counts(&mut self, other: &Self) {
        let (Some(details), Some(other_details)) = (&mut self.details, &other.details) else {
            self.failed_requests = self.failed_requests.max(other.failed_requests);
            self.failed_launches = self.failed_launches.max(other.failed_launches);
            return;
        };
        let requests = Frequency { times: self.failed_requests, of: details.requests };
        if (Frequency { times: other.failed_requests, of: other_details.requests }).exceeds(requests) {
            self.failed_requests = other.failed_requests;
            details.requests = other_details.requests;
        }
        let launches = Frequency { times: self.failed_launches.into(), of: details.launches.into() };
        if (Frequency { times: other.failed_launches.into(), of: other_details.launches.into() }).exceeds(launches) {
            self.failed_launches = other.failed_launches;
            details.launches = other_details.launches;
        }
    }
}

impl CaseDetails {
    /// Whether the output with this label is known to answer another prompt in `other`.
    fn has_other_prompt(&self, label: &str, other: &Self) -> bool {
        if let (Some(prose), Some(other_prose)) = (&self.prose, &other.prose) {
            return prose != other_prose;
        }
        match (self.task_prompts.get(label), other.task_prompts.get(label)) {
            (Some(prompt), Some(other_prompt)) => prompt != other_prompt,
            _ => false,
        }
    }

    /// Adds the details of the same case in another run, apart from the totals of its launches and requests.
    fn merge(&mut self, other: Self) {
        if other.retries.0.exceeds(self.retries.0) {
            self.retries = other.retries;
        }
        keep_larger_shares(&mut self.failed_tasks, other.failed_tasks);
        keep_larger_shares(&mut self.failed_checks, other.failed_checks);
        self.lengths_estimated |= other.lengths_estimated;
        self.arrivals_vary |= other.arrivals_vary;
        self.cache_cleared |= other.cache_cleared;
        self.prose = self.prose.take().or(other.prose);
        for (label, prompt) in other.task_prompts {
            self.task_prompts.entry(label).or_insert(prompt);
        }
    }
}

fn keep_larger_shares(kept: &mut BTreeMap<String, OneLine<Frequency>>, other: BTreeMap<String, OneLine<Frequency>>) {
    for (label, OneLine(frequency)) in other {
        let kept_frequency = kept.entry(label).or_insert(OneLine(frequency));
        if frequency.exceeds(kept_frequency.0) {
            kept_frequency.0 = frequency;
        }
    }
}
