//! How a command tells and asks its user while it works.

use std::path::Path;

use crate::compare::diff::Diff;
use crate::format::Verdict;
use crate::language::Diagnostics;
use crate::report::{Report, ReportedDecision};
use crate::run::Observer;
use crate::util::{Error, Progress, Result};

/// Whoever a command works for. The command line implements this on the terminal.
///
/// Progress and hints, which the user may have silenced, go through `Progress`. Each record of a run that is being
/// written goes to `Observer`.
pub trait User: Progress + Observer {
    /// Tells of a problem that does not stop the command.
    fn warn(&self, message: &str);

    /// Shows the errors in a plan or host file, or its warnings if it has no errors. `source` is the file's text.
    fn show_diagnostics(&self, file_name: &str, source: &str, diagnostics: &Diagnostics);

    /// Shows a result before the command has ended. Fails if the result cannot be written out.
    fn show_result(&self, result: EarlyResult<'_>) -> Result<()>;

    /// Shows text that the user must read to make a decision. It is never silenced.
    fn present(&self, text: &str);

    /// Asks for one line, and returns it trimmed. Returns `None` when no more answers will come.
    fn ask(&self, question: &str) -> Option<String>;

    /// Whether the answers come from a person, and not from a pipe or a file.
    fn is_interactive(&self) -> bool;
}

/// A result that is shown as soon as it is known, so that the user has it even if a later step fails.
pub enum EarlyResult<'a> {
    /// What a run has just measured.
    RunReport(&'a Report),
    /// How that run differs from a golden file, or from the run that it repeats.
    RunDiff(&'a Diff),
    /// What a run and its rerun answer to a phase's question, and whether the two agree.
    RepeatedAnswer { answers: [&'a ReportedDecision; 2], agreement: Verdict },
    /// How a new golden differs from the one that it replaces.
    GoldenDiff(&'a Diff),
    /// A new golden cannot be compared with the one that it replaces, because of `cause`. All the old cases are lost.
    GoldenReplaced { cause: &'a Error, old_cases: usize },
    /// Slurm has accepted a job for some of a campaign's shards. `shards` lists their numbers, such as `1-3,5`.
    SubmittedJob { id: &'a str, shards: &'a str, total_shards: u32 },
    /// A file has been restored from a run.
    RestoredFile(&'a Path),
}
