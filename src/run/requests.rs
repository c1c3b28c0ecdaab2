//! Turning the requests that the client measured into samples and attachments, without the secrets in their text.

use super::Secrets;
use super::context::LaunchContext;
use super::outcome::Measurements;
use crate::client::{MeasuredRequest, MeasuredRounds};
use crate::format::{AnswerText, CaseOutcome, RequestSample, Sample, SampleStatus, ToolCall, Warning, Work};
use crate::util::secret_search::Extent;
use crate::util::{Sha256, text};

/// A finish reason is cut to this many characters, because it is the server's text and every sample stores it.
const MAX_FINISH_REASON_CHARS: usize = 40;

/// Makes samples and attachments of the requests. Secrets are taken out of an answer before its digest is computed.
pub fn into_measurements(measured: MeasuredRounds, context: &LaunchContext<'_>) -> (CaseOutcome, Measurements) {
    let MeasuredRounds { mut outcome, requests, setup_calls } = measured;
    let mut measurements = Measurements::default();
    let mut found_a_secret = false;
    for MeasuredRequest { sample: mut request, text, chunk_times, first_analysis_text } in requests {
        let original_digest = text.digest();
        // Only the start of a failed request's text is kept, so that may end in the middle of a secret.
        let extent = if request.error.is_some() { Extent::AnyPiece } else { Extent::LongPiece };
        let answer = scrub_answer(text, context.secrets, extent);
        let digest = answer.digest();
        found_a_secret |= digest != original_digest;

        let first_analysis_digest =
            first_analysis_text.map(|text| scrub_answer(text, context.secrets, extent).digest());
        set_output_digests(&mut request, digest, first_analysis_digest.unwrap_or(digest));
        scrub_server_text(&mut request, context.secrets);

        let status = if request.error.is_none() { SampleStatus::Ok } else { SampleStatus::Failed };
        let sample = context.sample(answer.case, answer.round, Work::Request(Box::new(request)));
        measurements.samples.push(Sample { warmup: answer.warmup, status, ..sample });
        measurements.answers += &(text::to_json(&answer) + "\n");
        measurements.chunks += &(text::to_json(&chunk_times) + "\n");
    }
    for call in setup_calls {
        measurements.setup += &(text::to_json(&call) + "\n");
    }
    for warning in &mut outcome.warnings {
        warning.message =
            context.secrets.anonymous(context.secrets.scrub_distinctive(&warning.message, Extent::AnyPiece));
    }
    if found_a_secret {
        let message = "an answer held a secret, and is stored and compared without it";
        outcome.warnings.push(Warning::new("scrubbed", message));
    }
    (outcome, measurements)
}

fn scrub_answer(text: AnswerText, secrets: &Secrets, extent: Extent) -> AnswerText {
    let reasoning = secrets.scrub_distinctive(&text.reasoning, extent);
    let answer = secrets.scrub_distinctive(&text.answer, extent);
    let mut tool_calls = text.tool_calls;
    for ToolCall { id, name, arguments } in &mut tool_calls {
        for part in [id, name, arguments] {
            *part = secrets.scrub_distinctive(part, extent);
        }
    }
    AnswerText { reasoning, answer, tool_calls, ..text }
}

/// Gives the request the digest of its text in each reading in which it worked.
fn set_output_digests(request: &mut RequestSample, digest: Sha256, first_analysis_digest: Sha256) {
    if request.error.is_none() {
        request.output = Some(digest);
    }
    if let Some(first_reading) = &mut request.analysis_1
        && !first_reading.failed
    {
        first_reading.output = Some(first_analysis_digest);
    }
}

/// Takes secrets out of the request's error and finish reason. The reason is cut only afterwards, since a secret that
/// had lost its end would not be found.
fn scrub_server_text(request: &mut RequestSample, secrets: &Secrets) {
    if let Some(error) = &mut request.error {
        *error = secrets.scrub(error);
    }
    if let Some(reason) = &mut request.finish_reason {
        *reason = text::shorten(&secrets.scrub(reason), MAX_FINISH_REASON_CHARS).into_owned();
    }
}
