//! The table of settings. Parsing, suggestions and the reference page all derive from it.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    Bench,
}

impl Workload {
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|workload| workload.to_string() == name)
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bench => "bench",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    /// A whole number in this closed range.
    Int(u64, u64),
    /// A whole number, or `"all"`.
    Layers,
    Flag,
    Choice(&'static [&'static str]),
    Text,
    Duration,
}

/// Cases that differ only in request settings share a server launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Launch,
    Request,
}

/// Who honours a setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The engine's adapter must spell it, or the plan does not compile.
    Engine,
    Runner,
    /// How long to measure, not what: never an axis, and no part of a case's key.
    Budget,
}

pub struct Spec {
    pub name: &'static str,
    pub ty: Type,
    pub scope: Scope,
    pub role: Role,
    pub workloads: &'static [Workload],
    /// The built-in value, as a plan would quote it.
    pub default: Option<&'static str>,
    pub help: &'static str,
}

const ALL: &[Workload] = &[Workload::Bench];
const BENCH: &[Workload] = &[Workload::Bench];

/// Engines keep token counts in 32-bit signed integers.
const TOKENS: u64 = i32::MAX as u64;

macro_rules! settings {
    ($($id:ident $name:literal $ty:expr, $scope:ident $role:ident $workloads:ident $default:expr, $help:literal;)*) => {
        /// The order is that of axes in a case's name.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Setting { $($id),* }

        impl Setting {
            pub const ALL: &[Self] = &[$(Self::$id),*];

            pub fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$id),)* _ => None }
            }

            pub fn spec(self) -> &'static Spec {
                use Type::*;
                const TABLE: &[Spec] = &[$(Spec {
                    name: $name, ty: $ty, scope: Scope::$scope, role: Role::$role,
                    workloads: $workloads, default: $default, help: $help,
                }),*];
                &TABLE[self as usize]
            }
        }
    };
}

settings! {
    Workload "workload" Choice(&["bench"]), Request Runner ALL None, "What to measure.";
    Engine "engine" Text, Launch Runner ALL None, "A declared engine.";
    Model "model" Text, Launch Runner ALL None, "A declared model.";
    Placement "placement" Text, Launch Runner ALL Some("auto"), "A declared placement.";

    Threads "threads" Int(1, 8192), Launch Engine ALL None, "CPU threads. Under a CPU binding the default is one for each bound CPU.";
    Batch "batch" Int(1, TOKENS), Launch Engine ALL None, "Most tokens handed to the engine in one step.";
    Ubatch "ubatch" Int(1, TOKENS), Launch Engine ALL None, "Most tokens computed at once within a batch.";
    GpuLayers "gpu-layers" Layers, Launch Engine ALL None, "Layers placed on GPUs.";
    CpuExpertLayers "cpu-expert-layers" Int(0, 9999), Launch Engine ALL None, "Leading layers whose experts stay on the CPU.";
    FlashAttention "flash-attention" Choice(&["on", "off", "auto"]), Launch Engine ALL None, "Flash attention; `auto` leaves it to the engine.";
    KvCache "kv-cache" Text, Launch Engine ALL None, "Type of the K and V caches, in the engine's own name for it.";
    KvCacheK "kv-cache-k" Text, Launch Engine ALL None, "Type of the K cache; overrides `kv-cache`.";
    KvCacheV "kv-cache-v" Text, Launch Engine ALL None, "Type of the V cache; overrides `kv-cache`.";
    LoadMode "load-mode" Choice(&["auto", "none", "mmap", "mlock", "mmap+mlock", "dio"]), Launch Engine ALL None, "How weights are loaded; `none` reads them into memory.";
    LazyMode "lazy-mode" Choice(&["on", "off", "auto"]), Launch Engine ALL None, "Read large tensors on demand.";
    Repack "repack" Flag, Launch Engine ALL None, "Let the engine rearrange weights for this CPU when it loads them.";
    Poll "poll" Int(0, 100), Launch Engine ALL None, "How much idle threads spin.";
    Numa "numa" Choice(&["distribute", "isolate", "numactl"]), Launch Engine ALL None, "The engine's own NUMA strategy.";

    PromptTokens "prompt-tokens" Int(0, TOKENS), Request Runner BENCH Some("512"), "Tokens in the timed prompt.";
    GenTokens "gen-tokens" Int(0, TOKENS), Request Runner BENCH Some("128"), "Tokens to generate.";
    Depth "depth" Int(0, TOKENS), Request Runner BENCH Some("0"), "An untimed prefix that is already in the cache.";

    Warmup "warmup" Int(0, 1_000_000), Request Runner ALL Some("1"), "Unmeasured rounds before the measured ones.";
    Launches "launches" Int(1, 10_000), Request Budget ALL Some("3"), "Fresh engine processes for each case.";
    Repetitions "repetitions" Int(1, 1_000_000), Request Budget ALL Some("3"), "Measured rounds in each launch.";
    Order "order" Choice(&["shuffled", "by-model"]), Request Budget ALL Some("shuffled"), "Order of a phase's launches; `by-model` finishes one model before the next.";
    LaunchTimeout "launch-timeout" Duration, Launch Budget ALL Some("2h"), "Deadline for one whole launch, loading included.";
    Cooldown "cooldown" Duration, Launch Budget ALL None, "Idle time before each launch.";
}

impl Setting {
    pub fn name(self) -> &'static str {
        self.spec().name
    }

    pub fn applies_to(self, workload: Workload) -> bool {
        self.spec().workloads.contains(&workload)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(low, TOKENS) => write!(f, "a whole number from {low}, below 2^31"),
            Self::Int(low, high) => write!(f, "a whole number from {low} to {high}"),
            Self::Layers => write!(f, "a whole number or \"all\""),
            Self::Flag => write!(f, "#true or #false"),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Self::Text => write!(f, "text"),
            Self::Duration => write!(f, "a duration such as \"90s\" or \"30m\""),
        }
    }
}
