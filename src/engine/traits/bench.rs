//! The trait for an engine with a benchmark program of its own, such as llama-bench, which the `bench` workload runs.

use crate::engine::CommandBuilder;
use crate::format::{BenchTest, Failure, Observed, Settings};

pub trait Bench {
    /// Builds the command line that runs the benchmark program for the case whose settings the builder holds.
    fn build_command(&self, builder: &mut CommandBuilder<'_>);

    /// Reads the timed repetitions from what the program printed. Fails if they are not those that `settings` ask for.
    fn read_repetitions(&self, settings: &Settings, stdout: &str, log: &str) -> Result<Vec<Repetition>, Failure>;

    /// Reads the build's backends from what the program printed. Returns `None` if that does not name them.
    fn read_backends(&self, stdout: &str) -> Option<Vec<String>>;

    /// Completes what was observed in the program's log with what it printed.
    fn complete_observed(&self, from_log: Observed, stdout: &str) -> Observed {
        // The program chooses a context size for each test, so the sizes in its log say nothing about the case.
        Observed { context: None, slots: None, kv_pool_tokens: None, backends: self.read_backends(stdout), ..from_log }
    }

    /// Returns the name and the arguments of another program of the build, which logs the build's instruction sets and
    /// then ends by itself.
    fn describe_build_command(&self) -> &'static [&'static str];

    /// Finds the line of the log, counted from 0, that shows the model ready for work. Returns `None` if no line does.
    fn line_when_loaded(&self, _log: &str) -> Option<usize> {
        None
    }

    /// Says what the program is doing, by the end of its log so far. Returns `None` if that does not tell.
    fn describe_progress(&self, _end_of_log: &str) -> Option<String> {
        None
    }
}

/// One timed run of one test, as the benchmark program reported it.
#[derive(Debug, PartialEq)]
pub struct Repetition {
    pub test: BenchTest,
    /// The position of this run among those of its test, counted from 0.
    pub round: u64,
    /// The number of tokens that were processed or generated in `duration_ns`.
    pub tokens: u64,
    pub duration_ns: u64,
    /// The line of the log, counted from 0, that announced this run. It is `None` if the program announced nothing.
    pub announced_at: Option<usize>,
}
