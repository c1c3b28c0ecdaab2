//! The policy of a `capacity` phase.
//!
//! Its cases are searched one after another, each on launches of its own. `record` holds what a case's visits have
//! shown, `search` chooses the next visit by that, with `opening` and `saturation`, and `policy`
//! starts and stops the launches.
//!
//! # How a capacity search decides
//!
//! A *level* is one value of the load, and a *visit* is one stretch of requests at it. Each visit has a warm-up, ends
//! early if it has far too many misses, and is over only when the server has answered everything. Short visits double
//! the load and then halve the gap. They are too short for a queue to build up, so a search over `rate` also notes the
//! *plateau*: how fast the server answered while it was behind. It first proves a load above that and one well below it,
//! and then the narrowest pair of levels that the time allows.
//!
//! - Holds: The share of misses is below the allowed one with 95% confidence, and the waits of its longest visit have
//!   settled. That visit lasted ten responses or whole conversations, and replayed all of a trace. Random
//!   arrivals really came at 90% of the rate or more.
//! - Fails: In two visits, the share is above the allowed one with 95% confidence; or the waits grow steadily; or the
//!   server was lost twice.
//! - Is the client's limit: It fails, and most of the misses were sent late. Nothing is then said of the server at that
//!   load.
//!
//! The test is a mixture of likelihood ratios, which stays valid however often it is looked at. Requests in one queue
//! miss together, so they count as fewer independent ones, as estimated from the means of 16 stretches. Uneven arrivals
//! and answers on a busy server need more requests still, since a short run of light ones can hide an overload.
//!
//! Under even arrivals, a level can hold within a percent of saturation, and fail once the machine runs a little
//! slower. So if a queue was seen to grow, the search finds the lowest level at which it does, and keeps `low` a whole
//! `precision` below that. It then stays at `low` for a minute, or for 40% of the time left if that is less.
//!
//! The time depends on the number of requests. Showing 99% takes about 420 without a miss, and 90% takes 40. Near
//! saturation under Poisson arrivals, a pair of levels within 10% can take a hundred times that. If the budget ends
//! first, `low` and `high` have the same confidence and lie further apart. A wider `precision` or a lower `meet`
//! shortens the search.

mod opening;
mod policy;
mod record;
mod saturation;
mod search;
mod standing;

#[cfg(test)]
mod tests;

pub use policy::CapacityPolicy;
pub use record::{RecordedVisit, SearchRecord, VisitSummary};
pub use standing::{CapacityStanding, LevelStanding};
