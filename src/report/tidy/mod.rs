//! Flat tables in CSV or JSON, for other programs: a row for each case, or a row for each measured sample.
//!
//! # CSV
//!
//! A row for each case, or with `--samples` for each measured sample, without warm-ups and retried attempts. What is
//! unknown is empty. Text that a spreadsheet would take for a formula gets a leading `'`.
//!
//! - Both: `run`, `run_hash`, `imported`, `host`, `hardware`, `phase`, `case`, `status`, and each setting as a plan
//!   spells it.
//! - By case: `launches_ended`, `retries`, `requests_ok`, `requests_failed`, the codes of `warnings`; `METRIC_mean`,
//!   `METRIC_launch_stddev` and each other [statistic](metrics.md#statistics); when the run `started`, and the engine's
//!   `build`.
//! - By sample: `launch`, `round`, `index`, `task`, `ok`, `error`, `finish_reason`; `tokens` and `duration_ns` of a
//!   bench repetition; each metric that a sample has; a request's `sent_s` since its launch began, and its `turn`.
//!
//! ```python
//! pandas.read_csv("samples.csv").groupby(["case", "launch"])["decode_tok_s"].mean()
//! duckdb.sql("select model, threads, decode_tok_s_mean from 'cases.csv'")
//! ```

mod case_rows;
mod csv_and_json;
mod identity_columns;
mod sample_rows;

pub use case_rows::by_case;
pub use csv_and_json::{FlatTableWriter, Syntax};
pub use sample_rows::by_sample;
