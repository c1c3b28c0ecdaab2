//! What a report says about a run as a whole: where and when it was made, its pins, and the limits of its figures.
//!
//! A run comes as a `RunSet`, whose parts are either that one run or the shards of a campaign. A part that `plan`
//! measured has a ledger, which is its records replayed. A part imported from another tool has claims instead.
//! A limit is a warning about what the run's figures cannot show.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use crate::campaign::Ledger;
use crate::format::{ImportSource, InputName, Machine, RunLabels, Warning};
use crate::import::Claims;
use crate::util::{Sha256, text};
use crate::verify::RunSet;

/// A run, or a campaign of shards, apart from its cases.
#[derive(Clone, Serialize)]
pub struct ReportedRun {
    pub campaign: String,
    /// The name that tells this run from the other runs of the report.
    pub label: String,
    /// The name of the run's folder, without the folders above it, which a shared report should not reveal.
    #[serde(skip)]
    pub folder: String,
    /// The run hash, or `None` until every shard is there and sealed.
    pub run_hash: Option<Sha256>,
    /// The time at which the earliest shard started, or at which the results were imported.
    pub started: Option<String>,
    /// The machine of the first shard, or `None` for imported results.
    pub host: Option<Machine>,
    /// The source of imported results, or `None` if `plan` measured them.
    pub imported: Option<ImportSource>,
    pub missing_shards: Vec<u32>,
    /// What the user said about the run with `--label`.
    pub labels: RunLabels,
    pub notes: Vec<String>,
    /// Warnings about what the run's figures cannot show.
    pub limits: Vec<Warning>,
    /// A summary of each input's pin, by the input's name.
    pub pins: BTreeMap<String, String>,
    /// The SHA-256 of each model that is a single file, by the input's name. `sha256sum` gives the same.
    #[serde(skip)]
    file_digests: BTreeMap<String, (String, Sha256)>,
}

/// The codes of the limits that are particular to a run, and are always shown in full. The others are its standing
/// caveats, which every run of its kind has.
const PARTICULAR_LIMITS: [&str; 5] = ["imported", "missing-shard", "several-machines", "resumed", "replayed-winners"];

impl ReportedRun {
    /// Describes a run. Its label is its campaign's name until [`assign_labels`] chooses one.
    pub fn new(run_set: &RunSet) -> Self {
        let first_part = &run_set.parts[0];
        let claims = first_part.claims.as_ref();
        let ledgers: Vec<&Ledger> = run_set.parts.iter().filter_map(|part| part.ledger()).collect();

        let mut host = None;
        let mut imported = None;
        let mut notes = Vec::new();
        if let Some(claims) = claims {
            imported = Some(claims.start.imported.clone());
            notes.extend(claims.notes());
        }
        if let Some(ledger) = ledgers.first() {
            host = Some(ledger.start.host.clone());
            notes.extend_from_slice(&ledger.graph.notes);
        }

        Self {
            campaign: first_part.campaign_name().to_owned(),
            label: first_part.campaign_name().to_owned(),
            folder: folder_name(&run_set.path).unwrap_or("RUN".to_owned()),
            run_hash: run_set.hash(),
            started: run_set.started(),
            host,
            imported,
            missing_shards: run_set.missing_shards.clone(),
            labels: first_part.run_labels(),
            notes,
            limits: collect_limits(run_set, &ledgers),
            pins: summarise_pins(run_set),
            file_digests: ledgers.iter().flat_map(|ledger| single_file_models(ledger)).collect(),
        }
    }

    /// Returns the command with which a reader can check the run, or `None` if it is unsealed or lacks a shard.
    pub fn verify_command(&self) -> Option<String> {
        let run_hash = self.run_hash?;
        let folder = text::shell_quoted(std::slice::from_ref(&self.folder));
        Some(format!("plan verify {folder} --expect {run_hash}"))
    }

    pub fn describe_labels(&self) -> Option<String> {
        describe_labels(&self.labels)
    }

    /// Describes an input's pin for people. A model of one file gets that file's SHA-256, in place of the pin's digest.
    pub fn describe_pin(&self, input: &str) -> Option<String> {
        match self.file_digests.get(input) {
            Some((summary, sha256)) => Some(format!("{summary} (SHA-256 {sha256})")),
            None => self.pins.get(input).cloned(),
        }
    }

    /// Lists each input with its pin. An imported run has only statements, which are left out.
    pub fn described_pins(&self) -> Vec<(String, String)> {
        let inputs = self.pins.keys().filter(|_| self.imported.is_none());
        // An input's name comes with backticks, as in "engine `up`", which a list does without.
        inputs.filter_map(|input| Some((input.replace('`', ""), self.describe_pin(input)?))).collect()
    }

    /// Returns the sentences that a reader must see before any figure, such as that the run lacks a shard.
    pub fn notices(&self) -> Vec<&str> {
        let particular = self.limits.iter().filter(|limit| PARTICULAR_LIMITS.contains(&limit.code.as_str()));
        let mut notices = Vec::from_iter(particular.map(|limit| limit.message.as_str()));
        if self.run_hash.is_none() {
            notices.push("The run is not sealed; these are the launches that finished.");
        }
        notices
    }

    pub fn standing_caveats(&self) -> Vec<&Warning> {
        self.limits.iter().filter(|limit| !PARTICULAR_LIMITS.contains(&limit.code.as_str())).collect()
    }

    /// Returns the day on which the run began, such as `2025-01-31`.
    pub fn date(&self) -> Option<&str> {
        self.started.as_deref()?.get(.."2025-01-31".len())
    }
}

/// Lists a run's labels as `KEY=VALUE`, or returns `None` if it has none.
pub fn describe_labels(labels: &RunLabels) -> Option<String> {
    let labels: Vec<String> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    if labels.is_empty() { None } else { Some(labels.join(" ")) }
}

/// Shortens a record's time to the form `2025-01-31 23:59`.
pub fn to_the_minute(time: &str) -> String {
    time.chars().take("2025-01-31T23:59".len()).collect::<String>().replace('T', " ")
}

/// Gives each run a label that no other run has.
pub fn assign_labels(runs: &mut [ReportedRun]) {
    let labels = distinct_labels(runs);
    for (run, label) in runs.iter_mut().zip(labels) {
        run.label = label;
    }
}

/// Returns one label for each run: the names of their campaigns if those all differ, or else of their machines, or else
/// of their folders. Failing all three, the runs are numbered.
fn distinct_labels(runs: &[ReportedRun]) -> Vec<String> {
    let mut campaigns = Vec::new();
    let mut machines = Vec::new();
    let mut folders = Vec::new();
    let mut numbered = Vec::new();
    for (position, run) in runs.iter().enumerate() {
        campaigns.push(run.campaign.clone());
        // An imported run has no machine. The list is then too short, and is passed over below.
        if let Some(host) = &run.host {
            machines.push(host.topology.name.clone());
        }
        folders.push(run.folder.clone());
        numbered.push(format!("{} #{}", run.campaign, position + 1));
    }

    for labels in [campaigns, machines, folders] {
        let distinct: BTreeSet<&String> = labels.iter().collect();
        if distinct.len() == runs.len() {
            return labels;
        }
    }
    numbered
}

/// Returns the last component of a path once `.`, `..` and links are resolved. Returns `None` if the path cannot be
/// resolved, or is the root.
fn folder_name(path: &Path) -> Option<String> {
    let resolved = path.canonicalize().ok()?;
    Some(resolved.file_name()?.to_string_lossy().into_owned())
}

/// Returns the limits that the shards recorded and those that only show in the whole run, sorted and each once.
fn collect_limits(run_set: &RunSet, ledgers: &[&Ledger]) -> Vec<Warning> {
    let mut limits = Vec::new();
    for ledger in ledgers {
        limits.extend_from_slice(&ledger.start.limits);
    }
    if ledgers.iter().any(|ledger| first_machine_name(ledger) != first_machine_name(ledgers[0])) {
        let message = "Shards ran on different machines; compare cases only within one.";
        limits.push(Warning::new("several-machines", message));
    }
    if let Some(limit) = resumed_limit(ledgers) {
        limits.push(limit);
    }
    if let Some(claims) = &run_set.parts[0].claims {
        limits.push(imported_limit(claims));
    }
    if let Some(missing) = run_set.describe_missing_shards() {
        limits.push(Warning::new("missing-shard", format!("The campaign is not whole: {missing}.")));
    }
    limits.sort();
    limits.dedup();
    limits
}

/// Returns the name of the machine on which a run or shard started. It may have been resumed on another.
fn first_machine_name(ledger: &Ledger) -> &str {
    &ledger.start.host.topology.name
}

/// Returns a warning that says how often the run was resumed, or `None` if it never was.
fn resumed_limit(ledgers: &[&Ledger]) -> Option<Warning> {
    let mut resume_count = 0;
    let mut changed_machine = false;
    for ledger in ledgers {
        for machine_name in &ledger.resumed_on {
            resume_count += 1;
            if machine_name != first_machine_name(ledger) {
                changed_machine = true;
            }
        }
    }
    if resume_count == 0 {
        return None;
    }

    let times = text::counted(resume_count, "time");
    let place = if changed_machine { ", on another machine of the same hardware" } else { "" };
    let message = format!("The run was resumed {times}{place}, so its launches were not made in one stretch.");
    Some(Warning::new("resumed", message))
}

/// Returns the warning that the figures are another tool's.
fn imported_limit(claims: &Claims) -> Warning {
    let source = &claims.start.imported;
    let contradictions = text::counted(claims.audit().contradictions.len(), "contradiction");
    let mut message =
        format!("These figures are {source}; plan did not measure them, and its audit finds {contradictions}.");
    if !claims.reading_warnings().is_empty() {
        message += " Parts of the file were left out or may be misread, which `plan verify` lists.";
    }
    Warning::new("imported", message)
}

fn single_file_models(ledger: &Ledger) -> Vec<(String, (String, Sha256))> {
    let mut models = Vec::new();
    for (name, pin) in &ledger.graph.pins.models {
        if let [file] = pin.files() {
            models.push((InputName::Model(name.clone()).to_string(), (pin.summary(), file.sha256)));
        }
    }
    models
}

/// Returns a line about each input's pin, by the input's name.
fn summarise_pins(run_set: &RunSet) -> BTreeMap<String, String> {
    let is_imported = run_set.parts[0].claims.is_some();
    let mut pins = BTreeMap::new();
    for part in &run_set.parts {
        for (input, (summary, content_digest)) in part.pins() {
            if is_imported {
                // An imported pin is only a statement, so `plan` has no digest of the input's content.
                pins.insert(input, summary);
            } else {
                pins.insert(input, format!("{summary} (digest {})", content_digest.short()));
            }
        }
    }
    pins
}
