//! Goldens, which keep the results of runs, the diffs that compare one with another, and the history of many.

pub mod diff;
pub mod golden;
pub mod history;

#[cfg(test)]
mod tests;
