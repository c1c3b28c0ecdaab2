//! One case's share of a launch: its samples, and the checks that they pass before they count.
//!
//! A `RecordFault` says why a record cannot be right. The "it" of its message is that record.

use super::evidence::{ChunkLines, RecordFault};
use super::stream_progress::StreamProgress;
use crate::format::{Case, CaseOutcome, Checkpoint, Commit, LaunchId, LaunchStart, Sample};
use crate::metrics::{LaunchData, SampleTotals, Timeline};
use crate::workload::{Portion, ServedSpec, Spec};

/// A stream keeps this many warnings with one code, since each installment may word its own differently.
const MOST_WARNINGS_OF_A_KIND: usize = 5;

pub struct OpenCase {
    name: String,
    workload: Spec,
    launch: LaunchId,
    attempt: u32,
    block: u32,
    /// The analysis version by which samples are read, if that is older than the run's own.
    older_analysis: Option<u32>,
    /// How many measured requests count from interrupted attempts at this launch. This attempt leaves those out.
    already_measured: u64,
    /// How many measured rounds have been committed.
    pub rounds: u64,
    /// Whether another launch has been open beside this one.
    pub took_turns: bool,
    /// The sum of the samples that count, those of interrupted attempts included.
    pub totals: SampleTotals,
    uncommitted: Vec<Sample>,
    /// Which requests of a stream count.
    stream: Option<StreamProgress>,
    /// Whether this attempt has had an installment.
    pub has_installments: bool,
    /// The first failure, and all mismatches and warnings, of what has been committed.
    pub outcome: CaseOutcome,
    /// What makes the uncommitted samples count if the attempt never ends.
    pub checkpoint: Option<Box<Checkpoint>>,
}

/// The analysis version that a run was written with, and the one by which it is being read.
#[derive(Clone, Copy)]
pub struct AnalysisVersions {
    pub written: u32,
    pub read: u32,
}

impl OpenCase {
    /// Begins an attempt, which goes on from what counts of the `earlier` ones.
    pub fn new(
        case: &Case,
        workload: Spec,
        start: &LaunchStart,
        analysis: AnalysisVersions,
        earlier: Option<&Self>,
    ) -> Self {
        let portion =
            earlier.and_then(Self::portion).or(workload.stream().map(|stream| Portion::new(0, stream.amount)));
        let totals = earlier.map(|earlier| earlier.totals.clone());
        Self {
            name: case.name.clone(),
            workload,
            launch: start.launch,
            attempt: start.attempt,
            block: start.block,
            older_analysis: (analysis.read < analysis.written).then_some(analysis.read),
            already_measured: earlier.map_or(0, |earlier| earlier.totals.measured),
            rounds: 0,
            took_turns: false,
            totals: totals.unwrap_or_else(|| SampleTotals::new(case.config.settings.clone(), analysis.read)),
            uncommitted: Vec::new(),
            stream: portion.map(StreamProgress::new),
            has_installments: false,
            outcome: earlier.map_or(CaseOutcome::new(case.id), |earlier| earlier.outcome.clone()),
            checkpoint: None,
        }
    }

    /// What a stream has to send in this launch, and how much of that counts already.
    pub fn portion(&self) -> Option<Portion> {
        Some(Portion { time_taken: self.totals.over_time.length(), ..self.stream.as_ref()?.portion.clone() })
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
        self.advance_rounds(commit)?;
        if self.stream.is_some() {
            self.count_waiting_samples(outcome, chunks)?;
            return if outcome.failure.is_none() { self.check_stream_is_whole() } else { Ok(()) };
        }
        if let Some(stray) = self.uncommitted.iter().find(|sample| !sample.warmup && !rounds.contains(&sample.round)) {
            return Err(format!("it does not cover the sample of round {} that comes before it", stray.round));
        }
        if outcome.failure.is_none() {
            self.check_sample_count(self.workload.sample_count(rounds))?;
        }
        self.count_waiting_samples(outcome, chunks)
    }

    fn advance_rounds(&mut self, Commit { rounds, outcome, .. }: &Commit) -> Result<(), RecordFault> {
        if rounds.start != self.rounds || rounds.is_empty() {
            let (name, next_round) = (&self.name, self.rounds);
            return Err(format!("it does not commit the next rounds of `{name}`, which begin at {next_round}"));
        }
        self.rounds = rounds.end;
        self.check_sample_count(outcome.samples)
    }

    /// Hands over the samples of a capacity search's visit, which count towards their level and not towards the case.
    /// `outcome` is what of the commit's does count towards the case.
    pub fn take_visit(&mut self, commit: &Commit, outcome: &CaseOutcome) -> Result<Vec<Sample>, RecordFault> {
        self.advance_rounds(commit)?;
        self.add_outcome(outcome);
        Ok(std::mem::take(&mut self.uncommitted))
    }

    /// Makes the waiting samples of a stream count.
    pub fn add_installment(
        &mut self,
        outcome: &CaseOutcome,
        chunks: Option<&mut ChunkLines>,
    ) -> Result<(), RecordFault> {
        if self.stream.is_none() || self.checkpoint.is_some() || outcome.failure.is_some() {
            return Err(format!("it is an installment of `{}`, which is no stream that is under way", self.name));
        }
        self.check_sample_count(outcome.samples)?;
        self.has_installments = true;
        self.count_waiting_samples(outcome, chunks)
    }

    fn check_stream_is_whole(&self) -> Result<(), RecordFault> {
        let (Some(stream), Some(served)) = (&self.stream, self.workload.served()) else { return Ok(()) };
        let checked = stream.check_is_whole(served, self.totals.over_time.length());
        checked.map_err(|fault| format!("launch {} of `{}` is not whole: {fault}", self.launch, self.name))
    }

    /// Makes all samples count. They must be as many as the outcome says and, unless the case failed, all that are due.
    pub fn end_whole_launch(
        &mut self,
        outcome: &CaseOutcome,
        chunks: Option<&mut ChunkLines>,
    ) -> Result<(), RecordFault> {
        self.check_sample_count(outcome.samples)?;
        if self.stream.is_some() {
            self.end_kept_open_launch(outcome)?;
            return if outcome.failure.is_none() { self.check_stream_is_whole() } else { Ok(()) };
        }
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
    /// requests that are due: all of them, or a multiple of the case's `concurrency`. A stream must be whole.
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
        if self.stream.is_some() {
            self.check_sample_count(0)?;
            self.check_stream_is_whole()?;
            self.checkpoint = Some(checkpoint);
            return Ok(());
        }
        let measured = found.saturating_sub(served.warmup_requests());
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
        self.checkpoint
            .as_ref()
            .is_some_and(|checkpoint| self.stream.is_some() || checkpoint.outcome.samples == self.samples_due())
    }

    /// The data from which the case's metrics are computed, as far as it is known without a `launch-end`.
    pub fn data_so_far<'a>(&'a self, timeline: &'a Timeline) -> LaunchData<'a> {
        let checkpoint = self.checkpoint.as_deref();
        LaunchData {
            block: self.block,
            attempt: self.attempt,
            was_interrupted: true,
            took_turns: self.took_turns,
            outcome: &self.outcome,
            timeline,
            totals: &self.totals,
            is_stream: self.stream.is_some(),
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
        let warmups = served.warmup_requests();
        for (position, sample) in (0..).zip(&self.uncommitted) {
            let warmup = position < warmups;
            let number = if warmup { position } else { position - warmups + self.already_measured };
            let due = served.place_of(warmup, number);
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
        let gaps = chunks.map(|chunks| chunks.take_gaps(&self.uncommitted)).transpose()?;
        let mut samples = std::mem::take(&mut self.uncommitted);
        if let Some(analysis) = self.older_analysis {
            samples = samples.iter().map(|sample| sample.as_of_analysis(analysis)).collect();
        }
        self.totals.add(&samples, &gaps.unwrap_or_default());
        if let (Some(stream), Some(served)) = (&mut self.stream, self.workload.served()) {
            stream.take(&samples, served)?;
            self.totals.compact();
        }
        self.add_outcome(outcome);
        Ok(())
    }

    /// Adds the outcome's count of samples, mismatches and warnings to the case's. Only the first failure is kept.
    fn add_outcome(&mut self, outcome: &CaseOutcome) {
        let own = &mut self.outcome;
        own.samples += outcome.samples;
        if own.failure.is_none() {
            own.failure = outcome.failure.clone();
        }
        for mismatch in &outcome.mismatches {
            let is_too_new = mismatch.since_analysis.zip(self.older_analysis).is_some_and(|(since, read)| since > read);
            // Each installment of a stream may have another instance of the same mismatch.
            let is_repeated =
                self.stream.is_some() && own.mismatches.iter().any(|known| known.setting == mismatch.setting);
            if !is_too_new && !is_repeated {
                own.mismatches.push(mismatch.clone());
            }
        }
        for warning in &outcome.warnings {
            let namesakes = own.warnings.iter().filter(|known| known.code == warning.code).count();
            if !own.warnings.contains(warning) && (self.stream.is_none() || namesakes < MOST_WARNINGS_OF_A_KIND) {
                own.warnings.push(warning.clone());
            }
        }
    }
}
