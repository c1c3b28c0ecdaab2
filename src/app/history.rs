//! `plan history`: reading many runs, and following their cases over time.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::bisect::BisectionFolder;
use super::user::User;
use crate::archive::find_runs_under;
use crate::compare::history::{History, PastRun};
use crate::format::{Gates, RunLabels};
use crate::process::stop;
use crate::util::{Error, Exit, Result};
use crate::verify::RunSet;

pub struct HistoryOptions {
    /// Runs, or folders that hold runs.
    pub folders: Vec<PathBuf>,
    /// The labels that a run must have.
    pub labels: RunLabels,
    /// The figures to follow and their tolerances, in place of the plans' own.
    pub gates: Gates,
}

/// Returns the history, and the status to exit with, which is a finding if a run was left out for failing verification.
pub fn history(options: &HistoryOptions, user: &dyn User) -> Result<(History, Exit)> {
    let mut runs: Vec<PastRun> = Vec::new();
    let mut left_out = Vec::new();
    let mut exit = Exit::Ok;
    for folder in &options.folders {
        for path in find_runs_under(folder)? {
            stop::check()?;
            // The trials of a bisection are no series in time, and each would add cases of its own.
            if let Some(bisection) = path.parent().filter(|parent| parent != folder && BisectionFolder::is_at(parent)) {
                left_out.push(format!(
                    "The bisection {} is left out.",
                    bisection.file_name().unwrap_or_default().display()
                ));
                left_out.dedup();
                continue;
            }
            match read_if_chosen(&path, options) {
                // A run and its archive are one run.
                Ok(Some(run)) if runs.iter().all(|earlier| earlier.hash != run.hash) => runs.push(run),
                Ok(_) => {}
                Err(error) => {
                    user.warn(&format!("left out: {error}"));
                    let name = path.file_name().unwrap_or_default().to_string_lossy();
                    let cause = if error.exit == Exit::Finding {
                        "fails verification"
                    } else {
                        "cannot be read as a sealed run"
                    };
                    left_out.push(format!("{name} is left out: it {cause}."));
                    if error.exit == Exit::Finding {
                        exit = Exit::Finding;
                    }
                }
            }
        }
    }
    if runs.is_empty() {
        let which = if options.labels.is_empty() { "" } else { " with these labels" };
        return Err(
            Error::invalid(format!("no sealed run{which} was found")).help("`plan list DIR` shows what a folder holds")
        );
    }

    let mut history = History::of(runs, &options.gates);
    history.notes.extend(left_out);
    if let Some(absent) =
        options.gates.metrics.keys().find(|name| history.series.iter().all(|series| series.metric != **name))
    {
        return Err(Error::invalid(format!("no case has the figure `{absent}`"))
            .help("`plan report RUN --format json` shows a run's metrics"));
    }
    Ok((history, exit))
}

/// Reads a run, or returns `None` if it lacks one of the labels.
fn read_if_chosen(path: &Path, options: &HistoryOptions) -> Result<Option<PastRun>> {
    let run = RunSet::open(path)?;
    let labels = run.parts[0].run_labels();
    // The labels of a run that fails verification cannot be trusted to leave it out.
    run.require_verified()?;
    if options.labels.iter().any(|(key, value)| labels.get(key) != Some(value)) {
        return Ok(None);
    }
    let other_figures: BTreeSet<String> = options.gates.other_figures().cloned().collect();
    PastRun::read(&run, &other_figures).map(Some)
}
