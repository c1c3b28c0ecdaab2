//! Defines the metrics that have one value for each sample: a request, a benchmark repetition or a run of a tool.
//!
//! A function that returns an `Option` gives `None` when a count or a time that it needs is unknown. The sample then
//! has no value for that metric. Under a `rate` or a trace's times, each request is *due* at a planned time, its `scheduled_ns`,
//! and may be sent later than that.
//!
//! # For each request or repetition
//!
//! Timings and token counts cover the requests that worked.
//!
//! - `prefill_tok_s`: [Uncached](requests.md#the-prompt-cache) prompt tokens / time to the first token, less any time
//!   that Ollama says it took to get at its model. For `bench`, tokens / the test's time.
//! - `decode_tok_s`: [Tokens after the first to arrive / the time in which they arrived](metrics.md#which-tokens-a-rate-counts).
//!   For `bench`, tokens / the test's time.
//! - `server_prefill_tok_s`: Computed prompt tokens / the server's own prompt time.
//! - `server_decode_tok_s`: (Generated tokens − 1) / the server's own generation time.
//! - `ttft_ms`: From sending to the first text, be it reasoning or answer.
//! - `answer_ms`: From sending to the first visible text of the answer.
//! - `tpot_ms`: 1000 / `decode_tok_s`.
//! - `chunk_gap_ms`: Each gap between two chunks that carried tokens.
//! - `response_s`: From sending to the last token.
//! - `e2e_tok_s`: Generated tokens / `response_s`.
//! - `prompt_tokens`, `gen_tokens`, `cached_tokens`: The server's counts.
//! - `cached_share`: `cached_tokens` / `prompt_tokens`.
//! - `draft_acceptance`: Accepted / drafted tokens.
//! - `scheduled_ttft_ms`, `scheduled_response_s`: Under a `rate`: the same latencies from when the request was due.
//! - `ttft_error_ms`: The most that the client can have added to `ttft_ms`, going by the kernel's timestamps.
//! - `client_lag_ms`: The longest that one of the answer's chunks waited for the client to read it.
//! - `usable_response_s`: `response_s` of usable answers.
//!
//! These cover failed requests too:
//!
//! - `send_lag_ms`: Under a `rate`: how late the request was sent.
//! - `reused_connections`: 1 if it was sent on a connection that had been [kept alive](requests.md#the-client), else 0.
//! - `slo_met`: 1 if it met every [objective](workloads.md#objectives), else 0.
//! - `usable`: For `tasks`: 1 if it worked, has a visible answer, and has a finish reason other than `length`.
//! - `check.NAME`: 1 or 0 for each check of that name.
//!
//! `label.NAME` comes from [reviews](workloads.md#reviews), `quality` has [its own metrics](metrics.md#scores-of-quality), and a
//! `command` adds those that it declares.

use std::collections::BTreeMap;

use super::request_tokens::MetricBasis;
use super::stats::mean;
use super::units::{MILLISECONDS_PER_SECOND, ns_to_seconds, seconds_between, seconds_to_ms};
use super::values::ValuesByMetric;
use crate::format::metric::Metric;
use crate::format::quality::{QualityScores, Score};
use crate::format::{
    BenchTest, BenchTiming, RequestSample, Sample, SampleStatus, ServerTiming, Setting, ToolRun, Work,
};

/// Returns the metrics of a single sample by name. If several checks share a name, the value is their mean.
pub fn sample_metrics(sample: &Sample, basis: MetricBasis<'_>) -> BTreeMap<String, f64> {
    let mut values = ValuesByMetric::default();
    add_sample_metrics(sample, basis, &mut values);

    let mut means = BTreeMap::new();
    for (name, metric) in values.named(basis.analysis) {
        if let Some(mean) = mean(&metric.values) {
            means.insert(name.to_owned(), mean);
        }
    }
    means
}

/// Adds every value that the sample gives to `values`.
pub fn add_sample_metrics(sample: &Sample, basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    match &sample.work {
        Work::Bench(bench) => {
            if sample.status == SampleStatus::Ok {
                add_bench_rate(bench, values);
            }
        }
        Work::Quality(pass) => add_scores(&pass.scores, values),
        Work::Tool(tool) => add_tool_metrics(tool, values),
        Work::Request(request) => {
            add_request_outcome(request, basis, values);
            if request.error.is_none() {
                add_latencies(request, values);
                add_token_rates(request, basis, values);
                add_token_counts(request, values);
                if let Some(server) = &request.server {
                    add_server_metrics(server, request, basis, values);
                }
            }
        }
    }
}

fn add_bench_rate(bench: &BenchTiming, values: &mut ValuesByMetric) {
    let metric = match bench.test {
        BenchTest::Prefill => Metric::PrefillTokS,
        BenchTest::Decode => Metric::DecodeTokS,
    };
    let seconds = ns_to_seconds(bench.duration_ns);
    values.push(metric, tokens_per_second(Some(bench.tokens), Some(seconds)));
}

fn add_scores(scores: &QualityScores, values: &mut ValuesByMetric) {
    values.push(Metric::TextChunks, scores.chunks.map(|chunks| chunks as f64));
    let mut add = |score: Score, metric: Metric, of_error: Metric| {
        values.push(metric, Some(score.value));
        values.push(of_error, Some(score.standard_error));
    };
    add(scores.perplexity, Metric::Perplexity, Metric::PerplexityStderr);
    if let Some(against) = &scores.against_reference {
        add(against.reference_perplexity, Metric::ReferencePerplexity, Metric::ReferencePerplexityStderr);
        add(against.kl_divergence, Metric::KlDivergence, Metric::KlDivergenceStderr);
        add(against.top_token_agreement, Metric::TopTokenAgreement, Metric::TopTokenAgreementStderr);
    }
}

/// Adds the tool's wall time, and the numbers that the plan takes from the tool's output.
fn add_tool_metrics(tool: &ToolRun, values: &mut ValuesByMetric) {
    values.push(Metric::RoundS, seconds_between(Some(tool.start_ns), Some(tool.end_ns)));
    for (name, value) in &tool.values {
        values.push_custom(name.clone(), *value);
    }
}

/// Adds the metrics that cover every request, so that a failed request counts against them.
fn add_request_outcome(request: &RequestSample, basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    let sent_ns = Some(request.sent_ns);
    values.push(Metric::SloMet, meets_objectives(request, basis).map(one_if));
    values.push(Metric::SendLagMs, milliseconds_between(request.scheduled_ns, sent_ns));
    if basis.settings.keeps_connections() {
        values.push(Metric::ReusedConnections, Some(one_if(request.reused_connection)));
    }
    if request.task.is_some() {
        let usable = has_usable_answer(request);
        values.push(Metric::Usable, Some(one_if(usable)));
        if usable {
            values.push(Metric::UsableResponseS, seconds_between(sent_ns, request.last_token_ns));
        }
    }
    for check in &request.checks {
        values.push_custom(format!("{}{}", Metric::CHECK_PREFIX, check.name), one_if(check.passed));
    }
}

/// Adds the latencies, counted from when the request was sent and, under a `rate`, also from when it was due.
fn add_latencies(request: &RequestSample, values: &mut ValuesByMetric) {
    let sent_ns = Some(request.sent_ns);
    values.push(Metric::TtftMs, milliseconds_between(sent_ns, request.first_token_ns));
    values.push(Metric::AnswerMs, milliseconds_between(sent_ns, request.first_answer_ns));
    values.push(Metric::ResponseS, seconds_between(sent_ns, request.last_token_ns));

    values.push(Metric::TtftErrorMs, request.ttft_error_ns.map(ns_to_seconds).map(seconds_to_ms));
    values.push(Metric::ClientLagMs, request.client_lag_ns.map(ns_to_seconds).map(seconds_to_ms));

    let due_ns = request.scheduled_ns;
    values.push(Metric::ScheduledTtftMs, milliseconds_between(due_ns, request.first_token_ns));
    values.push(Metric::ScheduledResponseS, seconds_between(due_ns, request.last_token_ns));
}

/// Adds the prefill, decode and end-to-end speeds, as the client's clock measured them.
fn add_token_rates(request: &RequestSample, basis: MetricBasis<'_>, values: &mut ValuesByMetric) {
    let sent_ns = Some(request.sent_ns);
    let prefill_seconds = seconds_between(Some(basis.prefill_start_ns(request)), request.first_token_ns);
    values.push(Metric::PrefillTokS, tokens_per_second(basis.prefilled_tokens(request), prefill_seconds));

    if let Some(rate) = decode_rate(request, basis) {
        values.push(Metric::DecodeTokS, Some(rate));
        values.push(Metric::TpotMs, Some(MILLISECONDS_PER_SECOND / rate));
    }

    let response_seconds = seconds_between(sent_ns, request.last_token_ns);
    values.push(Metric::E2eTokS, tokens_per_second(request.gen_tokens, response_seconds));
}

fn add_token_counts(request: &RequestSample, values: &mut ValuesByMetric) {
    let counts = [
        (Metric::PromptTokens, request.prompt_tokens),
        (Metric::GenTokens, request.gen_tokens),
        (Metric::CachedTokens, request.cached_tokens),
    ];
    for (metric, count) in counts {
        if let Some(count) = count {
            values.push(metric, Some(count as f64));
        }
    }
    if let (Some(cached), Some(prompt)) = (request.cached_tokens, request.prompt_tokens)
        && cached <= prompt
    {
        values.push(Metric::CachedShare, Some(cached as f64 / prompt as f64));
    }
}

/// Adds the metrics that rest on the server's own clock and counts.
fn add_server_metrics(
    server: &ServerTiming,
    request: &RequestSample,
    basis: MetricBasis<'_>,
    values: &mut ValuesByMetric,
) {
    let computed_tokens = server.prompt_tokens.or(basis.uncached_prompt_tokens(request));
    if !basis.was_cached_by_plan(request) {
        values.push(Metric::ServerPrefillTokS, tokens_per_second(computed_tokens, server.prompt_ns.map(ns_to_seconds)));
    }

    if let Some(generated) = server.gen_tokens {
        // The first token comes out of the prefill, before the server starts its clock for generation.
        let decoded = generated.saturating_sub(1);
        values.push(Metric::ServerDecodeTokS, tokens_per_second(Some(decoded), server.gen_ns.map(ns_to_seconds)));
    }
    // In speculative decoding, a draft model proposes tokens and the main model accepts some of them.
    if let (Some(accepted), Some(drafted)) = (server.accepted, server.drafted) {
        values.push(Metric::DraftAcceptance, Some(accepted as f64 / drafted as f64));
    }
}

/// Returns the tokens per second after the first to arrive.
pub fn decode_rate(request: &RequestSample, basis: MetricBasis<'_>) -> Option<f64> {
    let span = basis.decode_span(request)?;
    tokens_per_second(Some(span.tokens), seconds_between(Some(span.from_ns), Some(span.to_ns)))
}

/// Whether the request gave a whole answer: it worked, has visible text, and was not cut off by the token budget.
fn has_usable_answer(request: &RequestSample) -> bool {
    let Some(finish_reason) = &request.finish_reason else { return false };
    request.error.is_none() && request.first_answer_ns.is_some() && finish_reason != "length"
}

/// Returns whether the request met every latency objective (`slo-*`) of its case, or `None` if the case sets none.
///
/// Times count from when the request was due. A failed request misses the objectives, and so does a request whose
/// time is unknown.
pub fn meets_objectives(request: &RequestSample, basis: MetricBasis<'_>) -> Option<bool> {
    Some(objective_strain(request, basis)? <= 1.0)
}

/// Returns the largest share of any objective's time that the request took, or `None` if the case sets no objective.
/// It is infinite if the request failed, or a time is unknown.
pub fn objective_strain(request: &RequestSample, basis: MetricBasis<'_>) -> Option<f64> {
    let due_ns = Some(request.scheduled_ns.unwrap_or(request.sent_ns));
    let seconds_by_objective = [
        (Setting::SloTtft, seconds_between(due_ns, request.first_token_ns)),
        (Setting::SloTpot, seconds_per_later_token(request, basis)),
        (Setting::SloResponse, seconds_between(due_ns, request.last_token_ns)),
    ];
    let mut worst = None;
    for (objective, seconds) in seconds_by_objective {
        let Some(limit) = basis.settings.duration(objective) else { continue };
        let strain = match seconds.filter(|_| request.error.is_none()) {
            Some(0.0) => 0.0,
            Some(seconds) => seconds / limit.as_secs_f64(),
            None => f64::INFINITY,
        };
        worst = Some(strain.max(worst.unwrap_or(0.0)));
    }
    worst
}

/// Returns the mean time per token after the first chunk. An answer of one token gives zero, so it meets any objective.
fn seconds_per_later_token(request: &RequestSample, basis: MetricBasis<'_>) -> Option<f64> {
    if basis.has_no_later_token(request) {
        return Some(0.0);
    }
    Some(decode_rate(request, basis)?.recip())
}

/// Divides the tokens by the time. Returns `None` unless both are known and above zero.
fn tokens_per_second(tokens: Option<u64>, seconds: Option<f64>) -> Option<f64> {
    match (tokens, seconds) {
        (Some(tokens), Some(seconds)) if tokens > 0 && seconds > 0.0 => Some(tokens as f64 / seconds),
        _ => None,
    }
}

pub fn milliseconds_between(from_ns: Option<u64>, to_ns: Option<u64>) -> Option<f64> {
    seconds_between(from_ns, to_ns).map(seconds_to_ms)
}

/// Turns yes or no into 1 or 0, so that the mean of the metric is the share of requests for which it holds.
fn one_if(condition: bool) -> f64 {
    if condition { 1.0 } else { 0.0 }
}
