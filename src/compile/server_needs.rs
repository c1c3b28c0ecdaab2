//! Sizing a server for the cases that share its launch.
//!
//! Served cases that differ only in their requests are measured on one server process, so that process must be large
//! enough for each of them.

use crate::format::{Setting, SettingValue, Settings, Workload};

/// The least context for the tasks workload. A suite's token counts are not known before there is a tokenizer.
const MIN_TASKS_CONTEXT: u64 = 4096;
/// The room that is left beyond a request's tokens, because engines stop a few tokens short of a full context.
const SPARE_TOKENS: u64 = 8;
/// A context that the plan leaves open is rounded up to a multiple of this many tokens.
const CONTEXT_STEP: u64 = 256;

/// Returns how many tokens of context one request takes up: its depth, its prompt and what it generates.
pub fn tokens_per_request(settings: &Settings) -> u64 {
    settings.int_or_zero(Setting::Depth)
        + settings.int_or_zero(Setting::PromptTokens)
        + settings.int_or_zero(Setting::GenTokens)
}

/// The most that any case of one launch needs of its server.
#[derive(Default)]
pub struct ServerNeeds {
    /// The context of one request, in tokens.
    context: u64,
    /// The number of requests that are served at once.
    slots: u64,
    /// Whether the server must keep prompts in its cache.
    prompt_cache: bool,
}

impl ServerNeeds {
    /// Raises the needs to cover one more case.
    pub fn include_case(&mut self, workload: Workload, settings: &Settings) {
        let context = if workload == Workload::Tasks {
            // The prompt is given at least as much room as the longest answer.
            MIN_TASKS_CONTEXT.max(2 * settings.int_or_zero(Setting::MaxTokens))
        } else {
            tokens_per_request(settings) + SPARE_TOKENS
        };
        // The cases are measured one after another, so the largest need counts and not the sum.
        self.context = self.context.max(context.next_multiple_of(CONTEXT_STEP));
        self.slots = self.slots.max(settings.int_or_zero(Setting::Concurrency));
        self.prompt_cache |= settings.caches_prompts();
    }

    /// Sets a case's `context` and `slots` to what its launch needs, unless they are set already or the server
    /// cannot be told them.
    pub fn set_default_size(&self, settings: &mut Settings, can_be_told: impl Fn(Setting) -> bool) {
        for (setting, size) in [(Setting::Context, self.context), (Setting::Slots, self.slots)] {
            if can_be_told(setting) {
                settings.set_default(setting, SettingValue::Int(size));
            }
        }
    }

    /// Returns the settings from which to build the server's command line. They are the case's own, but with the
    /// prompt cache on if any case of the launch needs it.
    pub fn launch_settings(&self, case_settings: &Settings) -> Settings {
        let mut settings = case_settings.clone();
        if self.prompt_cache {
            // `auto` is the value that leaves the cache on.
            settings.set(Setting::PromptCache, "auto".into());
        }
        settings
    }
}
