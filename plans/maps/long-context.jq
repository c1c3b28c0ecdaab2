# One line for each case. Its `depth` is part of an uncached prompt, so it is plan's `fill` and not plan's `depth`.
(if type == "array" then .[] else . end)
| .workload as $work
| ($work.pp + $work.depth) as $prompt
| (if $work.concurrency > 1 then "total_" else "" end) as $total
| def once: values | {mean: ., n: $work.runs};
  {
    name: .id,
    phase: "long-context",
    status: (if .status == "pass" then "ok" else "failed" end),
    settings: ({
      workload: "synthetic", engine: .settings.engine, model: .model.name, context, concurrency: $work.concurrency,
      fill: ($work.target_fill_pct / 100), "prompt-tokens": $prompt, "gen-tokens": $work.tg, warmup: $work.warmup_runs
    } + (.settings | {
      "kv-cache": .kv, "kv-cache-k": .k_cache_dtype, "kv-cache-v": .v_cache_dtype, "attention-backend": .attention_backend,
      "memory-fraction": .gpu_memory, slots: .max_num_seqs, batch: (.max_num_batched_tokens // .logical_batch_tokens),
      ubatch: .physical_batch_tokens, "execution-mode": .execution_mode, speculative: .speculative_method,
      "draft-tokens": .mtp_tokens
    })),
    metrics: (.measurement | {
      # Neither llama-bench's rate on a filled cache nor prefill_tok_s, which subtracts no latency.
      "\($total)whole_prompt_tok_s": ((.pp | once + {better: "higher"}) // null),
      total_decode_tok_s: ((.tg | once) // null),
      decode_tok_s: ((select($total == "") | .tg | once) // null),
      first_response_ms: ((.first_response_ms | once + {better: "lower"}) // null),
      load_s: ((.load_seconds | values | {mean: ., n: 1}) // null)
    }),
    rates: [
      {of: "fill", stated: $work.actual_fill_pct, work: $work.target_tokens, time: .context, scale: 100},
      (.measurement | select(.pp) |
        (select($total == "") | {of: "pp", stated: .pp, is: "at-least", work: $prompt, time: .first_response_ms, scale: 1000}),
        {of: "tg", stated: .tg, is: "at-least", work: (($work.tg - 1) * $work.concurrency), time: .benchmark_seconds})
    ],
    counts: [
      (.measurement | select(.pp) | {of: "first response", stated: .first_response_ms, is: "at-most", found: (1000 * .benchmark_seconds)}),
      {of: "target tokens", stated: $work.target_tokens, found: ($prompt + $work.tg)},
      {of: "depth", stated: $work.depth, found: ((.context * $work.target_fill_pct / 100 | floor) - $work.pp - $work.tg)}
    ],
    notes: [
      "whole_prompt_tok_s is the whole prompt, uncached, over the first response less a latency estimate.",
      (select(.settings.jit_warmup_retried) | "The warm-up was retried after JIT compilation.")
    ],
    unchecked: ["pp and tg have only a floor, since the times behind them are not given"]
  }
