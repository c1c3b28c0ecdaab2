//! Walking a graph: preparation, launches, summaries and the seal.
//!
//! Everything that happens becomes a record, and the display sees only those.

mod bench;
mod checked;
mod cooldown;
mod journal;
mod launch;
mod limits;
mod order;
mod page_cache;
pub mod preflight;
mod program;
mod replay;
mod secrets;
mod served;
mod server;
mod tool;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use checked::Checked;
use journal::Journal;
pub use journal::Observer;
pub use replay::Replay;
pub use secrets::Secrets;

use crate::analysis;
use crate::domain::{Exit, FORMAT, Result, Sha256, Warning};
use crate::graph::Graph;
use crate::host::Host;
use crate::ledger::Ledger;
use crate::manifest::{Cache, Inputs, Store, hashing};
use crate::process::stop;
use crate::record::{Files, Integrity, Interrupt, Record, Rerun, Runner, Skip, Start, Subset, Writer};
use crate::telemetry::Machine;

pub struct Campaign<'a> {
    pub name: &'a str,
    pub graph: Graph,
    pub host: &'a Host,
    pub inputs: &'a Inputs,
    pub cache: &'a Cache,
    pub subset: Subset,
    pub skip_unfit: bool,
    pub variables: BTreeMap<String, String>,
    pub plan_text: &'a str,
    pub manifest_text: String,
    pub rerun: Option<Rerun>,
    pub out: PathBuf,
}

/// Returns the results and the run hash. Nothing is written until every input has passed its check.
pub fn execute(campaign: Campaign<'_>, store: &mut Store<'_>, observer: &dyn Observer) -> Result<(Ledger, Sha256)> {
    let graph = &campaign.graph;
    let chosen: Option<BTreeSet<_>> = campaign.subset.cases.as_ref().map(|ids| ids.iter().copied().collect());
    let planned: Vec<_> =
        graph.cases.iter().filter(|case| chosen.as_ref().is_none_or(|ids| ids.contains(&case.id))).collect();
    let mut skips: BTreeMap<_, _> = planned.iter().filter_map(|case| Some((case.id, case.skipped.clone()?))).collect();
    for case in campaign.rerun.iter().flat_map(|rerun| &rerun.skipped) {
        skips.entry(*case).or_insert("it was skipped in the run that this one repeats".to_owned());
    }
    let mut skip_unfit = |store: &Store<'_>| {
        let unfit = if campaign.skip_unfit { preflight::unfit(graph, campaign.host, store) } else { Vec::new() };
        skips.extend(unfit.into_iter().map(|(case, reason)| (case.id, reason)));
        planned.iter().filter(|case| !skips.contains_key(&case.id)).flat_map(|case| case.configs()).collect::<Vec<_>>()
    };
    // Once by pinned sizes, to spare the download, and once more by the headers.
    let configs = skip_unfit(store);
    let secrets = Secrets::read(configs.iter().copied())?;
    let mut watch = watch::Watch::default();
    let checked = Checked::prepare(graph, &configs, store, &mut watch)?;
    let machine = Machine::describe(campaign.host);
    let mut limits = limits::of(&skip_unfit(store), &machine);
    if let Some(rerun) = campaign.rerun.as_ref().filter(|rerun| !rerun.choices.is_empty()) {
        limits.push(Warning::new(
            "replayed-winners",
            format!("The best-of winners are those of the run {}, and may not lead in this one.", rerun.of),
        ));
    }

    let integrity = checked
        .items
        .iter()
        .filter_map(|item| Some(Record::Integrity(Integrity { pin: graph.pins.digest(item)?, item: item.clone() })));
    let skips =
        planned.iter().filter_map(|case| Some(Record::Skip(Skip { case: case.id, reason: skips.remove(&case.id)? })));
    let opening: Vec<Record> = integrity.chain(skips).collect();

    stop::defer();
    let writer = Writer::create(&campaign.out)?;
    let start = start_record(&campaign, machine, limits, &writer)?;
    let mut journal = Journal::begin(writer, start, campaign.graph, observer)?;
    opening.into_iter().try_for_each(|record| journal.record(record))?;

    let mut launcher = launch::Launcher::new(campaign.host, campaign.inputs, campaign.cache, checked, watch, secrets);
    if let Err(error) = walk(&mut launcher, &mut journal, store) {
        if let Exit::Signal(signal) = error.exit {
            journal.record(Record::Interrupt(Interrupt { signal }))?;
            return Err(error.help(format!(
                "the finished launches are in {}, unsealed; `plan report` shows them",
                campaign.out.display()
            )));
        }
        return Err(error);
    }
    journal.seal()
}

fn walk(launcher: &mut launch::Launcher<'_>, journal: &mut Journal<'_>, store: &mut Store<'_>) -> Result<()> {
    loop {
        let Some(launch) = journal.ledger.pending().next() else { return Ok(()) };
        match launch.cases.iter().find(|position| journal.ledger.is_undecided(**position)) {
            Some(position) => journal.record(Record::Selection(journal.ledger.select(*position)))?,
            None => launcher.launch(&launch, journal, store)?,
        }
    }
}

fn start_record(campaign: &Campaign<'_>, host: Machine, limits: Vec<Warning>, writer: &Writer) -> Result<Start> {
    let mut files = Files::new();
    let texts =
        [("plan", campaign.plan_text), ("manifest", &campaign.manifest_text), ("graph", &campaign.graph.to_json())];
    for (role, text) in texts {
        files.insert(role.to_owned(), writer.attach(text.as_bytes())?);
    }
    for (model, script) in &campaign.inputs.scripts {
        files.insert(format!("script:{model}"), writer.attach(script.as_bytes())?);
    }
    for (path, suite) in &campaign.inputs.suites {
        files.insert(format!("suite:{path}"), writer.attach(suite.to_lines().as_bytes())?);
    }
    Ok(Start {
        format: FORMAT,
        analysis: analysis::VERSION,
        runner: Runner {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            sha256: hashing::sha256("/proc/self/exe".as_ref()).ok().map(|(digest, _)| digest),
        },
        campaign: campaign.name.to_owned(),
        host,
        notes: campaign.graph.notes.clone(),
        limits,
        subset: campaign.subset.clone(),
        variables: campaign.variables.clone(),
        inputs: campaign.inputs.clone(),
        rerun: campaign.rerun.clone(),
        files,
    })
}
