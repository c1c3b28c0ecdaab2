//! Ranking the candidates of a `best-of` case, which then measures the winner again.
//!
//! A candidate's `source` is a case of the earlier phase, and its *score* is that case's mean of the `best-of` metric.

use super::Ledger;
use crate::format::metric::Better;
use crate::format::{Case, CaseId, RankedCandidate, Scores, Selection, Status};
use crate::metrics::mean;

/// Ranks the candidates and chooses the best. A rerun ranks them too, but keeps the winner of the run that it repeats.
pub fn select_winner(ledger: &Ledger, case: &Case) -> Selection {
    let ranking = rank_candidates(ledger, case);
    let earlier_choice = ledger.start.rerun.as_ref().and_then(|rerun| rerun.choices.get(&case.id));
    let chosen = match earlier_choice {
        Some(winner) => *winner,
        None => ranking.first().map(|best| best.case),
    };
    Selection { case: case.id, chosen, ranking }
}

/// Whether a candidate's score needs an attachment that is missing, so that the run's own choice has to be believed.
pub fn scores_are_withheld(ledger: &Ledger, id: CaseId) -> bool {
    let Some(case) = ledger.case(id) else { return false };
    let (Some(choice), Some(rule)) = (&case.choice, &case.key.best_of) else { return false };
    choice.candidates.iter().any(|candidate| ledger.is_withheld(candidate.source, &rule.metric))
}

/// Lists the candidates that have a score, with the best first. Ties are in the order of their names.
/// The list is empty for a case that is not a `best-of`.
fn rank_candidates(ledger: &Ledger, case: &Case) -> Vec<RankedCandidate> {
    let (Some(choice), Some(rule)) = (&case.choice, &case.key.best_of) else { return Vec::new() };
    let mut ranking = Vec::new();
    for candidate in &choice.candidates {
        let Some(source) = ledger.case(candidate.source) else { continue };
        let own_score = measured_score(ledger, source.id, &rule.metric);
        if let Some(score) = own_score.or(score_from_other_shard(ledger, &source.name, &rule.metric)) {
            ranking.push(RankedCandidate { case: source.id, name: source.name.clone(), score });
        }
    }
    ranking.sort_by(|a, b| {
        let by_score = match choice.better {
            Better::Higher => b.score.total_cmp(&a.score),
            Better::Lower => a.score.total_cmp(&b.score),
        };
        by_score.then(a.name.cmp(&b.name))
    });
    ranking
}

/// The mean of the case's launch means. Returns `None` unless the case went well in this run and has the metric.
fn measured_score(ledger: &Ledger, case: CaseId, metric: &str) -> Option<f64> {
    let tally = ledger.tally(case)?;
    if tally.status() != Status::Ok {
        return None;
    }
    mean(&tally.figures().metrics.get(metric)?.launch_means)
}

/// The score that another shard measured for the case and passed on to this run, if there is one.
fn score_from_other_shard(ledger: &Ledger, case_name: &str, metric: &str) -> Option<f64> {
    let shard = ledger.start.subset.shard.as_ref()?;
    shard.scores.get(case_name)?.get(metric).copied()
}

impl Ledger {
    /// Whether every score that this run measured can be computed again.
    pub fn has_all_scores(&self) -> bool {
        !self.graph.cases.iter().any(|case| scores_are_withheld(self, case.id))
    }

    /// The score of every candidate that this run measured. A shard passes these on to the one that chooses winners.
    pub fn scores(&self) -> Scores {
        let mut scores = Scores::new();
        for case in &self.graph.cases {
            let (Some(choice), Some(rule)) = (&case.choice, &case.key.best_of) else { continue };
            for candidate in &choice.candidates {
                if let Some(source) = self.case(candidate.source)
                    && let Some(score) = measured_score(self, source.id, &rule.metric)
                {
                    scores.entry(source.name.clone()).or_default().insert(rule.metric.clone(), score);
                }
            }
        }
        scores
    }
}
