//! `plan review`: grading the answers that a run's models gave, without knowing which model gave which.
//!
//! A label is one reviewer's grade of one answer, under a name such as `correct`. Labels are stored beside the run.
//! The parts of a run are its shards, or else the run itself.

use std::path::PathBuf;

use super::user::User;
use crate::format::Label;
use crate::review::{self, LabelWriter, ReviewAnswer};
use crate::util::{Error, Result};
use crate::verify::{InspectedRun, RunSet};

pub struct ReviewOptions {
    /// The folder of a sealed run, or of a campaign's shards.
    pub run: PathBuf,
    pub action: ReviewAction,
}

pub enum ReviewAction {
    /// Return the answers for grading elsewhere, and add nothing to the run.
    Export,
    /// Add the labels that are in a file. `reviewer` says who or what gave them.
    ReadLabels { file: PathBuf, reviewer: Option<String> },
    /// Ask the user for each of these labels on each answer. If `reviewer` is `None`, ask for their name first.
    AskUser { label_names: Vec<String>, reviewer: Option<String> },
}

pub enum ReviewOutcome {
    Exported(Vec<ReviewAnswer>),
    LabelsAdded(usize),
}

/// Exports a run's answers, or adds labels to them.
pub fn review(options: &ReviewOptions, user: &dyn User) -> Result<ReviewOutcome> {
    let runs = RunSet::open(&options.run)?;
    let parts = if matches!(options.action, ReviewAction::Export) {
        // An export writes nothing, so it may also read a .tar.gz.
        runs.require_sealed()?;
        runs.parts.as_slice()
    } else {
        runs.writable()?
    };
    let mut sealed_parts = Vec::new();
    for part in parts {
        let ledger = part.verified_ledger()?;
        let run_hash = part.require_sealed()?;
        sealed_parts.push((&part.folder, ledger, run_hash));
    }
    let (answers, mut label_writer) = review::begin(sealed_parts)?;
    if answers.is_empty() {
        return Err(Error::invalid("the run has no answers to review").help("only the tasks workload gives any"));
    }

    match &options.action {
        ReviewAction::Export => return Ok(ReviewOutcome::Exported(answers)),
        ReviewAction::ReadLabels { file, reviewer } => {
            let labels = review::read_labels(file, &answers, reviewer.as_deref())?;
            label_writer.add(labels)?;
        }
        ReviewAction::AskUser { label_names, reviewer } => {
            let reviewer = identify_reviewer(reviewer.as_deref(), user)?;
            let ungraded = ungraded_answers(&answers, label_names, &reviewer, parts);
            ask_for_labels(&ungraded, &reviewer, &mut label_writer, user)?;
        }
    }
    Ok(ReviewOutcome::LabelsAdded(label_writer.count))
}

/// Returns the given name, or else asks for one. A blank name is an error.
fn identify_reviewer(given_name: Option<&str>, user: &dyn User) -> Result<String> {
    let name = match given_name {
        Some(name) => name.to_owned(),
        None => user.ask("Your name, to go with each label: ").unwrap_or_default(),
    };
    if name.trim().is_empty() {
        return Err(Error::invalid("a label must say who or what gave it").help("pass --by NAME"));
    }
    Ok(name)
}

/// An answer, with the names of the labels that the reviewer has yet to give it.
struct UngradedAnswer<'a> {
    answer: &'a ReviewAnswer,
    missing_labels: Vec<&'a str>,
}

/// Returns the answers that this reviewer has yet to give one of the labels. A label in any of the `parts` counts.
fn ungraded_answers<'a>(
    answers: &'a [ReviewAnswer],
    label_names: &'a [String],
    reviewer: &str,
    parts: &[InspectedRun],
) -> Vec<UngradedAnswer<'a>> {
    let mut ungraded = Vec::new();
    for answer in answers {
        let mut missing_labels = Vec::new();
        for name in label_names {
            let is_graded = parts.iter().any(|part| part.labels.has(answer, name, reviewer));
            if !is_graded {
                missing_labels.push(name.as_str());
            }
        }
        if !missing_labels.is_empty() {
            ungraded.push(UngradedAnswer { answer, missing_labels });
        }
    }
    ungraded
}

/// Shows each answer and asks for its missing labels, until the user stops. Each label is saved as it is given.
fn ask_for_labels(
    ungraded: &[UngradedAnswer<'_>],
    reviewer: &str,
    label_writer: &mut LabelWriter<'_>,
    user: &dyn User,
) -> Result<()> {
    for (position, UngradedAnswer { answer, missing_labels }) in ungraded.iter().enumerate() {
        user.present(&format!("\n=== answer {} of {}, to task {}", position + 1, ungraded.len(), answer.task));
        // The answers are sorted by task, so a prompt is shown only before the first answer to it.
        let has_new_prompt = position == 0 || ungraded[position - 1].answer.messages != answer.messages;
        if has_new_prompt {
            for message in &answer.messages {
                user.present(&format!("--- {}\n{}", message.role, message.text()));
            }
        }
        user.present(&format!("--- answer\n{}\n", answer.text));

        for name in missing_labels {
            match ask_for_grade(name, user) {
                GradeReply::Value(value) => label_writer.add(vec![answer.label(name, value, reviewer)])?,
                GradeReply::Skip => {}
                GradeReply::Stop => return Ok(()),
            }
        }
    }
    Ok(())
}

/// What the user says when asked for one label.
enum GradeReply {
    Value(f64),
    Skip,
    Stop,
}

/// Asks for one label until the reply is a grade, `s` or `q`. The end of the input stops the review.
fn ask_for_grade(label_name: &str, user: &dyn User) -> GradeReply {
    let question = format!("{label_name}? [y, n, a number, s to skip, q to stop] ");
    while let Some(reply) = user.ask(&question) {
        if reply == "q" {
            return GradeReply::Stop;
        }
        if reply == "s" {
            return GradeReply::Skip;
        }
        if let Some(value) = Label::value_of(&reply) {
            return GradeReply::Value(value);
        }
    }
    GradeReply::Stop
}
