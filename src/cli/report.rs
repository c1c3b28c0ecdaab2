//! `plan report`

use std::path::PathBuf;

use super::output;
use crate::domain::{Exit, Result, text};
use crate::report::{self, Report};
use crate::verify::Inspection;

#[derive(clap::Args)]
pub struct Args {
    /// The run's folder
    run: PathBuf,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub fn run(args: &Args) -> Result<Exit> {
    output::spare(args.out.as_deref(), [&args.run])?;
    let found = Inspection::of(&args.run)?;
    let report = Report::of(found.trusted()?, found.results()?, found.run_hash);
    let content = match args.format {
        Format::Table => report::table(&report),
        Format::Json => text::pretty_json(&report),
    };
    output::data_to(args.out.as_deref(), &content)?;
    if found.run_hash.is_none() {
        output::warn("the run is not sealed; these are the launches that finished");
        return Ok(Exit::Undecided);
    }
    Ok(Exit::Ok)
}
