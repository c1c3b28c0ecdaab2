//! The golden file: what a diff needs of one or more runs, as JSON that is easy to review.
//!
//! An *analysis version* numbers the definitions of the metrics. A *probe* is the timing of a fixed piece of work
//! before a launch, which shows how fast the machine itself was.
//!
//! # The golden file
//!
//! JSON, laid out so that one change is one line of a review.
//!
//! - `golden`, `campaign`: The format, 1; the name.
//! - `analysis`: The analysis version of the runs, which says how their metrics are defined. Absent means 1, and 1 is
//!   not written.
//! - `runs`: Each run's hash, start time and probes.
//! - `host`, `pins`: The machine; a summary and content digest for each input.
//! - `cases`: `name`, `key`, `workload`, `status`, `inputs`, `command`, `observed`, `gates`; the exact results
//!   `failed_requests`, `failed_launches`, `tokens`, `checks` and `outputs`; and `metrics`, with launch means grouped
//!   by run, to six digits.
//! - `details`, in a case: The counts behind its shares (`launches`, `requests`, `retries`, `failed_tasks`,
//!   `failed_checks`), what its prompts were (`prose`, `task_prompts`), and the flags `lengths_estimated`,
//!   `arrivals_vary`, `cache_cleared` and `keeps_connections`. Absent at analysis version 1.
//!
//! `bless` takes sealed runs that verify, with the same cases, pins and hardware. It keeps the worst result of the runs
//! that did not skip a case, and the answers to the first run's prompts. It shows what changes in an existing golden
//! (`--dry-run` stops there), and refuses cases that are not `ok` or skipped without `--allow-failed`. A golden holds
//! the text of greedy answers, so do not publish one made from a private suite.

use std::collections::{BTreeMap, BTreeSet};

use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};

use super::metric::Better;
use super::{CapacityBounds, CaseKey, Gates, ImportSource, Machine, Probe, Settings, Status, Verdict, Workload};
use crate::util::{Sha256, text};

/// The analysis version of a golden that states none. It is never written.
const IMPLIED_ANALYSIS: u32 = 1;

/// The results of one or more runs of a plan, with the same pins and on the same hardware.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Golden {
    /// The version of the file's format, under a name that tells a golden from a manifest.
    pub golden: u32,
    /// The analysis version of the runs, which says what metrics they have and how those are defined.
    #[serde(default = "implied_analysis", skip_serializing_if = "is_implied_analysis")]
    pub analysis: u32,
    pub campaign: String,
    pub runs: Vec<GoldenRun>,
    /// The machine that the runs were made on, or `None` for imported results.
    pub host: Option<Machine>,
    /// Where the results were imported from, or `None` if `plan` measured them itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<ImportSource>,
    /// The contradictions that the audit of imported results found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contradictions: Vec<String>,
    /// The pin of each input, under a name such as "engine `up`".
    pub pins: BTreeMap<String, GoldenPin>,
    pub cases: Vec<GoldenCase>,
    /// Whether this was read from a golden file, which means that someone has accepted its failures. It is false for a
    /// golden that was just made from a run.
    #[serde(skip)]
    pub blessed: bool,
}

/// The fields that say whether this release can read a golden. They can be read even where the rest cannot.
#[derive(Deserialize)]
pub struct GoldenVersions {
    /// The version of the file's format.
    pub golden: u32,
    /// The analysis version of the runs that the golden was made from.
    #[serde(default = "implied_analysis")]
    pub analysis: u32,
}

fn implied_analysis() -> u32 {
    IMPLIED_ANALYSIS
}

fn is_implied_analysis(analysis: &u32) -> bool {
    *analysis == IMPLIED_ANALYSIS
}

/// One of the runs that a golden was made from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GoldenRun {
    /// The run hash.
    pub hash: Sha256,
    /// The time of the run's first record.
    pub started: String,
    /// The timings of a fixed piece of work between launches, which show how fast the machine itself was.
    pub probes: OneLine<Vec<Probe>>,
}

/// What a golden keeps of the pin of an engine, a model or a suite.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoldenPin {
    /// A description of the input for people.
    pub summary: String,
    /// A digest of the input's content. It stays the same if the plan gives the input another name.
    pub content: Sha256,
}

/// The results of one case, over all runs of a golden.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GoldenCase {
    pub name: String,
    /// What the plan itself said about the case. A diff matches cases by it.
    pub key: OneLine<CaseKey>,
    /// For an imported case, the settings beyond its key with which a plan would do the same work.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    pub work: Settings,
    pub workload: Workload,
    /// The worst status that the case had in any run that did not skip it.
    pub status: Status,
    /// For each role in the case, such as `engine` or `model`, the name of its input in [`Golden::pins`].
    pub inputs: OneLine<BTreeMap<String, String>>,
    /// The case's command line, for people.
    pub command: String,
    /// The case's hardware, if its shard ran on other hardware than [`Golden::host`] or an imported file states it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hardware: Option<String>,
    /// The settings that the engine itself reported, by name.
    pub observed: OneLine<BTreeMap<String, serde_json::Value>>,
    /// The metrics that the plan wants compared, and their tolerances.
    #[serde(default, skip_serializing_if = "Gates::is_empty")]
    pub gates: Gates,
    /// The most requests that failed in any one run.
    pub failed_requests: u64,
    /// The most launches that failed in any one run.
    #[serde(default)]
    pub failed_launches: u32,
    /// The distinct token counts of a workload whose requests have a fixed length.
    pub tokens: OneLine<BTreeSet<PromptAndGeneratedTokens>>,
    /// Whether each check passed every time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, bool>,
    /// What each task or round generated at temperature 0, under a label such as `task sum` or `round 0`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, OutputsByDigest>,
    /// The launch means of each metric for which it is known whether more is better. A gated figure that is not a mean,
    /// such as `ttft_ms.p99`, is here too, with a value for each batch of launches.
    pub metrics: MeansByMetric,
    /// What a capacity search showed. Its case has no `metrics`, since each run has them of another load.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<OneLine<CapacityBounds>>,
    /// This is `None` for an imported case, and in a golden file of analysis version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<CaseDetails>,
    /// When the launch of each block took place. A golden file does not keep this.
    #[serde(skip)]
    pub launch_places: BTreeMap<u32, LaunchPlace>,
    /// The verdict on each requirement that is not known to be met, in words. A golden file does not keep this.
    #[serde(skip)]
    pub unmet_requirements: Vec<(Verdict, String)>,
}

/// What lets a diff compare failures by their share, and outputs only for equal prompts.
/// Of several runs, each share is that of the run in which it was highest.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CaseDetails {
    /// The number of launches, of which [`GoldenCase::failed_launches`] failed.
    pub launches: u32,
    /// The number of measured requests, of which [`GoldenCase::failed_requests`] failed.
    pub requests: u64,
    /// How many attempts at a launch failed and were made again.
    pub retries: OneLine<Frequency>,
    /// How many of each task's requests failed, by the task's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failed_tasks: BTreeMap<String, OneLine<Frequency>>,
    /// How often each of [`GoldenCase::checks`] failed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failed_checks: BTreeMap<String, OneLine<Frequency>>,
    /// Whether some prompts missed their length by a little, because nothing could count their tokens beforehand.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lengths_estimated: bool,
    /// Whether each launch had Poisson arrivals of its own, which runs of analysis version 1 did not give.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub arrivals_vary: bool,
    /// Whether tasks were kept out of the server's cache, by clearing it or by a warm-up on other text. Runs of
    /// analysis version 1 did neither.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cache_cleared: bool,
    /// Whether requests reused connections where the server let them. Runs of analysis version 1 never did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_connections: bool,
    /// What the prompts of a synthetic case with outputs were made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prose: Option<OneLine<ProseIdentity>>,
    /// The digest of the messages behind each task's output, by the output's label. It is empty if the run's suite was
    /// withheld.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub task_prompts: BTreeMap<String, Sha256>,
}

/// What decides the text of a synthetic case's prompts, apart from the tokenizer that cuts them to length.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProseIdentity {
    /// The campaign's seed.
    pub seed: u64,
    /// Which set of prompts the case got. It is always 0 in a run of analysis version 1.
    pub variant: u64,
    /// A digest of the settings that shape the prompts.
    pub shape: Sha256,
}

/// How many `times` something went wrong, out `of` how many it could have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Frequency {
    pub times: u64,
    pub of: u64,
}

impl GoldenCase {
    /// Returns the value that the setting `connections` had, or would have had, in a case with requests of `plan`'s.
    pub fn connections(&self) -> &'static str {
        if self.details.as_ref().is_some_and(|details| details.keeps_connections) { "keep-alive" } else { "new" }
    }
}

impl Frequency {
    /// Counts one more occasion.
    pub fn count(&mut self, went_wrong: bool) {
        self.times += u64::from(went_wrong);
        self.of += 1;
    }

    /// Whether this is a larger share than `other`. With no occasions, the share is zero.
    pub fn exceeds(self, other: Self) -> bool {
        u128::from(self.times) * u128::from(other.of.max(1)) > u128::from(other.times) * u128::from(self.of.max(1))
    }

    pub fn share(self) -> f64 {
        self.times as f64 / self.of.max(1) as f64
    }
}

/// Where a launch stands among all launches of a run.
#[derive(Debug, Clone, Copy)]
pub struct LaunchPlace {
    /// Which of the run's shards made the launch, counted from 0.
    pub part: usize,
    /// How many launches of that shard ended before it.
    pub position: usize,
}

/// A request's number of prompt tokens, then its number of generated tokens. `None` is a count that is not known.
pub type PromptAndGeneratedTokens = (Option<u64>, Option<u64>);

/// The text of each distinct output of a task or round. A text is `None` if its attachment was missing from the run.
pub type OutputsByDigest = BTreeMap<Sha256, Option<String>>;

pub type MeansByMetric = BTreeMap<String, OneLine<LaunchMeans>>;

/// The mean of one metric in each launch of a case.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LaunchMeans {
    pub better: Better,
    /// For each run, the mean of each of its launches.
    pub runs: Vec<Vec<f64>>,
    /// The block of each launch, by which the launches within one run are paired. A golden file does not keep them.
    #[serde(skip)]
    pub blocks: Vec<u32>,
}

/// A value that is written on one line even in indented JSON, so that a change to it is one line of a review.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct OneLine<T>(pub T);

impl<T: Serialize> Serialize for OneLine<T> {
    /// Writes the value as ready-made compact JSON, which the serialiser copies without indenting it.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let compact_json = serde_json::value::to_raw_value(&self.0).map_err(S::Error::custom)?;
        compact_json.serialize(serializer)
    }
}

impl Golden {
    /// Describes the hardware that a case ran on, or returns `None` if that is not known.
    pub fn hardware_of(&self, case: &GoldenCase) -> Option<String> {
        match &case.hardware {
            Some(hardware) => Some(hardware.clone()),
            None => self.host.as_ref().map(Machine::hardware),
        }
    }

    /// Returns the names of the figures other than means that any case is gated on.
    pub fn other_gated_figures(&self) -> BTreeSet<String> {
        self.cases.iter().flat_map(|case| case.gates.other_figures()).cloned().collect()
    }

    /// Returns the probes of all runs together.
    pub fn probes(&self) -> Vec<Probe> {
        let mut probes = Vec::new();
        for run in &self.runs {
            probes.extend_from_slice(&run.probes.0);
        }
        probes
    }

    /// Returns the pin of the input that has a role, such as `engine`, in a case. Returns `None` if no input has that
    /// role, or if that input has no pin.
    pub fn pin_of(&self, case: &GoldenCase, role: &str) -> Option<&GoldenPin> {
        let input_name = case.inputs.0.get(role)?;
        self.pins.get(input_name)
    }
}

impl GoldenCase {
    /// Returns the case's key as JSON. A diff pairs the cases for which this text is equal.
    pub fn key_json(&self) -> String {
        text::to_json(&self.key.0)
    }
}
