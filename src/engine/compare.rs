//! Compares what an engine was observed to do with what the plan asked for.
//!
//! A mismatch needs both sides: a setting that the plan left unset, or a value that was not observed, is never one.
//!
//! # Warnings on a case
//!
//! - `binding-unconfirmed`: The binding could not be read from `/proc`.
//! - `repack-unused`: Repacking was allowed and did not happen.
//!
//! # What is read back
//!
//! `observed` holds what the engine was seen to do. An unknown is `null` or absent, and is never a mismatch.
//!
//! - `/proc`: `cpus`, `memory`.
//! - A llama.cpp-style log, Ollama's too: Threads, batch sizes, flash attention, KV types, mmap, mlock, direct I/O,
//!   repacking, GPU layers, context, slots, KV pool, buffers by device.
//! - llama-server's `/props`: Context, slots, version.
//! - Ollama's load request, in its log: Batch; and for its own runner threads, slots, flash attention, KV type and
//!   mmap.
//! - Ollama's API: Context, version, and whether nothing is on a GPU.
//! - vLLM's log and API: Context, KV pool and type, tensor parallelism, attention backend, graph mode, version; the
//!   cache's block size, unless it is the default.
//! - SGLang's API: Context, KV pool and type, tensor parallelism, attention backend, version, the cache's block size,
//!   and the slots that its caches leave room for.
//!
//! A case is a `mismatch` when an observed value differs from the one asked for, or when a measured request shows:
//!
//! - another count of prompt or generated tokens than `synthetic` asked for;
//! - cached tokens under `prompt-cache "off"`, beyond a chat template's share, or a `depth` that was not cached, to
//!   within one block of the cache;
//! - reasoning under `thinking #false`;
//! - no drafted token in the whole case under `speculative`, other than `ngram`, from a server that reports timings.
//!
//! These differences are accepted: threads pinned within the binding, a batch cut down to the work, `gpu-layers` cut
//! down to the model's layers, a context rounded up to a multiple of 256, any context that the plan left unset, and a
//! running server's larger context.

use std::fmt::Display;

use crate::format::{Binding, MemoryPolicy, Mismatch, Observed, Setting, Settings, Warning};

/// llama.cpp rounds a context up to a multiple of this many tokens.
const CONTEXT_PADDING: u64 = 256;

/// Returns the mismatches between a case and what was observed, and warnings about what could not be confirmed. The
/// binding holds the CPUs and the memory policy that the case's placement asked for.
pub fn compare(settings: &Settings, binding: &Binding, observed: &Observed) -> (Vec<Mismatch>, Vec<Warning>) {
    let mut check = SettingsCheck { settings, observed, mismatches: Vec::new(), warnings: Vec::new() };
    check.check_binding(binding);
    check.check_number(Setting::Threads, observed.threads);
    check.check_batch_size(Setting::Batch, observed.batch);
    check.check_batch_size(Setting::Ubatch, observed.ubatch);
    check.check_flash_attention();
    check.check_kv_cache_type(Setting::KvCacheK, observed.kv_cache_k.as_deref());
    check.check_kv_cache_type(Setting::KvCacheV, observed.kv_cache_v.as_deref());
    check.check_gpu_layers();
    check.check_load_mode();
    check.check_repack();
    check.check_context();
    check.check_number(Setting::Slots, observed.slots);
    check.check_number(Setting::TensorParallel, observed.tensor_parallel);
    check.check_choice(Setting::AttentionBackend, observed.attention_backend.as_deref());
    check.check_choice(Setting::GraphMode, observed.graph_mode.as_deref());
    (check.mismatches, check.warnings)
}

/// The two sides of a comparison, and the differences found so far.
struct SettingsCheck<'a> {
    settings: &'a Settings,
    observed: &'a Observed,
    mismatches: Vec<Mismatch>,
    warnings: Vec<Warning>,
}

impl SettingsCheck<'_> {
    fn add_mismatch(&mut self, what: impl Display, asked: impl Display, seen: impl Display) {
        self.mismatches.push(Mismatch::new(what, asked, seen));
    }

    /// Checks the CPUs and the memory policy, and warns if either was asked for but could not be observed.
    fn check_binding(&mut self, binding: &Binding) {
        let observed = self.observed;
        if let Some(asked) = &binding.cpus
            && let Some(seen) = &observed.cpus
        {
            // An engine may pin its threads more tightly than it was told to, so only CPUs outside the binding count.
            let outside_binding = seen.difference(asked);
            if !outside_binding.is_empty() {
                self.add_mismatch("cpus", asked, seen);
            }
        }

        // The kernel reports `interleave:all` as a plain list of nodes, so the policy that was asked for is put in that
        // form too.
        let asked_memory = binding.memory.as_applied();
        let binds_memory = asked_memory != MemoryPolicy::Default;
        if binds_memory
            && let Some(seen) = &observed.memory
            && *seen != asked_memory
        {
            self.add_mismatch("memory", &asked_memory, seen);
        }

        let cpus_unconfirmed = binding.cpus.is_some() && observed.cpus.is_none();
        let memory_unconfirmed = binds_memory && observed.memory.is_none();
        if cpus_unconfirmed || memory_unconfirmed {
            self.warnings.push(Warning::new("binding-unconfirmed", "the binding could not be read back from /proc"));
        }
    }

    /// Checks a setting whose observed number must be exactly the one that was asked for.
    fn check_number(&mut self, setting: Setting, seen: Option<u64>) {
        let Some(asked) = self.settings.int(setting) else { return };
        let Some(seen) = seen else { return };
        if seen != asked {
            self.add_mismatch(setting, asked, seen);
        }
    }

    /// Checks `batch` or `ubatch`. Engines cut these down to the tokens that there are to process, which changes
    /// nothing, so two sizes that both hold all of those tokens count as equal.
    fn check_batch_size(&mut self, setting: Setting, seen: Option<u64>) {
        let Some(asked) = self.settings.int(setting) else { return };
        let Some(seen) = seen else { return };
        let prompt_tokens = self.settings.int_or_zero(Setting::PromptTokens);
        // A server can be sent a whole context. A benchmark has no `context`, and processes its prompt, or one token at
        // a time if it has none.
        let most_tokens = self.settings.int(Setting::Context).unwrap_or(prompt_tokens).max(1);
        if asked.min(most_tokens) != seen.min(most_tokens) {
            self.add_mismatch(setting, asked, seen);
        }
    }

    fn check_flash_attention(&mut self) {
        let Some(asked) = self.settings.text(Setting::FlashAttention) else { return };
        let Some(is_on) = self.observed.flash_attention else { return };
        let seen = if is_on { "on" } else { "off" };
        if asked != "auto" && asked != seen {
            self.add_mismatch(Setting::FlashAttention, asked, seen);
        }
    }

    /// Checks `kv-cache-k` or `kv-cache-v`, each of which falls back on `kv-cache`.
    fn check_kv_cache_type(&mut self, setting: Setting, seen: Option<&str>) {
        let Some(asked) = self.settings.kv_type(setting) else { return };
        let Some(seen) = seen else { return };
        if asked != "auto" && asked != seen {
            self.add_mismatch(setting, asked, seen);
        }
    }

    /// Checks `gpu-layers`. Both `all` and a number above the model's count of layers ask for every layer.
    fn check_gpu_layers(&mut self) {
        let Some(asked) = self.settings.get(Setting::GpuLayers) else { return };
        let Some(seen) = self.observed.gpu_layers else { return };
        // `u64::MAX` stands for no limit: `all` is not a number, and the model's count may be unknown.
        let asked_layers = asked.as_int().unwrap_or(u64::MAX);
        let model_layers = self.observed.total_layers.unwrap_or(u64::MAX);
        if seen != asked_layers.min(model_layers) {
            self.add_mismatch(Setting::GpuLayers, asked, seen);
        }
    }

    /// Checks that each mechanism which `load-mode` implies was in use, and that `none` did not map the file.
    fn check_load_mode(&mut self) {
        let Some(mode) = self.settings.text(Setting::LoadMode) else { return };
        if mode == "none" && self.observed.mmap == Some(true) {
            self.add_mismatch(Setting::LoadMode, mode, "mmap on");
        }
        if matches!(mode, "mmap" | "mmap+mlock") && self.observed.mmap == Some(false) {
            self.add_mismatch(Setting::LoadMode, mode, "mmap off");
        }
        if matches!(mode, "mlock" | "mmap+mlock") && self.observed.mlock == Some(false) {
            self.add_mismatch(Setting::LoadMode, mode, "mlock off");
        }
        if mode == "dio" && self.observed.direct_io == Some(false) {
            self.add_mismatch(Setting::LoadMode, mode, "direct I/O off");
        }
    }

    /// Checks `repack`, which lets the engine rearrange the weights for this CPU. Not every tensor type and CPU has
    /// such a form, so it is only a warning if repacking was allowed and none was done.
    fn check_repack(&mut self) {
        let Some(allowed) = self.settings.flag(Setting::Repack) else { return };
        let Some(repacked) = self.observed.repack else { return };
        if repacked && !allowed {
            self.add_mismatch(Setting::Repack, "off", "on");
        }
        if allowed && !repacked {
            self.warnings.push(Warning::new("repack-unused", "repacking was allowed, but no tensor was repacked"));
        }
    }

    /// Checks `context`, which the engine may have rounded up.
    fn check_context(&mut self) {
        let Some(asked) = self.settings.int(Setting::Context) else { return };
        let Some(seen) = self.observed.context else { return };
        let acceptable = asked..=asked.next_multiple_of(CONTEXT_PADDING);
        if !acceptable.contains(&seen) {
            self.add_mismatch(Setting::Context, asked, seen);
        }
    }

    /// Checks a setting whose value is a name, without regard to upper and lower case. `auto` accepts any.
    fn check_choice(&mut self, setting: Setting, seen: Option<&str>) {
        let Some(asked) = self.settings.text(setting) else { return };
        let Some(seen) = seen else { return };
        if asked == "auto" {
            return;
        }
        let asked = asked.to_lowercase();
        let seen = seen.to_lowercase();
        if asked != seen {
            self.add_mismatch(setting, asked, seen);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::SettingValue;

    /// Compares settings, written as in a plan, with what was observed, and returns the text of each mismatch.
    fn mismatches(asked: &[(Setting, &str)], binding: &Binding, observed: &Observed) -> Vec<String> {
        let mut settings = Settings::default();
        for (setting, text) in asked {
            settings.set(*setting, SettingValue::parse(setting.info().ty, text).unwrap());
        }
        let (mismatches, _warnings) = compare(&settings, binding, observed);
        mismatches.iter().map(Mismatch::to_string).collect()
    }

    #[test]
    fn what_was_not_observed_is_no_mismatch() {
        let asked = [
            (Setting::Threads, "4"),
            (Setting::FlashAttention, "on"),
            (Setting::LoadMode, "mmap"),
            (Setting::Batch, "8"),
        ];
        assert!(mismatches(&asked, &Binding::default(), &Observed::default()).is_empty());
    }

    #[test]
    fn a_batch_size_matters_only_below_the_prompt_length() {
        let observed = Observed { batch: Some(64), ..Observed::default() };
        let large_batch = [(Setting::Batch, "2048"), (Setting::PromptTokens, "64")];
        let small_batch = [(Setting::Batch, "16"), (Setting::PromptTokens, "64")];
        assert!(mismatches(&large_batch, &Binding::default(), &observed).is_empty());
        assert_eq!(mismatches(&small_batch, &Binding::default(), &observed), ["batch: asked for 16, observed 64"]);
    }

    #[test]
    fn more_gpu_layers_than_the_model_has_means_all() {
        let all_on_gpu = Observed { gpu_layers: Some(81), total_layers: Some(81), ..Observed::default() };
        let none_on_gpu = Observed { gpu_layers: Some(0), total_layers: Some(81), ..Observed::default() };
        assert!(mismatches(&[(Setting::GpuLayers, "999")], &Binding::default(), &all_on_gpu).is_empty());
        assert_eq!(
            mismatches(&[(Setting::GpuLayers, "all")], &Binding::default(), &none_on_gpu),
            ["gpu-layers: asked for all, observed 0"]
        );
    }

    #[test]
    fn leaving_the_bound_cpus_is_a_mismatch_and_narrowing_them_is_not() {
        let binding = Binding { cpus: "0-3".parse().ok(), memory: MemoryPolicy::Default };
        let narrower = Observed { cpus: "0-1".parse().ok(), ..Observed::default() };
        let wider = Observed { cpus: "0-7".parse().ok(), ..Observed::default() };
        assert!(mismatches(&[], &binding, &narrower).is_empty());
        assert_eq!(mismatches(&[], &binding, &wider), ["cpus: asked for 0-3, observed 0-7"]);
    }
}
