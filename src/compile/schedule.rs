//! The steps of a graph: first preparing each input, then each phase's launches.
//!
//! A launch is one fresh engine process. A block has one launch of every case, in an order that is shuffled by the
//! plan's seed, so that a drift in the machine's speed falls on all cases alike.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use smallvec::SmallVec;

use crate::format::setting::SettingScope;
use crate::format::{Case, CaseId, GraphStep, InputName, Question, Setting, StepAction};
use crate::language::{ModelSource, Plan, made_from};
use crate::util::{SeededRandom, Sha256, grouped};

/// Returns all steps in their order of execution. In `inputs`, each input must come after those that it is made from.
/// In `cases`, those of one phase must be next to each other.
pub fn build_steps(plan: &Plan, inputs: &[InputName], cases: &[Case], questions: &[Question]) -> Vec<GraphStep> {
    let mut schedule = StepSchedule::default();
    for input in inputs {
        schedule.add_preparation(plan, input);
    }

    for all_cases in cases.chunk_by(|case, next| case.key.phase == next.key.phase) {
        let phase = &all_cases[0].key.phase;
        let phase_cases: &[&Case] = &Vec::from_iter(all_cases.iter().filter(|case| case.skipped.is_none()));
        if questions.iter().any(|question| question.phase == *phase) {
            schedule.add_question(phase, phase_cases);
            continue;
        }
        if phase_cases.is_empty() {
            continue;
        }
        // The first case's `order` decides for its whole phase.
        let finishes_each_model_first = phase_cases[0].config.settings.is(Setting::Order, "by-model");
        if finishes_each_model_first {
            for model_cases in grouped(phase_cases.iter().copied(), |case| case.config.model()) {
                schedule.add_blocks(plan.seed, &model_cases);
            }
        } else {
            schedule.add_blocks(plan.seed, phase_cases);
        }
    }
    schedule.steps
}

/// The steps so far. A step names the earlier steps that it needs by their positions in `steps`, and the maps hold
/// such positions.
#[derive(Default)]
struct StepSchedule {
    steps: Vec<GraphStep>,
    /// The step that checks each input against its pin.
    integrity_steps: BTreeMap<InputName, usize>,
    /// The latest step that measures each case.
    last_measure_steps: HashMap<CaseId, usize>,
    /// The step that chooses the winner of each `best-of` case.
    select_steps: HashMap<CaseId, usize>,
    /// The number of launches so far, which is also the number that the next launch gets.
    launch_count: u32,
}

impl StepSchedule {
    /// Appends a step, and returns its position.
    fn add_step(&mut self, action: StepAction, needs: Vec<usize>) -> usize {
        self.steps.push(GraphStep { action, needs: SmallVec::from_slice(&needs) });
        self.steps.len() - 1
    }

    /// Returns the positions of the steps that check these inputs against their pins.
    fn integrity_steps_of<'i>(&self, inputs: impl IntoIterator<Item = &'i InputName>) -> Vec<usize> {
        let mut steps = Vec::new();
        for input in inputs {
            if let Some(step) = self.integrity_steps.get(input) {
                steps.push(*step);
            }
        }
        steps
    }

    /// Adds a step that fetches or derives the input, if it needs either, and then a step that checks it.
    fn add_preparation(&mut self, plan: &Plan, input: &InputName) {
        let source_checks = self.integrity_steps_of(&made_from(plan, input));
        let needs = if is_downloaded(plan, input) {
            vec![self.add_step(StepAction::Fetch { item: input.clone() }, source_checks)]
        } else if !source_checks.is_empty() {
            // Only a derived model is made from other inputs.
            vec![self.add_step(StepAction::Derive { item: input.clone() }, source_checks)]
        } else {
            Vec::new()
        };
        let integrity_step = self.add_step(StepAction::Integrity { item: input.clone() }, needs);
        self.integrity_steps.insert(input.clone(), integrity_step);
    }

    /// Adds blocks until each case has had all its launches. `cases` are of one phase, and there is at least one.
    fn add_blocks(&mut self, seed: u64, cases: &[&Case]) {
        let phase_name = &cases[0].key.phase;
        // The cases of a group are all measured in the same launch.
        let mut groups = grouped(cases.iter().copied(), |case| launch_key(case));
        for block in 0_u32.. {
            // A case drops out once it has had all its launches.
            for group in &mut groups {
                group.retain(|case| planned_launches(case) > block);
            }
            groups.retain(|group| !group.is_empty());
            if groups.is_empty() {
                break;
            }

            // A plan must keep its order from one release to the next. So neither this tuple, which seeds the random
            // numbers, nor the sequence of the shuffles below may change.
            let mut random = SeededRandom::new(&("order", seed, phase_name, block));
            let mut shuffled_groups = groups.clone();
            random.shuffle(&mut shuffled_groups);
            for mut group in shuffled_groups {
                let launch_step = self.add_launch(&group, block);
                random.shuffle(&mut group);
                for case in group {
                    let measure_step = self.add_step(StepAction::Measure { case: case.id }, vec![launch_step]);
                    self.last_measure_steps.insert(case.id, measure_step);
                }
            }
        }
    }

    /// Returns the positions of the steps that check the inputs of these cases.
    fn integrity_steps_for(&self, cases: &[&Case]) -> Vec<usize> {
        let mut inputs = BTreeSet::new();
        for case in cases {
            for config in case.configs() {
                inputs.extend(config.inputs());
            }
        }
        self.integrity_steps_of(&inputs)
    }

    /// Adds the one step of a phase whose launches depend on what they measure.
    fn add_question(&mut self, phase: &str, cases: &[&Case]) {
        let step = self.add_step(StepAction::Ask { phase: phase.to_owned() }, self.integrity_steps_for(cases));
        for case in cases {
            self.last_measure_steps.insert(case.id, step);
        }
    }

    /// Adds the step that starts the engine for a group of cases, and returns its position.
    fn add_launch(&mut self, group: &[&Case], block: u32) -> usize {
        let mut needs = self.integrity_steps_for(group);
        // A `best-of` case is always alone in its group.
        if let Some(select_step) = self.ensure_select_step(group[0]) {
            needs.push(select_step);
        }

        let launch = self.launch_count;
        self.launch_count += 1;
        self.add_step(StepAction::Launch { launch, block }, needs)
    }

    /// Returns the step that chooses the winner of a `best-of` case, and adds that step if this is the case's first
    /// launch. Returns `None` for any other case.
    fn ensure_select_step(&mut self, case: &Case) -> Option<usize> {
        let choice = case.choice.as_ref()?;
        if let Some(select_step) = self.select_steps.get(&case.id) {
            return Some(*select_step);
        }
        let mut needs = Vec::new();
        for candidate in &choice.candidates {
            if let Some(measure_step) = self.last_measure_steps.get(&candidate.source) {
                needs.push(*measure_step);
            }
        }
        let select_step = self.add_step(StepAction::Select { case: case.id }, needs);
        self.select_steps.insert(case.id, select_step);
        Some(select_step)
    }
}

/// Whether the input is an engine that `plan` fetches, or a model from the hub.
fn is_downloaded(plan: &Plan, input: &InputName) -> bool {
    match input {
        InputName::Engine(name) => plan.engines.get(name).is_some_and(|engine| engine.source.is_fetched()),
        InputName::Model(name) => match plan.models.get(name).map(|model| &model.source) {
            Some(ModelSource::Hub { .. }) => true,
            Some(ModelSource::Local { .. } | ModelSource::Derived { .. } | ModelSource::Running { .. }) | None => false,
        },
        InputName::Suite(_) | InputName::Trace(_) | InputName::Text(_) => false,
    }
}

fn planned_launches(case: &Case) -> u32 {
    case.config.settings.int_or_zero(Setting::Launches) as u32
}

/// Returns a digest that is equal for cases that share their launches: served cases that differ only in the settings
/// of their requests. Any other case, and any `best-of` case, has a digest of its own.
pub fn launch_key(case: &Case) -> Sha256 {
    let config = &case.config;
    if !config.workload.is_served() || case.choice.is_some() {
        return case.id.0;
    }
    let launch_settings = config.settings.filtered(|setting| setting.info().scope == SettingScope::Launch);
    // Do not change what is in this tuple. The digest is not stored, but it decides which cases share a launch in the
    // steps of a stored graph.
    Sha256::of_json(&(launch_settings, &config.command, &config.secret_env))
}
