//! What counts of a launch that never ends, because the process that ran it was stopped.
//!
//! Of a whole launch, that is each case with a `checkpoint`. A case that has all its samples is *finished*, and later
//! attempts at the launch leave it out. Of any other the ledger holds the *kept part*, which the next attempt
//! continues.
//! However many attempts a case takes, it goes into its tally as one launch.

use std::borrow::Cow;

use super::state::{KeptPart, Ledger, PlannedCase};
use crate::campaign::RecordFault;
use crate::campaign::evidence::{Evidence, ReadAttachment};
use crate::campaign::open_case::OpenCase;
use crate::campaign::open_launch::{LaunchMode, OpenLaunch};
use crate::format::{Case, Checkpoint, FIRST_ANALYSIS, Sensors, Warning};
use crate::metrics::{Tally, Timeline};

const AFTER_COMMITS: &str = "a launch was interrupted; its committed rounds count, but it has no telemetry, and what \
                             the engine did with its settings was not checked";

const AFTER_THE_CASE: &str =
    "a launch was interrupted after this case; its samples count, but it has no telemetry, peak memory or energy";

const DURING_THE_CASE: &str = "a launch was interrupted during this case; its parts count as one launch, although the \
                               server's queue may have emptied between them, and it has no peak memory or energy";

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
        let no_telemetry = Timeline::parse(launch.start_ns, committed_ns, &Sensors::new(), &[])?;
        self.tally_launch(launch, &no_telemetry, None)
    }

    /// Keeps what the launch's checkpoints cover. It is to be attempted again, unless all its cases are finished.
    fn close_whole_launch(
        &mut self,
        launch: OpenLaunch,
        read_attachment: ReadAttachment<'_>,
    ) -> Result<(), RecordFault> {
        let id = launch.spec.id;
        let is_finished = launch.cases.iter().all(OpenCase::has_final_checkpoint);
        for mut share in launch.cases {
            let case = share.outcome.case;
            self.planned_case_mut(case)?.1.was_interrupted = true;
            let Some(checkpoint) = &share.checkpoint else { continue };

            let no_telemetry = Timeline::parse(launch.start_ns, checkpoint.end_ns, &Sensors::new(), &[])?;
            self.answer_files.extend(checkpoint.files.get("answers"));
            let mut evidence = Evidence::new(read_attachment);
            let chunks = evidence.read_chunk_times(&checkpoint.files)?;
            self.note_withheld(&[case], &evidence)?;
            if let Err(fault) = share.keep_checkpoint(chunks) {
                return Err(format!("the checkpoint of `{}` in launch {id} is wrong: {fault}", self.case_name(case)));
            }

            self.join_with_kept_part(id, &mut share)?;
            if share.has_final_checkpoint() {
                share.outcome.warnings.push(interruption_warning(AFTER_THE_CASE));
                self.tally_share(&share, &no_telemetry, None)?;
                self.attempts.entry(id).or_default().finished_cases.insert(case);
            } else {
                share.outcome.warnings.push(interruption_warning(DURING_THE_CASE));
                self.planned_case_mut(case)?.1.kept_parts.insert(id, KeptPart { share, timeline: no_telemetry });
            }
        }
        if is_finished {
            self.note_ended_launch(launch.spec, true);
        }
        Ok(())
    }

    /// The case's tally as reports show it, in which a kept part counts as a launch.
    pub fn tally_with_kept_parts<'a>(&self, case: &Case, planned: &'a PlannedCase) -> Cow<'a, Tally> {
        let mut tally = Cow::Borrowed(&planned.tally);
        for part in planned.kept_parts.values() {
            tally.to_mut().add(&part.share.data_so_far(self.analysis, &case.config.settings, &part.timeline));
        }
        tally
    }
}

fn interruption_warning(message: &str) -> Warning {
    Warning::new("interrupted-launch", message)
}
