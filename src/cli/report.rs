//! `plan report`: prints the results of runs in the chosen format.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::ValueEnum;

use super::output;
use crate::app::{self, ReportOptions, ReportedRuns};
use crate::report::tidy::{self, Syntax};
use crate::report::{self, Picture};
use crate::util::{Error, Exit, Result};

#[derive(clap::Args)]
pub struct ReportArgs {
    /// Runs, as folders or .tar.gz files, which are shown side by side and never pooled [default: the latest in runs/]
    #[arg(value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// [default: by the ending of --out, else table]
    #[arg(long, value_enum)]
    format: Option<ReportFormat>,
    /// With csv or json: a row for each measured sample, instead of each case
    #[arg(long)]
    samples: bool,
    /// With svg or png: the chart to save, by its name or a part of that [default: the first]
    #[arg(long, value_name = "NAME")]
    chart: Option<String>,
    /// Only explain the caveats that a table names
    #[arg(long, conflicts_with_all = ["format", "samples", "chart"])]
    caveats: bool,
    /// Write to this file instead of standard output
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Table,
    #[value(alias = "markdown")]
    Md,
    Csv,
    Json,
    Html,
    Svg,
    Png,
}

/// The endings of pictures and documents that no format gives.
const UNSUPPORTED_ENDINGS: [&str; 6] = ["jpg", "jpeg", "gif", "webp", "pdf", "xlsx"];

/// Prints the report. The exit status is "undecided" if one of the runs is not sealed or lacks a shard.
pub fn run(mut args: ReportArgs) -> Result<Exit> {
    if args.runs.is_empty() {
        args.runs.push(app::latest_run_of_any_campaign()?);
        output::say(&format!("the latest run is {}", args.runs[0].display()));
    }
    let out = args.out.as_deref();
    let format = choose_format(args.format, out, args.chart.as_deref())?;
    let sample_syntax = if args.samples { Some(syntax_for_samples(format)?) } else { None };
    if let Some(out) = out {
        for run in &args.runs {
            output::refuse_to_overwrite(out, run)?;
        }
    }

    let reported = app::report(&ReportOptions { runs: args.runs })?;
    match (sample_syntax, format) {
        _ if args.caveats => output::print_to(out, &report::caveats_text(&reported.report, output::width_for(out)))?,
        (Some(syntax), _) => print_samples(&reported, syntax, out)?,
        (None, ReportFormat::Svg | ReportFormat::Png) => {
            print_picture(&report::report_picture(&reported.report, args.chart.as_deref())?, format, out)?;
        }
        (None, _) => print_cases(&reported, format, out)?,
    }

    let mut exit = Exit::Ok;
    for run in &reported.runs {
        // A run has a hash once all of it is there and sealed.
        if run.hash().is_none() {
            let cause = run.describe_missing_shards().unwrap_or("the run is not sealed".to_owned());
            output::warn(&format!("{}: {cause}; these are the launches that finished", run.path.display()));
            exit = Exit::Undecided;
        }
    }
    Ok(exit)
}

/// Takes the format that was given, or else the one that the output file's ending names, or else the table. Fails if
/// that cannot be what the user meant.
pub fn choose_format(given: Option<ReportFormat>, out: Option<&Path>, chart: Option<&str>) -> Result<ReportFormat> {
    let ending = out.and_then(Path::extension).unwrap_or_default().to_string_lossy().to_lowercase();
    let format = match given.or(ReportFormat::from_str(&ending, false).ok()) {
        Some(format) => format,
        None if UNSUPPORTED_ENDINGS.contains(&ending.as_str()) => {
            return Err(Error::invalid(format!("plan writes no .{ending} files"))
                .help("end the name with .html, .md, .csv or .json, or for a chart with .svg or .png"));
        }
        None => ReportFormat::Table,
    };
    if chart.is_some() && !matches!(format, ReportFormat::Svg | ReportFormat::Png) {
        return Err(Error::invalid("--chart chooses a picture").help("add --out chart.svg or --out chart.png"));
    }
    Ok(format)
}

/// Writes a chart as PNG if that is the format, and otherwise as SVG. It then names the charts that there are.
pub fn print_picture(picture: &Picture, format: ReportFormat, out: Option<&Path>) -> Result<()> {
    match format {
        ReportFormat::Png if out.is_none() && io::stdout().is_terminal() => {
            return Err(
                Error::invalid("a terminal cannot show a PNG").help("save it with `plan report --out chart.png`")
            );
        }
        ReportFormat::Png => output::print_bytes_to(out, &picture.to_png()?)?,
        _ => output::print_to(out, &picture.svg)?,
    }
    if let Some(out) = out {
        output::say(&format!("saved \"{}\" as {}", picture.title, out.display()));
    }
    if picture.chart_names.len() > 1 {
        output::say(&format!("for another, pass --chart with one of these:\n  {}", picture.chart_names.join("\n  ")));
    }
    Ok(())
}

/// Returns the syntax, CSV or JSON, in which to list samples. Any other format is an error.
fn syntax_for_samples(format: ReportFormat) -> Result<Syntax> {
    match format {
        ReportFormat::Csv => Ok(Syntax::Csv),
        ReportFormat::Json => Ok(Syntax::Json),
        _ => Err(Error::invalid("--samples gives a table of data").help("add --format csv or --format json")),
    }
}

/// Writes a row for each measured sample to the file `out`, or to stdout if that is `None`.
fn print_samples(reported: &ReportedRuns, syntax: Syntax, out: Option<&Path>) -> Result<()> {
    output::stream_to(out, |writer| tidy::by_sample(&reported.report, &reported.runs, syntax, writer))
}

/// Writes the results of each case to the file `out`, or to stdout if that is `None`.
pub fn print_cases(reported: &ReportedRuns, format: ReportFormat, out: Option<&Path>) -> Result<()> {
    let results = &reported.report;
    match format {
        ReportFormat::Table => output::print_to(out, &report::terminal_text(results, output::width_for(out))),
        ReportFormat::Svg | ReportFormat::Png => print_picture(&report::report_picture(results, None)?, format, out),
        ReportFormat::Md => output::print_to(out, &report::markdown(results)),
        ReportFormat::Csv => output::stream_to(out, |writer| tidy::by_case(results, writer)),
        ReportFormat::Json => output::print_to(out, &report::json(results)),
        ReportFormat::Html => output::print_to(out, &report::html(results, &reported.runs)?),
    }
}
