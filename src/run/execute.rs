//! Making a run from its first record to its seal. Nothing is written until every input has passed its check.
//!
//! A run's *subset* is the cases that `--only` and `--shard` choose. A *config* is one way to run a case: a `best-of`
//! case has one for each candidate, and any other case has just one.

use std::collections::BTreeMap;
use std::path::Path;

use super::checked_inputs::CheckedInputs;
use super::endpoint;
use super::existing_run::StoppedRun;
use super::input_watch::InputWatch;
use super::journal::Journal;
use super::launcher::{LaunchResources, Launcher};
use super::{ExistingRun, Observer, RunRequest, anonymous, preflight, quality_checks, resume, steps};
use crate::archive::{RunFolder, RunWriter};
use crate::campaign::{self, Ledger, limits};
use crate::format::{
    self, ANALYSIS_VERSION, Case, CaseConfig, CaseId, CitedFiles, Integrity, Interrupt, Machine, NEWEST_RUN_FORMAT,
    PLAIN_RUN_FORMAT, Record, Resume, RunStart, Runner, Skip, Warning,
};
use crate::inputs::InputStore;
use crate::process::{self, stop};
use crate::telemetry;
use crate::util::{Error, Exit, Result, text};

/// Runs the request's campaign, or goes on with the stopped run in `existing` if nothing about it has changed.
pub fn execute(
    mut request: RunRequest<'_>,
    existing: ExistingRun,
    store: &mut InputStore<'_>,
    observer: &dyn Observer,
) -> Result<()> {
    let machine = telemetry::describe_machine(request.host);
    if let Some(identity) = request.secrets.identity.clone() {
        anonymous::hide_home_in_plan(&mut request, &identity)?;
    }
    if let ExistingRun::Stopped(stopped) = &existing
        && let Some(begun) = &stopped.begun
    {
        resume::check_unchanged(begun, &request, &machine)?;
        // The run goes on as it was compiled, even if this release would fill in other defaults.
        request.graph = begun.graph.clone();
        request.subset = begun.campaign.ledger().start.subset.clone();
    }

    let mut cases = CasesToRun::new(&request, existing.ledger());
    // The pinned sizes already rule some cases out, which spares downloading their models.
    cases.skip_unfit(store);
    // A run that has begun goes on with the GPUs that it began with.
    if existing.ledger().is_none() {
        super::given_gpus::require_within_given(&cases.configs(), &machine)?;
    }
    // The secrets that the plan does not hold itself are read from the environment.
    let secrets = request.secrets.clone().completed(cases.configs())?;
    endpoint::check_access(&cases.configs(), request.inputs, &secrets)?;
    let attachments = start_attachments(&request);
    for (role, content) in &attachments {
        secrets.refuse_in(&format!("the {role}"), content)?;
    }
    secrets.refuse_in("the paths of the inputs", &text::to_json(&request.inputs.locations()))?;

    let mut watch = InputWatch::default();
    let checked = CheckedInputs::prepare(&request.graph, &cases.configs(), store, &mut watch)?;
    // Now that the models are here, their headers say how much memory a context takes.
    cases.skip_unfit(store);
    let mut opening_records = integrity_records(&request, &checked);
    opening_records.extend(cases.skip_records());
    let together = preflight::phases_loaded_together(&request.graph, request.host, !machine.gpus.is_empty(), store);
    let mut caveats =
        limits::for_run(&cases.configs(), &machine, request.rerun.as_ref(), telemetry::can_read_cpu_energy());
    caveats.extend(limits::of_taking_turns(&together));
    let mut start = secrets.scrub_all(start_record(&request, machine, caveats, together));
    if let Some(identity) = &secrets.identity {
        anonymous::hide_in_start(&mut start, identity);
    }

    let RunRequest { host, inputs, cache, .. } = request;
    let resources = LaunchResources { host, inputs, cache, checked, secrets, seed: request.graph.seed };
    quality_checks::check(&cases.configs(), &request.graph, &resources)?;

    // From here on a signal is recorded before the program ends.
    stop::defer();
    let RunRequest { graph, out, .. } = request;
    let opening = Opening { start, graph: graph.into_value(), attachments, records: opening_records };
    let recorded = match opening.write(existing, &out, observer) {
        Ok(journal) => measure_and_seal(journal, Launcher::new(&resources, watch), store),
        Err(error) => Err(error),
    };
    recorded.map_err(|error| with_resume_hint(error, &out))
}

/// Takes every step and seals the run. If a signal stops it, that is recorded instead.
fn measure_and_seal(mut journal: Journal<'_>, launcher: Launcher<'_>, store: &mut InputStore<'_>) -> Result<()> {
    let Err(error) = steps::take_all(launcher, &mut journal, store) else { return journal.seal() };
    if let Exit::Signal(signal) = error.exit {
        journal.record(Record::Interrupt(Interrupt { signal }))?;
    }
    Err(error)
}

/// Tells the user how to go on, if anything of the run has been written.
fn with_resume_hint(error: Error, out: &Path) -> Error {
    if !RunFolder(out.to_owned()).records().exists() {
        return error;
    }
    let hint = format!("the finished work is in {}; add --resume to go on", out.display());
    let help = match &error.help {
        Some(help) => format!("{help}\n{hint}"),
        None => hint,
    };
    error.help(help)
}

/// The cases of the run's subset, and which of them are left out.
struct CasesToRun<'a> {
    request: &'a RunRequest<'a>,
    /// The ledger of the run so far, if it is being resumed.
    earlier: Option<&'a Ledger>,
    planned: Vec<&'a Case>,
    skip_reasons: BTreeMap<CaseId, String>,
}

impl<'a> CasesToRun<'a> {
    /// Takes the cases of the subset, and leaves out what the plan skips and, in a rerun, what the original skipped.
    fn new(request: &'a RunRequest<'a>, earlier: Option<&'a Ledger>) -> Self {
        let chosen = request.subset.case_ids(&request.graph.cases);
        let planned = Vec::from_iter(request.graph.cases.iter().filter(|case| chosen.contains(&case.id)));
        let mut skip_reasons = BTreeMap::new();
        if let Some(origin) = &request.rerun {
            for case in &origin.skipped {
                skip_reasons.insert(*case, "it was skipped in the run that this one repeats".to_owned());
            }
        }
        for case in &planned {
            if let Some(reason) = &case.skipped {
                skip_reasons.insert(case.id, reason.clone());
            }
        }
        Self { request, earlier, planned, skip_reasons }
    }

    /// Under `--skip-unfit`, leaves out the cases that cannot fit in memory by what is known of their models now.
    fn skip_unfit(&mut self, store: &InputStore<'_>) {
        if self.request.skip_unfit {
            for (case, reason) in preflight::cases_that_cannot_fit(&self.request.graph, self.request.host, store) {
                self.skip_reasons.insert(case.id, reason);
            }
        }
    }

    /// The configs of all cases that are not left out.
    fn configs(&self) -> Vec<&'a CaseConfig> {
        let mut configs = Vec::new();
        for case in &self.planned {
            let was_skipped_earlier = self.earlier.is_some_and(|ledger| ledger.is_skipped(case.id));
            if !was_skipped_earlier && !self.skip_reasons.contains_key(&case.id) {
                configs.extend(case.configs());
            }
        }
        configs
    }

    /// A `skip` record for each case that is left out, unless the run so far has already launched or skipped it.
    fn skip_records(&self) -> Vec<Record> {
        let mut records = Vec::new();
        for case in &self.planned {
            if let Some(reason) = self.skip_reasons.get(&case.id)
                && self.earlier.is_none_or(|ledger| ledger.is_untouched(case.id))
            {
                records.push(Record::Skip(Skip { case: case.id, reason: reason.clone() }));
            }
        }
        records
    }
}

/// An `integrity` record for each checked input, which says that it was found to match its pin.
fn integrity_records(request: &RunRequest<'_>, checked: &CheckedInputs) -> Vec<Record> {
    let mut records = Vec::new();
    for input in &checked.inputs {
        if let Some(pin) = request.graph.pins.digest(input) {
            let built = checked.built.get(input).cloned().unwrap_or_default();
            records.push(Record::Integrity(Integrity { item: input.clone(), pin, built }));
        }
    }
    records
}

/// The texts that the start record cites, each with its role.
fn start_attachments(request: &RunRequest<'_>) -> Vec<(String, String)> {
    let mut attachments = vec![
        ("plan".to_owned(), request.plan_text.clone()),
        ("manifest".to_owned(), request.manifest_text.clone()),
        ("graph".to_owned(), request.graph.json().to_owned()),
    ];
    attachments.extend(request.inputs.attachments());
    attachments
}

/// The start record, which does not cite its attachments yet.
fn start_record(request: &RunRequest<'_>, host: Machine, limits: Vec<Warning>, together: Vec<String>) -> RunStart {
    // These are the features that a reader of the run must know. A run that needs none keeps the oldest format.
    let requires = format::required_features(&request.graph, campaign::choose_policy(&request.graph));
    RunStart {
        format: if requires.is_empty() { PLAIN_RUN_FORMAT } else { NEWEST_RUN_FORMAT },
        requires,
        analysis: ANALYSIS_VERSION,
        runner: Runner::current(),
        campaign: request.name.to_owned(),
        host,
        notes: request.graph.notes.clone(),
        limits,
        subset: request.subset.clone(),
        variables: request.variables.clone(),
        inputs: request.inputs.locations(),
        steering: process::steering_environment(),
        rerun: request.rerun.clone(),
        together,
        labels: request.labels.clone(),
        anonymous: false,
        files: CitedFiles::new(),
    }
}

/// What is written before the first launch.
struct Opening {
    start: RunStart,
    graph: format::Graph,
    /// The start record's attachments, each with its role.
    attachments: Vec<(String, String)>,
    /// The `integrity` and `skip` records.
    records: Vec<Record>,
}

impl Opening {
    /// Writes a `start` record, or a `resume` record if the run has been begun, and then the other opening records.
    fn write<'o>(mut self, existing: ExistingRun, out: &Path, observer: &'o dyn Observer) -> Result<Journal<'o>> {
        let (writer, torn_tail, begun) = match existing {
            ExistingRun::Stopped(stopped) => {
                let StoppedRun { mut writer, end, begun } = *stopped;
                // The torn tail is what follows the last whole record. It is cut from the chain, and attached.
                let torn_tail = writer.continue_after(end)?;
                (writer, torn_tail, begun)
            }
            // A sealed run is never passed in, and `create` would refuse its folder.
            ExistingRun::Nothing | ExistingRun::Sealed => (RunWriter::create(out)?, Vec::new(), None),
        };
        let mut files = CitedFiles::new();
        if !torn_tail.is_empty() {
            files.insert("torn".to_owned(), writer.attach(&torn_tail)?);
        }

        let mut journal = if let Some(begun) = begun {
            let torn_bytes = torn_tail.len() as u64;
            let resume = Resume { runner: self.start.runner, host: self.start.host, torn_bytes, files };
            Journal::resume(writer, begun.campaign, resume, observer)?
        } else {
            for (role, content) in self.attachments {
                files.insert(role, writer.attach(content.as_bytes())?);
            }
            self.start.files = files;
            Journal::begin(writer, self.start, self.graph, observer)?
        };
        for record in self.records {
            journal.record(record)?;
        }
        Ok(journal)
    }
}
