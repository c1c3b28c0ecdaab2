//! `plan history`: prints each case over time, in the chosen format.

use std::path::PathBuf;

use super::output;
use super::report::{ReportFormat, choose_format, print_picture};
use super::shared_args::{GateArgs, LabelArgs};
use super::terminal::Terminal;
use crate::app::{self, HistoryOptions};
use crate::archive::find_runs_under;
use crate::report::{self, history};
use crate::util::{Exit, Result, text};

const LABEL_HELP: &str = "Use only the runs that have this label; may be repeated";
const TOLERANCE_HELP: &str = "Leave out changes of less than half of this [default: the plan's, else 5%]";

#[derive(clap::Args)]
#[command(mut_arg("label", |flag| flag.help(LABEL_HELP)), mut_arg("tolerance", |flag| flag.help(TOLERANCE_HELP)))]
pub struct HistoryArgs {
    /// Runs, or folders that hold runs
    #[arg(value_name = "DIR", default_value = app::RUNS_FOLDER)]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    gates: GateArgs,
    /// [default: by the ending of --out, else table]
    #[arg(long, value_enum)]
    format: Option<ReportFormat>,
    /// With svg or png: the chart to save, by its name or a part of that [default: the first that has a change]
    #[arg(long, value_name = "NAME")]
    chart: Option<String>,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: HistoryArgs) -> Result<Exit> {
    let out = args.out.as_deref();
    let chart = args.chart.as_deref();
    let format = choose_format(args.format, out, chart)?;
    if let Some(out) = out {
        for folder in &args.folders {
            find_runs_under(folder)?.iter().try_for_each(|run| output::refuse_to_overwrite(out, run))?;
        }
    }
    let options =
        HistoryOptions { folders: args.folders, labels: args.labels.into_labels(), gates: args.gates.into_gates() };
    let (found, exit) = app::history(&options, &Terminal::new())?;
    match format {
        ReportFormat::Svg | ReportFormat::Png => print_picture(&report::history_picture(&found, chart)?, format, out),
        ReportFormat::Table => output::print_to(out, &history::terminal_text(&found, output::width_for(out))),
        ReportFormat::Md => output::print_to(out, &history::markdown(&found)),
        ReportFormat::Csv => output::stream_to(out, |writer| history::csv(&found, writer)),
        ReportFormat::Json => output::print_to(out, &text::to_pretty_json(&found)),
        ReportFormat::Html => output::print_to(out, &report::history_html(&found)),
    }?;
    Ok(exit)
}
