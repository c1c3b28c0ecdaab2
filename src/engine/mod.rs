//! One adapter for each kind of engine. An adapter knows the engine's programs, spells settings
//! for its dialect and reads its output. It starts nothing: the runner owns execution.

mod compare;
mod dialect;
mod ik_llama;
mod llama_bench;
mod llama_cpp;
mod llama_log;
mod spelling;

pub use compare::compare;
pub use dialect::Dialect;
pub use spelling::{Spelled, Spelling};

use crate::domain::{BenchTest, Failure, Observed, Result, Settings};

const ADAPTERS: &[&dyn Adapter] = &[&llama_cpp::LlamaCpp, &ik_llama::IkLlama];

pub fn adapter(kind: &str) -> Option<&'static dyn Adapter> {
    ADAPTERS.iter().copied().find(|adapter| adapter.kind() == kind)
}

pub fn kinds() -> Vec<&'static str> {
    ADAPTERS.iter().map(|adapter| adapter.kind()).collect()
}

/// Runs one of the engine's programs and gives all it printed, or `None` if there is no such program.
pub type Ask<'a> = &'a dyn Fn(&str, &[&str]) -> Result<Option<String>>;

pub trait Adapter: Sync {
    fn kind(&self) -> &'static str;

    fn layout(&self) -> Layout;

    /// Asks a build for its version and dialect.
    fn probe(&self, ask: Ask<'_>) -> Result<(Option<String>, Dialect)>;

    /// The dialect to assume for a build that has not been probed.
    fn newest(&self) -> Dialect;

    fn observe(&self, log: &str) -> Observed;

    /// The engine's own account of why it failed.
    fn failure(&self, log: &str) -> Option<Failure>;

    /// Whether it loads a folder of files, as against one GGUF model.
    fn loads_folders(&self) -> bool {
        false
    }

    fn bench(&self) -> Option<&dyn Bench> {
        None
    }

    /// The program and arguments that quantise a model.
    fn quantize(&self, _input: &str, _output: &str, _to: &str) -> Option<(&'static str, Vec<String>)> {
        None
    }
}

/// Which files make up a build.
pub struct Layout {
    pub programs: &'static [&'static str],
    /// Prefixes of libraries that are the engine's own wherever they are installed.
    pub libraries: &'static [&'static str],
    /// Where it looks for libraries at run time, relative to its programs.
    pub library_folders: &'static [&'static str],
}

/// An engine with a benchmark program of its own.
pub trait Bench {
    fn spell(&self, spelling: &mut Spelling<'_>);

    fn read(&self, settings: &Settings, stdout: &str, log: &str) -> std::result::Result<Vec<Repetition>, Failure>;

    /// The line of the log, from 0, that shows the model ready for work.
    fn loaded_at(&self, _log: &str) -> Option<usize> {
        None
    }
}

#[derive(Debug, PartialEq)]
pub struct Repetition {
    pub test: BenchTest,
    pub round: u64,
    pub tokens: u64,
    pub duration_ns: u64,
    /// The line of the log, from 0, that announced it.
    pub announced_at: Option<usize>,
}
