//! The audit of imported claims: what contradicts itself, what is weak, and what cannot be checked.
//!
//! The rules are general, and know no particular tool's format. They do no I/O. docs/import.md lists them by name.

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
