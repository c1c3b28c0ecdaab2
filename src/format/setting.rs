//! The table of every setting that a plan can have, and the workloads that settings apply to.
//!
//! The parser, its suggestions for misspelt names, and the reference page docs/settings.md all derive from the table.
//!
//! # Adding a setting
//!
//! 1. Add a row to the table of settings in `format`. Its position sets its place in case names.
//! 2. If an engine has to honour it, consume it in the adapters that can. If it can be read back, extend `Observed` and
//!    `engine/compare.rs`. If the client has to honour it, add it to the spec in `workload/spec.rs`.
//! 3. Run `UPDATE_DOCS=1 cargo test reference::` to write the reference again.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The kind of work that a case measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// The engine's own benchmark program, which times itself.
    Bench,
    /// Requests to a server, with generated prompts of exact lengths.
    Synthetic,
    /// Requests to a server, with the chat prompts of a suite.
    Tasks,
    /// Another tool, whose output holds the metrics.
    Command,
    /// Requests to a server, with the times, lengths and shared prefixes of recorded traffic.
    Trace,
    /// The engine's own program for how well a model predicts a text.
    Quality,
}

impl Workload {
    /// Whether `plan`'s own client sends the requests and times them.
    pub fn is_served(self) -> bool {
        SERVED.contains(&self)
    }

    /// Returns the workload that a plan calls by this name, if there is one.
    pub fn named(name: &str) -> Option<Self> {
        ALL.iter().copied().find(|workload| workload.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Bench => "bench",
            Self::Synthetic => "synthetic",
            Self::Tasks => "tasks",
            Self::Command => "command",
            Self::Trace => "trace",
            Self::Quality => "quality",
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The values that a setting accepts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ValueType {
    /// A whole number from the first bound to the second, both included.
    Int(u64, u64),
    /// Any number from the first bound to the second, both included.
    Number(f64, f64),
    /// A list of device numbers, such as `0,1`.
    List,
    /// Numbers that say how something is shared, such as `3,1`.
    Proportions,
    /// A number of layers, or `"all"`.
    Layers,
    /// True or false.
    Flag,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Any text that is not empty.
    Text,
    /// A length of time, such as `90s` or `30m`.
    Duration,
    /// A share below the whole, such as `50%`.
    Percentage,
}

impl fmt::Display for ValueType {
    /// Describes the accepted values, for error messages and the reference page.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(low, MAX_TOKENS) => write!(f, "a whole number from {low}, below 2^31"),
            Self::Int(low, high) => write!(f, "a whole number from {low} to {high}"),
            Self::Layers => write!(f, "a whole number or \"all\""),
            Self::Number(low, high) => write!(f, "a number from {low} to {high}"),
            Self::List => write!(f, "a list such as \"0,1\""),
            Self::Proportions => write!(f, "proportions such as \"3,1\""),
            Self::Flag => write!(f, "#true or #false"),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Self::Text => write!(f, "text"),
            Self::Duration => write!(f, "a duration such as \"90s\" or \"30m\""),
            Self::Percentage => write!(f, "a percentage below 100, such as \"50%\""),
        }
    }
}

/// When a setting takes effect, which decides whether cases can share a server's launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingScope {
    /// The setting is fixed when the engine starts, so cases that differ in it need separate launches.
    Launch,
    /// The setting can change while a server runs, so cases that differ only in such settings share a launch.
    Request,
}

/// Who carries out a setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingRole {
    /// The engine does. Its adapter must turn the setting into a flag or a request field, or the plan does not compile.
    Engine,
    /// `plan` itself does, for example by choosing the model or by shaping the requests.
    Runner,
    /// `plan` itself does, and the setting does not change what is measured. Such a setting cannot be an axis,
    /// and it is not part of the key by which a diff matches cases.
    Budget,
}

/// One row of the table of settings.
pub struct SettingInfo {
    /// The setting's name in a plan.
    pub name: &'static str,
    pub ty: ValueType,
    pub scope: SettingScope,
    pub role: SettingRole,
    /// The workloads that the setting applies to.
    pub workloads: &'static [Workload],
    /// The built-in default as a plan would write it, or `None` if the setting has no fixed default.
    pub default: Option<&'static str>,
    /// The description on the reference page.
    pub help: &'static str,
}

// These are the groups of workloads that a row of the table can name.
const ALL: &[Workload] =
    &[Workload::Bench, Workload::Synthetic, Workload::Tasks, Workload::Trace, Workload::Command, Workload::Quality];
/// The workloads that are measured in rounds.
const REPEATED: &[Workload] =
    &[Workload::Bench, Workload::Synthetic, Workload::Tasks, Workload::Trace, Workload::Command];
/// The workloads whose engine is given a context.
const SIZED: &[Workload] =
    &[Workload::Synthetic, Workload::Tasks, Workload::Trace, Workload::Command, Workload::Quality];
/// The workloads that time the engine's own work, and not another tool.
const TIMED: &[Workload] = &[Workload::Bench, Workload::Synthetic, Workload::Tasks, Workload::Trace];
/// The workloads that can start an engine's server.
const SERVERS: &[Workload] = &[Workload::Synthetic, Workload::Tasks, Workload::Trace, Workload::Command];
/// The workloads in which `plan`'s own client sends the requests.
const SERVED: &[Workload] = &[Workload::Synthetic, Workload::Tasks, Workload::Trace];
/// The workloads whose numbers of tokens the plan sets.
const COUNTED: &[Workload] = &[Workload::Bench, Workload::Synthetic];
/// The workloads that send generated prose.
const GENERATED: &[Workload] = &[Workload::Synthetic, Workload::Trace];
const TRACE: &[Workload] = &[Workload::Trace];
const SYNTHETIC: &[Workload] = &[Workload::Synthetic];
const TASKS: &[Workload] = &[Workload::Tasks];
const QUALITY: &[Workload] = &[Workload::Quality];
const COMMAND: &[Workload] = &[Workload::Command];

/// The largest number of tokens that a setting accepts, since engines keep such counts in 32-bit signed integers.
const MAX_TOKENS: u64 = i32::MAX as u64;

/// Makes the enum `Setting`, and a `SettingInfo` for each of its variants, from rows of this form:
///
/// `Variant "name" ValueType, SettingScope SettingRole WORKLOADS default, "help";`
macro_rules! settings {
    ($($variant:ident $name:literal $ty:expr, $scope:ident $role:ident $workloads:ident $default:expr, $help:literal;)*) => {
        /// A setting of a plan. A case's name lists the settings that vary in the order of these variants.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Setting { $($variant),* }

        impl Setting {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Returns the setting that a plan calls by this name, if there is one.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// Returns the setting's row of the table.
            pub fn info(self) -> &'static SettingInfo {
                use ValueType::*;
                const TABLE: &[SettingInfo] = &[$(SettingInfo {
                    name: $name,
                    ty: $ty,
                    scope: SettingScope::$scope,
                    role: SettingRole::$role,
                    workloads: $workloads,
                    default: $default,
                    help: $help,
                }),*];
                &TABLE[self as usize]
            }
        }
    };
}

settings! {
    // These settings choose what is measured.
    Workload "workload" Choice(&["bench", "synthetic", "tasks", "trace", "command", "quality"]), Request Runner ALL None, "What to measure.";
    Engine "engine" Text, Launch Runner ALL None, "A declared engine.";
    Model "model" Text, Launch Runner ALL None, "A declared model.";
    Placement "placement" Text, Launch Runner ALL Some("auto"), "Which CPUs and memory the engine is bound to; `auto` binds nothing. A plan declares its own.";

    // These settings decide how the engine is started.
    Threads "threads" Int(1, 8192), Launch Engine ALL None, "CPU threads. Under a CPU binding the default is one for each bound CPU.";
    Batch "batch" Int(1, MAX_TOKENS), Launch Engine ALL None, "Most tokens handed to the engine in one step.";
    Ubatch "ubatch" Int(1, MAX_TOKENS), Launch Engine ALL None, "Most tokens computed at once within a batch.";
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
    Gpus "gpus" List, Launch Runner ALL None, "The GPUs that the engine may see, by the driver's numbers. The first is its device 0.";
    SplitMode "split-mode" Choice(&["none", "layer", "row", "tensor", "graph"]), Launch Engine ALL None, "How the model is divided between several GPUs; `none` uses only the first.";
    TensorSplit "tensor-split" Proportions, Launch Engine ALL None, "The proportions in which the GPUs share the model.";
    TensorParallel "tensor-parallel" Int(1, 1024), Launch Engine SERVERS None, "GPUs that each layer is split across.";
    Context "context" Int(1, MAX_TOKENS), Launch Engine SIZED None, "Tokens that one request may use, whatever the number of slots. The default is what the launch's cases need; for tasks, 4096. For quality it is the length of a chunk, 512 unless set.";
    Slots "slots" Int(1, 65_536), Launch Engine SERVERS None, "Requests that the server works on at once. The default is the largest `concurrency` of the launch; for a trace or a capacity search, the engine chooses.";
    MemoryFraction "memory-fraction" Number(0.01, 1.0), Launch Engine SERVERS None, "Share of GPU memory that the server takes.";
    AttentionBackend "attention-backend" Text, Launch Engine SERVERS None, "Attention kernels, in the engine's own name for them, or `auto`.";
    GraphMode "graph-mode" Choice(&["auto", "none", "piecewise", "full", "full-decode-only", "full-and-piecewise"]), Launch Engine SERVERS None, "Which steps run as captured GPU graphs.";
    Speculative "speculative" Choice(&["none", "draft", "ngram", "mtp", "eagle3"]), Launch Engine SERVERS None, "Speculative decoding; `draft` and `eagle3` need a `draft-model`.";
    DraftModel "draft-model" Text, Launch Engine SERVERS None, "A declared model that proposes tokens.";
    DraftTokens "draft-tokens" Int(0, 1024), Launch Engine SERVERS None, "Most tokens proposed in one step.";
    Fit "fit" Flag, Launch Engine SERVERS None, "Let the engine change unset settings to fit memory. Off unless set.";
    ContextShift "context-shift" Flag, Launch Engine SERVERS None, "Let the engine drop old tokens when the context is full. Off unless set.";
    CacheRam "cache-ram" Int(0, MAX_TOKENS), Launch Engine SERVERS None, "MiB of host memory for prompts that have left their slot. None unless set.";

    Serve "serve" Flag, Launch Runner COMMAND None, "Start the engine's server, and run the command against it.";

    // These settings say what a model's quality is scored on.
    Reference "reference" Text, Launch Runner QUALITY None, "A declared model that the others are held against, such as the one that they were quantised from.";
    Text "text" Text, Request Runner QUALITY Some("built-in"), "The file of text to score on.";
    Chunks "chunks" Int(1, MAX_TOKENS), Request Engine QUALITY None, "Most chunks of the text to score. The default is all.";

    // These settings shape the prompts and the load.
    PromptTokens "prompt-tokens" Int(0, MAX_TOKENS), Request Runner COUNTED Some("512"), "Tokens in the timed prompt.";
    GenTokens "gen-tokens" Int(0, MAX_TOKENS), Request Runner COUNTED Some("128"), "Tokens to generate.";
    Depth "depth" Int(0, MAX_TOKENS), Request Runner COUNTED Some("0"), "An untimed prefix that is already in the cache.";
    Fill "fill" Number(0.001, 1.0), Request Runner SYNTHETIC None, "Lengthen the prompt, uncached, until it and the generated tokens take this share of `context`.";
    SharedPrefix "shared-prefix" Int(0, MAX_TOKENS), Request Runner SYNTHETIC None, "Leading prompt tokens that all requests have in common. Makes `auto` the default of `prompt-cache`.";
    LengthSpread "length-spread" Percentage, Request Runner SYNTHETIC None, "Draw each prompt's and each answer's length evenly from this far around the set value.";
    Trace "trace" Text, Request Runner TRACE None, "The file of recorded traffic.";
    Speed "speed" Number(0.001, 1_000_000.0), Request Runner TRACE None, "How many times as fast as recorded a trace is replayed; 1 unless set.";
    Api "api" Choice(&["completions", "chat"]), Request Runner GENERATED None, "Send prompts bare (the default), or through the chat template, whose tokens then count towards `prompt-tokens`.";
    Tokenizer "tokenizer" Text, Request Runner SERVED None, "A declared model with a `tokenizer.json`, to count with instead of the server.";
    Suite "suite" Text, Request Runner TASKS None, "The file of tasks.";
    PromptField "prompt-field" Text, Request Runner TASKS None, "The field or column of the suite that holds each prompt, such as `question`.";
    ThinkTime "think-time" Duration, Request Runner TASKS None, "The pause between a reply and the next turn of its conversation.";
    MaxTokens "max-tokens" Int(1, MAX_TOKENS), Request Runner TASKS Some("512"), "Most tokens in an answer, reasoning included. A task's own `max_tokens` wins.";
    TasksPerRound "tasks-per-round" Int(1, 1_000_000), Request Runner TASKS None, "Tasks in a round, taken from the suite in turn. The default is all.";
    Thinking "thinking" Flag, Request Engine TASKS None, "Ask the chat template for reasoning, or for none.";
    ReasoningEffort "reasoning-effort" Text, Request Engine TASKS None, "Such as `low` or `high`, for models that have levels.";
    Temperature "temperature" Number(0.0, 10.0), Request Runner SERVED Some("0"), "Sampling temperature; 0 is greedy.";
    PromptCache "prompt-cache" Choice(&["off", "auto"]), Request Runner SERVED Some("off"), "With `off`, reuse of an earlier prompt is a mismatch; `auto` accepts and reports it, and is the default for conversations and for a trace with prefix ids.";
    Concurrency "concurrency" Int(1, 65_536), Request Runner SERVED Some("1"), "Requests in flight. Under a `rate` it limits nothing: a launch then sends `concurrency` × `repetitions` requests, unless `requests` or `duration` is set.";
    Load "load" Choice(&["waves", "closed", "constant", "poisson", "recorded"]), Request Runner SERVED Some("waves"), "When requests are sent. The default is `constant` with a `rate`, and `recorded` for a trace that has times.";
    Rate "rate" Number(0.001, 1_000_000.0), Request Runner SERVED None, "Arrivals a second, for `constant` and `poisson`.";
    MaxConcurrency "max-concurrency" Int(1, 65_536), Request Runner SERVED None, "Most requests in flight under a `rate` or a trace's times. Others wait in the client, and the wait counts against the objectives.";
    Connections "connections" Choice(&["keep-alive", "new"]), Request Runner SERVED Some("keep-alive"), "Whether a connection carries further requests, as those of real clients do, or each request gets a new one.";
    SloTtft "slo-ttft" Duration, Request Runner SERVED None, "Objective for the time to the first token.";
    SloTpot "slo-tpot" Duration, Request Runner SERVED None, "Objective for the time of each later token.";
    SloResponse "slo-response" Duration, Request Runner SERVED None, "Objective for the time to the last token.";

    // These settings decide how often and for how long a case is measured.
    Requests "requests" Int(1, MAX_TOKENS), Request Runner SERVED None, "Requests to measure in each launch, in place of `repetitions`. A conversation counts as one.";
    Duration "duration" Duration, Request Runner SERVED None, "How long to send requests in each launch, in place of `repetitions`.";
    Warmup "warmup" Int(0, 1_000_000), Request Runner TIMED Some("1"), "Unmeasured rounds before the measured ones; for a trace the default is 0.";
    Launches "launches" Int(1, 10_000), Request Budget ALL Some("3"), "Fresh engine processes for each case; for quality the default is 1. In a phase that asks a question it is the fewest.";
    Repetitions "repetitions" Int(1, 1_000_000), Request Budget REPEATED Some("3"), "Measured rounds in each launch; for `command` the default is 1. In a phase that asks a question it is the fewest.";
    Budget "budget" Duration, Request Budget ALL None, "How long to measure at most, such as 90s; 10 minutes unless set. It limits a `compare`, `tune` or `capacity` phase, with the time for loading models and without that for building or waiting.";
    Order "order" Choice(&["shuffled", "by-model"]), Request Budget ALL Some("shuffled"), "Order of a phase's launches; `by-model` finishes one model before the next.";
    LaunchTimeout "launch-timeout" Duration, Launch Budget ALL Some("2h"), "Deadline for one whole launch, loading included. The time that `duration`, a trace or a capacity search plans to send for is added.";
    RequestTimeout "request-timeout" Duration, Request Budget SERVED Some("30m"), "Deadline for one request.";
    Retries "retries" Int(0, 100), Launch Budget ALL None, "Further attempts at a launch that fails. Each is recorded, and only the last counts.";
    MemoryFloorGib "memory-floor-gib" Number(0.001, 1_000_000.0), Launch Budget ALL None, "Kill a launch when the machine or its cgroup has less memory than this available.";
    Cooldown "cooldown" Duration, Launch Budget ALL None, "Idle time before each launch.";
    CooldownBelow "cooldown-below" Number(0.0, 150.0), Launch Budget ALL None, "Then wait until the hottest GPU or CPU package is at most this many °C.";
    CooldownTimeout "cooldown-timeout" Duration, Launch Budget ALL None, "The longest wait for `cooldown-below`; 10 minutes unless set.";
    CostPerHour "cost-per-hour" Number(0.0, 1e12), Request Budget SERVED None, "What the server costs in an hour, in any currency. It gives the cost of a million tokens.";
    TelemetryInterval "telemetry-interval" Duration, Launch Budget ALL Some("500ms"), "Time between readings of each sensor, from 10 ms.";
}

impl Setting {
    /// The settings that limit how long a request may take.
    pub const OBJECTIVES: [Self; 3] = [Self::SloTtft, Self::SloTpot, Self::SloResponse];

    pub fn name(self) -> &'static str {
        self.info().name
    }

    /// Whether the setting's value is the name of a model that the plan declares.
    pub fn names_a_model(self) -> bool {
        matches!(self, Self::Model | Self::DraftModel | Self::Tokenizer | Self::Reference)
    }

    pub fn applies_to(self, workload: Workload) -> bool {
        self.info().workloads.contains(&workload)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
