//! A report in Markdown, to paste into a post or a pull request.
//!
//! The document is built as a list of blocks, such as headings, lists and tables, each of which ends with a line break.
//! These blocks are Markdown's, and have nothing to do with blocks of launches.

use super::contents::Report;
use super::decision_table::DecisionTable;
use super::headline::{all_headlines, warnings_on_all_answers};
use super::markdown_syntax::{bullet_list, code_block, escape, table};
use super::phase::{PhaseView, split_into_phases};
use super::phase_table::{how_to_read_tables, phase_columns};
use super::quality::quality_tables;
use super::remarks::phase_remarks;
use super::reported_run::ReportedRun;
use super::setup::{SetupFact, setup_of_report};
use super::slice_tables::slice_tables;

/// Writes the report in Markdown: what was measured on what, the answers, then each phase, then each run.
pub fn markdown(report: &Report) -> String {
    let setup = Vec::from_iter(setup_of_report(report).iter().map(SetupFact::labelled));
    let mut blocks = vec![format!("## {}\n", escape(&report.title())), bullet_list(&setup)];
    blocks.extend(report.notices().iter().map(|notice| format!("> {}\n", escape(notice))));
    for decision in &report.decisions {
        blocks.push(format!("**{}**\n", escape(&report.verdict_line(decision))));
        let DecisionTable { columns, remarks, command, .. } = DecisionTable::of(decision);
        blocks.extend(command.map(|command| code_block("sh", &command)));
        blocks.extend([table(&columns), bullet_list(&remarks)]);
    }
    blocks.extend(headline_blocks(report));

    for quality in quality_tables(report) {
        blocks.push(format!("### {}\n", escape(&quality.title())));
        blocks.extend([table(&quality.columns()), format!("{}\n", escape(&quality.remark))]);
    }
    for phase in split_into_phases(report) {
        blocks.extend(phase_blocks(&phase));
    }
    blocks.push(format!("{}\n", how_to_read_tables(report)));
    for run in &report.runs {
        blocks.extend(run_blocks(run));
    }

    blocks.retain(|block| !block.trim().is_empty());
    blocks.join("\n")
}

/// Returns a paragraph for each headline, and then one for each warning that bears on any answer.
fn headline_blocks(report: &Report) -> Vec<String> {
    let headlines = all_headlines(report);
    let mut blocks = Vec::new();
    for headline in &headlines {
        blocks.push(format!("**{}:** {}\n", escape(&headline.topic), escape(&headline.sentences())));
    }
    for warning in warnings_on_all_answers(report, &headlines) {
        blocks.push(format!("> {}: {}\n", escape(&warning.code), escape(&warning.message)));
    }
    blocks
}

/// Returns a phase's heading, the settings that its cases share, its table, and its warnings and notes.
fn phase_blocks(phase: &PhaseView<'_>) -> Vec<String> {
    let mut blocks = vec![
        format!("### {}\n", escape(phase.name)),
        format!("{}\n", escape(&phase.describe_shared_settings())),
        table(&phase_columns(phase)),
        bullet_list(&phase_remarks(phase)),
    ];
    for slices in slice_tables(phase) {
        blocks.extend([format!("{}:\n", slices.title), table(&slices.columns)]);
    }
    blocks
}

/// Returns a run's heading, a list of its date, pins and notes, its standing caveats, and the command that verifies it.
fn run_blocks(run: &ReportedRun) -> Vec<String> {
    let mut facts = Vec::from_iter(run.date().map(|date| format!("date: {date}")));
    facts.extend(run.described_pins().iter().map(|(input, pin)| format!("{input}: {pin}")));
    facts.extend(run.describe_labels().map(|labels| format!("labels: {labels}")));
    facts.extend_from_slice(&run.notes);
    let mut blocks = vec![format!("### About {}\n", escape(&run.label)), bullet_list(&facts)];

    let caveats = Vec::from_iter(run.standing_caveats().iter().map(|caveat| caveat.message.clone()));
    if !caveats.is_empty() {
        let summary = format!("<summary>Caveats ({})</summary>", caveats.len());
        blocks.push(format!("<details>{summary}\n\n{}\n</details>\n", bullet_list(&caveats)));
    }
    blocks.extend(run.verify_command().map(|command| code_block("sh", &command)));
    blocks
}
