//! Reading a server's Prometheus metrics into series that mean the same for every engine.

use std::collections::BTreeMap;

/// The names of the series, as telemetry has them after `server.`.
const QUEUED: &str = "queued";
const RUNNING: &str = "running";
const KV_USE: &str = "kv_use";
const PROMPT_TOKENS: &str = "prompt_tokens_total";
const GEN_TOKENS: &str = "gen_tokens_total";
const CACHED_TOKENS: &str = "cached_tokens_total";
/// The prompt tokens that were looked for in the cache.
const CACHE_QUERIES: &str = "cache_queries_total";
const PREEMPTIONS: &str = "preemptions_total";

/// Each series with the names that engines publish it under. Of one engine's names, the newer comes first.
const SOURCES: [(&str, &[&str]); 8] = [
    (QUEUED, &["vllm:num_requests_waiting", "sglang:num_queue_reqs", "llamacpp:requests_deferred"]),
    (RUNNING, &["vllm:num_requests_running", "sglang:num_running_reqs", "llamacpp:requests_processing"]),
    (
        KV_USE,
        &[
            "vllm:kv_cache_usage_perc",
            "vllm:gpu_cache_usage_perc",
            "sglang:token_usage",
            "llamacpp:kv_cache_usage_ratio",
        ],
    ),
    (PROMPT_TOKENS, &["vllm:prompt_tokens_total", "sglang:prompt_tokens_total", LLAMA_COMPUTED]),
    (
        GEN_TOKENS,
        &["vllm:generation_tokens_total", "sglang:generation_tokens_total", "llamacpp:tokens_predicted_total"],
    ),
    (
        CACHED_TOKENS,
        &[
            "vllm:prefix_cache_hits_total",
            "vllm:gpu_prefix_cache_hits_total",
            "sglang:cached_tokens_total",
            LLAMA_CACHED,
        ],
    ),
    (
        CACHE_QUERIES,
        &["vllm:prefix_cache_queries_total", "vllm:gpu_prefix_cache_queries_total", "sglang:prompt_tokens_total"],
    ),
    (PREEMPTIONS, &["vllm:num_preemptions_total", "sglang:num_retracted_requests_total"]),
];

/// llama.cpp's count of prompt tokens leaves out the cached ones, which only its newer builds count at all.
const LLAMA_COMPUTED: &str = "llamacpp:prompt_tokens_total";
const LLAMA_CACHED: &str = "llamacpp:prompt_tokens_cached_total";

/// Every rank of a model that is split over GPUs publishes the same figures, so only the first is read.
const RANK_LABELS: [&str; 3] = ["tp_rank", "pp_rank", "moe_ep_rank"];

/// Whether the page has any metric of an engine that is known.
pub fn is_metrics_page(page: &str) -> bool {
    let is_of_engine = |name: &str| ["vllm:", "sglang:", "llamacpp:"].iter().any(|prefix| name.starts_with(prefix));
    page.lines().filter_map(read_line).any(|(name, _)| is_of_engine(&name))
}

/// Returns the value of each series that the page has. One that has several sets of labels, as with several replicas,
/// is their sum, and for the share of the KV cache their mean.
pub fn read_series(page: &str) -> BTreeMap<&'static str, f64> {
    let mut published: BTreeMap<String, Vec<f64>> = BTreeMap::new();
    for (name, value) in page.lines().filter_map(read_line) {
        published.entry(name).or_default().push(value);
    }
    let mut series = BTreeMap::new();
    for (name, sources) in SOURCES {
        if let Some(values) = sources.iter().find_map(|source| published.get(*source)) {
            let total: f64 = values.iter().sum();
            series.insert(name, if name == KV_USE { total / values.len() as f64 } else { total });
        }
    }
    if published.contains_key(LLAMA_COMPUTED) && published.contains_key(LLAMA_CACHED) {
        let whole_prompts = series[PROMPT_TOKENS] + series[CACHED_TOKENS];
        series.extend([(PROMPT_TOKENS, whole_prompts), (CACHE_QUERIES, whole_prompts)]);
    }
    series
}

/// Reads a line such as `name{label="a"} 1.5`. Returns `None` for a comment, for a later rank and for a value that is
/// not a finite number.
fn read_line(line: &str) -> Option<(String, f64)> {
    let (name, rest) = line.split_at(line.find(['{', ' '])?);
    let (labels, after_labels) = rest.rsplit_once('}').unwrap_or(("", rest));
    for label in RANK_LABELS {
        if labels.contains(&format!("{label}=")) && !labels.contains(&format!("{label}=\"0\"")) {
            return None;
        }
    }
    let value: f64 = after_labels.split_whitespace().next()?.parse().ok()?;
    // Some exporters put `_` for the colon.
    let name = if name.contains(':') { name.to_owned() } else { name.replacen('_', ":", 1) };
    value.is_finite().then_some((name, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_are_added_up_and_ranks_are_not() {
        let vllm = "# HELP vllm:num_requests_waiting 9\n\
            vllm:num_requests_waiting{engine=\"0\",model_name=\"a} b\"} 2.0\n\
            vllm:num_requests_waiting{engine=\"1\"} 3.0 1700000000\n\
            vllm:kv_cache_usage_perc{engine=\"0\"} 0.25\nvllm:kv_cache_usage_perc{engine=\"1\"} 0.75\n\
            vllm:num_preemptions_created 1.7e9\nvllm:num_requests_running NaN\n";
        assert_eq!(read_series(vllm), BTreeMap::from([(QUEUED, 5.0), (KV_USE, 0.5)]));

        let sglang = "sglang_num_running_reqs{tp_rank=\"0\"} 4\nsglang_num_running_reqs{tp_rank=\"1\"} 4\n";
        assert_eq!(read_series(sglang), BTreeMap::from([(RUNNING, 4.0)]));
    }

    #[test]
    fn the_cached_tokens_of_llama_cpp_are_added_to_its_prompt_tokens() {
        let series = read_series("llamacpp:prompt_tokens_total 1.2e+06\nllamacpp:prompt_tokens_cached_total 300000\n");
        assert_eq!([series[PROMPT_TOKENS], series[CACHE_QUERIES], series[CACHED_TOKENS]], [1.5e6, 1.5e6, 3e5]);
    }
}
