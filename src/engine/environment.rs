//! Environment variables that engines and their runtimes read.

/// These decide which libraries an engine loads.
pub const LIBRARY_VARIABLES: &[&str] = &["LD_LIBRARY_PATH", "LD_PRELOAD", "GGML_BACKEND_PATH"];

/// What shows a process only these devices, whichever GPU runtime it uses.
pub fn gpu_variables(gpus: &str) -> impl Iterator<Item = (&'static str, &str)> {
    let visible = ["CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ZE_AFFINITY_MASK", "GGML_VK_VISIBLE_DEVICES"];
    // CUDA numbers the fastest device first, where NVML and nvidia-smi go by the bus.
    visible.into_iter().map(move |name| (name, gpus)).chain([("CUDA_DEVICE_ORDER", "PCI_BUS_ID")])
}
