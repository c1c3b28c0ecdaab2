//! `plan extract`: restores a run's files, and says how to check the restored plan.

use std::path::{Path, PathBuf};

use super::output;
use super::terminal::Terminal;
use crate::app::{self, ExtractOptions, ExtractOutcome};
use crate::util::{Exit, Result, text};

#[derive(clap::Args)]
pub struct ExtractArgs {
    /// The run's folder, or a .tar.gz of it
    run: PathBuf,
    /// A new or empty folder
    dir: PathBuf,
}

pub fn run(args: ExtractArgs) -> Result<Exit> {
    let options = ExtractOptions { run: args.run, destination: args.dir };
    let outcome = app::extract(&options, &Terminal::new())?;
    match outcome {
        ExtractOutcome::ImportedFile => {}
        ExtractOutcome::Plan { plan_file, overrides } => {
            let assignments = overrides.iter().map(|variable| format!("{}={}", variable.name, variable.value));
            output::say(&format!("to see what it would run: {}", command_line("check", &plan_file, assignments)));
        }
        ExtractOutcome::PlanForImport { plan_file, variables } => {
            let assignments = variables.iter().map(|name| format!("{name}=YOURS"));
            output::say(&format!("to do the same work: {}", command_line("run", &plan_file, assignments)));
            output::say("then give `plan diff` the imported run and yours");
        }
    }
    Ok(Exit::Ok)
}

fn command_line(command: &str, plan_file: &Path, assignments: impl Iterator<Item = String>) -> String {
    let mut words = vec!["plan".to_owned(), command.to_owned(), plan_file.display().to_string()];
    for assignment in assignments {
        words.extend(["--set".to_owned(), assignment]);
    }
    text::shell_quoted(&words)
}
