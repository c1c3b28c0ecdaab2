//! The policy of a `compare` phase, which docs/compare.md describes.
//!
//! It measures in blocks, each with one fresh launch for every side. `block` gives the steps within one. Between
//! blocks, `standing` judges all that has been measured, and `policy` decides by that whether there is to be another.

mod block;
mod policy;
mod rival;
mod standing;

#[cfg(test)]
mod tests;

pub use policy::ComparisonPolicy;
pub use rival::{JudgedGate, RivalStanding};
pub use standing::Standing;
