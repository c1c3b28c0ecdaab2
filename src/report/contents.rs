//! What a report holds, whatever its format: the runs, and the result of each of their cases.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Deref;

use serde::Serialize;

use super::decision::ReportedDecision;
use super::reported_run::{ReportedRun, assign_labels};
use crate::campaign::Ledger;
use crate::compare::diff::DiffRules;
use crate::format::{EnginePin, Graph, Setting, Status, TuningRole, Workload};
use crate::metrics::{CaseResult, JudgedRequirement};
use crate::util::Result;
use crate::verify::{InspectedRun, RunSet};

/// The results of one or more runs. Serialised, this is most of `plan report --format json`.
#[derive(Serialize)]
pub struct Report {
    /// A copy of the only run, whose fields JSON repeats at its top level. It is `None` if there are several runs.
    #[serde(flatten)]
    only_run: Option<ReportedRun>,
    pub runs: Vec<ReportedRun>,
    /// The answer of each phase that asks a question.
    pub decisions: Vec<ReportedDecision>,
    /// The cases of the first run, then those of the second, and so on.
    pub cases: Vec<ReportedCase>,
}

/// A case's result, with the run and the machine that it comes from.
#[derive(Serialize)]
pub struct ReportedCase {
    /// The position of the case's run in [`Report::runs`].
    pub run: usize,
    /// The name of the machine that measured the case, or `None` if the case was imported.
    pub host: Option<String>,
    /// A description of that machine's hardware, or `None` if an imported case does not state any.
    pub hardware: Option<String>,
    /// The instruction sets of that machine's CPU, which are empty if they are unknown.
    #[serde(skip)]
    pub host_instruction_sets: Vec<String>,
    /// A few words on what the case's engine is, if it is pinned.
    #[serde(skip)]
    pub build: Option<String>,
    /// The address of the server, if that was already running.
    #[serde(skip)]
    pub server_url: Option<String>,
    #[serde(flatten)]
    pub result: CaseResult,
}

impl ReportedCase {
    /// Adds to a result the machine of the run that `ledger` is of.
    pub(super) fn measured(result: CaseResult, run: usize, ledger: &Ledger) -> Self {
        let machine = &ledger.start.host;
        let (host, hardware) = (Some(machine.topology.name.clone()), Some(machine.hardware()));
        let host_instruction_sets = machine.instruction_sets.clone();
        let pin = result.settings.text(Setting::Engine).and_then(|name| ledger.graph.pins.engines.get(name));
        let server = ledger.case(result.id).and_then(|case| case.config.remote.as_ref());
        let (build, server_url) = (pin.map(EnginePin::summary), server.map(|server| server.url.to_string()));
        Self { run, host, hardware, host_instruction_sets, build, server_url, result }
    }

    pub(super) fn is_of(&self, workload: Workload) -> bool {
        self.settings.text(Setting::Workload).and_then(Workload::named) == Some(workload)
    }
}

/// This lets the formats write `case.status` for `case.result.status`.
impl Deref for ReportedCase {
    type Target = CaseResult;

    fn deref(&self) -> &CaseResult {
        &self.result
    }
}

impl Report {
    /// Builds the report of these runs, and fails if one of them does not verify.
    ///
    /// Each `RunSet` is one run, or the shards of one campaign. The runs stay apart: no figure is pooled over them.
    pub fn from_runs(run_sets: &[RunSet]) -> Result<Self> {
        let mut runs = Vec::new();
        let mut cases = Vec::new();
        let mut decisions = Vec::new();
        for (run_position, run_set) in run_sets.iter().enumerate() {
            cases.extend(cases_of_run(run_set, run_position)?);
            decisions.extend(ReportedDecision::of_run(run_set, run_position, &DiffRules::default())?);
            runs.push(ReportedRun::new(run_set));
        }
        assign_labels(&mut runs);

        let only_run = match runs.as_slice() {
            [run] => Some(run.clone()),
            _ => None,
        };
        Ok(Self { only_run, runs, decisions, cases })
    }

    /// Lists the cases that get a row in their phase's table. A tuning's candidates are in that of its answer, and so is
    /// a winner that has given way to another.
    pub(super) fn tabled_cases(&self) -> impl Iterator<Item = &ReportedCase> {
        self.cases.iter().filter(|case| match case.key.tuning {
            Some(TuningRole::Candidate | TuningRole::Answers) => false,
            Some(TuningRole::Winner) => self.is_latest_with_its_key(case),
            Some(TuningRole::Baseline) | None => true,
        })
    }

    fn is_latest_with_its_key(&self, case: &ReportedCase) -> bool {
        let latest = self.cases.iter().rfind(|other| other.run == case.run && other.key == case.key);
        latest.is_some_and(|latest| latest.id == case.id)
    }

    /// Whether the case is of a phase that asks a question, whose answer then speaks for it.
    pub fn has_decision_on(&self, case: &ReportedCase) -> bool {
        self.decisions.iter().any(|decision| decision.run == case.run && decision.phase == case.phase)
    }

    /// Counts the cases that failed or were a mismatch, apart from those that the answer to a question speaks for.
    pub fn count_failed_cases(&self) -> usize {
        let is_spoken_for = |case: &ReportedCase| match case.capacity {
            // A server that dies under too much load has shown that it does not hold that load.
            Some(bounds) => bounds.decided && case.status == Status::Partial,
            None => self.has_decision_on(case),
        };
        self.cases.iter().filter(|case| case.status.is_finding() && !is_spoken_for(case)).count()
    }

    /// Returns the first requirement of an ordinary phase that has the worst verdict, with its case.
    pub fn worst_requirement(&self) -> Option<(&ReportedCase, &JudgedRequirement)> {
        let ordinary_cases = self.cases.iter().filter(|case| !self.has_decision_on(case));
        let all = ordinary_cases.flat_map(|case| case.requirements.iter().map(move |judged| (case, judged)));
        all.min_by_key(|(_, judged)| Reverse(judged.verdict()))
    }

    /// Returns a decision's verdict and its sentence. If there are several, it begins by saying which this is.
    pub(super) fn verdict_line(&self, decision: &ReportedDecision) -> String {
        let place = match (self.runs.len(), self.decisions.len()) {
            (1, 1) => String::new(),
            (1, _) => format!(" in {}", decision.subject()),
            _ => format!(" in {} of {}", decision.subject(), self.runs[decision.run].label),
        };
        format!("{}{place}: {}", decision.verdict_word(), decision.answer)
    }

    /// Lists what a reader must know of the runs before any figure. If there are several, each line names its run.
    pub(super) fn notices(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for run in &self.runs {
            let prefix = if self.runs.len() > 1 { format!("{}: ", run.label) } else { String::new() };
            lines.extend(run.notices().iter().map(|notice| format!("{prefix}{notice}")));
        }
        lines
    }

    /// Lists the names of the runs' campaigns, each once.
    pub(super) fn title(&self) -> String {
        let mut campaigns = Vec::new();
        for run in &self.runs {
            let campaign = run.campaign.as_str();
            if !campaigns.contains(&campaign) {
                campaigns.push(campaign);
            }
        }
        campaigns.join(", ")
    }
}

/// Gathers the cases of one run, or of all the shards of one campaign, in the order of the plan.
fn cases_of_run(run_set: &RunSet, run_position: usize) -> Result<Vec<ReportedCase>> {
    let mut cases = Vec::new();
    for part in run_set.require_verified()? {
        let stated_builds = part.builds_stated_in_output();
        for result in part.results()? {
            let mut case = with_run_and_machine(result, part, run_position);
            if let Some(build) = case.settings.text(Setting::Engine).and_then(|engine| stated_builds.get(engine)) {
                case.build = Some(build.clone());
            }
            cases.push(case);
        }
    }
    // Each shard has only some of the cases, but stores the graph of the whole campaign.
    if run_set.sharded
        && let Some(ledger) = run_set.parts[0].ledger()
    {
        sort_in_graph_order(&mut cases, &ledger.graph);
    }
    Ok(cases)
}

/// Adds to a result the run and the machine that it comes from. `part` is the run or shard that holds it.
fn with_run_and_machine(result: CaseResult, part: &InspectedRun, run_position: usize) -> ReportedCase {
    let Some(ledger) = part.ledger() else {
        // An imported run has no ledger, so only the result itself can name its hardware.
        return ReportedCase {
            run: run_position,
            host: None,
            hardware: result.origin.hardware.clone(),
            host_instruction_sets: Vec::new(),
            build: result.origin.inputs.get("engine").cloned(),
            server_url: None,
            result,
        };
    };
    ReportedCase::measured(result, run_position, ledger)
}

fn sort_in_graph_order(cases: &mut [ReportedCase], graph: &Graph) {
    let mut position_by_name = BTreeMap::new();
    for (position, case) in graph.cases.iter().enumerate() {
        position_by_name.insert(&case.name, position);
    }
    cases.sort_by_key(|case| position_by_name.get(&case.name).copied());
}
