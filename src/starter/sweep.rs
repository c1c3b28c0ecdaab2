//! The settings that each template sweeps, sized for the machine and the model.
//!
//! A template is one of the short plans that `plan init` offers. To sweep a setting is to measure several values of it.

use std::collections::BTreeSet;

use super::{FoundModel, Template};
use crate::format::Host;
use crate::util::text;

/// A machine with fewer cores than this gets less work, so that a first run takes minutes.
pub const SMALL_MACHINE_CORES: usize = 8;

/// The lengths in tokens of the work that a template asks for.
struct SweepLengths {
    prompt: u64,
    generated: u64,
    /// The long-context template treats a model with a longer context as if it had this one.
    context_limit: u64,
}

const SMALL_MACHINE_LENGTHS: SweepLengths = SweepLengths { prompt: 64, generated: 16, context_limit: 1024 };
const USUAL_LENGTHS: SweepLengths = SweepLengths { prompt: 256, generated: 64, context_limit: 32_768 };

/// The number of layers to assume for a model whose file has not been read.
const ASSUMED_LAYERS: u64 = 32;
/// The context length to assume for a model whose file has not been read.
const ASSUMED_CONTEXT: u64 = 8192;

/// The workloads that a first plan can use.
#[derive(Clone, Copy, PartialEq)]
pub enum SweepWorkload {
    /// The engine's benchmark program does the measuring.
    Bench,
    /// `plan` sends generated prompts to the engine's server.
    Synthetic,
}

/// Everything that decides the settings of a first plan.
pub struct SweepRequest<'a> {
    pub template: Template,
    pub workload: SweepWorkload,
    pub model: &'a FoundModel,
    pub host: &'a Host,
    /// The quoted name of the engine against which a second one is compared.
    pub baseline_engine: &'a str,
}

/// The lines of KDL that a template adds to a plan, without indentation.
#[derive(Default)]
pub struct SweepText {
    /// The `placement` declarations that the phase refers to.
    pub placements: Vec<String>,
    pub phase_lines: Vec<String>,
}

impl SweepText {
    fn add_line(&mut self, line: impl Into<String>) {
        self.phase_lines.push(line.into());
    }
}

impl SweepRequest<'_> {
    /// Writes the workload, the template's own axis, and the lengths of the prompt and the answer.
    pub fn to_kdl(&self) -> SweepText {
        let mut sweep = SweepText::default();
        match self.workload {
            SweepWorkload::Bench => sweep.add_line("workload \"bench\""),
            SweepWorkload::Synthetic => sweep.add_line("workload \"synthetic\""),
        }
        match self.template {
            Template::Threads => self.add_thread_cases(&mut sweep),
            Template::Offload => self.add_gpu_layers_axis(&mut sweep),
            Template::LongContext => self.add_context_axis(&mut sweep),
            Template::Concurrency => self.add_concurrency_axis(&mut sweep),
            Template::Engines => {
                sweep.add_line(format!("// Then: plan diff RUN --by engine --baseline {}", self.baseline_engine));
            }
        }
        let lengths = self.lengths();
        let prompt_is_an_axis = self.template == Template::LongContext && self.workload == SweepWorkload::Synthetic;
        if !prompt_is_an_axis {
            sweep.add_line(format!("prompt-tokens {}", lengths.prompt));
        }
        sweep.add_line(format!("gen-tokens {}", lengths.generated));
        sweep
    }

    /// Adds a case for the physical cores, one for all CPUs if cores have SMT siblings, and one for a single NUMA node
    /// if there are several. The placements that these cases name are added too.
    fn add_thread_cases(&self, sweep: &mut SweepText) {
        let cores = self.host.cores().len();
        let cpus = self.host.cpus().len();
        sweep.placements.push(r#"placement "physical" cpus="spread" memory="interleave:all""#.to_owned());
        sweep.add_line(format!(
            "// This machine has {} and {}.",
            text::counted(cores, "core"),
            text::counted(cpus, "CPU")
        ));
        sweep.add_line(format!(r#"case "cores" {{ placement "auto" "physical"; threads {} }}"#, thread_counts(cores)));
        if cpus > cores {
            sweep.add_line(format!(r#"case "smt" {{ threads {cpus} }}"#));
        }
        if self.host.nodes.len() > 1
            && let Some(node) = self.host.nodes.iter().find(|node| node.has_cores_and_memory())
        {
            let id = node.id;
            let threads = thread_counts(node.cores.len());
            sweep.placements.push(format!(r#"placement "one-node" cpus="node:{id}" memory="bind:{id}""#));
            sweep.add_line(format!(r#"case "local" {{ placement "one-node"; threads {threads} }}"#));
        }
    }

    /// Adds an axis that puts none of the model's layers on the GPU, then one, two and three quarters, and then all.
    fn add_gpu_layers_axis(&self, sweep: &mut SweepText) {
        let quarter = self.model.shape.layers.unwrap_or(ASSUMED_LAYERS) / 4;
        sweep.add_line("// A case that does not fit the GPU is recorded as failed, and the rest go on.");
        sweep.add_line(format!("gpu-layers {} \"all\"", axis_values(&[0, quarter, 2 * quarter, 3 * quarter])));
    }

    /// Adds an axis that fills up to half of the model's context: prompt lengths for a server, or depths for a
    /// benchmark program.
    fn add_context_axis(&self, sweep: &mut SweepText) {
        let context = self.model_context().min(self.lengths().context_limit);
        match self.workload {
            SweepWorkload::Synthetic => {
                sweep.add_line("// Each prompt is read afresh.");
                let prompts = [context.div_ceil(16), context.div_ceil(4), context.div_ceil(2)];
                sweep.add_line(format!("prompt-tokens {}", axis_values(&prompts)));
            }
            SweepWorkload::Bench => {
                sweep.add_line("// Tokens that are already in the cache.");
                sweep.add_line(format!("depth {}", axis_values(&[0, context / 8, context / 4, context / 2])));
            }
        }
    }

    /// Adds an axis of the number of requests at once. It is shorter on a small machine, unless the model is on a
    /// running server, which may be on another machine.
    fn add_concurrency_axis(&self, sweep: &mut SweepText) {
        sweep.add_line("// Streams at once.");
        if self.is_small_machine() && self.model.server.is_none() {
            sweep.add_line("concurrency 1 2 4");
        } else {
            sweep.add_line("concurrency 1 2 4 8 16");
        }
    }

    fn is_small_machine(&self) -> bool {
        self.host.cores().len() < SMALL_MACHINE_CORES
    }

    /// Returns the length of the model's context. A header that states 0 says nothing.
    fn model_context(&self) -> u64 {
        self.model.shape.context.filter(|tokens| *tokens > 0).unwrap_or(ASSUMED_CONTEXT)
    }

    /// Returns the machine's usual lengths, shortened if the prompt and the answer would take over half of the model's
    /// context. The long-context template fills the other half.
    fn lengths(&self) -> SweepLengths {
        let usual = if self.is_small_machine() { SMALL_MACHINE_LENGTHS } else { USUAL_LENGTHS };
        let divisor = (2 * (usual.prompt + usual.generated)).div_ceil(self.model_context());
        SweepLengths { prompt: (usual.prompt / divisor).max(1), generated: (usual.generated / divisor).max(1), ..usual }
    }
}

/// Writes a quarter, a half and all of the cores as the values of an axis.
fn thread_counts(cores: usize) -> String {
    let cores = cores as u64;
    axis_values(&[cores.div_ceil(4), cores.div_ceil(2), cores])
}

/// Writes numbers in rising order, separated by spaces. Repeats are dropped, since an axis may not have any.
fn axis_values(numbers: &[u64]) -> String {
    let distinct: BTreeSet<u64> = numbers.iter().copied().collect();
    let words: Vec<String> = distinct.iter().map(u64::to_string).collect();
    words.join(" ")
}
