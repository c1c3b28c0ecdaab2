//! Comparing two goldens, or the cases within one run. docs/methods.md describes the rules.
//!
//! `sides` gives both sides the same definitions, and `pairs` decides which case is compared with which. `exact` and
//! `timing` then compare each pair, `changes` lists what else differs, and `verdict` draws the conclusion.
//! For a run's own `compare` phase, `answer` puts the phase's timings in the place of those of `timing`.

mod answer;
mod capacity;
mod changes;
mod context;
mod exact;
mod failures;
mod first_analysis;
mod frequency;
mod gates;
mod gather;
mod interleaving;
mod outputs;
mod pairs;
mod quality;
mod result;
mod rules;
mod same_work;
mod scores;
mod sentence;
mod sides;
mod timing;
mod unmatched;
mod verdict;

pub use answer::{ComparisonAnswer, answer_questions, compare_own_sides};
pub use changes::list_changes;
pub use context::describe_sides;
pub use pairs::Pairs;
pub use result::{CaseDiff, Change, Diff, Timing};
pub use rules::DiffRules;
pub use sides::{DiffSide, compare_sides, compare_within, describe_older_definitions, has_newer_definitions};
pub use verdict::compare;
