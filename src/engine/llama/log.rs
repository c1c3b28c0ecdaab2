//! Reads the log that llama.cpp and its descendants write while they load a model: the settings that really applied,
//! the memory that was allocated, and the cause of a failure.
//!
//! A buffer is memory that the engine allocated on one device for one purpose, such as the weights or the KV cache. A
//! context is llama.cpp's working state for a loaded model, and has buffers of its own.

use super::build;
use crate::engine::patterns::{QUOTED_ERROR_LENGTH, largest_number, last_capture, last_number, pattern};
use crate::format::{Buffer, Failure, FailureKind, Observed};
use crate::util::text;

/// Reads the settings with which the main model was loaded. Whatever the log does not show stays `None`.
pub fn read_observed(whole_log: &str) -> Observed {
    // A draft model, and an MTP head that is built into the main model, each get a context with settings of its own.
    let log = match pattern!(r"loading draft model|creating MTP draft context").find(whole_log) {
        Some(start_of_draft) => &whole_log[..start_of_draft.start()],
        None => whole_log,
    };
    let buffers = read_buffers(log);
    let weight_devices = devices_with_weights(&buffers);
    let layers = read_layer_counts(log, &weight_devices);
    Observed {
        threads: last_number(pattern!(r"(?:set_n_threads|system_info): n_threads = (\d+)"), log),
        // llama-bench makes a context for each test, cut down to that test's size, so the largest batch counts.
        batch: largest_number(pattern!(r": n_batch += (\d+)"), log),
        ubatch: largest_number(pattern!(r": n_ubatch += (\d+)"), log),
        flash_attention: used_flash_attention(log),
        kv_cache_k: last_capture(pattern!(r"\bK \((\w+)\):"), log).map(str::to_owned),
        kv_cache_v: last_capture(pattern!(r"\bV \((\w+)\):"), log).map(str::to_owned),
        mmap: used_mmap(log, &weight_devices),
        mlock: used_mlock(log),
        direct_io: used_direct_io(log),
        repack: used_repacking(log, &weight_devices),
        gpu_layers: layers.on_gpu,
        total_layers: layers.total,
        context: last_number(pattern!(r": n_ctx_(?:per_)?seq += (\d+)"), log),
        slots: last_number(pattern!(r": n_seq_max += (\d+)"), log),
        kv_pool_tokens: last_number(pattern!(r": n_ctx += (\d+)"), log),
        backends: build::read_backends(log),
        instruction_sets: build::read_instruction_sets(log),
        buffers,
        ..Observed::default()
    }
}

/// Whether the first release read this log as `read_observed` does. It took an MTP head's settings for the model's.
pub fn was_always_read_alike(log: &str) -> bool {
    !log.contains("creating MTP draft context")
}

/// Lists the devices that hold the model's weights, by the log's names for them, such as `CUDA0` or `CPU_Mapped`.
fn devices_with_weights(buffers: &[Buffer]) -> Vec<&str> {
    let mut devices = Vec::new();
    for buffer in buffers {
        if buffer.holds == "model" {
            devices.push(buffer.device.as_str());
        }
    }
    devices
}

/// The numbers of a model's layers. Each is `None` if the log does not show it.
#[derive(Default)]
struct LayerCounts {
    on_gpu: Option<u64>,
    total: Option<u64>,
}

/// Reads how many layers the model has, and how many of them are really on a GPU.
fn read_layer_counts(log: &str, weight_devices: &[&str]) -> LayerCounts {
    let mut counts = LayerCounts::default();
    if let Some(offloaded) = pattern!(r"offloaded (\d+)/(\d+) layers to GPU").captures_iter(log).last() {
        counts.on_gpu = offloaded[1].parse().ok();
        counts.total = offloaded[2].parse().ok();
    }
    // Without a GPU, the "offloaded" line only repeats the request, so the place of the weights overrules it.
    let host_memory = pattern!(r"^(CPU|AMX|BLAS)|_Host$");
    if !weight_devices.is_empty() && weight_devices.iter().all(|device| host_memory.is_match(device)) {
        counts.on_gpu = Some(0);
    }
    counts
}

/// Whether flash attention was on. Returns `None` if the log does not say, or never says what `auto` became.
fn used_flash_attention(log: &str) -> Option<bool> {
    let statement = pattern!(
        r"(?:: flash_attn += |Flash Attention (?:was auto, set to |not supported, set to )?)(enabled|disabled|auto|0|1)\b"
    );
    match last_capture(statement, log)? {
        "auto" => None,
        "enabled" | "1" => Some(true),
        _ => Some(false),
    }
}

/// Whether the model's file was mapped into memory. This may stay unknown for ik_llama.cpp, which calls its buffer
/// plain `CPU` either way.
fn used_mmap(log: &str, weight_devices: &[&str]) -> Option<bool> {
    if weight_devices.iter().any(|device| device.ends_with("_Mapped")) {
        return Some(true);
    }
    if repacked_in_place(log) {
        return Some(false);
    }
    let stated = last_capture(pattern!(r"\((?:mmap|load_mode) = (true|false|mmap|none|dio)"), log)?;
    Some(matches!(stated, "true" | "mmap"))
}

/// Whether the weights were locked in memory. Only a failure to lock them is logged, so success stays unknown.
fn used_mlock(log: &str) -> Option<bool> {
    if log.contains("failed to mlock") { Some(false) } else { None }
}

fn used_direct_io(log: &str) -> Option<bool> {
    let stated = last_capture(pattern!(r"direct_io = (true|false)"), log)?;
    Some(stated == "true")
}

/// Whether any weights were rearranged for this CPU. Returns `None` if the log shows no weights being loaded.
fn used_repacking(log: &str, weight_devices: &[&str]) -> Option<bool> {
    if weight_devices.is_empty() {
        return None;
    }
    let has_repacked_buffer =
        weight_devices.iter().any(|device| matches!(*device, "CPU_REPACK" | "CPU_AARCH64" | "AMX"));
    Some(has_repacked_buffer || repacked_in_place(log))
}

/// Whether the log shows ik_llama.cpp's way of repacking, which rewrites the loaded tensors and so turns mmap off.
fn repacked_in_place(log: &str) -> bool {
    pattern!(r"Repacked [1-9]\d* tensors").is_match(log)
}

/// Lists the memory that was allocated since the model was last loaded, with one buffer for each device and purpose.
/// If the engine made several contexts in turn, each buffer has the largest size that it had in any of them.
fn read_buffers(log: &str) -> Vec<Buffer> {
    let last_load = log.rfind("llama_model_loader: loaded meta data").unwrap_or(0);
    // The contexts are made one after another and never exist together, so their sizes do not add up.
    let start_of_context = pattern!(r": n_ctx += ");
    let mut buffers = Vec::new();
    for section in start_of_context.split(&log[last_load..]) {
        for buffer in read_buffers_of_section(section) {
            match find_same_buffer(&mut buffers, &buffer) {
                Some(earlier) => earlier.mib = earlier.mib.max(buffer.mib),
                None => buffers.push(buffer),
            }
        }
    }
    buffers
}

/// Lists the buffers in a section of the log that covers the loading of the model, or one context. Weights and KV
/// caches come in parts, such as a model's several files, which add up. Of any other buffer, the largest size counts.
fn read_buffers_of_section(section: &str) -> Vec<Buffer> {
    let buffer_line = pattern!(r": +(\S+) +(?:(model|KV|RS|compute|output) )?buffer size = +(\d+\.\d+) MiB");
    let mut buffers = Vec::new();
    for captures in buffer_line.captures_iter(section) {
        let device = captures[1].to_owned();
        let holds = match captures.get(2) {
            Some(purpose) => purpose.as_str().to_lowercase(),
            // ik_llama.cpp leaves out the word "model".
            None => "model".to_owned(),
        };
        let Ok(mib) = captures[3].parse() else { continue };
        let comes_in_parts = holds == "model" || holds == "kv";
        let buffer = Buffer { device, holds, mib };
        match find_same_buffer(&mut buffers, &buffer) {
            Some(earlier) if comes_in_parts => earlier.mib += mib,
            Some(earlier) => earlier.mib = earlier.mib.max(mib),
            None => buffers.push(buffer),
        }
    }
    buffers
}

/// Finds the buffer that has the same device and purpose as `wanted`.
fn find_same_buffer<'a>(buffers: &'a mut [Buffer], wanted: &Buffer) -> Option<&'a mut Buffer> {
    buffers.iter_mut().find(|buffer| buffer.device == wanted.device && buffer.holds == wanted.holds)
}

/// Finds the line that best explains why the engine failed, or returns `None` if no line does.
pub fn find_failure(log: &str) -> Option<Failure> {
    // One failure is logged several times on its way up, so the patterns go from causes to their consequences.
    let known_failures = [
        (
            FailureKind::OutOfMemory,
            pattern!(r"(?i)out of memory|failed to allocate|unable to allocate|insufficient memory|bad_alloc"),
        ),
        (
            FailureKind::Load,
            pattern!(r"error loading model|gguf_init\w*: |requires flash_attn|failed to initialize the context"),
        ),
        (FailureKind::Load, pattern!(r"failed to (load model|create context)|error while loading shared")),
        (FailureKind::Crash, pattern!(r"GGML_ASSERT|fatal error|what\(\):|\berror(:| while)|failed to (decode|run)")),
    ];
    for (kind, pattern) in known_failures {
        if let Some(line) = log.lines().find(|line| pattern.is_match(line)) {
            return Some(Failure::new(kind, text::shorten(line.trim(), QUOTED_ERROR_LENGTH)));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_model_on_a_gpu_is_summed_by_device() {
        let observed = read_observed(
            "load_tensors: offloaded 40/81 layers to GPU\n\
             load_tensors:   CPU_Mapped model buffer size =   100.25 MiB\n\
             load_tensors:   CPU_Mapped model buffer size =   200.25 MiB\n\
             load_tensors:        CUDA0 model buffer size = 20000.00 MiB\n\
             llama_context: n_ctx         = 512\n\
             llama_context: flash_attn    = auto\n\
             llama_kv_cache:      CUDA0 KV buffer size =    64.00 MiB\n\
             llama_context: Flash Attention not supported, set to disabled\n",
        );
        let buffers: Vec<_> =
            observed.buffers.iter().map(|buffer| (buffer.device.as_str(), buffer.holds.as_str(), buffer.mib)).collect();
        assert_eq!(buffers, [("CPU_Mapped", "model", 300.5), ("CUDA0", "model", 20000.0), ("CUDA0", "kv", 64.0)]);
        assert_eq!((observed.gpu_layers, observed.total_layers), (Some(40), Some(81)));
        assert_eq!((observed.flash_attention, observed.mmap), (Some(false), Some(true)));
    }

    #[test]
    fn layers_are_not_on_a_gpu_that_holds_no_weights() {
        let observed = read_observed(
            "x: offloaded 31/31 layers to GPU\nllm_load_tensors:        CPU buffer size =   165.09 MiB\n",
        );
        assert_eq!(observed.gpu_layers, Some(0));
    }

    #[test]
    fn an_empty_log_leaves_everything_unknown() {
        assert_eq!(read_observed(""), Observed::default());
        assert_eq!(read_observed("llama_context: flash_attn    = auto").flash_attention, None);
    }

    #[test]
    fn the_first_cause_is_preferred_to_its_consequences() {
        let log = "alloc: cudaMalloc failed: out of memory\nllama_model_load: error loading model\nmain: error: failed to load model";
        assert_eq!(
            find_failure(log),
            Some(Failure::new(FailureKind::OutOfMemory, "alloc: cudaMalloc failed: out of memory"))
        );
    }
}
