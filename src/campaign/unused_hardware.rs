//! Warnings that a build left part of the machine unused, so that its figures are not those that the machine can give.
//!
//! # Warnings on a case
//!
//! - `unused-instructions`, `unused-gpu`: The [build](warnings.md#unused-hardware) does not use the CPU's instruction sets, or
//!   the machine's GPU.
//!
//! # Unused hardware
//!
//! A report opens with the backends and instruction sets that llama.cpp, ik_llama.cpp and Ollama say they use.
//!
//! | Warning | Given if | What to do |
//! |---|---|---|
//! | `unused-instructions` | The CPU has AVX, AVX2, AVX512, NEON, DOTPROD or MATMUL_INT8, the build does not use it, and some layer is on the CPU | Build the engine on this machine, and declare it with `path=` |
//! | `unused-gpu` | The machine has a GPU, no layer is on one, and the case does not set `gpu-layers 0` | Use a build with a GPU backend, or set `gpu-layers` |
//!
//! conda-forge's `cpu` builds 6441 and 9222 of llama.cpp use only SSE3 on x86. They suit a trial or a comparison of
//! settings, and do not show what a machine can do.
//!
//! llama-bench names only its backends. After a build's first benchmark, `plan` starts its llama-server without a
//! model, which logs the instruction sets and ends. They are `unknown` if the build has no llama-server. In JSON the
//! values are a case's `observed.backends` and `observed.instruction-sets`, and the run's `host.instruction_sets`.

use crate::engine;
use crate::format::{CaseConfig, Machine, Observed, Setting, SettingValue, Warning};

/// The backends that compute on the CPU. Any other computes on a GPU, or on another machine.
const CPU_BACKENDS: [&str; 2] = ["CPU", "BLAS"];

/// Returns a warning for the instruction sets, and one for the GPUs, that the machine has and the engine did not use.
pub fn warnings(machine: &Machine, config: &CaseConfig, observed: &Observed) -> Vec<Warning> {
    let mut warnings = Vec::new();
    warnings.extend(unused_instructions(machine, config, observed));
    warnings.extend(unused_gpu(machine, config, observed));
    warnings
}

fn unused_instructions(machine: &Machine, config: &CaseConfig, observed: &Observed) -> Option<Warning> {
    let used = observed.instruction_sets.as_ref()?;
    let adapter = engine::adapter(&config.kind)?;
    let major_sets = adapter.major_instruction_sets();
    let has_all_layers_on_gpus = observed.total_layers.is_some() && observed.gpu_layers == observed.total_layers;
    if has_all_layers_on_gpus && config.settings.int_or_zero(Setting::CpuExpertLayers) == 0 {
        return None;
    }
    let mut unused = Vec::new();
    for set in &machine.instruction_sets {
        if major_sets.contains(&set.as_str()) && !used.contains(set) {
            unused.push(set.as_str());
        }
    }
    if unused.is_empty() {
        return None;
    }
    let source = adapter.repository().map_or("FOLDER".to_owned(), |address| format!("git={address}"));
    let message = format!(
        "engine `{}` does not use this CPU's {}, so the machine may be much faster than these figures; for a build \
         that is made on this machine, with GGML_NATIVE=ON, pass --engine {source}, or give a plan's engine that source",
        config.engine(),
        unused.join(", ")
    );
    Some(Warning::new("unused-instructions", message))
}

/// Warns if no layer was on a GPU, although the machine has one and the plan did not ask for that.
fn unused_gpu(machine: &Machine, config: &CaseConfig, observed: &Observed) -> Option<Warning> {
    let gpu = machine.gpus.first()?;
    let backends = observed.backends.as_ref()?;
    if observed.gpu_layers != Some(0) || config.settings.get(Setting::GpuLayers) == Some(&SettingValue::Int(0)) {
        return None;
    }
    let has_gpu_backend = backends.iter().any(|backend| !CPU_BACKENDS.contains(&backend.as_str()));
    let advice = if has_gpu_backend {
        "set `gpu-layers \"all\"`, and see in its log whether it finds the GPU"
    } else {
        "it reports no GPU backend, so use a build with one, such as CUDA, ROCm or Vulkan"
    };
    let message = format!(
        "engine `{}` put no layer on a GPU, although this machine has one ({}); {advice}; or set `gpu-layers 0` to \
         measure the CPU",
        config.engine(),
        gpu.name.as_deref().unwrap_or(&gpu.series)
    );
    Some(Warning::new("unused-gpu", message))
}
