//! Small pieces of HTML that several parts of the page use.

use maud::{Markup, html};

use crate::report::charts::{Chart, Colours};
use crate::report::contents::ReportedCase;
use crate::report::grid::Column;

/// A collapsible list with more lines than this starts closed.
const MAX_LINES_SHOWN_OPEN: usize = 3;

/// One entry of a [`fact_list`].
pub struct NamedFact {
    name: String,
    value: String,
}

impl NamedFact {
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { name: name.into(), value: value.into() }
    }
}

/// Returns the id of a case's row in its table. A link to it opens the row.
pub fn case_element_id(case: &ReportedCase) -> String {
    format!("case-{}-{}", case.run, case.id)
}

/// Returns the target of a link to a case's row.
pub fn case_link(case: &ReportedCase) -> String {
    format!("#{}", case_element_id(case))
}

pub fn section(title: &str, introduction: &str, content: Markup) -> Markup {
    html! {
        section {
            h2 { (title) }
            p class="small" { (introduction) }
            (content)
        }
    }
}

pub fn bullet_list(lines: &[String]) -> Markup {
    html! {
        ul {
            @for line in lines {
                li { (line) }
            }
        }
    }
}

/// Shows a list that the reader can open and close, or nothing if there are no lines.
pub fn collapsible_list(title: &str, lines: &[String]) -> Markup {
    if lines.is_empty() {
        return Markup::default();
    }
    let starts_open = lines.len() <= MAX_LINES_SHOWN_OPEN;
    html! {
        details open[starts_open] {
            summary { (title) " (" (lines.len()) ")" }
            (bullet_list(lines))
        }
    }
}

/// Shows names with their values, and leaves out those whose value is empty.
pub fn fact_list(facts: &[NamedFact]) -> Markup {
    html! {
        dl {
            @for fact in facts {
                @if !fact.value.is_empty() {
                    dt { (fact.name) }
                    dd { (fact.value) }
                }
            }
        }
    }
}

/// Shows a table that cannot be sorted or opened, or nothing if there are no columns.
pub fn plain_table(columns: &[Column]) -> Markup {
    let Some(first_column) = columns.first() else { return Markup::default() };
    let class_of = |column: &Column| if column.numeric { "number" } else { "text" };
    html! {
        div class="scroll" {
            table class="alone" {
                tr {
                    @for column in columns {
                        th class=(class_of(column)) { (column.header) }
                    }
                }
                @for row in 0..first_column.cells.len() {
                    tr {
                        @for column in columns {
                            td class=(class_of(column)) { (column.cells[row]) }
                        }
                    }
                }
            }
        }
    }
}

/// Sets charts side by side, as far as the page's width allows.
pub fn chart_grid(charts: &[Chart], colours: &Colours) -> Markup {
    html! {
        div class="charts" {
            @for chart in charts {
                figure {
                    figcaption { (chart.title) }
                    (chart.drawing.for_page(&chart.title, colours))
                    p class="small" { (chart.remark) }
                }
            }
        }
    }
}
