//! `plan import`: turns another tool's results into a run, and prints its hash and a summary of its audit.

use std::path::PathBuf;

use super::output;
use super::shared_args::LabelArgs;
use crate::app::{self, ImportOptions};
use crate::util::{Exit, Result, text};

/// The most warnings that `import` prints. `verify` lists them all.
const MAX_SHOWN_WARNINGS: usize = 10;

#[derive(clap::Args)]
pub struct ImportArgs {
    /// Results as JSON, JSON lines, CSV or a Markdown table, or a log that holds them
    file: PathBuf,
    /// Further files for the same run
    #[arg(value_name = "FILE")]
    more_files: Vec<PathBuf>,
    /// A jq program that turns the file into rows; not needed for the tools in docs/tools.md
    #[arg(long, value_name = "FILE.jq")]
    map: Option<PathBuf>,
    /// The folder for the run
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    labels: LabelArgs,
}

pub fn run(args: ImportArgs) -> Result<Exit> {
    let options = ImportOptions {
        file: args.file,
        more_files: args.more_files,
        map: args.map,
        out: args.out,
        labels: args.labels.into_labels(),
    };
    let imported = app::import(&options)?;
    output::print(&format!("run hash {}\n", imported.run_hash))?;

    for (rule, message) in imported.claims.reading_warnings().iter().take(MAX_SHOWN_WARNINGS) {
        output::warn(&format!("{rule}: {message}"));
    }

    // The audit looks for claims that contradict each other or look doubtful.
    let audit = imported.claims.audit();
    // `seal` writes nothing. It only builds the record that counts the cases.
    let case_count = imported.claims.seal().cases.planned;
    let cases = text::counted(case_count, "case");
    // This is displayed as `imported from FILE (TOOL)`.
    let origin = &imported.claims.start.imported;
    let folder = text::shell_quoted(&[options.out.display().to_string()]);
    let contradictions = text::counted(audit.contradictions.len(), "contradiction");
    let warnings = text::counted(audit.warnings.iter().len(), "warning");
    output::say(&format!("{cases} {origin}; `plan verify {folder}` shows {contradictions} and {warnings}"));
    Ok(Exit::Ok)
}
