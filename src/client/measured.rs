//! What is kept of one request that was sent: its sample, its text and the times of its chunks.

use super::reading::{self, ReadResponse};
use super::transcript::Transcript;
use crate::format::{AnswerText, CaseId, ChunkTimes, FIRST_ANALYSIS, RequestSample};
use crate::workload::RequestPlace;
use crate::workload::suite::Task;

pub struct MeasuredRequest {
    /// The sample, still without the digest of its text, from which secrets have to be taken first.
    pub sample: RequestSample,
    pub text: AnswerText,
    pub chunk_times: ChunkTimes,
    /// The text as analysis version 1 divides it into reasoning and answer, if that differs.
    pub first_analysis_text: Option<AnswerText>,
}

/// What a response was an answer to.
#[derive(Clone, Copy)]
pub struct RequestOrigin<'a> {
    pub case: CaseId,
    pub place: RequestPlace,
    pub task: Option<&'a Task>,
    pub turn: Option<u32>,
}

impl MeasuredRequest {
    /// Reads a closed transcript as a run of this analysis version does. `recount` is a tokenizer's count of its text,
    /// if one was made.
    pub fn read(transcript: &Transcript, recount: Option<u64>, origin: RequestOrigin<'_>, analysis: u32) -> Self {
        let first = Self::with_checks(reading::read_as_first_analysis(transcript, recount), transcript, origin);
        if analysis == FIRST_ANALYSIS {
            return first;
        }
        let mut current = Self::with_checks(reading::read(transcript, recount), transcript, origin);
        let text_differs = first.text.answer != current.text.answer;
        if text_differs || first.sample.reading() != current.sample.reading() {
            current.sample.analysis_1 = Some(Box::new(first.sample.reading()));
        }
        if text_differs {
            current.first_analysis_text = Some(first.text);
        }
        current
    }

    /// Labels a response with its origin, and applies its task's checks to it.
    fn with_checks(response: ReadResponse, transcript: &Transcript, origin: RequestOrigin<'_>) -> Self {
        let ReadResponse { mut sample, reasoning, answer, offsets_ns } = response;
        let RequestOrigin { case, place: RequestPlace { warmup, round, index }, task, turn } = origin;
        sample.index = index;
        sample.turn = turn;
        sample.task = task.map(|task| task.id.clone());
        let tool_calls = transcript.whole_tool_calls();
        let text =
            AnswerText { case, round, index, warmup, task: sample.task.clone(), turn, reasoning, answer, tool_calls };
        if let Some(task) = task {
            sample.checks = task.check(&text, sample.error.is_some());
        }
        let chunk_times = ChunkTimes { case, round, index, warmup, offsets_ns };
        Self { sample, text, chunk_times, first_analysis_text: None }
    }

    pub fn place(&self) -> RequestPlace {
        RequestPlace { warmup: self.text.warmup, round: self.text.round, index: self.text.index }
    }
}
