//! Flat tables in CSV or JSON, for other programs: a row for each case, or a row for each measured sample.

mod case_rows;
mod csv_and_json;
mod identity_columns;
mod sample_rows;

pub use case_rows::by_case;
pub use csv_and_json::{FlatTableWriter, Syntax};
pub use sample_rows::by_sample;
