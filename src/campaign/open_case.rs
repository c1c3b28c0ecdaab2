//! One case's share of a launch: its samples, and the checks that they pass before they count.
//!
//! A `RecordFault` says why a record cannot be right. The "it" of its message is that record.

use super::evidence::{ChunkLines, RecordFault};
use crate::format::{Case, CaseOutcome, Checkpoint, Commit, LaunchId, LaunchStart, Sample, Settings};
use crate::metrics::{LaunchData, Timeline};
use crate::workload::{RequestPlace, ServedSpec, Spec};

pub struct OpenCase {
    name: String,
    workload: Spec,
    launch: LaunchId,
    attempt: u32,
    block: u32,
    /// How many measured requests count from interrupted attempts at this launch. This attempt leaves those out.
    already_measured: u64,
    /// How many measured rounds have been committed.
    pub rounds: u64,
    /// Whether another launch has been open beside this one.
    pub took_turns: bool,
    /// The samples that count.
    samples: Vec<Sample>,
    uncommitted: Vec<Sample>,
    /// The nanoseconds between the chunks of the measured requests among `samples`.
    gaps_ns: Vec<u64>,
    /// The first failure, and all mismatches and warnings, of what has been committed.
    pub outcome: CaseOutcome,
    /// What makes the uncommitted samples count if the attempt never ends.
    pub checkpoint: Option<Box<Checkpoint>>,
}

impl OpenCase {
    pub fn new(case: &Case, workload: Spec, start: &LaunchStart, already_measured: u64) -> Self {
        Self {
            name: case.name.clone(),
            workload,
            launch: start.launch,
            attempt: start.attempt,
            block: start.block,
            already_measured,
            rounds: 0,
            took_turns: false,
            samples: Vec::new(),
            uncommitted: Vec::new(),
            gaps_ns: Vec::new(),
            outcome: CaseOutcome::new(case.id),
            checkpoint: None,
        }
    }

    pub fn workload(&self) -> &Spec {
        &self.workload
    }

    pub fn waiting_samples(&self) -> &[Sample] {
        &self.uncommitted
    }

    pub fn has_uncommitted_samples(&self) -> bool {
        !self.uncommitted.is_empty()
    }

    pub fn add_sample(&mut self, sample: Sample) -> Result<(), RecordFault> {
        if self.checkpoint.is_some() {
            return Err(format!("it is a sample of `{}` that comes after the case's checkpoint", self.name));
        }
        self.uncommitted.push(sample);
        Ok(())
    }

    /// Makes the samples of the commit's rounds count. Fails unless those are the case's next rounds, and cover each of
    /// its waiting samples that is not a warm-up.
    pub fn commit(&mut self, commit: &Commit, chunks: Option<&mut ChunkLines>) -> Result<(), RecordFault> {
        let Commit { rounds, outcome, .. } = commit;
        if rounds.start != self.rounds || rounds.is_empty() {
            let (name, next_round) = (&self.name, self.rounds);
            return Err(format!("it does not commit the next rounds of `{name}`, which begin at {next_round}"));
        }
        if let Some(stray) = self.uncommitted.iter().find(|sample| !sample.warmup && !rounds.contains(&sample.round)) {
            return Err(format!("it does not cover the sample of round {} that comes before it", stray.round));
        }
        self.check_sample_count(outcome.samples)?;
        if outcome.failure.is_none() {
            self.check_sample_count(self.workload.sample_count(rounds))?;
        }
        self.rounds = rounds.end;
        self.count_waiting_samples(outcome, chunks)
    }

    /// Makes all samples count. They must be as many as the outcome says and, unless the case failed, all that are due.
    pub fn end_whole_launch(
        &mut self,
        outcome: &CaseOutcome,
        chunks: Option<&mut ChunkLines>,
    ) -> Result<(), RecordFault> {
        self.check_sample_count(outcome.samples)?;
        if outcome.failure.is_none() {
            self.check_sample_count(self.samples_due())?;
            if let Some(served) = self.workload.served()
                && self.already_measured > 0
            {
                self.check_places(served)?;
            }
        }
        self.count_waiting_samples(outcome, chunks)
    }

    /// Adds the outcome. Fails if there are samples that no commit has covered, since those would give no figures.
    pub fn end_kept_open_launch(&mut self, outcome: &CaseOutcome) -> Result<(), RecordFault> {
        if self.has_uncommitted_samples() || outcome.samples > 0 {
            return Err(format!("launch {} has samples of `{}` that no commit covers", self.launch, self.name));
        }
        self.add_outcome(outcome);
        // Only the end of a launch can explain a failure from the engine's log.
        if outcome.failure.is_some() {
            self.outcome.failure.clone_from(&outcome.failure);
        }
        Ok(())
    }

    /// Holds the checkpoint, in case the attempt never ends. The waiting samples must be the warm-up and then the next
    /// requests that are due: all of them, or a multiple of the case's `concurrency`.
    pub fn add_checkpoint(&mut self, checkpoint: Box<Checkpoint>) -> Result<(), RecordFault> {
        let name = &self.name;
        let Some(served) = self.workload.served() else {
            return Err(format!("it is a checkpoint of `{name}`, which sends no requests"));
        };
        if self.checkpoint.is_some() {
            return Err(format!("it is a second checkpoint of `{name}`"));
        }
        if checkpoint.outcome.failure.is_some() {
            return Err(format!("it is a checkpoint of `{name}`, which failed"));
        }
        let found = checkpoint.outcome.samples;
        self.check_sample_count(found)?;
        let measured = found.saturating_sub(warmup_requests(served));
        let is_usable_part = measured > 0 && measured.is_multiple_of(served.concurrency);
        if found > self.samples_due() || (found < self.samples_due() && !is_usable_part) {
            self.check_sample_count(self.samples_due())?;
        }
        self.check_places(served)?;
        self.checkpoint = Some(checkpoint);
        Ok(())
    }

    /// Makes the samples of the checkpoint count, if there is one, because the attempt will never end.
    pub fn keep_checkpoint(&mut self, mut chunks: Option<ChunkLines>) -> Result<(), RecordFault> {
        let Some(checkpoint) = &self.checkpoint else { return Ok(()) };
        let outcome = checkpoint.outcome.clone();
        self.count_waiting_samples(&outcome, chunks.as_mut())?;
        chunks.map_or(Ok(()), ChunkLines::finish)
    }

    /// Whether the case has a checkpoint that leaves no request to be sent.
    pub fn has_final_checkpoint(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.outcome.samples == self.samples_due())
    }

    /// Puts what counts from the earlier attempts at the launch before what this attempt gave.
    pub fn continue_from(&mut self, mut earlier: Self) {
        earlier.add_outcome(&self.outcome);
        earlier.samples.append(&mut self.samples);
        earlier.gaps_ns.append(&mut self.gaps_ns);
        self.outcome = earlier.outcome;
        self.samples = earlier.samples;
        self.gaps_ns = earlier.gaps_ns;
    }

    /// How many of the samples that count are not warm-ups.
    pub fn measured_count(&self) -> u64 {
        self.samples.iter().filter(|sample| !sample.warmup).count() as u64
    }

    /// Changes the samples that count, and the mismatches, to what a run of an older analysis version would have
    /// recorded.
    pub fn revert_to_analysis(&mut self, analysis: u32) {
        for sample in &mut self.samples {
            *sample = sample.as_of_analysis(analysis);
        }
        self.outcome.mismatches.retain(|mismatch| mismatch.since_analysis.is_none_or(|since| since <= analysis));
    }

    /// The data from which the case's metrics are computed, as far as it is known without a `launch-end`.
    pub fn data_so_far<'a>(&'a self, analysis: u32, settings: &'a Settings, timeline: &'a Timeline) -> LaunchData<'a> {
        let checkpoint = self.checkpoint.as_deref();
        LaunchData {
            analysis,
            block: self.block,
            attempt: self.attempt,
            was_interrupted: true,
            took_turns: self.took_turns,
            outcome: &self.outcome,
            timeline,
            settings,
            samples: &self.samples,
            gaps_ns: &self.gaps_ns,
            observed: checkpoint.map(|checkpoint| &checkpoint.observed),
            load_ns: checkpoint.and_then(|checkpoint| checkpoint.load_ns),
            peak_rss_bytes: None,
        }
    }

    /// How many samples this attempt at a whole launch gives if nothing fails. Every attempt has its own warm-up.
    fn samples_due(&self) -> u64 {
        self.workload.sample_count(&self.workload.planned_rounds()).saturating_sub(self.already_measured)
    }

    /// Fails unless exactly `expected` samples are waiting to be committed.
    fn check_sample_count(&self, expected: u64) -> Result<(), RecordFault> {
        let (launch, name, found) = (self.launch, &self.name, self.uncommitted.len() as u64);
        if found != expected {
            return Err(format!("launch {launch} of `{name}` should have {expected} samples, but has {found}"));
        }
        Ok(())
    }

    /// Fails unless the waiting samples are the warm-up, and then the requests that follow those already measured.
    fn check_places(&self, served: &ServedSpec) -> Result<(), RecordFault> {
        let warmups = warmup_requests(served);
        let per_round = served.requests_per_round.max(1);
        for (position, sample) in (0..).zip(&self.uncommitted) {
            let warmup = position < warmups;
            let number = if warmup { position } else { position - warmups + self.already_measured };
            let due = RequestPlace { warmup, round: number / per_round, index: number % per_round };
            let is_due = sample.warmup == due.warmup
                && sample.round == due.round
                && sample.request().is_some_and(|request| request.index == due.index);
            if !is_due {
                let round_kind = if warmup { "warm-up round" } else { "round" };
                return Err(format!(
                    "launch {} of `{}` has another sample where request {} of {round_kind} {} is due",
                    self.launch, self.name, due.index, due.round
                ));
            }
        }
        Ok(())
    }

    /// Makes the waiting samples count, and adds the outcome. Fails if their chunk times do not agree with them.
    fn count_waiting_samples(
        &mut self,
        outcome: &CaseOutcome,
        chunks: Option<&mut ChunkLines>,
    ) -> Result<(), RecordFault> {
        if let Some(chunks) = chunks {
            move_to_end(&mut self.gaps_ns, chunks.take_gaps(&self.uncommitted)?);
        }
        move_to_end(&mut self.samples, std::mem::take(&mut self.uncommitted));
        self.add_outcome(outcome);
        Ok(())
    }

    /// Adds the outcome's count of samples, mismatches and warnings to the case's. Only the first failure is kept.
    fn add_outcome(&mut self, outcome: &CaseOutcome) {
        self.outcome.samples += outcome.samples;
        if self.outcome.failure.is_none() {
            self.outcome.failure = outcome.failure.clone();
        }
        self.outcome.mismatches.extend_from_slice(&outcome.mismatches);
        self.outcome.warnings.extend_from_slice(&outcome.warnings);
    }
}

fn warmup_requests(served: &ServedSpec) -> u64 {
    served.warmup_rounds.saturating_mul(served.requests_per_round)
}

/// Appends `more` to `list`. A launch may have a million samples, so they are not copied into an empty list.
fn move_to_end<T>(list: &mut Vec<T>, mut more: Vec<T>) {
    if list.is_empty() {
        *list = more;
    } else {
        list.append(&mut more);
    }
}
