//! The built-in map, which reads the results of every known tool. docs/tools.md describes each.
//!
//! It is one jq program, so that a run stores all that read its files. Each tool's file becomes one function of it.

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
