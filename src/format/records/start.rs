//! The records that open a run, interrupt it and take it up again.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::{Case, CaseId, Host, InputName, Locations, Machine, RULES_VERSION, Warning};
use crate::util::{Sha256, files};

/// The digests of the attachments that a record cites, by their role.
pub type CitedFiles = BTreeMap<String, Sha256>;

/// What the user said about a run with `--label`, such as a commit, by key.
pub type RunLabels = BTreeMap<String, String>;

/// The first record of a measured run.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Start")]
pub struct RunStart {
    pub format: u32,
    /// What a reader must understand beyond format 1, such as `policy:NAME`. A run that has any is of format 2.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    /// The version of the metrics' definitions.
    pub analysis: u32,
    pub runner: Runner,
    pub campaign: String,
    pub host: Machine,
    /// The campaign's notes. The notes of its cases are in the graph.
    pub notes: Vec<String>,
    /// What `plan` knows that these figures cannot show.
    pub limits: Vec<Warning>,
    pub subset: Subset,
    /// The plan's variables, after `--set`.
    pub variables: BTreeMap<String, String>,
    pub inputs: Locations,
    /// The inherited environment variables that choose libraries and GPUs.
    #[serde(default)]
    pub steering: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rerun: Option<RerunOrigin>,
    /// The `compare` phases whose servers stay loaded side by side.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub together: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: RunLabels,
    /// Whether `~`, `[user]` and `[host]` stand for the author's home folder, user name and host name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anonymous: bool,
    /// The roles are `plan`, `manifest`, `graph`, `script:MODEL`, `suite:PATH` and `trace:PATH`.
    pub files: CitedFiles,
}

impl RunStart {
    /// Says how the run's graph was compiled. A rerun takes over its graph, and one by the first release does not say.
    pub fn graph_origin(&self) -> GraphOrigin {
        let host = self.host.topology.clone();
        match &self.rerun {
            None => GraphOrigin { rules: self.runner.rules, host, replaced: Vec::new() },
            Some(rerun) => rerun.graph.clone().unwrap_or(GraphOrigin { rules: None, host, replaced: Vec::new() }),
        }
    }
}

/// What it takes, besides the plan and its pins, to compile a graph again.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct GraphOrigin {
    /// The version of the compiler's rules, which the first release did not state.
    pub rules: Option<u32>,
    /// The machine that the graph was compiled for.
    pub host: Host,
    /// The engines and models for which local files stand in, whatever source the plan gives them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<InputName>,
}

/// The first record of a run that was imported from another tool's results.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Import")]
pub struct ImportStart {
    pub format: u32,
    /// What a reader must understand beyond format 1.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requires: Vec<String>,
    /// The version of the metrics' definitions.
    pub analysis: u32,
    pub runner: Runner,
    pub campaign: String,
    pub imported: ImportSource,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: RunLabels,
    /// The roles are `map`, `original`, and `original:2` and so on for further files.
    pub files: CitedFiles,
}

/// The file that a run was imported from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Imported")]
pub struct ImportSource {
    /// The name of the original file.
    pub file: String,
    /// The names of the files after the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_files: Vec<String>,
    /// The tool that was recognised, or the name of the map.
    pub read_as: String,
}

impl ImportSource {
    /// Returns the role of each file's attachment, and the file's name, in order.
    pub fn files_by_role(&self) -> Vec<(String, &str)> {
        let mut files = vec![("original".to_owned(), self.file.as_str())];
        for (number, name) in (2_usize..).zip(&self.more_files) {
            files.push((format!("original:{number}"), name));
        }
        files
    }

    /// Returns a text such as `a.json and 2 other files`.
    pub fn file_names(&self) -> String {
        match self.more_files.len() {
            0 => self.file.clone(),
            count => format!("{} and {}", self.file, crate::util::text::counted(count, "other file")),
        }
    }
}

impl fmt::Display for ImportSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "imported from {} ({})", self.file_names(), self.read_as)
    }
}

/// The build of `plan` that wrote a record.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Runner {
    pub version: String,
    /// The digest of its executable, if that could be read.
    pub sha256: Option<Sha256>,
    /// The version of the rules by which it compiles plans, reads logs and finds mismatches. The first release has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<u32>,
}

impl Runner {
    /// Describes the program that is running now.
    pub fn current() -> Self {
        let sha256 = match files::sha256(Path::new("/proc/self/exe")) {
            Ok((digest, _size)) => Some(digest),
            Err(_) => None,
        };
        Self { version: env!("CARGO_PKG_VERSION").to_owned(), sha256, rules: Some(RULES_VERSION) }
    }
}

/// The part of the graph that a run measures.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Subset {
    /// The patterns of `--only`.
    pub only: Vec<String>,
    /// The chosen cases, or `None` for every case of the graph.
    pub cases: Option<Vec<CaseId>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
}

impl Subset {
    pub fn case_ids(&self, all_cases: &[Case]) -> BTreeSet<CaseId> {
        match &self.cases {
            Some(chosen) => chosen.iter().copied().collect(),
            None => all_cases.iter().map(|case| case.id).collect(),
        }
    }
}

/// One of the runs that a campaign was split into.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    /// Shards count from 1.
    pub number: u32,
    /// How many shards the campaign has.
    pub of: u32,
    /// What the other shards measured of this one's `best-of` candidates.
    pub scores: Scores,
}

/// The mean of each `best-of` candidate, by its case's name and then by metric.
pub type Scores = BTreeMap<String, BTreeMap<String, f64>>;

/// What a rerun takes over from the run that it repeats, so that both measure the same thing.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Rerun")]
pub struct RerunOrigin {
    /// The hash of the run that is repeated.
    pub of: Sha256,
    /// The winner of each `best-of` case, or `None` where it had none.
    pub choices: BTreeMap<CaseId, Option<CaseId>>,
    pub skipped: Vec<CaseId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<GraphOrigin>,
}

/// Every byte of an input was read and matched its pin.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Integrity {
    pub item: InputName,
    /// The digest of the input's pin in the graph.
    pub pin: Sha256,
    /// The digest of each program and library of an engine that was built from git, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub built: BTreeMap<String, Sha256>,
}

/// A signal stopped the campaign. Samples that were not committed yet do not count.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Interrupt {
    pub signal: u8,
}

/// The campaign goes on in a new process. Samples that were not committed yet do not count.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Resume {
    pub runner: Runner,
    pub host: Machine,
    /// How many bytes followed the last whole record. The attachment `torn` holds them.
    pub torn_bytes: u64,
    pub files: CitedFiles,
}
