//! What a run records about the machine that it ran on.
//!
//! # The host record
//!
//! The `start` record and the report's `host` give the topology and memory, `cpu`, `instruction_sets`, `kernel`,
//! `governors`, `transparent_huge_pages`, `reserved_huge_pages`, `numa_balancing`, and `gpus` with name, driver, memory
//! and power limit.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Host;
use crate::util::text;

/// A machine's hardware, and the kernel settings that affect its speed. A field is null if it could not be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    /// The machine's name, CPUs and memory nodes.
    #[serde(flatten)]
    pub topology: Host,
    /// The model name of the CPU.
    pub cpu: Option<String>,
    /// The CPU's instruction sets that speed up inference, under llama.cpp's names for them, such as `AVX2`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub instruction_sets: Vec<String>,
    /// The release of the kernel.
    pub kernel: Option<String>,
    /// The distinct frequency governors of the CPUs that `plan` may use.
    pub governors: BTreeSet<String>,
    /// The kernel's mode for transparent huge pages, such as `madvise`.
    pub transparent_huge_pages: Option<String>,
    /// The number of huge pages that the kernel has set aside.
    pub reserved_huge_pages: Option<u64>,
    /// Whether the kernel moves pages between NUMA nodes by itself.
    pub numa_balancing: Option<bool>,
    pub gpus: Vec<Gpu>,
}

/// One GPU of a machine. A field is null if its driver does not say.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gpu {
    /// The start of the names of the GPU's telemetry series, such as `nvidia.gpu0`.
    pub series: String,
    pub name: Option<String>,
    pub driver: Option<String>,
    pub memory_bytes: Option<u64>,
    /// The power limit in watts.
    pub power_limit_w: Option<f64>,
}

impl Machine {
    /// Describes the hardware in one line: the CPU's model or else the platform, the numbers of CPUs and
    /// nodes, and the GPUs.
    ///
    /// Timings are comparable only if this text is equal. It leaves out the kernel and the drivers, which may differ,
    /// and the instruction sets, which the first release did not record.
    pub fn hardware(&self) -> String {
        let cpu_model = self.cpu.as_deref().unwrap_or(&self.topology.platform);
        let cpus = text::counted(self.topology.cpus().len(), "CPU");
        let nodes = text::counted(self.topology.nodes.len(), "node");

        let mut description = format!("{cpu_model} ({cpus} on {nodes})");
        for gpu in &self.gpus {
            description.push_str(", ");
            description.push_str(gpu.name.as_deref().unwrap_or("an unnamed GPU"));
        }
        description
    }
}
