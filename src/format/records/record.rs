//! The table of record types, each with the name that its `type` field has.
//!
//! # Record types
//!
//! - `start`: `format` and `analysis` versions, [`requires`](records.md#versions), the runner's version, digest and `rules`,
//!   campaign, host, notes, limits, the subset and [shard](records.md#shards), variables, labels, the phases whose servers stay
//!   loaded `together`, and where local inputs were. In a rerun, `rerun`: the hash that it repeats (`of`), its
//!   `choices` and `skipped` cases.
//! - `integrity`: An input that matched its pin, and the pin's digest. For an engine from git, the digests of what was
//!   `built`.
//! - `skip`: A case and the reason.
//! - `selection`: A best-of case's ranking and winner.
//! - `decision`: The answer of a `compare` phase: its ratios, and its verdict on timings, failed launches and
//!   requirements. Readers add the exact findings of a diff. Of a `capacity` phase: each case's `low` and `high`. Of a
//!   `tune` phase: each group's winner.
//! - `case`: A case that a [tuning](tune.md) compiled during the run: its group's `baseline`, its `role` and `point`,
//!   and the `case` or the `refusal`.
//! - `likeness`: The share of words that a candidate's answers have in common with its baseline's.
//! - `launch-start`: Launch, attempt, block and cases; the real `argv` and environment, names of secrets, cooldown,
//!   page-cache eviction, nonce, the [speed probe](methods.md#drift).
//! - `sample`: Case, launch, round, warm-up flag, status, and one of `bench`, `request` and `tool`: raw counts and
//!   times, never rates of `plan`'s own.
//! - `commit`: In format 2 only, on a launch that stays open: a case, its rounds and how they fared. Their samples
//!   count from here on. In a capacity search, also the `visit`: its level, its requests and when to give up.
//! - `installment`: In format 2 only, every few seconds of a [stream](traffic.md#long-runs): how the latest samples
//!   fared. They count from here on, unless the attempt is retried.
//! - `checkpoint`: One case of a served launch: its outcome, the load time and `observed` so far. It matters only if
//!   [the attempt never ends](records.md#checkpoints).
//! - `launch-end`: Exit status, load time, `observed`, sensors, and each case's failure, mismatches and warnings. The
//!   attempt's samples count once it is written, unless it is marked `retried`.
//! - `interrupt`: The signal that stopped the run.
//! - `resume`: The runner and host that went on, and the length of any torn tail.
//! - `claim`: In an [imported run](import.md) only, in place of launches and summaries: one `row`, and its `file` if
//!   there are several. Its `start` has `imported`, and no host.
//! - `summary`: A case's status, request counts and metrics.
//! - `seal`: The run's status, and counts of records by type and of cases by outcome.
//! - `review`, `label`: In a review's chain only: the run hash; a suite digest, task, answer digest, name, value and
//!   giver.

use schemars::{Schema, SchemaGenerator};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{
    AddedCase, Answer, Checkpoint, Claim, Commit, ImportStart, Installment, Integrity, Interrupt, Label, LaunchEnd,
    LaunchStart, Likeness, Resume, ReviewStart, RunStart, Seal, Selection, Skip, Summary,
};
use crate::format::Sample;

/// Makes the enum `Record` and its conversions from rows of `"type" Variant(Body),`.
macro_rules! records {
    ($($name:literal $variant:ident($body:ty),)*) => {
        #[derive(Debug, Clone, Serialize)]
        #[serde(untagged)]
        pub enum Record {
            $($variant($body),)*
            /// The `start` of an imported run, which has other fields than that of a measured one.
            Import(Box<ImportStart>),
        }

        impl Record {
            /// The value of the record's `type` field.
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$variant(_) => $name,)*
                    Self::Import(_) => "start",
                }
            }

            /// The name of each type, with the JSON Schema of its own fields.
            pub fn schemas(generator: &mut SchemaGenerator) -> Vec<(&'static str, Schema)> {
                vec![$(($name, generator.subschema_for::<$body>())),*]
            }

            /// Reads a line whose `type` is `kind`. Returns `None` for a type that this release does not know.
            pub fn parse(kind: &str, line: &str) -> serde_json::Result<Option<Self>> {
                let record = match kind {
                    "start" if starts_an_import(line)? => Self::Import(serde_json::from_str(line)?),
                    $($name => Self::$variant(serde_json::from_str(line)?),)*
                    _ => return Ok(None),
                };
                Ok(Some(record))
            }
        }
    };
}

records! {
    "start" Start(Box<RunStart>),
    "integrity" Integrity(Integrity),
    "skip" Skip(Skip),
    "selection" Selection(Selection),
    "decision" Answer(Box<Answer>),
    "case" AddedCase(Box<AddedCase>),
    "likeness" Likeness(Likeness),
    "launch-start" LaunchStart(Box<LaunchStart>),
    "sample" Sample(Box<Sample>),
    "commit" Commit(Box<Commit>),
    "installment" Installment(Box<Installment>),
    "checkpoint" Checkpoint(Box<Checkpoint>),
    "launch-end" LaunchEnd(Box<LaunchEnd>),
    "interrupt" Interrupt(Interrupt),
    "resume" Resume(Box<Resume>),
    "claim" Claim(Claim),
    "summary" Summary(Summary),
    "seal" Seal(Seal),
    "review" Review(ReviewStart),
    "label" Label(Label),
}

impl Record {
    /// The types of record that make earlier records count. Such a record must reach the disk after the earlier ones.
    pub const COMMITTING_KINDS: [&str; 5] = ["commit", "installment", "checkpoint", "launch-end", "seal"];
}

/// Whether a `start` record has the field `imported`, with a value other than null.
fn starts_an_import(line: &str) -> serde_json::Result<bool> {
    #[derive(Deserialize)]
    struct StartFields {
        imported: Option<IgnoredAny>,
    }
    let fields: StartFields = serde_json::from_str(line)?;
    Ok(fields.imported.is_some())
}
