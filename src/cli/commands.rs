//! The list of commands, and the flags that all of them take.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::bench::BenchArgs;
use super::bisect::BisectArgs;
use super::bless::BlessArgs;
use super::cache::CacheArgs;
use super::capacity::CapacityArgs;
use super::check::CheckArgs;
use super::compare::CompareArgs;
use super::diff::DiffArgs;
use super::extract::ExtractArgs;
use super::history::HistoryArgs;
use super::host::HostArgs;
use super::import::ImportArgs;
use super::init::InitArgs;
use super::list::ListArgs;
use super::llama_bench_flags;
use super::lock::LockArgs;
use super::planless_args::show_traffic_flags;
use super::report::ReportArgs;
use super::rerun::RerunArgs;
use super::review::ReviewArgs;
use super::run::RunArgs;
use super::sign::SignArgs;
use super::tune::TuneArgs;
use super::verify::VerifyArgs;

/// Benchmark LLM inference from a declarative plan, and keep a record that anyone can verify.
#[derive(Parser)]
#[command(name = "plan", version, after_help = NOTES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: CliCommand,
    /// Print only results, warnings and errors
    #[arg(long, short, global = true)]
    pub quiet: bool,
}

/// The text that ends `plan --help`.
const NOTES: &str = "\
Start with:
  plan bench model.gguf

Exit codes: 0 all well, 1 a finding, 2 bad usage or input, 3 not decided, 130 and 143 stopped by a signal.

Environment: PLAN_CACHE, PLAN_LOCK, NO_COLOR, COLUMNS, and the hub's HF_HOME, HF_TOKEN, HF_ENDPOINT and HF_HUB_OFFLINE.";

const COMPARE_NOTES: &str = "\
It launches the two sides in pairs, and stops as soon as it knows, so a generous --budget costs nothing. The first interval \
takes about four pairs. Fewer --prompt-tokens than 128, and --gen-tokens than 32, make a pair shorter.";

const TUNE_NOTES: &str = "\
It searches threads, placement, batch sizes, flash attention and the use of GPUs, and holds the best against the \
engine's defaults. A setting's flag with one value fixes that setting, and with several it searches those.";

const CAPACITY_NOTES: &str = "\
Requests arrive at random, as independent users' do, unless --load is constant, for even gaps, or closed, for a number of \
clients that each wait for their answer.

The answer is a load that was shown to hold, and one that was shown not to. If the budget ends before they are within \
--precision, the exit code is 3, and what it names is still proved. After a few minutes on a slow server, one may be \
three times the other, or no load may have been shown to hold yet. Showing 99% takes over 400 requests at one load, and 90% a \
tenth of that. Requests that overlap take several times as many.";

#[derive(Subcommand)]
pub enum CliCommand {
    /// Measure models at once, with llama-bench's flags
    #[command(mut_arg("budget", |flag| flag.hide(true)), after_help = llama_bench_flags::HELP)]
    Bench(BenchArgs),
    /// Write a first plan for a model
    Init(InitArgs),
    /// Print this machine as a host file, or check it
    Host(HostArgs),
    /// Resolve a plan's inputs to pins in its manifest
    Lock(LockArgs),
    /// Compile a plan and show every command; writes and starts nothing
    Check(CheckArgs),
    /// Run a plan, locking what has no pin yet
    Run(RunArgs),
    /// Measure until it is known whether one build, server or model is slower than another
    #[command(after_help = COMPARE_NOTES)]
    Compare(CompareArgs),
    /// Find the fastest settings for a model on this machine
    #[command(after_help = TUNE_NOTES)]
    Tune(TuneArgs),
    /// Find how much load a running server holds within its latency objectives
    #[command(mut_args(show_traffic_flags), after_help = CAPACITY_NOTES)]
    Capacity(CapacityArgs),
    /// Find the first commit of an engine that is slower
    Bisect(BisectArgs),
    /// Check that a run is unchanged, and that its figures follow from its records
    Verify(VerifyArgs),
    /// Sign a run with an SSH key
    Sign(SignArgs),
    /// Restore a run's plan, manifest, scripts and suites
    Extract(ExtractArgs),
    /// Measure a run again on this machine, and compare the two
    Rerun(RerunArgs),
    /// Keep the results of runs in a golden file, to hold later runs against
    Bless(BlessArgs),
    /// Compare runs or goldens, or cases within one run
    Diff(DiffArgs),
    /// Show a run's results
    Report(ReportArgs),
    /// List the runs in a folder
    List(ListArgs),
    /// Show each case over many runs, and where it changed
    History(HistoryArgs),
    /// Grade a run's answers, with their models hidden
    Review(ReviewArgs),
    /// Turn another tool's results into a run that `verify` audits
    Import(ImportArgs),
    /// The confined process in which a map runs
    #[command(hide = true)]
    ApplyMap { file: PathBuf, map: PathBuf },
    /// List every setting that a plan can have
    Settings,
    /// Print the JSON Schema of a record
    Schema,
    /// Show or prune installed engines and derived models
    Cache(CacheArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}
