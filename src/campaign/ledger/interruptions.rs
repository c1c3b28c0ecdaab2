//! What counts of a launch that never ends, because the process that ran it was stopped.
//!
//! Of a whole launch, that is each case with a `checkpoint` or an `installment`. A case that has all its samples is *finished*, and later
//! attempts at the launch leave it out. Of any other the ledger holds the *kept part*, which the next attempt
//! continues.
//! However many attempts a case takes, it goes into its tally as one launch.
//!
//! # Warnings on a case
//!
//! - `interrupted-launch`: Some samples are [kept from a launch that was
//!   stopped](launches.md#what-a-stopped-launch-keeps).
//!
//! # Checkpoints
//!
//! From analysis version 2 on, a `synthetic` or `tasks` case that did not fail gets a `checkpoint` right after its
//! samples.
//!
//! - Its `launch-end`: What that record says. It has every outcome and whole attachments, so a reader can ignore the
//!   checkpoints.
//! - `interrupt`, `resume` or the end of the chain: The samples of each case that has a checkpoint in that attempt.
//!
//! A checkpoint that a signal caused may cover only the first requests of its case. The next attempt has the same
//! `launch` and `block`, leaves out the finished cases, and sends the warm-up and the remaining requests of the others.
//! A case's samples from all those attempts count as one launch.
//!
//! A stream's samples come in the order in which their requests ended. Its attachments are spread over its
//! installments, and are not repeated. Its checkpoint has no samples, and says that the case is whole.

use std::borrow::Cow;

use super::state::{KeptPart, Ledger, PlannedCase};
use crate::campaign::RecordFault;
use crate::campaign::evidence::{Evidence, ReadAttachment};
use crate::campaign::open_case::OpenCase;
use crate::campaign::open_launch::{LaunchMode, OpenLaunch};
use crate::format::{Case, Checkpoint, FIRST_ANALYSIS, LaunchId, Warning};
use crate::metrics::{Tally, Timeline};

const AFTER_COMMITS: &str = "a launch was interrupted; its committed rounds count, but it has no telemetry, and what \
                             the engine did with its settings was not checked";

const AFTER_THE_CASE: &str =
    "a launch was interrupted after this case; its samples count, but it has no telemetry, peak memory or energy";

const DURING_THE_CASE: &str = "a launch was interrupted during this case; its parts count as one launch, although the \
                               server's queue may have emptied between them, and it has no peak memory or energy";

const DURING_A_STREAM: &str = "a launch was interrupted during this case; the requests that had ended count, and those \
                               in flight are sent again if it is resumed, apart from the later turns of a conversation";

impl Ledger {
    /// Holds a checkpoint until its attempt ends or is interrupted. Its attachments are read only in the second event.
    pub fn enter_checkpoint(&mut self, checkpoint: Box<Checkpoint>) -> Result<(), RecordFault> {
        if self.start.analysis == FIRST_ANALYSIS {
            return Err(format!("it is a checkpoint, which no run of analysis version {FIRST_ANALYSIS} has"));
        }
        let launch = self.find_open_launch(checkpoint.launch, checkpoint.attempt);
        let whole_launch = launch.filter(|launch| launch.mode == LaunchMode::Whole);
        match whole_launch.and_then(|launch| launch.case_mut(checkpoint.outcome.case)) {
            Some(case) => case.add_checkpoint(checkpoint),
            None => Err("it is a checkpoint of a case or whole launch that is not under way".to_owned()),
        }
    }

    /// Closes every open launch, because the process that ran them has ended.
    pub fn close_interrupted_launches(&mut self, read_attachment: ReadAttachment<'_>) -> Result<(), RecordFault> {
        self.note_interruption();
        for launch in std::mem::take(&mut self.open).into_values() {
            match launch.mode {
                LaunchMode::Whole => self.close_whole_launch(launch, read_attachment)?,
                LaunchMode::KeptOpen => self.close_kept_open_launch(launch)?,
            }
        }
        Ok(())
    }

    /// Counts the launch with its committed rounds. One that has none is forgotten, and can be attempted again.
    fn close_kept_open_launch(&mut self, mut launch: OpenLaunch) -> Result<(), RecordFault> {
        let Some(committed_ns) = launch.committed_ns else { return Ok(()) };
        launch.cases.retain(|case| case.rounds > 0);
        for case in &mut launch.cases {
            case.outcome.warnings.push(interruption_warning(AFTER_COMMITS));
        }
        let no_telemetry = timeline_until(&launch, committed_ns);
        self.tally_launch(launch, &no_telemetry, None)
    }

    /// Keeps what the launch's checkpoints cover. It is to be attempted again, unless all its cases are finished.
    fn close_whole_launch(
        &mut self,
        mut launch: OpenLaunch,
        read_attachment: ReadAttachment<'_>,
    ) -> Result<(), RecordFault> {
        let id = launch.spec.id;
        let is_finished = launch.cases.iter().all(OpenCase::has_final_checkpoint);
        for mut share in std::mem::take(&mut launch.cases) {
            let case = share.outcome.case;
            self.planned_case_mut(case)?.1.was_interrupted = true;
            let checkpoint_ns = share.checkpoint.as_ref().map(|checkpoint| checkpoint.end_ns);
            let Some(end_ns) = checkpoint_ns.or(launch.committed_ns.filter(|_| share.has_installments)) else {
                continue;
            };
            self.keep_checkpoint(id, &mut share, read_attachment)?;

            let timeline = timeline_until(&launch, end_ns);
            if share.has_final_checkpoint() {
                share.outcome.warnings.push(interruption_warning(AFTER_THE_CASE));
                self.tally_share(id, &share, &timeline, None)?;
                self.attempts.entry(id).or_default().finished_cases.insert(case);
            } else {
                let message = if share.has_installments { DURING_A_STREAM } else { DURING_THE_CASE };
                share.outcome.warnings.push(interruption_warning(message));
                self.planned_case_mut(case)?.1.kept_parts.insert(id, KeptPart { share, timeline });
            }
        }
        if is_finished {
            self.note_tuned_launch_end(&launch.spec, false);
            self.note_ended_launch(launch.spec, true);
        }
        Ok(())
    }

    /// Makes the samples of the share's checkpoint count, if it has one.
    fn keep_checkpoint(
        &mut self,
        id: LaunchId,
        share: &mut OpenCase,
        read_attachment: ReadAttachment<'_>,
    ) -> Result<(), RecordFault> {
        let (Some(checkpoint), case) = (&share.checkpoint, share.outcome.case) else { return Ok(()) };
        self.answer_files.extend(checkpoint.files.get("answers"));
        let mut evidence = Evidence::new(read_attachment);
        let chunks = evidence.read_chunk_times(&checkpoint.files)?;
        self.note_withheld(&[case], &evidence)?;
        let kept = share.keep_checkpoint(chunks);
        kept.map_err(|fault| format!("the checkpoint of `{}` in launch {id} is wrong: {fault}", self.case_name(case)))
    }

    /// The case's tally as reports show it, in which a kept part counts as a launch, and a search as if it were over.
    pub fn tally_with_kept_parts<'a>(&self, case: &Case, planned: &'a PlannedCase) -> Cow<'a, Tally> {
        let mut tally = Cow::Borrowed(&planned.tally);
        for part in planned.kept_parts.values() {
            tally.to_mut().add(&part.share.data_so_far(&part.timeline));
        }
        if let Some(search) = planned.search.as_ref().filter(|_| !self.is_answered(&case.key.phase)) {
            search.add_figures_to(tally.to_mut());
        }
        tally
    }
}

/// The telemetry of a launch that never ends, which is only what has come with its installments.
fn timeline_until(launch: &OpenLaunch, end_ns: u64) -> Timeline {
    let mut timeline = launch.timeline.clone();
    timeline.settle(launch.start_ns, end_ns, &launch.timeline.sensors);
    timeline
}

fn interruption_warning(message: &str) -> Warning {
    Warning::new("interrupted-launch", message)
}
