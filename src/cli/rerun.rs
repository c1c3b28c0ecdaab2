//! `plan rerun`: its flags and its exit code. The results are printed by the `Terminal` as they become known.

use std::path::PathBuf;

use super::shared_args::DiffRuleArgs;
use super::terminal::Terminal;
use crate::app::{self, RerunOptions};
use crate::format::InputName;
use crate::util::{Exit, Result};

#[derive(clap::Args)]
pub struct RerunArgs {
    /// The run's folder, or a .tar.gz of it
    run: PathBuf,
    /// The folder for the new run [default: runs/CAMPAIGN-TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Execute the run's commands without asking
    #[arg(long)]
    trust: bool,
    /// Use this folder of programs for an engine of the run, even if it is another build; may be repeated
    #[arg(long, value_name = "NAME=DIR", value_parser = parse_replacement)]
    engine: Vec<(String, PathBuf)>,
    /// Use this file for a model of the run, even if it is another model; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = parse_replacement)]
    model: Vec<(String, PathBuf)>,
    #[command(flatten)]
    rules: DiffRuleArgs,
}

pub fn run(args: RerunArgs) -> Result<Exit> {
    let engines = args.engine.into_iter().map(|(name, path)| (InputName::Engine(name), path));
    let models = args.model.into_iter().map(|(name, path)| (InputName::Model(name), path));
    let options = RerunOptions {
        run: args.run,
        out: args.out,
        trust: args.trust,
        replacements: engines.chain(models).collect(),
        rules: args.rules.into_options(),
    };
    let verdict = app::rerun(&options, &Terminal::new())?;
    Ok(verdict.exit())
}

fn parse_replacement(text: &str) -> std::result::Result<(String, PathBuf), &'static str> {
    let (name, path) = text.split_once('=').ok_or("expected the plan's name for it, `=` and a path")?;
    // Not every shell expands a `~` that follows `=`.
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(within_home), Some(home)) => Ok((name.to_owned(), home.join(within_home))),
        _ => Ok((name.to_owned(), PathBuf::from(path))),
    }
}
