//! A diff in Markdown, to paste into a pull request.

use super::contents::{changed_outputs, sections, timing_columns};
use crate::compare::diff::Diff;
use crate::report::markdown_syntax::{bullet_list, code_block, escape, table};
use crate::util::text;

/// Writes the verdict, the table of timings, what was measured, the lists of findings and changes, and each changed
/// output.
pub fn markdown(diff: &Diff) -> String {
    let verdict = text::variant_name(&diff.verdict);
    let summary = escape(&diff.summary);
    let sentence = if diff.context.is_an_answer { summary } else { format!("Because {summary}.") };
    let mut blocks = vec![format!("### Benchmark verdict: {verdict}\n\n{sentence}\n")];
    blocks.extend(diff.context.warnings.iter().map(|warning| format!("> {}\n", escape(warning))));

    let columns = timing_columns(diff);
    if !columns.is_empty() {
        blocks.push(table(&columns));
    }
    if !diff.context.facts.is_empty() {
        blocks.push(bullet_list(&diff.context.facts));
    }
    for section in sections(diff) {
        blocks.push(format!("**{}**\n\n{}", section.title, bullet_list(&section.lines)));
    }
    let mut harmless_outputs = Vec::new();
    for output in changed_outputs(diff) {
        let block = format!("**{}**\n\n{}", escape(&output.title), code_block("diff", output.unified_diff));
        if output.is_finding { &mut blocks } else { &mut harmless_outputs }.push(block);
    }
    if !harmless_outputs.is_empty() {
        let summary = "<summary>The generated text differs, which is usual and no finding</summary>";
        blocks.push(format!("<details>{summary}\n\n{}\n</details>\n", harmless_outputs.join("\n")));
    }
    blocks.join("\n")
}
