//! The space of a `tune` phase: its axes, its groups, and the draft of any one of its points.

use super::draft::CaseDraft;
use super::expand;
use super::layers::LayerStack;
use super::sources::Sources;
use crate::format::setting::{SettingRole, SettingScope, ValueType};
use crate::format::{Point, Setting, SettingValue, Settings, TunedAxis, TuningRole, Workload};
use crate::language::{Axis, Diagnostic, Diagnostics, Phase, TuneLine};

/// What a check of answers sends: a few short prompts, whose answers are long enough to tell prose from garbage.
const CHECK_OF_ANSWERS: [(Setting, u64); 4] =
    [(Setting::PromptTokens, 32), (Setting::GenTokens, 24), (Setting::Repetitions, 4), (Setting::Warmup, 0)];

/// The settings of requests that a check of answers keeps, since the server may not answer without them.
const KEPT_FOR_ANSWERS: [Setting; 3] = [Setting::Api, Setting::Tokenizer, Setting::RequestTimeout];

pub struct TuneSpace<'p> {
    sources: Sources<'p>,
    phase: &'p Phase,
    /// There is one for each `case` block, or a single one.
    stacks: Vec<LayerStack<'p>>,
    workload: Workload,
    unused_settings: &'static [Setting],
    pub axes: Vec<TunedAxis>,
    /// The point that has the first value of each axis, as the plan writes them.
    pub first_point: Point,
    /// Each combination of the settings in `per=`.
    pub groups: Vec<Settings>,
}

impl<'p> TuneSpace<'p> {
    /// Returns `None` if the phase has an error, which is reported.
    pub fn new(sources: Sources<'p>, phase: &'p Phase, line: &TuneLine, diagnostics: &mut Diagnostics) -> Option<Self> {
        let errors_before = diagnostics.errors_raised();
        let stacks = LayerStack::for_phase(&sources.plan.defaults, phase);
        let checked: Vec<_> = stacks.iter().map(|layers| expand::check_layers(phase, *layers, diagnostics)).collect();
        let (workload, unused_settings) = checked[0]?;
        if stacks.iter().any(|layers| layers.has_errors()) {
            return None;
        }
        let shared_axes = stacks[0].without_case_block().axes_for(workload);
        let (axes, first_point, groups) = (Vec::new(), Point::new(), vec![Settings::default()]);
        let mut space = Self { sources, phase, stacks, workload, unused_settings, axes, first_point, groups };

        if space.stacks.len() > 1 {
            let labels = phase.case_blocks.keys().map(|label| SettingValue::from(label.as_str())).collect();
            space.axes.push(TunedAxis { name: TunedAxis::CASE_LABELS.to_owned(), values: labels, is_ordered: false });
            space.first_point.push(0);
        }
        for (setting, axis) in &shared_axes {
            if line.per.contains(setting) {
                space.groups = expand::with_each_value(space.groups, *setting, &axis.values);
            } else if axis.values.len() > 1 {
                space.add_axis(*setting, axis);
            }
        }
        for (setting, axis) in phase.case_blocks.values().flat_map(|block| &block.axes) {
            let is_an_axis = shared_axes.get(setting).is_some_and(|shared| shared.values.len() > 1);
            if axis.values.len() > 1 || is_an_axis || line.per.contains(setting) {
                let message = format!("in a `tune` phase, a `case` cannot vary or replace the axis `{setting}`");
                let help = "give the axis its values in the phase, and use `skip` to leave out combinations";
                diagnostics.push(Diagnostic::error(axis.span, message).help(help));
            }
        }
        if space.stacks.iter().any(|layers| layers.workload() != Some(workload)) {
            let error = Diagnostic::error(line.span, "the cases of a `tune` phase must have one workload");
            diagnostics.push(error.help("give each workload its own phase"));
        }
        if space.axes.is_empty() && diagnostics.errors_raised() == errors_before {
            let error = Diagnostic::error(line.span, format!("phase `{}` has nothing to tune", phase.name));
            diagnostics.push(error.help("give a setting several values, as in threads 4 8 16"));
        }
        (diagnostics.errors_raised() == errors_before).then_some(space)
    }

    fn add_axis(&mut self, setting: Setting, axis: &Axis) {
        let is_ordered = matches!(setting.info().ty, ValueType::Int(..) | ValueType::Number(..) | ValueType::Layers);
        let mut values = axis.values.clone();
        if is_ordered {
            // The only amount that is no number is `all`.
            let amount = |value: &SettingValue| value.as_number().unwrap_or(f64::INFINITY);
            values.sort_by(|a, b| amount(a).total_cmp(&amount(b)));
        }
        self.first_point.push(values.iter().position(|value| *value == axis.values[0]).unwrap_or(0));
        self.axes.push(TunedAxis { name: setting.name().to_owned(), values, is_ordered });
    }

    pub fn is_axis(&self, setting: Setting) -> bool {
        self.axes.iter().any(|axis| axis.name == setting.name())
    }

    /// Returns the draft of a point, which the space must contain.
    pub fn draft_at(&self, group: &Settings, point: &Point, role: TuningRole) -> CaseDraft<'p> {
        let layers = self.stacks[if self.stacks.len() > 1 { point[0] } else { 0 }];
        let mut draft = self.draft_of_first_values(layers, group, role);
        for (axis, position) in self.axes.iter().zip(point) {
            if let Some(setting) = Setting::named(&axis.name) {
                draft.settings.set(setting, axis.values[*position].clone());
            }
        }
        self.finish(draft)
    }

    /// Returns the draft that leaves to the engine whatever the space varies, or `None` if that is a point of the space.
    pub fn draft_of_defaults(&self, group: &Settings, role: TuningRole) -> Option<CaseDraft<'p>> {
        let has_case_axis = self.stacks.len() > 1;
        let layers = if has_case_axis { self.stacks[0].without_case_block() } else { self.stacks[0] };
        let mut draft = self.draft_of_first_values(layers, group, role);
        let mut left_to_engine = Setting::ALL.to_vec();
        left_to_engine.retain(|setting| self.is_axis(*setting) && has_default_of_engine(*setting));
        for setting in &left_to_engine {
            draft.settings.remove(*setting);
        }
        let is_a_point = self.workload == Workload::Command || (left_to_engine.is_empty() && !has_case_axis);
        (!is_a_point).then(|| self.finish(draft))
    }

    fn draft_of_first_values(&self, layers: LayerStack<'p>, group: &Settings, role: TuningRole) -> CaseDraft<'p> {
        let mut settings = Settings::default();
        for (setting, axis) in layers.axes_for(self.workload) {
            if let Some(value) = group.get(setting).or(axis.values.first())
                && !self.unused_settings.contains(&setting)
            {
                settings.set(setting, value.clone());
            }
        }
        CaseDraft { tuning: Some(role), ..CaseDraft::new(self.phase, layers, self.workload, settings) }
    }

    fn finish(&self, mut draft: CaseDraft<'p>) -> CaseDraft<'p> {
        if draft.tuning != Some(TuningRole::Answers) {
            expand::apply_skips(self.sources, self.phase, std::slice::from_mut(&mut draft));
            return draft;
        }
        let is_kept = |setting: Setting| {
            let info = setting.info();
            let is_of_server = info.scope == SettingScope::Launch && info.workloads.contains(&Workload::Synthetic);
            is_of_server || KEPT_FOR_ANSWERS.contains(&setting)
        };
        draft.settings = draft.settings.filtered(is_kept);
        draft.workload = Workload::Synthetic;
        draft.settings.set(Setting::Workload, "synthetic".into());
        for (setting, number) in CHECK_OF_ANSWERS {
            draft.settings.set(setting, SettingValue::Int(number));
        }
        draft
    }
}

/// Whether leaving a setting out lets the engine, or the system that it runs on, choose.
fn has_default_of_engine(setting: Setting) -> bool {
    setting.info().role == SettingRole::Engine || matches!(setting, Setting::Placement | Setting::Gpus)
}
