//! The steps of `plan bisect`: list the commits, confirm that the last is slower, and narrow down the first.

use std::path::PathBuf;

use serde::Serialize;

use super::folder::BisectionFolder;
use super::search::{CommitSearch, CommitState};
use super::trial::{TrialResult, Trials};
use crate::app::planless::{PlanOr, PlanlessOptions};
use crate::app::project::{Project, ProjectOptions};
use crate::app::user::User;
use crate::format::GitId;
use crate::language::{CommitComparison, Engine, EngineSource, GitSource};
use crate::util::{Error, Exit, Result, text};

pub struct BisectOptions {
    pub project: ProjectOptions,
    /// The plan's name for the engine, which may be left out if only one comes from git.
    pub engine: Option<String>,
    pub good: String,
    pub bad: String,
    /// A share that replaces the plan's tolerances.
    pub tolerance: Option<f64>,
    pub shared: PlanlessOptions,
}

/// Serialised, this is the output of `plan bisect --json`.
#[derive(Serialize)]
pub struct Bisection {
    /// The first slower commit, if it is known.
    pub first_bad: Option<GitId>,
    /// The commits that may be the first slower one, oldest first.
    pub range: Vec<GitId>,
    /// The first line of the message of each of those.
    #[serde(skip)]
    pub subjects: Vec<String>,
    /// Every commit that was tried, in that order.
    pub trials: Vec<TriedCommit>,
    #[serde(skip)]
    pub end: BisectionEnd,
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Serialize)]
pub struct TriedCommit {
    pub commit: GitId,
    /// One of `slower`, `not slower`, `undecided` and `passed over`.
    pub outcome: &'static str,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BisectionEnd {
    Found,
    /// Some of the commits that remain could not be measured or decided.
    Narrowed,
    BadIsNotSlower,
    BadIsUndecided,
}

impl BisectionEnd {
    pub fn exit(self) -> Exit {
        match self {
            Self::Found => Exit::Ok,
            Self::BadIsNotSlower => Exit::Finding,
            Self::Narrowed | Self::BadIsUndecided => Exit::Undecided,
        }
    }
}

pub fn bisect(options: &BisectOptions, user: &dyn User) -> Result<PlanOr<Bisection>> {
    let project = Project::load(&options.project, user)?;
    project.require_valid_plan()?;
    let (name, engine, source) = choose_engine(&project, options.engine.as_deref())?;
    let host = crate::host::detect()?;
    let store = project.input_store(&host);
    let (good, commits) = {
        let repository = store.repository(&source.repository)?;
        let (good, bad) = (repository.resolve(&options.good)?, repository.resolve(&options.bad)?);
        let commits = repository.commits_between(&good, &bad);
        (good, commits.map_err(|error| error.help("--good must be an earlier commit in the history of --bad"))?)
    };
    let Some(bad) = commits.last() else {
        return Err(Error::invalid("--good and --bad are the same commit").help("give an earlier commit as --good"));
    };

    let tolerance = options.tolerance.map(|share| share.to_string());
    let comparison = CommitComparison {
        source: &project.file.text,
        plan: &project.plan,
        engine: name,
        settings: &options.shared.settings,
        tolerance: tolerance.as_deref(),
    };
    let Some(first_plan) = comparison.write([&good, bad]) else {
        return Err(
            Error::invalid(format!("no phase measures engine `{name}`")).help("add it to a phase's `engine` line")
        );
    };
    if options.shared.print {
        return Ok(PlanOr::Plan(first_plan));
    }

    let folder = match &options.shared.out {
        Some(out) => BisectionFolder(out.clone()),
        None => BisectionFolder::usual(&project.name, &first_plan, options.shared.resume),
    };
    let labels = &options.shared.labels;
    let trials = Trials {
        project: &project,
        comparison: &comparison,
        engine,
        source,
        good: &good,
        folder: &folder,
        labels,
        user,
    };
    // Without these two there is nothing to search between, so they are built before the folder is taken.
    for (flag, commit) in [("--good", &good), ("--bad", bad)] {
        trials.build(commit)?.required().map_err(|error| error.about(flag))?;
    }
    if folder.claim(&first_plan)? {
        user.say(&format!("going on with the bisection in {}", folder.0.display()));
    }

    let mut bisection = search(&trials, &commits)?;
    let repository = store.repository(&source.repository)?;
    bisection.subjects = bisection.range.iter().map(|commit| repository.subject(commit)).collect::<Result<_>>()?;
    folder.write_result(&text::to_pretty_json(&bisection))?;
    Ok(PlanOr::Answer(bisection))
}

/// Returns the engine of this name, or else the only one from git.
fn choose_engine<'p>(project: &'p Project<'_>, wanted: Option<&str>) -> Result<(&'p str, &'p Engine, &'p GitSource)> {
    let mut from_git = Vec::new();
    for (name, engine) in &project.plan.engines {
        if let EngineSource::Git(source) = &engine.source {
            from_git.push((name.as_str(), engine, source));
        }
    }
    let names: Vec<&str> = from_git.iter().map(|(name, ..)| *name).collect();
    match (wanted, from_git.as_slice()) {
        (_, []) => Err(Error::invalid("no engine of the plan comes from git").help("declare one with git=\"FOLDER\"")),
        (None, [only]) => Ok(*only),
        (None, _) => Err(Error::invalid("several engines come from git").help("choose one with --engine NAME")),
        (Some(wanted), _) => from_git.iter().copied().find(|(name, ..)| *name == wanted).ok_or_else(|| {
            Error::invalid(format!("no engine from git is named `{wanted}`"))
                .help(text::suggest_or_list(wanted, &names))
        }),
    }
}

/// Tries commits until the first slower one is known, or cannot be. `commits` end with the bad one.
fn search(trials: &Trials<'_>, commits: &[GitId]) -> Result<Bisection> {
    let mut tried = Vec::new();
    let mut try_commit = |position: usize, suspects: usize| -> Result<TrialResult> {
        let commit = &commits[position];
        trials.user.say(&format!("trying {}; {} left", commit.short(), text::counted(suspects, "commit")));
        let result = trials.run(commit)?;
        let outcome = describe(result.state);
        trials.user.say(&format!("{}: {outcome}. {}", commit.short(), result.reason));
        tried.push(TriedCommit { commit: commit.clone(), outcome, reason: result.reason.clone() });
        Ok(result)
    };

    let of_bad = try_commit(commits.len() - 1, commits.len())?;
    let (end, range) = match of_bad.state {
        CommitState::Unusable => {
            return Err(Error::invalid(format!("--good and --bad cannot be compared. {}", of_bad.reason))
                .help("a bisection needs both to run the plan"));
        }
        CommitState::NotSlower => (BisectionEnd::BadIsNotSlower, Vec::new()),
        CommitState::Undecided => (BisectionEnd::BadIsUndecided, commits.to_vec()),
        CommitState::Slower => {
            let mut search = CommitSearch::new(commits.len());
            while let Some(position) = search.next() {
                search.record(position, try_commit(position, search.suspects().count())?.state);
            }
            let range = commits[search.suspects()].to_vec();
            (if range.len() == 1 { BisectionEnd::Found } else { BisectionEnd::Narrowed }, range)
        }
    };
    let first_bad = range.first().filter(|_| end == BisectionEnd::Found).cloned();
    Ok(Bisection { first_bad, range, subjects: Vec::new(), trials: tried, end, folder: trials.folder.0.clone() })
}

fn describe(state: CommitState) -> &'static str {
    match state {
        CommitState::NotSlower => "not slower",
        CommitState::Slower => "slower",
        CommitState::Undecided => "undecided",
        CommitState::Unusable => "passed over",
    }
}
