//! A diff as plain text for the terminal.

use super::contents::{changed_outputs, sections, timing_columns};
use crate::compare::diff::Diff;
use crate::report::grid;
use crate::util::text;

/// Writes the verdict, the table of timings, the lists of findings and changes, and each changed output.
pub fn terminal_text(diff: &Diff) -> String {
    let verdict = text::variant_name(&diff.verdict);
    let mut blocks = Vec::new();
    // Other diffs keep the verdict as their first word, where scripts look for it.
    if diff.context.is_an_answer {
        blocks.push(format!("{}\n", diff.context.facts.join("\n")));
    }
    blocks.push(format!("{verdict}: {}\n", diff.summary));
    if !diff.context.warnings.is_empty() {
        blocks.push(format!("{}\n", diff.context.warnings.join("\n")));
    }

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
