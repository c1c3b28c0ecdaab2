//! `plan diff`: prints a comparison in the chosen format, and exits with its verdict.

use std::path::PathBuf;

use super::output;
use super::shared_args::DiffRuleArgs;
use crate::app::{self, DiffOptions, DiffSides};
use crate::compare::diff::Diff;
use crate::report;
use crate::util::{Exit, Result, text};

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A run's folder or a golden file
    old: PathBuf,
    /// Another; leave it out with --by, or to show the run's own comparison
    #[arg(conflicts_with = "by")]
    new: Option<PathBuf>,
    /// Compare the cases of one run that differ only in this setting
    #[arg(long, value_name = "SETTING", requires = "baseline")]
    by: Option<String>,
    /// The value of that setting that the others are compared with
    #[arg(long, value_name = "VALUE", requires = "by")]
    baseline: Option<String>,
    #[command(flatten)]
    rules: DiffRuleArgs,
    #[arg(long, value_enum, default_value = "table")]
    format: DiffFormat,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum DiffFormat {
    Table,
    #[value(alias = "markdown")]
    Md,
    Json,
    Junit,
}

impl DiffFormat {
    pub fn render(self, diff: &Diff) -> Result<String> {
        Ok(match self {
            Self::Table => report::diff::terminal_text(diff),
            Self::Md => report::diff::markdown(diff),
            Self::Json => text::to_pretty_json(diff),
            Self::Junit => report::diff::junit(diff)?,
        })
    }
}

pub fn run(args: DiffArgs) -> Result<Exit> {
    if let Some(out) = &args.out {
        output::refuse_to_overwrite(out, &args.old)?;
        if let Some(new) = &args.new {
            output::refuse_to_overwrite(out, new)?;
        }
    }
    let sides = match (args.new, args.by, args.baseline) {
        (Some(new), _, _) => DiffSides::Between { old: args.old, new },
        (None, Some(setting), Some(baseline)) => DiffSides::Within { run: args.old, setting, baseline },
        _ => DiffSides::Own { run: args.old },
    };
    let diff = app::diff(&DiffOptions { sides, rules: args.rules.into_options() })?;

    output::print_to(args.out.as_deref(), &args.format.render(&diff)?)?;
    Ok(diff.verdict.exit())
}
