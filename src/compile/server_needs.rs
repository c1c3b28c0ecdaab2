//! Sizing a server for the cases that share its launch.
//!
//! Served cases that differ only in their requests are measured on one server process, so that process must be large
//! enough for each of them.

use super::draft::CaseDraft;
use super::sources::Sources;
use crate::engine::Server;
use crate::format::{Setting, SettingValue, Settings, Workload};
use crate::workload::Lengths;

/// The least context for the tasks workload. A suite's token counts are not known before there is a tokenizer.
const MIN_TASKS_CONTEXT: u64 = 4096;
/// The room that is left beyond a request's tokens, because engines stop a few tokens short of a full context.
const SPARE_TOKENS: u64 = 8;
/// A context that the plan leaves open is rounded up to a multiple of this many tokens.
const CONTEXT_STEP: u64 = 256;

/// A conversation's context is sized for at most this many turns, since a server with a larger one might not start.
const MOST_TURNS_SIZED_FOR: u32 = 8;

/// Returns how many tokens of context a request takes up at most: its depth, its prompt and what it generates.
pub fn tokens_per_request(settings: &Settings) -> u64 {
    let [_, prompt] = length_range(settings, Setting::PromptTokens);
    let [_, generated] = length_range(settings, Setting::GenTokens);
    settings.int_or_zero(Setting::Depth) + prompt + generated
}

/// Returns the least and the most that `prompt-tokens` or `gen-tokens` comes to under any `length-spread`.
pub fn length_range(settings: &Settings, setting: Setting) -> [u64; 2] {
    let spread = settings.get(Setting::LengthSpread).and_then(SettingValue::as_share);
    Lengths::range(settings.int_or_zero(setting), spread.unwrap_or(0.0))
}

/// The most that any case of one launch needs of its server.
#[derive(Default)]
pub struct ServerNeeds {
    /// The context of one request, in tokens.
    context: u64,
    /// The number of requests that are served at once, or `None` if every case leaves that to the engine.
    slots: Option<u64>,
    /// Whether the server must keep prompts in its cache.
    prompt_cache: bool,
}

impl ServerNeeds {
    /// Raises the needs to cover one more case.
    pub fn include_case(&mut self, draft: &CaseDraft<'_>, settings: &Settings, sources: Sources<'_>) {
        let context = match draft.workload {
            Workload::Tasks => context_for_tasks(settings, sources),
            Workload::Trace => longest_recorded_request(settings, sources) + SPARE_TOKENS,
            _ => tokens_per_request(settings) + SPARE_TOKENS,
        };
        // The cases are measured one after another, so the largest need counts and not the sum.
        self.context = self.context.max(context.next_multiple_of(CONTEXT_STEP));
        if draft.workload != Workload::Trace && draft.phase.capacity.is_none() {
            self.slots = self.slots.max(settings.int(Setting::Concurrency));
        }
        self.prompt_cache |= settings.caches_prompts();
    }

    /// Sets a case's `context` and `slots` to what its launch needs, unless they are set already or the server
    /// cannot be told them.
    pub fn set_default_size(&self, settings: &mut Settings, can_be_told: impl Fn(Setting) -> bool) {
        for (setting, size) in [(Setting::Context, Some(self.context)), (Setting::Slots, self.slots)] {
            if let Some(size) = size.filter(|_| can_be_told(setting)) {
                settings.set_default(setting, SettingValue::Int(size));
            }
        }
    }

    /// Returns the settings from which to build the server's command line. They are the case's own, but with the
    /// prompt cache on if any case of the launch needs it, and with room for the slots that the server may choose.
    pub fn launch_settings(&self, case_settings: &Settings, server: &dyn Server) -> Settings {
        let mut settings = case_settings.clone();
        if let (None, Some(context)) = (settings.get(Setting::Slots), settings.int(Setting::Context)) {
            settings.set(Setting::Context, SettingValue::Int(context * server.requests_sharing_context()));
        }
        if self.prompt_cache {
            // `auto` is the value that leaves the cache on.
            settings.set(Setting::PromptCache, "auto".into());
        }
        settings
    }
}

/// Gives each turn's prompt at least as much room as the longest answer.
fn context_for_tasks(settings: &Settings, sources: Sources<'_>) -> u64 {
    let mut tokens_per_turn = 2 * settings.int_or_zero(Setting::MaxTokens);
    let mut turns = 1;
    if let Some(suite) = settings.text(Setting::Suite).and_then(|path| sources.suites.get(path)) {
        tokens_per_turn = 2 * suite.longest_answer(settings.int_or_zero(Setting::MaxTokens));
        turns = suite.tasks.iter().map(|task| task.turn_count()).fold(1, u32::max).min(MOST_TURNS_SIZED_FOR);
    }
    MIN_TASKS_CONTEXT.max(tokens_per_turn * u64::from(turns))
}

fn longest_recorded_request(settings: &Settings, sources: Sources<'_>) -> u64 {
    let Some(trace) = settings.text(Setting::Trace).and_then(|path| sources.traces.get(path)) else { return 0 };
    let replayed = trace.first(settings.int(Setting::Requests));
    replayed.iter().map(|request| request.prompt_tokens + request.gen_tokens).max().unwrap_or(0)
}
