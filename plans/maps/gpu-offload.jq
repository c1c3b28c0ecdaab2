# llama-server cases, each with rounds at several prompt lengths, chat checks and telemetry.
def stated: {n: .samples, mean, min: .minimum, median, p95, max: .maximum};
def share: if . == null then null elif . then 1 else 0 end;

def window: {
  interval_s: 1,
  series: {
    "gpu.power_watts": (.gpu.gpu_board_power_w | stated),
    "gpu.memory_bytes": (.gpu.gpu_memory_used_mib | stated + {scale: 1048576}),
    "gpu.clock_mhz": (.gpu.gpu_sm_clock_mhz | stated),
    "gpu.utilization_percent": (.gpu.gpu_utilization_percent | stated),
    "host.available_bytes": (.host_mem_available_bytes | stated),
    "process.rss_bytes": (.model_process_rss_bytes | stated),
    "memory.pss_bytes": (.model_process_pss_bytes | stated),
    "cgroup.memory_bytes": (.task_cgroup_current_bytes | stated)
  }
};

def samplers: (
  {of: "GPU samples", stated: .gpu_sample_count, found: .gpu.gpu_board_power_w.samples},
  (select(.process_sample_count) | {of: "process samples", stated: .process_sample_count, found: .model_process_rss_bytes.samples}),
  {of: "host samples", stated: .host_sample_count, found: .host_mem_available_bytes.samples}
);

def common($campaign): {
  phase,
  status: (if .status == "completed" then "ok" else "failed" end),
  hardware: ($campaign.hardware | "\(.cpu | join(", ")), \(.gpu)"),
  pins: {engine: $campaign.tool.commit, model: .model.revision},
  observed: {"gpu-layers": .placement.offloaded_layers, "total-layers": .placement.total_layers},
  settings: ({engine: $campaign.tool.name, model: .model.key} + (.placement.total_layers as $layers | .settings | {
    threads, batch, ubatch, concurrency, slots: .server_slots, context: .total_context_tokens,
    "gpu-layers": (.requested_gpu_layers | if $layers and . >= $layers then "all" else . end), "cpu-expert-layers": .cpu_expert_layers,
    "flash-attention": .flash_attention, "kv-cache": .kv_cache, "load-mode": .load_mode
  }))
};

def group($case):
  .context_tokens as $prompt
  | [$case.synthetic_rounds[] | select(.context_tokens == $prompt)] as $rounds
  | def over($field): .[$field] | stated + {samples: [$rounds[][$field]]};
    {
      name: "\($case.id)/\($prompt)",
      settings: {workload: "synthetic", "prompt-tokens": $prompt, "gen-tokens": $case.settings.generation_tokens},
      requests: {ok: .completed_rounds, failed: ([$case.settings.repetitions - .completed_rounds, 0] | max)},
      metrics: {
        ttft_ms: (over("synthetic_first_token_seconds") + {scale: 1000}),
        response_s: over("response_seconds"),
        e2e_tok_s: over("end_to_end_tokens_per_second"),
        server_decode_tok_s: over("server_decode_tokens_per_second")
      },
      telemetry: {measured: {series: {"process.cpu_percent_of_host": (
        .process_percent_host_capacity | stated + {samples: [$rounds[].cpu_snapshot_interval.process_percent_host_capacity]}
      )}}},
      rates: [$rounds[] | .round as $round
        | {of: "e2e_tok_s of round \($round)", stated: .end_to_end_tokens_per_second, work: .generated_tokens, time: .response_seconds},
          (.cpu_snapshot_interval | select(.process_cpu_seconds) | {
            of: "CPU use in round \($round)", stated: .process_percent_one_logical_cpu, work: .process_cpu_seconds, time: .interval_seconds, scale: 100
          })],
      counts: [
        {of: "rounds", stated: .completed_rounds, found: ($rounds | length)},
        ($rounds[] | {of: "tokens of round \(.round)", stated: $case.settings.generation_tokens, found: .generated_tokens}),
        {of: "generated tokens", stated: .generated_tokens, found: ([$rounds[].generated_tokens] | add // 0)}
      ]
    };

def checks: .practical_checks as $tasks | def over(f): {samples: [$tasks[] | f | values]}; {
  name: "\(.id)/checks",
  phase: "checks",
  settings: {workload: "tasks", "max-tokens": .settings.practical_max_output_tokens},
  requests: {ok: ($tasks | map(select(.protocol_completed)) | length), failed: ($tasks | map(select(.protocol_completed | not)) | length)},
  metrics: {
    ttft_ms: (over(.time_to_first_generated_event_seconds) + {scale: 1000}),
    answer_ms: (over(.time_to_first_visible_answer_seconds) + {scale: 1000}),
    response_s: over(.response_seconds),
    e2e_tok_s: over(.all_completion_tokens_per_response_second),
    usable: over(.usable_final_answer | share),
    "check.exact": over(.exact_expected_answer | share),
    "check.json": over(.strict_json_object_valid | share)
  },
  rates: [$tasks[] | {
    of: "e2e_tok_s of \(.task)", stated: .all_completion_tokens_per_response_second,
    work: .completion_tokens_including_reasoning, time: .response_seconds
  }]
};

. as $campaign
| {
    kind: "group",
    notes: .limitations,
    digests: {record_sha256, plan_sha256, models_manifest_sha256, runner_sha256},
    counts: [
      {of: "completed cases", stated: .completed_case_count, found: (.cases | map(select(.status == "completed")) | length)},
      {of: "planned cases", stated: .planned_case_count, is: "at-least", found: (.cases | length)}
    ]
  },
  (.cases[] | . as $case | common($campaign) as $common
    | {
        kind: "group",
        name: .id,
        digests: {record_sha256},
        telemetry: {
          launch: ((.whole_case_telemetry | window) + {largest_gap_s: .maximum_gpu_sample_gap_seconds}),
          measured: ((.completed_synthetic_response_telemetry | window) + {seconds: .synthetic_response_sample_coverage.requested_response_seconds})
        },
        counts: [
          {of: "rounds", stated: .completed_synthetic_rounds, found: (.synthetic_rounds | length)},
          {of: "rounds in groups", stated: ([.synthetic_groups[].completed_rounds] | add // 0), found: (.synthetic_rounds | length)},
          {of: "chat checks", stated: .settings.practical_tasks, found: (.practical_checks | length)},
          (.whole_case_telemetry, .completed_synthetic_response_telemetry | samplers)
        ],
        rates: [.synthetic_response_sample_coverage | values | {
          of: "sample coverage", stated: .sample_supported_fraction, work: .sample_supported_seconds, time: .requested_response_seconds
        }],
        warnings: [select(.observed_thermal_slowdown) | "the GPU was slowed by its temperature"]
      },
      (.synthetic_groups[] | $common * group($case)),
      (select(.practical_checks | length > 0) | $common * checks),
      (select(.synthetic_groups | length == 0) | $common + {name: .id}))
