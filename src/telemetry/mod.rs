//! Reading the machine's sensors during a launch: procfs, cgroups, RAPL, DRM and NVML.
//!
//! Readings are timed on the same clock as samples. Each source has a thread of its own, so a slow or stuck one delays
//! nothing, and none can fail a case.
//!
//! # Sources and series
//!
//! A series is named `SOURCE.NAME`. One that ends in `_total` is a counter; the rest are gauges.
//!
//! - `process`: Over the launch's process tree: `count`, `rss_bytes`, `swap_bytes`, `cpu_seconds_total`,
//!   `minor_faults_total`, `major_faults_total`, `read_bytes_total`, `storage_read_bytes_total`,
//!   `storage_write_bytes_total`.
//! - `memory`: Over the same tree: `pss_bytes`, `nodeN_bytes`.
//! - `client`: As `process`, over the tree of a tool that drives a server.
//! - `host`: `available_bytes`, `swap_used_bytes`, `swap_{in,out}_pages_total`, `cpu_busy_percent`,
//!   `cpu_steal_percent`, `cpu_busy_seconds_total`, `pressure_{cpu,memory,io}_seconds_total`,
//!   `thermal_throttles_total`.
//! - `host`: For the launch's CPUs: `bound_cpus`, `bound_busy_seconds_total`, `bound_steal_seconds_total`. For `plan`
//!   itself: `plan_cpu_seconds_total`. For the processes that it started and that have ended:
//!   `ended_children_cpu_seconds_total`.
//! - `server`: The server's [own metrics](metrics.md#the-servers-own-view): `queued`, `running`, `kv_use`,
//!   `prompt_tokens_total`, `gen_tokens_total`, `cached_tokens_total`, `cache_queries_total`, `preemptions_total`. A
//!   llama.cpp that counts no cached tokens leaves them out of its prompt tokens.
//! - `cgroup`: v1 or v2: `memory_bytes`, `memory_limit_bytes`, `oom_kills_total`, `throttled_seconds_total`.
//! - `rapl`: `packageN.energy_joules_total`, `dramN.energy_joules_total`. Current kernels let only root read these.
//! - `nvidia.gpuN`, `drm.cardN`: `power_watts`, `energy_joules_total`, `memory_bytes`, `clock_mhz`,
//!   `utilization_percent`, `temperature_celsius`, `thermal_slowdown`, `own_clients`.
//! - `nvidia.gpuN` (NVML): Also `power_capped`, `hardware_slowdown`, `other_clients`.
//! - `drm.cardN` (amdgpu, i915, xe): Also, from fdinfo, `own_memory_bytes`, `own_utilization_percent`; and
//!   `integrated`, which is 1 for a GPU within the CPU.
//!
//! A series that the kernel or driver does not offer is left out. `memory` walks page tables, so after each reading it
//! rests 800 times as long as the reading took. A running server has no `process` or `memory`, and the other sources
//! describe the client's machine.
//!
//! # What was checked on real hardware
//!
//! | Source | Checked on |
//! |---|---|
//! | procfs, cgroup v1 | A 2-core virtual machine |
//! | RAPL, cgroup v2, AMD and Intel GPUs | Fixture trees only |
//! | NVML | Its real loading path, against a stand-in library only |

mod cgroup;
mod drm;
mod drm_clients;
mod energy;
#[cfg(test)]
mod fixture;
mod host;
mod kernel_files;
mod machine;
mod nvidia;
pub mod pressure;
mod probe;
mod rapl;
mod readiness;
mod residency;
mod sampler;
mod source;
mod tree;

pub use machine::{can_read_cpu_energy, describe_machine, hottest_celsius};
pub use probe::probe;
pub use readiness::{HostCheck, HostCheckOutcome, check_host};
pub use sampler::Sampler;
pub use source::{ReadingValues, TelemetrySource};
