//! A history as an HTML page, with a chart of each figure.

use maud::html;

use super::elements::{bullet_list, chart_grid, plain_table};
use super::page::document;
use crate::compare::history::History;
use crate::report::charts::{Colours, history_chart};
use crate::report::history::{describe_changes, headline, overview, remarks};
use crate::util::grouped;

const TITLE: &str = "Benchmark history";

pub fn history_html(history: &History) -> String {
    let content = html! {
        header {
            h1 { (TITLE) }
            @for fact in &history.latest_setup {
                p class="small" { (fact) }
            }
            p class="verdict" { (headline(history)) }
        }
        (plain_table(&overview(history)))
        @for of_case in grouped(&history.series, |series| series.case.clone()) {
            section {
                h2 { (of_case[0].case) }
                (chart_grid(&Vec::from_iter(of_case.iter().copied().map(history_chart)), &Colours::default()))
                (bullet_list(&describe_changes(of_case.iter().copied())))
            }
        }
        section {
            h2 { "Notes" }
            (bullet_list(&remarks(history)))
        }
    };
    document(TITLE, content)
}
