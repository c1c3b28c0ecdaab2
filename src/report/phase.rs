//! A phase as every format shows it: what its cases share, and the axes that tell them apart.
//!
//! A case has two sets of settings. `case.key.settings` are those that the plan set, and `case.settings` also has the
//! defaults filled in. A row is the position of a case in [`PhaseView::cases`].

use std::collections::{BTreeSet, HashMap};

use super::contents::{Report, ReportedCase};
use crate::format::{Setting, SettingValue, Settings};
use crate::metrics::ReportedObservation;
use crate::util::{grouped, text};

/// The most axes by which a case is labelled. More would push a table's figures out of sight.
const MAX_AXES: usize = 6;

/// The axes whose values are names, and so can be understood without the axis's own name.
const AXES_OF_NAMES: [&str; 5] = ["run", "hardware", "case", "engine", "model"];

/// The settings that change what is asked of the engine, as against how the engine does it.
const AXES_OF_WORK: [&str; 7] = ["context", "depth", "prompt-tokens", "gen-tokens", "concurrency", "rate", "speed"];

const AXES_OF_LOAD: [&str; 3] = ["rate", "concurrency", "speed"];

/// Cases that are shown together. They are usually those of one phase, from every run that has a phase of that name.
pub struct PhaseView<'a> {
    /// The name of the first case's phase.
    pub name: &'a str,
    pub cases: Vec<&'a ReportedCase>,
    pub axes: Vec<PhaseAxis>,
}

/// Something in which the cases differ: a setting, or their run, hardware or name.
pub struct PhaseAxis {
    pub name: String,
    /// The value of each row, or `None` where the case has none.
    pub values: Vec<Option<SettingValue>>,
}

/// Cases that differ only along one numeric axis.
pub struct CaseLine<'a> {
    /// The values that the cases share on the other axes, such as `qwen, batch=512`.
    pub name: String,
    /// The cases, in rising order of their values on the axis.
    pub members: Vec<CaseOnLine<'a>>,
}

#[derive(Clone, Copy)]
pub struct CaseOnLine<'a> {
    pub case: &'a ReportedCase,
    /// The case's value on the axis along which the line runs.
    pub axis_value: f64,
}

/// Splits a report's cases into phases, in the order in which the phases first appear.
pub fn split_into_phases(report: &Report) -> Vec<PhaseView<'_>> {
    let mut phases = Vec::new();
    for cases in grouped(report.tabled_cases(), |case| case.phase.clone()) {
        phases.push(PhaseView::new(report, cases));
    }
    phases
}

impl<'a> PhaseView<'a> {
    /// Finds the axes that tell these cases apart. There must be at least one case.
    pub fn new(report: &Report, cases: Vec<&'a ReportedCase>) -> Self {
        let mut axes = Vec::new();
        if cases.iter().any(|case| case.run != cases[0].run) {
            axes.push(run_axis(report, &cases));
        }
        // An imported case may have a setting named `hardware`, which then serves as the axis.
        let hardware_is_a_setting = cases[0].settings.by_name("hardware").is_some();
        if hardware_varies_within_a_run(&cases) && !hardware_is_a_setting {
            axes.push(hardware_axis(&cases));
        }
        for setting_name in settings_that_are_axes(&cases) {
            axes.push(setting_axis(setting_name, &cases));
        }
        // Cases can differ in `args` or `env` alone, and then only their names tell them apart. The names also say
        // which of a tuning's cases is the winner.
        if !axes_tell_rows_apart(&axes, cases.len()) || cases[0].key.tuning.is_some() {
            axes.insert(0, case_name_axis(&cases));
        }
        Self { name: &cases[0].phase, cases, axes }
    }

    /// Describes what the plan set alike for all the cases, such as `workload=bench threads=8`. It reads only the
    /// first case, since a setting of the plan that differs between the cases is an axis.
    pub fn describe_shared_settings(&self) -> String {
        let key = &self.cases[0].key;
        let mut words = Vec::new();
        if let Some(best_of) = &key.best_of {
            words.push(format!("best of {} by {}", best_of.phases.join(", "), best_of.metric));
        }
        for name in Settings::names([&key.settings]) {
            if !self.has_axis(name)
                && let Some(value) = key.settings.by_name(name)
            {
                words.push(format!("{name}={value}"));
            }
        }
        words.extend(threads_chosen_by_engine(&self.cases));
        // A capacity search has the figures of the load that it chose, which is in no key.
        if let Some(name) = self.cases[0].origin.searched.as_deref().filter(|name| !self.has_axis(name)) {
            let value = self.cases[0].settings.by_name(name);
            words.extend(value.map(|value| format!("{name}={value}")));
            if self.cases[0].capacity.is_some_and(|bounds| bounds.low.is_none()) {
                words.push("(a load that was not shown to hold)".to_owned());
            }
        }
        words.join(" ")
    }

    pub fn has_axis(&self, name: &str) -> bool {
        self.axes.iter().any(|axis| axis.name == name)
    }

    /// Returns the axes of this name. There can be two, since an imported setting may itself be called `run`, say.
    pub fn axes_named(&self, name: &str) -> Vec<&PhaseAxis> {
        self.axes.iter().filter(|axis| axis.name == name).collect()
    }

    /// Returns the axis on which the load varies, if there is one.
    pub fn load_axis(&self) -> Option<&PhaseAxis> {
        self.axes.iter().find(|axis| AXES_OF_LOAD.contains(&axis.name.as_str()) && axis.is_numeric())
    }

    /// Sorts the cases into lines along an axis. It leaves out those that have no number on that axis.
    pub fn lines_along(&self, x_axis: &PhaseAxis) -> Vec<CaseLine<'a>> {
        let independent_axes = Vec::from_iter(self.axes.iter().filter(|axis| !axis.moves_along_with(x_axis)));
        let mut named_members = Vec::new();
        for (row, case) in self.cases.iter().enumerate() {
            if let Some(axis_value) = x_axis.number_at(row) {
                named_members.push((label_by_axes(&independent_axes, row), CaseOnLine { case, axis_value }));
            }
        }

        let mut lines = Vec::new();
        for same_name in grouped(named_members, |(name, _)| name.clone()) {
            let mut members = Vec::from_iter(same_name.iter().map(|(_, member)| *member));
            members.sort_by(|a, b| a.axis_value.total_cmp(&b.axis_value));
            lines.push(CaseLine { name: same_name[0].0.clone(), members });
        }
        lines
    }

    /// Returns whether a case's values on all the axes would be too many to read.
    pub fn has_too_many_axes(&self) -> bool {
        self.axes.len() > MAX_AXES
    }

    /// Labels a row by its values on all the axes, such as `qwen, threads=8`.
    pub fn label_by_all_axes(&self, row: usize) -> String {
        let axes: Vec<&PhaseAxis> = self.axes.iter().collect();
        label_by_axes(&axes, row)
    }

    /// Labels a row by its run, if there are several, and by the name that its case has within the phase.
    pub fn label_by_name(&self, row: usize) -> String {
        let case = self.cases[row];
        let run = label_by_axes(&self.axes_named("run"), row);
        let name = name_within_phase(case).unwrap_or(&case.name);
        format!("{run} {name}").trim().to_owned()
    }
}

impl PhaseAxis {
    /// Returns whether every value that the axis has is a number.
    pub fn is_numeric(&self) -> bool {
        self.values.iter().flatten().all(|value| value.as_number().is_some())
    }

    /// Returns whether the axis is a length or a load, and so changes what is asked of the engine.
    pub fn changes_work(&self) -> bool {
        self.is_numeric() && AXES_OF_WORK.contains(&self.name.as_str())
    }

    /// Returns whether the axis is numeric and has one value for each value of `leader`, as a micro-batch may for its batch.
    pub fn moves_along_with(&self, leader: &Self) -> bool {
        if !self.is_numeric() {
            return false;
        }
        // A change in a length or a load must not be passed off as the effect of a setting such as threads.
        if self.changes_work() && !leader.changes_work() {
            return false;
        }
        let mut value_by_leader_value = HashMap::new();
        for (leader_value, value) in leader.values.iter().zip(&self.values) {
            // The leader's value may be a float, which cannot be a key, so its JSON stands in for it.
            let first_value = *value_by_leader_value.entry(text::to_json(leader_value)).or_insert(value);
            if first_value != value {
                return false;
            }
        }
        true
    }

    /// Returns a row's value, or `None` if the row has no value or it is not a number. An import leaves out a depth of 0.
    pub fn number_at(&self, row: usize) -> Option<f64> {
        match &self.values[row] {
            Some(value) => value.as_number(),
            None => (self.name == "depth").then_some(0.0),
        }
    }
}

/// Labels a row by its values on the given axes, such as `qwen, threads=8`. It is empty if the row has no value.
pub fn label_by_axes(axes: &[&PhaseAxis], row: usize) -> String {
    let mut words = Vec::new();
    for axis in axes {
        match &axis.values[row] {
            Some(SettingValue::Text(name)) if AXES_OF_NAMES.contains(&axis.name.as_str()) => words.push(name.clone()),
            Some(value) => words.push(format!("{}={value}", axis.name)),
            None => {}
        }
    }
    words.join(", ")
}

/// Returns whether two cases of the same run were measured on different hardware, as those of shards can be.
fn hardware_varies_within_a_run(cases: &[&ReportedCase]) -> bool {
    let mut first_hardware_by_run = HashMap::new();
    for case in cases {
        let first_hardware = *first_hardware_by_run.entry(case.run).or_insert(&case.hardware);
        if case.hardware != *first_hardware {
            return true;
        }
    }
    false
}

/// Returns the settings that differ between the cases because the plan varied them.
///
/// A setting that only follows from others, such as a default context, is left out.
fn settings_that_are_axes<'a>(cases: &[&'a ReportedCase]) -> Vec<&'a str> {
    let mut varying = Settings::varying(cases.iter().map(|case| &case.settings));
    // A winner's key does not list the settings that won.
    let has_a_winner = cases.iter().any(|case| case.key.best_of.is_some() || case.key.tuning.is_some());
    if !has_a_winner {
        let mut set_by_plan = Settings::names(cases.iter().map(|case| &case.key.settings));
        set_by_plan.extend(cases.iter().filter_map(|case| case.origin.searched.as_deref()));
        varying.retain(|name| set_by_plan.contains(name));
    }
    varying
}

/// Returns whether no two rows have the same values on all the axes.
fn axes_tell_rows_apart(axes: &[PhaseAxis], row_count: usize) -> bool {
    let mut distinct_rows = BTreeSet::new();
    for row in 0..row_count {
        let mut values = Vec::new();
        for axis in axes {
            values.push(&axis.values[row]);
        }
        // A value may be a float, which a set cannot hold, so its JSON stands in for it.
        distinct_rows.insert(text::to_json(&values));
    }
    distinct_rows.len() == row_count
}

fn run_axis(report: &Report, cases: &[&ReportedCase]) -> PhaseAxis {
    let mut values = Vec::new();
    for case in cases {
        let run_label = report.runs[case.run].label.as_str();
        values.push(Some(SettingValue::from(run_label)));
    }
    PhaseAxis { name: "run".to_owned(), values }
}

fn hardware_axis(cases: &[&ReportedCase]) -> PhaseAxis {
    let mut values = Vec::new();
    for case in cases {
        values.push(case.hardware.as_deref().map(SettingValue::from));
    }
    PhaseAxis { name: "hardware".to_owned(), values }
}

fn setting_axis(setting_name: &str, cases: &[&ReportedCase]) -> PhaseAxis {
    let mut values = Vec::new();
    for case in cases {
        values.push(case.settings.by_name(setting_name).cloned());
    }
    PhaseAxis { name: setting_name.to_owned(), values }
}

/// Returns an axis with the label that the plan gave each case, or with its full name if it has no label.
fn case_name_axis(cases: &[&ReportedCase]) -> PhaseAxis {
    let mut values = Vec::new();
    for case in cases {
        let name = label_in_plan(case).unwrap_or(&case.name);
        values.push(Some(SettingValue::from(name)));
    }
    PhaseAxis { name: "case".to_owned(), values }
}

/// Returns `fast` for a case named `phase/fast/threads=8`, and `None` for one named `phase/threads=8`.
fn label_in_plan(case: &ReportedCase) -> Option<&str> {
    let first_segment = name_within_phase(case)?.split('/').next()?;
    if first_segment.contains('=') {
        return None;
    }
    Some(first_segment)
}

/// Returns a case's name without the leading `phase/`, or `None` if it does not start with that.
fn name_within_phase(case: &ReportedCase) -> Option<&str> {
    case.name.strip_prefix(case.phase.as_str())?.strip_prefix('/')
}

/// Returns a word such as `threads=8` if the plan left the threads to the engine, and it was seen to take as many in
/// every case that has figures.
pub fn threads_chosen_by_engine(cases: &[&ReportedCase]) -> Option<String> {
    if cases.iter().any(|case| case.settings.get(Setting::Threads).is_some()) {
        return None;
    }
    let threads_of = |case: &&ReportedCase| match &case.observed {
        ReportedObservation::Observed(observed) => observed.threads,
        ReportedObservation::Stated(_) => None,
    };
    let with_figures = cases.iter().filter(|case| !case.metrics.is_empty());
    match grouped(with_figures.map(threads_of), |threads| *threads).as_slice() {
        [same_threads] => Some(format!("threads={}", same_threads[0]?)),
        _ => None,
    }
}
