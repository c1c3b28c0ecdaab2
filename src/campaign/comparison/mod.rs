//! The policy of a `compare` phase.
//!
//! It measures in blocks, each with one fresh launch for every side. `block` gives the steps within one. Between
//! blocks, `standing` judges all that has been measured, and `policy` decides by that whether there is to be another.
//!
//! # How a comparison measures
//!
//! A shared machine changes speed from one second to the next, and two processes of one build differ too. So the unit
//! is a *pair*: one fresh launch of each side.
//!
//! Both servers of a pair stay loaded and take turns of one round, in a seeded order. The one that waits is paused with
//! SIGSTOP. A pair gets 16 rounds, fewer if that would take over a sixteenth of the budget, and up to 256 while
//! measuring has taken less time than loading. Under any `load` but `waves` the rounds overlap, so a side has all of
//! them in one turn. Servers that took turns have no figures for energy.
//!
//! Two engines on one GPU can push each other's layers out. So servers stay loaded together only if they use no GPU and
//! need at most 75% of the free memory. `together=#true` or `#false` on the `compare` line overrides that. Otherwise
//! the launches of a pair follow each other in a seeded order, as those of `bench` and `command` always do.

mod block;
mod policy;
mod rival;
mod standing;

#[cfg(test)]
mod tests;

pub use policy::ComparisonPolicy;
pub use rival::{JudgedGate, RivalStanding};
pub use standing::Standing;
