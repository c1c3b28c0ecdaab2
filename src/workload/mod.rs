//! What a case asks of an engine: its typed spec, its prompts and tasks, and what its requests should come back as.
//!
//! # Adding a workload
//!
//! 1. Add it to `Workload`, and to the rows of the settings that apply to it.
//! 2. Give it a variant of `Spec` in `workload/spec.rs`, which reads its settings and says how many samples a round
//!    gives.
//! 3. If it sends requests, build them in `client/session.rs`. Otherwise add a file like `run/bench.rs`, and call it
//!    from `run/steps.rs`.
//! 4. Refuse impossible settings in `compile`, and add it to [workloads.md](workloads.md).

mod arrivals;
mod composer;
mod findings;
mod outline;
mod prompt_cache;
mod prose;
mod seeds;
mod spec;
mod stream;
pub mod suite;
pub mod trace;

pub use arrivals::ScheduledTurn;
pub use composer::Composer;
pub use findings::{
    AnsweredRequest, CALIBRATION, CALIBRATION_TOKENS, LENGTH_ESTIMATED, RequestFindings, SHORTEST_CUT_PROMPT,
    ServerFacts, TEMPLATE_TOKENS, TOOLS, found_task_cached,
};
pub use outline::{Lengths, Outliner};
pub use prompt_cache::CacheGuard;
pub use prose::Prose;
pub use seeds::{Seeds, prompt_variant};
pub use spec::{Amount, LoadShape, PromptApi, RequestPlace, ServedSpec, Spec, StreamSpec, SyntheticSpec, TasksSpec};
pub use stream::{DueRequest, Portion, TakenNumbers};
