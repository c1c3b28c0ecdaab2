//! Showing results to people and to other programs.
//!
//! `plan report` builds a [`Report`] and writes it with `terminal`, `markdown`, `html` or `tidy` (CSV and flat JSON).
//! `diff` shows the result of `plan diff`, `verdict` that of `plan verify`, `run_list` that of `plan list`, and
//! `history` that of `plan history`. The other files hold what several formats share.

mod best_configuration;
mod builds;
mod capacity;
mod comparable;
mod comparison;
mod contents;
mod decision;
mod decision_table;
pub mod diff;
mod display_metric;
mod figure;
pub mod grid;
pub mod history;
mod html;
mod latency;
mod lead;
mod markdown;
mod markdown_syntax;
mod phase;
mod phase_table;
mod remarks;
mod reported_run;
mod run_list;
mod slice_tables;
mod terminal;
pub mod tidy;
pub mod verdict;

pub use capacity::describe_load;
pub use contents::Report;
pub use decision::ReportedDecision;
pub use figure::{format_number, format_share};
pub use html::{history_html, html};
pub use markdown::markdown;
pub use run_list::{ListedRun, run_list_table};
pub use terminal::{repeated_answer, terminal_text};
