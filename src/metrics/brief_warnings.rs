//! The warnings of several cases in a few lines, for what is shown without its report.

use super::case_result::CaseResult;
use crate::util::grouped;

/// Words one warning of each kind that these cases have, without the advice that follows its semicolon.
pub fn warnings_in_brief(cases: &[&CaseResult]) -> Vec<String> {
    let all = cases.iter().flat_map(|case| case.warnings.iter().map(move |warning| (case, warning)));
    let mut lines = Vec::new();
    for same_kind in grouped(all, |(_, warning)| warning.code.clone()) {
        let (case, warning) = same_kind[0];
        let alike = same_kind.iter().filter(|(_, other)| other.message == warning.message).count();
        let place = match same_kind.len() {
            _ if alike == cases.len() => String::new(),
            1 => format!(" in {}", case.name),
            count => format!(" in {} (and {} more like it)", case.name, count - 1),
        };
        lines.push(format!("warning{place}: {}", warning.message.split("; ").next().unwrap_or_default()));
    }
    lines
}
