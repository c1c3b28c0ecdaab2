//! Compiling a `tune` phase. The graph gets each group's baseline, and a run asks for the other cases one by one.
//!
//! A baseline carries *examples*: configs that between them have every value of every axis. Through them the inputs and
//! the commands of the whole space are known, and checked, before a run starts.

use std::collections::{BTreeMap, BTreeSet};

use super::best_of_metric::RankedMetric;
use super::case::CaseCompiler;
use super::draft::CaseDraft;
use super::sources::Sources;
use super::tune_space::TuneSpace;
use crate::format::{
    AddedCase, Case, CaseRequest, Extras, Gates, Graph, InputName, Point, Question, Setting, Settings, TunedAxis,
    TunedGroup, Tuning, TuningRole,
};
use crate::language::{Diagnostic, Diagnostics, Phase, TuneLine};
use crate::util::SeededRandom;

const DEFAULT_TOLERANCE: f64 = 0.03;

/// If a value cannot be run beside the first value of each other axis, it is tried in this many random points.
const TRIES_FOR_AN_EXAMPLE: usize = 64;

struct TuningCompiler<'a> {
    space: TuneSpace<'a>,
    /// For this one, a placement that does not fit the host skips the case.
    compiler: CaseCompiler<'a>,
}

/// Returns the baselines of a `tune` phase, and what the phase asks. Returns `None` after an error.
pub fn compile_phase(
    sources: Sources<'_>,
    phase: &Phase,
    line: &TuneLine,
    diagnostics: &mut Diagnostics,
) -> Option<(Vec<Case>, Tuning)> {
    let mut compiler = TuningCompiler::new(sources, TuneSpace::new(sources, phase, line, diagnostics)?);
    let (mut baselines, mut groups) = (Vec::new(), Vec::new());
    for settings in compiler.space.groups.clone() {
        let (baseline, baseline_point) = compiler.compile_group(sources, &settings, diagnostics)?;
        groups.push(TunedGroup { settings, baseline: baseline.id, baseline_point });
        baselines.push(baseline);
    }
    if let Some(reason) = baselines.first().and_then(|baseline| baseline.skipped.as_ref())
        && baselines.iter().all(|baseline| baseline.skipped.is_some())
        && !sources.skip_unfit
    {
        let message = format!("phase `{}` has no candidate that can be run: {reason}", phase.name);
        diagnostics.push(Diagnostic::error(line.span, message).help("give its axes a combination that is not skipped"));
        return None;
    }
    let configs = Vec::from_iter(baselines.iter().map(|baseline| &baseline.config));
    let ranked = RankedMetric { span: line.span, name: &line.metric, better: line.better, owner: "this phase has" };
    let tuning = Tuning {
        metric: line.metric.clone(),
        better: ranked.direction(&configs, sources.suites, diagnostics)?,
        tolerance: configs.first()?.gates.tolerance.unwrap_or(DEFAULT_TOLERANCE),
        axes: compiler.space.axes,
        groups,
    };
    Some((baselines, tuning))
}

/// Compiles the case that a tuning asks for. Returns `None` if the graph or the plan has no such tuning or point.
pub fn compile_request(sources: Sources<'_>, graph: &Graph, request: &CaseRequest) -> Option<AddedCase> {
    let baseline = graph.cases.iter().find(|case| case.id == request.baseline)?;
    let tuning = graph.question(&baseline.key.phase).and_then(Question::tuning)?;
    let group = tuning.groups.iter().find(|group| group.baseline == baseline.id)?;
    let phase = sources.plan.phases.iter().find(|phase| phase.name == baseline.key.phase)?;
    let space = TuneSpace::new(sources, phase, phase.tune.as_ref()?, &mut Diagnostics::default())?;
    let draft = match request.point.as_ref().or(group.baseline_point.as_ref()) {
        Some(point) if TunedAxis::all_have(&space.axes, point) => space.draft_at(&group.settings, point, request.role),
        Some(_) => return None,
        None => space.draft_of_defaults(&group.settings, request.role)?,
    };

    let mut compiler = TuningCompiler::new(sources, space);
    let prepared: BTreeSet<InputName> = baseline.configs().flat_map(|config| config.inputs()).collect();
    let compiled = compiler.try_draft(draft).and_then(|case| {
        match case.config.inputs().into_iter().find(|input| !prepared.contains(input)) {
            Some(input) => Err(format!("it needs {input}, which no example of the space could be run with")),
            None => Ok(case),
        }
    });
    Some(AddedCase { request: request.clone(), refusal: compiled.as_ref().err().cloned(), case: compiled.ok() })
}

impl<'a> TuningCompiler<'a> {
    fn new(sources: Sources<'a>, space: TuneSpace<'a>) -> Self {
        Self { space, compiler: CaseCompiler::new(Sources { skip_unfit: true, ..sources }) }
    }

    /// Returns the group's baseline with its examples, and the point that it is, if any.
    fn compile_group(
        &mut self,
        sources: Sources<'a>,
        group: &Settings,
        diagnostics: &mut Diagnostics,
    ) -> Option<(Case, Option<Point>)> {
        let examples = self.find_examples(group, diagnostics);
        let first_point = self.space.first_point.clone();
        let Some(point) = examples.get_key_value(&first_point).or(examples.first_key_value()).map(|(point, _)| point)
        else {
            // Compiled as any other case, the first point gives the error or the reason to skip the group.
            let draft = self.space.draft_at(group, &first_point, TuningRole::Baseline);
            let case = CaseCompiler::new(sources).compile_alone(draft, diagnostics)?.case;
            return Some((named_after_group(case, group, "baseline"), Some(first_point)));
        };
        let defaults = self.space.draft_of_defaults(group, TuningRole::Baseline);
        let (mut baseline, point) = match defaults.and_then(|draft| self.try_draft(draft).ok()) {
            Some(case) => (named_after_group(case, group, "defaults"), None),
            None => {
                let case = self.try_draft(self.space.draft_at(group, point, TuningRole::Baseline)).ok()?;
                (named_after_group(case, group, "baseline"), Some(point.clone()))
            }
        };
        baseline.examples = examples.into_values().map(|example| example.config).collect();
        Some((baseline, point))
    }

    /// Finds a point that can be run for each value of each axis, and for each pair of an engine and a model. It
    /// reports their warnings, and the errors of a value that has no such point.
    fn find_examples(&mut self, group: &Settings, diagnostics: &mut Diagnostics) -> BTreeMap<Point, Case> {
        let mut examples = BTreeMap::new();
        for fixed in self.values_to_cover() {
            let found = self.find_point_with(&fixed, group);
            let mut point = found.clone().unwrap_or(self.space.first_point.clone());
            set_positions(&mut point, &fixed);
            if examples.contains_key(&point) || (found.is_none() && fixed.len() > 1) {
                continue;
            }
            let draft = self.space.draft_at(group, &point, TuningRole::Candidate);
            let compiled = self.compiler.compile_alone(draft, diagnostics);
            examples.extend(found.zip(compiled.map(|compiled| compiled.case)));
        }
        examples
    }

    /// Each item has one or two pairs of an axis and a position on it.
    fn values_to_cover(&self) -> Vec<Vec<(usize, usize)>> {
        let axes = &self.space.axes;
        let mut values = Vec::new();
        for (number, axis) in axes.iter().enumerate() {
            values.extend((0..axis.values.len()).map(|position| vec![(number, position)]));
        }
        let number_of = |setting: Setting| axes.iter().position(|axis| axis.name == setting.name());
        if let Some((engines, models)) = number_of(Setting::Engine).zip(number_of(Setting::Model)) {
            for engine in 0..axes[engines].values.len() {
                values.extend((0..axes[models].values.len()).map(|model| vec![(engines, engine), (models, model)]));
            }
        }
        values
    }

    fn find_point_with(&mut self, fixed: &[(usize, usize)], group: &Settings) -> Option<Point> {
        let mut random = SeededRandom::new(&("example", fixed));
        let mut point = self.space.first_point.clone();
        for _ in 0..=TRIES_FOR_AN_EXAMPLE {
            set_positions(&mut point, fixed);
            if self.try_draft(self.space.draft_at(group, &point, TuningRole::Candidate)).is_ok() {
                return Some(point);
            }
            point = self.space.axes.iter().map(|axis| random.below(axis.values.len())).collect();
        }
        None
    }

    /// Makes a case of the draft, or says why it cannot be run.
    fn try_draft(&mut self, draft: CaseDraft<'a>) -> Result<Case, String> {
        let mut diagnostics = Diagnostics::default();
        let compiled = self.compiler.compile_alone(draft, &mut diagnostics);
        if let Some(error) = diagnostics.first_error().map(Diagnostic::message) {
            return Err(error.to_owned());
        }
        let mut case = compiled.ok_or("it names no engine or no model")?.case;
        if let Some(reason) = case.skipped {
            return Err(reason);
        }
        let settings_part = case.name[case.key.phase.len()..].to_owned();
        match case.key.tuning {
            Some(TuningRole::Winner) => {
                case.name = format!("{}/winner{settings_part}", case.key.phase);
                // A diff matches the winners of two runs, whichever settings they have.
                case.key.settings = case.key.settings.filtered(|setting| !self.space.is_axis(setting));
                case.key.extras = Extras::default().into();
            }
            Some(TuningRole::Answers) => {
                case.name = format!("{}/answers{settings_part}", case.key.phase);
                (case.config.requirements, case.config.gates) = (Vec::new(), Gates::default());
            }
            _ => {}
        }
        Ok(case)
    }
}

fn set_positions(point: &mut Point, positions: &[(usize, usize)]) {
    for (axis, position) in positions {
        point[*axis] = *position;
    }
}

/// Names a baseline, as in `best/defaults/model=q4`.
fn named_after_group(mut case: Case, group: &Settings, word: &str) -> Case {
    case.name = format!("{}/{word}", case.key.phase);
    for (name, value) in group.iter() {
        case.name += &format!("/{name}={value}");
    }
    case
}
