//! Deciding, for each request, whether a server can have had part of its prompt in its cache.
//!
//! A *burst* is a set of requests with no pause between them. The client can prepare the cache only before a burst.
//!
//! # The prompt cache
//!
//! A prefill rate counts only the tokens that the server computed. Where the server does not say how many it had
//! cached, `plan` decides for each request whether any can have been. If so, the request has no prefill rate.
//!
//! - llama.cpp, vLLM, SGLang: A field in each request.
//! - Ollama: Overwriting every slot before each `concurrency` tasks. Under a `rate`, or `closed` with several lanes,
//!   that can be done only once, so later requests have no prefill rate.
//! - Any other server: Nothing. Its own count of cached tokens is used, and without one tasks have no prefill rate.
//!
//! Under `prompt-cache "auto"`, a case starts with a cache that earlier cases of its launch have not filled, and
//! `cached_share` says how much it then found. Wherever a server would keep the tasks, the warm-up sends prose of about
//! their length instead.
//!
//! A running server keeps its cache while a run is stopped. After `--resume` or a retry, a task that it finds cached at
//! the task's first turn in the case has no prefill rate, and gives the warning `cached-by-resume` in place of a
//! mismatch. A stopped run does not record all that it had sent, so this covers every such task of that launch.

use super::{LoadShape, ServedSpec, Spec};

/// A template that is at most this share of a prompt changes a prefill rate too little to matter, even if it is cached.
const HARMLESS_SHARE: f64 = 0.05;

/// What keeps a server from reusing an earlier prompt in one case.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CacheGuard {
    /// Each request tells the server not to.
    ByRequest,
    /// The server's slots are overwritten before each burst.
    Overwritten,
    /// The plan allows reuse, or the server has no way to prevent it.
    None,
}

impl CacheGuard {
    /// Whether every task is sent to an empty cache. That takes a burst for each `concurrency` of them if the slots are
    /// overwritten, which only a load that lets the server drain can have.
    pub fn protects_every_task(self, served: &ServedSpec) -> bool {
        let can_pause = match served.load {
            LoadShape::Waves => true,
            LoadShape::Closed => served.concurrency == 1,
            LoadShape::Constant { .. } | LoadShape::Poisson { .. } | LoadShape::Recorded { .. } => false,
        };
        self == Self::ByRequest || (self == Self::Overwritten && can_pause)
    }

    /// Whether the request at this position of its burst can have found a part of its prompt that matters in the cache.
    /// `prompt_overhead` is the tokens that the server puts around a synthetic prompt.
    pub fn may_be_cached(self, spec: &Spec, position: usize, prompt_overhead: u64) -> bool {
        let Some(served) = spec.served() else { return false };
        let is_in_a_fresh_slot = (position as u64) < requests_in_fresh_slots(served);
        match (spec, self) {
            (Spec::Synthetic(synthetic), _) if synthetic.depth > 0 || synthetic.shared_prefix > 0 => true,
            // Each synthetic prompt is new, so only what the server puts around it can be cached.
            (Spec::Synthetic(synthetic), Self::Overwritten) => {
                let template_matters =
                    prompt_overhead > 1 && prompt_overhead as f64 > synthetic.prompt_tokens as f64 * HARMLESS_SHARE;
                template_matters && !is_in_a_fresh_slot
            }
            (Spec::Trace(_), _) => served.allows_prompt_cache,
            (Spec::Synthetic(_), _) | (_, Self::ByRequest) => false,
            (_, Self::Overwritten) => !is_in_a_fresh_slot,
            (_, Self::None) => true,
        }
    }
}

/// Returns how many requests at the start of a burst are sure to take a slot that no other request of it has used.
fn requests_in_fresh_slots(served: &ServedSpec) -> u64 {
    match served.load {
        LoadShape::Waves | LoadShape::Closed => served.concurrency.min(served.slots.unwrap_or(1)),
        LoadShape::Constant { .. } | LoadShape::Poisson { .. } | LoadShape::Recorded { .. } => 1,
    }
}
