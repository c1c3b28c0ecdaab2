# A recount of runs' logs: what each reported, its records by type, and its cells.
{
  kind: "group",
  notes: [.method],
  warnings: [
    [.runs[] | {reported: .reported_calls, real: (.record_types.call // 0)}] as $runs
    | ($runs | map(select(.reported > .real)) | length) as $over
    | select($over > 0)
    | "\($over) of \($runs | length) runs overstated their calls: \($runs | map(.reported) | add) reported, \($runs | map(.real) | add) real"
  ]
},
(.runs[] | .id as $run | (.record_types.call // 0) as $calls
  | {
      kind: "group",
      name: $run,
      counts: [
        {of: "reported calls", stated: .reported_calls, found: $calls},
        {of: "recounted calls", stated: .actual_calls, found: $calls},
        {of: "calls in cells", stated: ([.cells[].actual_calls] | add // 0), found: $calls}
      ],
      warnings: [
        (select($calls == 0) | "the run holds no call"),
        (select(.record_types.footer | not) | "the run has no footer, so it may be cut short")
      ]
    },
    (.cells[] | (.id | split(":")) as $parts | {
      name: "\($run[:8])/\(.id)",
      phase: $run[:8],
      hardware: $parts[0],
      settings: {engine: $parts[1], model: ($parts[2:] | join(":"))},
      requests: {ok: ([.actual_calls - .actual_errors, 0] | max), failed: .actual_errors},
      counts: [{of: "errors", stated: .actual_errors, is: "at-most", found: .actual_calls}],
      # The file does not say which rate this is.
      metrics: {tokens_per_sec: ((.mean_tokens_per_sec | values | {mean: ., better: "higher"}) // null)}
    }))
