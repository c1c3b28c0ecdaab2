//! What passes between us and a supervisor: one JSON value a line.

use std::collections::BTreeMap;
use std::fmt;

use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Binding, CpuSet, MemoryPolicy};

/// Sent over the socket, not as arguments, because the environment may hold secrets.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    /// The whole environment: nothing else is inherited.
    pub env: BTreeMap<String, String>,
    pub folder: Option<String>,
    /// Applied by system call before the program starts.
    pub binding: Binding,
    /// `argv[0]` only binds the real program and then becomes it.
    pub wrapped: bool,
}

impl Command {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>, env: BTreeMap<String, String>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), env, ..Self::default() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    NotStarted(String),
    /// With the placement that the program was seen to start under.
    Started {
        cpus: Option<CpuSet>,
        memory: Option<MemoryPolicy>,
    },
    /// Sent only once the whole tree is gone.
    Ended(Ended),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ended {
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// The kernel's high-water mark for the largest process of the tree.
    pub max_rss_bytes: Option<u64>,
}

impl Ended {
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }
}

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal.map(Signal::try_from)) {
            (Some(code), _) => write!(f, "exit status {code}"),
            (_, Some(Ok(signal))) => write!(f, "killed by {signal}"),
            _ => write!(f, "ended in an unknown way"),
        }
    }
}
