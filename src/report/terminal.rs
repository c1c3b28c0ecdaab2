//! A report as plain text for the terminal: what was measured on what, each answer above its table, and a few lines
//! about each run.

use std::collections::BTreeSet;

use super::contents::Report;
use super::decision::ReportedDecision;
use super::decision_table::DecisionTable;
use super::grid;
use super::headline::{Headline, phase_headlines, quality_headlines, warnings_on, warnings_on_decision};
use super::phase::{PhaseView, split_into_phases};
use super::phase_table::{how_to_read_tables, key_column_count, phase_columns};
use super::quality::quality_tables;
use super::remarks::{phase_remarks, standard_error_line};
use super::reported_run::ReportedRun;
use super::setup::{SetupFact, setup_of_report};
use super::slice_tables::slice_tables;
use super::speed_table::{self, SpeedTable};
use crate::format::{Status, Verdict, Warning, Workload};
use crate::util::{grouped, text};

const REMARK_INDENT: &str = "  ";

/// The indent of the lines that continue a wrapped line.
const CONTINUATION_INDENT: &str = "    ";

/// Writes the report as plain text. `terminal_width` is `None` if the text does not go to a terminal.
pub fn terminal_text(report: &Report, terminal_width: Option<usize>) -> String {
    let setup = Vec::from_iter(setup_of_report(report).iter().map(SetupFact::aligned));
    let mut output = opening_text(report, &setup, terminal_width);
    for decision in &report.decisions {
        output += &wrap_line(&report.verdict_line(decision), "", terminal_width);
        let warnings = name_warnings(&warnings_on_decision(report, decision), "below");
        output.extend(warnings.map(|line| wrap_line(&line, "", terminal_width)));
        let DecisionTable { columns, key_count, remarks, command } = DecisionTable::of(decision);
        output.extend(command.as_deref().map(command_text));
        if !columns.is_empty() {
            output += &format!("\n{}", grid::fit_to_terminal(columns, key_count, terminal_width));
        }
        for remark in remarks {
            output += &wrap_line(&remark, REMARK_INDENT, terminal_width);
        }
        output.push('\n');
    }
    output += &quality_text(report, terminal_width);
    for phase in split_into_phases(report) {
        output += &phase_text(report, &phase, terminal_width);
        output.push('\n');
    }
    output + &text_about_runs(report, terminal_width)
}

/// Writes the report of `plan bench`, whose table has a row for each test as llama-bench's has.
pub fn bench_text(report: &Report, terminal_width: Option<usize>) -> String {
    let timed = Vec::from_iter(report.cases.iter().filter(|case| !case.is_of(Workload::Quality)));
    let mut output = opening_text(report, &speed_table::heading(&timed), terminal_width);
    let quality = quality_text(report, terminal_width);
    output += &quality;
    for phase in split_into_phases(report) {
        if phase.cases.iter().all(|case| case.is_of(Workload::Bench)) {
            let mut headlines = phase_headlines(report, &phase);
            headlines.retain(|headline| !headline.repeats_table);
            output += &headlines_text(&headlines, terminal_width);
            output += &speeds_text(&phase, terminal_width);
        } else if !quality.is_empty()
            && phase.cases.iter().all(|case| case.is_of(Workload::Quality) && case.status == Status::Ok)
        {
            // The table of size, speed and quality has these figures, and the speeds have many of the same warnings.
            let mut remarks = phase_remarks(&phase);
            let said_under_the_table = standard_error_line(&phase);
            remarks.retain(|remark| Some(remark) != said_under_the_table.as_ref());
            let remarks = remarks.iter().map(|remark| wrap_line(remark, REMARK_INDENT, terminal_width));
            let own_remarks = String::from_iter(remarks.filter(|line| !output.contains(line.as_str())));
            if own_remarks.is_empty() {
                continue;
            }
            output += &format!("On the quality scores:\n{own_remarks}");
        } else {
            output += &phase_text(report, &phase, terminal_width);
        }
        output.push('\n');
    }
    output + &text_about_runs(report, terminal_width)
}

/// Writes the lines of the setup, and then what a reader must know of the runs before any figure.
fn opening_text(report: &Report, setup: &[String], terminal_width: Option<usize>) -> String {
    paragraph(setup.iter().cloned().chain(report.notices()), terminal_width)
}

/// Writes the headlines, and names their warnings.
fn headlines_text(headlines: &[Headline<'_>], terminal_width: Option<usize>) -> String {
    let lines = headlines.iter().map(|line| format!("{}: {}", line.topic, line.sentences()));
    paragraph(lines.chain(name_warnings(&warnings_on(headlines), "below")), terminal_width)
}

fn name_warnings(warnings: &[&Warning], explained_where: &str) -> Option<String> {
    let codes = Vec::from_iter(warnings.iter().map(|warning| warning.code.as_str()));
    (!codes.is_empty())
        .then(|| format!("Warnings on these figures, explained {explained_where}: {}.", codes.join(", ")))
}

/// Writes the lines, with an empty one after them if there are any.
fn paragraph(lines: impl Iterator<Item = String>, terminal_width: Option<usize>) -> String {
    let text = String::from_iter(lines.map(|line| wrap_line(&line, "", terminal_width)));
    if text.is_empty() { text } else { text + "\n" }
}

fn speeds_text(phase: &PhaseView<'_>, terminal_width: Option<usize>) -> String {
    let table = SpeedTable::new(&phase.cases);
    let [keys, figures] = table.columns();
    let key_count = keys.len();
    let mut output =
        grid::fit_to_terminal([keys, figures, vec![table.status_column()]].concat(), key_count, terminal_width);
    for remark in phase_remarks(phase) {
        output += &wrap_line(&remark, REMARK_INDENT, terminal_width);
    }
    output
}

fn quality_text(report: &Report, terminal_width: Option<usize>) -> String {
    let mut output = String::new();
    for table in quality_tables(report) {
        output += &headlines_text(&quality_headlines(&table), terminal_width);
        output += &wrap_line(&format!("{}:", table.title()), "", terminal_width);
        output += &grid::fit_to_terminal(table.columns(), 1, terminal_width);
        output += &wrap_line(&table.remark, REMARK_INDENT, terminal_width);
        output.push('\n');
    }
    output
}

fn text_about_runs(report: &Report, terminal_width: Option<usize>) -> String {
    let mut lines = vec![how_to_read_tables(report)];
    for run in &report.runs {
        if report.runs.len() > 1 {
            let host = run.host.as_ref().map(|host| format!(", on {}", host.topology.name));
            lines.push(format!("run {}{}", run.label, host.unwrap_or_default()));
        }
        lines.extend(lines_about_run(run));
    }
    lines.iter().map(|line| wrap_line(line, "", terminal_width)).collect()
}

/// Explains each standing caveat that any of the runs has.
pub fn caveats_text(report: &Report, terminal_width: Option<usize>) -> String {
    let caveats = BTreeSet::from_iter(report.runs.iter().flat_map(ReportedRun::standing_caveats));
    if caveats.is_empty() {
        return "There are no caveats.\n".to_owned();
    }
    caveats
        .iter()
        .map(|caveat| wrap_line(&format!("{}: {}", caveat.code, caveat.message), "", terminal_width))
        .collect()
}

/// Repeats each answer with its warnings, and the command that it recommends.
pub fn closing_lines(report: &Report, terminal_width: Option<usize>) -> String {
    let mut output = String::new();
    for decision in &report.decisions {
        output += &format!("\n{}", wrap_line(&report.verdict_line(decision), "", terminal_width));
        let warnings = name_warnings(&warnings_on_decision(report, decision), "above");
        output.extend(warnings.map(|line| wrap_line(&line, "", terminal_width)));
        output.extend(DecisionTable::of(decision).command.as_deref().map(command_text));
    }
    output
}

/// A command is never wrapped, so that it can be pasted.
fn command_text(command: &str) -> String {
    format!("\n{}\n", text::printable(command))
}

/// Writes the answers that a run and its rerun gave to one question, under a line on whether they agree.
pub fn repeated_answer([before, now]: [&ReportedDecision; 2], agreement: Verdict) -> String {
    let conclusion = match agreement {
        Verdict::Pass => "the answer is the same as before",
        Verdict::Fail => "the answer contradicts the earlier one",
        Verdict::Undecided => "the answers cannot be held against each other, since one is undecided",
    };
    let mut lines = format!("{}: {conclusion}\n", now.subject());
    for (when, decision) in [("before", before), ("now", now)] {
        lines += &format!("  {when}, {}: {}\n", decision.verdict_word(), decision.answer);
    }
    text::printable(&lines).into_owned()
}

/// Writes a phase's headlines, the settings that its cases share, a table of what differs between them, and their
/// warnings and notes.
fn phase_text(report: &Report, phase: &PhaseView<'_>, terminal_width: Option<usize>) -> String {
    let mut output = headlines_text(&phase_headlines(report, phase), terminal_width);
    output += &wrap_line(&format!("{}: {}", phase.name, phase.describe_shared_settings()), "", terminal_width);
    output += &grid::fit_to_terminal(phase_columns(phase), key_column_count(phase), terminal_width);
    for remark in phase_remarks(phase) {
        output += &wrap_line(&remark, REMARK_INDENT, terminal_width);
    }
    for table in slice_tables(phase) {
        let rendered = grid::fit_to_terminal(table.columns, table.key_count, terminal_width);
        output += &format!("\n{}:\n{rendered}", table.title);
    }
    output
}

/// Returns the lines below the tables for one run: its labels, notes, standing caveats and run hash.
fn lines_about_run(run: &ReportedRun) -> Vec<String> {
    let mut lines = Vec::from_iter(run.describe_labels().map(|labels| format!("labels: {labels}")));
    lines.extend(run.notes.iter().map(|note| format!("note: {note}")));
    let by_code = grouped(run.standing_caveats(), |caveat| caveat.code.clone());
    let codes = Vec::from_iter(by_code.iter().map(|same_code| same_code[0].code.as_str()));
    if !codes.is_empty() {
        lines.push(format!("Caveats: {}. `plan report --caveats` explains them.", codes.join(", ")));
    }
    lines.extend(run.run_hash.map(|run_hash| format!("run hash {run_hash}")));
    lines
}

/// Escapes a line's control characters, wraps it and adds a line break. No word is broken, so hashes and URLs can be copied.
fn wrap_line(line: &str, indent: &str, terminal_width: Option<usize>) -> String {
    let options = textwrap::Options::new(terminal_width.unwrap_or(usize::MAX))
        .initial_indent(indent)
        .subsequent_indent(CONTINUATION_INDENT)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::fill(&text::printable(line), options) + "\n"
}
