//! Choosing the space that `plan tune` searches, from the machine, the model's header and the engine's flags.
//!
//! It has no setting that changes the answers by more than rounding, such as the type of the KV cache.
//!
//! # What plan tune tries
//!
//! - `threads`: Eighths of the cores, one fewer than all, those of one node, and every CPU.
//! - `placement`: Unbound; one thread to a core; and with several NUMA nodes, the first node alone.
//! - `ubatch`, `batch`: 256 and 512; for prefill, the sizes that the prompt can tell apart.
//! - `flash-attention`: Off and on.
//! - `gpu-layers`, `cpu-expert-layers`: With a GPU: none and all. If the weights take over 60% of its memory, also the
//!   counts between, or those of expert layers.
//! - `split-mode`: With several GPUs: `layer`, `row` and `none`.
//!
//! A value that the build has no flag for is left out. So are settings that change the answers, such as `kv-cache`. Any
//! [setting's flag](commands.md#commands-without-a-plan-file) adds or replaces an axis, as in `--kv-cache f16,q8_0` or
//! `--threads 8,16`. Several lengths, depths, suites or traces each get their own winner. A large model needs a larger `--budget`. `--print` shows the plan.

use std::collections::BTreeSet;

use super::sweep::SMALL_MACHINE_CORES;
use super::{FoundEngine, PlanText};
use crate::engine::CommandBuilder;
use crate::format::metric::Metric;
use crate::format::{Gpu, Host, Setting, SettingValue, Settings, Workload};
use crate::inputs::gguf::ModelShape;

/// A model is sure to fit on the GPUs if its weights take at most this share of their memory.
const SHARE_THAT_SURELY_FITS: f64 = 0.6;

/// An axis of layers has at most about this many values.
const MOST_LAYER_COUNTS: u64 = 48;

/// The number of layers to assume for a model whose file has not been read.
const ASSUMED_LAYERS: u64 = 48;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TuneGoal {
    Decode,
    Prefill,
    /// The tokens that several streams generate in all.
    Throughput,
}

impl TuneGoal {
    pub fn metric(self) -> Metric {
        match self {
            Self::Decode => Metric::DecodeTokS,
            Self::Prefill => Metric::PrefillTokS,
            Self::Throughput => Metric::TotalGenTokS,
        }
    }
}

pub struct SpaceRequest<'a> {
    pub goal: TuneGoal,
    pub engine: &'a FoundEngine,
    pub host: &'a Host,
    /// The GPUs that the engine may be able to use.
    pub gpus: &'a [Gpu],
    pub shape: ModelShape,
    pub weight_bytes: Option<u64>,
}

impl SpaceRequest<'_> {
    /// Adds the work and the axes to a plan. A setting that the plan has already is left alone.
    pub fn add_to(&self, plan: &mut PlanText<'_>) {
        // The server's figures and defaults are those that the user will meet.
        let without_files = if self.engine.has_server { Workload::Synthetic } else { Workload::Bench };
        plan.set_default(Setting::Workload, plan.workload_of_files().unwrap_or(without_files));
        let workload = plan.value_of(Setting::Workload).and_then(Workload::named).unwrap_or(without_files);
        let (usual_prompt_tokens, gen_tokens) = self.lengths();
        let given_prompt_tokens = plan.value_of(Setting::PromptTokens).and_then(|tokens| tokens.parse().ok());
        let prompt_tokens = given_prompt_tokens.unwrap_or(usual_prompt_tokens);
        let mut offer = |setting: Setting, values: Vec<String>| {
            let usable = Vec::from_iter(values.into_iter().filter(|value| self.accepts(workload, setting, value)));
            plan.set_default_axis(setting, usable);
        };

        offer(Setting::PromptTokens, texts([prompt_tokens]));
        offer(Setting::GenTokens, texts([gen_tokens]));
        offer(Setting::Repetitions, texts([2]));
        if self.goal == TuneGoal::Throughput {
            offer(Setting::Concurrency, texts([if self.is_small() { 4 } else { 8 }]));
        }
        offer(Setting::Threads, texts(self.thread_counts()));
        offer(Setting::Ubatch, texts(self.ubatch_sizes(prompt_tokens)));
        if self.goal == TuneGoal::Prefill && prompt_tokens >= 2048 {
            offer(Setting::Batch, texts([2048, 4096]));
        }
        offer(Setting::FlashAttention, texts(["off", "on"]));
        for (setting, values) in self.gpu_axes() {
            offer(setting, values);
        }
        if plan.value_of(Setting::Placement).is_none() && plan.value_of(Setting::Threads).is_some() {
            self.add_placements(plan);
        }
    }

    /// Whether the workload has the setting, and this build of the engine can honour the value.
    fn accepts(&self, workload: Workload, setting: Setting, value: &str) -> bool {
        let Some(value) = SettingValue::parse(setting.info().ty, value) else { return false };
        let settings = Settings::from_iter([(setting, value)]);
        let mut builder = CommandBuilder::new(&settings, &self.engine.dialect);
        match self.engine.adapter.bench().filter(|_| workload == Workload::Bench) {
            Some(bench) => bench.build_command(&mut builder),
            None => self.engine.adapter.server().build_command(&mut builder),
        }
        setting.applies_to(workload) && builder.finish(&[]).refusals.iter().all(|no| no.setting != Some(setting))
    }

    fn is_small(&self) -> bool {
        self.host.cores().len() < SMALL_MACHINE_CORES && self.gpus.is_empty()
    }

    /// Returns the tokens of the prompt and of the answer. What is not being tuned is kept short.
    fn lengths(&self) -> (u64, u64) {
        let (prompt, generated) = match self.goal {
            TuneGoal::Prefill if self.is_small() => (128, 1),
            TuneGoal::Prefill => (if self.gpus.is_empty() { 512 } else { 4096 }, 1),
            _ if self.is_small() => (16, 16),
            _ => (128, 64),
        };
        let half_of_context = self.shape.context.filter(|tokens| *tokens > 2).map_or(u64::MAX, |tokens| tokens / 2);
        (half_of_context.min(prompt), half_of_context.min(generated))
    }

    /// Eighths of the cores, one fewer than all, those of one node, and every CPU.
    fn thread_counts(&self) -> BTreeSet<usize> {
        let cores = self.host.cores().len();
        let mut counts: BTreeSet<usize> = [1, 2, 3, 4, 6, 8].map(|eighths| (cores * eighths).div_ceil(8)).into();
        counts.extend([cores - 1, self.host.cpus().len()]);
        counts.extend(self.host.nodes.iter().map(|node| node.cores.len()));
        counts.remove(&0);
        counts
    }

    /// Sizes beyond the prompt all act alike. A tuning of decode keeps to sizes that do prefill no harm.
    fn ubatch_sizes(&self, prompt_tokens: u64) -> Vec<u64> {
        if self.goal != TuneGoal::Prefill {
            return vec![256, 512];
        }
        let sizes = [32, 64, 128, 256, 512, 1024, 2048].into_iter();
        sizes.filter(|size| (prompt_tokens / 16..prompt_tokens).contains(size) || *size == 512).collect()
    }

    fn gpu_axes(&self) -> Vec<(Setting, Vec<String>)> {
        if self.gpus.is_empty() {
            return Vec::new();
        }
        let gpu_bytes: Option<u64> = self.gpus.iter().map(|gpu| gpu.memory_bytes).sum();
        let fits = |(weights, room): (u64, u64)| weights as f64 <= SHARE_THAT_SURELY_FITS * room as f64;
        let surely_fits = self.weight_bytes.zip(gpu_bytes).is_some_and(fits);
        let layers = self.shape.layers.unwrap_or(ASSUMED_LAYERS);
        let counts = (0..layers).step_by(layers.div_ceil(MOST_LAYER_COUNTS).max(1) as usize);

        // The defaults are measured as people meet them. `fit` changes no setting that a candidate has.
        let mut axes = vec![(Setting::Fit, texts(["true"]))];
        // A build that turns out not to use the GPU still has the candidates with no layers on it.
        let mut gpu_layers = texts([0]);
        if self.shape.experts.is_some_and(|experts| experts > 1) && !surely_fits {
            axes.push((Setting::CpuExpertLayers, texts(counts.chain([layers]))));
        } else if !surely_fits {
            gpu_layers = texts(counts);
        }
        gpu_layers.push("all".to_owned());
        axes.push((Setting::GpuLayers, gpu_layers));
        if self.gpus.len() > 1 {
            axes.push((Setting::SplitMode, texts(["layer", "row", "none"])));
        }
        axes
    }

    /// Offers one thread to each core, across all nodes and on the first alone.
    fn add_placements(&self, plan: &mut PlanText<'_>) {
        if self.host.cpus().len() < 2 {
            return;
        }
        plan.set_default(Setting::Placement, "auto");
        if self.host.nodes.len() == 1 {
            return plan.add_placement("cores", r#"cpus="spread""#);
        }
        plan.add_placement("cores", r#"cpus="spread" memory="interleave:all""#);
        if let Some(node) = self.host.nodes.iter().find(|node| node.has_cores_and_memory()) {
            plan.add_placement("one-node", &format!(r#"cpus="node:{0}" memory="bind:{0}""#, node.id));
        }
    }
}

fn texts<T: ToString>(values: impl IntoIterator<Item = T>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::engine;
    use crate::language::{Diagnostics, parse_host};

    #[test]
    fn the_space_follows_the_sockets_the_gpus_and_the_model() {
        let host = parse_host(include_str!("../../plans/hosts/dual-socket.kdl"), &mut Diagnostics::default()).unwrap();
        let adapter = engine::adapter("llama.cpp").unwrap();
        let (source, dialect) = (String::new(), adapter.newest_dialect());
        let engine = FoundEngine {
            adapter,
            source,
            dialect,
            has_bench: true,
            has_server: true,
            origin: crate::starter::EngineOrigin::Present,
        };
        let gpu =
            Gpu { series: String::new(), name: None, driver: None, memory_bytes: Some(24 << 30), power_limit_w: None };
        let gpus = [gpu.clone(), gpu];

        let mut plans = String::new();
        for (goal, gpu_count, experts, gib) in [
            (TuneGoal::Decode, 0, None, 8),
            (TuneGoal::Throughput, 1, None, 8),
            (TuneGoal::Decode, 1, None, 40),
            (TuneGoal::Prefill, 2, Some(128), 60),
        ] {
            let shape = ModelShape { layers: Some(6), experts, ..ModelShape::default() };
            let (gpus, weight_bytes) = (&gpus[..gpu_count], Some(gib << 30));
            let mut plan = PlanText::new("tune", Path::new("/"));
            SpaceRequest { goal, engine: &engine, host: &host, gpus, shape, weight_bytes }.add_to(&mut plan);
            plans += &format!("// {goal:?} of {gib} GiB on {gpu_count} GPUs\n{}\n", plan.finish());
        }
        insta::assert_snapshot!(plans);
    }
}
