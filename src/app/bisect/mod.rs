//! `plan bisect`: finding the first commit of a `git=` engine that is slower than a good one.
//!
//! Each *trial* is an ordinary run that holds one commit against the good one. `search` chooses the commits, `trial`
//! measures one, and `folder` keeps what is needed to go on after a stop.

mod command;
mod folder;
mod search;
mod trial;

pub use command::{BisectOptions, Bisection, BisectionEnd, bisect};
pub use folder::BisectionFolder;
