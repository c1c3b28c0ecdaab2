//! Searching a space of settings for the best.
//!
//! `tuner` is the course of one group's search, and knows nothing of cases or records. `record` ties its points to
//! the cases of a run, `policy` turns its moves into steps, and `standing` is what reports say of it.
//!
//! # How a tuning decides
//!
//! 1. The first launches spread over the whole space.
//! 2. A Gaussian process estimates every point from all launches so far, and learns their noise and the machine's
//!    drift. Others estimate where candidates fail, and where they break a requirement.
//! 3. Each *heat* launches the *leader*, and the four points that are likeliest to beat it by more than the tolerance.
//! 4. The search ends when no point has a 1% chance of that, the leader has had three launches, and enough points have
//!    been tried: all of 16, 49 of 200, or 337 of a million.
//! 5. If the engine has a server, the leader and the baseline answer four prompts greedily. A leader that has under 15%
//!    of its words in common with the baseline is ruled out as garbage, and the search goes on. That finds a broken
//!    setting, but not a slightly worse one: [quality](quality.md) measures that.
//! 6. The *final* has 4 to 12 fresh pairs of the winner and the baseline. Their number is fixed beforehand, and the
//!    gain has a 95% t interval. The winner is recommended only if all of that interval is a gain.
//!
//! The search leaves time for the final. Only the check of answers, or a last launch that hangs, may take the phase
//! beyond its budget. `--resume` goes on where a run stopped, and `verify` works out each choice again from the
//! samples.

mod effects;
mod final_pairs;
mod likeness;
mod policy;
mod record;
mod search_log;
mod standing;
mod survey;
#[cfg(test)]
mod tests;
mod tuner;

pub use effects::AxisEffect;
pub use final_pairs::Gain;
pub use likeness::shared_words;
pub use policy::TunePolicy;
pub use record::{GroupRecord, judge_launch};
pub use search_log::{GarbageCheck, RuledOut};
pub use standing::{PastedCommand, Placing, TuningStanding};
pub use tuner::{Move, TunerClock};
