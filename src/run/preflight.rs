//! What can be said about a graph before it runs. This reads headers and lists folders, and starts nothing.
//!
//! # Warnings on a plan
//!
//! - `does-not-fit`: Weights and KV cache exceed the memory that the case may use. A case that may use a GPU is not
//!   judged, and a model with a sliding window only by its weights.
//! - `other-gpus`: `gpus` names a GPU outside an inherited list, which `plan run` refuses, or replaces a list of UUIDs.
//! - `bad-header`, `beyond-training`: The GGUF header is unreadable, or states a shorter context than the case uses.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use super::engine_environment::is_python_engine;
use super::{engine_environment, given_gpus};
use crate::format::{Case, CaseConfig, CaseId, Graph, Host, Lineup, MemoryPolicy, Setting, SettingValue, Warning};
use crate::inputs::InputStore;
use crate::inputs::gguf::ModelShape;
use crate::telemetry;
use crate::util::text;

/// Servers stay loaded side by side only if their weights and caches take at most this share of the available memory.
/// The rest is for their buffers, which are not known beforehand.
const SHARE_OF_MEMORY_FOR_SIDES: f64 = 0.75;

/// What is known of a model without loading it.
struct ModelFacts {
    weight_bytes: u64,
    /// What its header says. This is `None` unless the model is a GGUF file that is on this machine.
    shape: Option<io::Result<ModelShape>>,
}

/// The cases whose model cannot fit in the memory that they may use on this machine, each with the reason.
pub fn cases_that_cannot_fit<'g>(graph: &'g Graph, host: &Host, store: &InputStore<'_>) -> Vec<(&'g Case, String)> {
    let models = facts_by_model(graph, store);
    let has_gpu = !telemetry::describe_machine(host).gpus.is_empty();
    let mut unfit = Vec::new();
    for case in cases_with_known_settings(graph) {
        if let Some(model) = models.get(case.config.model())
            && let Some(reason) = why_it_cannot_fit(&case.config, model, host, has_gpu)
        {
            unfit.push((case, reason));
        }
    }
    unfit
}

/// Lists the `compare` phases whose servers stay loaded side by side: those whose plan says so and, where it does not
/// say, those whose servers use no GPU and fit in this machine's memory together.
pub fn phases_loaded_together(graph: &Graph, host: &Host, has_gpu: bool, store: &InputStore<'_>) -> Vec<String> {
    if graph.questions.is_empty() {
        return Vec::new();
    }
    let models = facts_by_model(graph, store);
    let configs: BTreeMap<CaseId, &CaseConfig> =
        cases_with_known_settings(graph).map(|case| (case.id, &case.config)).collect();
    let fits = |lineup: &Lineup| {
        let launches = lineup.launches.iter().filter_map(|cases| configs.get(cases.first()?).copied());
        fit_side_by_side(&launches.collect::<Vec<_>>(), &models, host, has_gpu)
    };
    let mut phases = Vec::new();
    for question in &graph.questions {
        let Some(comparison) = question.comparison() else { continue };
        let has_servers = cases_with_known_settings(graph)
            .any(|case| case.key.phase == question.phase && case.config.workload.is_served());
        if has_servers && comparison.together.unwrap_or_else(|| comparison.lineups.iter().all(fits)) {
            phases.push(question.phase.clone());
        }
    }
    phases
}

/// Whether the servers that `plan` starts for these launches are known not to get in each other's way.
fn fit_side_by_side(launches: &[&CaseConfig], models: &BTreeMap<&str, ModelFacts>, host: &Host, has_gpu: bool) -> bool {
    let own_servers: Vec<&CaseConfig> = launches.iter().copied().filter(|config| config.remote.is_none()).collect();
    if own_servers.len() < 2 {
        return true;
    }
    let mut needed_bytes: u64 = 0;
    let mut available_bytes = telemetry::pressure::available_bytes().unwrap_or(0);
    for config in own_servers {
        let Some(model) = models.get(config.model()).filter(|_| !may_use_gpu(config, has_gpu)) else { return false };
        needed_bytes = needed_bytes.saturating_add(model.weight_bytes).saturating_add(kv_cache_bytes(config, model));
        if let MemoryPolicy::Bind(nodes) = &config.binding.memory {
            available_bytes = available_bytes.min(host.memory_of(nodes).unwrap_or(0));
        }
    }
    needed_bytes as f64 <= SHARE_OF_MEMORY_FOR_SIDES * available_bytes as f64
}

/// Returns the warnings for a run of the graph on this machine, and in this environment.
pub fn warnings(graph: &Graph, host: &Host, store: &InputStore<'_>) -> Vec<Warning> {
    let machine = telemetry::describe_machine(host);
    let configs: Vec<&CaseConfig> = graph.cases.iter().flat_map(Case::configs).collect();
    let mut warnings = model_warnings(graph, host, !machine.gpus.is_empty(), store);
    warnings.extend(engine_environment::dropped_variables_warning(&configs));
    warnings.extend(given_gpus::unchecked_list_warning(&configs));
    warnings
}

/// Warns if a run of the whole graph would be refused here, because a case names a GPU that `plan` was not given.
pub fn refused_gpus_warning(graph: &Graph, host: &Host) -> Option<Warning> {
    let configs: Vec<&CaseConfig> = graph.cases.iter().flat_map(Case::configs).collect();
    let refusal = given_gpus::require_within_given(&configs, &telemetry::describe_machine(host)).err()?;
    Some(Warning::new("other-gpus", refusal.message))
}

/// Warns, once each, of a model that cannot fit, has a bad header, or is used beyond the context it was trained for.
/// `has_gpu` says whether the host is known to have a GPU.
pub fn model_warnings(graph: &Graph, host: &Host, has_gpu: bool, store: &InputStore<'_>) -> Vec<Warning> {
    let models = facts_by_model(graph, store);
    let mut warnings = BTreeSet::new();
    for case in cases_with_known_settings(graph) {
        let name = case.config.model();
        let Some(model) = models.get(name) else { continue };
        if let Some(reason) = why_it_cannot_fit(&case.config, model, host, has_gpu) {
            warnings.insert(Warning::new("does-not-fit", reason));
        }
        match &model.shape {
            Some(Err(cause)) => {
                warnings.insert(Warning::new("bad-header", format!("model `{name}` is not readable as GGUF: {cause}")));
            }
            Some(Ok(ModelShape { context: Some(trained), .. })) if sequence_tokens(&case.config) > *trained => {
                let message = format!("a case uses more than the {trained} tokens that model `{name}` was trained for");
                warnings.insert(Warning::new("beyond-training", message));
            }
            _ => {}
        }
    }
    Vec::from_iter(warnings)
}

/// The cases that the plan does not skip, apart from `best-of` cases. A `best-of` case is one that has a `choice`, and
/// its settings are not known until its winner has been chosen.
fn cases_with_known_settings(graph: &Graph) -> impl Iterator<Item = &Case> {
    graph.cases.iter().filter(|case| case.skipped.is_none() && case.choice.is_none())
}

/// Finds the size and reads the header of each model that the cases use. A model whose path is unknown is left out.
fn facts_by_model<'g>(graph: &'g Graph, store: &InputStore<'_>) -> BTreeMap<&'g str, ModelFacts> {
    let names: BTreeSet<&str> = cases_with_known_settings(graph).map(|case| case.config.model()).collect();
    let mut facts = BTreeMap::new();
    for name in names {
        // This only works out where the files belong. A model that has yet to be downloaded or derived is not there.
        let Ok(model) = store.locate_model(name, &graph.pins) else { continue };
        let weight_bytes = match graph.pins.models.get(name) {
            Some(pin) => pin.size(),
            None => model.files.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum(),
        };
        // The entry is the path that an engine is given: the model's only file, its first shard or its folder.
        let entry_path = Path::new(&model.entry);
        let is_gguf_on_disk = model.entry.ends_with(".gguf") && entry_path.exists();
        let shape = if is_gguf_on_disk { Some(ModelShape::read(entry_path)) } else { None };
        facts.insert(name, ModelFacts { weight_bytes, shape });
    }
    facts
}

/// The most tokens that one sequence puts in the KV cache: its context, or for a benchmark its longest test.
fn sequence_tokens(config: &CaseConfig) -> u64 {
    let settings = &config.settings;
    if let Some(context) = settings.int(Setting::Context) {
        return context;
    }
    // A benchmark runs its prompt test and its generation test apart, each on top of `depth`, so they do not add up.
    let longest_test = settings.int_or_zero(Setting::PromptTokens).max(settings.int_or_zero(Setting::GenTokens));
    settings.int_or_zero(Setting::Depth).saturating_add(longest_test)
}

/// Returns a message if the weights and the KV cache exceed the memory that the case may use. Returns `None` if they
/// fit, or if that cannot be known.
fn why_it_cannot_fit(config: &CaseConfig, model: &ModelFacts, host: &Host, has_gpu: bool) -> Option<String> {
    if may_use_gpu(config, has_gpu) {
        // How much of the model would be on a GPU is not known here.
        return None;
    }
    let (available_bytes, memory_name) = match &config.binding.memory {
        MemoryPolicy::Bind(nodes) => (host.memory_of(nodes)?, format!("node {nodes}")),
        _ => (host.memory_bytes?, "the host".to_owned()),
    };
    let cache_bytes = kv_cache_bytes(config, model);
    if model.weight_bytes.saturating_add(cache_bytes) <= available_bytes {
        return None;
    }
    let mut needs = format!("{} of weights", text::human_size(model.weight_bytes));
    if cache_bytes > 0 {
        needs += &format!(" and about {} of KV cache", text::human_size(cache_bytes));
    }
    let available = text::human_size(available_bytes);
    Some(format!("model `{}` cannot fit in memory: it has {needs}, and {memory_name} has {available}", config.model()))
}

/// Whether the engine may put some of the model on a GPU. Unless a case says otherwise, an engine takes one that it
/// finds.
fn may_use_gpu(config: &CaseConfig, has_gpu: bool) -> bool {
    if let Some(layers) = config.settings.get(Setting::GpuLayers) {
        return *layers != SettingValue::Int(0);
    }
    // Python engines are made for accelerators, among which are kinds that `plan` does not detect.
    has_gpu || is_python_engine(config) || config.settings.get(Setting::MemoryFraction).is_some()
}

/// Estimates the KV cache of all slots together. It is 0 if the model's header does not give its shape.
fn kv_cache_bytes(config: &CaseConfig, model: &ModelFacts) -> u64 {
    let Some(Ok(ModelShape { kv_values: Some((k_values_per_token, v_values_per_token)), .. })) = model.shape else {
        return 0;
    };
    let tokens = sequence_tokens(config) as f64 * config.settings.int(Setting::Slots).unwrap_or(1) as f64;
    let k_bits = k_values_per_token as f64 * bits_per_value(config.settings.kv_type(Setting::KvCacheK));
    let v_bits = v_values_per_token as f64 * bits_per_value(config.settings.kv_type(Setting::KvCacheV));
    (tokens * (k_bits + v_bits) / 8.0) as u64
}

/// Estimates the bits that one value of the KV cache takes, from the first number in the name of its type, such as the
/// 8 of `q8_0`. The default type has 16.
fn bits_per_value(kv_type: Option<&str>) -> f64 {
    let mut numbers = kv_type.unwrap_or("f16").split(|letter: char| !letter.is_ascii_digit());
    match numbers.find_map(|digits| digits.parse::<f64>().ok()) {
        // A quantised type has a scale for each block of values, which adds about half a bit to each.
        Some(bits) if bits < 16.0 => bits + 0.5,
        Some(bits) => bits,
        None => 16.0,
    }
}
