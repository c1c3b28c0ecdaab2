//! Checking that a launch's records agree with the graph and with their attachments.

use std::collections::BTreeSet;

use rayon::prelude::*;

use crate::engine;
use crate::format::metric::Metric;
use crate::format::{CaseConfig, ChunkTimes, CitedFiles, LaunchStart, RequestSample, Sample};
use crate::metrics::GapCounts;
use crate::util::{Sha256, text};

/// The chunk times of this many requests are read by one core. A run that is under way seldom has more at a time, so
/// it takes no further cores from its engine.
const REQUESTS_FOR_A_CORE: usize = 2048;
const REQUESTS_AT_ONCE: usize = 16 * REQUESTS_FOR_A_CORE;

/// Why a record cannot be right, as a clause about that record, such as "it comes after the seal".
pub type RecordFault = String;

/// Gives the content of the attachment with this digest, or `None` if it is missing.
pub type ReadAttachment<'a> = &'a dyn Fn(Sha256) -> Result<Option<Vec<u8>>, RecordFault>;

/// Reads the attachments that figures rest on. An author may withhold any of them.
pub struct Evidence<'a> {
    read_attachment: ReadAttachment<'a>,
    /// The metrics that cannot be computed again, because an attachment that they need is missing.
    pub withheld: BTreeSet<&'static str>,
}

impl<'a> Evidence<'a> {
    pub fn new(read_attachment: ReadAttachment<'a>) -> Self {
        Self { read_attachment, withheld: BTreeSet::new() }
    }

    /// Reads the times of every request's chunks. Returns `None` if the record cites none, or the file is missing.
    pub fn read_chunk_times(&mut self, files: &CitedFiles) -> Result<Option<ChunkLines>, RecordFault> {
        let content = self.read(files, "chunks", &[Metric::ChunkGapMs])?;
        Ok(content.map(|content| ChunkLines { content, offset: 0 }))
    }

    /// Reads the sensors' readings, which are empty if the record cites none, or the file is missing.
    pub fn read_telemetry(&mut self, files: &CitedFiles) -> Result<Vec<u8>, RecordFault> {
        let mut needed_by = Metric::ALL.to_vec();
        needed_by.retain(|metric| metric.is_of_launch() && *metric != Metric::LoadS);
        let content = self.read(files, "telemetry", &needed_by)?;
        Ok(content.unwrap_or_default())
    }

    /// Reads the attachment that a record cites under `role`. If it is cited but missing, returns `None` and notes the
    /// metrics in `needed_by` as withheld.
    fn read(&mut self, files: &CitedFiles, role: &str, needed_by: &[Metric]) -> Result<Option<Vec<u8>>, RecordFault> {
        let Some(digest) = files.get(role) else { return Ok(None) };
        let content = (self.read_attachment)(*digest)?;
        if content.is_none() {
            self.withheld.extend(needed_by.iter().map(|metric| metric.name()));
        }
        Ok(content)
    }
}

/// A `chunks` attachment, which has one line for each request, in the order of the samples.
pub struct ChunkLines {
    content: Vec<u8>,
    /// Where the lines that have not been taken yet begin.
    offset: usize,
}

impl ChunkLines {
    /// Takes the next line for each request among the samples, and fails if the two disagree. Returns the gaps
    /// between the chunks of the measured requests that worked.
    pub fn take_gaps(&mut self, samples: &[Sample]) -> Result<GapCounts, RecordFault> {
        let mut counts = GapCounts::default();
        for batch in samples.chunks(REQUESTS_AT_ONCE) {
            let mut requests = Vec::with_capacity(batch.len());
            for sample in batch {
                let Some(request) = sample.request() else { continue };
                let rest = &self.content[self.offset..];
                let line = &rest[..memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1)];
                self.offset += line.len();
                requests.push((line, sample, request));
            }
            let gaps_by_task: Vec<_> = requests.par_chunks(REQUESTS_FOR_A_CORE).map(read_gaps).collect();
            for gaps in gaps_by_task {
                counts.add_all(&gaps?);
            }
        }
        Ok(counts)
    }

    /// Fails if any line has not been taken.
    pub fn finish(self) -> Result<(), RecordFault> {
        if self.content[self.offset..].trim_ascii().is_empty() {
            return Ok(());
        }
        Err("its chunk times have more lines than it has requests".to_owned())
    }
}

/// Holds each line against its request, and counts the gaps of the measured requests that worked.
fn read_gaps(requests: &[(&[u8], &Sample, &RequestSample)]) -> Result<GapCounts, RecordFault> {
    let mut gaps_ns = Vec::new();
    for (line, sample, request) in requests {
        let Some(times) = serde_json::from_slice(line).ok().filter(|times| times_agree(times, sample, request)) else {
            let (index, round) = (request.index, sample.round);
            return Err(format!("its chunk times do not agree with request {index} of round {round}"));
        };
        if !sample.warmup && request.error.is_none() {
            gaps_ns.extend(times.offsets_ns.windows(2).map(|pair| pair[1].saturating_sub(pair[0])));
        }
    }
    Ok(GapCounts::of(gaps_ns))
}

/// Whether the chunk times are those of this request, with its number of chunks and every time at which it says that
/// a token arrived.
fn times_agree(times: &ChunkTimes, sample: &Sample, request: &RequestSample) -> bool {
    let first_ns = times.offsets_ns.first().map(|offset| request.sent_ns.saturating_add(*offset));
    let last_ns = times.offsets_ns.last().map(|offset| request.sent_ns.saturating_add(*offset));
    // The first release put the end of text last, even where the finish reason came before more text.
    let is_in_order = times.offsets_ns.split_last().is_none_or(|(_, earlier)| earlier.is_sorted());
    times.case == sample.case
        && times.warmup == sample.warmup
        && times.round == sample.round
        && times.index == request.index
        && times.offsets_ns.len() as u64 == request.chunks
        && first_ns == request.first_token_ns
        && last_ns == request.last_token_ns
        && is_in_order
        && request.first_answer_ns.is_none_or(|time_ns| request.has_chunk_at(time_ns, &times.offsets_ns))
        && request.decode_span_fits(&times.offsets_ns)
}

/// Says how the command that a launch executed differs from the graph's, if it does. Of its environment, only the
/// variables that the graph sets are compared.
pub fn check_command(config: &CaseConfig, start: &LaunchStart) -> Result<(), String> {
    let mut expected = Vec::new();
    // A binding is applied by `numactl` where that is installed, and otherwise by system calls.
    if let Some(program) = start.argv.first()
        && program.ends_with("/numactl")
        && !config.binding.is_auto()
    {
        expected.push(program.clone());
        expected.extend(config.binding.numactl_arguments());
    }
    let as_launched_today = [expected.clone(), engine::launch_argv(config, &start.references)].concat();
    expected.extend(config.command.bind_argv(&start.references));
    if start.argv != expected && start.argv != as_launched_today {
        return Err(format!("it ran `{}` for `{}`", text::shell_quoted(&start.argv), text::shell_quoted(&expected)));
    }
    for (name, value) in config.command.bind_env(&start.references) {
        if start.env.get(&name) != Some(&value) {
            return Err(format!("{name} was not `{value}`"));
        }
    }
    Ok(())
}
