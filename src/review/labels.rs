//! Reading the labels of all the reviews beside a run, and turning them into metrics of its cases.
//!
//! A label is a named grade, such as `correct`, of one answer to a task. Its giver is who or what graded the answer.
//! A review is one file of labels, which is a hash chain like the run's own.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::answers::{ReviewAnswer, ReviewKey};
use crate::archive::{ChainEntry, ChainReader, NextLine, RunFolder};
use crate::campaign::Ledger;
use crate::format::{Label, Record, Setting};
use crate::metrics::{CaseResult, Series};
use crate::util::{Result, Sha256};

/// The labels on a run's answers. A later label replaces one with the same answer, name and giver.
#[derive(Debug, Default)]
pub struct Labels {
    by_answer: BTreeMap<ReviewKey, LabelsByName>,
}

/// The labels on one answer, by their name, such as "correct".
type LabelsByName = BTreeMap<String, ValuesByGiver>;

/// The values of one label on one answer, by who or what gave them.
type ValuesByGiver = BTreeMap<String, f64>;

/// The line at which a review's hash chain fails to verify.
struct ReviewFault {
    /// The position of the line, counted from 0.
    seq: u64,
    reason: String,
}

impl Labels {
    /// Reads the reviews beside the run whose hash is `run_hash`, the oldest first.
    ///
    /// The outer error is a file that cannot be read. The inner error says where a review fails to verify.
    pub fn read(folder: &RunFolder, run_hash: Sha256) -> Result<std::result::Result<Self, String>> {
        let mut labels = Self::default();
        for path in review_files(folder) {
            if let Some(ReviewFault { seq, reason }) = labels.add_review(&path, run_hash)? {
                return Ok(Err(format!("line {} of the review {}: {reason}", seq + 1, path.display())));
            }
        }
        Ok(Ok(labels))
    }

    /// Adds the labels of one review. Returns the first fault in its chain, or `None` if it verifies.
    fn add_review(&mut self, path: &Path, run_hash: Sha256) -> Result<Option<ReviewFault>> {
        let mut chain = ChainReader::open(path)?;
        loop {
            // This is the position of the line that is about to be read.
            let seq = chain.end.seq;
            let entry = match chain.next()? {
                NextLine::Entry(entry) => entry,
                // A review that was broken off keeps the labels given so far.
                NextLine::End | NextLine::Torn => return Ok(None),
                NextLine::Broken(reason) => return Ok(Some(ReviewFault { seq, reason })),
            };
            if seq == 0 && !starts_review_of(&entry, run_hash) {
                return Ok(Some(ReviewFault { seq, reason: "it does not cite this run".to_owned() }));
            }
            if let Some(Record::Label(label)) = entry.record {
                self.add_label(label);
            }
        }
    }

    fn add_label(&mut self, label: Label) {
        let key = ReviewKey { suite: label.suite, task: label.task, answer: label.answer };
        let by_name = self.by_answer.entry(key).or_default();
        let by_giver = by_name.entry(label.name).or_default();
        by_giver.insert(label.by, label.value);
    }

    /// Tells whether `giver` has already put a label of this name on the answer. Spaces around a name do not count.
    pub fn has(&self, answer: &ReviewAnswer, name: &str, giver: &str) -> bool {
        let Some(by_name) = self.by_answer.get(&answer.key()) else { return false };
        let Some(by_giver) = by_name.get(name.trim()) else { return false };
        // A review by the first release may hold a giver with such spaces.
        by_giver.keys().any(|known| known.trim() == giver.trim())
    }

    /// Counts the labels. One that a later label has replaced does not count.
    pub fn count(&self) -> usize {
        let mut count = 0;
        for by_name in self.by_answer.values() {
            for by_giver in by_name.values() {
                count += by_giver.len();
            }
        }
        count
    }

    /// Turns the labels on the case's answers into its metrics, such as `label.correct`, and notes who gave them.
    /// An answer's value is the mean over those who graded it. Answers without the label are left out.
    pub fn apply(&self, case: &mut CaseResult, ledger: &Ledger) {
        case.labelled_by = BTreeMap::new();
        let Some(suite) = suite_digest(case, ledger) else { return };

        let mut series_by_name: BTreeMap<&str, Series> = BTreeMap::new();
        for (block, launch_answers) in ledger.answers_of(case.id) {
            let mut values_by_name: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
            for ((task, answer), count) in launch_answers {
                let key = ReviewKey { suite, task: task.clone(), answer: *answer };
                let Some(by_name) = self.by_answer.get(&key) else { continue };
                for (name, by_giver) in by_name {
                    values_by_name
                        .entry(name)
                        .or_default()
                        .extend(std::iter::repeat_n(mean_over_givers(by_giver), *count));
                    let givers = case.labelled_by.entry(name.clone()).or_default();
                    givers.extend(by_giver.keys().cloned());
                }
            }
            for (name, values) in values_by_name {
                // Only a rate has totals of work and time to pool over launches.
                let pooled = None;
                series_by_name.entry(name).or_default().add_launch(*block, &values, pooled);
            }
        }

        for (name, series) in series_by_name {
            if let Some(statistics) = series.stat() {
                case.metrics.insert(format!("label.{name}"), statistics.into());
            }
        }
    }
}

/// Lists the `.jsonl` files in the run's folder of reviews. They are numbered, so sorting puts the oldest first.
fn review_files(folder: &RunFolder) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let Ok(entries) = folder.reviews().read_dir() else { return paths };
    for entry in entries.flatten() {
        let path = entry.path();
        if path.is_file() && path.extension().is_some_and(|extension| extension == "jsonl") {
            paths.push(path);
        }
    }
    paths.sort();
    paths
}

/// Tells whether an entry is the record that opens a review of the run with this hash.
fn starts_review_of(entry: &ChainEntry, run_hash: Sha256) -> bool {
    match &entry.record {
        Some(Record::Review(start)) => start.run_hash == run_hash,
        _ => false,
    }
}

/// Returns the pinned digest of the suite that a case ran, or `None` if it ran none.
fn suite_digest(case: &CaseResult, ledger: &Ledger) -> Option<Sha256> {
    let path = case.settings.text(Setting::Suite)?;
    Some(ledger.graph.pins.suites.get(path)?.sha256)
}

fn mean_over_givers(by_giver: &ValuesByGiver) -> f64 {
    by_giver.values().sum::<f64>() / by_giver.len() as f64
}
