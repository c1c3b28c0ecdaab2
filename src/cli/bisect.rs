//! `plan bisect`: prints the first slower commit, or the commits that it may be.

use super::output;
use super::planless_args::PlanlessArgs;
use super::shared_args::PlanArgs;
use super::terminal::Terminal;
use crate::app::{self, BisectOptions, Bisection, BisectionEnd, PlanOr};
use crate::format::{Gates, Setting};
use crate::util::{Exit, Result, text};

#[derive(clap::Args)]
pub struct BisectArgs {
    #[command(flatten)]
    plan: PlanArgs,
    /// The plan's name for the engine [default: its only one from git]
    #[arg(long, value_name = "NAME")]
    engine: Option<String>,
    /// A revision that has the speed that it should
    #[arg(long, value_name = "REV")]
    good: String,
    /// A later one that is slower
    #[arg(long, value_name = "REV")]
    bad: String,
    /// Measure only these of the plan's models
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    model: Vec<String>,
    /// How much slower a commit may be and still count as good [default: the plan's, else 5%]
    #[arg(long, value_name = "PERCENT", value_parser = Gates::parse_tolerance)]
    tolerance: Option<f64>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    shared: PlanlessArgs,
}

pub fn run(args: BisectArgs) -> Result<Exit> {
    let mut shared = args.shared.into_options();
    if !args.model.is_empty() {
        shared.settings.push((Setting::Model, args.model));
    }
    let BisectArgs { engine, good, bad, tolerance, .. } = args;
    let options = BisectOptions { project: args.plan.into_options(), engine, good, bad, tolerance, shared };
    let outcome = app::bisect(&options, &Terminal::new())?;
    let bisection = match outcome {
        PlanOr::Plan(plan) => return output::print(&plan).map(|()| Exit::Ok),
        PlanOr::Answer(bisection) => bisection,
    };
    output::say(&format!("the runs are in {}", bisection.folder.display()));
    let content =
        if args.json { text::to_pretty_json(&bisection) } else { text::printable(&describe(&bisection)).into_owned() };
    output::print(&content)?;
    Ok(bisection.end.exit())
}

/// Gives the answer as a sentence, then the commits that it is about, and then each trial.
fn describe(bisection: &Bisection) -> String {
    let mut content = match bisection.end {
        BisectionEnd::Found => "The first slower commit is:\n".to_owned(),
        BisectionEnd::Narrowed => format!("The first slower commit is one of these {}:\n", bisection.range.len()),
        BisectionEnd::BadIsNotSlower => {
            "The bad commit is not slower than the good one, so there is nothing to find.\n".to_owned()
        }
        BisectionEnd::BadIsUndecided => {
            "It is not known whether the bad commit is slower than the good one; raise --budget.\n".to_owned()
        }
    };
    if bisection.end != BisectionEnd::BadIsUndecided {
        for (commit, subject) in bisection.range.iter().zip(&bisection.subjects) {
            content += &format!("  {commit} {subject}\n");
        }
    }
    content += "\nTried, each beside the good commit:\n";
    for trial in &bisection.trials {
        content += &format!("  {}: {}. {}\n", trial.commit.short(), trial.outcome, trial.reason);
    }
    content
}
