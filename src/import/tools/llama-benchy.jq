# llama-benchy: json, csv and md.
#
# # llama-benchy
#
# | Its metric | Metric | Definition |
# |---|---|---|
# | `e2e_ttft` | `ttft_ms` | The same |
# | `tg_req_throughput` | `decode_tok_s` | Without token ids from the server, it takes the first chunk to be one token |
# | `tg_throughput` | `total_decode_tok_s` | Likewise |
# | `ttfr` | `benchy.ttfr_ms` | To the first chunk, even one with only a role |
# | `est_ppt` | `benchy.est_ppt_ms` | `ttfr` − a latency measured beforehand |
# | `pp_req_throughput` | `benchy.pp_tok_s` | Prompt tokens, cached or not / `est_ppt`. It uses its own count where the server's is 20% off |
# | `pp_throughput` | `benchy.total_pp_tok_s` | Those tokens / time to the latest first token. At concurrency 1 it is `benchy.pp_tok_s` |
# | `peak_req_throughput`, `peak_throughput` | `benchy.peak_tok_s`, `benchy.total_peak_tok_s` | Most tokens in one second; for a shorter answer, tokens / their span |
#
# - Its depth is `depth` under `--enable-prefix-caching`. Otherwise it is `uncached-depth`, because the context is
#   timed with the prompt. `ctx_pp` and `ctx_tg` are one case with `context-load`.
# - A table's `pp` line and the `tg` line after it are one case. A line without its partner gets the setting `line`.
# - It does not record failures. In JSON, a test without values is `failed`, and one with fewer runs than another is
#   `partial`.
# - For JSON, the audit checks statistics against `values`, `ttfr` against `est_ppt`, and that each prefill rate
#   divides a whole number of tokens. It warns if that number is 5% off the size asked for. Time series are not
#   imported.
# - In every format it checks that `est_ppt`, `ttfr` and `e2e_ttft` are in that order, and that the total rate is at
#   most twice the sum of the requests' rates. In JSON from 0.4 on, that rate must also be at most twice the peak.

# numpy's deviation, which is 0 for one value.
def statistic($better): if . == null then null else {
  mean: .mean, samples: .values, population: true, better: $better,
  stddev: (if (.values | length) > 1 or (.std // 0 | tonumber) != 0 then .std else null end)} end;

# Means are over the requests that gave each figure, and a table does not show how many did. Hence the wide margins.
def relations($peaks_count_tokens):
  (if .ttfr.values and (.ttfr.values | length) == (.e2e_ttft.values | length) then 0 else 0.25 end) as $margin
  | [{of: "e2e_ttft", stated: .e2e_ttft.mean, is: "at-least", against: "ttfr", bound: .ttfr.mean, margin: $margin},
     {of: "est_ppt", stated: .est_ppt.mean, is: "at-most", against: "ttfr", bound: .ttfr.mean},
     {of: "tg_throughput", stated: .tg_throughput.mean, is: "at-most", against: "the sum of its requests' rates",
      bound: .tg_req_throughput.mean, scale: .concurrency, margin: 1},
     # A span of just over a second holds up to two seconds' peaks.
     (select($peaks_count_tokens)
       | {of: "tg_throughput", stated: .tg_throughput.mean, is: "at-most", against: "peak_throughput", bound: .peak_throughput.mean, margin: 1})];

def case($model; $cached): {
  settings: ({workload: "synthetic", model: $model, api: "chat", concurrency: .concurrency, "gen-tokens": .response_size}
    + if .is_context_prefill_phase then {"context-load": true, "prompt-tokens": .context_size}
      elif .context_size == 0 then {"prompt-tokens": .prompt_size}
      # Without prefix caching the context is sent, and timed, with the prompt.
      else {"prompt-tokens": .prompt_size, (if $cached then "depth" else "uncached-depth" end): .context_size} end
    | with_entries(select(.value != null))),
  work: {load: "waves", "prompt-tokens": (if $cached or .prompt_size == null then null else .prompt_size + .context_size end)},
  metrics: ({
    ttft_ms: (.e2e_ttft | statistic(null)),
    decode_tok_s: ((.tg_req_throughput // if .concurrency == 1 then .tg_throughput else null end) | statistic(null)),
    total_decode_tok_s: (.tg_throughput | statistic(null)),
    "benchy.pp_tok_s": (if .concurrency == 1 then .pp_throughput else .pp_req_throughput end | statistic("higher")),
    "benchy.total_pp_tok_s": (if .concurrency == 1 then null else .pp_throughput end | statistic("higher")),
    "benchy.peak_tok_s": (.peak_req_throughput | statistic("higher")),
    "benchy.total_peak_tok_s": (.peak_throughput | statistic("higher")),
    "benchy.ttfr_ms": (.ttfr | statistic("lower")),
    "benchy.est_ppt_ms": (.est_ppt | statistic("lower"))
  } | with_entries(select(.value != null))),
  unchecked: ["llama-benchy does not record failed requests, or what the server had cached"]
};

def from_report:
  . as $report
  | if (.benchmarks | type) != "array" or .benchmarks == [] or any(.benchmarks[]; type != "object" or ([.concurrency, .context_size, .prompt_size, .response_size]
      | any(.[]; type != "number")) or .concurrency < 1)
    then error("llama-benchy: `benchmarks` is empty, or one lacks its sizes or concurrency; import the file as it was saved") else . end
  # Every test has the same number of runs, so the fullest one shows what the others lack.
  | ([.benchmarks[] | (.peak_throughput.values | length), ((.ttfr.values | length) / .concurrency | ceil)] | max) as $runs
  | .benchmarks[]
  | (.ttfr.values // []) as $ttfr | (.est_ppt.values // []) as $ppt | (.pp_req_throughput.values // []) as $pp
  | ($runs * .concurrency - ($ttfr | length)) as $missing
  # The tokens that it divided are not stated, but must be a whole number.
  | ($ppt | map(select(. > 0))) as $times
  | [range([$pp, $times | length] | min) | {i: ., tokens: ($pp[.] * $times[.] / 1000 | round)}] as $divided
  | (if .is_context_prefill_phase then .context_size elif $report.prefix_caching_enabled then .prompt_size
     else .prompt_size + .context_size end) as $asked
  | case($report.model; $report.prefix_caching_enabled) + {
      status: (if $ttfr == [] then "failed" elif $missing > 0 then "partial" else "ok" end),
      rates: [
        ($divided[] | {of: "pp_req_throughput[\(.i)]", stated: $pp[.i], work: .tokens, time: $times[.i], scale: 1000}),
        # A time of exactly 1 states an equality that allows for rounding.
        (select(($ppt | length) == ($ttfr | length)) | range($ppt | length) | select($ppt[.] > 0)
          | {of: "ttfr[\(.)] as est_ppt + latency_ms", stated: $ttfr[.], work: ($ppt[.] + $report.latency_ms), time: "1.000000000"}),
        (select(.concurrency == 1 and .pp_throughput and .pp_req_throughput)
          | {of: "pp_req_throughput as pp_throughput", stated: .pp_req_throughput.mean, work: .pp_throughput.mean, time: "1.000000000"})],
      relations: relations($report.version // "" | [scan("[0-9]+") | tonumber] >= [0, 4]),
      counts: [{of: "pp_req_throughput values", stated: ($pp | length), found: ($times | length)}],
      notes: ["llama-benchy \($report.version), latency mode \($report.latency_mode)"],
      warnings: [
        (select($missing > 0) | "at least \($missing) of its requests gave no result"),
        first($divided[].tokens | select(. < $asked * 0.95 or . > $asked * 1.05)
          | "its prefill rate divides \(.) tokens, where \($asked) were asked for")]
    };

def cell($csv; $md):
  if has("test_name") then (if .[$csv + "_mean"] then {mean: .[$csv + "_mean"], std: .[$csv + "_std"]} else null end)
  else .[$md] | if . == null then null
    else first(capture("^(?<mean>[0-9.]+) *(±|Â±) *(?<std>[0-9.]+)$"))
      // error("llama-benchy: `\(.)` is not a figure such as 12.34 ± 0.05; correct the row") end end;

def from_line:
  (first(objects | (.test_name // .test) | strings
    | capture("^(?<ctx>ctx_)?(?<kind>pp|tg)(?<size>[0-9]+)?( @ d(?<d>[0-9]+))?( [(]c(?<c>[0-9]+)[)])?$") | select(.ctx or .size))
    // error("llama-benchy: \(tojson | .[:80]) names no test such as pp512 or tg32 @ d4096; remove it from the file")) as $test
  | ($test.size | if . then tonumber else null end) as $size
  | (cell("t_s"; "t/s") // cell("t_s"; "t/s (total)")) as $total | cell("t_s_req"; "t/s (req)") as $each
  | {kind: $test.kind,
     key: {model: .model, is_context_prefill_phase: ($test.ctx != null), context_size: ($test.d // 0 | tonumber),
           concurrency: ($test.c // 1 | tonumber)},
     run: (if $test.kind == "pp"
       then {prompt_size: $size, pp_throughput: $total, pp_req_throughput: $each, ttfr: cell("ttfr"; "ttfr (ms)"),
             est_ppt: cell("est_ppt"; "est_ppt (ms)"), e2e_ttft: cell("e2e_ttft"; "e2e_ttft (ms)")}
       else {response_size: $size, tg_throughput: $total, tg_req_throughput: $each,
             peak_throughput: cell("peak_ts"; "peak t/s"), peak_req_throughput: cell("peak_ts_req"; "peak t/s (req)")} end)};

# A table splits each test into a pp line and then a tg line, each with only its own size.
def from_table:
  map(from_line) | . as $lines
  | def pair($i): $i >= 0 and $lines[$i].kind == "pp" and $lines[$i + 1].kind == "tg" and $lines[$i].key == $lines[$i + 1].key;
    [range(length) | select(pair(. - 1) | not) | $lines[.].key + $lines[.].run
      + if pair(.) then $lines[. + 1].run else {line: (. + 1)} end] as $runs
  | range($runs | length) as $i | $runs[$i] | . as $run
  | if .is_context_prefill_phase and $runs[$i + 1].context_size == .context_size
    then .response_size = $runs[$i + 1].response_size else . end
  | case(.model; any($runs[]; .is_context_prefill_phase and .model == $run.model)) + {relations: relations(false)}
  | .unchecked += ["a table has no samples, and leaves out a test whose requests all failed"]
  # With a size unknown, it must not be averaged with another test.
  | if $run.line then .settings.line = $run.line else . end;

.[] | .line as $line
| if .record then .place as $place | .record | from_report + {apart: {line: $place}}
  else [sound_rows.cells] | from_table + {apart: {table: $line}} end
