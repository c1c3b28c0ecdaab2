//! `plan bench`: prints a first table for some models.

use std::path::PathBuf;

use super::output;
use super::planless_args::PlanlessArgs;
use super::report::{ReportFormat, print_cases};
use super::terminal::Terminal;
use crate::app::{self, BenchOptions, PlanOr};
use crate::report;
use crate::util::{Exit, Result};

#[derive(clap::Args)]
pub struct BenchArgs {
    /// GGUF files, hub names such as OWNER/NAME:Q4_K_M, or the URL of a server
    #[arg(value_name = "MODEL")]
    models: Vec<String>,
    #[arg(long = "model", hide = true)]
    models_by_flag: Vec<String>,
    /// An engine's folder, or git=URL, conda=SPEC, pypi=SPEC or image=NAME; may be repeated [default: a llama.cpp on PATH, or else one that plan installs]
    #[arg(long)]
    engine: Vec<String>,
    /// Also score the models on a file of text, or on `built-in`, with the first as the reference
    #[arg(long, value_name = "TEXT")]
    quality: Option<String>,
    /// Pass a flag to the engine; repeat it with other values to measure each
    #[arg(long, value_name = "FLAG[=VALUE]", allow_hyphen_values = true)]
    engine_flag: Vec<String>,
    /// The variable that holds the server's API key
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
    /// The certificate of the private authority that signed the server's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "table")]
    format: ReportFormat,
    #[command(flatten)]
    shared: PlanlessArgs,
}

/// Splits `-nkvo=1` into the flag and its value, which is empty for a flag that takes none.
fn split_engine_flag(text: &str) -> (String, String) {
    let (flag, value) = text.split_once('=').unwrap_or((text, ""));
    (flag.to_owned(), value.to_owned())
}

pub fn run(args: BenchArgs) -> Result<Exit> {
    let options = BenchOptions {
        models: [args.models, args.models_by_flag].concat(),
        engines: args.engine,
        quality_text: args.quality,
        engine_flags: args.engine_flag.iter().map(|text| split_engine_flag(text)).collect(),
        api_key_env: args.api_key_env,
        ca_file: args.ca_file,
        shared: args.shared.into_options(),
    };
    let outcome = app::bench(&options, &Terminal::with_speed_table())?;
    let (reported, verdict) = match outcome {
        PlanOr::Plan(plan) => return output::print(&plan).map(|()| Exit::Ok),
        PlanOr::Answer(answer) => answer,
    };
    match args.format {
        ReportFormat::Table => output::print(&report::bench_text(&reported.report, output::stdout_width()))?,
        format => print_cases(&reported, format, None)?,
    }
    Ok(verdict.exit())
}
