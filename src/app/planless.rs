//! What the commands that write their own plan have in common.

use std::path::{Path, PathBuf};

use super::best_build::prefer_gpu_build;
use super::project::Project;
use super::report::ReportedRuns;
use super::run::{RunOptions, run_written_plan};
use super::user::User;
use crate::engine;
use crate::format::{EnginePin, Graph, RunLabels, Verdict};
use crate::language::SettingFlag;
use crate::report::Report;
use crate::starter::{self, EngineOrigin, FoundEngine};
use crate::util::{Error, Result};

pub struct PlanlessOptions {
    /// Whether to return the plan, and run nothing.
    pub print: bool,
    /// The folder for the run. `None` means a new one in `runs/`.
    pub out: Option<PathBuf>,
    /// Whether to go on with a run that was stopped.
    pub resume: bool,
    pub labels: RunLabels,
    pub settings: Vec<SettingFlag>,
}

/// What such a command gives: the text of its plan if that was asked for, and otherwise its answer.
pub enum PlanOr<T> {
    Plan(String),
    Answer(T),
}

impl PlanlessOptions {
    /// Runs a plan that asks a question, and returns its report with its verdict.
    pub(super) fn answer(
        &self,
        plan_text: String,
        folder: &Path,
        user: &dyn User,
    ) -> Result<PlanOr<(ReportedRuns, Verdict)>> {
        if self.print {
            return Ok(PlanOr::Plan(plan_text));
        }
        let project = Project::from_written_plan(plan_text, folder, user)?;
        let runs = vec![run_written_plan(&project, &self.run_options(), user)?];
        runs[0].require_sealed()?;
        let report = Report::from_runs(&runs)?;
        let mut warnings = report.cases.iter().flat_map(|case| &case.warnings);
        let is_told_already = warnings.any(|warning| warning.code == "unused-instructions");
        if !is_told_already
            && let Some(advice) = runs[0].parts[0].ledger().and_then(|ledger| generic_build_advice(&ledger.graph))
        {
            user.warn(&advice);
        }
        let of_cases = if report.count_failed_cases() > 0 {
            Verdict::Fail
        } else if report.cases.iter().all(|case| case.launches == 0) {
            user.warn("nothing was measured");
            Verdict::Undecided
        } else {
            Verdict::Pass
        };
        let verdict = report.decisions.iter().map(|decision| decision.verdict).fold(of_cases, Verdict::max);
        Ok(PlanOr::Answer((ReportedRuns { report, runs }, verdict)))
    }

    pub(super) fn run_options(&self) -> RunOptions {
        RunOptions { out: self.out.clone(), resume: self.resume, labels: self.labels.clone(), ..RunOptions::default() }
    }
}

/// Returns the engine that the user gave, or else the best one at hand that loads a GGUF model. It says which that is.
pub fn choose_engine(given: Option<&str>, plan_folder: &Path, user: &dyn User) -> Result<FoundEngine> {
    let mut engines = starter::find_engines(&Vec::from_iter(given.map(PathBuf::from)), plan_folder)?.into_iter();
    let Some(mut engine) = engines.find(|engine| given.is_some() || !engine.adapter.loads_model_from_folder()) else {
        return Err(Error::invalid("no engine was found").help("pass --engine FOLDER"));
    };
    prefer_gpu_build(&mut engine, user)?;
    let origin = match engine.origin {
        EngineOrigin::Present => "on this machine",
        EngineOrigin::GenericBuild => "a generic CPU build that plan installs",
        EngineOrigin::Fetched => "which plan fetches unless it is here",
    };
    user.say(&format!("the engine is {}, {origin}: {}", engine.adapter.kind(), engine.source));
    Ok(engine)
}

/// Says that a build was generic, and how to get a native one.
fn generic_build_advice(graph: &Graph) -> Option<String> {
    for pin in graph.pins.engines.values() {
        if let EnginePin::Conda { kind, specs, .. } = pin
            && let Some(adapter) = engine::adapter(kind)
            && specs.iter().any(|spec| adapter.known_conda_builds().contains(&spec.as_str()))
        {
            return Some(format!(
                "this is a generic CPU build of {kind}; to measure one that is made for this machine, add --engine git={}",
                adapter.repository()?
            ));
        }
    }
    None
}
