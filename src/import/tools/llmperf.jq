# llmperf's token_benchmark_ray.py: its summary, and its individual responses.
#
# # llmperf
#
# | Its metric | Metric | Definition |
# |---|---|---|
# | `ttft_s`, `end_to_end_latency_s` | `ttft_ms`, `response_s` | The same. Its standard deviation is a sample's |
# | `inter_token_latency_s` | `llmperf.itl_ms` | Includes the time to the first token |
# | Its throughputs and counts | `llmperf.NAME` | It counts with Llama's tokenizer, whatever the model |
#
# The audit checks the counts of requests, and that the first token is no later than the last.

def names: {
  ttft_s: {name: "ttft_ms", scale: 1000},
  end_to_end_latency_s: {name: "response_s"},
  inter_token_latency_s: {name: "llmperf.itl_ms", scale: 1000, better: "lower"},
  request_output_throughput_token_per_s: {name: "llmperf.request_tok_s", better: "higher"},
  number_input_tokens: {name: "llmperf.input_tokens"},
  number_output_tokens: {name: "llmperf.output_tokens"}};

# `figures` gets the name of one of its metrics, and gives the statistic or nothing.
def metrics(figures):
  [names | to_entries[] | .value as $metric | .key | figures | {key: $metric.name, value: (. + ($metric | del(.name)))}] | from_entries;

def first_token_relation($ttft; $latency):
  {of: "the time to the first token", stated: $ttft, is: "at-most", against: "the latency", bound: $latency};

def from_summary:
  . as $summary | {
    settings: ({model, framework, concurrency: .num_concurrent_requests,
                "mean-input-tokens": .mean_input_tokens, "stddev-input-tokens": .stddev_input_tokens,
                "mean-output-tokens": .mean_output_tokens, "stddev-output-tokens": .stddev_output_tokens} | present),
    work: {workload: "synthetic", api: "chat", "prompt-tokens": .mean_input_tokens, "gen-tokens": .mean_output_tokens},
    requests: {ok: .results_num_completed_requests, failed: .results_number_errors},
    metrics: (metrics("results_\(.)_" as $prefix
        | [$summary | to_entries[] | select(.key | startswith($prefix)) | .key |= (ltrimstr($prefix) | ltrimstr("quantiles_"))]
        | from_entries | select(.mean != null) | .n = $summary.results_num_completed_requests)
      + {"llmperf.output_tok_s": (.results_mean_output_throughput_token_per_s | better("higher"))}),
    counts: [select(.results_num_completed_requests != null) | {of: "num_requests_started", stated: .results_num_requests_started,
      found: (.results_num_completed_requests + .results_number_errors)}],
    relations: [first_token_relation(.results_ttft_s_mean; .results_end_to_end_latency_s_mean)],
    unchecked: ["the summary has no samples; they are in the file of individual responses"]};

def from_responses:
  map(select(.error_code == null)) as $ok | {
    name: "responses",
    requests: {ok: ($ok | length), failed: (length - ($ok | length))},
    metrics: metrics(. as $name | [$ok[][$name] | values] | select(. != []) | {samples: .}),
    relations: [$ok[] | first_token_relation(.ttft_s; .end_to_end_latency_s)],
    unchecked: ["the responses state no settings; they are in the summary"]};

(.[] | select(.record | has("mean_input_tokens")) | .place as $place | .record | from_summary + {apart: {line: $place}}),
(map(select(.record | has("mean_input_tokens") | not)) | group_by(.line)
  # An array is one run, and so are JSON lines.
  | if all(.[]; length == 1) then [add | values] else . end
  | .[] | .[0].line as $line | map(.record) | from_responses + {apart: {line: $line}})
