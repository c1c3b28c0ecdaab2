//! The one shape that every imported result is mapped onto.
//!
//! `plan import` applies a *map*, which is a jq program, to another tool's file. The map gives *rows*, and each row
//! holds that source's claims about one launch of one case. docs/maps.md describes the fields.

mod json;
mod row;
mod statistic;
mod text;

pub use json::*;
pub use row::*;
pub use statistic::*;
pub use text::*;
