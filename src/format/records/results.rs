//! The records that say what became of each case, and the seal that closes a run.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::format::claim::ClaimedRow;
use crate::format::figures::figures_agree;
use crate::format::{CaseId, Figures, Status};

/// A case is left out of the run.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Skip {
    pub case: CaseId,
    pub reason: String,
}

/// The winner that a `best-of` case goes on to confirm.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Selection {
    pub case: CaseId,
    /// The winning candidate, or `None` if no candidate finished well.
    pub chosen: Option<CaseId>,
    /// The candidates that finished well, with the best first.
    pub ranking: Vec<RankedCandidate>,
}

impl Selection {
    /// Whether both list the same candidates in the same order, with scores that differ by no more than rounding.
    pub fn has_ranking_of(&self, other: &Self) -> bool {
        let agree = |(own, other): (&RankedCandidate, &RankedCandidate)| {
            own.case == other.case && own.name == other.name && figures_agree(Some(own.score), Some(other.score))
        };
        self.ranking.len() == other.ranking.len() && self.ranking.iter().zip(&other.ranking).all(agree)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Ranked")]
pub struct RankedCandidate {
    pub case: CaseId,
    pub name: String,
    /// The mean of its launch means, in the metric that decides.
    pub score: f64,
}

/// One row of what an imported file states.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// The file that the row is from, in an import of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The row is kept as the map wrote it, since the digits of a number say how it was rounded.
    #[schemars(with = "ClaimedRow")]
    pub row: Box<RawValue>,
}

/// A case's figures over all of its launches.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub case: CaseId,
    pub name: String,
    #[serde(flatten)]
    pub figures: Figures,
}

/// The last record of a run. Its hash is the run hash.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seal {
    /// This is `failed` if any case did not go well, and otherwise `ok`.
    pub status: Status,
    /// How many records of each type came before this one.
    pub records: BTreeMap<String, u64>,
    pub cases: CaseCounts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseCounts {
    pub planned: usize,
    pub completed: usize,
    /// The cases whose status is `failed`, `partial` or `mismatch`.
    pub failed: usize,
    pub skipped: usize,
}
