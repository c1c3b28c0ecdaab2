//! The steps of `plan run`: load the project, have its cases measured, and judge the results.

use std::path::PathBuf;

use super::local::run_locally;
use super::options::{RunOptions, RunPlace};
use super::slurm::submit_campaign;
use crate::app::finished_run::{RunBaseline, read_and_show};
use crate::app::folders;
use crate::app::project::{Project, ProjectOptions};
use crate::app::user::User;
use crate::compare::golden::OpenedSide;
use crate::format::Verdict;
use crate::util::{Error, Result};
use crate::verify::RunSet;

pub enum RunOutcome {
    /// The campaign was handed to Slurm and not waited for, so there are no results yet.
    Submitted,
    Finished(Verdict),
}

/// Runs a plan here or submits it to Slurm, after locking the inputs that have no pin yet. Unless the jobs are not
/// waited for, the user is then shown the results, and their diff against `options.golden` if that is given.
pub fn run(plan: &ProjectOptions, options: &RunOptions, user: &dyn User) -> Result<RunOutcome> {
    let project = Project::load(plan, user)?;
    let golden = match &options.golden {
        Some(path) => Some(OpenedSide::open(path)?),
        None => None,
    };
    // A Slurm job is given the fingerprint, a digest of the plan and its pins, from the time of its submission.
    if let Some(submitted) = options.submitted_fingerprint
        && submitted != project.fingerprint(&project.manifest)?
    {
        return Err(Error::invalid("the plan or its manifest changed after the campaign was submitted")
            .help("undo the change, and submit again with --slurm --resume"));
    }
    if golden.is_some() && matches!(options.place, RunPlace::Slurm { wait: false }) {
        return Err(Error::invalid("--golden needs the results, which --slurm does not wait for").help("add --wait"));
    }

    let campaign_folder = chosen_folder(&project, options)?;
    let results_folder = match options.place {
        RunPlace::ThisMachine { shard } => run_locally(&project, options, shard, campaign_folder, user)?,
        RunPlace::Slurm { wait } => {
            let folder = submit_campaign(&project, plan, options, wait, campaign_folder, user)?;
            if !wait {
                return Ok(RunOutcome::Submitted);
            }
            folder
        }
    };

    let baseline =
        golden.as_ref().map(|golden| RunBaseline { side: golden.into(), rules: &options.rules, is_repeated: false });
    Ok(RunOutcome::Finished(read_and_show(&results_folder, baseline, user)?))
}

/// Runs a plan that a command has written, on this machine, and returns the verified run.
pub fn run_written_plan(project: &Project<'_>, options: &RunOptions, user: &dyn User) -> Result<RunSet> {
    let folder = run_locally(project, options, None, chosen_folder(project, options)?, user)?;
    user.say(&format!("the run is in {}", folder.display()));
    RunSet::open(&folder)
}

/// Returns the campaign's folder, or `None` if it is to be a new one.
fn chosen_folder(project: &Project<'_>, options: &RunOptions) -> Result<Option<PathBuf>> {
    match &options.out {
        Some(out) => Ok(Some(out.clone())),
        None if options.resume => folders::latest_run_folder(&project.name).map(Some),
        None => Ok(None),
    }
}
