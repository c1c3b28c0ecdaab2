# guidellm's JSON report.
#
# # guidellm
#
# | Its metric | Metric | Definition |
# |---|---|---|
# | `time_to_first_token_ms`, `request_latency` | `ttft_ms`, `response_s` | The same, but its percentiles are not interpolated |
# | `inter_token_latency_ms` | `guidellm.itl_ms` | Like `tpot_ms`, but weighted by each request's tokens |
# | `time_per_output_token_ms` | `guidellm.tpot_ms` | Includes the time to the first token |
# | Its counts, rates and concurrency | `guidellm.NAME` | Rates and concurrency are means over time |
#
# Each benchmark of a report is one case, of the requests that worked. The audit checks means against sums, the counts
# of requests, and that the first token is no later than the last.

def statistic($better):
  .successful | if (.count // 0) == 0 then null else
    {mean, median, min, max, p90: .percentiles.p90, p95: .percentiles.p95, p99: .percentiles.p99,
     stddev: (if .count == 1 then null else .std_dev end), population: true, better: $better} end;

# Its spread of a rate is that between single events, which says nothing about the mean.
def rate: .successful | if (.count // 0) == 0 then null else .mean | better("higher") end;

def load:
  if .type_ == "synchronous" then {load: "closed", concurrency: 1}
  elif .type_ == "concurrent" then {load: "closed", concurrency: .streams}
  elif .type_ == "constant" or .type_ == "poisson" then {load: .type_, rate: .rate}
  else {arrivals: .type_, "max-concurrency": .max_concurrency} end;

def describe_data:
  if type == "object" then [to_entries[] | select(.value | is_scalar and . != null) | "\(.key)=\(.value)"] | join(",") else tostring end;

def row($report):
  (.config // .args) as $config | .metrics as $metrics | ($metrics.request_totals // .request_totals) as $totals
  | ($report.config.spec.data // $report.args.data // [.request_loader.data]) as $data
  | ($config.backend.request_format // $report.args.data_request_formatter // "" | tostring) as $route
  | def counted($name; $better): $metrics[$name] | statistic($better) | if . then .n = $metrics[$name].successful.count else . end;
    def mean($name): $metrics[$name].successful | if (.count // 0) > 0 then .mean else null end;
    {
      settings: ({model: ($config.backend.model // .worker.backend_model),
                  api: (if $route | contains("chat") then "chat" elif $route | contains("completions") then "completions" else null end),
                  data: ($data | map(values | describe_data) | if . == [] then null else join(" ")[:200] end)}
        + ($config.strategy | load) | present | map_values(whole)),
      work: {workload: "synthetic", "prompt-tokens": (mean("prompt_token_count") | per(1)), "gen-tokens": (mean("output_token_count") | per(1))},
      requests: {ok: $totals.successful, failed: $totals.errored},
      status: (if $totals.successful == 0 then "failed" else null end),
      metrics: {
        ttft_ms: counted("time_to_first_token_ms"; null),
        response_s: counted("request_latency"; null),
        "guidellm.itl_ms": ($metrics.inter_token_latency_ms | statistic("lower")),
        "guidellm.tpot_ms": ($metrics.time_per_output_token_ms | statistic("lower")),
        "guidellm.prompt_tokens": counted("prompt_token_count"; null),
        "guidellm.output_tokens": counted("output_token_count"; null),
        "guidellm.req_s": ($metrics.requests_per_second | rate),
        "guidellm.output_tok_s": ($metrics.output_tokens_per_second | rate),
        "guidellm.total_tok_s": ($metrics.tokens_per_second | rate),
        "guidellm.concurrency": mean("request_concurrency")},
      rates: [("time_to_first_token_ms", "request_latency", "prompt_token_count", "output_token_count") as $name
        | $metrics[$name].successful | select(.total_sum != null and .count > 0)
        | {of: "the mean of \($name)", stated: .mean, work: .total_sum, time: (.count | exactly)}],
      counts: [$totals | select(.total) | {of: "request_totals.total", stated: .total, found: (.successful + .errored + .incomplete)}],
      relations: [select($metrics.time_to_first_token_ms.successful.count == $metrics.request_latency.successful.count)
        | {of: "the mean time to the first token", stated: mean("time_to_first_token_ms"), is: "at-most",
           against: "the mean latency", bound: mean("request_latency"), scale: 1000}],
      notes: [($report.metadata.guidellm_version | values | "guidellm \(.)"),
        (select(($totals.incomplete // 0) > 0) | "\($totals.incomplete) requests were still running at the end, and are left out")],
      unchecked: ["its requests are not held against its statistics, as it may keep only a sample of them"]
    };

.[] | .place as $place | .record as $report | $report.benchmarks | to_entries[] | (.key + 1) as $number
| .value | row($report) + {apart: {line: $place, benchmark: $number}}
