//! The answer of a phase that asks no question of its own. It follows from what the phase varied.
//!
//! # How a headline is chosen
//!
//! A phase that asks no question gets headlines for prefill, or TTFT, and for the speed of generating. That speed is
//! `total_gen_tok_s` under load, and otherwise `decode_tok_s` or the nearest to it.
//!
//! - Settings, builds and models are ranked if they did the same work, on the same hardware in the same run. The same
//!   work means the same workload, lengths, suite and command. Runs are ranked if nothing else differs between the
//!   cases.
//! - A lead is real if the best beats every rival in a two-sided 95% t-test on the logarithms of launch means, paired
//!   by block. Between phases or runs, drift is taken to be as large as the spread between launches.
//! - The best of many tends to have been lucky. If a `best-of` phase measured it again, the fresh figure counts.
//! - A sweep over a length gives the change from the shortest to the longest, and ranks rivals at the longest.
//! - A sweep over the load gives the peak throughput, its p99 TTFT, and the highest load that meets the objectives.
//! - A long launch gives the change from its first third to its last.

mod choice;
mod lead;
mod load;
mod quality;
mod ranking;
mod single_case;
mod statement;
mod trend;

pub use choice::{all_headlines, phase_headlines};
pub use lead::Lead;
pub use quality::quality_headlines;
pub use statement::{Headline, warnings_on, warnings_on_all_answers, warnings_on_decision};
