//! The limits on a plan's size. Cases are counted before any is built, so that a huge plan is refused at once.
//!
//! A layer stack is the blocks of the plan that apply to a case: `defaults`, its phase and perhaps a `case` block.
//!
//! # Sizes of inputs
//!
//! Past a limit, `plan` refuses the input and names the limit. A response past one fails its request.
//!
//! - A plan or host file, and so its longest line: 1 MiB, blocks 6 deep.
//! - A name: 200 bytes.
//! - Variables: 16 deep; 64 KiB for an expanded value, 16 MiB for all variables, and 4 MiB added to the plan by their
//!   uses.
//! - A plan's cases, launches, shards: 200,000; 2,000,000; 10,000.
//! - The values, arguments and notes of a plan's cases, counted once for each case: 256 MiB.
//! - One case in one launch: 1,000,000 requests and 10^9 synthetic tokens, unless it is a
//!   [stream](traffic.md#long-runs); 100 days.
//! - A chain of derived models: 32 steps.
//! - CPU and node numbers: Below 8192.
//! - A suite, with a prompt file counted once for each task that names it: 256 MiB, from a `.json` file of up to 1 GiB.
//! - A trace: 256 MiB, 366 days.
//! - A text to score: 64 MiB.
//! - All suites and scripts of a plan: 512 MiB.
//! - A manifest, a script, a golden: 64 MiB, 16 MiB, 1 GiB.
//! - A file of labels, and the text of the labels that it gives: 256 MiB each.
//! - A listing from the hub, over all its pages: 256 MiB, 1,000 pages; 10 redirects for a request.
//! - A GGUF header: 256 MiB, 65,536 keys.
//! - A response, and one event of its stream: 256 MiB, 16 MiB; 64 MiB for an event once it is parsed.
//! - The memory of an answer beyond 16 KiB and 128 bytes for each token asked for: 4 MiB, and 128 MiB for all answers
//!   of a launch, with what their unfinished events hold beyond 16 KiB each.
//! - The memory of all answers of a launch, under `ulimit -v` or `-d`: A tenth of that limit. Without one, only the
//!   tokens that the plan asks for bound it.
//! - An engine's log: 256 MiB; the rest is counted in the log, and not kept.
//! - A line of `records.jsonl`: 32 MiB.
//! - JSON nesting: 128.
//! - An archive's content: 200 times its size, or 64 MiB if that is more.
//! - A file to import, a map: 256 MiB, 1 MiB; [import.md](maps.md#maps) has the map's time and memory.
//!
//! A badly broken file is not read to its end. A suite or a file of labels is read up to its 50th bad line. A plan is
//! read up to its 1,000th slip, such as a bare `true`, and one of more than 16 KiB up to its first error of KDL syntax.

use std::collections::BTreeMap;

use super::defaults::built_in_default;
use super::layers::LayerStack;
use crate::format::Setting;
use crate::language::{Axis, Diagnostic, Layer, Phase, Plan};
use crate::util::text;

/// The most cases and the most launches that a plan may have.
const MAX_CASES: u64 = 200_000;
const MAX_LAUNCHES: u64 = 2_000_000;

/// The most text that a plan's cases may hold together. Each case has its own copy of its values, `args` and notes.
const MAX_TEXT_BYTES: u64 = 256 << 20;

/// Upper bounds on how many cases and launches a part of a plan has. The counts saturate instead of overflowing.
#[derive(Default)]
struct PlanSize {
    cases: u64,
    launches: u64,
    /// The size of the plan's own text that these cases hold.
    text_bytes: u64,
}

impl PlanSize {
    fn add(&mut self, more: Self) {
        self.cases = self.cases.saturating_add(more.cases);
        self.launches = self.launches.saturating_add(more.launches);
        self.text_bytes = self.text_bytes.saturating_add(more.text_bytes);
    }
}

/// Refuses a plan that is too large. The error points at the first phase that takes it over a limit.
pub fn check_plan_size(plan: &Plan) -> Result<(), Diagnostic> {
    let shared_text_bytes = shared_text_size(plan);
    let mut total = PlanSize::default();
    for phase in &plan.phases {
        total.add(phase_size(plan, phase, shared_text_bytes));
        if total.cases > MAX_CASES || total.launches > MAX_LAUNCHES {
            let PlanSize { cases, launches, .. } = total;
            let message = format!(
                "with this phase the plan has {cases} cases and {launches} launches; \
                 the limits are {MAX_CASES} and {MAX_LAUNCHES}"
            );
            return Err(Diagnostic::error(phase.span, message).help("axes multiply: shorten some, or split the plan"));
        }
        if total.text_bytes > MAX_TEXT_BYTES {
            let message = format!(
                "with this phase the plan's {} cases hold {} of values, arguments and notes; the limit is {}",
                total.cases,
                text::human_size(total.text_bytes),
                text::human_size(MAX_TEXT_BYTES),
            );
            return Err(Diagnostic::error(phase.span, message).help("shorten the longest lines, or split the plan"));
        }
    }
    Ok(())
}

/// Counts a phase's cases and launches by multiplying the lengths of its axes. Skipped cases count too.
/// `shared_text_bytes` is the text that each case gets from outside its phase.
fn phase_size(plan: &Plan, phase: &Phase, shared_text_bytes: u64) -> PlanSize {
    // A `best-of` phase is compiled once for each case that it ranks, and any other phase once.
    let times_compiled = count_ranked_cases(plan, phase).max(1);
    let phase_text_bytes = shared_text_bytes + layer_text_size(&phase.layer);
    let mut size = PlanSize::default();
    for layers in LayerStack::for_phase(&plan.defaults, phase) {
        let (mut cases, mut examples) = (times_compiled, 1);
        for (setting, axis) in multiplying_axes(phase, layers) {
            match &phase.tune {
                // A tuning's points are not listed. Each of its groups has an example of each value.
                Some(line) if !line.per.contains(&setting) => examples += axis.values.len() as u64,
                _ => cases = cases.saturating_mul(axis.values.len().max(1) as u64),
            }
        }
        let cases = cases.saturating_mul(examples);
        let launches = cases.saturating_mul(launches_per_case(layers).unwrap_or(1));
        let case_block = layers.label.and_then(|label| phase.case_blocks.get(label));
        let text_bytes_per_case = phase_text_bytes + case_block.map_or(0, layer_text_size);
        size.add(PlanSize { cases, launches, text_bytes: cases.saturating_mul(text_bytes_per_case) });
    }
    size
}

/// Returns the most text that a case can get from `defaults`, from its engine and from its model.
fn shared_text_size(plan: &Plan) -> u64 {
    let engine_bytes = plan.engines.values().map(|engine| layer_text_size(&engine.layer)).max();
    let model_bytes = plan.models.values().map(|model| text::to_json(&model.notes).len() as u64).max();
    layer_text_size(&plan.defaults) + engine_bytes.unwrap_or(0) + model_bytes.unwrap_or(0)
}

/// Returns the most text that a case can get from one block: its extras, its notes and the longest value of each axis.
fn layer_text_size(layer: &Layer) -> u64 {
    let mut bytes = text::to_json(&(&layer.extras, &layer.notes)).len();
    for axis in layer.axes.values() {
        bytes += axis.values.iter().map(|value| value.as_text().map_or(0, str::len)).max().unwrap_or(0);
    }
    bytes as u64
}

/// Counts the cases among which a `best-of` phase chooses. It is zero for any other phase.
fn count_ranked_cases(plan: &Plan, phase: &Phase) -> u64 {
    let Some(best_of) = &phase.best_of else { return 0 };
    let mut count: u64 = 0;
    for ranked in &plan.phases {
        // Reading the plan has ensured that a ranked phase is not a `best-of` phase itself, so this recursion ends.
        if best_of.phases.contains(&ranked.name) {
            count = count.saturating_add(phase_size(plan, ranked, 0).cases);
        }
    }
    count
}

/// Returns the axes that multiply a phase's cases. A `best-of` phase takes all other settings from its winner, so
/// only its own axes count.
fn multiplying_axes<'p>(phase: &Phase, layers: LayerStack<'p>) -> BTreeMap<Setting, &'p Axis> {
    let mut axes = BTreeMap::new();
    if phase.best_of.is_some() {
        for layer in layers.of_this_phase() {
            for (setting, axis) in &layer.axes {
                axes.insert(*setting, axis);
            }
        }
    } else if let Some(workload) = layers.workload() {
        axes = layers.axes_for(workload);
    }
    axes
}

/// Returns the plan's `launches`, or else the built-in default. Returns `None` if that is not a whole number.
fn launches_per_case(layers: LayerStack<'_>) -> Option<u64> {
    match layers.first_value(Setting::Launches) {
        Some(launches) => launches.as_int(),
        None => built_in_default(Setting::Launches)?.as_int(),
    }
}
