# llama-bench of llama.cpp and ik_llama.cpp: json, jsonl, csv and md.
#
# # llama-bench
#
# | Test | Metric | Definition |
# |---|---|---|
# | `pp512`, `pp512 @ d4096` | `prefill_tok_s` | The same |
# | `tg128`, `tg128 @ d4096`, ik's `tg128@pp4096` | `decode_tok_s` | The same |
# | `pp512+tg128` | `bench.pp_tg_tok_s` | Prompt and generated tokens / the test's time |
#
# - JSON: `avg_ts`, `stddev_ts`, `samples_ts` and `avg_ns` against `samples_ns`. `stddev_ns` overflows, and is
#   ignored.
# - CSV: That `avg_ts` is at least tokens / `avg_ns`, or equal to it where the deviation is 0.
# - Markdown: Nothing.
#
# - Its parameters echo the request, so they are `settings`. One that `plan` lacks keeps its name, as in `split-mode`.
#   Zero lengths and upstream's switches that are off are left out, so that builds with more switches give the same
#   key.
# - `model` is the file's base name, or its path if two share one. A Markdown table has only a description such as
#   `llama 256M Q8_0`, and omits parameters left at their defaults, so its cases do not match those of other formats.
# - A table counts as ik's only if it, or one of the same build, has one of ik's columns or tests. Tables do not state
#   their machine, so two are never pooled: like rows are told apart by the setting `line`. `-o sql` is not read.
# - The commit is `pins.engine`. `build`, `backend` and `host` become settings only where they vary within a file.

def nonzero: if . == null or tonumber == 0 then null else . end;
def number: (. // 0) | tonumber;

def ik_columns: {
  mla: "mla_attn", amb: "attn_max_batch", gr: "reuse", ser: "ser", rtr: "repack", mqkv: "mqkv", muge: "muge",
  defer: "defer_experts", sas: "sas", max_gpu: "max_gpu", thp: "use_thp", fmoe: "fused_moe", ger: "grouped_er",
  rcache: "rcache", "no-fug": "no_fused_up_gate", "no-ooae": "no_ooae", cuda: "cuda_params"
};

def from_table:
  (first(.test | strings | gsub(" "; "")
    | capture("^(pp(?<p>[0-9]+))?[+]?(tg(?<n>[0-9]+))?(@(?<at>d|pp)(?<d>[0-9]+))?$") | select(.p or .n))
    // error("`\(.test)` is not a test such as pp512, tg128 or pp512+tg128")) as $test
  | (first(.["t/s"] | strings | capture("^(?<mean>[0-9]+[.][0-9]+|[0-9]+)( *(±|Â±|[+]/?-) *(?<sd>[0-9.]+))?$"))
    // error("`\(.["t/s"])` is not a rate such as 12.34 ± 0.05")) as $rate
  | ($test.at == "pp" or any(.type_k, .type_v; . == "q6_0" or . == "q8_KV") or any(keys[]; ik_columns[.] != null)) as $ik
  | del(.test, .["t/s"])
  | rename(ik_columns + {
      model: "model_type", size: "model_size", params: "model_n_params", backend: "backends", ngl: "n_gpu_layers",
      ncmoe: "n_cpu_moe", threads: "n_threads", sm: "split_mode", nkvo: "no_kv_offload", fa: "flash_attn",
      dev: "devices", ts: "tensor_split", ot: "tensor_buft_overrides", mmap: "use_mmap", dio: "use_direct_io",
      lm: "load_mode", lzm: "lazy_mode", embd: "embeddings", nopo: "no_op_offload", noh: "no_host",
      fitt: "fit_target", fitc: "fit_min_ctx"})
  | . + {table: true, ik: $ik, n_prompt: $test.p, n_gen: $test.n, n_depth: $test.d, avg_ts: $rate.mean, stddev_ts: $rate.sd};

# Only ik writes `test`, and its decode-at-depth test keeps the depth in n_prompt.
def from_record:
  . + {ik: has("test")}
  | if (.test // "") | contains("@pp") then . + {n_depth: .n_prompt, n_prompt: 0} else . end
  | rename({override_tensor: "tensor_buft_overrides"});

# Switches that are off stay out of the key, so that a build which adds one still matches an older build.
def off: {
  n_prompt: 0, n_gen: 0, n_depth: 0, n_cpu_moe: 0, main_gpu: 0, cpu_mask: "0x0", cpu_strict: 0, no_kv_offload: 0,
  devices: "auto", tensor_split: 0, tensor_buft_overrides: "none", use_direct_io: 0, embeddings: 0,
  no_op_offload: 0, no_host: 0, fit_target: 0, fit_min_ctx: 0
};

# A file may have thousands of tests, and a regular expression is compiled at each use. So its usual fields need none.
def is_among($names): . as $name | $names | contains(" \($name) ");
def usual_parameters: " n_batch n_ubatch n_threads cpu_mask cpu_strict poll type_k type_v n_gpu_layers n_cpu_moe split_mode main_gpu no_kv_offload flash_attn devices tensor_split tensor_buft_overrides defrag_thold use_mmap use_direct_io load_mode embeddings no_op_offload no_host n_prompt n_gen n_depth ser ";
def further_fields:
  with_entries(select(.key | startswith("build_") or startswith("model_") or startswith("samples_")
    or is_among(" avg_ns avg_ts stddev_ns stddev_ts cpu_info gpu_info backends test test_time table ik place ")
    or is_among(" cuda vulkan metal sycl kompute opencl rpc gpu_blas blas ") | not));

# People add columns to its tables, and harnesses add fields to its records. Its own parameters are whole or text.
def is_added_figure:
  (.key | is_among(usual_parameters) | not)
  and ((.key | names_a_measurement) or (.value | is_scalar | not)
       or (.value | tostring | test("^-?[0-9]+[.]0*[1-9][0-9]*( ?[x%])?$|±")));

def parameters:
  further_fields | with_entries(
    select(is_added_figure | not)
    # Tables write as text what JSON writes as booleans and numbers.
    | .value |= (if . == true then 1 elif . == false then 0
                 elif type == "string" and . < ":" and test("^-?[0-9]{1,15}([.]0+)?$") then tonumber | floor else . end)
    | select(.value != null and .value != "" and .value != off[.key]))
  | if .use_mmap == 0 and .use_direct_io == 1 then del(.use_mmap, .use_direct_io) + {load_mode: "dio"}
    elif has("use_mmap") then del(.use_mmap) + {load_mode: (if .use_mmap == 0 then "none" else "mmap" end)}
    else . end
  | if has("flash_attn") then .flash_attn |= ({"-1": "auto", "0": "off", "1": "on"}[tostring] // .) else . end
  | if has("repack") then .repack |= (. != 0) else . end
  | if .n_gpu_layers == -1 then .n_gpu_layers = "all" else . end
  # ik's pair "-1,0" looks like a decimal comma to the table reader.
  | if has("ser") then .ser |= (tostring | if test(",") then . else sub("[.]"; ",") end) else . end
  | rename({
      n_prompt: "prompt-tokens", n_gen: "gen-tokens", n_depth: "depth", n_threads: "threads", n_batch: "batch",
      n_ubatch: "ubatch", n_gpu_layers: "gpu-layers", n_cpu_moe: "cpu-expert-layers", flash_attn: "flash-attention",
      type_k: "kv-cache-k", type_v: "kv-cache-v"})
  | with_entries(.key |= (split("_") | join("-")));

def model: if .table then .model_type else .model_filename | if . then split("/") | last // "" | split("\\") | last else . end end;
def full_model: if .table and .model_size then "\(.model_type) (\(.model_size))" elif .table then .model_type else .model_filename end;
def engine: if .ik then "ik_llama.cpp" else "llama.cpp" end;
def hardware: [.cpu_info, .gpu_info | select(. != null and . != "")] | if . == [] then null else join("; ") end;
def backend: .backends // ([to_entries[] | select((.key | test("^(cuda|vulkan|metal|sycl|kompute|opencl|blas)$"))
  and (.value == true or .value == "1")) | .key] | if . == [] then null else join(",") end);

def measured:
  (.n_prompt | number) as $p | (.n_gen | number) as $n | ($p + $n) as $tokens
  | (if $n == 0 then "prefill_tok_s" elif $p == 0 then "decode_tok_s" else "bench.pp_tg_tok_s" end) as $name
  | .samples_ns as $ns | .samples_ts as $ts
  | if $tokens <= 0 or .avg_ts == null or $ns == [] or any(($ns // [])[]; type != "number" or . <= 0)
    then error("llama-bench: a test has no tokens, no rate or a time that is not positive; remove it from the file") else . end
  | {metrics: {($name): {
      mean: .avg_ts,
      # It prints 0 for one repetition.
      stddev: (if $ns and ($ns | length) > 1 then .stddev_ts else .stddev_ts | nonzero end),
      samples: (if $ns then $ns | map($tokens * 1e9 / .) else null end),
      better: (if $p > 0 and $n > 0 then "higher" else null end)}}}
    + if $ns then {
        rates: [range($ts | length) as $i | select($ns[$i])
          | {of: "samples_ts[\($i)]", stated: $ts[$i], work: $tokens, time: $ns[$i], scale: 1e9}],
        counts: [(select($ts) | {of: "samples_ts", stated: ($ts | length), found: ($ns | length)}),
                 {of: "avg_ns", stated: .avg_ns, found: ($ns | add / length | floor)}]}
      elif .table then {unchecked: ["a table has no times or samples, and does not always show whether ik_llama.cpp wrote it"]}
      elif (.stddev_ts | nonzero) == null then {rates: [{of: $name, stated: .avg_ts, work: $tokens, time: .avg_ns, scale: 1e9}]}
      # A mean of rates is at least the rate of the mean time, which is rounded down.
      else {rates: [{of: $name, stated: .avg_ts, work: $tokens, time: ((.avg_ns | number) + 1), scale: 1e9, is: "at-least"}],
            unchecked: ["CSV has no samples, so a rate that is too high cannot be detected"]} end;

# A table's build is on the first line below it. No table states its machine, so two are never pooled.
def tests_in_table:
  (first(.table.after[] | select(. != "")) // "" | first(capture("^build: (?<commit>\\S+) [(]").commit) // null) as $build
  | [sound_rows | . as $row
      | try (.cells | from_table + {build_commit: $build, place: "\($row.part)"})
        catch {unread: "line \($row.line): \(.)"}]
  | any(.[]; .ik) as $ik | .[] | .ik = $ik;

def rows:
  [.[] | select(.table and .ik) | .build_commit | values] as $ik_builds
  | map(.build_commit as $build | if .table and any($ik_builds[]; . == $build) then .ik = true else . end)
  # What is no parameter joins the key only where rows would otherwise be averaged across it.
  | . as $all
  | def varies(f): ($all | map(f) | unique | length) > 1;
    {model: any(group_by(model)[]; (map(full_model) | unique | length) > 1),
     build: any(group_by(.ik)[]; (map(.build_commit) | unique | length) > 1),
     backend: varies(backend), host: varies(hardware)} as $varies
  | map({
      settings: (({workload: "bench", engine: engine, model: (if $varies.model then full_model else model end)} | present) + parameters
        + ({build: .build_commit, backend: backend, host: hardware} | with_entries(select($varies[.key] and .value != null)))),
      pins: {engine: .build_commit},
      hardware: hardware,
      # A field that was taken for a figure may have been a setting after all.
      apart: {line: .place, backend: backend, "model-file": full_model,
              "other-fields": (further_fields | with_entries(select(is_added_figure)) | if . == {} then null else tojson[:200] end)},
      notes: [(backend | select(.) | "backend: \(.)"), ([further_fields | to_entries[] | select(is_added_figure) | .key] | not_imported)],
      # Its tables leave out the layers of a build that has no GPU.
      work: (if backend == "CPU" then {"gpu-layers": 0} else null end),
      table: .table
    } + measured)
  | (map(select(.table) | [.settings, .apart]) | group_by(.) | map(select(length > 1) | .[0])) as $twins
  | .[] | [.settings, .apart] as $key
  | del(.table) + {warnings: [$twins[] | select(. == $key)
      | "rows that look alike count as launches of one case, but a table hides the model's file and some parameters"]};

[.[] | if .record then (if .nested then .place else null end) as $place | .record | from_record + {place: $place}
       elif any(.table.titles[]; . == "avg_ts") then sound_rows.cells | from_record
       else tests_in_table end]
| (.[].unread | values | left_out(.)), (map(select(.unread == null)) | rows)
