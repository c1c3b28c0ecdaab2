//! Working out the details of a measured case: how often things went wrong, and what its prompts were.
//!
//! All of it comes from the samples, the graph and the suites, so a run of any release has it.

use std::collections::BTreeMap;

use crate::campaign::Ledger;
use crate::format::golden::{CaseDetails, Frequency, LaunchPlace, OneLine, ProseIdentity};
use crate::format::{Case, CaseId, FIRST_ANALYSIS, Message, Setting, Workload};
use crate::metrics::{CaseResult, ExactResults};
use crate::util::Sha256;
use crate::verify::InspectedRun;
use crate::workload::suite::Task;
use crate::workload::{Seeds, prompt_variant};

/// The digest of each task's messages, by the label of the task's output.
type PromptDigests = BTreeMap<String, Sha256>;

/// Gives the details of the cases of one measured run or shard.
pub struct DetailSource<'a> {
    ledger: &'a Ledger,
    /// The prompts of each suite that was not withheld, by the suite's path.
    suites: BTreeMap<&'a str, PromptDigests>,
}

impl<'a> DetailSource<'a> {
    /// Returns `None` for an imported run.
    pub fn of(part: &'a InspectedRun) -> Option<Self> {
        let ledger = part.ledger()?;
        let mut suites = BTreeMap::new();
        for role in ledger.start.files.keys() {
            if let Some(path) = role.strip_prefix("suite:")
                && let Ok(lines) = part.start_attachment(role)
            {
                suites.insert(path, read_task_prompts(&lines));
            }
        }
        Some(Self { ledger, suites })
    }

    /// Returns the details of a case. They identify its prompts only if the golden keeps its outputs.
    pub fn details(&self, result: &CaseResult, keeps_outputs: bool) -> CaseDetails {
        let requests = result.requests.unwrap_or_default();
        let retries = u64::from(result.retries);
        let mut details = CaseDetails {
            launches: result.launches,
            requests: requests.ok + requests.failed,
            retries: OneLine(Frequency { times: retries, of: retries + u64::from(result.launches) }),
            failed_tasks: one_line_each(&result.exact.failed_tasks),
            failed_checks: one_line_each(&result.exact.failed_checks),
            lengths_estimated: has_warning(result, "length-estimated"),
            keeps_connections: result.settings.keeps_connections(),
            arrivals_vary: self.ledger.start.analysis > FIRST_ANALYSIS && result.settings.is(Setting::Load, "poisson"),
            cache_cleared: result.exact.cache_cleared,
            prose: None,
            task_prompts: PromptDigests::new(),
        };
        let Some(case) = self.ledger.case(result.id).filter(|_| keeps_outputs) else { return details };
        if matches!(case.config.workload, Workload::Synthetic | Workload::Trace) {
            details.prose = Some(OneLine(self.prose_identity(case)));
        } else if let Some(path) = case.config.settings.text(Setting::Suite)
            && let Some(prompts) = self.suites.get(path)
        {
            details.task_prompts = prompts.clone();
            details.task_prompts.retain(|label, _| result.exact.outputs.contains_key(label));
        }
        details
    }

    fn prose_identity(&self, case: &Case) -> ProseIdentity {
        let Ledger { graph, start, .. } = self.ledger;
        let settings = &case.config.settings;
        // With a fixed seed and variant, this number depends on exactly the settings that seed the prose.
        let shape_number = Seeds::new(0, settings, 0).random_for(&"shape").below(u32::MAX as usize);
        ProseIdentity {
            seed: graph.seed,
            variant: prompt_variant(graph, case, start.analysis),
            shape: Sha256::of_json(&(shape_number, settings.get(Setting::Api))),
        }
    }
}

pub fn has_warning(result: &CaseResult, code: &str) -> bool {
    result.warnings.iter().any(|warning| warning.code == code)
}

fn one_line_each(frequencies: &BTreeMap<String, Frequency>) -> BTreeMap<String, OneLine<Frequency>> {
    frequencies.iter().map(|(label, frequency)| (label.clone(), OneLine(*frequency))).collect()
}

/// Reads a stored suite up to any line that is not a task. The prompts after such a line stay unknown.
fn read_task_prompts(lines: &[u8]) -> PromptDigests {
    let mut prompts = PromptDigests::new();
    for parsed in serde_json::Deserializer::from_slice(lines).into_iter::<Task>() {
        let Ok(task) = parsed else { break };
        for turn in (1..=task.turn_count()).map(Some) {
            let said: Vec<&Message> = task.said_by(turn).collect();
            // Goldens of the first release have the digest of the messages alone.
            let digest = match (task.tools.is_empty(), task.max_tokens) {
                (true, None) => Sha256::of_json(&said),
                _ => Sha256::of_json(&(said, &task.tools, &task.tool_choice, task.max_tokens)),
            };
            prompts.insert(ExactResults::output_label(&task.id, turn), digest);
        }
    }
    prompts
}

/// Returns, for each case of a run or shard, when its launch in each block took place. `part` numbers the shard.
pub fn launch_places(ledger: &Ledger, part: usize) -> BTreeMap<CaseId, BTreeMap<u32, LaunchPlace>> {
    let mut places: BTreeMap<CaseId, BTreeMap<u32, LaunchPlace>> = BTreeMap::new();
    for (position, launch) in ledger.ended_launches().iter().enumerate() {
        for case in &launch.spec.cases {
            places.entry(*case).or_default().insert(launch.spec.block, LaunchPlace { part, position });
        }
    }
    places
}
