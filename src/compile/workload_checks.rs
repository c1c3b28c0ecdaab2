//! Finding settings of a case that are each valid, but make no sense together for its workload, and warning of
//! defaults that do not suit it.
//!
//! # Warnings on a plan
//!
//! - `default-slots`: A case has a `rate` and no `slots`, so its requests may queue.
//! - `default-context`: A task, at four bytes or one word for a token, will not fit the default `context` with its
//!   answer.

use std::collections::BTreeMap;

use super::draft::CaseDraft;
use super::server_needs::{length_range, tokens_per_request};
use super::sources::Sources;
use super::traffic_checks::check_traffic;
use super::workload_checker::WorkloadChecker;
use crate::engine::{self, ScoringJob};
use crate::format::{Case, Setting, Settings, Workload};
use crate::language::{Diagnostic, Diagnostics};
use crate::util::text;
use crate::workload::ServedSpec;
use crate::workload::suite::{IgnoredFields, Suite, Task};

/// The most requests, and the most tokens in them, that a case that is no stream may send in one launch. They are all
/// held in memory until the launch ends.
const MAX_REQUESTS: u64 = 1_000_000;
const MAX_TOKENS_SENT: u64 = 1_000_000_000;

/// About how many bytes of English make a token.
const BYTES_PER_TOKEN: u64 = 4;

/// Reports each conflict among a case's settings. `settings` are those of the draft, with all defaults filled in.
pub fn check_workload(draft: &CaseDraft<'_>, settings: &Settings, sources: Sources<'_>, diagnostics: &mut Diagnostics) {
    // A line of the plan that had an error is missing from the settings, which would cause false conflicts.
    if draft.layers.has_errors() {
        return;
    }
    let mut checker = WorkloadChecker { draft, settings, diagnostics };
    match draft.workload {
        Workload::Bench => checker.check_bench(),
        Workload::Synthetic => checker.check_synthetic(),
        Workload::Tasks => checker.check_tasks(sources.suites),
        Workload::Trace => checker.check_load_and_rate(),
        Workload::Quality => checker.check_quality(sources),
        Workload::Command => {}
    }
    check_traffic(&mut checker, sources);
    let uses_a_server = draft.workload.is_served() || settings.flag(Setting::Serve) == Some(true);
    if uses_a_server {
        checker.check_speculative_decoding();
    }
}

/// Warns where the `slots` or the `context` that the compiler chose for a server may be too small for the case.
/// `case` is the finished form of `draft`. One that has its size from the plan, or from a winner, gets no warning.
pub fn warn_of_small_default_server(
    draft: &CaseDraft<'_>,
    case: &Case,
    suites: &BTreeMap<String, Suite>,
    diagnostics: &mut Diagnostics,
) {
    if case.skipped.is_some() || !case.config.starts_a_server() {
        return;
    }
    let settings = &case.config.settings;
    let is_default = |setting| draft.settings.get(setting).is_none() && draft.inherited.get(setting).is_none();
    let mut checker = WorkloadChecker { draft, settings, diagnostics };
    if is_default(Setting::Slots) && settings.get(Setting::Slots).is_some() {
        checker.warn_of_rate_without_slots();
    }
    if is_default(Setting::Context)
        && let Some(path) = settings.text(Setting::Suite)
        && let Some(suite) = suites.get(path)
    {
        checker.warn_of_long_task(suite);
    }
}

fn words_of_all_turns(task: &Task) -> u64 {
    task.said_by(Some(task.turn_count())).map(|message| message.text().split_whitespace().count() as u64).sum()
}

impl WorkloadChecker<'_> {
    /// Checks that a benchmark has something to measure.
    fn check_bench(&mut self) {
        let prompt = self.settings.int_or_zero(Setting::PromptTokens);
        let generated = self.settings.int_or_zero(Setting::GenTokens);
        if prompt == 0 && generated == 0 {
            let message = "a case with no prompt and nothing to generate measures nothing";
            self.report(Setting::GenTokens, message, "raise one of them, or `skip` that case");
        }
    }

    /// Checks that there is enough to score. A token has at least one byte, and only the engine can count more exactly.
    fn check_quality(&mut self, sources: Sources<'_>) {
        let kind = sources.plan.engines.get(self.draft.engine_name()).map(|declared| declared.kind.as_str());
        let Some(scorer) = kind.and_then(engine::adapter).and_then(|adapter| adapter.scorer()) else { return };
        let (context, job) = (self.settings.int_or_zero(Setting::Context), ScoringJob::of_case(self.settings));
        let fewest_tokens = scorer.fewest_tokens(context, job);
        if let Some((name, text)) = self.settings.text(Setting::Text).and_then(|name| sources.texts.get_key_value(name))
            && (text.len() as u64) < fewest_tokens
        {
            let bytes = text::counted(text.len(), "byte");
            let message = format!(
                "the text `{name}` is too short: it has {bytes}, and a context of {context} needs {fewest_tokens} tokens"
            );
            self.report(Setting::Text, message, "give a longer `text`, or lower `context`");
        }
        let fewest_chunks = scorer.fewest_chunks(context, job);
        if self.settings.int(Setting::Chunks).is_some_and(|chunks| chunks < fewest_chunks) {
            let message = format!(
                "with a context of {context}, the engine gives no KL divergence for under {fewest_chunks} chunks"
            );
            self.report(Setting::Chunks, message, "raise `chunks` or `context`");
        }
    }

    fn check_synthetic(&mut self) {
        self.check_token_counts();
        self.check_depth();
        self.check_load_and_rate();
        let requests_per_round = self.settings.int_or_zero(Setting::Concurrency);
        self.check_request_limits(requests_per_round);
    }

    /// Reports the first problem with the lengths of a synthetic request, if there is one.
    fn check_token_counts(&mut self) {
        let [shortest_prompt, prompt] = length_range(self.settings, Setting::PromptTokens);
        let [_, generated] = length_range(self.settings, Setting::GenTokens);
        let depth = self.settings.int_or_zero(Setting::Depth);
        let shared_prefix = self.settings.int_or_zero(Setting::SharedPrefix);
        let context = self.settings.int(Setting::Context);
        // `fill` is the share of the context that a request takes up. Where it is set, `prompt` was computed from it,
        // and may differ from the length that the plan gave.
        let has_fill = self.settings.get(Setting::Fill).is_some();
        let planned_prompt = self.draft.settings.int_or_zero(Setting::PromptTokens);

        if has_fill && context.is_none() {
            self.report(Setting::Fill, "`fill` is a share of `context`, which is not set", "set `context`");
        } else if has_fill && prompt < planned_prompt.max(1) {
            let message = format!("this `fill` leaves only {prompt} tokens for the prompt");
            self.report(Setting::Fill, message, "`fill` only lengthens a prompt: raise it or `context`");
        } else if prompt == 0 || generated == 0 {
            let zero_setting = if prompt == 0 { Setting::PromptTokens } else { Setting::GenTokens };
            let message = format!("a server needs `{zero_setting}` of at least 1");
            self.report(zero_setting, message, "to time the prompt alone, set `gen-tokens 1`");
        } else if let Some(context) = context
            && tokens_per_request(self.settings) > context
        {
            let message = format!(
                "{depth} tokens of depth, {prompt} of prompt and {generated} to generate \
                 cannot fit a context of {context}"
            );
            self.report(Setting::Context, message, "raise `context`, or `skip` those cases");
        } else if shared_prefix >= shortest_prompt {
            let message = "the shared prefix is part of the prompt, so it must be shorter";
            self.report(Setting::SharedPrefix, message, "raise `prompt-tokens`");
        }
    }

    /// Checks what a `depth` needs in order to be cached before each wave: the `waves` load, no shared prefix, and a
    /// slot for each concurrent request.
    fn check_depth(&mut self) {
        if self.settings.int_or_zero(Setting::Depth) == 0 {
            return;
        }
        let has_shared_prefix = self.settings.int_or_zero(Setting::SharedPrefix) > 0;
        if has_shared_prefix || !self.settings.is(Setting::Load, "waves") {
            let message = "`depth` is cached before each wave, so it rules out other loads and `shared-prefix`";
            self.report(Setting::Depth, message, "use `shared-prefix` alone for a continuous load");
        }
        if let Some(slots) = self.settings.int(Setting::Slots)
            && slots < self.settings.int_or_zero(Setting::Concurrency)
        {
            self.report(Setting::Slots, "`depth` needs a slot for each concurrent request", "raise `slots`");
        }
    }

    /// Checks that the case names a suite, and that its context, load and number of requests suit that suite.
    fn check_tasks(&mut self, suites: &BTreeMap<String, Suite>) {
        let Some(path) = self.settings.text(Setting::Suite) else {
            self.report(Setting::Workload, "the tasks workload needs a suite", "add suite \"FILE\"");
            return;
        };
        // Reading the suites, and reporting one that cannot be read, is the caller's job.
        let Some(suite) = suites.get(path) else { return };

        if let Some(warning) = suite.ignored_fields.warning(path) {
            let help = "to send one with every task, use a setting such as `max-tokens`, or `extra-body`";
            let span = self.draft.span(Setting::Suite);
            self.diagnostics.push(Diagnostic::warning(IgnoredFields::WARNING_CODE, span, warning.message).help(help));
        }
        self.check_tasks_fit_context(suite);
        self.check_load_and_rate();
        let requests_per_round = self.settings.int(Setting::TasksPerRound).unwrap_or(suite.tasks.len() as u64);
        self.check_request_limits(requests_per_round);
    }

    /// Reports the first task that will be sent and is certain not to fit the plan's `context`, with its answer.
    fn check_tasks_fit_context(&mut self, suite: &Suite) {
        let Some(context) = self.settings.int(Setting::Context) else { return };
        for task in self.tasks_sent(suite) {
            let answer_tokens = task.max_tokens.unwrap_or(self.settings.int_or_zero(Setting::MaxTokens));
            // No tokenizer joins words, so a task has at least as many tokens as it has words.
            let least_tokens = words_of_all_turns(task);
            if least_tokens + answer_tokens > context {
                let message = format!(
                    "task `{}`, of at least {least_tokens} tokens, and {answer_tokens} for its answer \
                     cannot fit a context of {context}",
                    task.id
                );
                self.report(Setting::Context, message, "raise `context` or lower `max-tokens`");
                return;
            }
        }
    }

    /// Returns the tasks that a launch sends, which may be only the first of the suite.
    fn tasks_sent<'s>(&self, suite: &'s Suite) -> &'s [Task] {
        if self.draft.phase.capacity.is_some() || self.settings.get(Setting::Duration).is_some() {
            return &suite.tasks;
        }
        if let Some(requests) = self.settings.int(Setting::Requests) {
            return &suite.tasks[..suite.tasks.len().min(requests as usize)];
        }
        let Some(tasks_per_round) = self.settings.int(Setting::TasksPerRound) else { return &suite.tasks };
        // Warm-up and measured rounds both start at the first task, so the longer of the two reaches the furthest.
        let rounds = self.settings.int_or_zero(Setting::Warmup).max(self.settings.int_or_zero(Setting::Repetitions));
        &suite.tasks[..suite.tasks.len().min((tasks_per_round * rounds) as usize)]
    }

    /// Warns of the longest task that is unlikely to fit the default context with its answer.
    ///
    /// This is no error, since the suite's other tasks can still be measured. Nor is the context raised, since a server
    /// with one that is large enough might not start.
    fn warn_of_long_task(&mut self, suite: &Suite) {
        let Some(context) = self.settings.int(Setting::Context) else { return };
        let mut longest = None;
        let mut most_needed = context;
        for task in self.tasks_sent(suite) {
            let answer_tokens = task.max_tokens.unwrap_or(self.settings.int_or_zero(Setting::MaxTokens));
            let reply_tokens = answer_tokens * task.turns.len() as u64;
            let bytes: u64 = task.said_by(Some(task.turn_count())).map(|message| message.text().len() as u64).sum();
            // A task has no more words than bytes, so those of a short one need not be counted.
            if bytes + reply_tokens + answer_tokens <= most_needed {
                continue;
            }
            let tokens = words_of_all_turns(task).max(bytes / BYTES_PER_TOKEN) + reply_tokens;
            if tokens + answer_tokens > most_needed {
                longest = Some((&task.id, tokens, answer_tokens));
                most_needed = tokens + answer_tokens;
            }
        }
        let Some((id, most_tokens, answer_tokens)) = longest else { return };
        let message = format!(
            "task `{id}`, of about {most_tokens} tokens, and {answer_tokens} for its answer \
             will not fit the default context of {context}"
        );
        let warning = Diagnostic::warning("default-context", self.draft.span(Setting::Suite), message);
        self.diagnostics.push(warning.help("set `context`; a server refuses such a task, or cuts it short"));
    }

    /// Warns that requests which arrive at a `rate` are not limited to the default `slots`, and so may have to queue.
    fn warn_of_rate_without_slots(&mut self) {
        if self.settings.get(Setting::Rate).is_none() {
            return;
        }
        let slots = text::counted(self.settings.int_or_zero(Setting::Slots) as usize, "slot");
        let message = format!(
            "`rate` sends requests without waiting for answers, but the server gets the default of {slots}, \
             so the time to the first token may be mostly queueing"
        );
        let warning = Diagnostic::warning("default-slots", self.draft.span(Setting::Rate), message);
        self.diagnostics.push(warning.help("set `slots` to the number of requests that it should work on at once"));
    }

    /// Checks that `rate` is set if `load` says to send requests on a schedule, and is not set otherwise.
    fn check_load_and_rate(&mut self) {
        let needs_rate = self.settings.is(Setting::Load, "constant") || self.settings.is(Setting::Load, "poisson");
        let has_rate = self.settings.get(Setting::Rate).is_some();
        if needs_rate && !has_rate {
            self.report(Setting::Load, "this load needs a `rate`", "add the arrivals a second, such as rate 2");
        } else if has_rate && !needs_rate {
            self.report(Setting::Rate, "`rate` is for the constant and poisson loads", "remove it, or change `load`");
        }
    }

    /// Reports a case that would send more than `MAX_REQUESTS` or `MAX_TOKENS_SENT` in one launch. The tasks workload
    /// has no settings for a request's length, so its tokens count as 0 here.
    fn check_request_limits(&mut self, requests_per_round: u64) {
        if ServedSpec::is_stream_by(self.settings) || self.draft.phase.capacity.is_some() {
            return;
        }
        let rounds = self.settings.int_or_zero(Setting::Warmup) + self.settings.int_or_zero(Setting::Repetitions);
        let requests = requests_per_round * rounds;
        let tokens = requests.saturating_mul(tokens_per_request(self.settings));
        if requests > MAX_REQUESTS || tokens > MAX_TOKENS_SENT {
            let message = format!(
                "a launch would send {requests} requests for one case; \
                 the limits are {MAX_REQUESTS} requests and {MAX_TOKENS_SENT} tokens"
            );
            self.report(Setting::Repetitions, message, "set `requests` or `duration` in place of `repetitions`");
        }
    }

    /// Checks that `draft-model`, and `draft-tokens` if it is set, agree with the method that `speculative` names.
    fn check_speculative_decoding(&mut self) {
        let method = self.settings.text(Setting::Speculative).unwrap_or("none");

        let needs_draft_model = matches!(method, "draft" | "eagle3");
        let has_draft_model = self.settings.get(Setting::DraftModel).is_some();
        // An MTP head is either part of the main model or a model of its own.
        if method != "mtp" && needs_draft_model != has_draft_model {
            let message = "speculative \"draft\" and \"eagle3\" need a `draft-model`, \"mtp\" may have one, \
                           and no other method takes one";
            self.report(Setting::Speculative, message, "set both in one `case`");
        }

        let Some(draft_tokens) = self.settings.int(Setting::DraftTokens) else { return };
        let speculates = method != "none";
        let drafts_tokens = draft_tokens > 0;
        if speculates != drafts_tokens {
            let message = "`draft-tokens` must be 0 without speculative decoding, and at least 1 with it";
            self.report(Setting::DraftTokens, message, "set both in one `case`");
        }
    }
}
