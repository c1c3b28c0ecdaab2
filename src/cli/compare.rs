//! `plan compare`: prints whether the new side is slower than the old, and exits with that verdict.

use std::path::PathBuf;

use super::diff::DiffFormat;
use super::output;
use super::planless_args::PlanlessArgs;
use super::shared_args::GateArgs;
use super::terminal::Terminal;
use crate::app::{self, CompareOptions, PlanOr};
use crate::util::{Exit, Result};

#[derive(clap::Args)]
pub struct CompareArgs {
    /// A git revision, a folder of programs, a server's URL, or a GGUF file
    old: String,
    /// The side that is held against it
    new: String,
    /// A file, a folder or a hub name, or a model's name on the servers; may be repeated
    #[arg(long, short)]
    model: Vec<String>,
    /// The folder or URL that the revisions are of [default: this checkout]
    #[arg(long)]
    repo: Option<String>,
    /// The shell command that builds a revision [default: a CMake release build]
    #[arg(long, value_name = "COMMAND")]
    build: Option<String>,
    /// Where a revision's build puts its programs [default: build/bin, else the root]
    #[arg(long, value_name = "DIR")]
    programs: Option<String>,
    /// The kind of engine that the revisions are [default: llama.cpp], or the folder of the one that runs two models
    #[arg(long)]
    engine: Option<String>,
    /// The variable that holds the servers' API key
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
    /// The certificate of the private authority that signed the servers'
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    gates: GateArgs,
    #[arg(long, value_enum, default_value = "md")]
    format: DiffFormat,
    #[command(flatten)]
    shared: PlanlessArgs,
}

pub fn run(args: CompareArgs) -> Result<Exit> {
    let options = CompareOptions {
        sides: [args.old, args.new],
        models: args.model,
        engine: args.engine,
        repository: args.repo,
        build: args.build,
        programs: args.programs,
        api_key_env: args.api_key_env,
        ca_file: args.ca_file,
        gates: args.gates.into_gates(),
        shared: args.shared.into_options(),
    };
    let outcome = app::compare(&options, &Terminal::new())?;
    match outcome {
        PlanOr::Plan(plan) => output::print(&plan).map(|()| Exit::Ok),
        PlanOr::Answer(diff) => output::print(&args.format.render(&diff)?).map(|()| diff.verdict.exit()),
    }
}
