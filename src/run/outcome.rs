//! What a workload gives back from a launch, before any of it has been recorded.
//!
//! # Kinds of failure
//!
//! - `start`: The program could not be started or bound, or its port was another's.
//! - `load`: The model did not load, or the server ended before it was ready.
//! - `out-of-memory`: The engine said so, it was killed while the kernel's count of OOM kills rose, or it met the
//!   floor.
//! - `timeout`: It passed `launch-timeout`.
//! - `crash`: It ended badly in any other way.
//! - `lost-server`: A server could not be reached, did not answer what must come before the measurement, or is gone
//!   after a failed request.
//! - `wrong-key`: The server refused the key, in the calls before the measurement or in every request.
//! - `wrong-model`: In the same way, the server said that it has no model of that name.
//! - `certificate`: The server's certificate is not trusted; see
//!   [`ca-file`](requests.md#keys-headers-and-certificates).
//! - `preparation`: The server is there, but the prompts or the cache could not be prepared. Or its answer to a call
//!   that is not measured, such as `/v1/models`, was over 16 MiB, or would take over 128 MiB once parsed.
//! - `bad-output`: It ended well, but what it printed is not the case's result.

use std::borrow::Cow;

use super::Secrets;
use crate::format::{CaseOutcome, Observed, ProcessExit, Sample};

#[derive(Default)]
pub struct LaunchOutcome {
    /// How the engine ended, or `None` if no process was started.
    pub exit: Option<ProcessExit>,
    /// How long the engine took to start and load its model, if that was seen.
    pub load_ns: Option<u64>,
    /// The settings and the placement that the engine was seen to have.
    pub observed: Observed,
    /// One for each case of the launch. Each counts only the samples that are recorded already. The launcher adds
    /// those in `measurements`, and the mismatches of settings.
    pub outcomes: Vec<CaseOutcome>,
    /// What the processes wrote, each with its role as an attachment. It may still hold secrets.
    pub logs: Vec<(&'static str, String)>,
    pub measurements: Measurements,
}

/// Samples, and the attachments of JSON lines that go with the requests among them.
#[derive(Default)]
pub struct Measurements {
    pub samples: Vec<Sample>,
    /// The text of each request's answer.
    pub answers: String,
    /// The times at which each request's chunks arrived.
    pub chunks: String,
    /// The unmeasured calls that prepared the server.
    pub setup: String,
}

impl Measurements {
    pub fn append(&mut self, more: Self) {
        if self.samples.is_empty() && self.answers.is_empty() && self.chunks.is_empty() && self.setup.is_empty() {
            // The first case of a launch may have a million answers, which need not be copied.
            *self = more;
            return;
        }
        self.samples.extend(more.samples);
        self.answers += &more.answers;
        self.chunks += &more.chunks;
        self.setup += &more.setup;
    }

    /// Returns each attachment with its role. Secrets are taken out of `setup` only. The answers and chunk times must
    /// still agree with the samples, and the answers had their secrets taken out earlier.
    pub fn attachments(&self, secrets: &Secrets) -> Vec<(&'static str, Cow<'_, str>)> {
        vec![
            ("answers", Cow::Borrowed(&self.answers)),
            ("chunks", Cow::Borrowed(&self.chunks)),
            ("setup", Cow::Owned(secrets.scrub(&self.setup))),
        ]
    }
}
