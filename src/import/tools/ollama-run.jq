# What `ollama run --verbose` prints after each answer.
#
# # ollama run
#
# | Its metric | Metric | Definition |
# |---|---|---|
# | `prompt eval rate`, `eval rate` | `ollama.prompt_tok_s`, `ollama.eval_tok_s` | By the server's clock. They count the first token, and may count cached ones |
# | `total duration`, `load duration` | `ollama.total_s`, `ollama.load_s` | By the server's clock |
#
# Each answer is one case. The audit checks each rate against its count and its time.

# Go writes a duration in parts, as in 1m2.5s.
def seconds:
  {h: 3600, m: 60, s: 1, ms: 0.001, "µs": 0.000001, "μs": 0.000001, us: 0.000001, ns: 0.000000001} as $units
  | [strings | scan("([0-9.]+)([^0-9.]+)") | (.[0] | figure // 0) * ($units[.[1]] // 0)] | add;
def leading_figure: if . == null then null else split(" ")[0] | figure end;

.[] | .line as $line
| ([.before[] | select(contains("ollama run ")) | capture("ollama run( +--[a-z]+)* +(?<model>[^- ][^ ]*)") | .model] | last) as $model
| .fields
| (.["prompt eval count"] | leading_figure) as $prompt | (.["eval count"] | leading_figure) as $generated
| (.["prompt eval cached"] | leading_figure) as $cached
| (.["prompt eval rate"] | leading_figure) as $prompt_rate | (.["eval rate"] | leading_figure) as $rate
| (.["prompt eval duration"] | seconds) as $prompt_time | (.["eval duration"] | seconds) as $time
| {
  settings: ({engine: "ollama", model: $model} | present),
  # Each answer has a prompt of its own.
  apart: {line: $line},
  work: {workload: "synthetic", api: "chat", concurrency: 1, "prompt-tokens": $prompt, "gen-tokens": $generated},
  metrics: {
    "ollama.prompt_tok_s": ($prompt_rate | better("higher")), "ollama.eval_tok_s": ($rate | better("higher")),
    "ollama.total_s": (.["total duration"] | seconds | better("lower")), "ollama.load_s": (.["load duration"] | seconds | better("lower")),
    prompt_tokens: $prompt, cached_tokens: $cached, gen_tokens: $generated},
  rates: [{of: "ollama.eval_tok_s", stated: $rate, work: $generated, time: $time},
    (select($prompt and $prompt_rate) | {of: "ollama.prompt_tok_s", stated: $prompt_rate, work: ($prompt - ($cached // 0)), time: $prompt_time})],
  relations: [{of: "the time of generation", stated: $time, is: "at-most", against: "the total duration", bound: (.["total duration"] | seconds)}]
}
