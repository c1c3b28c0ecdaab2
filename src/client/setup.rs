//! The unmeasured calls that a measurement depends on. A run keeps them in its `setup` attachment.

use super::RequestError;
use super::exchange::{EncodedRequest, TimedSender};
use super::load;
use super::reading;
use crate::format::{CaseId, Failure, FailureKind, RequestSample, SetupCall};

#[derive(Debug, thiserror::Error)]
#[error("{cause} (in the {purpose} request)")]
pub struct SetupError {
    pub cause: RequestError,
    purpose: &'static str,
}

/// Why a case could not be measured to its end.
pub enum CaseError {
    Setup(SetupError),
    /// Every request was refused for its key, its model's name or the server's certificate. This is the first refusal.
    Refused(RequestError),
    /// The requests were ended from outside, for this reason.
    Aborted(String),
    /// The prompts or the cache could not be prepared, for this reason.
    Preparation(String),
}

impl CaseError {
    /// `listed_models` are those that the server says that it has.
    pub fn into_failure(self, listed_models: &[String]) -> Failure {
        match self {
            Self::Setup(error) => error.cause.to_failure(&error.to_string(), listed_models),
            Self::Refused(error) => error.to_failure(&error.to_string(), listed_models),
            Self::Aborted(reason) => Failure::new(FailureKind::LostServer, reason),
            Self::Preparation(reason) => Failure::new(FailureKind::Preparation, reason),
        }
    }
}

impl From<SetupError> for CaseError {
    fn from(error: SetupError) -> Self {
        Self::Setup(error)
    }
}

impl From<String> for CaseError {
    fn from(reason: String) -> Self {
        Self::Preparation(reason)
    }
}

/// The unmeasured calls that have been made for one case.
pub struct SetupLog {
    case: CaseId,
    pub calls: Vec<SetupCall>,
}

impl SetupLog {
    pub fn new(case: CaseId) -> Self {
        Self { case, calls: Vec::new() }
    }

    /// Sends the requests all at once, and logs each. Returns their samples, or the error of the first that failed.
    pub async fn send(
        &mut self,
        sender: &TimedSender,
        purpose: &'static str,
        requests: Vec<EncodedRequest>,
    ) -> Result<Vec<RequestSample>, SetupError> {
        let concurrency = requests.len();
        let mut samples = Vec::new();
        let mut first_error = None;
        for sent in load::send_all(sender, requests, None, concurrency).await {
            let sample = reading::read(&sent.exchange.transcript, None).sample;
            self.add_sample(purpose, sample.clone());
            samples.push(sample);
            first_error = first_error.or(sent.exchange.error);
        }
        match first_error {
            Some(cause) => Err(SetupError { cause, purpose }),
            None => Ok(samples),
        }
    }

    /// Logs a call that asked the model to generate.
    pub fn add_sample(&mut self, purpose: &'static str, sample: RequestSample) {
        self.calls.push(SetupCall { case: self.case, purpose: purpose.to_owned(), request: Some(sample) });
    }

    /// Logs a call that generated nothing.
    pub fn note(&mut self, purpose: &'static str) {
        self.calls.push(SetupCall { case: self.case, purpose: purpose.to_owned(), request: None });
    }
}
