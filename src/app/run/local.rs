//! Running a campaign, or one shard of it, on this machine.

use std::path::{Path, PathBuf};

use super::needed_inputs::NeededInputs;
use super::options::{RunOptions, ShardNumber};
use super::subset;
use crate::app::folders;
use crate::app::project::{CompiledProject, Project};
use crate::app::user::User;
use crate::archive::{RunFolder, RunWriter};
use crate::format::Stored;
use crate::run::{self, ExistingRun, MachineLock, RunRequest, anonymous, preflight};
use crate::util::Result;
use crate::util::anonymous::Identity;

/// Measures the chosen cases, or those that a stopped run has left, and returns the run's folder.
///
/// If `campaign_folder` is `None`, the run goes into a new folder in `runs/`.
pub fn run_locally(
    project: &Project<'_>,
    options: &RunOptions,
    shard: Option<ShardNumber>,
    campaign_folder: Option<PathBuf>,
    user: &dyn User,
) -> Result<PathBuf> {
    let mut existing = ExistingRun::Nothing;
    if let Some(campaign_folder) = &campaign_folder {
        if let Some(shard) = shard {
            subset::require_only_shards(campaign_folder, shard.total)?;
        }
        let folder = run_folder(campaign_folder, shard);
        existing = find_existing_run(&folder, options)?;
        if matches!(existing, ExistingRun::Sealed) {
            user.say("the run is sealed, so there is nothing to resume");
            return Ok(folder);
        }
    }

    // A resumed run keeps the `--only` patterns that it began with, unless new ones are given.
    let only = match existing.ledger() {
        Some(ledger) if options.only.is_empty() => ledger.start.subset.only.clone(),
        _ => options.only.clone(),
    };
    let host = crate::host::detect()?;
    let mut store = project.input_store(&host);
    let needed = NeededInputs::find(project, options, &only, &host, &store)?;

    // The machine is locked before the inputs are prepared, since deriving and hashing them would disturb the timings
    // of another campaign. It stays locked until this function returns.
    let _machine_lock = MachineLock::wait(user)?;
    // Another process may have written to the folder while this one waited.
    if matches!(existing, ExistingRun::Nothing)
        && let Some(campaign_folder) = &campaign_folder
    {
        existing = find_existing_run(&run_folder(campaign_folder, shard), options)?;
    }

    let pins = needed.lock_unpinned(project, &mut store)?;
    let CompiledProject { graph, warnings } = project.compile(&pins.usable_pins, &host, options.skip_unfit)?;
    project.show_warnings(&warnings);
    for warning in preflight::warnings(&graph, &host, &store) {
        user.warn(&warning.message);
    }

    let campaign_folder = campaign_folder.unwrap_or_else(|| folders::new_run_folder(&project.name));
    let folder = run_folder(&campaign_folder, shard);
    let subset = subset::choose_subset(&graph, &only, shard, &project.plan.split_by, &campaign_folder)?;
    let identity = options.anonymous.then(|| Identity::current(&host.name));
    let mut secrets = project.secrets.clone();
    secrets.identity.clone_from(&identity);
    let request = RunRequest {
        name: &project.name,
        subset,
        graph: Stored::new(graph),
        pins: &pins.usable_pins,
        host: &host,
        inputs: &project.inputs,
        cache: &project.cache,
        skip_unfit: options.skip_unfit,
        variables: project.plan.variables.clone(),
        labels: options.labels.clone(),
        plan_text: project.file.text.clone(),
        manifest_text: pins.manifest.to_manifest(),
        rerun: None,
        secrets,
        out: folder.clone(),
    };
    // Another process may have finished the run while this one waited for the machine.
    if !matches!(existing, ExistingRun::Sealed) {
        run::execute(request, existing, &mut store, user)?;
    }
    if let Some(identity) = &identity
        && let Some(warning) = anonymous::find_leftovers(&folder, identity)?
    {
        user.warn(&warning);
    }
    Ok(folder)
}

/// Returns the folder that the run is written to. A shard has a folder of its own within the campaign's.
fn run_folder(campaign_folder: &Path, shard: Option<ShardNumber>) -> PathBuf {
    match shard {
        Some(shard) => RunFolder::of_shard(campaign_folder, shard.number, shard.total).0,
        None => campaign_folder.to_owned(),
    }
}

/// When resuming, verifies and returns what the folder holds, and becomes the only writer of a stopped run.
/// Otherwise it fails unless the folder is free for a new run.
fn find_existing_run(folder: &Path, options: &RunOptions) -> Result<ExistingRun> {
    if options.resume {
        return ExistingRun::at(folder);
    }
    RunWriter::check_free(folder)?;
    Ok(ExistingRun::Nothing)
}
