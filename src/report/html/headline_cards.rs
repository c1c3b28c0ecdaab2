//! The cards near the top of the HTML page, each with one headline.

use maud::{Markup, html};

use super::elements::case_link;
use crate::report::contents::Report;
use crate::report::headline::{Headline, Lead, all_headlines, warnings_on_all_answers};

/// Shows the headlines of all phases, and below them the warnings that bear on any answer.
pub fn headline_cards(report: &Report) -> Markup {
    let headlines = all_headlines(report);
    html! {
        div class="answers" {
            @for headline in &headlines {
                (card(headline))
            }
        }
        @for warning in warnings_on_all_answers(report, &headlines) {
            p class="notice" { (warning.code) ": " (warning.message) }
        }
    }
}

fn card(headline: &Headline<'_>) -> Markup {
    html! {
        article {
            h3 {
                a href=(case_link(headline.cases[0])) { (headline.topic) ":" }
                @if let Some(lead) = headline.lead {
                    span class=(if lead == Lead::Real { "badge real" } else { "badge unsure" }) { (lead.label()) }
                }
            }
            p { (headline.finding) }
            p class="small" { (headline.details.join(" ")) }
        }
    }
}
