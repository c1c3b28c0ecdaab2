//! The flags that are the same in llama-bench and llama-server, in both llama.cpp and ik_llama.cpp.
//!
//! # Refused combinations
//!
//! llama.cpp refuses a quantised V cache, and `split-mode "tensor"`, with `flash-attention "off"`. In every kind of
//! phase, `plan check` skips such a case and gives the reason. In builds whose `-fa` has no value `auto`, flash
//! attention is off unless set, so there the same holds for a case with no `flash-attention`, `args` or `env`.

use super::programs::LLAMA_BENCH;
use crate::engine::CommandBuilder;
use crate::engine::command_builder::FlagNames;
use crate::format::Setting;

/// The number that stands for `gpu-layers "all"`. Older builds do not know the word, but every build takes a number
/// above the model's count of layers.
pub const ALL_GPU_LAYERS: u64 = 999;

/// The types of KV cache that both projects have.
pub const COMMON_KV_TYPES: &[&str] = &["f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"];

pub const FLASH_ATTENTION: FlagNames = &["-fa", "--flash-attn"];

/// The entry in a build's dialect, its list of optional flags, that says that `-fa` takes `on`, `off` and `auto`.
pub const FLASH_ATTENTION_TAKES_WORDS: &str = "-fa=auto";

/// Adds the flags for threads, batch sizes, NUMA, the GPUs and the KV cache. Refuses a type of KV cache that is not
/// among `known_kv_types`.
pub fn add_compute_flags(builder: &mut CommandBuilder<'_>, known_kv_types: &[&str]) {
    builder.pass_as_flag(Setting::Threads, &["-t", "--threads"]);
    builder.pass_as_flag(Setting::Batch, &["-b", "--batch-size"]);
    builder.pass_as_flag(Setting::Ubatch, &["-ub", "--ubatch-size"]);
    builder.pass_as_flag(Setting::Numa, &["--numa"]);
    if let Some(layers) = builder.consume(Setting::GpuLayers) {
        // The only value that is not a number is `all`.
        let count = layers.as_int().unwrap_or(ALL_GPU_LAYERS);
        builder.add_flag_with_value(Setting::GpuLayers, &["-ngl", "--n-gpu-layers", "--gpu-layers"], count);
    }

    builder.pass_as_flag(Setting::SplitMode, &["-sm", "--split-mode"]);
    if let Some(proportions) = builder.consume_text(Setting::TensorSplit) {
        // llama-bench would take a comma for the start of another test.
        let separator = if builder.program() == LLAMA_BENCH { "/" } else { "," };
        builder.add_flag_with_value(
            Setting::TensorSplit,
            &["-ts", "--tensor-split"],
            proportions.replace(',', separator),
        );
    }

    for setting in [Setting::KvCache, Setting::KvCacheK, Setting::KvCacheV] {
        builder.refuse_unless_among(setting, known_kv_types);
    }
    // The keys and the values each take the type of `kv-cache`, unless `kv-cache-k` or `kv-cache-v` overrides it.
    if let Some(kv_type) = builder.settings.kv_type(Setting::KvCacheK) {
        builder.add_flag_with_value(Setting::KvCacheK, &["-ctk", "--cache-type-k"], kv_type);
    }
    if let Some(kv_type) = builder.settings.kv_type(Setting::KvCacheV) {
        builder.add_flag_with_value(Setting::KvCacheV, &["-ctv", "--cache-type-v"], kv_type);
    }
}

/// Rules out what needs flash attention, if the case runs without it. `is_off_unless_on` says whether it does so for
/// any value but `on`.
pub fn rule_out_without_flash_attention(builder: &mut CommandBuilder<'_>, is_off_unless_on: bool) {
    let settings = builder.settings;
    let is_on = settings.is(Setting::FlashAttention, "on");
    if is_on || !(is_off_unless_on || settings.is(Setting::FlashAttention, "off")) {
        return;
    }
    if let Some(kv_type) = settings.kv_type(Setting::KvCacheV).filter(|kv_type| !["f16", "bf16"].contains(kv_type)) {
        let setting = if settings.get(Setting::KvCacheV).is_some() { Setting::KvCacheV } else { Setting::KvCache };
        builder.rule_out(setting, format!("a V cache of {kv_type} needs `flash-attention \"on\"`"));
    }
    if settings.is(Setting::SplitMode, "tensor") {
        builder.rule_out(Setting::SplitMode, "`split-mode \"tensor\"` needs `flash-attention \"on\"`");
    }
}
