//! The built-in map, which reads the results of every known tool.
//!
//! It is one jq program, so that a run stores all that read its files. Each tool's file becomes one function of it.
//!
//! # What is recognised
//!
//! `plan import` recognises these tools' results by their content. The map is in `src/import/tools/`. `plan extract`
//! writes it out as one file, and a changed copy of that works with `--map`.
//!
//! | Tool | Files | Test fixtures |
//! |---|---|---|
//! | `llama-bench` of llama.cpp | `-o json`, `jsonl`, `csv`, `md` | Captured from b9222 |
//! | `llama-bench` of ik_llama.cpp | `-o json`, `csv`, `md` | Written from one JSON capture and its source |
//! | `llama-batched-bench` | Its table, and `--output-format jsonl` | Captured from b9222 |
//! | `llama-sweep-bench` of ik_llama.cpp | The same | Written in the shape of published tables |
//! | llama-benchy | `--format json`, `csv`, `md` | Captured from 0.4.0 |
//! | `vllm bench serve` | `--save-result`, with or without `--save-detailed`; `--append-result`; its printed summary | Captured from the client of 0.35.0, with the rest of vLLM stubbed. The summary is written in the shape of published ones |
//! | SGLang's `bench_serving` | `--output-file`, with or without `--output-details`; its printed summary | Captured from 1.0.1, where it is `sglang.benchmark.server_traffic` |
//! | AIPerf | `profile_export_aiperf.json` and `.csv`, `profile_export.jsonl` | Captured from 0.13.0 and 0.5.0, less the `http_req_*`, `effective_*` and `active_*` metrics. The CSV is written in the shape of 0.3's |
//! | guidellm | Its JSON report | Captured from 0.8.1, less the list of requests |
//! | llmperf | Its summary, and its individual responses | Written in the shape of published files |
//! | `ollama run --verbose` | What it prints | Captured from 0.24.0 |
//!
//! The clients ran against llama-server b9222. The definitions below are those of these versions.
//!
//! A metric gets [a name of `plan`'s](metrics.md) only for the same definition. Unless noted, the clients state a
//! population's standard deviation, interpolate percentiles linearly, and record neither the engine nor the hardware. A
//! field that the map does not know never becomes a setting if its name is that of a measurement.
//!
//! For vLLM, SGLang and AIPerf, the audit checks that the first token is no later than the last, that neither is beyond
//! the duration, and that the latencies fit the duration at the stated concurrency.

use super::pieces::PIECES_MARKER;

/// The function that reads each tool's pieces, and its code. `main.jq` gives each piece to one of them.
const TOOL_FUNCTIONS: &[(&str, &str)] = &[
    ("llama_bench", include_str!("tools/llama-bench.jq")),
    ("llama_steps", include_str!("tools/llama-steps.jq")),
    ("llama_benchy", include_str!("tools/llama-benchy.jq")),
    ("vllm_bench", include_str!("tools/vllm-bench.jq")),
    ("sglang_bench", include_str!("tools/sglang-bench.jq")),
    ("aiperf", include_str!("tools/aiperf.jq")),
    ("guidellm", include_str!("tools/guidellm.jq")),
    ("llmperf", include_str!("tools/llmperf.jq")),
    ("ollama_run", include_str!("tools/ollama-run.jq")),
];

/// The tools, as an error lists them.
pub const TOOL_NAMES: &str = "llama-bench, llama-batched-bench, llama-sweep-bench, llama-benchy, vllm bench serve, \
                              SGLang bench_serving, AIPerf, guidellm, llmperf or ollama run";

pub fn built_in_map() -> String {
    let mut code = format!("{PIECES_MARKER}\n{}\n", include_str!("tools/shared.jq"));
    for (name, body) in TOOL_FUNCTIONS {
        code += &format!("def {name}:\n{body};\n\n");
    }
    code + include_str!("tools/main.jq")
}
