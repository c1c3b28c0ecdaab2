//! Turning other tools' results into a run of claims, and auditing those claims. docs/maps.md describes both.
//!
//! Every format, built in or not, is read by a map: a jq program that turns the file into rows. Each row is stored as
//! one claim, and describes one launch of one case.

pub mod audit;
mod case_result;
mod claims;
mod grouping;
pub mod jq;
mod known_tools;
mod map_faults;
mod mapping;
mod new_run;
mod numbers;
pub mod pieces;
pub mod same_work;
pub mod source;
mod table_piece;

pub use claims::Claims;
pub use mapping::apply_map;
pub use new_run::import;
