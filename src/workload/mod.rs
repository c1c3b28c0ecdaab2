//! What a case asks of an engine: its typed spec, its prompts and tasks, and what its requests should come back as.

mod arrivals;
mod findings;
mod prompt_cache;
mod prose;
mod seeds;
mod spec;
pub mod suite;

pub use arrivals::ScheduledTurn;
pub use findings::{
    AnsweredRequest, CALIBRATION, CALIBRATION_TOKENS, LENGTH_ESTIMATED, RequestFindings, SHORTEST_CUT_PROMPT,
    ServerFacts, TEMPLATE_TOKENS, found_task_cached,
};
pub use prompt_cache::CacheGuard;
pub use prose::Prose;
pub use seeds::{Seeds, prompt_variant};
pub use spec::{LoadShape, PromptApi, RequestPlace, ServedSpec, Spec, SyntheticSpec, TasksSpec};
