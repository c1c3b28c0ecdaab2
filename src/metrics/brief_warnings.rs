//! The warnings of several cases in a few lines, for what is shown without its report.

use super::case_result::CaseResult;
use crate::format::Warning;
use crate::util::grouped;

/// Up to this many different warnings of one kind each get a line, so that both sides of a comparison are named.
const MOST_LINES_OF_A_KIND: usize = 2;

/// Words the warnings of each kind that these cases have, without the advice that follows a semicolon.
pub fn warnings_in_brief(cases: &[&CaseResult]) -> Vec<String> {
    let all = cases.iter().flat_map(|case| case.warnings.iter().map(move |warning| (case, warning)));
    let mut lines = Vec::new();
    for same_kind in grouped(all, |(_, warning)| warning.code.clone()) {
        let (first_case, first) = same_kind[0];
        let alike = same_kind.iter().filter(|(_, other)| other.message == first.message).count();
        if alike == cases.len() {
            lines.push(format!("warning: {}", without_advice(first)));
        } else if same_kind.len() <= MOST_LINES_OF_A_KIND {
            for (case, warning) in same_kind {
                lines.push(format!("warning in {}: {}", case.name, without_advice(warning)));
            }
        } else {
            let others = same_kind.len() - 1;
            lines.push(format!(
                "warning in {} (and {others} more like it): {}",
                first_case.name,
                without_advice(first)
            ));
        }
    }
    lines
}

fn without_advice(warning: &Warning) -> &str {
    warning.message.split("; ").next().unwrap_or_default()
}
