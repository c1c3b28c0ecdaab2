//! `plan run --slurm`: submitting a campaign as job arrays, with one task for each shard.
//!
//! Each task calls `plan run --resume --shard`, so a task that Slurm requeues goes on where it stopped. Best-of cases
//! repeat the winners among other cases, so they form a last shard that is submitted to start after the others.
//! A stage is the shards of one job array: first all the ordinary shards, and then that best-of shard.

use std::path::{Path, PathBuf};

use super::needed_inputs::NeededInputs;
use super::options::RunOptions;
use super::sbatch::{self, JOB_SCRIPT};
use super::subset;
use crate::app::folders;
use crate::app::project::{Project, ProjectOptions};
use crate::app::user::{EarlyResult, User};
use crate::archive::{RunFolder, RunWriter};
use crate::compile::Split;
use crate::compile::choose_cases;
use crate::format::CpuSet;
use crate::process::GPU_COUNT_VARIABLE;
use crate::util::{Context, Error, Result, Sha256, files, text};

/// The most shards that run side by side, unless the plan says otherwise. Slurm's usual `MaxArraySize` allows no
/// higher index.
const DEFAULT_MOST_SHARDS: u32 = 999;

/// The file that lists the id of every job that was submitted for the campaign, one on each line.
const JOB_LIST: &str = "jobs";

/// Locks and fetches the inputs, submits the shards that are not sealed yet, and returns the campaign's folder.
/// It fails if a job of an earlier submission has not ended, or if that submission had other arguments.
///
/// If `campaign_folder` is `None`, it is a new folder in `runs/`. With `wait`, this returns when the jobs have ended.
pub fn submit_campaign(
    project: &Project<'_>,
    plan: &ProjectOptions,
    options: &RunOptions,
    wait: bool,
    campaign_folder: Option<PathBuf>,
    user: &dyn User,
) -> Result<PathBuf> {
    let sbatch_program = sbatch::find_sbatch()?;
    let campaign_folder = campaign_folder.unwrap_or_else(|| folders::new_run_folder(&project.name));
    if !options.resume {
        RunWriter::check_free(&campaign_folder)?;
    }

    let host = crate::host::detect()?;
    let mut store = project.input_store(&host);
    let needed = NeededInputs::find(project, options, &options.only, &host, &store)?;
    let locked = needed.lock_unpinned(project, &mut store)?;
    // Compute nodes often cannot reach the model hub, so everything is fetched here.
    needed.fetch_all(&locked.usable_pins, &mut store)?;

    let cases = choose_cases(&needed.graph_before_locking, &options.only)?;
    // Each job compares this digest of the plan and its pins with its own, and refuses to run if they differ.
    let fingerprint = project.fingerprint(&locked.manifest)?;
    let split = Split::of(&needed.graph_before_locking, &cases, &project.plan.split_by);
    let absolute_folder = std::path::absolute(&campaign_folder).cannot("resolve", &campaign_folder)?;
    let submission = SlurmSubmission {
        sbatch_program,
        sbatch_options: sbatch::campaign_options(&project.plan.slurm, &project.name),
        slurm_folder: absolute_folder.join("slurm"),
        campaign_folder: absolute_folder,
        total_shards: split.count(project.plan.slurm.most_shards.unwrap_or(DEFAULT_MOST_SHARDS)),
        has_best_of_shard: split.confirms(),
        wait,
    };

    let script = submission.job_script(project, plan, options, fingerprint)?;
    // Before the first submission there is no list of jobs, which reads as an empty one.
    let earlier_job_ids = std::fs::read_to_string(submission.slurm_folder.join(JOB_LIST)).unwrap_or_default();
    sbatch::require_jobs_ended(&earlier_job_ids, &submission.slurm_folder)?;
    if !earlier_job_ids.is_empty() {
        submission.require_same_arguments_as_before(&script)?;
    }
    subset::require_only_shards(&submission.campaign_folder, submission.total_shards)?;
    files::write_atomically(&submission.slurm_folder.join(JOB_SCRIPT), script.as_bytes())?;
    submission.submit_unsealed_shards(earlier_job_ids, user)?;
    Ok(campaign_folder)
}

/// What is needed to hand one campaign to Slurm.
struct SlurmSubmission {
    sbatch_program: PathBuf,
    /// The options that all of the campaign's jobs share.
    sbatch_options: Vec<String>,
    /// The absolute path of the folder that holds the shards.
    campaign_folder: PathBuf,
    /// The folder, within the campaign's, for the job script, the list of jobs and their logs.
    slurm_folder: PathBuf,
    total_shards: u32,
    /// Whether the last shard holds best-of cases, and so must start after the others have ended.
    has_best_of_shard: bool,
    /// Whether to wait until the last job has ended.
    wait: bool,
}

impl SlurmSubmission {
    /// Returns the shell script that runs one shard. Its last line holds all the arguments of `plan`.
    fn job_script(
        &self,
        project: &Project<'_>,
        plan: &ProjectOptions,
        options: &RunOptions,
        fingerprint: Sha256,
    ) -> Result<String> {
        let this_program = std::env::current_exe().cannot("find", "plan")?;
        let program = text::shell_quoted(&[absolute_path_text(&this_program)?]);

        let mut arguments = vec![
            "run".to_owned(),
            absolute_path_text(&plan.plan_file)?,
            "--resume".to_owned(),
            "--locked".to_owned(),
            format!("--out={}", absolute_path_text(&self.campaign_folder)?),
            format!("--submitted={fingerprint}"),
        ];
        if options.skip_unfit {
            arguments.push("--skip-unfit".to_owned());
        }
        if options.anonymous {
            arguments.push("--anonymous".to_owned());
        }
        for pattern in &options.only {
            arguments.push(format!("--only={pattern}"));
        }
        for (key, value) in &options.labels {
            arguments.push(format!("--label={key}={value}"));
        }
        for variable in &plan.overrides {
            arguments.push(format!("--set={}={}", variable.name, variable.value));
        }
        let arguments = text::shell_quoted(&arguments);
        // The script is stored in the campaign's folder, so it must hold no secret.
        project.secrets.refuse_in("--set", &arguments)?;

        let working_folder = text::shell_quoted(&[absolute_path_text(Path::new("."))?]);
        let shard = format!("--shard=\"$SLURM_ARRAY_TASK_ID/{}\"", self.total_shards);
        let gpu_limit = self.gpu_limit_line(project);
        // With `exec`, Slurm's signals reach plan itself and not a shell.
        Ok(format!("#!/bin/sh\ncd {working_folder}\n{gpu_limit}exec {program} \\\n  {arguments} {shard}\n"))
    }

    /// Returns the line of the script that tells `plan` how many GPUs were asked for, since Slurm gives an exclusive
    /// job all that its node has. It is empty if none were asked for.
    fn gpu_limit_line(&self, project: &Project<'_>) -> String {
        let Some(count) = sbatch::asked_gpu_count(&project.plan.slurm) else { return String::new() };
        // Shards that have begun with all of their node's GPUs must go on with them.
        if let Ok(earlier_script) = std::fs::read_to_string(self.slurm_folder.join(JOB_SCRIPT))
            && !earlier_script.contains(GPU_COUNT_VARIABLE)
            && self.slurm_folder.join(JOB_LIST).exists()
        {
            return String::new();
        }
        format!("export {GPU_COUNT_VARIABLE}={count}\n")
    }

    /// Fails if the script of an earlier submission gave `plan` other arguments than `script` does.
    /// The arguments are a script's last line, and include the fingerprint of the plan and its manifest.
    /// It passes if the earlier script cannot be read.
    fn require_same_arguments_as_before(&self, script: &str) -> Result<()> {
        let Ok(earlier_script) = std::fs::read_to_string(self.slurm_folder.join(JOB_SCRIPT)) else { return Ok(()) };
        if earlier_script.lines().last() == script.lines().last() {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{} cannot be resumed: the plan, its manifest or the options are not those that were submitted",
            self.campaign_folder.display()
        ))
        .help("its slurm/job.sh shows the options, and `plan extract` restores the plan"))
    }

    /// Submits a job array for each stage that has unsealed shards, and writes its id to the list of jobs after the
    /// earlier `job_ids`. With `self.wait`, it returns only when the last of them has ended.
    fn submit_unsealed_shards(&self, mut job_ids: String, user: &dyn User) -> Result<()> {
        let stages = self.unsealed_shards_by_stage();
        if stages.is_empty() {
            user.say("every shard is sealed, so there is nothing to resume");
            return Ok(());
        }

        let total_shards = self.total_shards;
        let mut previous_job: Option<String> = None;
        for (position, shards) in stages.iter().enumerate() {
            let mut options = self.sbatch_options.clone();
            options.push(format!("--array={shards}"));
            if let Some(job) = &previous_job {
                // This stage starts once the previous job has ended, even if that failed. A shard with one failed case
                // exits 1, and the winners among its other cases must still be repeated.
                options.push(format!("--dependency=afterany:{job}"));
            }
            let waits_for_this_job = self.wait && position + 1 == stages.len();
            if waits_for_this_job {
                user.say(&format!(
                    "submitting shards {shards} of {total_shards}, and waiting; stopping plan leaves the jobs running"
                ));
                options.push("--wait".to_owned());
            }

            // The job is listed before the wait, so that a resume knows of it even if this process is stopped.
            let job = sbatch::submit_job(&self.sbatch_program, &options, &self.slurm_folder, &mut |job| {
                job_ids += &format!("{job}\n");
                files::write_atomically(&self.slurm_folder.join(JOB_LIST), job_ids.as_bytes())
            })?;
            if !waits_for_this_job {
                user.show_result(EarlyResult::SubmittedJob { id: &job, shards, total_shards })?;
            }
            previous_job = Some(job);
        }

        if !self.wait {
            user.say(&format!("logs go to {}; `plan report` reads the folder above", self.slurm_folder.display()));
        }
        Ok(())
    }

    /// Lists the shards that still have to run, as text such as `1-3,5`: first the ordinary shards, then the best-of
    /// shard. A stage in which every shard is sealed is left out.
    fn unsealed_shards_by_stage(&self) -> Vec<String> {
        let last_ordinary = self.total_shards - u32::from(self.has_best_of_shard);
        let ordinary_shards = 1..=last_ordinary;
        // This range is empty if there is no best-of shard.
        let best_of_shards = last_ordinary + 1..=self.total_shards;

        let mut stages = Vec::new();
        for numbers in [ordinary_shards, best_of_shards] {
            // A `CpuSet` is a set of numbers that prints as ranges, which is the form that `--array` takes.
            let unsealed: CpuSet = numbers.filter(|number| !self.is_sealed(*number)).collect();
            if !unsealed.is_empty() {
                stages.push(unsealed.to_string());
            }
        }
        stages
    }

    /// Whether the shard's folder has a `run-hash` file, which is written after the seal.
    fn is_sealed(&self, shard_number: u32) -> bool {
        RunFolder::of_shard(&self.campaign_folder, shard_number, self.total_shards).run_hash().exists()
    }
}

/// Makes the path absolute, and returns it as text. Fails if it is not UTF-8.
fn absolute_path_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path).cannot("resolve", path)?;
    files::utf8(&absolute)
}
