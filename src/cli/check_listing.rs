//! What `plan check` prints: each case with its command, what must be fetched, and the totals.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

use crate::app::CheckedPlan;
use crate::format::{Case, CaseId, CaseKey, GraphStep, InputName, Question, Settings, StepAction, Warning};
use crate::util::{Sha256, text};
use crate::workload::trace::TraceSummary;

/// The values of a tuned axis are cut to this many characters.
const LONGEST_AXIS_SHOWN: usize = 100;

/// Serialised, this is the output of `plan check --json`. Displayed, it is the text for people.
#[derive(Serialize)]
pub struct CheckListing<'a> {
    #[serde(skip)]
    campaign: &'a str,
    #[serde(skip)]
    host_name: &'a str,
    /// The digest of the graph.
    digest: Sha256,
    cases: ListedCases<'a>,
    skipped: Vec<ListedSkip<'a>>,
    steps: &'a [GraphStep],
    questions: &'a [Question],
    downloads: Vec<ListedDownload<'a>>,
    warnings: &'a [Warning],
}

/// The cases that would be measured. There may be very many, so each is described only as it is written.
struct ListedCases<'a>(&'a CheckedPlan);

/// A case that would be measured.
#[derive(Serialize)]
struct ListedCase<'a> {
    name: &'a str,
    id: CaseId,
    phase: &'a str,
    key: &'a CaseKey,
    settings: &'a Settings,
    command: Vec<String>,
    env: BTreeMap<String, String>,
    /// The URL of a server that is already running. Such a case has no command.
    url: Option<&'a str>,
    /// The command line of the `command` workload's tool, if that tool runs against a server.
    client: Option<Vec<String>>,
    /// The command that saves the logits of a reference, unless the cache has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    preparation: Option<Vec<String>>,
    /// For a `best-of` case, the number of cases that it chooses from. Its command is not known yet.
    candidates: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<&'a TraceSummary>,
}

/// A case that would be skipped.
#[derive(Serialize)]
struct ListedSkip<'a> {
    name: &'a str,
    phase: &'a str,
    settings: &'a Settings,
    reason: &'a str,
}

/// An engine or a model that a run would first download, derive or build.
#[derive(Serialize)]
struct ListedDownload<'a> {
    #[serde(rename = "item")]
    input: &'a InputName,
    /// The size of the download, which for a derived model is that of its tools. `None` until the input has a pin.
    bytes: Option<u64>,
    #[serde(rename = "derive")]
    is_derived: bool,
    #[serde(rename = "build", skip_serializing_if = "std::ops::Not::not")]
    is_built: bool,
}

impl<'a> CheckListing<'a> {
    /// Sorts the plan's cases into those to measure and those to skip, and lists what must be fetched.
    pub fn new(checked: &'a CheckedPlan) -> Self {
        let digest = Sha256::of_json(&checked.graph);
        let mut skipped = Vec::new();
        for case in &checked.graph.cases {
            if let Some(reason) = &case.skipped {
                let (name, phase) = (&case.name, &case.key.phase);
                skipped.push(ListedSkip { name, phase, settings: &case.config.settings, reason });
            }
        }
        let mut downloads = Vec::new();
        for input in &checked.to_fetch {
            downloads.push(ListedDownload {
                input: &input.name,
                bytes: input.download_bytes,
                is_derived: input.is_derived,
                is_built: input.is_built,
            });
        }
        Self {
            campaign: &checked.campaign,
            host_name: &checked.host.name,
            digest,
            cases: ListedCases(checked),
            skipped,
            steps: &checked.graph.steps,
            questions: &checked.graph.questions,
            downloads,
            warnings: &checked.warnings,
        }
    }
}

impl ListedCases<'_> {
    fn iter(&self) -> impl Iterator<Item = ListedCase<'_>> {
        self.0.graph.cases.iter().filter(|case| case.skipped.is_none()).map(|case| ListedCase::new(case, self.0))
    }
}

impl Serialize for ListedCases<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'a> ListedCase<'a> {
    /// Describes a case. Its commands hold placeholders, called references, for the paths of engines and models. Each
    /// is replaced with its path if that is known.
    fn new(case: &'a Case, checked: &'a CheckedPlan) -> Self {
        let config = &case.config;
        let mut paths = BTreeMap::new();
        for (reference, input) in config.references() {
            if let Some(path) = checked.input_paths.get(&input) {
                paths.insert(reference, path.clone());
            }
        }
        Self {
            name: &case.name,
            id: case.id,
            phase: &case.key.phase,
            key: &case.key,
            settings: &config.settings,
            command: config.shown_argv(&paths),
            env: config.command.bind_env(&paths),
            url: config.remote.as_ref().map(|remote| remote.url.as_str()),
            client: config.client.as_ref().map(|client| client.bind_argv(&paths)),
            preparation: config.preparation.as_ref().map(|command| command.bind_argv(&paths)),
            candidates: case.choice.as_ref().map(|choice| choice.candidates.len()),
            trace: checked.traces.get(&case.id),
        }
    }
}

/// Writes the cases, the skipped cases and the downloads, and then the totals and the graph's digest.
impl fmt::Display for CheckListing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut case_count = 0;
        for case in self.cases.iter() {
            write!(f, "{case}")?;
            case_count += 1;
        }
        for case in &self.skipped {
            writeln!(f, "{}\n    skipped: {}", case.name, case.reason)?;
        }
        for (phase, tuning) in self.questions.iter().filter_map(|asked| Some((&asked.phase, asked.tuning()?))) {
            writeln!(f, "{phase}\n    the best {} of {} points", tuning.metric, tuning.size())?;
            for axis in &tuning.axes {
                let values: Vec<String> = axis.values.iter().map(ToString::to_string).collect();
                writeln!(f, "    {} {}", axis.name, text::shorten(&values.join(" "), LONGEST_AXIS_SHOWN))?;
            }
        }
        writeln!(f)?;
        for download in &self.downloads {
            writeln!(f, "{download}")?;
        }

        write!(f, "{} on {}: {}", self.campaign, self.host_name, text::counted(case_count, "case"))?;
        if !self.skipped.is_empty() {
            write!(f, " ({} more skipped)", self.skipped.len())?;
        }
        let launches = self.steps.iter().filter(|step| matches!(step.action, StepAction::Launch { .. })).count();
        if launches > 0 || self.questions.is_empty() {
            write!(f, " in {}", text::counted(launches, "launch"))?;
        }
        for question in self.questions {
            let budget = text::rough_duration(question.budget());
            write!(f, ", with up to {budget} for `{}` in phase {}", question.keyword(), question.phase)?;
        }
        writeln!(f)?;
        writeln!(f, "graph {}", self.digest)
    }
}

/// Writes the case's name, and on indented lines below it what the case would run.
impl fmt::Display for ListedCase<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.name)?;
        if let Some(preparation) = &self.preparation {
            writeln!(f, "    once: {}", text::shell_quoted(preparation))?;
        }
        if let Some(candidates) = self.candidates {
            writeln!(f, "    the best of {}, chosen during the run", text::counted(candidates, "case"))?;
        } else if let Some(url) = self.url {
            writeln!(f, "    requests to {url}")?;
        } else {
            write!(f, "    ")?;
            for (name, value) in &self.env {
                write!(f, "{name}={} ", text::shell_quoted(std::slice::from_ref(value)))?;
            }
            writeln!(f, "{}", text::shell_quoted(&self.command))?;
        }
        if let Some(client) = &self.client {
            writeln!(f, "    {}", text::shell_quoted(client))?;
        }
        if let Some(trace) = self.trace {
            writeln!(f, "    trace: {trace}")?;
        }
        Ok(())
    }
}

/// Writes one line that says whether the input is to be built, derived or downloaded, and how large the download is.
impl fmt::Display for ListedDownload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let input = self.input;
        if self.is_built {
            return write!(f, "to build: {input}");
        }
        if self.is_derived {
            return match self.bytes {
                None | Some(0) => write!(f, "to derive: {input}"),
                Some(bytes) => write!(f, "to derive: {input}, with {} of tools to download", text::human_size(bytes)),
            };
        }
        match self.bytes {
            None => write!(f, "to download: {input}, of a size that is not known yet"),
            Some(bytes) => write!(f, "to download: {input}, {}", text::human_size(bytes)),
        }
    }
}
