//! A report in Markdown, to paste into a post or a pull request.

use super::Report;
use super::answer::answers;
use super::markdown::{escape, fenced, table};

pub fn post(report: &Report) -> String {
    let list = |lines: &mut dyn Iterator<Item = String>| lines.map(|line| format!("- {line}\n")).collect::<String>();
    let mut parts = vec![format!("## {}\n", escape(&report.title()))];
    parts.extend(report.runs.iter().filter_map(|run| {
        Some(format!("**{}** is {}.\n", escape(&run.label), escape(&run.imported.as_ref()?.to_string())))
    }));
    parts.push(list(&mut answers(report).into_iter().map(|answer| {
        let result = format!(
            "{}, at {} {}. {} The work: {}.",
            answer.configuration,
            answer.figure,
            answer.measure.phrase(),
            answer.reason,
            answer.work
        );
        let result = result.trim_end_matches(" The work: .");
        format!("**{}** ({}): {}", escape(&answer.subject), answer.lead.words(), escape(result))
    })));
    for phase in report.phases() {
        parts.extend([
            format!("### {}\n", escape(phase.name)),
            escape(&phase.shared()) + "\n",
            table(&phase.columns()),
        ]);
        parts.push(list(&mut phase.remarks().iter().map(|remark| escape(remark))));
    }
    parts.push("± is the standard deviation between launches. A figure without it comes from one launch.\n".to_owned());
    for run in &report.runs {
        parts.push(format!("### About {}\n", escape(&run.label)));
        let facts = run.host.iter().map(|host| format!("Machine: {}", host.hardware()));
        let pins = run
            .pins
            .iter()
            .filter(|_| run.imported.is_none())
            .map(|(item, pin)| format!("{}: {pin}", item.replace('`', "")));
        let remarks = run.notes.iter().cloned().chain(run.limits.iter().map(|limit| limit.message.clone()));
        parts.push(list(&mut facts.chain(pins).chain(remarks).map(|line| escape(&line))));
        parts.push(run.verification().map_or("The run is not sealed.\n".to_owned(), |command| fenced("sh", &command)));
    }
    parts.retain(|part| !part.trim().is_empty());
    parts.join("\n")
}
