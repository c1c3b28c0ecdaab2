//! One trial of a bisection: building a commit, and holding it against the good one.

use std::path::Path;

use super::folder::BisectionFolder;
use super::search::CommitState;
use crate::app::project::Project;
use crate::app::run::{RunOptions, run_written_plan};
use crate::app::user::User;
use crate::compare::diff::{ComparisonAnswer, DiffRules, answer_questions};
use crate::format::{EnginePin, GitId, GitPin, Pins, RunLabels};
use crate::inputs::{self, BuildOutcome};
use crate::language::{CommitComparison, Engine, GitSource};
use crate::metrics::TimingVerdict;
use crate::run::MachineLock;
use crate::util::{Error, Result, files};

/// What all trials of a bisection share.
pub struct Trials<'a> {
    /// The user's own plan.
    pub project: &'a Project<'a>,
    pub comparison: &'a CommitComparison<'a>,
    pub engine: &'a Engine,
    pub source: &'a GitSource,
    pub good: &'a GitId,
    pub folder: &'a BisectionFolder,
    pub labels: &'a RunLabels,
    pub user: &'a dyn User,
}

pub struct TrialResult {
    pub state: CommitState,
    /// The answer of the comparison, or why there is none.
    pub reason: String,
}

impl Trials<'_> {
    pub fn build(&self, commit: &GitId) -> Result<BuildOutcome<GitPin>> {
        // A build would disturb another campaign's timings.
        let _machine_lock = MachineLock::wait(self.user)?;
        let source = GitSource { rev: commit.to_string(), ..self.source.clone() };
        self.project.input_store(&crate::host::detect()?).try_build(self.engine, &source)
    }

    /// Tries a commit. Whatever the folder already holds of that trial is not done again.
    pub fn run(&self, commit: &GitId) -> Result<TrialResult> {
        let project = self.load_comparison(commit)?;
        let out = self.folder.run_of(commit);
        if !out.exists()
            && let Some(reason) = self.find_obstacle(commit, &project)?
        {
            return Ok(TrialResult { state: CommitState::Unusable, reason });
        }
        let options = RunOptions { out: Some(out), resume: true, labels: self.labels.clone(), ..RunOptions::default() };
        let run = run_written_plan(&project, &options, self.user)?;
        run.require_sealed()?;
        Ok(judge(&answer_questions(&run, &DiffRules::default())?))
    }

    fn load_comparison(&self, commit: &GitId) -> Result<Project<'_>> {
        let text = self.comparison.write([self.good, commit]).unwrap_or_default();
        let mut project = Project::from_written_plan(text, Path::new(&self.project.inputs.folder), self.user)?;
        project.name.clone_from(&self.project.name);
        project.secrets = self.project.secrets.clone();
        project.manifest_path = self.folder.manifest();
        project.keeps_manifest = true;
        project.manifest = if project.manifest_path.exists() {
            inputs::read_manifest(&project.manifest_path)?
        } else {
            self.project.manifest.clone()
        };
        Ok(project)
    }

    /// Builds the commit, and says what keeps it from being measured, if anything does.
    fn find_obstacle(&self, commit: &GitId, comparison: &Project<'_>) -> Result<Option<String>> {
        let marker = self.folder.failed_build_of(commit);
        let does_not_build = format!("It does not build. {} says why; delete that to try again.", marker.display());
        if marker.exists() {
            return Ok(Some(does_not_build));
        }
        let host = crate::host::detect()?;
        // An error that shows without the commit's build is the plan's, and ends the bisection.
        comparison.compile(&Pins::default(), &host, false)?;
        let pin = match self.build(commit)? {
            BuildOutcome::Built(pin) => pin,
            BuildOutcome::Failed(Error { message, help, .. }) => {
                files::write_atomically(&marker, format!("{message}\n{}\n", help.unwrap_or_default()).as_bytes())?;
                return Ok(Some(does_not_build));
            }
        };
        let mut pins = Pins::default();
        pins.engines.insert(self.comparison.engine_at(commit), EnginePin::Git(pin));
        let lacks_something = comparison.compile(&pins, &host, false).is_err();
        Ok(lacks_something.then(|| "Its build lacks a program or a flag that the plan needs.".to_owned()))
    }
}

/// Judges a commit by its timings alone, since other answers or outputs are to be expected in a long history.
fn judge(answers: &[ComparisonAnswer]) -> TrialResult {
    let states: Vec<CommitState> = answers.iter().map(state_in).collect();
    for state in [CommitState::Slower, CommitState::Unusable, CommitState::Undecided, CommitState::NotSlower] {
        if let Some(position) = states.iter().position(|found| *found == state) {
            return TrialResult { state, reason: answers[position].diff.summary.clone() };
        }
    }
    TrialResult { state: CommitState::Undecided, reason: "Nothing was compared.".to_owned() }
}

fn state_in(answer: &ComparisonAnswer) -> CommitState {
    let rivals = &answer.standing.rivals;
    let verdicts: Vec<TimingVerdict> =
        rivals.iter().flat_map(|rival| &rival.gates).map(|gate| gate.judged.verdict).collect();
    let has_doubts = !answer.standing.doubts.is_empty() || rivals.iter().any(|rival| !rival.doubts.is_empty());
    if verdicts.contains(&TimingVerdict::Worse) {
        CommitState::Slower
    } else if rivals.iter().any(|rival| !rival.breakdowns.is_empty()) {
        CommitState::Unusable
    } else if has_doubts || verdicts.is_empty() || verdicts.contains(&TimingVerdict::Undecided) {
        CommitState::Undecided
    } else {
        CommitState::NotSlower
    }
}
