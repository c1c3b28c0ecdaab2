//! Showing results to people and to other programs.
//!
//! `plan report` builds a [`Report`] and writes it with `terminal`, `markdown`, `html`, `json` or `tidy` (CSV and flat JSON).
//! `diff` shows the result of `plan diff`, `verdict` that of `plan verify`, `run_list` that of `plan list`, and
//! `history` that of `plan history`. `charts` draws for the page and for saved pictures, and `headline` words the
//! answer of a phase that asks no question. The other files hold what several formats share.

mod capacity;
mod charts;
mod comparable;
mod comparison;
mod contents;
mod decision;
mod decision_table;
pub mod diff;
mod display_metric;
mod figure;
pub mod grid;
mod headline;
pub mod history;
mod html;
mod json;
mod latency;
mod markdown;
mod markdown_syntax;
mod phase;
mod phase_table;
mod quality;
mod remarks;
mod reported_run;
mod run_list;
mod setup;
mod slice_tables;
mod speed_table;
mod terminal;
pub mod tidy;
mod tuning;
pub mod verdict;

pub use capacity::describe_load;
pub use charts::{Picture, history_picture, report_picture};
pub use contents::Report;
pub use decision::ReportedDecision;
pub use figure::{format_number, format_share};
pub use html::{history_html, html};
pub use json::json;
pub use markdown::markdown;
pub use run_list::{ListedRun, run_list_table};
pub use speed_table::{SpeedsSoFar, describe_launch};
pub use terminal::{bench_text, caveats_text, closing_lines, repeated_answer, terminal_text};
pub use tuning::progress_line as tuning_progress;
