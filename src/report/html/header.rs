//! The top of the HTML page: the title, what was measured on what, the answers, and how the cases ended.

use maud::{Markup, html};

use super::decisions::answer_sentences;
use super::elements::{NamedFact, case_link, fact_list};
use super::headline_cards::headline_cards;
use crate::format::Status;
use crate::report::contents::{Report, ReportedCase};
use crate::report::phase_table::how_to_read_tables;
use crate::report::setup::setup_of_report;
use crate::util::text;

/// Every status but `ok`, in the order in which the header counts them.
const COUNTED_STATUSES: [Status; 4] = [Status::Partial, Status::Mismatch, Status::Failed, Status::Skipped];

pub fn page_header(report: &Report) -> Markup {
    let mut setup =
        Vec::from_iter(setup_of_report(report).into_iter().map(|fact| NamedFact::new(fact.kind, fact.value)));
    if let [run] = report.runs.as_slice() {
        setup.extend(run.date().filter(|_| run.imported.is_none()).map(|date| NamedFact::new("date", date)));
    }
    html! {
        header {
            h1 { (report.title()) }
            (fact_list(&setup))
            @for notice in report.notices() {
                p class="notice" { (notice) }
            }
            (answer_sentences(report))
            (headline_cards(report))
            p class="small" {
                (text::counted(report.tabled_cases().count(), "case"))
                @for status in COUNTED_STATUSES {
                    (status_count(report, status))
                }
                " · " (how_to_read_tables(report))
            }
        }
    }
}

/// Shows how many cases have a status, as a link to the first of them. It shows nothing if none has.
fn status_count(report: &Report, status: Status) -> Markup {
    let cases: Vec<&ReportedCase> = report.tabled_cases().filter(|case| case.status == status).collect();
    let Some(first_case) = cases.first() else {
        return Markup::default();
    };
    html! {
        " · "
        a class=(status) href=(case_link(first_case)) { (cases.len()) " " (status) }
    }
}
