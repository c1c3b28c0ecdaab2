# Lists of llama-bench rows, in which one measurement may stand several times, and a served sweep.
def bench:
  (.prompt_tokens | tonumber) as $prompt
  | (.gen_tokens | tonumber) as $generated
  | (if $prompt > 0 then "prefill_tok_s" else "decode_tok_s" end) as $metric
  | {
      id: "\(.config_id)/\(.test_type)",
      phase,
      status: (if .status == "ok" then "ok" else "failed" end),
      settings: {
        workload: "bench", engine: .runtime, model: .model_id, placement, threads, repetitions,
        batch: .batch_size, ubatch: .ubatch_size, "kv-cache-k": .kv_k, "kv-cache-v": .kv_v,
        "load-mode": .load_mode, "flash-attention": .fa_requested, repack: .repack_requested,
        depth: .depth_tokens, "prompt-tokens": .prompt_tokens, "gen-tokens": .gen_tokens
      },
      observed: {
        threads: .threads_reported, repack: .repack_actual, kernel: .kernel_release,
        "flash-attention": (if .fa_actual == "-1" then "auto" else .fa_actual end)
      },
      command,
      pins: {engine: .build_commit, model: .hf_revision},
      metrics: (
        if .status == "ok" then {
          ($metric): {mean: .mean_tok_s, stddev: .stddev_tok_s, n: .repetitions},
          peak_rss_bytes: {mean: .peak_rss_gib, scale: 1073741824, n: 1}
        } else null end
      ),
      # The wall time also holds loading and the other test, so it gives only a floor.
      rates: [
        select(.status == "ok")
        | {of: $metric, stated: .mean_tok_s, is: "at-least", time: .wall_s, work: (($prompt + $generated) * (.repetitions | tonumber))}
      ],
      counts: [
        (.placement | capture("^node(?<node>[0-9]+)$").node) as $node
        | {of: "the placement's node", stated: $node, found: (first(.command | capture("--membind=(?<node>[0-9]+)").node) // -1)}
      ],
      unchecked: ["the names of the model and the engine are not held against the command's paths"],
      warnings: [.error | select(. != "")]
    };

def served: {
  phase: "concurrency",
  settings: {workload: "tasks", concurrency: .C},
  requests: {ok: .tasks_done, failed: (.C * .batches - .tasks_done | if . < 0 then null else . end)},
  metrics: {
    total_gen_tok_s: .aggregate_tok_s,
    tasks_per_hour,
    response_s: {p95: .latency_p95_s, n: .tasks_done}
  },
  rates: [
    {of: "total_gen_tok_s", stated: .aggregate_tok_s, work: .total_tokens, time: .wall_s_total},
    {of: "tasks_per_hour", stated: .tasks_per_hour, work: .tasks_done, time: .wall_s_total, scale: 3600}
  ],
  counts: [{of: "tasks", stated: .tasks_done, is: "at-most", found: (.C * .batches)}]
};

(.. | objects | select(has("config_id")) | bench), (.concurrency // [] | .[] | served)
