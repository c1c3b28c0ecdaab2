//! Reading a run back and checking all that can be checked. Every reader of runs comes through here.
//!
//! It starts no program that a run names and opens no connection, so it is safe on a stranger's files.
//!
//! # What verify checks
//!
//! `plan verify RUN --expect HASH` opens no connection, and starts no program but `ssh-keygen` for `--signers`
//! and, for an import, itself, to apply the map under limits. It stops at the first bad record, and names it.
//!
//! - Every line's hash and link, that nothing follows the seal, and that `run-hash` and `--expect` are the seal's hash.
//! - Every attachment's digest.
//! - That launches came in the graph's order, with its commands, after an `integrity` record for each input.
//! - That a launch was retried exactly when it failed and the plan allowed it.
//! - That the attempts at an interrupted launch together have each request of each case once.
//! - That a comparison, a tuning or a capacity search took exactly the steps that its samples call for, and stopped
//!   when it should.
//! - Each review's chain, and that it cites this run.
//!
//! It derives these again, and lists which of them it could:
//!
//! | What the run states | From |
//! |---|---|
//! | The graph, its pins, and the cases that a tuning added | The stored plan, manifest, suites, scripts and host |
//! | Observed settings, mismatches and warnings | The logs, the graph and the samples |
//! | Bench samples, scores of quality, and a tool's values | The attached output |
//! | Warm-ups, lengths, tasks and the shape of the load | The graph |
//! | The times of tokens | Those of the chunks |
//! | The digests of answers, and checks | The stored answers and suites |
//! | Peak memory and energy | The sensors' readings |
//! | The order of all times | One another |
//! | Best-of rankings and winners, verdicts, summaries and the seal | The samples, to a relative 1e-9 |
//!
//! A withheld attachment turns off only the checks that need it, and `verify` names those. If another version of `plan`
//! compiled the graph and this one compiles another, that is no fault. The graph is then held only against the settings
//! that the plan spells out, and the output says so.
//!
//! Failed cases do not fail a run's verification. `--json` gives the `verdict` (`verified`, `failed` or `undecided`),
//! and the lists `derived`, `trusted` and `unchecked`. Every command that reads a run makes the same checks first.
//!
//! # What a chain cannot show
//!
//! Anyone can write a consistent chain, or edit one with its attachments and hash it again. A run hash obtained
//! separately proves only that the run has not changed since. It is no evidence that the author measured honestly, or
//! published every run. Nor can it show that the clock of a question, which decides when its budget ends, was not
//! moved.

mod attachments;
mod inspect;
mod inspected_run;
mod launches;
mod older_analysis;
mod rederive;
mod run_set;
mod shards;

pub use attachments::MissingAttachment;
pub use inspect::inspect_run;
pub use inspected_run::{Fault, InspectedRun};
pub use launches::CountedLaunch;
pub use rederive::{CaseMaker, Coverage};
pub use run_set::RunSet;
pub use shards::MAX_SHARDS;
