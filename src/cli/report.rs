//! `plan report`

use std::path::PathBuf;

use super::output;
use crate::domain::{Exit, Result, text};
use crate::report::{self, Report};
use crate::verify::Runs;

#[derive(clap::Args)]
pub struct Args {
    /// Runs or folders of shards, which are shown side by side and never pooled
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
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
    output::spare(args.out.as_deref(), &args.runs)?;
    let all = args.runs.iter().map(|path| Runs::open(path)).collect::<Result<Vec<_>>>()?;
    let report = Report::of(&all)?;
    let content = match args.format {
        Format::Table => report::table(&report),
        Format::Json => text::pretty_json(&report),
    };
    output::data_to(args.out.as_deref(), &content)?;
    let mut exit = Exit::Ok;
    for runs in all.iter().filter(|runs| runs.hash().is_none()) {
        let cause = runs.gap().unwrap_or("the run is not sealed".to_owned());
        output::warn(&format!("{}: {cause}; these are the launches that finished", runs.path.display()));
        exit = Exit::Undecided;
    }
    Ok(exit)
}
