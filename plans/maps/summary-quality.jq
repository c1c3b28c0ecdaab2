# One batch of summaries for each model and number of workers, graded by the file's author.
def share($part; $whole): if $whole > 0 and $part != null then {mean: ($part / $whole), n: $whole, better: "higher"} else null end;
def within($of; $part; $whole): {of: $of, stated: $part, is: "at-most", found: $whole};

.[] | {
  phase: "summaries",
  status: (if .status == "complete" then "ok" else "failed" end),
  settings: {
    workload: "tasks", engine, model, concurrency: .worker_count, "max-tokens": .completion_budget, context: .context_hard
  },
  observed: {slots: .engine_slots, "kv-pool-tokens": .kv_pool_tokens, "serving-context": .serving_context_limit},
  metrics: {
    total_gen_tok_s: {mean: .aggregate_generated_tok_s, n: 1},
    total_prompt_tok_s: {mean: .aggregate_prompt_tok_s, n: 1},
    round_s: {mean: .aggregate_batch_wall_seconds, n: 1},
    usable_response_s: {median: .eligible_median_wall, max: .eligible_max_wall},
    usable: share(.all_case_usable; .all_case_total),
    "check.facts": share(.all_declared_facts_supported; .all_declared_facts_total),
    "check.middle": share(.middle_facts_supported; .middle_facts_total),
    "label.facts_found": share(.manual_facts_found; .manual_facts_total),
    critical_errors: {mean: .critical_errors, n: 1, better: "lower"}
  },
  rates: [
    {of: "total_gen_tok_s", stated: .aggregate_generated_tok_s, work: .aggregate_completion_tokens, time: .aggregate_batch_wall_seconds},
    {of: "total_prompt_tok_s", stated: .aggregate_prompt_tok_s, work: .aggregate_prompt_tokens, time: .aggregate_batch_wall_seconds}
  ],
  counts: [
    within("usable answers"; .all_case_usable; .all_case_total),
    within("declared facts"; .all_declared_facts_supported; .all_declared_facts_total),
    within("middle facts"; .middle_facts_supported; .middle_facts_total),
    within("facts found"; .manual_facts_found; .manual_facts_total),
    within("completion tokens"; .aggregate_completion_tokens; .completion_budget * .all_case_total)
  ],
  notes: ["Quality figures are the author's: \(.quality_label)."],
  warnings: [select(.usage_complete == false) | "the server did not count every request's tokens"]
}
