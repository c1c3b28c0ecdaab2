//! A diff as plain text for the terminal.

use super::contents::{changed_outputs, sections, timing_columns};
use crate::compare::diff::Diff;
use crate::format::Verdict;
use crate::report::grid;
use crate::util::text;

/// Writes the verdict, the table of timings, the lists of findings and changes, and each changed output.
pub fn terminal_text(diff: &Diff) -> String {
    let verdict = text::variant_name(&diff.verdict);
    let mut blocks = vec![format!("{verdict}: {}\n", diff.summary)];

    let columns = timing_columns(diff);
    if !columns.is_empty() {
        blocks.push(grid::render(&columns));
    }
    for section in sections(diff) {
        let mut block = format!("{}\n", section.title);
        for line in &section.lines {
            block += &format!("  {line}\n");
        }
        blocks.push(block);
    }
    for output in changed_outputs(diff) {
        blocks.push(format!("{}\n{}", output.title, output.unified_diff));
    }

    // Names and outputs may hold control characters, which a terminal would obey.
    text::printable(&blocks.join("\n")).into_owned()
}

/// Writes the answers that a run and its rerun gave to a phase's question, under a line on whether they agree.
pub fn repeated_answer(phase: &str, [before, now]: [&Diff; 2], agreement: Verdict) -> String {
    let conclusion = match agreement {
        Verdict::Pass => "the answer is the same as before",
        Verdict::Fail => "the answer contradicts the earlier one",
        Verdict::Undecided => "the answers cannot be held against each other, since one is undecided",
    };
    let mut lines = format!("{phase}: {conclusion}\n");
    for (when, diff) in [("before", before), ("now", now)] {
        lines += &format!("  {when}, {}: {}\n", text::variant_name(&diff.verdict), diff.summary);
    }
    text::printable(&lines).into_owned()
}
