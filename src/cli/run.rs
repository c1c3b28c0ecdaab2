//! `plan run`: its flags and its exit code. The results are printed by the `Terminal` as they become known.

use std::path::PathBuf;

use super::shared_args::{DiffRuleArgs, LabelArgs, PlanArgs};
use super::terminal::Terminal;
use crate::app::{self, RunOptions, RunOutcome, RunPlace, ShardNumber};
use crate::util::{Exit, Result, Sha256};
use crate::verify::MAX_SHARDS;

#[derive(clap::Args)]
#[command(mut_group("rules", |rules| rules.requires("golden")))]
pub struct RunArgs {
    #[command(flatten)]
    plan: PlanArgs,
    /// The folder for the run [default: runs/CAMPAIGN-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on with the run in --out, or else the campaign's latest in runs/
    #[arg(long)]
    resume: bool,
    /// Run only the cases whose name or phase matches; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    #[command(flatten)]
    labels: LabelArgs,
    /// Keep the home folder, user name and host name out of the run
    #[arg(long)]
    anonymous: bool,
    /// Skip cases that this host cannot place or hold in memory
    #[arg(long)]
    skip_unfit: bool,
    /// Fail instead of locking what has no pin
    #[arg(long)]
    locked: bool,
    /// Submit the campaign to Slurm, as an array of shards
    #[arg(long, conflicts_with = "shard")]
    slurm: bool,
    /// With --slurm: wait for the jobs, then show the results
    #[arg(long, requires = "slurm")]
    wait: bool,
    /// Run one part of the campaign, into DIR/shard-I
    #[arg(long, value_name = "I/N", value_parser = parse_shard, requires = "out", conflicts_with = "golden")]
    shard: Option<ShardNumber>,
    /// Refuse a plan or manifest that was edited while the job waited
    #[arg(long, hide = true)]
    submitted: Option<Sha256>,
    /// Then diff the run against this golden file
    #[arg(long, value_name = "FILE")]
    golden: Option<PathBuf>,
    #[command(flatten)]
    rules: DiffRuleArgs,
}

pub fn run(args: RunArgs) -> Result<Exit> {
    let place =
        if args.slurm { RunPlace::Slurm { wait: args.wait } } else { RunPlace::ThisMachine { shard: args.shard } };
    let options = RunOptions {
        place,
        out: args.out,
        resume: args.resume,
        only: args.only,
        labels: args.labels.into_labels(),
        anonymous: args.anonymous,
        skip_unfit: args.skip_unfit,
        locked: args.locked,
        submitted_fingerprint: args.submitted,
        golden: args.golden,
        rules: args.rules.into_options(),
    };
    match app::run(&args.plan.into_options(), &options, &Terminal::new())? {
        RunOutcome::Submitted => Ok(Exit::Ok),
        RunOutcome::Finished(verdict) => Ok(verdict.exit()),
    }
}

/// Parses `I/N`, which means shard I of N.
fn parse_shard(text: &str) -> std::result::Result<ShardNumber, String> {
    if let Some((number, total)) = text.split_once('/')
        && let Ok(number) = number.parse()
        && let Ok(total) = total.parse()
        && (1..=total).contains(&number)
        && total <= MAX_SHARDS
    {
        return Ok(ShardNumber { number, total });
    }
    Err(format!("expected such as 1/4, counting from 1, with at most {MAX_SHARDS} shards"))
}
