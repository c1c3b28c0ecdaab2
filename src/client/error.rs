//! Why a call to a server failed, and what the user can do about it.

use tokio_rustls::rustls::CertificateError;

use crate::format::{Failure, FailureKind};

/// With one of these, in lower case, a server says that it lacks the model or the deployment that its message names.
const WORDS_OF_ABSENCE: [&str; 7] =
    ["not exist", "not found", "invalid model", "unknown model", "no such model", "not a valid model", "access model"];

/// With one of these, in lower case, a server refuses a key under status 400. The last is LiteLLM's, which looks up
/// every key but its master key in a database that it need not have.
const WORDS_OF_A_WRONG_KEY: [&str; 4] =
    ["api key not valid", "invalid api key", "incorrect api key", "no connected db"];

/// The number of the server's models that the fix for a wrong name lists.
const MODELS_NAMED: usize = 5;

#[derive(Debug, Clone, thiserror::Error)]
pub enum RequestError {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: String },
    #[error("the certificate of {address} {}", describe_certificate_fault(fault))]
    Certificate { address: String, fault: CertificateError },
    /// The server closed the connection. With `was_unread`, that was a kept one and it never read the request.
    #[error("connection closed before a response came")]
    Unanswered { was_unread: bool },
    /// The response began, and did not end as HTTP says that it must.
    #[error("the stream was cut: {0}")]
    Cut(String),
    /// The answer to a call that is not measured was refused for its size.
    #[error("{0}")]
    TooLarge(String),
    /// The server answered with a status other than 2xx. The message is in its own words.
    #[error("HTTP {code}: {message}")]
    Status { code: u16, message: String },
    /// Any failure that callers only report.
    #[error("{0}")]
    Other(String),
}

impl RequestError {
    /// Whether the server says that it has no such route.
    pub fn is_missing_route(&self) -> bool {
        matches!(self, Self::Status { code: 404 | 405, .. })
    }

    /// Returns the kind of failure that a case has if this error keeps it from being measured.
    pub fn failure_kind(&self) -> FailureKind {
        match self {
            Self::Connect { .. } | Self::Unanswered { .. } | Self::Cut(_) | Self::Other(_) => FailureKind::LostServer,
            Self::Certificate { .. } => FailureKind::Certificate,
            Self::TooLarge(_) => FailureKind::Preparation,
            Self::Status { code, message } => kind_of_refusal(*code, &message.to_lowercase()),
        }
    }

    /// Whether the error comes from the plan's key, model name or certificate authority, and so meets every request.
    pub fn is_mistake_in_access(&self) -> bool {
        matches!(self.failure_kind(), FailureKind::WrongKey | FailureKind::WrongModel | FailureKind::Certificate)
    }

    /// Makes a case's failure of this error, which `description` puts in words, and adds the fix if one is known.
    /// `listed_models` are those that the server says that it has.
    pub fn to_failure(&self, description: &str, listed_models: &[String]) -> Failure {
        let kind = self.failure_kind();
        let fix = match (kind, self) {
            (FailureKind::WrongKey, _) => {
                "give the right key in the variable that the engine's api-key-env= or `header` line names".to_owned()
            }
            (FailureKind::WrongModel, _) => model_name_fix(listed_models),
            (_, Self::Certificate { fault, .. }) => certificate_fix(fault, "ca-file= on the engine"),
            (_, Self::TooLarge(_)) => "check that the engine is a server of the OpenAI API".to_owned(),
            _ => return Failure::new(kind, description),
        };
        Failure::new(kind, format!("{description}; {fix}"))
    }
}

/// Tells from a status and a message in lower case what the server objects to.
fn kind_of_refusal(code: u16, message: &str) -> FailureKind {
    let names_the_model = message.contains("model") || message.contains("deployment");
    let lacks_the_model = names_the_model && WORDS_OF_ABSENCE.iter().any(|words| message.contains(words));
    match code {
        400..=404 | 422 if lacks_the_model => FailureKind::WrongModel,
        401 | 403 => FailureKind::WrongKey,
        400 if WORDS_OF_A_WRONG_KEY.iter().any(|words| message.contains(words)) => FailureKind::WrongKey,
        // A gateway says so when it cannot reach the server behind it.
        502..=504 => FailureKind::LostServer,
        _ => FailureKind::Preparation,
    }
}

fn model_name_fix(listed_models: &[String]) -> String {
    let fix = "set the model's served-as= to a name that the server has";
    if listed_models.is_empty() {
        return fix.to_owned();
    }
    let names = &listed_models[..listed_models.len().min(MODELS_NAMED)];
    format!("{fix}, such as `{}`", names.join("`, `"))
}

/// Completes a sentence whose subject is the certificate.
fn describe_certificate_fault(fault: &CertificateError) -> String {
    match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "is not signed by an authority that is trusted".to_owned()
        }
        // This is what a self-signed certificate that is marked as an authority gets.
        CertificateError::Other(_) => "is not of a kind that a server may use".to_owned(),
        other => format!("is not valid: {other}"),
    }
}

/// Says what to do about a certificate. `option` is the user's way to name a file of authorities.
pub fn certificate_fix(fault: &CertificateError, option: &str) -> String {
    match fault {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            format!("name the PEM file of the authority that signed it with {option}")
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "write the address with a host name that the certificate has".to_owned()
        }
        _ => format!(
            "give the server a certificate that is in date and is not itself an authority's, \
             and name a private authority with {option}"
        ),
    }
}

impl From<String> for RequestError {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}

impl From<ureq_proto::Error> for RequestError {
    fn from(error: ureq_proto::Error) -> Self {
        Self::Other(format!("the exchange is not valid HTTP: {error}"))
    }
}
