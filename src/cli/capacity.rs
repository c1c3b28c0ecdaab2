//! `plan capacity`: prints how much load a running server holds, and exits with that verdict.

use std::path::PathBuf;

use clap::ValueEnum;

use super::output;
use super::planless_args::PlanlessArgs;
use super::report::{ReportFormat, print_cases};
use super::terminal::Terminal;
use crate::app::{self, CapacityOptions, PlanOr};
use crate::format::Setting;
use crate::util::{Exit, Result};

#[derive(clap::Args)]
pub struct CapacityArgs {
    /// The server's address, such as http://127.0.0.1:8000
    url: String,
    /// The model's name on the server [default: the first that it lists]
    #[arg(long, short)]
    model: Option<String>,
    /// What reports call the server, such as vllm
    #[arg(long, value_name = "NAME", default_value = "server")]
    engine: String,
    /// What to raise [default: speed for a trace, concurrency for --load closed, else rate]
    #[arg(long, value_enum)]
    search: Option<SearchedSetting>,
    /// The lowest load to try [default: 1]
    #[arg(long, value_name = "LOAD")]
    from: Option<f64>,
    /// The highest load to try [default: a rate of 10000, 4096 clients, or a speed of 1000]
    #[arg(long, value_name = "LOAD")]
    to: Option<f64>,
    /// The share of requests that must meet the objectives [default: 99%]
    #[arg(long, value_name = "PERCENT")]
    meet: Option<String>,
    /// How close a load that holds and one that does not must be [default: 10%]
    #[arg(long, value_name = "PERCENT")]
    precision: Option<String>,
    /// Where the server publishes its Prometheus metrics
    #[arg(long, value_name = "URL")]
    metrics_url: Option<String>,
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

#[derive(Clone, Copy, ValueEnum)]
enum SearchedSetting {
    Rate,
    Concurrency,
    Speed,
}

pub fn run(args: CapacityArgs) -> Result<Exit> {
    let options = CapacityOptions {
        url: args.url,
        engine: args.engine,
        model: args.model,
        searched: args.search.map(|searched| match searched {
            SearchedSetting::Rate => Setting::Rate,
            SearchedSetting::Concurrency => Setting::Concurrency,
            SearchedSetting::Speed => Setting::Speed,
        }),
        from: args.from,
        to: args.to,
        meet: args.meet,
        precision: args.precision,
        metrics_url: args.metrics_url,
        api_key_env: args.api_key_env,
        ca_file: args.ca_file,
        shared: args.shared.into_options(),
    };
    let outcome = app::capacity(&options, &Terminal::new())?;
    match outcome {
        PlanOr::Plan(plan) => output::print(&plan).map(|()| Exit::Ok),
        PlanOr::Answer((reported, verdict)) => print_cases(&reported, args.format, None).map(|()| verdict.exit()),
    }
}
