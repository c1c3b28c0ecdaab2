//! Collecting a run's distinct answers, in an order that says nothing of which model gave them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::archive::RunFolder;
use crate::campaign::Ledger;
use crate::format::{AnswerText, CaseId, Label, Message, Setting};
use crate::util::{Error, Result, Sha256};
use crate::workload::suite::Task;

/// One distinct answer to a task. As JSON, it is a line of `plan review --export`.
#[derive(Debug, Clone, Serialize)]
pub struct ReviewAnswer {
    /// The digest of the suite that holds the task.
    pub suite: Sha256,
    /// The task's id in that suite.
    pub task: String,
    /// The digest of the answer together with its reasoning.
    pub answer: Sha256,
    /// The task's prompt. In a conversation, it goes on with what the user has said since.
    pub messages: Vec<Message>,
    /// The answer, without its reasoning.
    pub text: String,
    /// The names of the cases that gave the answer, which a reviewer is not shown.
    #[serde(skip)]
    pub cases: BTreeSet<String>,
}

impl ReviewAnswer {
    /// Makes a label, which is a named grade such as `correct`, on this answer. `by` says who or what gives it.
    /// Spaces around either name are dropped.
    pub fn label(&self, name: &str, value: f64, by: &str) -> Label {
        Label {
            suite: self.suite,
            task: self.task.clone(),
            answer: self.answer,
            name: name.trim().to_owned(),
            value,
            by: by.trim().to_owned(),
        }
    }

    pub(super) fn key(&self) -> ReviewKey {
        ReviewKey { suite: self.suite, task: self.task.clone(), answer: self.answer }
    }
}

/// What identifies an answer in a review. Answers are listed in the order of these fields.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ReviewKey {
    pub suite: Sha256,
    pub task: String,
    pub answer: Sha256,
}

impl ReviewKey {
    /// Returns the key of the answer that a label grades.
    pub fn graded_by(label: &Label) -> Self {
        Self { suite: label.suite, task: label.task.clone(), answer: label.answer }
    }
}

/// Returns the distinct answers to the run's measured requests that worked, sorted by suite, task and digest.
/// The ledger holds what the run's records say, and `folder` has the attachments with the texts.
pub fn distinct_answers(folder: &RunFolder, ledger: &Ledger) -> Result<Vec<ReviewAnswer>> {
    let suites = read_suites(folder, ledger)?;
    let measured = measured_answers(ledger);
    let mut answers = BTreeMap::new();
    for &attachment in &ledger.answer_files {
        for stored in read_json_lines::<AnswerText>(folder, attachment)? {
            let digest = stored.digest();
            let Some(task) = stored.task else { continue };
            if !measured.contains(&MeasuredAnswer { case: stored.case, task: &task, digest }) {
                continue;
            }
            let Some(case) = ledger.case(stored.case) else { continue };
            // A case without a suite gets an empty path, which no suite has, so it is passed over.
            let suite_path = case.config.settings.text(Setting::Suite).unwrap_or_default();
            let Some(suite) = suites.get(suite_path) else { continue };
            let Some(prompt) = suite.prompts.get(&task) else { continue };

            let answer = ReviewAnswer {
                suite: suite.digest,
                task,
                answer: digest,
                messages: prompt.said_by(stored.turn).cloned().collect(),
                text: stored.answer,
                cases: BTreeSet::new(),
            };
            // An answer that several cases gave is kept once, with the names of them all.
            let first_seen = answers.entry(answer.key()).or_insert(answer);
            first_seen.cases.insert(case.name.clone());
        }
    }
    Ok(answers.into_values().collect())
}

/// An answer that counts towards a case's results. Answers to warm-up requests and failed requests do not.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MeasuredAnswer<'a> {
    case: CaseId,
    task: &'a str,
    digest: Sha256,
}

/// Collects the answers that count, from every launch of every case.
fn measured_answers(ledger: &Ledger) -> BTreeSet<MeasuredAnswer<'_>> {
    let mut measured = BTreeSet::new();
    for case in &ledger.graph.cases {
        // The ledger keeps no answers to warm-up requests or failed requests.
        for (_block, launch_answers) in ledger.answers_of(case.id) {
            for (task, digest) in launch_answers.keys() {
                measured.insert(MeasuredAnswer { case: case.id, task, digest: *digest });
            }
        }
    }
    measured
}

/// The prompts of a suite that is attached to the run.
struct SuitePrompts {
    digest: Sha256,
    /// Each task, by its id.
    prompts: BTreeMap<String, Task>,
}

/// Reads every suite that is attached to the run. The keys are the suites' paths as the plan writes them.
fn read_suites<'a>(folder: &RunFolder, ledger: &'a Ledger) -> Result<BTreeMap<&'a str, SuitePrompts>> {
    let mut suites = BTreeMap::new();
    for (role, &digest) in &ledger.start.files {
        let Some(path) = role.strip_prefix("suite:") else { continue };
        let mut prompts = BTreeMap::new();
        for task in read_json_lines::<Task>(folder, digest)? {
            prompts.insert(task.id.clone(), task);
        }
        suites.insert(path, SuitePrompts { digest, prompts });
    }
    Ok(suites)
}

/// Reads the attachment with this digest as a series of JSON values.
fn read_json_lines<T: DeserializeOwned>(folder: &RunFolder, digest: Sha256) -> Result<Vec<T>> {
    let Some(bytes) = folder.read(digest).map_err(Error::invalid)? else {
        return Err(Error::undecided(format!("the attachment {digest} is missing, so the answers cannot be shown")));
    };
    let lines: serde_json::Result<Vec<T>> = serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
    lines.map_err(|cause| Error::invalid(format!("the attachment {digest} cannot be read: {cause}")))
}
