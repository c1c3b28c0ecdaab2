# SGLang's bench_serving: its JSON lines, and the summary that it prints.
#
# # SGLang's bench_serving
#
# | Its metric | Metric | Definition |
# |---|---|---|
# | TTFT, TPOT, E2E latency | `ttft_ms`, `tpot_ms`, `response_s` | As for vLLM |
# | ITL | `sglang.itl_ms` | Some backends divide a gap among its chunk's tokens |
# | `duration`, `output_throughput`, `request_throughput` | `round_s`, `total_gen_tok_s`, `achieved_req_s` | Under a rate they are `sglang.duration_s`, `sglang.output_tok_s` and `sglang.req_s` |
# | `concurrency` | `mean_concurrency` | The same |
# | Its other throughputs, `accept_length` | `sglang.NAME` | Its own |
#
# It appends to its file whatever the server was, so results are never pooled. SGLang's version is `pins.engine`.
# Failed requests are known only with `--output-details`. The audit checks each throughput and the concurrency against
# the totals, and warns if the text that arrived has under 90% of the tokens that were counted.

def from_printed:
  printed_result as $printed | option("dataset_name") as $dataset
  | $printed.result + {
      backend: .fields.Backend, dataset_name: $dataset, model: option("model"), unread: ($printed.unread - ["Backend"]),
      total_throughput: $printed.result.total_token_throughput,
      random_input_len: (option("random_input_len") | figure), random_output_len: (option("random_output_len") | figure),
      random_range_ratio: (option("random_range_ratio") | figure)}
    + if .fields["Traffic request rate"] == "trace" then {request_rate: "trace"} else {} end;

# An infinite rate arrives as null.
def paced: .request_rate != null;

def load:
  if paced | not then {concurrency: .max_concurrency, load: (if .max_concurrency then "closed" else null end)}
  elif .request_rate == "trace" then {arrivals: "trace", "max-concurrency": .max_concurrency}
  else {load: "poisson", rate: .request_rate, "max-concurrency": .max_concurrency} end;

def settings:
  {model: (.model // .server_info.model_path?), backend, tag, dataset: .dataset_name, requests: .completed}
  + load
  # It states the lengths of random prompts whatever the data set.
  + if .dataset_name // "" | startswith("random")
    then {"random-input-len": .random_input_len, "random-output-len": .random_output_len, "random-range-ratio": .random_range_ratio}
    else {"sharegpt-output-len": .sharegpt_output_len} end
  | present | map_values(whole);

def statistic($of):
  [to_entries[] | select(.key | endswith("_\($of)_ms")) | .key |= (rtrimstr("_\($of)_ms") | if . == "std" then "stddev" else . end)
    | select(.key | test("^(mean|median|stddev|max|p[0-9.]+)$"))] | from_entries
  # It writes zeros where it has no values.
  | if (.mean // 0) == 0 then null else . + {population: true} end;
def with($fields): if . == null then null else . + $fields | if .n == 1 then del(.stddev) else . end end;

# A request that failed has no output.
def ttft_samples:
  . as $result | [range(.ttfts | length) | select($result.output_lens[.] > 0) | $result.ttfts[.] * 1000]
  | if length == $result.completed then . else null end;

def row:
  . as $result | (if .errors then (.errors | length) - .completed else null end) as $failed
  | {
    settings: settings,
    work: {workload: "synthetic", api: (if .backend // "" | endswith("chat") then "chat" else "completions" end),
           # Without a rate or a cap it sends all requests at once.
           concurrency: (if paced or .max_concurrency then null else .completed end),
           "prompt-tokens": (.total_input_tokens | per($result.completed)), "gen-tokens": (.total_output_tokens | per($result.completed))},
    pins: {engine: .server_info.version?},
    status: (if .completed == 0 then "failed" else null end),
    requests: (if $failed then {ok: .completed, failed: $failed} else null end),
    metrics: (if .completed == 0 then {} else {
        ttft_ms: (statistic("ttft") | with({n: $result.completed, samples: ($result | ttft_samples)})),
        tpot_ms: (statistic("tpot") | if $result.completed == 1 then with({n: 1}) else . end),
        response_s: (statistic("e2e_latency") | with({n: $result.completed, scale: 0.001})),
        "sglang.itl_ms": (statistic("itl") | with({better: "lower"})),
        "sglang.input_tok_s": (.input_throughput | better("higher")),
        "sglang.total_tok_s": (.total_throughput | better("higher")),
        "sglang.peak_tok_s": (.max_output_tokens_per_s | better("higher")),
        "sglang.accept_length": (.accept_length | better("higher")),
        mean_concurrency: .concurrency}
      + if paced then {"sglang.duration_s": .duration, "sglang.output_tok_s": (.output_throughput | better("higher")),
                       "sglang.req_s": (.request_throughput | better("higher"))}
        else {round_s: .duration, total_gen_tok_s: .output_throughput, achieved_req_s: .request_throughput} end end),
    rates: [
      {of: "request_throughput", stated: .request_throughput, work: .completed},
      {of: "input_throughput", stated: .input_throughput, work: .total_input_tokens},
      {of: "output_throughput", stated: .output_throughput, work: .total_output_tokens},
      {of: "total_throughput", stated: .total_throughput, work: (.total_input_tokens + .total_output_tokens)}
      | select(.stated != null) | . + {time: $result.duration}],
    counts: [select(.output_lens) | {of: "total_output_tokens", stated: .total_output_tokens, found: ([0, .output_lens[]] | add)}],
    relations: (latency_relations(.mean_ttft_ms; .mean_e2e_latency_ms; .duration; .completed; .max_concurrency)
      + [{of: "concurrency", stated: .concurrency, against: "the sum of all latencies over the duration",
          bound: .mean_e2e_latency_ms, scale: (.completed / 1000), per: .duration}]),
    notes: [.unread // [keys[] | select(test("goodput|^(steady_state|cache_report|cached_tokens|max_concurrent_requests)$"))] | not_imported],
    warnings: [select(.total_output_tokens_retokenized != null and .total_output_tokens_retokenized < 0.9 * .total_output_tokens)
      | "its rates count \(.total_output_tokens) generated tokens, but the text that it received has \(.total_output_tokens_retokenized)"],
    unchecked: [select(.errors == null) | "without --output-details there are no samples, and failed requests are not recorded"]
  };

# It appends to its file, whatever server it was run against, so no two results are pooled.
.[] | (.place // "\(.line)") as $place | (.record // from_printed)
| if all(.completed, .duration; type == "number") then row + {apart: {line: $place}}
  else error("SGLang bench_serving: the result on line \($place) lacks its requests or its duration; remove it from the file") end
