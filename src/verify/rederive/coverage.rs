//! The account of how far a run was checked: what was derived again, taken on trust, or left for want of an attachment.
//!
//! # What is taken on trust
//!
//! Nothing in a run confirms the exact value of these fields, though most must fit the others: times must be in order,
//! and a count of tokens that is not the planned one must have its mismatch. A test changes every other field of a real
//! run, and expects `verify` to name it.
//!
//! - `*.time`, `*.start_ns`, `*.end_ns`, `*.load_ns`, `sample.*.start_ns`, `sample.*.end_ns`,
//!   `sample.request.scheduled_ns`, `sample.request.client_lag_ns`, `sample.request.ttft_error_ns`: Readings of the
//!   clock.
//! - `*.host`, `*.runner`, `start.steering`, `start.inputs`, `launch-start.env`, `launch-start.references`,
//!   `sample.tool.program`: The machine, its programs and its paths.
//! - `launch-start.probe`, `launch-start.eviction`, `*.sensors`, `launch-end.exit`, `launch-end.observed.cpus`,
//!   `interrupt.signal`, `sample.request.reused_connection`: What the system reported.
//! - `launch-end.observed.context`, `launch-end.observed.version`, `launch-end.observed.instruction-sets`: What a
//!   server said about itself outside its log.
//! - `checkpoint.observed`: What was observed before any log was attached.
//! - `sample.request.prompt_tokens`, `sample.request.gen_tokens`, `sample.request.cached_tokens`,
//!   `sample.request.first_chunk_estimated`, `sample.request.finish_reason`, `sample.request.server`: What a server
//!   said about a request.
//! - `start.labels`, and in an import `start.campaign` and `start.imported`: The author's own names.

use std::collections::{BTreeMap, BTreeSet};

/// Something that a run states, and that can be derived again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Derivable {
    Graph,
    WrittenSettings,
    Pins,
    Commands,
    ObservedSettings,
    Mismatches,
    BenchSamples,
    ToolValues,
    Scores,
    Requests,
    TokenTimes,
    Answers,
    Checks,
    Telemetry,
    OrderOfTimes,
    Winners,
    TunedCases,
    Likenesses,
    Verdicts,
    Summaries,
}

impl Derivable {
    /// Names the statement, and what it is derived from.
    fn subject_and_source(self) -> (&'static str, &'static str) {
        match self {
            Self::Graph => ("the graph", "the stored plan, manifest and host"),
            Self::WrittenSettings => ("the graph's phases and settings", "the stored plan"),
            Self::Pins => ("the pins", "the stored manifest, suites and scripts"),
            Self::Commands => ("every command and the order of launches", "the graph"),
            Self::ObservedSettings => ("observed settings", "the engines' logs"),
            Self::Mismatches => ("mismatches", "the graph, the observed settings and the samples"),
            Self::BenchSamples => ("bench samples", "the benchmark's output"),
            Self::ToolValues => ("the tools' values", "their output"),
            Self::Scores => ("the scores of quality", "the engines' output"),
            Self::Requests => ("warm-ups, tasks and the shape of the load", "the graph"),
            Self::TokenTimes => ("the times of tokens", "those of the chunks"),
            Self::Answers => ("the digests of answers", "their text"),
            Self::Checks => ("checks", "the stored suites and answers"),
            Self::Telemetry => ("peak memory and energy", "the sensors' readings"),
            Self::OrderOfTimes => ("the order of all times", "one another"),
            Self::Winners => ("best-of rankings and winners", "the samples"),
            Self::TunedCases => ("the cases that a tuning added", "the stored plan, manifest and host"),
            Self::Likenesses => ("how like its baseline a tuning's winner answers", "the stored answers"),
            Self::Verdicts => ("the answers to questions", "the samples"),
            Self::Summaries => ("every summary", "its samples"),
        }
    }
}

/// Something that a run states, and that nothing in it can confirm.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trusted {
    Circumstances,
    Attachments,
    ServerAccounts,
    GraphOfOtherVersion,
    LogsOfOtherVersion,
    FindingsOfOtherVersion,
    ScrubbedText,
    DatesOutOfOrder,
}

impl Trusted {
    fn describe(self) -> &'static str {
        match self {
            Self::Circumstances => "the machine, its environment, its sensors and the readings of its clocks",
            Self::Attachments => "that the attached logs, output and answers are what the engines gave",
            Self::ServerAccounts => "what servers said about themselves, and their counts of tokens",
            Self::GraphOfOtherVersion => {
                "the graph's commands and order, which cannot be derived again because another version of plan \
                 compiled them"
            }
            Self::LogsOfOtherVersion => "what another version of plan read in some logs and in the tools' output",
            Self::FindingsOfOtherVersion => "the warnings and limits that another version of plan gave",
            Self::ScrubbedText => "what was read in a text before a secret or a name was taken out of it",
            Self::DatesOutOfOrder => "that the machine's date was set back, since the records' dates are out of order",
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Coverage {
    derived: BTreeSet<Derivable>,
    trusted: BTreeSet<Trusted>,
    /// The roles of the attachments for want of which each statement was left unchecked somewhere.
    wanting: BTreeMap<Derivable, BTreeSet<String>>,
}

impl Coverage {
    pub(super) fn note_derived(&mut self, statement: Derivable) {
        self.derived.insert(statement);
    }

    pub(super) fn note_trusted(&mut self, statement: Trusted) {
        self.trusted.insert(statement);
    }

    pub(super) fn note_wanting(&mut self, statement: Derivable, role: &str) {
        self.wanting.entry(statement).or_default().insert(role.to_owned());
    }

    /// The coverage of a run whose graph is missing, so that only its chain could be checked.
    pub fn without_graph() -> Self {
        let mut coverage = Self::default();
        for statement in [Derivable::Graph, Derivable::Commands, Derivable::Mismatches, Derivable::Summaries] {
            coverage.note_wanting(statement, "graph");
        }
        coverage
    }

    /// Adds the coverage of another shard.
    pub fn add(&mut self, other: &Self) {
        self.derived.extend(&other.derived);
        self.trusted.extend(&other.trusted);
        for (statement, roles) in &other.wanting {
            self.wanting.entry(*statement).or_default().extend(roles.iter().cloned());
        }
    }

    pub fn derived_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for statement in &self.derived {
            let (subject, source) = statement.subject_and_source();
            let extent = if self.wanting.contains_key(statement) { ", in part" } else { "" };
            lines.push(format!("{subject}, from {source}{extent}"));
        }
        lines
    }

    pub fn trusted_lines(&self) -> Vec<&'static str> {
        self.trusted.iter().map(|statement| statement.describe()).collect()
    }

    pub fn unchecked_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (statement, roles) in &self.wanting {
            let roles: Vec<&str> = roles.iter().map(String::as_str).collect();
            lines.push(format!("{}, for want of `{}`", statement.subject_and_source().0, roles.join("` and `")));
        }
        lines
    }
}
