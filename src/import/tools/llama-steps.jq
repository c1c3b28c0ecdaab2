# llama-batched-bench, and llama-sweep-bench of ik_llama.cpp: md and jsonl.
#
# # llama-batched-bench and llama-sweep-bench
#
# | Tool | Its metric | Metric | Definition |
# |---|---|---|---|
# | batched | `S_PP`, `S_TG` | `total_prefill_tok_s`, `total_decode_tok_s` | Over all `B` sequences, without a server. A shared prompt counts once |
# | batched | `S` | `batched.total_tok_s` | Prompt and generated tokens / both times |
# | sweep | `S_PP`, `S_TG` | `prefill_tok_s`, `decode_tok_s` | The same, at the `depth` of `N_KV` |
#
# Neither names its model or build, so runs are never pooled, and a sweep is taken to be ik_llama.cpp's. The audit
# checks each rate against its time.

# A table's parameters are on a line above it, under the names that JSON gives them.
def from_table:
  ([.table.before[] | select(contains("n_kv_max = "))] | last // ""
    | [scan("([a-z_]+) = (-?[0-9]+)") | {key: .[0], value: (.[1] | tonumber)}] | from_entries) as $parameters
  | sound_rows
  | {line, part, place: "\(.line)", record: ($parameters + (.cells | rename({
      PP: "pp", TG: "tg", B: "pl", N_KV: "n_kv", "T_PP s": "t_pp", "S_PP t/s": "speed_pp", "T_TG s": "t_tg",
      "S_TG t/s": "speed_tg", "T s": "t", "S t/s": "speed"})))};

def engine_settings: {
  "kv-size": .n_kv_max, batch: .n_batch, ubatch: .n_ubatch, threads: .n_threads,
  "threads-batch": (if .n_threads_batch == .n_threads then null else .n_threads_batch end),
  "gpu-layers": (if .n_gpu_layers == -1 then "all" else .n_gpu_layers end),
  "flash-attention": {"-1": "auto", "0": "off", "1": "on"}[.flash_attn | whole | tostring],
  "separate-decode": (if .is_tg_separate == 1 then true else null end)};

# Both tools divide in single precision.
def rate($name; $stated; $tokens; $seconds):
  select($stated != null and $tokens > 0) | {of: $name, stated: $stated, work: $tokens, time: $seconds, margin: 0.000001};

# Without its parameters, a table shows a shared prompt only by a smaller cache, or by a rate that counts it once.
def shares_prompt:
  if .is_pp_shared != null then .is_pp_shared == 1
  else .pl > 1 and (.n_kv < .pl * (.pp + .tg) or ((.speed_pp // 0) * (.t_pp // 0) - .pp | abs) < 0.05 * .pp) end;

def batched:
  shares_prompt as $shared | (if $shared then .pp else .pl * .pp end) as $prompt_tokens
  | {settings: (engine_settings + {"prompt-tokens": .pp, "gen-tokens": .tg, concurrency: .pl,
                                   "shared-prompt": (if $shared then true else null end)}),
     work: (if $shared then null else {workload: "synthetic", load: "waves"} end),
     metrics: {total_prefill_tok_s: (if .pp > 0 then .speed_pp else null end),
               total_decode_tok_s: (if .tg > 0 then .speed_tg else null end),
               "batched.total_tok_s": (.speed | better("higher"))},
     rates: [rate("total_prefill_tok_s"; .speed_pp; $prompt_tokens; .t_pp), rate("total_decode_tok_s"; .speed_tg; .pl * .tg; .t_tg)],
     # Versions differ on whether the overall rate counts a shared prompt once.
     relations: [
       {is: "at-least", against: "the computed tokens over the time", bound: ($prompt_tokens + .pl * .tg | exactly), stated: .speed, per: .t},
       {is: "at-most", against: "all tokens over the time", bound: (.pl * (.pp + .tg) | exactly), stated: .speed, per: .t}
       | . + {of: "the overall rate", margin: 0.000001}]};

def sweep: {
  settings: (engine_settings + {workload: "bench", engine: "ik_llama.cpp", "prompt-tokens": .pp, "gen-tokens": .tg, depth: .n_kv}),
  metrics: {prefill_tok_s: .speed_pp, decode_tok_s: .speed_tg},
  rates: [rate("prefill_tok_s"; .speed_pp; .pp; .t_pp), rate("decode_tok_s"; .speed_tg; .tg; .t_tg)]};

.[0].tool as $tool
| [.[] | if .table then from_table else . end]
# Where no header or text shows that another run begins, a repeated step does.
| foreach .[] as $step ({seen: {}};
    ($step.record | [.pp, .tg, .pl, .n_kv] | tojson) as $key
    | if .start == null or .seen[$key] or .part != ($step.part // $step.field)
      then {start: $step.place, part: ($step.part // $step.field), seen: {($key): true}} else .seen[$key] = true end;
    $step + {place: .start})
| .place as $place | .line as $line | .record | map_values(figure)
| if all(.pp, .tg, .n_kv, .speed_pp // .speed_tg, (select($tool == "llama-batched-bench") | .pl); type == "number")
  then (if .pl then batched else sweep end) | .settings |= present
    | . + {apart: {line: $place}, unchecked: ["the file names neither the model nor the build"]}
  else left_out("line \($line): it lacks a length or a rate") end
