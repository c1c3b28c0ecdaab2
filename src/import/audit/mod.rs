//! The audit of imported claims: what contradicts itself, what is weak, and what cannot be checked.
//!
//! The rules are general, and know no particular tool's format. They do no I/O.
//!
//! # The audit
//!
//! `plan verify` exits 1 for a contradiction. Warnings, and what it could not check, do not change the exit code.
//! `--json` lists all three under `audit`, with the number of claims `confirmed`.
//!
//! | Rule | Contradiction | Warning |
//! |---|---|---|
//! | `statistics` | A statistic is not what its samples give; without samples, they are out of order or impossible | |
//! | `rates` | A rate is not work / time, whichever way the stated numbers were rounded | |
//! | `counts` | A stated count is not the one found, or `n` is not the number of samples | |
//! | `relations` | Two figures cannot both be true, such as a first token after the last | |
//! | `command` | The command line gives a setting another value | |
//! | `copies` | Rows with one id differ | |
//! | `telemetry` | As for `statistics` | A series has under 90% of the samples of another or of its time, or a gap of three intervals |
//! | `observed` | | The engine reported another value than was asked for |
//! | `pins` | | The engine or the model has none, or it is empty or `unknown` |
//! | `repeats` | | Rows of one configuration do not overlap within two standard deviations each |
//! | `single` | | A configuration ran once, with one sample |
//! | `budgets` | | In one phase, an engine and model had other `max-tokens` or `gen-tokens` than most |
//! | `requests` | | Requests failed |
//! | `left-out` | | A part of a file gave no row |
//! | `map` | | A setting is null in every row, or a row such as `Total` became a case |
//! | `source` | | The map's own `warnings` |
//!
//! An audit shows only that a file agrees with itself.

mod arithmetic;
mod command;
mod comparisons;
mod findings;
mod provenance;
mod range;
mod relations;
mod row;
mod rules;
mod statistics;
mod telemetry;

pub use findings::{Audit, Finding};
pub use row::{DistinctRow, RowCopy};
pub use rules::audit_rows;
