//! A diff as JUnit XML, for CI systems.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::contents::{describe_verdict, format_interval, format_ratio};
use super::terminal;
use crate::compare::diff::{CaseDiff, Diff};
use crate::format::Verdict;
use crate::util::{Error, Result, text};

const SUITE_NAME: &str = "plan diff";

/// Writes one suite, with a test for the overall verdict and then a test for each case.
pub fn junit(diff: &Diff) -> Result<String> {
    let mut overall = junit_test("verdict", SUITE_NAME, diff.verdict, &diff.summary);
    // The output of this test is the whole diff, as the terminal shows it.
    overall.set_system_out(terminal::terminal_text(diff));

    let mut suite = TestSuite::new(SUITE_NAME);
    suite.add_test_case(overall);
    for case in &diff.cases {
        suite.add_test_case(junit_test(&case.name, &case.phase, case.verdict(), &describe_case(case)));
    }

    let mut report = Report::new(SUITE_NAME);
    report.add_test_suite(suite);
    match report.to_string() {
        Ok(xml) => Ok(xml),
        Err(cause) => Err(Error::invalid(format!("cannot write JUnit XML: {cause}"))),
    }
}

/// Builds one test. Its text goes through `text::printable`, since XML cannot hold control characters.
fn junit_test(name: &str, class_name: &str, verdict: Verdict, message: &str) -> TestCase {
    let mut status = match verdict {
        Verdict::Pass => TestCaseStatus::success(),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        // An undecided case is an error, so that no CI system shows it as a pass.
        Verdict::Undecided => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    status.set_type(text::variant_name(&verdict));
    status.set_message(text::printable(message).into_owned());

    let mut test = TestCase::new(text::printable(name).into_owned(), status);
    test.set_classname(text::printable(class_name).into_owned());
    test
}

/// Lists a case's findings, the reason why it cannot be judged if there is one, and the verdict on each gated metric.
fn describe_case(case: &CaseDiff) -> String {
    let mut clauses = case.findings.clone();
    if let Some(doubt) = &case.doubt {
        clauses.push(doubt.clone());
    }
    for timing in &case.metrics {
        let verdict = describe_verdict(timing);
        let ratio = format_ratio(timing);
        let interval = format_interval(timing);
        clauses.push(format!("{} is {verdict}: ratio {ratio} ({interval})", timing.figure()));
    }
    clauses.join("; ")
}
