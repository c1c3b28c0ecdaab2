//! Entering the visits of a capacity search.
//!
//! A `RecordFault` says why a record cannot be right. The "it" of its message is that record.

use std::time::Duration;

use super::Ledger;
use crate::campaign::RecordFault;
use crate::campaign::capacity::RecordedVisit;
use crate::campaign::evidence::ChunkLines;
use crate::campaign::stream_progress::StreamProgress;
use crate::format::{Commit, LevelVisit, Sample};
use crate::metrics::GapCounts;
use crate::workload::{Portion, Spec};

/// The code of the one warning that is about a visit's level, and not about its case.
const CLIENT_LIMIT: &str = "client-limit";

impl Ledger {
    /// Adds a visit to its case's search. Fails if it stopped early, unless it had too many misses or ran out of time.
    pub(super) fn enter_visit(
        &mut self,
        commit: &Commit,
        visit: &LevelVisit,
        chunks: Option<ChunkLines>,
    ) -> Result<(), RecordFault> {
        let not_searched = "it is a visit of a case that is not being searched";
        let id = commit.outcome.case;
        let case = self.case(id).ok_or(not_searched)?;
        let spec =
            Spec::parse(&case.config.at_level(visit.value), &self.graph.pins).map_err(|cause| cause.to_string())?;
        let served = spec.served().ok_or(not_searched)?;
        let took = Duration::from_nanos(commit.end_ns.saturating_sub(self.clock_ns.unwrap_or(commit.end_ns)));
        let ended = self.progress(&case.key.phase).map_or(Duration::ZERO, |progress| progress.spent) + took;

        let mut outcome = commit.outcome.clone();
        let warnings = outcome.warnings.extract_if(.., |warning| warning.code == CLIENT_LIMIT).collect();
        let launch = self.find_open_launch(commit.launch, commit.attempt).ok_or(not_searched)?;
        launch.committed_ns = Some(commit.end_ns);
        let samples = launch.case_mut(id).ok_or(not_searched)?.take_visit(commit, &outcome)?;
        let gaps = take_all_gaps(chunks, &samples)?;

        let mut progress = StreamProgress::new(Portion::of_visit(visit));
        progress.take(&samples, served)?;
        let is_whole = progress.check_is_whole(served, Duration::ZERO);
        // The limit may have cut requests or conversations short, which would make the load lighter than it is.
        let was_broken_off = took >= Duration::from_millis(visit.time_limit_ms);
        let lost_the_server = outcome.failure.is_some();

        let search = self.planned_case_mut(id)?.1.search.as_mut().ok_or(not_searched)?;
        let recorded =
            RecordedVisit { visit, samples: &samples, gaps: &gaps, warnings, ended, was_broken_off, lost_the_server };
        let misses = search.add_visit(recorded).misses;
        if was_broken_off || lost_the_server {
            Ok(())
        } else if misses >= visit.most_misses {
            progress.check_has_no_gap(served)
        } else {
            is_whole
        }
    }
}

fn take_all_gaps(chunks: Option<ChunkLines>, samples: &[Sample]) -> Result<GapCounts, RecordFault> {
    let Some(mut chunks) = chunks else { return Ok(GapCounts::default()) };
    let gaps = chunks.take_gaps(samples)?;
    chunks.finish()?;
    Ok(gaps)
}
