# `vllm bench serve`: its JSON, and the summary that it prints.
#
# # vllm bench serve
#
# | Its metric | Metric | Definition |
# |---|---|---|
# | TTFT | `ttft_ms` | A chunk with only a role does not count. On the completions route, one with empty text does |
# | TPOT | `tpot_ms` | It takes the first chunk to be one token |
# | ITL | `chunk_gap_ms` | Gaps between chunks, not tokens. It is `vllm.itl_ms` where the file shows more gaps than tokens allow, as with llama-server's closing chunk on the completions route |
# | E2EL, `latencies` | `response_s` | On the completions route, to that closing chunk |
# | `duration`, `output_throughput`, `request_throughput` | `round_s`, `total_gen_tok_s`, `achieved_req_s` | Under a request rate its clock starts before the first request is due, so they are `vllm.duration_s`, `vllm.output_tok_s` and `vllm.req_s` |
# | `total_token_throughput` | `vllm.total_tok_s` | Prompt and generated tokens / `duration` |
# | `request_goodput` | `vllm.goodput_req_s` | The file does not state the objectives |
# | Its other figures | `vllm.NAME` | Its own |
#
# - The file does not state the lengths asked for. The setting `mean-prompt-tokens` stands in, over the requests that
#   worked, and so does `mean-gen-tokens` where runs in one file differ only in that.
# - `--metadata tp=2` becomes `meta-tp`. Under a rate, its cap on requests in flight is `max-concurrency`.
# - A printed summary takes its settings from the arguments above it, or the command if there is only one. If nothing
#   shows whether there was a rate, its throughputs get the names that they have under one.
# - The zeros that it writes for a metric without values are left out.
# - The audit checks each throughput against the totals. With `--save-detailed` it checks the totals and every
#   statistic too.

def statistic_key: "^(?<field>mean|median|std|p[0-9.]+)_(?<of>.+)_ms$";
def figure_key: "^(total_.*(tokens|sequences)|input_sequence_throughput|max_output_tokens_per_s|max_concurrent_requests|rtfx|(probe|spec_decode|diffusion)_.*)$";
def known_key: "^(date|backend|endpoint_type|label|model_id|tokenizer_id|num_prompts|request_rate|burstiness|max_concurrency|run_number|duration|completed|failed|request_throughput|request_goodput|request_goodput:|output_throughput|total_token_throughput|input_lens|output_lens|ttfts|itls|latencies|queue_times|errors|printed)$";
def other: to_entries[] | select(.value != null and (.key | test(known_key) or test(statistic_key) | not));
def is_figure: (.key | test(figure_key)) or ((.value | type) == "number" and (.key | names_a_measurement));

def paced: (.request_rate | type) == "number" or .ramp_up_strategy != null;
def per_request($total): .completed as $count | $total | per($count);

# Older versions print no rate in the summary, so its absence there shows nothing.
def from_printed:
  printed_result as $printed
  | ([.before[] | select(startswith("Traffic request rate: ")) | ltrimstr("Traffic request rate: ")] | last // null) as $announced_rate
  | ([.before[] | select(startswith("Maximum request concurrency: ")) | ltrimstr("Maximum request concurrency: ")] | last // null) as $cap
  | ($announced_rate // option("request_rate")) as $rate
  | (option("burstiness") | figure) as $burstiness
  | {model_id: option("model"), backend: option("backend"), num_prompts: (option("num_prompts") | figure),
     max_concurrency: ($cap // option("max_concurrency") | figure)}
    + $printed.result + ({request_rate: ($rate | figure), burstiness: $burstiness} | present)
  | .printed = {unread: $printed.unread, states_load: ($rate != null or .request_rate != null or .failed != null)};
def may_be_paced: paced or .printed.states_load == false;

def settings:
  (.backend // .endpoint_type) as $backend
  | {openai: "completions", vllm: "completions", "openai-chat": "chat"}[$backend // ""] as $api
  | {model: .model_id, api: $api, backend: (if $api then null else $backend end), "label": .["label"], "num-prompts": .num_prompts,
     # The file does not state the lengths that were asked for.
     "mean-prompt-tokens": per_request(.total_input_tokens)}
    + if .printed.states_load == false then {"max-concurrency": .max_concurrency}
      elif paced | not then {concurrency: .max_concurrency, load: (if .max_concurrency then "closed" else null end)}
      else {"max-concurrency": .max_concurrency, rate: (if .ramp_up_strategy then null else .request_rate end)}
        # An infinite burstiness arrives as null.
        + if has("burstiness") and .burstiness == null then {load: "constant"}
          elif .printed and .burstiness == null then {}
          elif (.burstiness // 1) == 1 then {load: "poisson"} else {burstiness: .burstiness} end end
    # --metadata and the parameters of a sweep. The prefix keeps them from passing for a plan's settings.
    + ([other | select((.value | is_scalar) and (is_figure | not))
        | {key: ((if .key | startswith("ramp_up_") then "" else "meta-" end) + (.key | gsub("_"; "-"))), value: (.value | tostring)}]
       | from_entries)
  | present;

# The requests that worked, where the file shows which they are. A failure's message can be empty.
def worked:
  . as $r
  | if .errors or (.latencies and .failed == 0) then
      [range(.errors // .latencies | length)
        | {error: $r.errors[.], input: $r.input_lens[.], output: $r.output_lens[.], ttft: $r.ttfts[.], gaps: $r.itls[.],
           latency: $r.latencies[.], queue: $r.queue_times[.]}
        | select((.error // "") == "" and any(.output, .ttft, .latency; . != null and . > 0))]
    else null end;

def row($settings):
  . as $r | worked as $ok
  | def samples($needs; f): if $ok and all($needs[]; $r[.] != null) then [$ok[] | f * 1000] else null end;
    {ttft: samples(["ttfts"]; .ttft),
     itl: samples(["itls"]; .gaps[]),
     tpot: samples(["latencies", "ttfts", "output_lens"]; select(.output > 1) | (.latency - .ttft) / (.output - 1)),
     e2el: samples(["latencies"]; .latency),
     client_queue_time: samples(["queue_times", "mean_client_queue_time_ms"]; .queue),
     e2el_including_client_queue: samples(["queue_times", "latencies", "mean_e2el_including_client_queue_ms"]; .latency + .queue)
    } as $samples
  | [to_entries[] | . as $entry | .key | capture(statistic_key) | . + {value: $entry.value}] as $stated
  # On the completions route a chunk without a token counts too, which shows as more gaps than tokens allow.
  | (if $samples.itl then $samples.itl | length
     elif $samples.e2el and .mean_ttft_ms and (.mean_itl_ms // 0) > 0
     then (($samples.e2el | add) - .completed * .mean_ttft_ms) / .mean_itl_ms | round else null end) as $gaps
  | ($gaps != null and $gaps > (.total_output_tokens // 0) - .completed and $gaps > 0) as $padded
  | (.failed // if .errors then (.errors | length) - .completed else null end) as $failed
  | (.completed + ($failed // 0) < .num_prompts) as $short
  | (.request_goodput // .["request_goodput:"]) as $goodput
  | {
    settings: $settings,
    work: ({workload: "synthetic", "prompt-tokens": per_request(.total_input_tokens), "gen-tokens": per_request(.total_output_tokens)}
      # Without a rate or a cap it sends all requests at once.
      + if may_be_paced or .max_concurrency then {} else {concurrency: (.num_prompts // .completed), load: "waves"} end),
    status: (if .completed == 0 then "failed" elif $short then "partial" else null end),
    requests: (if $failed then {ok: .completed, failed: $failed} else null end),
    metrics: (if .completed == 0 then {} else
      ([([$stated[].of] + ($samples | present | keys) | unique[]) as $of
        | ([$stated[] | select(.of == $of) | {key: (if .field == "std" then "stddev" else .field end), value}] | from_entries)
          + {samples: $samples[$of], population: true, n: (if $of == "ttft" or $of == "e2el" then $r.completed else null end)}
        # It writes zeros where it has no values.
        | select((.samples | length) > 0 or (.mean // 0) != 0)
        | if (.samples | length) == 1 or .n == 1 then del(.stddev) else . end
        | {ttft: "ttft_ms", tpot: "tpot_ms", e2el: "response_s", itl: (if $padded then null else "chunk_gap_ms" end)}[$of] as $name
        | {key: ($name // "vllm.\($of)_ms"),
           value: (. + {scale: (if $of == "e2el" then 0.001 else null end), better: (if $name then null else "lower" end)})}
       ] | from_entries)
      # Under a rate its clock starts before the first request is due.
      + if may_be_paced then {"vllm.duration_s": .duration, "vllm.output_tok_s": (.output_throughput | if . then {mean: ., better: "higher"} else . end),
                       "vllm.req_s": {mean: .request_throughput, better: "higher"}}
        else {round_s: .duration, total_gen_tok_s: .output_throughput, achieved_req_s: .request_throughput} end
      + ({"vllm.total_tok_s": .total_token_throughput, "vllm.goodput_req_s": $goodput} | present | map_values({mean: ., better: "higher"}))
      + ([other | select(is_figure and (.value | type) == "number" and (.key != "rtfx" or .value != 0))
          | .key |= "vllm." + .] | from_entries)
      | present end),
    rates: [
      {of: "request_throughput", stated: .request_throughput, work: .completed},
      {of: "output_throughput", stated: .output_throughput, work: .total_output_tokens},
      {of: "total_token_throughput", stated: .total_token_throughput, work: (.total_input_tokens + .total_output_tokens)},
      {of: "request_goodput", stated: $goodput, work: .completed, is: "at-most"}
      | select(.stated != null) | . + {time: $r.duration}],
    relations: latency_relations(.mean_ttft_ms; .mean_e2el_ms; .duration; .completed; .max_concurrency),
    counts: [(select($ok)
      | {of: "completed", stated: .completed, found: ($ok | length)},
        (select(.errors and .failed) | {of: "failed", stated: .failed, found: ((.errors | length) - ($ok | length))}),
        (select(.input_lens) | {of: "total_input_tokens", stated: .total_input_tokens, found: ([0, $ok[].input] | add)}),
        (select(.output_lens) | {of: "total_output_tokens", stated: .total_output_tokens, found: ([0, $ok[].output] | add)}))],
    notes: [.printed.unread // [other | select(.value | is_scalar | not) | .key] | not_imported],
    warnings: [
      (select($padded) | "it timed chunks that had no token, so its ITL is `vllm.itl_ms` and not `chunk_gap_ms`"),
      (select($short) | "\(.completed) of \(.num_prompts) prompts were completed")],
    unchecked: [select(.errors == null) | "without --save-detailed there are no samples of TTFT, TPOT or ITL"]
  };

# Only its own file of appended results shows that they are of one series.
# A field that is taken for a figure by its name may have been a setting after all.
def has_unknown_figure: any(other; is_figure and (.key | test(figure_key) | not));
map((if .record and (.nested | not) and (.record | has_unknown_figure | not) then null else .place // "\(.line)" end) as $place | (.record // from_printed)
    | if all(.completed, .duration, .request_throughput; type == "number") then .
      else error("vllm bench: \(tojson | .[:80]) is not a result with `completed`, `duration` and `request_throughput`; remove it from the file") end
    | {result: ., settings: settings, output: per_request(.total_output_tokens), place: $place})
# Runs of other output lengths must not be averaged.
| . as $runs | .[] | . as $run
| (.settings + if .output and any($runs[]; .settings == $run.settings and .output != null and .output != $run.output)
               then {"mean-gen-tokens": .output} else {} end) as $settings
| .result | row($settings) + {apart: {line: $run.place}}
