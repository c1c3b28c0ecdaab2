//! A report as one HTML page that needs no network. `page` puts it together from the other files' parts.
//!
//! Every part is built with `maud`, which escapes each value that is put into text or an attribute. The
//! layout comes from `page.css`, and `page.js` sorts the tables and opens their rows.

mod about_run;
mod case_table;
mod decisions;
mod elements;
mod header;
mod headline_cards;
mod history;
mod page;
mod telemetry_chart;
mod telemetry_trace;

pub use history::history_html;
pub use page::html;
