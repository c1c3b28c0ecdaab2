//! `plan list`: prints a table of the runs in a folder.

use std::path::PathBuf;

use super::output;
use super::terminal::Terminal;
use crate::util::{Exit, Result, text};
use crate::{app, report};

#[derive(clap::Args)]
pub struct ListArgs {
    /// A folder that holds runs
    #[arg(default_value = app::RUNS_FOLDER)]
    dir: PathBuf,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: ListArgs) -> Result<Exit> {
    let runs = app::list(&args.dir, &Terminal::new())?;
    if args.json {
        output::print(&text::to_pretty_json(&runs))?;
    } else if runs.is_empty() {
        output::say(&format!("{} holds no run", args.dir.display()));
    } else {
        output::print(&report::run_list_table(&runs, output::stdout_width()))?;
    }
    Ok(Exit::Ok)
}
