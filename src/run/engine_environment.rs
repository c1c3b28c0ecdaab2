//! What an engine inherits of `plan`'s environment, and warnings about what it does not inherit.
//!
//! # Warnings on a plan
//!
//! - `not-inherited`: A variable that would steer the engine is set, and [does not reach it](launches.md#environment).
//!
//! # Environment
//!
//! An engine runs in the plan's folder, and inherits only `PATH`, `HOME`, `USER`, `LOGNAME`, `TMPDIR`,
//! `LD_LIBRARY_PATH`, `CUDA_VISIBLE_DEVICES`, `ROCR_VISIBLE_DEVICES`, `HIP_VISIBLE_DEVICES`, `ZE_AFFINITY_MASK`,
//! `CUDA_DEVICE_ORDER`, `CUDA_HOME` and `CUDA_PATH`. So `OMP_NUM_THREADS`, `HSA_OVERRIDE_GFX_VERSION` or `LLAMA_ARG_*`
//! reach it only through `env`; `plan check` and `plan run` name each such variable that is set. vLLM and SGLang get
//! their own folder first on `PATH`, where they look for `ninja`.
//!
//! The `gpus` setting sets `CUDA_VISIBLE_DEVICES`, `HIP_VISIBLE_DEVICES`, `ZE_AFFINITY_MASK` and
//! `GGML_VK_VISIBLE_DEVICES`, and `CUDA_DEVICE_ORDER=PCI_BUS_ID` so that CUDA numbers them as `nvidia-smi` does. If one
//! of the first three is inherited, a run is refused if `gpus` has a number outside it. On AMD's GPUs `gpus` instead
//! counts from 0 within an inherited `ROCR_VISIBLE_DEVICES`.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine;
use crate::format::{CaseConfig, FIRST_ANALYSIS, Reference, Setting, Warning};
use crate::process::{self, Command, GPU_COUNT_VARIABLE, LATER_STEERING_VARIABLES};

/// How the names begin of the variables that choose any engine's device, libraries, kernels or threads.
const RUNTIME_PREFIXES: &[&str] = &[
    "CUDA_",
    "GOMP_",
    "GPU_DEVICE_ORDINAL",
    "HIP_",
    "HSA_",
    "KMP_",
    "LD_PRELOAD",
    "MKL_",
    "NCCL_",
    "OMP_",
    "ONEAPI_DEVICE_SELECTOR",
    "OPENBLAS_",
    "ROCM_HOME",
    "ROCM_PATH",
    "ROCR_",
    "SYCL_",
    "VK_",
    "ZES_",
    "ZE_",
];

/// The same for the engines that are built on ggml, and for those that are built on PyTorch.
const GGML_PREFIXES: &[&str] = &["GGML_"];
const PYTORCH_PREFIXES: &[&str] = &["FLASHINFER_", "PYTHONPATH", "PYTORCH_", "TORCH", "TRITON_", "XDG_CACHE_HOME"];

/// The same for the variables that only one kind of engine reads.
const PREFIX_BY_KIND: &[(&str, &str)] = &[
    ("llama.cpp", "LLAMA_ARG_"),
    ("ik_llama.cpp", "LLAMA_ARG_"),
    ("ollama", "OLLAMA_"),
    ("vllm", "VLLM_"),
    ("sglang", "SGLANG_"),
];

/// The variables that match a prefix but choose nothing. Container images set them to describe themselves.
const DESCRIPTIVE_VARIABLES: &[&str] = &["CUDA_VERSION", "CUDA_DRIVER_VERSION", "NCCL_VERSION", "PYTORCH_VERSION"];

/// Fits the variables that a command has inherited to the case's engine. Those of the plan are then set over them.
///
/// A run that the first release began, and so has its analysis version, goes on in the environment that it began in.
pub fn adapt_inherited(
    command: &mut Command,
    config: &CaseConfig,
    references: &BTreeMap<Reference, String>,
    analysis: u32,
) {
    let variables = &mut command.env;
    variables.retain(|name, _| !config.secret_env.contains(name));
    if analysis == FIRST_ANALYSIS {
        variables.retain(|name, _| !LATER_STEERING_VARIABLES.contains(&name.as_str()));
        return;
    }
    // A Python engine compiles kernels with tools such as `ninja`, which are installed beside it and sought on PATH.
    // A custom engine's command may name a program of its folder.
    if (is_python_engine(config) || config.starts_a_custom_server())
        && command.container.is_none()
        && let Some(folder) = references.get(&Reference::Programs)
    {
        let search_path = match variables.get("PATH") {
            Some(inherited) => format!("{folder}:{inherited}"),
            None => folder.clone(),
        };
        variables.insert("PATH".to_owned(), search_path);
    }
    if let Some(count) = variables.remove(GPU_COUNT_VARIABLE)
        && let Ok(count) = count.parse()
        && config.settings.get(Setting::Gpus).is_none()
    {
        keep_first_gpus(variables, count);
    }
}

pub fn is_python_engine(config: &CaseConfig) -> bool {
    engine::adapter(&config.kind).is_some_and(|adapter| adapter.build_layout().python)
}

/// Cuts every runtime's list of visible GPUs down to its first `count`. A runtime without a list gets one.
fn keep_first_gpus(variables: &mut BTreeMap<String, String>, count: u16) {
    let numbers: Vec<String> = (0..count).map(|number| number.to_string()).collect();
    for (name, value) in engine::gpu_variables(&numbers.join(",")) {
        let narrowed = match variables.get(name) {
            Some(list) => list.split(',').take(count.into()).collect::<Vec<_>>().join(","),
            None => value.to_owned(),
        };
        variables.insert(name.to_owned(), narrowed);
    }
}

/// Names the variables that are set here and would steer one of these engines in a shell, but do not reach it.
pub fn dropped_variables_warning(configs: &[&CaseConfig]) -> Option<Warning> {
    let inherited = process::inherited_environment();
    let mut dropped = BTreeSet::new();
    for (name, _value) in std::env::vars_os() {
        let Some(name) = name.to_str() else { continue };
        if !inherited.contains_key(name) && is_missed_by_an_engine(name, configs) {
            dropped.insert(name.to_owned());
        }
    }
    let first = dropped.first()?.clone();
    let message = format!(
        "engines do not inherit {} from this shell, so the figures do not depend on that; a plan file can pass a \
         variable on, as in `env {first}=\"...\"`",
        Vec::from_iter(dropped).join(", ")
    );
    Some(Warning::new("not-inherited", message))
}

/// Whether some engine reads the variable, and no case sets it. A plan that sets it anywhere has taken it into account.
fn is_missed_by_an_engine(name: &str, configs: &[&CaseConfig]) -> bool {
    let mut is_read = false;
    for config in configs {
        if config.command.env.contains_key(name) || config.secret_env.iter().any(|secret| secret == name) {
            return false;
        }
        is_read = is_read || is_read_by_engine(name, config);
    }
    is_read
}

fn is_read_by_engine(name: &str, config: &CaseConfig) -> bool {
    if config.remote.is_some() || DESCRIPTIVE_VARIABLES.contains(&name) {
        return false;
    }
    let library_prefixes = if is_python_engine(config) { PYTORCH_PREFIXES } else { GGML_PREFIXES };
    RUNTIME_PREFIXES.iter().chain(library_prefixes).any(|prefix| name.starts_with(prefix))
        || PREFIX_BY_KIND.iter().any(|(kind, prefix)| *kind == config.kind && name.starts_with(prefix))
}
