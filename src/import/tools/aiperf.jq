# AIPerf: profile_export_aiperf.json and .csv, and profile_export.jsonl.
#
# # AIPerf
#
# | Its metric | Metric | Definition |
# |---|---|---|
# | `time_to_first_token` | `ttft_ms` | The same |
# | `inter_token_latency` | `tpot_ms` | Time per token, not a gap. Without `--per-chunk-usage` it takes the first chunk to be one token |
# | `output_token_throughput_per_user` | `decode_tok_s` | Likewise |
# | `inter_chunk_latency` | `chunk_gap_ms` | The same. Its optional t-digest makes the percentiles approximate |
# | `request_latency`, `e2e_output_token_throughput` | `response_s`, `e2e_tok_s` | The same |
# | `usage_prompt_tokens`, `usage_completion_tokens`, `usage_prompt_cache_read_tokens` | `prompt_tokens`, `gen_tokens`, `cached_tokens` | The same |
# | `output_token_throughput`, `request_throughput` | `total_gen_tok_s`, `achieved_req_s` | 0.13 divides by the phase's length, and 0.5 by `benchmark_duration`. Under any load but fixed concurrency they are `aiperf.output_tok_s` and `aiperf.req_s` |
# | `input_token_throughput`, `total_token_throughput`, `goodput` | `aiperf.input_tok_s`, `aiperf.total_tok_s`, `aiperf.goodput_req_s` | Over that same time |
# | `prefill_throughput_per_user`, 0.3's `prefill_throughput` | `aiperf.prefill_tok_s` | Input tokens, cached or not / TTFT |
# | `time_to_first_output_token` | `aiperf.ttfo_ms` | To the first text outside reasoning, even white space or a tool call |
# | `time_to_second_token` | `aiperf.ttst_ms` | The first gap between chunks |
# | `input_sequence_length`, `output_sequence_length` | `aiperf.isl`, `aiperf.osl` | Its own counts |
# | `benchmark_duration` | `aiperf.duration_s` | From the first send to the last token, of the requests that worked |
#
# - Its rates count tokens with its own tokenizer, unless run with `--use-server-token-count`.
# - The lengths asked for are `isl` and `osl`, as its prompt length leaves out the chat template.
# - A note on the case names every metric that is not imported. Warm-ups are left out.
# - The summary has settings and no samples. The audit checks means against sums, and throughputs against each other
#   and the duration. The records have samples and no settings, and the audit checks each request's rates.
# - CSV has no settings, so its throughputs get AIPerf's own names.

# Under a rate or a schedule its clock starts before the first request is due.
def names($closed): {
  time_to_first_token: {name: "ttft_ms", unit: "ms"},
  inter_token_latency: {name: "tpot_ms", unit: "ms"},
  inter_chunk_latency: {name: "chunk_gap_ms", unit: "ms"},
  request_latency: {name: "response_s", unit: "ms", scale: 0.001},
  output_token_throughput_per_user: {name: "decode_tok_s", unit: "tokens/sec/user"},
  e2e_output_token_throughput: {name: "e2e_tok_s", unit: "tokens/sec/user"},
  usage_prompt_tokens: {name: "prompt_tokens", unit: "tokens"},
  usage_completion_tokens: {name: "gen_tokens", unit: "tokens"},
  usage_prompt_cache_read_tokens: {name: "cached_tokens", unit: "tokens"},
  output_token_throughput: ({unit: "tokens/sec"} + if $closed then {name: "total_gen_tok_s"} else {name: "aiperf.output_tok_s", better: "higher"} end),
  request_throughput: ({unit: "requests/sec"} + if $closed then {name: "achieved_req_s"} else {name: "aiperf.req_s", better: "higher"} end),
  goodput: {name: "aiperf.goodput_req_s", unit: "requests/sec", better: "higher"},
  input_token_throughput: {name: "aiperf.input_tok_s", unit: "tokens/sec", better: "higher"},
  total_token_throughput: {name: "aiperf.total_tok_s", unit: "tokens/sec", better: "higher"},
  prefill_throughput_per_user: {name: "aiperf.prefill_tok_s", unit: "tokens/sec/user", better: "higher"},
  prefill_throughput: {name: "aiperf.prefill_tok_s", unit: "tokens/sec", better: "higher"},
  time_to_first_output_token: {name: "aiperf.ttfo_ms", unit: "ms", better: "lower"},
  time_to_second_token: {name: "aiperf.ttst_ms", unit: "ms", better: "lower"},
  input_sequence_length: {name: "aiperf.isl", unit: "tokens"},
  output_sequence_length: {name: "aiperf.osl", unit: "tokens"},
  benchmark_duration: {name: "aiperf.duration_s", unit: "sec"}
};

def in_unit($tag; $unit):
  if type == "object" and .unit == $unit then . else error("AIPerf: `\($tag)` is not a figure in \($unit); write a map for this version") end;
def unknown_to($names): map(select($names[.] == null)) | not_imported;

def flat($prefix):
  [to_entries[] | ($prefix + (.key | gsub("_"; "-"))) as $key | .value
    | if type == "object" then flat($key + "-")
      elif type == "array" or (type == "number" and . > 1e15) then {($key): (tojson | .[:200])} else {($key): .} end]
  | add // {};

# Schema 1.0 has `loadgen` and `input` where later ones have `phases` and `datasets`.
def settings:
  (if .phases then [.phases[] | select(.exclude_from_results != true and .kind != "warmup")] else [.loadgen // {}] end) as $phases
  | ($phases[0] // {}) as $phase | ($phase.rate // $phase.request_rate) as $rate
  | ($phase.type // if .input.fixed_schedule then "fixed_schedule" elif $phase.user_centric_rate then "user_centric"
                    elif $rate then $phase.arrival_pattern // $phase.request_rate_mode // "poisson" else "concurrency" end) as $type
  | {model: (.endpoint.model_names // [(.models.items // [])[].name] | if . == [] then null else join(",") end),
     (if .endpoint.type == "chat" or .endpoint.type == "completions" then "api" else "endpoint" end): .endpoint.type,
     streaming: (.endpoint.streaming // false)}
    + if ($phases | length) > 1 then {phases: ($phases | tojson)}
      else if $type == "concurrency" then {load: "closed", concurrency: ($phase.concurrency // 1)}
           else {(if $type == "poisson" or $type == "constant" then "load" else "arrivals" end): $type, rate: $rate,
                 "max-concurrency": $phase.concurrency} end
        + ($phase | with_entries(select(.key
            | test("^(name|kind|type|arrival_pattern|request_rate_mode|concurrency|(request_)?rate|requests|request_count|(benchmark_)?(duration|grace_period)|warmup_.*)$") | not))
           | flat("phase-")) end
    + ((.endpoint.extra // .input.extra // {}) | if type == "array" then map({key: .[0], value: .[1]}) | from_entries else . end | flat("extra-"))
    + ((.slos // .input.goodput // {}) | flat("goodput-"))
    + (if (.datasets | length) > 1 then {datasets: .datasets} else .datasets[0] // .input // {} end
       | del(.name, .entries, .random_seed, .extra, .goodput) | if .type == "synthetic" then del(.type) else . end
       | flat("data-")
       | with_entries(.key |= (sub("^data-(prompts-isl|prompt-input-tokens)"; "isl") | sub("^data-(prompts-osl|prompt-output-tokens)"; "osl")
                               | sub("sl-mean$"; "sl"))))
  | present | map_values(if type == "number" and . == floor then round else . end);

def from_summary:
  if ((.input_config | type) != "object" and .csv != true) or (.request_count == null and .error_request_count == null)
  then error("AIPerf: this is not the summary of one run; import profile_export_aiperf.json or profile_export.jsonl") else . end
  | . as $s | (if .csv then {} else .input_config | settings end) as $settings | names($settings.load == "closed") as $names
  | (.request_count.avg // 0 | round) as $ok | (.error_request_count.avg // 0 | round) as $failed
  | (.was_cancelled == true or .is_complete == false) as $stopped
  | [$names | to_entries[] | select($s[.key]) | .key as $tag | .value + {tag: $tag} | . as $m | . + {stated: ($s[$tag] | in_unit($tag; $m.unit))}] as $found
  | {
    settings: $settings,
    name: (if .csv then "summary" else null end),
    work: (if .csv then null else {workload: "synthetic", "prompt-tokens": (.input_sequence_length.avg | per(1)),
                                   "gen-tokens": (.output_sequence_length.avg | per(1))} end),
    status: (if $stopped and $ok > 0 then "partial" else null end),
    requests: {ok: $ok, failed: $failed},
    metrics: ($found | map({key: .name, value: ({scale, better} + (.stated
      | {n: .count, mean: .avg, median: .p50, min, max, population: true, stddev: (if (.count // $ok) == 1 and .std == 0 then null else .std end)}
        + with_entries(select(.key != "p50" and (.key | test("^p[0-9]+$"))))))}) | from_entries),
    rates: [
      ($found[] | select(.stated.sum != null and (.stated.count // 0) > 0)
        | {of: "\(.tag).avg", stated: .stated.avg, work: .stated.sum, time: (.stated.count | exactly)}),
      # Newer versions divide by the phase's length, which covers benchmark_duration and is stated only through the rates.
      (select((.request_throughput.avg // 0) > 0 and $ok > 0)
        | (select($stopped | not) | {of: "request_throughput", stated: .request_throughput.avg, work: $ok, time: .benchmark_duration.avg, is: "at-most"}),
          ({output_token_throughput: .total_osl.avg, input_token_throughput: .total_isl.avg, goodput: .good_request_count.avg,
            total_token_throughput: (if .total_isl and .total_osl then .total_isl.avg + .total_osl.avg else null end)}
           | present | to_entries[] | select($s[.key])
           | {of: .key, stated: $s[.key].avg, work: .value, time: ($ok / $s.request_throughput.avg),
              # CSV rounds the rate behind this time to two decimals.
              margin: (if $s.csv then 0.01 / $s.request_throughput.avg else null end)}))],
    # A request without text has a latency but no first token, so their means may be over different requests.
    relations: (latency_relations(.time_to_first_token.avg; .request_latency.avg; .benchmark_duration.avg; $ok;
                                  if $settings.load == "closed" then $settings.concurrency else null end)
                | .[0].margin = 0.25),
    counts: [
      ({of: "total_isl", stated: .total_isl.avg, found: .input_sequence_length.sum},
       {of: "total_osl", stated: .total_osl.avg, found: .output_sequence_length.sum},
       {of: "request_count", stated: $ok, found: .request_latency.count, is: "at-least"})
      | select(.stated != null and .found != null)],
    notes: [(.aiperf_version | values | "AIPerf \(.)"),
      ([to_entries[] | select((.value | type == "object" and has("unit")) or (.key | test("telemetry|_metrics$"))) | .key]
        - ["request_count", "error_request_count"] | unknown_to($names))],
    warnings: [select($stopped) | "the run was cancelled or is incomplete"],
    unchecked: ["the summary has no samples; they are in profile_export.jsonl",
      (select(.csv) | "CSV states no settings; they are in profile_export_aiperf.json")]
  };

def from_records:
  names(false) as $names
  | map(select(.metadata.benchmark_phase != "warmup")) as $measured | (length - ($measured | length)) as $warmups
  | if $measured == [] then error("AIPerf: every request is a warm-up; import a run that reached its profiling phase") else . end
  | ($measured | group_by(.metadata.phase_name)) as $phases | $phases[]
  | map(select(.error == null) | .metrics) as $ok
  | {
    settings: (if ($phases | length) > 1 then {"aiperf-phase": .[0].metadata.phase_name} else {} end),
    name: (.[0].metadata.phase_name // "profiling"),
    requests: {ok: ($ok | length), failed: (length - ($ok | length))},
    metrics: ([$names | to_entries[] | .key as $tag | .value as $m
      | [$ok[][$tag] | select(. != null) | in_unit($tag; $m.unit) | .value | if type == "array" then .[] else . end]
      | select(. != []) | {key: $m.name, value: {samples: ., scale: $m.scale, better: $m.better}}] | from_entries),
    rates: [.[] | select(.error == null) | "of session \(.metadata.session_num)" as $which | .metrics
      | .time_to_first_token.value as $ttft | .request_latency.value as $latency
      | {of: "output_token_throughput_per_user", stated: .output_token_throughput_per_user.value, work: 1, time: .inter_token_latency.value, scale: 1000},
        {of: "e2e_output_token_throughput", stated: .e2e_output_token_throughput.value, work: .output_sequence_length.value, time: $latency, scale: 1000},
        {of: "prefill_throughput_per_user", stated: .prefill_throughput_per_user.value, work: .input_sequence_length.value, time: $ttft, scale: 1000},
        (.inter_chunk_latency.value | select(. and $ttft) | {of: "request_latency as TTFT + gaps", stated: $latency, work: ($ttft + add), time: (1 | exactly)})
      | select(.stated != null and .work != null and .time != null) | .of += " " + $which],
    notes: [(select($warmups > 0) | "warm-up requests left out: \($warmups)"), ($ok | add // {} | keys | unknown_to($names))],
    unchecked: ["the records state no settings; they are in profile_export_aiperf.json"]
  };

# CSV has the summary's figures in two tables, under titles such as `Time to First Token (ms)`.
def summary_of_tables:
  [.[] | sound_rows.cells | select(.Metric) | . as $cells
    | first(.Metric | gsub("\u00a0"; " ") | capture("^(?<title>.*?)( [(](?<unit>[^()]*)[)])?$"))
    | {key: (.title | ascii_downcase | gsub(" "; "_")), value: ({unit} + ($cells | del(.Metric) | rename({Value: "avg"}) | map_values(figure) | present))}]
  | if length > (map(.key) | unique | length) then error("AIPerf: the file joins several summaries; import each from its own file") else . end
  | from_entries | rename({total_input_sequence_length: "total_isl", total_output_sequence_length: "total_osl"}) + {csv: true};

(.[] | select(.record and .record.metadata.request_start_ns? == null) | .place as $place | .record | from_summary + {apart: {line: $place}}),
([.[].record | select(.metadata.request_start_ns? != null)] | select(. != []) | from_records),
(map(select(.table)) | select(. != []) | summary_of_tables | from_summary)
