//! Judging whether a server holds one level of load, which docs/methods.md describes.
//!
//! A level is measured in *visits*. A *criterion* is something that all but a share of the requests must meet. A
//! request's *strain* is how much of a criterion's limit it took, so one above 1 is a *miss*.
//!
//! Stored runs are verified by these judgements, so none of the constants in this folder may change.

mod criteria;
mod judgement;
mod misses;
mod queue;

pub use criteria::{Criteria, VisitOutcomes, is_miss};
pub use judgement::{FEWEST_REQUESTS_TO_FAIL, LevelDemands, LevelJudgement, LevelVerdict};
pub use queue::{answers_while_behind, unevenness};
