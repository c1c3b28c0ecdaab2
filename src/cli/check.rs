//! `plan check`: prints what a run of a plan would do, as text or as JSON.

use std::path::PathBuf;

use super::check_listing::CheckListing;
use super::output;
use super::shared_args::PlanArgs;
use super::terminal::Terminal;
use crate::app::{self, CheckOptions};
use crate::util::{Exit, Result};

#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    plan: PlanArgs,
    /// Compile for the machine in this host file; absent engines and models are then warnings
    #[arg(long, value_name = "FILE")]
    host: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Fail unless the manifest pins everything
    #[arg(long)]
    locked: bool,
    /// Show cases that the host cannot place as skipped, as `plan run --skip-unfit` would
    #[arg(long)]
    skip_unfit: bool,
}

pub fn run(args: CheckArgs) -> Result<Exit> {
    let options = CheckOptions {
        project: args.plan.into_options(),
        host_file: args.host,
        locked: args.locked,
        skip_unfit: args.skip_unfit,
    };
    let checked = app::check(&options, &Terminal::new())?;
    let listing = CheckListing::new(&checked);
    if args.json {
        output::print_json(&listing)?;
    } else {
        output::print_escaped(&listing)?;
    }
    Ok(Exit::Ok)
}
